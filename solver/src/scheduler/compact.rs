//! Under a topology, keeps a gang within the fewest domains, and small jobs out of the domains that large ones need.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::cycle::Cycle;
use super::fewest_domains::{self, Offer};
use super::placement::Places;
use crate::state::cluster::ClusterState;
use crate::state::fleet::Choice;
use crate::state::request::{Request, ShapeList};
use crate::state::topology::Topology;
use crate::state::workers;

impl Cycle<'_> {
    /// The workers fit here exactly if they fit anywhere, and run no slower.
    pub(super) fn find_compact(&mut self, request: &Request, shapes: &[u32]) -> Option<Places> {
        let anywhere = self.find_by_speed(request, shapes)?;
        if self.state.topology().is_none() || !self.policy.compacts || self.is_out_of_time() {
            return Some(anywhere);
        }
        let mut shapes = ShapeList::from_slice(shapes);
        if self.scoring.weighs_speeds(self.state) {
            let (speed, ClusterState { shapes: known, speeds, .. }) =
                (self.state.speed(anywhere.iter().copied()), &mut *self.state);
            shapes = known.derive_each(&shapes, |demand| speeds.narrow(demand, speed));
        }
        let compact = match (shapes.as_slice(), request.beside) {
            (&[only], None) => self.in_a_fuller_leaf(only, anywhere[0], request.work_ms).map(|place| [place].into()),
            _ => self.in_one_leaf(request, &shapes, &anywhere).or_else(|| self.in_several_leaves(request, &shapes)),
        };
        Some(compact.filter(|places| self.span(request, places) <= self.span(request, &anywhere)).unwrap_or(anywhere))
    }

    /// The scorer's choice stands as to the kind of node and how full it is, but a fuller leaf may have its like.
    fn in_a_fuller_leaf(&mut self, shape: u32, chosen: Choice, work_ms: Option<i64>) -> Option<Choice> {
        let kind = |state: &ClusterState, node: usize| {
            let spec = state.fleet.node(node);
            (spec.cpu_milli, spec.memory_mib, state.free().summary(&state.fleet, node).total_milli)
        };
        let (own_leaf, own_kind) = (tree(self.state).leaf_of(chosen.node), kind(self.state, chosen.node));
        let missed_milli = self.missed_milli(&[shape], &[chosen]);
        for leaf in fullest_first(tree(self.state), own_kind.2.into()).take_while(|&leaf| leaf != own_leaf) {
            let state = &*self.state;
            let is_alike = |&node: &u32| {
                kind(state, node as usize) == own_kind
                    && state.fleet.cards_of(node as usize) == state.fleet.cards_of(chosen.node)
            };
            let alike = Vec::from_iter(tree(state).nodes(leaf).iter().copied().filter(is_alike));
            let place =
                (!alike.is_empty()).then(|| self.scoring.choose_among(self.state, shape, work_ms, Some(&alike)));
            if let Some(place) = place.flatten().filter(|&place| self.missed_milli(&[shape], &[place]) <= missed_milli)
            {
                return Some(place);
            }
        }
        None
    }

    /// The fullest leaf that holds the whole gang, among those that best meet its preferences.
    fn in_one_leaf(&mut self, request: &Request, shapes: &[u32], anywhere: &[Choice]) -> Option<Places> {
        let (ideal_milli, mut best) = (self.missed_milli(shapes, anywhere), None::<(u64, Places)>);
        let largest = shapes[self.largest_first(shapes)[0]];
        let count = shapes.iter().filter(|&&shape| shape == largest).count() as u32;
        for leaf in
            fullest_first(tree(self.state), self.state.min_gpu_milli(shapes)).take_while(|_| request.beside.is_none())
        {
            let places =
                (self.capacity(leaf, largest, count) >= count).then(|| self.fill(&[leaf], shapes, request.work_ms));
            let Some(places) = places.flatten() else { continue };
            let missed_milli = self.missed_milli(shapes, &places);
            best = best.filter(|best| best.0 <= missed_milli).or(Some((missed_milli, places)));
            if missed_milli <= ideal_milli {
                break;
            }
        }
        best.map(|best| best.1)
    }

    /// The fewest domains are exact for equal workers. Mixed ones are counted in those of the largest shape.
    fn in_several_leaves(&mut self, request: &Request, shapes: &[u32]) -> Option<Places> {
        let largest = *shapes.iter().max_by_key(|&&shape| self.state.shapes.get(shape).size())?;
        let equivalents =
            (self.state.min_gpu_milli(shapes) as u64).div_ceil(self.state.min_gpu_milli(&[largest]).max(1) as u64);
        let wanted = (equivalents as u32).max(shapes.iter().filter(|&&shape| shape == largest).count() as u32);
        let mut offers = vec![Offer::default(); tree(self.state).domains.len()];
        for leaf in tree(self.state).leaves.clone() {
            offers[leaf].workers = self.capacity(leaf, largest, wanted);
        }
        let topology = tree(self.state);
        for place in self.state.gang(request.gang).places() {
            topology.lineage(topology.leaf_of(place.node)).for_each(|domain| offers[domain].is_in_use = true);
        }
        let mut leaves = fewest_domains::choose(&topology.domains, &offers, wanted);

        // What these cannot hold after all goes to the nearest and then the roomiest of the others.
        let spanned = BTreeSet::from_iter(leaves.iter().flat_map(|&leaf| topology.lineage(leaf)));
        let mut others = Vec::from_iter(topology.leaves.iter().copied().filter(|leaf| !spanned.contains(leaf)));
        others.sort_by_cached_key(|&leaf| {
            (topology.lineage(leaf).filter(|domain| !spanned.contains(domain)).count(), Reverse(offers[leaf].workers))
        });
        leaves.extend(others);
        self.fill(&leaves, shapes, request.work_ms)
    }

    /// How many of these workers a leaf holds, counting up to `most` on each node.
    fn capacity(&mut self, leaf: usize, shape: u32, most: u32) -> u32 {
        if !self.state.are_local([shape]) || self.state.shapes.get(shape).demand.guest.is_some() {
            let run = vec![shape; most as usize];
            return self.trial(|cycle| cycle.take_within(&[leaf], &run, None).len() as u32);
        }
        let state = &*self.state;
        let probe = state.rules_of(shape).map(|(peers, rules)| peers.probe(&state.fleet, rules));
        let on = |node: usize| {
            let most = probe.as_ref().map_or(most, |probe| probe.headroom(node).min(most));
            workers::capacity(&state.fleet, state.free(), node, state.shapes.get(shape), most)
        };
        tree(state).nodes(leaf).iter().map(|&node| on(node as usize)).fold(0, u32::saturating_add)
    }

    /// Places for all the workers, each in the first of these leaves that has room for it.
    fn fill(&mut self, leaves: &[usize], shapes: &[u32], work_ms: Option<i64>) -> Option<Places> {
        let order = self.largest_first(shapes);
        let sorted = Vec::from_iter(order.iter().map(|&at| shapes[at]));
        let places = self.trial(|cycle| {
            Places::from_iter(sorted.chunk_by(u32::eq).flat_map(|run| cycle.take_within(leaves, run, work_ms)))
        });
        let mut in_order = (places.len() == shapes.len()).then(|| places.clone())?;
        order.into_iter().zip(places).for_each(|(at, place)| in_order[at] = place);
        Some(in_order)
    }

    /// Books as many of these equal workers as fit, within a trial.
    fn take_within(&mut self, leaves: &[usize], run: &[u32], work_ms: Option<i64>) -> Places {
        let mut places = Places::new();
        for &leaf in leaves {
            if places.len() == run.len() {
                break;
            }
            let nodes = tree(self.state).nodes(leaf).to_vec();
            while places.len() < run.len()
                && let Some(place) = self.scoring.choose_among(self.state, run[0], work_ms, Some(&nodes))
            {
                places.push(self.take_one_of(run, place));
            }
        }
        places
    }

    /// The domains of each level that the gang would be in.
    fn span(&self, request: &Request, places: &[Choice]) -> Vec<usize> {
        let (topology, all) = (tree(self.state), self.state.gang(request.gang).places().chain(places.iter().copied()));
        let domains = BTreeSet::from_iter(all.flat_map(|place| topology.lineage(topology.leaf_of(place.node))));
        let mut counts = vec![0; topology.levels.len()];
        domains.into_iter().for_each(|domain| counts[topology.domains[domain].depth - 1] += 1);
        counts
    }

    fn missed_milli(&self, shapes: &[u32], places: &[Choice]) -> u64 {
        let (state, fleet) = (&*self.state, &*self.state.fleet);
        let missed = |(&shape, place): (&u32, &Choice)| {
            state
                .rules_of(shape)
                .map(|(peers, rules)| u64::from(peers.probe(fleet, rules).missed_milli(fleet, place.node)))
        };
        shapes.iter().zip(places).filter(|_| state.rules.preference_weight_milli > 0).filter_map(missed).sum()
    }
}

fn tree(state: &ClusterState) -> &Topology {
    state.topology().expect("only a cluster with a topology is compacted")
}

/// The leaves with this much GPU capacity free. Those under a wider domain that is idle come last.
fn fullest_first(topology: &Topology, least_milli: i64) -> impl Iterator<Item = usize> + use<> {
    let rank = |leaf: usize| {
        let above = || topology.lineage(leaf).skip(1).map(|domain| &topology.domains[domain]);
        let (idle_levels, parent_milli) =
            (above().filter(|domain| domain.is_idle()).count(), above().next().map(|parent| parent.free_milli));
        Reverse((idle_levels, topology.domains[leaf].free_milli, parent_milli, leaf))
    };
    let roomy = topology.leaves.iter().copied().filter(|&leaf| topology.domains[leaf].free_milli >= least_milli);
    let mut ranked = BinaryHeap::from_iter(roomy.map(rank));
    std::iter::from_fn(move || ranked.pop().map(|Reverse((.., leaf))| leaf))
}
