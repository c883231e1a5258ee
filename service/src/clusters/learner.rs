//! A cluster's predictor, which follows its finished jobs.
//!
//! Only the jobs are stored. They are fed in when the predictor is next needed, so finishing a job never waits for it.

use std::sync::Arc;

use parking_lot::Mutex;
use swarmfit_solver::predict::{PastJob, Predictor};

use super::contents::Finished;
use super::handle::Handle;
use super::predictor_state::PredictorState;
use super::registry::Registry;

/// Trees are fitted once this many jobs have finished, and again whenever half as many as were fitted on have.
const MIN_JOBS_TO_FIT_ON: usize = 200;

/// The predictor, with every job that has finished by now.
pub fn predictor(registry: &Registry, handle: &Handle) -> Arc<Predictor> {
    let Some(learner) = learner(handle) else { return Arc::default() };
    let learner = &mut *learner.lock();
    let predictor = learner.predictor.get_or_insert_with(|| registry.model.clone().unwrap_or_default());
    let (jobs, last) = finished_after(handle, learner.fed_through);
    // A job that the predictor refuses, such as one from the far future, only goes unlearnt.
    jobs.iter().for_each(|job| _ = Arc::make_mut(predictor).record(job, None));
    (learner.fed_through, learner.jobs_since_fit) = (last, learner.jobs_since_fit + jobs.len());
    predictor.clone()
}

/// Fits new trees with `train` if enough jobs have finished. A server's own model is kept as it was given.
pub fn refit(registry: &Registry, handle: &Handle, train: impl FnOnce(&[PastJob]) -> Option<Predictor>) {
    predictor(registry, handle);
    let is_due = |learner: &PredictorState| learner.jobs_since_fit >= MIN_JOBS_TO_FIT_ON.max(learner.fitted_jobs / 2);
    let Some(learner) = learner(handle).filter(|learner| registry.model.is_none() && is_due(&learner.lock())) else {
        return;
    };
    learner.lock().jobs_since_fit = 0;
    let (jobs, fed_through) = finished_after(handle, 0);
    if let Some(predictor) = train(&jobs) {
        let (predictor, fitted_jobs) = (Some(Arc::new(predictor)), jobs.len());
        *learner.lock() = PredictorState { predictor, fed_through, fitted_jobs, jobs_since_fit: 0 };
    }
}

fn learner(handle: &Handle) -> Option<Arc<Mutex<PredictorState>>> {
    handle.state.lock().contents.as_ref().map(|contents| contents.learner.clone())
}

fn finished_after(handle: &Handle, number: u64) -> (Vec<PastJob>, u64) {
    let found = handle.state.lock().contents.as_ref().map(|contents| contents.finished.after(number));
    let (jobs, last) = found.unwrap_or((Vec::new(), number));
    (jobs.iter().map(|job: &Arc<Finished>| job.booking.past_job(job.ending)).collect(), last)
}
