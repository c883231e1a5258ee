//! The replay at its plainest: the definition that the faster forms are tested against.

use super::model::{Model, Request, SHARED_GPUS, WHOLE};
use super::scenario::Scenario;
use crate::scoring::cost::MAX_COST;
use crate::scoring::tuned::rule::{CPU_SHIFT, KINDS, Weights, units};
use crate::state::lifetime::Lifetime;

#[derive(Clone, Copy)]
struct Gpu {
    level: i32,
    expected_end: i32,
}

const UNSHARED: Gpu = Gpu { level: WHOLE, expected_end: 0 };

struct Node {
    cpu_milli: i32,
    memory_mib: i32,
    total_milli: i32,
    idle_gpus: i32,
    tenants: u32,
    expected_end: i32,
    shared: [Gpu; SHARED_GPUS],
}

/// The worth of the requests that are dropped.
pub(super) fn loss(model: &Model, weights: &Weights, scenario: &Scenario) -> u32 {
    let mut nodes = model.nodes.map(|spec| Node {
        cpu_milli: spec.cpu_milli,
        memory_mib: spec.memory_mib,
        total_milli: spec.gpus * WHOLE,
        idle_gpus: spec.gpus,
        tenants: 0,
        expected_end: 0,
        shared: [UNSHARED; SHARED_GPUS],
    });
    let (mut places, mut loss) = (vec![None; scenario.entries], 0);
    for event in &scenario.events {
        let (request, place) = (model.requests[event.request()], &mut places[usize::from(event.entry)]);
        if !event.is_departure() {
            let all = (0..nodes.len()).flat_map(|at| (0..SHARED_GPUS).map(move |gpu| (at, gpu)));
            let priced =
                |(at, gpu)| Some((cost(model, weights, (at, &nodes[at], gpu), request, event.lifetime)?, at, gpu));
            *place = all.filter_map(priced).min().map(|(_, at, gpu)| (at, gpu));
            loss += if place.is_none() { request.worth_milli } else { 0 };
        }
        let Some((at, gpu)) = *place else { continue };
        let (node, ask, sign) = (&mut nodes[at], &model.asks[request.ask], if event.is_departure() { 1 } else { -1 });
        node.cpu_milli += sign * request.cpu_milli;
        node.memory_mib += sign * request.memory_mib;
        node.total_milli += sign * ask.lost_milli(at);
        node.tenants = node.tenants.wrapping_add_signed(-sign);
        node.expected_end = if node.tenants == 0 { 0 } else { node.expected_end.max(event.lifetime.end) };
        if ask.is_share() {
            let Gpu { level: before, expected_end } = node.shared[gpu];
            let level = before + sign * ask.part_milli[at];
            node.idle_gpus += i32::from(level == WHOLE) - i32::from(before == WHOLE);
            node.shared[gpu] = if level == WHOLE {
                UNSHARED
            } else {
                Gpu { level, expected_end: expected_end.max(event.lifetime.end) }
            };
        } else {
            node.idle_gpus += sign * ask.gpus;
        }
    }
    loss
}

/// `gpu` is the one that a share would take.
fn cost(
    model: &Model,
    weights: &Weights,
    (at, node, gpu): (usize, &Node, usize),
    request: Request,
    lifetime: Lifetime,
) -> Option<i32> {
    let (spec, ask, gpu) = (model.nodes[at], &model.asks[request.ask], node.shared[gpu]);
    let (part, lost) = (ask.part_milli[at], ask.lost_milli(at));
    let (cpu, memory, left) =
        (node.cpu_milli - request.cpu_milli, node.memory_mib - request.memory_mib, node.total_milli - lost);
    let has_gpus = if ask.is_share() && gpu.level < WHOLE { gpu.level >= part } else { node.idle_gpus >= ask.gpus };
    if cpu < 0 || memory < 0 || left < 0 || !has_gpus {
        return None;
    }
    let mut cost = ask.gpus * ((weights.prices[usize::from(spec.gpu_class)] * part) >> 10);
    if ask.is_share() {
        cost += weights.waste[(gpu.level - part) as usize] - weights.waste[gpu.level as usize];
        cost += weights.departures.on_gpu(lifetime, gpu.expected_end);
    }
    if lost > 0 && node.total_milli == spec.gpus * WHOLE {
        cost += (weights.break_idle * spec.gpus) >> 3;
    }
    cost += ((left * weights.loose_gpu) >> 10) + ((units(cpu, CPU_SHIFT) * weights.loose_cpu) >> 10);
    cost += weights.biases[usize::from(spec.node_type) * KINDS + ask.kind];
    cost += weights.stranded(left, cpu, memory) - weights.stranded(node.total_milli, node.cpu_milli, node.memory_mib);
    cost += weights.departures.among(node.tenants, spec.gpus);
    cost += weights.departures.on_node(lifetime, node.expected_end, spec.gpus);
    Some(cost.clamp(-MAX_COST, MAX_COST))
}
