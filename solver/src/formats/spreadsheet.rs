//! Keeps a spreadsheet from running a name as a formula.

use std::borrow::Cow;

/// The text, behind an apostrophe if it could start a formula or would not read back the same.
pub(crate) fn as_text(text: &str) -> Cow<'_, str> {
    let is_invisible = |c: char| c.is_whitespace() || c.is_control() || c == '\u{200b}' || c == '\u{feff}';
    let starts_formula = text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if starts_formula || text.starts_with('\'') || text.starts_with(is_invisible) || text.ends_with(is_invisible) {
        Cow::Owned(format!("'{text}"))
    } else {
        Cow::Borrowed(text)
    }
}
