//! Taints and tolerations, and the selectors of nodes and of pods.

use std::fmt;

use serde::Deserialize;

use super::quantity::or_default;
use crate::model::Labels;

const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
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
    /// What a cordon amounts to.
    pub(super) fn cordon() -> Self {
        Self { key: UNSCHEDULABLE.into(), value: String::new(), effect: "NoSchedule".into() }
    }

    pub(super) fn bars(&self, tolerations: &[Toleration]) -> bool {
        self.is_binding() && !tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    pub(super) fn advises_against(&self, tolerations: &[Toleration]) -> bool {
        self.effect == "PreferNoSchedule" && !tolerations.iter().any(|toleration| toleration.tolerates(self))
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
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<PreferredTerm>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct PreferredTerm {
    pub weight: u32,
    preference: Term,
}

impl PreferredTerm {
    pub(super) fn selector(&self) -> NodeSelector {
        NodeSelector { node_selector_terms: vec![self.preference.clone()] }
    }
}

/// Of pods or of namespaces. An empty one matches all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    #[serde(deserialize_with = "or_default")]
    match_labels: Labels,
    #[serde(deserialize_with = "or_default")]
    match_expressions: Vec<Expression>,
}

impl LabelSelector {
    pub(super) fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|rule| rule.holds(labels.get(&rule.key).map(String::as_str)))
    }

    /// Adds that a pod must have the same values as these labels for some keys, and other values for others.
    pub(super) fn relative_to(mut self, labels: &Labels, same: &[String], other: &[String]) -> Self {
        for (key, operator) in same.iter().map(|key| (key, "In")).chain(other.iter().map(|key| (key, "NotIn"))) {
            let rule = labels.get(key).map(|value| Expression {
                key: key.clone(),
                operator: operator.into(),
                values: vec![value.clone()],
            });
            self.match_expressions.extend(rule.filter(|rule| !self.match_expressions.contains(rule)));
        }
        self
    }

    /// Labels of which whatever it matches has one, if there are such.
    pub(super) fn needed_labels(&self) -> Option<Vec<(&String, &String)>> {
        let listed = self.match_expressions.iter().find(|rule| rule.operator == "In");
        let listed = listed.map(|rule| rule.values.iter().map(|value| (&rule.key, value)).collect());
        self.match_labels.iter().next().map(|label| vec![label]).or(listed)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|rule| &rule.key))
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let all = Vec::from_iter(labels.chain(self.match_expressions.iter().map(ToString::to_string)));
        f.write_str(&if all.is_empty() { "any labels".into() } else { all.join(", ") })
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values } = self;
        if values.is_empty() {
            write!(f, "{key} {operator}")
        } else {
            write!(f, "{key} {operator} [{}]", values.join(", "))
        }
    }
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
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Expression {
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

impl Expression {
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
        let term = |term: &Term| {
            let all: Vec<String> =
                term.match_expressions.iter().chain(&term.match_fields).map(ToString::to_string).collect();
            all.join(" and ")
        };
        f.write_str(&self.node_selector_terms.iter().map(term).collect::<Vec<_>>().join(" or "))
    }
}
