//! The tasks that a server keeps, bounded in number and in bytes.

use std::fmt;
use std::sync::Arc;

use axum::http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::task::{Outcome, Task, TaskState};
use crate::http::Problem;
use crate::http::metrics::gauges;

/// The bodies and the results of all tasks.
const MAX_BYTES: usize = 512 << 20;

#[derive(Debug)]
pub struct TaskStore {
    max_tasks: usize,
    /// The oldest first.
    kept: Mutex<Vec<Kept>>,
}

#[derive(Debug)]
struct Kept {
    task: Arc<Task>,
    /// Of its body, and then of its result.
    bytes: usize,
    /// Its end has been fetched, so it may give way to a new task.
    is_read: bool,
}

impl TaskStore {
    pub fn new(max_tasks: usize) -> Self {
        Self { max_tasks, kept: Mutex::default() }
    }

    /// Whether a task with a body of this size could be added now.
    pub fn check_room(&self, bytes: usize) -> Result<(), Problem> {
        self.fits(self.kept.lock().iter().filter(|kept| !kept.is_read), 1, bytes)
    }

    pub fn add(&self, task: Arc<Task>, bytes: usize) -> Result<(), Problem> {
        let mut kept = self.kept.lock();
        self.evict_for(&mut kept, 1, bytes)?;
        kept.push(Kept { task, bytes, is_read: false });
        Ok(())
    }

    /// Counts a task's outcome in place of its body. A result that has no room becomes a problem.
    pub fn make_room_for(&self, id: &str, outcome: Option<Outcome>) -> Option<Outcome> {
        let mut kept = self.kept.lock();
        let set_bytes = |kept: &mut [Kept], bytes| {
            kept.iter_mut().filter(|kept| kept.task.id == id).for_each(|kept| kept.bytes = bytes);
        };
        set_bytes(&mut kept, 0);
        Some(outcome?.and_then(|result| {
            self.evict_for(&mut kept, 0, result.get().len())?;
            set_bytes(&mut kept, result.get().len());
            Ok(result)
        }))
    }

    pub fn find(&self, id: &str) -> Option<Arc<Task>> {
        self.kept.lock().iter().find(|kept| kept.task.id == id).map(|kept| Arc::clone(&kept.task))
    }

    pub fn mark_as_read(&self, id: &str) {
        self.kept.lock().iter_mut().filter(|kept| kept.task.id == id).for_each(|kept| kept.is_read = true);
    }

    pub fn remove(&self, id: &str) {
        self.kept.lock().retain(|kept| kept.task.id != id);
    }

    fn evict_for(&self, kept: &mut Vec<Kept>, tasks: usize, bytes: usize) -> Result<(), Problem> {
        while let Err(full) = self.fits(kept.iter(), tasks, bytes) {
            kept.remove(kept.iter().position(|kept| kept.is_read).ok_or(full)?);
        }
        Ok(())
    }

    fn fits<'a>(&self, kept: impl Iterator<Item = &'a Kept>, tasks: usize, bytes: usize) -> Result<(), Problem> {
        let (tasks, bytes) = kept.fold((tasks, bytes), |(tasks, bytes), kept| (tasks + 1, bytes + kept.bytes));
        let cause = if tasks > self.max_tasks {
            format!("the server keeps {} task(s) already", self.max_tasks)
        } else if bytes > MAX_BYTES {
            format!("the tasks would take more than {} MiB", MAX_BYTES >> 20)
        } else {
            return Ok(());
        };
        let remedy = "fetch or delete a finished task, or wait for one to finish";
        Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_tasks", &cause, remedy))
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.task.forgotten.cancel();
    }
}

impl Collector for TaskStore {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let states: Vec<TaskState> = self.kept.lock().iter().map(|kept| kept.task.state()).collect();
        let count = |state: TaskState| (state.name(), states.iter().filter(|&&other| other == state).count());
        gauges(&mut encoder, "tasks", "Tasks that are kept.", "state", &TaskState::ALL.map(count))
    }
}
