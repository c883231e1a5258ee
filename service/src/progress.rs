//! A progress bar on standard error, drawn only on a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use swarmfit_solver::Progress;

const TICKS: u64 = 1000;
/// A run shorter than this shows no bar.
const DELAY: Duration = Duration::from_millis(150);

/// Clears itself when dropped.
pub struct SearchBar(ProgressBar);

impl SearchBar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("searching {wide_bar} {percent:>3}%  {msg}  {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::new(TICKS).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, progress: Progress) {
        if !self.0.is_hidden() && self.0.elapsed() > DELAY {
            self.0.set_message(format!("step {}", progress.steps));
            self.0.set_position((progress.spent * TICKS as f64) as u64);
        }
    }
}
