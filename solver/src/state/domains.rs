//! The nodes grouped by their value of a label, such as by rack. A domain is known by its label's id.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::capacity::FreeCapacity;
use super::fleet::Fleet;

#[derive(Default)]
pub(crate) struct Domains {
    /// Each node's domain, if it has the label.
    of_node: Vec<Option<u32>>,
    free_milli: FxHashMap<u32, i64>,
    /// The free GPU capacity of each, and its label.
    pub by_free: BTreeSet<(i64, u32)>,
}

impl Domains {
    pub fn new(fleet: &Fleet, free: &FreeCapacity, key: &str) -> Self {
        let mut domains = Self::default();
        for label in fleet.labels_with_key(key) {
            let nodes = fleet.holders(label).iter().map(|&node| node as usize);
            let free_milli = nodes.clone().map(|node| i64::from(free.summary(fleet, node).total_milli)).sum();
            domains.of_node.resize(fleet.len(), None);
            nodes.for_each(|node| domains.of_node[node] = Some(label));
            domains.free_milli.insert(label, free_milli);
            domains.by_free.insert((free_milli, label));
        }
        domains
    }

    pub fn of_node(&self, node: usize) -> Option<u32> {
        self.of_node.get(node).copied().flatten()
    }

    /// Follows a change to a node's free GPU capacity.
    pub fn add(&mut self, node: usize, gained_milli: i64) {
        let Some(label) = self.of_node(node) else { return };
        let free_milli = self.free_milli.entry(label).or_default();
        self.by_free.remove(&(*free_milli, label));
        *free_milli += gained_milli;
        self.by_free.insert((*free_milli, label));
    }
}
