//! Remembers a cluster's latest jobs, and says when to tune on them again.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use super::history::History;
use super::retuning::{RecentJob, Retuning};
use crate::Parameters;
use crate::model::Job;

const MAX_JOBS: usize = 8192;
/// The first retuning waits for this many jobs.
const MIN_JOBS: usize = 256;
/// Parameters from `tune` rest on a whole history, so it takes this many new jobs to challenge them.
const MIN_JOBS_AGAINST_TUNED: usize = 2048;
/// Each retuning that gains nothing doubles the pause before the next, up to this many times.
const MAX_DOUBLINGS: u32 = 4;

/// What stored clusters, the extender and replays retune by. They name each running job by a `K` of their choice.
///
/// A retuning is due once some job has had to wait, and as many jobs have started as the last retuning drew on.
pub struct Retuner<K> {
    /// The oldest first.
    jobs: VecDeque<(Option<K>, RecentJob)>,
    forgotten_jobs: u64,
    /// For each of them that still runs, how many jobs started before it. Callers may choose the keys.
    running: HashMap<K, u64, foldhash::fast::RandomState>,
    /// Since the last retuning.
    new_jobs: usize,
    has_waits: bool,
    pause_jobs: usize,
    retunings: u32,
    fruitless_retunings: u32,
    /// What it found last, to tell that from parameters that the user gave.
    found: Option<Parameters>,
}

impl<K> Default for Retuner<K> {
    fn default() -> Self {
        Self {
            jobs: VecDeque::new(),
            forgotten_jobs: 0,
            running: HashMap::default(),
            new_jobs: 0,
            has_waits: false,
            pause_jobs: MIN_JOBS,
            retunings: 0,
            fruitless_retunings: 0,
            found: None,
        }
    }
}

impl<K: Clone + Eq + Hash> Retuner<K> {
    /// A job has started, and the scheduler expects it to run for `expected_s`.
    pub fn job_started(&mut self, key: K, job: &Job, start_s: f64, expected_s: Option<f64>) {
        self.running.insert(key.clone(), self.forgotten_jobs + self.jobs.len() as u64);
        self.remember(Some(key), RecentJob { job: job.without_terms(), start_s, expected_s, duration_s: None });
    }

    /// A job has ended: at `end_s`, or after `duration_s` where that is known. One that is forgotten is ignored.
    pub fn job_ended(&mut self, key: &K, end_s: f64, duration_s: Option<f64>) {
        if let Some(number) = self.running.remove(key) {
            let job = &mut self.jobs[(number - self.forgotten_jobs) as usize].1;
            job.duration_s = Some(duration_s.unwrap_or(end_s - job.start_s));
        }
    }

    /// A job has had to wait. While none does, better packing has nothing to gain.
    pub fn job_waited(&mut self) {
        self.has_waits = true;
    }

    /// The retuning that is due, if one is. Run it, and tell [`Self::conclude`] what came of it.
    pub fn due(&mut self, in_use: Option<&Parameters>, now_s: f64) -> Option<Retuning> {
        let is_from_tune = |in_use: &Parameters| in_use.expect_departures() && self.found.as_ref() != Some(in_use);
        let is_due = self.has_waits
            && self.new_jobs >= self.pause_jobs << self.fruitless_retunings.min(MAX_DOUBLINGS)
            && (self.new_jobs >= MIN_JOBS_AGAINST_TUNED || !in_use.is_some_and(is_from_tune));
        is_due.then(|| self.begin(in_use, now_s))
    }

    /// Takes the result of a retuning.
    pub fn conclude(&mut self, found: Option<&Parameters>) {
        match found {
            Some(found) => (self.found, self.fruitless_retunings) = (Some(found.clone()), 0),
            None => self.fruitless_retunings += 1,
        }
    }

    /// Remembers jobs that had all ended by `now_s`, and gives a retuning on them.
    pub(crate) fn begin_on(&mut self, history: &History, in_use: Option<&Parameters>, now_s: f64) -> Retuning {
        // The history's clock may not be the cluster's, and only the rate of its arrivals matters.
        let gap_s = history.span_s.unwrap_or(0.0) / history.jobs.len() as f64;
        for (to_come, past) in (0..history.jobs.len()).rev().zip(&history.jobs) {
            let (start_s, duration_s) = (now_s - gap_s * to_come as f64, Some(past.duration_s));
            let job = RecentJob { job: past.job.without_terms(), start_s, expected_s: past.expected_s, duration_s };
            self.remember(None, job);
        }
        self.begin(in_use, now_s)
    }

    fn begin(&mut self, in_use: Option<&Parameters>, now_s: f64) -> Retuning {
        (self.new_jobs, self.has_waits, self.pause_jobs) = (0, false, self.jobs.len().max(MIN_JOBS));
        self.retunings += 1;
        let jobs = self.jobs.iter().map(|(_, job)| job.clone()).collect();
        Retuning { jobs, in_use: in_use.cloned(), now_s, number: self.retunings }
    }

    fn remember(&mut self, key: Option<K>, job: RecentJob) {
        self.jobs.push_back((key, job));
        self.new_jobs += 1;
        if self.jobs.len() > MAX_JOBS {
            // A later job may have taken its key.
            let key = self.jobs.pop_front().and_then(|(key, _)| key);
            if let Some(key) = key.filter(|key| self.running.get(key) == Some(&self.forgotten_jobs)) {
                self.running.remove(&key);
            }
            self.forgotten_jobs += 1;
        }
    }
}

#[cfg(test)]
mod tests;
