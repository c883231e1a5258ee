//! Repacks a few nodes, one or two at a time: some jobs come off, and go back mixed with some that were left out.

use std::cmp::Reverse;

use fastrand::Rng;

use super::super::fitness::PlacedTotals;
use super::{Context, Item, Tenant};
use crate::state::capacity::{FreeCapacity, NodeCapacity};
use crate::state::fleet::Choice;
use crate::state::shapes::Shape;
use crate::state::workers::lowest_gpus;

const MOVES_PER_NODE: usize = 16;
/// A move takes up to this many jobs off each of its nodes, and offers their room to this many more.
const MAX_LIFTED: usize = 12;
const OFFERED: usize = 8;

/// A part of the cluster and of the jobs left out, which no other thread touches.
#[derive(Default)]
pub(super) struct Partition {
    pub sites: Vec<NodeJobs>,
    pub left_out: Vec<Item>,
    /// How many more jobs with no GPU it should place; negative if it may give some up.
    pub cpu_only_due: i64,
    /// What it has placed, less what it has given up.
    pub totals: PlacedTotals,
}

/// A node, with the jobs on it that may move.
#[derive(Default, Clone)]
pub(super) struct NodeJobs {
    pub node: usize,
    pub free: NodeCapacity,
    pub tenants: Vec<Tenant>,
}

/// A job that a move tries to place.
#[derive(Clone, Copy)]
struct Candidate {
    urgency: u32,
    item: Item,
    /// Its position among those left out; `None` if it was lifted.
    offered_from: Option<usize>,
}

/// One thread's capacity, which is current only for the nodes of the partition in hand, and its buffers.
pub(super) struct Workspace {
    free: FreeCapacity,
    /// The move's sites, each with its tenants as the move would leave them.
    sites: Vec<(usize, Vec<Tenant>)>,
    spare_lists: Vec<Vec<Tenant>>,
    candidates: Vec<Candidate>,
    admitted: Vec<usize>,
    displaced: Vec<Item>,
}

impl Workspace {
    pub fn new(free: FreeCapacity) -> Self {
        let (sites, spare_lists, candidates, admitted, displaced) = Default::default();
        Self { free, sites, spare_lists, candidates, admitted, displaced }
    }

    pub fn repack(&mut self, context: &Context, partition: &mut Partition, random: &mut Rng) {
        partition.sites.iter().for_each(|site| self.free.set_node(context.fleet, site.node, &site.free));
        // Moves that gain nothing lead to most gains. They gather the gaps half of the time, and else just wander.
        let gathers_gaps = random.bool();
        for _ in 0..MOVES_PER_NODE * partition.sites.len() {
            if partition.left_out.is_empty() {
                return;
            }
            self.choose_sites(context, partition, random);
            let merit = |bench: &Self, totals: PlacedTotals| {
                (totals.value_milli(partition.cpu_only_due), gathers_gaps.then(|| bench.gaps(context, partition)))
            };
            let before = merit(self, partition.totals);
            self.list_candidates(context, partition, random);
            let totals = self.place_candidates(context, partition, random);
            if merit(self, totals) >= before && (!context.has_classes || self.is_fair(partition)) {
                partition.totals = totals;
                self.keep(context, partition);
            }
            for (at, tenants) in self.sites.drain(..) {
                self.free.set_node(context.fleet, partition.sites[at].node, &partition.sites[at].free);
                self.spare_lists.push(tenants);
            }
        }
    }

    /// The emptier of two sites and, three times in four, any other.
    fn choose_sites(&mut self, context: &Context, partition: &Partition, random: &mut Rng) {
        let [one, other, partner] = [(); 3].map(|()| below(random, partition.sites.len()));
        let free_milli = |at: usize| self.free.summary(context.fleet, partition.sites[at].node).total_milli;
        let first = if free_milli(other) > free_milli(one) { other } else { one };
        let partner = (below(random, 4) > 0 && partner != first).then_some(partner);
        for at in [first].into_iter().chain(partner) {
            let mut tenants = self.spare_lists.pop().unwrap_or_default();
            tenants.clone_from(&partition.sites[at].tenants);
            self.sites.push((at, tenants));
        }
    }

    /// Higher where the same free capacity lies on fewer GPUs.
    fn gaps(&self, context: &Context, partition: &Partition) -> u32 {
        let slots = self.sites.iter().flat_map(|site| self.free.slots_of(context.fleet, partition.sites[site.0].node));
        slots.map(|slot| u32::from(slot.level).pow(2)).sum()
    }

    /// Large jobs tend to go first. Half of the time, one that was left out goes before all.
    fn list_candidates(&mut self, context: &Context, partition: &Partition, random: &mut Rng) {
        let candidate = |item: Item, offered_from, random: &mut Rng| Candidate {
            urgency: item.value_milli * random.u32(128..384),
            item,
            offered_from,
        };
        self.candidates.clear();
        for _ in 0..OFFERED.min(partition.left_out.len()) {
            let at = below(random, partition.left_out.len());
            if self.candidates.iter().all(|other| other.offered_from != Some(at)) {
                self.candidates.push(candidate(partition.left_out[at], Some(at), random));
            }
        }
        if random.bool() {
            self.candidates[0].urgency = u32::MAX;
        }
        for (at, tenants) in &mut self.sites {
            for _ in 0..(1 + below(random, MAX_LIFTED)).min(tenants.len()) {
                let Tenant { item, gpus } = tenants.swap_remove(below(random, tenants.len()));
                self.free.give_back(context.fleet, partition.sites[*at].node, context.shapes.get(item.shape), gpus);
                self.candidates.push(candidate(item, None, random));
            }
        }
        self.candidates.sort_unstable_by_key(|candidate| Reverse((candidate.urgency, candidate.item.gang)));
    }

    /// Puts each candidate where it leaves the least gap, and gives the partition's totals as they would then be.
    fn place_candidates(&mut self, context: &Context, partition: &Partition, random: &mut Rng) -> PlacedTotals {
        let mut totals = partition.totals;
        self.admitted.clear();
        self.displaced.clear();
        for &Candidate { item, offered_from, .. } in &self.candidates {
            let (shape, count) = (context.shapes.get(item.shape), self.sites.len());
            let first = below(random, count);
            let offers = (first..count).chain(0..first).filter_map(|site| {
                let (choice, gap) = tightest(context, &self.free, partition.sites[self.sites[site].0].node, shape)?;
                Some((site, choice, gap))
            });
            match (offers.min_by_key(|offer| offer.2), offered_from) {
                (Some((site, Choice { node, gpus }, _)), _) => {
                    self.free.take(context.fleet, node, shape, gpus);
                    self.sites[site].1.push(Tenant { item, gpus });
                    if let Some(at) = offered_from {
                        totals.add(shape, item.value_milli, 1);
                        self.admitted.push(at);
                    }
                }
                (None, None) => {
                    totals.remove(shape, item.value_milli);
                    self.displaced.push(item);
                }
                (None, Some(_)) => {}
            }
        }
        totals
    }

    /// Whether each class that loses jobs gains as much.
    fn is_fair(&self, partition: &Partition) -> bool {
        let of_class = |class: u32, item: &Item| if item.class == class { item.value_milli } else { 0 };
        self.displaced.iter().all(|&Item { class, .. }| {
            let gained: u32 = self.admitted.iter().map(|&at| of_class(class, &partition.left_out[at])).sum();
            gained >= self.displaced.iter().map(|item| of_class(class, item)).sum()
        })
    }

    fn keep(&mut self, context: &Context, partition: &mut Partition) {
        for (at, tenants) in &mut self.sites {
            let site = &mut partition.sites[*at];
            std::mem::swap(&mut site.tenants, tenants);
            self.free.save_node(context.fleet, site.node, &mut site.free);
        }
        self.admitted.sort_unstable();
        for &at in self.admitted.iter().rev() {
            partition.left_out.swap_remove(at);
        }
        partition.left_out.append(&mut self.displaced);
    }
}

/// The node's fullest GPUs that have room, and what the first of them would have left.
#[inline]
fn tightest(context: &Context, free: &FreeCapacity, node: usize, shape: Shape) -> Option<(Choice, u16)> {
    if !free.hosts(context.fleet, node, shape) {
        return None;
    }
    let (gpus, gap) = match shape.demand.count {
        1 => {
            let options = free.options(context.fleet, node, shape.demand);
            options.map(|(gpu, _, after)| (1 << gpu, after.level)).min_by_key(|option| option.1)?
        }
        _ => (lowest_gpus(context.fleet, free, node, shape, |_, slot| slot.level.into())?.0, 0),
    };
    Some((Choice { node, gpus }, gap))
}

/// Draws the same numbers whatever the width of `usize`.
#[inline]
pub(super) fn below(random: &mut Rng, bound: usize) -> usize {
    random.u32(..bound as u32) as usize
}
