//! Tuned parameters, keyed by meaning so that they carry over to another cluster, and their file format.

use serde::{Deserialize, Serialize};

use super::bounds::{MAX_BIAS, MAX_DEPARTURE_COST, MAX_PRICE, MAX_WASTE, SCALARS, scalars, set_scalars};
use super::classes::{Classes, GpuClass, NodeType};
use super::order::{COARSEST, Group, MAX_GROUPS, MAX_KEY, Order};
use super::rule::{Departures, KINDS, LEVELS, Weights};
use super::workload::{DemandStats, Workload};
use crate::state::shapes::Shape;
use crate::{InputError, Result};

const FORMAT: &str = "swarmfit-parameters";
/// Version 2 adds `departures`. Parameters that have none are written as version 1, which older releases read.
const VERSION: u32 = 2;
const MAX_BYTES: usize = 1 << 20;

/// What the swarm tunes: the costs by which each job's node is chosen, and the order of a batch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameters {
    waste: Vec<i32>,
    scalars: [i32; SCALARS.len()],
    prices: Vec<Price>,
    biases: Vec<Bias>,
    departures: Departures,
    pub(crate) order: Order,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    /// `None` for the classes that are too rare to be named.
    gpu: Option<GpuClass>,
    price: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bias {
    node: Option<NodeType>,
    by_kind: [i32; KINDS],
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Key {
    group: Group,
    key: i32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: String,
    version: u32,
    weights: std::collections::BTreeMap<String, i32>,
    prices: Vec<Price>,
    biases: Vec<Bias>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    departures: Option<Departures>,
    order_coarseness: u8,
    order: Vec<Key>,
    waste: Vec<i32>,
}

/// What every version of the file starts with.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

impl Parameters {
    pub(crate) fn new(classes: &Classes, weights: &Weights, order: Order) -> Self {
        let prices = classes.gpu_classes.iter().zip(&weights.prices);
        let biases = classes.node_types.iter().zip(weights.biases.as_chunks().0);
        Self {
            waste: weights.waste.clone(),
            scalars: scalars(weights),
            prices: prices.map(|(gpu, &price)| Price { gpu: gpu.clone(), price }).collect(),
            biases: biases.map(|(node, &by_kind)| Bias { node: node.clone(), by_kind }).collect(),
            departures: weights.departures,
            order,
        }
    }

    /// The same, with an order key for each group of this queue.
    pub(crate) fn regrouped(self, queue: &Workload) -> Self {
        Self { order: self.order.regrouped(queue, &self.waste), ..self }
    }

    /// A shape's place in the order of a batch; lower goes first. Zero if they have no order.
    pub(crate) fn rank(&self, stats: impl FnOnce() -> DemandStats, shape: Shape) -> u64 {
        if self.order.keys.is_empty() { 0 } else { self.order.rank(stats(), shape, &self.waste) }
    }

    /// The same, for jobs in their input order.
    pub(crate) fn unordered(&self) -> Self {
        Self { order: Order::default(), ..self.clone() }
    }

    pub(crate) fn waste(&self) -> &[i32] {
        &self.waste
    }

    /// Whether they are meant for a cluster on which jobs end.
    pub(crate) fn expect_departures(&self) -> bool {
        self.departures != Departures::default()
    }

    pub(crate) fn use_run_times(&self) -> bool {
        self.departures.uses_run_times()
    }

    /// The same, for the kernels that fill a cluster.
    pub(crate) fn without_departures(&self) -> Self {
        Self { departures: Departures::default(), ..self.clone() }
    }

    /// The weights for a fleet. A class or a type that the parameters do not know costs nothing.
    pub(crate) fn weights(&self, classes: &Classes) -> Weights {
        let price = |class| self.prices.iter().find(|entry| &entry.gpu == class).map_or(0, |entry| entry.price);
        let bias =
            |node| self.biases.iter().find(|entry| &entry.node == node).map_or([0; KINDS], |entry| entry.by_kind);
        let mut weights = Weights {
            waste: self.waste.clone(),
            prices: classes.gpu_classes.iter().map(price).collect(),
            biases: classes.node_types.iter().flat_map(bias).collect(),
            departures: self.departures,
            ..Weights::default()
        };
        set_scalars(&mut weights, &self.scalars);
        weights
    }

    /// The versioned file format.
    pub fn to_json(&self) -> String {
        let file = File {
            format: FORMAT.into(),
            version: if self.expect_departures() { VERSION } else { 1 },
            departures: self.expect_departures().then_some(self.departures),
            weights: SCALARS.iter().map(|scalar| scalar.name.into()).zip(self.scalars).collect(),
            prices: self.prices.clone(),
            biases: self.biases.clone(),
            order_coarseness: self.order.coarseness,
            order: self.order.keys.iter().map(|&(group, key)| Key { group, key }).collect(),
            waste: self.waste.clone(),
        };
        serde_json::to_string(&file).expect("plain data serialises") + "\n"
    }

    /// Reads what [`Self::to_json`] wrote, up to 1 MiB.
    pub fn from_json(text: &str) -> Result<Self, InputError> {
        if text.len() > MAX_BYTES {
            return Err(invalid("the parameters are larger than 1 MiB"));
        }
        let text = text.trim_start_matches('\u{feff}');
        let header: Header = parse(text)?;
        if header.format.as_deref() != Some(FORMAT) {
            return Err(invalid("these are not swarmfit's tuned parameters"));
        }
        if let Some(version) = header.version.filter(|&version| version > VERSION.into()) {
            let cause = format!("the parameters have format version {version}, and this release reads up to {VERSION}");
            return Err(InputError::new("unsupported_version", cause, "upgrade swarmfit, or tune again"));
        }
        Self::from_file(parse(text)?)
    }

    fn from_file(mut file: File) -> Result<Self, InputError> {
        let mut scalars = [0; SCALARS.len()];
        for (value, scalar) in scalars.iter_mut().zip(&SCALARS) {
            *value = file.weights.remove(scalar.name).ok_or_else(|| invalid(format!("{} is missing", scalar.name)))?;
            within(scalar.name, [*value], scalar.least, scalar.most)?;
        }
        if let Some(name) = file.weights.keys().next() {
            return Err(invalid(format!("there is no weight {name:?}")));
        }
        if file.waste.len() != LEVELS || file.waste[0] != 0 || file.waste[LEVELS - 1] != 0 {
            return Err(invalid(format!("waste must list {LEVELS} costs, the first and the last 0")));
        }
        within("waste", file.waste.iter().copied(), -MAX_WASTE, MAX_WASTE)?;
        within("a price", file.prices.iter().map(|entry| entry.price), -MAX_PRICE, MAX_PRICE)?;
        within("a bias", file.biases.iter().flat_map(|entry| entry.by_kind), -MAX_BIAS, MAX_BIAS)?;
        let departures = file.departures.unwrap_or_default();
        within("by_tenants", departures.by_tenants, -MAX_DEPARTURE_COST, MAX_DEPARTURE_COST)?;
        within("outlast_node", [departures.outlast_node], 0, MAX_DEPARTURE_COST)?;
        within("outlast_gpu", [departures.outlast_gpu], 0, MAX_DEPARTURE_COST)?;
        within("an order key", file.order.iter().map(|entry| entry.key), -MAX_KEY, MAX_KEY)?;
        within("the number of order keys", [file.order.len() as i32], 0, MAX_GROUPS as i32)?;
        within("order_coarseness", [file.order_coarseness.into()], 0, COARSEST.into())?;
        let mut keys: Vec<_> = file.order.iter().map(|entry| (entry.group, entry.key)).collect();
        keys.sort_unstable();
        let order = Order { coarseness: file.order_coarseness, keys };
        Ok(Self { waste: file.waste, scalars, prices: file.prices, biases: file.biases, departures, order })
    }
}

fn invalid(cause: impl Into<String>) -> InputError {
    InputError::new(
        "invalid_parameters",
        cause,
        "use parameters as `swarmfit tune` or `solve --save-params` wrote them",
    )
}

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, InputError> {
    serde_json::from_str(text).map_err(|error| invalid(format!("the parameters cannot be read: {error}")))
}

fn within(what: &str, values: impl IntoIterator<Item = i32>, least: i32, most: i32) -> Result<(), InputError> {
    match values.into_iter().find(|value| !(least..=most).contains(value)) {
        Some(value) => Err(invalid(format!("{what} is {value}, outside {least} to {most}"))),
        None => Ok(()),
    }
}
