//! The part of a cluster that never changes, compiled for fast scans.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::model::{Device, Job, Node, Problem};

/// A set of one node's GPUs, by their position in [`Fleet::cards_of`].
pub(crate) type GpuSet = u64;

/// The members of a bit set, ascending.
pub(crate) fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        first
    })
}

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

/// Nodes in scan order. Everywhere in the engine, a node is its position here.
pub(crate) struct Fleet<'a> {
    pub nodes: Vec<&'a Node>,
    /// Each node's position in the problem.
    pub input_index: Vec<usize>,
    /// The jobs that already run on each node.
    pub tenants: Vec<Vec<&'a Job>>,
    pub cards: Vec<Card>,
    /// Sorted; a model's id is its position.
    pub models: Vec<&'a str>,
    /// The size of the largest group of linked GPUs.
    pub most_linked: usize,
    card_kinds: OnceLock<Vec<Card>>,
    card_starts: Vec<u32>,
    /// True for an idle node that, labels apart, equals the idle node before it.
    twins: Vec<bool>,
    label_ids: FxHashMap<(&'a str, &'a str), u32>,
    labels: Vec<Vec<u32>>,
    holders: Vec<Vec<u32>>,
}

impl<'a> Fleet<'a> {
    pub fn new(problem: &'a Problem, order: ScanOrder) -> Self {
        let positions: FxHashMap<&str, usize> =
            problem.nodes().iter().enumerate().map(|(index, node)| (node.name.as_str(), index)).collect();
        let mut entries: Vec<_> = problem.nodes().iter().enumerate().map(|(i, node)| (i, node, Vec::new())).collect();
        for job in problem.jobs() {
            if let Some(&index) = job.running.as_ref().and_then(|running| positions.get(running.node.as_str())) {
                entries[index].2.push(job);
            }
        }
        Self::compile(entries, order)
    }

    /// These nodes alone, with the jobs that run on them.
    pub fn subset(&self, nodes: &[usize]) -> Self {
        let entries = nodes.iter().map(|&n| (self.input_index[n], self.nodes[n], self.tenants[n].clone())).collect();
        Self::compile(entries, ScanOrder::Hardware)
    }

    fn compile(entries: Vec<(usize, &'a Node, Vec<&'a Job>)>, order: ScanOrder) -> Self {
        let models = distinct_models(entries.iter().flat_map(|entry| &entry.1.devices));
        let mut entries: Vec<_> = entries.into_iter().map(|entry| (cards(entry.1, &models, order), entry)).collect();
        let hardware = |(cards, (_, node, tenants)): &(Vec<Card>, (usize, &Node, Vec<&Job>))| {
            (cards.len(), node.cpu_milli, node.memory_mib, node.cordoned, tenants.is_empty())
        };
        if order == ScanOrder::Hardware {
            entries.sort_by(|a, b| hardware(a).cmp(&hardware(b)).then_with(|| a.0.cmp(&b.0)));
        }
        let twin = |n: usize| {
            let (before, this) = (&entries[n - 1], &entries[n]);
            this.1.2.is_empty() && hardware(before) == hardware(this) && before.0 == this.0
        };
        let mut fleet = Self {
            twins: (0..entries.len()).map(|n| n > 0 && twin(n)).collect(),
            nodes: Vec::new(),
            input_index: Vec::new(),
            tenants: Vec::new(),
            cards: Vec::new(),
            models,
            most_linked: 0,
            card_kinds: OnceLock::new(),
            card_starts: vec![0],
            label_ids: FxHashMap::default(),
            labels: Vec::new(),
            holders: Vec::new(),
        };
        for (cards, (index, node, tenants)) in entries {
            fleet.add_labels(node);
            fleet.nodes.push(node);
            fleet.input_index.push(index);
            fleet.tenants.push(tenants);
            let linked = |card: &Card| cards.iter().filter(|other| other.link == card.link).count();
            fleet.most_linked =
                cards.iter().filter(|card| card.link.is_some()).map(linked).fold(fleet.most_linked, usize::max);
            fleet.cards.extend(cards);
            fleet.card_starts.push(fleet.cards.len() as u32);
        }
        fleet
    }

    fn add_labels(&mut self, node: &'a Node) {
        let mut ids = Vec::with_capacity(node.labels.len());
        for (key, value) in &node.labels {
            let id = *self.label_ids.entry((key, value)).or_insert_with(|| {
                self.holders.push(Vec::new());
                self.holders.len() as u32 - 1
            });
            self.holders[id as usize].push(self.labels.len() as u32);
            ids.push(id);
        }
        ids.sort_unstable();
        self.labels.push(ids);
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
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
            kinds.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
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
        let (cards, indices) = (self.cards_of(node), job.running.as_ref().map_or(&[][..], |at| &at.gpu_indices));
        (0..cards.len()).filter(|&gpu| indices.contains(&cards[gpu].index.into())).fold(0, |set, gpu| set | 1 << gpu)
    }

    /// While it and the node before are untouched, a twin loses every tie to that node and need not be scored.
    pub fn is_twin(&self, node: usize) -> bool {
        self.twins[node]
    }

    pub fn model_id(&self, model: &str) -> Option<u32> {
        self.models.binary_search(&model).ok().map(|id| id as u32)
    }

    /// The id of a label that some node carries.
    pub fn label_id(&self, key: &str, value: &str) -> Option<u32> {
        // The map is covariant in its keys' lifetime, which lets a shorter borrow look it up.
        let ids: &FxHashMap<(&str, &str), u32> = &self.label_ids;
        ids.get(&(key, value)).copied()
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

fn distinct_models<'a>(devices: impl Iterator<Item = &'a Device>) -> Vec<&'a str> {
    let distinct: rustc_hash::FxHashSet<&str> = devices.map(|device| device.model.as_str()).collect();
    let mut models: Vec<&str> = distinct.into_iter().collect();
    models.sort_unstable();
    models
}

fn cards(node: &Node, models: &[&str], order: ScanOrder) -> Vec<Card> {
    let card = |(index, device): (usize, &Device)| Card {
        memory_mib: device.memory_mib.unwrap_or(0),
        model: models.partition_point(|&model| model < device.model.as_str()) as u32,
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
