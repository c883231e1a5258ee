//! `/v1/tasks`: searches that outlive their request, with progress and cancellation.

mod store;
mod task;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::rejection::PathRejection;
use axum::extract::{FromRef, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::store::TaskStore;
use self::task::Task;
pub(crate) use self::task::TaskDocument;
use super::deadline::parse_timeout;
use super::placements::Search;
use super::{Access, Context, Gate, JsonBody, Problem, Turn, json_response};

/// Each uses every core. A second one lets a brief task pass a long one.
const MAX_RUNNING_TASKS: usize = 2;

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Tasks")]
pub(crate) struct TaskArgs {
    /// Tasks that are kept, whether waiting, running or finished; more get 429
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=4096))]
    max_tasks: u16,
    /// The longest that one task may search
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = parse_timeout)]
    task_time_limit: Duration,
    /// How long a finished task is kept
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = parse_timeout)]
    task_retention: Duration,
}

#[derive(Clone)]
struct Tasks {
    context: Context,
    store: Arc<TaskStore>,
    turns: Arc<Semaphore>,
    args: TaskArgs,
}

impl FromRef<Tasks> for Arc<Gate> {
    fn from_ref(tasks: &Tasks) -> Self {
        Arc::clone(&tasks.context.gate)
    }
}

pub(super) fn router(args: TaskArgs, context: &Context) -> Router {
    let store = Arc::new(TaskStore::new(args.max_tasks.into()));
    context.register_collector(Arc::clone(&store));
    let tasks = Tasks { context: context.clone(), store, turns: Arc::new(Semaphore::new(MAX_RUNNING_TASKS)), args };
    Router::new().route("/v1/tasks", post(create)).route("/v1/tasks/{id}", get(read).delete(remove)).with_state(tasks)
}

async fn create(State(tasks): State<Tasks>, access: Access, body: JsonBody) -> Result<Response, Problem> {
    access.require_write()?;
    tasks.store.check_room(body.bytes.len())?;
    // Bad input is refused now. The task reads it again, since it waits in less memory as text.
    let context = tasks.context.clone();
    let validate = move |bytes: Vec<u8>, _: &Turn| Search::read(bytes.clone(), &context, Instant::now()).map(|_| bytes);
    let bytes = tasks.context.gate.run_by_size(body, validate).await?;
    let task = Arc::new(Task::new()?);
    tasks.store.add(Arc::clone(&task), bytes.len())?;
    let accepted =
        (StatusCode::ACCEPTED, [(header::LOCATION, format!("/v1/tasks/{}", task.id))], Json(task.document()));
    let response = accepted.into_response();
    tokio::spawn(tasks.see_through(task, bytes));
    Ok(response)
}

async fn read(State(tasks): State<Tasks>, id: Result<Path<String>, PathRejection>) -> Result<Response, Problem> {
    let task = tasks.find(id)?;
    if !task.is_finished() {
        return Ok(Json(task.document()).into_response());
    }
    // A result can be large, so copying it is work like any other.
    let (gate, finished) = (&tasks.context.gate, Arc::clone(&task));
    let write =
        move |_: &Turn| serde_json::to_vec(&finished.document()).map_err(|error| Problem::internal(&error.to_string()));
    let document = gate.run(gate.admit()?, write).await?;
    tasks.store.mark_as_read(&task.id);
    Ok(json_response(document))
}

/// Cancels a task that has not finished, and forgets one that has.
async fn remove(State(tasks): State<Tasks>, id: Result<Path<String>, PathRejection>) -> Result<Response, Problem> {
    let task = tasks.find(id)?;
    if task.is_finished() {
        tasks.store.remove(&task.id);
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    task.cancelled.cancel();
    Ok((StatusCode::ACCEPTED, Json(task.document())).into_response())
}

impl Tasks {
    fn find(&self, id: Result<Path<String>, PathRejection>) -> Result<Arc<Task>, Problem> {
        id.ok().and_then(|Path(id)| self.store.find(&id)).ok_or_else(|| {
            let cause = "there is no such task: it may have expired, or the server may have restarted";
            Problem::new(StatusCode::NOT_FOUND, "not_found", cause, "start one with POST /v1/tasks")
        })
    }

    async fn see_through(self, task: Arc<Task>, body: Vec<u8>) {
        let state = task.finish(self.store.make_room_for(&task.id, self.run(&task, body).await));
        tracing::info!(task = task.id, state = state.name(), "task finished");
        let _ = timeout(self.args.task_retention, task.forgotten.cancelled()).await;
        self.store.remove(&task.id);
    }

    /// None if the task was cancelled while it waited.
    async fn run(&self, task: &Arc<Task>, body: Vec<u8>) -> Option<task::Outcome> {
        let _turn = tokio::select! {
            biased;
            () = task.cancelled.cancelled() => return None,
            turn = self.turns.acquire() => turn,
        };
        let (task, context, time_limit) = (Arc::clone(task), self.context.clone(), self.args.task_time_limit);
        let work = tokio::task::spawn_blocking(move || task.search(body, &context, time_limit));
        Some(work.await.unwrap_or_else(|_| Err(Problem::internal("the solver failed"))))
    }
}
