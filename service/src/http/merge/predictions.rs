//! Predictions by one model.

use std::sync::Arc;

use swarmfit_solver::backend::{self, Backend};
use swarmfit_solver::formats::{self, PredictionRequest};
use swarmfit_solver::predict::Predictor;

use super::batcher::{Answer, Work};
use super::stages::Production;
use crate::http::answer::bounded;
use crate::http::{Problem, Turn, on_own_threads};

/// Learning from more past jobs may fit trees, which is long work.
const MAX_SHORT_HISTORY: usize = 500;

pub struct Predictions {
    pub model: Arc<Predictor>,
    pub backend: Backend,
}

impl Work for Predictions {
    /// One with no history.
    type Request = PredictionRequest;

    fn merges_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.model, &other.model) && self.backend == other.backend
    }

    fn jobs(request: &Self::Request) -> usize {
        request.jobs.len()
    }

    fn answer(
        &self,
        requests: Vec<Self::Request>,
        production: Production<'_>,
        _: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Answer>, Problem> {
        let (mut jobs, mut parts) = (Vec::new(), Vec::new());
        for request in requests {
            parts.push((jobs.len()..jobs.len() + request.jobs.len(), request.warnings));
            jobs.extend(request.jobs);
        }
        let predictor = Predictor::clone(&self.model).with_backend(self.backend);
        let (predictions, fallback) =
            backend::watch_for_fallback(|| predictor.predict_in_stages(&jobs, || production.claim_device()));
        let predictions = predictions?;
        let answers = parts.into_iter().map(|(part, mut warnings)| {
            warnings.extend(fallback.clone());
            bounded(|answer| {
                formats::write_predictions_json(answer, &jobs[part.clone()], &predictions[part], &warnings)
            })
        });
        Ok(answers.collect())
    }
}

pub fn is_short(request: &PredictionRequest) -> bool {
    request.history.len() < MAX_SHORT_HISTORY
}

pub fn answer_alone(mut request: PredictionRequest, model: Option<&Predictor>, turn: &Turn) -> Answer {
    let (predictions, fallback) = backend::watch_for_fallback(|| -> Result<_, Problem> {
        turn.check_caller()?;
        let predictor = learn(&mut request, model)?;
        turn.check_caller()?;
        Ok(predictor.predict_batch(&request.jobs)?)
    });
    let predictions = predictions?;
    request.warnings.extend(fallback);
    bounded(|answer| formats::write_predictions_json(answer, &request.jobs, &predictions, &request.warnings))
}

/// A request's history is added to a copy of the server's model, so no caller changes another's answers.
fn learn(request: &mut PredictionRequest, model: Option<&Predictor>) -> swarmfit_solver::Result<Predictor> {
    let PredictionRequest { history, attributes, backend, warnings, .. } = request;
    let Some(model) = model else {
        warnings.extend(history.is_empty().then(|| "the server has no model and the request no history".into()));
        let (trained, fallback) =
            on_own_threads(|| backend::watch_for_fallback(|| Predictor::train(history, attributes)));
        warnings.extend(fallback);
        return Ok(trained?.with_backend(*backend));
    };
    let mut predictor = model.clone().with_backend(*backend);
    let stale = history.len() - predictor.catch_up(history)?;
    if stale > 0 {
        warnings.push(format!("{stale} past jobs ended no later than the model's last, and are left out"));
    }
    Ok(predictor)
}
