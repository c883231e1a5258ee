//! Maps each feature to one byte, so that every back end compares the same integers. Bin 0 means missing.

use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::edges::EdgeTable;
use super::features::Features;
use super::forest::{BinnedRow, MAX_FEATURES, Rows, TILE_ROWS, put_row};
use super::history::Key;

/// Bins of a trained number, besides the missing one. More were slower and no more accurate.
const NUMBER_BINS: usize = 63;
/// The most bins of any feature, besides the missing one.
pub(super) const MAX_BINS: usize = 255;
/// Rows from which the edges are chosen.
const EDGE_SAMPLE_ROWS: usize = 8_192;

/// Numbers come first in a binned row, then categories.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Bins {
    /// For each number, ascending. A value's bin is one more than the count of edges below it.
    pub edges: Vec<Vec<f32>>,
    /// For each category, its commonest values, ascending. Any other counts as missing.
    pub known: Vec<Vec<Key>>,
    #[serde(skip)]
    table: OnceLock<EdgeTable>,
}

impl Bins {
    pub fn new(edges: Vec<Vec<f32>>, known: Vec<Vec<Key>>) -> Self {
        Self { edges, known, table: OnceLock::new() }
    }

    pub fn fit(features: &Features, (numbers, categories): (usize, usize)) -> Self {
        let stride = (features.numbers.len() / numbers).div_ceil(EDGE_SAMPLE_ROWS).max(1);
        let sample = |column: usize| features.numbers.iter().skip(column).step_by(numbers * stride).copied();
        let values = |column: usize| features.categories.iter().skip(column).step_by(categories).flatten().copied();
        Self::new(
            (0..numbers).into_par_iter().map(|column| equal_count_edges(sample(column))).collect(),
            (0..categories).map(|column| commonest(values(column))).collect(),
        )
    }

    pub fn width(&self) -> usize {
        self.edges.len() + self.known.len()
    }

    /// The bins of each feature, the missing one included.
    pub fn counts(&self) -> Vec<usize> {
        self.edges.iter().map(|edges| edges.len() + 2).chain(self.known.iter().map(|known| known.len() + 1)).collect()
    }

    pub fn is_sound(&self, shape: (usize, usize)) -> bool {
        shape == (self.edges.len(), self.known.len()) && self.counts().iter().all(|&count| count <= MAX_BINS + 1)
    }

    /// The bins of one row.
    pub fn row(&self, numbers: &[f32], categories: &[Option<Key>]) -> BinnedRow {
        let mut row = [0; MAX_FEATURES];
        self.table.get_or_init(|| EdgeTable::new(&self.edges)).bin(numbers, &mut row);
        for ((bin, known), value) in row[self.edges.len()..].iter_mut().zip(&self.known).zip(categories) {
            *bin = value.and_then(|key| known.binary_search(&key).ok()).map_or(0, |index| index as u8 + 1);
        }
        row
    }

    /// The bins of every row.
    pub fn apply(&self, features: &Features) -> Rows {
        let (numbers, categories) = (self.edges.len(), self.known.len());
        let len = features.numbers.len() / numbers;
        let mut rows = Rows::zeroed(len, self.width());
        rows.tiles_mut().enumerate().for_each(|(index, tile)| {
            for (lane, row) in (index * TILE_ROWS..len).take(TILE_ROWS).enumerate() {
                let categories = &features.categories[row * categories..][..categories];
                put_row(tile, lane, &self.row(&features.numbers[row * numbers..][..numbers], categories));
            }
        });
        rows
    }
}

/// Every distinct value gets its own bin if there are few; otherwise the bins hold about equally many.
fn equal_count_edges(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.filter(|value| !value.is_nan()).collect();
    values.sort_unstable_by(f32::total_cmp);
    let mut edges = values.clone();
    edges.dedup();
    if edges.len() > NUMBER_BINS {
        edges = (1..=NUMBER_BINS).map(|bin| values[bin * values.len() / NUMBER_BINS - 1]).collect();
        edges.dedup();
    }
    edges.pop();
    edges
}

fn commonest(values: impl Iterator<Item = Key>) -> Vec<Key> {
    let mut counts = FxHashMap::<Key, u32>::default();
    values.for_each(|key| *counts.entry(key).or_default() += 1);
    let mut keys: Vec<Key> = counts.keys().copied().collect();
    keys.sort_unstable_by_key(|key| (std::cmp::Reverse(counts[key]), *key));
    keys.truncate(MAX_BINS);
    keys.sort_unstable();
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_counts_the_edges_below_its_value_however_many_there_are() {
        const NUMBERS: usize = MAX_FEATURES - 1;
        let counts = (0..NUMBERS).map(|number| if number < 70 { number } else { MAX_BINS + 69 - number });
        let edges = Vec::from_iter(counts.map(|count| Vec::from_iter((0..count).map(|edge| edge as f32))));
        let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, -1.0];
        let values = Vec::from_iter((0..520).map(|half| half as f32 / 2.0).chain(odd));
        let (key, mut features) = (Key::of("a"), Features::default());
        for (row, &value) in values.iter().enumerate() {
            features.numbers.extend([value; NUMBERS]);
            features.categories.push([None, Some(key), Some(Key::of("b"))][row % 3]);
        }
        let rows = Bins::new(edges.clone(), vec![vec![key]]).apply(&features);
        for (feature, edges) in edges.iter().enumerate() {
            let bin =
                |value: &f32| if value.is_nan() { 0 } else { 1 + edges.partition_point(|edge| edge < value) as u8 };
            assert_eq!(rows.column(feature), Vec::from_iter(values.iter().map(bin)), "feature {feature}");
        }
        assert_eq!(rows.column(NUMBERS)[..4], [0, 1, 0, 0]);
    }
}
