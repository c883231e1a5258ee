//! A pod's rules about other pods: affinity, anti-affinity, spread and host ports.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::constraints::LabelSelector;
use super::objects::{Pod, PodTerm, Spread};
use crate::model::{Labels, PeerRule, PeerTest, Preference, ReasonCode, Spacing, Wish};

/// The label that every namespace has.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// A soft spread has no weight of its own, so it counts as much as a preference can.
pub(super) const FULL_WEIGHT: u32 = 100;

/// What others' selectors see of a pod.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub namespace: String,
    pub labels: Labels,
    pub is_terminating: bool,
}

impl Identity {
    pub fn of(pod: &Pod) -> Self {
        let is_terminating = pod.metadata.deletion_timestamp.is_some();
        Self { namespace: pod.namespace().into(), labels: pod.metadata.labels.clone(), is_terminating }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Selection {
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
    labels: Option<LabelSelector>,
}

/// The pods that match every one of some selections.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct PodGroup {
    /// It tells the group from all others.
    name: Arc<str>,
    selections: Vec<Selection>,
    counts_terminating: bool,
}

/// Which nodes a spread counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub keys: Vec<String>,
    pub heeds_affinity: bool,
    pub heeds_taints: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Kind {
    Beside,
    Apart,
    Spread { max_skew: u32, min_domains: u32, scope: Scope },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Rule {
    group: PodGroup,
    key: String,
    kind: Kind,
    /// Set if it is only a preference.
    weight: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct PodRules {
    rules: Vec<Rule>,
    /// Each as `TCP port 80`, with its address unless it takes them all.
    ports: Vec<(String, Option<String>)>,
}

impl PodGroup {
    fn new(selections: Vec<Selection>, counts_terminating: bool) -> Self {
        let words = |Selection { namespaces, namespace_selector, labels }: &Selection| {
            let selected = namespace_selector.iter().map(|selector| format!("namespaces with {selector}"));
            let places = Vec::from_iter(namespaces.iter().cloned().chain(selected)).join(" or ");
            format!("of {places} with {}", labels.as_ref().map_or("no selector".into(), ToString::to_string))
        };
        let all = Vec::from_iter(selections.iter().map(words)).join(" and ");
        Self {
            name: format!("the {}pods {all}", if counts_terminating { "" } else { "live " }).into(),
            selections,
            counts_terminating,
        }
    }

    fn has(&self, pod: &Identity, namespaces: &FxHashMap<String, Labels>) -> bool {
        let matches = |own: &Selection| {
            let by_labels = |selector: &LabelSelector| match namespaces.get(&pod.namespace) {
                Some(labels) => selector.matches(labels),
                None => selector.matches(&[(NAMESPACE_NAME.into(), pod.namespace.clone())].into()),
            };
            own.labels.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
                && (own.namespaces.contains(&pod.namespace) || own.namespace_selector.as_ref().is_some_and(by_labels))
        };
        (self.counts_terminating || !pod.is_terminating) && self.selections.iter().all(matches)
    }
}

impl Pod {
    /// Whether where it may go, or would like to, depends on other pods.
    pub fn has_rules_about_pods(&self) -> bool {
        PodRules::of(self, true) != PodRules::default()
    }

    /// The keys of the domains in which it tolerates none of some other pods.
    pub fn repelling_keys(&self) -> impl Iterator<Item = &str> {
        self.spec.affinity.pod_anti_affinity.required.iter().map(|term| term.topology_key.as_str())
    }
}

impl PodRules {
    /// A pod that stays where it is has only the rules that hold against newcomers.
    pub fn of(pod: &Pod, may_be_placed: bool) -> Self {
        let (spec, affinity) = (&pod.spec, &pod.spec.affinity);
        let rule = |term: &PodTerm, all: &[PodTerm], kind: Kind, weight: Option<u32>| {
            let group = PodGroup::new(all.iter().map(|term| selection(pod, term)).collect(), true);
            Rule { group, key: term.topology_key.clone(), kind, weight }
        };
        let alone =
            |term: &PodTerm, kind: Kind, weight: Option<u32>| rule(term, std::slice::from_ref(term), kind, weight);
        let mut rules =
            Vec::from_iter(affinity.pod_anti_affinity.required.iter().map(|term| alone(term, Kind::Apart, None)));
        if may_be_placed {
            // A pod counts for an affinity only if it matches all of its terms.
            let required = &affinity.pod_affinity.required;
            rules.extend(required.iter().map(|term| rule(term, required, Kind::Beside, None)));
            for (terms, kind) in [(&affinity.pod_affinity, Kind::Beside), (&affinity.pod_anti_affinity, Kind::Apart)] {
                rules.extend(
                    terms
                        .preferred
                        .iter()
                        .map(|own| alone(&own.pod_affinity_term, kind.clone(), Some(own.weight.min(FULL_WEIGHT)))),
                );
            }
            rules.extend(spec.topology_spread_constraints.iter().map(|own| spread(pod, own)));
        }
        let lasting =
            spec.containers.iter().chain(spec.init_containers.iter().filter(|container| container.is_sidecar()));
        let ports = lasting.flat_map(|container| &container.ports).filter_map(|port| {
            let number = Some(if spec.host_network { port.container_port.max(port.host_port) } else { port.host_port })
                .filter(|&number| number > 0)?;
            let address = Some(port.host_ip.clone()).filter(|address| !["", "0.0.0.0"].contains(&address.as_str()));
            Some((format!("{} port {number}", if port.protocol.is_empty() { "TCP" } else { &port.protocol }), address))
        });
        Self { rules, ports: ports.collect() }
    }

    pub fn groups(&self) -> impl Iterator<Item = &PodGroup> {
        self.rules.iter().map(|rule| &rule.group)
    }

    /// Whether it selects namespaces by labels that only their own objects tell.
    pub fn needs_namespaces(&self) -> bool {
        let selectors = self.groups().flat_map(|group| &group.selections).flat_map(|own| &own.namespace_selector);
        selectors.flat_map(LabelSelector::keys).any(|key| key != NAMESPACE_NAME)
    }

    /// Adds its rules for a pod of these groups. `spacing` says how to count by a key, within a scope.
    pub fn translate(
        &self,
        (groups, peer_rules, preferences): (&mut Vec<Arc<str>>, &mut Vec<PeerRule>, &mut Vec<Preference>),
        mut spacing: impl FnMut(Arc<str>, &str, Option<&Scope>) -> Spacing,
    ) {
        for Rule { group, key, kind, weight } in &self.rules {
            let scope = if let Kind::Spread { scope, .. } = kind { Some(scope) } else { None };
            let (spacing, itself) = (spacing(group.name.clone(), key, scope), u32::from(groups.contains(&group.name)));
            let (wish, test): (fn(Spacing) -> Wish, _) = match *kind {
                Kind::Beside => (Wish::Beside, PeerTest::Beside),
                Kind::Apart => (Wish::Apart, PeerTest::AtMost { workers: itself, code: ReasonCode::AntiAffinity }),
                Kind::Spread { max_skew, min_domains, .. } => (Wish::Even, PeerTest::Spread { max_skew, min_domains }),
            };
            match *weight {
                Some(weight) => preferences.push(Preference { weight, wish: wish(spacing) }),
                None => peer_rules.push(PeerRule { spacing, test }),
            }
        }
        // Whoever takes a port on one address also counts for those that take it on all.
        for (port, address) in &self.ports {
            let own: Arc<str> = address.as_ref().map_or(port.clone(), |address| format!("{port} of {address}")).into();
            for group in [port.as_str().into(), own.clone()] {
                groups.extend((!groups.contains(&group)).then_some(group));
            }
            let test = PeerTest::AtMost { workers: 1, code: ReasonCode::HostPort };
            peer_rules.push(PeerRule { spacing: Spacing { group: own, key: None, scope: None }, test });
        }
    }
}

fn selection(pod: &Pod, term: &PodTerm) -> Selection {
    let is_own = term.namespaces.is_empty() && term.namespace_selector.is_none();
    let relative = |selector: LabelSelector| {
        selector.relative_to(&pod.metadata.labels, &term.match_label_keys, &term.mismatch_label_keys)
    };
    Selection {
        namespaces: if is_own { vec![pod.namespace().into()] } else { term.namespaces.clone() },
        namespace_selector: term.namespace_selector.clone(),
        labels: term.label_selector.clone().map(relative),
    }
}

fn spread(pod: &Pod, own: &Spread) -> Rule {
    let is_soft = |spread: &Spread| spread.when_unsatisfiable == "ScheduleAnyway";
    let labels = own
        .label_selector
        .clone()
        .map(|selector| selector.relative_to(&pod.metadata.labels, &own.match_label_keys, &[]));
    // Here an empty selector matches no pod.
    let labels = labels.filter(|selector| selector.keys().next().is_some());
    let alike = pod.spec.topology_spread_constraints.iter().filter(|other| is_soft(other) == is_soft(own));
    let scope = Scope {
        keys: alike.map(|other| other.topology_key.clone()).collect(),
        heeds_affinity: own.node_affinity_policy != "Ignore",
        heeds_taints: own.node_taints_policy == "Honor",
    };
    Rule {
        group: PodGroup::new(
            vec![Selection { namespaces: vec![pod.namespace().into()], namespace_selector: None, labels }],
            false,
        ),
        key: own.topology_key.clone(),
        kind: Kind::Spread { max_skew: own.max_skew.max(1), min_domains: own.min_domains.unwrap_or(1), scope },
        weight: is_soft(own).then_some(FULL_WEIGHT),
    }
}

/// Finds the groups that a pod is in, without trying them all.
#[derive(Default)]
pub(super) struct GroupIndex<'a> {
    by_label: FxHashMap<(&'a String, &'a String), Vec<&'a PodGroup>>,
    others: Vec<&'a PodGroup>,
}

impl<'a> GroupIndex<'a> {
    pub fn new(groups: impl Iterator<Item = &'a PodGroup>) -> Self {
        let mut index = Self::default();
        for group in FxHashMap::from_iter(groups.map(|group| (&group.name, group))).into_values() {
            match group.selections.iter().find_map(|own| own.labels.as_ref()?.needed_labels()) {
                Some(labels) => {
                    labels.into_iter().for_each(|label| index.by_label.entry(label).or_default().push(group))
                }
                None => index.others.push(group),
            }
        }
        index
    }

    pub fn groups_of(&self, pod: &'a Identity, namespaces: &FxHashMap<String, Labels>) -> Vec<Arc<str>> {
        let candidates = pod.labels.iter().filter_map(|label| self.by_label.get(&label)).flatten().chain(&self.others);
        let mut names =
            Vec::from_iter(candidates.filter(|group| group.has(pod, namespaces)).map(|group| group.name.clone()));
        names.sort_unstable();
        names.dedup();
        names
    }
}
