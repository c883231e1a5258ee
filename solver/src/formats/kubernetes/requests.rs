//! What a pod asks for, by the rules of kube-scheduler.

use std::collections::BTreeSet;

use super::hami::{self, ContainerGpus, ModelFilter};
use super::objects::{Container, Pod, Requirements};
use super::pools;
use super::quantity::{Quantity, at_most};
use super::{CLAIMED, DURATION, GPU, MIG_PREFIX, mig_model};
use crate::formats::time::parse_duration_ms;
use crate::model::limits::MAX_AMOUNTS;
use crate::model::limits::{MAX_CPU_MILLI, MAX_GPUS_PER_JOB, MAX_MEMORY_MIB, MAX_TIME_MS};
use crate::model::{GpuRequest, Job, Terms, WHOLE_GPU_MILLI};
use crate::{InputError, model};

/// Controllers that make a new pod when one is evicted.
const REPLACING_OWNERS: [&str; 4] = ["ReplicaSet", "ReplicationController", "StatefulSet", "Job"];
const UNMODELLED_ANNOTATIONS: [(&str, &str); 3] = [
    ("gpu-fraction", "KAI's GPU fractions"),
    ("gpu-memory", "KAI's GPU fractions"),
    ("nvidia.com/numa-bind", "HAMi's NUMA binding"),
];

/// The devices that a pod accepts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Devices {
    Gpus(ModelFilter),
    Slices(String),
    /// Those of this resource.
    OtherMaker(&'static str),
    /// Whichever its claims select.
    Claimed,
}

impl Devices {
    pub fn accepts(&self, model: &str) -> bool {
        match self {
            Self::Gpus(filter) => {
                !model.starts_with(MIG_PREFIX) && pools::other_maker(model).is_none() && filter.accepts(model)
            }
            Self::Slices(profile) => model == profile,
            Self::OtherMaker(resource) => pools::other_maker(model) == Some(resource),
            Self::Claimed => true,
        }
    }

    /// What to call them when the cluster has none.
    pub fn name(&self) -> &str {
        match self {
            Self::Gpus(filter) => filter.admitted().unwrap_or(GPU),
            Self::Slices(profile) => profile,
            Self::OtherMaker(resource) => resource,
            Self::Claimed => CLAIMED,
        }
    }
}

impl Requirements {
    /// A limit stands in for a request that is absent.
    pub(super) fn request(&self, resource: &str) -> Option<Quantity> {
        self.requests.get(resource).or(self.limits.get(resource))
    }
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Pod {
    /// `namespace/name`, which is also the name of its job.
    pub fn key(&self) -> String {
        self.metadata.key()
    }

    /// Whether it has ended, and so holds nothing.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether it needs a node, now or once its gates are lifted.
    pub fn is_waiting(&self) -> bool {
        self.spec.node_name.is_empty() && !self.is_finished() && self.metadata.deletion_timestamp.is_none()
    }

    /// A waiting job with its amounts, priority and age. Its selector, models and gang depend on the cluster.
    pub fn to_job(&self) -> Job {
        let cpu_milli = at_most(self.host_request("cpu").milli, MAX_CPU_MILLI);
        let memory_mib = self.host_request("memory").mib_up(MAX_MEMORY_MIB);
        let mut job = Job::new(self.key(), cpu_milli, memory_mib).with_gpus(self.gpus());
        let terms = Terms {
            priority: self.spec.priority,
            submit_ms: self.metadata.creation_timestamp.map(|time| time.ms.clamp(-MAX_TIME_MS, MAX_TIME_MS)),
            preemptible: !self.belongs_to_its_node(),
            ..Terms::NONE
        };
        job.terms = (terms != Terms::NONE).then(|| Box::new(terms));
        job
    }

    /// Whether its scheduler has tried it, and found no node.
    pub fn is_unschedulable(&self) -> bool {
        self.has_condition("PodScheduled", "Unschedulable")
    }

    /// Whether it is being evicted, or stopped for its node's sake.
    pub fn is_disrupted(&self) -> bool {
        self.status.conditions.iter().any(|own| own.kind == "DisruptionTarget" && own.status == "True")
    }

    fn has_condition(&self, kind: &str, reason: &str) -> bool {
        self.status.conditions.iter().any(|own| own.kind == kind && own.reason == reason)
    }

    /// The run time that its annotation states, or why that cannot be read.
    pub fn stated_duration_ms(&self) -> Option<Result<i64, InputError>> {
        self.metadata.annotations.get(DURATION).map(|text| parse_duration_ms(text).map(|ms| ms.clamp(0, MAX_TIME_MS)))
    }

    pub fn time_limit_ms(&self) -> Option<i64> {
        self.spec.active_deadline_seconds.map(|limit_s| limit_s.saturating_mul(1000).clamp(0, MAX_TIME_MS))
    }

    /// Whether a container asks for GPUs or their slices. Its claims may too.
    pub fn requests_gpus(&self) -> bool {
        self.device_request().is_some()
    }

    /// Whether a container names a part of a GPU and no count, which only HAMi's webhook would add.
    pub fn lacks_gpu_count(&self) -> bool {
        self.containers().any(ContainerGpus::lacks_count)
    }

    /// An init container's part would count on top of the others' for as long as the pod runs.
    pub(super) fn initialises_on_gpus(&self) -> bool {
        self.spec.init_containers.iter().any(|container| ContainerGpus::of(container).count > 0)
    }

    /// What each of `spec.containers` asks for.
    pub fn container_gpus(&self) -> Vec<ContainerGpus> {
        self.spec.containers.iter().map(ContainerGpus::of).collect()
    }

    /// Whether it asks for a part of a GPU, or for a size of one, which only HAMi can give.
    pub fn needs_hami(&self) -> bool {
        let gpus = self.gpus();
        gpus != GpuRequest::whole(gpus.count)
    }

    /// What it asks for that its job does not, whatever other objects say.
    pub(super) fn unmodelled(&self) -> Vec<&'static str> {
        let asked: Vec<GpuRequest> = self.asking_containers().map(|gpus| GpuRequest { count: 1, ..gpus }).collect();
        let is_unequal = asked.iter().any(|gpus| *gpus != asked[0]);
        self.unmodelled_holdings()
            .into_iter()
            .chain(is_unequal.then_some("unequal parts of GPUs (each counts as the largest)"))
            .collect()
    }

    /// The part of that which it keeps from others while it runs.
    pub(super) fn unmodelled_holdings(&self) -> BTreeSet<&'static str> {
        let annotated = UNMODELLED_ANNOTATIONS.iter().filter(|(key, _)| self.metadata.annotations.contains_key(*key));
        annotated.map(|(_, feature)| *feature).collect()
    }

    /// The resource that its GPUs are of, and how many of that it asks for.
    pub(super) fn device_request(&self) -> Option<(&str, u32)> {
        if let count @ 1.. = self.whole_gpu_count() {
            return Some((GPU, count));
        }
        let slices = self.resources().find(|resource| mig_model(resource).is_some());
        let resource = slices.or_else(|| self.resources().find(|resource| pools::is_device(resource)))?;
        Some((resource, self.peak_of(resource).units(MAX_GPUS_PER_JOB)))
    }

    /// The devices of that resource that it accepts.
    pub(super) fn accepted_devices(&self) -> Devices {
        self.device_request()
            .and_then(|(resource, _)| pools::other_maker(resource))
            .map_or_else(|| self.devices(), Devices::OtherMaker)
    }

    /// All else that it asks for, a second kind of device included.
    pub(super) fn other_resources(&self) -> model::Resources {
        let own = self.device_request().map(|request| request.0);
        let names = self.resources().chain(self.spec.overhead.names()).chain(self.spec.resources.requests.names());
        let others = names.filter(|&name| {
            !["cpu", "memory"].contains(&name) && Some(name) != own && !hami::RESOURCES.contains(&name)
        });
        let mut all: model::Resources = others.map(|name| (name.into(), self.host_request(name).count())).collect();
        while all.len() > MAX_AMOUNTS - 2 {
            all.pop_last();
        }
        all
    }

    fn peak_of(&self, resource: &str) -> Quantity {
        self.peak(|container| container.resources.request(resource).unwrap_or_default())
    }

    /// Whether a controller would replace it, on any node that its job accepts. Where one with an affinity or a spread
    /// would go depends on the moment.
    pub(super) fn is_replaceable(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| REPLACING_OWNERS.contains(&owner.kind.as_str()))
            && self.metadata.deletion_timestamp.is_none()
            && self.labelled_gang().is_none()
            && self.controllers_gang().is_none()
            && !self.asks_to_stay()
            && self.unmodelled().is_empty()
            && self.spec.resource_claims.is_empty()
            && self.volume_claims().is_empty()
            && self.spec.affinity.pod_affinity.required.is_empty()
            && self.spec.topology_spread_constraints.iter().all(|spread| spread.when_unsatisfiable == "ScheduleAnyway")
    }

    fn devices(&self) -> Devices {
        let profile = self.resources().find_map(mig_model).filter(|_| self.whole_gpu_count() == 0);
        profile.map_or_else(
            || Devices::Gpus(ModelFilter::of(&self.metadata.annotations)),
            |profile| Devices::Slices(profile.to_owned()),
        )
    }

    pub(super) fn namespace(&self) -> &str {
        self.metadata.namespace()
    }

    /// A DaemonSet's pod or a static one, which would only come back to the same node.
    pub fn belongs_to_its_node(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
            || self.metadata.owner_references.iter().any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.containers.iter().chain(&self.spec.init_containers)
    }

    fn resources(&self) -> impl Iterator<Item = &str> {
        self.containers()
            .flat_map(|container| container.resources.requests.names().chain(container.resources.limits.names()))
    }

    fn asking_containers(&self) -> impl Iterator<Item = GpuRequest> {
        self.containers().map(ContainerGpus::of).filter(|gpus| gpus.count > 0).map(ContainerGpus::request)
    }

    fn whole_gpu_count(&self) -> u32 {
        self.peak(|container| Quantity { milli: u64::from(ContainerGpus::of(container).count) * 1000 })
            .units(MAX_GPUS_PER_JOB)
    }

    /// One request that covers every container's, with a GPU of its own for each.
    fn gpus(&self) -> GpuRequest {
        let covering = self.asking_containers().reduce(|a, b| {
            let comparable = a.memory_mib.is_some() == b.memory_mib.is_some();
            let share_milli = if comparable { a.share_milli.max(b.share_milli) } else { WHOLE_GPU_MILLI };
            GpuRequest { count: a.count, share_milli, memory_mib: a.memory_mib.max(b.memory_mib) }
        });
        if let Some(covering) = covering {
            return GpuRequest { count: self.whole_gpu_count(), ..covering };
        }
        let slices = self.resources().find(|resource| mig_model(resource).is_some());
        let count = slices.map(|resource| self.peak_of(resource));
        GpuRequest::whole(count.unwrap_or_default().units(MAX_GPUS_PER_JOB))
    }

    /// Of all but its GPUs: the pod's own request if it has one, or else its containers', and then the overhead.
    pub(super) fn host_request(&self, resource: &str) -> Quantity {
        let statuses = || self.status.container_statuses.iter().chain(&self.status.init_container_statuses);
        // The node will never grant such a resize.
        let is_infeasible = self.status.resize == "Infeasible" || self.has_condition("PodResizePending", "Infeasible");
        let of_containers = self.peak(|container| {
            let status = statuses().find(|status| status.name == container.name);
            let held = status.and_then(|status| {
                status.allocated_resources.get(resource).max(status.resources.requests.get(resource))
            });
            let asked = container.resources.request(resource).filter(|_| !(is_infeasible && held.is_some()));
            asked.max(held).unwrap_or_default()
        });
        let own = &self.spec.resources;
        let own = own.requests.get(resource).or(own.limits.get(resource).filter(|_| of_containers.milli == 0));
        own.unwrap_or(of_containers).plus(self.spec.overhead.get(resource).unwrap_or_default())
    }

    /// The most that it needs at once. Init containers run in turn, and a sidecar runs on from its turn.
    fn peak(&self, need: impl Fn(&Container) -> Quantity) -> Quantity {
        let (mut sidecars, mut peak) = (Quantity::default(), Quantity::default());
        for container in &self.spec.init_containers {
            let together = sidecars.plus(need(container));
            peak = peak.max(together);
            if container.is_sidecar() {
                sidecars = together;
            }
        }
        self.spec.containers.iter().map(need).fold(sidecars, Quantity::plus).max(peak)
    }
}
