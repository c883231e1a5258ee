//! `POST /v1/queries`. Each request brings its own cluster, so there is nothing to merge.

use axum::extract::State;
use axum::response::Response;
use swarmfit_solver::formats::{self, QueryRequest};
use swarmfit_solver::query;

use super::answer::{bounded, query_stopped};
use super::{Context, JsonBody, Problem, Turn, json_response};

pub async fn post(State(context): State<Context>, body: JsonBody) -> Result<Response, Problem> {
    context.gate.run_by_size(body, answer).await.map(json_response)
}

fn answer(body: Vec<u8>, turn: &Turn) -> Result<Vec<u8>, Problem> {
    let QueryRequest { problem, options, .. } = QueryRequest::from_json(body)?;
    let answers = query::answer_unless(&problem, &options, &|| turn.reason_to_stop().is_some())?;
    let answers = answers.ok_or_else(|| query_stopped(turn.reason_to_stop()))?;
    bounded(|answer| formats::write_query_json(answer, &problem, &answers))
}
