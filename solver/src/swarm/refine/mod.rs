//! Local search on a finished placement: it trades jobs between nodes and the queue, and never loses value.
//!
//! A round deals nodes and left-out jobs into partitions, which threads repack apart. The deal depends on the seed
//! alone, so a count of rounds gives the same answer on any number of threads.

mod partition;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use self::partition::{NodeJobs, Partition, Workspace, below};
use super::budget::{Budget, Progress};
use super::fitness::{self, PlacedTotals};
use crate::backend::arbiter::{Outlook, Turns};
use crate::base::random::Stream;
use crate::base::time::NEVER_MS;
use crate::constraints;
use crate::constraints::reservation;
use crate::scheduler::Scheduler;
use crate::scoring::baselines::FirstFit;
use crate::scoring::cache::ScoreCache;
use crate::scoring::cost::Scorer;
use crate::scoring::tuned::workload::Inventory;
use crate::state::capacity::FreeCapacity;
use crate::state::cluster::ClusterState;
use crate::state::fleet::{Choice, Fleet, GpuSet};
use crate::state::gang::GangId;
use crate::state::queue::QueueKey;
use crate::state::shapes::Shapes;

/// The most that one round deals, which keeps it to some tens of milliseconds.
const MAX_NODES: usize = 2048;
const MAX_LEFT_OUT: usize = 4096;
const MAX_PARTITIONS: usize = 32;
/// A smaller district has too few trades to find.
const MIN_NODES_EACH: usize = 24;
const MIN_LEFT_OUT_EACH: usize = 8;
/// The search ends after this many rounds with no gain, or as many as came before the last gain if that is more.
const PATIENCE_ROUNDS: u32 = 400;

/// A job that may move.
#[derive(Clone, Copy)]
struct Item {
    gang: GangId,
    /// Jobs of one class are equal before the rules, so that one may give way to another.
    class: u32,
    shape: u32,
    value_milli: u32,
}

#[derive(Clone, Copy)]
struct Tenant {
    item: Item,
    gpus: GpuSet,
}

/// What no move changes.
struct Context<'a> {
    fleet: &'a Fleet,
    shapes: &'a Shapes,
    has_classes: bool,
}

/// Searches from a scheduler's decision on these gangs, for which `before` was free. Gives each gang's new place, or
/// none, if that gains, and the rounds finished.
pub(super) fn search(
    scheduler: &mut Scheduler,
    gangs: &[GangId],
    (before, inventory): (&FreeCapacity, &Inventory),
    budget: Budget,
) -> (Vec<(GangId, Option<Choice>)>, u32) {
    let Scheduler { state, scoring, .. } = scheduler;
    let (fleet, weighs_speeds) = (state.fleet.clone(), scoring.weighs_speeds(state));
    let site = |node| NodeJobs { node, free: state.free().of_node(&fleet, node), tenants: Vec::new() };
    let (mut sites, mut left_out) = (Vec::from_iter((0..fleet.len()).map(site)), Vec::new());
    let (mut totals, mut cpu_only, mut classes) = (PlacedTotals::default(), 0, FxHashMap::default());
    let (mut probe, mut could_fit) = (ScoreCache::new(&fleet, before, FirstFit), FxHashMap::default());
    let evictors = FxHashSet::from_iter(state.events().iter().filter_map(|event| event.for_gang));
    for &id in gangs {
        let (gang, queue) = (state.gang(id), state.queue());
        let shape = state.shapes.get(gang.members[0].shape);
        let value_milli = fitness::value_milli(inventory.stats(&fleet, shape.demand), shape);
        totals.add(shape, value_milli, gang.bindings.len() as u32);
        cpu_only += if shape.demand.count == 0 { gang.workers() as u64 } else { 0 };
        // Gangs stay as they are, and so do jobs that want linked GPUs or one label, have rules, or evict.
        let stays = gang.workers() > 1
            || (2..=fleet.most_linked).contains(&(shape.demand.count as usize))
            || gang.terms.require_same.is_some() | gang.terms.prefer_same.is_some()
            || state.rules_of(shape.id).is_some_and(|(peers, rules)| !peers.is_indifferent(rules))
            || evictors.contains(&id)
            || state.reservations().iter().any(|held| held.gang == id);
        if stays {
            continue;
        }
        let QueueKey { aged_ms, priority, arrival_ms, .. } = queue.key_of(id, gang, state.now_ms);
        let class = (aged_ms, priority, arrival_ms, gang.terms.team, gang.status.work_ms, gang.terms.deadline_ms);
        let new_class = classes.len() as u32;
        let mut item =
            Item { gang: id, class: *classes.entry(class).or_insert(new_class), shape: shape.id, value_milli };
        if let Some(place) = gang.bindings.first().map(|binding| binding.place) {
            if weighs_speeds {
                let (speed, ClusterState { shapes, speeds, .. }) = (state.speed([place]), &mut *state);
                item.shape = shapes.derive(item.shape, |demand| speeds.narrow(demand, speed));
            }
            sites[place.node].tenants.push(Tenant { item, gpus: place.gpus });
        } else if constraints::admits(state, &state.requests(id)[0]) {
            let fits_first = || probe.choose(&fleet, before, state.shapes.get(state.shapes.plain(shape.id))).is_some();
            left_out.extend(could_fit.entry(shape.id).or_insert_with(fits_first).then_some(item));
        }
    }
    let is_reserved = |node| reservation::at_risk(state, node, GangId::MAX, NEVER_MS).next().is_some();
    sites.retain(|site| state.free().is_open(site.node) && !is_reserved(site.node));
    let mut search = LocalSearch {
        context: Context { fleet: &fleet, shapes: &state.shapes, has_classes: classes.len() > 1 },
        left_out: if sites.is_empty() { Vec::new() } else { left_out },
        sites,
        totals,
        cpu_only_due: fitness::due_of(cpu_only),
        free: state.free(),
        idle_workspaces: Mutex::default(),
    };
    let (first_value_milli, rounds) = (search.value_milli(), search.run(budget));
    let places = search.sites.iter().flat_map(|site| {
        site.tenants.iter().map(|&Tenant { item, gpus }| (item.gang, Some(Choice { node: site.node, gpus })))
    });
    let mut changes = Vec::from_iter(places.chain(search.left_out.iter().map(|item| (item.gang, None))));
    // With no gain, the swarm's placement is the more compact.
    changes.retain(|&(id, place)| search.value_milli() > first_value_milli && state.gang(id).places().next() != place);
    changes.sort_unstable_by_key(|change| change.0);
    (changes, rounds)
}

/// A placement that is being improved.
struct LocalSearch<'a> {
    context: Context<'a>,
    /// The open nodes, in an order that each deal changes.
    sites: Vec<NodeJobs>,
    left_out: Vec<Item>,
    totals: PlacedTotals,
    cpu_only_due: i64,
    /// Gives a new workspace its size.
    free: &'a FreeCapacity,
    idle_workspaces: Mutex<Vec<Workspace>>,
}

impl LocalSearch<'_> {
    fn value_milli(&self) -> i64 {
        self.totals.value_milli(self.cpu_only_due)
    }

    /// Searches until the budget is spent or the gains dry up, and gives the rounds finished.
    fn run(&mut self, budget: Budget) -> u32 {
        let (started, rounds) = (Instant::now(), budget.options.refine);
        let stream = Stream::new(budget.options.seed.rotate_left(1) ^ 1);
        let turns = Turns::on_cpu(self.partition_count(), Outlook::of_steps(1));
        let (mut finished, mut last_round) = (0, rounds.min(PATIENCE_ROUNDS));
        while finished < last_round && !self.left_out.is_empty() {
            turns.expect((last_round - finished).into(), budget.deadline);
            let go_on =
                || budget.allows(started, Progress { steps: 0, spent: f64::from(finished) / f64::from(rounds) });
            let before = self.value_milli();
            if !self.round(stream.branch(finished), &turns, &go_on) {
                break;
            }
            finished += 1;
            if self.value_milli() > before {
                last_round = rounds.min(finished + finished.max(PATIENCE_ROUNDS));
            }
        }
        finished
    }

    fn partition_count(&self) -> usize {
        (self.sites.len() / MIN_NODES_EACH).min(self.left_out.len() / MIN_LEFT_OUT_EACH).clamp(1, MAX_PARTITIONS)
    }

    /// False if `go_on` turned false; the placement is then as it was.
    fn round(&mut self, stream: Stream, turns: &Turns, go_on: &(dyn Fn() -> bool + Sync)) -> bool {
        let random_for = |purpose: usize| Rng::with_seed(u64::from(stream.0) << 32 | purpose as u64);
        let (count, mut random) = (self.partition_count(), random_for(MAX_PARTITIONS));
        let kept_sites = draw_to_the_end(&mut self.sites, MAX_NODES, &mut random);
        let kept_left_out = draw_to_the_end(&mut self.left_out, MAX_LEFT_OUT, &mut random);
        // The parts add up to the whole and have its sign, so what gains in a partition gains overall.
        let shortfall = self.totals.cpu_only_shortfall(self.cpu_only_due);
        let partition = |number: usize| Partition {
            sites: self.sites[kept_sites..].iter().skip(number).step_by(count).cloned().collect(),
            left_out: self.left_out[kept_left_out..].iter().skip(number).step_by(count).copied().collect(),
            cpu_only_due: (shortfall + number as i64).div_euclid(count as i64),
            totals: PlacedTotals::default(),
        };
        let idle = || self.idle_workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        let mut partitions = Vec::from_iter(std::iter::repeat_with(Partition::default).take(count));
        let is_whole = turns.run_all(partitions.iter_mut().enumerate(), go_on, |(number, repacked)| {
            if !go_on() {
                return false;
            }
            let spare = idle().pop();
            let mut bench = spare.unwrap_or_else(|| Workspace::new(self.free.clone()));
            *repacked = partition(number);
            bench.repack(&self.context, repacked, &mut random_for(number));
            idle().push(bench);
            true
        });
        if is_whole {
            turns.step_ended();
            self.sites.truncate(kept_sites);
            self.left_out.truncate(kept_left_out);
            for partition in partitions {
                self.sites.extend(partition.sites);
                self.left_out.extend(partition.left_out);
                self.totals.join(partition.totals);
            }
        }
        is_whole
    }
}

/// Moves up to `most` items, drawn at random, to the end, and gives the number before them.
fn draw_to_the_end<T>(items: &mut [T], most: usize, random: &mut Rng) -> usize {
    let kept = items.len().saturating_sub(most);
    (kept..items.len()).rev().for_each(|at| items.swap(at, below(random, at + 1)));
    kept
}
