//! The event loop.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::estimates::{Arrival, Estimates};
use super::monitor::Monitor;
use super::progress::Progress;
use super::retuning::Retuning;
use super::{JobRecord, Options, Stretch};
use crate::Result;
use crate::base::deadline::Deadline;
use crate::model::ReasonCode;
use crate::model::{Action, CpuGrant};
use crate::predict::PastJob;
use crate::scheduler::Scheduler;
use crate::scheduler::reasons::Explainer;
use crate::state::cluster::{ClusterState, Event};
use crate::state::fleet::Choice;
use crate::state::gang::{GangId, Worker};

/// A gang of the scheduler, as it really is.
struct Tracked<'a> {
    arrival: &'a Arrival<'a>,
    progress: Progress,
    /// Each bound worker's place, and since when.
    places: FxHashMap<Worker, (i64, Choice)>,
    record: JobRecord,
    waiting_since_ms: Option<i64>,
}

pub(super) struct Run<'a> {
    options: &'a Options,
    scheduler: Scheduler,
    /// A second scheduler, which never starts anything: what it refuses could never run.
    idle: (Scheduler, Explainer),
    pub estimates: Estimates,
    pub retuning: Retuning<'a>,
    gangs: Vec<Tracked<'a>>,
    ends: BTreeSet<(i64, GangId)>,
    /// When each gang's estimate is next looked at.
    reviews: BinaryHeap<Reverse<(i64, GangId)>>,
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
        mut scheduler: Scheduler,
        monitor: Monitor,
        retuning: Retuning<'a>,
        jobs: usize,
    ) -> Self {
        scheduler.scoring.use_parameters(retuning.parameters.clone().map(Arc::new));
        let ClusterState { fleet, rules, .. } = &scheduler.state;
        Self {
            options,
            estimates: Estimates::new(options, scheduler.uses_run_times()),
            idle: (
                Scheduler::for_questions(fleet.clone(), scheduler.state.free().clone(), rules.clone()),
                Explainer::default(),
            ),
            retuning,
            scheduler,
            gangs: Vec::new(),
            ends: BTreeSet::new(),
            reviews: BinaryHeap::new(),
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
        self.monitor.pass_to(now_ms, &self.scheduler);
        self.scheduler.state.now_ms = now_ms;
        while let Some(&(_, id)) = self.ends.first().filter(|end| end.0 <= now_ms) {
            self.ends.pop_first();
            self.end(id)?;
        }
        if self.retuning.advance(now_ms, self.scheduler.state.queue().len() > 0)? {
            self.scheduler.scoring.use_parameters(self.retuning.parameters.clone().map(Arc::new));
        }
        arrivals.iter().try_for_each(|arrival| self.submit(arrival, trace))?;
        self.scheduler.scoring.learn(&mut self.scheduler.state, &[]);
        while let Some(&Reverse((_, id))) = self.reviews.peek().filter(|review| review.0.0 <= now_ms) {
            self.reviews.pop();
            self.review(id)?;
        }
        // A job that was evicted may find room elsewhere, or an equal of its own to evict.
        if self.cycle(trace)? {
            self.cycle(trace)?;
        }
        Ok(())
    }

    /// Says whether anything was evicted.
    fn cycle(&mut self, trace: &[PastJob]) -> Result<bool> {
        let effects = self.scheduler.cycle(Deadline::default()).run(&|job| &trace[job].submission.job)?;
        self.cpu_grants.extend(effects.cpu_grants.into_iter().map(|grant| (self.scheduler.state.now_ms, grant)));
        let mut events = self.scheduler.state.carry_out();
        events.sort_by_key(|event| event.binding.gang);
        events.chunk_by(|a, b| a.binding.gang == b.binding.gang).try_for_each(|own| self.apply(own))?;
        std::mem::take(&mut self.scheduler.state.repaced).into_iter().for_each(|id| self.repace(id));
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
        let (idle, explainer) = &mut self.idle;
        let on_idle = idle.state.add_as(&arrival.jobs, arrival.submit_ms, None);
        let never = explainer.why(&mut idle.cycle(Deadline::default()), on_idle, 0, &|job| &trace[job].submission.job);
        // A pod that must be beside others, or spread among them, may start once they have.
        let never = never
            .filter(|reason| reason.permanent || !matches!(reason.code, ReasonCode::Affinity | ReasonCode::Spread));
        record.never = never.map(|reason| reason.message.clone());
        idle.state.remove(on_idle);
        if record.never.is_some() {
            // It is a part of the workload all the same, as in a batch.
            let Scheduler { state, scoring, .. } = &mut self.scheduler;
            scoring.observe(arrival.jobs.iter().map(|(_, job)| (state.shape_of(job), job.workers)));
            self.close(arrival, record);
            return Ok(());
        }
        let id = self.scheduler.state.add_as(&arrival.jobs, arrival.submit_ms, None);
        self.scheduler.observe_waiting(id);
        let progress = Progress::new(arrival.duration_ms);
        self.gangs.push(Tracked {
            arrival,
            progress,
            places: FxHashMap::default(),
            record,
            waiting_since_ms: Some(arrival.submit_ms),
        });
        self.review(id)?;
        self.scheduler.submit(&[id]);
        Ok(())
    }

    /// Tells the scheduler what is now expected of a gang, and sets when to ask again.
    fn review(&mut self, id: GangId) -> Result<()> {
        let now_ms = self.scheduler.state.now_ms;
        if self.gangs[id.index()].record.end_ms.is_none() {
            self.estimate(id)?;
            let age_ms = now_ms - self.gangs[id.index()].arrival.submit_ms;
            self.reviews
                .extend(self.estimates.review_after_ms(age_ms).map(|after_ms| Reverse((now_ms + after_ms, id))));
        }
        Ok(())
    }

    fn estimate(&mut self, id: GangId) -> Result<()> {
        let (gang, now_ms) = (&self.gangs[id.index()], self.scheduler.state.now_ms);
        let work_ms = self.estimates.work_left_ms(gang.arrival, gang.progress.done_ms(now_ms), now_ms)?;
        self.scheduler.state.expect(id, work_ms);
        Ok(())
    }

    /// Carries out what a cycle did to one gang.
    fn apply(&mut self, events: &[Event]) -> Result<()> {
        let (id, now_ms) = (events[0].binding.gang, self.scheduler.state.now_ms);
        for event in events {
            self.leave(id, event.binding.worker);
            if event.action != Action::Evict {
                self.gangs[id.index()].places.insert(event.binding.worker, (now_ms, event.binding.place));
            }
        }
        let count = |action: Action| events.iter().filter(|event| event.action == action).count();
        let gang = &mut self.gangs[id.index()];
        self.moves += count(Action::Move);
        gang.record.evictions += u32::from(count(Action::Evict) > 0);
        let is_interrupted = count(Action::Start) < events.len();
        gang.progress.end_ms().into_iter().for_each(|end_ms| _ = self.ends.remove(&(end_ms, id)));
        gang.progress.change(
            now_ms,
            self.scheduler.state.gang(id).status.rate_milli,
            is_interrupted,
            &self.options.rules,
        );
        self.ends.extend(gang.progress.end_ms().map(|end_ms| (end_ms, id)));
        if gang.places.is_empty() {
            gang.waiting_since_ms = Some(now_ms);
        } else if let Some(since_ms) = gang.waiting_since_ms.take() {
            gang.record.wait_ms += now_ms - since_ms;
            if gang.record.start_ms.is_none() {
                self.retuning.started(&gang.arrival.jobs, now_ms, self.scheduler.state.gang(id).status.work_ms);
            }
            gang.record.start_ms.get_or_insert(now_ms);
        }
        self.estimate(id)
    }

    /// Follows a change of a gang's neighbours.
    fn repace(&mut self, id: GangId) {
        let progress = &mut self.gangs[id.index()].progress;
        if progress.end_ms().is_some_and(|end_ms| self.ends.remove(&(end_ms, id))) {
            progress.pace(
                self.scheduler.state.now_ms,
                self.scheduler.state.gang(id).status.rate_milli,
                &self.options.rules,
            );
            self.ends.extend(progress.end_ms().map(|end_ms| (end_ms, id)));
        }
    }

    /// Ends a worker's stretch, if it has one.
    fn leave(&mut self, id: GangId, worker: Worker) {
        let (gang, fleet) = (&mut self.gangs[id.index()], &self.scheduler.state.fleet);
        if let Some((start_ms, place)) = gang.places.remove(&worker) {
            let placement = fleet.placement(place);
            let job = gang.arrival.jobs[worker.0 as usize].0;
            self.stretches.push(Stretch {
                job,
                worker: worker.1,
                start_ms,
                end_ms: self.scheduler.state.now_ms,
                placement,
            });
        }
    }

    fn end(&mut self, id: GangId) -> Result<()> {
        let now_ms = self.scheduler.state.now_ms;
        let mut workers: Vec<Worker> = self.gangs[id.index()].places.keys().copied().collect();
        workers.sort_unstable();
        workers.into_iter().for_each(|worker| self.leave(id, worker));
        self.scheduler.state.finish(id);
        let gang = &mut self.gangs[id.index()];
        (gang.record.end_ms, gang.places) = (Some(now_ms), FxHashMap::default());
        let (arrival, record) = (gang.arrival, gang.record.clone());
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
        for gang in std::mem::take(&mut self.gangs).into_iter().filter(|gang| gang.record.end_ms.is_none()) {
            let never = Some("the policy found no place for it, even on the idle cluster".into());
            self.close(gang.arrival, JobRecord { never, ..gang.record });
        }
    }
}
