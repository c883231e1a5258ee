//! The parameters before any tuning, worked out from the jobs known so far.

use super::rule::{CPU_SHIFT, Departures, MEMORY_SHIFT, Stranding, WASTED_MILLI, Weights};
use super::waste;
use super::workload::{Inventory, Workload};
use crate::base::bits::members;
use crate::model::WHOLE_GPU_MILLI;
use crate::state::shapes::Shape;

/// The stranding weight at which stranded capacity counts as wholly wasted.
const FULL_WEIGHT: i32 = 256 * WASTED_MILLI;
/// A gap is there for certain and stranding is a guess, so gaps count this many times over.
const WASTE_EMPHASIS: i32 = 2;
/// Taking a GPU that other jobs depend on costs as much as wasting half of one.
const SCARCEST_PRICE: f64 = (512 * WASTED_MILLI) as f64;
/// What a GPU is taken to need until a GPU job is known.
const USUAL_CPU_MILLI: u64 = 8_000;
const USUAL_MEMORY_MIB: u64 = 32_768;

/// For a cluster on which jobs also end. There a gap is soon refilled, and what makes jobs wait is that no node or GPU
/// falls idle. So jobs crowd onto busy nodes, stranding counts for less, and prices must outweigh the crowding.
pub(crate) fn for_departures(inventory: &Inventory, workload: &Workload, classes: usize) -> Weights {
    let filling = for_filling(inventory, workload, classes);
    Weights {
        stranding: filling.stranding.map(|charge| Stranding { weight: charge.weight / 4, ..charge }),
        break_idle: 1500,
        loose_gpu: 200,
        loose_cpu: 150,
        prices: filling.prices.iter().map(|price| 6 * price).collect(),
        departures: Departures { by_tenants: [2000, 1500, 1000, 500], ..Departures::default() },
        ..filling
    }
}

/// For filling a cluster once: weights with these many classes' prices, and no biases.
pub(crate) fn for_filling(inventory: &Inventory, workload: &Workload, classes: usize) -> Weights {
    let cpu = |percent| per_gpu(workload, percent, |shape| shape.cpu_milli).unwrap_or(USUAL_CPU_MILLI) >> CPU_SHIFT;
    let memory = per_gpu(workload, 50, |shape| shape.memory_mib).unwrap_or(USUAL_MEMORY_MIB) >> MEMORY_SHIFT;
    let charge = |units_per_gpu: u64, weight: i32| Stranding {
        ratio: (256 * u64::from(WHOLE_GPU_MILLI) / units_per_gpu.max(1)).min(i16::MAX as u64) as i32,
        weight: if units_per_gpu == 0 { 0 } else { weight },
    };
    Weights {
        waste: waste::table(workload).into_iter().map(|cost| cost * WASTE_EMPHASIS).collect(),
        stranding: [
            charge(cpu(60), FULL_WEIGHT / 4),
            charge(cpu(30), FULL_WEIGHT / 2),
            charge(memory, FULL_WEIGHT / 4),
        ],
        // The rest only break near-ties, towards nodes that are already in use.
        break_idle: 100,
        loose_gpu: 8,
        loose_cpu: 8,
        prices: prices(inventory, workload, classes),
        ..Weights::default()
    }
}

/// The amount for each GPU that this percentage of the GPU demand stays within.
fn per_gpu(workload: &Workload, percent: u64, amount: fn(Shape) -> i32) -> Option<u64> {
    let need = |&(shape, workers): &(Shape, u64)| {
        let gpu_milli = u64::from(workload.gpu_milli(shape));
        Some(((amount(shape) as u64 * u64::from(WHOLE_GPU_MILLI)).checked_div(gpu_milli)?, gpu_milli * workers))
    };
    let mut needs: Vec<(u64, u64)> = workload.shapes.iter().filter_map(need).collect();
    needs.sort_unstable();
    let (all, mut passed) = (needs.iter().map(|need| need.1).sum::<u64>(), 0);
    let reached = needs.into_iter().find(|&(_, gpu_milli)| {
        passed += gpu_milli;
        100 * passed >= percent * all
    });
    reached.map(|need| need.0)
}

/// A class costs more the more of it would go to jobs that cannot run elsewhere, were the cluster full.
fn prices(inventory: &Inventory, workload: &Workload, classes: usize) -> Vec<i32> {
    let gpus_of = |stocks: u64| members(stocks).map(|stock| inventory.stocks[stock].gpus).sum::<u64>();
    let all_gpus: u64 = inventory.stocks.iter().map(|stock| stock.gpus).sum();
    let (mut pressure, mut all_milli) = (vec![0.0; inventory.stocks.len()], 0.0);
    for &(shape, workers) in &workload.shapes {
        let (stocks, milli) = (workload.demand(shape).stocks, (workers * u64::from(workload.gpu_milli(shape))) as f64);
        let gpus = gpus_of(stocks);
        all_milli += milli;
        members(stocks).for_each(|stock| pressure[stock] += milli * (all_gpus - gpus) as f64 / gpus as f64);
    }
    let mut prices = vec![0; classes];
    for (stock, pressure) in inventory.stocks.iter().zip(pressure) {
        let claimed = (pressure / f64::max(all_milli, 1.0)).min(1.0);
        prices[stock.class] = prices[stock.class].max((claimed * SCARCEST_PRICE) as i32);
    }
    prices
}
