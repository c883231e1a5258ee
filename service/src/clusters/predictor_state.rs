//! A cluster's predictor, and how far it has learnt.

use std::sync::Arc;

use swarmfit_solver::predict::Predictor;

#[derive(Default)]
pub struct PredictorState {
    pub predictor: Option<Arc<Predictor>>,
    /// The number of the last finished job that it knows.
    pub fed_through: u64,
    pub fitted_jobs: usize,
    pub jobs_since_fit: usize,
}
