//! The swarm's speed: one decode against a plain scan, and particles a second on each back end.

use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use swarmfit_benches::openb::{Openb, TRACES};
use swarmfit_solver::backend::{Backend, devices};
use swarmfit_solver::measure::Decode;
use swarmfit_solver::model::Problem;
use swarmfit_solver::{Options, Progress, Solver};

/// Eight for each multiprocessor of an H100 or H200.
const GPU_PARTICLES: u32 = 1056;
const CPU_PARTICLES_PER_THREAD: u32 = 16;

fn online(backend: Backend, particles: u32, steps: u32) -> Options {
    let mut options = Options::default();
    (options.backend, options.particles, options.steps, options.window) =
        (backend, Some(particles), Some(steps), Some(1));
    options
}

fn decode(criterion: &mut Criterion) {
    let Some(openb) = Openb::open() else { return };
    let (problem, history) = (openb.problem("default", 1), openb.arrivals("default", 2));
    let tuned =
        Solver::new(online(Backend::Cpu, 24, 16)).history(&history).solve(&problem).unwrap().parameters.unwrap();
    let decode = Decode::new(&problem, &tuned);
    assert_eq!(decode.cached(), decode.scanning());

    let mut group = criterion.benchmark_group("decode/default/one core");
    group.sample_size(10).throughput(Throughput::Elements(problem.jobs().len() as u64));
    group.bench_function("swarmfit", |b| b.iter(|| decode.cached()));
    group.bench_function("plain scan", |b| b.iter(|| decode.scanning()));
    group.finish();
}

/// The time of this many steps, after a first one that opens the device and fills its buffers.
fn time_steps(problem: &Problem, backend: Backend, particles: u32, steps: u32) -> Duration {
    let (first, last) = (OnceLock::new(), OnceLock::new());
    let clock = |progress: Progress| {
        if progress.steps > 0 {
            first.get_or_init(Instant::now);
        }
        if progress.steps > steps {
            last.get_or_init(Instant::now);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    };
    Solver::new(online(backend, particles, steps + 2)).history(problem.jobs()).observer(&clock).solve(problem).unwrap();
    *last.get().unwrap() - *first.get().unwrap()
}

fn particles(criterion: &mut Criterion) {
    let Some(openb) = Openb::open() else { return };
    let hardware: Vec<_> = devices().into_iter().filter(|report| report.device.is_ok() && !report.software).collect();
    for trace in TRACES {
        let problem = openb.problem(trace, 1);
        let mut group = criterion.benchmark_group(format!("particles/{trace}"));
        group.sample_size(10).sampling_mode(SamplingMode::Flat);
        group.warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_secs(1));
        for backend in hardware.iter().map(|report| report.backend) {
            let on_cpu = CPU_PARTICLES_PER_THREAD * rayon::current_num_threads() as u32;
            let particles = if backend == Backend::Cpu { on_cpu } else { GPU_PARTICLES };
            group.throughput(Throughput::Elements(particles.into()));
            group.bench_function(backend.name(), |b| {
                b.iter_custom(|steps| time_steps(&problem, backend, particles, steps as u32))
            });
        }
        group.finish();
    }
}

criterion_group!(benches, decode, particles);
criterion_main!(benches);
