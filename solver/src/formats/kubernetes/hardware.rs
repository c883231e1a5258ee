//! What a node has to give.

use super::hami::{self, Card};
use super::objects::Node;
use super::pools::{self, Pool};
use super::quantity::{Quantity, at_most};
use super::{GPU, HAMI_INVENTORY, mig_model};
use crate::model::limits::{MAX_AMOUNTS, MAX_CPU_MILLI, MAX_GPU_MEMORY_MIB, MAX_GPUS_PER_NODE, MAX_MEMORY_MIB};
use crate::model::{self, Device};

impl Node {
    /// The node as an extender sees it, with NVIDIA's devices, of which each replica is one. kube-scheduler counts the
    /// rest. For taints, see [`Pod::refusal`](super::Pod::refusal).
    pub fn to_model(&self) -> model::Node {
        let mut pools = self.pools();
        pools.retain(|pool| pool.resource == GPU || mig_model(&pool.resource).is_some());
        pools.iter_mut().for_each(|pool| pool.replicas = 1);
        self.with_pools(&pools)
    }

    /// The node with its real cards, and its other resources.
    pub(super) fn to_full_model(&self, pools: &[Pool]) -> model::Node {
        let names = self.status.allocatable.names().chain(self.status.capacity.names());
        let others = names.filter(|&name| !["cpu", "memory"].contains(&name) && !pools::is_device(name));
        let mut resources: model::Resources =
            others.map(|name| (name.into(), self.allocatable(name).count())).collect();
        // Its devices may yet be counted too.
        resources = resources.into_iter().take(MAX_AMOUNTS.saturating_sub(pools.len() + 1)).collect();
        model::Node { resources, ..self.with_pools(pools) }
    }

    fn with_pools(&self, pools: &[Pool]) -> model::Node {
        let cpu_milli = at_most(self.allocatable("cpu").milli, MAX_CPU_MILLI);
        let memory_mib = self.allocatable("memory").mib_down(MAX_MEMORY_MIB);
        let mut node = model::Node::new(self.metadata.name.as_str(), cpu_milli, memory_mib);
        node.devices = self.devices(pools).take(MAX_GPUS_PER_NODE).collect();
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
    pub(super) fn caveats(&self, pools: &[Pool]) -> impl Iterator<Item = &'static str> + use<> {
        let inventory = self.inventory();

        [
            (self.devices(pools).count() > MAX_GPUS_PER_NODE, "with more than 64 GPUs or slices, of which 64 are used"),
            (
                inventory.is_none() && self.metadata.annotations.contains_key(HAMI_INVENTORY),
                "whose HAMi inventory cannot be read, so that each advertised part counts as a GPU",
            ),
            (
                inventory.iter().flatten().any(Card::is_unusual),
                "on which HAMi cuts MIG slices or oversubscribes compute, which is not modelled",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, caveat)| applies.then_some(caveat))
    }

    /// Old kubelets and hand-made nodes may state only a capacity.
    pub(super) fn allocatable(&self, resource: &str) -> Quantity {
        self.status.allocatable.get(resource).or(self.status.capacity.get(resource)).unwrap_or_default()
    }

    /// HAMi's GPUs, and then the devices of these pools.
    fn devices(&self, pools: &[Pool]) -> impl Iterator<Item = Device> {
        let inventory = self.inventory();
        let has_hami = inventory.is_some();
        let advertised = pools.iter().filter(move |pool| !has_hami || pool.resource != GPU).flat_map(Pool::devices);
        inventory.into_iter().flatten().map(registered).chain(advertised)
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
