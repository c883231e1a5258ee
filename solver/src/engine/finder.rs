//! Finds the cheapest node without scoring them all.
//!
//! Each shape remembers the cheapest node of every block, and rescores only the blocks that have changed
//! since it last came and that may have room for it.

use fearless_simd::{Level, dispatch, i32x16, prelude::*};

use super::board::{Board, LANES};
use super::fleet::{Fleet, members};
use super::room::Room;
use super::rules::{self, Choice, Chooser, KEY_NODES, NO_KEY, Rule};
use super::shapes::Shape;

/// The key of a block that was passed over, and is still to be scored.
const UNSCORED: i32 = NO_KEY - 1;
/// The most memory for remembered keys. Shapes beyond it share their places.
const CACHE_BYTES: usize = 32 << 20;
/// A selector that few nodes match is cheaper to serve by scoring just those.
const FEW_CANDIDATES: usize = 64;
/// With more blocks than this to score, a job looks at a sample of them. Clusters of 2,048 nodes never have more.
const MOST_BLOCKS: usize = KEY_NODES / LANES;
/// The blocks changed by this many last placements are always in the sample: they hold the gaps worth filling.
const RECENT_CHANGES: i32 = 128;
/// The blocks that the sample takes at even steps across the cluster.
const SPREAD_BLOCKS: usize = 32;

/// What one shape knew when it last came.
#[derive(Default)]
struct Memo {
    shape: u32,
    clock: i32,
    /// The least key of each block.
    keys: Vec<[i32; LANES]>,
}

pub(crate) struct Finder<R> {
    pub rule: R,
    level: Level,
    board: Board,
    memos: Vec<Memo>,
    most_memos: usize,
    /// For each group of blocks, those to score for the job at hand.
    pending: Vec<u64>,
}

impl<R: Rule> Finder<R> {
    pub fn new(fleet: &Fleet, room: &Room, rule: R) -> Self {
        let level = Level::new();
        let board = dispatch!(level, simd => Board::new(simd, fleet, room));
        let groups = board.maxima.len();
        let most_memos = CACHE_BYTES / (size_of::<Memo>() + groups * size_of::<[i32; LANES]>());
        Self { rule, level, board, memos: Vec::new(), most_memos, pending: vec![0; groups] }
    }

    pub fn board(&self) -> &Board {
        &self.board
    }

    /// Starts again from another board, and keeps its allocations.
    pub fn reset_to(&mut self, board: &Board) {
        self.board.reset_to(board);
    }

    #[inline(always)]
    fn cheapest<S: Simd>(&mut self, simd: S, fleet: &Fleet, room: &Room, shape: Shape) -> Option<usize> {
        let place = self.recall(shape.id);
        let memo = &mut self.memos[place];
        let mut pending_blocks = 0;
        for ((maxima, keys), pending) in self.board.maxima.iter().zip(&mut memo.keys).zip(&mut self.pending) {
            let known = i32x16::load_array_ref(simd, keys);
            let changed = i32x16::load_array_ref(simd, &maxima.stamp).simd_gt(memo.clock);
            let stale = changed | known.simd_eq(UNSCORED);
            stale.select(i32x16::splat(simd, NO_KEY), known).store_array(keys);
            *pending = stale.to_bitmask();
            if *pending != 0 {
                *pending &= maxima.promising(simd, shape);
                pending_blocks += pending.count_ones() as usize;
            }
        }
        memo.clock = self.board.clock;
        if pending_blocks > MOST_BLOCKS {
            return self.cheapest_of_sample(simd, fleet, room, shape, place, pending_blocks);
        }
        for group in 0..self.pending.len() {
            for lane in members(self.pending[group]) {
                self.score(simd, fleet, room, shape, place, group * LANES + lane);
            }
        }
        least(simd, &self.memos[place].keys)
    }

    /// Bounds the work of one job on a large cluster. It goes on past the sample until some node fits.
    #[inline(always)]
    fn cheapest_of_sample<S: Simd>(
        &mut self,
        simd: S,
        fleet: &Fleet,
        room: &Room,
        shape: Shape,
        place: usize,
        pending_blocks: usize,
    ) -> Option<usize> {
        let step = pending_blocks / SPREAD_BLOCKS;
        let mut countdown = if R::FIRST_NODE_WINS { usize::MAX } else { self.board.clock as usize % step };
        let recent_clock = if R::FIRST_NODE_WINS { i32::MAX } else { (self.board.clock - RECENT_CHANGES).max(1) };
        let mut found = false;
        for group in 0..self.pending.len() {
            let recent = self.board.maxima[group].changed_since(simd, recent_clock);
            for lane in members(self.pending[group]) {
                countdown = countdown.checked_sub(1).unwrap_or(step - 1);
                if countdown == 0 || recent >> lane & 1 == 1 {
                    found |= self.score(simd, fleet, room, shape, place, group * LANES + lane);
                    self.pending[group] ^= 1 << lane;
                }
            }
        }
        for group in 0..self.pending.len() {
            while !found && self.pending[group] != 0 {
                let lane = self.pending[group].trailing_zeros() as usize;
                found = self.score(simd, fleet, room, shape, place, group * LANES + lane);
                self.pending[group] ^= 1 << lane;
            }
            let keys = &mut self.memos[place].keys[group];
            let passed_over = fearless_simd::mask32x16::from_bitmask(simd, self.pending[group]);
            passed_over.select(i32x16::splat(simd, UNSCORED), i32x16::load_array_ref(simd, keys)).store_array(keys);
        }
        least(simd, &self.memos[place].keys)
    }

    /// Scores a block, and says whether the shape fits there.
    #[inline(always)]
    fn score<S: Simd>(
        &mut self,
        simd: S,
        fleet: &Fleet,
        room: &Room,
        shape: Shape,
        place: usize,
        block: usize,
    ) -> bool {
        let nodes = &self.board.blocks[block];
        let lanes = nodes.promising(simd, shape);
        let key = if lanes == 0 { NO_KEY } else { self.rule.least_key(simd, fleet, room, shape, block, nodes, lanes) };
        self.memos[place].keys[block / LANES][block % LANES] = key;
        key != NO_KEY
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
            memo.keys.resize(self.pending.len(), [NO_KEY; LANES]);
        }
        place
    }
}

/// The node with the least cost, and the first among equals.
#[inline(always)]
fn least<S: Simd>(simd: S, keys: &[[i32; LANES]]) -> Option<usize> {
    let mut best: Option<(i32, usize)> = None;
    for (span, groups) in keys.chunks(KEY_NODES / LANES / LANES).enumerate() {
        let mut lanes = i32x16::splat(simd, UNSCORED);
        for group in groups {
            lanes = lanes.min(i32x16::load_array_ref(simd, group));
        }
        let key = lanes.reduce_min();
        let (cost, offset) = rules::split_key(key);
        if key < UNSCORED && best.is_none_or(|(least, _)| cost < least) {
            best = Some((cost, span * KEY_NODES + offset));
        }
    }
    best.map(|(_, node)| node)
}

impl<R: Rule> Chooser for Finder<R> {
    fn choose(&mut self, fleet: &Fleet, room: &Room, shape: Shape) -> Option<Choice> {
        if let Some(few) = shape.demand.candidates(fleet).filter(|nodes| nodes.len() <= FEW_CANDIDATES) {
            return rules::cheapest_of(&self.rule, fleet, room, shape, few.iter().map(|&node| node as usize));
        }
        let node = dispatch!(self.level, simd => self.cheapest(simd, fleet, room, shape))?;
        Some(Choice { node, gpus: self.rule.gpus(fleet, room, node, shape) })
    }

    fn node_changed(&mut self, fleet: &Fleet, room: &Room, node: usize) {
        self.rule.node_changed(fleet, room, node);
        dispatch!(self.level, simd => self.board.update(simd, fleet, room, node));
    }
}
