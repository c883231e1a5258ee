//! Chooses the nodes and jobs that the swarm tunes on: all of them, or a sample at the same load.

use crate::base::random::Stream;
use crate::scoring::cost::KEY_NODES;
use crate::scoring::tuned::workload::Workload;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::session::Entry;
use crate::state::shapes::Shape;

pub(super) const MAX_NODES: usize = KEY_NODES;
pub(super) const MAX_GPUS: usize = 16_384;
pub(super) const MAX_WORKERS: usize = 16_384;
/// Fewer nodes say nothing about packing, so a very long queue is sampled at a lower load instead.
const MIN_NODES: usize = 16;
/// A replay ends early once it asks for this many quarters of the CPU or the memory.
const MAX_QUARTERS: u64 = 5;

/// The sample's nodes, and its jobs with the number of workers taken from each.
pub(super) struct Sample<'a> {
    pub nodes: Vec<usize>,
    pub entries: Vec<Entry<'a>>,
}

/// A queue, thinned evenly across its shapes if it or the cluster is too large.
pub(super) fn of_batch<'a>(fleet: &Fleet, entries: &[Entry<'a>], stream: Stream) -> Sample<'a> {
    let workers: usize = entries.iter().map(|entry| entry.workers as usize).sum();
    let nodes = nodes(fleet, workers, stream);
    let wanted = (workers * nodes.len()).div_ceil(fleet.len().max(1)).min(MAX_WORKERS);
    if wanted == workers {
        return Sample { nodes, entries: entries.to_vec() };
    }
    let mut by_shape = entries.to_vec();
    by_shape.sort_by_key(|entry| entry.shape);
    let mut credit = stream.below(1, workers);
    by_shape.retain_mut(|entry| {
        credit += entry.workers as usize * wanted;
        (entry.workers, credit) = ((credit / workers) as u32, credit % workers);
        entry.workers > 0
    });
    Sample { nodes, entries: by_shape }
}

/// Arrivals like those of the history, in random order, that ask for all the free GPU capacity.
pub(super) fn of_history<'a, 's>(
    fleet: &Fleet,
    free: &FreeCapacity,
    history: &[Entry<'a>],
    workload: &Workload,
    shape_of: impl Fn(u32) -> Shape<'s>,
    stream: Stream,
) -> Sample<'a> {
    let needs = |shape: Shape, workers: u64| {
        [workload.gpu_milli(shape).into(), shape.cpu_milli as u64, shape.memory_mib as u64].map(|need| need * workers)
    };
    let (mut asked, mut workers) = ([0; 3], 0);
    for &(shape, count) in &workload.shapes {
        asked.iter_mut().zip(needs(shape, count)).for_each(|(sum, need)| *sum += need);
        workers += count;
    }
    let all_nodes: Vec<usize> = (0..fleet.len()).collect();
    let until_full = allowance(fleet, free, &all_nodes)
        .into_iter()
        .zip(asked)
        .filter(|&(available, asked)| available > 0 && asked > 0);
    let expected =
        until_full.map(|(available, asked)| u128::from(available) * u128::from(workers) / u128::from(asked)).min();
    let nodes = nodes(fleet, expected.map_or(0, |workers| workers.min(u32::MAX.into()) as usize), stream);

    let mut left = allowance(fleet, free, &nodes).map(|available| if available == 0 { u64::MAX } else { available });
    let (mut deck, mut entries, mut workers_left) = (history.to_vec(), Vec::new(), MAX_WORKERS as u32);
    while workers_left > 0 && !deck.is_empty() && !left.contains(&0) {
        // Dealing each job once before any comes again keeps the mix closest to the history's.
        let dealt = entries.len() % deck.len();
        let drawn = dealt + stream.below(2 + entries.len() as u32, deck.len() - dealt);
        deck.swap(dealt, drawn);
        let entry = Entry { workers: deck[dealt].workers.min(workers_left), ..deck[dealt] };
        let needs = needs(shape_of(entry.shape), entry.workers.into());
        left.iter_mut().zip(needs).for_each(|(left, need)| *left = left.saturating_sub(need));
        workers_left -= entry.workers;
        entries.push(entry);
    }
    Sample { nodes, entries }
}

/// The GPU capacity, CPU and memory at which a replay on these nodes ends.
fn allowance(fleet: &Fleet, free: &FreeCapacity, nodes: &[usize]) -> [u64; 3] {
    let sum = |amount: &dyn Fn(usize) -> i32| nodes.iter().map(|&node| amount(node).max(0) as u64).sum::<u64>();
    [
        sum(&|node| free.summary(fleet, node).total_milli),
        sum(&|node| free.cpu_milli[node]) * MAX_QUARTERS / 4,
        sum(&|node| free.memory_mib[node]) * MAX_QUARTERS / 4,
    ]
}

/// Nodes at even steps through the hardware order, which gives each type its share.
fn nodes(fleet: &Fleet, workers: usize, stream: Stream) -> Vec<usize> {
    let all = fleet.len();
    let part = |most: usize, of: usize| all * most / of.max(1);
    let by_workers = part(MAX_WORKERS, workers).max(MIN_NODES);
    let mut wanted = all.min(MAX_NODES).min(part(MAX_GPUS, fleet.cards.len())).min(by_workers);
    loop {
        let offset = stream.below(0, all);
        let nodes: Vec<usize> = (0..wanted).map(|step| (step * all + offset) / wanted).collect();
        if nodes.iter().map(|&node| fleet.gpu_range(node).len()).sum::<usize>() <= MAX_GPUS {
            return nodes;
        }
        wanted -= 1;
    }
}
