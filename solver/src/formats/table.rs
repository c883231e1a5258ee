//! Tables as people save them: any common separator, a title above the header, blank rows, stray spaces.

use csv::{ReaderBuilder, StringRecord};

use super::quantity::Notation;
use super::source::Source;
use crate::model::quoted;
use crate::{Error, InputError, Result};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down the header may stand.
const MAX_HEADER_LINE: usize = 100;
const MAX_HEADER_BYTES: usize = 1 << 16;
const MAX_ROW_BYTES: usize = 4 << 20;
const MAX_COLUMNS_IN_WARNING: usize = 10;

/// A table whose header has been found. Rows are read one at a time.
pub(crate) struct Table<'a> {
    source: &'a Source,
    titles: Vec<String>,
    header_offset: usize,
    separator: u8,
    notation: Notation,
    /// Which columns the caller has asked for.
    claimed: Vec<bool>,
}

/// One row that is not blank.
pub(crate) struct Row<'a> {
    table: &'a Table<'a>,
    cells: &'a StringRecord,
    /// Where the row starts in the text.
    pub offset: usize,
}

impl<'a> Table<'a> {
    /// Takes for the header the line that holds the most of the `known` column names.
    ///
    /// Names match whatever their case, spaces and punctuation: `Memory (MiB)` is `memory_mib`.
    pub fn open(source: &'a Source, known: &[&str]) -> Result<Self> {
        let Some((header_offset, separator, titles)) = find_header(&source.text, known) else {
            let cause = if source.text.trim().is_empty() { "the file is empty" } else { "the file has no header row" };
            let remedy =
                format!("start it with a row of column names, such as {}", known[..known.len().min(4)].join(","));
            return Err(source.error_at(0, None, InputError::new("missing_header", cause, remedy)));
        };
        let notation = Notation::of_table(&source.text[header_offset..], separator);
        Ok(Self { source, claimed: vec![false; titles.len()], titles, header_offset, separator, notation })
    }

    /// The position of the column that goes by the earliest of these names. Two columns of that name are an error.
    pub fn column(&mut self, names: &[&str]) -> Result<Option<usize>> {
        for name in names {
            let wanted = key(name);
            let mut matches = (0..self.titles.len()).filter(|&column| key(&self.titles[column]) == wanted);
            let Some(column) = matches.next() else { continue };
            if let Some(second) = matches.next() {
                let error = InputError::new("duplicate_column", format!("two columns are named {name}"), "remove one");
                return Err(self.source.error_at(self.header_offset, Some(self.title(second)), error));
            }
            self.claimed[column] = true;
            return Ok(Some(column));
        }
        Ok(None)
    }

    /// The error for a column that the table must have.
    pub fn missing_column(&self, name: &str) -> Error {
        let cause = format!("the header has no column {name}");
        let remedy = match self.unclaimed_titles() {
            Some(titles) => format!("add it, or rename one of the unknown columns: {titles}"),
            None => "add it".into(),
        };
        self.source.error_at(self.header_offset, Some(name.into()), InputError::new("missing_column", cause, remedy))
    }

    /// Keeps these columns out of the warnings, for a reader that knows them and has no use for them.
    pub fn ignore(&mut self, names: &[&str]) {
        for (title, claimed) in self.titles.iter().zip(&mut self.claimed) {
            *claimed |= names.iter().any(|name| key(name) == key(title));
        }
    }

    /// Warnings about the encoding, and about columns that nobody has asked for.
    pub fn warnings(&self) -> Vec<String> {
        let unknown =
            self.unclaimed_titles().map(|titles| self.source.warning(&format!("unknown columns ignored: {titles}")));
        self.source.encoding_warning().into_iter().chain(unknown).collect()
    }

    /// Calls `visit` for each row below the header, and stops at the first error.
    pub fn for_each_row(&self, mut visit: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        let body = &self.source.text[self.header_offset..];
        let mut reader = reader(body, self.separator);
        let mut cells = StringRecord::new();
        loop {
            let start = reader.position().byte() as usize;
            let found = reader.read_record(&mut cells).map_err(|error| {
                let error = InputError::new("malformed_csv", error.to_string(), "save the file as CSV again");
                self.source.error_at(self.header_offset + start, None, error)
            })?;
            if !found {
                return Ok(());
            }
            let end = reader.position().byte() as usize;
            let text = body[start..end].trim_start_matches(['\r', '\n']);
            if start > 0 && !is_filler(&cells) {
                let row = Row { table: self, cells: &cells, offset: self.header_offset + end - text.len() };
                row.check_shape(text)?;
                visit(&row)?;
            }
        }
    }

    /// A column's name as the file spells it, or else its number.
    pub fn title(&self, column: usize) -> String {
        self.titles.get(column).filter(|title| !title.is_empty()).cloned().unwrap_or_else(|| (column + 1).to_string())
    }

    fn unclaimed_titles(&self) -> Option<String> {
        let unclaimed =
            self.titles.iter().zip(&self.claimed).filter(|(title, claimed)| !**claimed && !title.is_empty());
        let titles: Vec<String> = unclaimed.take(MAX_COLUMNS_IN_WARNING).map(|(title, _)| quoted(title)).collect();
        (!titles.is_empty()).then(|| titles.join(", "))
    }
}

impl Row<'_> {
    /// A cell without the spaces around it; `None` when it is empty or the table lacks the column.
    pub fn cell(&self, column: Option<usize>) -> Option<&str> {
        self.verbatim(column?).map(tidy).filter(|cell| !cell.is_empty())
    }

    /// A cell with its spaces; `None` when the row ends before it.
    pub fn verbatim(&self, column: usize) -> Option<&str> {
        self.cells.get(column)
    }

    /// How the table writes its numbers.
    pub fn notation(&self) -> Notation {
        self.table.notation
    }

    /// The error with this row's file and line, and the column's name.
    pub fn error(&self, column: Option<usize>, error: InputError) -> Error {
        self.table.source.error_at(self.offset, column.map(|column| self.table.title(column)), error)
    }

    fn check_shape(&self, text: &str) -> Result<()> {
        let malformed =
            |column, cause: String, remedy| Err(self.error(column, InputError::new("malformed_csv", cause, remedy)));
        // The parser reads an open quote to the next one, which would swallow the rows between.
        if self.cells.as_slice().contains(['\n', '\r']) && text.matches('"').count() % 2 == 1 {
            let column = self.cells.iter().position(|cell| cell.contains(['\n', '\r']));
            return malformed(column, "a quote is never closed".into(), "close it or remove it");
        }
        if text.len() > MAX_ROW_BYTES {
            return malformed(None, format!("the row is longer than {} MiB", MAX_ROW_BYTES >> 20), "check its quotes");
        }
        let width = self.table.titles.len();
        match (width..self.cells.len()).find(|&column| self.cell(Some(column)).is_some()) {
            Some(column) => malformed(
                Some(column),
                format!("the row has {} values and the header has {width}", self.cells.len()),
                "put quotes around any value that contains the separator",
            ),
            None => Ok(()),
        }
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The header's offset, separator and titles. Excel's `sep=` line needs no reading: the header shows the separator.
fn find_header(text: &str, known: &[&str]) -> Option<(usize, u8, Vec<String>)> {
    let known: Vec<String> = known.iter().map(|name| key(name)).collect();
    let mut best = None;
    let mut best_score = 0;
    let mut offset = 0;
    for line in text.split_inclusive(['\n', '\r']).take(2 * MAX_HEADER_LINE) {
        // A parser is slow to build, so only a line that may win gets one.
        let letters = if line.len() > MAX_HEADER_BYTES { String::new() } else { key(line) };
        let most_score = known.iter().filter(|name| letters.contains(name.as_str())).count();
        for separator in SEPARATORS {
            if most_score <= best_score || (separator != b',' && !line.contains(char::from(separator))) {
                continue;
            }
            let Some(Ok(cells)) = reader(line, separator).records().next() else { continue };
            let keys: Vec<String> = cells.iter().map(key).collect();
            let score = known.iter().filter(|name| keys.contains(name)).count();
            if score > best_score {
                best_score = score;
                let mut titles: Vec<String> = cells.iter().map(|cell| tidy(cell).to_owned()).collect();
                titles.truncate(titles.iter().rposition(|title| !title.is_empty()).map_or(0, |last| last + 1));
                best = Some((offset, separator, titles));
            }
        }
        offset += line.len();
    }
    best
}

/// A column name reduced to its letters and digits.
pub(super) fn key(title: &str) -> String {
    title.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Drops spaces, and the quotes that the parser keeps when a space precedes them.
fn tidy(cell: &str) -> &str {
    let trimmed = cell.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{200b}' || c == '\u{feff}');
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| cell.starts_with(' ')).unwrap_or(trimmed)
}

/// A blank row, a comment that fills one cell, or the fence that closes a pasted code block.
fn is_filler(cells: &StringRecord) -> bool {
    let first = tidy(cells.get(0).unwrap_or_default());
    (first.is_empty() || first == "```" || first.starts_with("# "))
        && cells.iter().skip(1).all(|cell| tidy(cell).is_empty())
}
