//! How a policy prices a node for a job.

mod bfe;
mod fgd;
mod simple;
pub(crate) mod tuned;

use fearless_simd::Simd;

pub(crate) use self::bfe::Bfe;
pub(crate) use self::fgd::Fgd;
pub(crate) use self::simple::{BestFit, FirstFit, Spread, lowest_gpus};
use super::board::{LANES, Lanes};
use super::fleet::{Fleet, GpuSet, members};
use super::room::Room;
use super::shapes::Shape;

/// A key holds a cost above this many bits of the node's position, so that one minimum picks both.
const NODE_BITS: u32 = 11;
pub(crate) const KEY_NODES: usize = 1 << NODE_BITS;
/// Costs are clamped to plus or minus this.
pub(crate) const MOST_COST: i32 = (1 << 19) - 2;
/// The key of a node with no room.
pub(crate) const NO_KEY: i32 = i32::MAX;

#[inline(always)]
fn key(cost: i32, node: usize) -> i32 {
    (cost + MOST_COST) << NODE_BITS | (node % KEY_NODES) as i32
}

/// A key's cost, and its node's position among [`KEY_NODES`].
#[inline(always)]
pub(crate) fn split_key(key: i32) -> (i32, usize) {
    ((key >> NODE_BITS) - MOST_COST, key as usize % KEY_NODES)
}

/// Where a worker should go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Choice {
    pub node: usize,
    pub gpus: GpuSet,
}

/// Picks a place for each worker. It must find one whenever one exists.
pub(crate) trait Chooser: Send {
    fn choose(&mut self, fleet: &Fleet, room: &Room, shape: Shape) -> Option<Choice>;

    /// Is told of every change to the room, after it.
    fn node_changed(&mut self, fleet: &Fleet, room: &Room, node: usize);
}

impl Chooser for Box<dyn Chooser + '_> {
    fn choose(&mut self, fleet: &Fleet, room: &Room, shape: Shape) -> Option<Choice> {
        self.as_mut().choose(fleet, room, shape)
    }

    fn node_changed(&mut self, fleet: &Fleet, room: &Room, node: usize) {
        self.as_mut().node_changed(fleet, room, node);
    }
}

/// What a node would charge a worker, and which GPUs it would give.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Offer {
    /// Within [`MOST_COST`] of zero.
    pub cost: i32,
    pub gpus: GpuSet,
}

/// A cost that depends on one node's hardware and free amounts alone. The cheapest node wins, then the first.
pub(crate) trait Rule: Send {
    /// Set if every node costs the same.
    const FIRST_NODE_WINS: bool = false;

    /// The offer of a node that [hosts](Room::hosts) the shape, unless it lacks the GPUs.
    fn offer(&self, fleet: &Fleet, room: &Room, node: usize, shape: Shape) -> Option<Offer>;

    /// The GPUs of the offer, on a node where the shape fits.
    fn gpus(&self, fleet: &Fleet, room: &Room, node: usize, shape: Shape) -> GpuSet {
        self.offer(fleet, room, node, shape).expect("the shape fits").gpus
    }

    fn node_changed(&mut self, _fleet: &Fleet, _room: &Room, _node: usize) {}

    /// Whether the shape's lifetime can raise an offer above what [`Self::least_key`] gives, which ignores it.
    fn is_timed(&self, _room: &Room, _shape: Shape) -> bool {
        false
    }

    /// The least key among these lanes of a block, which all have the CPU and the main memory.
    #[inline(always)]
    #[expect(clippy::too_many_arguments, reason = "the innermost loop passes everything in registers")]
    fn least_key<S: Simd>(
        &mut self,
        _simd: S,
        fleet: &Fleet,
        room: &Room,
        shape: Shape,
        block: usize,
        _nodes: &Lanes,
        lanes: u64,
    ) -> i32 {
        let nodes = members(lanes).map(|lane| block * LANES + lane);
        let matching = nodes.filter(|&node| fleet.carries(node, &shape.demand.labels));
        let mut keys = matching.filter_map(|node| Some(key(self.offer(fleet, room, node, shape)?.cost, node)));
        if Self::FIRST_NODE_WINS { keys.next() } else { keys.min() }.unwrap_or(NO_KEY)
    }
}

/// The rule's choice among these nodes, by scoring each.
pub(crate) fn cheapest_of(
    rule: &impl Rule,
    fleet: &Fleet,
    room: &Room,
    shape: Shape,
    nodes: impl Iterator<Item = usize>,
) -> Option<Choice> {
    let hosts = nodes.filter(|&node| room.hosts(fleet, node, shape));
    let offers = hosts.filter_map(|node| Some((rule.offer(fleet, room, node, shape)?, node)));
    offers.min_by_key(|(offer, _)| offer.cost).map(|(offer, node)| Choice { node, gpus: offer.gpus })
}

/// Scores every node for every job: the definition that faster choosers are tested and timed against.
#[cfg(any(test, feature = "bench-support"))]
pub(crate) struct Scan<R>(pub R);

#[cfg(any(test, feature = "bench-support"))]
impl<R: Rule> Chooser for Scan<R> {
    fn choose(&mut self, fleet: &Fleet, room: &Room, shape: Shape) -> Option<Choice> {
        cheapest_of(&self.0, fleet, room, shape, 0..fleet.len())
    }

    fn node_changed(&mut self, fleet: &Fleet, room: &Room, node: usize) {
        self.0.node_changed(fleet, room, node);
    }
}
