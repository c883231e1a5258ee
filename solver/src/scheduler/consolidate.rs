//! Moves a few running jobs, so that waiting ones fit or whole nodes fall empty.
//!
//! Each move goes to room that is free when it is made, so the moves are safe in their order.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::backtrack::nodes_for;
use super::cycle::Cycle;
use super::placement::Places;
use super::victims::Clearing;
use crate::base::time::NEVER_MS;
use crate::constraints;
use crate::constraints::{min_runtime, reservation, topology};
use crate::model::Action;
use crate::state::cluster::ClusterState;
use crate::state::fleet::Choice;
use crate::state::gang::{Binding, GangId};
use crate::state::request::{Request, ShapeList};

/// For each worker, the most nodes that are tried, the cheapest to clear first.
const MAX_TARGETS: usize = 32;
/// The most gangs that one call tries to make room for. Each try looks at every node.
const MAX_TRIES: usize = 32;

impl Cycle<'_> {
    /// Makes room for as many of these waiting gangs as the moves allow, in order.
    pub fn start_each_by_moving(&mut self, gangs: impl IntoIterator<Item = GangId>) {
        let (mut failed, mut tries) = (FxHashSet::default(), 0);
        for id in gangs {
            let class = self.state.class_of(id);
            if tries == MAX_TRIES || self.moves_left() == 0 {
                break;
            } else if !failed.contains(&class) {
                tries += 1;
                failed.extend((!self.start_by_moving(id)).then_some(class));
            }
        }
        self.grow();
    }

    /// Starts a waiting gang, after the fewest moves found. Says whether it did.
    pub fn start_by_moving(&mut self, id: GangId) -> bool {
        let mut requests =
            self.state.requests(id).into_iter().filter(|request| constraints::admits(self.state, request));
        let Some(request) = requests.next().filter(|request| !request.workers.is_empty()) else { return false };
        let most = self.moves_left();
        let plan = self.trial(|cycle| {
            reservation::close(cycle.state, id);
            cycle.find(&request).map(|places| (places, Vec::new())).or_else(|| {
                let labels = topology::alternatives(cycle.state, &request).into_iter();
                let plans = labels.filter_map(|label| cycle.trial(|cycle| cycle.move_for(&request, label, most)));
                plans.min_by_key(|plan| plan.1.len())
            })
        });
        let Some((places, moves)) = plan else { return false };
        let started = self.atomically(|cycle| {
            cycle.make_moves(&moves, Some(id));
            cycle.state.start(id, &request.workers, &places);
            cycle.could_still_start(&request).then_some(())
        });
        started.is_some()
    }

    fn moves_left(&self) -> usize {
        let made = self.state.events().iter().filter(|event| event.action == Action::Move).count();
        (self.state.rules.max_moves as usize).saturating_sub(made)
    }

    /// Within a trial: the places for these workers, and the new bindings of those that must move first.
    fn move_for(&mut self, request: &Request, label: Option<u32>, most: usize) -> Option<(Places, Vec<Binding>)> {
        let shapes =
            label.map_or_else(|| request.shapes.clone(), |label| topology::under(self.state, &request.shapes, label));
        let (mut places, mut moves) = (Places::from_elem(Choice { node: 0, gpus: 0 }, shapes.len()), Vec::new());
        for at in self.largest_first(&shapes) {
            places[at] = self.scoring.choose(self.state, shapes[at], None).or_else(|| {
                self.clear_a_node(shapes[at], most, &mut moves)?;
                self.scoring.choose(self.state, shapes[at], None)
            })?;
            self.state.take(shapes[at], places[at]);
        }
        Some((places, moves))
    }

    fn clear_a_node(&mut self, shape: u32, most: usize, moves: &mut Vec<Binding>) -> Option<()> {
        let (moved, mut targets) = (FxHashSet::from_iter(moves.iter().map(|made| made.gang)), Vec::new());
        let may_go = |state: &ClusterState, id: GangId| is_movable(state, id) && !moved.contains(&id);
        let is_affordable = |_: &mut Self, leaving: &[Binding]| moved.len() + leaving.len() <= most;
        for node in Vec::from_iter(nodes_for(self.state, shape).filter(|&node| self.state.free().is_open(node))) {
            if moved.len() == most || self.is_out_of_time() {
                break;
            }
            targets.extend(self.cheapest_to_clear(Clearing { node, shape, equals: None }, may_go, is_affordable));
        }
        targets.sort_by_key(|target| target.0);
        moves.extend(targets.into_iter().take(MAX_TARGETS).find_map(|(_, leaving)| self.move_off(&leaving, &[]))?);
        Some(())
    }

    /// Empties up to this many nodes of the workers that `count`, those with the fewest first, and gives them.
    pub fn free_nodes(&mut self, wanted: usize, counts: fn(&Binding) -> bool) -> Vec<usize> {
        let tenants =
            |state: &ClusterState, node: usize| Vec::from_iter(state.tenants(node).iter().copied().filter(counts));
        let (state, most) = (&*self.state, self.moves_left());
        let (idle, mut in_use): (Vec<usize>, Vec<usize>) =
            (0..state.fleet.len()).partition(|&node| tenants(state, node).is_empty());
        in_use.retain(|&node| {
            tenants(state, node).iter().all(|tenant| is_movable(state, tenant.gang))
                && reservation::at_risk(state, node, GangId::MAX, NEVER_MS).next().is_none()
        });
        in_use.sort_by_cached_key(|&node| (tenants(state, node).len(), Reverse(state.fleet.cards_of(node).len())));
        let (mut freed, mut moves, mut filling) = (Vec::new(), Vec::<Binding>::new(), FxHashSet::default());
        self.trial(|cycle| {
            reservation::close(cycle.state, GangId::MAX);
            // Filling one idle node to empty another gains nothing.
            idle.into_iter().for_each(|node| cycle.state.restrict(node, None));
            for (at, &node) in in_use.iter().enumerate() {
                let mut leaving = tenants(cycle.state, node);
                if freed.len() == wanted || cycle.is_out_of_time() {
                    break;
                } else if filling.contains(&node) || moves.len() + leaving.len() > most {
                    continue;
                }
                leaving.sort_unstable_by_key(|tenant| tenant.gang);
                // The nodes that are next to be emptied are filled only if nothing else will do.
                let next = &in_use[at + 1..in_use.len().min(at + (wanted - freed.len()).min(most))];
                if cycle.places_off(&leaving, &[]).is_some()
                    && let Some(made) = cycle.move_off(&leaving, next).or_else(|| cycle.move_off(&leaving, &[]))
                {
                    filling.extend(made.iter().map(|to| to.place.node));
                    moves.extend(made);
                    cycle.state.restrict(node, None);
                    freed.push(node);
                }
            }
        });
        self.make_moves(&moves, None);
        freed
    }

    /// Places for all these workers of one node, on neither it nor the `spared` ones.
    fn places_off(&mut self, leaving: &[Binding], spared: &[usize]) -> Option<Places> {
        self.trial(|cycle| {
            spared.iter().chain([&leaving.first()?.place.node]).for_each(|&node| cycle.state.restrict(node, None));
            cycle.find_anywhere(&ShapeList::from_iter(leaving.iter().map(|from| from.shape)), None)
        })
    }

    /// Moves them there, and gives their new bindings.
    fn move_off(&mut self, leaving: &[Binding], spared: &[usize]) -> Option<Vec<Binding>> {
        let places = leaving.iter().zip(self.places_off(leaving, spared)?);
        let moves = Vec::from_iter(places.map(|(from, place)| Binding::new(from.gang, from.worker, from.shape, place)));
        moves.iter().for_each(|&to| _ = self.state.rebind(to));
        Some(moves)
    }

    fn make_moves(&mut self, moves: &[Binding], for_gang: Option<GangId>) {
        let now_ms = self.state.now_ms;
        for &to in moves {
            self.state.rebind(to).into_iter().for_each(|from| self.state.note_gain(from.place.node));
            self.state.record(Action::Move, to, for_gang);
            self.state.protect(to.gang);
            self.state.retime(to.gang, |status| (status.start_ms, status.is_new) = (now_ms, true));
        }
    }
}

pub(crate) fn is_movable(state: &ClusterState, id: GangId) -> bool {
    state.gang(id).terms.movable && !state.gang(id).status.is_new && !min_runtime::protects(state, id)
}
