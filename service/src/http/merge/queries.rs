//! Queries about one state of a cluster.

use std::sync::Arc;

use swarmfit_solver::query::{self, Answers, Options};
use swarmfit_solver::{formats, model};

use super::batcher::{Answer, Work};
use super::stages::Production;
use crate::http::answer::{bounded, query_stopped};
use crate::http::{Problem, Turn};

pub struct Queries {
    pub cluster: Arc<model::Problem>,
    pub options: Options,
    /// About the options.
    pub warnings: Vec<String>,
}

impl Queries {
    pub fn answer_alone(&self, request: &model::Problem, turn: &Turn) -> Answer {
        let stop = || turn.reason_to_stop().is_some();
        let answers = query::answer_each(&self.cluster, &[request], &self.options, &stop, || ())?;
        self.write(
            request,
            answers.and_then(|mut each| each.pop()).ok_or_else(|| query_stopped(turn.reason_to_stop()))?,
        )
    }

    fn write(&self, request: &model::Problem, mut answers: Answers) -> Answer {
        answers.warnings.extend_from_slice(&self.warnings);
        bounded(|answer| formats::write_query_json_about(answer, self.cluster.nodes(), request.jobs(), &answers))
    }
}

impl Work for Queries {
    type Request = model::Problem;

    fn merges_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cluster, &other.cluster) && self.options == other.options && self.warnings == other.warnings
    }

    fn jobs(request: &Self::Request) -> usize {
        request.jobs().len()
    }

    fn answer(
        &self,
        requests: Vec<Self::Request>,
        production: Production<'_>,
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Answer>, Problem> {
        let requests = Vec::from_iter(&requests);
        let each =
            query::answer_each(&self.cluster, &requests, &self.options, abandoned, || production.claim_device())?;
        let each = each.ok_or_else(|| query_stopped(None))?;
        Ok(requests.into_iter().zip(each).map(|(request, answers)| self.write(request, answers)).collect())
    }
}
