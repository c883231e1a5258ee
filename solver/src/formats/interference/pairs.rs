//! A table of observed pairs: slowdowns, or speeds alone and together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::number;
use crate::formats::source::Source;
use crate::formats::table::{Row, Table, key};
use crate::formats::{Loaded, cells};
use crate::interference::Pair;
use crate::model::limits::MAX_PAIRS;
use crate::model::{quoted, too_many, validate_profile_name};
use crate::{Error, InputError, Result};

const SLOWDOWNS: [&str; 3] = ["victim", "aggressor", "slowdown"];
const SPEEDS: [&str; 6] = ["job_a", "job_b", "solo_a", "solo_b", "shared_a", "shared_b"];
const MAX_MODELS_LISTED: usize = 8;

/// Reads observed pairs. A table with a column `gpu` that names several models needs `gpu` to pick one.
pub fn read_pairs(path: impl AsRef<Path>, gpu: Option<&str>) -> Result<Loaded<Vec<Pair>>> {
    let source = Source::read(path.as_ref())?;
    let mut table = Table::open(&source, &[&SLOWDOWNS[..], &SPEEDS].concat())?;
    let names: &[&str] = if table.column(&["job_a"])?.is_some() { &SPEEDS } else { &SLOWDOWNS };
    let columns = names.iter().map(|&name| cells::required(&mut table, &[name])).collect::<Result<Vec<usize>>>()?;
    let model_column = table.column(&["gpu", "gpu_model", "model"])?;
    if gpu.is_some() && model_column.is_none() {
        return Err(table.missing_column("gpu"));
    }
    let (mut pairs, mut models, mut cannot_run) = (Vec::new(), BTreeSet::new(), 0);
    table.for_each_row(|row| {
        let model = row.cell(model_column).unwrap_or_default().to_lowercase();
        if gpu.is_none_or(|gpu| gpu.trim().to_lowercase() == model) {
            let found = pairs_of(row, &columns)?;
            cannot_run += usize::from(found.is_empty());
            pairs.extend(found);
        }
        if models.len() < MAX_MODELS_LISTED {
            models.insert(model);
        }
        if pairs.len() > MAX_PAIRS { Err(row.error(None, too_many("pairs", MAX_PAIRS))) } else { Ok(()) }
    })?;
    if let Some(error) = unusable(&pairs, &models, gpu) {
        return Err(source.error(error));
    }
    let mut warnings = table.warnings();
    warnings.extend((cannot_run > 0).then(|| {
        source
            .warning(&format!("{cannot_run} row(s) with a speed of 0 are left out, as pairs that cannot run together"))
    }));
    warnings.extend(look_alikes(&pairs).map(|(first, second)| {
        let names = format!("{} and {}", quoted(first), quoted(second));
        source.warning(&format!("{names} get separate profiles; if they are one workload, spell it one way"))
    }));
    Ok(Loaded { value: pairs, warnings })
}

/// The first two names that differ only in case, spaces or punctuation.
fn look_alikes(pairs: &[Pair]) -> Option<(&str, &str)> {
    let names: BTreeSet<&str> = pairs.iter().flat_map(|pair| [pair.victim.as_str(), &pair.aggressor]).collect();
    let mut by_key = BTreeMap::new();
    names.into_iter().find_map(|name| Some((by_key.insert(key(name), name)?, name)))
}

fn unusable(pairs: &[Pair], models: &BTreeSet<String>, gpu: Option<&str>) -> Option<InputError> {
    let pick = || format!("pick one of {}", Vec::from_iter(models.iter().map(|model| quoted(model))).join(", "));
    match gpu {
        None if models.len() > 1 => Some(InputError::new(
            "conflicting_fields",
            "the pairs are of several GPU models, and a profile holds for one",
            pick(),
        )),
        Some(gpu) if pairs.is_empty() && !models.is_empty() => {
            Some(InputError::new("invalid_option", format!("no pair ran on {}", quoted(gpu)), pick()))
        }
        _ if pairs.is_empty() => {
            Some(InputError::new("too_little_history", "it has no pairs", "give a row for each pair that was observed"))
        }
        _ => None,
    }
}

/// One pair for a slowdown, both ways round for speeds, and none for jobs that cannot run together.
fn pairs_of(row: &Row<'_>, columns: &[usize]) -> Result<Vec<Pair>> {
    let fault = |at: usize| move |error: InputError| -> Error { row.error(Some(columns[at]), error) };
    let cell = |at: usize| {
        let empty = || fault(at)(InputError::new("missing_value", "the value is missing", "fill it in"));
        row.cell(Some(columns[at])).ok_or_else(empty)
    };
    let name = |at: usize| cell(at).and_then(|name| validate_profile_name(name).map(|()| name).map_err(fault(at)));
    let value = |at: usize| number(cell(at)?.trim_end_matches(['x', '×']), row.notation()).map_err(fault(at));
    let checked = |pair: Pair, at: usize| pair.validate().map(|()| pair).map_err(fault(at));
    let (first, second) = (name(0)?, name(1)?);
    if columns.len() == SLOWDOWNS.len() {
        return Ok(vec![checked(Pair::new(first, second, value(2)?), 2)?]);
    }
    let speeds = [value(2)?, value(3)?, value(4)?, value(5)?];
    if speeds.contains(&0.0) {
        return Ok(Vec::new());
    }
    Ok(vec![
        checked(Pair::new(first, second, speeds[0] / speeds[2]), 4)?,
        checked(Pair::new(second, first, speeds[1] / speeds[3]), 5)?,
    ])
}
