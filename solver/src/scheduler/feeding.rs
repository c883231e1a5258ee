//! Gives the jobs that a cycle has started the CPU that keeps their GPUs fed, as far as their users allow.
//!
//! The cycle has placed every job as it asked, so a raise takes only CPU that is left over and makes no one wait.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cycle::{Cycle, Jobs};
use crate::Result;
use crate::base::time::NEVER_MS;
use crate::constraints::reservation;
use crate::model::{Action, CpuGrant, Job};
use crate::state::cluster::Event;
use crate::state::gang::{Binding, GangId};
use crate::state::request::{Request, ShapeList};
use crate::state::speeds::FULL_RATE;

/// More CPU speeds a job up by at most this, which keeps rates within range.
const MAX_SPEED_UP: f64 = 1000.0;

/// A gang with a pipeline, and the positions of its starts among the cycle's events.
type Starts = (GangId, Vec<usize>);

impl Cycle<'_> {
    /// Gives a grant for each started job that has a pipeline, by job.
    pub(super) fn feed(&mut self, job: Jobs) -> Result<Vec<CpuGrant>> {
        let (mut grants, events) = (Vec::new(), self.state.events());
        let leaving =
            Vec::from_iter(events.iter().copied().enumerate().filter(|(_, event)| event.action != Action::Start));
        // A move or an eviction was planned around the places as they are, and so was a reservation.
        let (is_calm, first_events) = (self.state.reservations().is_empty() && leaving.is_empty(), events.len());
        let mut any_moved = false;
        for starts in self.starts_from(0, job) {
            any_moved |= is_calm && self.move_to_more_cpu(&starts, job);
            self.raise_in_place(&starts, &leaving, job, &mut grants);
        }
        if any_moved {
            // The room that a move has left may suit a job that waits.
            self.allocate(false)?;
            self.grow();
            for starts in self.starts_from(first_events, job) {
                self.raise_in_place(&starts, &leaving, job, &mut grants);
            }
        }
        grants.sort_by_key(|grant| grant.job);
        grants.dedup();
        Ok(grants)
    }

    /// The highest priority first.
    fn starts_from(&self, first_event: usize, job: Jobs) -> Vec<Starts> {
        let mut by_gang: BTreeMap<GangId, Option<Vec<usize>>> = BTreeMap::new();
        for (at, Event { action, binding, .. }) in self.state.events().iter().enumerate().skip(first_event) {
            let has_pipeline =
                || self.state.gang(binding.gang).members.iter().any(|own| job(own.job).pipeline().is_some());
            if *action == Action::Start && (self.state.gang(binding.gang).members.len() > 1 || has_pipeline()) {
                let starts = by_gang.entry(binding.gang).or_insert_with(|| has_pipeline().then(Vec::new));
                starts.iter_mut().for_each(|starts| starts.push(at));
            }
        }
        let mut starts = Vec::from_iter(by_gang.into_iter().filter_map(|(id, starts)| Some((id, starts?))));
        starts.sort_by_key(|starts| Reverse(self.state.gang(starts.0).terms.priority));
        starts
    }

    /// Places a gang again with all the CPU that it wants, if that is not to be had where it is, and is elsewhere.
    fn move_to_more_cpu(&mut self, (id, starts): &Starts, job: Jobs) -> bool {
        let (gang, old) =
            (self.state.gang(*id), Vec::from_iter(starts.iter().map(|&at| self.state.events()[at].binding)));
        let jobs = Vec::from_iter(old.iter().map(|binding| job(gang.member(binding.worker).job)));
        let mut lacking: BTreeMap<usize, i64> = BTreeMap::new();
        for (binding, job) in old.iter().zip(&jobs) {
            *lacking.entry(binding.place.node).or_default() += i64::from(wanted_milli(job) - job.cpu_milli);
        }
        let has_enough = lacking.iter().all(|(&node, &milli)| milli <= self.state.free().cpu_milli[node].into());
        if has_enough || old.len() != gang.bindings.len() || !gang.unbound.is_empty() {
            return false;
        }
        let speed = self.state.speed(gang.places());
        let shapes = ShapeList::from_iter(jobs.iter().map(|job| self.shape_with(job, wanted_milli(job))));
        let moved = self.atomically(|cycle| {
            while cycle.state.unbind_last(*id).is_some() {}
            let request = Request { shapes, ..cycle.state.request(*id, old.iter().map(|binding| binding.worker)) };
            let places = cycle.find(&request).filter(|places| cycle.state.speed(places.iter().copied()) >= speed)?;
            for (worker, &at) in starts.iter().enumerate() {
                cycle.state.note_gain(old[worker].place.node);
                cycle.amend(at, Binding::new(*id, old[worker].worker, request.shapes[worker], places[worker]));
            }
            Some(())
        });
        moved.is_some()
    }

    /// Changes what the start at this position books.
    fn amend(&mut self, at: usize, binding: Binding) {
        self.state.rebind(binding);
        self.state.events_mut()[at].binding = binding;
    }

    /// Raises each of a gang's jobs by as much as all its workers can have where they are.
    fn raise_in_place(
        &mut self,
        (id, starts): &Starts,
        leaving: &[(usize, Event)],
        job: Jobs,
        grants: &mut Vec<CpuGrant>,
    ) {
        let mut by_member: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        starts.iter().for_each(|&at| by_member.entry(self.state.events()[at].binding.worker.0).or_default().push(at));
        for (member, starts) in by_member {
            let number = self.state.gang(*id).members[member as usize].job;
            if job(number).pipeline().is_none() {
                continue;
            }
            let held_milli = self.cpu_of(&self.state.events()[starts[0]].binding);
            let cpu_milli = wanted_milli(job(number)).min(held_milli + self.spare_for_each(&starts, leaving));
            if cpu_milli > held_milli {
                let shape = self.shape_with(job(number), cpu_milli);
                starts
                    .iter()
                    .rev()
                    .for_each(|&at| self.amend(at, Binding { shape, ..self.state.events()[at].binding }));
            }
            grants.push(CpuGrant { job: number, cpu_milli });
        }
        let gang = self.state.gang(*id);
        let speed_ups =
            gang.bindings.iter().filter_map(|own| speed_up(job(gang.member(own.worker).job), self.cpu_of(own)));
        let fed_rate_milli = (FULL_RATE as f64 * speed_ups.reduce(f64::min).unwrap_or(1.0)) as i64;
        self.state.retime(*id, |status| status.fed_rate_milli = fed_rate_milli);
    }

    /// The CPU that each of these starts could take besides. What a later step frees is not yet free.
    fn spare_for_each(&self, starts: &[usize], leaving: &[(usize, Event)]) -> u32 {
        let mut workers: BTreeMap<usize, u32> = BTreeMap::new();
        starts.iter().for_each(|&at| *workers.entry(self.state.events()[at].binding.place.node).or_default() += 1);
        let later = &leaving[leaving.partition_point(|event| event.0 < starts[0])..];
        let spare = |(node, workers): (usize, u32)| {
            let is_reserved = reservation::at_risk(self.state, node, GangId::MAX, NEVER_MS).next().is_some();
            // A move's event does not say which node it leaves.
            let may_leave = |event: &&Event| event.action == Action::Move || event.binding.place.node == node;
            let freed = later.iter().map(|event| &event.1).filter(may_leave).map(|event| self.cpu_of(&event.binding));
            let free_milli = if is_reserved { 0 } else { self.state.free().cpu_milli[node].max(0) as u32 };
            freed.fold(free_milli, u32::saturating_sub) / workers
        };
        workers.into_iter().map(spare).min().unwrap_or(0)
    }

    fn shape_with(&mut self, job: &Job, cpu_milli: u32) -> u32 {
        self.state.shape_of(&Job { cpu_milli, ..job.clone() })
    }

    fn cpu_of(&self, binding: &Binding) -> u32 {
        self.state.shapes.get(binding.shape).cpu_milli as u32
    }
}

/// What a job can use and its user allows, and no less than it asked for.
fn wanted_milli(job: &Job) -> u32 {
    let starving = job.pipeline().filter(|pipeline| pipeline.idle_share(job.cpu_milli) > 0.0);
    let wanted = starving.zip(job.terms().max_cpu_milli).map(|(pipeline, most)| pipeline.useful_cpu_milli().min(most));
    wanted.unwrap_or(0).max(job.cpu_milli)
}

/// A job's duration is that with the CPU that it asked for.
fn speed_up(job: &Job, cpu_milli: u32) -> Option<f64> {
    let pipeline = job.pipeline().filter(|_| job.cpu_milli > 0)?;
    Some((pipeline.iteration_ns(job.cpu_milli) / pipeline.iteration_ns(cpu_milli)).min(MAX_SPEED_UP))
}
