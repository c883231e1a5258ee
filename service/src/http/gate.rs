//! Bounds the work in the server, and keeps it off the async threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Problem;

/// All the request bodies held at one time.
const MAX_BUFFERED_BYTES: usize = 512 << 20;

pub struct Gate {
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
    buffered_bytes: Arc<Semaphore>,
    stopping: Arc<AtomicBool>,
    /// The longest that one request may search.
    pub max_time_limit: Duration,
}

/// A request's place in the server, and its part of the memory for bodies.
pub struct Ticket {
    _place: OwnedSemaphorePermit,
    bytes: OwnedSemaphorePermit,
}

/// Tells work in progress when to wind up.
pub struct Turn {
    started: Instant,
    max_time_limit: Duration,
    abandoned: Arc<AtomicBool>,
    stopping: Arc<AtomicBool>,
}

impl Gate {
    pub fn new(max_running: usize, max_waiting: usize, max_time_limit: Duration) -> Self {
        Self {
            admitted: Arc::new(Semaphore::new(max_running + max_waiting)),
            running: Arc::new(Semaphore::new(max_running)),
            buffered_bytes: Arc::new(Semaphore::new(MAX_BUFFERED_BYTES)),
            stopping: Arc::default(),
            max_time_limit,
        }
    }

    /// Refuses at once when the queue is full.
    pub fn admit(&self) -> Result<Ticket, Problem> {
        Ok(Ticket { _place: take(&self.admitted, 1)?, bytes: take(&self.buffered_bytes, 0)? })
    }

    /// Waits for a turn, then runs `work` on a blocking thread. Dropping the future abandons the turn.
    pub async fn run<T: Send + 'static>(
        &self,
        ticket: Ticket,
        work: impl FnOnce(&Turn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let slot = Arc::clone(&self.running).acquire_owned().await.map_err(|_| busy())?;
        let caller = SetOnDrop(Arc::default());
        let turn = Turn {
            started: Instant::now(),
            max_time_limit: self.max_time_limit,
            abandoned: Arc::clone(&caller.0),
            stopping: Arc::clone(&self.stopping),
        };
        let task = tokio::task::spawn_blocking(move || {
            // Held until the work really ends, even if the caller has gone.
            let _held = (slot, ticket);
            work(&turn)
        });
        task.await.unwrap_or_else(|_| Err(Problem::internal("the solver failed")))
    }

    /// Ends every search, now and from now on, with its best answer so far.
    pub fn stop_searches(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }
}

impl Ticket {
    /// Claims memory for more of the body.
    pub fn buffer(&mut self, bytes: usize) -> Result<(), Problem> {
        let more = take(self.bytes.semaphore(), u32::try_from(bytes).unwrap_or(u32::MAX))?;
        self.bytes.merge(more);
        Ok(())
    }
}

impl Turn {
    /// Why the work should end now, if it should.
    pub fn reason_to_stop(&self) -> Option<&'static str> {
        if self.abandoned.load(Ordering::Relaxed) {
            Some("the caller has gone")
        } else if self.stopping.load(Ordering::Relaxed) {
            Some("the server is stopping")
        } else {
            (self.started.elapsed() >= self.max_time_limit).then_some("the server's time limit was reached")
        }
    }
}

/// The server drops a handler's future when its connection closes.
struct SetOnDrop(Arc<AtomicBool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn take(semaphore: &Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit, Problem> {
    Arc::clone(semaphore).try_acquire_many_owned(count).map_err(|_| busy())
}

fn busy() -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "busy", "too many requests are waiting", "try again shortly")
}
