//! Slurm's output as records of keys and values.

use super::tables::{Layout, Table};
use crate::base::time::milliseconds;
use crate::formats::date::parse_time;
use crate::formats::duration::{ShortClock, parse_seconds};
use crate::formats::quantity::Notation;
use crate::formats::source::Source;
use crate::formats::time::means_no_value;
use crate::model::quoted;
use crate::{Error, InputError, Result};

const OPENERS: [(&str, Kind); 6] = [
    ("NodeName=", Kind::Node),
    ("PartitionName=", Kind::Partition),
    ("ReservationName=", Kind::Reservation),
    ("JobId=", Kind::Job),
    ("SwitchName=", Kind::Switch),
    ("BlockName=", Kind::Block),
];
/// Lines that hold a user's text, in which anything may look like a field.
const FREE_TEXT: [&str; 12] = [
    "Comment=",
    "AdminComment=",
    "SystemComment=",
    "Command=",
    "SubmitLine=",
    "WorkDir=",
    "StdErr=",
    "StdIn=",
    "StdOut=",
    "Extra=",
    "Reason=",
    "OS=",
];
/// `squeue` can put a cluster's name or the date before its header, and a copy from a terminal the command.
const LINES_BEFORE_FIRST: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Node,
    Partition,
    Reservation,
    Job,
    Switch,
    Block,
}

/// `None` if the text is not Slurm's.
pub(in crate::formats) fn layout(text: &str) -> Option<Layout> {
    let of_line = |line: &str| {
        let is_present = opener(line.trim_start()).is_some() || is_empty_list(line);
        if is_present { Some(Layout::Present) } else { Table::with_header(line).map(|table| table.layout) }
    };
    text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(LINES_BEFORE_FIRST).find_map(of_line)
}

fn opener(line: &str) -> Option<Kind> {
    OPENERS.iter().find(|(start, _)| line.starts_with(start)).map(|&(_, kind)| kind)
}

fn is_empty_list(line: &str) -> bool {
    line.trim_start().starts_with("No ") && line.trim_end().ends_with(" in the system")
}

/// A node, a partition, a reservation, a job, a switch or a block, with the keys that `scontrol` uses.
pub(super) struct Record<'a> {
    pub kind: Kind,
    /// In order. A job's details repeat their keys for each group of nodes.
    pub fields: Vec<(&'a str, &'a str)>,
    /// Why a table's row has no fields.
    fault: Option<InputError>,
    source: &'a Source,
    offset: usize,
}

/// Visits each record. The outputs of several commands may follow each other in one file.
pub(super) fn for_each(source: &Source, mut visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
    let (mut open, mut table): (Option<Record>, Option<Table>) = (None, None);
    let mut has_gap = false;
    for line in source.text.lines().flat_map(|line| line.split('\r')) {
        if line.trim().is_empty() || is_empty_list(line) {
            has_gap = true;
            continue;
        }
        let offset = line.as_ptr().addr() - source.text.as_ptr().addr();
        let record = |kind, fields| Record { kind, fields, fault: None, source, offset };
        // Within a record, an indented line can begin as a record of another kind does.
        let follows_gap = std::mem::replace(&mut has_gap, false);
        let opens = |kind: &Kind| follows_gap || open.as_ref().is_none_or(|open| open.kind == *kind);
        if let Some(kind) = opener(line).or_else(|| opener(line.trim_start()).filter(opens)) {
            open.replace(record(kind, fields(line))).as_ref().map_or(Ok(()), &mut visit)?;
            table = None;
        } else if let Some(record) = open.as_mut().filter(|_| line.starts_with([' ', '\t']) && !line.contains("JOBID "))
        {
            record.fields.extend(fields(line));
        } else if let Some(header) = Table::with_header(line) {
            open.take().as_ref().map_or(Ok(()), &mut visit)?;
            header.check().map_err(|error| source.error_at(offset, None, error))?;
            table = Some(header);
        } else if let Some(table) = &table {
            let (fields, fault) =
                table.row(line).map_or_else(|error| (Vec::new(), Some(error)), |fields| (fields, None));
            visit(&Record { fault, ..record(Kind::Job, fields) })?;
        }
    }
    open.as_ref().map_or(Ok(()), visit)
}

fn fields(line: &str) -> Vec<(&str, &str)> {
    let line = line.trim_start();
    if FREE_TEXT.iter().any(|start| line.starts_with(start)) {
        return Vec::new();
    }
    // A job's name runs to the end of its line, or under `--oneliner` to the next field.
    let (before, after) = match line.split_once(" JobName=").filter(|_| line.starts_with("JobId=")) {
        Some((before, name)) => {
            (before, name.find(" UserId=").filter(|_| name.contains(" JobState=")).map_or("", |at| &name[at..]))
        }
        None => (line, ""),
    };
    before.split_whitespace().chain(after.split_whitespace()).filter_map(|word| word.split_once('=')).collect()
}

impl<'a> Record<'a> {
    pub fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), |error| Err(self.source.error_at(self.offset, None, error)))
    }

    /// The value of its first field, or else its line.
    pub fn name(&self) -> String {
        let id = self.text("JobId").or_else(|| self.text(self.fields.first()?.0));
        id.map_or_else(|| format!("line {}", self.source.line_of(self.offset)), str::to_owned)
    }

    pub fn has(&self, key: &str) -> bool {
        self.fields.iter().any(|field| field.0 == key)
    }

    /// The first value of a key, unless it is a word that stands for none.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        let value = self.fields.iter().find(|field| field.0 == key)?.1;
        Some(value).filter(|value| !["", "(null)", "N/A", "None assigned"].contains(value))
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.text(key).iter().flat_map(|text| text.split(',')).map(str::to_owned).collect()
    }

    pub fn parse<T>(&self, key: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<Option<T>> {
        self.text(key).map(|text| parse(text).ok_or_else(|| self.unreadable(key, text))).transpose()
    }

    pub fn required<T>(&self, key: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.parse(key, parse)?.ok_or_else(|| {
            let remedy = "give Slurm's output unchanged, and check that it is not cut short";
            self.error(key, InputError::new("missing_value", format!("{key} is missing"), remedy))
        })
    }

    pub fn time_ms(&self, key: &str) -> Result<Option<i64>> {
        self.timing(key, |text| parse_time(text, Notation::Strict, None))
    }

    pub fn duration_ms(&self, key: &str) -> Result<Option<i64>> {
        self.timing(key, |text| parse_seconds(text, Notation::Strict, ShortClock::MinutesAndSeconds))
    }

    fn timing(&self, key: &str, seconds: impl FnOnce(&str) -> Result<f64, InputError>) -> Result<Option<i64>> {
        let text = self.text(key).filter(|text| !means_no_value(text) && *text != "NOT_SET");
        let with_remedy = |error| InputError { remedy: "run the command with SLURM_TIME_FORMAT unset".into(), ..error };
        text.map(|text| seconds(text).map(milliseconds).map_err(|error| self.error(key, with_remedy(error))))
            .transpose()
    }

    pub fn unreadable(&self, key: &str, text: &str) -> Error {
        let cause = format!("{} is not a value that Slurm writes, or is too large", quoted(text));
        self.error(
            key,
            InputError::new("invalid_value", cause, "give Slurm's output unchanged, with no column cut short"),
        )
    }

    /// An error on the record's first line.
    pub fn error(&self, key: &str, error: InputError) -> Error {
        self.source.error_at(self.offset, Some(key.to_owned()), error)
    }
}
