//! One trace of three teams, with time sped up: through `simulate`, and live as pods that end when their time is up.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{self, Cluster, PODS, STOCK, TEAM};
use crate::tally::Tally;

const NODES: usize = 16;
const GPUS_PER_NODE: usize = 8;
const PODS_IN_ALL: usize = 500;
/// All submit alike.
const TEAMS: [&str; 3] = ["vision", "speech", "search"];
const GPU_COUNTS: [u32; 8] = [1, 1, 1, 1, 2, 2, 4, 8];
/// Run times are log-uniform from 10 to 100 minutes, sped up 120 times.
const SHORTEST_S: f64 = 5.0;
/// The GPU time that arrives, over what the cluster has meanwhile.
const LOAD: f64 = 1.5;
const PAUSE: Duration = Duration::from_millis(5);
const TIME_LIMIT: Duration = Duration::from_secs(900);

struct Arrival {
    name: String,
    team: &'static str,
    gpus: u32,
    submit_s: f64,
    duration_s: f64,
}

fn trace(seed: u64) -> Vec<Arrival> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut arrivals = Vec::from_iter((0..PODS_IN_ALL).map(|number| Arrival {
        name: format!("pod-{number}"),
        team: TEAMS[random.usize(..TEAMS.len())],
        gpus: GPU_COUNTS[random.usize(..GPU_COUNTS.len())],
        submit_s: random.f64(),
        duration_s: SHORTEST_S * 10_f64.powf(random.f64()),
    }));
    let work: f64 = arrivals.iter().map(|own| f64::from(own.gpus) * own.duration_s).sum();
    arrivals.iter_mut().for_each(|own| own.submit_s *= work / LOAD / (NODES * GPUS_PER_NODE) as f64);
    arrivals.sort_by(|a, b| a.submit_s.total_cmp(&b.submit_s));
    arrivals
}

/// The pods state their durations, and the replay is told them.
fn policy() -> Value {
    let teams = json!([{"name": TEAMS[0], "weight": 3, "quota_gpus": 56}, {"name": TEAMS[1], "weight": 2, "quota_gpus": 40}, {"name": TEAMS[2], "quota_gpus": 24, "limit_gpus": 36}]);
    json!({"teams": teams, "preempt": false, "run_times": "oracle"})
}

/// Each arrival's start.
fn simulate(arrivals: &[Arrival]) -> Vec<f64> {
    let node = |number| json!({"name": format!("n{number}"), "cpu": 96, "memory_mib": 786_432, "gpus": GPUS_PER_NODE, "model": "A40"});
    let job = |own: &Arrival| json!({"name": own.name, "team": own.team, "cpu": 1, "memory_mib": 0, "gpus": own.gpus, "submit": own.submit_s, "duration": own.duration_s});
    let trace =
        json!({"nodes": Vec::from_iter((0..NODES).map(node)), "jobs": Vec::from_iter(arrivals.iter().map(job))});
    let folder = tempfile::tempdir().expect("a folder");
    for (name, content) in [("trace.json", trace), ("policy.json", policy())] {
        std::fs::write(folder.path().join(name), content.to_string()).expect("a file");
    }
    let flags = "simulate --nodes trace.json --jobs trace.json --policy-file policy.json --backend cpu --out -";
    let run = Command::new(env!("CARGO_BIN_EXE_swarmfit"))
        .current_dir(&folder)
        .args(flags.split(' '))
        .output()
        .expect("a run");
    assert!(run.status.success(), "{run:?}");
    let rows = String::from_utf8_lossy(&run.stdout);
    let start_s = |own: &Arrival| {
        rows.lines().find_map(|row| row.strip_prefix(&format!("{},", own.name))?.split(',').nth(2)?.parse().ok())
    };
    arrivals.iter().map(|own| start_s(own).expect("a start")).collect()
}

fn live(arrivals: &[Arrival], contender: &str) -> Option<Vec<f64>> {
    let cluster = Cluster::with_chart(json!({"mode": "extender", "policy": policy()}))?;
    (0..NODES).for_each(|number| cluster.admin.add_node(&harness::node(&format!("n{number}"), GPUS_PER_NODE)));
    let _running = match contender {
        "default" => (None, cluster.scheduler(STOCK)),
        _ => Some(cluster.switch_on(&[])).map(|(replica, scheduler)| (Some(replica), scheduler))?,
    };
    crate::await_scheduler(&cluster);
    let (tally, began) = (Tally::start(&cluster), Instant::now());
    let key = |own: &Arrival| format!("default/{}", own.name);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for own in arrivals {
                let mut pod = harness::labelled(TEAM, own.team, harness::pod(&own.name, &[("gpu", own.gpus)]));
                pod["metadata"]["annotations"]["swarmfit.io/duration"] = json!(format!("{:.3}", own.duration_s));
                std::thread::sleep(Duration::from_secs_f64(own.submit_s).saturating_sub(began.elapsed()));
                cluster.admin.post(PODS, &pod);
            }
        });
        let mut left = Vec::from_iter(arrivals.iter().map(|own| (own, key(own))));
        while left.iter().any(|(_, key)| tally.start_of(key).is_none()) {
            assert!(began.elapsed() < TIME_LIMIT, "some pods never started");
            let has_ended = |(own, key): &mut (&Arrival, String)| {
                tally.start_of(key).is_some_and(|start| start.elapsed().as_secs_f64() >= own.duration_s)
            };
            left.extract_if(.., has_ended).for_each(|(own, _)| cluster.admin.delete_pod(&own.name));
            std::thread::sleep(PAUSE);
        }
    });
    arrivals.iter().map(|own| Some((tally.start_of(&key(own))? - began).as_secs_f64())).collect()
}

/// Shares are of the GPU time until the last arrival, since in the end every team has had what it asked for.
fn row(arrivals: &[Arrival], starts_s: &[f64]) -> String {
    let (last_s, runs) = (arrivals[arrivals.len() - 1].submit_s, || arrivals.iter().zip(starts_s));
    let gpu_time =
        |(own, start_s): (&Arrival, &f64)| f64::from(own.gpus) * (last_s - start_s).clamp(0.0, own.duration_s);
    let mean_wait_s = |team: Option<&str>| {
        let waits_s = Vec::from_iter(
            runs()
                .filter(|run| team.is_none_or(|team| run.0.team == team))
                .map(|(own, start_s)| start_s - own.submit_s),
        );
        format!("{:.2}", waits_s.iter().sum::<f64>() / waits_s.len() as f64)
    };
    let share = |team: &str| {
        runs().filter(|run| run.0.team == team).map(gpu_time).sum::<f64>() / runs().map(gpu_time).sum::<f64>()
    };
    let shares = TEAMS.map(|team| format!("{:.1}", 100.0 * share(team))).join(", ");
    format!("{shares} | {} | {}", mean_wait_s(None), TEAMS.map(|team| mean_wait_s(Some(team))).join(", "))
}

pub fn compare(seeds: &[u64], contenders: &[&str]) {
    println!(
        "| seed | scheduler | % of GPU time, for each team | mean wait (s) | for each team |\n|---|---|---|---|---|"
    );
    for &seed in seeds {
        let arrivals = trace(seed);
        println!("| {seed} | simulate | {} |", row(&arrivals, &simulate(&arrivals)));
        for contender in contenders {
            let Some(starts_s) = live(&arrivals, contender) else { return };
            println!("| {seed} | {contender} | {} |", row(&arrivals, &starts_s));
        }
    }
}
