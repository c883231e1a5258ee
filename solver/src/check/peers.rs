//! Who runs beside whom: `max_per`, affinity, anti-affinity, spread and host ports.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::{Job, Node, PeerRule, PeerTest, Problem, Spacing};

/// The workers of each group that any rule counts, in each domain.
#[derive(Clone)]
pub(super) struct Census<'a> {
    nodes: &'a [Node],
    /// The ways in which each group is counted.
    spacings: Arc<HashMap<Arc<str>, Vec<Spacing>>>,
    tallies: HashMap<Spacing, HashMap<&'a str, Tally>>,
}

#[derive(Clone, Default)]
struct Tally {
    workers: i64,
    /// Those of the workers that run in the domain.
    bounds: Vec<u32>,
}

fn groups(job: &Job) -> Vec<Arc<str>> {
    let imported = job.terms().imported.iter().flat_map(|imported| &imported.groups);
    imported.cloned().chain([job.own_group()]).collect()
}

fn domain<'n>(node: &'n Node, spacing: &Spacing) -> Option<&'n str> {
    let is_in_scope = spacing.scope.as_deref().is_none_or(|(key, value)| node.marks().any(|mark| mark == (key, value)));
    spacing
        .key
        .as_deref()
        .map_or(Some(&node.name), |key| node.labels.get(key))
        .filter(|_| is_in_scope)
        .map(String::as_str)
}

/// Whether a job has a rule that another's start can come to meet.
pub(super) fn awaits_others(job: &Job) -> bool {
    job.peer_rules().any(|rule| !matches!(rule.test, PeerTest::AtMost { .. }))
}

impl<'a> Census<'a> {
    /// With the jobs that run; `None` if no job has a rule.
    pub fn of(problem: &'a Problem) -> Option<Self> {
        let mut spacings: HashMap<Arc<str>, Vec<Spacing>> = HashMap::new();
        for PeerRule { spacing, .. } in problem.jobs().iter().flat_map(Job::peer_rules) {
            let known = spacings.entry(spacing.group.clone()).or_default();
            known.extend((!known.contains(&spacing)).then_some(spacing));
        }
        let spacings = Some(Arc::new(spacings)).filter(|spacings| !spacings.is_empty())?;
        let mut census = Self { nodes: problem.nodes(), spacings, tallies: HashMap::new() };
        let positions: HashMap<&String, usize> = problem.nodes().iter().map(|node| &node.name).zip(0..).collect();
        for job in problem.jobs() {
            job.running.iter().for_each(|running| census.count(job, positions[&running.node], 1));
        }
        Some(census)
    }

    /// With no jobs.
    pub fn idle(&self) -> Self {
        Self { nodes: self.nodes, spacings: self.spacings.clone(), tallies: HashMap::new() }
    }

    fn counting(&self, job: &Job) -> Vec<Spacing> {
        groups(job).iter().filter_map(|group| self.spacings.get(group)).flatten().cloned().collect()
    }

    /// Whether any rule is a job's own, or counts it.
    pub fn concerns(&self, job: &Job) -> bool {
        job.peer_rules().next().is_some() || !self.counting(job).is_empty()
    }

    /// Counts one worker in (1) or out (-1).
    pub fn count(&mut self, job: &Job, node: usize, sign: i64) {
        for spacing in self.counting(job) {
            self.tally(spacing, node).into_iter().for_each(|tally| tally.workers += sign);
        }
        for PeerRule { spacing, test } in job.peer_rules() {
            let (PeerTest::AtMost { workers, .. }, Some(Tally { bounds, .. })) = (test, self.tally(spacing, node))
            else {
                continue;
            };
            match bounds.iter().position(|&bound| bound == workers).filter(|_| sign < 0) {
                Some(at) => _ = bounds.swap_remove(at),
                None => bounds.push(workers),
            }
        }
    }

    fn tally(&mut self, spacing: Spacing, node: usize) -> Option<&mut Tally> {
        let domain = domain(&self.nodes[node], &spacing)?;
        Some(self.tallies.entry(spacing).or_default().entry(domain).or_default())
    }

    fn workers(&self, spacing: &Spacing, domain: &str) -> i64 {
        self.tallies.get(spacing).and_then(|tallies| tallies.get(domain)).map_or(0, |tally| tally.workers)
    }

    /// The bound, its own or another's, that one more worker on a node would break.
    pub fn broken_bound(&self, job: &Job, node: usize) -> Option<String> {
        let (node, counting) = (&self.nodes[node], self.counting(job));
        let own = job.peer_rules().filter_map(|rule| match rule.test {
            PeerTest::AtMost { workers, .. } => Some((rule.spacing, workers)),
            _ => None,
        });
        let others = counting.iter().filter_map(|spacing| {
            let tally = self.tallies.get(spacing)?.get(domain(node, spacing)?)?;
            Some((spacing.clone(), *tally.bounds.iter().min()?))
        });
        own.chain(others).find_map(|(spacing, most)| {
            let (domain, group) = (domain(node, &spacing)?, &spacing.group);
            let workers = self.workers(&spacing, domain) + i64::from(counting.contains(&spacing));
            (workers > most.into()).then(|| format!("{domain} gets {workers} of {group}, where {most} are allowed"))
        })
    }

    /// The affinity or the spread that a worker would not meet by starting on a node now.
    pub fn unmet_rule(&self, job: &Job, node: usize) -> Option<String> {
        job.peer_rules().find_map(|PeerRule { spacing, test }| {
            let (itself, group) = (i64::from(groups(job).contains(&spacing.group)), &spacing.group);
            let around = domain(&self.nodes[node], &spacing).map(|domain| self.workers(&spacing, domain));
            match test {
                PeerTest::AtMost { .. } => None,
                PeerTest::Beside => {
                    let mut tallies = self.tallies.get(&spacing).into_iter().flat_map(HashMap::values);
                    let is_met = around
                        .is_some_and(|around| around > 0 || itself > 0 && tallies.all(|tally| tally.workers == 0));
                    (!is_met).then(|| format!("it is not beside {group}"))
                }
                PeerTest::Spread { max_skew, min_domains } => {
                    // The emptiest domain matters only where this one is not within the skew of none.
                    let fewest = || {
                        let domains = BTreeSet::from_iter(self.nodes.iter().filter_map(|node| domain(node, &spacing)));
                        let each = domains.iter().map(|domain| self.workers(&spacing, domain));
                        each.min().filter(|_| domains.len() >= min_domains as usize).unwrap_or(0)
                    };
                    let is_met = around.is_some_and(|around| {
                        around + itself <= max_skew.into() || around + itself - fewest() <= max_skew.into()
                    });
                    (!is_met).then(|| format!("it spreads {group} too unevenly"))
                }
            }
        })
    }
}
