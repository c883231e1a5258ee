//! What makes a list of teams consistent.

use std::collections::{BTreeMap, HashSet};

use super::{Fault, List, Verdict, amounts, quoted, require, short, too_many, validate_each};
use crate::InputError;
use crate::base::text::decimal;
use crate::model::limits::{MAX_TEAM_DEPTH, MAX_TEAMS, MAX_WEIGHT_MILLI};
use crate::model::{Dimension, Team, TeamTree};

pub(crate) fn validate_teams(teams: &[Team]) -> Result<(), Box<Fault>> {
    let mut names = HashSet::new();
    validate_each(
        List::Teams,
        teams,
        |team| &team.name,
        |team| {
            short("name", &team.name)?;
            require(names.insert(&team.name), "name", || {
                InputError::new("duplicate_name", "the name is used twice", "rename or remove one")
            })?;
            require(names.len() <= MAX_TEAMS, "name", || too_many("teams", MAX_TEAMS))?;
            of_team(team)
        },
    )?;
    let lineages = TeamTree::new(teams).lineages;
    let mut each = lineages.iter();
    validate_each(List::Teams, teams, |team| &team.name, |_| each.next().map_or(Ok(()), |own| of_lineage(teams, own)))?;

    // A team with no quota passes those of its children on to its parent.
    let mut promised: Vec<BTreeMap<Dimension, u64>> = vec![BTreeMap::new(); teams.len()];
    for (team, lineage) in teams.iter().zip(&lineages) {
        for (dimension, quota) in dimensions(team).filter_map(|of| Some((of, team.quota_of(of)?))) {
            for &above in &lineage[1..] {
                let sum = promised[above].entry(dimension).or_default();
                *sum = sum.saturating_add(quota);
                if teams[above].quota_of(dimension).is_some() {
                    break;
                }
            }
        }
    }
    let mut each = promised.iter();
    validate_each(
        List::Teams,
        teams,
        |team| &team.name,
        |team| each.next().into_iter().flatten().try_for_each(|(&dimension, &sum)| covers(team, dimension, sum)),
    )
}

fn dimensions(team: &Team) -> impl Iterator<Item = Dimension<'_>> {
    [None].into_iter().chain(team.bounded_models().map(Some))
}

/// The field of a quota, and the words that follow "quota".
fn naming(dimension: Dimension) -> (&'static str, String) {
    dimension.map_or(("quota_gpus", String::new()), |model| ("model_quotas", format!(" of {}", quoted(model))))
}

fn of_team(team: &Team) -> Verdict {
    require((1..=MAX_WEIGHT_MILLI).contains(&team.weight_milli), "weight", || {
        let remedy = format!("give a number from 0.001 to {}", MAX_WEIGHT_MILLI / 1000);
        InputError::new("out_of_range", "its weight is out of range", remedy)
    })?;
    amounts("model_quotas", &team.model_quotas_milli)?;
    amounts("model_limits", &team.model_limits_milli)?;
    dimensions(team).try_for_each(|dimension| {
        let (bounds, (field, of)) = (team.quota_of(dimension).zip(team.limit_of(dimension)), naming(dimension));
        require(bounds.is_none_or(|(quota, limit)| quota <= limit), field, || {
            let cause = format!("its quota{of} is above its limit");
            InputError::new("conflicting_fields", cause, "lower one or raise the other")
        })
    })
}

fn of_lineage(teams: &[Team], lineage: &[usize]) -> Verdict {
    if let Some(parent) = &teams[lineage[0]].parent {
        require(lineage.len() > 1, "parent", || {
            InputError::new(
                "invalid_value",
                format!("its parent {} is not listed", quoted(parent)),
                "list that team too",
            )
        })?;
    }
    let repeated = (1..lineage.len()).find(|&at| lineage[..at].contains(&lineage[at]));
    require(repeated.is_none(), "parent", || {
        let names = Vec::from_iter(lineage[..=repeated.unwrap_or(0)].iter().map(|&at| quoted(&teams[at].name)));
        let cause = format!("its parents form a cycle: {}", names.join(" in "));
        InputError::new("invalid_value", cause, "leave the parent of the topmost team empty")
    })?;
    require(lineage.len() <= MAX_TEAM_DEPTH, "parent", || too_many("levels of teams, or a cycle", MAX_TEAM_DEPTH))
}

/// A team can keep what is promised to its children.
fn covers(team: &Team, dimension: Dimension, promised_milli: u64) -> Verdict {
    let bounds = [("quota", team.quota_of(dimension)), ("limit", team.limit_of(dimension))];
    bounds.into_iter().filter_map(|(name, most)| Some((name, most?))).try_for_each(|(name, most)| {
        let (field, of) = naming(dimension);
        require(promised_milli <= most, field, || {
            let (sum, most) = (decimal(promised_milli), decimal(most));
            let cause = format!("its children's quotas{of} add up to {sum}, above its own {name} of {most}");
            InputError::new("conflicting_fields", cause, "lower theirs or raise its own")
        })
    })
}
