//! Dates and times as people and programs write them, to seconds since 1970. With no zone they are UTC.

use std::str::FromStr;

use jiff::civil::{Date, Time};

use super::quantity::{self, Notation, Rounding, Unit};
use crate::InputError;
use crate::base::text::by_name;
use crate::model::quoted;
use crate::predict::MAX_SECONDS;

/// The code of the error for a date such as `01/02/2024`.
pub(super) const AMBIGUOUS_DATE: &str = "ambiguous_date";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// How to read a date such as `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// 1 February; `dmy`.
    DayFirst,
    /// 2 January; `mdy`.
    MonthFirst,
}

impl DateOrder {
    const ALL: [Self; 2] = [Self::DayFirst, Self::MonthFirst];

    /// The only order in which `text` is a date, if there is just one.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        match Self::ALL.map(|order| parse_time(text, Notation::Strict, Some(order)).is_ok()) {
            [true, false] => Some(Self::DayFirst),
            [false, true] => Some(Self::MonthFirst),
            _ => None,
        }
    }
}

impl FromStr for DateOrder {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        by_name("date order", text, &Self::ALL, |order| if order == Self::DayFirst { "dmy" } else { "mdy" })
    }
}

/// Reads decimal seconds, or a date with an optional time and zone.
pub(super) fn parse_time(text: &str, notation: Notation, order: Option<DateOrder>) -> Result<f64, InputError> {
    let fault = |code, what: &str, remedy: &str| InputError::new(code, format!("{} {what}", quoted(text)), remedy);
    let invalid = |what| {
        fault(
            "invalid_date",
            what,
            "write it like 2024-03-31 14:05:00, with UTC or an offset such as +02:00, or give seconds",
        )
    };
    let lower = text.to_ascii_lowercase();
    let Some(parts) = Parts::split(&lower) else {
        return match quantity::parse(text, Unit::Microseconds, Rounding::Up, notation).map(|micros| micros as f64 / 1e6)
        {
            Ok(seconds) if seconds <= MAX_SECONDS => Ok(seconds),
            Ok(_) => Err(fault("out_of_range", "is too far in the future", "give seconds, not milliseconds")),
            Err(error) if error.code == "invalid_number" => Err(invalid("is not a date or a number of seconds")),
            Err(error) => Err(error),
        };
    };
    let date = match (order, DateOrder::ALL.map(|order| parts.date(order))) {
        (None, [Some(one), Some(other)]) if one != other => {
            let what = format!("is ambiguous: the day and month could make {one} or {other}");
            return Err(fault(AMBIGUOUS_DATE, &what, "state the date order, dmy or mdy, or write the year first"));
        }
        (None, [one, other]) => one.or(other).ok_or_else(|| invalid("is not a date"))?,
        (Some(order), _) => {
            parts.date(order).ok_or_else(|| invalid("is not a date in this file's order of day and month"))?
        }
    };
    let since_1970 = date.to_datetime(parts.time).duration_since(Date::constant(1970, 1, 1).at(0, 0, 0, 0));
    Ok(since_1970.as_secs_f64() - f64::from(parts.offset_s))
}

/// The pieces of a date and time.
struct Parts<'a> {
    numbers: Vec<&'a str>,
    named_month: Option<i8>,
    time: Time,
    offset_s: i32,
}

impl<'a> Parts<'a> {
    /// `None` for anything that is not laid out like a date.
    fn split(text: &'a str) -> Option<Self> {
        let (before, clock, after) = around_clock(text);
        let mut parts = Self { numbers: Vec::new(), named_month: None, time: Time::MIN, offset_s: 0 };
        let before =
            before.strip_suffix('t').filter(|date| date.ends_with(|c: char| c.is_ascii_digit())).unwrap_or(before);
        for word in before.split(|c: char| c.is_whitespace() || "-/.,_".contains(c)).filter(|word| !word.is_empty()) {
            parts.add_date_word(word)?;
        }
        let mut afternoon = None;
        for word in after.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty()) {
            match word {
                "am" | "a.m." | "pm" | "p.m." => afternoon = Some(word.starts_with('p')),
                // `date` puts the year last.
                year if year.len() == 4 && is_digits(year) => parts.numbers.push(year),
                // A name may follow an offset, as in `+0000 UTC`.
                "utc" | "gmt" | "z" => {}
                zone => parts.offset_s = offset_s(zone)?,
            }
        }
        if !clock.is_empty() {
            parts.time = time(clock, afternoon)?;
        }
        let is_grouped_number = clock.is_empty() && parts.numbers.last().is_some_and(|last| last.len() == 3);
        let pieces = parts.numbers.len() + usize::from(parts.named_month.is_some());
        (pieces == 3 && !is_grouped_number && parts.numbers.iter().all(|number| number.len() != 3)).then_some(parts)
    }

    fn add_date_word(&mut self, word: &'a str) -> Option<()> {
        let names = |name: &&str| word.len() >= 3 && name.starts_with(word);
        let number = ["st", "nd", "rd", "th"].iter().find_map(|suffix| word.strip_suffix(suffix)).unwrap_or(word);
        if is_digits(number) {
            self.numbers.push(number);
        } else if let Some(month) = MONTHS.iter().position(names) {
            self.named_month.replace(month as i8 + 1).is_none().then_some(())?;
        } else if !WEEKDAYS.iter().any(names) && word != "at" {
            return None;
        }
        Some(())
    }

    fn date(&self, order: DateOrder) -> Option<Date> {
        let (year, month, day) = match (&self.numbers[..], self.named_month) {
            (&[year, day], Some(month)) if year.len() == 4 => (year, month, day),
            (&[day, year], Some(month)) => (year, month, day),
            (&[year, month, day], None) if year.len() == 4 => (year, month.parse().ok()?, day),
            (&[day, month, year], None) if order == DateOrder::DayFirst => (year, month.parse().ok()?, day),
            (&[month, day, year], None) => (year, month.parse().ok()?, day),
            _ => return None,
        };
        let century = match year.len() {
            2 if year >= "70" => 1900,
            2 => 2000,
            4 if ("1900".."5000").contains(&year) => 0,
            _ => return None,
        };
        Date::new(century + year.parse::<i16>().ok()?, month, day.parse().ok()?).ok()
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What comes before the time of day, the time itself, and what follows.
fn around_clock(text: &str) -> (&str, &str, &str) {
    let Some(colon) = text.find(':') else { return (text, "", "") };
    let start = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let length = text[start..].find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len() - start);
    (&text[..start], text[start..start + length].trim_end_matches(','), &text[start + length..])
}

fn time(clock: &str, afternoon: Option<bool>) -> Option<Time> {
    let (hour, rest) = clock.split_once(':')?;
    let hour = match (hour.parse::<u8>().ok()?, afternoon) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(afternoon)) => hour % 12 + 12 * u8::from(afternoon),
        _ => return None,
    };
    format!("{hour:02}:{rest}").parse().ok()
}

/// `+02:00`, `-0500` or `UTC+2`. Names such as CST are refused: they stand for several zones.
fn offset_s(zone: &str) -> Option<i32> {
    let zone = zone.split('[').next()?.trim_start_matches("utc").trim_start_matches("gmt");
    let (sign, digits) =
        zone.strip_prefix('+').map(|rest| (1, rest)).or_else(|| Some((-1, zone.strip_prefix('-')?)))?;
    let digits = Some(digits.replace(':', "")).filter(|digits| is_digits(digits) && digits.len() <= 4)?;
    let number: i32 = digits.parse().ok()?;
    let (hours, minutes) = if digits.len() > 2 { (number / 100, number % 100) } else { (number, 0) };
    (hours < 24 && minutes < 60).then_some(sign * (hours * 3_600 + minutes * 60))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARCH_31: f64 = 1_711_843_200.0;

    fn parse(text: &str) -> Result<f64, InputError> {
        parse_time(text, Notation::Point, None)
    }

    #[test]
    fn ordinary_spellings_of_one_moment_agree() {
        let spellings = "1711893900|1,711,893,900|2024-03-31T14:05:00|2024-03-31 14:05|2024-03-31T14:05:00.000Z|\
            2024-03-31T16:05:00+02:00|2024-03-31 09:05:00 -0500|2024-03-31 14:05:00 UTC|2024/03/31 14:05:00|\
            2024-03-31T16:05:00+02:00[Europe/Paris]|2024-03-31 14:05:00 +0000 UTC|31/03/2024 14:05|31.3.24 14:05|\
            3/31/2024 2:05 PM|3/31/2024, 2:05:00\u{202f}pm|31-Mar-2024 14:05|March 31st, 2024 at 2:05pm|\
            Sun, 31 Mar 2024 14:05:00 GMT|Sun Mar 31 14:05:00 UTC 2024|2024-03-31 19:35 UTC+5:30";
        for text in spellings.split('|') {
            assert_eq!(parse(text), Ok(MARCH_31 + 14.0 * 3_600.0 + 300.0), "{text}");
        }
        assert_eq!(parse("2024-03-31"), Ok(MARCH_31));
        assert_eq!(parse("3/31/2024 12:00:00.5 AM"), Ok(MARCH_31 + 0.5));
        assert_eq!(parse("12.5"), Ok(12.5));
    }

    #[test]
    fn an_ambiguous_day_and_month_is_an_error_that_says_so() {
        let error = parse("01/02/2024 10:00").unwrap_err();
        assert!(error.cause.contains("ambiguous") && error.cause.contains("2024-02-01 or 2024-01-02"), "{error}");
        assert_eq!(parse_time("01/04/2024", Notation::Point, Some(DateOrder::DayFirst)), Ok(MARCH_31 + 86_400.0));
        assert_eq!(parse("04/04/2024"), Ok(MARCH_31 + 4.0 * 86_400.0));
    }

    #[test]
    fn what_is_no_moment_is_refused() {
        let texts = "2024-02-30|2024-03-31 25:00|2024-03-31 14:05 CST|13/13/2024|14:05|soon|-5|1711893900000|\
            2024-03-31 13:05 PM|é:é|2024-03|Mar Apr 2024|9999-01-01";
        texts.split('|').for_each(|text| assert!(parse(text).is_err(), "{text}"));
    }
}
