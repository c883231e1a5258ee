//! The cost of one order. `sequence.cu` and `sequence.wgsl` compute the same, bit for bit.

use std::ops::Range;

use super::plan::{Job, Plan, Slot, Terms};

use crate::swarm::cpu::Landscape;
use crate::swarm::fitness::Fitness;
use crate::swarm::space::Axis;

const WHOLE: i32 = 1000;
/// More than any end.
const MISSED_DEADLINE: i32 = 1 << 24;

/// The jobs by key, and the first among equals.
pub(super) fn order(keys: &[i32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by_key(|&job| keys[job]);
    order
}

/// Where a worker could go. Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    end: i32,
    /// What would be left free beside it, in thousandths.
    left: i32,
    node: usize,
    slot: usize,
}

struct Decoder<'a> {
    plan: &'a Plan,
    slots: Vec<Slot>,
}

impl Decoder<'_> {
    fn range(&self, node: usize) -> Range<usize> {
        self.plan.starts[node] as usize..self.plan.starts[node + 1] as usize
    }

    /// The nodes that could take a job, with its terms there.
    fn nodes(&self, job: usize) -> impl Iterator<Item = (usize, Terms)> {
        let terms = self.plan.terms[job * self.plan.nodes()..][..self.plan.nodes()].iter().copied();
        terms.enumerate().filter(|(_, terms)| terms.run > 0)
    }

    /// How many workers a node could start now, and the capacity that they could draw on.
    fn room_now(&self, node: usize, job: Job) -> (i32, i32) {
        let roomy = self.slots[self.range(node)].iter().filter(|slot| slot.level >= job.share);
        let (seats, usable) =
            roomy.fold((0, 0), |(seats, usable), slot| (seats + slot.level / job.share, usable + slot.level));
        if seats >= job.gpus { (seats / job.gpus, usable) } else { (0, 0) }
    }

    fn offer(&self, node: usize, job: Job, terms: Terms, only_now: bool) -> Option<Offer> {
        let slots = &self.slots[self.range(node)];
        let free_at =
            |slot: &Slot| if slot.level >= job.share { (slot.open, slot.level) } else { (slot.until.max(1), WHOLE) };
        let (start, left, slot) = if job.share == WHOLE {
            let start = free_at(&slots[job.gpus as usize - 1]).0;
            if only_now && start > 0 {
                return None;
            }
            (start, WHOLE * (slots.iter().filter(|slot| slot.until <= start).count() as i32 - job.gpus), 0)
        } else {
            slots
                .iter()
                .map(free_at)
                .enumerate()
                .map(|(slot, (start, level))| (start, level - job.share, slot))
                .min()?
        };
        let start = start.max(terms.ready);
        (!only_now || start == 0).then_some(Offer { end: start + terms.run, left, node, slot })
    }

    fn book(&mut self, job: Job, offer: Offer) {
        let range = self.range(offer.node);
        let slots = &mut self.slots[range];
        for slot in &mut slots[offer.slot..][..job.gpus as usize] {
            *slot = if slot.level >= job.share {
                Slot { until: slot.until.max(offer.end), open: slot.open, level: slot.level - job.share }
            } else {
                Slot { until: offer.end, open: slot.until, level: WHOLE - job.share }
            };
        }
        slots.sort_by_key(|slot| slot.until);
    }

    /// Books a job's workers, and gives its part of the cost.
    fn place(&mut self, id: usize, only_now: bool) -> i32 {
        let (job, mut end) = (self.plan.jobs[id], 0);
        for _ in 0..job.workers {
            if let Some(offer) = self.nodes(id).filter_map(|(node, terms)| self.offer(node, job, terms, only_now)).min()
            {
                self.book(job, offer);
                end = end.max(offer.end);
            }
        }
        end + if end > job.deadline { MISSED_DEADLINE } else { 0 }
    }

    /// The seats and the capacity that are open to a job now, on these nodes.
    fn open_now(&self, id: usize, nodes: &[usize]) -> (i32, i32) {
        let terms = &self.plan.terms[id * self.plan.nodes()..];
        let open = nodes.iter().filter(|&&node| terms[node].run > 0 && terms[node].ready == 0);
        open.map(|&node| self.room_now(node, self.plan.jobs[id]))
            .fold((0, 0), |sum, free| (sum.0 + free.0, sum.1 + free.1))
    }
}

impl Landscape for Plan {
    /// Too little work to be worth a thread of its own.
    const PARTICLES_PER_TASK: usize = 64;

    fn axes(&self) -> &[Axis] {
        &self.axes
    }

    fn fitness(&self, keys: &[i32], _go_on: &(dyn Fn() -> bool + Sync)) -> Option<Fitness> {
        let (mut decoder, mut later, mut cost) = (Decoder { plan: self, slots: self.slots.clone() }, order(keys), 0);
        let roomy: Vec<usize> = (0..self.nodes())
            .filter(|&node| self.slots[decoder.range(node)].iter().any(|slot| slot.level > 0))
            .collect();
        later.retain(|&job| {
            let starts = decoder.open_now(job, &roomy).0 >= self.jobs[job].workers;
            cost += if starts { decoder.place(job, true) } else { 0 };
            !starts
        });
        let available: i32 = decoder.slots.iter().map(|slot| slot.level).sum();
        let useless: i32 = (0..self.jobs.len()).map(|job| available - decoder.open_now(job, &roomy).1).sum();
        cost += (useless >> 6) * self.weight;
        cost += later.into_iter().map(|job| decoder.place(job, false)).sum::<i32>();
        Some(Fitness { value_milli: -i64::from(cost), compactness: 0 })
    }
}
