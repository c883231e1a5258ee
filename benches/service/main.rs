//! The service under load from wrk, with the openb cluster 80% full. Name parts to run only those.

mod rig;

use std::time::{Duration, Instant};

use rig::{Load, Report, Rig};
use serde_json::{Value, json};
use swarmfit_benches::openb::Openb;
use swarmfit_solver::cluster::{Booking, write_node};
use swarmfit_solver::model::{Job, Node};

const CLUSTER: &str = "/v1/clusters/bench";
const FULLNESS: f64 = 0.8;
const BATCH_JOBS: usize = 1000;

type Part = fn(&Openb);

fn main() {
    let Some(openb) = Openb::open() else { return };
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let parts: [(&str, Part); 4] =
        [("latency", latency), ("commits", commits), ("overload", overload), ("memory", memory)];
    for (name, part) in parts.into_iter().filter(|part| wanted.is_empty() || wanted.iter().any(|name| name == part.0)) {
        println!("== {name}");
        part(&openb);
    }
}

fn placement(mode: &str, jobs: &[Job]) -> String {
    json!({"mode": mode, "jobs": Vec::from_iter(jobs.iter().cloned().map(Booking::new))}).to_string()
}

fn create(rig: &Rig, nodes: &[Node]) {
    let object = |node| {
        let mut list = Vec::new();
        write_node(&mut list, node);
        serde_json::from_slice::<Value>(&list).expect("JSON")[0].take()
    };
    rig.call("PUT", CLUSTER, &json!({"nodes": Vec::from_iter(nodes.iter().map(object))}).to_string());
}

/// A server whose cluster is filled, but for so many jobs, and whose swarm has tuned on that.
fn filled(openb: &Openb, spared_jobs: usize) -> Rig {
    let (rig, problem) = (Rig::start(), openb.problem("default", 1));
    create(&rig, problem.nodes());
    let jobs = &problem.jobs()[..(problem.jobs().len() as f64 * FULLNESS) as usize - spared_jobs];
    rig.call("POST", &format!("{CLUSTER}/placements"), &placement("commit", jobs));
    while rig.metric("swarmfit_cluster_retunings_total") == 0.0 {
        std::thread::sleep(Duration::from_millis(200));
    }
    println!("{}", rig.call("GET", CLUSTER, "")["summary"]);
    rig
}

/// Jobs that the cluster has not seen.
fn newcomers(openb: &Openb, seed: u32) -> Vec<Job> {
    let mut jobs = openb.arrivals("default", seed);
    jobs.iter_mut().for_each(|job| job.name = format!("{seed}-{}", job.name));
    jobs
}

/// Turns alternate, so that a change in the machine's speed falls on both.
fn latency(openb: &Openb) {
    let rig = filled(openb, 0);
    let dry_run = |job| ("/placements", placement("dry_run", std::slice::from_ref(job)));
    let (dry_runs, probes) =
        (Vec::from_iter(newcomers(openb, 2)[..BATCH_JOBS].iter().map(dry_run)), vec![("", String::new()); 2]);
    for connections in [1, 16] {
        let run = |path, requests: &Vec<_>| {
            rig.load(&Load { path, threads: std::slice::from_ref(requests), connections, seconds: 2 })
        };
        let turns: Vec<[Report; 2]> = (0..5).map(|_| [run("/healthz", &probes), run(CLUSTER, &dry_runs)]).collect();
        assert!(turns.iter().flatten().all(|report| report.refused_per_s + report.lost == 0.0));
        let medians = |figure: fn(&Report) -> f64| {
            [0, 1].map(|side| {
                let mut figures = Vec::from_iter(turns.iter().map(|turn| figure(&turn[side])));
                figures.sort_by(f64::total_cmp);
                figures[figures.len() / 2]
            })
        };
        let [median, p99, rate] =
            [medians(|run| run.median_us), medians(|run| run.p99_us), medians(|run| run.answered_per_s)];
        println!(
            "{connections} connection(s), /healthz against a dry run: median {} / {} us ({:.2}x), p99 {} / {} us ({:.2}x), {:.0} / {:.0} a second",
            median[0],
            median[1],
            median[1] / median[0],
            p99[0],
            p99[1],
            p99[1] / p99[0],
            rate[0],
            rate[1]
        );
    }
}

/// Each writer commits a batch and then releases it, so the releases are within the time too.
fn commits(openb: &Openb) {
    for writers in [1, 2, 3] {
        // A writer's batch is there for half of the time, and counts towards the cluster's fullness.
        let rig = filled(openb, writers as usize * BATCH_JOBS / 2);
        let requests = |writer: u32| {
            let jobs = newcomers(openb, 2 + writer);
            let release =
                |batch: &[Job]| json!({"jobs": Vec::from_iter(batch.iter().map(|job| &job.name))}).to_string();
            let batches = jobs.chunks_exact(BATCH_JOBS);
            Vec::from_iter(
                batches.flat_map(|batch| [("/placements", placement("commit", batch)), ("/releases", release(batch))]),
            )
        };
        let threads = Vec::from_iter((0..writers).map(requests));
        let counts =
            || ["placed", "refused"].map(|outcome| rig.metric(&format!("swarmfit_cluster_{outcome}_jobs_total")));
        let (before, cpu_before_s) = (counts(), rig.cpu_s());
        let report = rig.load(&Load { path: CLUSTER, threads: &threads, connections: threads.len(), seconds: 10 });
        assert_eq!(report.refused_per_s + report.lost, 0.0);
        let [placed, refused] = [0, 1].map(|at| (counts()[at] - before[at]) / report.seconds);
        let cpu_us = 1e6 * (rig.cpu_s() - cpu_before_s) / (placed * report.seconds);
        let commit_ms = 1000.0 * rig.metric("swarmfit_store_commit_seconds_sum")
            / rig.metric("swarmfit_store_commit_seconds_count");
        println!(
            "{writers} writer(s): {placed:.0} placed and {refused:.0} refused a second, at {cpu_us:.1} us of CPU each; {commit_ms:.1} ms to store a group"
        );
    }
}

/// Dry runs of a batch: first as fast as they are answered, and then offered at ten times that rate for a minute.
fn overload(openb: &Openb) {
    /// The server holds back a second refusal in a row for this long, which paces each connection that it turns away.
    const REFUSAL_PAUSE_S: f64 = 0.5;
    /// The server's default `--max-running` and `--max-waiting`: so many connections wait for answers, and offer little.
    const ADMITTED: usize = 260;
    let rig = filled(openb, 0);
    let threads = [vec![("/placements", placement("dry_run", &newcomers(openb, 2)[..BATCH_JOBS]))]];
    let run = |connections, seconds| rig.load(&Load { path: CLUSTER, threads: &threads, connections, seconds });
    let peak = [2, 4, 16].map(|connections| run(connections, 4).answered_per_s).into_iter().fold(0.0, f64::max);
    let calm_mib = rig.peak_memory_mib();
    // The margin is for the time that the refusals themselves take; the report gives what was really offered.
    let report = run(ADMITTED + (10.0 * peak * REFUSAL_PAUSE_S * 1.15) as usize, 60);
    println!(
        "peak {peak:.0} a second; offered {:.1}x that, {:.0} are answered ({:.0}%) and {} lost; peak memory {calm_mib:.0} MiB before, {:.0} MiB after",
        (report.answered_per_s + report.refused_per_s) / peak,
        report.answered_per_s,
        100.0 * report.answered_per_s / peak,
        report.lost,
        rig.peak_memory_mib()
    );
}

/// The nodes and the jobs are openb's, repeated, from the trace whose jobs are small enough for 100,000 to fit.
fn memory(openb: &Openb) {
    let (rig, problem) = (Rig::start(), openb.problem("gpushare100", 1));
    let mut nodes = Vec::from_iter(problem.nodes().iter().cycle().take(10_000).cloned());
    nodes.iter_mut().enumerate().for_each(|(number, node)| node.name = format!("openb-node-{number:05}"));
    create(&rig, &nodes);
    let mut jobs = problem.jobs().iter().cycle().cloned().enumerate().map(|(number, mut job)| {
        job.name = format!("job-{number:06}");
        job
    });
    let path = format!("{CLUSTER}/placements");
    while rig.metric("swarmfit_cluster_placed_jobs_total") < 100_000.0 {
        rig.call("POST", &path, &placement("commit", &Vec::from_iter(jobs.by_ref().take(BATCH_JOBS))));
    }
    while rig.metric("swarmfit_cluster_retunings_total") == 0.0 {
        std::thread::sleep(Duration::from_millis(200));
    }
    let (summary, began) = (rig.call("GET", CLUSTER, "")["summary"].take(), Instant::now());
    rig.call(
        "POST",
        &format!("{CLUSTER}/nodes"),
        r#"{"nodes": [{"name": "new", "cpu": 8, "memory_mib": 1024, "gpus": 1}]}"#,
    );
    let change_s = began.elapsed().as_secs_f64();
    rig.call("GET", &format!("{CLUSTER}/snapshot"), "");
    println!(
        "{summary}\npeak memory {:.0} MiB, with a retuning, a snapshot and a change of nodes ({change_s:.2} s)",
        rig.peak_memory_mib()
    );
}
