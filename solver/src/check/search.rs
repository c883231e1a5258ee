//! Finds room for jobs that were left out, without trying each of them on each node.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use super::ledger::{Ledger, gpus_of, matches_selector};
use super::slowdown::conduct;
use crate::model::{GpuRequest, Job, WHOLE_GPU_MILLI};

const LEAF_NODES: usize = 8;
const SEARCHES_PER_TASK: usize = 64;
const DIMENSIONS: usize = 7;

/// Amounts that a node has or a worker needs. Having each is necessary for a fit, though not always enough.
type Amounts = [i64; DIMENSIONS];

/// Jobs with the same selector, requirements, models, other resources, profile and bound, sorted so that equal ones stand together.
pub(super) type Group<'a> = Vec<Member<'a>>;

pub(super) struct Member<'a> {
    job: &'a Job,
    /// Its position among the jobs that were grouped.
    index: usize,
    size: (GpuRequest, u32, u32, u32),
}

/// Each job comes with the number of its workers that must fit.
pub(super) fn group<'a>(jobs: impl IntoIterator<Item = (&'a Job, u32)>) -> Vec<Group<'a>> {
    let mut groups: HashMap<_, Group<'a>> = HashMap::new();
    for (index, (job, workers)) in jobs.into_iter().enumerate() {
        let size = (gpus_of(job), job.cpu_milli, job.memory_mib, workers);
        groups
            .entry((
                &job.selector,
                &job.models,
                job.device_filter(),
                conduct(job),
                job.requirements(),
                &job.terms().resources,
            ))
            .or_default()
            .push(Member { job, index, size });
    }
    let mut groups: Vec<Group<'a>> = groups.into_values().collect();
    groups.par_iter_mut().for_each(|group| group.sort_unstable_by_key(|member| member.size));
    groups
}

/// The nodes that take jobs.
pub(super) struct Cluster<'a> {
    ledgers: &'a [Ledger<'a>],
    open: Vec<usize>,
    open_by_label: HashMap<(&'a String, &'a String), Vec<usize>>,
}

impl<'a> Cluster<'a> {
    pub fn new(ledgers: &'a [Ledger<'a>]) -> Self {
        let open: Vec<usize> = (0..ledgers.len()).filter(|&node| ledgers[node].is_open()).collect();
        let mut open_by_label: HashMap<_, Vec<usize>> = HashMap::new();
        for &node in &open {
            for label in ledgers[node].node.marks().collect::<BTreeSet<_>>() {
                open_by_label.entry(label).or_default().push(node);
            }
        }
        Self { ledgers, open, open_by_label }
    }

    /// For each job that fits with those workers, a node that would take some.
    pub fn room_for(&self, groups: &[Group<'_>]) -> Vec<Option<usize>> {
        let mut room = vec![None; groups.iter().map(Vec::len).sum()];
        for group in groups {
            let shapes: Vec<_> = group.chunk_by(|a, b| a.size == b.size).collect();
            let tree = self.tree_for(group[0].job, shapes.len());
            let searches = shapes.par_iter().with_min_len(SEARCHES_PER_TASK);
            let found: Vec<Option<usize>> =
                searches.map(|equal| self.find(&tree, equal[0].job, equal[0].size.3)).collect();
            for (equal, node) in shapes.into_iter().zip(found) {
                equal.iter().for_each(|member| room[member.index] = node);
            }
        }
        room
    }

    /// The nodes that this job's selector allows. Few searches do not pay for dividing them.
    fn tree_for(&self, job: &Job, searches: usize) -> Tree {
        let carrying = |label| self.open_by_label.get(&label).map_or(&[][..], Vec::as_slice);
        let candidates = job.needed_marks().map(carrying).min_by_key(|nodes| nodes.len()).unwrap_or(&self.open);
        let allowed = candidates.iter().copied().filter(|&node| matches_selector(self.ledgers[node].node, job));
        if searches <= LEAF_NODES {
            return Tree { most: [i64::MAX; DIMENSIONS], nodes: allowed.collect(), halves: Vec::new() };
        }
        Tree::new(&mut allowed.map(|node| (offer(&self.ledgers[node], job), node)).collect::<Vec<_>>(), 0)
    }

    fn find(&self, tree: &Tree, job: &Job, workers: u32) -> Option<usize> {
        let needed = need(job);
        let mut workers_left = workers;
        let mut pending = vec![tree];
        while let Some(tree) = pending.pop() {
            if tree.most.iter().zip(&needed).any(|(most, needed)| most < needed) {
                continue;
            }
            pending.extend(&tree.halves);
            for &node in &tree.nodes {
                workers_left = workers_left.saturating_sub(self.ledgers[node].workers_that_fit(job, workers));
                if workers_left == 0 {
                    return Some(node);
                }
            }
        }
        None
    }
}

/// A k-d tree, each part of which knows the most that any of its nodes offers.
struct Tree {
    most: Amounts,
    /// Empty but in a leaf.
    nodes: Vec<usize>,
    halves: Vec<Tree>,
}

impl Tree {
    fn new(offers: &mut [(Amounts, usize)], first_axis: usize) -> Self {
        let most: Amounts = std::array::from_fn(|axis| offers.iter().map(|(offer, _)| offer[axis]).max().unwrap_or(0));
        let mut axes = (first_axis..first_axis + DIMENSIONS).map(|axis| axis % DIMENSIONS);
        match axes.find(|&axis| offers.iter().any(|(offer, _)| offer[axis] != most[axis])) {
            Some(axis) if offers.len() > LEAF_NODES => {
                offers.select_nth_unstable_by_key(offers.len() / 2, |(offer, _)| offer[axis]);
                let (low, high) = offers.split_at_mut(offers.len() / 2);
                Self { most, nodes: Vec::new(), halves: vec![Self::new(low, axis + 1), Self::new(high, axis + 1)] }
            }
            _ => Self { most, nodes: offers.iter().map(|&(_, node)| node).collect(), halves: Vec::new() },
        }
    }
}

/// CPU, memory, cards with anything free, untouched cards, and the most on any one card of: compute,
/// stated memory, and a share that takes its fraction of the memory.
fn offer(ledger: &Ledger<'_>, job: &Job) -> Amounts {
    let whole = i64::from(WHOLE_GPU_MILLI);
    let [mut usable, mut untouched, mut compute, mut memory_mib, mut share] = [0; 5];
    for card in ledger.cards.iter().filter(|card| card.accepts(job) && card.free_memory > 0) {
        let free_share = card.free_share_milli.min(card.free_memory / i64::from(card.device.memory_mib.unwrap_or(1)));
        usable += 1;
        untouched += i64::from(free_share == whole);
        compute = compute.max(card.free_share_milli);
        memory_mib = memory_mib.max(card.device.memory_mib.map_or(0, |_| card.free_memory / whole));
        share = share.max(free_share);
    }
    [ledger.free_cpu_milli.max(0), ledger.free_memory_mib.max(0), usable, untouched, compute, memory_mib, share]
}

fn need(job: &Job) -> Amounts {
    let gpus = gpus_of(job);
    let untouched = if gpus.share_milli == WHOLE_GPU_MILLI { gpus.count } else { 0 };
    let share = if gpus.memory_mib.is_none() { gpus.share_milli } else { 0 };
    [job.cpu_milli, job.memory_mib, gpus.count, untouched, gpus.share_milli, gpus.memory_mib.unwrap_or(0), share]
        .map(i64::from)
}
