//! Small workloads, and an audit of a replay's rows that shares no code with the simulator.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::support::Folder;

pub const NODES: usize = 4;
const NODE_GPUS: usize = 4;
const NODE_CPU: i64 = 32;
const NODE_MEMORY_MIB: i64 = 1024;
const RESTART_MS: i64 = 60_000;
const CHECKPOINT_MS: i64 = 1_800_000;

#[derive(Clone)]
pub struct Job {
    pub name: String,
    user: i64,
    cpu: i64,
    memory_mib: i64,
    gpus: usize,
    share_milli: i64,
    workers: usize,
    priority: i64,
    pub submit_ms: i64,
    pub duration_ms: i64,
}

/// One line of the output.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub job: String,
    pub worker: usize,
    pub submit_ms: i64,
    pub start_ms: i64,
    pub end_ms: i64,
    pub node: String,
    pub gpus: Vec<usize>,
}

/// More work than the cluster can keep up with: shares, whole GPUs, gangs and jobs with no GPU.
pub fn workload(seed: u64, count: usize) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(seed);
    let shapes =
        [(0, 0, 1), (1, 250, 1), (1, 600, 1), (1, 1000, 1), (1, 1000, 1), (2, 1000, 1), (2, 1000, 3), (4, 1000, 2)];
    let mut submit_ms = 0;
    let job = |index| {
        let ((gpus, share_milli, workers), user) = (shapes[random.usize(..shapes.len())], random.i64(0..4));
        submit_ms += random.i64(0..4) * 150_500;
        Job {
            name: format!("job-{index}"),
            user,
            cpu: random.i64(1..12),
            memory_mib: random.i64(1..400),
            gpus,
            share_milli,
            workers,
            priority: i64::from(random.u8(..8) == 0),
            submit_ms,
            duration_ms: random.i64(10_000..200_000) * 4_i64.pow(user as u32),
        }
    };
    (0..count).map(job).collect()
}

/// Writes `cluster.csv` and `work.csv`.
pub fn write(folder: &Folder, jobs: &[Job]) {
    let mut text = "name,cpu,memory_mib,gpus,model\n".to_owned();
    (0..NODES).for_each(|node| writeln!(text, "n{node},{NODE_CPU},{NODE_MEMORY_MIB},{NODE_GPUS},A100").unwrap());
    folder.write("cluster.csv", text);
    let mut text = "name,user,cpu,memory_mib,gpus,gpu_share,workers,priority,submit,duration\n".to_owned();
    for Job { name, user, cpu, memory_mib, gpus, share_milli, workers, priority, submit_ms, duration_ms } in jobs {
        let [share, submit, duration] = [share_milli, submit_ms, duration_ms].map(|&milli| milli as f64 / 1e3);
        writeln!(text, "{name},u{user},{cpu},{memory_mib},{gpus},{share},{workers},{priority},{submit},{duration}")
            .unwrap();
    }
    folder.write("work.csv", text);
}

pub fn rows(csv: &str) -> Vec<Row> {
    let mut lines = csv.lines();
    assert_eq!(lines.next(), Some("job,worker,submit_s,start_s,end_s,node,gpu_indices"));
    let row = |line: &str| {
        let [job, worker, submit, start, end, node, gpus] = line.split(',').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let [submit_ms, start_ms, end_ms] =
            [submit, start, end].map(|text| (text.parse::<f64>().unwrap() * 1e3).round() as i64);
        let gpus = gpus.split_terminator('|').map(|index| index.parse().unwrap()).collect();
        Row { job: job.into(), worker: worker.parse().unwrap(), submit_ms, start_ms, end_ms, node: node.into(), gpus }
    };
    lines.map(row).collect()
}

/// What the rows alone say of a replay.
pub struct Findings {
    pub evictions: usize,
    pub mean_completion_s: f64,
    pub longest_wait_s: f64,
}

/// Panics at the first thing that could not have happened.
pub fn audit(jobs: &[Job], rows: &[Row]) -> Findings {
    never_overcommitted(jobs, rows);
    let (mut evictions, mut completion_ms, mut longest_wait_ms) = (0, 0, 0);
    for job in jobs {
        let spans = spans(job, rows);
        did_its_work(job, &spans);
        let own_ms = spans[spans.len() - 1].1 - job.submit_ms;
        evictions += spans.len() - 1;
        completion_ms += own_ms;
        longest_wait_ms = longest_wait_ms.max(own_ms - spans.iter().map(|(start, end)| end - start).sum::<i64>());
    }
    let mean_completion_s = completion_ms as f64 / 1e3 / jobs.len() as f64;
    Findings { evictions, mean_completion_s, longest_wait_s: longest_wait_ms as f64 / 1e3 }
}

/// Use rises only when a worker starts, so those instants are enough.
fn never_overcommitted(jobs: &[Job], rows: &[Row]) {
    let by_name: BTreeMap<&str, &Job> = jobs.iter().map(|job| (job.name.as_str(), job)).collect();
    for row in rows {
        assert!(row.gpus.len() == by_name[&*row.job].gpus && row.gpus.is_sorted_by(|a, b| a < b), "{row:?}");
        assert!((0..NODES).any(|node| row.node == format!("n{node}")), "{row:?}");
        let (mut cpu, mut memory_mib, mut shares_milli) = (0, 0, [0; NODE_GPUS]);
        for other in
            rows.iter().filter(|other| other.node == row.node && (other.start_ms..other.end_ms).contains(&row.start_ms))
        {
            let job = by_name[&*other.job];
            cpu += job.cpu;
            memory_mib += job.memory_mib;
            other.gpus.iter().for_each(|&gpu| shares_milli[gpu] += job.share_milli);
        }
        let fits = cpu <= NODE_CPU && memory_mib <= NODE_MEMORY_MIB && shares_milli.iter().all(|&share| share <= 1000);
        assert!(fits, "{row:?} makes {cpu} cores, {memory_mib} MiB and {shares_milli:?}");
    }
}

/// When the job ran: always with all its workers, never twice at once, and never before it was submitted.
fn spans(job: &Job, rows: &[Row]) -> Vec<(i64, i64)> {
    let mut workers: BTreeMap<(i64, i64), Vec<usize>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.job == job.name) {
        assert!(
            row.submit_ms == job.submit_ms && row.submit_ms <= row.start_ms && row.start_ms <= row.end_ms,
            "{row:?}"
        );
        workers.entry((row.start_ms, row.end_ms)).or_default().push(row.worker);
    }
    assert!(workers.values().all(|workers| workers.iter().copied().eq(0..job.workers)), "{}: {workers:?}", job.name);
    let spans: Vec<_> = workers.into_keys().collect();
    assert!(!spans.is_empty() && spans.is_sorted_by(|a, b| a.1 <= b.0), "{}: {spans:?}", job.name);
    spans
}

/// Each stretch but the first begins with a restart, and each but the last keeps only its checkpoints.
fn did_its_work(job: &Job, spans: &[(i64, i64)]) {
    let mut done_ms = 0;
    for (index, (start_ms, end_ms)) in spans.iter().enumerate() {
        let restart_ms = if index == 0 { 0 } else { RESTART_MS };
        done_ms = done_ms / CHECKPOINT_MS * CHECKPOINT_MS + (end_ms - start_ms - restart_ms).max(0);
        assert!(done_ms <= job.duration_ms, "{} ran too long: {spans:?}", job.name);
    }
    assert_eq!(done_ms, job.duration_ms, "{}: {spans:?}", job.name);
}
