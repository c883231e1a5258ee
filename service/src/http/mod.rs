//! The HTTP service: one file for each route.

mod body;
mod gate;
mod health;
mod placements;
mod predictions;
mod problem;
mod queries;

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::routing::{get, post};
use axum::{Extension, Router};
use swarmfit_solver::predict::Predictor;

pub use gate::Gate;
use problem::Problem;

pub fn router(gate: Arc<Gate>, predictor: Option<Predictor>) -> Router {
    Router::new()
        .route("/healthz", get(health::get))
        .route("/v1/placements", post(placements::post))
        .route("/v1/queries", post(queries::post))
        .route("/v1/predictions", post(predictions::post))
        .layer(Extension(predictor.map(Arc::new)))
        .fallback(not_found)
        .method_not_allowed_fallback(method_not_allowed)
        .with_state(gate)
}

async fn not_found() -> Problem {
    Problem::new(
        StatusCode::NOT_FOUND,
        "not_found",
        "there is nothing at this path",
        "place jobs with POST /v1/placements",
    )
}

async fn method_not_allowed(method: Method) -> Problem {
    let cause = format!("this path does not take {method}");
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", &cause, "use a method from the Allow header")
}
