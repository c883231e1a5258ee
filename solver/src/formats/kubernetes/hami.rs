//! HAMi's requests for parts of GPUs, its inventory of a node, and its record of what a pod was given.

use serde::Deserialize;

use super::objects::{Container, Node};
use super::{GPU, HAMI_INVENTORY};
use crate::model::limits::{MAX_GPU_MEMORY_MIB, MAX_GPUS_PER_JOB};
use crate::model::{GpuRequest, Labels, WHOLE_GPU_MILLI};

const MEMORY: &str = "nvidia.com/gpumem";
const MEMORY_PERCENT: &str = "nvidia.com/gpumem-percentage";
const CORES: &str = "nvidia.com/gpucores";
/// HAMi's resources that no node advertises.
pub(super) const RESOURCES: [&str; 4] = [MEMORY, MEMORY_PERCENT, CORES, "nvidia.com/priority"];
const CORDON: &str = "hami.io/device-cordon";
const HANDSHAKE: &str = "hami.io/node-handshake";
const ALL_PERCENT: u32 = 100;
const MILLI_PER_PERCENT: u32 = WHOLE_GPU_MILLI / ALL_PERCENT;

/// What one container asks of each of its GPUs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ContainerGpus {
    pub count: u32,
    pub cores_percent: Option<u32>,
    pub memory_mib: Option<u32>,
    pub memory_percent: Option<u32>,
}

impl ContainerGpus {
    pub(super) fn of(container: &Container) -> Self {
        let amount = |name, most| container.resources.request(name).map(|amount| amount.units(most));
        let parts = Self {
            count: 0,
            cores_percent: amount(CORES, ALL_PERCENT),
            memory_mib: amount(MEMORY, MAX_GPU_MEMORY_MIB).filter(|&mib| mib > 0),
            memory_percent: amount(MEMORY_PERCENT, ALL_PERCENT).filter(|&percent| percent > 0),
        };
        // HAMi's webhook gives one GPU to a container that names only a part.
        Self { count: amount(GPU, MAX_GPUS_PER_JOB).unwrap_or((parts != Self::default()).into()), ..parts }
    }

    /// Whether it names a part and no count. Kubelet then never calls the device plugin.
    pub(super) fn lacks_count(container: &Container) -> bool {
        container.resources.request(GPU).is_none() && Self::of(container).count > 0
    }

    /// The memory that it gets of such a card. With none stated, that is all of it.
    pub fn memory_on(self, card_mib: u32) -> u32 {
        let percent = self.memory_percent.unwrap_or(ALL_PERCENT);
        self.memory_mib.unwrap_or((u64::from(card_mib) * u64::from(percent) / u64::from(ALL_PERCENT)) as u32)
    }

    /// The percent of the compute that it gets. Zero sets no limit.
    pub fn cores(self) -> u32 {
        let takes_all = self.memory_mib.is_none() && self.memory_percent.is_none_or(|percent| percent == ALL_PERCENT);
        self.cores_percent.unwrap_or(if takes_all { ALL_PERCENT } else { 0 })
    }

    /// A percentage of memory is a share, which also takes as much of the compute.
    pub(super) fn request(self) -> GpuRequest {
        let percent = match self.memory_mib {
            Some(_) => self.cores(),
            None => self.cores().max(self.memory_percent.unwrap_or(ALL_PERCENT)).max(1),
        };
        GpuRequest { count: self.count, share_milli: percent * MILLI_PER_PERCENT, memory_mib: self.memory_mib }
    }
}

/// One GPU of a node's inventory. HAMi leaves zero values out.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Card {
    pub id: String,
    pub index: u32,
    /// The most containers that may share it.
    pub count: u32,
    pub devmem: u32,
    pub devcore: u32,
    #[serde(rename = "type")]
    pub model: String,
    pub mode: String,
    pub health: bool,
}

impl Card {
    /// Before JSON, HAMi wrote `id,count,devmem,devcore,type,numa,health`, and later added `index,mode`.
    fn from_row(row: &str) -> Option<Self> {
        let cells: Vec<&str> = row.split(',').collect();
        let [id, count, devmem, devcore, model, _numa, health, later @ ..] = &cells[..] else { return None };
        Some(Self {
            id: (*id).into(),
            index: later.first().map_or(Some(0), |index| index.parse().ok())?,
            count: count.parse().ok()?,
            devmem: devmem.parse().ok()?,
            devcore: devcore.parse().ok()?,
            model: (*model).into(),
            mode: later.get(1).copied().unwrap_or_default().into(),
            health: health.parse().ok()?,
        })
    }

    /// HAMi cuts such a card by templates that only its own configuration has.
    pub fn is_cut_by_hami(&self) -> bool {
        self.mode == "mig"
    }

    pub fn is_oversubscribed(&self) -> bool {
        self.devcore > ALL_PERCENT
    }
}

/// A node's GPUs by index, if it has an inventory that can be read. Those that HAMi would not give out are unhealthy.
pub(super) fn inventory(node: &Node) -> Option<Vec<Card>> {
    let annotations = &node.metadata.annotations;
    let text = annotations.get(HAMI_INVENTORY)?.trim();
    let mut cards: Vec<Card> = if text.starts_with('[') {
        serde_json::from_str(text).ok()?
    } else {
        text.split_terminator(':').map(Card::from_row).collect::<Option<_>>()?
    };
    cards.sort_by_key(|card| card.index);
    for card in &mut cards {
        let is_cordoned = annotations.get(CORDON).is_some_and(|list| lists(list, &card.id));
        card.health &= !(is_stale(node) || is_cordoned || card.is_cut_by_hami());
    }
    (!cards.is_empty()).then_some(cards)
}

/// The annotation outlives the device plugin, which has then stopped advertising, or has missed its handshake.
pub(super) fn is_stale(node: &Node) -> bool {
    node.allocatable(GPU).milli == 0
        || node.metadata.annotations.get(HANDSHAKE).is_some_and(|state| state.starts_with("Deleted"))
}

/// Whether two versions of a node have the same inventory, without reading it.
pub(super) fn have_same_inventory(a: &Node, b: &Node) -> bool {
    let agree = |key: &str| a.metadata.annotations.get(key) == b.metadata.annotations.get(key);
    agree(HAMI_INVENTORY) && agree(CORDON) && is_stale(a) == is_stale(b)
}

fn lists(list: &str, uuid: &str) -> bool {
    list.split(',').any(|listed| listed.trim() == uuid)
}

/// HAMi's annotations that admit or bar single GPUs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct UuidFilter {
    admitted: Option<String>,
    barred: Option<String>,
}

impl UuidFilter {
    pub fn of(annotations: &Labels) -> Self {
        let list = |key: &str| annotations.get(key).filter(|list| !list.trim().is_empty()).cloned();
        Self { admitted: list("nvidia.com/use-gpuuuid"), barred: list("nvidia.com/nouse-gpuuuid") }
    }

    pub fn accepts(&self, uuid: &str) -> bool {
        self.admitted.as_ref().is_none_or(|list| lists(list, uuid))
            && !self.barred.as_ref().is_some_and(|list| lists(list, uuid))
    }
}

/// What one container holds of one GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Grant {
    pub uuid: String,
    pub memory_mib: u32,
    pub share_milli: u32,
}

/// Reads `UUID,NVIDIA,MiB,percent`, of which a colon ends each and a semicolon ends a container.
pub(super) fn grants(text: &str) -> Option<Vec<Grant>> {
    let grant = |entry: &str| {
        let cells: Vec<&str> = entry.split(',').collect();
        let [uuid, _vendor, memory, cores, ..] = cells[..] else { return None };
        Some(Grant {
            // A MIG slice that HAMi cut is written `UUID[template-slice]`.
            uuid: uuid.split('[').next()?.into(),
            memory_mib: memory.parse::<u32>().ok()?.min(MAX_GPU_MEMORY_MIB),
            share_milli: cores.parse::<u32>().ok()?.min(ALL_PERCENT) * MILLI_PER_PERCENT,
        })
    };
    // A container with no GPU can appear as an entry with no UUID.
    text.split([':', ';']).filter(|entry| !entry.is_empty() && !entry.starts_with(',')).map(grant).collect()
}

/// HAMi's annotations that admit or bar GPUs by a part of their model's name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct ModelFilter {
    admitted: Option<String>,
    barred: Option<String>,
}

impl ModelFilter {
    pub fn of(annotations: &Labels) -> Self {
        let list = |key: &str| annotations.get(key).map(|list| list.to_uppercase());
        Self { admitted: list("nvidia.com/use-gputype"), barred: list("nvidia.com/nouse-gputype") }
    }

    pub fn accepts(&self, model: &str) -> bool {
        let names = |list: &str| list.split(',').any(|part| model.to_uppercase().contains(part));
        self.admitted.as_deref().is_none_or(names) && !self.barred.as_deref().is_some_and(names)
    }

    pub fn admitted(&self) -> Option<&str> {
        self.admitted.as_deref()
    }
}
