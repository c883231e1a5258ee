//! Answers that the solver writes as JSON.

use std::io;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::Problem;

/// Names repeat for each worker and each candidate, so a small request can ask for a huge answer.
const MAX_ANSWER_BYTES: usize = 512 << 20;

pub(crate) struct BoundedBuffer(Vec<u8>);

/// What `write` writes, unless that is too much.
pub(crate) fn bounded(write: impl FnOnce(&mut BoundedBuffer) -> io::Result<()>) -> Result<Vec<u8>, Problem> {
    let mut answer = BoundedBuffer(Vec::new());
    write(&mut answer).map_err(|error| {
        Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "limit_exceeded",
            &error.to_string(),
            "send fewer jobs or workers",
        )
    })?;
    Ok(answer.0)
}

pub(super) fn query_stopped(reason: Option<&str>) -> Problem {
    Problem::stopped(reason.unwrap_or_default(), "ask about fewer jobs, or in indexed mode")
}

/// Answers with a document that is written already.
pub(crate) fn json_response(document: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], document).into_response()
}

impl io::Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.0.len() + bytes.len() > MAX_ANSWER_BYTES {
            return Err(io::Error::other(format!("the answer is larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
