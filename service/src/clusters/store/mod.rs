//! Makes changes durable. One thread commits all that came while it was committing the last group.

mod disk;
mod journal;
mod keys;
mod records;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use self::disk::Disk;
use self::journal::Journal;
use super::receipt::Receipt;
use super::state::{Change, State};
use crate::failure::{Failure, Result};
use crate::http::{Context, Problem};

/// Changes are refused while this many edits wait for the disk.
const MAX_QUEUED_EDITS: usize = 200_000;
/// How often a failed disk is tried again.
const RETRY_PERIOD: Duration = Duration::from_millis(250);

/// With no folder, it takes every change at once and keeps none.
pub struct Store {
    shared: Option<Arc<Shared>>,
    writer: Mutex<Option<JoinHandle<()>>>,
    highest_deleted_version: AtomicU64,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    group: Group,
    /// Why changes are refused.
    failure: Option<Problem>,
    is_closing: bool,
}

#[derive(Default)]
struct Group {
    changes: Vec<Change>,
    edits: usize,
    receipt: Receipt,
}

struct Writer {
    shared: Arc<Shared>,
    disk: Disk,
    journal: Journal,
    commit_seconds: Histogram,
    changes: Counter,
    failures: Counter,
}

impl Store {
    /// Gives the clusters that it holds, too.
    pub fn open(folder: Option<&Path>, context: &Context) -> Result<(Self, BTreeMap<String, State>)> {
        let Some(folder) = folder else {
            let store = Self { shared: None, writer: Mutex::default(), highest_deleted_version: 0.into() };
            return Ok((store, BTreeMap::new()));
        };
        let cannot_open = |cause: String| Failure::Other(format!("cannot use {}: {cause}", folder.display()));
        let mut disk = Disk::open(folder).map_err(|error| cannot_open(error.to_string()))?;
        let recovered = records::recover(&mut disk).map_err(|error| cannot_open(error.to_string()))?;
        let writer = Writer::new(disk, recovered.journal, context);
        let shared = Some(Arc::clone(&writer.shared));
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || writer.run());
        let writer = Mutex::new(Some(thread.map_err(|error| cannot_open(error.to_string()))?));
        Ok((
            Self { shared, writer, highest_deleted_version: recovered.highest_deleted_version.into() },
            recovered.states,
        ))
    }

    /// No cluster that was deleted had a version above this.
    pub fn highest_deleted_version(&self) -> u64 {
        self.highest_deleted_version.load(Ordering::SeqCst)
    }

    /// Whether a change is likely to be taken now.
    pub fn check(&self) -> Result<(), Problem> {
        let Some(shared) = &self.shared else { return Ok(()) };
        let queue = shared.queue.lock();
        queue
            .failure
            .clone()
            .or_else(|| (queue.group.edits >= MAX_QUEUED_EDITS).then(Problem::busy))
            .map_or(Ok(()), Err)
    }

    /// Queues a change, or gives it back. The caller holds its cluster's lock, which keeps the order.
    pub fn submit(&self, change: Change) -> Result<Option<Receipt>, Box<(Change, Problem)>> {
        if change.deleted.is_some() {
            self.highest_deleted_version.fetch_max(change.version, Ordering::SeqCst);
        }
        let Some(shared) = &self.shared else { return Ok(None) };
        let mut queue = shared.queue.lock();
        if let Some(problem) = queue.failure.clone().or_else(|| queue.is_closing.then(Problem::busy)) {
            return Err(Box::new((change, problem)));
        }
        queue.group.edits += change.edits.len().max(1);
        queue.group.changes.push(change);
        shared.has_work.notify_one();
        Ok(Some(queue.group.receipt.clone()))
    }

    /// Commits what is queued and closes the file, which spares the next start a repair.
    pub fn close(&self) {
        if let Some((shared, writer)) = self.shared.as_ref().zip(self.writer.lock().take()) {
            shared.queue.lock().is_closing = true;
            shared.has_work.notify_one();
            let _ = writer.join();
        }
    }
}

impl Writer {
    fn new(disk: Disk, journal: Journal, context: &Context) -> Self {
        let commit_seconds = Histogram::new(exponential_buckets(0.000_25, 2.0, 14));
        let (changes, failures) = (Counter::default(), Counter::default());
        context.register(
            "store_commit_seconds",
            "Time to write and flush one group of changes",
            commit_seconds.clone(),
        );
        context.register("store_changes", "Changes that were stored", changes.clone());
        context.register("store_failures", "Commits that failed, and whose changes were taken back", failures.clone());
        Self { shared: Arc::default(), disk, journal, commit_seconds, changes, failures }
    }

    fn run(mut self) {
        while let Some(group) = self.next_group() {
            let began = Instant::now();
            match self.disk.commit(|sink| self.journal.append(sink, |entries| records::write(entries, &group.changes)))
            {
                Ok(()) => {
                    group.receipt.settle(Ok(()));
                    self.commit_seconds.observe(began.elapsed().as_secs_f64());
                    self.changes.inc_by(group.changes.len() as u64);
                    self.checkpoint_if_due();
                }
                Err(error) => self.fail(group, &error),
            }
        }
    }

    /// One that fails loses nothing, since the journal stays.
    fn checkpoint_if_due(&mut self) {
        if self.journal.take_due()
            && let Err(error) = self.disk.commit(journal::checkpoint)
        {
            tracing::warn!(%error, "the journal could not be merged into the records, and is kept");
            if let Err(error) = self.disk.mend() {
                self.fail(Group::default(), &error);
            }
        }
    }

    fn next_group(&self) -> Option<Group> {
        let mut queue = self.shared.queue.lock();
        self.shared.has_work.wait_while(&mut queue, |queue| queue.group.changes.is_empty() && !queue.is_closing);
        Some(std::mem::take(&mut queue.group)).filter(|group| !group.changes.is_empty())
    }

    /// Takes back the group and all that was built on it, and refuses changes until the disk works again.
    fn fail(&mut self, group: Group, error: &disk::Error) {
        tracing::error!(%error, "a change could not be stored, and was refused");
        self.failures.inc();
        let (cause, remedy) =
            (format!("the change could not be stored: {error}"), "free some disk space, and send it again");
        let problem = Problem::new(StatusCode::INSUFFICIENT_STORAGE, "storage_failed", &cause, remedy);
        let later = {
            let mut queue = self.shared.queue.lock();
            queue.failure = Some(problem.clone());
            std::mem::take(&mut queue.group)
        };
        for change in group.changes.into_iter().chain(later.changes).rev() {
            let state = Arc::clone(&change.state);
            change.undo(&mut state.lock());
        }
        // The first try comes before the answers, so that a caller who retries at once finds the store open.
        self.try_to_mend();
        [group.receipt, later.receipt].iter().for_each(|receipt| receipt.settle(Err(problem.clone())));
        loop {
            let mut queue = self.shared.queue.lock();
            if queue.failure.is_none() || queue.is_closing {
                return;
            }
            self.shared.has_work.wait_for(&mut queue, RETRY_PERIOD);
            drop(queue);
            self.try_to_mend();
        }
    }

    fn try_to_mend(&mut self) {
        if self.disk.mend().is_ok() {
            self.shared.queue.lock().failure = None;
        }
    }
}
