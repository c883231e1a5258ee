//! Trees over binned rows, with integer leaves: every back end adds up the same numbers.

mod device;
mod one_row;
mod predict_trees;
mod rows;
mod tree;

use std::sync::OnceLock;

use fearless_simd::Level;
use serde::{Deserialize, Serialize};

use self::one_row::TreeGroup;
use crate::backend::{Operation, Work, arbiter};

#[cfg(test)]
pub(super) use device::DeviceForest;
pub(super) use device::{ArrivingSums, MAX_TILES_PER_LAUNCH, Resident};
pub(super) use predict_trees::TileTrees;
pub(super) use rows::{BinnedRow, Rows, TILE_ROWS, put_row};
pub(super) use tree::{CategorySet, Child, MAX_LEAVES, Node, Test, Tree};

/// The most features in a row. A tile of rows then fills the 16 KiB that WGSL promises a workgroup.
pub(super) const MAX_FEATURES: usize = 128;
/// The most trees added up for one output. Walking them stays within lavapipe's 65,535 loop iterations.
pub(super) const MAX_TREES: usize = 1_024;
/// A leaf counts in these units.
pub(super) const LEAF_UNIT: f32 = 1.0 / 65_536.0;
/// The largest leaf: `MAX_TREES` of them cannot overflow.
pub(super) const MAX_LEAF: i32 = 1 << 20;
/// What one core takes for one row and one tree, as `benches/predict.rs` measures it.
const CPU_NS_PER_ROW_TREE: f64 = 0.6;
/// The tiles that a thread takes at once.
const TILES_PER_TASK: usize = 16;

/// The nearest leaf to a value.
pub(super) fn leaf(value: f32) -> i32 {
    ((value / LEAF_UNIT).round() as i32).clamp(-MAX_LEAF, MAX_LEAF)
}

/// Predicting this many rows with this many trees.
pub(super) fn work(rows: usize, trees: usize) -> Work {
    Work::new(Operation::Predict, rows, trees as u64, CPU_NS_PER_ROW_TREE)
}

/// For each output, the trees whose leaves are added up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Forest {
    pub outputs: Vec<Vec<Tree>>,
    /// The same trees as each of the CPU's kernels takes them, made when first needed.
    #[serde(skip)]
    for_tiles: OnceLock<Vec<TileTrees>>,
    #[serde(skip)]
    for_one_row: OnceLock<Vec<Vec<TreeGroup>>>,
}

impl Forest {
    pub fn new(outputs: Vec<Vec<Tree>>) -> Self {
        Self { outputs, for_tiles: OnceLock::new(), for_one_row: OnceLock::new() }
    }

    /// Whatever passes is safe to give to every kernel.
    pub fn validate(&self, features: usize) -> Result<(), &'static str> {
        if features > MAX_FEATURES || self.outputs.iter().any(|trees| trees.len() > MAX_TREES) {
            return Err("it has too many features or trees");
        }
        self.outputs.iter().flatten().try_for_each(|tree| tree.validate(features))
    }

    pub fn tree_count(&self) -> usize {
        self.outputs.iter().map(Vec::len).sum()
    }

    /// One output's sum for one row.
    pub fn predict_row(&self, output: usize, row: &BinnedRow) -> i32 {
        self.predict_row_at(Level::new(), output, row)
    }

    pub fn predict_row_at(&self, level: Level, output: usize, row: &BinnedRow) -> i32 {
        let groups = self.for_one_row.get_or_init(|| self.outputs.iter().map(|trees| TreeGroup::all(trees)).collect());
        one_row::sum_row_at(level, &groups[output], row)
    }

    /// The sums of every row on the CPU: a row's outputs lie together. All parts but the last fill their tiles.
    pub fn predict(&self, parts: &[&Rows]) -> Vec<i32> {
        let outputs = self.for_tiles.get_or_init(|| self.outputs.iter().map(|trees| TileTrees::new(trees)).collect());
        let tiles = Vec::from_iter(parts.iter().flat_map(|rows| rows.tiles()));
        let mut sums = vec![0; parts.iter().map(|rows| rows.len() * outputs.len()).sum()];
        let tasks = sums.chunks_mut(TILES_PER_TASK * TILE_ROWS * outputs.len()).zip(tiles.chunks(TILES_PER_TASK));
        arbiter::for_each(tasks, |(sums, tiles)| {
            for (output, trees) in outputs.iter().enumerate() {
                let mut lanes = [[0; TILE_ROWS]; TILES_PER_TASK];
                trees.add(tiles, &mut lanes);
                sums.chunks_exact_mut(outputs.len())
                    .zip(lanes.as_flattened())
                    .for_each(|(row, &sum)| row[output] = sum);
            }
        });
        sums
    }
}
