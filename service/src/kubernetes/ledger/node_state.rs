//! One node, with the pods that are bound to it and those that hold room on it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use swarmfit_solver::formats::kubernetes::{GPU_INDICES, HAMI_ALLOCATED, Node, Pod};
use swarmfit_solver::model::{self, Device, Job, Outcome, Problem, Running};
use swarmfit_solver::{Options, Policy, Solution, Solver};

use super::pods::{Uid, without_terms};
use crate::kubernetes::hami;

#[derive(Default)]
pub struct NodeState {
    machine: Option<Machine>,
    pods: BTreeMap<Uid, Arc<Pod>>,
    /// Each as it will be once it is bound.
    held: BTreeMap<Uid, Arc<Pod>>,
    jobs: OnceCell<Vec<Job>>,
    /// Something that was not planned has taken room, so the holds may no longer fit.
    pub needs_recheck: bool,
}

struct Machine {
    node: Arc<Node>,
    /// With no labels or UUIDs, so that it is cheap to copy and no node's mistake in them can fail a whole plan.
    hardware: model::Node,
    /// The GPUs as HAMi lists them, if it manages them.
    cards: Option<Vec<Device>>,
}

impl NodeState {
    pub fn node(&self) -> Option<&Node> {
        self.machine.as_ref().map(|machine| &*machine.node)
    }

    pub fn hardware(&self) -> Option<&model::Node> {
        self.machine.as_ref().map(|machine| &machine.hardware)
    }

    pub fn has_gpus(&self) -> bool {
        self.hardware().is_some_and(|hardware| !hardware.devices.is_empty())
    }

    pub fn is_unused(&self) -> bool {
        self.machine.is_none() && self.pods.is_empty() && self.held.is_empty()
    }

    /// Tells whether the hardware is as it was.
    pub fn set_node(&mut self, node: Option<Arc<Node>>) -> bool {
        let machine = node.map(|node| {
            let mut hardware = node.to_model();
            let cards = node.has_hami().then(|| hardware.devices.clone());
            hardware.labels.clear();
            hardware.devices.iter_mut().for_each(|device| device.uuid = None);
            Machine { node, hardware, cards }
        });
        let pair = self.machine.as_ref().zip(machine.as_ref());
        let is_same = pair.is_some_and(|(old, new)| old.hardware == new.hardware && old.cards == new.cards);
        if !is_same {
            self.jobs.take();
            self.needs_recheck = true;
        }
        self.machine = machine;
        is_same
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn held(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.held.values()
    }

    pub fn set_pod(&mut self, pod: Arc<Pod>) {
        self.jobs.take();
        self.pods.insert(pod.metadata.uid.clone(), pod);
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.jobs.take();
        self.pods.remove(uid);
    }

    /// Holds these GPUs for a pod, and gives the pod as it will be once it is bound.
    pub fn hold(&mut self, pod: &Pod, gpu_indices: &[u32]) -> Option<Arc<Pod>> {
        let machine = self.machine.as_ref()?;
        let mut pod = pod.clone();
        let indices: Vec<String> = gpu_indices.iter().map(u32::to_string).collect();
        let decision = machine.cards.as_ref().and_then(|cards| hami::decision(&pod, cards, gpu_indices));
        pod.spec.node_name.clone_from(&machine.hardware.name);
        pod.metadata.annotations.insert(GPU_INDICES.into(), indices.join(","));
        pod.metadata.annotations.remove(HAMI_ALLOCATED);
        pod.metadata.annotations.extend(decision.map(|decision| (HAMI_ALLOCATED.to_owned(), decision)));
        let pod = Arc::new(pod);
        self.jobs.take();
        self.held.insert(pod.metadata.uid.clone(), Arc::clone(&pod));
        Some(pod)
    }

    pub fn release(&mut self, uid: &str) {
        self.jobs.take();
        self.held.remove(uid);
    }

    /// Whether the pod could run here if the node were empty.
    pub fn admits(&self, pod: &Pod) -> bool {
        self.machine.as_ref().is_some_and(|machine| {
            pod.refusal(&machine.node).is_none() && (machine.cards.is_none() || hami::can_decide(pod))
        })
    }

    /// All that is taken or held here. The pods with no GPU are one job, since a node may have a hundred.
    pub fn jobs(&self) -> &[Job] {
        self.jobs.get_or_init(|| {
            let mut jobs: Vec<Job> = self.running_jobs(|_| true).into_iter().map(without_terms).collect();
            let mut rest = Job::new("", 0, 0);
            for job in jobs.extract_if(.., |job| job.gpus.count == 0) {
                rest.cpu_milli = rest.cpu_milli.saturating_add(job.cpu_milli).min(model::limits::MAX_CPU_MILLI);
                rest.memory_mib = rest.memory_mib.saturating_add(job.memory_mib).min(model::limits::MAX_MEMORY_MIB);
                rest.running = job.running.map(|running| Running::new(running.node, Vec::new()));
            }
            jobs.extend(rest.running.is_some().then_some(rest));
            jobs
        })
    }

    /// The bound and holding pods that count, as running jobs named by their pods' keys.
    pub fn running_jobs(&self, counts: impl Fn(&Pod) -> bool) -> Vec<Job> {
        let pods = self.pods().chain(self.held()).map(|pod| &**pod).filter(|pod| counts(pod));
        self.node().map(|node| node.seat(pods)).unwrap_or_default()
    }

    /// Whether the pods that count fit together.
    pub fn has_room_for(&self, counts: impl Fn(&Pod) -> bool) -> bool {
        self.solve(counts, None).is_some_and(|solution| solution.warnings.is_empty())
    }

    /// Where this job would go beside the pods that count.
    pub fn gpus_for(&self, job: Job, counts: impl Fn(&Pod) -> bool) -> Option<Vec<u32>> {
        match self.solve(counts, Some(job))?.outcomes.pop()? {
            Outcome::Placed(mut placements) => placements.pop().map(|placement| placement.gpu_indices),
            _ => None,
        }
    }

    fn solve(&self, counts: impl Fn(&Pod) -> bool, waiting: Option<Job>) -> Option<Solution> {
        let jobs = self.running_jobs(counts).into_iter().chain(waiting).enumerate().map(|(number, mut job)| {
            job.name = number.to_string();
            without_terms(job)
        });
        let problem = Problem::new(vec![self.hardware()?.clone()], jobs.collect()).ok()?;
        let mut options = Options::default();
        options.policy = Policy::BestFit;
        Solver::new(options).solve(&problem).ok()
    }
}
