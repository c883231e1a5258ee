//! `GET /metrics`.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::text;

use super::{Context, Problem};

pub async fn get(State(context): State<Context>) -> Result<impl IntoResponse, Problem> {
    // A collector may wait for a lock.
    let encoded = tokio::task::spawn_blocking(move || {
        let mut page = String::new();
        text::encode(&mut page, &context.registry.read()).map(|()| page)
    });
    let page = encoded.await.ok().and_then(Result::ok).ok_or_else(|| Problem::internal("a collector failed"))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page))
}
