//! Receives a JSON body within the limits on size, memory and time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRef, FromRequest, Request};
use axum::http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::deadline::Deadline;
use super::gate::{MAX_BODY_BYTES, Memory, body_too_large};
use super::socket::Peer;
use super::{Gate, JsonBody, Problem, gzip};

const UPLOAD_TIME_LIMIT: Duration = Duration::from_secs(60);
const DISCARD_TIME_LIMIT: Duration = Duration::from_secs(10);

impl<S: Sync> FromRequest<S> for JsonBody
where
    Arc<Gate>: FromRef<S>,
{
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let gate = Arc::<Gate>::from_ref(state);
        let checked = check_head(&request).and_then(|is_gzip| gate.check_room().map(|()| is_gzip));
        let is_gzip = match checked {
            Ok(is_gzip) => is_gzip,
            Err(problem) => return Err(refusing(request, problem)),
        };
        let (parts, mut body) = request.into_parts();
        let deadline = parts.extensions.get().copied().unwrap_or_else(|| Deadline::after(gate.request_timeout));
        let patience = parts.extensions.get::<Arc<Peer>>().map_or(UPLOAD_TIME_LIMIT, |peer| peer.patience);
        let mut memory = gate.memory()?;
        let bytes = match timeout(UPLOAD_TIME_LIMIT, receive(&mut body, &mut memory, patience)).await {
            Ok(received) => received.map_err(|problem| discarding(body, problem))?,
            Err(_) => return Err(too_slow("did not arrive within", UPLOAD_TIME_LIMIT)),
        };
        let (bytes, memory) = if is_gzip { gzip::inflate(bytes, memory).await? } else { (bytes, memory) };
        Ok(Self { bytes, ticket: gate.admit_with(Some(memory), deadline)? })
    }
}

/// Whether the body is compressed.
fn check_head(request: &Request) -> Result<bool, Problem> {
    let unsupported =
        |cause, remedy| Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", cause, remedy));
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(body_too_large());
    }
    if !may_be_json(request.headers()) {
        return unsupported("the body is not declared to be JSON", "send the header Content-Type: application/json");
    }
    match request.headers().get(header::CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"identity") => Ok(false),
        Some(b"gzip" | b"x-gzip") => Ok(true),
        Some(_) => unsupported("the body has an unknown Content-Encoding", "send it as it is, or in gzip"),
    }
}

fn may_be_json(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_none_or(|value| {
        let media_type = value.as_bytes().split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
        media_type.eq_ignore_ascii_case(b"application/json") || media_type.to_ascii_lowercase().ends_with(b"+json")
    })
}

async fn receive(body: &mut Body, memory: &mut Memory, patience: Duration) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    while !body.is_end_stream() {
        let next = timeout(patience, next_chunk(body)).await.map_err(|_| too_slow("paused for", patience))?;
        let Some(chunk) = next else { break };
        let chunk = chunk.map_err(|error| {
            let cause = format!("the body broke off: {error}");
            Problem::new(StatusCode::BAD_REQUEST, "incomplete_body", &cause, "send it again")
        })?;
        memory.append(&mut bytes, &chunk)?;
    }
    Ok(bytes)
}

async fn next_chunk(body: &mut Body) -> Option<Result<Bytes, axum::Error>> {
    Some(body.frame().await?.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Refuses a request whose body is still unread.
pub(super) fn refusing(request: Request, problem: Problem) -> Problem {
    // Such a client sends nothing until it is told to.
    if request.headers().contains_key(header::EXPECT) { problem } else { discarding(request.into_body(), problem) }
}

/// Reads and drops the rest of a refused body. Many clients read no answer until they have sent it all.
fn discarding(mut body: Body, problem: Problem) -> Problem {
    if !body.is_end_stream() {
        let discard = async move { while let Some(Ok(_)) = next_chunk(&mut body).await {} };
        tokio::spawn(timeout(DISCARD_TIME_LIMIT, discard));
    }
    problem
}

fn too_slow(how: &str, time: Duration) -> Problem {
    let cause = format!("the body {how} {} seconds", time.as_secs_f64());
    Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", &cause, "send it again")
}
