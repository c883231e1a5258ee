//! Keeps the room, the teams and the units in step as workers come and go.

use super::Scheduler;
use super::floor::Ask;
use super::unit::{Seat, Worker};
use crate::engine::fleet::members;
use crate::engine::rules::Choice;
use crate::model::{Action, Job};

/// A unit that needs others to make way, and requires one label, tries this many of its values.
const MOST_DOMAINS: usize = 8;

impl Scheduler<'_> {
    /// The shapes of a unit's next vacant workers.
    pub(super) fn next_shapes(&self, id: usize, count: usize) -> Vec<u32> {
        let unit = &self.units[id];
        unit.next(count).map(|worker| unit.member(worker).shape).collect()
    }

    /// Places for a unit's next vacant workers, whatever is reserved. Nothing is booked.
    pub(super) fn find(&mut self, id: usize, count: usize) -> Option<Vec<Choice>> {
        let shapes = self.next_shapes(id, count);
        self.looks += count;
        self.refresh_ends();
        self.floor.find(Ask::new(&self.units[id], &shapes))
    }

    /// The shapes of the workers that a unit lacks: as they are, or once for each value of the label that it requires.
    pub(super) fn alternatives(&mut self, id: usize) -> Vec<Vec<u32>> {
        let shapes = self.next_shapes(id, self.units[id].lacking());
        let Some(key) = &self.units[id].terms.require_same else { return vec![shapes] };
        let labels = self.floor.domains_for(key, Ask::new(&self.units[id], &shapes), false);
        labels.into_iter().take(MOST_DOMAINS).map(|label| self.floor.under_label(&shapes, label)).collect()
    }

    /// Books every worker, the largest first, where `place` says; or else none.
    pub(super) fn book_each(
        &mut self,
        shapes: &[u32],
        mut place: impl FnMut(&mut Self, u32) -> Option<Choice>,
    ) -> Option<Vec<Choice>> {
        let mut order: Vec<usize> = (0..shapes.len()).collect();
        order.sort_by_key(|&at| std::cmp::Reverse(self.floor.shapes.get(shapes[at]).size()));
        let mut booked: Vec<(usize, Choice)> = Vec::new();
        for at in order {
            let Some(found) = place(self, shapes[at]) else {
                booked.into_iter().for_each(|(at, place)| self.floor.give_back(shapes[at], place));
                return None;
            };
            self.floor.take(shapes[at], found);
            booked.push((at, found));
        }
        booked.sort_unstable_by_key(|booking| booking.0);
        Some(booked.into_iter().map(|booking| booking.1).collect())
    }

    /// Seats a unit's next vacant workers, and records that they start.
    pub(super) fn start(&mut self, id: usize, places: &[Choice]) {
        let workers: Vec<Worker> = self.units[id].next(places.len()).collect();
        if self.queue.remove(id) {
            let unit = &mut self.units[id];
            (unit.waited_ms, unit.start_ms) = (self.now_ms - unit.queued_ms, self.now_ms);
        }
        for (worker, &place) in workers.into_iter().zip(places) {
            let seat = Seat::new(worker, self.units[id].member(worker).shape, place);
            self.seat(id, seat);
            self.record(Action::Start, id, seat, None);
        }
        self.units[id].is_new = true;
        self.retime(id);
        self.growing.remove(&id);
        self.enqueue(id);
    }

    pub(super) fn seat(&mut self, id: usize, seat: Seat) {
        self.book(seat);
        self.list(id, seat);
    }

    fn list(&mut self, id: usize, seat: Seat) {
        let unit = &mut self.units[id];
        if let Ok(at) = unit.vacant.binary_search_by(|vacant| seat.worker.cmp(vacant)) {
            unit.vacant.remove(at);
        }
        unit.seats.push(seat);
        self.teams.count(unit, unit.member(seat.worker), 1);
        self.tenants[seat.place.node].push(id);
        self.stir(seat.place.node);
    }

    /// Takes the seat at this position of the unit's list, whose last seat moves there.
    pub(super) fn unseat(&mut self, id: usize, position: usize) -> Seat {
        let unit = &mut self.units[id];
        let seat = unit.seats.swap_remove(position);
        unit.vacant.insert(unit.vacant.partition_point(|&vacant| vacant > seat.worker), seat.worker);
        self.teams.count(unit, unit.member(seat.worker), -1);
        let tenants = &mut self.tenants[seat.place.node];
        if let Some(at) = tenants.iter().rposition(|&tenant| tenant == id) {
            tenants.swap_remove(at);
        }
        self.unbook(seat);
        if self.room().ends.is_some() {
            self.retimed_nodes.push(seat.place.node);
        }
        self.stir(seat.place.node);
        seat
    }

    pub(super) fn book(&mut self, seat: Seat) {
        seat.booked.into_iter().for_each(|gpus| self.floor.take(seat.shape, Choice { gpus, ..seat.place }));
    }

    pub(super) fn unbook(&mut self, seat: Seat) {
        seat.booked.into_iter().for_each(|gpus| self.floor.give_back(seat.shape, Choice { gpus, ..seat.place }));
    }

    /// Lists a member that already runs on this node. The room has it booked.
    pub(super) fn adopt(&mut self, id: usize, member: u32, job: &Job, node: usize) {
        let fleet = self.fleet();
        let (cards, gpus) = (fleet.cards_of(node), fleet.gpus_of(node, job));
        // A closed GPU stays closed, and so does one whose memory is in use but unknown.
        let unmeasured = |gpu: usize| {
            let on_it =
                |job: &&&Job| job.running.as_ref().is_some_and(|at| at.gpu_indices.contains(&cards[gpu].index.into()));
            cards[gpu].memory_mib == 0
                && fleet.tenants[node].iter().filter(on_it).any(|job| job.gpus.memory_mib.is_some())
        };
        let open =
            members(gpus).filter(|&gpu| !cards[gpu].cordoned && !unmeasured(gpu)).fold(0, |set, gpu| set | 1 << gpu);
        let (shape, booked) =
            (self.units[id].members[member as usize].shape, self.room().is_open(node).then_some(open));
        let seat = Seat { worker: (member, 0), shape, place: Choice { node, gpus }, booked };
        self.introduce(seat);
        self.list(id, seat);
    }
}

impl<'a> Ask<'a> {
    pub fn new(unit: &'a super::unit::Unit<'a>, shapes: &'a [u32]) -> Self {
        Self {
            shapes,
            terms: unit.terms,
            work_ms: unit.work_ms,
            beside: unit.seats.first().map(|seat| seat.place.node),
        }
    }
}
