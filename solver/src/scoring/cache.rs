//! Finds the cheapest node without scoring them all.
//!
//! Each shape remembers the cheapest node of every block, and rescores only the blocks that have changed
//! since it last came and that may have room for it.

use fearless_simd::{Level, dispatch, i32x16, mask32x16, prelude::*};

use super::block_index::{BlockIndex, LANES, Lanes};
use super::cost::Surcharge;
use super::cost::{self, CostModel, KEY_NODES, NO_KEY, Scorer};
use crate::base::bits::members;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Choice, Fleet};
use crate::state::lifetime::Lifetime;
use crate::state::shapes::Shape;

/// The most memory for remembered keys. Shapes beyond it share their places.
const CACHE_BYTES: usize = 32 << 20;
/// A selector that few nodes match is cheaper to serve by scoring just those.
const FEW_CANDIDATES: usize = 64;
/// Work on a cluster of more than [`KEY_NODES`] is rationed, in blocks scored: this much to start with, and this
/// much more for each job. While the ration is spent, jobs make do with a sample.
const FIRST_BUDGET_BLOCKS: i64 = 1 << 21;
const BLOCKS_PER_JOB: i64 = 16;
/// The sample is the blocks changed last, which hold the gaps worth filling, and some from across the cluster.
const RECENT_BLOCKS: usize = 12;
const SPREAD_BLOCKS: usize = 8;

/// What one shape knew when it last came.
#[derive(Default)]
struct Memo {
    shape: u32,
    clock: i32,
    /// The least key of each block.
    keys: Vec<[i32; LANES]>,
}

pub(crate) struct ScoreCache<R> {
    pub rule: R,
    level: Level,
    block_index: BlockIndex,
    memos: Vec<Memo>,
    most_memos: usize,
    budget_blocks: i64,
    recent_blocks: [usize; RECENT_BLOCKS],
}

impl<R: CostModel> ScoreCache<R> {
    pub fn new(fleet: &Fleet, free: &FreeCapacity, rule: R) -> Self {
        let level = Level::new();
        let block_index = dispatch!(level, simd => BlockIndex::new(simd, fleet, free));
        let groups = block_index.maxima.len();
        let most_memos = CACHE_BYTES / (size_of::<Memo>() + groups * size_of::<[i32; LANES]>());
        Self {
            rule,
            level,
            block_index,
            memos: Vec::new(),
            most_memos,
            budget_blocks: FIRST_BUDGET_BLOCKS,
            recent_blocks: [0; RECENT_BLOCKS],
        }
    }

    pub fn block_index(&self) -> &BlockIndex {
        &self.block_index
    }

    /// Starts again from another board, and keeps its allocations.
    pub fn reset_to(&mut self, block_index: &BlockIndex) {
        self.block_index.reset_to(block_index);
    }

    /// For tests of the sample.
    #[cfg(test)]
    pub fn with_budget_spent(self) -> Self {
        Self { budget_blocks: i64::MIN / 2, ..self }
    }

    #[inline(always)]
    fn cheapest<S: Simd>(&mut self, simd: S, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<usize> {
        let place = self.recall(shape.id);
        let (memo, blocks) = (&mut self.memos[place], &self.block_index.blocks);
        for (group, (maxima, keys)) in self.block_index.maxima.iter().zip(&mut memo.keys).enumerate() {
            let changed = maxima.changed_since(simd, memo.clock);
            if changed == 0 {
                continue;
            }
            let known = i32x16::load_array_ref(simd, keys);
            mask32x16::from_bitmask(simd, changed).select(i32x16::splat(simd, NO_KEY), known).store_array(keys);
            for lane in members(changed & maxima.promising(simd, shape)) {
                keys[lane] = score(simd, &mut self.rule, fleet, free, shape, blocks, group * LANES + lane);
                self.budget_blocks -= 1;
            }
        }
        memo.clock = self.block_index.clock;
        self.budget_blocks -= memo.keys.len() as i64 / 64;
        let cheapest = least(simd, &memo.keys)?;
        Some(if self.rule.is_timed(free, shape) {
            self.cheapest_in_time(simd, (fleet, free), shape, place, cheapest)
        } else {
            cheapest
        })
    }

    /// The remembered keys are lower bounds, so only the blocks whose bounds beat the best so far are priced in full.
    #[inline(always)]
    fn cheapest_in_time<S: Simd>(
        &mut self,
        simd: S,
        (fleet, free): (&Fleet, &FreeCapacity),
        shape: Shape,
        memo: usize,
        first: usize,
    ) -> usize {
        let priced = |node: usize| Some((self.rule.offer(fleet, free, node, shape)?.cost, node));
        let mut best = priced(first).expect("the shape fits");
        for (block, &key) in self.memos[memo].keys.as_flattened().iter().enumerate() {
            if key != NO_KEY && (cost::split_key(key).0, block * LANES) < best {
                let nodes =
                    members(self.block_index.blocks[block].promising(simd, shape)).map(|lane| block * LANES + lane);
                best =
                    nodes.filter(|&node| free.suits(fleet, node, shape.demand)).filter_map(priced).fold(best, Ord::min);
                self.budget_blocks -= 1;
            }
        }
        best.1
    }

    /// As there, the keys are lower bounds, since no surcharge is negative.
    #[inline(always)]
    fn cheapest_charged<S: Simd>(
        &mut self,
        simd: S,
        (fleet, free): (&Fleet, &FreeCapacity),
        shape: Shape,
        surcharge: Surcharge,
    ) -> Option<usize> {
        let first = self.cheapest(simd, fleet, free, Shape { lifetime: Lifetime::unknown(0), ..shape })? / LANES;
        let memo = self.recall(shape.id);
        let (keys, mut best) = (self.memos[memo].keys.as_flattened(), (i64::MAX, 0));
        for block in (first..keys.len()).chain(0..first).filter(|&block| keys[block] != NO_KEY) {
            let floor = cost::micro_gpus::<R>(cost::split_key(keys[block]).0);
            if (floor, block * LANES) < best {
                let nodes =
                    members(self.block_index.blocks[block].promising(simd, shape)).map(|lane| block * LANES + lane);
                let charged = nodes
                    .filter_map(|node| Some((node, surcharge(node)?)))
                    .filter(|&(node, extra)| (floor + extra, node) < best);
                best = cost::least_charged(&self.rule, (fleet, free), shape, charged)
                    .map_or(best, |found| found.min(best));
            }
        }
        (best.0 != i64::MAX).then_some(best.1)
    }

    /// The cheapest node of a few blocks, if the shape fits any of them.
    #[inline(always)]
    fn cheapest_of_sample<S: Simd>(
        &mut self,
        simd: S,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
    ) -> Option<usize> {
        let (BlockIndex { blocks, maxima, clock }, mut best) = (&self.block_index, (NO_KEY, 0));
        let mut sample = [0; RECENT_BLOCKS + SPREAD_BLOCKS];
        sample[..RECENT_BLOCKS].copy_from_slice(&self.recent_blocks);
        let stretch = maxima.len() / SPREAD_BLOCKS;
        for (part, block) in sample[RECENT_BLOCKS..].iter_mut().enumerate() {
            // One block from each stretch of the cluster, from a point that moves with the clock.
            for step in 0..=stretch {
                let group = (part * stretch + (*clock as usize + step) % (stretch + 1)) % maxima.len();
                if let Some(lane) = members(maxima[group].promising(simd, shape)).next() {
                    *block = group * LANES + lane;
                    break;
                }
            }
        }
        for block in sample {
            best = best.min((score(simd, &mut self.rule, fleet, free, shape, blocks, block), block));
        }
        (best.0 != NO_KEY).then(|| best.1 * LANES + best.0 as usize % LANES)
    }

    /// The first node where the shape fits.
    #[inline(always)]
    fn first<S: Simd>(&mut self, simd: S, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<usize> {
        for (group, maxima) in self.block_index.maxima.iter().enumerate() {
            for block in members(maxima.promising(simd, shape)).map(|lane| group * LANES + lane) {
                let key = score(simd, &mut self.rule, fleet, free, shape, &self.block_index.blocks, block);
                if key != NO_KEY {
                    return Some(block * LANES + key as usize % LANES);
                }
            }
        }
        None
    }

    #[inline(always)]
    fn find<S: Simd>(&mut self, simd: S, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<usize> {
        self.budget_blocks += BLOCKS_PER_JOB;
        if self.budget_blocks < 0 && fleet.len() > KEY_NODES {
            let sampled = if R::FIRST_NODE_WINS { None } else { self.cheapest_of_sample(simd, fleet, free, shape) };
            // A shape with a memo is cheap to search for again.
            let is_known = self
                .memos
                .get(shape.id as usize % self.most_memos)
                .is_some_and(|memo| memo.shape == shape.id && memo.clock > 0);
            if sampled.is_some() || !is_known {
                return if sampled.is_some() { sampled } else { self.first(simd, fleet, free, shape) };
            }
        }
        self.cheapest(simd, fleet, free, shape)
    }

    /// The place of the shape's memo, which is blank if another shape had it.
    #[inline(always)]
    fn recall(&mut self, shape: u32) -> usize {
        let place = if (shape as usize) < self.most_memos { shape as usize } else { shape as usize % self.most_memos };
        if place >= self.memos.len() {
            self.memos.resize_with(place + 1, Memo::default);
        }
        let memo = &mut self.memos[place];
        if memo.shape != shape || memo.keys.is_empty() {
            (memo.shape, memo.clock) = (shape, 0);
            memo.keys.resize(self.block_index.maxima.len(), [NO_KEY; LANES]);
        }
        place
    }
}

/// The least key of a block.
#[inline(always)]
fn score<S: Simd>(
    simd: S,
    rule: &mut impl CostModel,
    fleet: &Fleet,
    free: &FreeCapacity,
    shape: Shape,
    blocks: &[Lanes],
    block: usize,
) -> i32 {
    match blocks[block].promising(simd, shape) {
        0 => NO_KEY,
        lanes => rule.least_key(simd, fleet, free, shape, block, &blocks[block], lanes),
    }
}

/// The node with the least cost, and the first among equals.
#[inline(always)]
fn least<S: Simd>(simd: S, keys: &[[i32; LANES]]) -> Option<usize> {
    let mut best: Option<(i32, usize)> = None;
    for (span, groups) in keys.chunks(KEY_NODES / LANES / LANES).enumerate() {
        let mut lanes = i32x16::splat(simd, NO_KEY);
        for group in groups {
            lanes = lanes.min(i32x16::load_array_ref(simd, group));
        }
        let key = lanes.reduce_min();
        let (cost, offset) = cost::split_key(key);
        if key != NO_KEY && best.is_none_or(|(least, _)| cost < least) {
            best = Some((cost, span * KEY_NODES + offset));
        }
    }
    best.map(|(_, node)| node)
}

impl<R: CostModel> Scorer for ScoreCache<R> {
    fn choose(&mut self, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<Choice> {
        if let Some(few) = shape.demand.candidates(fleet).filter(|nodes| nodes.len() <= FEW_CANDIDATES) {
            return cost::cheapest_of(&self.rule, fleet, free, shape, few.iter().map(|&node| node as usize));
        }
        let node = dispatch!(self.level, simd => self.find(simd, fleet, free, shape))?;
        Some(Choice { node, gpus: self.rule.gpus(fleet, free, node, shape) })
    }

    fn choose_among(
        &mut self,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
        nodes: Option<&[u32]>,
        surcharge: Surcharge,
    ) -> Option<Choice> {
        let node = match nodes.or(shape.demand.candidates(fleet).filter(|nodes| nodes.len() <= FEW_CANDIDATES)) {
            Some(nodes) => {
                let charged = nodes.iter().filter_map(|&node| Some((node as usize, surcharge(node as usize)?)));
                cost::least_charged(&self.rule, (fleet, free), shape, charged)?.1
            }
            None => dispatch!(self.level, simd => self.cheapest_charged(simd, (fleet, free), shape, surcharge))?,
        };
        Some(Choice { node, gpus: self.rule.gpus(fleet, free, node, shape) })
    }

    fn node_changed(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        self.rule.node_changed(fleet, free, node);
        if fleet.len() > KEY_NODES && !self.recent_blocks.contains(&(node / LANES)) {
            self.recent_blocks.rotate_right(1);
            self.recent_blocks[0] = node / LANES;
        }
        dispatch!(self.level, simd => self.block_index.update(simd, fleet, free, node));
    }
}
