//! What keeps a pod from being moved: its disruption budget, and its owner's wish.

use std::sync::Arc;

use serde::Deserialize;

use super::constraints::LabelSelector;
use super::objects::{Metadata, Pod};

use crate::model::{DisruptionBudget, Labels};

/// The annotations and labels by which a pod asks to be left alone, each with the value that does not.
const DO_NOT_EVICT: [(&str, &str); 6] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
    ("karpenter.sh/do-not-disrupt", "false"),
    ("karpenter.sh/do-not-evict", "false"),
    ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "false"),
    ("volcano.sh/preemptable", "true"),
    ("kai.scheduler/preemptibility", "preemptible"),
];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct PodDisruptionBudget {
    spec: Spec,
    status: Status,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Spec {
    /// With none, it covers no pod.
    selector: Option<LabelSelector>,
}

/// The API server allows no eviction under a budget whose status is missing, or lags its spec.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: i64,
    observed_generation: Option<i64>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Budget {
    selector: Option<LabelSelector>,
    allowance: Arc<DisruptionBudget>,
}

impl Budget {
    pub fn new(metadata: &Metadata, PodDisruptionBudget { spec, status }: PodDisruptionBudget) -> Self {
        let is_current = status.observed_generation.is_none_or(|observed| observed >= metadata.generation);
        let allowed = if is_current { status.disruptions_allowed.clamp(0, u32::MAX.into()) as u32 } else { 0 };
        Self { selector: spec.selector, allowance: Arc::new(DisruptionBudget { name: metadata.key(), allowed }) }
    }
}

/// Of a namespace's budgets. The API server evicts no pod that several cover, so together they allow nothing.
pub(super) fn covering<'a>(
    budgets: impl Iterator<Item = &'a Budget>,
    labels: &Labels,
) -> Option<Arc<DisruptionBudget>> {
    let covering = budgets.filter(|own| own.selector.as_ref().is_some_and(|selector| selector.matches(labels)));
    let both = |a: Arc<DisruptionBudget>, b: Arc<DisruptionBudget>| {
        Arc::new(DisruptionBudget { name: format!("{} and {}", a.name, b.name), allowed: 0 })
    };
    covering.map(|own| own.allowance.clone()).take(2).reduce(both)
}

impl Pod {
    /// The API server evicts a pod that has not started, whatever its budget says.
    pub(super) fn counts_in_budgets(&self) -> bool {
        self.status.phase != "Pending"
    }

    pub(super) fn asks_to_stay(&self) -> bool {
        let value = |key: &str| self.metadata.annotations.get(key).or(self.metadata.labels.get(key));
        DO_NOT_EVICT.iter().any(|(key, harmless)| value(key).is_some_and(|value| !value.eq_ignore_ascii_case(harmless)))
    }
}
