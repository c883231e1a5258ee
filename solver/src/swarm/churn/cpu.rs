//! The replay on the CPU. Sixteen nodes are priced at once, and only GPUs that are shared already one by one.

use fearless_simd::{Level, dispatch, i32x16, prelude::*};

use super::model::{GpuAsk, Model, NODES, Request, SHARED_GPUS, WHOLE};
use super::scenario::{Event, Scenario};
use crate::base::bits::members;
use crate::scoring::cost::{MAX_COST, NO_KEY};
use crate::scoring::tuned::rule::{CPU_SHIFT, KINDS, MAX_UNITS, MEMORY_SHIFT, Weights};
use crate::state::lifetime::Lifetime;

const LANES: usize = 16;
/// A key is a cost above the node and the GPU, so that one minimum picks all three.
const GPU_BITS: u32 = SHARED_GPUS.ilog2();
const PLACE_BITS: u32 = NODES.ilog2() + GPU_BITS;
const DROPPED: u16 = u16::MAX;

/// A number for each node.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Row([i32; NODES]);

impl Row {
    fn of(value: impl FnMut(usize) -> i32) -> Self {
        Self(std::array::from_fn(value))
    }

    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, block: usize) -> i32x16<S> {
        i32x16::load_array_ref(simd, &self.0.as_chunks().0[block])
    }
}

/// What one ask takes and costs on each node, whatever runs there.
struct Quote {
    lost_milli: Row,
    cost: Row,
    /// For a share, the waste that it leaves on an idle GPU.
    opening_waste: Row,
}

#[derive(Clone)]
struct Cluster {
    cpu_milli: Row,
    memory_mib: Row,
    total_milli: Row,
    idle_gpus: Row,
    /// The highest level of a shared GPU.
    widest_gap: Row,
    /// Where the next GPU to be shared goes among `levels`, or -1 if none can be.
    next_shared: Row,
    /// The part of any job's cost that is the node's alone, and what a job that takes GPUs pays on top.
    own_cost: Row,
    break_cost: Row,
    expected_end: Row,
    tenants: [u32; NODES],
    levels: [[i16; SHARED_GPUS]; NODES],
    gpu_ends: [[i32; SHARED_GPUS]; NODES],
}

/// One particle, ready for any scenario.
pub(super) struct Replayer<'a> {
    model: &'a Model,
    weights: Weights,
    quotes: Vec<Quote>,
    outlast_costs: Row,
    places: Row,
    idle: Cluster,
}

impl<'a> Replayer<'a> {
    pub fn new(model: &'a Model, weights: Weights) -> Self {
        let nodes = &model.nodes;
        let quote = |ask: &GpuAsk| {
            let part = |node: usize| ask.part_milli[node].min(WHOLE);
            let price = |node: usize| (weights.prices[usize::from(nodes[node].gpu_class)] * part(node)) >> 10;
            let bias = |node: usize| weights.biases[usize::from(nodes[node].node_type) * KINDS + ask.kind];
            Quote {
                lost_milli: Row::of(|node| ask.lost_milli(node)),
                cost: Row::of(|node| ask.gpus * price(node) + bias(node)),
                opening_waste: Row::of(|node| weights.waste[(WHOLE - part(node)) as usize]),
            }
        };
        let zeros = Row([0; NODES]);
        let mut idle = Cluster {
            cpu_milli: Row::of(|node| nodes[node].cpu_milli),
            memory_mib: Row::of(|node| nodes[node].memory_mib),
            total_milli: Row::of(|node| nodes[node].gpus * WHOLE),
            idle_gpus: Row::of(|node| nodes[node].gpus),
            widest_gap: zeros,
            next_shared: zeros,
            own_cost: zeros,
            break_cost: zeros,
            expected_end: zeros,
            tenants: [0; NODES],
            levels: [[WHOLE as i16; SHARED_GPUS]; NODES],
            gpu_ends: [[0; SHARED_GPUS]; NODES],
        };
        (0..NODES).for_each(|node| idle.reprice(node, nodes[node].gpus, &weights));
        Self {
            quotes: model.asks.iter().map(quote).collect(),
            outlast_costs: Row::of(|node| (weights.departures.outlast_node * nodes[node].gpus) >> 3),
            places: Row::of(|node| (node << GPU_BITS) as i32),
            idle,
            model,
            weights,
        }
    }

    /// The worth of the requests that are dropped.
    pub fn loss(&self, scenario: &Scenario) -> u32 {
        dispatch!(Level::new(), simd => self.replay(simd, scenario))
    }

    #[inline(always)]
    fn replay<S: Simd>(&self, simd: S, scenario: &Scenario) -> u32 {
        let (mut cluster, mut places, mut loss) = (self.idle.clone(), vec![DROPPED; scenario.entries], 0);
        for &event in &scenario.events {
            let (request, place) = (self.model.requests[event.request()], &mut places[usize::from(event.entry)]);
            if !event.is_departure() {
                let key = match self.model.asks[request.ask].is_share() {
                    true => self.least_key::<S, true>(simd, &cluster, request, event.lifetime),
                    false => self.least_key::<S, false>(simd, &cluster, request, event.lifetime),
                };
                *place = if key == NO_KEY { DROPPED } else { (key % (1 << PLACE_BITS)) as u16 };
                loss += if key == NO_KEY { request.worth_milli } else { 0 };
            }
            if *place != DROPPED {
                self.book(&mut cluster, usize::from(*place), request, event);
            }
        }
        loss
    }

    #[inline(always)]
    fn least_key<S: Simd, const IS_SHARE: bool>(
        &self,
        simd: S,
        cluster: &Cluster,
        request: Request,
        lifetime: Lifetime,
    ) -> i32 {
        let (weights, quote, gpus) = (&self.weights, &self.quotes[request.ask], self.model.asks[request.ask].gpus);
        let opening_cost = weights.departures.on_gpu(lifetime, 0);
        let (mut least, mut node_costs, mut gaps) = (i32x16::splat(simd, NO_KEY), Row([0; NODES]), [0; NODES / 64]);
        for block in 0..self.model.sampled.len().div_ceil(LANES).min(NODES / LANES) {
            let of = |row: &Row| row.block(simd, block);
            let (cpu, memory) =
                (of(&cluster.cpu_milli) - request.cpu_milli, of(&cluster.memory_mib) - request.memory_mib);
            let left = of(&cluster.total_milli) - of(&quote.lost_milli);
            let hosts = (cpu | memory | left).simd_ge(0);

            let cpu = (cpu.max(0) >> CPU_SHIFT).min(MAX_UNITS);
            let memory = (memory.max(0) >> MEMORY_SHIFT).min(MAX_UNITS);
            let [mild, severe, by_memory] = weights.stranding;
            let left = left.max(0);
            let mut cost = (mild.costs(left, cpu) + severe.costs(left, cpu) + by_memory.costs(left, memory)) >> 8;
            cost += ((left * weights.loose_gpu) >> 10) + ((cpu * weights.loose_cpu) >> 10);
            cost += of(&cluster.own_cost) + of(&quote.cost) + (of(&cluster.break_cost) & -i32::from(gpus > 0));
            cost += (lifetime.outlasts_each(of(&cluster.expected_end)) * of(&self.outlast_costs)) >> 8;

            let (mut fits, mut place) = (hosts & of(&cluster.idle_gpus).simd_ge(gpus), of(&self.places));
            if IS_SHARE {
                cost.store_array(&mut node_costs.0.as_chunks_mut().0[block]);
                let has_gap = hosts & of(&cluster.widest_gap).simd_ge(of(&quote.lost_milli));
                gaps[block * LANES / 64] |= has_gap.to_bitmask() << (block * LANES % 64);
                cost += of(&quote.opening_waste) + opening_cost;
                fits &= of(&cluster.next_shared).simd_ge(0);
                place |= of(&cluster.next_shared);
            }
            let key = (cost.max(-MAX_COST).min(MAX_COST) + MAX_COST) << PLACE_BITS | place;
            least = fits.select(least.min(key), least);
        }
        let mut least = least.reduce_min();
        for (word, nodes) in gaps.into_iter().enumerate().filter(|_| IS_SHARE) {
            for node in members(nodes).map(|node| word * 64 + node) {
                let (levels, part) = (&cluster.levels[node], quote.lost_milli.0[node]);
                for gpu in members(gpus_where(levels, |level| (part as i16..WHOLE as i16).contains(&level))) {
                    let level = levels[gpu] as usize;
                    let cost = node_costs.0[node] + weights.waste[level - part as usize] - weights.waste[level]
                        + weights.departures.on_gpu(lifetime, cluster.gpu_ends[node][gpu]);
                    let place = (node << GPU_BITS | gpu) as i32;
                    least = least.min((cost.clamp(-MAX_COST, MAX_COST) + MAX_COST) << PLACE_BITS | place);
                }
            }
        }
        least
    }

    #[inline(always)]
    fn book(&self, cluster: &mut Cluster, place: usize, request: Request, event: Event) {
        let (node, gpu) = ((place >> GPU_BITS) % NODES, place % SHARED_GPUS);
        let (ask, sign) = (&self.model.asks[request.ask], if event.is_departure() { 1 } else { -1 });
        let gained_milli = sign * self.quotes[request.ask].lost_milli.0[node];
        cluster.cpu_milli.0[node] += sign * request.cpu_milli;
        cluster.memory_mib.0[node] += sign * request.memory_mib;
        cluster.total_milli.0[node] += gained_milli;
        cluster.tenants[node] = cluster.tenants[node].wrapping_add_signed(-sign);
        let latest = |end: &mut i32, is_empty: bool| *end = if is_empty { 0 } else { event.lifetime.end.max(*end) };
        latest(&mut cluster.expected_end.0[node], cluster.tenants[node] == 0);
        if ask.is_share() {
            let (levels, whole) = (&mut cluster.levels[node], WHOLE as i16);
            let before = levels[gpu];
            levels[gpu] += gained_milli as i16;
            cluster.idle_gpus.0[node] += i32::from(levels[gpu] == whole) - i32::from(before == whole);
            latest(&mut cluster.gpu_ends[node][gpu], levels[gpu] == whole);
            cluster.widest_gap.0[node] = levels.iter().fold(0, |gap, &level| gap.max(level % whole)).into();
            cluster.next_shared.0[node] =
                members(gpus_where(levels, |level| level == whole)).next().map_or(-1, |gpu| gpu as i32);
        } else {
            cluster.idle_gpus.0[node] += sign * ask.gpus;
        }
        cluster.reprice(node, self.model.nodes[node].gpus, &self.weights);
    }
}

impl Cluster {
    #[inline(always)]
    fn reprice(&mut self, node: usize, gpus: i32, weights: &Weights) {
        let total_milli = self.total_milli.0[node];
        self.own_cost.0[node] = weights.departures.among(self.tenants[node], gpus)
            - weights.stranded(total_milli, self.cpu_milli.0[node], self.memory_mib.0[node]);
        self.break_cost.0[node] = if total_milli == gpus * WHOLE { (weights.break_idle * gpus) >> 3 } else { 0 };
    }
}

#[inline(always)]
fn gpus_where(levels: &[i16; SHARED_GPUS], test: impl Fn(i16) -> bool) -> u64 {
    (0..SHARED_GPUS).fold(0, |set: u8, gpu| set | u8::from(test(levels[gpu])) << gpu).into()
}
