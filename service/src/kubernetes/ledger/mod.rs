//! What the leader knows and has promised: bound pods, waiting pods, and the room that it holds for them.
//!
//! Nothing here waits or calls the API server, and the time is passed in.

mod gangs;
mod holds;
mod plan;
mod preempt;
mod round;
mod site;
#[cfg(test)]
mod tests;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use swarmfit_solver::formats::kubernetes::{Node, Pod};
use swarmfit_solver::model::Job;
use swarmfit_solver::{Options, Parameters};

pub use self::holds::Admission;
use self::holds::{Hold, Stage};
pub use self::plan::Verdict;
pub use self::preempt::{Budget, Evictions, Proposal};
use self::site::Site;
pub use self::upkeep::Usage;

/// How many of the latest GPU pods the background tuning learns from.
const HISTORY_PODS: usize = 4096;

pub type Uid = String;

pub struct Ledger {
    /// The pods that are planned before the scheduler asks. `None` takes every scheduler's.
    scheduler_name: Option<String>,
    gang_timeout: Duration,
    /// The server's policy and rules.
    options: Options,
    /// By node name. A site outlives its node while pods are still bound to it.
    sites: BTreeMap<String, Site>,
    bound: HashMap<Uid, Arc<Pod>>,
    waiting: HashMap<Uid, Waiting>,
    holds: HashMap<Uid, Hold>,
    gangs: HashMap<String, BTreeSet<Uid>>,
    /// Gangs that timed out, and until when they leave the room to others.
    resting: HashMap<String, Instant>,
    budgets: HashMap<String, Budget>,
    /// Pods whose eviction is asked for, and until when that is trusted without the watch showing it.
    evicted: HashMap<Uid, Instant>,
    /// Pods that the API server refused to evict, and until when they are left alone.
    spared: HashMap<Uid, Instant>,
    /// Why the last plan left pods out. It holds until room is freed.
    refusals: HashMap<Uid, plan::Refusal>,
    /// The lowest priority in the last plan, and whether that plan left out a higher one.
    plan_floor: Option<(i32, bool)>,
    /// Something has changed that may let a parked pod in.
    is_stirred: bool,
    arrivals: u64,
    /// When the scheduler last asked, and the latest arrival that it has asked about.
    last_asked: Option<(Instant, u64)>,
    history: VecDeque<Job>,
    unlearnt_pods: usize,
    parameters: Option<Parameters>,
}

struct Waiting {
    pod: Arc<Pod>,
    arrival: u64,
    wants_gpus: bool,
    /// Set while only the scheduler has told of it: it may be one whose deletion the watch has reported already.
    unconfirmed_since: Option<Instant>,
    /// Since when plans have had room for it that the scheduler has not asked for.
    planned_since: Option<Instant>,
    refused_since: Option<Instant>,
    /// It was refused, and the scheduler will not ask again by itself.
    is_parked: bool,
    /// The scheduler passes it over, for a rule of its own, so no room is planned for it.
    is_dormant: bool,
    /// A change to a disruption budget may let it evict.
    awaits_budget: bool,
}

pub fn wants_gpus(pod: &Pod) -> bool {
    pod.to_job().gpus.count > 0
}

impl Ledger {
    pub fn new(scheduler_name: Option<String>, gang_timeout: Duration, options: Options) -> Self {
        Self {
            scheduler_name,
            gang_timeout,
            options,
            sites: BTreeMap::new(),
            bound: HashMap::new(),
            waiting: HashMap::new(),
            holds: HashMap::new(),
            gangs: HashMap::new(),
            resting: HashMap::new(),
            budgets: HashMap::new(),
            evicted: HashMap::new(),
            spared: HashMap::new(),
            refusals: HashMap::new(),
            plan_floor: None,
            is_stirred: false,
            arrivals: 0,
            last_asked: None,
            history: VecDeque::new(),
            unlearnt_pods: 0,
            parameters: None,
        }
    }

    pub fn set_node(&mut self, node: Arc<Node>) {
        let name = node.metadata.name.clone();
        let site = self.sites.entry(name.clone()).or_default();
        let same_rules =
            site.node().is_some_and(|old| old.spec == node.spec && old.metadata.labels == node.metadata.labels);
        let same_hardware = site.set_node(Some(node));
        if !same_hardware {
            self.release_on(&name, |stage| !stage.is_final());
        }
        if !(same_rules && same_hardware) {
            self.stir();
        }
    }

    pub fn remove_node(&mut self, name: &str) {
        self.release_on(name, |stage| !stage.is_final());
        if let Some(site) = self.sites.get_mut(name) {
            site.set_node(None);
        }
        self.drop_if_unused(name);
    }

    /// Follows a fresh list of all nodes.
    pub fn replace_nodes(&mut self, nodes: Vec<Arc<Node>>) {
        let listed: HashSet<&str> = nodes.iter().map(|node| node.metadata.name.as_str()).collect();
        let gone: Vec<String> = self.sites.keys().filter(|name| !listed.contains(name.as_str())).cloned().collect();
        gone.iter().for_each(|name| self.remove_node(name));
        nodes.into_iter().for_each(|node| self.set_node(node));
    }

    pub fn set_pod(&mut self, pod: Arc<Pod>) {
        if pod.is_waiting() {
            self.enqueue(pod).unconfirmed_since = None;
        } else if pod.is_finished() || pod.spec.node_name.is_empty() {
            self.remove_pod(&pod.metadata.uid);
        } else {
            self.seat(pod);
        }
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.release_with_gang(uid);
        self.release(uid);
        let pod = self.bound.remove(uid).or_else(|| self.waiting.remove(uid).map(|waiting| waiting.pod));
        let Some(pod) = pod else { return };
        self.leave_gang(&pod);
        if let Some(site) = self.sites.get_mut(&pod.spec.node_name) {
            site.remove_pod(uid);
            let freed_room = site.has_gpus();
            self.drop_if_unused(&pod.spec.node_name);
            if freed_room {
                self.stir();
            }
        }
    }

    /// Follows a fresh list of all pods. Any of them may have been refused while nobody watched.
    pub fn replace_pods(&mut self, mut pods: Vec<Arc<Pod>>) {
        let listed: HashSet<&Uid> = pods.iter().map(|pod| &pod.metadata.uid).collect();
        let known = self.bound.keys().chain(self.waiting.keys());
        let gone: Vec<Uid> = known.filter(|uid| !listed.contains(uid)).cloned().collect();
        gone.iter().for_each(|uid| self.remove_pod(uid));
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp);
        pods.into_iter().for_each(|pod| self.set_pod(pod));
        let ours: Vec<Uid> = self.unheld().map(|waiting| waiting.pod.metadata.uid.clone()).collect();
        ours.iter().for_each(|uid| self.park(uid));
        self.stir();
    }

    pub fn pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.bound.get(uid).or_else(|| self.waiting.get(uid).map(|waiting| &waiting.pod))
    }

    fn enqueue(&mut self, pod: Arc<Pod>) -> &mut Waiting {
        let uid = pod.metadata.uid.clone();
        let before = self.pod(&uid).cloned();
        let is_changed = before.as_ref().is_none_or(|before| before.spec != pod.spec || before.gang() != pod.gang());
        self.follow(before.as_deref(), &pod);
        let wants_gpus = wants_gpus(&pod);
        if is_changed && before.is_some() {
            self.release_with_gang(&uid);
            self.refusals.remove(&uid);
        }
        if is_changed && wants_gpus && self.plan_floor.is_some_and(|(floor, _)| pod.spec.priority > floor) {
            self.drop_plan();
        }
        self.arrivals += u64::from(before.is_none());
        let waiting = self.waiting.entry(uid).or_insert_with(|| Waiting {
            pod: Arc::clone(&pod),
            arrival: self.arrivals,
            wants_gpus,
            unconfirmed_since: None,
            planned_since: None,
            refused_since: None,
            is_parked: false,
            is_dormant: false,
            awaits_budget: false,
        });
        waiting.pod = pod;
        waiting
    }

    fn seat(&mut self, pod: Arc<Pod>) {
        let uid = &pod.metadata.uid;
        let before = self.pod(uid).cloned();
        self.follow(before.as_deref(), &pod);
        let was_expected = self.holds.get(uid).is_some_and(|hold| hold.stage.is_final() && hold.is_kept_by(&pod));
        if was_expected {
            self.take_hold(uid);
        } else {
            self.release(uid);
        }
        self.waiting.remove(uid);
        self.refusals.remove(uid);
        let resized = self.bound.insert(uid.clone(), Arc::clone(&pod)).map(|before| before.to_job() != pod.to_job());
        if resized == Some(true) {
            self.stir();
        }
        let site = self.sites.entry(pod.spec.node_name.clone()).or_default();
        site.is_disturbed |= resized.unwrap_or(!was_expected);
        site.set_pod(pod);
    }

    /// Keeps the gangs and the history in step with a pod.
    fn follow(&mut self, before: Option<&Pod>, pod: &Pod) {
        if before.and_then(Pod::gang) != pod.gang() {
            before.inspect(|before| self.leave_gang(before));
            self.join_gang(pod);
        }
        if let Some(job) = before.is_none().then(|| pod.to_job()).filter(|job| job.gpus.count > 0) {
            if self.history.len() == HISTORY_PODS {
                self.history.pop_front();
            }
            self.history.push_back(round::without_terms(job));
            self.unlearnt_pods += 1;
        }
    }

    /// The GPU pods that are ours to plan and have no room yet.
    fn unheld(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.values().filter(|waiting| {
            let spec = &waiting.pod.spec;
            let is_ours = self.scheduler_name.as_ref().is_none_or(|name| *name == spec.scheduler_name);
            waiting.wants_gpus
                && (is_ours || waiting.refused_since.is_some())
                && spec.scheduling_gates.is_empty()
                && !self.holds.contains_key(&waiting.pod.metadata.uid)
        })
    }

    fn park(&mut self, uid: &str) {
        if let Some(waiting) = self.waiting.get_mut(uid) {
            waiting.is_parked = true;
        }
    }

    /// Room was freed, or a rule has changed. A higher priority that was left out must get the first look.
    fn stir(&mut self) {
        self.is_stirred = true;
        self.refusals.clear();
        if self.plan_floor.is_some_and(|(_, left_out_higher)| left_out_higher) {
            self.drop_plan();
        }
    }

    fn drop_if_unused(&mut self, name: &str) {
        if self.sites.get(name).is_some_and(Site::is_unused) {
            self.sites.remove(name);
        }
    }

    fn stage(&self, uid: &str) -> Option<Stage> {
        self.holds.get(uid).map(|hold| hold.stage)
    }
}
