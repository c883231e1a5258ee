//! What makes rules usable, alone and with a given cluster.

use std::collections::{BTreeSet, HashSet};

use super::teams::validate_teams;
use super::{quoted, too_many};
use crate::InputError;
use crate::model::limits::{
    MAX_LEVELS, MAX_MOVES, MAX_NODES, MAX_PREFERENCE_WEIGHT_MILLI, MAX_SPEED_MILLI, MAX_SPEEDS, MAX_TEAMS,
    MAX_TEXT_BYTES, MAX_TIME_MS,
};
use crate::model::{Defragment, Job, Node, Rules, Team};

const MAX_NAMES_IN_WARNING: usize = 10;

impl Rules {
    /// Refuses rules that are out of range.
    pub fn validate(&self) -> Result<(), InputError> {
        validate_teams(&self.teams).map_err(|fault| fault.error)?;
        self.profiles.validate()?;
        self.validate_topology()?;
        if self.past_use_nano.len() > MAX_TEAMS {
            return Err(too_many("teams with past use", MAX_TEAMS));
        }
        in_range(
            "preference_weight",
            self.preference_weight_milli.into(),
            0,
            MAX_PREFERENCE_WEIGHT_MILLI.into(),
            1000.0,
        )?;
        if self.speeds_milli.len() > MAX_SPEEDS {
            return Err(too_many("speeds", MAX_SPEEDS));
        }
        for (model, &speed_milli) in &self.speeds_milli {
            if model.len() > MAX_TEXT_BYTES {
                return Err(too_many("bytes in the model of a speed", MAX_TEXT_BYTES));
            }
            let name = format!("the speed of {}", quoted(model));
            in_range(&name, speed_milli.into(), 1, MAX_SPEED_MILLI.into(), 1000.0)?;
        }
        for (name, value_ms, least_ms) in [
            ("now", self.now_ms.unwrap_or(0), -MAX_TIME_MS),
            ("fragmentation_weight", self.fragmentation_weight_ms, 0),
            ("cooldown", self.cooldown_ms, 0),
            ("patience", self.patience_ms, 0),
            ("checkpoint", self.checkpoint_ms, 1),
            ("restart", self.restart_ms, 0),
            ("usage_half_life", self.usage_half_life_ms.unwrap_or(1), 1),
        ] {
            in_range(name, value_ms, least_ms, MAX_TIME_MS, 1000.0)?;
        }
        if let Some(Defragment::FreeNodes(count)) = self.defragment {
            in_range("free_nodes", count.into(), 1, MAX_NODES as i64, 1.0)?;
        }
        in_range("max_moves", self.max_moves.into(), 0, MAX_MOVES.into(), 1.0)
    }

    fn validate_topology(&self) -> Result<(), InputError> {
        if self.topology.len() > MAX_LEVELS {
            return Err(too_many("levels in the topology", MAX_LEVELS));
        }
        for (at, level) in self.topology.iter().enumerate() {
            if level.is_empty() || level.len() > MAX_TEXT_BYTES || self.topology[..at].contains(level) {
                let cause = format!("the topology's level {} is blank, too long or given twice", quoted(level));
                return Err(InputError::new("invalid_option", cause, "list labels from the widest down, as zone,rack"));
            }
        }
        Ok(())
    }

    /// Refuses a level of the topology that none of these nodes has, if there are any.
    pub(crate) fn check_levels<'a>(&self, nodes: impl Iterator<Item = &'a Node> + Clone) -> Result<(), InputError> {
        let is_unknown = |level: &&String| nodes.clone().all(|node| !node.labels.contains_key(*level));
        let Some(level) = self.topology.iter().find(is_unknown).filter(|_| nodes.clone().next().is_some()) else {
            return Ok(());
        };
        let keys = nodes.flat_map(|node| node.labels.keys().map(String::as_str)).collect();
        let remedy = listing("use the keys of their labels", &keys).unwrap_or_else(|| "label the nodes".into());
        Err(InputError::new("invalid_option", format!("no node has the topology's level {}", quoted(level)), remedy))
    }

    /// Compares the names in the rules with a cluster and its jobs.
    ///
    /// A job to make room for must be one that waits, and each level of the topology a label.
    /// A team, a profile or a GPU model that is not found earns a warning.
    pub fn review<'a>(
        &self,
        nodes: &[Node],
        jobs: impl Iterator<Item = &'a Job> + Clone,
    ) -> Result<Vec<String>, InputError> {
        if let Some(Defragment::Fit(name)) = &self.defragment {
            let found = jobs.clone().find(|job| job.name == *name);
            if found.is_none_or(|job| job.running.is_some()) {
                let why = if found.is_some() { "already runs" } else { "is not among the jobs" };
                let cause = format!("the job to make room for, {}, {why}", quoted(name));
                return Err(InputError::new("invalid_option", cause, "name a job that waits"));
            }
        }
        self.check_levels(nodes.iter())?;
        let mut warnings = Vec::from_iter(self.unlisted_teams(jobs.clone()));
        let is_unplaced = |node: &&Node| self.topology.iter().any(|level| !node.labels.contains_key(level));
        let unplaced = nodes.iter().filter(is_unplaced).map(|node| node.name.as_str()).collect();
        warnings.extend(listing("nodes that lack a label of the topology are nobody's neighbours", &unplaced));
        let keys = jobs.clone().flat_map(|job| job.terms().max_per.keys().map(String::as_str));
        let mut keys = BTreeSet::from_iter(keys.filter(|&key| key != "node" && !nodes.is_empty()));
        keys.retain(|&key| nodes.iter().all(|node| !node.labels.contains_key(key)));
        warnings.extend(listing("max_per names labels that no node has, and so bounds nothing", &keys));
        warnings.extend(self.profiles.review(jobs));
        let mut absent: BTreeSet<&str> = self.speeds_milli.keys().map(String::as_str).collect();
        let mut bounded = BTreeSet::from_iter(self.teams.iter().flat_map(Team::bounded_models));
        for device in nodes.iter().flat_map(|node| &node.devices) {
            absent.remove(device.model.as_str());
            bounded.remove(device.model.as_str());
        }
        warnings.extend(listing("teams have quotas or limits for GPU models that no node has", &bounded));
        warnings.extend(listing("speeds are given for GPU models that no node has", &absent));
        Ok(warnings)
    }

    /// The warning for jobs of teams that are not listed, if any teams are.
    pub(crate) fn unlisted_teams<'a>(&self, jobs: impl Iterator<Item = &'a Job>) -> Option<String> {
        if self.teams.is_empty() {
            return None;
        }
        let listed: HashSet<&str> = self.teams.iter().map(|team| team.name.as_str()).collect();
        let named = jobs.map(|job| job.terms().team.as_str());
        let unlisted = named.filter(|team| !team.is_empty() && !listed.contains(team)).collect();
        listing("teams that are not listed have weight 1 and no quota", &unlisted)
    }
}

/// `per_unit` turns the bounds into the unit that users write.
fn in_range(name: &str, value: i64, least: i64, most: i64, per_unit: f64) -> Result<(), InputError> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    let [least, most] = [least, most].map(|bound| bound as f64 / per_unit);
    Err(InputError::new(
        "invalid_option",
        format!("{name} is out of range"),
        format!("give a number from {least} to {most}"),
    ))
}

pub(super) fn listing(what: &str, names: &BTreeSet<&str>) -> Option<String> {
    let mut shown: Vec<String> = names.iter().take(MAX_NAMES_IN_WARNING).map(|name| quoted(name)).collect();
    shown.extend((names.len() > shown.len()).then(|| format!("and {} more", names.len() - MAX_NAMES_IN_WARNING)));
    (!names.is_empty()).then(|| format!("{what}: {}", shown.join(", ")))
}
