//! The order in which waiting units are offered the cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};

use super::teams::Teams;
use super::unit::Unit;

/// A unit with no GPU is ranked as if it had this much of one.
const LEAST_GPU_MILLI: u64 = 100;
/// A queue is a backlog once it asks for this percentage of the cluster's GPUs.
const BACKLOG_PERCENT: u64 = 25;

/// The order within one priority and one team.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// By arrival, and nothing passes a unit that does not fit.
    Strict,
    Arrival,
    FewestGpus,
    MostGpus,
    /// By GPUs times expected run time while [that pays](Queue::work_matters), with ageing and reservations.
    LeastWork,
}

/// Lower goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// Set once it has run out of patience: its `queued_ms`.
    pub aged: Reverse<Option<Reverse<i64>>>,
    pub priority: Reverse<i32>,
    /// Set while arrival counts for more than the rank.
    arrival_ms: i64,
    pub rank: u64,
    submit_ms: i64,
    pub unit: usize,
}

impl Key {
    pub fn new(order: Order, id: usize, unit: &Unit, now_ms: i64, is_aged: bool) -> Self {
        let gpu_milli = unit.gpu_milli(unit.lacking());
        let rank = match order {
            Order::Strict | Order::Arrival => 0,
            Order::FewestGpus => gpu_milli,
            Order::MostGpus => u64::MAX - gpu_milli,
            Order::LeastWork => work_rank(unit, gpu_milli, now_ms),
        };
        let aged = Reverse(is_aged.then_some(Reverse(unit.queued_ms)));
        Self { aged, priority: Reverse(unit.terms.priority), arrival_ms: 0, rank, submit_ms: unit.submit_ms, unit: id }
    }

    /// Whether only their ranks set the order of the two.
    pub fn is_peer_of(&self, other: &Self) -> bool {
        (self.priority, self.arrival_ms) == (other.priority, other.arrival_ms)
    }

    pub fn is_aged(&self) -> bool {
        self.aged.0.is_some()
    }
}

/// GPUs times the run time left, or times the slack before a deadline that can still be met. Unknown comes last.
pub(super) fn work_rank(unit: &Unit, gpu_milli: u64, now_ms: i64) -> u64 {
    let Some(work_ms) = unit.work_left_ms(now_ms) else { return u64::MAX };
    let slack_ms =
        unit.terms.deadline_ms.map(|deadline_ms| deadline_ms - now_ms - work_ms).filter(|&slack_ms| slack_ms >= 0);
    gpu_milli.max(LEAST_GPU_MILLI).saturating_mul(slack_ms.map_or(work_ms, |slack_ms| slack_ms.min(work_ms)) as u64)
}

#[derive(Clone, Copy)]
struct Entry {
    team: usize,
    key: Key,
    queued_ms: i64,
    gpu_milli: u64,
    has_deadline: bool,
}

#[derive(Default)]
pub(super) struct Queue {
    by_team: BTreeMap<usize, BTreeSet<Key>>,
    /// The units that still have patience, by `queued_ms`.
    pub patient: BTreeSet<(i64, usize)>,
    entries: Vec<Option<Entry>>,
    pub len: usize,
    asked_gpu_milli: u64,
    deadlines: usize,
    is_by_arrival: bool,
}

impl Queue {
    pub fn insert(&mut self, unit: &Unit, key: Key) {
        let (gpu_milli, has_deadline) = (unit.gpu_milli(unit.lacking()), unit.terms.deadline_ms.is_some());
        self.add(Entry { team: unit.team, key, queued_ms: unit.queued_ms, gpu_milli, has_deadline });
    }

    fn add(&mut self, entry: Entry) {
        let key = Key { arrival_ms: if self.is_by_arrival { entry.key.submit_ms } else { 0 }, ..entry.key };
        self.entries.resize(self.entries.len().max(key.unit + 1), None);
        self.entries[key.unit] = Some(Entry { key, ..entry });
        self.by_team.entry(entry.team).or_default().insert(key);
        if !key.is_aged() {
            self.patient.insert((entry.queued_ms, key.unit));
        }
        self.len += 1;
        self.asked_gpu_milli += entry.gpu_milli;
        self.deadlines += usize::from(entry.has_deadline);
    }

    /// Whether the least work should go first. Without a backlog all start soon in any order, and small jobs that
    /// went first would only break up the room that a large one waits for.
    pub fn work_matters(&self, cluster_gpu_milli: u64) -> bool {
        self.deadlines > 0 || self.asked_gpu_milli >= cluster_gpu_milli / 100 * BACKLOG_PERCENT
    }

    /// Sets whether the earlier arrival goes first, whatever the ranks.
    pub fn order_by_arrival(&mut self, is_by_arrival: bool) {
        if std::mem::replace(&mut self.is_by_arrival, is_by_arrival) != is_by_arrival {
            for entry in Vec::from_iter(self.keys().filter_map(|key| self.entries[key.unit])) {
                self.remove(entry.key.unit);
                self.add(entry);
            }
        }
    }

    /// Says whether the unit was there.
    pub fn remove(&mut self, id: usize) -> bool {
        let Some(entry) = self.entries.get_mut(id).and_then(Option::take) else { return false };
        let Entry { team, key, queued_ms, gpu_milli, has_deadline } = entry;
        if self.by_team.get_mut(&team).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
            self.by_team.remove(&team);
        }
        self.patient.remove(&(queued_ms, id));
        self.len -= 1;
        self.asked_gpu_milli -= gpu_milli;
        self.deadlines -= usize::from(has_deadline);
        true
    }

    pub fn key(&self, id: usize) -> Option<Key> {
        self.entries.get(id).copied().flatten().map(|entry| entry.key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.by_team.values().flatten()
    }

    /// A team's keys, from this one on.
    pub fn from(&self, team: usize, first: Key) -> impl Iterator<Item = &Key> {
        self.by_team.get(&team).into_iter().flat_map(move |keys| keys.range(first..))
    }

    pub fn highest_priority(&self) -> Option<i32> {
        self.by_team.values().filter_map(|keys| keys.iter().find(|key| !key.is_aged())).map(|key| key.priority.0).max()
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.by_team.values().filter_map(BTreeSet::last).map(|key| key.priority.0).min()
    }
}

/// What decides between the heads of two teams: age, staying within quota, priority, and then the fair share.
type Turn = Reverse<(Reverse<Option<Reverse<i64>>>, bool, Reverse<i32>, u128, Key, usize)>;

/// One walk through the queue. Units may leave the queue meanwhile.
pub(super) struct Walk {
    heads: BinaryHeap<Turn>,
    /// The team whose head was given last, and that head's key.
    last: Option<(usize, Key)>,
    /// Units that take the turns of this team's next ones.
    stand_ins: (usize, VecDeque<usize>),
}

impl Walk {
    pub fn new(queue: &Queue, teams: &Teams, units: &[Unit]) -> Self {
        let heads = queue.by_team.iter().filter_map(|(&team, keys)| Some(turn(teams, units, team, *keys.first()?)));
        Self { heads: heads.collect(), last: None, stand_ins: (usize::MAX, VecDeque::new()) }
    }

    /// The team and the key whose turn is next.
    pub fn peek(&mut self, queue: &Queue, teams: &Teams, units: &[Unit]) -> Option<(usize, Key)> {
        if let Some((team, key)) = self.last.take() {
            let stands_in = self.stand_ins.0 == team && !self.stand_ins.1.is_empty();
            let behind = || queue.by_team.get(&team)?.range((Excluded(key), Unbounded)).next().copied();
            if let Some(next) = stands_in.then_some(key).or_else(behind) {
                // With one team there is nothing to weigh.
                let alone = Reverse((next.aged, false, next.priority, 0, next, team));
                self.heads.push(if self.heads.is_empty() { alone } else { turn(teams, units, team, next) });
            }
        }
        self.heads.peek().map(|Reverse((.., key, team))| (*team, *key))
    }

    /// Lets the units of the turn just peeked at, and of that team's turns up to `through`, come in this order.
    pub fn reorder(&mut self, through: Key, units: Vec<usize>) {
        if let Some(Reverse((aged, borrows, priority, share, _, team))) = self.heads.pop() {
            self.heads.push(Reverse((aged, borrows, priority, share, through, team)));
            self.stand_ins = (team, units.into());
        }
    }

    /// Takes the turn just peeked at, and gives its unit.
    pub fn take(&mut self) -> Option<usize> {
        let Reverse((.., key, team)) = self.heads.pop()?;
        self.last = Some((team, key));
        Some(if self.stand_ins.0 == team { self.stand_ins.1.pop_front() } else { None }.unwrap_or(key.unit))
    }
}

fn turn(teams: &Teams, units: &[Unit], team: usize, key: Key) -> Turn {
    let unit = &units[key.unit];
    let borrows = teams.accounts[team].borrows(unit.gpu_milli(unit.lacking())) == Some(true);
    Reverse((key.aged, borrows, key.priority, teams.dominant_share(team), key, team))
}
