use std::sync::Arc;

use super::{Labels, Requirement, Resources};

/// One machine.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Unique in the cluster.
    pub name: String,
    /// CPU, in thousandths of a core.
    pub cpu_milli: u32,
    /// Main memory.
    pub memory_mib: u32,
    /// Its GPUs. A GPU's index is its position here.
    pub devices: Vec<Device>,
    /// What selectors match.
    pub labels: Labels,
    /// A cordoned node keeps its jobs and takes no new ones.
    pub cordoned: bool,
    /// Until this time, in milliseconds on the jobs' clock, none of its jobs is evicted.
    pub cooldown_until_ms: Option<i64>,
    /// The other countable things that it has.
    pub resources: Resources,
    /// The imported requirements that it meets.
    pub(crate) meets: Vec<Arc<Requirement>>,
}

impl Node {
    /// A node with no GPUs and no labels.
    pub fn new(name: impl Into<String>, cpu_milli: u32, memory_mib: u32) -> Self {
        Self {
            name: name.into(),
            cpu_milli,
            memory_mib,
            devices: Vec::new(),
            labels: Labels::new(),
            cordoned: false,
            cooldown_until_ms: None,
            resources: Resources::new(),
            meets: Vec::new(),
        }
    }

    /// Its labels, and those by which a selector can name the requirements that it meets.
    pub(crate) fn marks(&self) -> impl Iterator<Item = (&String, &String)> {
        self.labels.iter().chain(self.meets.iter().map(|met| (&met.label.0, &met.label.1)))
    }

    /// The same node with these GPUs.
    #[must_use]
    pub fn with_devices(mut self, devices: Vec<Device>) -> Self {
        self.devices = devices;
        self
    }
}

/// One GPU, or one fixed MIG slice.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// The name that a job's `models` must list. Empty when unknown.
    pub model: String,
    /// Its own memory. When unknown, the GPU takes no job that states GPU memory.
    pub memory_mib: Option<u32>,
    /// The caller's identifier.
    pub uuid: Option<String>,
    /// GPUs of one node with the same number here are linked, as by NVLink. A job of several GPUs prefers them.
    pub link: Option<u8>,
    /// A cordoned GPU keeps its jobs and takes no new ones.
    pub cordoned: bool,
    /// Tells apart the GPUs of one model that some imported job does not accept alike.
    pub(crate) variant: u32,
}

impl Device {
    /// A GPU of unknown memory.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: model.into(), memory_mib: None, uuid: None, link: None, cordoned: false, variant: 0 }
    }

    /// The same GPU with this much memory.
    #[must_use]
    pub fn with_memory_mib(mut self, memory_mib: u32) -> Self {
        self.memory_mib = Some(memory_mib);
        self
    }
}
