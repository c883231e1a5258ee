//! The HTTP service: the server, what wraps every request, and the routes that keep no cluster.

mod access;
mod answer;
mod body;
mod connection;
mod context;
mod deadline;
mod gate;
mod guard;
mod gzip;
mod health;
mod journal;
mod merge;
mod metrics;
mod origin;
mod pipeline;
mod placements;
mod predictions;
mod problem;
mod queries;
mod scrape;
mod server;
mod socket;
mod tasks;
mod tls;
mod tokens;

use axum::Router;
use axum::routing::{get, post};

pub(crate) use self::{
    access::Access,
    answer::json_response,
    context::{Condition, Context},
    deadline::Deadline,
    gate::{Gate, GateArgs, JsonBody, Ticket, Turn, on_own_threads},
    guard::{Guard, GuardArgs},
    health::Health,
    placements::Search,
    problem::{Problem, ProblemDocument},
    server::{Server, ServerArgs},
    tasks::{TaskArgs, TaskDocument},
    tls::TlsFiles,
};

/// The routes that every server has.
pub(crate) fn router(tasks: TaskArgs, context: &Context) -> Router {
    Router::new()
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(scrape::get))
        .route("/v1/placements", post(placements::post))
        .route("/v1/queries", post(queries::post))
        .route("/v1/predictions", post(predictions::post))
        .with_state(context.clone())
        .merge(tasks::router(tasks, context))
}
