//! One problem, compiled: what the kernels and a new scheduler start from.

use std::sync::Arc;

use super::capacity::FreeCapacity;
use super::figures;
use super::fleet::{Fleet, ScanOrder};
use super::gpu_tenants::GpuTenants;
use super::shapes::{Shape, Shapes};
use crate::model::{Job, Problem, Rules, TeamTree};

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

    /// Makes the capacity and the waiting jobs' shapes keep every rule that kernels know nothing of.
    pub fn heed(&mut self, rules: &Rules) {
        let Self { fleet, free, shapes, running, waiting, .. } = self;
        let (jobs, teams) = (|| running.iter().chain(&*waiting).map(|entry| entry.job), TeamTree::new(&rules.teams));
        if jobs().any(|job| job.terms().max_slowdown_milli.is_some()) {
            free.gpu_tenants = Some(GpuTenants::new(fleet, &rules.profiles));
        }
        free.track_gangs(fleet, jobs());
        for (node, job) in (0..fleet.len()).flat_map(|node| fleet.running_on(node).map(move |job| (node, job))) {
            let (demand, gpus) = (free.demand_of(fleet, (rules, &teams), job), fleet.gpus_of(node, job));
            free.count_tenant(fleet, node, gpus, &demand, true);
            free.count_peer(fleet, node, gpus, &demand, true);
        }
        let has_tenants = free.gpu_tenants.is_some();
        for Entry { job, shape, .. } in waiting.iter_mut().filter(|entry| has_tenants || entry.job.terms.is_some()) {
            *shape = shapes.id(job.cpu_milli, job.memory_mib, free.demand_of(fleet, (rules, &teams), job));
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
