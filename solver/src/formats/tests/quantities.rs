use proptest::prelude::*;

use crate::formats::quantity::Notation::{Comma, Point, Strict};
use crate::formats::quantity::Unit::{Count, Mib, Microseconds, Milli, Thousandths};
use crate::formats::quantity::{Rounding, parse};

#[test]
fn amounts_are_exact_and_round_as_asked() {
    for (text, unit, notation, down, up) in [
        ("0.1", Thousandths, Point, 100, 100),
        ("4.35", Thousandths, Point, 4_350, 4_350),
        (".5", Thousandths, Point, 500, 500),
        ("0,5", Thousandths, Point, 500, 500),
        ("0,125", Thousandths, Point, 125, 125),
        ("3.152", Thousandths, Point, 3_152, 3_152),
        ("3,152", Thousandths, Comma, 3_152, 3_152),
        ("500m", Thousandths, Point, 500, 500),
        ("25 %", Thousandths, Point, 250, 250),
        ("0.0001", Thousandths, Point, 0, 1),
        ("1e-400", Thousandths, Strict, 0, 1),
        ("1.000000000000000000000000000000000001", Thousandths, Strict, 1_000, 1_001),
        ("-0", Thousandths, Point, 0, 0),
        ("16Gi", Mib, Point, 16_384, 16_384),
        ("1,5 GiB", Mib, Comma, 1_536, 1_536),
        ("1.125Gi", Mib, Point, 1_152, 1_152),
        ("1025Ki", Mib, Point, 1, 2),
        ("1,048,576", Mib, Point, 1 << 20, 1 << 20),
        ("1.024,0", Mib, Comma, 1_024, 1_024),
        ("16\u{a0}384", Mib, Comma, 16_384, 16_384),
        ("2.62144E+05", Mib, Point, 262_144, 262_144),
        ("6.400E+04", Milli, Point, 64_000, 64_000),
        ("2.0", Count, Point, 2, 2),
        ("250ms", Microseconds, Strict, 250_000, 250_000),
    ] {
        let read = |rounding| parse(text, unit, rounding, notation).unwrap();
        assert_eq!((read(Rounding::Down), read(Rounding::Up)), (down, up), "{text}");
    }
}

#[test]
fn doubtful_amounts_are_refused() {
    for (text, unit, notation, code) in [
        ("16,384", Mib, Point, "ambiguous_number"),
        ("16,384", Mib, Comma, "ambiguous_number"),
        ("16.384", Mib, Point, "ambiguous_number"),
        ("1.024", Thousandths, Comma, "ambiguous_number"),
        ("1,024", Thousandths, Point, "ambiguous_number"),
        ("16G", Mib, Point, "ambiguous_number"),
        ("16GB", Mib, Point, "ambiguous_number"),
        ("16Gi", Thousandths, Point, "invalid_number"),
        ("16B", Mib, Point, "invalid_number"),
        ("-1", Mib, Point, "invalid_number"),
        ("NaN", Mib, Point, "invalid_number"),
        ("1 2", Count, Point, "invalid_number"),
        ("1.2.3", Thousandths, Point, "invalid_number"),
        ("2.5", Count, Point, "invalid_number"),
        ("1e400", Mib, Strict, "limit_exceeded"),
        ("18446744073709551616", Count, Strict, "limit_exceeded"),
    ] {
        assert_eq!(parse(text, unit, Rounding::Up, notation).map_err(|error| error.code), Err(code), "{text}");
    }
}

proptest! {
    #![proptest_config(super::seeded(2_000))]

    #[test]
    fn thousandths_read_back(milli in any::<u32>()) {
        let text = format!("{}.{:03}", milli / 1000, milli % 1000);
        prop_assert_eq!(parse(&text, Thousandths, Rounding::Up, Point), Ok(milli.into()));
    }

    #[test]
    fn rounding_moves_any_text_by_one_at_most(parts in proptest::collection::vec(
        proptest::sample::select(vec!["9", "999999999999", "0", "000", ".", ",", " ", "\u{a0}", "e", "-", "Pi", "Ki", "é"]),
        0..8,
    )) {
        let read = |rounding| parse(&parts.concat(), Mib, rounding, Comma);
        if let Ok(up) = read(Rounding::Up) {
            prop_assert!(up - read(Rounding::Down).unwrap() <= 1);
        }
    }
}
