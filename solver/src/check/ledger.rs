//! What one node has left.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Rule;
use super::slowdown::Bounds;
use crate::model::{Device, GpuRequest, Job, Node, Problem, WHOLE_GPU_MILLI, quoted};

const WHOLE: i64 = WHOLE_GPU_MILLI as i64;

/// Free amounts go below zero when more is given out than there is.
#[derive(Clone)]
pub(super) struct Ledger<'a> {
    pub node: &'a Node,
    pub free_cpu_milli: i64,
    pub free_memory_mib: i64,
    pub cards: Vec<Card<'a>>,
    /// What is taken of each other resource.
    taken: BTreeMap<&'a str, i128>,
    pub workers: i64,
    pub cordoned: bool,
    arrived_overcommitted: bool,
    /// Set if any job has a bound on slowdown.
    bounds: Option<Arc<Bounds<'a>>>,
}

#[derive(Clone)]
pub(super) struct Card<'a> {
    pub device: &'a Device,
    pub free_share_milli: i64,
    /// In thousandths of a MiB. A card of unknown memory counts as 1 MiB, so that shares still divide it.
    pub free_memory: i64,
    cordoned: bool,
    /// Jobs that ask by memory alone, on a card of unknown memory. One fills it.
    fillers: i64,
    /// Its jobs and their numbers of workers, if any job has a bound.
    tenants: Vec<(&'a Job, u64)>,
}

impl<'a> Ledger<'a> {
    /// The node with every job gone and every cordon lifted.
    pub fn ideal(node: &'a Node, bounds: Option<&Arc<Bounds<'a>>>) -> Self {
        let card = |device| Card {
            device,
            free_share_milli: WHOLE,
            free_memory: size_mib(device) * WHOLE,
            cordoned: false,
            fillers: 0,
            tenants: Vec::new(),
        };
        Self {
            node,
            free_cpu_milli: node.cpu_milli.into(),
            free_memory_mib: node.memory_mib.into(),
            cards: node.devices.iter().map(card).collect(),
            taken: BTreeMap::new(),
            workers: 0,
            cordoned: false,
            arrived_overcommitted: false,
            bounds: bounds.cloned(),
        }
    }

    /// Every node as it arrives.
    pub fn with_running_jobs(
        problem: &'a Problem,
        positions: &HashMap<&str, usize>,
        bounds: Option<&Arc<Bounds<'a>>>,
    ) -> Vec<Self> {
        let mut ledgers: Vec<Self> = problem.nodes().iter().map(|node| Self::ideal(node, bounds)).collect();
        for job in problem.jobs() {
            if let Some(running) = &job.running {
                ledgers[positions[running.node.as_str()]].charge(job, &running.gpu_indices, 1);
            }
        }
        for ledger in &mut ledgers {
            ledger.cordoned = ledger.node.cordoned;
            ledger.cards.iter_mut().for_each(|card| card.cordoned = card.device.cordoned);
            ledger.arrived_overcommitted = ledger.is_overcommitted();
        }
        ledgers
    }

    fn is_overcommitted(&self) -> bool {
        self.free_cpu_milli < 0
            || self.free_memory_mib < 0
            || self.cards.iter().any(|card| card.free_share_milli < 0 || card.free_memory < 0)
    }

    pub fn is_open(&self) -> bool {
        !self.cordoned && !self.arrived_overcommitted
    }

    /// Puts one worker here, and returns the rules that this breaks.
    pub fn admit(&mut self, job: &'a Job, gpu_indices: &[u32]) -> Vec<(Rule, String)> {
        let mut broken = Vec::new();
        if self.cordoned {
            broken.push((Rule::Cordon, "the node is cordoned".into()));
        }
        if self.arrived_overcommitted {
            broken.push((Rule::Overcommit, "the node arrived overcommitted".into()));
        }
        if !matches_selector(self.node, job) {
            broken.push((
                Rule::Selector,
                "the node lacks a label of the selector, or does not meet a requirement".into(),
            ));
        }
        for (unit, asked, free) in [
            ("thousandths of a core", job.cpu_milli, self.free_cpu_milli),
            ("MiB of memory", job.memory_mib, self.free_memory_mib),
        ] {
            if i64::from(asked) > free.max(0) {
                broken.push((Rule::Overcommit, format!("it needs {asked} {unit}, and {} are free", free.max(0))));
            }
        }
        broken.extend(job.hold().map(|hold| (Rule::Selector, format!("it is held: {}", hold.message))));
        for (name, need) in job.terms().resources.iter().filter(|&(name, &need)| need > self.free_resource(name)) {
            broken.push((
                Rule::Overcommit,
                format!("it needs {need} of {name}, and {} are free", self.free_resource(name)),
            ));
        }
        let mut existing: Vec<u32> =
            gpu_indices.iter().copied().filter(|&index| (index as usize) < self.cards.len()).collect();
        existing.sort_unstable();
        existing.dedup();
        if existing.len() != gpu_indices.len() || existing.len() != job.gpus.count as usize {
            let what = format!(
                "it needs {} of the node's {} GPU(s), and has {gpu_indices:?}",
                job.gpus.count,
                self.cards.len()
            );
            broken.push((Rule::GpuIndices, what));
        }
        for &index in &existing {
            broken.extend(
                self.cards[index as usize].objections(job).map(|(rule, what)| (rule, format!("GPU {index} {what}"))),
            );
        }
        self.charge(job, &existing, 1);
        broken.extend(self.broken_bounds(&existing).map(|what| (Rule::Slowdown, what)));
        broken
    }

    fn free_resource(&self, name: &str) -> u64 {
        let (has, taken) =
            (self.node.resources.get(name).copied().unwrap_or(0), self.taken.get(name).copied().unwrap_or(0));
        (i128::from(has) - taken).max(0) as u64
    }

    fn broken_bounds(&self, gpu_indices: &[u32]) -> impl Iterator<Item = String> {
        gpu_indices.iter().filter_map(|&index| {
            let what = self.bounds.as_ref()?.broken(self.node, &self.cards[index as usize].tenants)?;
            Some(format!("sharing GPU {index} {what}"))
        })
    }

    /// How many workers of a job one card could serve, up to `most`.
    fn seats(&self, card: &Card, job: &Job, most: i64) -> i64 {
        let most = card.slots(gpus_of(job)).min(most);
        self.bounds.as_ref().map_or(most, |bounds| bounds.workers_admitted(self.node, &card.tenants, job, most))
    }

    /// Takes a running job away. A card on which it used an unknown part of the memory is not counted on again.
    pub fn release(&mut self, job: &'a Job, gpu_indices: &[u32]) {
        for &index in gpu_indices.iter().filter(|_| job.gpus.memory_mib.is_some()) {
            let card = &mut self.cards[index as usize];
            card.cordoned |= card.device.memory_mib.is_none();
        }
        self.charge(job, gpu_indices, -1);
    }

    /// Puts a released job back, and says whether there was room for it.
    pub fn take_back(&mut self, job: &'a Job, gpu_indices: &[u32]) -> bool {
        let mut cards = gpu_indices.iter().map(|&index| &self.cards[index as usize]);
        let fills_a_used_card = cards.any(|card| card.is_filled_by(job) && card.free_share_milli < WHOLE);
        let has_resources = job.terms().resources.iter().all(|(name, &need)| need <= self.free_resource(name));
        self.charge(job, gpu_indices, 1);
        has_resources
            && !fills_a_used_card
            && !self.is_overcommitted()
            && self.broken_bounds(gpu_indices).next().is_none()
    }

    /// How many workers of this job fit here, up to `wanted`. The selector is left to the caller.
    pub fn workers_that_fit(&self, job: &Job, wanted: u32) -> u32 {
        let mut workers = i64::from(wanted)
            .min(times(self.free_cpu_milli, job.cpu_milli.into()))
            .min(times(self.free_memory_mib, job.memory_mib.into()));
        for (name, &need) in &job.terms().resources {
            workers = workers.min(times(self.free_resource(name) as i64, need as i64));
        }
        let per_worker = i64::from(job.gpus.count);
        // A worker takes a card once, so n workers can use at most n of a card's slots.
        while per_worker > 0 && workers > 0 {
            let usable = self.cards.iter().filter(|card| card.accepts(job)).map(|card| self.seats(card, job, workers));
            let served = usable.sum::<i64>() / per_worker;
            if served >= workers {
                break;
            }
            workers = served;
        }
        workers as u32
    }

    fn charge(&mut self, job: &'a Job, gpu_indices: &[u32], workers: i64) {
        let request = gpus_of(job);
        self.workers += workers;
        for (name, &amount) in &job.terms().resources {
            *self.taken.entry(name).or_default() += i128::from(workers) * i128::from(amount);
        }
        self.free_cpu_milli -= workers * i64::from(job.cpu_milli);
        self.free_memory_mib -= workers * i64::from(job.memory_mib);
        for &index in gpu_indices {
            let card = &mut self.cards[index as usize];
            card.free_share_milli -= workers * i64::from(request.share_milli);
            card.free_memory -= workers * card.memory_taken(request);
            card.fillers += workers * i64::from(card.is_filled_by(job));
            if self.bounds.is_some() {
                card.count(job, workers);
            }
        }
    }
}

impl<'a> Card<'a> {
    fn count(&mut self, job: &'a Job, workers: i64) {
        match self.tenants.iter_mut().find(|tenant| std::ptr::eq(tenant.0, job)) {
            Some(tenant) => tenant.1 = tenant.1.saturating_add_signed(workers),
            None => self.tenants.push((job, workers.max(0) as u64)),
        }
        self.tenants.retain(|tenant| tenant.1 > 0);
    }

    /// Whether the card is open and of a model that the job accepts.
    pub fn accepts(&self, job: &Job) -> bool {
        !self.cordoned && self.fillers == 0 && self.has_model_for(job)
    }

    fn is_filled_by(&self, job: &Job) -> bool {
        gpus_of(job).share_milli == 0 && self.device.memory_mib.is_none()
    }

    fn has_model_for(&self, job: &Job) -> bool {
        (job.models.is_empty() || job.models.contains(&self.device.model)) && job.accepts_variant(self.device.variant)
    }

    fn memory_taken(&self, request: GpuRequest) -> i64 {
        let size_mib = size_mib(self.device);
        match request.memory_mib.map(i64::from) {
            None => size_mib * i64::from(request.share_milli),
            Some(_) if self.device.memory_mib.is_none() => 0,
            Some(stated_mib) if request.share_milli == WHOLE_GPU_MILLI => stated_mib.max(size_mib) * WHOLE,
            Some(stated_mib) => stated_mib * WHOLE,
        }
    }

    /// How many times over the card could serve this request.
    fn slots(&self, request: GpuRequest) -> i64 {
        if request.memory_mib.is_some() && self.device.memory_mib.is_none() {
            return 0;
        }
        times(self.free_share_milli, request.share_milli.into())
            .min(times(self.free_memory, self.memory_taken(request)))
    }

    fn objections(&self, job: &Job) -> impl Iterator<Item = (Rule, String)> {
        let lacks_room = self.slots(gpus_of(job)) == 0 || self.fillers > 0;
        [
            self.device.cordoned.then(|| (Rule::Cordon, "is cordoned".into())),
            (!self.has_model_for(job)).then(|| (Rule::GpuModel, format!("is of model {}", quoted(&self.device.model)))),
            lacks_room.then(|| {
                let memory = self
                    .device
                    .memory_mib
                    .map_or("unknown memory".into(), |_| format!("{} MiB", self.free_memory.max(0) / WHOLE));
                (
                    Rule::Overcommit,
                    format!("has only {} thousandths of its compute and {memory} free", self.free_share_milli.max(0)),
                )
            }),
        ]
        .into_iter()
        .flatten()
    }
}

pub(super) fn matches_selector(node: &Node, job: &Job) -> bool {
    let meets =
        |key: &String, value: &String| node.meets.iter().any(|met| met.label.0 == *key && met.label.1 == *value);
    job.needed_marks().all(|(key, value)| node.labels.get(key) == Some(value) || meets(key, value))
}

/// What a job takes of the GPUs, which is more than it asks for if it is exclusive.
pub(super) fn gpus_of(job: &Job) -> GpuRequest {
    if job.terms().exclusive && job.gpus.count > 0 {
        GpuRequest { share_milli: WHOLE_GPU_MILLI, ..job.gpus }
    } else {
        job.gpus
    }
}

fn size_mib(device: &Device) -> i64 {
    device.memory_mib.unwrap_or(1).into()
}

/// How many times `asked` goes into `free`.
fn times(free: i64, asked: i64) -> i64 {
    free.max(0).checked_div(asked).unwrap_or(i64::MAX)
}
