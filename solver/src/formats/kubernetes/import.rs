//! A whole problem from nodes and pods, which are reduced as they come so that a large cluster fits in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::constraints::{NodeSelector, Taint, Toleration};
use super::hami::Card;
use super::objects::{Node, Pod};
use super::requests::Devices;
use super::tenants::{self, Claim};
use crate::Result;
use crate::formats::Loaded;
use crate::formats::derived::{self, Derived};
use crate::formats::import::Imported;
use crate::formats::notes::Notes;
use crate::model::{self, Job, Labels, Problem};

/// Collects nodes and pods, in any order.
#[derive(Debug, Default)]
pub struct Import {
    nodes: Vec<model::Node>,
    hosts: Vec<Host>,
    jobs: Vec<Job>,
    /// One for each job.
    extras: Vec<Extra>,
    wishes: FxHashSet<Arc<Wishes>>,
    /// The size that each gang states.
    gang_sizes: HashMap<String, u32>,
    pub(super) notes: Notes,
}

/// What a node has besides its model.
#[derive(Debug, Default)]
struct Host {
    taints: Vec<Taint>,
    inventory: Option<Vec<Card>>,
    pod_limit: Option<u64>,
    pods: u64,
}

#[derive(Debug)]
struct Extra {
    /// Of a pod that waits, could move or holds GPUs.
    wishes: Option<Arc<Wishes>>,
    /// The node's name, for a bound pod.
    bound: Option<Box<(String, Claim)>>,
}

/// Where a pod may go. The pods of one controller share it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Wishes {
    selector: Labels,
    affinity: Option<NodeSelector>,
    tolerations: Vec<Toleration>,
    gates: Vec<String>,
    devices: Option<Devices>,
    needs_hami: bool,
}

impl Import {
    pub fn add_node(&mut self, node: &Node) {
        node.caveats().for_each(|caveat| self.notes.add("node", caveat, &node.metadata.name));
        self.nodes.push(node.to_model());
        self.hosts.push(Host {
            taints: node.spec.taints.iter().filter(|taint| !taint.closes_node()).cloned().collect(),
            inventory: node.inventory(),
            pod_limit: node.pod_limit(),
            pods: 0,
        });
    }

    /// Adds a pod that waits or is bound, and skips any other.
    pub fn add_pod(&mut self, pod: &Pod) {
        if pod.is_waiting() {
            self.add(pod, None);
        } else if !pod.is_finished() && !pod.spec.node_name.is_empty() {
            self.add(pod, Some((pod.spec.node_name.clone(), Claim::of(pod))));
        }
    }

    /// The problem, with the nodes and the waiting jobs in the order in which they came.
    pub fn finish(self) -> Result<Loaded<Problem>> {
        let Imported { nodes, jobs, warnings, .. } = self.into_lists();
        Ok(Loaded { value: Problem::new(nodes, jobs)?, warnings })
    }

    /// Nodes from another kind of file.
    pub(in crate::formats) fn add_nodes(&mut self, nodes: Vec<model::Node>) {
        self.hosts.extend(nodes.iter().map(|_| Host::default()));
        self.nodes.extend(nodes);
    }

    /// The nodes and the pods so far.
    pub(super) fn counts(&self) -> (usize, usize) {
        (self.nodes.len(), self.jobs.len())
    }

    pub(in crate::formats) fn into_lists(mut self) -> Imported {
        let further_parts = self.seat_bound_pods();
        self.derive_selectors();
        let mut extras = self.extras.into_iter();
        self.jobs.retain(|job| job.running.is_some() == extras.next().is_some_and(|extra| extra.bound.is_some()));
        settle_gangs(&mut self.jobs, &self.gang_sizes);
        self.jobs.extend(further_parts);
        Imported { nodes: self.nodes, jobs: self.jobs, owners: Vec::new(), warnings: self.notes.into_warnings() }
    }

    fn add(&mut self, pod: &Pod, bound: Option<(String, Claim)>) {
        let mut job = pod.to_job();
        let unmodelled = if bound.is_some() { Vec::from_iter(pod.unmodelled_holdings()) } else { pod.unmodelled() };
        for feature in unmodelled {
            self.notes.add("pod", &format!("with {feature}, which swarmfit does not model"), &job.name);
        }
        if bound.is_none() && pod.spec.preemption_policy == "Never" {
            self.notes.add("pod", "with preemptionPolicy Never, which --preempt does not heed", &job.name);
        }
        if let Some(gang) = pod.gang() {
            let size = self.gang_sizes.entry(gang.name.clone()).or_default();
            *size = gang.size.unwrap_or(0).max(*size);
            job.terms_mut().gang = Some(gang.name);
        }
        let movable = bound.is_some() && pod.is_replaceable();
        if movable {
            job.terms_mut().movable = true;
        }
        let wishes = (bound.is_none() || movable || job.gpus.count > 0).then(|| self.wishes_of(pod, &job));
        self.jobs.push(job);
        self.extras.push(Extra { wishes, bound: bound.map(Box::new) });
    }

    fn wishes_of(&mut self, pod: &Pod, job: &Job) -> Arc<Wishes> {
        let wishes = Wishes {
            selector: pod.spec.node_selector.clone(),
            affinity: pod.spec.affinity.node_affinity.required.clone(),
            tolerations: pod.spec.tolerations.clone(),
            gates: pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone()).collect(),
            devices: (job.gpus.count > 0).then(|| pod.devices()),
            needs_hami: pod.needs_hami(),
        };
        let shared = self.wishes.get(&wishes).cloned().unwrap_or_else(|| Arc::new(wishes));
        self.wishes.insert(shared.clone());
        shared
    }

    fn seat_bound_pods(&mut self) -> Vec<Job> {
        let positions: FxHashMap<&str, usize> = self.nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
        let mut tenants: Vec<Vec<(&mut Job, &Claim)>> = self.nodes.iter().map(|_| Vec::new()).collect();
        for (job, extra) in self.jobs.iter_mut().zip(&self.extras) {
            let Some((node, claim)) = extra.bound.as_deref() else { continue };
            match positions.get(node.as_str()) {
                Some(&position) => tenants[position].push((job, claim)),
                None => self.notes.add("pod", "bound to a node that is not listed, and so left out", &job.name),
            }
        }
        let mut further_parts = Vec::new();
        for ((node, host), pods) in self.nodes.iter_mut().zip(&mut self.hosts).zip(tenants) {
            host.pods = pods.len() as u64;
            let seated = tenants::seat(node, pods);
            for (device, card) in node.devices.iter_mut().zip(host.inventory.iter().flatten()) {
                device.cordoned |= seated.sharers.get(&card.id).is_some_and(|&sharers| sharers >= card.count);
            }
            for pod in &seated.cut_short {
                self.notes.add("pod", "with more GPUs than their node shows, of which the rest are left out", pod);
            }
            further_parts.extend(seated.further_parts);
        }
        further_parts
    }

    fn derive_selectors(&mut self) {
        let devices = self.nodes.iter().flat_map(|node| &node.devices);
        let models: BTreeSet<&str> = devices.map(|device| device.model.as_str()).collect();
        let taints: BTreeSet<&Taint> = self.hosts.iter().flat_map(|host| &host.taints).collect();
        let mut derived = Derived::new(&self.nodes);
        let mut known: FxHashMap<*const Wishes, (Labels, Vec<String>)> = FxHashMap::default();
        for (job, extra) in self.jobs.iter_mut().zip(&self.extras) {
            let Some(wishes) = &extra.wishes else { continue };
            let found = known.entry(Arc::as_ptr(wishes)).or_insert_with(|| {
                (wishes.selector(&self.nodes, &self.hosts, &taints, &mut derived), wishes.models(&models))
            });
            (job.selector, job.models) = found.clone();
        }
        derived.into_labels().attach(&mut self.nodes);
    }
}

impl Wishes {
    fn selector(
        &self,
        nodes: &[model::Node],
        hosts: &[Host],
        taints: &BTreeSet<&Taint>,
        derived: &mut Derived,
    ) -> Labels {
        let (mut selector, for_gpus) = (self.selector.clone(), self.devices.is_some());
        if let Some(affinity) = &self.affinity {
            let meets = |node: usize| affinity.matches(&nodes[node].name, &nodes[node].labels);
            selector.extend(derived.rule(&format!("affinity({affinity})"), "met", false, meets));
        }
        let barring: Vec<String> =
            taints.iter().filter(|taint| taint.bars(&self.tolerations)).map(ToString::to_string).collect();
        if !barring.is_empty() {
            let is_clear = |node: usize| !hosts[node].taints.iter().any(|taint| taint.bars(&self.tolerations));
            selector.extend(derived.rule(&format!("taint({})", barring.join(", ")), "absent", for_gpus, is_clear));
        }
        if self.needs_hami {
            selector
                .extend(derived.rule("hami-device-plugin", "present", true, |node| hosts[node].inventory.is_some()));
        }
        let has_room = |node: usize| hosts[node].pod_limit.is_none_or(|limit| hosts[node].pods < limit);
        selector.extend(derived.rule("pod-limit", "not-reached", for_gpus, has_room));
        selector.extend(self.gates.iter().map(|gate| derived::unmet(&format!("scheduling-gate({gate})"), "lifted")));
        selector
    }

    /// Empty if every model will do.
    fn models(&self, present: &BTreeSet<&str>) -> Vec<String> {
        let Some(devices) = &self.devices else { return Vec::new() };
        let accepted: Vec<String> =
            present.iter().filter(|model| devices.accepts(model)).map(|&model| model.into()).collect();
        match accepted.len() {
            count if count == present.len() => Vec::new(),
            0 => vec![devices.name().to_owned()],
            _ => accepted,
        }
    }
}

/// Makes each gang's pods agree, and holds back those of a gang that has too few.
fn settle_gangs(jobs: &mut [Job], sizes: &HashMap<String, u32>) {
    let mut gangs: BTreeMap<String, Vec<&mut Job>> = BTreeMap::new();
    for job in jobs {
        if let Some(name) = job.terms().gang.clone() {
            gangs.entry(name).or_default().push(job);
        }
    }
    for (name, members) in gangs {
        let (size, present) = (sizes.get(&name).copied().unwrap_or(0), members.len() as u32);
        let priority = members.iter().map(|job| job.terms().priority).max().unwrap_or(0);
        let preemptible = members.iter().all(|job| job.terms().preemptible);
        for job in members {
            if present < size && job.running.is_none() {
                job.selector
                    .extend([derived::unmet(&format!("gang({name} has {present} of {size} pods)"), "complete")]);
            }
            let terms = job.terms_mut();
            (terms.priority, terms.preemptible) = (priority, preemptible);
            terms.min_workers = (1..present).contains(&size).then_some(size);
        }
    }
}
