//! DeviceClasses and ResourceClaims: what a pod asks of dynamic resource allocation, and what it has been given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;

use super::objects::{Metadata, Pod, Present};
use super::quantity::or_default;
use super::slices::{DeviceId, Listed, Slices};
use crate::model::limits::MAX_GPUS_PER_JOB;

/// The annotation of a claim that has the UID of the pod for which swarmfit allocated it.
pub(super) const ALLOCATED_FOR: &str = "swarmfit.io/allocated-for";
/// How the classes of the GPU drivers are named, which tells even while no device is listed.
const GPU_CLASS_PREFIXES: [&str; 2] = ["gpu.", "mig."];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClassSpec {
    selectors: Vec<Selector>,
    pub config: Vec<Value>,
    extended_resource_name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Selector {
    cel: Expression,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Expression {
    expression: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ClaimSpec {
    pub devices: Wanted,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Wanted {
    #[serde(deserialize_with = "or_default")]
    pub requests: Vec<Request>,
    constraints: Vec<Present>,
    pub config: Vec<Value>,
}

/// In v1 its terms stand under `exactly`, and in v1beta1 beside its name.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Request {
    pub name: String,
    exactly: Option<Box<Request>>,
    first_available: Vec<Request>,
    pub device_class_name: String,
    selectors: Vec<Selector>,
    allocation_mode: String,
    count: Option<u32>,
    admin_access: bool,
    capacity: Option<Present>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ResourceClaim {
    pub metadata: Metadata,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClaimStatus {
    allocation: Option<Allocated>,
    #[serde(deserialize_with = "or_default")]
    pub reserved_for: Vec<Consumer>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Allocated {
    devices: Results,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Results {
    #[serde(deserialize_with = "or_default")]
    results: Vec<Given>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Given {
    #[serde(flatten)]
    id: DeviceId,
    #[serde(deserialize_with = "or_default")]
    admin_access: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Consumer {
    name: String,
    pub uid: String,
}

/// What a pod says of its claims.
#[derive(Debug)]
pub(super) struct PodClaims {
    name: String,
    uid: String,
    /// The keys of each one's claim and template, as far as it names them.
    listed: Vec<[Option<String>; 2]>,
    /// The claim that kube-scheduler has made for its plain request.
    pub for_request: Option<String>,
}

/// The GPUs that a pod's claims ask for.
#[derive(Default)]
pub(super) struct Ask<'a> {
    pub count: u32,
    pub selections: Vec<Vec<String>>,
    /// Those of the claims that exist, and are the pod's to use.
    pub claims: Vec<&'a ResourceClaim>,
    /// Some need of theirs is beyond the model, so only kube-scheduler can allocate them.
    pub is_approximate: bool,
    /// It has a claim that cannot be found, or that asks for other devices.
    pub has_others: bool,
    /// A GPU that it is to share with the pods that have it already.
    pub shared: Option<&'a DeviceId>,
}

#[derive(Debug, Default)]
pub(super) struct Dra {
    pub slices: Slices,
    pub classes: BTreeMap<String, ClassSpec>,
    pub claims: BTreeMap<String, ResourceClaim>,
    pub templates: BTreeMap<String, ClaimSpec>,
    /// It must be cleared when a slice or a class changes.
    pub gpu_classes: OnceLock<BTreeSet<String>>,
}

impl Request {
    pub fn terms(&self) -> &Self {
        self.exactly.as_deref().or(self.first_available.first()).unwrap_or(self)
    }

    pub fn count(&self) -> u32 {
        self.terms().count.unwrap_or(1)
    }
}

impl ResourceClaim {
    pub fn is_allocated(&self) -> bool {
        self.status.allocation.is_some()
    }

    /// Access for an administrator takes nothing from others.
    pub fn devices(&self) -> impl Iterator<Item = &DeviceId> {
        self.status
            .allocation
            .iter()
            .flat_map(|own| &own.devices.results)
            .filter(|own| !own.admin_access)
            .map(|own| &own.id)
    }

    pub fn allocated_for(&self) -> Option<&String> {
        self.metadata.annotations.get(ALLOCATED_FOR)
    }

    /// Several pods can share a claim, whose devices then count for the first.
    fn is_of(&self, pod: &PodClaims) -> bool {
        let is_it = |name: &str, uid: &str| {
            if uid.is_empty() || pod.uid.is_empty() { name == pod.name } else { uid == pod.uid }
        };
        match self.status.reserved_for.first() {
            _ if !self.is_allocated() => true,
            Some(first) => is_it(&first.name, &first.uid),
            None => {
                self.allocated_for() == Some(&pod.uid)
                    || self.metadata.owner_references.iter().any(|owner| is_it(&owner.name, &owner.uid))
            }
        }
    }
}

impl PodClaims {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.listed.iter().filter_map(|[claim, _]| claim.as_ref())
    }

    pub fn of(pod: &Pod) -> Option<Self> {
        let key = |name: &String| format!("{}/{name}", pod.namespace());
        let listed = Vec::from_iter(pod.spec.resource_claims.iter().map(|own| {
            let made = pod.status.resource_claim_statuses.iter().find(|status| status.name == own.name).unwrap_or(own);
            [made.resource_claim_name.as_ref().map(key), own.resource_claim_template_name.as_ref().map(key)]
        }));
        let for_request = pod.status.extended_resource_claim_status.resource_claim_name.as_ref().map(key);
        (!listed.is_empty() || for_request.is_some()).then(|| Self {
            name: pod.metadata.name.clone(),
            uid: pod.metadata.uid.clone(),
            listed,
            for_request,
        })
    }
}

impl Dra {
    pub fn gpus(&self) -> impl Iterator<Item = Listed<'_>> {
        self.slices.nodes().flat_map(|node| self.slices.on(node))
    }

    /// What selects the devices that serve a plain request for a resource.
    pub fn selection_for(&self, resource: &str) -> Option<Vec<String>> {
        self.classes
            .values()
            .find(|class| class.extended_resource_name == resource)
            .map(|class| expressions(&class.selectors).collect())
    }

    fn is_gpu_class(&self, name: &str) -> bool {
        let selecting = || {
            let selects = |class: &ClassSpec| {
                let selection = Vec::from_iter(expressions(&class.selectors));
                self.gpus().any(|gpu| gpu.meets(&selection) == Some(true))
            };
            self.classes.iter().filter(|own| selects(own.1)).map(|own| own.0.clone()).collect()
        };
        GPU_CLASS_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || self.gpu_classes.get_or_init(selecting).contains(name)
    }

    pub fn ask(&self, pod: &PodClaims) -> Ask<'_> {
        let mut ask = Ask::default();
        for [claim, template] in &pod.listed {
            let claim = claim.as_ref().and_then(|key| self.claims.get(key));
            let wanted = claim
                .map(|claim| &claim.spec)
                .or_else(|| self.templates.get(template.as_ref()?))
                .map(|spec| &spec.devices);
            let is_for_gpus = |request: &&Request| {
                !request.terms().admin_access && self.is_gpu_class(&request.terms().device_class_name)
            };
            let requests = Vec::from_iter(wanted.iter().flat_map(|own| &own.requests).filter(is_for_gpus));
            let Some(wanted) = wanted.filter(|_| !requests.is_empty()) else {
                ask.has_others = true;
                continue;
            };
            if let Some(claim) = claim.filter(|claim| !claim.is_of(pod)) {
                ask.shared = claim.devices().next();
            } else if claim.is_none_or(|claim| !ask.claims.iter().any(|known| std::ptr::eq(*known, claim))) {
                ask.claims.extend(claim);
                ask.is_approximate |= requests.len() < wanted.requests.len() || !wanted.constraints.is_empty();
                requests.into_iter().for_each(|request| self.add(request, &mut ask));
            }
        }
        ask
    }

    fn add(&self, request: &Request, ask: &mut Ask) {
        let (terms, takes_all) = (request.terms(), request.terms().allocation_mode == "All");
        let selection = |own: &Request| {
            let of_class = self.classes.get(&own.device_class_name).map(|class| expressions(&class.selectors));
            of_class.map(|of_class| Vec::from_iter(of_class.chain(expressions(&own.selectors))))
        };
        for selection in [terms].into_iter().chain(request.first_available.iter().skip(1)).filter_map(selection) {
            ask.selections.extend((!ask.selections.contains(&selection)).then_some(selection));
        }
        let most_on_a_node = || {
            let own = selection(terms)?;
            self.slices
                .nodes()
                .map(|node| self.slices.on(node).iter().filter(|gpu| gpu.meets(&own) != Some(false)).count() as u32)
                .max()
        };
        let count = takes_all.then(most_on_a_node).flatten().unwrap_or(request.count()).max(1);
        ask.count = ask.count.saturating_add(count).min(MAX_GPUS_PER_JOB);
        ask.is_approximate |=
            takes_all || ask.selections.len() > 1 || !request.first_available.is_empty() || terms.capacity.is_some();
    }
}

fn expressions(selectors: &[Selector]) -> impl Iterator<Item = String> {
    selectors.iter().map(|own| own.cel.expression.clone())
}
