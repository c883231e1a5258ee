//! The part of a cluster that never changes, compiled for fast scans.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::base::bits::members;
use crate::model::{Device, Job, Node, Placement, Problem};

/// A set of one node's GPUs, by their position in [`Fleet::cards_of`].
pub(crate) type GpuSet = u64;

/// One GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Card {
    /// Zero when unknown.
    pub memory_mib: u32,
    pub model: u32,
    pub cordoned: bool,
    pub link: Option<u8>,
    /// Its index in the input.
    pub index: u8,
}

/// The order in which nodes and GPUs are scanned, which breaks ties.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScanOrder {
    /// As in the input.
    Input,
    /// Equal nodes side by side, and small nodes and cards first.
    Hardware,
}

/// Where one worker is, or should go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Choice {
    pub node: usize,
    pub gpus: GpuSet,
}

/// Nodes in scan order. Everywhere in the scheduler, a node is its position here.
pub(crate) struct Fleet {
    problem: Problem,
    /// Each node's position in the problem.
    pub input_index: Vec<usize>,
    /// For each node, the positions in the problem of the jobs that run on it.
    running: Vec<Vec<usize>>,
    pub cards: Vec<Card>,
    /// Sorted; a model's id is its position. A name stands once for each of its [variants](Device::variant).
    pub models: Vec<String>,
    pub variants: Vec<u32>,
    /// The size of the largest group of linked GPUs.
    pub most_linked: usize,
    card_kinds: OnceLock<Vec<Card>>,
    card_starts: Vec<u32>,
    /// True for an idle node that, labels apart, equals the idle node before it.
    twins: Vec<bool>,
    /// By key, and then by value.
    label_ids: FxHashMap<Box<str>, FxHashMap<Box<str>, u32>>,
    labels: Vec<Vec<u32>>,
    holders: Vec<Vec<u32>>,
    /// The other resources that any node has, sorted. A resource's id is its position.
    pub resource_names: Vec<String>,
    /// Each node's ids and amounts of them, one node after another.
    pub resources: Vec<(u32, u64)>,
    resource_starts: Vec<u32>,
}

impl Fleet {
    pub fn new(problem: &Problem, order: ScanOrder) -> Self {
        let positions: FxHashMap<&str, usize> =
            problem.nodes().iter().map(|node| node.name.as_str()).zip(0..).collect();
        let mut entries: Vec<_> = (0..problem.nodes().len()).map(|index| (index, Vec::new())).collect();
        for (position, job) in problem.jobs().iter().enumerate() {
            if let Some(running) = &job.running {
                entries[positions[running.node.as_str()]].1.push(position);
            }
        }
        Self::compile(problem, entries, order)
    }

    /// These nodes alone, with the jobs that run on them.
    pub fn subset(&self, nodes: &[usize]) -> Self {
        let entries = nodes.iter().map(|&node| (self.input_index[node], self.running[node].clone())).collect();
        Self::compile(&self.problem, entries, ScanOrder::Hardware)
    }

    fn compile(problem: &Problem, entries: Vec<(usize, Vec<usize>)>, order: ScanOrder) -> Self {
        let specs = problem.nodes();
        let models = distinct_models(entries.iter().flat_map(|entry| &specs[entry.0].devices));
        let mut entries: Vec<_> = entries
            .into_iter()
            .map(|(index, running)| (cards(&specs[index], &models, order), index, running))
            .collect();
        let hardware = |(cards, index, running): &(Vec<Card>, usize, Vec<usize>)| {
            let node = &specs[*index];
            (cards.len(), node.cpu_milli, node.memory_mib, node.cordoned, running.is_empty())
        };
        if order == ScanOrder::Hardware {
            entries.sort_by(|a, b| hardware(a).cmp(&hardware(b)).then_with(|| a.0.cmp(&b.0)));
        }
        let twin = |n: usize| {
            let (before, this) = (&entries[n - 1], &entries[n]);
            this.2.is_empty()
                && hardware(before) == hardware(this)
                && before.0 == this.0
                && specs[before.1].resources == specs[this.1].resources
        };
        let resource_names = BTreeSet::from_iter(entries.iter().flat_map(|entry| specs[entry.1].resources.keys()));
        let mut fleet = Self {
            resource_names: resource_names.into_iter().cloned().collect(),
            resources: Vec::new(),
            resource_starts: vec![0],
            problem: problem.clone(),
            twins: (0..entries.len()).map(|n| n > 0 && twin(n)).collect(),
            input_index: Vec::new(),
            running: Vec::new(),
            cards: Vec::new(),
            models: models.iter().map(|model| model.0.into()).collect(),
            variants: models.iter().map(|model| model.1).collect(),
            most_linked: 0,
            card_kinds: OnceLock::new(),
            card_starts: vec![0],
            label_ids: FxHashMap::default(),
            labels: Vec::new(),
            holders: Vec::new(),
        };
        for (cards, index, running) in entries {
            fleet.add_labels(&specs[index]);
            for (name, &amount) in &specs[index].resources {
                fleet.resources.push((fleet.resource_id(name), amount));
            }
            fleet.resource_starts.push(fleet.resources.len() as u32);
            fleet.input_index.push(index);
            fleet.running.push(running);
            let linked = |card: &Card| cards.iter().filter(|other| other.link == card.link).count();
            fleet.most_linked =
                cards.iter().filter(|card| card.link.is_some()).map(linked).fold(fleet.most_linked, usize::max);
            fleet.cards.extend(cards);
            fleet.card_starts.push(fleet.cards.len() as u32);
        }
        fleet
    }

    fn add_labels(&mut self, node: &Node) {
        let mut ids = Vec::with_capacity(node.labels.len());
        for (key, value) in node.marks() {
            let id = self.label_id(key, value).unwrap_or_else(|| {
                let id = self.holders.len() as u32;
                self.holders.push(Vec::new());
                self.label_ids.entry(key.as_str().into()).or_default().insert(value.as_str().into(), id);
                id
            });
            if self.holders[id as usize].last() != Some(&(self.labels.len() as u32)) {
                self.holders[id as usize].push(self.labels.len() as u32);
                ids.push(id);
            }
        }
        ids.sort_unstable();
        self.labels.push(ids);
    }

    /// What it was compiled from.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    #[inline]
    pub fn node(&self, node: usize) -> &Node {
        &self.problem.nodes()[self.input_index[node]]
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        (0..self.len()).map(|node| self.node(node))
    }

    /// The problem's jobs that run on a node.
    pub fn running_on(&self, node: usize) -> impl ExactSizeIterator<Item = &Job> + Clone {
        self.running[node].iter().map(|&position| &self.problem.jobs()[position])
    }

    /// A place as answers give it.
    pub fn placement(&self, Choice { node, gpus }: Choice) -> Placement {
        Placement { node: self.input_index[node], gpu_indices: self.gpu_indices(node, gpus) }
    }

    pub fn len(&self) -> usize {
        self.input_index.len()
    }

    /// Where a node's GPUs lie in [`Self::cards`].
    #[inline]
    pub fn gpu_range(&self, node: usize) -> Range<usize> {
        self.card_starts[node] as usize..self.card_starts[node + 1] as usize
    }

    #[inline]
    pub fn cards_of(&self, node: usize) -> &[Card] {
        &self.cards[self.gpu_range(node)]
    }

    /// One card of each model and size.
    pub fn card_kinds(&self) -> &[Card] {
        self.card_kinds.get_or_init(|| {
            let kinds = self.cards.iter().map(|&card| Card { cordoned: false, link: None, index: 0, ..card });
            kinds.collect::<BTreeSet<_>>().into_iter().collect()
        })
    }

    /// The input's indices of these GPUs, ascending.
    pub fn gpu_indices(&self, node: usize, gpus: GpuSet) -> Vec<u32> {
        members(self.as_in_input(node, gpus)).map(|index| index as u32).collect()
    }

    /// The same as a set.
    #[inline]
    pub fn as_in_input(&self, node: usize, gpus: GpuSet) -> u64 {
        let cards = self.cards_of(node);
        members(gpus).fold(0, |set, gpu| set | 1 << cards[gpu].index)
    }

    /// The GPUs of a job that runs on this node.
    pub fn gpus_of(&self, node: usize, job: &Job) -> GpuSet {
        self.gpus_at(node, job.running.as_ref().map_or(&[], |at| &at.gpu_indices))
    }

    /// The GPUs that have these indices in the input.
    pub fn gpus_at(&self, node: usize, indices: &[u32]) -> GpuSet {
        let cards = self.cards_of(node);
        (0..cards.len()).filter(|&gpu| indices.contains(&cards[gpu].index.into())).fold(0, |set, gpu| set | 1 << gpu)
    }

    /// While it and the node before are untouched, a twin loses every tie to that node and need not be scored.
    pub fn is_twin(&self, node: usize) -> bool {
        self.twins[node]
    }

    /// That of its first variant.
    pub fn model_id(&self, model: &str) -> Option<u32> {
        self.model_ids(model).next()
    }

    pub fn model_ids(&self, model: &str) -> Range<u32> {
        let first = self.models.partition_point(|known| known.as_str() < model);
        first as u32..(first + self.models[first..].iter().take_while(|known| *known == model).count()) as u32
    }

    pub fn first_variant(&self, id: u32) -> u32 {
        self.model_ids(&self.models[id as usize]).start
    }

    /// One that no node has gets an id that matches none.
    pub fn resource_id(&self, name: &str) -> u32 {
        self.resource_names.binary_search_by(|known| known.as_str().cmp(name)).map_or(u32::MAX, |id| id as u32)
    }

    /// Where a node's other resources lie in [`Self::resources`].
    #[inline]
    pub fn resource_range(&self, node: usize) -> Range<usize> {
        self.resource_starts[node] as usize..self.resource_starts[node + 1] as usize
    }

    /// The same for one of them, if the node has it.
    #[inline]
    pub fn resource_position(&self, node: usize, id: u32) -> Option<usize> {
        self.resource_range(node).find(|&at| self.resources[at].0 == id)
    }

    /// The id of a label that some node carries.
    pub fn label_id(&self, key: &str, value: &str) -> Option<u32> {
        self.label_ids.get(key)?.get(value).copied()
    }

    /// The ids of the labels with this key, in no order.
    pub fn labels_with_key(&self, key: &str) -> impl Iterator<Item = u32> {
        self.label_ids.get(key).into_iter().flat_map(|values| values.values().copied())
    }

    /// The nodes that carry a label, ascending.
    pub fn holders(&self, label: u32) -> &[u32] {
        self.holders.get(label as usize).map_or(&[], Vec::as_slice)
    }

    /// The ids of a node's labels, ascending.
    pub fn labels_of(&self, node: usize) -> &[u32] {
        &self.labels[node]
    }

    #[inline]
    pub fn carries(&self, node: usize, labels: &[u32]) -> bool {
        labels.iter().all(|label| self.labels[node].binary_search(label).is_ok())
    }
}

fn distinct_models<'a>(devices: impl Iterator<Item = &'a Device>) -> Vec<(&'a str, u32)> {
    let distinct = rustc_hash::FxHashSet::from_iter(devices.map(|device| (device.model.as_str(), device.variant)));
    let mut models = Vec::from_iter(distinct);
    models.sort_unstable();
    models
}

fn cards(node: &Node, models: &[(&str, u32)], order: ScanOrder) -> Vec<Card> {
    let card = |(index, device): (usize, &Device)| Card {
        memory_mib: device.memory_mib.unwrap_or(0),
        model: models.partition_point(|&model| model < (device.model.as_str(), device.variant)) as u32,
        cordoned: device.cordoned,
        link: device.link,
        index: index as u8,
    };
    let mut cards: Vec<Card> = node.devices.iter().enumerate().map(card).collect();
    if order == ScanOrder::Hardware {
        cards.sort_unstable();
    }
    cards
}
