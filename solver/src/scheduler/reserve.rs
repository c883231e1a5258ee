//! Holds room for blocked gangs, and fits the others in around it.

use std::ops::Bound;
use std::sync::Arc;

use super::cycle::Cycle;
use super::placement::Places;
use crate::base::time::NEVER_MS;
use crate::constraints::{quota, reservation};
use crate::state::cluster::{ClusterState, Reservation};
use crate::state::fleet::Choice;
use crate::state::gang::{Binding, GangId};
use crate::state::queue::{QueueKey, Queued, Seniority};
use crate::state::request::Request;
use crate::{Result, constraints};

const MAX_RESERVATIONS: usize = 16;
/// The most gangs that try for a reservation in vain in one walk.
const MAX_FAILURES: usize = 16;
/// A reservation for a gang that has merely waited longest is cheap, and made at once, if it can start within this.
const SOON_MS: i64 = 3_600_000;
/// Under a backlog the longest waiting is often the largest, and shorter jobs would gain more from its room.
const IMMINENT_MS: i64 = 300_000;
/// After this many releases, the holder is tried only at growing steps, which bounds the work on a large cluster.
const EXACT_RELEASES: usize = 64;
/// A plan that took no more releases than this is made afresh in every cycle. A dearer one waits for as many changes.
const CHEAP_RELEASES: u64 = 16;

/// The reservations of one walk.
pub(super) struct Reserving {
    /// Those of the last walk.
    earlier: Vec<Arc<Reservation>>,
    failures: usize,
    /// The last of the longest waiting that was looked at, and whether the next is worth a look once it has started.
    senior: (Option<Seniority>, bool),
}

impl Cycle<'_> {
    /// Lifts the reservations. Each holder renews its own when its turn comes, which is before that of its peers.
    pub(super) fn reopen_reservations(&mut self) -> Reserving {
        let earlier = Vec::from_iter(self.state.reservations().iter().filter(|held| !held.is_standing).cloned());
        let holders = Vec::from_iter(earlier.iter().map(|held| held.gang));
        for id in
            std::mem::replace(&mut self.memory.holders, holders.clone()).into_iter().chain(holders.iter().copied())
        {
            let position = holders.iter().position(|&holder| holder == id).map(|position| position as u8);
            if self.state.gang(id).status.reserved_as != position {
                self.state.update(id, |status| status.reserved_as = position);
            }
        }
        if !earlier.is_empty() {
            self.state.set_reservations(|all| all.retain(|held| held.is_standing));
        }
        Reserving { earlier, failures: 0, senior: (None, true) }
    }

    /// The gangs of the highest priority that have waited longest reserve room, if it will not stand idle for long.
    pub(super) fn reserve_for_longest_waiting(&mut self, reserving: &mut Reserving) {
        let latest_ms = self.state.now_ms + if self.state.queue().is_by_arrival() { SOON_MS } else { IMMINENT_MS };
        if self.goes_by_past_use() || !self.expects_an_end_by(latest_ms) {
            return;
        }
        while let (last, true) = reserving.senior {
            let queue = self.state.queue();
            if last.is_some_and(|last| queue.get(last.2).is_some() && !self.holds(last.2)) {
                return;
            }
            let mut later = queue.patient().range((last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
            let highest = queue.patient().first().map(|first| first.0);
            let Some(&senior @ (.., id)) = later.next().filter(|next| Some(next.0) == highest) else { return };
            let (class, was_holder) = (self.state.class_of(id), self.state.gang(id).status.reserved_as.is_some());
            let is_served = self.holds(id)
                || !was_holder
                    && quota::borrowing_distance(self.state, id) == 0
                    && (self.find_any(id, class).is_some() || self.reserve(id, latest_ms, reserving));
            reserving.senior = (Some(senior), is_served);
        }
    }

    fn expects_an_end_by(&self, time_ms: i64) -> bool {
        self.state.running().first().is_some_and(|first| first.0 <= time_ms)
    }

    /// Then the first blocked gang in the teams' order reserves, in place of the longest waiting.
    fn goes_by_past_use(&self) -> bool {
        self.state.rules.usage_half_life_ms.is_some() && self.state.queue().teams().nth(1).is_some()
    }

    /// Reserves for a gang that could not start, if it has the right to. Says whether it holds a reservation.
    pub(super) fn reserve_if_due(&mut self, Queued { key, .. }: Queued, reserving: &mut Reserving) -> bool {
        // As a rule, only age holds nodes for an end that cannot be told.
        let latest_ms = if self.holds(key.gang) {
            return true;
        } else if key.is_aged() && (self.state.reservations().is_empty() || self.is_long_overdue(key)) {
            NEVER_MS
        } else if self.state.queue().patient().last().is_some_and(|last| last.0 > key.priority) {
            NEVER_MS - i64::from(!self.policy.reserves_for_untold_ends)
        } else if self.goes_by_past_use() {
            if !self.state.reservations().is_empty() || quota::borrowing_distance(self.state, key.gang) > 0 {
                return false;
            }
            self.state.now_ms + SOON_MS
        } else if let Some(held) = reserving.earlier.iter().find(|held| held.gang == key.gang) {
            // It lapses only if the jobs that it waits for overrun, and by far.
            held.start_ms.max(self.state.now_ms + SOON_MS)
        } else if !self.state.queue().is_by_arrival()
            && self.state.reservations().is_empty()
            && self.state.free_milli() > 0
            && self.expects_an_end_by(self.state.now_ms + SOON_MS)
            && quota::borrowing_distance(self.state, key.gang) == 0
        {
            // Under a backlog, the first that is blocked would otherwise see each gap go to worse jobs.
            self.state.now_ms + SOON_MS
        } else {
            return false;
        };
        self.reserve(key.gang, latest_ms, reserving)
    }

    /// Gangs that run out of patience together take turns at first, since each of their reservations idles GPUs.
    fn is_long_overdue(&self, key: QueueKey) -> bool {
        self.state.now_ms - key.aged_ms >= self.state.rules.patience_ms / 2 * 3
    }

    /// Reserves for a gang that could not start, unless another of its partition has. Says whether it holds a reservation.
    pub(super) fn reserve_if_first(&mut self, id: GangId, reserving: &mut Reserving) -> bool {
        let state = &*self.state;
        state.reservations().iter().all(|held| state.partition(held.gang) != state.partition(id))
            && self.reserve(id, NEVER_MS, reserving)
    }

    fn holds(&self, id: GangId) -> bool {
        self.state.reservations().iter().any(|held| held.gang == id)
    }

    fn reserve(&mut self, id: GangId, latest_ms: i64, reserving: &mut Reserving) -> bool {
        let mut requests =
            self.state.requests(id).into_iter().filter(|request| constraints::admits(self.state, request));
        let Some(request) = requests.next().filter(|_| self.state.reservations().len() < MAX_RESERVATIONS) else {
            return false;
        };
        let earlier = reserving.earlier.iter().find(|held| held.gang == id);
        if earlier.is_some_and(|held| self.renew(held)) {
            return true;
        }
        let (kind, changes) = ((self.state.class_of(id), latest_ms >= NEVER_MS - 1), self.state.changes());
        let is_futile = reserving.failures >= MAX_FAILURES || self.memory.unreservable.get(&kind) > Some(&changes);
        if earlier.is_none() && is_futile || self.is_out_of_time() {
            return false;
        }
        match self.plan_reservation(&request, latest_ms) {
            Ok(held) => self.state.set_reservations(|all| all.push(Arc::new(held))),
            Err(review_at) => {
                self.memory.unreservable.insert(kind, review_at);
                reserving.failures += 1;
            }
        }
        self.holds(id)
    }

    /// Keeps a reservation as it is, unless something that it counted on has changed or it is due for review.
    fn renew(&mut self, held: &Arc<Reservation>) -> bool {
        let is_unchanged = |&(id, end_ms): &(GangId, i64)| self.state.running().contains(&(end_ms, id));
        if self.state.changes() >= held.review_at || !held.awaits.iter().all(is_unchanged) {
            return false;
        }
        self.state.set_reservations(|all| all.push(held.clone()));
        let is_kept = reservation::is_kept(self.state, held);
        if !is_kept {
            self.state.drop_reservation(held.gang);
        }
        is_kept
    }

    /// The first room that running gangs should leave by `latest_ms`, or else the count of changes at which to look again.
    fn plan_reservation(&mut self, request: &Request, latest_ms: i64) -> Result<Reservation, u64> {
        let mut released = Vec::new();
        let found = self.trial(|cycle| cycle.release_until_it_fits(request, latest_ms, &mut released));
        self.memory.work += released.len();
        let review_at = self.state.changes() + (released.len() as u64).saturating_sub(CHEAP_RELEASES);
        let (start_ms, places, has_alternatives) = found.ok_or(review_at)?;
        let mut workers = Vec::from_iter(places.iter().map(|place| place.node).zip(request.shapes.iter().copied()));
        workers.sort_unstable();
        let mut held = Reservation {
            gang: request.gang,
            start_ms,
            workers,
            awaits: Vec::new(),
            has_alternatives,
            review_at,
            is_standing: false,
        };
        released.retain(|&(id, _)| self.state.gang(id).places().any(|place| !held.on(place.node).is_empty()));
        released.sort_unstable();
        held.awaits = released;
        Ok(held)
    }

    /// Gives the time, the places, and whether one more worker would fit elsewhere.
    fn release_until_it_fits(
        &mut self,
        request: &Request,
        latest_ms: i64,
        released: &mut Vec<(GangId, i64)>,
    ) -> Option<(i64, Places, bool)> {
        let next_end = |state: &ClusterState, after| {
            let mut later = state.running().range((after, Bound::Unbounded)).copied();
            later.find(|end| end.1 != request.gang).filter(|end| end.0 <= latest_ms)
        };
        let kinds = Vec::from_iter(request.shapes.chunk_by(u32::eq).map(|run| run[0]));
        let (need_milli, mut next) =
            (self.state.min_gpu_milli(&request.shapes), next_end(self.state, Bound::Unbounded));
        let (mut has_gained, mut next_try, is_local) = (false, 0, self.state.are_local(kinds.iter().copied()));
        while let Some((end_ms, leaving)) = next {
            while let Some(Binding { place, .. }) = self.state.unbind_last(leaving) {
                has_gained = has_gained || !is_local || kinds.iter().any(|&shape| self.state.fits(place.node, shape));
            }
            released.push((leaving, end_ms));
            next = next_end(self.state, Bound::Excluded((end_ms, leaving)));
            let is_due = next.is_none_or(|next| released.len() >= next_try && (next.0 > end_ms || end_ms == NEVER_MS));
            if !has_gained || !is_due || self.state.free_milli() < need_milli {
                continue;
            }
            (has_gained, next_try) = (false, released.len() + 1 + released.len() / EXACT_RELEASES);
            self.memory.work += self.state.reservations().len();
            let found = self.trial(|cycle| {
                reservation::restrict(cycle.state, request, end_ms, NEVER_MS);
                let places = cycle.find(request)?;
                request.shapes.iter().zip(&places).for_each(|(&shape, &place)| cycle.state.take(shape, place));
                let fits_elsewhere = |&shape: &u32| {
                    let spare = cycle.scoring.choose(cycle.state, shape, None);
                    spare.is_some_and(|spare| places.iter().any(|place| place.node != spare.node))
                };
                let has_alternatives = kinds.iter().any(fits_elsewhere);
                Some((end_ms, places, has_alternatives))
            });
            if found.is_some() || self.is_out_of_time() {
                return found;
            }
        }
        None
    }

    /// Starts the workers in these places, or else in others, if that delays no holder. Says whether it did.
    pub(super) fn start_around_reservations(&mut self, request: &Request, places: Places) -> bool {
        match self.around_reservations(request, places.clone(), |cycle| cycle.find(request)) {
            Ok(places) => self.state.start(request.gang, &request.workers, &places),
            Err(_) if self.atomically(|cycle| cycle.start_and_shift_holders(request, &places)).is_some() => {}
            Err(holder) => {
                self.memory.barred_by.insert(self.state.class_of(request.gang), holder);
                return false;
            }
        }
        true
    }

    /// These places if they delay no holder, or else those that `find` gives in what the holders leave, or else the
    /// holder that is in the way.
    pub(super) fn around_reservations(
        &mut self,
        request: &Request,
        mut places: Places,
        mut find: impl FnMut(&mut Self) -> Option<Places>,
    ) -> Result<Places, GangId> {
        let (id, now_ms, mut allowed_ms) = (request.gang, self.state.now_ms, i64::MIN);
        while !self.state.reservations().is_empty() {
            let end_ms = self.state.end_with_ms(id, &request.shapes, &places);
            let at_risk =
                places.iter().find_map(|place| reservation::at_risk(self.state, place.node, id, end_ms).next());
            let Some(holder) = at_risk.map(|held| held.gang).filter(|_| end_ms > allowed_ms) else { break };
            // Other places may be slower, and then end later still.
            allowed_ms = if allowed_ms == i64::MIN { end_ms } else { NEVER_MS };
            self.memory.work += self.state.reservations().len();
            let elsewhere = self.trial(|cycle| {
                reservation::restrict(cycle.state, request, now_ms, allowed_ms);
                find(cycle)
            });
            places = elsewhere.ok_or(holder)?;
        }
        Ok(places)
    }

    /// Starts the workers, and finds each holder in their way other nodes that serve as soon.
    fn start_and_shift_holders(&mut self, request: &Request, places: &[Choice]) -> Option<()> {
        let (id, state) = (request.gang, &*self.state);
        let end_ms = state.end_with_ms(id, &request.shapes, places);
        let is_at_risk = |held: &&Arc<Reservation>| {
            places
                .iter()
                .any(|place| reservation::at_risk(state, place.node, id, end_ms).any(|own| own.gang == held.gang))
        };
        let in_the_way = Vec::from_iter(state.reservations().iter().filter(is_at_risk).cloned());
        if in_the_way.iter().any(|held| !held.has_alternatives || held.start_ms == NEVER_MS) || self.is_out_of_time() {
            return None;
        }
        self.state.start(id, &request.workers, places);
        for held in in_the_way {
            let position = self.state.reservations().iter().position(|own| own.gang == held.gang)?;
            let of_holder = self.state.requests(held.gang).into_iter().next()?;
            let shifted = self.plan_reservation(&of_holder, held.start_ms).ok()?;
            self.state.set_reservations(|all| all[position] = Arc::new(shifted));
        }
        Some(())
    }
}
