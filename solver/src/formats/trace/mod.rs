//! Jobs with their times and outcomes: traces, histories and Slurm's `sacct` output.

mod columns;
mod completion;
mod entry;
mod line;
mod output;
mod present;
mod replay;
mod request;
mod sacct;
mod sacct_layout;
#[cfg(feature = "openapi")]
pub(super) mod schema;
mod swf;
#[cfg(test)]
mod tests;
mod tuning;

use std::path::Path;

pub(super) use completion::completion;
pub use output::{write_backtest_csv, write_predictions_csv, write_predictions_json, write_submissions_csv};
pub use present::{Simulation, read_simulation};
pub use replay::{Trace, read_replay};
pub use request::PredictionRequest;
pub(super) use sacct::scaled;
pub use tuning::read_tuning;

use super::Loaded;
use super::date::{AMBIGUOUS_DATE, DateOrder};
use super::field::Field;
use super::json::Json;
use super::lists::Origin;
use super::slurm_json;
use super::source::Source;
use super::time::day_numbers_warning;
use crate::model::quoted;
use crate::predict::{PastJob, Submission};
use crate::{Error, Result};
use columns::Column;
use entry::{ABSENT_FEATURE, List, Purpose};
use line::{Line, Phase};

/// How to read a trace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceOptions {
    /// Extra columns to keep as each job's attributes, whose values are put in lower case.
    pub attributes: Vec<String>,
    /// Needed only if no date in the file shows whether the day or the month comes first.
    pub date_order: Option<DateOrder>,
}

/// Reads the jobs of a history that started and have ended, in the file's order. The rest earn a warning.
pub fn read_trace(path: impl AsRef<Path>, options: &TraceOptions) -> Result<Loaded<Vec<PastJob>>> {
    past_jobs(Source::read(path.as_ref())?, options)
}

/// Reads jobs to predict. Whatever the file says of how they ended is ignored.
pub fn read_submissions(path: impl AsRef<Path>, options: &TraceOptions) -> Result<Loaded<Vec<Submission>>> {
    submissions(Source::read(path.as_ref())?, options)
}

/// The jobs of a problem as the predictor sees them. Its only warnings are about features that the list lacks.
pub(super) fn submissions_in(
    origin: Origin,
    attributes: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<Submission>> {
    let options = TraceOptions { attributes: attributes.to_vec(), date_order: None };
    let list = match origin {
        Origin::File(source) => list_in(source, Purpose::Predict)?,
        Origin::Member(list) => List::Json(list),
    };
    let lines = read_list(list, Purpose::Predict, &options)?;
    warnings.extend(lines.warnings.into_iter().filter(|warning| warning.contains(ABSENT_FEATURE)));
    Ok(lines.value.into_iter().map(|line| line.submission).collect())
}

fn past_jobs(mut source: Source, options: &TraceOptions) -> Result<Loaded<Vec<PastJob>>> {
    let Loaded { value: lines, mut warnings } = read_file(&mut source, Purpose::History, options)?;
    let (value, notes) = finished(lines);
    warnings.extend(notes.iter().map(|note| source.warning(note)));
    Ok(Loaded { value, warnings })
}

fn submissions(mut source: Source, options: &TraceOptions) -> Result<Loaded<Vec<Submission>>> {
    let Loaded { value: lines, warnings } = read_file(&mut source, Purpose::Predict, options)?;
    Ok(Loaded { value: lines.into_iter().map(|line| line.submission).collect(), warnings })
}

fn read_file(source: &mut Source, purpose: Purpose, options: &TraceOptions) -> Result<Loaded<Vec<Line>>> {
    slurm_json::rewrite(source)?;
    if !source.is_json() {
        sacct_layout::make_table(&mut source.text);
        swf::make_table(source)?;
    }
    read_list(list_in(source, purpose)?, purpose, options)
}

fn list_in(source: &Source, purpose: Purpose) -> Result<List<'_>> {
    if !source.is_json() {
        return Ok(List::Table(source));
    }
    let mut list = Json::parse(source)?;
    if list.is_object() {
        let [jobs, history, _, _] = list.members(["jobs", "history", "nodes", "options"])?;
        list = history.filter(|_| purpose != Purpose::Predict).or(jobs).ok_or_else(|| list.missing("jobs"))?;
    }
    Ok(List::Json(list))
}

/// One date that can be read only one way settles the order for the whole list.
fn read_list(list: List, purpose: Purpose, options: &TraceOptions) -> Result<Loaded<Vec<Line>>> {
    columns::check_attributes(&options.attributes)?;
    let ambiguous = match read_lines(list, purpose, options) {
        Err(Error::Input(error)) if error.code == AMBIGUOUS_DATE => Error::Input(error),
        other => return other,
    };
    let mut date_order = None;
    list.for_each(purpose, options, |entry| {
        for column in [Column::Submit, Column::Start, Column::End] {
            date_order = date_order.or(entry.text(column)?.and_then(|text| DateOrder::shown_by(&text)));
        }
        date_order = date_order.or(entry.record.text(Field::Deadline)?.and_then(|text| DateOrder::shown_by(&text)));
        Ok(())
    })?;
    read_lines(list, purpose, &TraceOptions { date_order: Some(date_order.ok_or(ambiguous)?), ..options.clone() })
}

fn read_lines(list: List, purpose: Purpose, options: &TraceOptions) -> Result<Loaded<Vec<Line>>> {
    let mut lines: Vec<Line> = Vec::new();
    let mut warnings = list.for_each(purpose, options, |entry| {
        if entry.is_sacct && line::add_step(entry, lines.last_mut())? {
            return Ok(());
        }
        lines.push(Line::read(entry, purpose, lines.len() + 1)?);
        Ok(())
    })?;
    warnings.extend(day_numbers_warning(lines.iter().filter_map(|line| line.submission.submit_s)));
    Ok(Loaded { value: lines, warnings })
}

/// The jobs that ran to an end, and notes on the others.
fn finished(lines: Vec<Line>) -> (Vec<PastJob>, Vec<String>) {
    let mut notes = Vec::new();
    if let Some(state) =
        lines.iter().find_map(|line| if let Phase::Unknown(state) = &line.phase { Some(state) } else { None })
    {
        notes.push(format!("unknown states, such as {}, count as completed", quoted(state)));
    }
    let all = lines.len();
    let jobs: Vec<PastJob> = lines.into_iter().filter_map(Line::into_past_job).collect();
    if jobs.len() < all {
        notes.push(format!("{} of {all} jobs never started or have not ended, and are left out", all - jobs.len()));
    }
    (jobs, notes)
}
