//! The ledger's data.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use swarmfit_solver::Parameters;
use swarmfit_solver::formats::kubernetes::{Catalogue, ClaimWrite, GPU_INDICES, History, Planner, Pod, Run};
use swarmfit_solver::tune::Retuner;

use super::Uid;
use super::node_state::NodeState;
use super::orders::Orders;
use crate::kubernetes::policy::Policy;

/// What does not change while the server runs.
#[derive(Clone)]
pub struct Setup {
    /// The pods that are planned before the scheduler asks. `None` takes every scheduler's, as the shadow does.
    pub scheduler_name: Option<String>,
    pub gang_timeout: Duration,
    pub team_label: String,
    pub consolidation: Consolidation,
    pub max_moves_per_hour: usize,
    /// How many of the pods that have ended are remembered.
    pub max_runs: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Consolidation {
    /// Only tell which pods would move
    DryRun,
    /// Evict them, and place their replacements
    Evict,
}

pub struct Ledger {
    pub(super) setup: Setup,
    pub(super) policy: Arc<Policy>,
    /// The latest time that it was told, and one instant as milliseconds since 1970.
    pub(super) now: Instant,
    epoch: (Instant, i64),
    /// By node name. An entry outlives its node while pods are still bound to it.
    pub(super) nodes: BTreeMap<String, NodeState>,
    pub(super) catalogue: Catalogue,
    /// The teams that some namespace belongs to.
    pub(super) namespace_teams: HashSet<String>,
    pub(super) bound: HashMap<Uid, Arc<Pod>>,
    /// Those of them that are bound in this ledger alone.
    pub(super) assumed: HashSet<Uid>,
    pub(super) waiting: HashMap<Uid, Waiting>,
    pub(super) holds: HashMap<Uid, Hold>,
    pub(super) gangs: HashMap<String, BTreeSet<Uid>>,
    /// Gangs that timed out, and until when they leave the room to others.
    pub(super) gang_backoffs: HashMap<String, Instant>,
    /// Pods whose eviction is asked for, and until when that is trusted without the watch showing it.
    pub(super) evicted: HashMap<Uid, Instant>,
    /// Pods that the API server refused to evict, and until when they are left alone.
    pub(super) protected: HashMap<Uid, Instant>,
    /// Writes to claims that the watch has not shown, and until when they may still land.
    pub(super) claim_writes: Vec<(ClaimWrite, Instant)>,
    /// When a pod that another scheduler could give devices last waited.
    pub(super) rival_seen: Option<Instant>,
    /// Why the last plan left pods out. It holds until room is freed.
    pub(super) refusals: HashMap<Uid, Refusal>,
    /// The lowest priority that the last plan placed, and whether it left out a higher one.
    pub(super) plan_min_priority: Option<(i32, bool)>,
    /// The last plan's scheduler, while nothing has happened that it did not plan.
    pub(super) planner: Option<Planner>,
    /// The pods that hold reservations, each with its position and its start.
    pub(super) reservations: HashMap<Uid, (usize, Option<i64>)>,
    /// The nodes that are spared evictions, and until when.
    pub(super) cooldowns_ms: HashMap<String, i64>,
    /// Something has changed that may let a parked pod in.
    pub(super) needs_replan: bool,
    /// When the waiting pods may next be reviewed, and when they must be.
    pub(super) review: (Instant, Instant),
    pub(super) arrivals: u64,
    /// When the scheduler last asked, and the latest arrival that it has asked about.
    pub(super) last_asked: Option<(Instant, u64)>,
    pub(super) orders: Orders,
    /// Of the GPU pods that wait or run.
    pub(super) runs: HashMap<Uid, Run>,
    /// The team and the wait of each pod that has started since they were last taken.
    pub(super) starts_ms: Vec<(String, i64)>,
    pub history: History,
    pub(super) retuner: Retuner<Uid>,
    pub(super) parameters: Option<Parameters>,
}

pub(super) struct Waiting {
    pub pod: Arc<Pod>,
    pub arrival: u64,
    pub since: Instant,
    pub wants_gpus: bool,
    /// Set while only the scheduler has told of it: it may be one whose deletion the watch has reported already.
    pub unconfirmed_since: Option<Instant>,
    /// Since when plans have had room for it that the scheduler has not asked for.
    pub planned_since: Option<Instant>,
    /// By swarmfit, or by the scheduler's own rules.
    pub refused_since: Option<Instant>,
    /// It was refused, and the scheduler will not ask again by itself.
    pub is_parked: bool,
    /// The scheduler passes it over, for a rule of its own, so no room is planned for it.
    pub is_skipped: bool,
    /// The nodes that the scheduler offered, where they say more than the model, and until when that is believed.
    pub among: Option<(Arc<BTreeSet<String>>, Instant)>,
    pub expected_start_ms: Option<i64>,
    /// The rule and the start that its last event gave, and when.
    pub told: Option<(&'static str, Option<i64>, Instant)>,
    /// When a dry run last told of moves for it.
    pub told_moves: Option<Instant>,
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

/// How far the devices of a hold on a node with ResourceSlices are allocated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Devices {
    Untouched,
    /// swarmfit wrote its claims at this time, and the scheduler may not have seen that.
    Written(Instant),
    Passed,
    /// The scheduler was told to go on, and picks them itself.
    LeftToScheduler,
}

pub struct Hold {
    /// As it will be once it is bound.
    pub pod: Arc<Pod>,
    pub gpu_indices: Vec<u32>,
    pub stage: Stage,
    pub devices: Devices,
    /// Of a hold that is neither planned nor final.
    pub expires: Instant,
    /// The gang that it must bind with.
    pub gang: Option<String>,
    /// The pods that must have left before it can start.
    pub awaits: Vec<Uid>,
    /// It is for a pod that a controller is yet to make, in place of this one.
    pub replaces: Option<Uid>,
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

pub struct Refusal {
    pub rule: &'static str,
    pub reason: String,
}

impl Ledger {
    pub fn new(setup: Setup, policy: Arc<Policy>) -> Self {
        let now = Instant::now();
        Self {
            history: History::new(setup.max_runs),
            parameters: policy.parameters.as_deref().cloned(),
            setup,
            policy,
            now,
            epoch: (now, jiff::Timestamp::now().as_millisecond()),
            nodes: BTreeMap::new(),
            catalogue: Catalogue::default(),
            namespace_teams: HashSet::new(),
            bound: HashMap::new(),
            assumed: HashSet::new(),
            waiting: HashMap::new(),
            holds: HashMap::new(),
            gangs: HashMap::new(),
            gang_backoffs: HashMap::new(),
            evicted: HashMap::new(),
            protected: HashMap::new(),
            claim_writes: Vec::new(),
            rival_seen: None,
            refusals: HashMap::new(),
            plan_min_priority: None,
            planner: None,
            reservations: HashMap::new(),
            cooldowns_ms: HashMap::new(),
            needs_replan: false,
            review: (now, now),
            arrivals: 0,
            last_asked: None,
            orders: Orders::default(),
            runs: HashMap::new(),
            starts_ms: Vec::new(),
            retuner: Retuner::default(),
        }
    }

    /// Tells it the time.
    pub fn advance(&mut self, now: Instant) {
        self.now = now.max(self.now);
    }

    pub fn now_ms(&self) -> i64 {
        self.epoch.1 + self.now.duration_since(self.epoch.0).as_millis() as i64
    }

    pub fn take_orders(&mut self) -> Orders {
        std::mem::take(&mut self.orders)
    }

    pub fn pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.bound.get(uid).or_else(|| self.waiting.get(uid).map(|waiting| &waiting.pod))
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    pub(super) fn is_shadow(&self) -> bool {
        self.setup.scheduler_name.is_none()
    }

    pub(super) fn names_our_scheduler(&self, pod: &Pod) -> bool {
        self.setup.scheduler_name.as_ref().is_none_or(|name| *name == pod.spec.scheduler_name)
    }

    pub(super) fn is_ours(&self, waiting: &Waiting) -> bool {
        self.names_our_scheduler(&waiting.pod) || waiting.refused_since.is_some()
    }

    /// The GPU pods that are ours to plan and have no room yet.
    pub(super) fn unheld(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.values().filter(|waiting| {
            waiting.wants_gpus
                && self.is_ours(waiting)
                && waiting.pod.spec.scheduling_gates.is_empty()
                && !self.holds.contains_key(&waiting.pod.metadata.uid)
        })
    }

    /// The scheduler will not ask about it until something changes.
    pub(super) fn park(&mut self, uid: &str) {
        if let Some(waiting) = self.waiting.get_mut(uid) {
            waiting.is_parked = true;
            waiting.refused_since.get_or_insert(self.now);
        }
    }

    /// Room was freed, or a rule has changed. A higher priority that was left out must get the first look.
    pub(super) fn request_replan(&mut self) {
        (self.needs_replan, self.planner) = (true, None);
        self.refusals.clear();
        if self.plan_min_priority.is_some_and(|(_, left_out_higher)| left_out_higher) {
            self.drop_plan();
        }
    }

    pub(super) fn has_gpus(&self, node_state: &NodeState) -> bool {
        node_state.has_plugin_gpus
            || node_state.node().is_some_and(|node| self.catalogue.lists_gpus_of(&node.metadata.name))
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
