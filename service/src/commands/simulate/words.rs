//! Numbers for people.

/// Each unit of time, from the largest, with its seconds.
pub const UNITS: [(&str, f64); 4] = [("d", 86_400.0), ("h", 3_600.0), ("min", 60.0), ("s", 1.0)];

/// A whole number with commas between its thousands.
pub fn grouped(number: f64) -> String {
    let digits = format!("{number:.0}");
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// As in `1 node` and `1,200 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as f64), if count == 1 { "" } else { "s" })
}

/// The largest unit of which this time is at least two.
pub fn unit_for(seconds: f64) -> (&'static str, f64) {
    UNITS.into_iter().find(|(_, unit_s)| seconds >= 2.0 * unit_s).unwrap_or(("s", 1.0))
}

/// As in `45 s` and `3.2 h`.
pub fn duration(seconds: f64) -> String {
    let (unit, unit_s) = unit_for(seconds);
    let amount = seconds / unit_s;
    if amount >= 100.0 {
        return format!("{} {unit}", grouped(amount));
    }
    format!("{} {unit}", format!("{amount:.1}").trim_end_matches(".0"))
}
