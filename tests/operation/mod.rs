//! `swarmfit serve` as an operator meets it: access, settings, logs, slow clients, overload and tasks.

mod access;
mod connections;
mod load;
mod observation;
mod settings;
mod tasks;
mod tls;

use crate::support::Server;
use crate::support::wire::{ask, bearer, eventually, exchange, receive, request};

const PLACE: &str = "POST /v1/placements";
const START_TASK: &str = "POST /v1/tasks";
const EMPTY: &str = r#"{"nodes": [], "jobs": []}"#;
const WRITER: &str = "a-token-that-may-write";
const READER: &str = "a-token-that-may-only-read";

/// The value of a series, given with its labels and without the prefix.
fn metric(server: &Server, series: &str) -> Option<f64> {
    let page = String::from_utf8(exchange(server.connect(), &request("GET /metrics", &[], "")).1).unwrap();
    page.lines().find_map(|line| line.strip_prefix("swarmfit_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[track_caller]
pub fn await_metric(server: &Server, series: &str, value: f64) {
    eventually(|| metric(server, series).filter(|&found| found == value));
}
