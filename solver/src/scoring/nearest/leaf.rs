//! Sixteen nodes, laid out for SIMD.

use fearless_simd::{i16x32, i32x16, mask32x16, prelude::*};

use super::row::{Hit, Ranking, Row};

pub(crate) const LANES: usize = 16;
/// The words of a [`Row`]: four amounts, the models, and two pairs of coordinates.
pub(super) const ROW_WORDS: usize = 7;
pub(super) const MODELS: usize = 4;
pub(super) const POINT: usize = 5;

/// A column for each word of a row. Unused lanes are closed.
#[derive(Debug, Clone)]
#[repr(C, align(64))]
pub(crate) struct Leaf {
    pub(super) columns: [[i32; LANES]; ROW_WORDS],
    pub(super) nodes: [u32; LANES],
}

/// A job's row in each lane.
pub(crate) struct Probe<S: Simd> {
    pub simd: S,
    words: [i32x16<S>; ROW_WORDS],
}

impl<S: Simd> Probe<S> {
    /// The same job in all.
    #[inline(always)]
    pub fn new(simd: S, job: &Row) -> Self {
        let mut words = [i32x16::splat(simd, 0); ROW_WORDS];
        for (vector, &word) in words.iter_mut().zip(bytemuck::cast_ref::<_, [i32; ROW_WORDS]>(job)) {
            *vector = i32x16::splat(simd, word);
        }
        Self { simd, words }
    }

    #[inline(always)]
    pub(super) fn of_each(simd: S, jobs: &[Row; LANES]) -> Self {
        let mut columns = [[0; LANES]; ROW_WORDS];
        for (lane, job) in jobs.iter().enumerate() {
            for (column, &word) in columns.iter_mut().zip(bytemuck::cast_ref::<_, [i32; ROW_WORDS]>(job)) {
                column[lane] = word;
            }
        }
        let mut words = [i32x16::splat(simd, 0); ROW_WORDS];
        for (vector, column) in words.iter_mut().zip(&columns) {
            *vector = i32x16::load_array_ref(simd, column);
        }
        Self { simd, words }
    }

    /// For a node's words in each lane, its score, or [`Hit::NONE`]'s if it does not cover the job.
    #[inline(always)]
    pub(super) fn scores(&self, node: [i32x16<S>; ROW_WORDS]) -> i32x16<S> {
        let first = node[POINT].bitcast::<i16x32<S>>() - self.pair(0);
        let second = node[POINT + 1].bitcast::<i16x32<S>>() - self.pair(1);
        let scores = first.pairwise_dot_product(first) + second.pairwise_dot_product(second);
        let uncovered = self.uncovered([node[0], node[1], node[2], node[3], node[MODELS]]);
        uncovered.select(i32x16::splat(self.simd, Hit::NONE.score), scores)
    }

    /// The lanes that lack an amount or a model.
    #[inline(always)]
    pub(super) fn uncovered(&self, lanes: [i32x16<S>; 5]) -> mask32x16<S> {
        let need = &self.words;
        need[0].simd_gt(lanes[0])
            | need[1].simd_gt(lanes[1])
            | need[2].simd_gt(lanes[2])
            | need[3].simd_gt(lanes[3])
            | (need[MODELS] & lanes[MODELS]).simd_eq(0)
    }

    /// The job's first or second pair of coordinates.
    #[inline(always)]
    pub(super) fn pair(&self, pair: usize) -> i16x32<S> {
        self.words[POINT + pair].bitcast()
    }
}

impl Leaf {
    pub fn new(entries: impl IntoIterator<Item = (u32, Row)>) -> Self {
        let mut leaf = Self { columns: [[-1; LANES]; ROW_WORDS], nodes: [0; LANES] };
        for (lane, (node, row)) in entries.into_iter().enumerate() {
            leaf.set(lane, node, row);
        }
        leaf
    }

    pub(super) fn set(&mut self, lane: usize, node: u32, row: Row) {
        self.nodes[lane] = node;
        for (column, word) in self.columns.iter_mut().zip(bytemuck::cast::<_, [i32; ROW_WORDS]>(row)) {
            column[lane] = word;
        }
    }

    /// Offers the nodes that cover the job, nearest first, while they beat the bar.
    #[inline(always)]
    pub fn offer_to<S: Simd>(&self, probe: &Probe<S>, ranking: &mut Ranking<impl Fn(usize) -> bool>) {
        let simd = probe.simd;
        let none = i32x16::splat(simd, Hit::NONE.score);
        let mut words = [none; ROW_WORDS];
        for (vector, column) in words.iter_mut().zip(&self.columns) {
            *vector = i32x16::load_array_ref(simd, column);
        }
        let mut scores = probe.scores(words);
        while scores.simd_lt(ranking.bar).any_true() {
            let score = scores.reduce_min();
            let lane = scores.simd_eq(score).to_bitmask().trailing_zeros() as usize % LANES;
            ranking.offer(Hit { score, node: self.nodes[lane] });
            scores = mask32x16::from_bitmask(simd, 1 << lane).select(none, scores);
        }
    }
}
