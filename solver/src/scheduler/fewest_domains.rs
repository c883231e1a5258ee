//! Chooses the leaves of a tree that hold some equal workers in the fewest domains, the widest level first.
//!
//! Choosing level by level can miss that: the zone with the most room may need more racks than another. So each domain
//! lists the most workers that it holds for each count of domains, and a parent combines its children's lists.

use std::cmp::Reverse;

use crate::model::limits::MAX_LEVELS;
use crate::state::topology::Domain;

/// What one domain has for a gang.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Offer {
    /// Of a leaf, how many fit.
    pub workers: u32,
    /// The gang is there already, so it costs nothing.
    pub is_in_use: bool,
}

/// The new domains on each level.
type Cost = [u32; MAX_LEVELS];

#[derive(Clone, Default)]
struct Choice {
    cost: Cost,
    workers: u32,
    leaves: Vec<usize>,
}

/// The leaves, the roomiest first. If all together are too small, it gives them all.
pub(super) fn choose(domains: &[Domain], offers: &[Offer], wanted: u32) -> Vec<usize> {
    let Choice { mut leaves, mut workers, .. } = choices(domains, offers, 0, wanted).pop().unwrap_or_default();
    let roomiest_first = |&leaf: &usize| (!offers[leaf].is_in_use, Reverse(offers[leaf].workers));
    leaves.sort_by_key(roomiest_first);
    // Any leaf under the same parents costs the same, so the roomiest are left for the gangs that need them.
    let mut parents = Vec::from_iter(leaves.iter().map(|&leaf| domains[leaf].parent));
    parents.sort_unstable();
    parents.dedup();
    let mut others = Vec::from_iter(parents.iter().flat_map(|&parent| &domains[parent].children).copied());
    others.retain(|leaf| !leaves.contains(leaf));
    for leaf in leaves.iter_mut().rev().filter(|leaf| !offers[**leaf].is_in_use) {
        let enough = wanted.saturating_sub(workers - offers[*leaf].workers)..offers[*leaf].workers;
        let smaller = others.iter_mut().filter(|other| enough.contains(&offers[**other].workers));
        if let Some(other) = smaller.min_by_key(|other| offers[**other].workers) {
            workers -= offers[*leaf].workers - offers[*other].workers;
            std::mem::swap(leaf, other);
        }
    }
    leaves.sort_by_key(roomiest_first);
    leaves
}

/// By ascending cost, each holding more than the one before. The first is to take nothing.
fn choices(domains: &[Domain], offers: &[Offer], id: usize, wanted: u32) -> Vec<Choice> {
    let (domain, mut best) = (&domains[id], vec![Choice::default()]);
    if domain.children.is_empty() && offers[id].workers > 0 {
        best.push(Choice { cost: Cost::default(), workers: offers[id].workers, leaves: vec![id] });
    }
    for &child in &domain.children {
        best = combine(&best, &choices(domains, offers, child, wanted), wanted);
    }
    if domain.depth > 0 && !offers[id].is_in_use {
        best.iter_mut().filter(|choice| choice.workers > 0).for_each(|choice| choice.cost[domain.depth - 1] += 1);
    }
    best
}

fn combine(left: &[Choice], right: &[Choice], wanted: u32) -> Vec<Choice> {
    let sum = |(a, b): (&Choice, &Choice)| -> (Cost, u32) {
        (std::array::from_fn(|level| a.cost[level] + b.cost[level]), a.workers.saturating_add(b.workers))
    };
    let mut pairs = Vec::from_iter(left.iter().flat_map(|a| right.iter().map(move |b| (sum((a, b)), a, b))));
    // Of those that are enough at one cost, the tightest.
    pairs.sort_by_key(|&((cost, workers), ..)| (cost, Reverse(workers.min(wanted)), workers));
    let mut best = vec![Choice::default()];
    for ((cost, workers), a, b) in pairs {
        if workers.min(wanted) > best[best.len() - 1].workers {
            best.push(Choice { cost, workers, leaves: [&a.leaves[..], &b.leaves].concat() });
        }
    }
    best
}
