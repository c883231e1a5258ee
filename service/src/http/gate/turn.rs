//! Work in progress: when it should wind up, and the threads that it runs on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::http::Problem;
use crate::http::deadline::Deadline;

/// Tells work in progress when to wind up.
pub(crate) struct Turn {
    started: Instant,
    max_time_limit: Duration,
    latest_search: Instant,
    abandoned: Arc<AtomicBool>,
    stopping: Arc<AtomicBool>,
}

/// Lives in a handler's future, which the server drops when the connection closes.
#[derive(Default)]
pub struct Caller(Arc<AtomicBool>);

impl Turn {
    pub(super) fn new(limit: Duration, deadline: Deadline, caller: &Caller, stopping: Arc<AtomicBool>) -> Self {
        Self {
            started: Instant::now(),
            max_time_limit: limit,
            latest_search: deadline.latest_search(),
            abandoned: Arc::clone(&caller.0),
            stopping,
        }
    }

    /// The time until a limit or the deadline is a reason to stop.
    pub fn time_left(&self) -> Duration {
        let until_deadline = self.latest_search.saturating_duration_since(Instant::now());
        self.max_time_limit.saturating_sub(self.started.elapsed()).min(until_deadline)
    }

    /// Fails if the work should end now.
    pub fn check(&self) -> Result<(), Problem> {
        self.reason_to_stop().map_or(Ok(()), |cause| Err(Problem::stopped(cause, "send it again, or ask for less")))
    }

    /// Fails only if nobody waits for the answer any more.
    pub fn check_caller(&self) -> Result<(), Problem> {
        if self.abandoned.load(Ordering::Relaxed) { self.check() } else { Ok(()) }
    }

    /// Why the work should end now, if it should.
    pub fn reason_to_stop(&self) -> Option<&'static str> {
        let now = Instant::now();
        if self.abandoned.load(Ordering::Relaxed) {
            Some("the caller has gone")
        } else if self.stopping.load(Ordering::Relaxed) {
            Some("the server is stopping")
        } else if now - self.started >= self.max_time_limit {
            Some("the server's time limit was reached")
        } else {
            (now >= self.latest_search).then_some("the request's deadline is near")
        }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `work` with a thread pool to itself. It is for training, which unlike a search does not yield the shared one.
pub(crate) fn on_own_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static IDLE_POOLS: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());
    let idle = IDLE_POOLS.lock().pop();
    let fresh = || ThreadPoolBuilder::new().thread_name(|_| "long-work".into()).build().ok();
    let Some(pool) = idle.or_else(fresh) else { return work() };
    let outcome = pool.install(work);
    IDLE_POOLS.lock().push(pool);
    outcome
}
