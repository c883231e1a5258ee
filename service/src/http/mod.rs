//! The HTTP service: one file for each route.

mod body;
mod gate;
mod health;
mod placements;
mod problem;
mod queries;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::routing::{get, post};

pub use gate::Gate;
use problem::Problem;

pub fn router(gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/healthz", get(health::get))
        .route("/v1/placements", post(placements::post))
        .route("/v1/queries", post(queries::post))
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
