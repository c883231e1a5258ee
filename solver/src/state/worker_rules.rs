//! What a worker asks of the other workers, and what it prefers. Unlike its amounts, that is no matter of one node.

use std::sync::Arc;

use super::fleet::Fleet;
use crate::model::{Job, PeerRule, PeerTest, Preference, Spacing, Team, Wish};

/// One of a team's bounds on one model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ModelBound {
    /// The team's position in the rules.
    pub team: usize,
    pub model: u32,
    pub quota_milli: Option<u64>,
    pub limit_milli: Option<u64>,
    /// How many ids the model has, from its first.
    variants: u32,
}

impl ModelBound {
    #[inline]
    pub fn covers(&self, model: u32) -> bool {
        (self.model..self.model + self.variants).contains(&model)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct WorkerRules {
    pub groups: Vec<Arc<str>>,
    pub peer_rules: Vec<PeerRule>,
    pub preferences: Vec<Preference>,
    /// Those of its team, and then of the teams that it is part of.
    pub model_bounds: Vec<ModelBound>,
    /// What each of its GPUs counts for in them, and whether it cannot be evicted.
    pub each_milli: u32,
    pub is_pinned: bool,
}

impl WorkerRules {
    /// With no bounds on models yet. `is_counted` says whether a rule counts a group, if there is any rule yet.
    pub fn new(fleet: &Fleet, job: &Job, is_counted: Option<impl Fn(&str) -> bool>) -> Self {
        let terms = job.terms();
        let mut rules = Self::default();
        if let Some(imported) = &terms.imported {
            (rules.groups, rules.preferences) = (imported.groups.clone(), imported.preferences.clone());
        }
        let is_alone = terms.group.is_none() && terms.gang.is_none();
        let is_needless = |rule: &PeerRule| {
            is_alone
                && terms.imported.is_none()
                && matches!(rule.test, PeerTest::AtMost { workers, .. } if workers >= job.workers)
        };
        rules.peer_rules.extend(job.peer_rules().filter(|rule| !is_needless(rule)));
        // A named group may get its first rule from a job that is yet to come.
        let is_bounded = !terms.max_per.is_empty() && !rules.peer_rules.is_empty();
        if terms.group.is_some()
            || is_bounded
            || terms.gang.is_some() && is_counted.is_some_and(|is_counted| is_counted(&job.own_group()))
        {
            rules.groups.push(job.own_group());
        }
        let wish = |(key, value): (&String, &String)| Preference {
            weight: 1,
            wish: Wish::Label((key.clone(), value.clone())),
        };
        rules.preferences.extend(terms.prefer.iter().map(wish));
        rules
            .preferences
            .retain(|own| !matches!(&own.wish, Wish::Label((key, value)) if fleet.label_id(key, value).is_none()));
        rules
    }

    /// Adds the bounds of these teams.
    pub fn bound_by<'t>(&mut self, fleet: &Fleet, teams: impl Iterator<Item = (usize, &'t Team)>) {
        for (position, team) in teams {
            self.model_bounds.extend(team.bounded_models().filter_map(|name| {
                let (quota_milli, limit_milli) = (team.quota_of(Some(name)), team.limit_of(Some(name)));
                let (model, variants) = (fleet.model_id(name)?, fleet.model_ids(name).len() as u32);
                Some(ModelBound { team: position, model, variants, quota_milli, limit_milli })
            }));
        }
    }

    /// Every count that it asks about.
    pub fn spacings(&self) -> impl Iterator<Item = &Spacing> {
        let wished = self.preferences.iter().filter_map(|preference| match &preference.wish {
            Wish::Label(_) => None,
            Wish::Beside(spacing) | Wish::Apart(spacing) | Wish::Even(spacing) => Some(spacing),
        });
        self.peer_rules.iter().map(|rule| &rule.spacing).chain(wished)
    }

    /// Whether another worker's start can let it start.
    pub fn awaits_others(&self) -> bool {
        self.peer_rules.iter().any(|rule| !matches!(rule.test, PeerTest::AtMost { .. }))
    }

    /// Whether it has a rule that is judged only when it starts, and so does not hold against a victim's return.
    pub fn is_judged_at_start(&self) -> bool {
        self.awaits_others() || !self.model_bounds.is_empty()
    }
}
