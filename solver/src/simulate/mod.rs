//! Replays a trace through the scheduler that `solve` uses. A policy sees only the past.

mod options;
mod record;

pub use options::{Discipline, Options, RunTimes};
pub use record::{Figures, JobRecord, Moment, Replay, Stretch};

use crate::Result;
use crate::model::Node;
use crate::predict::PastJob;

/// Replays the jobs on an idle cluster. `progress` is told now and then how many have ended.
///
/// A job's submit time and true duration are the [`PastJob`]'s; the times in its terms are ignored, but for the deadline.
pub fn replay(nodes: &[Node], trace: &[PastJob], options: &Options, progress: &dyn Fn(usize)) -> Result<Replay> {
    let _ = (nodes, trace, options, progress);
    Err(crate::Error::Backend { backend: "cpu", cause: "unwritten".into() })
}
