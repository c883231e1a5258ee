//! The rules among a request's options.

use std::collections::BTreeMap;

use super::json::Json;
use super::lists::Origin;
use super::members::{Members, whole_number};
use super::quantity::{self, Notation, Rounding, Unit};
use super::record::parse_flag;
use super::time::{parse_duration_ms, parse_time_ms};
use crate::model::limits::MAX_SPEEDS;
use crate::model::{Defragment, Rules, quoted};
use crate::{InputError, Result};

/// Reads `MODEL=FACTOR` to the model, and its speed in thousandths.
pub fn parse_speed(text: &str) -> Result<(String, u32), InputError> {
    let (model, factor) = text.rsplit_once('=').ok_or_else(|| {
        InputError::new("invalid_option", format!("{} is not a speed", quoted(text)), "write MODEL=FACTOR, as H100=2.5")
    })?;
    Ok((model.trim().into(), speed_milli(factor)?))
}

/// One too large for the type saturates, and so fails the rules' own limit.
fn speed_milli(text: &str) -> Result<u32, InputError> {
    let milli = quantity::parse(text, Unit::Thousandths, Rounding::Up, Notation::Strict)?;
    Ok(u32::try_from(milli).unwrap_or(u32::MAX))
}

/// Sets the rules that are among the options.
pub(super) fn read_rules(options: &Members<'_>, rules: &mut Rules) -> Result<()> {
    options.update(&mut rules.now_ms, "now", |text| parse_time_ms(text).map(Some))?;
    if let Some(list) = options.get("teams") {
        rules.teams = Origin::Member(list).teams(&mut Vec::new())?;
    }
    if let Some(object) = options.get("speeds") {
        rules.speeds_milli = speeds(object)?;
    }
    if let Some(document) = options.get("profiles") {
        rules.profiles = super::interference::profiles(document)?;
    }
    rules.override_preemption(options.scalar("preempt", parse_flag)?, options.scalar("preempt_equal", parse_flag)?);
    options.update(&mut rules.fragmentation_weight_ms, "fragmentation_weight", parse_duration_ms)?;
    options.update(&mut rules.cooldown_ms, "cooldown", parse_duration_ms)?;
    options.update(&mut rules.patience_ms, "patience", parse_duration_ms)?;
    options.update(&mut rules.checkpoint_ms, "checkpoint", parse_duration_ms)?;
    options.update(&mut rules.restart_ms, "restart", parse_duration_ms)?;
    rules.defragment = defragment(options)?.or(rules.defragment.take());
    options.update(&mut rules.max_moves, "max_moves", whole_number)
}

fn speeds(object: Json<'_>) -> Result<BTreeMap<String, u32>> {
    let mut speeds = BTreeMap::new();
    for (model, factor) in object.entries("speeds", MAX_SPEEDS)? {
        if speeds.insert(model.text()?.trim().to_owned(), factor.scalar(speed_milli)?).is_some() {
            return Err(model.error(InputError::new("duplicate_field", "a model has two speeds", "keep one")));
        }
    }
    Ok(speeds)
}

fn defragment(options: &Members<'_>) -> Result<Option<Defragment>> {
    match (options.get("make_room_for"), options.scalar("free_nodes", whole_number)?) {
        (Some(job), Some(_)) => {
            Err(job.error(InputError::new("conflicting_fields", "free_nodes is given too", "ask for one at a time")))
        }
        (Some(job), None) => Ok(Some(Defragment::Fit(job.text()?.into_owned()))),
        (None, count) => Ok(count.map(Defragment::FreeNodes)),
    }
}
