//! Lengths of time as people, Slurm and data tools write them, to seconds.

use jiff::{Span, SpanRelativeTo};

use super::quantity::{self, Notation, Rounding, Unit};
use crate::InputError;
use crate::model::quoted;
use crate::predict::MAX_SECONDS;

/// What a clock of two parts, such as `12:30`, means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ShortClock {
    /// As in Slurm's output.
    MinutesAndSeconds,
    /// It could as well be hours and minutes.
    Ambiguous,
}

/// Reads decimal seconds, `1-02:03:04`, `1 day, 2:03:04`, `1h 30m` or `PT1H30M`.
pub(super) fn parse_seconds(text: &str, notation: Notation, short: ShortClock) -> Result<f64, InputError> {
    let fault = |code, what: &str, remedy: &str| InputError::new(code, format!("{} {what}", quoted(text)), remedy);
    if short == ShortClock::Ambiguous && text.matches(':').count() == 1 && clock(text).is_some() {
        return Err(fault("ambiguous_duration", "could be hours and minutes, or minutes and seconds", "write H:MM:SS"));
    }
    let seconds = match quantity::parse(text, Unit::Microseconds, Rounding::Up, notation) {
        Ok(micros) => micros as f64 / 1e6,
        Err(error) if error.code == "ambiguous_number" => return Err(error),
        Err(_) => clock(text).or_else(|| span(text)).ok_or_else(|| {
            fault("invalid_duration", "is not a length of time", "write seconds, 1:30:00, 2-00:00:00 or 1h 30m")
        })?,
    };
    if seconds > MAX_SECONDS {
        return Err(fault("out_of_range", "is too long", "check the number and its unit"));
    }
    Ok(seconds)
}

fn clock(text: &str) -> Option<f64> {
    let whole = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse::<f64>().ok())?;
    let (days, clock) = ["days", "day", "d", "-"].iter().find_map(|mark| text.split_once(mark)).unwrap_or(("0", text));
    let (clock, fraction) = clock
        .trim_start_matches([',', ' '])
        .split_once(['.', ','])
        .unwrap_or((clock.trim_start_matches([',', ' ']), "0"));
    let parts: Vec<f64> = clock.split(':').map(whole).collect::<Option<_>>()?;
    if !(2..=3).contains(&parts.len()) || parts[1..].iter().any(|&part| part >= 60.0) {
        return None;
    }
    let fraction = whole(fraction).and_then(|_| format!("0.{fraction}").parse::<f64>().ok())?;
    Some(whole(days.trim())? * 86_400.0 + parts.iter().fold(0.0, |sum, part| sum * 60.0 + part) + fraction)
}

fn span(text: &str) -> Option<f64> {
    let lower = text.to_ascii_lowercase();
    // jiff takes a fraction only of an hour or less.
    if let Some(days) =
        ["days", "day", "d"].iter().find_map(|unit| lower.strip_suffix(unit)?.trim().parse::<f64>().ok())
    {
        return (days >= 0.0).then_some(days * 86_400.0);
    }
    let duration = lower.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    (!duration.is_negative()).then(|| duration.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<f64, InputError> {
        parse_seconds(text, Notation::Point, ShortClock::Ambiguous)
    }

    #[test]
    fn ordinary_spellings_of_one_length_agree() {
        let spellings = "129600|129600.0|1.296e5|36h|2160 min|36:00:00|1-12:00:00|1 day, 12:00:00|\
            1 days 12:00:00.000|1d12h|1 day 12 hours|1.5 days|P1DT12H|PT36H|35H 59M 60S";
        spellings.split('|').for_each(|text| assert_eq!(parse(text), Ok(129_600.0), "{text}"));
    }

    #[test]
    fn a_clock_of_two_parts_is_read_only_in_slurms_output() {
        assert_eq!(parse("12:30").unwrap_err().code, "ambiguous_duration");
        assert_eq!(parse_seconds("12:30.250", Notation::Point, ShortClock::MinutesAndSeconds), Ok(750.25));
    }

    #[test]
    fn what_is_no_length_is_refused() {
        let texts = "-5|-1:00:00|1:xx:00|1:2:3:4|2 months|3h ago|nan days|inf d|1e30|long|:";
        texts.split('|').for_each(|text| assert!(parse(text).is_err(), "{text}"));
    }
}
