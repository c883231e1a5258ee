//! The latest finished jobs of each user, project and kind of job.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, OnceLock};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::window::{Entry, WINDOW, Window, recent_median};
use super::{MAX_ATTRIBUTES, Submission};

/// Groups kept. Past this, the half that has been idle longest is forgotten.
const MAX_GROUPS: usize = 200_000;
/// The long-run mean forgets at the pace of this many jobs.
const MEAN_MEMORY_JOBS: u32 = 100;

/// Jobs that have something in common.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Group {
    /// The latest to end comes first.
    pub entries: VecDeque<Entry>,
    /// How many it has ever had.
    pub jobs: u32,
    /// The long-run mean of the amount itself, which a few long jobs dominate.
    pub mean: f64,
    /// The highest level that it has ever had.
    pub highest: f32,
    /// Both are worked out when first asked for, and kept until the next job ends.
    #[serde(skip)]
    window: OnceLock<Arc<Window>>,
    #[serde(skip)]
    median: OnceLock<f32>,
}

impl Group {
    pub fn window(&self) -> &Window {
        self.window.get_or_init(|| Arc::new(Window::new(&self.entries, (self.jobs > 0).then_some(self.mean))))
    }

    /// The median level of its entries.
    pub fn median(&self) -> f32 {
        *self.median.get_or_init(|| recent_median(&self.entries, WINDOW))
    }

    fn add(&mut self, entry: Entry, amount: f64) {
        (self.window, self.median) = (OnceLock::new(), OnceLock::new());
        let is_latest = self.latest_end_s() <= entry.end_s;
        let position = if is_latest { 0 } else { self.entries.partition_point(|other| other.end_s > entry.end_s) };
        if position < WINDOW {
            self.entries.truncate(WINDOW - 1);
            self.entries.insert(position, entry);
        }
        self.highest = self.highest.max(entry.level);
        self.jobs = self.jobs.saturating_add(1);
        self.mean += (amount - self.mean) / f64::from(self.jobs.min(MEAN_MEMORY_JOBS));
    }

    fn latest_end_s(&self) -> f64 {
        self.entries.front().map_or(f64::MIN, |entry| entry.end_s)
    }
}

/// A hash that, unlike the standard library's, never changes: model files store it. It is 64-bit FNV-1a.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Key(u64);

impl Key {
    const START: Self = Self(0xcbf2_9ce4_8422_2325);

    #[inline]
    pub fn of(text: &str) -> Self {
        Self::START.text(text)
    }

    /// The key of these texts joined by `|`, if there are any.
    pub fn of_list(texts: &[String]) -> Option<Self> {
        let (last, others) = texts.split_last()?;
        Some(others.iter().fold(Self::START, |key, text| key.bytes(text.as_bytes()).bytes(b"|")).text(last))
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        Self(bytes.iter().fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
    }

    /// 0xff never occurs in UTF-8, so ("ab", "c") differs from ("a", "bc").
    fn text(self, text: &str) -> Self {
        self.bytes(text.as_bytes()).bytes(&[0xff])
    }

    fn numbers(self, numbers: &[u32]) -> Self {
        numbers.iter().fold(self, |key, number| key.bytes(&number.to_le_bytes()))
    }
}

/// The groups that one job belongs to.
#[derive(Debug, Clone)]
pub(super) struct Keys {
    pub similar: Key,
    /// The user's jobs of this size, whatever their limit, project and attributes.
    pub size: Key,
    pub user: Key,
    pub project: Option<Key>,
    pub workload: Option<Key>,
    pub cluster: Key,
    /// One for each named attribute, then `None`.
    pub attributes: [Option<Key>; MAX_ATTRIBUTES],
}

impl Keys {
    pub fn new(submission: &Submission, attributes: &[String]) -> Self {
        let job = &submission.job;
        let (mut values, mut attribute_keys) = ([""; MAX_ATTRIBUTES], [None; MAX_ATTRIBUTES]);
        for ((name, value), key) in attributes.iter().zip(&mut values).zip(&mut attribute_keys) {
            *value = submission.attribute(name);
            *key = (!value.is_empty()).then(|| Key::of("attribute").text(name).text(value));
        }
        let values = || values[..attributes.len()].iter().copied();
        let with_gpus = |key: Key| {
            job.models.iter().fold(key, |key, model| key.text(model)).numbers(&[
                job.gpus.count,
                job.gpus.share_milli,
                job.workers,
            ])
        };
        let user = Key::of("user").text(&submission.user);
        let size = with_gpus(user).numbers(&[job.cpu_milli]);
        let limit_s = submission.time_limit_s.unwrap_or_default() as u32;
        let request = size.numbers(&[job.memory_mib, job.gpus.memory_mib.unwrap_or(0), limit_s]);
        Self {
            similar: values().fold(request.text(&submission.project), Key::text),
            size,
            user,
            project: (!submission.project.is_empty()).then(|| Key::of("project").text(&submission.project)),
            workload: values()
                .any(|value| !value.is_empty())
                .then(|| values().fold(with_gpus(Key::of("workload")), Key::text)),
            cluster: Key::of("cluster"),
            attributes: attribute_keys,
        }
    }

    fn all(&self) -> impl Iterator<Item = Key> {
        let optional = [self.project, self.workload].into_iter().chain(self.attributes);
        [self.similar, self.size, self.user, self.cluster].into_iter().chain(optional.flatten())
    }
}

/// Every group, for one quantity.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct History {
    groups: FxHashMap<Key, Group>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// The group, which is empty if no job of it has ended.
    pub fn group(&self, key: impl Into<Option<Key>>) -> &Group {
        static EMPTY: LazyLock<Group> = LazyLock::new(Group::default);
        key.into().and_then(|key| self.groups.get(&key)).unwrap_or_else(|| &EMPTY)
    }

    pub fn add(&mut self, keys: &Keys, entry: Entry, amount: f64) {
        for key in keys.all() {
            self.groups.entry(key).or_default().add(entry, amount);
        }
        if self.groups.len() > MAX_GROUPS {
            self.forget_idle_half();
        }
    }

    fn forget_idle_half(&mut self) {
        let mut by_age: Vec<_> =
            self.groups.iter().map(|(&key, group)| (group.latest_end_s(), group.jobs, key)).collect();
        by_age.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then((a.1, a.2).cmp(&(b.1, b.2))));
        for (_, _, key) in &by_age[..by_age.len() / 2] {
            self.groups.remove(key);
        }
    }

    /// Whether a history read from a file is one that `add` could have built.
    pub fn is_sound(&self) -> bool {
        let levels = 0.0..=super::target::level(super::MAX_SECONDS);
        let sound =
            |entry: &Entry| entry.submit_s.is_finite() && entry.end_s.is_finite() && levels.contains(&entry.level);
        self.groups.values().all(|group| {
            (1..=WINDOW).contains(&group.entries.len())
                && (0.0..=super::MAX_SECONDS).contains(&group.mean)
                && levels.contains(&group.highest)
                && group.entries.iter().all(sound)
        })
    }
}

impl Serialize for History {
    /// In key order, so that equal histories give equal files.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.groups.iter().collect::<std::collections::BTreeMap<_, _>>().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Job;

    fn entry(end_s: f64) -> Entry {
        Entry { submit_s: 0.0, end_s, level: 1.0, over_request: f32::NAN, state: crate::predict::State::Completed }
    }

    #[test]
    fn a_group_keeps_the_latest_to_end_in_whatever_order_they_are_reported() {
        let mut group = Group::default();
        (0..100).for_each(|job| group.add(entry(f64::from(job * 37 % 100)), 1.0));
        let ends: Vec<f64> = group.entries.iter().map(|entry| entry.end_s).collect();
        assert_eq!(ends, (68..100).rev().map(f64::from).collect::<Vec<_>>());
        assert_eq!(group.jobs, 100);
    }

    #[test]
    fn idle_groups_are_forgotten_and_busy_ones_kept() {
        let keys = |user: usize| Keys::new(&Submission::new(Job::new("j", 0, 0), user.to_string(), 0.0), &[]);
        let mut history = History::default();
        let users = MAX_GROUPS / 3 + 10;
        (0..users).for_each(|user| history.add(&keys(user), entry(user as f64), 1.0));
        assert!(history.groups.len() <= MAX_GROUPS);
        assert_eq!(history.group(keys(0).user).jobs, 0);
        assert_eq!(history.group(keys(users - 100).user).jobs, 1);
        assert_eq!(history.group(keys(0).cluster).jobs as usize, users);
    }
}
