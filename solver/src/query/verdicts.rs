//! Turns lists of candidates into answers. Whatever one worker's list cannot settle, the scheduler does.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidates::Lists;
use super::scoring::Batch;
use super::{Answer, Candidate, Options};
use crate::base::deadline::Deadline;
use crate::constraints::resources::Shortfalls;
use crate::scheduler::Scheduler;
use crate::scheduler::reasons::Explainer;
use crate::scoring::nearest::row::Hit;
use crate::scoring::nearest::scorer::micro_gpus;
use crate::scoring::nearest::space::Task;
use crate::state::capacity::FreeCapacity;
use crate::state::gang::GangId;
use crate::state::session::{Entry, Session};
use rustc_hash::FxHashMap;

pub(super) struct Verdicts<'a> {
    batch: &'a Batch<'a>,
    options: &'a Options,
    /// The jobs to answer, each as if no other waited but the rest of its gang.
    entries: &'a [Entry<'a>],
    shortfalls: Shortfalls,
    explainer: Explainer,
    has_topology: bool,
    /// By shape.
    preferred: FxHashMap<u32, Arc<[Candidate]>>,
    /// With each entry's gang and its position in that. Most queries need none.
    scheduler: Option<(Scheduler, Vec<(GangId, u32)>)>,
}

impl<'a> Verdicts<'a> {
    pub fn new(batch: &'a Batch<'a>, options: &'a Options, entries: &'a [Entry<'a>]) -> Self {
        Self {
            batch,
            options,
            entries,
            shortfalls: Shortfalls::default(),
            explainer: Explainer::default(),
            preferred: FxHashMap::default(),
            has_topology: !options
                .rules()
                .levels(|key| batch.session.fleet.labels_with_key(key).next().is_some())
                .is_empty(),
            scheduler: None,
        }
    }

    /// For the entry at this position.
    pub fn answer(&mut self, at: usize, candidates: &mut Lists) -> Answer {
        let (Session { fleet, free, shapes, .. }, entry) = (self.batch.session, &self.entries[at]);
        let has_rules =
            entry.job.terms.as_ref().is_some_and(|terms| terms.gang.is_some() || terms.require_same.is_some());
        let (demand, is_one) = (shapes.get(entry.shape).demand, entry.workers == 1);
        let is_plain =
            !has_rules && self.options.teams.is_empty() && (is_one || demand.rules.is_none() && !self.has_topology);
        match candidates.take(entry.shape).map(|best| self.by_preference(entry.shape, best)) {
            Some(best) if is_plain && best.len() >= entry.workers as usize => Answer::Fits(best),
            None if is_plain
                && is_one
                && free.gpu_tenants.is_none()
                && demand.rules.is_none()
                && demand.resources.is_empty() =>
            {
                Answer::Unplaced(self.shortfalls.explain(fleet, free, entry.job, shapes.get(entry.shape), 0))
            }
            best => self.ask_the_scheduler(at, best.unwrap_or_default()),
        }
    }

    /// A shape's best nodes once its preferences count, which takes a look at every node.
    fn by_preference(&mut self, id: u32, nearest: Arc<[Candidate]>) -> Arc<[Candidate]> {
        let (Session { fleet, free, shapes, .. }, batch) = (self.batch.session, self.batch);
        let (shape, weight_milli) = (shapes.get(id), i64::from(self.options.preference_weight_milli));
        let Some((peers, rules)) = free.rules_of(shape.demand).filter(|own| !own.1.preferences.is_empty()) else {
            return nearest;
        };
        let rank = || {
            let (row, probe) = (batch.mapping.job_row(shape, Task::default()), peers.probe(fleet, rules));
            let cost = |hit: &Hit| {
                (
                    micro_gpus(hit.score) + weight_milli * i64::from(probe.missed_milli(fleet, hit.node as usize)),
                    hit.score,
                )
            };
            let fitting = (0..fleet.len()).filter(|&node| free.fits(fleet, node, shape));
            let mut hits =
                Vec::from_iter(fitting.map(|node| Hit { score: row.score(&batch.nodes[node]), node: node as u32 }));
            hits.sort_by_cached_key(cost);
            hits.iter().take(batch.k).filter_map(|hit| Candidate::new(fleet, free, shape, hit)).collect()
        };
        self.preferred.entry(id).or_insert_with(rank).clone()
    }

    fn ask_the_scheduler(&mut self, at: usize, best: Arc<[Candidate]>) -> Answer {
        let (Session { fleet, free, shapes, running, .. }, entries) = (self.batch.session, self.entries);
        let job = |number: usize| entries.get(number).unwrap_or_else(|| &running[number - entries.len()]).job;
        let (scheduler, members) = self.scheduler.get_or_insert_with(|| {
            let mut scheduler =
                Scheduler::for_questions(fleet.clone(), FreeCapacity::new(fleet), Arc::new(self.options.rules()));
            scheduler.policy.compacts = true;
            let mut members = vec![(GangId::MIN, 0); entries.len() + running.len()];
            for id in scheduler.state.load((0..members.len()).map(job)) {
                (0..)
                    .zip(&scheduler.state.gang(id).members)
                    .for_each(|(position, own)| members[own.job] = (id, position));
            }
            (scheduler, members)
        });
        let ((id, member), entry) = (members[at], &entries[at]);
        let mut cycle = scheduler.cycle(Deadline { at: None, is_cancelled: Some(self.batch.stop) });
        if let Some(reason) = self.explainer.why(&mut cycle, id, member, &job) {
            return Answer::Unplaced(reason);
        }
        let shape = shapes.get(entry.shape);
        let is_spanned = self.has_topology && (entry.workers > 1 || entry.job.terms().gang.is_some());
        if best.is_empty() {
            // It fits only with the rest of its gang, or an elastic gang can start without it.
            return Answer::Unplaced(self.explainer.why_alone(&mut cycle, id, member, &job));
        } else if entry.job.terms().require_same.is_none() && !is_spanned {
            return Answer::Fits(best);
        }
        // A node is of use only if the others fit beside it.
        let mut of_use = best.to_vec();
        of_use.retain(|candidate| !is_spanned && cycle.places_beside(id, member, Some(candidate.node)).is_some());
        if of_use.is_empty() {
            let (row, places) =
                (self.batch.mapping.job_row(shape, Task::default()), cycle.places_beside(id, member, None));
            let hit = |node: usize| Hit { score: row.score(&self.batch.nodes[node]), node: node as u32 };
            let nodes = BTreeSet::from_iter(places.into_iter().flatten().map(|place| place.node));
            of_use.extend(nodes.into_iter().filter_map(|node| Candidate::new(fleet, free, shape, &hit(node))));
            of_use.sort_by_key(|candidate| candidate.score);
            of_use.truncate(self.batch.k);
        }
        Answer::Fits(if of_use.is_empty() { best } else { of_use.into() })
    }
}
