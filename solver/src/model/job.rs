use std::sync::Arc;

use super::{
    DeviceFilter, DisruptionBudget, Hold, ImportedRules, Labels, PeerRule, PeerTest, ReasonCode, Requirement, Spacing,
    Terms, WHOLE_GPU_MILLI,
};

/// A job that waits or already runs. Its amounts are for each worker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Job {
    /// Unique among the jobs.
    pub name: String,
    /// CPU, in thousandths of a core.
    pub cpu_milli: u32,
    /// Main memory.
    pub memory_mib: u32,
    /// What it needs of the GPUs.
    pub gpus: GpuRequest,
    /// The GPU models that it accepts; empty accepts all. Ignored when it asks for no GPU.
    pub models: Vec<String>,
    /// Labels that its node must carry.
    pub selector: Labels,
    /// Equal workers that all start or all wait, unless it is elastic. A running job has one.
    pub workers: u32,
    /// Where it already runs, if it does.
    pub running: Option<Running>,
    /// Its priority, team, times and so on. It is boxed because most jobs have none.
    pub terms: Option<Box<Terms>>,
}

impl Job {
    /// A waiting job of one worker, with no GPU.
    pub fn new(name: impl Into<String>, cpu_milli: u32, memory_mib: u32) -> Self {
        Self {
            name: name.into(),
            cpu_milli,
            memory_mib,
            gpus: GpuRequest::NONE,
            models: Vec::new(),
            selector: Labels::new(),
            workers: 1,
            running: None,
            terms: None,
        }
    }

    /// Its terms, or the defaults.
    pub fn terms(&self) -> &Terms {
        static NONE: Terms = Terms::NONE;
        self.terms.as_deref().unwrap_or(&NONE)
    }

    /// Its terms, to change them.
    pub fn terms_mut(&mut self) -> &mut Terms {
        self.terms.get_or_insert_default()
    }

    /// What it asks of a node, and no more.
    pub(crate) fn without_terms(&self) -> Self {
        let terms = self.terms().exclusive.then(|| Box::new(Terms { exclusive: true, ..Terms::NONE }));
        let (models, selector) = (self.models.clone(), self.selector.clone());
        Self { name: self.name.clone(), models, selector, running: None, terms, ..*self }
    }

    pub(crate) fn requirements(&self) -> &[Arc<Requirement>] {
        self.terms().imported.as_ref().map_or(&[], |imported| &imported.requirements)
    }

    /// Its selector's labels, and those of its requirements.
    pub(crate) fn needed_marks(&self) -> impl Iterator<Item = (&String, &String)> {
        self.selector.iter().chain(self.requirements().iter().map(|needed| (&needed.label.0, &needed.label.1)))
    }

    pub(crate) fn imported_mut(&mut self) -> &mut ImportedRules {
        Arc::make_mut(self.terms_mut().imported.get_or_insert_default())
    }

    pub(crate) fn hold(&self) -> Option<&Hold> {
        self.terms().imported.as_ref()?.hold.as_ref()
    }

    pub(crate) fn budget(&self) -> Option<&Arc<DisruptionBudget>> {
        self.terms().imported.as_ref()?.budget.as_ref()
    }

    pub(crate) fn never_evicts(&self) -> bool {
        self.terms().imported.as_ref().is_some_and(|rules| rules.never_evicts)
    }

    pub(crate) fn device_filter(&self) -> Option<&DeviceFilter> {
        self.terms().imported.as_ref()?.device_filter.as_deref()
    }

    pub(crate) fn accepts_variant(&self, variant: u32) -> bool {
        self.device_filter().is_none_or(|filter| filter.variants.binary_search(&variant).is_ok())
    }

    /// The group in which `max_per` counts it.
    pub(crate) fn own_group(&self) -> Arc<str> {
        match (&self.terms().group, &self.terms().gang) {
            (Some(group), _) => format!("group {group:?}").into(),
            (None, Some(gang)) => format!("gang {gang:?}").into(),
            (None, None) => format!("job {:?}", self.name).into(),
        }
    }

    /// Its `max_per`, and what an importer has added.
    pub(crate) fn peer_rules(&self) -> impl Iterator<Item = PeerRule> {
        let bound = |(key, &workers): (&String, &u32)| PeerRule {
            spacing: Spacing {
                group: self.own_group(),
                key: (key != "node").then(|| key.as_str().into()),
                scope: None,
            },
            test: PeerTest::AtMost { workers, code: ReasonCode::MaxPer },
        };
        let imported = self.terms().imported.iter().flat_map(|imported| &imported.peer_rules);
        self.terms().max_per.iter().map(bound).chain(imported.cloned())
    }

    /// Makes each worker so many equal ones.
    pub(crate) fn divide(&mut self, parts: u32) {
        self.gpus.count /= parts;
        self.cpu_milli = self.cpu_milli.div_ceil(parts);
        self.memory_mib = self.memory_mib.div_ceil(parts);
        self.workers *= parts;
        if let Some(most_milli) = self.terms.as_mut().and_then(|terms| terms.max_cpu_milli.as_mut()) {
            *most_milli = most_milli.div_ceil(parts);
        }
        if let Some(least) = self.terms.as_mut().and_then(|terms| terms.min_workers.as_mut()) {
            *least = least.saturating_mul(parts);
        }
    }

    /// The same job with this request.
    #[must_use]
    pub fn with_gpus(mut self, gpus: GpuRequest) -> Self {
        self.gpus = gpus;
        self
    }
}

/// The same amount on each of `count` different GPUs of one node.
///
/// A whole GPU is exclusive: the job takes all its memory, and `memory_mib` is then the least that the
/// card must have. A share takes `memory_mib`, or else exactly its fraction of the card's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct GpuRequest {
    /// How many GPUs.
    pub count: u32,
    /// Compute on each, in thousandths. Zero asks by memory alone.
    pub share_milli: u32,
    /// Memory on each, above zero.
    pub memory_mib: Option<u32>,
}

impl GpuRequest {
    /// No GPU.
    pub const NONE: Self = Self { count: 0, share_milli: 0, memory_mib: None };

    /// Whole GPUs.
    pub const fn whole(count: u32) -> Self {
        if count == 0 { Self::NONE } else { Self { count, share_milli: WHOLE_GPU_MILLI, memory_mib: None } }
    }

    /// A fraction of one GPU.
    pub const fn share(share_milli: u32) -> Self {
        Self { count: 1, share_milli, memory_mib: None }
    }

    /// A part of one GPU, by memory alone.
    pub const fn memory(memory_mib: u32) -> Self {
        Self { count: 1, share_milli: 0, memory_mib: Some(memory_mib) }
    }
}

/// Where a job already runs. It stays there.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Running {
    /// The node's name.
    pub node: String,
    /// One index for each GPU that the job asks for.
    pub gpu_indices: Vec<u32>,
}

impl Running {
    /// A job on these GPUs of this node.
    pub fn new(node: impl Into<String>, gpu_indices: Vec<u32>) -> Self {
        Self { node: node.into(), gpu_indices }
    }
}
