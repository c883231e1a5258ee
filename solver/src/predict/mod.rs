//! Predicts how long a job will hold its resources, and how much of them it will use, from a cluster's history.
//!
//! ```
//! use swarmfit_solver::model::Job;
//! use swarmfit_solver::predict::{Basis, PastJob, Predictor, Submission};
//!
//! let nightly = |day: u32| Submission::new(Job::new("nightly", 4_000, 8_192), "vision", f64::from(day) * 86_400.0);
//! let mut predictor = Predictor::train(&[PastJob::new(nightly(0), 3_600.0)], &[])?;
//! for day in 1..5 {
//!     predictor.record(&PastJob::new(nightly(day), 3_600.0), None)?;
//! }
//!
//! let run_time = predictor.predict(&nightly(5))?.run_time_s.unwrap();
//! assert_eq!((run_time.p50.round(), run_time.basis), (3_600.0, Basis::SimilarJobs));
//! # Ok::<(), swarmfit_solver::Error>(())
//! ```

mod answer;
mod backtest;
mod batch;
mod bench_case;
mod bins;
mod boost;
mod calibration;
mod distribution;
mod edges;
mod estimator;
mod features;
mod file;
mod forest;
mod history;
mod job;
#[cfg(any(test, feature = "bench-support"))]
#[doc(hidden)]
pub mod lightgbm;
mod predictor;
mod right_size;
mod summary;
mod target;
#[cfg(test)]
mod tests;
mod timeline;
mod train;
mod window;

pub use answer::{Basis, Estimate, Prediction, RightSize};
pub use backtest::{Backtest, Score, Tested};
pub(crate) use bench_case::Inference;
pub use job::{MAX_ATTRIBUTES, MAX_SECONDS, PastJob, State, Submission, Usage};
pub use predictor::Predictor;
