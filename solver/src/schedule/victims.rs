//! The cheapest set of workers whose leaving lets another fit a node.

use super::Scheduler;
use super::unit::Seat;
use crate::engine::fleet::members;

/// Up to this many candidates on a node, every subset is weighed.
const MOST_FOR_EXACT: usize = 10;

/// What it costs to take some workers off: how many must go, their highest priority, and the GPU time lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Price {
    pub workers: usize,
    pub priority: i32,
    pub lost: u64,
}

impl Price {
    pub const FREE: Self = Self { workers: 0, priority: i32::MIN, lost: 0 };
    pub const UNPAYABLE: Self = Self { workers: usize::MAX, ..Self::FREE };
}

/// A worker that may be taken off its node.
#[derive(Debug, Clone, Copy)]
pub(super) struct Candidate {
    pub unit: usize,
    pub seat: Seat,
    /// The time that its unit loses.
    pub lost_ms: u64,
    /// Set for a unit that makes way for an equal because of this much work left.
    pub rank: Option<u64>,
}

impl Scheduler<'_> {
    /// The workers on a node whose units pass the test, each unit's together.
    pub(super) fn candidates(&self, node: usize, mut may_go: impl FnMut(usize) -> bool) -> Vec<Candidate> {
        let mut units: Vec<usize> = self.tenants[node].clone();
        units.sort_unstable();
        units.dedup();
        let mut candidates = Vec::new();
        for id in units.into_iter().filter(|&id| !self.units[id].is_new && may_go(id)) {
            let unit = &self.units[id];
            let lost_ms =
                (self.now_ms - unit.start_ms).max(0) % self.rules.checkpoint_ms.max(1) + self.rules.restart_ms;
            let here = unit.seats.iter().rev().filter(|seat| seat.place.node == node);
            candidates.extend(here.map(|&seat| Candidate { unit: id, seat, lost_ms: lost_ms as u64 + 1, rank: None }));
        }
        candidates
    }

    /// A unit that would fall below its least workers loses them all.
    fn price(&self, chosen: &[Candidate]) -> Price {
        chosen.chunk_by(|a, b| a.unit == b.unit).fold(Price::FREE, |sum, own| {
            let unit = &self.units[own[0].unit];
            let workers = if unit.seats.len() - own.len() >= unit.least { own.len() } else { unit.seats.len() };
            // Between equals, one unit with much work left should wait for many with little, however large it is.
            let (workers, lost) = match own[0].rank {
                Some(rank) => (1, (((own[0].lost_ms as f64).sqrt() * 1e15) / (rank as f64 + 1.0)) as u64),
                None => (
                    workers,
                    (unit.member(own[0].seat.worker).amounts[0] + 1)
                        .saturating_mul(own[0].lost_ms)
                        .saturating_mul(workers as u64),
                ),
            };
            let lost = sum.lost.saturating_add(lost);
            Price { workers: sum.workers + workers, priority: sum.priority.max(unit.terms.priority), lost }
        })
    }

    /// Whether the shape would fit the node without these workers.
    fn fits_without(&mut self, node: usize, shape: u32, gone: &[Candidate]) -> bool {
        let (fleet, room, shapes) = (self.floor.engine.fleet, &mut self.floor.engine.room, &self.floor.shapes);
        let booked =
            || gone.iter().filter_map(|candidate| Some((shapes.get(candidate.seat.shape), candidate.seat.booked?)));
        self.looks += gone.len();
        booked().for_each(|(shape, gpus)| room.give_back(fleet, node, shape, gpus));
        let fits = room.fits(fleet, node, shapes.get(shape));
        booked().for_each(|(shape, gpus)| room.take(fleet, node, shape, gpus));
        fits
    }

    /// The cheapest of the candidates to take off so that the shape fits, if that is cheaper than `to_beat`.
    pub(super) fn cheapest_to_clear(
        &mut self,
        node: usize,
        shape: u32,
        candidates: &[Candidate],
        to_beat: Price,
    ) -> Option<(Price, Vec<Candidate>)> {
        if candidates.is_empty() || !self.fits_without(node, shape, candidates) {
            return None;
        }
        let mut best = (to_beat, Vec::new());
        if candidates.len() <= MOST_FOR_EXACT {
            let mut chosen = Vec::new();
            for subset in 1..1_u64 << candidates.len() {
                if subset.count_ones() as usize <= best.0.workers {
                    chosen.clear();
                    chosen.extend(members(subset).map(|at| candidates[at]));
                    let price = self.price(&chosen);
                    if price < best.0 && self.fits_without(node, shape, &chosen) {
                        best = (price, chosen.clone());
                    }
                }
            }
        } else {
            for chosen in self.greedy_sets(node, shape, candidates) {
                best = std::cmp::min_by_key(best, (self.price(&chosen), chosen), |set| set.0);
            }
        }
        (!best.1.is_empty()).then_some(best)
    }

    /// Two sets from which no worker can be spared: one that spares the dearest first, and one the smallest.
    fn greedy_sets(&mut self, node: usize, shape: u32, candidates: &[Candidate]) -> [Vec<Candidate>; 2] {
        let (mut dearest, mut smallest) = (candidates.to_vec(), candidates.to_vec());
        dearest.sort_by_cached_key(|candidate| {
            std::cmp::Reverse((self.price(&[*candidate]), std::cmp::Reverse(candidate.seat.worker)))
        });
        smallest.sort_by_key(|candidate| self.units[candidate.unit].member(candidate.seat.worker).amounts);
        [dearest, smallest].map(|mut chosen| {
            chosen.iter().for_each(|candidate| self.unbook(candidate.seat));
            chosen.retain(|candidate| {
                self.book(candidate.seat);
                let is_needed = !self.fits_without(node, shape, &[]);
                if is_needed {
                    self.unbook(candidate.seat);
                }
                is_needed
            });
            chosen.iter().for_each(|candidate| self.book(candidate.seat));
            chosen.sort_by_key(|candidate| candidate.unit);
            chosen
        })
    }

    /// Takes this worker of a unit off its node, if it still has a seat.
    pub(super) fn unseat_worker(&mut self, id: usize, seat: Seat) -> Option<Seat> {
        let position = self.units[id].seats.iter().rposition(|own| own.worker == seat.worker)?;
        Some(self.unseat(id, position))
    }
}
