//! What the ledger reads from a pod.

use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::Job;

pub type Uid = String;

pub fn wants_gpus(pod: &Pod) -> bool {
    pod.to_job().gpus.count > 0
}

pub fn without_terms(mut job: Job) -> Job {
    job.terms = None;
    job
}
