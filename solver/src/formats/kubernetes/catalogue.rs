//! The objects besides nodes and pods that bear on where a pod may go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::claims::{ClaimSpec, ClassSpec, Dra, PodClaims, ResourceClaim};
use super::disruption::{self, Budget};
use super::objects::{Metadata, Pod};
use super::slices::SliceSpec;
use super::volumes::{VolumeClaimSpec, VolumeSpec, Volumes};
use super::workloads::{self, Gang, ObjectKey};
use crate::model::{DisruptionBudget, Labels};

/// What a warning calls the needs that other objects have to explain.
pub(super) const DRA_CLAIMS: &str = "DRA claims";
pub(super) const VOLUMES: &str = "persistent volumes";

/// One kind of them, as the API server serves it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

const fn kind(group: &'static str, version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { group, version, name, plural }
}

pub static KINDS: [Kind; 20] = [
    kind("", "v1", "Namespace", "namespaces"),
    kind("", "v1", "PersistentVolume", "persistentvolumes"),
    kind("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    kind("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"),
    kind("resource.k8s.io", "v1", "DeviceClass", "deviceclasses"),
    kind("resource.k8s.io", "v1", "ResourceSlice", "resourceslices"),
    kind("resource.k8s.io", "v1", "ResourceClaim", "resourceclaims"),
    kind("resource.k8s.io", "v1", "ResourceClaimTemplate", "resourceclaimtemplates"),
    kind("scheduling.volcano.sh", "v1beta1", "PodGroup", "podgroups"),
    kind("scheduling.run.ai", "v2alpha2", "PodGroup", "podgroups"),
    kind("scheduling.x-k8s.io", "v1alpha1", "PodGroup", "podgroups"),
    kind("jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets"),
    kind("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets"),
    kind("ray.io", "v1", "RayCluster", "rayclusters"),
    kind("kubeflow.org", "v1", "PyTorchJob", "pytorchjobs"),
    kind("kubeflow.org", "v1", "TFJob", "tfjobs"),
    kind("kubeflow.org", "v1", "XGBoostJob", "xgboostjobs"),
    kind("kubeflow.org", "v1", "PaddleJob", "paddlejobs"),
    kind("kubeflow.org", "v1", "JAXJob", "jaxjobs"),
    kind("kubeflow.org", "v2beta1", "MPIJob", "mpijobs"),
];

impl Kind {
    /// The first of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    /// Its objects say how large a gang is.
    pub fn is_workload(&self) -> bool {
        workloads::family_of(self.name).is_some()
    }

    pub fn lists_devices(&self) -> bool {
        ["DeviceClass", "ResourceSlice"].contains(&self.name)
    }

    /// Reads one of its objects.
    pub fn parse(&'static self, json: &[u8]) -> serde_json::Result<Entry> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Object<Spec: Default> {
            metadata: Metadata,
            spec: Spec,
        }
        fn spec<Spec: Default + DeserializeOwned>(json: &[u8]) -> serde_json::Result<Spec> {
            serde_json::from_slice(json).map(|object: Object<Spec>| object.spec)
        }
        let Object::<serde::de::IgnoredAny> { metadata, .. } = serde_json::from_slice(json)?;
        let body = match (self.name, workloads::family_of(self.name)) {
            (_, Some(family)) => Body::Workload(family, workloads::size_of(family, &metadata, &spec::<Value>(json)?)),
            ("Namespace", _) => Body::Namespace(metadata.labels.clone()),
            ("PersistentVolume", _) => Body::Volume(spec(json)?),
            ("PersistentVolumeClaim", _) => Body::VolumeClaim(spec(json)?),
            ("PodDisruptionBudget", _) => Body::Budget(Budget::new(&metadata, serde_json::from_slice(json)?)),
            ("DeviceClass", _) => Body::Class(spec(json)?),
            ("ResourceSlice", _) => Body::Slice(spec(json)?),
            ("ResourceClaim", _) => Body::Claim(Box::new(serde_json::from_slice(json)?)),
            _ => Body::Template(spec::<Object<ClaimSpec>>(json)?.spec),
        };
        Ok(Entry { kind: self, namespace: metadata.namespace().into(), name: metadata.name, body })
    }
}

/// One object, less all that does not bear on placement.
#[derive(Debug, Clone)]
pub struct Entry {
    pub kind: &'static Kind,
    namespace: String,
    name: String,
    body: Body,
}

#[derive(Debug, Clone)]
enum Body {
    Namespace(Labels),
    Volume(VolumeSpec),
    VolumeClaim(VolumeClaimSpec),
    Budget(Budget),
    Class(ClassSpec),
    Slice(SliceSpec),
    Claim(Box<ResourceClaim>),
    Template(ClaimSpec),
    /// Its family, and its gang's size.
    Workload(&'static str, u32),
}

#[derive(Debug, Default)]
pub struct Catalogue {
    /// Each one's labels.
    pub(super) namespaces: FxHashMap<String, Labels>,
    /// By namespace, and then by name.
    budgets: BTreeMap<(String, String), Budget>,

    gang_sizes: BTreeMap<ObjectKey, (&'static Kind, u32)>,
    pub(super) volumes: Volumes,
    pub(super) dra: Dra,
    /// Those of which it has all.
    complete: BTreeSet<&'static Kind>,
}

fn put<Key: Ord, T: PartialEq>(all: &mut BTreeMap<Key, T>, key: Key, value: T, exists: bool) -> bool {
    let is_changed = all.get(&key) != exists.then_some(&value);
    _ = if exists { all.insert(key, value) } else { all.remove(&key) };
    is_changed
}

impl Catalogue {
    /// Lists an object or takes it off, and says whether that changed anything.
    pub fn put(&mut self, Entry { kind, namespace, name, body }: Entry, exists: bool) -> bool {
        let key = format!("{namespace}/{name}");
        self.complete.insert(kind);
        let is_changed = match body {
            Body::Namespace(labels) if exists => self.namespaces.insert(name, labels.clone()) != Some(labels),
            Body::Namespace(_) => self.namespaces.remove(&name).is_some(),
            Body::Volume(spec) => put(&mut self.volumes.by_name, name, spec, exists),
            Body::VolumeClaim(spec) => put(&mut self.volumes.claims, key, spec, exists),
            Body::Budget(budget) => put(&mut self.budgets, (namespace, name), budget, exists),
            Body::Class(spec) => put(&mut self.dra.classes, name, spec, exists),
            Body::Slice(spec) => self.dra.slices.put(name, spec, exists),
            Body::Claim(claim) => put(&mut self.dra.claims, key, *claim, exists),
            Body::Template(spec) => put(&mut self.dra.templates, key, spec, exists),
            Body::Workload(family, size) => put(&mut self.gang_sizes, (family, key), (kind, size), exists),
        };
        if is_changed && kind.lists_devices() {
            self.dra.gpu_classes.take();
        }
        is_changed
    }

    /// Follows a fresh list of one kind, or with `None` learns that it cannot be read. Says whether that may be news.
    pub fn replace(&mut self, kind: &'static Kind, entries: Option<Vec<Entry>>) -> bool {
        if entries.is_none() && !self.complete.contains(kind) {
            return false;
        }
        match kind.name {
            "Namespace" => self.namespaces.clear(),
            "PersistentVolume" => self.volumes.by_name.clear(),
            "PersistentVolumeClaim" => self.volumes.claims.clear(),
            "PodDisruptionBudget" => self.budgets.clear(),
            "DeviceClass" => self.dra.classes.clear(),
            "ResourceSlice" => self.dra.slices = Default::default(),
            "ResourceClaim" => self.dra.claims.clear(),
            "ResourceClaimTemplate" => self.dra.templates.clear(),
            _ => self.gang_sizes.retain(|_, own| own.0 != kind),
        }
        self.dra.gpu_classes.take();
        _ = if entries.is_some() { self.complete.insert(kind) } else { self.complete.remove(kind) };
        entries.into_iter().flatten().for_each(|entry| _ = self.put(entry, true));
        true
    }

    /// Whether it has all the objects of this kind.
    pub fn knows(&self, kind: &str) -> bool {
        self.complete.iter().any(|own| own.name == kind)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = (&String, &Labels)> {
        self.namespaces.iter()
    }

    pub fn namespace_label(&self, namespace: &str, key: &str) -> Option<&String> {
        self.namespaces.get(namespace)?.get(key)
    }

    pub fn lists_gpus_of(&self, node: &str) -> bool {
        !self.dra.slices.on(node).is_empty()
    }

    /// The GPUs that a pod's claims ask for.
    pub fn claimed_gpus(&self, pod: &Pod) -> u32 {
        PodClaims::of(pod).map_or(0, |claims| self.dra.ask(&claims).count)
    }

    /// Whether claims are listed, and one that a pod names is not.
    pub fn lacks_claim_of(&self, pod: &Pod) -> bool {
        PodClaims::of(pod).is_some_and(|own| own.keys().any(|key| !self.dra.claims.contains_key(key)))
            && self.knows("ResourceClaim")
    }

    pub fn wants_gpus(&self, pod: &Pod) -> bool {
        pod.requests_gpus() || self.claimed_gpus(pod) > 0
    }

    /// Whether kube-scheduler could refuse a node for a reason that the model lacks.
    pub fn lacks_rules_of(&self, pod: &Pod) -> bool {
        let ask = PodClaims::of(pod).map(|claims| self.dra.ask(&claims));
        !pod.unmodelled().is_empty()
            || ask.is_some_and(|ask| ask.is_approximate || ask.has_others)
            || pod.volume_claims().iter().any(|claim| self.volumes.reach_of(claim).is_none())
    }

    /// The name of a running pod's disruption budget, and how many evictions that allows.
    pub fn budget_of(&self, pod: &Pod) -> Option<(String, u32)> {
        let budget = self.budget_for(pod.namespace(), &pod.metadata.labels).filter(|_| pod.counts_in_budgets())?;
        Some((budget.name.clone(), budget.allowed))
    }

    pub(super) fn budget_for(&self, namespace: &str, labels: &Labels) -> Option<Arc<DisruptionBudget>> {
        let later = self.budgets.range((namespace.to_owned(), String::new())..);
        disruption::covering(later.take_while(|own| own.0.0 == namespace).map(|own| own.1), labels)
    }

    /// The size that a gang's own object states.
    pub(super) fn size_of(&self, object: &ObjectKey) -> Option<u32> {
        self.gang_sizes.get(object).map(|own| own.1)
    }

    /// The gang that a pod must start with on a live cluster. Without a label, that takes a known size above one.
    pub fn gang_of(&self, pod: &Pod) -> Option<Gang> {
        let gang = pod.gang()?;
        let size = match &gang.object {
            Some(object) => self.size_of(object).or(gang.size.filter(|_| gang.is_labelled)),
            None => gang.size,
        };
        (size > Some(1) || gang.is_labelled).then_some(Gang { size, ..gang })
    }

    /// Whether a pod's gang has an object of a kind that is listed, and that one is not.
    pub fn lacks_object_of(&self, pod: &Pod) -> bool {
        let is_listed = |family| self.complete.iter().any(|kind| workloads::family_of(kind.name) == Some(family));
        pod.gang()
            .filter(|gang| !gang.is_labelled)
            .and_then(|gang| gang.object)
            .is_some_and(|object| is_listed(object.0) && self.size_of(&object).is_none())
    }
}
