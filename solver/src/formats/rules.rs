//! The rules among a request's options.

use std::collections::BTreeMap;

use super::json::Json;
use super::lists::Origin;
use super::members::{Members, whole_number};
use super::quantity::{self, Notation, Rounding, Unit};
use super::record::parse_flag;
use super::time::{parse_duration_ms, parse_time_ms};
use crate::model::limits::MAX_SPEEDS;
use crate::model::limits::{MAX_LEVELS, MAX_TEAMS};
use crate::model::{Defragment, Rules, quoted};
use crate::{InputError, Result};

/// Reads `MODEL=FACTOR` to the model, and its speed in thousandths.
pub fn parse_speed(text: &str) -> Result<(String, u32), InputError> {
    let (model, factor) = text.rsplit_once('=').ok_or_else(|| {
        InputError::new("invalid_option", format!("{} is not a speed", quoted(text)), "write MODEL=FACTOR, as H100=2.5")
    })?;
    Ok((model.trim().into(), parse_thousandths(factor)?))
}

/// Reads a number to thousandths. One too large for the type saturates, and so fails the rules' own limit.
#[doc(hidden)]
pub fn parse_thousandths(text: &str) -> Result<u32, InputError> {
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
    let [preempt, equal, fair] =
        ["preempt", "preempt_equal", "preempt_fair"].map(|name| options.scalar(name, parse_flag));
    rules.override_preemption(preempt?, equal?, fair?);
    if let Some(levels) = options.get("topology") {
        rules.topology = topology(levels)?;
    }
    if let Some(object) = options.get("past_use") {
        let entry = |(team, gpus): (Json, Json)| Ok((team.text()?.trim().to_owned(), gpus.scalar(gpu_nano)?));
        rules.past_use_nano = object.entries("teams with past use", MAX_TEAMS)?.map(entry).collect::<Result<_>>()?;
    }
    options.update(&mut rules.preference_weight_milli, "preference_weight", parse_thousandths)?;
    options.update(&mut rules.usage_half_life_ms, "usage_half_life", |text| parse_duration_ms(text).map(Some))?;
    options.update(&mut rules.fragmentation_weight_ms, "fragmentation_weight", parse_duration_ms)?;
    options.update(&mut rules.cooldown_ms, "cooldown", parse_duration_ms)?;
    options.update(&mut rules.patience_ms, "patience", parse_duration_ms)?;
    options.update(&mut rules.checkpoint_ms, "checkpoint", parse_duration_ms)?;
    options.update(&mut rules.restart_ms, "restart", parse_duration_ms)?;
    rules.defragment = defragment(options)?.or(rules.defragment.take());
    options.update(&mut rules.max_moves, "max_moves", whole_number)
}

/// A list, or its levels joined by commas as the flag has them.
fn topology(levels: Json<'_>) -> Result<Vec<String>> {
    match levels.text() {
        Ok(joined) => Ok(joined.split(',').map(|level| level.trim().into()).collect()),
        Err(_) => levels
            .elements("levels in the topology", MAX_LEVELS)?
            .into_iter()
            .map(|level| Ok(level.text()?.trim().into()))
            .collect(),
    }
}

fn gpu_nano(text: &str) -> Result<u64, InputError> {
    let gpus = text.trim().parse::<f64>().ok().filter(|gpus| (0.0..1e9).contains(gpus));
    gpus.map(|gpus| (gpus * 1e9).round() as u64).ok_or_else(|| {
        InputError::new("invalid_option", format!("{} is no number of GPUs", quoted(text)), "give one such as 2.5")
    })
}

fn speeds(object: Json<'_>) -> Result<BTreeMap<String, u32>> {
    let mut speeds = BTreeMap::new();
    for (model, factor) in object.entries("speeds", MAX_SPEEDS)? {
        if speeds.insert(model.text()?.trim().to_owned(), factor.scalar(parse_thousandths)?).is_some() {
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
