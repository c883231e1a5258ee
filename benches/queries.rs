//! Bulk queries: the index against the vectorised scan, each back end against the CPU, and what the index misses.

use std::time::Duration;

use criterion::{Bencher, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use swarmfit_benches::openb::{Openb, TRACES};
use swarmfit_solver::backend::{Backend, devices};
use swarmfit_solver::check::check;
use swarmfit_solver::hilbert::{Matcher, Space, Task};
use swarmfit_solver::model::{Device, GpuRequest, Job, Node, Outcome, Problem, Running};
use swarmfit_solver::query::{self, Answer, Answers, Mode, Options};
use swarmfit_solver::{Policy, Solver};

const MODELS: [(&str, u32); 4] = [("T4", 16_384), ("A10", 24_576), ("A100", 40_960), ("H100", 81_920)];

/// A node with a job on about half of its GPUs. Its amounts are random, so that no two nodes are alike.
fn add_node(rng: &mut Rng, nodes: &mut Vec<Node>, jobs: &mut Vec<Job>) {
    let (gpus, (model, memory_mib)) = (1 << rng.u32(..4), MODELS[rng.usize(..MODELS.len())]);
    let node = Node::new(format!("n{}", nodes.len()), gpus * rng.u32(8_000..16_000), gpus * rng.u32(32_768..131_072));
    for gpu in 0..gpus {
        if rng.bool() {
            let mut job = Job::new(format!("{}-{gpu}", node.name), rng.u32(..8_000), rng.u32(..32_768));
            job.gpus = GpuRequest::share(rng.u32(100..1_500).min(1_000));
            job.running = Some(Running::new(&node.name, vec![gpu]));
            jobs.push(job);
        }
    }
    nodes.push(node.with_devices(vec![Device::new(model).with_memory_mib(memory_mib); gpus as usize]));
}

fn waiting_job(rng: &mut Rng, number: usize) -> Job {
    let gpus = match rng.u32(..10) {
        0 => GpuRequest::NONE,
        1 => GpuRequest::memory(rng.u32(1_024..40_000)),
        2..6 => GpuRequest::share(rng.u32(50..1_000)),
        6..9 => GpuRequest::whole(1),
        _ => GpuRequest::whole(2 << rng.u32(..2)),
    };
    let size = gpus.count.max(1);
    let mut job = Job::new(format!("j{number}"), size * rng.u32(500..12_000), size * rng.u32(1_024..65_536));
    if rng.u32(..4) == 0 {
        job.models = vec![MODELS[rng.usize(..MODELS.len())].0.into()];
    }
    job.with_gpus(gpus)
}

/// The waiting jobs come first.
fn problem(node_count: usize, job_count: usize) -> Problem {
    let (rng, mut nodes) = (&mut Rng::with_seed(1), Vec::new());
    let mut jobs = Vec::from_iter((0..job_count).map(|number| waiting_job(rng, number)));
    (0..node_count).for_each(|_| add_node(rng, &mut nodes, &mut jobs));
    Problem::new(nodes, jobs).unwrap()
}

fn ask(problem: &Problem, mode: Mode, k: usize, backend: Backend) -> Answers {
    let mut options = Options::default();
    (options.mode, options.k, options.backend) = (mode, k, backend);
    query::answer(problem, &options).unwrap()
}

fn time_scoring(bencher: &mut Bencher, ask: impl Fn() -> Answers) {
    bencher.iter_custom(|rounds| (0..rounds).map(|_| ask().scoring).sum());
}

/// The best node, on one core. `indexed` includes encoding the keys and building the index.
fn lookups(criterion: &mut Criterion) {
    const JOBS: usize = 100_000;
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for nodes in [1_000, 10_000] {
        let problem = problem(nodes, JOBS);
        let mut group = criterion.benchmark_group(format!("lookup/{nodes} nodes"));
        group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(JOBS as u64));
        for (name, mode) in [("indexed", Mode::Indexed), ("scan", Mode::Exact)] {
            group.bench_function(name, |b| {
                time_scoring(b, || one_core.install(|| ask(&problem, mode, 1, Backend::Cpu)))
            });
        }
        let mut matcher = Matcher::new(&problem, Space::Resources);
        group.bench_function("start and end", |b| {
            b.iter(|| (0..JOBS).for_each(|job| drop((matcher.start(job, Task::default()), matcher.end(job)))));
        });
        group.finish();
    }
}

/// 100,000 jobs on 10,000 nodes. `scoring` includes a GPU's transfers, and `whole` the host's work around it.
fn bulk(criterion: &mut Criterion) {
    let (full, small, k) = (problem(10_000, 100_000), problem(10_000, 2_000), Options::default().k);
    for report in devices() {
        let backend = report.backend;
        if let Err(cause) = &report.device {
            eprintln!("skipped: queries on {backend}: {cause}");
            continue;
        }
        let (problem, note) = if report.software { (&small, " (software, 2,000 jobs)") } else { (&full, "") };
        for &mode in Mode::ALL {
            let mut group = criterion.benchmark_group(format!("bulk/{mode}/{backend}{note}"));
            group.sampling_mode(SamplingMode::Flat);
            group.bench_function("scoring", |b| time_scoring(b, || ask(problem, mode, k, backend)));
            group.bench_function("whole", |b| b.iter(|| ask(problem, mode, k, backend)));
            group.finish();
        }
    }
}

/// Not a timing: how often the index finds a node as good as the best, and how much farther its nodes are.
fn recall(_: &mut Criterion) {
    for nodes in [1_000, 10_000, 100_000] {
        let problem = problem(nodes, 10_000);
        let [indexed, exact] = [Mode::Indexed, Mode::Exact].map(|mode| {
            let answers = ask(&problem, mode, 1, Backend::Cpu).answers;
            let distance =
                |answer| if let Answer::Fits(best) = answer { Some(f64::from(best[0].score).sqrt()) } else { None };
            Vec::from_iter(answers.into_iter().filter_map(distance))
        });
        assert_eq!(indexed.len(), exact.len(), "both modes agree on what fits");
        let found = indexed.iter().zip(&exact).filter(|(indexed, exact)| indexed == exact).count();
        let found_percent = 100.0 * found as f64 / exact.len() as f64;
        let mean = |distances: &[f64]| distances.iter().sum::<f64>() / distances.len() as f64;
        println!(
            "recall/{nodes} nodes: the best for {found_percent:.1}% of jobs; mean distance {:.0}, exact {:.0}",
            mean(&indexed),
            mean(&exact)
        );
    }
}

/// Not a timing: the GPU capacity allocated on the public traces, job by job, with and without the index.
fn allocation(_: &mut Criterion) {
    let Some(openb) = Openb::open() else { return };
    for trace in TRACES {
        let problems = [1, 2, 3].map(|seed| openb.problem(trace, seed));
        let mean =
            |percent: &dyn Fn(&Problem) -> f64| problems.iter().map(percent).sum::<f64>() / problems.len() as f64;
        let [hilbert, best_fit] =
            [Policy::Hilbert, Policy::BestFit].map(|policy| mean(&|problem| allocated_by(policy, problem)));
        let exact = mean(&allocated_by_exact_nearest);
        println!("allocation/{trace}: hilbert {hilbert:.2}%, exact nearest {exact:.2}%, best-fit {best_fit:.2}%");
    }
}

fn allocated_by(policy: Policy, problem: &Problem) -> f64 {
    let mut options = swarmfit_solver::Options::default();
    (options.policy, options.window) = (policy, Some(1));
    let solution = Solver::new(options).solve(problem).unwrap();
    assert_eq!(check(problem, &solution.outcomes), []);
    solution.summary.gpu_allocated_percent
}

fn allocated_by_exact_nearest(problem: &Problem) -> f64 {
    let mut matcher = Matcher::new(problem, Space::Resources).with_mode(Mode::Exact);
    let jobs = problem.jobs().iter().enumerate();
    let placed = jobs.filter(|&(job, _)| matches!(matcher.start(job, Task::default()), Ok(Outcome::Placed(_))));
    let used_milli: u32 = placed.map(|(_, job)| job.gpus.count * job.gpus.share_milli).sum();
    f64::from(used_milli) / 10.0 / problem.nodes().iter().map(|node| node.devices.len() as f64).sum::<f64>()
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    targets = recall, allocation, lookups, bulk
}
criterion_main!(benches);
