//! Bounds the work in the server, and keeps it off the async threads.

mod lane;
mod memory;
mod turn;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Bytes;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use swarmfit_solver::formats;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::lane::{Lane, Slot, take};
pub(super) use self::memory::{MAX_BODY_BYTES, Memory, body_too_large};
use self::turn::Caller;
pub(crate) use self::turn::{Turn, on_own_threads};
use super::Problem;
use super::deadline::{Deadline, parse_timeout};
use super::metrics::{gauge, gauges};

/// A request with a larger body is long work, whatever it asks for.
const MAX_SHORT_BODY_BYTES: usize = 256 << 10;
/// All the request bodies held at one time.
const MAX_BUFFERED_BYTES: usize = 512 << 20;
/// While callers have this much of their answers left to read, no request is admitted.
const MAX_UNREAD_BYTES: usize = 1 << 30;
/// What the default deadline leaves for the upload, the queue and the answer.
const TIME_AROUND_A_SEARCH: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(next_help_heading = "Work")]
pub(crate) struct GateArgs {
    /// The longest that one request may search
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = formats::parse_duration)]
    max_time_limit: Duration,
    /// Requests that are worked on at once: this many long ones, and as many short ones
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    max_running: u16,
    /// Requests that may wait for their turn, at most half of them long; more get 503
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_waiting: u16,
    /// The deadline of each request [default: --max-time-limit and 120 seconds]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    request_timeout: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Gate {
    admitted: Arc<Semaphore>,
    max_admitted: usize,
    short: Lane,
    long: Lane,
    buffered_bytes: Arc<Semaphore>,
    unread_bytes: Arc<AtomicUsize>,
    stopping: Arc<AtomicBool>,
    /// The longest that one request may search.
    pub max_time_limit: Duration,
    pub(super) request_timeout: Duration,
}

/// A request's place in the server, and its part of the memory for bodies.
pub(crate) struct Ticket {
    _place: OwnedSemaphorePermit,
    _memory: Option<Memory>,
    pub(super) deadline: Deadline,
}

/// A body that is not parsed yet, and the ticket with which to have it worked on.
pub(crate) struct JsonBody {
    pub bytes: Vec<u8>,
    pub ticket: Ticket,
}

impl Gate {
    pub fn new(args: &GateArgs) -> Self {
        let (running, waiting) = (usize::from(args.max_running), usize::from(args.max_waiting));
        Self {
            admitted: Arc::new(Semaphore::new(running + waiting)),
            max_admitted: running + waiting,
            short: Lane::new(running, waiting),
            long: Lane::new(running, waiting.div_ceil(2)),
            buffered_bytes: Arc::new(Semaphore::new(MAX_BUFFERED_BYTES)),
            unread_bytes: Arc::default(),
            stopping: Arc::default(),
            max_time_limit: args.max_time_limit,
            request_timeout: args.request_timeout.unwrap_or(args.max_time_limit.saturating_add(TIME_AROUND_A_SEARCH)),
        }
    }

    /// Refuses at once when the queue is full.
    pub fn admit(&self) -> Result<Ticket, Problem> {
        self.admit_with(None, Deadline::after(self.request_timeout))
    }

    /// The same, within a request's own deadline.
    pub fn admit_within(&self, deadline: Option<Deadline>) -> Result<Ticket, Problem> {
        deadline.map_or_else(|| self.admit(), |deadline| self.admit_with(None, deadline))
    }

    pub(super) fn admit_with(&self, memory: Option<Memory>, deadline: Deadline) -> Result<Ticket, Problem> {
        self.check_room()?;
        Ok(Ticket { _place: take(&self.admitted, 1)?, _memory: memory, deadline })
    }

    /// Whether a request would be admitted now. It takes no place, so a slow upload keeps nobody out.
    pub(super) fn check_room(&self) -> Result<(), Problem> {
        let has_room =
            self.admitted.available_permits() > 0 && self.unread_bytes.load(Ordering::Relaxed) < MAX_UNREAD_BYTES;
        has_room.then_some(()).ok_or_else(Problem::busy)
    }

    pub(super) fn memory(&self) -> Result<Memory, Problem> {
        take(&self.buffered_bytes, 0).map(Memory)
    }

    /// Waits for a turn among short work, then runs `work` on a blocking thread. Dropping the future abandons the turn.
    pub async fn run<T: Send + 'static>(
        &self,
        ticket: Ticket,
        work: impl FnOnce(&Turn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        Ok(self.run_in(&self.short, ticket, work).await?.0)
    }

    /// As [`run`](Self::run), for searches and bulk work. They take no turn from short work, and yield it the threads.
    pub async fn run_long<T: Send + 'static>(
        &self,
        ticket: Ticket,
        work: impl FnOnce(&Turn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        Ok(self.run_in(&self.long, ticket, work).await?.0)
    }

    /// Takes the lane that suits a body of this size.
    pub async fn run_by_size<T: Send + 'static>(
        &self,
        body: JsonBody,
        work: impl FnOnce(Vec<u8>, &Turn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let JsonBody { bytes, ticket } = body;
        let is_short = bytes.len() <= MAX_SHORT_BODY_BYTES;
        let work = move |turn: &Turn| work(bytes, turn);
        if is_short { self.run(ticket, work).await } else { self.run_long(ticket, work).await }
    }

    /// The same, for work that may find out that it is long. Its `rest` then gives up the short turn for a long one.
    pub async fn run_or_defer<R: Send + 'static, T: Send + 'static>(
        &self,
        body: JsonBody,
        begin: impl FnOnce(Vec<u8>, &Turn) -> Result<ControlFlow<T, R>, Problem> + Send + 'static,
        rest: impl FnOnce(R, &Turn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let JsonBody { bytes, ticket } = body;
        if bytes.len() > MAX_SHORT_BODY_BYTES {
            let both = move |turn: &Turn| match begin(bytes, turn)? {
                ControlFlow::Break(answer) => Ok(answer),
                ControlFlow::Continue(begun) => rest(begun, turn),
            };
            return self.run_long(ticket, both).await;
        }
        match self.run_in(&self.short, ticket, move |turn| begin(bytes, turn)).await? {
            (ControlFlow::Break(answer), _) => Ok(answer),
            (ControlFlow::Continue(begun), ticket) => self.run_long(ticket, move |turn| rest(begun, turn)).await,
        }
    }

    /// The same, for a request whose small body can ask for long work, which only reading it tells.
    pub(super) async fn run_by_estimate<R: 'static, T: Send + 'static>(
        &self,
        body: JsonBody,
        read: impl FnOnce(Vec<u8>) -> Result<R, Problem> + Clone + Send + 'static,
        is_short: fn(&R) -> bool,
        work: impl FnOnce(R, &Turn) -> Result<T, Problem> + Clone + Send + 'static,
    ) -> Result<T, Problem> {
        if body.bytes.len() > MAX_SHORT_BODY_BYTES {
            return self.run_by_size(body, move |bytes, turn| work(read(bytes)?, turn)).await;
        }
        let (read_again, work_long) = (read.clone(), work.clone());
        // A long request is read again when its turn comes, since it waits in less memory as text.
        let if_short = move |bytes: Vec<u8>, turn: &Turn| match Some(read(bytes.clone())?).filter(is_short) {
            Some(request) => work(request, turn).map(ControlFlow::Break),
            None => Ok(ControlFlow::Continue(bytes)),
        };
        self.run_or_defer(body, if_short, move |bytes, turn| work_long(read_again(bytes)?, turn)).await
    }

    /// A turn for a batch, whose requests hold the tickets.
    pub(super) async fn short_turn(&self) -> Result<Slot, Problem> {
        self.short.enter(Deadline::after(self.request_timeout).latest_start()).await
    }

    /// Gives the ticket back, for a request that has more to do.
    async fn run_in<T: Send + 'static>(
        &self,
        lane: &Lane,
        ticket: Ticket,
        work: impl FnOnce(&Turn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<(T, Ticket), Problem> {
        let slot = lane.enter(ticket.deadline.latest_start()).await?;
        let caller = Caller::default();
        let turn = Turn::new(self.max_time_limit, ticket.deadline, &caller, Arc::clone(&self.stopping));
        let task = tokio::task::spawn_blocking(move || {
            // Held until the work really ends, even if the caller has gone.
            let _held = slot;
            Ok((work(&turn)?, ticket))
        });
        task.await.unwrap_or_else(|_| Err(Problem::internal("the solver failed")))
    }

    /// The same bytes, counted as unread until the last of them is sent.
    pub(super) fn count_as_unread(&self, answer: Bytes) -> Bytes {
        self.unread_bytes.fetch_add(answer.len(), Ordering::Relaxed);
        Bytes::from_owner(Unread { answer, total: Arc::clone(&self.unread_bytes) })
    }

    /// Ends every search, now and from now on, with its best answer so far.
    pub(super) fn stop_searches(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Resolves when no ticket is left, even of a caller that has gone.
    pub(super) async fn emptied(&self) {
        let _ = self.admitted.acquire_many(self.max_admitted as u32).await;
    }
}

struct Unread {
    answer: Bytes,
    total: Arc<AtomicUsize>,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.total.fetch_sub(self.answer.len(), Ordering::Relaxed);
    }
}

impl Collector for Gate {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let by_lane = |count: fn(&Lane) -> usize| [("short", count(&self.short)), ("long", count(&self.long))];
        gauges(&mut encoder, "requests_running", "Requests that have a turn.", "lane", &by_lane(Lane::running))?;
        gauges(&mut encoder, "requests_waiting", "Requests that wait for a turn.", "lane", &by_lane(Lane::waiting))?;
        let admitted = self.max_admitted - self.admitted.available_permits();
        gauge(&mut encoder, "requests_admitted", "Requests that hold a place in the server.", admitted)?;
        let buffered = MAX_BUFFERED_BYTES - self.buffered_bytes.available_permits();
        gauge(&mut encoder, "request_body_bytes", "Request bodies held in memory.", buffered)?;
        let unread = self.unread_bytes.load(Ordering::Relaxed);
        gauge(&mut encoder, "unread_answer_bytes", "Large answers that their callers have yet to read.", unread)
    }
}
