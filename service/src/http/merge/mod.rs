//! Small queries about one cluster, and small predictions by one model, share their kernel launches.

mod batcher;
mod predictions;
mod queries;
mod stages;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::response::Response;
use prometheus_client::registry::Registry;
use swarmfit_solver::cluster::Settings;
use swarmfit_solver::formats::{PredictionRequest, QueryRequest};
use swarmfit_solver::model;
use swarmfit_solver::predict::Predictor;

use self::batcher::Batcher;
use self::predictions::Predictions;
use self::queries::Queries;
use self::stages::StageMetrics;
use super::{Gate, JsonBody, Problem, Turn, json_response};

/// A larger request is a batch by itself. A smaller one is read in less time than a switch of threads is worth.
const MAX_MERGED_BODY_BYTES: usize = 32 << 10;

pub(crate) struct Merger {
    gate: Arc<Gate>,
    queries: Batcher<Queries>,
    predictions: Batcher<Predictions>,
}

impl Merger {
    pub(super) fn new(gate: &Arc<Gate>, registry: &mut Registry) -> Self {
        let metrics = StageMetrics::register(registry);
        Self {
            gate: Arc::clone(gate),
            queries: Batcher::new(Arc::clone(gate), metrics.of("query")),
            predictions: Batcher::new(Arc::clone(gate), metrics.of("prediction")),
        }
    }

    /// Answers `{"jobs": [...], "options": {...}}`. Requests merge if they pass the same `Arc` and options.
    ///
    /// The cluster's own options hold unless the body gives others.
    pub async fn query(
        &self,
        cluster: Arc<model::Problem>,
        settings: Arc<Settings>,
        body: JsonBody,
    ) -> Result<Response, Problem> {
        let read = move |bytes| -> Result<_, Problem> {
            let QueryRequest { problem, options, warnings, .. } =
                QueryRequest::without_nodes(bytes, &settings.defaults)?;
            Ok((Queries { cluster, options, warnings }, problem))
        };
        if body.bytes.len() > MAX_MERGED_BODY_BYTES {
            let alone = move |bytes, turn: &Turn| {
                let (queries, problem) = read(bytes)?;
                queries.answer_alone(&problem, turn)
            };
            return self.gate.run_by_size(body, alone).await.map(json_response);
        }
        let (queries, problem) = read(body.bytes)?;
        self.queries.submit(queries, problem, body.ticket).await.map(json_response)
    }

    /// Answers a body as `POST /v1/predictions` takes it. Requests merge if they pass the same `Arc` and back end.
    pub async fn predict(&self, model: Arc<Predictor>, body: JsonBody) -> Result<Response, Problem> {
        self.predict_with(Some(model), body).await
    }

    pub(super) async fn predict_with(
        &self,
        model: Option<Arc<Predictor>>,
        body: JsonBody,
    ) -> Result<Response, Problem> {
        let shared = model.clone();
        let read = move |bytes| Ok(PredictionRequest::from_json(bytes, shared.as_deref().map(Predictor::attributes))?);
        if let Some(model) = model.as_ref().filter(|_| body.bytes.len() <= MAX_MERGED_BODY_BYTES) {
            let request = read(body.bytes.clone())?;
            if request.history.is_empty() {
                let work = Predictions { model: Arc::clone(model), backend: request.backend };
                return self.predictions.submit(work, request, body.ticket).await.map(json_response);
            }
        }
        let alone = move |request, turn: &Turn| predictions::answer_alone(request, model.as_deref(), turn);
        self.gate.run_by_estimate(body, read, predictions::is_short, alone).await.map(json_response)
    }
}
