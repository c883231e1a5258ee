//! Which nodes a pod may use: its selector, its required node affinity, and their taints.

use std::fmt;

use serde::Deserialize;

use super::quantity::or_default;
use crate::model::Labels;

pub(super) const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// The taints that Kubernetes itself puts on a node that is out of service.
const CLOSING_TAINTS: [&str; 3] = [UNSCHEDULABLE, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// `PreferNoSchedule` only advises.
    pub(super) fn bars(&self, tolerations: &[Toleration]) -> bool {
        self.is_binding() && !tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    pub(super) fn closes_node(&self) -> bool {
        self.is_binding() && CLOSING_TAINTS.contains(&self.key.as_str())
    }

    fn is_binding(&self) -> bool {
        matches!(self.effect.as_str(), "NoSchedule" | "NoExecute")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "" | "Equal" => self.value == taint.value,
                "Exists" => true,
                order => compares(&taint.value, order, &self.value),
            }
    }
}

/// `Gt` and `Lt` compare integers, and hold for nothing else.
fn compares(value: &str, order: &str, bound: &str) -> bool {
    match (value.parse::<i64>(), order, bound.parse::<i64>()) {
        (Ok(value), "Gt", Ok(bound)) => value > bound,
        (Ok(value), "Lt", Ok(bound)) => value < bound,
        _ => false,
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
}

/// Any one of its terms will do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    #[serde(deserialize_with = "or_default")]
    node_selector_terms: Vec<Term>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(deserialize_with = "or_default")]
    values: Vec<String>,
}

impl NodeSelector {
    /// A term with no requirement matches nothing. The one field that a term can name is the node's name.
    pub(super) fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.node_selector_terms.iter().any(|term| {
            !(term.match_expressions.is_empty() && term.match_fields.is_empty())
                && term.match_fields.iter().all(|rule| rule.holds((rule.key == "metadata.name").then_some(name)))
                && term.match_expressions.iter().all(|rule| rule.holds(labels.get(&rule.key).map(String::as_str)))
        })
    }
}

impl Requirement {
    fn holds(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match self.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            order => matches!((value, &self.values[..]), (Some(value), [bound]) if compares(value, order, bound)),
        }
    }
}

impl fmt::Display for NodeSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requirement = |Requirement { key, operator, values }: &Requirement| match &values[..] {
            [] => format!("{key} {operator}"),
            values => format!("{key} {operator} [{}]", values.join(", ")),
        };
        let term = |term: &Term| {
            let all: Vec<String> = term.match_expressions.iter().chain(&term.match_fields).map(requirement).collect();
            all.join(" and ")
        };
        f.write_str(&self.node_selector_terms.iter().map(term).collect::<Vec<_>>().join(" or "))
    }
}
