//! One libFuzzer target for every parser; `SWARMFIT_FUZZ` picks which. Any result will do, but for a panic or a hang.
//!
//! What a parser accepts is also put to use, since a value that it should have refused does its harm later.
#![no_main]

use std::io::sink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use swarmfit_solver::backend::Backend;
use swarmfit_solver::check::check_rows;
use swarmfit_solver::cluster::{self, Batch, Cluster, Description};
use swarmfit_solver::formats::{self, PredictionRequest, QueryRequest, Request, TraceOptions};
use swarmfit_solver::model::{Job, Problem, Profiles, Rules};
use swarmfit_solver::predict::{Predictor, Submission};
use swarmfit_solver::staircase::{self, BlockPolicy, GpuLimits, Launch};
use swarmfit_solver::{Options, Parameters, Policy, Result, Solver, advise, query, simulate};

/// Larger problems are only read: solving them would starve the fuzzer.
const MAX_WORKERS_SOLVED: u64 = 200;
/// Using a result costs far more than parsing it, so only one input in so many gets that far.
const USED_ONE_IN: u32 = 8;
const SAMPLE: &str = "datasets/request.json";
const SLURM_SAMPLE: &str = "datasets/slurm.txt";

static IS_USED: AtomicBool = AtomicBool::new(false);
static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("SWARMFIT_FUZZ").expect("run this through fuzz/run"));
static PROBLEM: LazyLock<Problem> = LazyLock::new(|| formats::read_problem(SAMPLE, SAMPLE).unwrap().value);
/// The readers take paths.
static FILE: LazyLock<PathBuf> =
    LazyLock::new(|| PathBuf::from(std::env::var_os("SWARMFIT_FUZZ_FILE").unwrap_or("target/fuzz/input".into())));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    IS_USED.store(crc32fast::hash(bytes).is_multiple_of(USED_ONE_IN), Ordering::Relaxed);
    if let Err(error) = parse(bytes) {
        assert!(!error.to_string().is_empty());
    }
});

fn parse(bytes: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "nodes" => solve(&formats::read_problem(file(bytes), SAMPLE)?.value, quick()),
        "jobs" => solve(&formats::read_problem("datasets/nodes.csv", file(bytes))?.value, quick()),
        "teams" => teams(file(bytes)),
        "answer" => answer(file(bytes)),
        "request" => request(bytes),
        "query" => query(bytes),
        "prediction" => PredictionRequest::from_json(bytes.to_vec(), None).map(drop),
        "values" => values(&text),
        "trace" | "sacct" => trace(file(bytes)),
        "parameters" => parameters(&text),
        "model" => model(bytes),
        "kubernetes" | "slurm" => snapshot(file(bytes), &FILE),
        "squeue" => snapshot(Path::new(SLURM_SAMPLE), file(bytes)),
        "kernels" => kernels(file(bytes), Path::new("fuzz/seeds/blocks.csv")),
        "blocks" => kernels(Path::new("fuzz/seeds/kernels.csv"), file(bytes)),
        "iterations" => iterations(file(bytes)),
        "counters" => formats::read_counters(file(bytes), &Default::default()).and_then(|read| share(read.value)),
        "profiles" => share(formats::read_profiles(file(bytes))?),
        "pairs" => formats::read_pairs(file(bytes), None).map(drop),
        "cluster" => stored_cluster(bytes),
        other => panic!("there is no parser {other}"),
    }
}

fn file(bytes: &[u8]) -> &'static Path {
    std::fs::write(&*FILE, bytes).unwrap();
    &FILE
}

fn quick() -> Options {
    let mut options = Options::default();
    (options.policy, options.backend) = (Policy::BestFit, Backend::Cpu);
    options
}

fn is_worth_using<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> bool {
    IS_USED.load(Ordering::Relaxed)
        && jobs.into_iter().map(|job| u64::from(job.workers)).sum::<u64>() <= MAX_WORKERS_SOLVED
}

fn solve(problem: &Problem, options: Options) -> Result<()> {
    if is_worth_using(problem.jobs()) {
        let solution = Solver::new(options.clone()).solve(problem)?;
        formats::write_json(sink(), problem, &options.rules, &solution).unwrap();
    }
    Ok(())
}

fn teams(path: &Path) -> Result<()> {
    let mut options = quick();
    options.rules.teams = formats::read_teams(path)?.value;
    solve(&PROBLEM, options)
}

fn answer(path: &Path) -> Result<()> {
    let _ = formats::read_plan(path);
    check_rows(&PROBLEM, &Rules::default(), &formats::read_answer(path)?.value);
    Ok(())
}

fn request(bytes: &[u8]) -> Result<()> {
    let Request { problem, mut options, .. } = Request::from_json(bytes.to_vec(), None)?;
    (options.backend, options.particles, options.steps) = (Backend::Cpu, Some(1), Some(0));
    solve(&problem, options)
}

fn query(bytes: &[u8]) -> Result<()> {
    let QueryRequest { problem, mut options, .. } = QueryRequest::from_json(bytes.to_vec())?;
    options.backend = Backend::Cpu;
    query::answer(&problem, &options).map(drop)
}

/// Quantities, durations and dates, one a line.
fn values(text: &str) -> Result<()> {
    for line in text.lines() {
        let _ = (formats::parse_duration(line), formats::parse_duration_ms(line));
        let _ = (formats::parse_time_ms(line), formats::parse_speed(line), formats::parse_cpu_milli(line));
    }
    Ok(())
}

fn trace(path: &Path) -> Result<()> {
    let options = TraceOptions::default();
    let _ = (formats::read_history(path), formats::read_submissions(path, &options));
    let _ = formats::read_tuning(SLURM_SAMPLE, path, &options);
    let history = formats::read_trace(path, &options)?.value;
    if is_worth_using(history.iter().map(|past| &past.submission.job)) {
        let _ = Predictor::train(&history, &[]);
        replay(Path::new(SLURM_SAMPLE), path)?;
    }
    Ok(())
}

fn replay(nodes: &Path, jobs: &Path) -> Result<()> {
    let mut input = formats::read_simulation(nodes, jobs, &TraceOptions::default(), 1000)?.value;
    input.trace.split_large(&input.nodes);
    let mut options = simulate::Options::default();
    (options.backend, options.steps) = (Backend::Cpu, Some(0));
    if is_worth_using(input.trace.jobs.iter().map(|past| &past.submission.job)) {
        simulate::replay(&input.nodes, &input.trace.jobs, &options, &|_| ())?;
    }
    Ok(())
}

fn parameters(text: &str) -> Result<()> {
    let (parameters, mut options) = (Parameters::from_json(text)?, quick());
    (options.policy, options.steps) = (Policy::Swarm, Some(0));
    Solver::new(options).parameters(&parameters).solve(&PROBLEM).map(drop)
}

/// No mutation would get past the length and the checksum, so they are put right.
fn model(bytes: &[u8]) -> Result<()> {
    let _ = Predictor::from_bytes(&bytes[..bytes.len().min(64)]);
    let Some((header, body)) = bytes.split_at_checked(32) else { return Ok(()) };
    let sealed = [&header[..20], &(body.len() as u64).to_le_bytes(), &crc32fast::hash(body).to_le_bytes(), body];
    let predictor = Predictor::from_bytes(&sealed.concat())?.with_backend(Backend::Cpu);
    PROBLEM.jobs().iter().try_for_each(|job| predictor.predict(&Submission::new(job.clone(), "ana", 1e9)).map(drop))
}

fn snapshot(nodes: &Path, jobs: &Path) -> Result<()> {
    if is_worth_using(formats::read_problem(nodes, jobs)?.value.jobs()) {
        advise::advise(nodes, jobs, formats::OptionSet { solver: quick(), ..Default::default() }, true)
            .expect("a snapshot that can be read can be advised on");
        replay(nodes, jobs)?;
    }
    Ok(())
}

fn kernels(kernels: &Path, blocks: &Path) -> Result<()> {
    for kernel in formats::read_kernels(kernels, blocks, GpuLimits::ALL[0])?.value {
        kernel.run_time_after(u32::MAX);
        if u64::from(kernel.blocks()) <= MAX_WORKERS_SOLVED {
            staircase::simulate(&[Launch::new(&kernel, 1, 0)], BlockPolicy::Sjf, &mut |_| ())?;
        }
    }
    Ok(())
}

fn iterations(path: &Path) -> Result<()> {
    formats::read_iteration_log(path, Some(4000))?.value.diagnose()?;
    Ok(())
}

fn share(profiles: Profiles) -> Result<()> {
    static SHARED: LazyLock<Problem> =
        LazyLock::new(|| formats::read_problem("datasets/shared-nodes.csv", "datasets/shared-jobs.csv").unwrap().value);
    let mut options = quick();
    options.rules.profiles = profiles;
    solve(&SHARED, options)
}

/// Every body of the routes for stored clusters, and every record on disk.
fn stored_cluster(bytes: &[u8]) -> Result<()> {
    let body = || bytes.to_vec();
    let _ = (cluster::read_node_list(body()), cluster::read_names(body()), cluster::read_completions(body()));
    let _ = (cluster::read_progress(body()), cluster::read_node(body()));
    let _ = (cluster::read_job(bytes), cluster::read_finished(bytes));
    if let Ok(description) = Description::from_json(body(), &[]) {
        Cluster::default().replace(description, 0)?;
    }
    let Batch { jobs, mode, disruption } = Batch::from_json(body(), &[])?;
    if is_worth_using(jobs.iter().map(|booking| &booking.job)) {
        let mut cluster = Cluster::default();
        cluster.put_nodes(PROBLEM.nodes().to_vec())?;
        cluster.place(jobs, mode, &disruption, 0)?;
    }
    Ok(())
}
