//! Random problems for property tests.

use fastrand::Rng;

use crate::model::limits::{MAX_CPU_MILLI, MAX_GPU_MEMORY_MIB, MAX_MEMORY_MIB};
use crate::model::{Device, GpuRequest, Job, Labels, Node, Problem, Running};

/// More than a query row has bits for, and more than the swarm has prices for.
const MODELS: u32 = 40;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn model(rng: &mut Rng) -> String {
    let choices = pick(rng, &[2, 2, MODELS]);
    format!("m{}", rng.u32(..choices))
}

fn labels(rng: &mut Rng, one_in: u32) -> Labels {
    let label =
        |(key, values): (&str, u32)| (rng.u32(..one_in) == 0).then(|| (key.into(), rng.u32(..values).to_string()));
    [("zone", 2), ("disk", 2), ("rack", 20)].into_iter().filter_map(label).collect()
}

fn random_node(rng: &mut Rng, name: String, huge: bool) -> Node {
    let mut node = Node::new(name, rng.u32(..64_000), rng.u32(..1 << 18));
    if huge && rng.bool() {
        (node.cpu_milli, node.memory_mib) = (MAX_CPU_MILLI, MAX_MEMORY_MIB);
    }
    for _ in 0..pick(rng, &[0, 1, 2, 4, 8, if huge { 64 } else { 8 }]) {
        let memory_mib = pick(rng, &[None, Some(16_384), Some(40_000), Some(MAX_GPU_MEMORY_MIB)]);
        node.devices.push(Device { memory_mib, cordoned: rng.u32(..12) == 0, ..Device::new(model(rng)) });
    }
    Node { labels: labels(rng, 1), cordoned: rng.u32(..12) == 0, ..node }
}

fn random_job(rng: &mut Rng, name: String, huge: bool) -> Job {
    let memory_mib = pick(rng, &[None, None, None, Some(9_000), Some(16_384), Some(MAX_GPU_MEMORY_MIB)]);
    let share_milli = pick(rng, &[1000, 1000, 100, 450, 700, u32::from(memory_mib.is_none())]);
    let count = pick(rng, &[0, 1, 1, 1, 2, 4, if huge { 40 } else { 1 }]);
    let mut job = Job::new(name, rng.u32(..20_000), rng.u32(..1 << 16));
    if huge && rng.u32(..8) == 0 {
        (job.cpu_milli, job.memory_mib) = (MAX_CPU_MILLI, MAX_MEMORY_MIB);
    }
    if count > 0 {
        job.gpus = GpuRequest { count, share_milli, memory_mib };
        job.models = (0..pick(rng, &[0, 0, 1, 3])).map(|_| model(rng)).collect();
    }
    Job { selector: labels(rng, 8), workers: pick(rng, &[1, 1, 1, 1, 2, 9]), ..job }
}

/// Mixed cards, cordons, selectors, gangs and running jobs. Every third seed goes to the limit of each amount.
pub(crate) fn random_problem(seed: u64, node_count: usize, job_count: usize) -> Problem {
    let (rng, huge) = (&mut Rng::with_seed(seed), seed % 3 == 2);
    let nodes = Vec::from_iter((0..node_count).map(|n| random_node(rng, format!("n{n}"), huge)));
    let mut jobs = Vec::from_iter((0..job_count).map(|n| random_job(rng, format!("j{n}"), huge)));
    for node in &nodes {
        for gpu in (0..node.devices.len() as u32).filter(|_| rng.bool()).collect::<Vec<_>>() {
            let gpus = pick(rng, &[GpuRequest::share(300), GpuRequest::share(600), GpuRequest::memory(9_000)]);
            let running = Some(Running::new(&node.name, vec![gpu]));
            jobs.push(Job { gpus, running, ..Job::new(format!("{}-{gpu}", node.name), 900, 900) });
        }
    }
    Problem::new(nodes, jobs).unwrap()
}

/// The same mix as real clusters have it: runs of idle nodes that differ only in labels, and jobs that repeat.
pub(crate) fn repetitive_problem(seed: u64, node_count: usize, job_count: usize) -> Problem {
    let (few, rng) = (random_problem(seed, node_count.min(6), 20), &mut Rng::with_seed(!seed));
    let (mut nodes, mut jobs) = (few.nodes().to_vec(), few.jobs().to_vec());
    while nodes.len() < node_count {
        let like = if rng.u32(..4) == 0 { rng.usize(..6) } else { nodes.len() - 1 };
        nodes.push(Node { name: format!("n{}", nodes.len()), labels: labels(rng, 1), ..nodes[like].clone() });
    }
    jobs.extend((20..job_count).map(|n| Job { name: format!("j{n}"), ..few.jobs()[rng.usize(..20)].clone() }));
    Problem::new(nodes, jobs).unwrap()
}

/// Either kind, by the seed.
pub(crate) fn any_problem(seed: u64, node_count: usize, job_count: usize) -> Problem {
    [random_problem, repetitive_problem][seed as usize % 2](seed, node_count, job_count)
}

/// The jobs that wait.
pub(crate) fn waiting(problem: &Problem) -> Vec<Job> {
    problem.jobs().iter().filter(|job| job.running.is_none()).cloned().collect()
}
