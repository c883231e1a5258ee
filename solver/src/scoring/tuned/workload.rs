//! What a set of jobs looks like to a cluster.

use rustc_hash::FxHashMap;

use super::classes::Classes;
use crate::state::fleet::{Card, Fleet};
use crate::state::shapes::{Demand, Shape};

/// A kind of GPU, with how many the cluster has and its price class.
pub(crate) struct Stock {
    pub card: Card,
    pub gpus: u64,
    pub class: usize,
}

/// The commonest kinds of GPU, which stand for all of them in estimates.
const MAX_STOCKS: usize = 64;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct DemandStats {
    /// The thousandths that it takes of an average GPU among those that it accepts.
    pub part_milli: u32,
    /// See [`Group::narrowness`](crate::scoring::tuned::order::Group::narrowness).
    pub narrowness: u8,
    /// A bit for each stock that it accepts.
    pub stocks: u64,
}

/// The cluster's GPUs, counted by kind.
pub(crate) struct Inventory {
    pub(crate) stocks: Vec<Stock>,
}

impl Inventory {
    pub fn new(fleet: &Fleet, classes: &Classes) -> Self {
        let mut counts: FxHashMap<(Card, u8), u64> = FxHashMap::default();
        for (&card, &class) in fleet.cards.iter().zip(&classes.tags.card_class).filter(|(card, _)| !card.cordoned) {
            *counts.entry((Card { index: 0, link: None, ..card }, class)).or_default() += 1;
        }
        let stock = |((card, class), gpus)| Stock { card, gpus, class: usize::from(class) };
        let mut stocks: Vec<Stock> = counts.into_iter().map(stock).collect();
        stocks.sort_unstable_by_key(|stock| (std::cmp::Reverse(stock.gpus), stock.card));
        stocks.truncate(MAX_STOCKS);
        Self { stocks }
    }

    pub fn stats(&self, fleet: &Fleet, demand: &Demand) -> DemandStats {
        let (mut stocks, mut gpus, mut parts_milli, mut all_gpus) = (0, 0, 0, 0);
        for (position, stock) in self.stocks.iter().enumerate() {
            all_gpus += stock.gpus;
            if demand.accepts(&stock.card) {
                stocks |= 1 << position;
                gpus += stock.gpus;
                parts_milli += stock.gpus * u64::from(demand.part_of(stock.card.memory_mib));
            }
        }
        // Halvings are counted to the nearest, so that two thirds of the cluster is not yet narrow.
        let halvings = |all: u64, part: u64| (3 * all / (2 * part.max(1))).max(1).ilog2() as u8;
        let by_labels = demand.candidates(fleet).map_or(0, |nodes| halvings(fleet.len() as u64, nodes.len() as u64));
        DemandStats {
            part_milli: parts_milli.checked_div(gpus).map_or(demand.share_milli, |part| part as u32),
            narrowness: halvings(all_gpus, gpus).max(by_labels),
            stocks,
        }
    }
}

/// Distinct shapes with their numbers of workers.
pub(crate) struct Workload<'a> {
    pub shapes: Vec<(Shape<'a>, u64)>,
    demands: FxHashMap<u32, DemandStats>,
}

impl<'a> Workload<'a> {
    pub fn new(fleet: &Fleet, inventory: &Inventory, shapes: Vec<(Shape<'a>, u64)>) -> Self {
        let mut demands = FxHashMap::default();
        for (shape, _) in &shapes {
            demands.entry(shape.demand_id).or_insert_with(|| inventory.stats(fleet, shape.demand));
        }
        Self { shapes, demands }
    }

    /// The figures of one of its shapes.
    pub(crate) fn demand(&self, shape: Shape) -> DemandStats {
        self.demands[&shape.demand_id]
    }

    /// The GPU capacity that one worker of one of its shapes takes.
    pub fn gpu_milli(&self, shape: Shape) -> u32 {
        shape.demand.count * self.demand(shape).part_milli
    }
}
