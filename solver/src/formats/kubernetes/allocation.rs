//! The writes that give a pod's ResourceClaims the GPUs that were chosen for it, and take them back.

use serde_json::{Value, json};

use super::catalogue::Catalogue;
use super::claims::{ALLOCATED_FOR, PodClaims, ResourceClaim};
use super::objects::Pod;
use super::slices::{DeviceId, Listed};

const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

/// How far a pod is from having these GPUs of a node.
#[derive(Debug)]
pub enum Allocation {
    /// A device plugin serves it.
    NotNeeded,
    /// kube-scheduler picks its devices, as for a plain request.
    ByScheduler,
    Due(Vec<ClaimWrite>),
    /// Its own claim, or that of another pod that swarmfit places, must first give up an allocation.
    Blocked,
    /// Some other claim has one of them.
    Taken,
    Done,
}

/// The merge patches that allocate one claim, or withdraw its allocation.
#[derive(Debug, Clone)]
pub struct ClaimWrite {
    pub namespace: String,
    pub name: String,
    /// The version that they are for.
    pub resource_version: String,
    /// It goes first, since a patch of the status cannot change it.
    pub metadata: Option<Value>,
    pub status: Value,
    devices: Vec<DeviceId>,
}

impl ClaimWrite {
    /// Whether both are for one claim, or give out one device.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (&self.namespace, &self.name) == (&other.namespace, &other.name)
            || self.devices.iter().any(|id| other.devices.contains(id))
    }

    fn withdrawal(claim: &ResourceClaim) -> Self {
        Self {
            namespace: claim.metadata.namespace().into(),
            name: claim.metadata.name.clone(),
            resource_version: claim.metadata.resource_version.clone(),
            metadata: None,
            status: json!({"allocation": null, "reservedFor": null, "devices": null}),
            devices: claim.devices().cloned().collect(),
        }
    }
}

impl Catalogue {
    /// `is_withdrawn` says whether what swarmfit allocated for the pod of a UID will be taken back.
    pub fn allocation(&self, pod: &Pod, gpu_indices: &[u32], is_withdrawn: impl Fn(&str) -> bool) -> Allocation {
        let listed = self.dra.slices.on(&pod.spec.node_name);
        let ask = PodClaims::of(pod).map(|claims| self.dra.ask(&claims)).unwrap_or_default();
        let chosen = Vec::from_iter(gpu_indices.iter().filter_map(|&index| listed.get(index as usize)));
        let is_sure = |gpu: &&Listed| gpu.is_plain() && ask.selections.iter().any(|own| gpu.meets(own) == Some(true));
        let is_ours =
            |claim: &&ResourceClaim| !claim.is_allocated() || claim.allocated_for() == Some(&pod.metadata.uid);
        if chosen.is_empty() {
            return Allocation::NotNeeded;
        } else if pod.requests_gpus()
            || ask.is_approximate
            || !chosen.iter().all(is_sure)
            || !ask.claims.iter().all(is_ours)
        {
            return Allocation::ByScheduler;
        }
        let is_other = |claim: &&ResourceClaim| !ask.claims.iter().any(|own| std::ptr::eq(*own, *claim));
        let rivals =
            self.dra.claims.values().filter(|claim| claim.devices().any(|id| chosen.iter().any(|gpu| gpu.is(id))));
        if let Some(all_go) = rivals
            .filter(is_other)
            .map(|claim| withdrawable_for(claim).is_some_and(&is_withdrawn))
            .reduce(|a, b| a && b)
        {
            return if all_go { Allocation::Blocked } else { Allocation::Taken };
        }
        let (mut gpus, mut writes) = (chosen.iter().map(|gpu| gpu.id()), Vec::new());
        for claim in &ask.claims {
            let count: u32 = claim.spec.devices.requests.iter().map(|request| request.count()).sum();
            let devices = Vec::from_iter(gpus.by_ref().take(count as usize));
            if devices.len() < count as usize || claim.is_allocated() && !claim.devices().eq(&devices) {
                return Allocation::Blocked;
            } else if !claim.is_allocated() {
                writes.push(self.allocating(claim, pod, devices));
            }
        }
        match (gpus.next(), writes.is_empty()) {
            // A claim is yet to be made from its template.
            (Some(_), _) => Allocation::Blocked,
            (None, true) => Allocation::Done,
            (None, false) => Allocation::Due(writes),
        }
    }

    /// The driver gets the configuration of each request's class, and then the claim's own.
    fn allocating(&self, claim: &ResourceClaim, pod: &Pod, devices: Vec<DeviceId>) -> ClaimWrite {
        let wanted = &claim.spec.devices;
        let requests =
            wanted.requests.iter().flat_map(|request| std::iter::repeat_n(&request.name, request.count() as usize));
        let result = |(request, id): (&String, &DeviceId)| json!({"request": request, "driver": id.driver, "pool": id.pool, "device": id.device});
        let of_classes = wanted.requests.iter().flat_map(|request| {
            let class =
                self.dra.classes.get(&request.terms().device_class_name).into_iter().flat_map(|class| &class.config);
            class.map(|own| json!({"source": "FromClass", "requests": [request.name], "opaque": own["opaque"]}))
        });
        let of_claim = wanted
            .config
            .iter()
            .map(|own| json!({"source": "FromClaim", "requests": own["requests"], "opaque": own["opaque"]}));
        let on_node = json!({"key": "metadata.name", "operator": "In", "values": [pod.spec.node_name]});
        let allocation = json!({
            "devices": {"results": Vec::from_iter(requests.zip(&devices).map(result)), "config": Vec::from_iter(of_classes.chain(of_claim))},
            "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [on_node]}]},
        });
        let finalizers = Vec::from_iter(
            claim.metadata.finalizers.iter().map(String::as_str).filter(|&own| own != FINALIZER).chain([FINALIZER]),
        );
        ClaimWrite {
            metadata: Some(json!({"finalizers": finalizers, "annotations": {ALLOCATED_FOR: pod.metadata.uid}})),
            status: json!({"allocation": allocation}),
            devices,
            ..ClaimWrite::withdrawal(claim)
        }
    }

    /// Takes back what swarmfit allocated for each pod of whose UID `is_withdrawn` says so.
    pub fn withdrawals(&self, is_withdrawn: impl Fn(&str) -> bool) -> Vec<ClaimWrite> {
        self.dra
            .claims
            .values()
            .filter(|claim| withdrawable_for(claim).is_some_and(&is_withdrawn))
            .map(ClaimWrite::withdrawal)
            .collect()
    }

    /// Whether a write shows in its claim, or the claim is gone.
    pub fn shows(&self, write: &ClaimWrite) -> bool {
        self.dra
            .claims
            .get(&format!("{}/{}", write.namespace, write.name))
            .is_none_or(|claim| claim.is_allocated() == write.metadata.is_some())
    }

    /// Whether a bound pod has devices that no claim shows yet.
    pub fn lacks_allocation_of(&self, pod: &Pod) -> bool {
        let Some(claims) = PodClaims::of(pod) else { return false };
        claims
            .for_request
            .as_ref()
            .is_some_and(|key| self.dra.claims.get(key).is_none_or(|claim| !claim.is_allocated()))
            || self.dra.ask(&claims).claims.iter().any(|claim| !claim.is_allocated())
    }

    /// The UIDs of the pods for which swarmfit allocated a device that a claim of another scheduler has too.
    pub fn doubly_allocated(&self) -> Vec<&String> {
        let (ours, others): (Vec<_>, Vec<_>) =
            self.dra.claims.values().partition(|claim| claim.allocated_for().is_some());
        let taken = rustc_hash::FxHashSet::from_iter(others.iter().flat_map(|claim| claim.devices()));
        ours.into_iter()
            .filter(|claim| claim.devices().any(|id| taken.contains(id)))
            .filter_map(ResourceClaim::allocated_for)
            .collect()
    }
}

/// The pod that swarmfit allocated a claim for, unless another has come to use it.
fn withdrawable_for(claim: &ResourceClaim) -> Option<&str> {
    let uid = claim.allocated_for().filter(|_| claim.is_allocated())?;
    claim.status.reserved_for.iter().all(|own| own.uid == *uid).then_some(uid)
}
