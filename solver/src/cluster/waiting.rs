//! The jobs that were refused lately. The caller owns the queue; this shows it, and remembers how long each has waited.

use std::sync::Arc;

use super::Booking;
use super::names::ByName;
use crate::model::Reason;

/// A job that nobody has asked for in this long is taken to be withdrawn.
const FORGET_AFTER_MS: i64 = 3_600_000;
const MAX_BYTES: usize = 8 << 20;

/// A job that waits.
#[derive(Debug)]
pub struct Waiter {
    pub booking: Booking,
    /// Why it was last refused; none for a job that came with a snapshot.
    pub reason: Option<Arc<Reason>>,
    pub asked_ms: i64,
}

#[derive(Default)]
pub(super) struct Waiting {
    by_name: ByName<Arc<Waiter>>,
    bytes: usize,
    swept_ms: i64,
}

impl Waiting {
    /// When it is full, a new job goes unlisted.
    pub fn note(&mut self, booking: Booking, reason: Option<Arc<Reason>>, now_ms: i64) {
        self.remove(&booking.job.name);
        if now_ms - self.swept_ms > FORGET_AFTER_MS / 60 {
            self.by_name.retain(|_, waiter| waiter.is_current(now_ms));
            (self.bytes, self.swept_ms) = (self.by_name.values().map(|waiter| waiter.booking.bytes()).sum(), now_ms);
        }
        if self.bytes + booking.bytes() <= MAX_BYTES {
            self.bytes += booking.bytes();
            self.by_name.insert(booking.job.name.clone(), Arc::new(Waiter { booking, reason, asked_ms: now_ms }));
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.bytes -= self.by_name.remove(name).map_or(0, |waiter| waiter.booking.bytes());
    }

    pub fn find(&self, name: &str, now_ms: i64) -> Option<&Arc<Waiter>> {
        self.by_name.get(name).filter(|waiter| waiter.is_current(now_ms))
    }

    pub fn list(&self, now_ms: i64) -> impl Iterator<Item = &Arc<Waiter>> {
        let mut waiters: Vec<_> = self.by_name.values().filter(|waiter| waiter.is_current(now_ms)).collect();
        waiters.sort_by_key(|waiter| (waiter.booking.job.terms().submit_ms, &waiter.booking.job.name));
        waiters.into_iter()
    }
}

impl Waiter {
    fn is_current(&self, now_ms: i64) -> bool {
        now_ms - self.asked_ms < FORGET_AFTER_MS
    }
}
