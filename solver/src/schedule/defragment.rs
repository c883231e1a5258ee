//! Moves a few running jobs, so that a waiting one fits or whole nodes fall empty.
//!
//! Each move goes to room that is free when it is made, so the moves are safe in their order.

use super::Scheduler;

use super::unit::Seat;
use super::victims::{Candidate, Price};
use crate::engine::room::NodeRoom;
use crate::engine::rules::Choice;
use crate::model::Action;

/// For each worker, the most nodes that are tried, the cheapest to clear first.
const MOST_TARGETS: usize = 32;

/// A unit, its old seat and its new one.
type Move = (usize, Seat, Seat);

impl Scheduler<'_> {
    /// The unit that has waited longest.
    pub fn longest_waiting(&self) -> Option<usize> {
        self.queue.keys().map(|key| key.unit).min_by_key(|&id| (self.units[id].queued_ms, id))
    }

    /// Starts a waiting unit, after the fewest moves found. Says whether it did.
    pub fn start_by_moving(&mut self, id: usize) -> bool {
        let count = self.units[id].lacking();
        if count == 0 || !self.is_admitted(id, count) {
            return false;
        }
        let held = self.close_reserved_nodes(id);
        let plan = self.find(id, count).map(|places| (places, Vec::new())).or_else(|| {
            let tries = self.alternatives(id);
            let plans: Vec<_> = tries.iter().filter_map(|shapes| self.plan_moves(id, shapes)).collect();
            plans.into_iter().min_by_key(|plan| plan.1.len())
        });
        self.reopen(held);
        let Some((places, moves)) = plan else { return false };
        self.make_moves(&moves, Some(id));
        self.reservation.take_if(|reservation| reservation.unit == id);
        self.start(id, &places);
        true
    }

    /// The places for these workers, and the moves that come first. Nothing changes.
    fn plan_moves(&mut self, id: usize, shapes: &[u32]) -> Option<(Vec<Choice>, Vec<Move>)> {
        let mut moves = Vec::new();
        let places = self.book_each(shapes, |scheduler, shape| scheduler.place_by_moving(id, shape, &mut moves));
        shapes.iter().zip(places.iter().flatten()).for_each(|(&shape, &place)| self.floor.give_back(shape, place));
        self.undo_moves(&moves);
        Some((places?, moves))
    }

    fn place_by_moving(&mut self, id: usize, shape: u32, moves: &mut Vec<Move>) -> Option<Choice> {
        if let Some(place) = self.floor.engine.choose(self.floor.shapes.get(shape)) {
            return Some(place);
        }
        let too_many = Price { workers: self.rules.max_moves as usize - moves.len() + 1, ..Price::FREE };
        let mut targets = Vec::new();
        for node in (0..self.fleet().len()).filter(|&node| !self.is_reserved_against(id, node)).collect::<Vec<_>>() {
            let movable =
                self.candidates(node, |unit| self.is_movable(unit) && moves.iter().all(|made| made.0 != unit));
            targets.extend(
                self.cheapest_to_clear(node, shape, &movable, too_many).map(|(price, leaving)| (price, node, leaving)),
            );
        }
        targets.sort_by_key(|target| (target.0, target.1));
        let made = targets.into_iter().take(MOST_TARGETS).find_map(|(_, node, leaving)| {
            let places = self.places_off(node, &leaving)?;
            Some(self.move_to(&leaving, places))
        })?;
        moves.extend(made);
        self.floor.engine.choose(self.floor.shapes.get(shape))
    }

    /// Empties up to this many nodes, those with the fewest jobs first, and gives them.
    pub(super) fn free_nodes(&mut self, wanted: usize) -> Vec<usize> {
        let nodes = 0..self.fleet().len();
        let (idle, mut in_use): (Vec<usize>, Vec<usize>) = nodes.partition(|&node| self.tenants[node].is_empty());
        in_use.retain(|&node| self.tenants[node].iter().all(|&unit| self.is_movable(unit) && !self.units[unit].is_new));
        in_use.sort_by_key(|&node| (self.tenants[node].len(), std::cmp::Reverse(self.fleet().cards_of(node).len())));
        // Filling one idle node to empty another gains nothing.
        let mut held = self.close_reserved_nodes(usize::MAX);
        held.extend(self.close(&idle));
        let (mut freed, mut moves): (Vec<usize>, Vec<Move>) = (Vec::new(), Vec::new());
        for (at, &node) in in_use.iter().enumerate() {
            let is_affordable = moves.len() + self.tenants[node].len() <= self.rules.max_moves as usize;
            let is_filling = moves.iter().any(|made| made.2.place.node == node);
            if freed.len() < wanted && is_affordable && !is_filling && !self.is_reserved_against(usize::MAX, node) {
                // The nodes that are next to be emptied are filled only if nothing else will do.
                let (leaving, next) =
                    (self.candidates(node, |_| true), (wanted - freed.len()).min(self.rules.max_moves as usize));
                let spared = self.close(&in_use[at + 1..in_use.len().min(at + next)]);
                let places = self.places_off(node, &leaving);
                self.reopen(spared);
                let Some(places) = places.or_else(|| self.places_off(node, &leaving)) else { continue };
                let made = self.move_to(&leaving, places);
                moves.extend(made);
                held.extend(self.close(&[node]));
                freed.push(node);
            }
        }
        self.reopen(held);
        self.undo_moves(&moves);
        self.make_moves(&moves, None);
        freed
    }

    fn is_movable(&self, id: usize) -> bool {
        let unit = &self.units[id];
        unit.terms.movable && unit.terms.gang.is_none() && unit.workers() == 1
    }

    /// Places on other nodes for all these workers.
    fn places_off(&mut self, node: usize, leaving: &[Candidate]) -> Option<Vec<Choice>> {
        let shapes: Vec<u32> = leaving.iter().map(|candidate| candidate.seat.shape).collect();
        let held = self.close(&[node]);
        let places = self.floor.find_anywhere(&shapes, None);
        self.reopen(held);
        places
    }

    fn move_to(&mut self, leaving: &[Candidate], places: Vec<Choice>) -> Vec<Move> {
        let to = |(candidate, place): (&Candidate, Choice)| {
            (candidate.unit, candidate.seat, Seat::new(candidate.seat.worker, candidate.seat.shape, place))
        };
        let moves: Vec<Move> = leaving.iter().zip(places).map(to).collect();
        moves.iter().for_each(|&(id, from, to)| self.reseat(id, from, to));
        moves
    }

    fn reseat(&mut self, id: usize, from: Seat, to: Seat) {
        self.unseat_worker(id, from);
        self.seat(id, to);
    }

    fn undo_moves(&mut self, moves: &[Move]) {
        moves.iter().rev().for_each(|&(id, from, to)| self.reseat(id, to, from));
    }

    fn make_moves(&mut self, moves: &[Move], for_unit: Option<usize>) {
        for &(id, from, to) in moves {
            self.reseat(id, from, to);
            self.record(Action::Move, id, to, for_unit);
            (self.units[id].start_ms, self.units[id].is_new) = (self.now_ms, true);
            self.retime(id);
        }
    }

    /// Keeps everything off these nodes until [`Self::reopen`]. No seat on them may change meanwhile.
    fn close(&mut self, nodes: &[usize]) -> Vec<(usize, NodeRoom)> {
        nodes
            .iter()
            .map(|&node| (node, self.floor.swap(node, &self.room().of_node(self.fleet(), node).closed())))
            .collect()
    }

    pub(super) fn close_reserved_nodes(&mut self, except_for: usize) -> Vec<(usize, NodeRoom)> {
        let others = self.reservation.iter().filter(|reservation| reservation.unit != except_for);
        let nodes: Vec<usize> = others.flat_map(|reservation| reservation.spare.keys().copied()).collect();
        self.close(&nodes)
    }

    pub(super) fn reopen(&mut self, held: Vec<(usize, NodeRoom)>) {
        held.iter().rev().for_each(|(node, room)| drop(self.floor.swap(*node, room)));
    }
}
