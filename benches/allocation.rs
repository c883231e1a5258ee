//! GPU capacity allocated on the openb traces, by each policy. Every answer goes through the checker.
//!
//! `cargo bench -p swarmfit-benches --bench allocation -- [SECONDS] [TRACE...]`

use std::time::Duration;

use swarmfit_benches::openb::{Openb, TRACES};
use swarmfit_solver::check::check;
use swarmfit_solver::model::Outcome;
use swarmfit_solver::{Options, Policy, Solver};

const SEEDS: [u32; 3] = [1, 2, 3];
const DEFAULT_SECONDS: f64 = 20.0;

/// One column of the table.
struct Contender {
    title: &'static str,
    policy: Policy,
    window: Option<usize>,
    /// Another seed's list is its history.
    has_history: bool,
}

const CONTENDERS: [Contender; 7] = [
    Contender { title: "spread", policy: Policy::Spread, window: None, has_history: false },
    Contender { title: "first-fit", policy: Policy::FirstFit, window: None, has_history: false },
    Contender { title: "best-fit", policy: Policy::BestFit, window: None, has_history: false },
    Contender { title: "fgd", policy: Policy::Fgd, window: None, has_history: false },
    Contender { title: "swarm, online, no history", policy: Policy::Swarm, window: Some(1), has_history: false },
    Contender { title: "swarm, online", policy: Policy::Swarm, window: Some(1), has_history: true },
    Contender { title: "swarm, batch", policy: Policy::Swarm, window: None, has_history: false },
];

/// The percentages of GPU capacity allocated, and of jobs with no GPU placed.
fn run(openb: &Openb, trace: &str, seed: u32, contender: &Contender, time_limit: Duration) -> (f64, f64) {
    let problem = openb.problem(trace, seed);
    let history = if contender.has_history { openb.arrivals(trace, seed + SEEDS.len() as u32) } else { Vec::new() };
    let mut options = Options::default();
    (options.policy, options.window, options.time_limit) = (contender.policy, contender.window, Some(time_limit));
    let solution = Solver::new(options).history(&history).solve(&problem).expect("a solution");
    assert_eq!(check(&problem, &solution.outcomes), []);
    let cpu_only = problem.jobs().iter().zip(&solution.outcomes).filter(|(job, _)| job.gpus.count == 0);
    let placed = cpu_only.clone().filter(|(_, outcome)| matches!(outcome, Outcome::Placed(_))).count();
    (solution.summary.gpu_allocated_percent, 100.0 * placed as f64 / cpu_only.count() as f64)
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    // `cargo test --all-targets` runs this too, without the flag.
    let Some(openb) = arguments.iter().any(|argument| argument == "--bench").then(Openb::open).flatten() else {
        return;
    };
    let seconds = arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(DEFAULT_SECONDS);
    let named: Vec<&str> =
        TRACES.into_iter().filter(|trace| arguments.iter().any(|argument| argument == trace)).collect();
    println!("Percent of GPU capacity allocated, mean of {} seeds, {seconds} s for each search.", SEEDS.len());
    println!("In brackets, the least percentage of CPU-only jobs placed, where it is under 99.5.\n");
    println!("| trace | {} |", CONTENDERS.map(|contender| contender.title).join(" | "));
    println!("|---|{}", "---|".repeat(CONTENDERS.len()));
    for trace in if named.is_empty() { TRACES.to_vec() } else { named } {
        let cells = CONTENDERS.each_ref().map(|contender| {
            let runs = SEEDS.map(|seed| run(&openb, trace, seed, contender, Duration::from_secs_f64(seconds)));
            let allocated = runs.iter().map(|run| run.0).sum::<f64>() / runs.len() as f64;
            let cpu_only = runs.iter().map(|run| run.1).fold(100.0, f64::min);
            if cpu_only < 99.5 { format!("{allocated:.2} ({cpu_only:.1})") } else { format!("{allocated:.2}") }
        });
        println!("| {trace} | {} |", cells.join(" | "));
    }
}
