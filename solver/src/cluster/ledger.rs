//! What a cluster consists of, and a record of each change to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::booking::Seat;
use super::booking::node_bytes;
use super::names::{ByName, NameIndex};
use super::past_use::PastUse;
use super::{Booking, Settings, View};
use crate::model::Node;
use crate::model::limits::MAX_TEAMS;

/// One change to one record. Numbers give the records their order.
#[derive(Debug, Clone)]
pub enum Edit {
    Node { number: u64, before: Option<Arc<Node>>, after: Option<Arc<Node>> },
    Job { number: u64, before: Option<Arc<Booking>>, after: Option<Arc<Booking>> },
    Settings { before: Arc<Settings>, after: Arc<Settings> },
    PastUse { number: u64, before: Option<Arc<PastUse>>, after: Option<Arc<PastUse>> },
}

#[derive(Default)]
pub(super) struct Ledger {
    pub nodes: BTreeMap<u64, Arc<Node>>,
    pub jobs: BTreeMap<u64, Arc<Booking>>,
    pub settings: Arc<Settings>,
    pub past_use: BTreeMap<u64, Arc<PastUse>>,
    past_use_by_team: ByName<u64>,
    /// The holds, by when they expire.
    pub holds: BTreeSet<(i64, u64)>,
    /// How many jobs each gang has.
    pub gangs: ByName<usize>,
    pub workers: usize,
    pub bytes: usize,
    pub edits: Vec<Edit>,
    nodes_by_name: NameIndex<Node>,
    jobs_by_name: NameIndex<Booking>,
    last_number: u64,
    view: OnceLock<Arc<View>>,
}

impl Ledger {
    pub fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    /// Gives its number.
    pub fn add_job(&mut self, booking: Arc<Booking>) -> u64 {
        let number = self.new_number();
        self.set_job(number, Some(booking));
        number
    }

    pub fn node(&self, name: &str) -> Option<(u64, &Arc<Node>)> {
        self.nodes_by_name.get(name)
    }

    pub fn job(&self, name: &str) -> Option<(u64, &Arc<Booking>)> {
        self.jobs_by_name.get(name)
    }

    pub fn view(&self) -> &Arc<View> {
        self.view.get_or_init(|| {
            let jobs = self.jobs.iter().map(|(&number, booking)| (number, booking.clone())).collect();
            Arc::new(View::new(
                self.nodes.values().cloned().collect(),
                jobs,
                self.settings.clone(),
                self.past_use.values().cloned().collect(),
            ))
        })
    }

    pub fn set_node(&mut self, number: u64, after: Option<Arc<Node>>) {
        let before = put(&mut self.nodes, number, after.clone());
        if let Some(node) = &before {
            self.nodes_by_name.remove(node);
            self.bytes -= node_bytes(node);
        }
        if let Some(node) = &after {
            self.nodes_by_name.insert(number, node);
            self.bytes += node_bytes(node);
        }
        self.record(number, Edit::Node { number, before, after });
    }

    pub fn set_job(&mut self, number: u64, after: Option<Arc<Booking>>) {
        let before = put(&mut self.jobs, number, after.clone());
        if let Some(booking) = &before {
            self.jobs_by_name.remove(booking);
            booking.held_until_ms.into_iter().for_each(|until_ms| _ = self.holds.remove(&(until_ms, number)));
            if let Some(gang) = &booking.job.terms().gang {
                let left = self.gangs.remove(gang).unwrap_or(1) - 1;
                self.gangs.extend((left > 0).then(|| (gang.clone(), left)));
            }
            (self.workers, self.bytes) = (self.workers - booking.seats.len(), self.bytes - booking.bytes());
        }
        if let Some(booking) = &after {
            self.jobs_by_name.insert(number, booking);
            self.holds.extend(booking.held_until_ms.map(|until_ms| (until_ms, number)));
            if let Some(gang) = &booking.job.terms().gang {
                *self.gangs.entry(gang.clone()).or_default() += 1;
            }
            (self.workers, self.bytes) = (self.workers + booking.seats.len(), self.bytes + booking.bytes());
        }
        self.record(number, Edit::Job { number, before, after });
    }

    pub fn set_settings(&mut self, after: Arc<Settings>) {
        let before = std::mem::replace(&mut self.settings, after.clone());
        self.record(0, Edit::Settings { before, after });
    }

    pub fn set_past_use(&mut self, number: u64, after: Option<Arc<PastUse>>) {
        let before = put(&mut self.past_use, number, after.clone());
        before.iter().for_each(|record| _ = self.past_use_by_team.remove(&record.team));
        self.past_use_by_team.extend(after.as_ref().map(|record| (record.team.clone(), number)));
        self.record(number, Edit::PastUse { number, before, after });
    }

    /// Counts against a job's team what these of its workers have held, if past use counts.
    pub fn charge<'s>(&mut self, booking: &Booking, seats: impl Iterator<Item = &'s Seat>, now_ms: i64) {
        let (rules, terms, request) = (&self.settings.options.rules, booking.job.terms(), booking.job.gpus);
        let Some(start_ms) =
            terms.start_ms.filter(|_| rules.usage_half_life_ms.is_some() && booking.held_until_ms.is_none())
        else {
            return;
        };
        let part = |node: &str, gpu: u32| {
            let card_mib = self.node(node).and_then(|(_, node)| node.devices.get(gpu as usize)?.memory_mib);
            let by_memory =
                request.memory_mib.zip(card_mib).map_or(0.0, |(own, card)| f64::from(own) / f64::from(card));
            if terms.exclusive { 1.0 } else { by_memory.max(f64::from(request.share_milli) / 1000.0) }
        };
        let gpus: f64 =
            seats.flat_map(|Seat { place, .. }| place.gpu_indices.iter().map(|&gpu| part(&place.node, gpu))).sum();
        self.add_past_use(&terms.team, gpus * (1.0 - rules.unfaded(now_ms - start_ms)), now_ms);
    }

    /// Past the limit on teams, the one with the least use is forgotten.
    pub fn add_past_use(&mut self, team: &str, gpus: f64, now_ms: i64) {
        let faded = |number: &u64| self.past_use[number].gpus_at(&self.settings.options.rules, now_ms);
        let known = self.past_use_by_team.get(team).copied();
        let least = || self.past_use.keys().copied().min_by(|a, b| faded(a).total_cmp(&faded(b)));
        let record = PastUse { team: team.into(), gpus: gpus + known.as_ref().map_or(0.0, faded), at_ms: now_ms };
        if gpus > 0.0 {
            let number = known.or_else(|| (self.past_use.len() >= MAX_TEAMS).then(least)?);
            let number = number.unwrap_or_else(|| self.new_number());
            self.set_past_use(number, Some(Arc::new(record)));
        }
    }

    /// Takes back the latest edits, and keeps no record of that.
    pub fn undo(&mut self, edits: &[Edit]) {
        let recorded = self.edits.len();
        for edit in edits.iter().rev() {
            match edit {
                Edit::Node { number, before, .. } => self.set_node(*number, before.clone()),
                Edit::Job { number, before, .. } => self.set_job(*number, before.clone()),
                Edit::Settings { before, .. } => self.set_settings(before.clone()),
                Edit::PastUse { number, before, .. } => self.set_past_use(*number, before.clone()),
            }
        }
        self.edits.truncate(recorded);
    }

    fn record(&mut self, number: u64, edit: Edit) {
        self.last_number = self.last_number.max(number);
        self.view.take();
        self.edits.push(edit);
    }
}

fn put<T>(records: &mut BTreeMap<u64, T>, number: u64, record: Option<T>) -> Option<T> {
    match record {
        Some(record) => records.insert(number, record),
        None => records.remove(&number),
    }
}
