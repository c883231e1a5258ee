//! Puts the ledger to the scheduler: the nodes, what is on them, and some waiting pods.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use swarmfit_solver::formats::kubernetes::{Cycle, LiveCluster, Plan, Pod, Standing};
use swarmfit_solver::model::{Defragment, Outcome, Running};

use super::Uid;
use super::gangs::Gang;
use super::node_state::{NodeState, repels_afar};
use super::state::{Ledger, Stage};

/// With no policy file, a pod that has been refused for this long goes before the newer ones of its priority.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Fewer new pods are placed by the parameters in use, with no search.
pub const MIN_PODS_TO_SEARCH: usize = 32;
/// Far less than the scheduler and the API server spend on a pod.
const SEARCH_TIME_PER_POD: Duration = Duration::from_micros(100);

/// A pod takes a while to start and to stop. Until it is this late, it is expected to end at any moment.
const END_GRACE_MS: i64 = 30_000;

/// What a cycle may do, and what it takes for granted.
#[derive(Default)]
pub(super) struct Premises<'a> {
    /// The only node that it sees.
    pub node: Option<&'a str>,
    /// The pods that count as having left.
    pub gone: HashSet<Uid>,
    /// Those that must stay, besides the ones that always must.
    pub protected: HashSet<Uid>,
    pub evicts: bool,
    pub max_moves: usize,
    pub forecasts: bool,
    /// Pods with no GPU are listed one by one, even where their sum would do.
    pub lists_all: bool,
}

/// A cycle's plan, and the pod of each of its first jobs.
pub(super) struct Answer {
    pub plan: Plan,
    pub pods: Vec<Arc<Pod>>,
    /// The position of the first pod of the gangs that were asked about. The others follow in order.
    pub first_waiting: usize,
}

impl Answer {
    pub fn outcome(&self, at: usize) -> &Outcome {
        &self.plan.solution.outcomes[at]
    }

    /// Where a pod starts or moves to.
    pub fn place(&self, at: usize) -> Option<Running> {
        match self.outcome(at) {
            Outcome::Placed(placements) => Some(self.plan.place(placements.first()?)),
            Outcome::Moved(placement) => Some(self.plan.place(placement)),
            _ => None,
        }
    }

    pub fn victims(&self) -> Vec<Arc<Pod>> {
        self.pods
            .iter()
            .enumerate()
            .filter(|own| *self.outcome(own.0) == Outcome::Evicted)
            .map(|own| Arc::clone(own.1))
            .collect()
    }
}

impl Ledger {
    /// Nothing changes. `None` if the cycle fails, which is logged.
    pub(super) fn cycle(&self, gangs: &[Gang], premises: &Premises) -> Option<Answer> {
        let (cluster, pods) = self.cluster(gangs, premises);
        let (waiting, mut options) = (|| gangs.iter().flat_map(|gang| &gang.pods), self.policy.options.clone());
        let new_pods = waiting()
            .filter(|pod| self.waiting.get(&pod.metadata.uid).is_some_and(|own| own.refused_since.is_none()))
            .count();
        if new_pods >= MIN_PODS_TO_SEARCH {
            (options.steps, options.time_limit) = (None, Some(SEARCH_TIME_PER_POD * new_pods as u32));
        }
        let (rules, by_default) = (&mut options.rules, self.policy.evicts_by_default);
        rules.override_preemption(if premises.evicts { by_default.then_some(true) } else { Some(false) }, None, None);
        (rules.now_ms, rules.max_moves) = (Some(self.now_ms()), premises.max_moves as u32);
        rules.defragment = (premises.max_moves > 0).then_some(Defragment::StartWaiting);
        self.history.add_past_use(rules);
        let cycle = Cycle {
            options,
            parameters: self.parameters.as_ref(),
            cooldowns_ms: &self.cooldowns_ms,
            evicts_by_priority_alone: by_default,
            trusts_run_times: !self.policy.predicts,
            reserves_for_untold_ends: self.policy.is_stated,
            forecasts: premises.forecasts && self.policy.is_stated,
        };
        let plan = cluster
            .plan(cycle)
            .inspect_err(|error| tracing::error!(%error, "the waiting pods cannot be planned"))
            .ok()?;
        Some(Answer { plan, first_waiting: pods.len() - waiting().count(), pods })
    }

    /// Nodes with no GPU, and single pods with none, are left out wherever they cannot bear on the answer.
    pub(super) fn cluster(&self, gangs: &[Gang], premises: &Premises) -> (LiveCluster<'_>, Vec<Arc<Pod>>) {
        let waiting = || gangs.iter().flat_map(|gang| gang.pods.iter().map(move |pod| (gang, pod)));
        let heeds_others = premises.max_moves > 0 || waiting().any(|(_, pod)| pod.has_rules_about_pods());
        let evicts_below = waiting().map(|(_, pod)| pod.spec.priority).max().filter(|_| premises.evicts);
        let (mut cluster, mut pods) = (LiveCluster::new(&self.catalogue), Vec::new());
        let mut add = |cluster: &mut LiveCluster, pod: &Arc<Pod>, standing: Standing| {
            cluster.add_pod(pod, &standing);
            pods.push(Arc::clone(pod));
        };
        let nodes: Vec<&NodeState> = premises
            .node
            .map_or_else(|| self.nodes.values().collect(), |name| self.nodes.get(name).into_iter().collect());
        for (node_state, (node, digest)) in
            nodes.into_iter().filter_map(|own| Some((own, own.node().zip(own.digest())?)))
        {
            if !(heeds_others || self.has_gpus(node_state) || digest.other_pods.iter().any(|pod| repels_afar(pod))) {
                continue;
            }
            let is_gone = |pod: &&Arc<Pod>| premises.gone.contains(&pod.metadata.uid);
            let lists_all = premises.lists_all
                || heeds_others
                || digest.min_priority.is_some_and(|lowest| Some(lowest) < evicts_below)
                || !premises.gone.is_empty() && node_state.pods().any(|pod| is_gone(&pod));
            cluster.add_node(if lists_all { node } else { &digest.node });
            let bound = node_state.pods().filter(|_| lists_all).chain(digest.other_pods.iter().filter(|_| !lists_all));
            for pod in bound.chain(node_state.held()).filter(|pod| !is_gone(pod)) {
                add(&mut cluster, pod, self.standing_of_placed(pod, premises));
            }
        }
        let nominees =
            self.waiting.values().filter(|own| !own.pod.status.nominated_node_name.is_empty() && !self.is_ours(own));
        nominees.filter(|_| !gangs.is_empty()).for_each(|own| add(&mut cluster, &own.pod, Standing::default()));
        waiting().for_each(|(gang, pod)| add(&mut cluster, pod, self.standing_of_waiting(pod, gang)));
        (cluster, pods)
    }

    /// Whether the bound pods and the holds of a node fit together now.
    pub(super) fn has_room(&self, node: &str) -> bool {
        let held = self.nodes.get(node).into_iter().flat_map(NodeState::held).map(|pod| &pod.metadata.uid);
        let gone = held.filter(|uid| self.stage(uid) == Some(Stage::Nominated)).cloned().collect();
        self.cluster(&[], &Premises { node: Some(node), gone, lists_all: true, ..Premises::default() }).0.has_room()
    }

    fn standing(&self, pod: &Pod, gang: Option<String>) -> Standing {
        let (run, now_ms) = (self.runs.get(&pod.metadata.uid), self.now_ms());
        if !self.policy.is_stated || run.is_none() && gang.is_none() && !self.holds.contains_key(&pod.metadata.uid) {
            return Standing { gang, submit_ms: Some(now_ms), ..Standing::default() };
        }
        let predicted_ms =
            || self.history.expected_ms(run.filter(|_| self.policy.predicts)?, &self.policy.options.rules, now_ms);
        let until_deletion_ms = pod.metadata.deletion_timestamp.zip(run).map(|(due, run)| run.ran_ms(due.ms));
        let with_grace = |duration_ms: i64| match run.map_or(0, |run| run.ran_ms(now_ms)) {
            ran_ms if (0..END_GRACE_MS).contains(&(ran_ms - duration_ms)) => ran_ms + 1,
            _ => duration_ms,
        };
        Standing {
            team: run.map_or_else(|| self.team_of(pod), |run| run.team.clone()),
            gang,
            submit_ms: run.map(|run| run.submit_ms),
            duration_ms: until_deletion_ms
                .or_else(|| pod.stated_duration_ms()?.ok())
                .or_else(predicted_ms)
                .or(pod.time_limit_ms())
                .map(with_grace),
            ..Standing::default()
        }
    }

    fn standing_of_placed(&self, pod: &Pod, premises: &Premises) -> Standing {
        let (uid, may_disturb) = (&pod.metadata.uid, premises.evicts || premises.max_moves > 0);
        let is_held = !self.bound.contains_key(uid);
        Standing {
            start_ms: if is_held { Some(self.now_ms()) } else { self.runs.get(uid).and_then(|run| run.start_ms) },
            is_assumed: is_held || self.assumed.contains(uid),
            is_protected: may_disturb && (is_held || premises.protected.contains(uid) || self.must_stay(pod)),
            // Only our own scheduler asks where a replacement should go.
            may_move: (self.runs.contains_key(uid) && self.names_our_scheduler(pod) || premises.lists_all)
                && !self.has_gang_mates(pod),
            ..self.standing(pod, self.catalogue.gang_of(pod).map(|gang| gang.name))
        }
    }

    pub(super) fn standing_of_waiting(&self, pod: &Pod, gang: &Gang) -> Standing {
        let waiting = self.waiting.get(&pod.metadata.uid);
        let among = waiting.and_then(|own| Some(Arc::clone(&own.among.as_ref()?.0)));
        let refused_since = waiting.and_then(|own| own.refused_since).filter(|_| !self.policy.is_stated);
        Standing {
            is_assumed: true,
            // Nobody goes for a pod that the scheduler might then refuse.
            may_evict: among.is_some() || self.is_shadow() || !self.catalogue.lacks_rules_of(pod),
            is_begun: gang.is_begun,
            is_overdue: refused_since.is_some_and(|since| self.now.duration_since(since) >= PATIENCE),
            reserved: self.reservations.get(&pod.metadata.uid).copied(),
            among,
            ..self.standing(pod, gang.name.clone())
        }
    }
}
