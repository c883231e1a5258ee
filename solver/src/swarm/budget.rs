//! How long a search may take, and who watches it.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::Options;

pub(crate) type Observer<'a> = &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync);

/// How far the search has come.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Steps finished.
    pub steps: u32,
    /// The part of the budget spent, from 0 to 1.
    pub spent: f64,
}

/// The options that give the same answer again, on any back end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search {
    /// The seed.
    pub seed: u64,
    /// The size of the swarm.
    pub particles: u32,
    /// Steps finished.
    pub steps: u32,
    /// Rounds of local search finished.
    pub refine: u32,
}

/// How long to search, and who watches.
#[derive(Clone, Copy)]
pub(crate) struct Budget<'a> {
    pub options: &'a Options,
    pub deadline: Option<Instant>,
    pub observer: Option<Observer<'a>>,
}

impl Budget<'_> {
    /// The same, with this much time left over for the work that follows.
    pub fn keeping_back(self, time: Duration) -> Self {
        Self { deadline: self.deadline.map(|deadline| deadline.checked_sub(time).unwrap_or_else(Instant::now)), ..self }
    }

    /// Whether a search that began at `started` may go on. The observer hears of the clock too.
    pub(super) fn allows(&self, started: Instant, progress: Progress) -> bool {
        let by_clock = self.deadline.map_or(0.0, |deadline| {
            started.elapsed().div_duration_f64(deadline.saturating_duration_since(started).max(Duration::from_nanos(1)))
        });
        let progress = Progress { spent: by_clock.max(progress.spent).min(1.0), ..progress };
        by_clock < 1.0 && self.observer.is_none_or(|observer| observer(progress).is_continue())
    }
}
