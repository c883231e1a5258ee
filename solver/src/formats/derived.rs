//! Turns another scheduler's rules about nodes into requirements, and tells each node which of them it meets.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use crate::model::{Node, Requirement};

/// A longer rule is cut short, and told from its like by a checksum.
const MAX_RULE_CHARS: usize = 160;
const MAX_WORDS_CHARS: usize = 400;

/// A label's key and value.
pub(super) type Label = (String, String);

/// The requirements so far, each with the nodes that meet it.
pub(super) struct Derived<'a> {
    nodes: &'a [Node],
    holders: Holders,
}

/// `None` for one that bars no node.
#[derive(Default)]
pub(super) struct Holders(HashMap<Label, Option<Met>>);

/// A requirement, and the nodes that meet it.
type Met = (Arc<Requirement>, Vec<usize>);

/// A requirement under which a selector finds it as `text=value`. The text must determine who meets it.
pub(super) fn requirement(rule: &'static str, (text, value): (&str, &str), mut words: String) -> Requirement {
    if let Some((end, _)) = words.char_indices().nth(MAX_WORDS_CHARS) {
        words.replace_range(end.., "...");
    }
    Requirement { rule, words, label: label(text, value) }
}

pub(super) fn label(text: &str, value: &str) -> Label {
    let key = match text.char_indices().nth(MAX_RULE_CHARS) {
        Some((end, _)) => format!("{}... #{:08x})", &text[..end], crc32fast::hash(text.as_bytes())),
        None => text.to_owned(),
    };
    (key, value.to_owned())
}

impl<'a> Derived<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        Self { nodes, holders: Holders::default() }
    }

    /// The requirement, unless it bars nothing.
    ///
    /// For a job that needs GPUs only nodes with GPUs count. If those are all barred, the reason is then the rule,
    /// and not that some other node has no GPU.
    pub fn require(
        &mut self,
        mut own: Requirement,
        for_gpus: bool,
        holds: impl Fn(usize) -> bool,
    ) -> Option<Arc<Requirement>> {
        if for_gpus {
            (own.label.0, own.words) = (format!("gpu-node/{}", own.label.0), format!("has GPUs and {}", own.words));
        }
        let known = match self.holders.0.entry(own.label.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let relevant = (0..self.nodes.len()).filter(|&node| !for_gpus || !self.nodes[node].devices.is_empty());
                let holders: Vec<usize> = relevant.clone().filter(|&node| holds(node)).collect();
                place.insert((holders.len() < relevant.count()).then(|| (Arc::new(own), holders)))
            }
        };
        known.as_ref().map(|known| known.0.clone())
    }

    /// The nodes that meet these requirements.
    pub fn matching(&self, requirements: &[Arc<Requirement>]) -> Vec<usize> {
        let mut nodes: Vec<usize> = (0..self.nodes.len()).collect();
        for requirement in requirements {
            let holders =
                self.holders.0.get(&requirement.label).and_then(Option::as_ref).map_or(&[][..], |known| &known.1);
            nodes.retain(|node| holders.binary_search(node).is_ok());
        }
        nodes
    }

    /// Ends the borrow of the nodes.
    pub fn into_holders(self) -> Holders {
        self.holders
    }
}

impl Holders {
    pub fn attach(self, nodes: &mut [Node]) {
        let mut all = Vec::from_iter(self.0.into_values().flatten());
        all.sort_by(|a, b| a.0.label.cmp(&b.0.label));
        for (requirement, holders) in all {
            holders.into_iter().for_each(|node| nodes[node].meets.push(requirement.clone()));
        }
    }
}
