//! Searches for sixteen similar jobs at once, one in each lane.
//!
//! One job's search waits on a branch or a reduction at every step. Similar jobs open the same leaves, so a squad
//! shares those waits. It judges by rows alone, and leaves it to the caller to ask whether the winners fit.

use fearless_simd::{dispatch, i16x32, i32x16, mask32x16, prelude::*, u32x16};

use super::index::{BOX_WORDS, HIGH, Index, LOW, WINDOW};
use super::leaf::{LANES, MODELS, Probe, ROW_WORDS};
use super::row::{Hit, Row};
use super::search::{VECTORS, least_scores};
use crate::base::bits::members;

/// The leaves that a squad searches.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// The window around each job's key. Ties fall as in [`Index::search`].
    Windows(&'a [u64; LANES]),
    /// All of them, from this key outwards. Of equal scores, the lowest node wins.
    Everywhere(u64),
}

/// One place in every lane's ranking. The fields are compared in order, so it does not matter when a leaf is opened.
#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct Place {
    score: [i32; LANES],
    /// The least score of the node's box: a lone search opens the nearest box first. Zero when searching everywhere.
    bound: [i32; LANES],
    /// The node's position among the leaves' lanes, or its number when searching everywhere.
    order: [i32; LANES],
}

/// The same in registers.
#[derive(Clone, Copy)]
struct Entry<S: Simd> {
    score: i32x16<S>,
    bound: i32x16<S>,
    order: i32x16<S>,
}

impl Place {
    /// Every node that covers the job precedes it, and no other.
    const EMPTY: Self = Self { score: [Hit::NONE.score; LANES], bound: [-1; LANES], order: [0; LANES] };

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> Entry<S> {
        let (score, bound) = (i32x16::load_array_ref(simd, &self.score), i32x16::load_array_ref(simd, &self.bound));
        Entry { score, bound, order: i32x16::load_array_ref(simd, &self.order) }
    }
}

impl<S: Simd> Entry<S> {
    #[inline(always)]
    fn precedes(self, other: Self) -> mask32x16<S> {
        let wins_tie =
            self.bound.simd_lt(other.bound) | self.bound.simd_eq(other.bound) & self.order.simd_lt(other.order);
        self.score.simd_lt(other.score) | self.score.simd_eq(other.score) & wins_tie
    }

    /// Itself in these lanes, and the other elsewhere.
    #[inline(always)]
    fn or_else(self, lanes: mask32x16<S>, other: Self) -> Self {
        Self {
            score: lanes.select(self.score, other.score),
            bound: lanes.select(self.bound, other.bound),
            order: lanes.select(self.order, other.order),
        }
    }

    /// Takes its place in each lane's ranking, if it has one.
    #[inline(always)]
    fn insert(self, simd: S, places: &mut [Place]) {
        let mut carried = self;
        for place in places {
            let held = place.load(simd);
            let moves = self.precedes(held);
            let Self { score, bound, order } = carried.or_else(moves, held);
            *place = Place { score: score.to_array(), bound: bound.to_array(), order: order.to_array() };
            carried = held.or_else(moves, self);
        }
    }
}

/// The `k` best nodes of each lane, for one squad after another.
pub(crate) struct Squad<'a> {
    index: &'a Index,
    places: Vec<Place>,
    is_everywhere: bool,
}

/// A squad's jobs.
struct Members<S: Simd> {
    each: Probe<S>,
    /// The corners of the box around them. The low one asks for no more than any of them does.
    corners: [Probe<S>; 2],
    /// Each one's first leaf, and the end of its leaves.
    leaves: [i32x16<S>; 2],
}

impl<'a> Squad<'a> {
    pub fn new(index: &'a Index, k: usize) -> Self {
        Self { index, places: vec![Place::EMPTY; k], is_everywhere: false }
    }

    /// Replaces the rankings with those of these jobs.
    pub fn search(&mut self, jobs: &[Row; LANES], scope: Scope) {
        self.places.fill(Place::EMPTY);
        self.is_everywhere = matches!(scope, Scope::Everywhere(_));
        dispatch!(self.index.level, simd => self.search_outwards(simd, jobs, scope));
    }

    /// Fills `best` with one lane's ranking.
    #[inline]
    pub fn ranking_of(&self, lane: usize, best: &mut [Hit]) {
        for (hit, place) in best.iter_mut().zip(&self.places) {
            let (score, order) = (place.score[lane], place.order[lane] as usize);
            *hit = match (score == Hit::NONE.score, self.is_everywhere) {
                (true, _) => Hit::NONE,
                (false, true) => Hit { score, node: order as u32 },
                (false, false) => Hit { score, node: self.index.stretches[order / LANES].leaf.nodes[order % LANES] },
            };
        }
    }

    #[inline(always)]
    fn search_outwards<S: Simd>(&mut self, simd: S, jobs: &[Row; LANES], scope: Scope) {
        let (index, mut firsts) = (self.index, [0; LANES]);
        let (start, width) = match scope {
            Scope::Everywhere(key) => (index.first_of_window(key) as i32, index.fences.len() as i32),
            Scope::Windows(keys) => {
                firsts.iter_mut().zip(keys).for_each(|(first, &key)| *first = index.first_of_window(key) as i32);
                (firsts[LANES / 2], WINDOW as i32)
            }
        };
        let firsts = i32x16::load_array_ref(simd, &firsts);
        let [low, high] = corners(jobs);
        let squad = Members {
            each: Probe::of_each(simd, jobs),
            corners: [Probe::new(simd, &low), Probe::new(simd, &high)],
            leaves: [firsts, firsts + width],
        };
        let (lowest, end) = (firsts.reduce_min(), (firsts.reduce_max() + width).min(index.fences.len() as i32));
        let (mut above, mut below) = (start, start - WINDOW as i32);
        while above < end || below + WINDOW as i32 > lowest {
            if above < end {
                self.search_window(&squad, above);
            }
            if below + WINDOW as i32 > lowest {
                self.search_window(&squad, below);
            }
            (above, below) = (above + WINDOW as i32, below - WINDOW as i32);
        }
    }

    /// Tries leaves, the nearest to the squad's box first, until none is within any lane's bar.
    #[inline(always)]
    fn search_window<S: Simd>(&mut self, squad: &Members<S>, first_leaf: i32) {
        const POSITION: u32 = WINDOW as u32 - 1;
        const UNCOVERED: u32 = Hit::NONE.score as u32 & !POSITION;
        let (simd, start) = (squad.each.simd, (first_leaf + WINDOW as i32) as usize);
        // A bound's low bits give way to its leaf's position, so that one minimum finds both.
        let mut bounds = [u32x16::splat(simd, 0); VECTORS];
        for (vector, bounds) in bounds.iter_mut().enumerate() {
            let gaps: u32x16<S> = squad.least_scores(self.index.boxes_from(simd, start + vector * LANES)).bitcast();
            *bounds = gaps & !POSITION | u32x16::from_fn(simd, |lane| (vector * LANES + lane) as u32);
        }
        let (mut untried, mut bar) = (0, self.last_place(simd).score.reduce_max() as u32);
        loop {
            // Bounds that have been tried wrap around, and so come last.
            let mut least = bounds[0] - untried;
            for &bounds in &bounds[1..] {
                least = least.min(bounds - untried);
            }
            let Some(least) = least.reduce_min().checked_add(untried) else { return };
            if least >= UNCOVERED || least & !POSITION > bar {
                return;
            }
            untried = least + 1;
            if self.try_leaf(squad, start + (least & POSITION) as usize - WINDOW) {
                bar = self.last_place(simd).score.reduce_max() as u32;
            }
        }
    }

    /// Whether any lane had to look inside.
    #[inline(always)]
    fn try_leaf<S: Simd>(&mut self, squad: &Members<S>, at: usize) -> bool {
        let (simd, leaf) = (squad.each.simd, &self.index.stretches[at].leaf);
        let zero = i32x16::splat(simd, 0);
        let mut words = [zero; BOX_WORDS];
        for (vector, column) in words.iter_mut().zip(&self.index.boxes) {
            *vector = i32x16::splat(simd, column[WINDOW + at]);
        }
        let score = least_scores(&squad.each, words);
        let (bound, orders) = if self.is_everywhere {
            (zero, leaf.nodes)
        } else {
            (score, std::array::from_fn(|lane| (at * LANES + lane) as u32))
        };
        let order = i32x16::splat(simd, u32x16::load_array_ref(simd, &orders).reduce_min() as i32);
        let last = self.last_place(simd);
        let in_scope = squad.leaves[0].simd_le(at as i32) & squad.leaves[1].simd_gt(at as i32);
        let hopeful = in_scope & Entry { score, bound, order }.precedes(last);
        if !hopeful.any_true() {
            return false;
        }

        let none = i32x16::splat(simd, Hit::NONE.score);
        let bars = hopeful.select(last.score.min(none - 1), zero - 1);
        let (mut scores, mut contenders) = ([none; LANES], 0);
        for (node, scores) in scores.iter_mut().enumerate() {
            let mut words = [zero; ROW_WORDS];
            for (vector, column) in words.iter_mut().zip(&leaf.columns) {
                *vector = i32x16::splat(simd, column[node]);
            }
            *scores = squad.each.scores(words);
            contenders |= u64::from(scores.simd_le(bars).any_true()) << node;
        }
        for node in members(contenders) {
            let (score, order) = (hopeful.select(scores[node], none), i32x16::splat(simd, orders[node] as i32));
            Entry { score, bound, order }.insert(simd, &mut self.places);
        }
        true
    }

    #[inline(always)]
    fn last_place<S: Simd>(&self, simd: S) -> Entry<S> {
        self.places[self.places.len() - 1].load(simd)
    }
}

impl<S: Simd> Members<S> {
    /// For a box in each lane, the least score that a node inside could have for any of the jobs.
    #[inline(always)]
    fn least_scores(&self, words: [i32x16<S>; BOX_WORDS]) -> i32x16<S> {
        let (simd, [own_low, own_high]) = (self.each.simd, &self.corners);
        let mut scores = i32x16::splat(simd, 0);
        for pair in 0..2 {
            let (low, high): (i16x32<S>, i16x32<S>) = (words[LOW + pair].bitcast(), words[HIGH + pair].bitcast());
            let gap = (low - own_high.pair(pair)).max(own_low.pair(pair) - high).max(i16x32::splat(simd, 0));
            scores += gap.pairwise_dot_product(gap);
        }
        let uncovered = own_low.uncovered([words[0], words[1], words[2], words[3], words[MODELS]]);
        uncovered.select(i32x16::splat(simd, Hit::NONE.score), scores)
    }
}

#[inline(always)]
fn corners(jobs: &[Row; LANES]) -> [Row; 2] {
    let [mut low, mut high] = [jobs[0]; 2];
    for job in jobs {
        for axis in 0..4 {
            low.amounts[axis] = low.amounts[axis].min(job.amounts[axis]);
            low.point[axis] = low.point[axis].min(job.point[axis]);
            high.point[axis] = high.point[axis].max(job.point[axis]);
        }
        low.models |= job.models;
    }
    [low, high]
}
