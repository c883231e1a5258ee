//! Who has how much of a device. The caller gives the time, so that the order is tested with no clock.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::base::pace::Pace;

/// Work that has waited this long is owed a slice. Only what should end within a slice still goes before it, and
/// nothing does once it has waited twice as long.
pub(super) const PATIENCE: Duration = Duration::from_millis(200);
pub(super) const SLICE: Duration = Duration::from_millis(50);
/// The most work that is queued on a GPU, and so the longest that a newcomer waits behind it.
pub(super) const MAX_QUEUED: Duration = Duration::from_millis(40);
/// A device that was shared is likely to be so again, so it counts as shared for this much longer.
pub(super) const SHARING_MEMORY: Duration = Duration::from_secs(5);

/// Who goes first. The other orders are what the benchmark compares with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Discipline {
    /// Shortest remaining time first, with a bound on waiting.
    ShortestFirst,
    /// First come, first served.
    #[cfg(any(test, feature = "bench-support"))]
    FirstCome,
    /// All at once, as the thread pool happens to take them.
    #[cfg(any(test, feature = "bench-support"))]
    AllAtOnce,
}

/// The lanes that one piece of work may use now: threads of the pool, or the one of a GPU.
pub(super) type Lanes = Arc<AtomicUsize>;

/// What a piece of work expects of itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outlook {
    pub steps: u64,
    /// Stands until a step has been timed.
    pub step_time: Duration,
}

pub(super) struct Entry {
    lanes: Lanes,
    /// The most lanes that it can use.
    width: usize,
    pub outlook: Outlook,
    /// On the queue's clock.
    pub deadline: Option<Duration>,
    /// In seconds at its full width, as is `step_s`, the time of the step under way.
    pace: Pace,
    step_s: f64,
    /// Both since its last full slice.
    waited: Duration,
    served: Duration,
}

impl Entry {
    pub fn step_ended(&mut self) {
        self.pace.add(std::mem::take(&mut self.step_s), 1.0);
        self.outlook.steps = self.outlook.steps.saturating_sub(1);
    }

    /// A staircase of one step at a time. A step that overruns shows that the others will too.
    fn remaining_s(&self, now: Duration) -> f64 {
        let step_s = self.pace.step_time().unwrap_or(self.outlook.step_time.as_secs_f64()).max(self.step_s);
        let by_steps_s = self.outlook.steps.max(1) as f64 * step_s;
        self.deadline.map_or(by_steps_s, |deadline| by_steps_s.min(deadline.saturating_sub(now).as_secs_f64()))
    }

    fn rank(&self, now: Duration) -> (Duration, Reverse<Duration>) {
        let remaining = Duration::try_from_secs_f64(self.remaining_s(now)).unwrap_or(Duration::MAX);
        match self.waited {
            waited if waited >= 2 * PATIENCE => (Duration::ZERO, Reverse(waited)),
            waited if waited >= PATIENCE => (remaining.min(SLICE), Reverse(waited)),
            _ => (remaining, Reverse(Duration::ZERO)),
        }
    }

    fn pass(&mut self, time: Duration) {
        let lanes = self.lanes.load(Ordering::Relaxed);
        self.step_s += time.as_secs_f64() * lanes as f64 / self.width as f64;
        *(if lanes == 0 { &mut self.waited } else { &mut self.served }) += time;
        if self.served >= SLICE {
            (self.waited, self.served) = (Duration::ZERO, Duration::ZERO);
        }
    }
}

/// The work on one device, in order of arrival.
pub(super) struct Queue {
    pub discipline: Discipline,
    lanes: usize,
    entries: Vec<Entry>,
    now: Duration,
    shared_until: Duration,
}

impl Queue {
    pub fn new(lanes: usize) -> Self {
        let now = Duration::ZERO;
        Self { discipline: Discipline::ShortestFirst, lanes, entries: Vec::new(), now, shared_until: now }
    }

    /// Moves the clock on, under the lanes as they were dealt.
    pub fn pass_to(&mut self, now: Duration) {
        let time = now.saturating_sub(self.now);
        self.entries.iter_mut().for_each(|entry| entry.pass(time));
        self.now += time;
    }

    pub fn join(&mut self, width: usize, outlook: Outlook) -> Lanes {
        let lanes = Lanes::default();
        self.entries.push(Entry {
            lanes: Arc::clone(&lanes),
            width: width.clamp(1, self.lanes),
            outlook,
            deadline: None,
            pace: Pace::default(),
            step_s: 0.0,
            waited: Duration::ZERO,
            served: Duration::ZERO,
        });
        lanes
    }

    pub fn entry(&mut self, lanes: &Lanes) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| Arc::ptr_eq(&entry.lanes, lanes))
    }

    pub fn time_to_queue(&self) -> Duration {
        match &self.entries[..] {
            [only] if self.now >= self.shared_until => {
                only.deadline.map_or(MAX_QUEUED, |deadline| deadline.saturating_sub(self.now).min(MAX_QUEUED))
            }
            _ => Duration::ZERO,
        }
    }

    pub fn leave(&mut self, lanes: &Lanes) {
        self.entries.retain(|entry| !Arc::ptr_eq(&entry.lanes, lanes));
        if !self.entries.is_empty() {
            self.shared_until = self.now + SHARING_MEMORY;
        }
    }

    /// Gives each in order all the lanes that it can use, while any are left. Says whether any that had none has some.
    pub fn deal(&mut self) -> bool {
        let mut order: Vec<&Entry> = self.entries.iter().collect();
        let mut free = match self.discipline {
            Discipline::ShortestFirst => {
                order.sort_by_key(|entry| entry.rank(self.now));
                self.lanes
            }
            #[cfg(any(test, feature = "bench-support"))]
            Discipline::FirstCome => self.lanes,
            #[cfg(any(test, feature = "bench-support"))]
            Discipline::AllAtOnce => usize::MAX,
        };
        let mut wakes = false;
        for entry in order {
            let lanes = entry.width.min(free);
            free -= lanes;
            wakes |= entry.lanes.swap(lanes, Ordering::Relaxed) == 0 && lanes > 0;
        }
        wakes
    }
}
