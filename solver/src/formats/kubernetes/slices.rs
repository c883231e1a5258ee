//! The GPUs that drivers list in ResourceSlices.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::MIG_PREFIX;
use super::constraints::Taint;
use super::objects::Present;
use super::quantity::{Quantity, or_default};
use super::selectors::{Attribute, Evaluator, Memo};
use crate::model;
use crate::model::limits::{MAX_GPU_MEMORY_MIB, MAX_GPUS_PER_NODE};

/// How the names of NVIDIA's, AMD's and Intel's drivers begin.
const GPU_DRIVER_PREFIX: &str = "gpu.";

/// A device's name in the whole cluster, as an allocation gives it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub(super) struct DeviceId {
    pub driver: String,
    pub pool: String,
    pub device: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SliceSpec {
    driver: String,
    node_name: String,
    pool: Pool,
    #[serde(deserialize_with = "or_default")]
    devices: Vec<Device>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Pool {
    name: String,
    generation: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    name: String,
    attributes: BTreeMap<String, Attribute>,
    capacity: BTreeMap<String, Capacity>,
    taints: Vec<Taint>,
    consumes_counters: Vec<Present>,
    allow_multiple_allocations: bool,
    binding_conditions: Vec<String>,
    /// In v1beta1, this has all but the name.
    basic: Option<Box<Device>>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Capacity {
    value: Value,
}

#[derive(Debug)]
struct Slice {
    spec: SliceSpec,
    /// Whether each device meets an expression, unless that cannot be evaluated.
    verdicts: Memo<Option<Arc<[bool]>>>,
}

/// By node, and then by name.
#[derive(Debug, Default)]
pub(super) struct Slices(BTreeMap<String, BTreeMap<String, Slice>>);

/// One GPU.
#[derive(Clone, Copy)]
pub(super) struct Listed<'a> {
    slice: &'a Slice,
    position: usize,
}

impl Capacity {
    fn text(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned)
    }
}

impl Device {
    fn body(&self) -> &Self {
        self.basic.as_deref().unwrap_or(self)
    }
}

impl Slices {
    /// Lists a slice or takes it off, and says whether that changed anything. Only a node's own GPUs are kept.
    pub fn put(&mut self, name: String, spec: SliceSpec, exists: bool) -> bool {
        if !spec.driver.starts_with(GPU_DRIVER_PREFIX) || spec.node_name.is_empty() {
            return false;
        }
        let (node, slices) = (spec.node_name.clone(), self.0.entry(spec.node_name.clone()).or_default());
        let is_changed = slices.get(&name).map(|known| &known.spec) != exists.then_some(&spec);
        if !exists {
            slices.remove(&name);
        } else if is_changed {
            slices.insert(name, Slice { spec, verdicts: Memo::default() });
        }
        if slices.is_empty() {
            self.0.remove(&node);
        }
        is_changed
    }

    pub fn nodes(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// A GPU's index is its position here. Only a pool's latest generation counts.
    pub fn on(&self, node: &str) -> Vec<Listed<'_>> {
        let slices = || self.0.get(node).into_iter().flat_map(BTreeMap::values);
        let supersedes = |a: &SliceSpec, b: &SliceSpec| {
            (&a.driver, &a.pool.name) == (&b.driver, &b.pool.name) && a.pool.generation > b.pool.generation
        };
        let current = slices().filter(|slice| !slices().any(|other| supersedes(&other.spec, &slice.spec)));
        current
            .flat_map(|slice| (0..slice.spec.devices.len()).map(move |position| Listed { slice, position }))
            .take(MAX_GPUS_PER_NODE)
            .collect()
    }
}

impl Listed<'_> {
    fn device(&self) -> &Device {
        &self.slice.spec.devices[self.position]
    }

    pub fn id(&self) -> DeviceId {
        let SliceSpec { driver, pool, .. } = &self.slice.spec;
        DeviceId { driver: driver.clone(), pool: pool.name.clone(), device: self.device().name.clone() }
    }

    pub fn is(&self, id: &DeviceId) -> bool {
        self.device().name == id.device && self.slice.spec.pool.name == id.pool && self.slice.spec.driver == id.driver
    }

    /// Whether one claim takes all of it and nothing of another device, and no more is needed to allocate it.
    pub fn is_plain(&self) -> bool {
        let own = self.device().body();
        own.consumes_counters.is_empty() && !own.allow_multiple_allocations && own.binding_conditions.is_empty()
    }

    pub fn to_model(self) -> model::Device {
        let (own, driver) = (self.device().body(), &self.slice.spec.driver);
        let keys = |name: &str| [name.to_owned(), format!("{driver}/{name}")];
        let text = |name: &str| keys(name).iter().find_map(|key| own.attributes.get(key)?.string.clone());
        let product = text("productName").or_else(|| text("model")).unwrap_or_else(|| driver.clone());
        let model = match text("profile").filter(|_| text("type").as_deref() == Some("mig")) {
            Some(profile) => format!("{MIG_PREFIX}{profile}"),
            None if driver == "gpu.amd.com" => format!("amd.com/gpu:{product}"),
            None => product,
        };
        let memory = keys("memory").iter().find_map(|key| Quantity::parse(&own.capacity.get(key)?.text()));
        model::Device {
            memory_mib: memory.map(|memory| memory.mib_down(MAX_GPU_MEMORY_MIB)).filter(|&mib| mib > 0),
            uuid: text("uuid"),
            cordoned: own.taints.iter().any(|taint| taint.bars(&[])),
            ..model::Device::new(model)
        }
    }

    /// Whether it meets every expression; `None` if it meets the others and one cannot be evaluated.
    pub fn meets(&self, selection: &[String]) -> Option<bool> {
        let Slice { spec, verdicts } = self.slice;
        let judge = |expression: &str| {
            let evaluator = Evaluator::new();
            let subject = |own: &Device| {
                evaluator.subject(
                    &spec.driver,
                    &own.attributes,
                    own.capacity.iter().map(|(name, amount)| (name, amount.text())),
                )
            };
            spec.devices.iter().map(|own| evaluator.meets(&subject(own.body()), expression)).collect()
        };
        let mut verdict = Some(true);
        for expression in selection {
            match verdicts.get(expression, || judge(expression)) {
                Some(each) if !each[self.position] => return Some(false),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }
}
