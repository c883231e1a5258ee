//! Bulk queries on the CPU: indexed mode against exact mode, and what the index misses.

use std::time::Duration;

use criterion::{Bencher, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use swarmfit_benches::openb::{Openb, TRACES};
use swarmfit_solver::backend::Backend;
use swarmfit_solver::bench::inputs::busy_cluster;
use swarmfit_solver::check::check;
use swarmfit_solver::hilbert::{Matcher, Space, Task};
use swarmfit_solver::model::{Outcome, Problem};
use swarmfit_solver::query::{self, Answer, Answers, Mode, Options};
use swarmfit_solver::{Policy, Solver};

fn ask(problem: &Problem, mode: Mode, k: usize) -> Answers {
    let mut options = Options::default();
    (options.mode, options.k, options.backend) = (mode, k, Backend::Cpu);
    query::answer(problem, &options).unwrap()
}

fn time_scoring(bencher: &mut Bencher, ask: impl Fn() -> Answers) {
    bencher.iter_custom(|rounds| (0..rounds).map(|_| ask().scoring).sum());
}

/// The best node, on one core. Both modes include building the index.
fn lookups(criterion: &mut Criterion) {
    const JOBS: usize = 100_000;
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for nodes in [1_000, 10_000] {
        let problem = busy_cluster(nodes, JOBS);
        let mut group = criterion.benchmark_group(format!("lookup/{nodes} nodes"));
        group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(JOBS as u64));
        for (name, mode) in [("indexed", Mode::Indexed), ("exact", Mode::Exact)] {
            group.bench_function(name, |b| time_scoring(b, || one_core.install(|| ask(&problem, mode, 1))));
        }
        let mut matcher = Matcher::new(&problem, Space::Resources);
        group.bench_function("start and end", |b| {
            b.iter(|| (0..JOBS).for_each(|job| drop((matcher.start(job, Task::default()), matcher.end(job)))));
        });
        group.finish();
    }
}

/// 100,000 jobs on 10,000 nodes, on every core: each mode's `scoring`, and the `whole` call around it.
fn bulk(criterion: &mut Criterion) {
    let (problem, k) = (busy_cluster(10_000, 100_000), Options::default().k);
    for &mode in Mode::ALL {
        let mut group = criterion.benchmark_group(format!("bulk/{mode}"));
        group.sampling_mode(SamplingMode::Flat);
        group.bench_function("scoring", |b| time_scoring(b, || ask(&problem, mode, k)));
        group.bench_function("whole", |b| b.iter(|| ask(&problem, mode, k)));
        group.finish();
    }
}

/// Not a timing: how often the index finds a node as good as the best, and how much farther its nodes are.
fn recall(_: &mut Criterion) {
    for nodes in [1_000, 10_000, 100_000] {
        let problem = busy_cluster(nodes, 10_000);
        let [indexed, exact] = [Mode::Indexed, Mode::Exact].map(|mode| {
            let answers = ask(&problem, mode, 1).answers;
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
