//! What each node and GPU has free, and the one definition of "fits".

use super::company::{Company, Group};
use super::fleet::{Card, Fleet, GpuSet, members};
use super::lifetime::ExpectedEnds;
use super::shapes::{Demand, Shape};
use crate::model::{Job, WHOLE_GPU_MILLI};

const WHOLE: u32 = WHOLE_GPU_MILLI;

/// What one GPU has free.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Slot {
    /// The largest fraction of both compute and memory that it can still give, in thousandths.
    pub level: u16,
    pub share_milli: u16,
    /// In thousandths of a MiB, so that any share of any card is exact.
    pub memory_milli_mib: u32,
}

impl Slot {
    fn new(card: &Card, share_milli: u32, memory_milli_mib: u32) -> Self {
        let level = memory_milli_mib.checked_div(card.memory_mib).map_or(share_milli, |part| part.min(share_milli));
        Self { level: level as u16, share_milli: share_milli as u16, memory_milli_mib }
    }

    pub fn idle(card: &Card) -> Self {
        Self::new(card, WHOLE, WHOLE * card.memory_mib)
    }

    /// What is left once a demand has its part, if it fits. The card's model and size are the caller's to check.
    #[inline(always)]
    pub fn after(self, card: &Card, demand: &Demand) -> Option<Self> {
        let share = demand.share_milli as u16;
        if demand.takes_stated_memory() {
            let memory = self.memory_milli_mib.checked_sub(WHOLE * demand.memory_mib)?;
            return Some(Self::new(card, self.share_milli.checked_sub(share)?.into(), memory));
        }
        Some(Self {
            level: self.level.checked_sub(share)?,
            share_milli: self.share_milli - share,
            memory_milli_mib: self.memory_milli_mib - demand.share_milli * card.memory_mib,
        })
    }

    fn before(self, card: &Card, demand: &Demand) -> Self {
        Self::new(card, u32::from(self.share_milli) + demand.share_milli, self.memory_milli_mib + takes(card, demand))
    }
}

/// The memory that a demand takes on a card, in thousandths of a MiB.
fn takes(card: &Card, demand: &Demand) -> u32 {
    if demand.takes_stated_memory() { WHOLE * demand.memory_mib } else { demand.share_milli * card.memory_mib }
}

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

/// What one node has free, apart from its room.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeRoom {
    cpu_milli: i32,
    memory_mib: i32,
    slots: Vec<Slot>,
    tenants: u32,
    /// Empty if the room has no company.
    groups: Vec<Group>,
}

impl NodeRoom {
    /// What both have free.
    pub fn common_with(mut self, other: &Self) -> Self {
        self.cpu_milli = self.cpu_milli.min(other.cpu_milli);
        self.memory_mib = self.memory_mib.min(other.memory_mib);
        for (slot, other) in self.slots.iter_mut().zip(&other.slots) {
            slot.level = slot.level.min(other.level);
            slot.share_milli = slot.share_milli.min(other.share_milli);
            slot.memory_milli_mib = slot.memory_milli_mib.min(other.memory_milli_mib);
        }
        self.groups.iter_mut().zip(&other.groups).for_each(|(group, other)| group.cover(other));
        self
    }

    pub fn closed(self) -> Self {
        Self { cpu_milli: -1, memory_mib: 0, slots: vec![Slot::default(); self.slots.len()], ..self }
    }
}

/// The free amounts of a fleet. A closed node has -1 of CPU, and a closed GPU has nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct Room {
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
    pub company: Option<Box<Company>>,
    /// When the jobs should end, if the costs ask.
    pub ends: Option<Box<ExpectedEnds>>,
}

impl Room {
    /// What the running jobs leave.
    pub fn new(fleet: &Fleet) -> Self {
        let mut room = Self {
            cpu_milli: Vec::with_capacity(fleet.len()),
            memory_mib: Vec::with_capacity(fleet.len()),
            slots: Vec::with_capacity(fleet.cards.len()),
            tenants: fleet.tenants.iter().map(|jobs| jobs.len() as u32).collect(),
            ..Self::default()
        };
        (0..fleet.len()).for_each(|node| room.add_node(fleet, node));
        room
    }

    /// The fleet with no jobs and no cordons.
    pub fn idle(fleet: &Fleet) -> Self {
        Self {
            cpu_milli: fleet.nodes.iter().map(|node| node.cpu_milli as i32).collect(),
            memory_mib: fleet.nodes.iter().map(|node| node.memory_mib as i32).collect(),
            slots: fleet.cards.iter().map(Slot::idle).collect(),
            tenants: vec![0; fleet.len()],
            ..Self::default()
        }
    }

    pub fn of_node(&self, fleet: &Fleet, node: usize) -> NodeRoom {
        let mut room = NodeRoom::default();
        self.save_node(fleet, node, &mut room);
        room
    }

    /// [`Self::of_node`], into buffers that exist.
    pub fn save_node(&self, fleet: &Fleet, node: usize, room: &mut NodeRoom) {
        (room.cpu_milli, room.memory_mib) = (self.cpu_milli[node], self.memory_mib[node]);
        room.tenants = self.tenants[node];
        self.slots_of(fleet, node).clone_into(&mut room.slots);
        self.company.as_ref().map_or(&[][..], |company| company.groups_of(fleet, node)).clone_into(&mut room.groups);
    }

    pub fn set_node(&mut self, fleet: &Fleet, node: usize, room: &NodeRoom) {
        (self.cpu_milli[node], self.memory_mib[node]) = (room.cpu_milli, room.memory_mib);
        self.tenants[node] = room.tenants;
        self.slots[fleet.gpu_range(node)].copy_from_slice(&room.slots);
        self.set_groups(fleet, node, &room.groups);
    }

    fn add_node(&mut self, fleet: &Fleet, node: usize) {
        let (spec, tenants) = (fleet.nodes[node], &fleet.tenants[node]);
        let left = |capacity: u32, used: fn(&Job) -> u32| {
            i64::from(capacity) - tenants.iter().map(|job| i64::from(used(job))).sum::<i64>()
        };
        let (cpu, memory) = (left(spec.cpu_milli, |job| job.cpu_milli), left(spec.memory_mib, |job| job.memory_mib));
        let mut excess = (cpu < 0).then(|| "CPU".to_owned()).or_else(|| (memory < 0).then(|| "memory".to_owned()));
        for card in fleet.cards_of(node) {
            let slot = slot_under(fleet, card, tenants);
            if slot.is_none() {
                excess.get_or_insert_with(|| format!("GPU {}", card.index));
            }
            self.slots.push(slot.unwrap_or_default());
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

    /// Becomes equal to another room of the same fleet, with no allocation.
    pub fn reset_to(&mut self, other: &Self) {
        self.cpu_milli.copy_from_slice(&other.cpu_milli);
        self.memory_mib.copy_from_slice(&other.memory_mib);
        self.slots.copy_from_slice(&other.slots);
        self.tenants.copy_from_slice(&other.tenants);
        self.company.clone_from(&other.company);
    }

    #[inline]
    pub fn is_open(&self, node: usize) -> bool {
        self.cpu_milli[node] >= 0
    }

    /// Whether the node is open and nothing of it is in use.
    pub fn is_untouched(&self, fleet: &Fleet, node: usize) -> bool {
        let (spec, mut gpus) = (fleet.nodes[node], self.slots_of(fleet, node).iter().zip(fleet.cards_of(node)));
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
        gpus.filter_map(move |(gpu, (&slot, card))| {
            let after = slot.after(card, demand)?;
            (demand.accepts(card) && self.admits(fleet, node, gpu, demand)).then_some((gpu, slot, after))
        })
    }

    /// Whether the node has the CPU, the main memory and the labels.
    #[inline]
    pub fn hosts(&self, fleet: &Fleet, node: usize, shape: Shape) -> bool {
        shape.cpu_milli <= self.cpu_milli[node]
            && shape.memory_mib <= self.memory_mib[node]
            && fleet.carries(node, &shape.demand.labels)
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
        if self.company.is_some() {
            self.count_in_company(fleet, node, gpus, shape.demand, true);
        }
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
        self.count_in_company(fleet, node, gpus, shape.demand, false);
    }
}

/// What a card has free under the jobs that run on its node, or `None` if they overcommit it.
fn slot_under(fleet: &Fleet, card: &Card, tenants: &[&Job]) -> Option<Slot> {
    let on_card = |job: &&&Job| job.running.as_ref().is_some_and(|at| at.gpu_indices.contains(&card.index.into()));
    let (mut slot, mut unmeasured) = (Slot::idle(card), false);
    for job in tenants.iter().filter(on_card) {
        let mut demand = Demand::new(fleet, job);
        if card.memory_mib == 0 {
            // Stated memory is an unknown part of such a card, so a job with no share may be using all of it.
            unmeasured |= demand.share_milli == 0;
            demand.memory_mib = 0;
        }
        slot = slot.after(card, &demand).filter(|_| demand.memory_mib <= card.memory_mib)?;
    }
    Some(if unmeasured { Slot::default() } else { slot })
}
