//! What a node has to give.

use super::hami::{self, Card};
use super::objects::Node;
use super::quantity::{Quantity, at_most};
use super::{GPU, HAMI_INVENTORY, mig_model};
use crate::model::limits::{MAX_CPU_MILLI, MAX_GPU_MEMORY_MIB, MAX_GPUS_PER_NODE, MAX_MEMORY_MIB};
use crate::model::{self, Device};

const MODEL_LABELS: [&str; 3] =
    ["nvidia.com/gpu.product", "cloud.google.com/gke-accelerator", "k8s.amazonaws.com/accelerator"];
/// The model of a GPU whose node does not name it.
const UNNAMED_MODEL: &str = "GPU";
/// One more than a node may have, so that a count past the limit shows.
const MAX_COUNTED: u32 = MAX_GPUS_PER_NODE as u32 + 1;

impl Node {
    /// The node with its own labels. Taints are not among them: see [`Pod::refusal`](super::Pod::refusal).
    pub fn to_model(&self) -> model::Node {
        let cpu_milli = at_most(self.allocatable("cpu").milli, MAX_CPU_MILLI);
        let memory_mib = self.allocatable("memory").mib_down(MAX_MEMORY_MIB);
        let mut node = model::Node::new(self.metadata.name.as_str(), cpu_milli, memory_mib);
        node.devices = self.devices().take(MAX_GPUS_PER_NODE).collect();
        node.labels = self.metadata.labels.clone();
        node.cordoned = self.spec.unschedulable || self.spec.taints.iter().any(|taint| taint.closes_node());
        node
    }

    /// Whether HAMi manages its GPUs.
    pub fn has_hami(&self) -> bool {
        self.inventory().is_some()
    }

    /// The most pods that it takes.
    pub fn pod_limit(&self) -> Option<u64> {
        self.status.allocatable.get("pods").map(|pods| pods.milli / 1000)
    }

    pub(super) fn inventory(&self) -> Option<Vec<Card>> {
        hami::inventory(&self.metadata.annotations)
    }

    /// What its conversion leaves out, each as the end of a sentence about nodes.
    pub(super) fn caveats(&self) -> impl Iterator<Item = &'static str> {
        let inventory = self.inventory();
        let replicas = self.metadata.labels.get("nvidia.com/gpu.replicas").and_then(|count| count.parse::<u32>().ok());
        [
            (self.devices().count() > MAX_GPUS_PER_NODE, "with more than 64 GPUs or slices, of which 64 are used"),
            (
                inventory.is_none() && self.metadata.annotations.contains_key(HAMI_INVENTORY),
                "whose HAMi inventory cannot be read, so that each advertised part counts as a GPU",
            ),
            (
                inventory.iter().flatten().any(Card::is_unusual),
                "on which HAMi cuts MIG slices or oversubscribes compute, which is not modelled",
            ),
            (
                inventory.is_none() && replicas.is_some_and(|count| count > 1),
                "with time-sliced GPUs, of which each replica counts as a GPU",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, caveat)| applies.then_some(caveat))
    }

    /// Old kubelets and hand-made nodes may state only a capacity.
    fn allocatable(&self, resource: &str) -> Quantity {
        self.status.allocatable.get(resource).or(self.status.capacity.get(resource)).unwrap_or_default()
    }

    /// The whole GPUs, and then the MIG slices by profile.
    fn devices(&self) -> impl Iterator<Item = Device> {
        let model = MODEL_LABELS.iter().find_map(|key| self.metadata.labels.get(*key));
        let whole = match self.inventory() {
            Some(cards) => cards.into_iter().map(registered).collect(),
            None => self.advertised(GPU, model.map_or(UNNAMED_MODEL, String::as_str)),
        };
        let mut resources: Vec<&str> = self.status.capacity.names().chain(self.status.allocatable.names()).collect();
        resources.sort_unstable();
        resources.dedup();
        let slices = resources.into_iter().filter_map(|resource| Some(self.advertised(resource, mig_model(resource)?)));
        whole.into_iter().chain(slices.flatten())
    }

    /// The device plugin does not say which of its devices are unhealthy, so the last ones stand for them.
    fn advertised(&self, resource: &str, model: &str) -> Vec<Device> {
        let healthy = self.allocatable(resource).units(MAX_COUNTED);
        let present = self.status.capacity.get(resource).unwrap_or_default().units(MAX_COUNTED).max(healthy);
        let memory_mib = self.metadata.labels.get(&format!("{resource}.memory")).and_then(|mib| mib.parse().ok());
        let device = Device { memory_mib: memory_mib.and_then(card_memory), ..Device::new(model) };
        (0..present).map(|index| Device { cordoned: index >= healthy, ..device.clone() }).collect()
    }
}

fn registered(card: Card) -> Device {
    Device {
        memory_mib: card_memory(card.devmem),
        uuid: Some(card.id).filter(|id| !id.is_empty()),
        cordoned: !card.health,
        ..Device::new(card.model)
    }
}

fn card_memory(memory_mib: u32) -> Option<u32> {
    (memory_mib > 0).then(|| memory_mib.min(MAX_GPU_MEMORY_MIB))
}
