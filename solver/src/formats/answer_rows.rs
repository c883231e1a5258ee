//! Reading an answer back, for the checker.

use std::path::Path;

use super::answer::{NEVER, NOT_NOW};
use super::field::{Field, Schema};
use super::json::Json;
use super::members::Members;
use super::plan::{ACTIONS, PLAN_MEMBERS};
use super::quantity::{Rounding, Unit};
use super::record::{Record, for_each_object, for_each_record, parse_flag};
use super::source::Loaded;
use super::source::Source;
use crate::Result;
use crate::base::text::by_name;
use crate::check::{AnswerRow, NamedAnswer, StepRow};
use crate::model::Action;
use crate::model::limits::MAX_JOBS;

const ROWS: Schema = Schema {
    list: "placements",
    fields: &[Field::Job, Field::Worker, Field::Node, Field::GpuIndices, Field::Reason, Field::Cpu],
    required: &[&[Field::Job], &[Field::Node], &[Field::GpuIndices]],
    ignored_columns: &[],
    ignored_fields: &["gpu_uuids", "expected_start"],
    max_records: MAX_JOBS,
};

const STEPS: Schema = Schema {
    list: "steps",
    fields: &[Field::Action, Field::Job, Field::Worker, Field::Node, Field::GpuIndices, Field::ForJob],
    required: &[&[Field::Action], &[Field::Job], &[Field::Node], &[Field::GpuIndices]],
    ignored_fields: &["gpu_uuids", "from_node", "from_gpu_indices"],
    ..ROWS
};

/// Reads what [`write_csv`](super::write_csv) or [`write_json`](super::write_json) wrote. Only JSON has steps.
pub fn read_answer(path: impl AsRef<Path>) -> Result<Loaded<NamedAnswer>> {
    answer(&Source::read(path.as_ref())?)
}

/// Reads what [`write_plan_csv`](super::write_plan_csv) or [`write_plan_json`](super::write_plan_json) wrote.
pub fn read_plan(path: impl AsRef<Path>) -> Result<Loaded<Vec<StepRow>>> {
    let source = Source::read(path.as_ref())?;
    if source.is_json() {
        let document = Json::parse(&source)?;
        let list = if document.is_object() { document.member("steps")? } else { Some(document) };
        return Ok(Loaded { value: steps(list.ok_or_else(|| document.missing("steps"))?)?, warnings: Vec::new() });
    }
    let mut value = Vec::new();
    let warnings = for_each_record(&source, &STEPS, |record| step(record).map(|step| value.push(step)))?;
    Ok(Loaded { value, warnings })
}

pub(super) fn answer(source: &Source) -> Result<Loaded<NamedAnswer>> {
    let mut answer = NamedAnswer::default();
    let mut push = |record: &Record<'_>| row(record).map(|row| answer.rows.push(row));
    let mut warnings = Vec::new();
    if source.is_json() {
        let names = [&["placements", "unplaced", "summary", "warnings", "parameters"], PLAN_MEMBERS].concat();
        let members = Members::of(Some(Json::parse(source)?), &names)?;
        names[..2]
            .iter()
            .filter_map(|name| members.get(name))
            .try_for_each(|list| for_each_object(list, &ROWS, &mut push))?;
        answer.steps = members.get("steps").map(steps).transpose()?;
    } else {
        warnings = for_each_record(source, &ROWS, push)?;
    }
    Ok(Loaded { value: answer, warnings })
}

fn steps(list: Json<'_>) -> Result<Vec<StepRow>> {
    let mut steps = Vec::new();
    for_each_object(list, &STEPS, |record| step(record).map(|step| steps.push(step)))?;
    Ok(steps)
}

fn step(record: &Record<'_>) -> Result<StepRow> {
    let action = record.parse(Field::Action, |text, _| by_name("action", text, &ACTIONS, Action::name))?;
    let AnswerRow { job, worker, node, gpu_indices, .. } = row(record)?;
    Ok(StepRow {
        action: action.ok_or_else(|| record.missing(Field::Action))?,
        job,
        worker,
        node: node.ok_or_else(|| record.missing(Field::Node))?,
        gpu_indices,
        for_job: name(record, Field::ForJob)?,
    })
}

fn row(record: &Record<'_>) -> Result<AnswerRow> {
    Ok(AnswerRow {
        job: name(record, Field::Job)?.ok_or_else(|| record.missing(Field::Job))?,
        worker: record.count(Field::Worker)?.unwrap_or(0),
        node: name(record, Field::Node)?,
        gpu_indices: record.counts(Field::GpuIndices)?,
        cpu_milli: record.amount(Field::Cpu, Unit::Thousandths, Rounding::Up)?,
        ..reason(record)?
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

/// A row that has only its reason.
fn reason(record: &Record<'_>) -> Result<AnswerRow> {
    let Some(object) = record.json(Field::Reason) else {
        let text = record.text(Field::Reason)?.unwrap_or_default();
        let start = [(NEVER, true), (NOT_NOW, false)].into_iter().find(|(start, _)| text.starts_with(start));
        let code = start.and_then(|(start, _)| text[start.len()..].strip_prefix(" (")?.split_once(')'));
        return Ok(AnswerRow {
            code: code.map(|(code, _)| code.into()),
            permanent: start.map(|(_, permanent)| permanent),
            reason: text.into(),
            ..AnswerRow::default()
        });
    };
    let [message, permanent, code, ..] = object.members(["message", "permanent", "code", "rule", "nearest_node"])?;
    Ok(AnswerRow {
        code: code.map(Json::text).transpose()?.map(String::from),
        permanent: permanent.map(|flag| flag.scalar(parse_flag)).transpose()?,
        reason: message.map(Json::text).transpose()?.unwrap_or_default().into(),
        ..AnswerRow::default()
    })
}
