//! Places workers of different shapes where the greedy rule could not.

use std::collections::BTreeSet;

use super::cycle::Cycle;
use super::placement::Places;
use crate::state::cluster::ClusterState;
use crate::state::fleet::{Choice, GpuSet};
use crate::state::request::mixes;
use crate::state::slot::Slot;

/// The most places to look at in one search.
const MAX_LOOKS: usize = 200_000;
/// The same where the workers' order matters too. Such a search seldom ends, so it is cut sooner.
const MAX_LOOKS_IN_ANY_ORDER: usize = 4000;
/// It asks for the time after this many.
const LOOKS_PER_POLL: usize = 4096;
/// The search recurses once for each worker.
const MAX_WORKERS: usize = 256;
/// The most sets of one node's GPUs to try for one worker.
const MAX_GPU_SETS: usize = 256;

struct Backtracking {
    nodes: Vec<usize>,
    places: Places,
    looks_left: usize,
    is_exhaustive: bool,
}

impl Cycle<'_> {
    /// Tries every node, and every set of unlike GPUs, for every worker. Equal shapes must be adjacent.
    pub(super) fn backtrack(&mut self, workers: &[u32]) -> Option<Places> {
        let (state, mut nodes) = (&*self.state, BTreeSet::new());
        for shape in workers.chunk_by(u32::eq).map(|run| run[0]).filter(|_| workers.len() <= MAX_WORKERS) {
            nodes.extend(nodes_for(state, shape).filter(|&node| state.fits(node, state.shapes.plain(shape))));
        }
        let (nodes, is_exhaustive) = (Vec::from_iter(nodes), workers.len() <= MAX_WORKERS);
        let awaits_others = workers.iter().any(|&shape| state.awaits_others(shape));
        let looks_left = if awaits_others { MAX_LOOKS_IN_ANY_ORDER } else { MAX_LOOKS };
        let mut search = Backtracking { nodes, places: Places::new(), looks_left, is_exhaustive };
        let is_found = self.place_rest(&mut search, workers, 0);
        self.memory.gave_up |= !is_found && !search.is_exhaustive;
        is_found.then_some(search.places)
    }

    fn place_rest(&mut self, search: &mut Backtracking, workers: &[u32], first_node: usize) -> bool {
        let &[shape, ref rest @ ..] = workers else { return true };
        for at in first_node..search.nodes.len() {
            let (node, sets) = (search.nodes[at], gpu_sets(self.state, search.nodes[at], shape));
            search.is_exhaustive &= sets.len() < MAX_GPU_SETS;
            // Equal workers take nodes in order, since swapping them changes nothing.
            let next_first = if rest.first() == Some(&shape) && !self.state.awaits_others(shape) { at } else { 0 };
            if !self.may_look(search) {
                return false;
            }
            for place in sets.into_iter().map(|gpus| Choice { node, gpus }) {
                search.places.push(place);
                let is_found = self.may_look(search)
                    && self.trial(|cycle| {
                        cycle.state.take(shape, place);
                        cycle.place_rest(search, rest, next_first)
                    });
                if is_found {
                    return true;
                }
                search.places.pop();
            }
        }
        false
    }

    fn may_look(&mut self, search: &mut Backtracking) -> bool {
        let is_late =
            search.looks_left.is_multiple_of(LOOKS_PER_POLL) && search.looks_left > 0 && self.is_out_of_time();
        search.looks_left = if is_late { 0 } else { search.looks_left.saturating_sub(1) };
        search.is_exhaustive &= search.looks_left > 0;
        search.looks_left > 0
    }
}

/// Nodes among which all that match a shape's selector lie.
pub(super) fn nodes_for(state: &ClusterState, shape: u32) -> impl ExactSizeIterator<Item = usize> {
    let listed = state.shapes.get(shape).demand.candidates(&state.fleet);
    (0..listed.map_or(state.fleet.len(), <[u32]>::len)).map(move |at| listed.map_or(at, |nodes| nodes[at] as usize))
}

/// The sets of GPUs that a worker could take, the fullest first, with none twice that differ only in name.
fn gpu_sets(state: &ClusterState, node: usize, shape: u32) -> Vec<GpuSet> {
    let (fleet, free, shape) = (&*state.fleet, state.free(), state.shapes.get(shape));
    if !free.hosts(fleet, node, shape) {
        return Vec::new();
    }
    let (cards, slots) = (fleet.cards_of(node), free.slots_of(fleet, node));
    let kind = |&gpu: &usize| {
        let (card, slot) = (&cards[gpu], slots[gpu]);
        // Equally full GPUs differ if it matters who is on them.
        let own = (free.gpu_tenants.is_some() && slot != Slot::idle(card)).then_some(gpu);
        (slot.level, slot.share_milli, slot.memory_milli_mib, card.model, card.memory_mib, own)
    };
    let mut gpus = Vec::from_iter(free.options(fleet, node, shape.demand).map(|option| option.0));
    gpus.sort_by_key(kind);
    let kinds = Vec::from_iter(gpus.chunk_by(|a, b| kind(a) == kind(b)));
    let sets = mixes(&kinds, shape.demand.count as usize, MAX_GPU_SETS);
    sets.into_iter().map(|gpus| gpus.into_iter().fold(0, |set, gpu| set | 1 << gpu)).collect()
}
