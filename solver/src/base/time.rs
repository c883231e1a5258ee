//! Times are milliseconds inside, and seconds where users see them.

/// The time of an end that cannot be told.
pub(crate) const NEVER_MS: i64 = i64::MAX;

pub(crate) fn milliseconds(seconds: f64) -> i64 {
    (seconds * 1000.0).round() as i64
}

pub(crate) fn seconds(milliseconds: i64) -> f64 {
    milliseconds as f64 / 1000.0
}
