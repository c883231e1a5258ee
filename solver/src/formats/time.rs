//! Times and durations in milliseconds, as the scheduler counts them.

use super::date::{AMBIGUOUS_DATE, DateOrder, parse_time};
use super::duration::{ShortClock, parse_seconds};
use super::quantity::Notation;
use crate::InputError;
use crate::base::time::milliseconds;

/// What tools write where a time or a measurement is missing.
const NO_VALUE: [&str; 11] =
    ["unknown", "none", "null", "nan", "nat", "na", "n/a", "-", "unlimited", "partition_limit", "invalid"];

pub(super) fn means_no_value(text: &str) -> bool {
    NO_VALUE.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Reads decimal seconds, or a date with an optional time and zone, to milliseconds.
pub fn parse_time_ms(text: &str) -> Result<i64, InputError> {
    time_ms(text, Notation::Strict, None)
}

/// Reads decimal seconds, `1:30:00` or `1h 30m` to milliseconds.
pub fn parse_duration_ms(text: &str) -> Result<i64, InputError> {
    duration_ms(text, Notation::Strict)
}

/// Seconds may be negative, for a caller whose present is zero.
pub(super) fn time_ms(text: &str, notation: Notation, order: Option<DateOrder>) -> Result<i64, InputError> {
    let is_number = |digits: &&str| digits.replacen([',', '.'], "", 1).parse::<u64>().is_ok();
    let (sign, text) = text.strip_prefix('-').filter(is_number).map_or((1, text), |digits| (-1, digits));
    match parse_time(text, notation, order) {
        Ok(seconds) => Ok(sign * milliseconds(seconds)),
        Err(error) if error.code == AMBIGUOUS_DATE => {
            Err(InputError { remedy: "write the year first".into(), ..error })
        }
        Err(error) => Err(error),
    }
}

pub(super) fn duration_ms(text: &str, notation: Notation) -> Result<i64, InputError> {
    parse_seconds(text, notation, ShortClock::Ambiguous).map(milliseconds)
}

/// A spreadsheet stores a date as days since 1900, with the time as the fraction.
pub(super) fn day_numbers_warning(submits_s: impl Iterator<Item = f64>) -> Option<String> {
    const DAYS_OF_2010_TO_2050: std::ops::Range<f64> = 40_179.0..54_789.0;
    let mut submits_s = submits_s.peekable();
    (submits_s.peek().is_some() && submits_s.all(|time| DAYS_OF_2010_TO_2050.contains(&time))).then(|| {
        "the submit times look like a spreadsheet's day numbers, and are read as seconds: format them as dates".into()
    })
}
