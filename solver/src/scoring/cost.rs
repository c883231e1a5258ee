//! How a policy prices a node for a job.

use std::any::Any;

use fearless_simd::Simd;

use super::block_index::{LANES, Lanes};
use crate::base::bits::members;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Choice, Fleet, GpuSet};
use crate::state::shapes::Shape;

/// A key holds a cost above this many bits of the node's position, so that one minimum picks both.
pub(super) const NODE_BITS: u32 = 11;
pub(crate) const KEY_NODES: usize = 1 << NODE_BITS;
/// Costs are clamped to plus or minus this.
pub(crate) const MAX_COST: i32 = (1 << 19) - 2;
/// The key of a node with no room.
pub(crate) const NO_KEY: i32 = i32::MAX;

#[inline(always)]
fn key(cost: i32, node: usize) -> i32 {
    (cost + MAX_COST) << NODE_BITS | (node % KEY_NODES) as i32
}

/// A key's cost, and its node's position among [`KEY_NODES`].
#[inline(always)]
pub(crate) fn split_key(key: i32) -> (i32, usize) {
    ((key >> NODE_BITS) - MAX_COST, key as usize % KEY_NODES)
}

pub(crate) type Surcharge<'a> = &'a dyn Fn(usize) -> Option<i64>;

/// Picks a place for each worker. It must find one whenever one exists.
pub(crate) trait Scorer: Any + Send + Sync {
    fn choose(&mut self, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<Choice>;

    /// The same among these nodes, or all. `surcharge` rules a node out, or gives the millionths of a GPU that it costs
    /// besides.
    fn choose_among(
        &mut self,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
        nodes: Option<&[u32]>,
        surcharge: Surcharge,
    ) -> Option<Choice>;

    /// Is told of every node that has changed, before its next choice.
    fn node_changed(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize);

    /// Books one worker as the kernels do, if it fits anywhere.
    #[inline]
    fn place(&mut self, fleet: &Fleet, free: &mut FreeCapacity, shape: Shape) -> Option<Choice> {
        let choice = self.choose(fleet, free, shape)?;
        free.take(fleet, choice.node, shape, choice.gpus);
        self.node_changed(fleet, free, choice.node);
        Some(choice)
    }
}

/// What a node would charge a worker, and which GPUs it would give.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Offer {
    /// Within [`MAX_COST`] of zero.
    pub cost: i32,
    pub gpus: GpuSet,
}

/// A cost that depends on one node's hardware and free amounts alone. The cheapest node wins, then the first.
pub(crate) trait CostModel: Send + Sync + 'static {
    /// Set if every node costs the same.
    const FIRST_NODE_WINS: bool = false;
    /// What wasting one GPU costs or, where nothing measures that, a tenth of the range of the costs.
    const GPU_COST: i64 = 1000;

    /// The offer of a node that [hosts](FreeCapacity::hosts) the shape, unless it lacks the GPUs.
    fn offer(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<Offer>;

    /// The GPUs of the offer, on a node where the shape fits.
    fn gpus(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> GpuSet {
        self.offer(fleet, free, node, shape).expect("the shape fits").gpus
    }

    fn node_changed(&mut self, _fleet: &Fleet, _free: &FreeCapacity, _node: usize) {}

    /// Whether the shape's lifetime can raise an offer above what [`Self::least_key`] gives, which ignores it.
    fn is_timed(&self, _free: &FreeCapacity, _shape: Shape) -> bool {
        false
    }

    /// The least key among these lanes of a block, which all have the CPU and the main memory.
    #[inline(always)]
    #[expect(clippy::too_many_arguments, reason = "the innermost loop passes everything in registers")]
    fn least_key<S: Simd>(
        &mut self,
        _simd: S,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
        block: usize,
        _nodes: &Lanes,
        lanes: u64,
    ) -> i32 {
        let nodes = members(lanes).map(|lane| block * LANES + lane);
        let matching = nodes.filter(|&node| free.suits(fleet, node, shape.demand));
        let mut keys = matching.filter_map(|node| Some(key(self.offer(fleet, free, node, shape)?.cost, node)));
        if Self::FIRST_NODE_WINS { keys.next() } else { keys.min() }.unwrap_or(NO_KEY)
    }
}

/// The rule's choice among these nodes, by scoring each.
pub(crate) fn cheapest_of(
    rule: &impl CostModel,
    fleet: &Fleet,
    free: &FreeCapacity,
    shape: Shape,
    nodes: impl Iterator<Item = usize>,
) -> Option<Choice> {
    let hosts = nodes.filter(|&node| free.hosts(fleet, node, shape));
    let offers = hosts.filter_map(|node| Some((rule.offer(fleet, free, node, shape)?, node)));
    offers.min_by_key(|(offer, _)| offer.cost).map(|(offer, node)| Choice { node, gpus: offer.gpus })
}

/// A cost in millionths of a GPU.
pub(crate) fn micro_gpus<R: CostModel>(cost: i32) -> i64 {
    i64::from(cost) * 1_000_000 / R::GPU_COST
}

/// The least cost with its surcharge among these nodes, and its node.
pub(crate) fn least_charged<R: CostModel>(
    rule: &R,
    (fleet, free): (&Fleet, &FreeCapacity),
    shape: Shape,
    nodes: impl Iterator<Item = (usize, i64)>,
) -> Option<(i64, usize)> {
    let hosts = nodes.filter(|&(node, _)| free.hosts(fleet, node, shape));
    hosts
        .filter_map(|(node, extra)| Some((micro_gpus::<R>(rule.offer(fleet, free, node, shape)?.cost) + extra, node)))
        .min()
}

/// Scores every node for every job: the definition that faster choosers are tested and timed against.
#[cfg(any(test, feature = "bench-support"))]
pub(crate) struct Scan<R>(pub R);

#[cfg(any(test, feature = "bench-support"))]
impl<R: CostModel> Scorer for Scan<R> {
    fn choose(&mut self, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<Choice> {
        cheapest_of(&self.0, fleet, free, shape, 0..fleet.len())
    }

    fn choose_among(
        &mut self,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
        nodes: Option<&[u32]>,
        surcharge: Surcharge,
    ) -> Option<Choice> {
        let listed = (0..fleet.len()).filter(|&node| nodes.is_none_or(|nodes| nodes.contains(&(node as u32))));
        let (_, node) =
            least_charged(&self.0, (fleet, free), shape, listed.filter_map(|node| Some((node, surcharge(node)?))))?;
        Some(Choice { node, gpus: self.0.gpus(fleet, free, node, shape) })
    }

    fn node_changed(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        self.0.node_changed(fleet, free, node);
    }
}
