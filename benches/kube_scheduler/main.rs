//! GPUs allocated and pods bound a second on openb nodes, through a real kube-scheduler.
//!
//! `cargo bench -p swarmfit --bench kube_scheduler -- [burst|stream] [CONTENDER...] [SEED...]`
//!
//! With `replay` or `kills` in place of an arrival, it compares a live policy with `simulate`, or kills the leader.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/kubernetes/harness/mod.rs"]
mod harness;
#[path = "../../tests/kubernetes/kills.rs"]
mod kills;
#[path = "../../tests/kubernetes/kubelet.rs"]
mod kubelet;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/kubernetes/proxy.rs"]
mod proxy;
mod replay;
mod tally;

use std::path::Path;

use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use swarmfit_solver::formats::{read_history, read_nodes};
use swarmfit_solver::model::{Job, Node, WHOLE_GPU_MILLI};

use self::harness::{Cluster, PODS, RUNTIME, Replica, STOCK};
use self::tally::Tally;

/// Of the 1,213, which makes 304.
const EVERY_NTH_NODE: usize = 4;
const SEEDS: [u64; 3] = [1, 2, 3];
const CONTENDERS: [&str; 6] =
    ["default", "most-allocated", "most-allocated-gpu", "idle-extender", "swarmfit", "swarmfit-policy"];
/// In a burst, every pod exists before the scheduler starts. In a stream, one client creates them while it runs.
const ARRIVALS: [&str; 2] = ["burst", "stream"];

const KILLS: usize = 20;

/// The trace's whole-GPU pods, drawn at random until they ask for every GPU.
fn workload(data: &Path, seed: u64) -> (Vec<Node>, Vec<Job>) {
    let nodes = read_nodes(data.join("openb/openb_node_list_gpu_node.csv")).expect("the node list").value;
    let nodes: Vec<Node> = nodes.into_iter().step_by(EVERY_NTH_NODE).collect();
    let mut trace = read_history(data.join("openb/openb_pod_list_default.csv")).expect("the pod list").value;
    trace.retain(|job| job.gpus.share_milli == WHOLE_GPU_MILLI);
    let (mut random, mut jobs) = (fastrand::Rng::with_seed(seed), Vec::new());
    let mut room: u32 = nodes.iter().map(|node| node.devices.len() as u32).sum();
    while room > 0 {
        let job = &trace[random.usize(..trace.len())];
        if let Some(left) = room.checked_sub(job.gpus.count) {
            room = left;
            jobs.push(job.clone());
        }
    }
    (nodes, jobs)
}

fn node_object(node: &Node) -> Value {
    let mut object = harness::node(&node.name, node.devices.len());
    object["metadata"]["labels"]["nvidia.com/gpu.product"] = json!(node.devices[0].model);
    object["status"]["capacity"]["cpu"] = json!(format!("{}m", node.cpu_milli));
    object["status"]["capacity"]["memory"] = json!(format!("{}Mi", node.memory_mib));
    object
}

fn pod_object((number, job): (usize, &Job)) -> Value {
    let mut object = harness::pod(&format!("pod-{number:05}"), &[("gpu", job.gpus.count)]);
    let limits = &mut object["spec"]["containers"][0]["resources"]["limits"];
    limits["cpu"] = json!(format!("{}m", job.cpu_milli));
    limits["memory"] = json!(format!("{}Mi", job.memory_mib));
    object
}

/// Passes every node, over plain HTTP, and leaves scoring and binding to the scheduler. Gives its port.
fn start_idle_extender() -> u16 {
    #[derive(Deserialize, serde::Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Names {
        node_names: Box<RawValue>,
    }
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
    let port = listener.local_addr().expect("an address").port();
    let routes = Router::new().route("/filter", post(|names: Json<Names>| async { names }));
    RUNTIME.spawn(async { axum::serve(listener, routes).await });
    port
}

fn most_allocated(weights: &[(&str, u32)]) -> String {
    let resources: Vec<Value> = weights.iter().map(|(name, weight)| json!({"name": name, "weight": weight})).collect();
    let strategy = json!({"scoringStrategy": {"type": "MostAllocated", "resources": resources}});
    format!("{STOCK}    pluginConfig: {}\n", json!([{"name": "NodeResourcesFit", "args": strategy}]))
}

/// The scheduler's configuration, and the replica that it calls.
fn set_up(cluster: &Cluster, contender: &str) -> (String, Option<Replica>) {
    match contender {
        "default" => (STOCK.into(), None),
        "most-allocated" => (most_allocated(&[("cpu", 1), ("memory", 1)]), None),
        "most-allocated-gpu" => (most_allocated(&[("cpu", 1), ("memory", 1), ("nvidia.com/gpu", 5)]), None),
        "idle-extender" => {
            let url = format!("http://127.0.0.1:{}", start_idle_extender());
            let extender = json!({"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true});
            (format!("{STOCK}extenders: [{extender}]\n"), None)
        }
        _ => {
            std::fs::write(cluster.path("policy.json"), "{}").expect("a policy file");
            let flags: &[&str] = if contender == "swarmfit" { &[] } else { &["--policy-file=policy.json"] };
            let replica = Replica::start(cluster, cluster.api_port, flags);
            (cluster.scheduler_config(replica.port), Some(replica))
        }
    }
}

fn await_scheduler(cluster: &Cluster) {
    cluster.admin.post(PODS, &harness::pod("probe", &[]));
    let is_bound = |pod: Value| harness::node_of(&pod).is_some();
    harness::wait_until("the scheduler runs", || cluster.admin.pod("probe").is_some_and(is_bound));
    cluster.admin.delete_pod("probe");
}

/// The percent of the GPUs that are allocated, and the pods bound a second.
fn run(data: &Path, contender: &str, arrival: &str, seed: u64) -> Option<(f64, f64)> {
    let ((nodes, jobs), cluster) = (workload(data, seed), Cluster::start()?);
    nodes.iter().for_each(|node| cluster.admin.add_node(&node_object(node)));
    let ((config, _replica), tally) = (set_up(&cluster, contender), Tally::start(&cluster));
    let create = || jobs.iter().enumerate().for_each(|job| drop(cluster.admin.post(PODS, &pod_object(job))));
    if arrival == "burst" {
        create();
    }
    let scheduler = cluster.scheduler(&config);
    if arrival == "stream" {
        await_scheduler(&cluster);
        create();
    }
    let (gpus, pods_per_second) = tally.finish(jobs.len());
    drop(scheduler);
    let capacity: usize = nodes.iter().map(|node| node.devices.len()).sum();
    eprintln!(
        "{arrival} {contender} {seed}: {gpus} of {capacity} GPUs on {} nodes, {pods_per_second:.0} pods/s",
        nodes.len()
    );
    Some((100.0 * gpus as f64 / capacity as f64, pods_per_second))
}

fn report_kills(seed: u64) {
    let Some(rounds) = kills::kill_leaders(KILLS, seed) else { return };
    println!(
        "| pods bound at the kill | gangs then bound in part | seconds with no leader | pods bound in the end |\n|---|---|---|---|"
    );
    for kills::Round { bound_at_kill, gangs_cut, gap, bound_in_the_end } in rounds {
        println!("| {bound_at_kill} | {gangs_cut} | {:.1} | {bound_in_the_end} |", gap.as_secs_f64());
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    // `cargo test --all-targets` runs this too, without the flag.
    let is_bench = arguments.iter().any(|argument| argument == "--bench");
    let Some(data) = is_bench.then(swarmfit_benches::public_data).flatten() else { return };
    let chosen = |all: &[&'static str]| {
        let named: Vec<&str> = all.iter().copied().filter(|name| arguments.iter().any(|given| given == name)).collect();
        if named.is_empty() { all.to_vec() } else { named }
    };
    let seeds: Vec<u64> = arguments.iter().filter_map(|argument| argument.parse().ok()).collect();
    let seeds = if seeds.is_empty() { SEEDS.to_vec() } else { seeds };
    if arguments.iter().any(|argument| argument == "replay") {
        return replay::compare(&seeds, &chosen(&["default", "swarmfit"]));
    } else if arguments.iter().any(|argument| argument == "kills") {
        return report_kills(seeds[0]);
    }
    println!(
        "| arrival | scheduler | % of GPUs allocated, for each seed | pods a second, for each seed |\n|---|---|---|---|"
    );
    for arrival in chosen(&ARRIVALS) {
        let contenders = chosen(&CONTENDERS);
        let mut rows = vec![(Vec::new(), Vec::new()); contenders.len()];
        // Seed by seed, so that a drift in the machine's speed falls on every contender alike.
        for &seed in &seeds {
            for (contender, (percents, rates)) in contenders.iter().zip(&mut rows) {
                let Some((percent, rate)) = run(&data, contender, arrival, seed) else { return };
                percents.push(format!("{percent:.2}"));
                rates.push(format!("{rate:.0}"));
            }
        }
        for (contender, (percents, rates)) in contenders.iter().zip(rows) {
            println!("| {arrival} | {contender} | {} | {} |", percents.join(", "), rates.join(", "));
        }
    }
}
