//! Which GPUs a node's bound pods hold.

use std::collections::BTreeMap;

use super::hami::{self, Grant};
use super::objects::Pod;
use super::requests::Devices;
use super::{GPU_INDICES, HAMI_ALLOCATED};
use crate::formats::seats::Seats;
use crate::model::{self, GpuRequest, Job, Running, WHOLE_GPU_MILLI};

/// What a bound pod says of its GPUs.
#[derive(Debug, Clone)]
pub(super) struct Claim {
    devices: Devices,
    grants: Vec<Grant>,
    /// Where a scheduler meant it to go.
    pub indices: Vec<u32>,
    /// Its ResourceClaims have those very GPUs.
    is_allocated: bool,
    /// The model of its pool, on a node that shares any, and whether the pool is shared.
    pub pool: Option<(String, bool)>,
}

impl Claim {
    pub fn of(pod: &Pod) -> Self {
        let annotation = |key: &str| pod.metadata.annotations.get(key);
        let indices = |text: &String| text.split(',').map(|index| index.trim().parse().ok()).collect();
        Self {
            devices: pod.accepted_devices(),
            pool: None,
            is_allocated: false,
            grants: annotation(HAMI_ALLOCATED).and_then(|text| hami::grants(text)).unwrap_or_default(),
            indices: annotation(GPU_INDICES).and_then(indices).unwrap_or_default(),
        }
    }

    /// These GPUs, or with none whichever are free.
    pub fn on(indices: Vec<u32>) -> Self {
        Self { devices: Devices::Claimed, grants: Vec::new(), indices, is_allocated: true, pool: None }
    }

    /// It may hold any GPU that its claims select.
    pub fn accept_any(&mut self) {
        self.devices = Devices::Claimed;
    }

    fn accepts(&self, device: &model::Device) -> bool {
        self.pool.as_ref().map_or_else(|| self.devices.accepts(&device.model), |pool| pool.0 == device.model)
    }

    /// The GPUs that HAMi gave it, grouped by what it holds of each. `None` if the node lacks one of them.
    fn granted(&self, node: &model::Node) -> Option<BTreeMap<GpuRequest, Vec<u32>>> {
        let mut held: BTreeMap<usize, (u32, u32)> = BTreeMap::new();
        for grant in &self.grants {
            let index = node.devices.iter().position(|device| device.uuid.as_ref() == Some(&grant.uuid))?;
            let (share_milli, memory_mib) = held.entry(index).or_default();
            *share_milli = share_milli.saturating_add(grant.share_milli);
            *memory_mib = memory_mib.saturating_add(grant.memory_mib);
        }
        let mut groups: BTreeMap<GpuRequest, Vec<u32>> = BTreeMap::new();
        for (index, (share_milli, memory_mib)) in held {
            let is_whole = share_milli >= WHOLE_GPU_MILLI || memory_mib >= node.devices[index].memory_mib.unwrap_or(0);
            let part = GpuRequest { count: 1, share_milli, memory_mib: Some(memory_mib.max(1)) };
            groups.entry(if is_whole { GpuRequest::whole(1) } else { part }).or_default().push(index as u32);
        }
        (!groups.is_empty()).then_some(groups)
    }
}

#[derive(Default)]
pub(super) struct Seated {
    /// A job holds the same of each of its GPUs, so a pod that does not is several jobs.
    pub further_parts: Vec<Job>,
    /// The pods that hold more GPUs than the node shows.
    pub cut_short: Vec<String>,
    /// How many containers hold a part of each GPU through HAMi.
    pub sharers: BTreeMap<String, u32>,
}

/// Makes each job run on the node: first where HAMi put it, then where it was meant to go, then wherever is free.
pub(super) fn seat(node: &model::Node, mut pods: Vec<(&mut Job, &Claim)>) -> Seated {
    pods.sort_by(|a, b| (!a.1.is_allocated, &a.0.name).cmp(&(!b.1.is_allocated, &b.0.name)));
    let (mut seats, mut seated) = (Seats::new(node), Seated::default());
    pods.retain_mut(|(job, claim)| {
        let Some(groups) = claim.granted(node) else { return true };
        claim.grants.iter().for_each(|grant| *seated.sharers.entry(grant.uuid.clone()).or_default() += 1);
        let is_split = groups.len() > 1;
        for (position, (part, indices)) in groups.into_iter().enumerate() {
            if position > 0 {
                let name = format!("{}#{}", job.name, position + 1);
                let mut part = Job::new(name, 0, 0);
                part.terms_mut().team.clone_from(&job.terms().team);
                seated.further_parts.push(part);
            }
            let row = seated.further_parts.last_mut().filter(|_| position > 0).unwrap_or(job);
            row.gpus = GpuRequest { count: indices.len() as u32, ..part };
            if is_split {
                (row.terms_mut().preemptible, row.terms_mut().movable) = (false, false);
            }
            seats.take(row.gpus, &indices);
            row.running = Some(Running::new(node.name.as_str(), indices));
        }
        false
    });
    pods.retain_mut(|(job, claim)| {
        let honoured = seats.are_free(job.gpus, &claim.indices, |device| claim.accepts(device));
        if honoured {
            seats.take(job.gpus, &claim.indices);
            job.running = Some(Running::new(node.name.as_str(), claim.indices.clone()));
        }
        !honoured
    });
    for (job, claim) in pods {
        if !seats.seat_as(job, claim.pool.as_ref().is_some_and(|pool| pool.1), |device| claim.accepts(device)) {
            seated.cut_short.push(job.name.clone());
        }
    }
    seated
}
