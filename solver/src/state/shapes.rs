//! Jobs reduced to what placement depends on, so that equal jobs share their work.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::fleet::{Card, Fleet};
use super::lifetime::Lifetime;
use super::worker_rules::WorkerRules;
use crate::interference::Guest;
use crate::model::{GpuRequest, Job, WHOLE_GPU_MILLI};

/// The id of a label that no node carries. A job that is held asks for it too.
const ABSENT_LABEL: u32 = u32::MAX;

/// What a job asks of a node, apart from CPU and main memory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Demand {
    pub count: u32,
    pub share_milli: u32,
    /// Memory on each GPU; zero when not stated.
    pub memory_mib: u32,
    /// The accepted models' ids, sorted; `None` accepts all.
    pub models: Option<Vec<u32>>,
    /// The selector's labels, the rarest first.
    pub labels: Vec<u32>,
    /// Its profile and its bound on slowdown. It has one only where [tenants](super::gpu_tenants) are tracked.
    pub guest: Option<Arc<Guest>>,
    /// The ids and amounts of its other resources. Kernels' demands have none, and no rules either.
    pub resources: Vec<(u32, u64)>,
    pub rules: Option<Arc<WorkerRules>>,
    /// Its scores are wanted for every node, even one that would lose each tie to its twin.
    pub scores_twins: bool,
}

impl Demand {
    pub fn new(fleet: &Fleet, job: &Job) -> Self {
        let models = (job.gpus.count > 0 && (!job.models.is_empty() || job.device_filter().is_some())).then(|| {
            let mut ids: Vec<u32> = job.models.iter().flat_map(|model| fleet.model_ids(model)).collect();
            ids.extend((0..fleet.models.len() as u32).take_while(|_| job.models.is_empty()));
            ids.retain(|&id| job.accepts_variant(fleet.variants[id as usize]));
            ids.sort_unstable();
            ids.dedup();
            ids
        });
        let mut labels: Vec<u32> =
            job.needed_marks().map(|(key, value)| fleet.label_id(key, value).unwrap_or(ABSENT_LABEL)).collect();
        labels.extend(job.hold().map(|_| ABSENT_LABEL));
        labels.sort_unstable_by_key(|&label| (fleet.holders(label).len(), label));
        let gpus = if job.gpus.count == 0 { GpuRequest::NONE } else { job.gpus };
        Self {
            count: gpus.count,
            share_milli: if gpus.count > 0 && job.terms().exclusive { WHOLE_GPU_MILLI } else { gpus.share_milli },
            memory_mib: gpus.memory_mib.unwrap_or(0),
            models: models.filter(|ids| ids.len() < fleet.models.len()),
            labels,
            guest: None,
            resources: Vec::new(),
            rules: None,
            scores_twins: false,
        }
    }

    /// What it counts for in a quota. A request by memory counts as its part of the smallest card that would take it.
    pub fn quota_milli(&self, fleet: &Fleet) -> u32 {
        let smallest = || fleet.card_kinds().iter().filter(|card| self.accepts(card)).map(|card| card.memory_mib).min();
        self.count * if self.takes_stated_memory() { self.part_of(smallest().unwrap_or(0)) } else { self.share_milli }
    }

    /// Keeps only the accepted models that pass a test.
    pub fn keep_models(&mut self, fleet: &Fleet, keeps: impl Fn(u32) -> bool) {
        let mut models = self.models.take().unwrap_or_else(|| (0..fleet.models.len() as u32).collect());
        models.retain(|&model| keeps(model));
        self.models = (self.count > 0 && models.len() < fleet.models.len()).then_some(models);
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.share_milli == WHOLE_GPU_MILLI
    }

    /// Whether it can have neighbours on its GPUs.
    pub fn shares(&self) -> bool {
        self.count > 0 && !self.is_whole()
    }

    pub fn has_bound(&self) -> bool {
        self.guest.as_ref().is_some_and(|guest| guest.max_slowdown_milli.is_some())
    }

    /// Whether it takes its stated memory, not a fraction of the card's.
    #[inline]
    pub fn takes_stated_memory(&self) -> bool {
        self.memory_mib > 0 && !self.is_whole()
    }

    #[inline]
    pub fn accepts_model(&self, card: &Card) -> bool {
        self.models.as_ref().is_none_or(|ids| ids.binary_search(&card.model).is_ok())
    }

    /// Whether the card would do if it were idle.
    #[inline]
    pub fn accepts(&self, card: &Card) -> bool {
        self.memory_mib <= card.memory_mib && self.accepts_model(card)
    }

    /// The least [reach](crate::state::capacity::Summary::reach_milli) of a node that has room for it.
    #[inline]
    pub fn reach_milli(&self) -> u32 {
        if self.is_whole() { self.count * WHOLE_GPU_MILLI } else { self.share_milli }
    }

    /// The thousandths of this card that it takes: the larger of its compute and its memory.
    pub fn part_of(&self, card_memory_mib: u32) -> u32 {
        let memory_milli = (self.memory_mib * WHOLE_GPU_MILLI).div_ceil(card_memory_mib.max(1));
        self.share_milli.max(memory_milli).min(WHOLE_GPU_MILLI)
    }

    pub fn add_label(&mut self, fleet: &Fleet, label: u32) {
        self.labels.push(label);
        self.labels.sort_unstable_by_key(|&label| (fleet.holders(label).len(), label));
        self.labels.dedup();
    }

    /// Nodes among which all that match the selector lie; `None` with no selector.
    pub fn candidates<'f>(&self, fleet: &'f Fleet) -> Option<&'f [u32]> {
        self.labels.first().map(|&rarest| fleet.holders(rarest))
    }
}

/// All that [`Demand::new`] reads of a job with no selector and at most one model, which the fleet has.
#[inline]
fn plain_key(fleet: &Fleet, job: &Job) -> Option<[u32; 3]> {
    let model = match &job.models[..] {
        [] => u32::MAX,
        [model] => fleet.model_id(model)?,
        _ => return None,
    };
    let GpuRequest { count, share_milli, memory_mib } = job.gpus;
    let part = count << 16 | share_milli << 1 | u32::from(job.terms().exclusive);
    (job.selector.is_empty() && job.terms().imported.is_none()).then_some([part, memory_mib.unwrap_or(0), model])
}

/// All that one worker asks of a node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub id: u32,
    pub cpu_milli: i32,
    pub memory_mib: i32,
    pub demand_id: u32,
    pub demand: &'a Demand,
    /// No part of its id: it changes costs, and never what fits.
    pub lifetime: Lifetime,
}

impl Shape<'_> {
    /// Whether the other is sure to fit wherever this one does.
    pub fn covers(&self, other: &Shape) -> bool {
        let (own, theirs) = (self.demand, other.demand);
        self.cpu_milli >= other.cpu_milli
            && self.memory_mib >= other.memory_mib
            && own.count >= theirs.count
            && own.share_milli >= theirs.share_milli
            && own.memory_mib >= theirs.memory_mib
            && (own.is_whole() || own.takes_stated_memory() == theirs.takes_stated_memory())
            && (theirs.models.is_none() || own.models == theirs.models)
            && (theirs.labels.is_empty() || own.labels == theirs.labels)
            && own.guest == theirs.guest
            && (theirs.resources.is_empty() || own.resources == theirs.resources)
            && theirs.rules.is_none()
    }

    /// Larger shapes are harder to place.
    pub fn size(&self) -> impl Ord + use<> {
        (self.demand.count * self.demand.share_milli, self.demand.memory_mib, self.cpu_milli, self.memory_mib)
    }
}

/// The distinct shapes and demands, numbered by first appearance so that no id depends on a later job.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shapes {
    pub demands: Vec<Demand>,
    shapes: Vec<(u32, u32, u32)>,
    demand_ids: FxHashMap<Demand, u32>,
    shape_ids: FxHashMap<(u32, u32, u32), u32>,
    /// For each shape with rules, the same without.
    plain_ids: FxHashMap<u32, u32>,
    /// For each shape with other resources, the same without.
    bare_ids: FxHashMap<u32, u32>,
}

impl Shapes {
    /// The id of the job's shape.
    pub fn intern(&mut self, fleet: &Fleet, job: &Job) -> u32 {
        self.id(job.cpu_milli, job.memory_mib, Demand::new(fleet, job))
    }

    /// [`Self::intern`] for about `count` jobs in a row. Most are then spared building and comparing a demand.
    pub fn interner<'s>(&'s mut self, fleet: &'s Fleet, count: usize) -> impl FnMut(&Job) -> u32 + 's {
        self.shapes.reserve(count);
        self.shape_ids.reserve(count);
        let mut demand_ids = FxHashMap::default();
        move |job| {
            let mut demand_id = || self.demand_id(Demand::new(fleet, job));
            let demand = match plain_key(fleet, job) {
                Some(key) => *demand_ids.entry(key).or_insert_with(demand_id),
                None => demand_id(),
            };
            self.shape_id(job.cpu_milli, job.memory_mib, demand)
        }
    }

    /// The id of a shape from another list.
    pub fn copy(&mut self, shape: Shape) -> u32 {
        self.id(shape.cpu_milli as u32, shape.memory_mib as u32, shape.demand.clone())
    }

    /// The id of a shape with its demand changed.
    pub fn derive(&mut self, id: u32, change: impl FnOnce(&mut Demand)) -> u32 {
        let (cpu_milli, memory_mib, demand) = self.shapes[id as usize];
        let mut demand = self.demands[demand as usize].clone();
        change(&mut demand);
        self.id(cpu_milli, memory_mib, demand)
    }

    /// The same for each of a list, in which equal shapes tend to be adjacent.
    pub fn derive_each<List: FromIterator<u32>>(&mut self, ids: &[u32], change: impl Fn(&mut Demand)) -> List {
        ids.chunk_by(u32::eq).flat_map(|run| std::iter::repeat_n(self.derive(run[0], &change), run.len())).collect()
    }

    pub fn id(&mut self, cpu_milli: u32, memory_mib: u32, demand: Demand) -> u32 {
        let has_resources = !demand.resources.is_empty();
        let (has_rules, demand) = (demand.rules.is_some(), self.demand_id(demand));
        let id = self.shape_id(cpu_milli, memory_mib, demand);
        if has_rules && !self.plain_ids.contains_key(&id) {
            let plain = self.derive(id, |demand| demand.rules = None);
            self.plain_ids.insert(id, plain);
        }
        if has_resources && !self.bare_ids.contains_key(&id) {
            let bare = self.derive(id, |demand| demand.resources.clear());
            self.bare_ids.insert(id, bare);
        }
        id
    }

    /// The id of a shape without its rules.
    pub fn plain(&self, id: u32) -> u32 {
        self.plain_ids.get(&id).copied().unwrap_or(id)
    }

    fn demand_id(&mut self, demand: Demand) -> u32 {
        *self.demand_ids.entry(demand).or_insert_with_key(|demand| {
            self.demands.push(demand.clone());
            self.demands.len() as u32 - 1
        })
    }

    #[inline]
    fn shape_id(&mut self, cpu_milli: u32, memory_mib: u32, demand: u32) -> u32 {
        let (shape, new_id) = ((cpu_milli, memory_mib, demand), self.shapes.len() as u32);
        // `or_insert` would read a new id back from the table, and so wait for a cache miss.
        match self.shape_ids.entry(shape) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(place) => place.insert(new_id),
        };
        self.shapes.push(shape);
        new_id
    }

    pub fn len(&self) -> usize {
        self.shapes.len()
    }

    #[inline]
    pub fn get(&self, id: u32) -> Shape<'_> {
        let (cpu_milli, memory_mib, demand_id) = self.shapes[id as usize];
        let demand = &self.demands[demand_id as usize];
        Shape {
            id,
            cpu_milli: cpu_milli as i32,
            memory_mib: memory_mib as i32,
            demand_id,
            demand,
            lifetime: Lifetime::unknown(0),
        }
    }

    /// The shapes among these (shape, count) entries, each once with its total, by ascending id. Rules and other
    /// resources are left out, since scorers and kernels know neither.
    pub fn tally(&self, entries: impl IntoIterator<Item = (u32, u32)>) -> Vec<(Shape<'_>, u64)> {
        let mut totals: FxHashMap<u32, u64> = FxHashMap::default();
        for (id, count) in entries {
            let plain = self.plain(id);
            *totals.entry(self.bare_ids.get(&plain).copied().unwrap_or(plain)).or_default() += u64::from(count);
        }
        let mut tally: Vec<_> = totals.into_iter().map(|(id, total)| (self.get(id), total)).collect();
        tally.sort_unstable_by_key(|(shape, _)| shape.id);
        tally
    }
}
