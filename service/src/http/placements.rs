//! `POST /v1/placements`.

use std::io;
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use swarmfit_solver::Solver;
use swarmfit_solver::formats::{self, Request};
use swarmfit_solver::predict::Predictor;

use super::body::JsonBody;
use super::gate::Turn;
use super::{Gate, Problem};

/// A gang repeats its name for each worker, so a small request can ask for a huge answer.
const MAX_ANSWER_BYTES: usize = 512 << 20;

pub async fn post(
    State(gate): State<Arc<Gate>>,
    Extension(model): Extension<Option<Arc<Predictor>>>,
    body: JsonBody,
) -> Result<impl IntoResponse, Problem> {
    let (received, max_time_limit) = (Instant::now(), gate.max_time_limit);
    let work = move |turn: &Turn| answer(body.bytes, model.as_deref(), received, max_time_limit, turn);
    let answer = gate.run(body.ticket, work).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer))
}

fn answer(
    body: Vec<u8>,
    model: Option<&Predictor>,
    received: Instant,
    max_time_limit: Duration,
    turn: &Turn,
) -> Result<Vec<u8>, Problem> {
    let reading = Instant::now();
    let request = Request::from_json(body, model)?;
    let Request { problem, mut options, history, parameters, return_parameters, warnings, .. } = request;
    let stopped_early = OnceLock::new();
    if options.time_limit > Some(max_time_limit) {
        stopped_early.get_or_init(|| "time_limit is above the server's limit");
    }
    // The caller's clock covers waiting, reading and writing, which takes no longer than reading did.
    let overhead = received.elapsed() + reading.elapsed();
    options.time_limit = options.time_limit.map(|limit| limit.saturating_sub(overhead).min(max_time_limit));
    let observer = |_| match turn.reason_to_stop() {
        Some(reason) => {
            stopped_early.get_or_init(|| reason);
            ControlFlow::Break(())
        }
        None => ControlFlow::Continue(()),
    };
    let mut solver = Solver::new(options.clone()).history(&history).observer(&observer);
    if let Some(parameters) = &parameters {
        solver = solver.parameters(parameters);
    }
    let mut solution = solver.solve(&problem)?;
    solution.warnings.extend(warnings);
    solution.warnings.extend(stopped_early.get().map(|reason| format!("{reason}, so this is the best answer so far")));
    solution.parameters.take_if(|_| !return_parameters);
    let mut answer = BoundedBuffer(Vec::new());
    formats::write_json(&mut answer, &problem, &options.rules, &solution).map_err(|error| {
        Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "limit_exceeded", &error.to_string(), "send fewer workers")
    })?;
    Ok(answer.0)
}

struct BoundedBuffer(Vec<u8>);

impl io::Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_ANSWER_BYTES {
            return Err(io::Error::other(format!("the answer is larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
