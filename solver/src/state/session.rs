//! One problem, compiled: what the kernels and a new scheduler start from.

use std::sync::Arc;

use super::capacity::FreeCapacity;
use super::figures;
use super::fleet::{Fleet, ScanOrder};
use super::gpu_tenants::GpuTenants;
use super::shapes::{Demand, Shape, Shapes};
use crate::model::{Job, Problem, Profiles};

/// A job and its shape.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub job: &'a Job,
    pub shape: u32,
    pub workers: u32,
}

pub(crate) struct Session<'a> {
    pub fleet: Arc<Fleet>,
    /// What the running jobs leave.
    pub free: FreeCapacity,
    pub shapes: Shapes,
    pub history: Vec<Entry<'a>>,
    pub running: Vec<Entry<'a>>,
    pub waiting: Vec<Entry<'a>>,
}

impl<'a> Session<'a> {
    pub fn new(problem: &'a Problem, history: &'a [Job], order: ScanOrder) -> Self {
        let (fleet, mut shapes) = (Arc::new(Fleet::new(problem, order)), Shapes::default());
        let mut intern = shapes.interner(&fleet, problem.jobs().len());
        let mut entry = move |job: &'a Job| Entry { job, shape: intern(job), workers: job.workers };
        let history = history.iter().map(&mut entry).collect();
        let running: Vec<Entry> = problem.jobs().iter().filter(|job| job.running.is_some()).map(&mut entry).collect();
        let mut waiting = Vec::with_capacity(problem.jobs().len() - running.len());
        waiting.extend(problem.jobs().iter().filter(|job| job.running.is_none()).map(entry));
        Self { free: FreeCapacity::new(&fleet), fleet, shapes, history, running, waiting }
    }

    /// Makes the capacity and the waiting jobs' shapes keep the bounds on slowdown, if any job has one.
    pub fn heed_bounds(&mut self, profiles: &Profiles) {
        if self.running.iter().chain(&self.waiting).all(|entry| entry.job.terms().max_slowdown_milli.is_none()) {
            return;
        }
        let (fleet, nobody) = (&self.fleet, GpuTenants::new(&self.fleet, profiles));
        self.free.gpu_tenants = Some(nobody.clone());
        for node in 0..fleet.len() {
            for job in fleet.running_on(node) {
                let demand = Demand { guest: nobody.guest_for(profiles, job), ..Demand::new(fleet, job) };
                self.free.count_tenant(fleet, node, fleet.gpus_of(node, job), &demand, true);
            }
        }
        for entry in &mut self.waiting {
            entry.shape = self.shapes.intern_as(fleet, entry.job, nobody.guest_for(profiles, entry.job));
        }
    }

    /// The shapes of these jobs, each with its number of workers.
    pub fn tally<'e>(&self, entries: impl IntoIterator<Item = &'e Entry<'e>>) -> Vec<(Shape<'_>, u64)> {
        self.shapes.tally(entries.into_iter().map(|entry| (entry.shape, entry.workers)))
    }

    /// The same for the history, the running jobs and these.
    pub fn known(&self, seen: &[Entry]) -> Vec<(Shape<'_>, u64)> {
        self.tally(self.history.iter().chain(&self.running).chain(seen))
    }

    /// What the caller should know of the cluster.
    pub fn warnings(&self) -> Vec<String> {
        figures::overcommit_warnings(&self.fleet, &self.free)
    }
}
