//! A node, from `scontrol show node`.

use super::gres::{self, Resources};
use super::partition_label;
use super::records::Record;
use crate::Result;
use crate::formats::derived;
use crate::formats::notes::Notes;
use crate::model::limits::MAX_GPUS_PER_NODE;
use crate::model::{Device, Node, too_many};

/// A node takes no job if its state holds one of these. One that is merely powered down wakes for a job.
const CLOSED_STATES: [&str; 10] = [
    "DOWN",
    "DRAIN",
    "DRAINED",
    "DRAINING",
    "FAIL",
    "FUTURE",
    "INVALID_REG",
    "NOT_RESPONDING",
    "REBOOT_ISSUED",
    "UNKNOWN",
];
const RESERVED_STATES: [&str; 3] = ["RESERVED", "MAINT", "MAINTENANCE"];
/// The model of a GPU with no type.
const UNNAMED_MODEL: &str = "gpu";

/// What a node has besides its model.
#[derive(Debug, Default)]
pub(super) struct Host {
    /// `None` if they are not known, as for a node from another kind of file.
    pub partitions: Option<Vec<String>>,
    pub features: Vec<String>,
    pub is_reserved: bool,
    /// Zero if its GPUs are not shared.
    pub shards_per_gpu: u32,
    pub used: Option<Used>,
}

/// What the node says is allocated, whether or not its jobs are listed.
#[derive(Debug)]
pub(super) struct Used {
    pub cpu_milli: u32,
    pub memory_mib: u32,
    /// Of GPUs and shards. Only `scontrol -d` gives their indices.
    pub resources: Resources,
}

pub(super) fn read(record: &Record<'_>, notes: &mut Notes) -> Result<(Node, Host)> {
    let name = record.required("NodeName", Some)?;
    let number = |key| record.parse(key, gres::count);
    let cpus = number("CPUEfctv")?.unwrap_or(record.required("CPUTot", gres::count)?);
    let memory_mib = record.required("RealMemory", gres::count)?.saturating_sub(number("MemSpecLimit")?.unwrap_or(0));
    let state = record.required("State", Some)?;
    let is = |states: &[&str]| state.split(['+', '*', '~', '#', '$', '@']).any(|word| states.contains(&word));
    let resources = record.parse("Gres", Resources::parse)?.unwrap_or_default();

    let mut node = Node::new(name, cpus.saturating_mul(1000), memory_mib).with_devices(devices(record, &resources)?);
    node.resources = resources.others();
    node.cordoned = is(&CLOSED_STATES) || state.contains('*');
    let features = record.list(if record.has("AvailableFeatures") { "AvailableFeatures" } else { "Features" });
    let partitions = record.list("Partitions");
    node.labels.extend(partitions.iter().map(|name| partition_label(name)));
    node.labels.extend(features.iter().map(|name| derived::label(&format!("feature({name})"), "present")));

    let in_use = match record.parse("GresUsed", Resources::parse)? {
        Some(in_use) => in_use,
        None => record.parse("AllocTRES", Resources::parse)?.unwrap_or_default(),
    };
    let tracks_gpus = record.has("GresUsed") || record.text("CfgTRES").is_some_and(|tres| tres.contains("gres/gpu"));
    if !node.devices.is_empty() && !tracks_gpus {
        notes.add("node", "whose GPUs in use are known only from the jobs listed, without `scontrol -d`", name);
    }
    let used = Used {
        cpu_milli: number("CPUAlloc")?.unwrap_or(0).saturating_mul(1000),
        memory_mib: number("AllocMem")?.unwrap_or(0),
        resources: in_use,
    };
    let host = Host {
        partitions: Some(partitions),
        features,
        is_reserved: is(&RESERVED_STATES) || state.contains('$'),
        shards_per_gpu: resources.total("shard").unwrap_or(0).checked_div(node.devices.len() as u32).unwrap_or(0),
        used: Some(used),
    };
    Ok((node, host))
}

/// Slurm numbers a node's GPUs in the order of their types.
fn devices(record: &Record<'_>, resources: &Resources) -> Result<Vec<Device>> {
    let of_type = |item: &gres::Item| {
        std::iter::repeat_n(Device::new(item.model.as_deref().unwrap_or(UNNAMED_MODEL)), item.amount as usize)
    };
    let devices: Vec<Device> = resources.named("gpu").flat_map(of_type).take(MAX_GPUS_PER_NODE + 1).collect();
    if devices.len() > MAX_GPUS_PER_NODE {
        return Err(record.error("Gres", too_many("GPUs in a node", MAX_GPUS_PER_NODE)));
    }
    Ok(devices)
}
