//! Kubernetes' quantities, in which `G` is 10^9, `m` a thousandth, and `E` either 10^18 or an exponent.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::limits::MAX_RESOURCE_AMOUNT;
use crate::model::quoted;

const MILLI_BYTES_PER_MIB: u64 = 1000 << 20;
/// Further digits could overflow the arithmetic, and only decide the rounding.
const MAX_DIGITS: u128 = 10u128.pow(19);

/// An amount in thousandths, rounded up. One that is too large stays at the largest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    pub milli: u64,
}

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('+').unwrap_or(text);
        let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &text[..text.len() - suffix.len()];
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return None;
        }
        let (twos, tens) = scale(suffix)?;
        let (mut digits, mut power, mut dropped) = (0, tens + 3 - fraction.len() as i64, false);
        for digit in whole.bytes().chain(fraction.bytes()) {
            if digits < MAX_DIGITS {
                digits = digits * 10 + u128::from(digit - b'0');
            } else {
                power += 1;
                dropped |= digit != b'0';
            }
        }
        let value = (digits + u128::from(dropped)) << twos;
        let factor = 10u128.saturating_pow(power.unsigned_abs().min(u32::MAX.into()) as u32);
        let milli = if power < 0 { value.div_ceil(factor) } else { value.saturating_mul(factor) };
        Some(Self { milli: u64::try_from(milli).unwrap_or(u64::MAX) })
    }

    /// Whole units, rounded up, and no more than `most`.
    pub fn units(self, most: u32) -> u32 {
        at_most(self.milli.div_ceil(1000), most)
    }

    /// The same for another countable resource.
    pub fn count(self) -> u64 {
        self.milli.div_ceil(1000).min(MAX_RESOURCE_AMOUNT)
    }

    pub fn mib_up(self, most: u32) -> u32 {
        at_most(self.milli.div_ceil(MILLI_BYTES_PER_MIB), most)
    }

    pub fn mib_down(self, most: u32) -> u32 {
        at_most(self.milli / MILLI_BYTES_PER_MIB, most)
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self { milli: self.milli.saturating_add(other.milli) }
    }
}

pub(super) fn at_most(amount: u64, most: u32) -> u32 {
    amount.min(most.into()) as u32
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i64)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    (position(&BINARY).map(|step| (10 * step as u32, 0)))
        .or_else(|| position(&DECIMAL).map(|step| (0, 3 * step as i64 - 9)))
        .or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into())))
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 2, 500m or 16Gi")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Quantity, E> {
        Quantity::parse(text)
            .ok_or_else(|| E::custom(format!("{} is not a quantity such as 2, 500m or 16Gi", quoted(text))))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Quantity, E> {
        Ok(Quantity { milli: number.saturating_mul(1000) })
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

/// Amounts by the name of their resource.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Resources(#[serde(deserialize_with = "or_default")] BTreeMap<String, Quantity>);

impl Resources {
    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.0.get(name).copied()
    }

    pub(super) fn set(&mut self, name: &str, amount: Quantity) {
        self.0.insert(name.into(), amount);
    }

    /// The resources of which there is more than nothing.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, amount)| amount.milli > 0).map(|(name, _)| name.as_str())
    }
}

/// Go writes an empty list or map as `null`.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}
