//! The room again, laid out for SIMD: blocks of 16 nodes, and above them the maxima of 16 blocks.

use fearless_simd::{i32x16, prelude::*};

use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;

pub(crate) const LANES: usize = 16;

/// Sixteen nodes, or the maxima of sixteen blocks.
#[derive(Debug, Clone)]
#[repr(C, align(64))]
pub(crate) struct Lanes {
    pub cpu_milli: [i32; LANES],
    pub memory_mib: [i32; LANES],
    reach_milli: [i32; LANES],
    gpu_memory_mib: [i32; LANES],
    /// The clock at the last change. It starts at 1, so that 0 can mean "never seen".
    pub stamp: [i32; LANES],
    /// A bit for each lane, clear while it is an untouched twin.
    awake: u64,
}

impl Lanes {
    const CLOSED: Self = Self {
        cpu_milli: [-1; LANES],
        memory_mib: [0; LANES],
        reach_milli: [0; LANES],
        gpu_memory_mib: [0; LANES],
        stamp: [1; LANES],
        awake: 0,
    };

    /// The lanes worth scoring: all that have room for the shape and can win, and some that have not.
    #[inline(always)]
    pub fn promising<S: Simd>(&self, simd: S, shape: Shape) -> u64 {
        let has = |amounts: &[i32; LANES], need: i32| i32x16::load_array_ref(simd, amounts).simd_ge(need);
        let mut roomy = has(&self.cpu_milli, shape.cpu_milli)
            & has(&self.memory_mib, shape.memory_mib)
            & has(&self.reach_milli, shape.demand.reach_milli() as i32);
        if shape.demand.memory_mib > 0 {
            roomy &= has(&self.gpu_memory_mib, shape.demand.memory_mib as i32);
        }
        // Twins can differ in their labels.
        roomy.to_bitmask()
            & if shape.demand.labels.is_empty() && !shape.demand.scores_twins { self.awake } else { u64::MAX }
    }

    #[inline(always)]
    pub fn changed_since<S: Simd>(&self, simd: S, clock: i32) -> u64 {
        i32x16::load_array_ref(simd, &self.stamp).simd_gt(clock).to_bitmask()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct BlockIndex {
    pub blocks: Vec<Lanes>,
    pub maxima: Vec<Lanes>,
    /// Counts the changes.
    pub clock: i32,
}

impl BlockIndex {
    pub fn new<S: Simd>(simd: S, fleet: &Fleet, free: &FreeCapacity) -> Self {
        let blocks = fleet.len().div_ceil(LANES);
        let mut block_index =
            Self { blocks: vec![Lanes::CLOSED; blocks], maxima: vec![Lanes::CLOSED; blocks.div_ceil(LANES)], clock: 1 };
        let untouched = |node: usize| free.is_untouched(fleet, node);
        for node in 0..fleet.len() {
            block_index.copy_node(fleet, free, node);
            if !(fleet.is_twin(node) && untouched(node) && untouched(node - 1)) {
                block_index.wake(node);
            }
        }
        (0..blocks).for_each(|block| block_index.summarise(simd, block));
        block_index
    }

    /// Becomes equal to another board of the same fleet, with every node marked as changed.
    pub fn reset_to(&mut self, other: &Self) {
        self.blocks.clone_from_slice(&other.blocks);
        self.maxima.clone_from_slice(&other.maxima);
        self.clock += 1;
        for lanes in self.blocks.iter_mut().chain(&mut self.maxima) {
            lanes.stamp = [self.clock; LANES];
        }
    }

    /// Follows a change to one node of the room.
    #[inline(always)]
    pub fn update<S: Simd>(&mut self, simd: S, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        self.clock += 1;
        self.copy_node(fleet, free, node);
        self.summarise(simd, node / LANES);
        self.wake(node);
        let next = node + 1;
        if next < fleet.len() && self.blocks[next / LANES].awake >> (next % LANES) & 1 == 0 {
            self.wake(next);
        }
    }

    #[inline(always)]
    fn copy_node(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        let (block, lane, summary) = (&mut self.blocks[node / LANES], node % LANES, free.summary(fleet, node));
        block.cpu_milli[lane] = free.cpu_milli[node];
        block.memory_mib[lane] = free.memory_mib[node];
        block.reach_milli[lane] = summary.reach_milli;
        block.gpu_memory_mib[lane] = summary.gpu_memory_mib;
    }

    #[inline(always)]
    fn wake(&mut self, node: usize) {
        let block = node / LANES;
        for (lanes, lane) in [(&mut self.blocks[block], node % LANES), (&mut self.maxima[block / LANES], block % LANES)]
        {
            lanes.awake |= 1 << lane;
            lanes.stamp[lane] = self.clock;
        }
    }

    #[inline(always)]
    fn summarise<S: Simd>(&mut self, simd: S, block: usize) {
        let (nodes, maxima, lane) = (&self.blocks[block], &mut self.maxima[block / LANES], block % LANES);
        let most = |amounts: &[i32; LANES]| i32x16::load_array_ref(simd, amounts).reduce_max();
        maxima.cpu_milli[lane] = most(&nodes.cpu_milli);
        maxima.memory_mib[lane] = most(&nodes.memory_mib);
        maxima.reach_milli[lane] = most(&nodes.reach_milli);
        maxima.gpu_memory_mib[lane] = most(&nodes.gpu_memory_mib);
    }
}
