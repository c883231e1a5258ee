//! Where a pod may go and would like to, as the model's requirements and preferences.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::constraints::{NodeAffinity, NodeSelector, Taint, Toleration};
use super::hami::{Card, UuidFilter};
use super::objects::Pod;
use super::pod_rules::{FULL_WEIGHT, Scope};
use super::pools::Pool;
use super::requests::Devices;
use crate::formats::derived::{Derived, Label, requirement};
use crate::model::{self, Hold, ImportedRules, Labels, Preference, Wish};

/// What a node has besides its model.
#[derive(Debug, Default)]
pub(super) struct Host {
    pub taints: Vec<Taint>,
    pub inventory: Option<Vec<Card>>,
    pub pools: Vec<Pool>,
    /// A cordon is all that closes it.
    pub is_only_cordoned: bool,
}

/// The nodes, once all are in.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub nodes: &'a [model::Node],
    pub hosts: &'a [Host],
    pub taints: &'a BTreeSet<&'a Taint>,
    pub models: &'a BTreeSet<&'a str>,
}

/// The pods of one controller share it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Wishes {
    pub selector: Labels,
    affinity: NodeAffinity,
    tolerations: Vec<Toleration>,
    gates: Vec<String>,
    /// The resource that its GPUs are of, and those of them that it accepts.
    pub devices: Option<(String, Devices)>,
    pub needs_hami: bool,
    pub pick: Pick,
    /// The nodes that each of its volumes can be reached from, and what keeps one from being used at all.
    pub volumes: Vec<NodeSelector>,
    pub missing_volume: Option<String>,
    /// The node that its scheduler is clearing for it.
    pub nominated: String,
    /// Only swarmfit's own binding needs this.
    pub avoids_hami: bool,
    /// The nodes that pass kube-scheduler's own rules, and a name for them.
    pub among: Option<(String, Arc<BTreeSet<String>>)>,
}

/// What a pod picks single GPUs by.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Pick {
    pub uuids: UuidFilter,
    /// A GPU must meet all the CEL expressions of one of these.
    pub selections: Vec<Vec<String>>,
}

impl Host {
    /// HAMi has its own way to share a GPU.
    pub fn pool(&self, resource: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.resource == resource && (self.inventory.is_none() || resource != super::GPU))
    }

    /// The replicas of each device that it offers as a resource, if it does.
    pub fn replicas(&self, resource: &str) -> Option<u32> {
        self.pool(resource).map(|pool| pool.replicas).or(self
            .inventory
            .as_ref()
            .filter(|_| resource == super::GPU)
            .map(|_| 1))
    }
}

impl Wishes {
    pub fn of(pod: &Pod) -> Self {
        Self {
            selector: pod.spec.node_selector.clone(),
            affinity: pod.spec.affinity.node_affinity.clone(),
            tolerations: pod.spec.tolerations.clone(),
            gates: pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone()).collect(),
            devices: pod.device_request().map(|(resource, _)| (resource.into(), pod.accepted_devices())),
            needs_hami: pod.needs_hami(),
            pick: Pick { uuids: UuidFilter::of(&pod.metadata.annotations), selections: Vec::new() },
            volumes: Vec::new(),
            missing_volume: None,
            nominated: if pod.is_waiting() { pod.status.nominated_node_name.clone() } else { String::new() },
            avoids_hami: false,
            among: None,
        }
    }

    fn selects(&self, node: &model::Node) -> bool {
        self.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.affinity.required.as_ref().is_none_or(|affinity| affinity.matches(&node.name, &node.labels))
    }

    fn tolerates(&self, host: &Host) -> bool {
        !host.taints.iter().any(|taint| taint.bars(&self.tolerations))
    }

    /// Whether it would go to this node although that is cordoned.
    pub fn ignores_cordon_of(&self, node: &model::Node) -> bool {
        !Taint::cordon().bars(&self.tolerations) && self.selects(node)
    }

    pub fn allows(&self, node: &model::Node, host: &Host) -> bool {
        !node.cordoned && self.selects(node) && self.tolerates(host) && (!self.needs_hami || host.inventory.is_some())
    }

    pub fn rules(&self, site: Site<'_>, derived: &mut Derived) -> ImportedRules {
        let (Site { nodes, hosts, .. }, for_gpus, mut rules) = (site, self.devices.is_some(), ImportedRules::default());
        let mut affinity = |selector: &NodeSelector| {
            let own = requirement(
                "node_affinity",
                (&format!("affinity({selector})"), "met"),
                format!("meets its affinity, {selector}"),
            );
            derived.require(own, false, |node| selector.matches(&nodes[node].name, &nodes[node].labels))
        };
        let prefer = |weight: u32, met: Arc<model::Requirement>| Preference {
            weight: weight.min(FULL_WEIGHT),
            wish: Wish::Label(met.label.clone()),
        };
        rules.requirements.extend(self.affinity.required.as_ref().and_then(&mut affinity));
        rules.preferences.extend(
            self.affinity.preferred.iter().filter_map(|own| Some(prefer(own.weight, affinity(&own.selector())?))),
        );

        let mut without = |is_against: fn(&Taint, &[Toleration]) -> bool| {
            let taints = Vec::from_iter(
                site.taints.iter().filter(|taint| is_against(taint, &self.tolerations)).map(ToString::to_string),
            );
            let words = format!("is free of the taint {}, which it does not tolerate", taints.join(" and "));
            let own = requirement("taint", (&format!("taint({})", taints.join(", ")), "absent"), words);
            derived.require(own, for_gpus, |node| {
                !hosts[node].taints.iter().any(|taint| is_against(taint, &self.tolerations))
            })
        };
        rules.requirements.extend(without(Taint::bars));
        rules.preferences.extend(without(Taint::advises_against).map(|met| prefer(FULL_WEIGHT, met)));
        if self.needs_hami {
            let own =
                requirement("hami", ("hami-device-plugin", "present"), "has HAMi's device plugin to share them".into());
            rules.requirements.extend(derived.require(own, true, |node| hosts[node].inventory.is_some()));
        }
        for selector in &self.volumes {
            let own = requirement(
                "volume",
                (&format!("volume({selector})"), "reachable"),
                format!("can reach its volume, {selector}"),
            );
            rules
                .requirements
                .extend(derived.require(own, false, |node| selector.matches(&nodes[node].name, &nodes[node].labels)));
        }
        if self.avoids_hami {
            let own = requirement(
                "hami",
                ("hami-device-plugin", "absent"),
                "does without HAMi, under which an init container gets none".into(),
            );
            rules.requirements.extend(derived.require(own, true, |node| hosts[node].inventory.is_none()));
        }
        if let Some((name, among)) = &self.among {
            let own = requirement(
                "scheduler",
                (&format!("offered({name})"), "passes"),
                "passes kube-scheduler's own rules".into(),
            );
            rules.requirements.extend(derived.require(own, true, |node| among.contains(&nodes[node].name)));
        }
        if !self.nominated.is_empty() {
            let own = requirement("nominated", (&format!("nominated({})", self.nominated), "met"), String::new());
            rules.preferences.extend(
                derived
                    .require(own, false, |node| nodes[node].name == self.nominated)
                    .map(|met| prefer(FULL_WEIGHT, met)),
            );
        }
        let gated = || format!("it waits for the scheduling gate {} to be lifted", self.gates.join(" and "));
        let unmounted = |claim: &String| Hold {
            rule: "volume",
            message: format!("its PersistentVolumeClaim {claim} does not exist"),
        };
        rules.hold = (!self.gates.is_empty())
            .then(|| Hold { rule: "gate", message: gated() })
            .or(self.missing_volume.as_ref().map(unmounted));
        rules
    }

    /// The label of the nodes that a spread counts, unless it counts all.
    pub fn scope(&self, scope: &Scope, site: Site<'_>, derived: &mut Derived) -> Option<Label> {
        let affinity = scope.heeds_affinity.then_some((&self.selector, &self.affinity.required));
        let text =
            format!("spread({:?} {affinity:?} {:?})", scope.keys, scope.heeds_taints.then_some(&self.tolerations));
        let counts = |at: usize| {
            let node = &site.nodes[at];
            scope.keys.iter().all(|key| node.labels.contains_key(key))
                && (!scope.heeds_affinity || self.selects(node))
                && (!scope.heeds_taints || self.tolerates(&site.hosts[at]) && !node.cordoned)
        };
        derived
            .require(requirement("spread", (&text, "counted"), String::new()), false, counts)
            .map(|own| own.label.clone())
    }

    /// Empty if every model will do. `is_offered` says whether its resource can give a model.
    pub fn models(&self, present: &BTreeSet<&str>, is_offered: impl Fn(&str) -> bool) -> Vec<String> {
        let Some((_, devices)) = &self.devices else { return Vec::new() };
        let accepted = Vec::from_iter(
            present.iter().filter(|model| devices.accepts(model) && is_offered(model)).map(|&model| model.to_owned()),
        );
        match accepted.len() {
            count if count == present.len() => Vec::new(),
            0 => vec![devices.name().to_owned()],
            _ => accepted,
        }
    }
}
