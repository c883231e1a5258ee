//! Reading an answer back, for the checker.

use std::path::Path;

use super::answer::{NEVER, NOT_NOW};
use super::field::{Field, Schema};
use super::files::Loaded;
use super::json::Json;
use super::record::{Record, for_each_object, for_each_record, parse_flag};
use super::source::Source;
use crate::Result;
use crate::check::AnswerRow;
use crate::model::limits::MAX_JOBS;

const ROWS: Schema = Schema {
    list: "placements",
    fields: &[Field::Job, Field::Worker, Field::Node, Field::GpuIndices, Field::Reason],
    required: &[&[Field::Job], &[Field::Node], &[Field::GpuIndices]],
    ignored_columns: &[],
    ignored_fields: &["gpu_uuids"],
    max_records: MAX_JOBS,
};

/// Reads what [`write_csv`](super::write_csv) or [`write_json`](super::write_json) wrote.
pub fn read_answer(path: impl AsRef<Path>) -> Result<Loaded<Vec<AnswerRow>>> {
    answer_rows(&Source::read(path.as_ref())?)
}

pub(super) fn answer_rows(source: &Source) -> Result<Loaded<Vec<AnswerRow>>> {
    let mut rows = Vec::new();
    let mut push = |record: &Record<'_>| row(record).map(|row| rows.push(row));
    let mut warnings = Vec::new();
    if source.is_json() {
        let members = Json::parse(source)?.members(["placements", "unplaced", "summary", "warnings", "parameters"])?;
        members[..2].iter().flatten().try_for_each(|&list| for_each_object(list, &ROWS, &mut push))?;
    } else {
        warnings = for_each_record(source, &ROWS, push)?;
    }
    Ok(Loaded { value: rows, warnings })
}

fn row(record: &Record<'_>) -> Result<AnswerRow> {
    let (reason, permanent) = reason(record)?;
    Ok(AnswerRow {
        job: name(record, Field::Job)?.ok_or_else(|| record.missing(Field::Job))?,
        worker: record.count(Field::Worker)?.unwrap_or(0),
        node: name(record, Field::Node)?,
        gpu_indices: record.counts(Field::GpuIndices)?,
        reason,
        permanent,
    })
}

/// A name, without the apostrophe that kept it text in a spreadsheet.
fn name(record: &Record<'_>, field: Field) -> Result<Option<String>> {
    if let Record::Row { row, columns } = record
        && let Some(name) = columns[field as usize].and_then(|column| row.verbatim(column)?.strip_prefix('\''))
    {
        return Ok(Some(name.into()));
    }
    Ok(record.text(field)?.map(String::from))
}

fn reason(record: &Record<'_>) -> Result<(String, Option<bool>)> {
    let Some(object) = record.json(Field::Reason) else {
        let text = record.text(Field::Reason)?.unwrap_or_default();
        let permanent = [(NEVER, true), (NOT_NOW, false)].into_iter().find(|(start, _)| text.starts_with(start));
        return Ok((text.into(), permanent.map(|(_, permanent)| permanent)));
    };
    let [message, permanent, ..] = object.members(["message", "permanent", "code", "nearest_node"])?;
    let message = message.map(Json::text).transpose()?.unwrap_or_default();
    Ok((message.into(), permanent.map(|flag| flag.scalar(parse_flag)).transpose()?))
}
