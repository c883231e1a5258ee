//! Open nodes in the order of their keys: a list of leaves, each with the box around its nodes.

use fearless_simd::Level;

use super::leaf::{LANES, Leaf, MODELS, POINT};
use super::row::Row;
use crate::base::bits::members;

/// Below a key, the node's number keeps entries distinct.
pub(super) const NODE_BITS: u32 = 17;
const _: () = assert!(crate::model::limits::MAX_NODES <= 1 << NODE_BITS);
/// Neighbouring leaves merge when they hold no more than this, which is less than a split leaves them.
const MERGE_AT: usize = 12;
/// The leaves that a search weighs at once.
pub(super) const WINDOW: usize = 64;

/// A leaf's greatest amounts, all its models, its least coordinates (two pairs), then its greatest.
pub(super) const BOX_WORDS: usize = 9;
pub(super) const LOW: usize = POINT;
pub(super) const HIGH: usize = POINT + 2;
const EMPTY_BOX: [i32; BOX_WORDS] = [-1, -1, -1, -1, 0, 0, 0, 0, 0];

/// The nodes of one stretch of the curve, in no order.
#[derive(Debug, Clone)]
pub(super) struct Stretch {
    pub leaf: Leaf,
    entries: [u64; LANES],
    len: usize,
}

#[derive(Debug, Clone)]
pub(crate) struct Index {
    /// By node.
    pub rows: Vec<Row>,
    /// Makes a search weigh every leaf, and so find the lowest scores of all.
    pub exhaustive: bool,
    /// For each bit of the models, the greatest amounts that a node with that bit has ever had.
    ceilings: [[i32; 4]; 32],
    pub(super) level: Level,
    /// By node: its key and its number.
    entries: Vec<u64>,
    /// The least entry that each stretch may hold. The first is zero.
    pub(super) fences: Vec<u64>,
    #[expect(clippy::vec_box, reason = "a split moves every later stretch")]
    pub(super) stretches: Vec<Box<Stretch>>,
    /// A column for each word of a box, with a [`WINDOW`] of empty boxes at each end.
    pub(super) boxes: [Vec<i32>; BOX_WORDS],
}

fn node_of(entry: u64) -> usize {
    entry as usize % (1 << NODE_BITS)
}

impl Index {
    /// Takes a row and a key for each node.
    pub fn new(rows: Vec<Row>, keys: &[u64]) -> Self {
        let entries: Vec<u64> = (0..).zip(keys).map(|(node, key)| key << NODE_BITS | node).collect();
        let mut open: Vec<u64> = entries.iter().copied().filter(|&entry| !rows[node_of(entry)].is_closed()).collect();
        open.sort_unstable();
        let boxes = EMPTY_BOX.map(|word| vec![word; 2 * WINDOW]);
        let mut index = Self {
            rows,
            exhaustive: false,
            level: Level::new(),
            ceilings: [[-1; 4]; 32],
            entries,
            fences: Vec::new(),
            stretches: Vec::new(),
            boxes,
        };
        (0..index.rows.len()).for_each(|node| index.raise_ceilings(node));
        let (first, rest) = open.split_at(open.len().min(LANES));
        index.insert_stretch(0, 0, first);
        for entries in rest.chunks(LANES) {
            index.insert_stretch(index.fences.len(), entries[0], entries);
        }
        index
    }

    /// Moves a node to its new key, in place.
    pub fn update(&mut self, node: usize, row: Row, key: u64) {
        if !self.rows[node].is_closed() {
            self.remove(self.entries[node]);
        }
        (self.rows[node], self.entries[node]) = (row, key << NODE_BITS | node as u64);
        if !row.is_closed() {
            self.raise_ceilings(node);
            self.add(self.entries[node]);
        }
    }

    /// Boxes mix models, so a job too large for its own would otherwise open every leaf in vain.
    #[inline(always)]
    pub fn has_ever_covered(&self, job: &Row) -> bool {
        let covers = |ceiling: &[i32; 4]| (0..4).all(|amount| ceiling[amount] >= job.amounts[amount]);
        members(job.models.cast_unsigned().into()).any(|bit| covers(&self.ceilings[bit]))
    }

    fn raise_ceilings(&mut self, node: usize) {
        let row = &self.rows[node];
        for bit in members(row.models.cast_unsigned().into()) {
            self.ceilings[bit] = std::array::from_fn(|amount| self.ceilings[bit][amount].max(row.amounts[amount]));
        }
    }

    /// The stretch where an entry belongs.
    #[inline(always)]
    pub(super) fn home(&self, entry: u64) -> usize {
        self.fences.partition_point(|&fence| fence <= entry) - 1
    }

    fn add(&mut self, entry: u64) {
        let mut at = self.home(entry);
        if self.stretches[at].len == LANES {
            self.split(at);
            at += usize::from(entry >= self.fences[at + 1]);
        }
        self.stretches[at].push(entry, &self.rows);
        self.draw_box(at);
    }

    fn remove(&mut self, entry: u64) {
        let at = self.home(entry);
        self.stretches[at].remove(entry, &self.rows);
        self.draw_box(at);
        let mergeable = |pair: &[Box<Stretch>]| pair[0].len + pair[1].len <= MERGE_AT || pair[0].len * pair[1].len == 0;
        let pairs = [at.saturating_sub(1), at];
        if let Some(first) =
            pairs.into_iter().find(|&first| self.stretches.get(first..first + 2).is_some_and(mergeable))
        {
            self.merge(first);
        }
    }

    fn split(&mut self, at: usize) {
        let mut entries = self.stretches[at].entries;
        entries.sort_unstable();
        let (lower, upper) = entries.split_at(LANES / 2);
        *self.stretches[at] = Stretch::new(lower, &self.rows);
        self.draw_box(at);
        self.insert_stretch(at + 1, upper[0], upper);
    }

    fn merge(&mut self, first: usize) {
        self.fences.remove(first + 1);
        for column in &mut self.boxes {
            column.remove(WINDOW + first + 1);
        }
        for &entry in self.stretches.remove(first + 1).entries() {
            self.stretches[first].push(entry, &self.rows);
        }
        self.draw_box(first);
    }

    fn insert_stretch(&mut self, at: usize, fence: u64, entries: &[u64]) {
        self.fences.insert(at, fence);
        self.stretches.insert(at, Box::new(Stretch::new(entries, &self.rows)));
        for column in &mut self.boxes {
            column.insert(WINDOW + at, 0);
        }
        self.draw_box(at);
    }

    fn draw_box(&mut self, at: usize) {
        let (mut words, mut low, mut high) = (EMPTY_BOX, [i16::MAX; 4], [0; 4]);
        for row in self.stretches[at].entries().iter().map(|&entry| &self.rows[node_of(entry)]) {
            for axis in 0..4 {
                words[axis] = words[axis].max(row.amounts[axis]);
                (low[axis], high[axis]) = (low[axis].min(row.point[axis]), high[axis].max(row.point[axis]));
            }
            words[MODELS] |= row.models;
        }
        words[LOW..].copy_from_slice(&bytemuck::cast::<_, [i32; 4]>([low, high]));
        for (column, word) in self.boxes.iter_mut().zip(words) {
            column[WINDOW + at] = word;
        }
    }

    /// Panics unless each open node is in just the stretch of its key.
    #[cfg(test)]
    pub(super) fn assert_sound(&self) {
        assert!(self.fences[0] == 0 && self.fences.is_sorted());
        let mut nodes = Vec::new();
        for (at, stretch) in self.stretches.iter().enumerate() {
            assert!(stretch.len > 0 || self.stretches.len() == 1);
            for &entry in stretch.entries() {
                assert_eq!((self.home(entry), self.entries[node_of(entry)]), (at, entry));
                nodes.push(node_of(entry));
            }
        }
        nodes.sort_unstable();
        assert_eq!(nodes, Vec::from_iter((0..self.rows.len()).filter(|&node| !self.rows[node].is_closed())));
    }
}

impl Stretch {
    fn new(entries: &[u64], rows: &[Row]) -> Self {
        let mut stretch = Self { leaf: Leaf::new([]), entries: [0; LANES], len: 0 };
        entries.iter().for_each(|&entry| stretch.push(entry, rows));
        stretch
    }

    fn entries(&self) -> &[u64] {
        &self.entries[..self.len]
    }

    fn set(&mut self, lane: usize, entry: u64, rows: &[Row]) {
        self.entries[lane] = entry;
        self.leaf.set(lane, node_of(entry) as u32, rows[node_of(entry)]);
    }

    fn push(&mut self, entry: u64, rows: &[Row]) {
        self.set(self.len, entry, rows);
        self.len += 1;
    }

    fn remove(&mut self, entry: u64, rows: &[Row]) {
        let lane = self.entries().iter().position(|&held| held == entry).expect("an open node is in its key's stretch");
        self.len -= 1;
        self.set(lane, self.entries[self.len], rows);
        self.leaf.set(self.len, 0, Row::CLOSED);
    }
}
