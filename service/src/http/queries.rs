//! `POST /v1/queries`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use swarmfit_solver::formats::{self, QueryRequest};
use swarmfit_solver::query;

use super::body::JsonBody;
use super::gate::Turn;
use super::{Gate, Problem};

pub async fn post(State(gate): State<Arc<Gate>>, body: JsonBody) -> Result<impl IntoResponse, Problem> {
    let answer = gate.run(body.ticket, move |turn| answer(body.bytes, turn)).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer))
}

fn answer(body: Vec<u8>, turn: &Turn) -> Result<Vec<u8>, Problem> {
    let QueryRequest { problem, options, .. } = QueryRequest::from_json(body)?;
    let answers = query::answer_unless(&problem, &options, &|| turn.reason_to_stop().is_some())?.ok_or_else(|| {
        let cause = turn.reason_to_stop().unwrap_or_default();
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "stopped", cause, "ask about fewer jobs, or in indexed mode")
    })?;
    let mut answer = Vec::new();
    formats::write_query_json(&mut answer, &problem, &answers)
        .map_err(|error| Problem::internal(&error.to_string()))?;
    Ok(answer)
}
