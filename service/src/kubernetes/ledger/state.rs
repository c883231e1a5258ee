//! The ledger's data.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::core::Selector;
use swarmfit_solver::backend::Backend;
use swarmfit_solver::formats::kubernetes::{GPU_INDICES, Pod};
use swarmfit_solver::tune::Retuner;
use swarmfit_solver::{Options, Parameters};

use super::node_state::NodeState;
use super::pods::Uid;

pub struct Ledger {
    /// The pods that are planned before the scheduler asks. `None` takes every scheduler's.
    pub(super) scheduler_name: Option<String>,
    pub(super) gang_timeout: Duration,
    /// The server's policy and rules.
    pub(super) options: Options,
    /// By node name. An entry outlives its node while pods are still bound to it.
    pub(super) nodes: BTreeMap<String, NodeState>,
    pub(super) bound: HashMap<Uid, Arc<Pod>>,
    pub(super) waiting: HashMap<Uid, Waiting>,
    pub(super) holds: HashMap<Uid, Hold>,
    pub(super) gangs: HashMap<String, BTreeSet<Uid>>,
    /// Gangs that timed out, and until when they leave the room to others.
    pub(super) gang_backoffs: HashMap<String, Instant>,
    pub(super) budgets: HashMap<String, Budget>,
    /// Pods whose eviction is asked for, and until when that is trusted without the watch showing it.
    pub(super) evicted: HashMap<Uid, Instant>,
    /// Pods that the API server refused to evict, and until when they are left alone.
    pub(super) protected: HashMap<Uid, Instant>,
    /// Why the last plan left pods out. It holds until room is freed.
    pub(super) refusals: HashMap<Uid, Refusal>,
    /// The lowest priority in the last plan, and whether that plan left out a higher one.
    pub(super) plan_min_priority: Option<(i32, bool)>,
    /// Something has changed that may let a parked pod in.
    pub(super) needs_replan: bool,
    pub(super) arrivals: u64,
    /// When the scheduler last asked, and the latest arrival that it has asked about.
    pub(super) last_asked: Option<(Instant, u64)>,
    /// The first tick and the latest, which time the pods' runs.
    pub(super) ticks: Option<(Instant, Instant)>,
    pub(super) retuner: Retuner<Uid>,
    pub(super) parameters: Option<Parameters>,
}

pub(super) struct Waiting {
    pub pod: Arc<Pod>,
    pub arrival: u64,
    pub wants_gpus: bool,
    /// Set while only the scheduler has told of it: it may be one whose deletion the watch has reported already.
    pub unconfirmed_since: Option<Instant>,
    /// Since when plans have had room for it that the scheduler has not asked for.
    pub planned_since: Option<Instant>,
    pub refused_since: Option<Instant>,
    /// It was refused, and the scheduler will not ask again by itself.
    pub is_parked: bool,
    /// The scheduler passes it over, for a rule of its own, so no room is planned for it.
    pub is_skipped: bool,
    /// A change to a disruption budget may let it evict.
    pub awaits_budget: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The scheduler has not been told, and the next plan may move it.
    Planned,
    /// Pods that are on their way out still have the room.
    Nominated,
    /// The scheduler was told of it, or of another of its gang.
    Reserved,
    /// The scheduler has called bind, and its gang is not yet all there.
    Ready,
    /// The Binding may be on its way.
    Binding,
    /// The API server has the Binding, and the watch has not yet shown it.
    Bound,
}

impl Stage {
    /// Only the API server's word ends such a hold.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Binding | Self::Bound)
    }
}

pub struct Hold {
    /// As it will be once it is bound.
    pub pod: Arc<Pod>,
    pub stage: Stage,
    /// Of a hold that is neither planned nor final.
    pub expires: Instant,
    /// The gang that it must bind with.
    pub gang: Option<String>,
}

impl Hold {
    pub fn node(&self) -> &str {
        &self.pod.spec.node_name
    }

    /// Whether a bound pod sits where this hold is.
    pub fn is_kept_by(&self, pod: &Pod) -> bool {
        self.node() == pod.spec.node_name
            && self.pod.metadata.annotations.get(GPU_INDICES) == pod.metadata.annotations.get(GPU_INDICES)
    }
}

#[derive(Clone)]
pub struct Refusal {
    pub reason: String,
    /// Whether evictions are still worth a try.
    pub may_evict: bool,
    /// The candidates that it was made for, if the scheduler's word went into it.
    pub among: Option<Arc<HashSet<String>>>,
}

/// A PodDisruptionBudget.
#[derive(Debug, Clone, PartialEq)]
pub struct Budget {
    pub namespace: String,
    pub selector: Selector,
    pub disruptions_allowed: usize,
}

impl Ledger {
    pub fn new(scheduler_name: Option<String>, gang_timeout: Duration, options: Options) -> Self {
        Self {
            scheduler_name,
            gang_timeout,
            options,
            nodes: BTreeMap::new(),
            bound: HashMap::new(),
            waiting: HashMap::new(),
            holds: HashMap::new(),
            gangs: HashMap::new(),
            gang_backoffs: HashMap::new(),
            budgets: HashMap::new(),
            evicted: HashMap::new(),
            protected: HashMap::new(),
            refusals: HashMap::new(),
            plan_min_priority: None,
            needs_replan: false,
            arrivals: 0,
            last_asked: None,
            ticks: None,
            retuner: Retuner::default(),
            parameters: None,
        }
    }

    /// Places with the parameters at hand.
    pub(super) fn without_search(&self) -> Options {
        let mut options = self.options.clone();
        (options.backend, options.particles, options.steps, options.time_limit) = (Backend::Cpu, None, Some(0), None);
        options
    }

    pub fn pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.bound.get(uid).or_else(|| self.waiting.get(uid).map(|waiting| &waiting.pod))
    }

    /// The GPU pods that are ours to plan and have no room yet.
    pub(super) fn unheld(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.values().filter(|waiting| {
            let spec = &waiting.pod.spec;
            let is_ours = self.scheduler_name.as_ref().is_none_or(|name| *name == spec.scheduler_name);
            waiting.wants_gpus
                && (is_ours || waiting.refused_since.is_some())
                && spec.scheduling_gates.is_empty()
                && !self.holds.contains_key(&waiting.pod.metadata.uid)
        })
    }

    pub(super) fn park(&mut self, uid: &str) {
        if let Some(waiting) = self.waiting.get_mut(uid) {
            waiting.is_parked = true;
        }
    }

    /// Room was freed, or a rule has changed. A higher priority that was left out must get the first look.
    pub(super) fn request_replan(&mut self) {
        self.needs_replan = true;
        self.refusals.clear();
        if self.plan_min_priority.is_some_and(|(_, left_out_higher)| left_out_higher) {
            self.drop_plan();
        }
    }

    pub(super) fn drop_if_unused(&mut self, name: &str) {
        if self.nodes.get(name).is_some_and(NodeState::is_unused) {
            self.nodes.remove(name);
        }
    }

    pub(super) fn stage(&self, uid: &str) -> Option<Stage> {
        self.holds.get(uid).map(|hold| hold.stage)
    }
}
