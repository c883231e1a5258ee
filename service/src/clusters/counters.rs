//! What `/metrics` counts for all stored clusters together.

use prometheus_client::metrics::counter::Counter;

use crate::http::Context;

#[derive(Default)]
pub struct Counters {
    pub placed_jobs: Counter,
    pub refused_jobs: Counter,
    pub retunings: Counter,
}

impl Counters {
    pub fn new(context: &Context) -> Self {
        let counters = Self::default();
        context.register("cluster_placed_jobs", "Jobs that were held or committed", counters.placed_jobs.clone());
        context.register(
            "cluster_refused_jobs",
            "Jobs that a hold or a commit left waiting",
            counters.refused_jobs.clone(),
        );
        context.register("cluster_retunings", "Times that a cluster took new parameters", counters.retunings.clone());
        counters
    }
}
