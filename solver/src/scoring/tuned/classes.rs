//! Sorts GPUs into classes and nodes into types, few enough for a particle to price each.

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::rule::Tags;
use crate::state::fleet::{Card, Fleet};

/// The rarer classes and types share one last place.
const MAX_CLASSES: usize = 31;
const MAX_TYPES: usize = 31;

/// GPUs that are priced alike.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuClass {
    pub model: String,
    /// Zero when unknown.
    pub memory_mib: u32,
}

/// Nodes that are favoured alike. CPU and memory are rounded, since equal machines report them unequally.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeType {
    /// The model of its smallest GPU.
    pub model: String,
    pub gpus: u32,
    pub cores: u32,
    pub memory_gib: u32,
}

/// A fleet's classes and types. `None` stands for all the rarer ones.
pub(crate) struct Classes {
    pub tags: Arc<Tags>,
    pub(crate) gpu_classes: Vec<Option<GpuClass>>,
    pub(crate) node_types: Vec<Option<NodeType>>,
}

impl Classes {
    pub fn new(fleet: &Fleet) -> Self {
        let model = |id: u32| fleet.models[id as usize].clone();
        let cards: Vec<_> = fleet
            .cards
            .iter()
            .map(|&Card { model, memory_mib, .. }| (fleet.first_variant(model), memory_mib))
            .collect();
        let (card_class, gpu_classes) =
            commonest(&cards, MAX_CLASSES, |(id, memory_mib)| GpuClass { model: model(id), memory_mib });
        let describe = |node: usize| {
            let (spec, cards) = (fleet.node(node), fleet.cards_of(node));
            let sizes = (rounded(spec.cpu_milli.div_ceil(1000)), rounded(spec.memory_mib.div_ceil(1024)));
            (cards.first().map(|card| fleet.first_variant(card.model)), cards.len() as u32, sizes)
        };
        let nodes: Vec<_> = (0..fleet.len()).map(describe).collect();
        let (node_type, node_types) = commonest(&nodes, MAX_TYPES, |(id, gpus, (cores, memory_gib))| NodeType {
            model: id.map(model).unwrap_or_default(),
            gpus,
            cores,
            memory_gib,
        });
        Self { tags: Arc::new(Tags { card_class, node_type }), gpu_classes, node_types }
    }
}

/// The nearest number with three significant bits.
fn rounded(amount: u32) -> u32 {
    let step = 1 << amount.max(1).ilog2().saturating_sub(2);
    (amount + step / 2) / step * step
}

/// Each item's place among the most common values, and those values' names.
fn commonest<K: Copy + Ord + Hash, N>(items: &[K], most: usize, name: impl Fn(K) -> N) -> (Vec<u8>, Vec<Option<N>>) {
    let mut counts: FxHashMap<K, usize> = FxHashMap::default();
    items.iter().for_each(|&item| *counts.entry(item).or_default() += 1);
    let mut ranked: Vec<K> = counts.keys().copied().collect();
    ranked.sort_unstable_by_key(|item| (Reverse(counts[item]), *item));
    let places: FxHashMap<K, u8> =
        ranked.iter().enumerate().map(|(place, &item)| (item, place.min(most) as u8)).collect();
    let names = ranked.iter().take(most + 1).enumerate().map(|(place, &item)| (place < most).then(|| name(item)));
    (items.iter().map(|item| places[item]).collect(), names.collect())
}
