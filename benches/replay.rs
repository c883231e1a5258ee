//! Completion time over whole traces, by each policy, with default settings.
//!
//! `cargo bench -p swarmfit-benches --bench replay -- [TABLE...] [ROW...]`, where a table is `philly`, `openb`,
//! `openb-ablation` or `philly-ablation`, and a row is named by its first cell.

use std::path::{Path, PathBuf};

use swarmfit_solver::formats::{Trace, TraceOptions, read_nodes, read_replay};
use swarmfit_solver::model::{Device, Node};
use swarmfit_solver::simulate::{self, Options, Replay, RunTimes};

/// Each is its own name: a policy, then the switches that `options` reads.
const PHILLY_ROWS: &[&str] =
    &["fifo", "fifo-skip", "smallest-first", "swarm", "swarm+no-search", "swarm+preempt-equal", "swarm+oracle"];
const OPENB_ROWS: &[&str] = &["best-fit", "bfe", "swarm", "swarm+no-search"];
/// Wind's rows: neither, prediction only, Hilbert only, both, and both with true run times.
const ABLATION_ROWS: &[&str] =
    &["best-fit", "best-fit+shortest-first", "hilbert", "hilbert+shortest-first", "hilbert+shortest-first+oracle"];
/// The pods ask for 65 GPUs at their peak, so all of these clusters queue.
const OPENB_NODES: [usize; 3] = [6, 8, 10];

struct Table {
    name: &'static str,
    rows: &'static [&'static str],
    workloads: fn(&Path) -> Vec<Workload>,
}

const TABLES: [Table; 4] = [
    Table { name: "philly", rows: PHILLY_ROWS, workloads: philly },
    Table { name: "openb", rows: OPENB_ROWS, workloads: openb },
    Table { name: "openb-ablation", rows: ABLATION_ROWS, workloads: openb },
    Table { name: "philly-ablation", rows: ABLATION_ROWS, workloads: philly },
];

type Workload = (Vec<Node>, Trace);

fn trace(path: PathBuf) -> Trace {
    read_replay(path, &TraceOptions::default()).expect("the trace").value
}

/// 80 nodes of 8 GPUs. The trace states no CPU or memory.
fn philly(data: &Path) -> Vec<Workload> {
    let node = |index| Node::new(format!("node-{index}"), 64_000, 524_288).with_devices(vec![Device::new("P100"); 8]);
    let nodes: Vec<Node> = (0..80).map(node).collect();
    let mut trace = trace(data.join("philly/philly.csv"));
    trace.split_large(&nodes);
    vec![(nodes, trace)]
}

/// The nodes are sorted by size and model, cut into equal strata, and the middle one of each is kept.
fn openb(data: &Path) -> Vec<Workload> {
    let mut nodes = read_nodes(data.join("openb/openb_node_list_gpu_node.csv")).expect("the node list").value;
    nodes.sort_by_key(|node| (node.devices.len(), node.devices[0].model.clone(), node.cpu_milli));
    let trace = trace(data.join("openb/openb_pod_list_default.csv"));
    let sample = |count: usize| (0..count).map(|at| nodes[(2 * at + 1) * nodes.len() / (2 * count)].clone()).collect();
    OPENB_NODES.map(|count| (sample(count), trace.clone())).into()
}

fn options(row: &str) -> Options {
    let mut words = row.split('+');
    let mut options = Options::default();
    options.discipline = words.next().unwrap_or_default().parse().expect("a policy");
    for switch in words {
        match switch {
            "no-search" => options.steps = Some(0),
            "preempt-equal" => options.rules.preempt_equal = true,
            "shortest-first" => options.shortest_first = true,
            "oracle" => options.run_times = RunTimes::Oracle,
            _ => panic!("no switch {switch}"),
        }
    }
    options
}

/// With nothing waiting, no policy could allocate more.
fn allocated_while_queued_percent(replay: &Replay) -> f64 {
    let queued = replay.moments.iter().filter(|moment| moment.waiting_jobs > 0);
    queued.clone().map(|moment| moment.gpu_allocated_percent).sum::<f64>() / queued.count().max(1) as f64
}

fn print_table(name: &str, rows: &[&str], (nodes, trace): &Workload) {
    let gpus: usize = nodes.iter().map(|node| node.devices.len()).sum();
    println!("\n{name}: {} jobs on {} nodes with {gpus} GPUs\n", trace.jobs.len(), nodes.len());
    println!(
        "| policy | mean completion, s | mean wait, s | longest wait, s | GPUs allocated, % | while jobs wait, % \
         | evictions | never ran | run time, s |\n|{}",
        "---|".repeat(9)
    );
    for row in rows {
        let replay = simulate::replay(nodes, &trace.jobs, &options(row), &|_| ()).expect("a replay");
        let figures = &replay.figures;
        assert_eq!(figures.finished_jobs + figures.never_ran_jobs, trace.jobs.len());
        println!(
            "| {row} | {:.0} | {:.0} | {:.0} | {:.1} | {:.1} | {} | {} | {:.1} |",
            figures.mean_completion_s,
            figures.mean_wait_s,
            figures.longest_wait_s,
            figures.gpu_allocated_percent,
            allocated_while_queued_percent(&replay),
            figures.evictions,
            figures.never_ran_jobs,
            figures.elapsed.as_secs_f64()
        );
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` runs this too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let Some(data) = swarmfit_benches::public_data() else { return };
    let words = arguments.iter().map(String::as_str).filter(|argument| !argument.starts_with('-'));
    let (tables, rows): (Vec<&str>, Vec<&str>) = words.partition(|&word| TABLES.iter().any(|table| table.name == word));
    for table in TABLES.iter().filter(|table| tables.is_empty() || tables.contains(&table.name)) {
        for workload in (table.workloads)(&data) {
            print_table(table.name, if rows.is_empty() { table.rows } else { &rows }, &workload);
        }
    }
}
