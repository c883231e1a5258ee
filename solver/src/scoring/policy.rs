//! A policy's scorer, kept in step with the cluster and with the workload that it has seen.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::baselines::{BestFit, FirstFit, Spread};
use super::bfe::Bfe;
use super::cache::ScoreCache;
use super::cost::Scorer;
use super::fgd::Fgd;
use super::nearest::scorer::Nearest;
use super::tuned::costs::Costs;
use super::tuned::parameters::Parameters;
use super::{links, neighbours};
use crate::Policy;
use crate::state::capacity::FreeCapacity;
use crate::state::cluster::ClusterState;
use crate::state::fleet::{Choice, Fleet, ScanOrder};
use crate::state::gang::{Gang, GangId, Member};
use crate::state::lifetime::Lifetime;
use crate::state::shapes::{Shape, Shapes};

/// A batch counts as workload if it is at least this part of what was seen. A smaller one would teach little,
/// and each dry run of it would have to be unlearnt.
const BATCH_PART: u64 = 8;

pub(crate) struct Scoring {
    policy: Policy,
    given: Option<Arc<Parameters>>,
    /// The given ones, or else those that suit the workload.
    in_use: Option<Arc<Parameters>>,
    costs: OnceLock<Costs>,
    scorer: Box<dyn Scorer>,
    /// Prices fragmentation for a policy that weighs speeds, where they differ.
    pub fragmentation: Option<Bfe>,
    /// How many workers of each shape have come, and their sum.
    seen: FxHashMap<u32, u32>,
    seen_workers: u64,
    /// The workers that the scorer was made for, and whether the cluster had turnover; `None` if it must be made again.
    fitted: Option<(u64, bool)>,
}

/// The order of the nodes, which breaks a policy's ties.
pub(crate) fn scan_order(policy: Policy) -> ScanOrder {
    if policy == Policy::Swarm { ScanOrder::Hardware } else { ScanOrder::Input }
}

impl Scoring {
    /// It places by first-fit until it has [learnt](Self::learn).
    pub fn new(state: &ClusterState, policy: Policy) -> Self {
        Self::by(Box::new(ScoreCache::new(&state.fleet, state.free(), FirstFit)), policy)
    }

    /// It places by this scorer until it has learnt.
    pub fn by(scorer: Box<dyn Scorer>, policy: Policy) -> Self {
        let (given, in_use, costs, fragmentation, seen, fitted) = Default::default();
        Self { policy, given, in_use, costs, scorer, fragmentation, seen, seen_workers: 0, fitted }
    }

    pub fn scorer<S: Scorer>(&self) -> Option<&S> {
        (&*self.scorer as &dyn Any).downcast_ref()
    }

    pub fn scorer_mut<S: Scorer>(&mut self) -> Option<&mut S> {
        (&mut *self.scorer as &mut dyn Any).downcast_mut()
    }

    /// Takes effect when it next learns.
    pub fn use_parameters(&mut self, parameters: Option<Arc<Parameters>>) {
        (self.given, self.fitted) = (parameters.filter(|_| self.policy == Policy::Swarm), None);
    }

    pub fn parameters(&self) -> Option<&Arc<Parameters>> {
        self.in_use.as_ref()
    }

    pub fn costs(&self, fleet: &Fleet) -> &Costs {
        self.costs.get_or_init(|| Costs::new(fleet))
    }

    /// Whether it chooses between GPUs of different speeds.
    pub fn weighs_speeds(&self, state: &ClusterState) -> bool {
        state.speeds.tiers.len() > 1 && matches!(self.policy, Policy::Swarm | Policy::Bfe)
    }

    pub fn observe(&mut self, shapes: impl IntoIterator<Item = (u32, u32)>) {
        for (shape, workers) in shapes {
            let seen = self.seen.entry(shape).or_default();
            *seen = seen.saturating_add(workers);
            self.seen_workers += u64::from(workers);
        }
    }

    /// Forgets a batch that it learnt from, and that was then not observed.
    pub fn unlearn(&mut self) {
        self.fitted.take_if(|fitted| fitted.0 > self.seen_workers);
    }

    #[cfg(test)]
    pub fn has_learnt(&self) -> bool {
        self.fitted.is_some()
    }

    /// The workload so far.
    pub fn seen<'s>(&self, shapes: &'s Shapes) -> Vec<(Shape<'s>, u64)> {
        shapes.tally(self.seen.iter().map(|(&shape, &workers)| (shape, workers)))
    }

    /// Makes the scorer again whenever the workload, with this batch, has doubled.
    pub fn learn(&mut self, state: &mut ClusterState, mut batch: &[GangId]) {
        let mut arriving: u64 = batch.iter().map(|&id| state.gang(id).unbound.len() as u64).sum();
        if arriving * BATCH_PART < self.seen_workers {
            (batch, arriving) = (&[], 0);
        }
        let (workers, is_untuned) =
            (self.seen_workers + arriving, self.policy == Policy::Swarm && self.given.is_none());
        let learns = is_untuned || matches!(self.policy, Policy::Fgd | Policy::Bfe) || self.weighs_speeds(state);
        let is_stale = |(fitted, had_turnover): (u64, bool)| {
            learns && workers >= (2 * fitted).max(1) || is_untuned && had_turnover != state.has_turnover()
        };
        if self.fitted.is_none_or(is_stale) {
            state.track_ends(self.given.as_deref().is_some_and(Parameters::use_run_times));
            state.report_changes(|_, _, _| {});
            let shapes_of =
                |gang: &Gang| Vec::from_iter(gang.unbound.iter().map(|&worker| (gang.member(worker).shape, 1)));
            let arrivals = batch.iter().flat_map(|&id| shapes_of(state.gang(id)));
            let seen = self.seen.iter().map(|(&shape, &workers)| (shape, workers));
            let known = if learns { state.shapes.tally(seen.chain(arrivals)) } else { Vec::new() };
            self.fit(state, known);
            self.fitted = Some((workers, state.has_turnover()));
        }
    }

    fn fit(&mut self, state: &ClusterState, known: Vec<(Shape, u64)>) {
        let (fleet, free) = (&*state.fleet, state.free());
        self.fragmentation = self.weighs_speeds(state).then(|| Bfe::new(fleet, &known));
        self.scorer = match self.policy {
            Policy::Swarm => {
                let costs = self.costs.get_or_init(|| Costs::new(fleet));
                let start = if state.has_turnover() { Costs::untuned } else { Costs::start_of_fill };
                let parameters = self.given.clone().unwrap_or_else(|| Arc::new(start(costs, fleet, known)));
                Box::new(costs.scorer(fleet, free, self.in_use.insert(parameters)))
            }
            Policy::Fgd => Box::new(ScoreCache::new(fleet, free, Fgd::new(fleet, free, &known))),
            Policy::Bfe => Box::new(ScoreCache::new(fleet, free, Bfe::new(fleet, &known))),
            Policy::BestFit => Box::new(ScoreCache::new(fleet, free, BestFit::new(fleet))),
            Policy::FirstFit => Box::new(ScoreCache::new(fleet, free, FirstFit)),
            Policy::Spread => Box::new(ScoreCache::new(fleet, free, Spread)),
            Policy::Hilbert => Box::new(Nearest::by_resources(fleet, free)),
        };
    }

    /// Where the given parameters put a gang in a batch: by the first of its shapes to come.
    pub fn batch_rank(&self, state: &ClusterState, id: GangId) -> u64 {
        let Some(parameters) = &self.given else { return 0 };
        let rank = |member: &Member| {
            let shape = state.shapes.get(state.shapes.plain(member.shape));
            parameters.rank(|| self.costs(&state.fleet).inventory.stats(&state.fleet, shape.demand), shape)
        };
        state.gang(id).members.iter().map(rank).min().unwrap_or(0)
    }

    /// Tells the scorer of the nodes that have changed.
    pub fn catch_up(&mut self, state: &mut ClusterState) {
        state.report_changes(|fleet, free, node| self.scorer.node_changed(fleet, free, node));
    }

    /// Where one worker with this much to do should go. Nothing is booked.
    pub fn choose(&mut self, state: &mut ClusterState, shape: u32, work_ms: Option<i64>) -> Option<Choice> {
        if state.rules_of(shape).is_some() {
            return self.choose_among(state, shape, work_ms, None);
        }
        self.catch_up(state);
        let (fleet, free) = (&*state.fleet, state.free());
        let shape = Shape { lifetime: Lifetime::from_now(work_ms), ..state.shapes.get(shape) };
        let choice = self.scorer.choose(fleet, free, shape)?;
        Some(with_better_gpus(fleet, free, shape, choice).unwrap_or(choice))
    }

    /// The same among these nodes, or all, under the worker's rules. A model that its team need not borrow comes first.
    pub fn choose_among(
        &mut self,
        state: &mut ClusterState,
        shape: u32,
        work_ms: Option<i64>,
        nodes: Option<&[u32]>,
    ) -> Option<Choice> {
        self.catch_up(state);
        let plain = state.shapes.plain(shape);
        if state.rules_of(shape).is_none_or(|(_, rules)| rules.model_bounds.is_empty()) {
            return self.choose_as(state, [shape, plain], work_ms, nodes);
        }
        [false, true].into_iter().find_map(|may_borrow| {
            let ((peers, rules), gpus) = (state.rules_of(shape)?, state.shapes.get(shape).demand.count);
            let has_quota =
                |model: u32| rules.model_bounds.iter().any(|bound| bound.covers(model) && bound.quota_milli.is_some());
            let is_allowed = |&model: &u32| {
                (may_borrow || has_quota(model)) && peers.broken_bound(rules, model, gpus, may_borrow).is_none()
            };
            let allowed = Vec::from_iter((0..state.fleet.models.len() as u32).filter(is_allowed));
            let narrowed =
                state.shapes.derive(plain, |demand| demand.keep_models(&state.fleet, |model| allowed.contains(&model)));
            self.choose_as(state, [shape, narrowed], work_ms, nodes)
        })
    }

    /// The scorer knows only the plain shape. If its choice keeps the rules and meets every preference, none is better.
    fn choose_as(
        &mut self,
        state: &mut ClusterState,
        [shape, plain]: [u32; 2],
        work_ms: Option<i64>,
        nodes: Option<&[u32]>,
    ) -> Option<Choice> {
        let with_twins =
            if nodes.is_some() { plain } else { state.shapes.derive(plain, |demand| demand.scores_twins = true) };
        let (fleet, free, weight_milli) = (&*state.fleet, state.free(), i64::from(state.rules.preference_weight_milli));
        let timed = |id: u32| Shape { lifetime: Lifetime::from_now(work_ms), ..state.shapes.get(id) };
        let probe = state.rules_of(shape).map(|(peers, rules)| peers.probe(fleet, rules));
        let surcharge = |node: usize| match &probe {
            Some(probe) => {
                probe.objection(node).is_none().then(|| weight_milli * i64::from(probe.missed_milli(fleet, node)))
            }
            None => Some(0),
        };
        let first = if nodes.is_none() { Some(self.scorer.choose(fleet, free, timed(plain))?) } else { None };
        let first = first.filter(|first| surcharge(first.node) == Some(0));
        let choice = first.or_else(|| self.scorer.choose_among(fleet, free, timed(with_twins), nodes, &surcharge))?;
        let is_as_good = |better: &Choice| {
            surcharge(better.node).is_some_and(|extra| Some(extra) <= surcharge(choice.node))
                && nodes.is_none_or(|nodes| nodes.contains(&(better.node as u32)))
        };
        Some(with_better_gpus(fleet, free, timed(plain), choice).filter(is_as_good).unwrap_or(choice))
    }
}

fn with_better_gpus(fleet: &Fleet, free: &FreeCapacity, shape: Shape, choice: Choice) -> Option<Choice> {
    links::linked(fleet, free, shape, choice).or_else(|| neighbours::complementary(fleet, free, shape, choice))
}
