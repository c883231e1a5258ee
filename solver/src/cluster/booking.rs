//! One job of a stored cluster, and the rows that it makes in a problem.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::model::{Job, Labels, Node, Running, quoted};
use crate::predict::{PastJob, Predictor, State, Submission, Usage};

/// Leaves room for a worker's number within the limit on a name.
const MAX_NAME_BYTES: usize = 1000;
/// What a job or a node takes apart from its text, and what each piece of text adds.
const RECORD_BYTES: usize = 512;
const TEXT_BYTES: usize = 48;

/// A job as it was asked for, and where its workers are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Booking {
    /// Never marked as running: its seats say where it does.
    pub job: Job,
    /// By worker; none while it waits.
    pub seats: Vec<Seat>,
    /// Set while it is only held.
    pub held_until_ms: Option<i64>,
    pub submitter: Option<Box<Submitter>>,
    /// Set if the cluster's queue runs it.
    pub queued: Option<Box<QueueState>>,
}

/// What the queue knows of a job. Its fields are a stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueueState {
    /// The workers that have a seat, and are yet to be told to start.
    pub unannounced: BTreeSet<u32>,
    /// The nodes that its workers were told to leave, and when they are taken to have done so.
    pub leaving: BTreeSet<String>,
    pub stop_by_ms: Option<i64>,
    /// Once it has been interrupted: when it would have joined the queue had it waited without a break.
    pub queued_ms: Option<i64>,
    /// The work that its earlier runs have saved.
    pub done_ms: i64,
    /// What it asked for, while it is granted more.
    pub asked_cpu_milli: Option<u32>,
}

/// Where one worker is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seat {
    pub worker: u32,
    pub place: Running,
}

/// What only the predictor needs to know of a job.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Submitter {
    pub user: String,
    pub project: String,
    pub time_limit_ms: Option<i64>,
    pub attributes: BTreeMap<String, String>,
}

impl Submitter {
    pub(crate) fn is_blank(&self) -> bool {
        let Self { user, project, time_limit_ms, attributes } = self;
        user.is_empty() && project.is_empty() && time_limit_ms.is_none() && attributes.is_empty()
    }
}

/// How a job ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ending {
    pub state: State,
    /// If the caller does not say, the time since its start.
    pub duration_ms: Option<i64>,
    pub used: Usage,
}

impl Booking {
    /// A job that waits.
    pub fn new(job: Job) -> Self {
        Self { job, seats: Vec::new(), held_until_ms: None, submitter: None, queued: None }
    }

    /// Whether some worker has been told to run, and not to stop.
    pub fn has_started(&self) -> bool {
        self.held_until_ms.is_none() && self.seats.len() > self.queued.as_ref().map_or(0, |own| own.unannounced.len())
    }

    pub fn done_ms(&self) -> i64 {
        self.queued.as_ref().map_or(0, |own| own.done_ms)
    }

    /// Set until its workers have stopped.
    pub fn stop_by_ms(&self) -> Option<i64> {
        self.queued.as_ref()?.stop_by_ms
    }

    /// The run time that it had left at its last start.
    pub fn work_ms(&self) -> Option<i64> {
        self.job.terms().duration_ms.map(|duration_ms| (duration_ms - self.done_ms()).max(0))
    }

    /// Its job, with that as its duration.
    pub(crate) fn remainder(&self) -> Job {
        let mut job = self.job.clone();
        job.terms.iter_mut().for_each(|terms| terms.duration_ms = self.work_ms());
        job
    }

    /// The GPUs that one worker holds, each by the larger of its compute and its memory.
    pub(super) fn gpus_of(&self, seat: &Seat, node: &Node) -> f64 {
        let part = |&gpu: &u32| {
            let (request, card_mib) = (self.job.gpus, node.devices.get(gpu as usize).and_then(|card| card.memory_mib));
            let by_memory =
                request.memory_mib.zip(card_mib).map_or(0.0, |(own, card)| f64::from(own) / f64::from(card));
            if self.job.terms().exclusive { 1.0 } else { by_memory.max(f64::from(request.share_milli) / 1000.0) }
        };
        seat.place.gpu_indices.iter().map(part).sum()
    }

    /// The workers that count against a cluster's limits. Those of the queue may start at any time.
    pub(super) fn counted_workers(&self) -> usize {
        if self.queued.is_some() { self.job.workers as usize } else { self.seats.len() }
    }

    /// Roughly the memory that it takes once it is placed.
    pub fn bytes(&self) -> usize {
        let Submitter { user, project, attributes, .. } = self.submitter.as_deref().unwrap_or(&NOBODY);
        job_bytes(&self.job) * self.counted_workers().max(1) + user.len() + project.len() + labels_bytes(attributes)
    }

    /// Gives a job that states no duration the predicted mean, or else its time limit.
    pub fn fill_duration(&mut self, predictor: Option<&Predictor>) {
        if self.job.terms().duration_ms.is_some() {
            return;
        }
        let predicted =
            predictor.and_then(|predictor| predictor.predict(&self.submission()).ok()?.schedulable_run_time_s());
        let predicted_ms = predicted.map(|run_time_s| (run_time_s.mean * 1000.0) as i64);
        if let Some(duration_ms) = predicted_ms.or_else(|| self.submitter.as_ref()?.time_limit_ms) {
            self.job.terms_mut().duration_ms = Some(duration_ms.clamp(0, crate::model::limits::MAX_TIME_MS));
        }
    }

    /// The job as the predictor learns from it.
    pub fn past_job(&self, ending: Ending) -> PastJob {
        let terms = self.job.terms();
        let wait_ms = terms.start_ms.zip(terms.submit_ms).map_or(0, |(start_ms, submit_ms)| start_ms - submit_ms);
        let mut past = PastJob::new(self.submission(), ending.duration_ms.unwrap_or(0) as f64 / 1000.0);
        (past.wait_s, past.state, past.used) = (wait_ms.max(0) as f64 / 1000.0, ending.state, ending.used);
        past
    }

    fn submission(&self) -> Submission {
        let (submitter, terms) = (self.submitter.as_deref().unwrap_or(&NOBODY), self.job.terms());
        let seconds = |time_ms: i64| time_ms as f64 / 1000.0;
        Submission {
            project: submitter.project.clone(),
            time_limit_s: submitter.time_limit_ms.map(seconds),
            attributes: submitter.attributes.clone(),
            ..Submission::new(self.job.clone(), &submitter.user, terms.submit_ms.or(terms.start_ms).map(seconds))
        }
    }

    /// Gives it the CPU that feeds its GPU better, which shortens its run.
    pub(super) fn raise_cpu(&mut self, cpu_milli: u32) {
        let asked_milli = std::mem::replace(&mut self.job.cpu_milli, cpu_milli);
        if let Some((pipeline, duration_ms)) = self.job.pipeline().zip(self.job.terms_mut().duration_ms.as_mut()) {
            *duration_ms =
                (*duration_ms as f64 * pipeline.iteration_ns(cpu_milli) / pipeline.iteration_ns(asked_milli)) as i64;
        }
    }

    /// Whether this is what a hold of that request would have left.
    pub(super) fn is_hold_for(&self, request: &Self) -> bool {
        let mut granted = request.clone();
        if request.job.pipeline().is_some() {
            granted.job.cpu_milli = self.job.cpu_milli.max(request.job.cpu_milli);
        }
        self.held_until_ms.is_some() && self.asks_as(&granted)
    }

    /// Whether both hold the same room on the same terms, whatever their times.
    pub(super) fn takes_the_same(&self, other: &Self) -> bool {
        self.seats == other.seats && self.asks_as(other)
    }

    /// Whether both ask for the same, whenever they asked.
    fn asks_as(&self, other: &Self) -> bool {
        let timeless = |job: &Job| {
            let mut job = job.clone();
            let terms = job.terms_mut();
            (terms.submit_ms, terms.start_ms, terms.duration_ms) = (None, None, None);
            job
        };
        timeless(&self.job) == timeless(&other.job)
    }

    /// A running job for each seat. Those of a job of several workers are `name#0`, `name#1` and so on, in one gang.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Job> {
        self.seats.iter().map(|seat| {
            let mut row = Job { workers: 1, running: Some(seat.place.clone()), ..self.remainder() };
            if self.job.workers > 1 {
                row.name = format!("{}#{}", self.job.name, seat.worker);
                row.terms_mut().gang.get_or_insert_with(|| format!("{}#", self.job.name));
            }
            row
        })
    }
}

static NOBODY: Submitter =
    Submitter { user: String::new(), project: String::new(), time_limit_ms: None, attributes: BTreeMap::new() };

/// The name before a last `#`, and the digits after it.
fn split_worker(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('#').filter(|(_, digits)| digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Refuses a name that could be taken for one that [`Booking::rows`] makes.
pub(crate) fn check_names(job: &Job) -> Result<(), InputError> {
    for name in [Some(&job.name), job.terms().gang.as_ref()].into_iter().flatten() {
        if split_worker(name).is_some() {
            let cause = format!("the name {} ends in # or in # and digits, as those of workers do", quoted(name));
            return Err(InputError::new("invalid_value", cause, "rename it"));
        }
        if name.len() > MAX_NAME_BYTES {
            return Err(crate::model::too_many("bytes in the name of a stored job", MAX_NAME_BYTES));
        }
    }
    Ok(())
}

/// Undoes [`Booking::rows`], for a list in which each booking is one row.
pub(crate) fn from_rows(rows: Vec<Booking>) -> Result<Vec<Booking>, InputError> {
    let (mut bookings, mut positions): (Vec<Booking>, HashMap<String, usize>) = Default::default();
    for mut row in rows {
        let place = row.job.running.take();
        let numbered = split_worker(&row.job.name).filter(|_| place.is_some());
        let numbered = numbered.and_then(|(name, digits)| Some((name.to_owned(), digits.parse::<u32>().ok()?)));
        let worker =
            numbered.filter(|numbered| (numbered.1 as usize) < crate::model::limits::MAX_JOBS).map(|numbered| {
                row.job.terms_mut().gang.take_if(|gang| gang.strip_suffix('#') == Some(&numbered.0));
                (row.job.name, row.job.workers) = (numbered.0, 2);
                numbered.1
            });
        check_names(&row.job)?;
        let position = *positions.entry(row.job.name.clone()).or_insert(bookings.len());
        if let Some(first) = bookings.get(position) {
            row.job.workers = first.job.workers;
            if worker.is_none() || first.job.workers == 1 || first.seats.is_empty() || !first.asks_as(&row) {
                let cause = format!("the rows of job {} are not equal workers", quoted(&row.job.name));
                return Err(InputError::new("duplicate_name", cause, "give different jobs different names"));
            }
        } else {
            bookings.push(row);
        }
        let (booking, worker) = (&mut bookings[position], worker.unwrap_or(0));
        booking.job.workers = booking.job.workers.max(worker + 1);
        booking.seats.extend(place.map(|place| Seat { worker, place }));
    }
    for booking in &mut bookings {
        booking.seats.sort_by_key(|seat| seat.worker);
        if booking.seats.windows(2).any(|pair| pair[0].worker == pair[1].worker) {
            let cause = format!("a worker of job {} is listed twice", quoted(&booking.job.name));
            return Err(InputError::new("duplicate_name", cause, "list each worker once"));
        }
    }
    Ok(bookings)
}

/// Lowers `min_workers` to what a gang has left, which it may since its jobs end one by one.
pub(super) fn fit_minimums(rows: &mut [Job]) {
    let mut workers: HashMap<String, (u32, u32)> = HashMap::new();
    for row in rows.iter() {
        if let (Some(gang), Some(least)) = (&row.terms().gang, row.terms().min_workers) {
            let (present, fewest) = workers.entry(gang.clone()).or_insert((0, least));
            (*present, *fewest) = (present.saturating_add(row.workers), least.min(*fewest));
        }
    }
    for terms in rows.iter_mut().filter_map(|row| row.terms.as_deref_mut()) {
        if let Some((least, gang)) = terms.min_workers.as_mut().zip(terms.gang.as_ref()) {
            *least = workers[gang].0.min(workers[gang].1);
        }
    }
}

fn text_bytes(text: &str) -> usize {
    text.len() + TEXT_BYTES
}

fn labels_bytes(labels: &Labels) -> usize {
    labels.iter().map(|(key, value)| text_bytes(key) + text_bytes(value)).sum()
}

/// Roughly the memory of one worker's row.
pub(crate) fn job_bytes(job: &Job) -> usize {
    let terms = job.terms();
    let names = [&terms.gang, &terms.require_same, &terms.prefer_same, &terms.profile, &terms.group];
    let names_bytes: usize = names.iter().map(|name| name.as_deref().map_or(0, text_bytes)).sum();
    let models_bytes: usize = job.models.iter().map(|model| text_bytes(model)).sum();
    RECORD_BYTES
        + text_bytes(&job.name)
        + text_bytes(&terms.team)
        + names_bytes
        + models_bytes
        + labels_bytes(&job.selector)
        + labels_bytes(&terms.prefer)
        + terms.resources.keys().chain(terms.max_per.keys()).map(|name| text_bytes(name)).sum::<usize>()
}

pub(super) fn node_bytes(node: &Node) -> usize {
    let texts = node
        .devices
        .iter()
        .flat_map(|device| [Some(&device.model), device.uuid.as_ref()])
        .flatten()
        .chain(node.resources.keys());
    RECORD_BYTES + node.name.len() + labels_bytes(&node.labels) + texts.map(|text| text_bytes(text)).sum::<usize>()
}
