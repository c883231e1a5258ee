//! A node, from `scontrol show node`.

use std::collections::BTreeMap;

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
    /// Of the GPU that has the fewest. Zero if none is shared.
    pub shards_per_gpu: u32,
    /// Those are percentages of MPS.
    pub has_mps: bool,
    pub used: Option<Used>,
}

/// What the node says is allocated, whether or not its jobs are listed.
#[derive(Debug)]
pub(super) struct Used {
    pub cpu_milli: u32,
    pub memory_mib: Option<u32>,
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
    follow_indices(&mut node.devices, &in_use);
    let (shards_per_gpu, has_mps) = mark_shared(&mut node.devices, &resources, &in_use);
    let used = Used {
        cpu_milli: number("CPUAlloc")?.unwrap_or(0).saturating_mul(1000),
        memory_mib: number("AllocMem")?,
        resources: in_use,
    };
    let host = Host {
        partitions: Some(partitions),
        features,
        is_reserved: is(&RESERVED_STATES) || state.contains('$'),
        shards_per_gpu,
        has_mps,
        used: Some(used),
    };
    Ok((node, host))
}

/// The variant of a GPU that is shared in this way.
pub(super) fn shared_variant(is_mps: bool) -> u32 {
    1 + u32::from(is_mps)
}

/// Shards may be on some GPUs only, which their types or their use tell. Gives the fewest on one, and if they are MPS.
fn mark_shared(devices: &mut [Device], has: &Resources, in_use: &Resources) -> (u32, bool) {
    let told = in_use.named("shard").map(|item| &item.shards_by_gpu).filter(|each| each.len() == devices.len());
    let mut counts =
        told.fold(vec![0; devices.len()], |most, each| most.iter().zip(each).map(|(a, b)| *a.max(b)).collect());
    if counts.iter().all(|&count| count == 0) {
        for item in has.named("shard") {
            let of_type =
                Vec::from_iter((0..devices.len()).filter(|&at| item.model.as_ref() == Some(&devices[at].model)));
            let gpus = if of_type.is_empty() { (0..devices.len()).collect() } else { of_type };
            gpus.iter().for_each(|&at| counts[at] = item.amount / gpus.len() as u32);
        }
    }
    let is_mps = has.named("shard").any(|item| item.is_mps);
    devices.iter_mut().zip(&counts).filter(|own| *own.1 > 0).for_each(|own| own.0.variant = shared_variant(is_mps));
    (counts.into_iter().filter(|&count| count > 0).min().unwrap_or(0), is_mps)
}

/// Two types' indices can be interleaved. The GPUs in use show that, and the others keep their order.
fn follow_indices(devices: &mut Vec<Device>, in_use: &Resources) {
    let (mut rest, mut known) = (std::mem::take(devices), BTreeMap::new());
    let count = rest.len() as u32;
    for item in in_use.named("gpu") {
        for &index in item.indices.iter().flatten().filter(|&&index| index < count) {
            let at = rest.iter().position(|device| item.model.as_ref() == Some(&device.model));
            known.extend(at.filter(|_| !known.contains_key(&index)).map(|at| (index, rest.remove(at))));
        }
    }
    let mut rest = rest.into_iter();
    devices.extend((0..count).filter_map(|index| known.remove(&index).or_else(|| rest.next())));
}

/// In the order of their types.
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
