//! The Staircase model (Pai et al., PACT 2014): work runs in waves of equal steps, so its start predicts its end.
//!
//! ```
//! use swarmfit_solver::staircase::JobProgress;
//!
//! let mut progress = JobProgress::default();
//! progress.report(0, 0, 1_000)?;
//! progress.report(20_000, 100, 1_000)?;
//! assert_eq!(progress.remaining(20_000).map(|left| left.expected_ms), Some(180_000));
//! # Ok::<(), swarmfit_solver::InputError>(())
//! ```

mod kernel;
mod occupancy;
mod pairs;
mod policy;
mod progress;
mod simulator;
mod times;
mod waves;

pub use kernel::{Kernel, MAX_BLOCKS};
pub use occupancy::{BlockShape, GpuLimits, Occupancy};
pub use pairs::all_pairs;
pub use policy::BlockPolicy;
pub use progress::{JobProgress, Remaining};
pub use simulator::{Figures, Launch, Schedule, Span, simulate};
pub(crate) use times::BlockTime;
pub use times::RunTime;
