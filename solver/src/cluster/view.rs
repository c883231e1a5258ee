//! A cluster at one moment.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::booking::fit_minimums;
use super::past_use::{self, PastUse};
use super::{Booking, Settings};
use crate::model::Rules;
use crate::model::{Job, Node, Problem, quoted};
use crate::{InputError, Result};

/// Cheap to take. Whoever needs it as a problem pays for that, once.
pub struct View {
    pub nodes: Vec<Arc<Node>>,
    /// With their numbers, in the order in which they were placed.
    pub jobs: Vec<(u64, Arc<Booking>)>,
    pub settings: Arc<Settings>,
    pub(super) past_use: Vec<Arc<PastUse>>,
    problem: OnceLock<Result<Arc<Problem>, InputError>>,
}

impl View {
    pub(super) fn new(
        nodes: Vec<Arc<Node>>,
        jobs: Vec<(u64, Arc<Booking>)>,
        settings: Arc<Settings>,
        past_use: Vec<Arc<PastUse>>,
    ) -> Self {
        Self { nodes, jobs, settings, past_use, problem: OnceLock::new() }
    }

    /// Its rules, with its teams' past use at this time.
    pub(crate) fn rules(&self, now_ms: i64) -> Rules {
        past_use::in_rules(&self.past_use, &self.settings.options.rules, now_ms)
    }

    /// The nodes, and a running job for each seat in order.
    pub fn problem(&self) -> Result<Arc<Problem>> {
        let build = || self.with(Vec::new()).map(Arc::new);
        Ok(self.problem.get_or_init(build).clone()?)
    }

    /// The same with these jobs after them.
    pub(crate) fn with(&self, waiting: Vec<Job>) -> Result<Problem, InputError> {
        problem(self.nodes.iter().map(|node| Node::clone(node)).collect(), self.bookings(), waiting)
    }

    pub(crate) fn bookings(&self) -> impl Iterator<Item = &Booking> + Clone {
        self.jobs.iter().map(|job| &*job.1)
    }

    /// The problem of a cluster that has gained or changed some nodes, and lost some nodes and jobs.
    ///
    /// A job that had a worker on a lost node waits again.
    pub fn changed(&self, put: Vec<Node>, remove: &[String], release: &[String], jobs: Vec<Job>) -> Result<Problem> {
        let absent =
            |names: &'_ [String], present: HashSet<&String>| names.iter().find(|name| !present.contains(name)).cloned();
        if let Some(name) = absent(remove, self.nodes.iter().map(|node| &node.name).collect()) {
            return Err(not_there("node", &name).into());
        }
        if let Some(name) = absent(release, self.bookings().map(|booking| &booking.job.name).collect()) {
            return Err(not_there("job", &name).into());
        }
        let (remove, release): (HashSet<&String>, HashSet<&String>) =
            (remove.iter().collect(), release.iter().collect());
        let mut nodes = self.merged(put);
        nodes.retain(|node| !remove.contains(&node.name));
        let kept = self.bookings().filter(|booking| !release.contains(&booking.job.name));
        let is_displaced = |booking: &&Booking| booking.seats.iter().any(|seat| remove.contains(&seat.place.node));
        let waits_again = |booking: &Booking| {
            let mut job = booking.job.clone();
            job.terms_mut().start_ms = None;
            job
        };
        let waiting = kept.clone().filter(is_displaced).map(waits_again).chain(jobs).collect();
        Ok(problem(nodes, kept.filter(|booking| !is_displaced(booking)), waiting)?)
    }

    /// The nodes, with these in place of those of their names, or else after them.
    pub(super) fn merged(&self, put: Vec<Node>) -> Vec<Node> {
        let positions: HashMap<&String, usize> = self.nodes.iter().map(|node| &node.name).zip(0..).collect();
        let mut nodes: Vec<Node> = self.nodes.iter().map(|node| Node::clone(node)).collect();
        for node in put {
            match positions.get(&node.name) {
                Some(&position) => nodes[position] = node,
                None => nodes.push(node),
            }
        }
        nodes
    }
}

fn problem<'a>(
    nodes: Vec<Node>,
    running: impl Iterator<Item = &'a Booking>,
    waiting: Vec<Job>,
) -> Result<Problem, InputError> {
    let mut jobs: Vec<Job> = running.flat_map(Booking::rows).chain(waiting).collect();
    fit_minimums(&mut jobs);
    Problem::checked(nodes, jobs).map_err(|fault| fault.error)
}

fn not_there(kind: &str, name: &str) -> InputError {
    InputError::new("invalid_value", format!("the cluster has no {kind} {}", quoted(name)), "check the name")
}
