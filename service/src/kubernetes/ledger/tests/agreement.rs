//! The ledger has no placement rule of its own: it answers as `solve` and `simulate` do.

use std::cmp::Reverse;

use fastrand::Rng;
use swarmfit_solver::formats::kubernetes::{GPU_INDICES, Import};
use swarmfit_solver::model::Outcome;
use swarmfit_solver::predict::{PastJob, Submission};
use swarmfit_solver::{Options, Parameters, Solver, simulate};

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

/// Each pod with its submit time and its duration, in milliseconds and by arrival. They ask for half more than there is.
/// Few ends coincide: a replay takes those as one event, where a watch reports them in turn.
fn overload(rng: &mut Rng, gpus: u32) -> Vec<(Pod, u64, u64)> {
    let mut submit_ms = 0;
    let pods = (0..250).map(|number| {
        let (count, duration_ms) = ([1, 1, 1, 1, 2, 2, 4, 8][rng.usize(..8)], rng.u64(5000..50_000));
        submit_ms += rng.u64(..92_000 / u64::from(gpus));
        let pod = lasting(&(duration_ms as f64 / 1000.0).to_string(), whole(&format!("p{number}"), count));
        (of_team(["a", "b", "c"][rng.usize(..3)], pod), submit_ms, duration_ms)
    });
    pods.collect()
}

fn mean_wait_in_the_ledger_s(mut harness: Harness, trace: &[(Pod, u64, u64)]) -> f64 {
    let mut events = std::collections::BTreeSet::from_iter(trace.iter().enumerate().map(|(at, own)| (own.1, true, at)));
    let (began, mut waited_ms) = (harness.now, 0);
    while let Some((now_ms, arrives, at)) = events.pop_first() {
        harness.now = began + Duration::from_millis(now_ms);
        harness.ledger.advance(harness.now);
        let mut due = Vec::new();
        if arrives {
            harness.add([trace[at].0.clone()]);
            due.extend(harness.ask(&format!("p{at}")).is_ok().then(|| format!("p{at}")));
        } else {
            harness.ledger.remove_pod(&format!("p{at}"));
        }
        for name in [due, harness.wait(Duration::ZERO)].concat() {
            let at: usize = name[1..].parse().unwrap();
            harness.schedule(&name);
            events.insert((now_ms + trace[at].2, false, at));
            waited_ms += now_ms - trace[at].1;
        }
    }
    assert!(harness.ledger.waiting.is_empty());
    waited_ms as f64 / 1000.0 / trace.len() as f64
}

#[test]
fn over_time_pods_wait_as_long_as_in_a_replay() {
    let options = json!({"teams": [{"name": "a", "weight": 3}, {"name": "b", "weight": 2}, {"name": "c"}], "run_times": "oracle"});
    for seed in 0..2 {
        let (nodes, trace) = (
            Vec::from_iter((0..16).map(|number| node(&format!("n{number:02}"), 8))),
            overload(&mut Rng::with_seed(seed), 128),
        );
        let mut import = Import::default();
        nodes.iter().for_each(|node| import.add_node(node));
        let past_job = |(pod, submit_ms, duration_ms): &(Pod, u64, u64)| {
            let mut job = pod.to_job();
            job.terms_mut().team.clone_from(&pod.metadata.namespace);
            PastJob::new(Submission::new(job, "", *submit_ms as f64 / 1000.0), *duration_ms as f64 / 1000.0)
        };
        let mut of_replay = simulate::Options::default();
        (of_replay.rules, of_replay.run_times, of_replay.steps) =
            (policy(options.clone()).options.rules.clone(), simulate::RunTimes::Oracle, Some(0));
        let replay = simulate::replay(
            import.finish().unwrap().value.nodes(),
            &Vec::from_iter(trace.iter().map(past_job)),
            &of_replay,
            &|_| (),
        );
        let (expected_s, live_s) = (
            replay.unwrap().figures.mean_wait_s,
            mean_wait_in_the_ledger_s(Harness::under(options.clone(), nodes), &trace),
        );
        assert!(
            expected_s > 5.0 && (live_s / expected_s - 1.0).abs() < 0.03,
            "seed {seed}: {live_s} s for {expected_s} s"
        );
    }
}
