//! The best nodes among those near a job's key.

use fearless_simd::{dispatch, i16x32, i32x16, prelude::*};

use super::index::{BOX_WORDS, HIGH, Index, LOW, NODE_BITS, WINDOW};
use super::leaf::{LANES, MODELS, Probe};
use super::row::{Hit, Ranking};

pub(super) const VECTORS: usize = WINDOW / LANES;

impl Index {
    /// Ranks the nodes in the window of leaves around the key. While the ranking has empty places, it goes on
    /// outwards to both ends of the curve, so no node that fits is missed.
    #[inline(never)]
    pub fn search(&self, key: u64, ranking: &mut Ranking<impl Fn(usize) -> bool>) {
        if self.has_ever_covered(ranking.job) {
            dispatch!(self.level, simd => self.search_outwards(simd, key, ranking));
        }
    }

    /// The first leaf of the window around a key.
    #[inline(always)]
    pub(super) fn first_of_window(&self, key: u64) -> usize {
        self.home(key << NODE_BITS).saturating_sub(WINDOW / 2).min(self.fences.len().saturating_sub(WINDOW))
    }

    #[inline(always)]
    fn search_outwards<S: Simd>(&self, simd: S, key: u64, ranking: &mut Ranking<impl Fn(usize) -> bool>) {
        let (probe, leaves) = (Probe::new(simd, ranking.job), self.fences.len());
        let first = self.first_of_window(key);
        // Windows are named by their end, which is also where they start in the padded boxes.
        let (mut lowest, mut highest, mut end) = (first + WINDOW, first + WINDOW, first + WINDOW);
        loop {
            self.search_window(&probe, end, ranking);
            let (above, below) = (highest < leaves, lowest > WINDOW);
            if (ranking.is_full() && !self.exhaustive) || !(above || below) {
                return;
            }
            if above && (end == lowest || !below) {
                highest += WINDOW;
                end = highest;
            } else {
                lowest -= WINDOW;
                end = lowest;
            }
        }
    }

    /// Opens leaves, nearest box first, until no box is nearer than the bar.
    #[inline(always)]
    fn search_window<S: Simd>(&self, probe: &Probe<S>, end: usize, ranking: &mut Ranking<impl Fn(usize) -> bool>) {
        let simd = probe.simd;
        let mut bounds = [[0; LANES]; VECTORS];
        for (vector, bounds) in bounds.iter_mut().enumerate() {
            least_scores(probe, self.boxes_from(simd, end + vector * LANES)).store_array(bounds);
        }
        loop {
            let mut least = i32x16::load_array_ref(simd, &bounds[0]);
            for bounds in &bounds[1..] {
                least = least.min(i32x16::load_array_ref(simd, bounds));
            }
            let least = least.reduce_min();
            if least >= ranking.bar {
                return;
            }
            let mut nearest = 0;
            for (vector, bounds) in bounds.iter().enumerate() {
                nearest |= i32x16::load_array_ref(simd, bounds).simd_eq(least).to_bitmask() << (vector * LANES);
            }
            let lane = nearest.trailing_zeros() as usize % WINDOW;
            bounds.as_flattened_mut()[lane] = Hit::NONE.score;
            self.stretches[end + lane - WINDOW].leaf.offer_to(probe, ranking);
        }
    }

    /// Sixteen of the padded boxes.
    #[inline(always)]
    pub(super) fn boxes_from<S: Simd>(&self, simd: S, start: usize) -> [i32x16<S>; BOX_WORDS] {
        let mut words = [i32x16::splat(simd, 0); BOX_WORDS];
        for (vector, column) in words.iter_mut().zip(&self.boxes) {
            *vector = i32x16::from_slice(simd, &column[start..start + LANES]);
        }
        words
    }
}

/// For a box in each lane, the least score that a node inside could have.
#[inline(always)]
pub(super) fn least_scores<S: Simd>(probe: &Probe<S>, words: [i32x16<S>; BOX_WORDS]) -> i32x16<S> {
    let mut scores = i32x16::splat(probe.simd, 0);
    for pair in 0..2 {
        let (low, high): (i16x32<S>, i16x32<S>) = (words[LOW + pair].bitcast(), words[HIGH + pair].bitcast());
        let gap = probe.pair(pair).max(low).min(high) - probe.pair(pair);
        scores += gap.pairwise_dot_product(gap);
    }
    let uncovered = probe.uncovered([words[0], words[1], words[2], words[3], words[MODELS]]);
    uncovered.select(i32x16::splat(probe.simd, Hit::NONE.score), scores)
}
