//! A history to learn run times and resource use from, and a queue to predict.

use crate::{Random, table};

const PAST_JOBS: u64 = 2_000;
const REQUEST_HEADER: &str = "name,user,project,framework,dataset,cpu,memory_mib,gpus,time_limit,submit";

/// Its name, framework and `cpu,memory_mib,gpus`; its usual seconds on the small dataset and its limit in hours;
/// and its usual use: thousandths of a core, MiB, percent of each GPU, and MiB of each GPU.
type Kind = (&'static str, &'static str, &'static str, u64, u64, [u64; 4]);

const KINDS: [Kind; 5] = [
    ("eval", "pytorch", "8,32768,1", 120, 1, [1_500, 6_000, 25, 5_000]),
    ("embed", "onnx", "4,16384,0.5", 300, 2, [2_500, 9_000, 20, 3_000]),
    ("finetune", "pytorch", "8,65536,1", 1_500, 8, [5_000, 24_000, 80, 30_000]),
    ("finetune", "jax", "8,65536,1", 700, 8, [3_000, 30_000, 85, 32_000]),
    ("train", "pytorch", "32,262144,4", 5_000, 12, [22_000, 150_000, 85, 34_000]),
];
const DATASETS: [(&str, u64); 3] = [("small", 1), ("medium", 3), ("large", 8)];

impl Random {
    /// Within a fifth of `amount`, and more often near it.
    fn about(&mut self, amount: u64) -> u64 {
        amount * (80 + self.below(21) + self.below(21)) / 100
    }
}

fn request(number: u64, team: u64, kind: usize, dataset: usize, submit_s: u64) -> String {
    let ((name, framework, amounts, _, limit_h, _), dataset) = (KINDS[kind], DATASETS[dataset].0);
    let project = ["vision", "speech", "search"][team as usize % 3];
    let (day, hour, minute) = (1 + submit_s / 86_400, submit_s / 3_600 % 24, submit_s / 60 % 60);
    format!(
        "{name}-{number:04},team-{team},{project},{framework},{dataset},{amounts},{limit_h}h,2025-03-{day:02} {hour:02}:{minute:02}"
    )
}

pub fn trace() -> String {
    let mut random = Random(3);
    let mut is_debugging = [false; 7];
    let rows = (1..=PAST_JOBS).map(|number| {
        let team = 1 + random.below(6);
        let (kind, dataset) = ((team + random.below(3)) as usize % KINDS.len(), random.below(3) as usize);
        let (.., usual_s, limit_h, usual_use) = KINDS[kind];
        let needed_s = random.about(usual_s * DATASETS[dataset].1 * (7 + team) / 10);
        // Failures come in runs.
        let failed = random.below(100) < if is_debugging[team as usize] { 60 } else { 4 };
        is_debugging[team as usize] = failed;
        let (duration_s, state) = match needed_s {
            _ if failed => (10 + random.below(50), "failed"),
            _ if needed_s > limit_h * 3_600 => (limit_h * 3_600, "timeout"),
            _ => (needed_s, "completed"),
        };
        let [cpu_milli, memory_mib, gpu_percent, gpu_memory_mib] = usual_use.map(|amount| random.about(amount));
        let used = format!("{:.1},{memory_mib},{}%,{gpu_memory_mib}", cpu_milli as f64 / 1e3, gpu_percent.min(100));
        format!(
            "{},{},{duration_s},{state},{used}",
            request(number, team, kind, dataset, number * 1_200),
            random.below(300)
        )
    });
    table(&format!("{REQUEST_HEADER},wait,duration,state,cpu_used,memory_used_mib,gpu_used,gpu_memory_used_mib"), rows)
}

/// Familiar jobs, one that is running, a team's first job of its kind, and a new team's.
pub fn queue() -> String {
    let jobs =
        [(5, 0, 0, ""), (1, 1, 1, ""), (2, 2, 2, ""), (3, 3, 1, ""), (4, 4, 1, "2h"), (1, 4, 0, ""), (7, 2, 1, "")];
    let row = |(number, (team, kind, dataset, elapsed))| {
        format!("{},{elapsed}", request(number, team, kind, dataset, 29 * 86_400))
    };
    table(&format!("{REQUEST_HEADER},elapsed"), (PAST_JOBS + 1..).zip(jobs).map(row))
}
