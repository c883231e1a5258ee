//! Keeps a leader from writing once a successor could have started.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::api::{CALL_TIME, Fault};

/// The others take over once they have seen no renewal for this long.
pub const LEASE_TIME: Duration = Duration::from_secs(10);
/// For clocks that run at different rates, and for a write's way to the API server.
const MARGIN: Duration = Duration::from_secs(1);

/// Lets a leader begin a write only if that must end before any successor can start.
pub struct Fence(Mutex<Times>);

struct Times {
    lease_ends: Instant,
    writes_end: Instant,
}

impl Fence {
    /// For a Lease whose write was begun at this time.
    pub fn new(written: Instant) -> Self {
        Self(Mutex::new(Times { lease_ends: written + LEASE_TIME, writes_end: written }))
    }

    pub fn is_open(&self, now: Instant) -> bool {
        now + CALL_TIME + MARGIN <= self.0.lock().lease_ends
    }

    pub fn permit(&self, now: Instant) -> Result<(), Fault> {
        let mut times = self.0.lock();
        if now + CALL_TIME + MARGIN > times.lease_ends {
            return Err(Fault::unanswered("this replica's Lease has not been renewed"));
        }
        times.writes_end = now + CALL_TIME;
        Ok(())
    }

    pub fn renew(&self, written: Instant) {
        self.0.lock().lease_ends = written + LEASE_TIME;
    }

    /// Tells when the last write will have ended.
    pub fn close(&self, now: Instant) -> Instant {
        let mut times = self.0.lock();
        times.lease_ends = now;
        times.writes_end
    }
}
