//! Exact queries as `swarmfit bench` times them.

use super::gpu::Scorer;
use super::picks::Pick;
use super::scoring::Batch;
use super::{Mode, Options};
use crate::Result;
use crate::backend::bench_case::{Case, Repeatable};
use crate::backend::{Gpu, Processor, Work};
use crate::state::session::Session;

/// Every node scored for every waiting job.
pub(crate) struct ExactScoring<'a>(Batch<'a>);

impl<'a> ExactScoring<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        Self(Batch::new(session, Options::default().k, &|| false))
    }
}

impl Case for ExactScoring<'_> {
    type Output = Vec<Pick>;

    fn setting(&self) -> String {
        format!("the best {} of {} nodes for each job, in exact mode", self.0.k, self.0.nodes.len())
    }

    fn work(&self) -> Work {
        self.0.work(Mode::Exact)
    }

    fn run(&self, processor: &Processor) -> Result<Self::Output> {
        self.0.score(Mode::Exact, processor)
    }

    fn resident<'a>(&'a self, gpu: &'a Gpu) -> Result<Repeatable<'a>> {
        let (scorer, mut rounds, mut first_job) = (Scorer::new(gpu, &self.0)?, Vec::new(), 0);
        while first_job < self.0.jobs.len() {
            let round = scorer.upload_round(first_job)?;
            first_job += round.job_count;
            rounds.push(round);
        }
        Ok(Box::new(move || {
            rounds.iter().try_for_each(|round| scorer.launches().try_for_each(|node| scorer.launch(round, node)))?;
            gpu.wait()
        }))
    }
}
