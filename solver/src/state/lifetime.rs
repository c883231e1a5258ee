//! When jobs are expected to end, for putting those that should end together on one node.

use fearless_simd::{i32x16, prelude::*};

use super::fleet::Fleet;

/// Longer runs count as this many seconds, about 24 days.
const MAX_RUN_S: i64 = (1 << 21) - 1;

/// A job's expected run, on any one clock of at most 22 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Lifetime {
    pub end: i32,
    /// Zero when unknown.
    run: i32,
    /// 2^30 over the run, which spares the kernels a division.
    reciprocal: i32,
}

impl Lifetime {
    pub fn new(start: i32, run: i32) -> Self {
        Self { end: start + run, run, reciprocal: (1 << 30) / run }
    }

    /// It outlasts nothing, and nothing outlasts it before `end`.
    pub const fn unknown(end: i32) -> Self {
        Self { end, run: 0, reciprocal: 0 }
    }

    /// In seconds from now.
    pub fn from_now(run_ms: Option<i64>) -> Self {
        run_ms.map_or(Self::unknown(0), |run_ms| Self::new(0, (run_ms / 1000).clamp(1, MAX_RUN_S) as i32))
    }

    pub fn is_known(self) -> bool {
        self.run > 0
    }

    /// The part of its run that lies after `end`, squared, in 256ths. A short overhang is within any forecast's error.
    #[inline(always)]
    pub fn outlasts(self, end: i32) -> i32 {
        let part = ((self.end - end).clamp(0, self.run) * self.reciprocal) >> 22;
        (part * part) >> 8
    }

    #[inline(always)]
    pub fn outlasts_each<S: Simd>(self, ends: i32x16<S>) -> i32x16<S> {
        let part = ((-ends + self.end).max(0).min(self.run) * self.reciprocal) >> 22;
        (part * part) >> 8
    }
}

/// The latest expected end of the jobs on each node and each GPU.
#[derive(Debug, Clone)]
pub(crate) struct ExpectedEnds {
    pub now_ms: i64,
    pub nodes_ms: Vec<i64>,
    pub gpus_ms: Vec<i64>,
}

impl ExpectedEnds {
    pub fn new(fleet: &Fleet) -> Box<Self> {
        Box::new(Self { now_ms: 0, nodes_ms: vec![i64::MIN; fleet.len()], gpus_ms: vec![i64::MIN; fleet.cards.len()] })
    }

    /// An end on the clock of [`Lifetime::from_now`].
    pub fn seconds_until(&self, end_ms: i64) -> i32 {
        (end_ms.saturating_sub(self.now_ms) / 1000).clamp(0, MAX_RUN_S) as i32
    }
}
