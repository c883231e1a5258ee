//! The event loop.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::estimates::Estimates;
use super::monitor::Monitor;
use super::progress::Progress;
use super::retuning::Retuning;
use super::{JobRecord, Options, Stretch};
use crate::Result;
use crate::engine::rules::Choice;
use crate::model::{Action, CpuGrant, Job, Placement};
use crate::predict::PastJob;
use crate::schedule::unit::Worker;
use crate::schedule::{Choosers, Event, Judge, Scheduler};

/// A job, or the jobs of one gang, which come with the last of them and end with the longest.
pub(super) struct Arrival<'a> {
    pub jobs: Vec<(usize, &'a Job)>,
    pub submit_ms: i64,
    pub duration_ms: i64,
    /// The job that stands for them all before the predictor.
    pub past: &'a PastJob,
}

/// A unit of the scheduler, as it really is.
struct Live<'a> {
    arrival: &'a Arrival<'a>,
    progress: Progress,
    /// Each seated worker's place, and since when.
    places: FxHashMap<Worker, (i64, Choice)>,
    record: JobRecord,
    waiting_since_ms: Option<i64>,
}

pub(super) struct Run<'a> {
    options: &'a Options,
    choosers: &'a Choosers<'a>,
    scheduler: Scheduler<'a>,
    /// A second scheduler, which never starts anything: what it refuses could never run.
    idle: (Scheduler<'a>, Judge<'a>),
    pub estimates: Estimates,
    pub retuning: Retuning<'a>,
    live: Vec<Live<'a>>,
    ends: BTreeSet<(i64, usize)>,
    /// When each unit's estimate is next looked at.
    reviews: BinaryHeap<Reverse<(i64, usize)>>,
    /// The workers submitted so far, by shape.
    seen: FxHashMap<u32, u32>,
    pub monitor: Monitor,
    pub records: Vec<Option<JobRecord>>,
    pub stretches: Vec<Stretch>,
    pub cpu_grants: Vec<(i64, CpuGrant)>,
    pub moves: usize,
    pub ended_jobs: usize,
}

impl<'a> Run<'a> {
    pub fn new(
        options: &'a Options,
        choosers: &'a Choosers<'a>,
        schedulers: [Scheduler<'a>; 2],
        monitor: Monitor,
        retuning: Retuning<'a>,
        jobs: usize,
    ) -> Self {
        let [scheduler, idle] = schedulers;
        Self {
            options,
            choosers,
            estimates: Estimates::new(options, scheduler.uses_run_times()),
            retuning,
            scheduler,
            idle: (idle, Judge::default()),
            live: Vec::new(),
            ends: BTreeSet::new(),
            reviews: BinaryHeap::new(),
            seen: FxHashMap::default(),
            monitor,
            records: vec![None; jobs],
            stretches: Vec::new(),
            cpu_grants: Vec::new(),
            moves: 0,
            ended_jobs: 0,
        }
    }

    /// The time of the next event other than an arrival.
    pub fn next_ms(&self) -> Option<i64> {
        let end_ms = self.ends.first()?.0;
        Some(self.scheduler.next_change_ms().map_or(end_ms, |change_ms| change_ms.min(end_ms)))
    }

    /// Moves to a time, ends what ends then, takes these arrivals, and decides.
    pub fn advance(&mut self, now_ms: i64, arrivals: &'a [Arrival<'a>], trace: &'a [PastJob]) -> Result<()> {
        self.monitor.pass_to(now_ms, &self.scheduler, &self.seen);
        self.scheduler.now_ms = now_ms;
        while let Some(&(_, id)) = self.ends.first().filter(|end| end.0 <= now_ms) {
            self.ends.pop_first();
            self.end(id)?;
        }
        let is_retuned = self.retuning.advance(now_ms, self.scheduler.waiting() > 0)?;
        let known = self.live.len();
        arrivals.iter().try_for_each(|arrival| self.submit(arrival, trace))?;
        if is_retuned || known.checked_ilog2() != self.live.len().checked_ilog2() {
            self.scheduler.learn(
                self.choosers,
                self.seen.iter().map(|(&shape, &workers)| (shape, workers)),
                self.retuning.parameters.as_ref(),
            );
        }
        while let Some(&Reverse((_, id))) = self.reviews.peek().filter(|review| review.0.0 <= now_ms) {
            self.reviews.pop();
            self.review(id)?;
        }
        // A job that was evicted may find room elsewhere, or an equal of its own to evict.
        if self.round(trace)? {
            self.round(trace)?;
        }
        Ok(())
    }

    /// Says whether anything was evicted.
    fn round(&mut self, trace: &[PastJob]) -> Result<bool> {
        self.scheduler.decide()?;
        if let Some(id) = self.options.defragment.then(|| self.scheduler.longest_waiting()).flatten() {
            self.scheduler.start_by_moving(id);
        }
        let grants = self.scheduler.feed(&|job| &trace[job].submission.job)?;
        self.cpu_grants.extend(grants.into_iter().map(|grant| (self.scheduler.now_ms, grant)));
        let mut events = self.scheduler.carry_out();
        events.sort_by_key(|event| event.unit);
        events.chunk_by(|a, b| a.unit == b.unit).try_for_each(|own| self.apply(own))?;
        std::mem::take(&mut self.scheduler.repaced).into_iter().for_each(|id| self.repace(id));
        Ok(events.iter().any(|event| event.action == Action::Evict))
    }

    fn submit(&mut self, arrival: &'a Arrival<'a>, trace: &'a [PastJob]) -> Result<()> {
        let mut record = JobRecord {
            submit_ms: arrival.submit_ms,
            start_ms: None,
            end_ms: None,
            wait_ms: 0,
            evictions: 0,
            never: None,
        };
        let (idle, judge) = &mut self.idle;
        let on_idle = idle.add(&arrival.jobs, arrival.submit_ms, None);
        record.never =
            judge.why(idle, on_idle, 0, &|job| &trace[job].submission.job).map(|reason| reason.message.clone());
        idle.units.pop();
        if record.never.is_some() {
            self.close(arrival, record);
            return Ok(());
        }
        let id = self.scheduler.add(&arrival.jobs, arrival.submit_ms, None);
        for (member, (_, job)) in self.scheduler.units[id].members.iter().zip(&arrival.jobs) {
            *self.seen.entry(member.shape).or_default() += job.workers;
        }
        let progress = Progress::new(arrival.duration_ms);
        self.live.push(Live {
            arrival,
            progress,
            places: FxHashMap::default(),
            record,
            waiting_since_ms: Some(arrival.submit_ms),
        });
        self.review(id)?;
        self.scheduler.enqueue(id);
        Ok(())
    }

    /// Tells the scheduler what is now expected of a unit, and sets when to ask again.
    fn review(&mut self, id: usize) -> Result<()> {
        let now_ms = self.scheduler.now_ms;
        if self.live[id].record.end_ms.is_none() {
            self.estimate(id)?;
            let age_ms = now_ms - self.live[id].arrival.submit_ms;
            self.reviews
                .extend(self.estimates.review_after_ms(age_ms).map(|after_ms| Reverse((now_ms + after_ms, id))));
        }
        Ok(())
    }

    fn estimate(&mut self, id: usize) -> Result<()> {
        let (live, now_ms) = (&self.live[id], self.scheduler.now_ms);
        let work_ms = self.estimates.work_left_ms(live.arrival, live.progress.done_ms(now_ms), now_ms)?;
        self.scheduler.expect(id, work_ms);
        Ok(())
    }

    /// Carries out what a round did to one unit.
    fn apply(&mut self, events: &[Event]) -> Result<()> {
        let (id, now_ms) = (events[0].unit, self.scheduler.now_ms);
        for event in events {
            self.leave(id, event.seat.worker);
            if event.action != Action::Evict {
                self.live[id].places.insert(event.seat.worker, (now_ms, event.seat.place));
            }
        }
        let count = |action: Action| events.iter().filter(|event| event.action == action).count();
        let live = &mut self.live[id];
        self.moves += count(Action::Move);
        live.record.evictions += u32::from(count(Action::Evict) > 0);
        let is_interrupted = count(Action::Start) < events.len();
        live.progress.end_ms().into_iter().for_each(|end_ms| _ = self.ends.remove(&(end_ms, id)));
        live.progress.change(now_ms, self.scheduler.units[id].rate_milli, is_interrupted, &self.options.rules);
        self.ends.extend(live.progress.end_ms().map(|end_ms| (end_ms, id)));
        if live.places.is_empty() {
            live.waiting_since_ms = Some(now_ms);
        } else if let Some(since_ms) = live.waiting_since_ms.take() {
            live.record.wait_ms += now_ms - since_ms;
            if live.record.start_ms.is_none() {
                self.retuning.started(&live.arrival.jobs, now_ms, self.scheduler.units[id].work_ms);
            }
            live.record.start_ms.get_or_insert(now_ms);
        }
        self.estimate(id)
    }

    /// Follows a change of a unit's neighbours.
    fn repace(&mut self, id: usize) {
        let progress = &mut self.live[id].progress;
        if progress.end_ms().is_some_and(|end_ms| self.ends.remove(&(end_ms, id))) {
            progress.pace(self.scheduler.now_ms, self.scheduler.units[id].rate_milli, &self.options.rules);
            self.ends.extend(progress.end_ms().map(|end_ms| (end_ms, id)));
        }
    }

    /// Ends a worker's stretch, if it has one.
    fn leave(&mut self, id: usize, worker: Worker) {
        let (live, fleet) = (&mut self.live[id], self.scheduler.fleet());
        if let Some((start_ms, Choice { node, gpus })) = live.places.remove(&worker) {
            let placement = Placement { node: fleet.input_index[node], gpu_indices: fleet.gpu_indices(node, gpus) };
            let job = live.arrival.jobs[worker.0 as usize].0;
            self.stretches.push(Stretch { job, worker: worker.1, start_ms, end_ms: self.scheduler.now_ms, placement });
        }
    }

    fn end(&mut self, id: usize) -> Result<()> {
        let now_ms = self.scheduler.now_ms;
        let mut workers: Vec<Worker> = self.live[id].places.keys().copied().collect();
        workers.sort_unstable();
        workers.into_iter().for_each(|worker| self.leave(id, worker));
        self.scheduler.finish(id);
        let live = &mut self.live[id];
        (live.record.end_ms, live.places) = (Some(now_ms), FxHashMap::default());
        let (arrival, record) = (live.arrival, live.record.clone());
        self.close(arrival, record);
        self.retuning.ended(&arrival.jobs, now_ms, arrival.duration_ms);
        self.estimates.record(arrival, now_ms)
    }

    fn close(&mut self, arrival: &Arrival, record: JobRecord) {
        arrival.jobs.iter().for_each(|&(job, _)| self.records[job] = Some(record.clone()));
        self.ended_jobs += arrival.jobs.len();
    }

    /// Gives up on whatever still waits when nothing runs and nothing is to come.
    pub fn abandon_the_rest(&mut self) {
        for live in std::mem::take(&mut self.live).into_iter().filter(|live| live.record.end_ms.is_none()) {
            let never = Some("the policy found no place for it, even on the idle cluster".into());
            self.close(live.arrival, JobRecord { never, ..live.record });
        }
    }
}
