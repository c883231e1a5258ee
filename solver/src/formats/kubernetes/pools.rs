//! The devices that a node offers under one resource: whole, or each as several replicas.

use super::objects::Node;
use super::{GPU, NVIDIA_PREFIX, mig_model};
use crate::model::limits::{MAX_GPU_MEMORY_MIB, MAX_GPUS_PER_NODE};
use crate::model::{Device, GpuRequest, WHOLE_GPU_MILLI};

/// The device plugin can rename a resource whose devices it shares.
const SHARED_SUFFIX: &str = ".shared";
const NVIDIA_MODEL_LABELS: [&str; 3] =
    ["nvidia.com/gpu.product", "cloud.google.com/gke-accelerator", "k8s.amazonaws.com/accelerator"];
/// The model of an NVIDIA GPU whose node does not name it.
const UNNAMED_MODEL: &str = "GPU";
/// Other makers' resources, each with the label that names the product.
const MAKERS: [(&str, &str); 4] = [
    ("amd.com/gpu", "amd.com/gpu.product-name"),
    ("gpu.intel.com/i915", "gpu.intel.com/product"),
    ("gpu.intel.com/xe", "gpu.intel.com/product"),
    ("habana.ai/gaudi", "habana.ai/product.name"),
];

#[derive(Debug, Clone)]
pub(super) struct Pool {
    pub resource: String,
    pub model: String,
    /// Of each device. Whole devices have 1.
    pub replicas: u32,
    /// In replicas.
    pub allocatable: u32,
    capacity: u32,
    memory_mib: Option<u32>,
}

/// The other maker's resource that a model, or a resource, is of.
pub(super) fn other_maker(model: &str) -> Option<&'static str> {
    MAKERS.iter().map(|maker| maker.0).find(|&resource| model.split(':').next() == Some(resource))
}

/// Whether a resource counts GPUs or their slices.
pub(super) fn is_device(resource: &str) -> bool {
    resource.strip_suffix(SHARED_SUFFIX).unwrap_or(resource) == GPU
        || mig_model(resource).is_some()
        || MAKERS.iter().any(|maker| maker.0 == resource)
}

impl Node {
    /// NVIDIA's whole GPUs come first, and then the others by name.
    pub(super) fn pools(&self) -> Vec<Pool> {
        let mut resources: Vec<&str> = self
            .status
            .capacity
            .names()
            .chain(self.status.allocatable.names())
            .filter(|name| is_device(name))
            .collect();
        resources.sort_unstable_by_key(|&resource| (resource != GPU, resource));
        resources.dedup();
        resources.iter().map(|resource| self.pool(resource, &resources)).collect()
    }

    fn pool(&self, resource: &str, all: &[&str]) -> Pool {
        let (labels, base) = (&self.metadata.labels, resource.strip_suffix(SHARED_SUFFIX).unwrap_or(resource));
        let number = |suffix: &str| labels.get(&format!("{base}.{suffix}")).and_then(|text| text.parse::<u32>().ok());
        let allocatable = self.allocatable(resource).units(u32::MAX);
        let capacity = self.status.capacity.get(resource).unwrap_or_default().units(u32::MAX).max(allocatable);
        let has_both = all.contains(&base) && all.contains(&format!("{base}{SHARED_SUFFIX}").as_str());
        let model = match (MAKERS.iter().find(|maker| maker.0 == resource), mig_model(resource)) {
            (Some((_, key)), _) => labels.get(*key).map_or(resource.into(), |product| format!("{resource}:{product}")),
            (_, Some(profile)) => profile.into(),
            _ => {
                let product =
                    NVIDIA_MODEL_LABELS.iter().find_map(|key| labels.get(*key)).map_or(UNNAMED_MODEL, String::as_str);
                format!("{product}{}", if has_both && base != resource { SHARED_SUFFIX } else { "" })
            }
        };
        let replicas = match labels.get("gpu.intel.com/cards").filter(|_| resource.starts_with("gpu.intel.com/")) {
            Some(cards) => Some(capacity / cards.split('.').count() as u32),
            // The label can be ahead of the device plugin.
            None => number("replicas").filter(|_| number("count") != Some(capacity) && !(has_both && base == resource)),
        };
        let memory_mib = number("memory")
            .filter(|&mib| mib > 0 && resource.starts_with(NVIDIA_PREFIX))
            .map(|mib| mib.min(MAX_GPU_MEMORY_MIB));
        Pool {
            resource: resource.into(),
            model,
            replicas: replicas.unwrap_or(1).max(1),
            allocatable,
            capacity,
            memory_mib,
        }
    }
}

impl Pool {
    pub fn cards(&self) -> u32 {
        self.capacity.div_ceil(self.replicas)
    }

    /// Up to one more than a node may have, so that a count past the limit shows. The device plugin does not say which
    /// are unhealthy, so the last ones stand for them.
    pub fn devices(&self) -> impl Iterator<Item = Device> + use<> {
        let (device, healthy) = (
            Device { memory_mib: self.memory_mib, ..Device::new(&self.model) },
            self.allocatable.div_ceil(self.replicas),
        );
        (0..self.cards().min(MAX_GPUS_PER_NODE as u32 + 1))
            .map(move |index| Device { cordoned: index >= healthy, ..device.clone() })
    }

    /// So many replicas, which the device plugin spreads over the cards. Shares round down, so that all of a card's fit.
    pub fn request(&self, replicas: u32) -> GpuRequest {
        let count = replicas.min(self.cards().max(1));
        let share_milli =
            u64::from(replicas) * u64::from(WHOLE_GPU_MILLI) / (u64::from(self.replicas) * u64::from(count.max(1)));
        GpuRequest { count, share_milli: share_milli.clamp(1, WHOLE_GPU_MILLI.into()) as u32, memory_mib: None }
    }
}
