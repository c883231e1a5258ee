//! One task, and what a caller sees of it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use aws_lc_rs::rand::{self, SystemRandom};
use serde::Serialize;
use serde_json::value::RawValue;
use swarmfit_solver::Progress;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::http::placements::Search;
use crate::http::{Context, Problem, ProblemDocument};

/// The answer of `POST /v1/placements`, or its problem.
pub type Outcome = Result<Box<RawValue>, Problem>;

#[derive(Debug)]
pub struct Task {
    pub id: String,
    pub cancelled: CancellationToken,
    /// It has left the store.
    pub forgotten: CancellationToken,
    started: OnceLock<Instant>,
    steps: AtomicU32,
    spent_milli: AtomicU32,
    end: OnceLock<End>,
}

#[derive(Debug)]
struct End {
    state: TaskState,
    elapsed: Duration,
    outcome: Option<Outcome>,
}

/// Where a task stands. The last three are final.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskState {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

/// A task, as it stands now.
#[derive(Serialize, ToSchema)]
#[schema(as = Task)]
pub(crate) struct TaskDocument<'a> {
    id: &'a str,
    state: TaskState,
    /// The part of the search's budget that is spent, from 0 to 1.
    progress: f64,
    /// The swarm's steps so far.
    steps: u32,
    /// Seconds since it began to run.
    elapsed_s: f64,
    /// The answer of `POST /v1/placements`. If the task was cancelled while it ran, this is its best so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(schema_with = swarmfit_solver::formats::schema::solution)]
    result: Option<&'a RawValue>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ProblemDocument>,
}

impl TaskState {
    pub const ALL: [Self; 5] = [Self::Queued, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        ["queued", "running", "succeeded", "failed", "cancelled"][self as usize]
    }
}

impl Task {
    /// Its id cannot be guessed, so only those who are told it can read the result.
    pub fn new() -> Result<Self, Problem> {
        let random = rand::generate(&SystemRandom::new()).map_err(|_| Problem::internal("there is no randomness"))?;
        Ok(Self {
            id: format!("{:032x}", u128::from_be_bytes(random.expose())),
            cancelled: CancellationToken::new(),
            forgotten: CancellationToken::new(),
            started: OnceLock::new(),
            steps: AtomicU32::new(0),
            spent_milli: AtomicU32::new(0),
            end: OnceLock::new(),
        })
    }

    pub fn search(&self, body: Vec<u8>, context: &Context, time_limit: Duration) -> Outcome {
        let started = *self.started.get_or_init(Instant::now);
        let watch = |progress: Progress| {
            let by_clock = started.elapsed().div_duration_f64(time_limit);
            self.steps.fetch_max(progress.steps, Ordering::Relaxed);
            self.spent_milli.fetch_max((progress.spent.max(by_clock).min(1.0) * 1e3) as u32, Ordering::Relaxed);
            if self.cancelled.is_cancelled() || context.shutdown.is_cancelled() {
                Some("the task was cancelled")
            } else {
                (by_clock >= 1.0).then_some("the server's time limit was reached")
            }
        };
        let answer = Search::read(body, context, started)?.answer(time_limit, &watch)?;
        let text = String::from_utf8(answer).ok();
        text.and_then(|text| RawValue::from_string(text).ok())
            .ok_or_else(|| Problem::internal("the answer is not JSON"))
    }

    /// `outcome` is None if it never ran.
    pub fn finish(&self, outcome: Option<Outcome>) -> TaskState {
        let state = match outcome {
            Some(Err(_)) => TaskState::Failed,
            _ if self.cancelled.is_cancelled() => TaskState::Cancelled,
            _ => TaskState::Succeeded,
        };
        self.end.get_or_init(|| End { state, elapsed: self.time_since_start(), outcome }).state
    }

    pub fn is_finished(&self) -> bool {
        self.end.get().is_some()
    }

    pub fn state(&self) -> TaskState {
        self.state_given(self.end.get())
    }

    pub fn document(&self) -> TaskDocument<'_> {
        let end = self.end.get();
        let (state, outcome) = (self.state_given(end), end.and_then(|end| end.outcome.as_ref()));
        let spent_milli = if state == TaskState::Succeeded { 1000 } else { self.spent_milli.load(Ordering::Relaxed) };
        TaskDocument {
            id: &self.id,
            state,
            progress: f64::from(spent_milli) / 1e3,
            steps: self.steps.load(Ordering::Relaxed),
            elapsed_s: end.map_or_else(|| self.time_since_start(), |end| end.elapsed).as_millis() as f64 / 1e3,
            result: outcome.and_then(|outcome| outcome.as_deref().ok()),
            error: outcome.and_then(|outcome| outcome.as_ref().err()).map(Problem::document),
        }
    }

    fn state_given(&self, end: Option<&End>) -> TaskState {
        match (end, self.started.get()) {
            (Some(end), _) => end.state,
            (None, Some(_)) => TaskState::Running,
            (None, None) => TaskState::Queued,
        }
    }

    fn time_since_start(&self) -> Duration {
        self.started.get().map_or(Duration::ZERO, Instant::elapsed)
    }
}
