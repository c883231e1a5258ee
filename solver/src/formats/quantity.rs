//! Decimal numbers with units, read exactly: no floating point is involved.

use std::time::Duration;

use crate::InputError;
use crate::model::quoted;

/// More significant digits than this could overflow the arithmetic.
const MAX_DIGITS: usize = 22;
const MAX_TEXT_BYTES: usize = 100;
const GROUP_SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\''];

/// How to read `1.234` and `1,234`. Every other form says for itself which mark is decimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notation {
    /// A table with decimal points.
    Point,
    /// A table with decimal commas.
    Comma,
    /// JSON or the command line, where a point never groups thousands.
    Strict,
}

impl Notation {
    /// A table has decimal commas if commas stand between digits and cannot be separating or grouping them.
    pub fn of_table(text: &str, separator: u8) -> Self {
        let is_decimal_comma = |(at, _): (usize, &str)| {
            let before = &text[text[..at].trim_end_matches(|c: char| c.is_ascii_digit()).len()..at];
            let after = &text[at + 1..][..text[at + 1..].bytes().take_while(u8::is_ascii_digit).count()];
            !before.is_empty() && !after.is_empty() && (separator == b';' || !could_be_thousands(before, after))
        };
        if separator != b',' && text.match_indices(',').any(is_decimal_comma) { Self::Comma } else { Self::Point }
    }
}

/// What a field counts, and so which suffixes it takes and what the result is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    /// A whole number.
    Count,
    /// Cores or GPUs, to thousandths: `0.5`, `500m`, `50%`.
    Thousandths,
    /// A plain number of thousandths.
    Milli,
    /// Memory, to MiB: `16384`, `16Gi`.
    Mib,
    /// Seconds, to microseconds: `1.5`, `500ms`, `2min`.
    Microseconds,
}

/// Requests round up and capacities down, so that rounding never overcommits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    Up,
    Down,
}

impl Unit {
    /// The fraction that turns a number with this suffix into the result.
    fn scale(self, suffix: &str) -> Option<(u128, u128)> {
        Some(match (self, suffix) {
            (Self::Count | Self::Milli | Self::Mib, "") | (Self::Thousandths | Self::Milli, "m") => (1, 1),
            (Self::Thousandths, "") | (Self::Microseconds, "ms") => (1000, 1),
            (Self::Thousandths, "%") => (10, 1),
            (Self::Microseconds, "" | "s") => (1_000_000, 1),
            (Self::Microseconds, "m" | "min") => (60_000_000, 1),
            (Self::Microseconds, "h") => (3_600_000_000, 1),
            (Self::Mib, _) => match suffix.to_ascii_lowercase().trim_end_matches('b') {
                "ki" => (1, 1 << 10),
                "mi" => (1, 1),
                "gi" => (1 << 10, 1),
                "ti" => (1 << 20, 1),
                "pi" => (1 << 30, 1),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Count | Self::Milli => "write a whole number, such as 2",
            Self::Thousandths => "write a number such as 2, 0.5 or 500m",
            Self::Mib => "write a number of MiB such as 16384, or use Ki, Mi, Gi or Ti",
            Self::Microseconds => "write a number of seconds, such as 20 or 0.5",
        }
    }
}

/// Reads a number of seconds, or one with the suffix `ms`, `s`, `min` or `h`.
pub fn parse_duration(text: &str) -> Result<Duration, InputError> {
    parse(text, Unit::Microseconds, Rounding::Up, Notation::Strict).map(Duration::from_micros)
}

/// Reads an amount that is not negative.
pub(crate) fn parse(text: &str, unit: Unit, rounding: Rounding, notation: Notation) -> Result<u64, InputError> {
    // Most cells are plain whole numbers.
    if let (Ok(whole), Some((multiplier, 1))) = (text.parse::<u32>(), unit.scale("")) {
        return Ok(u64::from(whole) * multiplier as u64);
    }
    let fault = |code, what: &str, remedy: &str| InputError::new(code, format!("{} {what}", quoted(text)), remedy);
    let too_large = || fault("limit_exceeded", "is too large", "check the number and its unit");
    let (number, exponent, suffix) =
        split(text.trim()).ok_or_else(|| fault("invalid_number", "is not a number", unit.remedy()))?;
    let (multiplier, divisor) = unit.scale(suffix).ok_or_else(|| unknown_suffix(text, suffix, unit))?;
    let counts_whole_things = matches!(unit, Unit::Count | Unit::Milli) || (unit == Unit::Mib && multiplier == 1);
    let (digits, power) =
        match decimal(number.trim_start_matches(['+', '-']), notation, counts_whole_things && exponent.is_none()) {
            Ok(decimal) => decimal,
            Err(Unreadable::Malformed) => return Err(fault("invalid_number", "is not a number", unit.remedy())),
            Err(Unreadable::Ambiguous) => {
                let remedy = "write thousands with no separator, and a fraction with more or fewer than three decimals";
                return Err(fault("ambiguous_number", "could be thousands or a fraction", remedy));
            }
        };
    if number.starts_with('-') && digits > 0 {
        return Err(fault("invalid_number", "is negative", "give zero or more"));
    }
    let (quotient, exact) =
        scaled(digits * multiplier, power + exponent.unwrap_or(0), divisor).ok_or_else(too_large)?;
    if !exact && unit == Unit::Count {
        return Err(fault("invalid_number", "is not a whole number", unit.remedy()));
    }
    u64::try_from(quotient + u128::from(!exact && rounding == Rounding::Up)).map_err(|_| too_large())
}

fn unknown_suffix(text: &str, suffix: &str, unit: Unit) -> InputError {
    let prefix = suffix.to_ascii_uppercase();
    let prefix = prefix.trim_end_matches('B');
    if unit == Unit::Mib && ["K", "M", "G", "T", "P"].contains(&prefix) {
        // Kubernetes reads `G` as 10^9 bytes and Slurm as 2^30.
        let cause = format!("{} could count in powers of 1000 or of 1024", quoted(text));
        return InputError::new("ambiguous_number", cause, format!("write {prefix}i for powers of 1024, or give MiB"));
    }
    InputError::new(
        "invalid_number",
        format!("{} has a unit that this field does not take", quoted(text)),
        unit.remedy(),
    )
}

/// The signed digits with their marks, the exponent and the suffix.
fn split(text: &str) -> Option<(&str, Option<i64>, &str)> {
    let sign = usize::from(text.starts_with(['+', '-']));
    let in_number = |c: char| c.is_ascii_digit() || c == '.' || c == ',' || GROUP_SPACES.contains(&c);
    let (number, rest) = text.split_at(text.len() - text[sign..].trim_start_matches(in_number).len());
    if text.len() > MAX_TEXT_BYTES || !number.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let exponent = rest.strip_prefix(['e', 'E']).and_then(|rest| {
        let suffix = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '+' || c == '-');
        Some((rest[..rest.len() - suffix.len()].parse::<i32>().ok()?, suffix.trim_start()))
    });
    let suffix = exponent.map_or(rest, |(_, suffix)| suffix);
    let is_word = suffix.chars().all(|c| c.is_alphabetic() || c == '%');
    is_word.then(|| (number.trim_end(), exponent.map(|(exponent, _)| exponent.into()), suffix))
}

enum Unreadable {
    Malformed,
    Ambiguous,
}

/// The number as digits times a power of ten.
fn decimal(number: &str, notation: Notation, whole_expected: bool) -> Result<(u128, i64), Unreadable> {
    let (whole, fraction) =
        match number.rfind(['.', ',']).map(|at| (&number[..at], &number[at..=at], &number[at + 1..])) {
            Some((whole, mark, fraction)) if !whole.contains(mark) => {
                let settled = match notation {
                    Notation::Point => mark == "." && !whole_expected,
                    Notation::Comma => mark == "," && !whole_expected,
                    Notation::Strict => mark == ".",
                };
                if !settled && could_be_thousands(whole, fraction) {
                    return Err(Unreadable::Ambiguous);
                }
                (whole, fraction)
            }
            _ => (number, ""),
        };
    if !is_digits(fraction) || !(is_digits(whole) || is_grouped(whole)) {
        return Err(Unreadable::Malformed);
    }
    let (mut digits, mut power, mut dropped) = (0u128, -(fraction.len() as i64), false);
    for digit in whole.bytes().filter(u8::is_ascii_digit).chain(fraction.bytes()) {
        if digits < 10u128.pow(MAX_DIGITS as u32 - 1) {
            digits = digits * 10 + u128::from(digit - b'0');
        } else {
            power += 1;
            dropped |= digit != b'0';
        }
    }
    // A last digit stands in for those dropped, so that the number still rounds the right way.
    Ok(if dropped { (digits * 10 + 1, power - 1) } else { (digits, power) })
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn could_be_thousands(first: &str, next: &str) -> bool {
    (1..=3).contains(&first.len()) && !first.starts_with('0') && next.len() == 3 && is_digits(first) && is_digits(next)
}

/// Whether this is digits in threes, with one kind of mark between them.
fn is_grouped(whole: &str) -> bool {
    whole.chars().find(|c| !c.is_ascii_digit()).is_some_and(|mark| {
        let mut groups = whole.split(mark);
        let first = groups.next().unwrap_or_default();
        groups.all(|group| could_be_thousands(first, group))
    })
}

/// `value x 10^power / divisor` rounded down, and whether that is exact. `None` on overflow.
fn scaled(value: u128, power: i64, divisor: u128) -> Option<(u128, bool)> {
    if value == 0 || (power == 0 && divisor == 1) {
        return Some((value, true));
    }
    let ten_power = u32::try_from(power.unsigned_abs()).ok().and_then(|power| 10u128.checked_pow(power));
    let (value, divisor) = if power >= 0 {
        (value.checked_mul(ten_power?)?, divisor)
    } else {
        (value, ten_power.and_then(|ten_power| ten_power.checked_mul(divisor)).unwrap_or(u128::MAX))
    };
    Some((value / divisor, value % divisor == 0))
}
