//! The cells and rows of CSV output. No name in them can run as a formula.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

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

/// Keeps an I/O error's kind, so that a closed pipe can be told from a fault.
pub(super) fn write_row(csv: &mut csv::Writer<impl Write>, cells: &[&str]) -> io::Result<()> {
    csv.write_record(cells).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

/// Overwrites `cell`, which spares an allocation for each row.
pub(super) fn indices_cell<'a>(cell: &'a mut String, gpu_indices: &[u32]) -> &'a str {
    cell.clear();
    for index in gpu_indices {
        let _ = write!(cell, "{}{index}", if cell.is_empty() { "" } else { "|" });
    }
    cell
}
