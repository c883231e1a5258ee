//! What a node has to give.

use super::hami::{self, Card};
use super::objects::{Node, Pod};
use super::pools::{self, Pool};
use super::quantity::{Quantity, at_most};
use super::{GPU, HAMI_INVENTORY, PODS};
use crate::model::limits::{MAX_AMOUNTS, MAX_CPU_MILLI, MAX_GPU_MEMORY_MIB, MAX_GPUS_PER_NODE, MAX_MEMORY_MIB};
use crate::model::{self, Device, GpuRequest, WHOLE_GPU_MILLI};

impl Node {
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

    /// Its GPUs, if HAMi manages them.
    pub fn hami_cards(&self) -> Option<Vec<Device>> {
        Some(self.inventory()?.into_iter().map(registered).collect())
    }

    /// Whether a device plugin gives it any.
    pub fn has_gpus(&self) -> bool {
        !self.pools().is_empty() || self.inventory().is_some()
    }

    pub fn has_same_hardware(&self, other: &Self) -> bool {
        self.status == other.status && hami::have_same_inventory(self, other)
    }

    /// What a pod holds of its GPUs, each by the larger of its compute and its memory.
    pub fn gpus_held_by(&self, pod: &Pod) -> GpuRequest {
        let Some((resource, count)) = pod.device_request() else { return GpuRequest::NONE };
        let asked = pod.to_job().gpus;
        if let Some(card) = self.inventory().filter(|_| resource == GPU).and_then(|cards| cards.into_iter().next()) {
            let by_memory = asked.memory_mib.map_or(0, |mib| (mib * WHOLE_GPU_MILLI).div_ceil(card.devmem.max(1)));
            return GpuRequest { share_milli: asked.share_milli.max(by_memory).min(WHOLE_GPU_MILLI), ..asked };
        }
        self.pools()
            .iter()
            .find(|pool| pool.resource == resource && pool.replicas > 1)
            .map_or(GpuRequest::whole(count), |pool| pool.request(count))
    }

    /// The node with what these pods leave of it. They hold no GPU.
    #[must_use]
    pub fn less<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let mut node = self.clone();
        let mut take = |resource: &str, amount: Quantity| {
            let left = Quantity { milli: node.allocatable(resource).milli.saturating_sub(amount.milli) };
            node.spec.unschedulable |= resource == PODS && left.milli == 0 && self.allocatable(PODS).milli > 0;
            node.status.allocatable.set(resource, left);
        };
        for pod in pods {
            take(PODS, Quantity { milli: 1000 });
            let others = pod.other_resources();
            let resources =
                others.keys().map(String::as_str).chain(["cpu", "memory"]).filter(|name| !pools::is_device(name));
            resources.for_each(|resource| take(resource, pod.host_request(resource)));
        }
        node
    }

    pub(super) fn inventory(&self) -> Option<Vec<Card>> {
        hami::inventory(self)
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
                inventory.iter().flatten().any(Card::is_cut_by_hami),
                "with GPUs that HAMi cuts into MIG slices, which take no new pods",
            ),
            (
                inventory.iter().flatten().any(Card::is_oversubscribed),
                "on which HAMi oversubscribes compute, which is not modelled",
            ),
            (
                inventory.is_some() && hami::is_stale(self),
                "whose HAMi inventory has gone stale, so that their GPUs take no new pods",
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
