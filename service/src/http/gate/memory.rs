//! The limits on the size of one request body, and of all that are held at one time.

use axum::http::StatusCode;
use tokio::sync::OwnedSemaphorePermit;

use super::lane::take;
use crate::http::Problem;

pub const MAX_BODY_BYTES: usize = 64 << 20;

/// A part of the memory for bodies.
pub struct Memory(pub(super) OwnedSemaphorePermit);

impl Memory {
    /// Adds to a body, within both limits.
    pub fn append(&mut self, body: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Problem> {
        if body.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(body_too_large());
        }
        let more = take(self.0.semaphore(), chunk.len() as u32)?;
        self.0.merge(more);
        body.extend_from_slice(chunk);
        Ok(())
    }
}

pub fn body_too_large() -> Problem {
    let cause = format!("the body is larger than {} MiB", MAX_BODY_BYTES >> 20);
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "limit_exceeded", &cause, "send fewer jobs, or use `swarmfit solve`")
}
