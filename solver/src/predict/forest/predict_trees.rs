//! The CPU twin of `predict_trees.cu` and `predict_trees.wgsl`.
//!
//! Walking a tree mispredicts a branch at nearly every node. Instead, every node is tested for 64 rows at once,
//! from the last node to the root, and each learns from its children which leaf a row would reach through it.
//! Byte shuffles then look the leaves up, one byte of their values at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64, u16x32, u32x16};

use super::{CategorySet, MAX_FEATURES, MAX_LEAF, MAX_LEAVES, TILE_ROWS, Test, Tree};

const LANES: usize = 64;
/// A node waits for its children, and this many tiles give the processor enough to do meanwhile.
const TILES_PER_PASS: usize = 2;
const VECTORS: usize = TILES_PER_PASS * TILE_ROWS / LANES;
/// A leaf plus [`MAX_LEAF`] is positive, and has this many bytes.
const LEAF_BYTES: usize = 3;
/// The bytes of this many leaves add up within 16 bits.
const TREES_PER_TALLY: usize = 256;

/// A byte for each row of a pass.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Column([[u8; LANES]; VECTORS]);

/// The features' bins; then a column for each test of a set, which is zero for the rows in it; then, for each child,
/// the leaf that each row reaches from it. A byte can index it with no check.
type Columns = [Column; 256];
const FIRST_SET_COLUMN: u8 = MAX_FEATURES as u8;
const FIRST_CHILD_COLUMN: u8 = FIRST_SET_COLUMN + MAX_LEAVES as u8;

/// Trees in the form in which rows pass through them with no branch.
#[derive(Debug, Clone)]
pub struct TileTrees {
    trees: Vec<TileTree>,
    /// Those that some node tests.
    features: Vec<u8>,
}

#[derive(Debug, Clone)]
struct TileTree {
    sets: Vec<(u8, CategorySet)>,
    /// The root comes last.
    steps: Vec<Step>,
    leaf_bytes: [[u8; MAX_LEAVES]; LEAF_BYTES],
}

/// A [`RangeNode`](super::tree::RangeNode) that names columns.
#[derive(Debug, Clone, Copy)]
struct Step {
    /// Both are repeated in each byte, since a word is cheaper to broadcast.
    first: u32,
    span: u32,
    tested: u8,
    left: u8,
    right: u8,
    own: u8,
}

impl TileTree {
    fn new(tree: &Tree) -> Self {
        let (mut sets, mut steps) = (Vec::new(), Vec::new());
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            let mut range = node.as_range();
            if let Test::InSet(set) = node.test {
                (range.feature, range.span) = (FIRST_SET_COLUMN + sets.len() as u8, 0);
                sets.push((node.feature, tree.sets[usize::from(set)]));
            }
            let [first, span] = [range.first, range.span].map(|byte| u32::from_ne_bytes([byte; 4]));
            let [left, right, own] = [range.left, range.right, index as u8].map(|child| FIRST_CHILD_COLUMN + child);
            steps.push(Step { first, span, tested: range.feature, left, right, own });
        }
        let byte = |byte: usize, leaf: usize| ((tree.leaves.get(leaf).unwrap_or(&0) + MAX_LEAF) >> (8 * byte)) as u8;
        Self { sets, steps, leaf_bytes: std::array::from_fn(|at| std::array::from_fn(|leaf| byte(at, leaf))) }
    }

    /// Leaves in the root's column the leaf that each row reaches.
    #[inline(always)]
    fn reach_leaves<S: Simd>(&self, simd: S, columns: &mut Columns) {
        for (column, (feature, set)) in (usize::from(FIRST_SET_COLUMN)..).zip(&self.sets) {
            for vector in 0..VECTORS {
                let bins = load(simd, columns, *feature, vector);
                outside_set(simd, set, bins).store_array(&mut columns[column].0[vector]);
            }
        }
        for &Step { first, span, tested, left, right, own } in &self.steps {
            let (first, span): (u8x64<S>, u8x64<S>) =
                (u32x16::splat(simd, first).bitcast(), u32x16::splat(simd, span).bitcast());
            for vector in 0..VECTORS {
                let goes_left = (load(simd, columns, tested, vector) - first).simd_le(span);
                let reached = goes_left.select(load(simd, columns, left, vector), load(simd, columns, right, vector));
                reached.store_array(&mut columns[usize::from(own)].0[vector]);
            }
        }
    }
}

impl TileTrees {
    pub fn new(trees: &[Tree]) -> Self {
        let mut features = Vec::from_iter(trees.iter().flat_map(|tree| &tree.nodes).map(|node| node.feature));
        features.sort_unstable();
        features.dedup();
        Self { trees: trees.iter().map(TileTree::new).collect(), features }
    }

    /// Adds to each row of each tile its leaf of every tree.
    pub fn add(&self, tiles: &[&[u8]], sums: &mut [[i32; TILE_ROWS]]) {
        self.add_at(Level::new(), tiles, sums);
    }

    pub fn add_at(&self, level: Level, tiles: &[&[u8]], sums: &mut [[i32; TILE_ROWS]]) {
        let columns = &mut [Column([[0; LANES]; VECTORS]); 256];
        // A leaf reaches itself.
        for (leaf, column) in (0..MAX_LEAVES as u8).zip(&mut columns[usize::from(FIRST_CHILD_COLUMN) + MAX_LEAVES..]) {
            column.0.as_flattened_mut().fill(leaf);
        }
        for (tiles, sums) in tiles.chunks(TILES_PER_PASS).zip(sums.chunks_mut(TILES_PER_PASS)) {
            dispatch!(level, simd => self.predict_trees(simd, tiles, columns, sums.as_flattened_mut()));
        }
    }

    #[inline(always)]
    fn predict_trees<S: Simd>(&self, simd: S, tiles: &[&[u8]], columns: &mut Columns, sums: &mut [i32]) {
        for feature in self.features.iter().map(|&feature| usize::from(feature)) {
            for (part, tile) in columns[feature].0.as_flattened_mut().as_chunks_mut().0.iter_mut().zip(tiles) {
                *part = tile.as_chunks::<TILE_ROWS>().0[feature];
            }
        }
        for trees in self.trees.chunks(TREES_PER_TALLY) {
            // For each byte of the leaves and each vector: the sums of pairs of rows, which wrap, and of the high ones.
            let mut tallies = [[[u16x32::splat(simd, 0); 2]; VECTORS]; LEAF_BYTES];
            for tree in trees {
                tree.reach_leaves(simd, columns);
                for (tallies, table) in tallies.iter_mut().zip(&tree.leaf_bytes) {
                    for (vector, [both, high]) in tallies.iter_mut().enumerate() {
                        let leaves = load(simd, columns, FIRST_CHILD_COLUMN, vector);
                        let pairs: u16x32<S> = look_up(simd, table, leaves).bitcast();
                        (*both, *high) = (*both + pairs, *high + (pairs >> 8));
                    }
                }
            }
            sums.iter_mut().for_each(|sum| *sum -= MAX_LEAF * trees.len() as i32);
            for (byte, tallies) in tallies.iter().enumerate() {
                for (sums, &[both, high]) in sums.as_chunks_mut::<LANES>().0.iter_mut().zip(tallies) {
                    let low = both - (high << 8);
                    let rows = if cfg!(target_endian = "little") { low.interleave(high) } else { high.interleave(low) };
                    for (sum, &tally) in sums.iter_mut().zip([rows.0.to_array(), rows.1.to_array()].as_flattened()) {
                        *sum += i32::from(tally) << (8 * byte);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, columns: &Columns, column: u8, vector: usize) -> u8x64<S> {
    u8x64::load_array_ref(simd, &columns[usize::from(column)].0[vector])
}

/// Shuffles within 16 bytes are fast on every processor.
#[inline(always)]
fn look_up<S: Simd>(simd: S, table: &[u8; 32], indices: u8x64<S>) -> u8x64<S> {
    let low = u8x64::block_splat(u8x16::from_slice(simd, &table[..16])).swizzle_dyn_within_blocks(indices & 15);
    let high = u8x64::block_splat(u8x16::from_slice(simd, &table[16..])).swizzle_dyn_within_blocks(indices & 15);
    indices.simd_lt(u8x64::splat(simd, 16)).select(low, high)
}

/// Zero for the bins in the set.
#[inline(always)]
fn outside_set<S: Simd>(simd: S, set: &CategorySet, bins: u8x64<S>) -> u8x64<S> {
    const BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
    let bit = u8x64::block_splat(u8x16::from_slice(simd, &BITS)).swizzle_dyn_within_blocks(bins & 7);
    !look_up(simd, &set.0, bins >> 3) & bit
}
