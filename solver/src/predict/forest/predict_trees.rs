//! The CPU twin of `predict_trees.cu` and `predict_trees.wgsl`.
//!
//! Walking a tree mispredicts a branch at nearly every node. Instead, every node is tested for 32 rows at once,
//! from the last node to the root, and each learns from its children which leaf a row would reach through it.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x32, u8x32};

use super::{CategorySet, MAX_LEAVES, TILE_ROWS, Test, Tree};

const LANES: usize = 32;
const VECTORS: usize = TILE_ROWS / LANES;

/// Adds to each row of a tile its leaf of every tree.
pub fn add_tile(trees: &[Tree], tile: &[u8], sums: &mut [i32; TILE_ROWS]) {
    add_tile_at(Level::new(), trees, tile, sums);
}

pub fn add_tile_at(level: Level, trees: &[Tree], tile: &[u8], sums: &mut [i32; TILE_ROWS]) {
    dispatch!(level, simd => predict_trees(simd, trees, tile, sums));
}

#[inline(always)]
fn predict_trees<S: Simd>(simd: S, trees: &[Tree], tile: &[u8], sums: &mut [i32; TILE_ROWS]) {
    const CHILDREN: usize = 2 * MAX_LEAVES;
    let (columns, _) = tile.as_chunks::<TILE_ROWS>();
    // For each child, the leaf that each row reaches from it. A leaf reaches itself.
    let mut reached = [[u8x32::splat(simd, 0); VECTORS]; CHILDREN];
    for leaf in 0..MAX_LEAVES {
        reached[MAX_LEAVES + leaf] = [u8x32::splat(simd, leaf as u8); VECTORS];
    }
    let mut leaves = [0; 256];
    for tree in trees {
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            let (bins, _) = columns[usize::from(node.feature)].as_chunks::<LANES>();
            let (left, right) = (usize::from(node.left.0) % CHILDREN, usize::from(node.right.0) % CHILDREN);
            for vector in 0..VECTORS {
                let bins = u8x32::from_slice(simd, &bins[vector]);
                let goes_left = match node.test {
                    Test::UpTo { last, missing: true } => bins.simd_le(u8x32::splat(simd, last)),
                    // The subtraction wraps the missing bin round to 255.
                    Test::UpTo { last, missing: false } => (bins - 1).simd_lt(u8x32::splat(simd, last)),
                    Test::InSet(set) => in_set(simd, &tree.sets[usize::from(set)], bins),
                };
                reached[index % CHILDREN][vector] = goes_left.select(reached[left][vector], reached[right][vector]);
            }
        }
        leaves[..tree.leaves.len()].copy_from_slice(&tree.leaves);
        for (sums, reached) in sums.as_chunks_mut::<LANES>().0.iter_mut().zip(&reached[0]) {
            for (sum, &leaf) in sums.iter_mut().zip(reached.as_slice()) {
                *sum += leaves[usize::from(leaf)];
            }
        }
    }
}

#[inline(always)]
fn in_set<S: Simd>(simd: S, set: &CategorySet, bins: u8x32<S>) -> mask8x32<S> {
    const BITS: [u8; LANES] =
        [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
    let byte = u8x32::from_slice(simd, &set.0).swizzle_dyn(bins >> 3);
    let bit = u8x32::from_slice(simd, &BITS).swizzle_dyn_within_blocks(bins & 7);
    (byte & bit).simd_eq(bit)
}
