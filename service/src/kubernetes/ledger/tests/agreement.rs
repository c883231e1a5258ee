//! The ledger has no placement rule of its own: it answers as `solve` does.

use std::cmp::Reverse;

use fastrand::Rng;
use swarmfit_solver::formats::kubernetes::{GPU_INDICES, Import};
use swarmfit_solver::model::Outcome;
use swarmfit_solver::{Options, Parameters, Solver};

use super::*;

/// A node's name and the GPUs there, or `None` for a pod that waits.
type Place = Option<(String, String)>;

fn random_node(rng: &mut Rng, number: usize) -> Node {
    let (cpu, memory, gpus) = (16 << rng.u32(..3), format!("{}Gi", 64 << rng.u32(..3)), 1 << rng.u32(1..4));
    let allocatable = json!({"cpu": cpu.to_string(), "memory": memory, "nvidia.com/gpu": gpus.to_string()});
    serde_json::from_value(json!({"metadata": {"name": format!("n{number}")}, "status": {"allocatable": allocatable}}))
        .unwrap()
}

/// A lone pod, or the pods of a gang.
fn random_pods(rng: &mut Rng, number: usize) -> Vec<Pod> {
    let (cpu, memory, gpus) = (rng.u32(1..12), format!("{}Gi", rng.u32(1..48)), [1, 1, 2, 4, 8][rng.usize(..5)]);
    let limits = json!({"cpu": cpu.to_string(), "memory": memory, "nvidia.com/gpu": gpus.to_string()});
    let (size, priority) = ([1, 1, 1, 2, 3][rng.usize(..5)], [-5, 0, 1000][rng.usize(..3)]);
    let member = |member| {
        let mut pod = ranked(priority, pod_with(&format!("p{number}-{member}"), limits.clone()));
        pod.spec.preemption_policy = "Never".into();
        if size > 1 { in_gang(&format!("g{number}"), size, pod) } else { pod }
    };
    (0..size).map(member).collect()
}

/// The scheduler asks about each pod, by priority and then by arrival, and binds those that get a node.
fn by_the_ledger(nodes: &[Node], pods: &[Pod], parameters: &Parameters) -> Vec<Place> {
    let mut harness = Harness::new(nodes.to_vec());
    harness.ledger.conclude_retuning(Some(parameters.clone()));
    harness.add(pods.to_vec());
    let mut queue = Vec::from_iter(pods);
    queue.sort_by_key(|pod| Reverse(pod.spec.priority));
    for pod in queue {
        if harness.ask(&pod.metadata.uid).is_ok() {
            harness.schedule(&pod.metadata.uid);
        }
    }
    let place = |pod: &Pod| {
        let bound = harness.ledger.bound.get(&pod.metadata.uid)?;
        Some((bound.spec.node_name.clone(), bound.metadata.annotations[GPU_INDICES].clone()))
    };
    pods.iter().map(place).collect()
}

fn by_solve(nodes: &[Node], pods: &[Pod], parameters: &Parameters) -> Vec<Place> {
    let mut import = Import::default();
    nodes.iter().for_each(|node| import.add_node(node));
    pods.iter().for_each(|pod| import.add_pod(pod));
    let problem = import.finish().unwrap().value;
    let mut options = Options::default();
    options.steps = Some(0);
    let place = |outcome: Outcome| {
        let Outcome::Placed(placements) = outcome else { return None };
        let gpus = Vec::from_iter(placements[0].gpu_indices.iter().map(u32::to_string));
        Some((problem.nodes()[placements[0].node].name.clone(), gpus.join(",")))
    };
    Solver::new(options).parameters(parameters).solve(&problem).unwrap().outcomes.into_iter().map(place).collect()
}

#[test]
fn the_extender_and_solve_give_the_same_verdicts_and_places() {
    let parameters = Parameters::from_json(include_str!("../../../../../solver/fixtures/parameters-v2.json")).unwrap();
    let (mut placed, mut refused) = (0, 0);
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let nodes = Vec::from_iter((0..rng.usize(2..8)).map(|number| random_node(rng, number)));
        // Too few for the ledger to search on.
        let pods = Vec::from_iter((0..10).flat_map(|number| random_pods(rng, number)));
        let places = by_the_ledger(&nodes, &pods, &parameters);
        assert_eq!(places, by_solve(&nodes, &pods, &parameters), "seed {seed}");
        placed += places.iter().flatten().count();
        refused += places.iter().filter(|place| place.is_none()).count();
    }
    assert!(placed > 400 && refused > 400, "{placed} placed and {refused} refused");
}
