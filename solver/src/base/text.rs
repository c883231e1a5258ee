//! Text for users, and from them.

use crate::{InputError, Result};

/// The line with its control characters written as escapes, so that no terminal obeys a name.
pub fn printable(line: &str) -> String {
    let mut printable = String::with_capacity(line.len());
    for character in line.chars() {
        if character.is_control() {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// Thousandths as a short decimal.
pub(crate) fn decimal(milli: impl Into<u64>) -> String {
    let milli = milli.into();
    format!("{}.{:03}", milli / 1000, milli % 1000).trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The choice that `text` names, whatever its case, with `_` for `-` too.
pub(crate) fn by_name<T: Copy>(
    what: &str,
    text: &str,
    all: &[T],
    name: fn(T) -> &'static str,
) -> Result<T, InputError> {
    let wanted = text.trim().to_ascii_lowercase().replace('_', "-");
    all.iter().copied().find(|&choice| name(choice) == wanted).ok_or_else(|| {
        let names: Vec<&str> = all.iter().map(|&choice| name(choice)).collect();
        InputError::new(
            "invalid_option",
            format!("there is no {what} {text:?}"),
            format!("use one of {}", names.join(", ")),
        )
    })
}
