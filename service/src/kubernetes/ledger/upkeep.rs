//! What the passing of time does: holds expire, and the pods that wait get another look.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Uid;
use super::holds::{PLAN_TIME, RESERVATION_TIME};
use super::orders::{Note, Orders};
use super::state::{Ledger, Stage, Waiting};

/// Each costs a write. The first that is bound makes the scheduler retry the others by itself.
const MAX_WAKES_AT_ONCE: usize = 16;
const MAX_NOTES_AT_ONCE: usize = 32;
/// A review plans with a forecast, and looks for moves. The next follows after the first of these if something has
/// changed, and otherwise after the second, but rests at least so many times as long as the last took.
const REVIEW_PERIODS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
const REVIEW_REST_FACTOR: u32 = 20;
/// A pod gets another event after the first of these if it says something new, and after the second in any case,
/// since the API server forgets events.
const NOTE_PERIODS: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(1800));
/// An expected start is news once it has moved by this, and by a quarter of the time that is left.
const MIN_START_SHIFT_MS: i64 = 60_000;

impl Ledger {
    pub fn tick(&mut self, now: Instant) -> Orders {
        self.advance(now);
        self.expire_holds();
        self.expire_marks();
        self.tidy_claims();
        // The scheduler asks about all other pods by itself, and a plan is the better for having more of them.
        if self.unheld().any(|waiting| waiting.refused_since.is_some() && !waiting.is_skipped) {
            self.retuner.job_waited();
            if self.plan_or_review() {
                self.tell_reasons();
            }
        }
        self.needs_replan = false;
        self.wake();
        self.take_orders()
    }

    /// Whether a tick has anything to do at once.
    pub fn is_due(&self) -> bool {
        self.needs_replan && self.waiting.values().any(|waiting| waiting.is_parked)
    }

    /// Says whether it was a review.
    pub(super) fn plan_or_review(&mut self) -> bool {
        if self.needs_replan
            || self.unheld().any(|waiting| waiting.told.is_none() && !waiting.is_skipped && !self.is_shadow())
        {
            self.review.1 = self.review.0;
        }
        let (began, is_review) = (Instant::now(), self.now >= self.review.1);
        if is_review || self.needs_replan {
            self.plan(None, is_review);
        }
        if is_review {
            self.consolidate();
            let after = |period: Duration| self.now + period.max(began.elapsed() * REVIEW_REST_FACTOR);
            self.review = (after(REVIEW_PERIODS.0), after(REVIEW_PERIODS.1));
        }
        is_review
    }

    fn tell_reasons(&mut self) {
        let rule =
            |waiting: &Waiting| self.refusals.get(&waiting.pod.metadata.uid).map_or("gang", |refusal| refusal.rule);
        let is_due = |waiting: &&Waiting| {
            let Some((told_rule, told_start_ms, at)) = waiting.told else { return true };
            let has_shifted = match told_start_ms.zip(waiting.expected_start_ms) {
                Some((told_ms, start_ms)) => {
                    (start_ms - told_ms).abs() > MIN_START_SHIFT_MS.max((start_ms - self.now_ms()) / 4)
                }
                None => told_start_ms != waiting.expected_start_ms,
            };
            self.now >= at + if has_shifted || told_rule != rule(waiting) { NOTE_PERIODS.0 } else { NOTE_PERIODS.1 }
        };
        let mut due = Vec::from_iter(self.unheld().filter(is_due));
        due.sort_by_key(|waiting| (waiting.told.map(|told| told.2), waiting.arrival));
        let note = |waiting: &Waiting| {
            Some((
                rule(waiting),
                Note { pod: Arc::clone(&waiting.pod), reason: "Waiting", text: self.reason(&waiting.pod)? },
            ))
        };
        for (rule, note) in Vec::from_iter(due.into_iter().filter_map(note).take(MAX_NOTES_AT_ONCE)) {
            self.waiting
                .entry(note.pod.metadata.uid.clone())
                .and_modify(|own| own.told = Some((rule, own.expected_start_ms, self.now)));
            self.orders.notes.push(note);
        }
    }

    fn wake(&mut self) {
        let has_hope = |waiting: &&Waiting| match self.holds.get(&waiting.pod.metadata.uid) {
            Some(hold) => !hold.stage.is_final() && self.awaited(hold).next().is_none(),
            None => !waiting.wants_gpus,
        };
        let mut woken: Vec<&Waiting> =
            self.waiting.values().filter(|waiting| waiting.is_parked).filter(has_hope).collect();
        woken.sort_by_key(|waiting| (Reverse(waiting.pod.spec.priority), waiting.arrival));
        self.orders.woken = woken.iter().take(MAX_WAKES_AT_ONCE).map(|waiting| Arc::clone(&waiting.pod)).collect();
        for pod in &self.orders.woken {
            self.waiting.entry(pod.metadata.uid.clone()).and_modify(|waiting| waiting.is_parked = false);
        }
    }

    /// The waiting GPU pods that have room, and those that have none.
    pub fn counts(&self) -> (usize, usize) {
        (self.holds.len(), self.unheld().count())
    }

    fn expire_holds(&mut self) {
        let now = self.now;
        for uid in Vec::from_iter(
            self.holds.iter().filter(|own| self.awaited(own.1).next().is_some()).map(|own| own.0.clone()),
        ) {
            self.holds.entry(uid).and_modify(|hold| hold.expires = now + RESERVATION_TIME);
        }
        let is_due = |uid: &Uid, stage: Stage, expires: Instant| match stage {
            Stage::Planned => self.waiting.get(uid).is_some_and(|waiting| self.is_passed_over(waiting)),
            _ => !stage.is_final() && expires <= now,
        };
        let due = self.holds.iter().filter(|(uid, hold)| is_due(uid, hold.stage, hold.expires));
        for uid in due.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            let Some(hold) = self.holds.get(&uid) else { continue };
            match hold.gang.clone().filter(|_| hold.stage != Stage::Planned) {
                Some(gang) => drop(self.gang_backoffs.insert(gang, now + self.setup.gang_timeout)),
                None => self.mark_skipped(&self.held_with(&uid)),
            }
            self.release_with_gang(&uid);
        }
    }

    fn mark_skipped(&mut self, uids: &[Uid]) {
        for uid in uids {
            self.waiting.entry(uid.clone()).and_modify(|waiting| waiting.is_skipped = true);
        }
    }

    /// The scheduler has gone on to later pods, or has fallen silent. A long queue alone expires nothing.
    fn is_passed_over(&self, waiting: &Waiting) -> bool {
        let is_old = |since: Instant| self.now.duration_since(since) >= PLAN_TIME;
        waiting.planned_since.is_some_and(is_old)
            && !waiting.is_parked
            && self.last_asked.is_none_or(|(time, arrival)| arrival > waiting.arrival || is_old(time))
    }

    pub(super) fn expire_marks(&mut self) {
        let (now, now_ms, before) =
            (self.now, self.now_ms(), self.gang_backoffs.len() + self.protected.len() + self.cooldowns_ms.len());
        for marks in [&mut self.gang_backoffs, &mut self.protected, &mut self.evicted] {
            marks.retain(|_, until| *until > now);
        }
        self.cooldowns_ms.retain(|_, until_ms| *until_ms > now_ms);
        self.waiting.values_mut().for_each(|waiting| _ = waiting.among.take_if(|among| among.1 <= now));
        if self.gang_backoffs.len() + self.protected.len() + self.cooldowns_ms.len() < before {
            self.request_replan();
        }
        let is_stale = |(uid, waiting): &(&Uid, &Waiting)| {
            waiting.unconfirmed_since.is_some_and(|since| now.duration_since(since) >= RESERVATION_TIME)
                && !self.stage(uid).is_some_and(Stage::is_final)
        };
        let stale: Vec<Uid> = self.waiting.iter().filter(is_stale).map(|(uid, _)| uid.clone()).collect();
        stale.iter().for_each(|uid| self.remove_pod(uid));
    }
}
