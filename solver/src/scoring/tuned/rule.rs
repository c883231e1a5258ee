//! The swarm's rule. `swarm.cu` and `swarm.wgsl` compute the same costs, bit for bit.
//!
//! A thousandth of a GPU that is sure to go unused costs [`WASTED_MILLI`].

use std::sync::Arc;

use fearless_simd::{i32x16, mask32x16, prelude::*};
use serde::{Deserialize, Serialize};

use crate::base::bits::members;
use crate::model::WHOLE_GPU_MILLI;
use crate::scoring::block_index::{LANES, Lanes};
use crate::scoring::cost::{CostModel, KEY_NODES, MAX_COST, NO_KEY, NODE_BITS, Offer};
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Fleet, GpuSet};
use crate::state::lifetime::Lifetime;
use crate::state::shapes::{Demand, Shape};

pub(crate) const WASTED_MILLI: i32 = 4;
pub(crate) const LEVELS: usize = WHOLE_GPU_MILLI as usize + 1;
/// Jobs with no GPU, a share, one whole GPU, and several.
pub(crate) const KINDS: usize = 4;
/// CPU and main memory are costed in these coarser units, capped at 16 bits, so that no product overflows.
pub(crate) const CPU_SHIFT: u32 = 5;
pub(crate) const MEMORY_SHIFT: u32 = 6;
pub(crate) const MAX_UNITS: i32 = 0xffff;
/// The GPUs' part of a cost is clamped to plus or minus this, to share a word with the level left.
const MAX_GPU_COST: i32 = 0x7ffe;
/// The most memory for remembered GPU offers. Demands beyond it share their places.
const CACHE_BYTES: usize = 64 << 20;

pub(crate) fn kind(demand: &Demand) -> usize {
    match (demand.count, demand.is_whole()) {
        (0, _) => 0,
        (_, false) => 1,
        (1, true) => 2,
        (_, true) => 3,
    }
}

/// A charge on the free GPU capacity that a node's free CPU or memory cannot serve.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stranding {
    /// Thousandths of a GPU that 256 units serve: 0 to 32,767.
    pub ratio: i32,
    /// The cost of 256 thousandths beyond that: 0 to 4,095.
    pub weight: i32,
}

impl Stranding {
    #[inline(always)]
    fn cost(self, total_milli: i32, units: i32) -> i32 {
        (total_milli - ((units * self.ratio) >> 8)).max(0) * self.weight
    }

    #[inline(always)]
    pub fn costs<S: Simd>(self, total_milli: i32x16<S>, units: i32x16<S>) -> i32x16<S> {
        (total_milli - ((units * self.ratio) >> 8)).max(0) * self.weight
    }
}

/// Nodes with this many workers or more are all as unlikely to fall idle soon.
pub(crate) const TENANT_COUNTS: usize = 4;

/// The costs that matter only where jobs end. They let nodes and GPUs fall idle, for the jobs that need them whole.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Departures {
    /// The cost of joining this many workers on a node of eight GPUs.
    pub by_tenants: [i32; TENANT_COUNTS],
    /// The cost of running on after all the other jobs of a node of eight GPUs, and of a shared GPU. Never negative.
    pub outlast_node: i32,
    pub outlast_gpu: i32,
}

impl Departures {
    pub fn uses_run_times(&self) -> bool {
        self.outlast_node > 0 || self.outlast_gpu > 0
    }

    #[inline(always)]
    pub fn among(&self, tenants: u32, gpus: i32) -> i32 {
        (self.by_tenants.get(tenants as usize).unwrap_or(&0) * gpus) >> 3
    }

    #[inline(always)]
    pub fn on_node(&self, lifetime: Lifetime, expected_end: i32, gpus: i32) -> i32 {
        (lifetime.outlasts(expected_end) * ((self.outlast_node * gpus) >> 3)) >> 8
    }

    #[inline(always)]
    pub fn on_gpu(&self, lifetime: Lifetime, expected_end: i32) -> i32 {
        (lifetime.outlasts(expected_end) * self.outlast_gpu) >> 8
    }
}

/// One particle, ready to use.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Weights {
    /// The cost of leaving a GPU at each of the [`LEVELS`].
    pub waste: Vec<i32>,
    /// Two charges for CPU, which make a curve, and one for memory.
    pub stranding: [Stranding; 3],
    /// The cost of breaking into eight idle GPUs.
    pub break_idle: i32,
    /// The cost of 1,024 thousandths of a GPU, and of 1,024 units of CPU, left on the node.
    pub loose_gpu: i32,
    pub loose_cpu: i32,
    /// For each class of GPU, the cost of taking 1,024 thousandths.
    pub prices: Vec<i32>,
    /// For each type of node, a cost for each of the [`KINDS`].
    pub biases: Vec<i32>,
    /// All zero in a search that fills a cluster, whose kernels leave them out.
    pub departures: Departures,
}

impl Weights {
    #[inline(always)]
    pub fn stranded(&self, total_milli: i32, cpu_milli: i32, memory_mib: i32) -> i32 {
        let (cpu, memory) = (units(cpu_milli, CPU_SHIFT), units(memory_mib, MEMORY_SHIFT));
        let [mild, severe, by_memory] = self.stranding;
        (mild.cost(total_milli, cpu) + severe.cost(total_milli, cpu) + by_memory.cost(total_milli, memory)) >> 8
    }
}

#[inline(always)]
pub(crate) fn units(amount: i32, shift: u32) -> i32 {
    (amount.max(0) >> shift).min(MAX_UNITS)
}

/// Which price applies to each GPU, and which biases to each node.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tags {
    pub card_class: Vec<u8>,
    pub node_type: Vec<u8>,
}

/// What the GPUs of a block's nodes last offered to one demand.
#[derive(Clone)]
#[repr(C, align(64))]
struct Quotes {
    /// The cost above 16 bits of the level left on the node, or [`NO_KEY`].
    offers: [i32; LANES],
    /// The node's stamp when it made the offer.
    stamps: [i32; LANES],
}

/// One demand's quotes.
#[derive(Default)]
struct Column {
    /// The demand that each block's quotes are for.
    owners: Vec<u32>,
    blocks: Vec<Quotes>,
}

pub(crate) struct Tuned {
    pub weights: Weights,
    tags: Arc<Tags>,
    total_milli: Vec<i32>,
    /// What any job gains on each node: its stranding cost now, less the cost of joining its tenants.
    rebates: Vec<[i32; LANES]>,
    columns: Vec<Column>,
    most_columns: usize,
}

impl Tuned {
    pub fn new(fleet: &Fleet, free: &FreeCapacity, tags: Arc<Tags>, weights: Weights) -> Self {
        let blocks = fleet.len().div_ceil(LANES);
        let mut rule = Self {
            weights,
            tags,
            total_milli: vec![0; fleet.len()],
            rebates: vec![[0; LANES]; blocks],
            columns: Vec::new(),
            most_columns: CACHE_BYTES / (size_of::<Column>() + blocks * size_of::<Quotes>()),
        };
        rule.reset(fleet, free);
        rule
    }

    /// Follows new weights or a new room.
    pub fn reset(&mut self, fleet: &Fleet, free: &FreeCapacity) {
        (0..fleet.len()).for_each(|node| self.node_changed(fleet, free, node));
    }

    /// The GPUs for a demand, their cost, and the level that they lose in all.
    #[inline(always)]
    fn pick(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<(GpuSet, i32, i32)> {
        let demand = shape.demand;
        if demand.count == 0 {
            return Some((0, 0, 0));
        }
        let range = fleet.gpu_range(node);
        let (first, ends) =
            (range.start, free.ends.as_deref().filter(|_| shape.lifetime.is_known() && demand.shares()));
        let (slots, cards, classes) =
            (&free.slots[range.clone()], &fleet.cards[range.clone()], &self.tags.card_class[range]);
        let waste: &[i32; LEVELS] = self.weights.waste.as_slice().try_into().expect("a cost for each level");
        // Only an argument may carry the attribute. Left to itself, the compiler makes this a call in the hottest loop.
        let cost = std::convert::identity(
            #[inline(always)]
            |gpu: usize, lost: u16| {
                let (level, price) = (usize::from(slots[gpu].level), self.weights.prices[usize::from(classes[gpu])]);
                let outlasting = ends.map_or(0, |ends| {
                    self.weights.departures.on_gpu(shape.lifetime, ends.seconds_until(ends.gpus_ms[first + gpu]))
                });
                waste[level - usize::from(lost)] - waste[level] + ((price * i32::from(lost)) >> 10) + outlasting
            },
        );
        // The loops are written to compile without branches on the levels, which no predictor guesses.
        let (mut roomy, mut idle): (GpuSet, GpuSet) = (0, 0);
        for (gpu, slot) in slots.iter().enumerate() {
            roomy |= GpuSet::from(u32::from(slot.level) >= demand.share_milli) << gpu;
            idle |= GpuSet::from(u32::from(slot.level) == WHOLE_GPU_MILLI) << gpu;
        }
        if demand.memory_mib > 0 || demand.models.is_some() || free.gpu_tenants.is_some() {
            roomy = 0;
            for (gpu, ..) in free.options(fleet, node, demand) {
                roomy |= 1 << gpu;
            }
        }
        let lost = |gpu: usize| match demand.takes_stated_memory() {
            true => slots[gpu].level - slots[gpu].after(&cards[gpu], demand).unwrap_or_default().level,
            false => demand.share_milli as u16,
        };
        if demand.count == 1 {
            let mut least = NO_KEY;
            for gpu in members(roomy) {
                least = least.min(cost(gpu, lost(gpu)) << 6 | gpu as i32);
            }
            let gpu = (least & 63) as usize;
            return (roomy != 0).then(|| (1 << gpu, least >> 6, lost(gpu).into()));
        }
        // Several GPUs: those already in use, then idle ones.
        let (mut picked, mut in_use) = ((0, 0, 0), roomy & !idle);
        for _ in 0..demand.count {
            let gpu = members(if in_use == 0 { roomy & !picked.0 } else { in_use }).next()?;
            picked = (picked.0 | 1 << gpu, picked.1 + cost(gpu, lost(gpu)), picked.2 + i32::from(lost(gpu)));
            in_use &= !picked.0;
        }
        Some(picked)
    }

    /// The part of an offer that does not depend on CPU and memory, and the level left on the node.
    #[inline(always)]
    fn quote(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<(Offer, i32)> {
        let (gpus, mut cost, lost) = self.pick(fleet, free, node, shape)?;
        let (cards, total_milli) = (fleet.gpu_range(node).len() as i32, self.total_milli[node]);
        if lost > 0 && total_milli == cards * WHOLE_GPU_MILLI as i32 {
            cost += (self.weights.break_idle * cards) >> 3;
        }
        cost += ((total_milli - lost) * self.weights.loose_gpu) >> 10;
        cost += self.weights.biases[usize::from(self.tags.node_type[node]) * KINDS + kind(shape.demand)];
        Some((Offer { cost: cost.clamp(-MAX_GPU_COST, MAX_GPU_COST), gpus }, total_milli - lost))
    }

    /// The place of the demand's column, where this block's quotes are blank if another demand had them.
    #[inline(always)]
    fn recall(&mut self, demand: u32, block: usize) -> usize {
        let place = demand as usize;
        let place = if place < self.most_columns { place } else { place % self.most_columns };
        if self.columns.get(place).is_none_or(|column| column.owners.is_empty()) {
            self.columns.resize_with(self.columns.len().max(place + 1), Column::default);
            let blank = Quotes { offers: [NO_KEY; LANES], stamps: [0; LANES] };
            let blocks = self.rebates.len();
            self.columns[place] = Column { owners: vec![demand; blocks], blocks: vec![blank; blocks] };
        }
        let column = &mut self.columns[place];
        if column.owners[block] != demand {
            column.owners[block] = demand;
            column.blocks[block].stamps = [0; LANES];
        }
        place
    }
}

impl CostModel for Tuned {
    const GPU_COST: i64 = WASTED_MILLI as i64 * WHOLE_GPU_MILLI as i64;

    #[inline]
    fn offer(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<Offer> {
        let (offer, total_milli) = self.quote(fleet, free, node, shape)?;
        let (cpu_milli, memory_mib) =
            (free.cpu_milli[node] - shape.cpu_milli, free.memory_mib[node] - shape.memory_mib);
        let outlasting = free.ends.as_deref().map_or(0, |ends| {
            let (end, gpus) = (ends.seconds_until(ends.nodes_ms[node]), fleet.gpu_range(node).len() as i32);
            self.weights.departures.on_node(shape.lifetime, end, gpus)
        });
        let cost = offer.cost + outlasting + self.weights.stranded(total_milli, cpu_milli, memory_mib)
            - self.rebates[node / LANES][node % LANES]
            + ((units(cpu_milli, CPU_SHIFT) * self.weights.loose_cpu) >> 10);
        Some(Offer { cost: cost.clamp(-MAX_COST, MAX_COST), ..offer })
    }

    #[inline]
    fn gpus(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> GpuSet {
        self.pick(fleet, free, node, shape).expect("the shape fits").0
    }

    #[inline]
    fn node_changed(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        let total_milli = free.slots_of(fleet, node).iter().map(|slot| i32::from(slot.level)).sum();
        self.total_milli[node] = total_milli;
        self.rebates[node / LANES][node % LANES] =
            self.weights.stranded(total_milli, free.cpu_milli[node], free.memory_mib[node])
                - self.weights.departures.among(free.tenants[node], fleet.gpu_range(node).len() as i32);
    }

    #[inline]
    fn is_timed(&self, free: &FreeCapacity, shape: Shape) -> bool {
        free.ends.is_some() && shape.lifetime.is_known()
    }

    #[inline(always)]
    fn least_key<S: Simd>(
        &mut self,
        simd: S,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
        block: usize,
        nodes: &Lanes,
        lanes: u64,
    ) -> i32 {
        let load = |values: &[i32; LANES]| i32x16::load_array_ref(simd, values);
        let (place, shape) = (self.recall(shape.demand_id, block), Shape { lifetime: Lifetime::unknown(0), ..shape });
        let stale = load(&self.columns[place].blocks[block].stamps).simd_ne(load(&nodes.stamp)).to_bitmask();
        for lane in members(lanes & stale) {
            let node = block * LANES + lane;
            let matches = free.suits(fleet, node, shape.demand);
            let quote = if matches { self.quote(fleet, free, node, shape) } else { None };
            let quotes = &mut self.columns[place].blocks[block];
            quotes.offers[lane] = quote.map_or(NO_KEY, |(offer, total_milli)| offer.cost << 16 | total_milli);
            quotes.stamps[lane] = nodes.stamp[lane];
        }

        let offers = load(&self.columns[place].blocks[block].offers);
        let total = offers & 0xffff;
        let cpu = ((load(&nodes.cpu_milli) - shape.cpu_milli).max(0) >> CPU_SHIFT).min(MAX_UNITS);
        let memory = ((load(&nodes.memory_mib) - shape.memory_mib).max(0) >> MEMORY_SHIFT).min(MAX_UNITS);
        let [mild, severe, by_memory] = self.weights.stranding;
        let stranded = (mild.costs(total, cpu) + severe.costs(total, cpu) + by_memory.costs(total, memory)) >> 8;
        let costs = (offers >> 16) + stranded - load(&self.rebates[block]) + ((cpu * self.weights.loose_cpu) >> 10);
        let positions = load(&std::array::from_fn(|lane| lane as i32)) + (block * LANES % KEY_NODES) as i32;
        let keys = (costs.max(-MAX_COST).min(MAX_COST) + MAX_COST) << NODE_BITS | positions;
        let fitting = mask32x16::from_bitmask(simd, lanes) & offers.simd_ne(NO_KEY);
        fitting.select(keys, i32x16::splat(simd, NO_KEY)).reduce_min()
    }
}
