//! One node, with the pods that are bound to it and those that hold room on it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use swarmfit_solver::formats::kubernetes::{GPU_INDICES, HAMI_ALLOCATED, Node, Pod};

use super::Uid;
use crate::kubernetes::hami;

const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Default)]
pub struct NodeState {
    node: Option<Arc<Node>>,
    pub has_plugin_gpus: bool,
    pods: BTreeMap<Uid, Arc<Pod>>,
    /// Each as it will be once it is bound.
    held: BTreeMap<Uid, Arc<Pod>>,
    digest: OnceCell<Digest>,
    /// Something that was not planned has taken room, so the holds may no longer fit.
    pub needs_recheck: bool,
}

/// A node may have a hundred pods that only take CPU and memory. Most cycles need no more than their sum.
pub struct Digest {
    /// Less what those take.
    pub node: Node,
    /// The lowest priority among those that could be evicted.
    pub min_priority: Option<i32>,
    pub other_pods: Vec<Arc<Pod>>,
}

/// Whether a pod keeps others from nodes besides its own.
pub fn repels_afar(pod: &Pod) -> bool {
    pod.repelling_keys().any(|key| key != HOSTNAME)
}

impl NodeState {
    pub fn node(&self) -> Option<&Node> {
        self.node.as_deref()
    }

    pub fn is_unused(&self) -> bool {
        self.node.is_none() && self.pods.is_empty() && self.held.is_empty()
    }

    /// Tells whether the hardware is as it was.
    pub fn set_node(&mut self, node: Option<Arc<Node>>) -> bool {
        let is_same = self.node.as_ref().zip(node.as_ref()).is_some_and(|(old, new)| old.has_same_hardware(new));
        self.has_plugin_gpus =
            if is_same { self.has_plugin_gpus } else { node.as_ref().is_some_and(|node| node.has_gpus()) };
        self.needs_recheck |= !is_same;
        (self.node, self.digest) = (node, OnceCell::new());
        is_same
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn held(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.held.values()
    }

    pub fn set_pod(&mut self, pod: Arc<Pod>) {
        self.digest.take();
        self.pods.insert(pod.metadata.uid.clone(), pod);
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.digest.take();
        self.pods.remove(uid);
    }

    /// Holds these GPUs for a pod, and gives the pod as it will be once it is bound.
    pub fn hold(&mut self, pod: &Pod, gpu_indices: &[u32]) -> Option<Arc<Pod>> {
        let (node, mut pod) = (self.node.as_ref()?, pod.clone());
        let indices: Vec<String> = gpu_indices.iter().map(u32::to_string).collect();
        let decision = node.hami_cards().and_then(|cards| hami::decision(&pod, &cards, gpu_indices));
        pod.spec.node_name.clone_from(&node.metadata.name);
        pod.metadata.annotations.insert(GPU_INDICES.into(), indices.join(","));
        pod.metadata.annotations.remove(HAMI_ALLOCATED);
        pod.metadata.annotations.extend(decision.map(|decision| (HAMI_ALLOCATED.to_owned(), decision)));
        let pod = Arc::new(pod);
        self.held.insert(pod.metadata.uid.clone(), Arc::clone(&pod));
        Some(pod)
    }

    pub fn release(&mut self, uid: &str) {
        self.held.remove(uid);
    }

    pub fn digest(&self) -> Option<&Digest> {
        let is_plain = |pod: &&Arc<Pod>| {
            !pod.requests_gpus()
                && pod.spec.resource_claims.is_empty()
                && pod.gang().is_none()
                && pod.repelling_keys().next().is_none()
        };
        let node = self.node()?;
        Some(self.digest.get_or_init(|| {
            let (plain, others): (Vec<_>, Vec<_>) = self.pods().partition(is_plain);
            Digest {
                node: node.less(plain.iter().map(|pod| &***pod)),
                min_priority: plain.iter().filter(|pod| !pod.belongs_to_its_node()).map(|pod| pod.spec.priority).min(),
                other_pods: others.into_iter().cloned().collect(),
            }
        }))
    }
}
