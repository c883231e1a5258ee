//! One row through many trees: each lane of a vector walks a tree of its own.
//!
//! A child comes after its parent, so one pass over the nodes' indices takes every lane from its root to a leaf.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

use super::{BinnedRow, MAX_LEAVES, Test, Tree};

const LANES: usize = 64;
/// Two vectors of trees, so that the step of one runs while that of the other is awaited.
const GROUP_TREES: usize = 2 * LANES;

/// Up to [`GROUP_TREES`] trees, side by side.
#[derive(Debug, Clone)]
pub struct TreeGroup {
    /// By the index of a node.
    nodes: Vec<Nodes>,
    set_tests: Vec<SetTests>,
    /// For each bin and then each index of a node, the lanes whose set lacks that bin.
    outside_sets: Vec<[u128; MAX_LEAVES]>,
    leaves: Vec<[i32; MAX_LEAVES]>,
}

/// A [`RangeNode`](super::tree::RangeNode) in each lane.
#[derive(Debug, Clone)]
#[repr(align(64))]
struct Nodes([[u8; GROUP_TREES]; 5]);

/// The lanes whose node of one index looks one feature up in a set.
#[derive(Debug, Clone)]
struct SetTests {
    node: u8,
    feature: u8,
    lanes: u128,
}

impl TreeGroup {
    pub fn all(trees: &[Tree]) -> Vec<Self> {
        trees.chunks(GROUP_TREES).map(Self::new).collect()
    }

    fn new(trees: &[Tree]) -> Self {
        let most_nodes = trees.iter().map(|tree| tree.nodes.len()).max().unwrap_or(0);
        let mut group = Self {
            nodes: vec![Nodes([[0; GROUP_TREES]; 5]); most_nodes],
            set_tests: Vec::new(),
            outside_sets: vec![[0; MAX_LEAVES]; 256],
            leaves: vec![[0; MAX_LEAVES]; trees.len()],
        };
        for (lane, tree) in trees.iter().enumerate() {
            group.leaves[lane][..tree.leaves.len()].copy_from_slice(&tree.leaves);
            for (index, node) in tree.nodes.iter().enumerate() {
                let range = node.as_range();
                let fields = [range.feature, range.first, range.span, range.left, range.right];
                group.nodes[index].0.iter_mut().zip(fields).for_each(|(lanes, field)| lanes[lane] = field);
                let Test::InSet(set) = node.test else { continue };
                group.set_tests.push(SetTests { node: index as u8, feature: node.feature, lanes: 1 << lane });
                for (bin, outside) in (0..=u8::MAX).zip(&mut group.outside_sets) {
                    outside[index] |= u128::from(!tree.sets[usize::from(set)].contains(bin)) << lane;
                }
            }
        }
        group.set_tests.sort_unstable_by_key(|tests| (tests.feature, tests.node));
        group.set_tests.dedup_by(|later, kept| {
            let is_same = (later.feature, later.node) == (kept.feature, kept.node);
            kept.lanes |= if is_same { later.lanes } else { 0 };
            is_same
        });
        group
    }

    #[inline(always)]
    fn reach_leaves<S: Simd>(&self, simd: S, row: &BinnedRow) -> [[u8; LANES]; 2] {
        let mut outside = [0; MAX_LEAVES];
        for tests in &self.set_tests {
            let (node, bin) = (usize::from(tests.node) % MAX_LEAVES, row[usize::from(tests.feature)]);
            outside[node] |= self.outside_sets[usize::from(bin)][node] & tests.lanes;
        }
        let (low, high) = (half(simd, row, 0), half(simd, row, 1));
        let mut reached = [u8x64::splat(simd, 0); 2];
        for (index, (nodes, outside)) in self.nodes.iter().zip(&outside).enumerate() {
            let Nodes([feature, first, span, left, right]) = nodes;
            for (at, reached) in reached.iter_mut().enumerate() {
                let bins = low.concat_swizzle_dyn(high, half(simd, feature, at));
                let goes_right = (bins - half(simd, first, at)).simd_gt(half(simd, span, at))
                    | mask8x64::from_bitmask(simd, (outside >> (at * LANES)) as u64);
                let child = goes_right.select(half(simd, right, at), half(simd, left, at));
                *reached = reached.simd_eq(index as u8).select(child, *reached);
            }
        }
        [reached[0].to_array(), reached[1].to_array()]
    }

    /// Apart from the vectors' code, where it would become gathers, which are slower than plain loads.
    #[inline(never)]
    fn sum_leaves(&self, reached: &[u8]) -> i32 {
        self.leaves.iter().zip(reached).map(|(leaves, &child)| leaves[usize::from(child) % MAX_LEAVES]).sum()
    }
}

#[inline(always)]
fn half<S: Simd>(simd: S, bytes: &[u8; 2 * LANES], half: usize) -> u8x64<S> {
    u8x64::from_slice(simd, &bytes[half * LANES..][..LANES])
}

/// The sum of the leaves that a row reaches.
pub fn sum_row_at(level: Level, groups: &[TreeGroup], row: &BinnedRow) -> i32 {
    let reached = |group: &TreeGroup| dispatch!(level, simd => group.reach_leaves(simd, row));
    groups.iter().map(|group| group.sum_leaves(reached(group).as_flattened())).sum()
}
