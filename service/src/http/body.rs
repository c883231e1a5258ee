//! Receives a JSON body within the limits on size, memory and time.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode, header};
use tokio::time::timeout;

use super::gate::Ticket;
use super::{Gate, Problem};

const MAX_BODY_BYTES: usize = 64 << 20;
const UPLOAD_TIME_LIMIT: Duration = Duration::from_secs(60);
const DISCARD_TIME_LIMIT: Duration = Duration::from_secs(10);

/// A body that is not parsed yet, and the ticket with which to have it worked on.
pub struct JsonBody {
    pub bytes: Vec<u8>,
    pub ticket: Ticket,
}

impl FromRequest<Arc<Gate>> for JsonBody {
    type Rejection = Problem;

    async fn from_request(request: Request, gate: &Arc<Gate>) -> Result<Self, Problem> {
        let (parts, mut body) = request.into_parts();
        let ticket = match check_head(&parts.headers, &body).and_then(|()| gate.admit()) {
            Ok(ticket) => ticket,
            // This client sends nothing until it is told to.
            Err(problem) if parts.headers.contains_key(header::EXPECT) => return Err(problem),
            Err(problem) => return Err(discarding(body, problem)),
        };
        match timeout(UPLOAD_TIME_LIMIT, receive(&mut body, ticket)).await {
            Ok(received) => received.map_err(|problem| discarding(body, problem)),
            Err(_) => {
                let cause = format!("the body did not arrive within {} seconds", UPLOAD_TIME_LIMIT.as_secs());
                Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", &cause, "send it again"))
            }
        }
    }
}

fn check_head(headers: &HeaderMap, body: &Body) -> Result<(), Problem> {
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase());
    let is_json = |content_type: String| {
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        media_type == "application/json" || media_type.ends_with("+json")
    };
    let unsupported =
        |cause, remedy| Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", cause, remedy));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        Err(too_large())
    } else if !text(header::CONTENT_TYPE).is_none_or(is_json) {
        unsupported("the body is not declared to be JSON", "send the header Content-Type: application/json")
    } else if text(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        unsupported("the body is compressed", "send it as it is")
    } else {
        Ok(())
    }
}

async fn receive(body: &mut Body, mut ticket: Ticket) -> Result<JsonBody, Problem> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(body).await {
        let chunk = chunk.map_err(|error| {
            Problem::new(
                StatusCode::BAD_REQUEST,
                "incomplete_body",
                &format!("the body broke off: {error}"),
                "send it again",
            )
        })?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        ticket.buffer(chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(JsonBody { bytes, ticket })
}

async fn next_chunk(body: &mut Body) -> Option<Result<Bytes, axum::Error>> {
    let frame = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await?;
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Reads and drops the rest of a refused body. Many clients read no answer until they have sent it all.
fn discarding(mut body: Body, problem: Problem) -> Problem {
    tokio::spawn(timeout(DISCARD_TIME_LIMIT, async move { while let Some(Ok(_)) = next_chunk(&mut body).await {} }));
    problem
}

fn too_large() -> Problem {
    let cause = format!("the body is larger than {} MiB", MAX_BODY_BYTES >> 20);
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "limit_exceeded", &cause, "send fewer jobs, or use `swarmfit solve`")
}
