//! What each node and GPU has free, and the one definition of "fits".

use std::sync::Arc;

use super::fleet::{Choice, Fleet, GpuSet};
use super::gpu_tenants::{GpuTenants, Group};
use super::lifetime::ExpectedEnds;
use super::peers::{Peers, Resident};
use super::shapes::{Demand, Shape};
use super::slot::{Slot, slot_under};
use super::worker_rules::WorkerRules;
use crate::base::bits::members;
use crate::model::{Job, Rules, TeamTree, WHOLE_GPU_MILLI};

const WHOLE: u32 = WHOLE_GPU_MILLI;

/// A node's free GPUs in a few numbers.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Summary {
    /// The sum of the levels.
    pub total_milli: i32,
    /// The idle GPUs in thousandths or, if there is none, the largest free share.
    pub reach_milli: i32,
    /// The most memory free on one GPU.
    pub gpu_memory_mib: i32,
}

/// A copy of what one node has free.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeCapacity {
    cpu_milli: i32,
    memory_mib: i32,
    slots: Vec<Slot>,
    tenants: u32,
    /// Empty unless the GPUs' tenants are tracked.
    groups: Vec<Group>,
    resources: Vec<i64>,
    residents: Vec<Resident>,
}

impl NodeCapacity {
    /// What both have free.
    pub fn common_with(mut self, other: &Self) -> Self {
        self.cpu_milli = self.cpu_milli.min(other.cpu_milli);
        self.memory_mib = self.memory_mib.min(other.memory_mib);
        for (slot, other) in self.slots.iter_mut().zip(&other.slots) {
            slot.level = slot.level.min(other.level);
            slot.share_milli = slot.share_milli.min(other.share_milli);
            slot.memory_milli_mib = slot.memory_milli_mib.min(other.memory_milli_mib);
        }
        self.resources.iter_mut().zip(&other.resources).for_each(|(own, &other)| *own = other.min(*own));
        self.groups.iter_mut().zip(&other.groups).for_each(|(group, other)| group.cover(other));
        self
    }

    pub fn closed(self) -> Self {
        Self { cpu_milli: -1, memory_mib: 0, slots: vec![Slot::default(); self.slots.len()], ..self }
    }
}

/// The free amounts of a fleet. A closed node has -1 of CPU, and a closed GPU has nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct FreeCapacity {
    pub cpu_milli: Vec<i32>,
    pub memory_mib: Vec<i32>,
    pub slots: Vec<Slot>,
    /// The workers on each node.
    pub tenants: Vec<u32>,
    /// The nodes that arrived overcommitted, ascending, each with the resource.
    pub overcommitted: Vec<(usize, String)>,
    /// Capacity that no job uses, but that is closed to new ones.
    pub closed_milli: u64,
    /// Who shares each GPU, once that matters.
    pub gpu_tenants: Option<Box<GpuTenants>>,
    /// Beside the fleet's other resources. Running jobs can take an amount below zero.
    pub resources: Vec<i64>,
    /// Where the workers with rules are, once there is one.
    pub peers: Option<Box<Peers>>,
    /// When the jobs should end, if the costs ask.
    pub ends: Option<Box<ExpectedEnds>>,
}

impl FreeCapacity {
    /// What the running jobs leave.
    pub fn new(fleet: &Fleet) -> Self {
        let mut free = Self {
            cpu_milli: Vec::with_capacity(fleet.len()),
            memory_mib: Vec::with_capacity(fleet.len()),
            slots: Vec::with_capacity(fleet.cards.len()),
            tenants: (0..fleet.len()).map(|node| fleet.running_on(node).len() as u32).collect(),
            resources: fleet.resources.iter().map(|own| own.1 as i64).collect(),
            ..Self::default()
        };
        (0..fleet.len()).for_each(|node| free.add_node(fleet, node));
        free
    }

    /// The fleet with no jobs and no cordons.
    pub fn idle(fleet: &Fleet) -> Self {
        Self {
            cpu_milli: fleet.nodes().map(|node| node.cpu_milli as i32).collect(),
            memory_mib: fleet.nodes().map(|node| node.memory_mib as i32).collect(),
            slots: fleet.cards.iter().map(Slot::idle).collect(),
            tenants: vec![0; fleet.len()],
            resources: fleet.resources.iter().map(|own| own.1 as i64).collect(),
            ..Self::default()
        }
    }

    pub fn of_node(&self, fleet: &Fleet, node: usize) -> NodeCapacity {
        let mut free = NodeCapacity::default();
        self.save_node(fleet, node, &mut free);
        free
    }

    /// [`Self::of_node`], into buffers that exist.
    pub fn save_node(&self, fleet: &Fleet, node: usize, free: &mut NodeCapacity) {
        (free.cpu_milli, free.memory_mib) = (self.cpu_milli[node], self.memory_mib[node]);
        free.tenants = self.tenants[node];
        self.resources[fleet.resource_range(node)].clone_into(&mut free.resources);
        self.peers.as_ref().map_or(&[][..], |peers| peers.residents(node)).clone_into(&mut free.residents);
        self.slots_of(fleet, node).clone_into(&mut free.slots);
        self.gpu_tenants
            .as_ref()
            .map_or(&[][..], |gpu_tenants| gpu_tenants.groups_of(fleet, node))
            .clone_into(&mut free.groups);
    }

    pub fn set_node(&mut self, fleet: &Fleet, node: usize, free: &NodeCapacity) {
        (self.cpu_milli[node], self.memory_mib[node]) = (free.cpu_milli, free.memory_mib);
        self.tenants[node] = free.tenants;
        self.resources[fleet.resource_range(node)].copy_from_slice(&free.resources);
        self.peers.iter_mut().for_each(|peers| peers.set_residents(fleet, node, &free.residents));
        self.slots[fleet.gpu_range(node)].copy_from_slice(&free.slots);
        if let Some(tenants) = self.gpu_tenants.as_deref_mut() {
            tenants.set_groups(fleet, node, &free.groups, &self.slots);
        }
    }

    fn add_node(&mut self, fleet: &Fleet, node: usize) {
        let spec = fleet.node(node);
        let left = |capacity: u32, used: fn(&Job) -> u32| {
            i64::from(capacity) - fleet.running_on(node).map(|job| i64::from(used(job))).sum::<i64>()
        };
        let (cpu, memory) = (left(spec.cpu_milli, |job| job.cpu_milli), left(spec.memory_mib, |job| job.memory_mib));
        let mut excess = (cpu < 0).then(|| "CPU".to_owned()).or_else(|| (memory < 0).then(|| "memory".to_owned()));
        for card in fleet.cards_of(node) {
            let slot = slot_under(fleet, node, card);
            if slot.is_none() {
                excess.get_or_insert_with(|| format!("GPU {}", card.index));
            }
            self.slots.push(slot.unwrap_or_default());
        }
        for (name, &amount) in fleet.running_on(node).flat_map(|job| &job.terms().resources) {
            if let Some(at) = fleet.resource_position(node, fleet.resource_id(name)) {
                self.resources[at] = self.resources[at].saturating_sub(amount as i64);
            }
        }
        let closed = spec.cordoned || excess.is_some();
        for (slot, card) in self.slots[fleet.gpu_range(node)].iter_mut().zip(fleet.cards_of(node)) {
            if closed || card.cordoned {
                self.closed_milli += u64::from(std::mem::take(slot).level);
            }
        }
        self.cpu_milli.push(if closed { -1 } else { cpu as i32 });
        self.memory_mib.push(memory.max(0) as i32);
        self.overcommitted.extend(excess.map(|resource| (node, resource)));
    }

    /// Becomes equal to that of another use of the same fleet, with no allocation.
    pub fn reset_to(&mut self, other: &Self) {
        self.cpu_milli.copy_from_slice(&other.cpu_milli);
        self.memory_mib.copy_from_slice(&other.memory_mib);
        self.slots.copy_from_slice(&other.slots);
        self.tenants.copy_from_slice(&other.tenants);
        self.gpu_tenants.clone_from(&other.gpu_tenants);
    }

    #[inline]
    pub fn is_open(&self, node: usize) -> bool {
        self.cpu_milli[node] >= 0
    }

    /// Whether the node is open and nothing of it is in use.
    pub fn is_untouched(&self, fleet: &Fleet, node: usize) -> bool {
        let (spec, mut gpus) = (fleet.node(node), self.slots_of(fleet, node).iter().zip(fleet.cards_of(node)));
        (self.cpu_milli[node], self.memory_mib[node]) == (spec.cpu_milli as i32, spec.memory_mib as i32)
            && self.tenants[node] == 0
            && gpus.all(|(slot, card)| card.cordoned || u32::from(slot.level) == WHOLE)
    }

    #[inline]
    pub fn slots_of(&self, fleet: &Fleet, node: usize) -> &[Slot] {
        &self.slots[fleet.gpu_range(node)]
    }

    #[inline]
    pub fn summary(&self, fleet: &Fleet, node: usize) -> Summary {
        let (mut total, mut idle, mut share, mut memory) = (0, 0, 0, 0);
        for slot in self.slots_of(fleet, node) {
            total += u32::from(slot.level);
            idle += if u32::from(slot.level) == WHOLE { WHOLE } else { 0 };
            share = share.max(u32::from(slot.share_milli));
            memory = memory.max(slot.memory_milli_mib);
        }
        Summary {
            total_milli: total as i32,
            reach_milli: idle.max(share) as i32,
            gpu_memory_mib: (memory / WHOLE) as i32,
        }
    }

    /// The free GPU capacity that is open to new jobs.
    pub fn free_milli(&self) -> u64 {
        self.slots.iter().map(|slot| u64::from(slot.level)).sum()
    }

    /// Each GPU of a node that could take the demand: its position, what it has, and what it would have left.
    #[inline(always)]
    pub fn options<'s>(
        &'s self,
        fleet: &'s Fleet,
        node: usize,
        demand: &'s Demand,
    ) -> impl Iterator<Item = (usize, Slot, Slot)> + Clone + 's {
        let gpus = self.slots_of(fleet, node).iter().zip(fleet.cards_of(node)).enumerate();
        gpus.filter_map(
            #[inline(always)]
            move |(gpu, (&slot, card))| {
                let after = slot.after(card, demand)?;
                (demand.accepts(card)
                    && self.admits(fleet, node, gpu, demand)
                    && (demand.rules.is_none() || self.allows_model(card.model, demand)))
                .then_some((gpu, slot, after))
            },
        )
    }

    /// Whether the node has the labels and the other resources.
    #[inline(always)]
    pub fn suits(&self, fleet: &Fleet, node: usize, demand: &Demand) -> bool {
        fleet.carries(node, &demand.labels) && (demand.resources.is_empty() || self.has_resources(fleet, node, demand))
    }

    #[inline(never)]
    fn has_resources(&self, fleet: &Fleet, node: usize, demand: &Demand) -> bool {
        demand.resources.iter().all(|&(id, amount)| self.resource(fleet, node, id) >= amount)
    }

    /// What a node has free of another resource.
    #[inline]
    pub fn resource(&self, fleet: &Fleet, node: usize, id: u32) -> u64 {
        fleet.resource_position(node, id).map_or(0, |at| self.resources[at].max(0) as u64)
    }

    /// The rules of a demand, if it has any, with what they count.
    #[inline]
    pub fn rules_of<'s>(&'s self, demand: &'s Demand) -> Option<(&'s Peers, &'s WorkerRules)> {
        let rules = demand.rules.as_deref()?;
        Some((self.peers.as_deref()?, rules))
    }

    /// Whether the node meets all but what is asked of its GPUs.
    #[inline]
    pub fn hosts(&self, fleet: &Fleet, node: usize, shape: Shape) -> bool {
        shape.cpu_milli <= self.cpu_milli[node]
            && shape.memory_mib <= self.memory_mib[node]
            && self.suits(fleet, node, shape.demand)
            && (shape.demand.rules.is_none() || self.keeps_rules(fleet, node, shape.demand))
    }

    /// Out of line, so that the loops over plain jobs stay small.
    #[inline(never)]
    fn keeps_rules(&self, fleet: &Fleet, node: usize, demand: &Demand) -> bool {
        self.rules_of(demand).is_none_or(|(peers, rules)| peers.probe(fleet, rules).objection(node).is_none())
    }

    /// Whether a worker on this GPU would keep its own bound on slowdown and those of the jobs there.
    #[inline(always)]
    pub fn admits(&self, fleet: &Fleet, node: usize, gpu: usize, demand: &Demand) -> bool {
        self.gpu_tenants.as_deref().is_none_or(|tenants| tenants.admits(fleet, (node, gpu), demand))
    }

    /// Whether a worker's team may take all of the worker's GPUs from this model.
    #[inline(never)]
    fn allows_model(&self, model: u32, demand: &Demand) -> bool {
        self.rules_of(demand)
            .is_none_or(|(peers, rules)| peers.broken_bound(rules, model, demand.count, true).is_none())
    }

    /// Whether a worker's amounts fit on this GPU and its node, whatever the bounds.
    pub fn has_amounts_for(&self, fleet: &Fleet, (node, gpu): (usize, usize), shape: Shape) -> bool {
        let card = &fleet.cards_of(node)[gpu];
        self.slots_of(fleet, node)[gpu].after(card, shape.demand).is_some()
            && shape.demand.accepts(card)
            && self.allows_model(card.model, shape.demand)
            && self.hosts(fleet, node, shape)
    }

    /// Whether one worker fits on the node now.
    pub fn fits(&self, fleet: &Fleet, node: usize, shape: Shape) -> bool {
        let count = shape.demand.count as usize;
        self.hosts(fleet, node, shape) && self.options(fleet, node, shape.demand).take(count).count() == count
    }

    /// Books a worker that fits on these GPUs.
    #[inline]
    pub fn take(&mut self, fleet: &Fleet, node: usize, shape: Shape, gpus: GpuSet) {
        self.cpu_milli[node] -= shape.cpu_milli;
        self.memory_mib[node] -= shape.memory_mib;
        self.tenants[node] += 1;
        let first = fleet.gpu_range(node).start;
        for gpu in members(gpus).map(|gpu| first + gpu) {
            self.slots[gpu] = self.slots[gpu].after(&fleet.cards[gpu], shape.demand).expect("a chosen GPU has room");
        }
        self.count_tenant(fleet, node, gpus, shape.demand, true);
        self.count_resources(fleet, node, shape.demand, -1);
        self.count_peer(fleet, node, gpus, shape.demand, true);
    }

    /// Undoes [`Self::take`].
    pub fn give_back(&mut self, fleet: &Fleet, node: usize, shape: Shape, gpus: GpuSet) {
        self.cpu_milli[node] += shape.cpu_milli;
        self.memory_mib[node] += shape.memory_mib;
        self.tenants[node] -= 1;
        let first = fleet.gpu_range(node).start;
        for gpu in members(gpus).map(|gpu| first + gpu) {
            self.slots[gpu] = self.slots[gpu].before(&fleet.cards[gpu], shape.demand);
        }
        self.count_tenant(fleet, node, gpus, shape.demand, false);
        self.count_resources(fleet, node, shape.demand, 1);
        self.count_peer(fleet, node, gpus, shape.demand, false);
    }

    #[inline]
    fn count_resources(&mut self, fleet: &Fleet, node: usize, demand: &Demand, sign: i64) {
        for &(id, amount) in &demand.resources {
            if let Some(at) = fleet.resource_position(node, id) {
                self.resources[at] += sign * amount as i64;
            }
        }
    }

    /// Notes that a worker has come to a node, or left it, if it has rules.
    #[inline]
    pub fn count_peer(&mut self, fleet: &Fleet, node: usize, gpus: GpuSet, demand: &Demand, has_come: bool) {
        if let Some((rules, peers)) = demand.rules.as_ref().zip(self.peers.as_deref_mut()) {
            if has_come { peers.arrive(fleet, node, rules, gpus) } else { peers.leave(fleet, node, rules, gpus) }
        }
    }

    /// All that a job asks of a node. Whatever its rules count is counted from here on.
    pub fn demand_of(&mut self, fleet: &Fleet, (rules, teams): (&Rules, &TeamTree), job: &Job) -> Demand {
        let guest = self.gpu_tenants.as_ref().and_then(|tenants| tenants.guest_for(&rules.profiles, job));
        let mut demand = Demand { guest, ..Demand::new(fleet, job) };
        let Some(terms) = job.terms.as_deref() else { return demand };
        let needed = terms.resources.iter().filter(|own| *own.1 > 0);
        demand.resources.extend(needed.map(|(name, &amount)| (fleet.resource_id(name), amount)));
        let mut own =
            WorkerRules::new(fleet, job, self.peers.as_ref().map(|peers| |group: &str| peers.is_counted(group)));
        if teams.has_model_bounds && demand.count > 0 {
            own.bound_by(fleet, teams.lineage(&terms.team).iter().map(|&at| (at, &rules.teams[at])));
        }
        if !own.model_bounds.is_empty() {
            (own.each_milli, own.is_pinned) = (demand.quota_milli(fleet) / demand.count, !terms.preemptible);
        }
        if own != WorkerRules::default() {
            self.track(fleet, &own);
            demand.rules = Some(Arc::new(own));
        }
        demand
    }

    pub fn track(&mut self, fleet: &Fleet, rules: &WorkerRules) {
        self.peers.get_or_insert_with(|| Peers::new(fleet)).track(fleet, rules);
    }

    /// Lets the rows of a gang know, before their demands are made, that one of them bounds the gang.
    pub fn track_gangs<'j>(&mut self, fleet: &Fleet, jobs: impl Iterator<Item = &'j Job>) {
        for job in jobs.filter(|job| job.terms().gang.is_some() && !job.terms().max_per.is_empty()) {
            self.track(fleet, &WorkerRules { peer_rules: job.peer_rules().collect(), ..WorkerRules::default() });
        }
    }

    /// Notes that a worker has come to these GPUs, or left them. The slots already say so.
    #[inline]
    pub fn count_tenant(&mut self, fleet: &Fleet, node: usize, gpus: GpuSet, demand: &Demand, has_come: bool) {
        if let Some(tenants) = self.gpu_tenants.as_deref_mut().filter(|_| demand.shares()) {
            tenants.count(fleet, Choice { node, gpus }, demand, has_come, &self.slots);
        }
    }
}
