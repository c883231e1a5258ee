//! When a search must stop.

use std::time::Instant;

/// A time, and a caller who may cancel sooner. The default never passes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Deadline<'a> {
    pub at: Option<Instant>,
    pub is_cancelled: Option<&'a (dyn Fn() -> bool + Sync)>,
}

impl Deadline<'_> {
    pub fn has_passed(&self) -> bool {
        self.at.is_some_and(|at| Instant::now() >= at) || self.is_cancelled.is_some_and(|is_cancelled| is_cancelled())
    }
}
