//! The gangs that wait. Those that ask for the same form a class, so that one refusal answers for them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::gang::{Gang, GangId, TeamId};
use crate::base::time::NEVER_MS;

/// A queue is a backlog once it asks for this percentage of the cluster's GPUs.
const BACKLOG_PERCENT: u64 = 25;

/// The order within one priority and one team.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueOrder {
    /// By arrival, and nothing in its partition passes a gang that does not fit.
    Strict,
    Arrival,
    /// By arrival. The first of each partition that does not fit reserves, and others may backfill.
    Backfill,
    /// By expected run time alone.
    ShortestTime,
    /// By arrival, but a gang that has had little GPU time goes before, and evicts, those that have had more.
    LeastAttained,
    FewestGpus,
    MostGpus,
    /// By GPUs times expected run time while [that pays](Queue::work_matters), with ageing and reservations.
    LeastWork,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClassId(u32);

/// All that decides whether a gang fits, and whether its team may start it.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    team: TeamId,
    preemptible: bool,
    may_evict: bool,
    /// Those out of patience stand by age, so the first of a class would not otherwise have its highest priority.
    aged_priority: Option<i32>,
    require_same: Option<Arc<str>>,
    /// A gang that partly runs is tied to its domain.
    beside: Option<usize>,
    lacking: usize,
    /// Runs of equal shapes.
    workers: SmallVec<[(u32, usize); 1]>,
}

/// A gang's place in the order. Lower goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueKey {
    /// Its `queued_ms` once it has run out of patience.
    pub aged_ms: i64,
    pub priority: Reverse<i32>,
    /// The holder of a reservation goes before its peers.
    pub reserved_as: u8,
    /// Set while arrival counts for more than the rank.
    pub arrival_ms: i64,
    rank: u64,
    batch_rank: u64,
    submit_ms: i64,
    pub gang: GangId,
}

impl QueueKey {
    pub fn is_aged(&self) -> bool {
        self.aged_ms != NEVER_MS
    }

    pub fn is_holder(&self) -> bool {
        self.reserved_as != u8::MAX
    }

    /// Whether only their ranks set the order of the two.
    pub fn is_peer_of(&self, other: &Self) -> bool {
        (self.aged_ms, self.priority, self.reserved_as, self.arrival_ms)
            == (other.aged_ms, other.priority, other.reserved_as, other.arrival_ms)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Queued {
    pub key: QueueKey,
    pub class: ClassId,
    pub team: TeamId,
    pub work_ms: Option<i64>,
    queued_ms: i64,
    gpu_milli: u64,
    has_deadline: bool,
}

/// A gang's place among those that still have patience: the highest priority first, and then the longest waiting.
pub(crate) type Seniority = (Reverse<i32>, i64, GangId);

pub(crate) struct Queue {
    pub order: QueueOrder,
    /// Whoever joined by this time has run out of patience.
    aged_until_ms: i64,
    is_by_arrival: bool,
    /// By gang.
    entries: Vec<Option<Queued>>,
    classes: FxHashMap<Signature, ClassId>,
    /// By class, the first of its gangs.
    firsts: Vec<Option<QueueKey>>,
    /// The same by team, in order.
    heads: BTreeMap<TeamId, BTreeSet<QueueKey>>,
    /// All the others.
    followers: BTreeSet<(ClassId, QueueKey)>,
    /// Those of known run time, for backfilling.
    by_work: BTreeSet<(ClassId, Reverse<i32>, i64, GangId)>,
    by_age: BTreeSet<(i64, GangId)>,
    patient: BTreeSet<Seniority>,
    asked_gpu_milli: u64,
    /// The same by team.
    asked_by_team: Vec<u64>,
    deadlines: usize,
}

impl Queue {
    pub fn new(order: QueueOrder) -> Self {
        Self {
            order,
            aged_until_ms: i64::MIN,
            is_by_arrival: false,
            entries: Vec::new(),
            classes: FxHashMap::default(),
            firsts: Vec::new(),
            heads: BTreeMap::new(),
            followers: BTreeSet::new(),
            by_work: BTreeSet::new(),
            by_age: BTreeSet::new(),
            patient: BTreeSet::new(),
            asked_gpu_milli: 0,
            asked_by_team: Vec::new(),
            deadlines: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.by_age.len()
    }

    pub fn class_count(&self) -> usize {
        self.firsts.len()
    }

    pub fn get(&self, id: GangId) -> Option<&Queued> {
        self.entries.get(id.index())?.as_ref()
    }

    pub fn is_aged(&self, gang: &Gang) -> bool {
        gang.status.queued_ms <= self.aged_until_ms
    }

    /// The class of a gang as it is now, whether or not it is in the queue.
    pub(super) fn classify(&mut self, gang: &Gang) -> ClassId {
        let mut workers: SmallVec<[(u32, usize); 1]> = SmallVec::new();
        for shape in gang.next_workers().map(|worker| gang.member(worker).shape) {
            match workers.last_mut().filter(|run| run.0 == shape) {
                Some(run) => run.1 += 1,
                None => workers.push((shape, 1)),
            }
        }
        let signature = Signature {
            team: gang.terms.team,
            preemptible: gang.terms.preemptible,
            may_evict: gang.terms.may_evict,
            aged_priority: self.is_aged(gang).then_some(gang.terms.priority),
            require_same: gang.terms.require_same.clone(),
            beside: gang.places().next().map(|place| place.node),
            lacking: gang.lacking(),
            workers,
        };
        *self.classes.entry(signature).or_insert_with(|| {
            self.firsts.push(None);
            ClassId(self.firsts.len() as u32 - 1)
        })
    }

    pub fn key_of(&self, id: GangId, gang: &Gang, now_ms: i64) -> QueueKey {
        let (terms, status) = (&gang.terms, &gang.status);
        QueueKey {
            aged_ms: if self.is_aged(gang) { status.queued_ms } else { NEVER_MS },
            priority: Reverse(terms.priority),
            reserved_as: status.reserved_as.unwrap_or(u8::MAX),
            arrival_ms: if self.is_by_arrival { terms.submit_ms } else { 0 },
            rank: match self.order {
                QueueOrder::Strict | QueueOrder::Arrival | QueueOrder::Backfill | QueueOrder::LeastAttained => 0,
                QueueOrder::ShortestTime => status.work_left_ms(now_ms).map_or(u64::MAX, |work_ms| work_ms as u64),
                QueueOrder::FewestGpus => gang.lacking_gpu_milli(),
                QueueOrder::MostGpus => u64::MAX - gang.lacking_gpu_milli(),
                QueueOrder::LeastWork => gang.work_rank(gang.lacking_gpu_milli(), now_ms),
            },
            batch_rank: status.batch_rank,
            submit_ms: terms.submit_ms,
            gang: id,
        }
    }

    pub(super) fn insert(&mut self, id: GangId, gang: &Gang, now_ms: i64) {
        let entry = Queued {
            key: self.key_of(id, gang, now_ms),
            class: self.classify(gang),
            team: gang.terms.team,
            work_ms: gang.status.work_left_ms(now_ms),
            queued_ms: gang.status.queued_ms,
            gpu_milli: gang.lacking_gpu_milli(),
            has_deadline: gang.terms.deadline_ms.is_some(),
        };
        let Queued { key, class, team, work_ms, queued_ms, .. } = entry;
        self.entries.resize(self.entries.len().max(id.index() + 1), None);
        self.entries[id.index()] = Some(entry);
        let first = self.firsts[class.0 as usize];
        if first.is_none_or(|first| key < first) {
            self.set_first(class, team, Some(key));
        }
        self.followers.extend(first.map(|first| (class, first.max(key))));
        self.by_age.insert((queued_ms, id));
        if matches!(self.order, QueueOrder::LeastWork | QueueOrder::Backfill) {
            self.by_work.extend(work_ms.map(|work_ms| (class, key.priority, work_ms, id)));
            self.patient.extend((!key.is_aged()).then_some((key.priority, queued_ms, id)));
        }
        self.asked_gpu_milli += entry.gpu_milli;
        self.asked_by_team.resize(self.asked_by_team.len().max(team.0 as usize + 1), 0);
        self.asked_by_team[team.0 as usize] += entry.gpu_milli;
        self.deadlines += usize::from(entry.has_deadline);
    }

    pub(super) fn remove(&mut self, id: GangId) {
        let Some(entry) = self.entries.get_mut(id.index()).and_then(Option::take) else { return };
        let Queued { key, class, team, work_ms, queued_ms, .. } = entry;
        let mut leaves_followers = Some(key);
        if self.firsts[class.0 as usize] == Some(key) {
            leaves_followers = self.behind(class, key).next();
            self.set_first(class, team, leaves_followers);
        }
        leaves_followers.map(|key| self.followers.remove(&(class, key)));
        self.by_age.remove(&(queued_ms, id));
        work_ms.map(|work_ms| self.by_work.remove(&(class, key.priority, work_ms, id)));
        self.patient.remove(&(key.priority, queued_ms, id));
        self.asked_gpu_milli -= entry.gpu_milli;
        self.asked_by_team[team.0 as usize] -= entry.gpu_milli;
        self.deadlines -= usize::from(entry.has_deadline);
    }

    fn set_first(&mut self, class: ClassId, team: TeamId, first: Option<QueueKey>) {
        let heads = self.heads.entry(team).or_default();
        heads.extend(first);
        std::mem::replace(&mut self.firsts[class.0 as usize], first).map(|old| heads.remove(&old));
        if heads.is_empty() {
            self.heads.remove(&team);
        }
    }

    /// Whether the least work should go first. Without a backlog all start soon in any order, and small jobs that
    /// went first would only break up the room that a large one waits for.
    pub fn work_matters(&self, cluster_gpu_milli: u64) -> bool {
        self.deadlines > 0 || self.asked_gpu_milli >= cluster_gpu_milli / 100 * BACKLOG_PERCENT
    }

    pub fn asked_milli(&self, team: TeamId) -> u64 {
        self.asked_by_team.get(team.0 as usize).copied().unwrap_or(0)
    }

    pub fn is_by_arrival(&self) -> bool {
        self.is_by_arrival
    }

    pub fn has_deadlines(&self) -> bool {
        self.deadlines > 0
    }

    /// Sets who is out of patience, and whether arrival beats rank. Gives the gangs whose keys are then out of date.
    pub(super) fn reorder(&mut self, aged_until_ms: i64, is_by_arrival: bool) -> Vec<GangId> {
        let before_ms = std::mem::replace(&mut self.aged_until_ms, aged_until_ms);
        if std::mem::replace(&mut self.is_by_arrival, is_by_arrival) != is_by_arrival {
            return self.by_age().collect();
        }
        let older = self.by_age.range((before_ms + 1, GangId::MIN)..).take_while(|entry| entry.0 <= aged_until_ms);
        older.map(|entry| entry.1).collect()
    }

    /// When the next to run out of patience joined.
    pub fn next_to_age_ms(&self) -> Option<i64> {
        self.by_age.range((self.aged_until_ms + 1, GangId::MIN)..).next().map(|entry| entry.0)
    }

    /// The longest waiting first.
    pub fn by_age(&self) -> impl Iterator<Item = GangId> {
        self.by_age.iter().map(|entry| entry.1)
    }

    pub fn patient(&self) -> &BTreeSet<Seniority> {
        &self.patient
    }

    pub fn teams(&self) -> impl Iterator<Item = TeamId> {
        self.heads.keys().copied()
    }

    /// The first gang of each of a team's classes, from this bound on.
    pub fn heads(&self, team: TeamId, from: Bound<QueueKey>) -> impl Iterator<Item = QueueKey> {
        self.heads.get(&team).into_iter().flat_map(move |heads| heads.range((from, Bound::Unbounded))).copied()
    }

    pub fn is_head(&self, entry: &Queued) -> bool {
        self.firsts[entry.class.0 as usize] == Some(entry.key)
    }

    /// The gangs of a class that follow its first, and this key.
    pub fn behind(&self, class: ClassId, key: QueueKey) -> impl Iterator<Item = QueueKey> {
        let later = self.followers.range((Bound::Excluded((class, key)), Bound::Unbounded));
        later.take_while(move |entry| entry.0 == class).map(|entry| entry.1)
    }

    /// Of a class's gangs with less work than this, the shortest of the highest priority.
    pub fn shorter(&self, class: ClassId, work_ms: i64) -> Option<QueueKey> {
        let mut from = (class, Reverse(i32::MAX), i64::MIN, GangId::MIN);
        loop {
            let &(_, priority, shortest_ms, id) = self.by_work.range(from..).next().filter(|entry| entry.0 == class)?;
            if shortest_ms < work_ms {
                return self.get(id).map(|entry| entry.key);
            }
            from = (class, priority, NEVER_MS, GangId::MAX);
        }
    }
}
