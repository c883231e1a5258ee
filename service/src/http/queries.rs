//! `POST /v1/queries`. Each request brings its own cluster, so there is nothing to merge.

use axum::extract::State;
use axum::response::Response;
use swarmfit_solver::formats::{self, QueryRequest};
use swarmfit_solver::query;

use super::answer::{bounded, query_stopped};
use super::{Context, JsonBody, Problem, Turn, json_response};

pub async fn post(State(context): State<Context>, body: JsonBody) -> Result<Response, Problem> {
    let gate = context.gate.clone();
    gate.run_by_size(body, move |bytes, turn: &Turn| answer(bytes, &context, turn)).await.map(json_response)
}

fn answer(body: Vec<u8>, context: &Context, turn: &Turn) -> Result<Vec<u8>, Problem> {
    let QueryRequest { problem, options, warnings, .. } = QueryRequest::from_json_over(body, &context.defaults)?;
    let answers = query::answer_unless(&problem, &options, &|| turn.reason_to_stop().is_some())?;
    let mut answers = answers.ok_or_else(|| query_stopped(turn.reason_to_stop()))?;
    answers.warnings.extend(warnings);
    bounded(|answer| formats::write_query_json(answer, &problem, &answers))
}
