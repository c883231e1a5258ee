//! `GET /healthz`.

use axum::Json;
use serde_json::{Value, json};

/// Answers without passing the gate, however busy the solver is.
pub async fn get() -> Json<Value> {
    Json(json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))
}
