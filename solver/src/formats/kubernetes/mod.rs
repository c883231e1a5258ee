//! Kubernetes nodes and pods, the objects that bear on them, and their conversion to the model.
//!
//! This module serves the `swarmfit` service. It is not stable: any release may change it.

mod allocation;
mod catalogue;
mod claims;
mod constraints;
mod devices;
mod disruption;

mod hami;
mod hardware;
mod history;
mod import;
mod live;
mod nominees;
mod objects;
mod pod_rules;
mod pools;
mod quantity;
mod replicas;
mod requests;
mod selectors;
mod slices;
mod stream;
mod tenants;
#[cfg(test)]
mod tests;
mod volumes;
mod wishes;
mod workloads;
mod yaml;

pub use allocation::{Allocation, ClaimWrite};
pub use catalogue::{Catalogue, Entry, KINDS, Kind};
pub use hami::ContainerGpus;
pub use history::{History, Run};
pub use import::Import;
pub use live::{Cycle, LiveCluster, Plan, Planner, Standing};
pub use objects::{Gate, Metadata, Node, NodeSpec, NodeStatus, Owner, Pod, PodSpec, PodStatus, Time};
pub(super) use quantity::Quantity;

pub(super) use stream::is_json_of_objects;
pub use workloads::Gang;
pub(super) use yaml::{as_json, is_yaml_of_objects};

/// The annotation with the GPUs that a pod was meant to get, such as `0,1`.
pub const GPU_INDICES: &str = "swarmfit.io/gpu-indices";
/// The label that names a pod's gang.
pub const GANG: &str = "swarmfit.io/gang";
/// The label or annotation with the number of pods that a gang needs.
pub const GANG_SIZE: &str = "swarmfit.io/gang-size";
/// The annotation with how long a pod will run, such as `90min`.
pub const DURATION: &str = "swarmfit.io/duration";
/// The annotation in which HAMi lists a node's GPUs.
pub const HAMI_INVENTORY: &str = "hami.io/node-nvidia-register";
/// The annotation in which HAMi records what a pod was given.
pub const HAMI_ALLOCATED: &str = "hami.io/vgpu-devices-allocated";

/// The resource that counts a node's pods.
pub(super) const PODS: &str = "pods";
const GPU: &str = "nvidia.com/gpu";
/// Stands for the resource of a pod that has its GPUs through claims.
const CLAIMED: &str = "resource.k8s.io/claim";
const NVIDIA_PREFIX: &str = "nvidia.com/";
/// How the model of a MIG slice begins. With [`NVIDIA_PREFIX`] before it, the model is the slice's resource.
const MIG_PREFIX: &str = "mig-";

/// The model of the slices that a resource such as `nvidia.com/mig-1g.10gb` counts.
fn mig_model(resource: &str) -> Option<&str> {
    resource.strip_prefix(NVIDIA_PREFIX).filter(|model| model.starts_with(MIG_PREFIX))
}
