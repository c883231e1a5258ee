//! Time and policy around the engine: who goes first, who waits for whom, and who makes way.
//!
//! `solve` runs one round of a [`Scheduler`]; the simulator runs one at every event.

mod answer;
mod backtrack;
mod choosers;
mod defragment;
mod ends;
mod feeding;
mod floor;
mod live;
mod neighbours;
mod preempt;
mod queue;
mod reasons;
mod reservation;
mod round;
mod seating;
mod teams;
#[cfg(test)]
mod tests;
pub(crate) mod unit;
mod victims;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

pub(crate) use self::answer::{gangs, solve};
pub(crate) use self::choosers::Choosers;
use self::floor::Floor;
pub(crate) use self::live::{Live, Round};
pub(crate) use self::queue::Order;
use self::queue::{Key, Queue};
pub(crate) use self::reasons::Judge;
use self::reservation::Reservation;
use self::teams::Teams;
use self::unit::{Member, NEVER_MS, Seat, Unit};
use crate::engine::figures;
use crate::engine::fleet::Fleet;
use crate::engine::room::Room;
use crate::engine::rules::Choice;
use crate::engine::shapes::{Demand, Shapes};
use crate::model::{Action, Job, Rules, Terms};
use crate::swarm::Effort;

/// An overdue job is expected to run on for half its time so far, and at least this.
const LEAST_OVERRUN_MS: i64 = 60_000;

/// One thing that a round did to one worker.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Event {
    pub action: Action,
    pub unit: usize,
    /// For a move, the new seat.
    pub seat: Seat,
    pub for_unit: Option<usize>,
}

pub(crate) struct Scheduler<'a> {
    pub units: Vec<Unit<'a>>,
    /// What was done, in an order that is safe to carry out. The caller drains it.
    pub events: Vec<Event>,
    /// The running units that a change of neighbours has given another rate. A caller that cares drains it.
    pub repaced: BTreeSet<usize>,
    pub now_ms: i64,
    /// How hard the swarm searches the order of the next few units; `None` keeps the queue's.
    pub effort: Option<Effort>,
    /// Whether evictions are allowed at all.
    may_evict: bool,
    /// Set while the unit that evicts has waited a while, although the free GPUs add up to what it needs.
    is_compacting: bool,
    rules: &'a Rules,
    order: Order,
    floor: Floor<'a>,
    teams: Teams<'a>,
    queue: Queue,
    /// The units that run, by expected end.
    running: BTreeSet<(i64, usize)>,
    /// The running units that could take more workers.
    growing: BTreeSet<usize>,
    /// For each node, the unit of each seat.
    tenants: Vec<Vec<usize>>,
    /// The nodes whose units' rates are yet to follow a change of neighbours.
    stirred: BTreeSet<usize>,
    /// The nodes whose expected ends are yet to be worked out again.
    retimed_nodes: Vec<usize>,
    reservation: Option<Reservation>,
    cooldowns: BTreeMap<usize, preempt::Cooldown>,
    /// The units that lost seats since the last [`Self::carry_out`]. They are in no queue until then.
    evicted: BTreeSet<usize>,
    /// What each demand counts for in a quota.
    quota_milli: FxHashMap<u32, u64>,
    /// Counts the work done, for callers that bound it.
    looks: usize,
}

impl<'a> Scheduler<'a> {
    pub fn new(fleet: &'a Fleet<'a>, room: Room, shapes: Shapes, rules: &'a Rules, order: Order) -> Self {
        Self {
            units: Vec::new(),
            events: Vec::new(),
            repaced: BTreeSet::new(),
            now_ms: 0,
            effort: None,
            is_compacting: false,
            may_evict: rules.preempt || rules.preempt_equal,
            rules,
            order,
            floor: Floor::new(fleet, room, shapes, rules),
            teams: Teams::new(fleet, rules),
            queue: Queue::default(),
            running: BTreeSet::new(),
            growing: BTreeSet::new(),
            tenants: vec![Vec::new(); fleet.len()],
            stirred: BTreeSet::new(),
            retimed_nodes: Vec::new(),
            reservation: None,
            cooldowns: BTreeMap::new(),
            evicted: BTreeSet::new(),
            quota_milli: FxHashMap::default(),
            looks: 0,
        }
    }

    pub fn fleet(&self) -> &'a Fleet<'a> {
        self.floor.engine.fleet
    }

    pub fn room(&self) -> &Room {
        &self.floor.engine.room
    }

    pub fn shapes(&self) -> &Shapes {
        &self.floor.shapes
    }

    pub fn allocated_percent(&self) -> f64 {
        figures::allocated_percent(self.fleet(), self.room(), self.floor.free_milli as u64)
    }

    /// Whether anything that it decides depends on run times.
    pub fn uses_run_times(&self) -> bool {
        self.order == Order::LeastWork
            || self.order == Order::MostGpus && self.floor.speeds_differ()
            || self.rules.preempt_equal
    }

    pub fn waiting(&self) -> usize {
        self.queue.len
    }

    /// Makes a unit of these numbered jobs, with no seats and not yet in the queue.
    pub fn add(&mut self, jobs: &[(usize, &'a Job)], submit_ms: i64, work_ms: Option<i64>) -> usize {
        self.add_on_terms(jobs, jobs[0].1.terms(), submit_ms, work_ms)
    }

    /// The same, for jobs that the scheduler may outlive.
    fn add_on_terms(
        &mut self,
        jobs: &[(usize, &Job)],
        terms: &'a Terms,
        submit_ms: i64,
        work_ms: Option<i64>,
    ) -> usize {
        let members: Vec<Member> = jobs.iter().map(|&(number, job)| self.member(number, job)).collect();
        let workers =
            |(member, &(_, job)): (usize, &(usize, &Job))| (0..job.workers).map(move |worker| (member as u32, worker));
        let vacant: Vec<_> = jobs.iter().enumerate().flat_map(workers).rev().collect();
        self.units.push(Unit {
            terms,
            team: self.teams.id(&terms.team),
            members,
            bounded: neighbours::bounded(jobs),
            seats: Vec::new(),
            least: terms.min_workers.map_or(vacant.len(), |least| (least as usize).clamp(1, vacant.len())),
            vacant,
            submit_ms,
            queued_ms: submit_ms,
            waited_ms: 0,
            start_ms: self.now_ms,
            work_ms,
            since_ms: self.now_ms,
            rate_milli: 0,
            is_new: false,
            fed_rate_milli: unit::FULL_RATE,
        });
        self.units.len() - 1
    }

    fn member(&mut self, number: usize, job: &Job) -> Member {
        let fleet = self.fleet();
        let id = self.shape_of(job);
        let shape = self.floor.shapes.get(id);
        let gpu_milli = *self.quota_milli.entry(shape.demand_id).or_insert_with(|| quota_milli(fleet, shape.demand));
        Member { job: number, shape: id, amounts: [gpu_milli, job.cpu_milli.into(), job.memory_mib.into()] }
    }

    /// Lets a unit compete for what it lacks.
    pub fn enqueue(&mut self, id: usize) {
        let unit = &self.units[id];
        if self.evicted.contains(&id) || self.queue.key(id).is_some() {
            return;
        }
        if unit.lacking() > 0 {
            let is_aged = self.order == Order::LeastWork && self.now_ms - unit.queued_ms >= self.rules.patience_ms;
            self.queue.insert(unit, Key::new(self.order, id, unit, self.now_ms, is_aged));
        } else if !unit.vacant.is_empty() {
            self.growing.insert(id);
        }
    }

    /// Gives up a unit's seats for good.
    pub fn finish(&mut self, id: usize) {
        self.running.remove(&(self.units[id].end_ms(), id));
        self.growing.remove(&id);
        self.queue.remove(id);
        while let Some(last) = self.units[id].seats.len().checked_sub(1) {
            self.unseat(id, last);
        }
    }

    /// Replaces what is expected to be left of a unit's run time.
    pub fn expect(&mut self, id: usize, work_ms: Option<i64>) {
        let runs = self.running.remove(&(self.units[id].end_ms(), id));
        (self.units[id].work_ms, self.units[id].since_ms) = (work_ms, self.now_ms);
        if runs {
            self.running.insert((self.units[id].end_ms(), id));
        }
        self.note_end(id);
        if self.queue.remove(id) {
            self.enqueue(id);
        }
    }

    /// Follows a change to a unit's seats.
    fn retime(&mut self, id: usize) {
        let rate_milli = self.rate_milli(id);
        let unit = &mut self.units[id];
        self.running.remove(&(unit.end_ms(), id));
        (unit.work_ms, unit.since_ms, unit.rate_milli) = (unit.work_left_ms(self.now_ms), self.now_ms, rate_milli);
        if !unit.seats.is_empty() {
            self.running.insert((unit.end_ms(), id));
        }
        self.note_end(id);
    }

    /// A unit's rate on the seats that it has now.
    fn rate_milli(&self, id: usize) -> i64 {
        let unit = &self.units[id];
        let speed = self.floor.speed(unit.seats.iter().map(|seat| seat.place)) * unit.fed_rate_milli / unit::FULL_RATE;
        let alone = speed * unit.seats.len() as i64 / unit.workers() as i64;
        (alone * unit::FULL_RATE / self.slowdown_milli(id)).max(i64::from(!unit.seats.is_empty()))
    }

    /// Brings the ages, the expected ends and the order up to the present.
    fn catch_up(&mut self) {
        self.repace();
        self.refresh_ends();
        let (now_ms, ages) = (self.now_ms, self.order == Order::LeastWork);
        while let Some(&(_, id)) =
            self.queue.patient.first().filter(|first| ages && now_ms - first.0 >= self.rules.patience_ms)
        {
            self.queue.remove(id);
            self.enqueue(id);
        }
        while let Some(&(_, id)) = self.running.first().filter(|first| first.0 <= now_ms) {
            self.expect(id, Some(((now_ms - self.units[id].start_ms) / 2).max(LEAST_OVERRUN_MS)));
        }
        // Evictions between equals go by work, and so does the choice of who gets the fast GPUs.
        let by_work = self.rules.preempt_equal
            || self.floor.speeds_differ()
            || self.queue.work_matters(self.teams.gpu_capacity_milli());
        self.queue.order_by_arrival(self.order == Order::LeastWork && !by_work);
    }

    /// The next time at which a round could decide differently although no job has come or gone.
    pub fn next_change_ms(&self) -> Option<i64> {
        let ageing = self.queue.patient.first().filter(|_| self.order == Order::LeastWork && self.may_evict);
        let cooling = self.cooldowns.values().map(|cooldown| cooldown.until_ms).filter(|_| self.queue.len > 0);
        cooling
            .chain(ageing.map(|first| first.0.saturating_add(self.rules.patience_ms)))
            .filter(|&time_ms| time_ms > self.now_ms)
            .min()
    }

    /// The first expected end, if it can be told.
    fn next_end(&self) -> Option<(i64, usize)> {
        self.running.first().copied().filter(|first| first.0 != NEVER_MS)
    }

    fn record(&mut self, action: Action, unit: usize, seat: Seat, for_unit: Option<usize>) {
        self.events.push(Event { action, unit, seat, for_unit });
    }
}

/// A request by memory counts as its part of the smallest card that would take it.
fn quota_milli(fleet: &Fleet, demand: &Demand) -> u64 {
    let smallest = || fleet.card_kinds().iter().filter(|card| demand.accepts(card)).map(|card| card.memory_mib).min();
    let part_milli =
        if demand.takes_stated_memory() { demand.part_of(smallest().unwrap_or(0)) } else { demand.share_milli };
    u64::from(demand.count * part_milli)
}

impl Seat {
    fn new(worker: unit::Worker, shape: u32, place: Choice) -> Self {
        Self { worker, shape, place, booked: Some(place.gpus) }
    }
}
