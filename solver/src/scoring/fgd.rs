//! Fragmentation gradient descent: Weng et al., "Beware of Fragmentation", USENIX ATC 2023.

use std::cmp::Reverse;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::cost::{CostModel, Offer};
use crate::base::bits::members;
use crate::model::limits::MAX_GPUS_PER_NODE;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Card, Fleet};
use crate::state::shapes::{Demand, Shape};
use crate::state::slot::Slot;
use crate::state::workers::lowest_gpus;

/// The typical shapes are the most common ones that cover this much of the workload.
const COVERED_PERCENT: u64 = 95;
/// Bounds the work of one score when nearly every job differs.
const MAX_TYPICAL: usize = 256;

/// The falls in fragmentation, in thousandths of a GPU, at which floor(100 sigmoid(fall)) rises by one.
static SCORE_STEPS: LazyLock<Vec<f64>> =
    LazyLock::new(|| (1..100).map(|score| 1000.0 * (f64::from(score) / f64::from(100 - score)).ln()).collect());

/// The typical shapes that share one demand.
struct Family {
    demand: Demand,
    /// Each shape's CPU and number of jobs.
    shapes: Vec<(i32, i64)>,
}

/// A job goes where the GPU capacity that typical jobs cannot use falls most.
pub(crate) struct Fgd {
    families: Vec<Family>,
    typical_jobs: i64,
    /// Each node's fragmentation, times `typical_jobs`.
    fragmentation: Vec<i64>,
}

impl Fgd {
    pub fn new(fleet: &Fleet, free: &FreeCapacity, workload: &[(Shape, u64)]) -> Self {
        let mut families: FxHashMap<u32, Family> = FxHashMap::default();
        let mut typical_jobs = 0;
        for (shape, jobs) in typical(workload) {
            let family = || Family { demand: shape.demand.clone(), shapes: Vec::new() };
            families.entry(shape.demand_id).or_insert_with(family).shapes.push((shape.cpu_milli, jobs as i64));
            typical_jobs += jobs as i64;
        }
        let mut rule =
            Self { families: families.into_values().collect(), typical_jobs, fragmentation: vec![0; fleet.len()] };
        (0..fleet.len()).for_each(|node| rule.node_changed(fleet, free, node));
        rule
    }

    fn fragmentation(&self, cards: &[Card], slots: &[Slot], cpu_milli: i32) -> i64 {
        let available: i64 = slots.iter().map(|slot| i64::from(slot.level)).sum();
        let mut unusable = available * self.typical_jobs;
        for Family { demand, shapes } in self.families.iter().filter(|family| family.demand.count > 0) {
            let roomy = slots
                .iter()
                .zip(cards)
                .filter(|(slot, card)| slot.after(card, demand).is_some() && demand.accepts(card));
            let (gpus, usable) =
                roomy.fold((0, 0), |(gpus, usable), (slot, _)| (gpus + 1, usable + i64::from(slot.level)));
            if gpus >= demand.count {
                unusable -=
                    usable * shapes.iter().filter(|shape| shape.0 <= cpu_milli).map(|shape| shape.1).sum::<i64>();
            }
        }
        unusable
    }

    fn offer_of(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape, gpus: u64) -> Offer {
        let cards = fleet.cards_of(node);
        let slots = &mut [Slot::default(); MAX_GPUS_PER_NODE][..cards.len()];
        slots.copy_from_slice(free.slots_of(fleet, node));
        for gpu in members(gpus) {
            slots[gpu] = slots[gpu].after(&cards[gpu], shape.demand).unwrap_or_default();
        }
        let fall = self.fragmentation[node] - self.fragmentation(cards, slots, free.cpu_milli[node] - shape.cpu_milli);
        let fall_milli = fall as f64 / self.typical_jobs.max(1) as f64;
        Offer { cost: -(SCORE_STEPS.partition_point(|&step| step <= fall_milli) as i32), gpus }
    }
}

impl CostModel for Fgd {
    const GPU_COST: i64 = 10;

    fn offer(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<Offer> {
        if shape.demand.count != 1 || shape.demand.is_whole() {
            let (gpus, _) = lowest_gpus(fleet, free, node, shape, |_, slot| slot.level.into())?;
            return Some(self.offer_of(fleet, free, node, shape, gpus));
        }
        let (cards, mut previous) = (fleet.cards_of(node), None);
        let distinct = free.options(fleet, node, shape.demand).filter(|&(gpu, slot, _)| {
            let state = Some((slot, cards[gpu].model, cards[gpu].memory_mib));
            std::mem::replace(&mut previous, state) != state
        });
        distinct.map(|(gpu, ..)| self.offer_of(fleet, free, node, shape, 1 << gpu)).min_by_key(|offer| offer.cost)
    }

    fn node_changed(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        self.fragmentation[node] =
            self.fragmentation(fleet.cards_of(node), free.slots_of(fleet, node), free.cpu_milli[node]);
    }
}

/// The most common shapes, told apart by CPU and demand but not by main memory, as in the paper.
fn typical<'a>(workload: &[(Shape<'a>, u64)]) -> Vec<(Shape<'a>, u64)> {
    let mut merged: FxHashMap<(i32, u32), (Shape, u64)> = FxHashMap::default();
    for &(shape, jobs) in workload {
        merged.entry((shape.cpu_milli, shape.demand_id)).or_insert((shape, 0)).1 += jobs;
    }
    let mut shapes: Vec<_> = merged.into_values().collect();
    shapes.sort_unstable_by_key(|&(shape, jobs)| (Reverse(jobs), shape.id));
    let (all, mut covered) = (shapes.iter().map(|shape| shape.1).sum::<u64>(), 0);
    let wanted = |&(_, jobs): &(Shape, u64)| {
        covered += jobs;
        100 * (covered - jobs) < COVERED_PERCENT * all
    };
    shapes.into_iter().take_while(wanted).take(MAX_TYPICAL).collect()
}
