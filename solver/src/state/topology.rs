//! The tree of domains, and the free GPU capacity under each.

use std::ops::Range;

use super::capacity::FreeCapacity;
use super::fleet::Fleet;
use crate::model::Rules;

#[derive(Debug, Clone)]
pub(crate) struct Domain {
    /// The root is its own parent.
    pub parent: usize,
    pub children: Vec<usize>,
    /// The root, which is the cluster, has 0.
    pub depth: usize,
    /// Where its nodes lie in the tree's order.
    nodes: Range<usize>,
    pub free_milli: i64,
    /// What is free  when nothing runs in it.
    most_free_milli: i64,
}

pub(crate) struct Topology {
    /// From the widest to the narrowest.
    pub levels: Vec<String>,
    /// The root comes first.
    pub domains: Vec<Domain>,
    /// The narrowest domains.
    pub leaves: Vec<usize>,
    /// Neighbours side by side.
    order: Vec<u32>,
    /// By node, its leaf and its position in that order.
    places: Vec<(usize, usize)>,
}

impl Domain {
    pub fn is_idle(&self) -> bool {
        self.free_milli >= self.most_free_milli
    }
}

impl Topology {
    pub fn new(fleet: &Fleet, free: &FreeCapacity, rules: &Rules) -> Option<Self> {
        let levels = Some(rules.levels(|key| fleet.labels_with_key(key).next().is_some()))
            .filter(|levels| !levels.is_empty())?;
        let mut paths = Vec::from_iter(
            (0..fleet.len()).map(|node| (fleet.node(node).path(&levels), fleet.input_index[node], node)),
        );
        paths.sort_unstable();
        let root = Domain { parent: 0, children: Vec::new(), depth: 0, nodes: 0..0, free_milli: 0, most_free_milli: 0 };
        let (mut domains, mut leaves, mut places) = (vec![root.clone()], Vec::new(), vec![(0, 0); fleet.len()]);
        // The domains of the last node, from the root down.
        let mut open = vec![0];
        for (position, (path, _, node)) in paths.iter().enumerate() {
            let before = position.checked_sub(1).map_or(&[][..], |before| &paths[before].0);
            open.truncate(1 + path.iter().zip(before).take_while(|(own, other)| own == other).count());
            while open.len() <= levels.len() {
                let (id, parent) = (domains.len(), open[open.len() - 1]);
                domains.push(Domain { parent, depth: open.len(), nodes: position..position, ..root.clone() });
                domains[parent].children.push(id);
                leaves.extend((open.len() == levels.len()).then_some(id));
                open.push(id);
            }
            let open_cards = fleet.cards_of(*node).iter().filter(|card| !card.cordoned && free.is_open(*node));
            for &id in &open {
                domains[id].nodes.end = position + 1;
                domains[id].free_milli += i64::from(free.summary(fleet, *node).total_milli);
                domains[id].most_free_milli += 1000 * open_cards.clone().count() as i64;
            }
            places[*node] = (open[levels.len()], position);
        }
        Some(Self { domains, leaves, order: paths.iter().map(|path| path.2 as u32).collect(), places, levels })
    }

    pub fn nodes(&self, domain: usize) -> &[u32] {
        &self.order[self.domains[domain].nodes.clone()]
    }

    pub fn leaf_of(&self, node: usize) -> usize {
        self.places[node].0
    }

    /// Neighbours have near positions.
    pub fn position(&self, node: usize) -> usize {
        self.places[node].1
    }

    /// A domain and those above it, without the root.
    pub fn lineage(&self, domain: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(domain), |&id| Some(self.domains[id].parent)).take_while(|&id| id != 0)
    }

    /// Follows a change to a node's free GPU capacity.
    pub fn add(&mut self, node: usize, gained_milli: i64) {
        let mut id = self.leaf_of(node);
        while id != 0 {
            self.domains[id].free_milli += gained_milli;
            id = self.domains[id].parent;
        }
    }
}
