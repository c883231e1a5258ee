//! Who shares each GPU, for the bounds on slowdown. It is tracked only once some job has a profile or a bound.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fleet::{Choice, Fleet};
use super::shapes::Demand;
use super::slot::Slot;
use crate::base::bits::members;
use crate::interference::{Guest, Pressure};
use crate::model::{Job, Profiles, Sharing, WHOLE_GPU_MILLI};

/// The workers on one GPU, with the number of each kind.
#[derive(Debug, Clone, Default)]
pub(crate) struct Group(Vec<(Arc<Guest>, u32)>);

/// A bound that a group would break.
pub(crate) struct Breach<'a> {
    pub guest: &'a Arc<Guest>,
    pub is_newcomer: bool,
    pub others: Pressure,
    pub upper_milli: u64,
    pub bound_milli: u32,
}

impl Group {
    fn count_mut(&mut self, guest: &Arc<Guest>) -> &mut u32 {
        let at = self.0.iter().position(|entry| entry.0 == *guest).unwrap_or_else(|| {
            self.0.push((guest.clone(), 0));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    fn pressure(&self) -> Pressure {
        self.0.iter().fold(Pressure::default(), |sum, (guest, workers)| sum.plus(guest, *workers))
    }

    /// Takes in as many of each kind as either has, so that whoever can join it could join both.
    pub fn cover(&mut self, other: &Self) {
        for (guest, workers) in &other.0 {
            let count = self.count_mut(guest);
            *count = (*count).max(*workers);
        }
    }

    /// The bounds that would be broken if this many workers joined.
    fn breaches<'a>(
        &'a self,
        newcomer: &'a Arc<Guest>,
        workers: u32,
        sharing: Sharing,
    ) -> impl Iterator<Item = Breach<'a>> {
        let mut all = None;
        let guests = [(newcomer, true)].into_iter().chain(self.0.iter().map(|entry| (&entry.0, false)));
        guests.filter_map(move |(guest, is_newcomer)| {
            let bound_milli = guest.max_slowdown_milli?;
            let others = all.get_or_insert_with(|| self.pressure().plus(newcomer, workers)).without(guest);
            let upper_milli = guest.upper_milli(&others, sharing);
            (upper_milli > bound_milli.into()).then_some(Breach {
                guest,
                is_newcomer,
                others,
                upper_milli,
                bound_milli,
            })
        })
    }

    /// What a worker's joining adds to the slowdowns of all, its own included. What is unknown counts as the worst.
    pub fn harm_milli(&self, newcomer: &Guest, sharing: Sharing) -> u64 {
        let before = self.pressure();
        let after = before.plus(newcomer, 1);
        let rise = |(guest, workers): &(Arc<Guest>, u32)| {
            let lost = |all: Pressure| guest.most_lost_milli(&all.without(guest), sharing);
            (lost(after) - lost(before)).saturating_mul((*workers).into())
        };
        self.0.iter().map(rise).fold(newcomer.most_lost_milli(&before, sharing), u64::saturating_add)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct GpuTenants {
    /// Stands for every job that has neither a profile nor a bound.
    stranger: Arc<Guest>,
    /// For each node.
    sharing: Vec<Sharing>,
    /// For each GPU of the fleet. A job of whole GPUs has no neighbours, and is in none.
    groups: Vec<Group>,
    /// The node and the position of each GPU that has both a group and room.
    open: BTreeSet<(usize, usize)>,
}

impl GpuTenants {
    /// With nobody on any GPU.
    pub fn new(fleet: &Fleet, profiles: &Profiles) -> Box<Self> {
        Box::new(Self {
            stranger: Arc::new(Guest::stranger(profiles)),
            sharing: fleet.nodes().map(|node| profiles.sharing_on(node)).collect(),
            groups: vec![Group::default(); fleet.cards.len()],
            open: BTreeSet::new(),
        })
    }

    /// Whether a job can have neighbours, and is more to them than a stranger.
    pub fn is_needed_for(profiles: &Profiles, job: &Job) -> bool {
        let terms = job.terms();
        (terms.max_slowdown_milli.is_some() || profiles.of(terms).is_some())
            && (job.gpus.count > 0 && job.gpus.share_milli < WHOLE_GPU_MILLI && !terms.exclusive)
    }

    fn guest_of<'a>(&'a self, demand: &'a Demand) -> &'a Arc<Guest> {
        demand.guest.as_ref().unwrap_or(&self.stranger)
    }

    pub fn sharing_on(&self, node: usize) -> Sharing {
        self.sharing[node]
    }

    pub fn groups_of(&self, fleet: &Fleet, node: usize) -> &[Group] {
        &self.groups[fleet.gpu_range(node)]
    }

    /// The bounds that one more worker on this GPU of a node would break.
    pub fn breaches<'a>(
        &'a self,
        fleet: &Fleet,
        (node, gpu): (usize, usize),
        demand: &'a Demand,
    ) -> impl Iterator<Item = Breach<'a>> + use<'a> {
        self.groups_of(fleet, node)[gpu].breaches(self.guest_of(demand), 1, self.sharing[node])
    }

    /// How many workers, up to `most`, could join a group on this node and keep every bound.
    pub fn workers_that_fit(&self, node: usize, group: &Group, demand: &Demand, most: u32) -> u32 {
        let (mut low, mut high) = (0, most);
        while low < high {
            let middle = high - (high - low) / 2;
            let is_kept = group.breaches(self.guest_of(demand), middle, self.sharing[node]).next().is_none();
            (low, high) = if is_kept { (middle, high) } else { (low, middle - 1) };
        }
        low
    }

    /// The expected slowdown of a worker in this place: that on the worst of its GPUs.
    pub fn slowdown_milli(&self, fleet: &Fleet, place: Choice, demand: &Demand, is_booked: bool) -> u64 {
        let Some(guest) = &demand.guest else { return 1000 };
        let on = |gpu: usize| {
            let there = self.groups_of(fleet, place.node)[gpu].pressure();
            guest.expected_milli(&if is_booked { there.without(guest) } else { there }, self.sharing[place.node])
        };
        members(place.gpus).map(on).max().unwrap_or(1000)
    }

    /// The GPUs that are shared and have room, from this node on and round again.
    pub fn open_from(&self, node: usize) -> impl Iterator<Item = (usize, usize)> {
        self.open.range((node, 0)..).chain(self.open.range(..(node, 0))).copied()
    }

    /// What a job is to its neighbours, if it is more than a stranger.
    pub fn guest_for(&self, profiles: &Profiles, job: &Job) -> Option<Arc<Guest>> {
        Self::is_needed_for(profiles, job).then(|| {
            let mut guest = self.stranger.with_profile(profiles.of(job.terms()));
            guest.max_slowdown_milli = job.terms().max_slowdown_milli;
            Arc::new(guest)
        })
    }

    #[inline(never)]
    pub fn admits(&self, fleet: &Fleet, gpu: (usize, usize), demand: &Demand) -> bool {
        self.breaches(fleet, gpu, demand).next().is_none()
    }

    /// Counts a worker in or out. `slots` are the fleet's, and already say so.
    pub(super) fn count(&mut self, fleet: &Fleet, place: Choice, demand: &Demand, has_come: bool, slots: &[Slot]) {
        let guest = self.guest_of(demand).clone();
        for gpu in members(place.gpus) {
            let group = &mut self.groups[fleet.gpu_range(place.node).start + gpu];
            let count = group.count_mut(&guest);
            *count = if has_come { *count + 1 } else { count.saturating_sub(1) };
            group.0.retain(|entry| entry.1 > 0);
            self.list_if_open(fleet, (place.node, gpu), slots);
        }
    }

    /// Replaces a node's groups, after its slots.
    pub(super) fn set_groups(&mut self, fleet: &Fleet, node: usize, groups: &[Group], slots: &[Slot]) {
        for (gpu, group) in groups.iter().enumerate() {
            self.groups[fleet.gpu_range(node).start + gpu].clone_from(group);
            self.list_if_open(fleet, (node, gpu), slots);
        }
    }

    fn list_if_open(&mut self, fleet: &Fleet, (node, gpu): (usize, usize), slots: &[Slot]) {
        let at = fleet.gpu_range(node).start + gpu;
        if (slots[at].share_milli > 0 || slots[at].memory_milli_mib > 0) && !self.groups[at].0.is_empty() {
            self.open.insert((node, gpu));
        } else {
            self.open.remove(&(node, gpu));
        }
    }
}
