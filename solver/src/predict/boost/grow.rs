//! Grows one tree, always dividing the leaf that gains most.

use std::ops::Range;

use super::Column;
use super::split::{Rule, Search, Tally};
use crate::predict::forest::{Child, Node, Test, Tree};

/// A row drawn for this tree.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub row: u32,
    pub gradient: i32,
}

struct Leaf {
    samples: Range<usize>,
    /// Every column's histogram, one after another.
    histograms: Vec<Tally>,
    /// The gain, the index of the column and the rule.
    best: Option<(f32, usize, Rule)>,
    parent: Option<usize>,
}

pub struct Grower<'a> {
    columns: &'a [&'a Column],
    /// Each leaf's samples lie together, in row order.
    samples: &'a mut [Sample],
    spare: Vec<Sample>,
    min_rows: u32,
    tree: Tree,
}

impl<'a> Grower<'a> {
    pub fn new(columns: &'a [&'a Column], samples: &'a mut [Sample]) -> Self {
        // Jobs come in bursts of near copies, so a small leaf is less evidence than it seems.
        let min_rows = (samples.len() as u32 / 50).clamp(10, 100);
        Self { columns, spare: samples.to_vec(), samples, min_rows, tree: Tree::default() }
    }

    /// The tree, whose leaves `value` fills from their samples; `None` if no split gains anything.
    pub fn grow(mut self, max_leaves: usize, mut value: impl FnMut(&[Sample]) -> i32) -> Option<Tree> {
        let all = 0..self.samples.len();
        let mut leaves = vec![self.leaf(all.clone(), self.histograms(all), None)];
        while leaves.len() < max_leaves {
            let candidates = leaves.iter().enumerate().filter_map(|(index, leaf)| Some((index, leaf.best?)));
            let Some((index, (_, column, rule))) = candidates.max_by(|a, b| a.1.0.total_cmp(&b.1.0)) else { break };
            self.divide(&mut leaves, index, self.columns[column], rule);
        }
        if self.tree.nodes.is_empty() {
            return None;
        }
        self.tree.leaves = leaves.into_iter().map(|leaf| value(&self.samples[leaf.samples])).collect();
        Some(self.tree)
    }

    /// The left part keeps the leaf's index and the right part takes the next.
    fn divide(&mut self, leaves: &mut Vec<Leaf>, index: usize, column: &Column, rule: Rule) {
        let test = match rule {
            Rule::UpTo { last, missing } => Test::UpTo { last, missing },
            Rule::InSet(set) => {
                self.tree.sets.push(set);
                Test::InSet(self.tree.sets.len() as u8 - 1)
            }
        };
        let (node, left, right) = (self.tree.nodes.len(), Child::leaf(index), Child::leaf(leaves.len()));
        if let Some(parent) = leaves[index].parent {
            let parent = &mut self.tree.nodes[parent];
            *(if parent.left == left { &mut parent.left } else { &mut parent.right }) = Child::node(node);
        }
        self.tree.nodes.push(Node { feature: column.feature, test, left, right });

        let (left, right) = self.partition(leaves[index].samples.clone(), column, test);
        // Only the smaller part is counted: the larger is what is left of the whole.
        let left_is_smaller = left.len() < right.len();
        let smaller = self.histograms(if left_is_smaller { left.clone() } else { right.clone() });
        let mut larger = std::mem::take(&mut leaves[index].histograms);
        larger.iter_mut().zip(&smaller).for_each(|(whole, &part)| *whole -= part);
        let (of_left, of_right) = if left_is_smaller { (smaller, larger) } else { (larger, smaller) };
        leaves[index] = self.leaf(left, of_left, Some(node));
        leaves.push(self.leaf(right, of_right, Some(node)));
    }

    fn partition(&mut self, range: Range<usize>, column: &Column, test: Test) -> (Range<usize>, Range<usize>) {
        let goes_left: [bool; 256] = std::array::from_fn(|bin| self.tree.goes_left(test, bin as u8));
        let samples = &mut self.samples[range.clone()];
        let (mut lefts, mut rights) = (0, 0);
        for index in 0..samples.len() {
            let sample = samples[index];
            let left = goes_left[usize::from(column.bins[sample.row as usize])];
            (samples[lefts], self.spare[rights]) = (sample, sample);
            lefts += usize::from(left);
            rights += usize::from(!left);
        }
        samples[lefts..].copy_from_slice(&self.spare[..rights]);
        (range.start..range.start + lefts, range.start + lefts..range.end)
    }

    /// Four columns are counted in one pass: neighbouring rows often share a bin, and one column alone
    /// would wait on its own last addition.
    fn histograms(&self, range: Range<usize>) -> Vec<Tally> {
        let mut histograms = Vec::with_capacity(self.columns.iter().map(|column| column.bin_count).sum());
        for columns in self.columns.chunks(4) {
            let rows = columns[0].bins.len();
            let [a, b, c, d] = [0, 1, 2, 3].map(|index| &columns[index % columns.len()].bins[..rows]);
            let mut tallies = [[Tally::default(); 256]; 4];
            for sample in &self.samples[range.clone()] {
                let (row, tally) = (sample.row as usize, Tally::of(sample.gradient));
                tallies[0][usize::from(a[row])] += tally;
                tallies[1][usize::from(b[row])] += tally;
                tallies[2][usize::from(c[row])] += tally;
                tallies[3][usize::from(d[row])] += tally;
            }
            for (column, tallies) in columns.iter().zip(&tallies) {
                histograms.extend_from_slice(&tallies[..column.bin_count]);
            }
        }
        histograms
    }

    fn leaf(&self, samples: Range<usize>, histograms: Vec<Tally>, parent: Option<usize>) -> Leaf {
        let best = (samples.len() >= 2 * self.min_rows as usize).then(|| self.best_split(&histograms)).flatten();
        Leaf { samples, histograms, best, parent }
    }

    fn best_split(&self, mut histograms: &[Tally]) -> Option<(f32, usize, Rule)> {
        let total = histograms[..self.columns.first()?.bin_count].iter().fold(Tally::default(), |sum, &bin| sum + bin);
        let search = Search { total, min_rows: self.min_rows };
        let splits = self.columns.iter().enumerate().filter_map(|(index, column)| {
            let histogram = histograms.split_off(..column.bin_count)?;
            let (gain, rule) = if column.is_category { search.category(histogram) } else { search.number(histogram) };
            (gain > 0.0).then_some((gain, index, rule))
        });
        splits.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}
