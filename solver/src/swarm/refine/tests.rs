use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::backend::Backend;
use crate::check::{check, check_plan};
use crate::model::{Device, GpuRequest, Job, Node, Outcome, Problem};
use crate::testing::any_problem;
use crate::{Options, Policy, Solution, Solver};

fn options(refine: u32) -> Options {
    Options { steps: Some(0), backend: Backend::Cpu, refine, ..Options::default() }
}

fn solve(problem: &Problem, options: Options) -> Solution {
    Solver::new(options).solve(problem).unwrap()
}

fn shares(gpus: usize, shares_milli: &[u32]) -> Problem {
    let node = |n| Node::new(format!("n{n}"), 64_000, 1 << 18).with_devices(vec![Device::new("A100")]);
    let job = |(n, &share)| Job::new(format!("j{n}"), 100, 100).with_gpus(GpuRequest::share(share));
    Problem::new((0..gpus).map(node).collect(), shares_milli.iter().enumerate().map(job).collect()).unwrap()
}

#[test]
fn refined_answers_pass_the_checker() {
    let mut changed = 0;
    for seed in 0..40 {
        let (nodes, jobs) = [(0, 50), (1, 50), (5, 120), (12, 300), (90, 2_500)][seed as usize % 5];
        let problem = any_problem(seed, nodes, jobs);
        let refined = solve(&problem, options(4));
        assert_eq!(check(&problem, &refined.outcomes), [], "seed {seed}");
        changed += usize::from(refined.outcomes != solve(&problem, options(0)).outcomes);
    }
    assert!(changed >= 10, "{changed}");
}

#[test]
fn it_finds_a_perfect_packing_that_one_pass_misses() {
    // Each GPU was cut into three pieces, so all can be filled.
    let pieces = (0..5).flat_map(|n| [260 + 13 * n, 450 - 7 * n, 290 - 6 * n]);
    let problem = shares(5, &Vec::from_iter(pieces));
    let allocated = |refine| solve(&problem, options(refine)).summary.gpu_allocated_percent;
    assert!(allocated(0) < 99.0);
    assert_eq!(allocated(u32::MAX), 100.0);
}

#[test]
fn more_rounds_never_allocate_less() {
    let problem = shares(60, &Vec::from_iter((0..200).map(|n| 170 + n * 37 % 450)));
    let allocated = [0, 1, 2, 4, 16].map(|rounds| solve(&problem, options(rounds)).summary.gpu_allocated_percent);
    assert!(allocated.is_sorted() && allocated[4] > allocated[0], "{allocated:?}");
}

#[test]
fn jobs_with_no_gpu_are_not_starved_for_allocation() {
    // A GPU job needs the CPU of two of them, and is worth less than starving two.
    let node = |n| Node::new(format!("n{n}"), 8_000, 1 << 18).with_devices(vec![Device::new("A100"); 4]);
    let cpu_only = (0..400).map(|n| Job::new(format!("c{n}"), 1_000, 1));
    let on_gpu = (0..400).map(|n| Job::new(format!("g{n}"), 2_000, 1).with_gpus(GpuRequest::whole(1)));
    let problem = Problem::new((0..100).map(node).collect(), cpu_only.chain(on_gpu).collect()).unwrap();
    let outcomes = solve(&problem, options(30)).outcomes;
    let placed = |outcomes: &[Outcome]| outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Placed(_))).count();
    assert_eq!([placed(&outcomes[..400]), placed(&outcomes[400..])], [384, 208]);
}

#[test]
fn a_search_that_was_cut_short_replays_on_any_number_of_threads() {
    let (problem, polls) = (any_problem(4, 120, 3_000), AtomicU32::new(0));
    let stop = |_| match polls.fetch_add(1, Ordering::Relaxed) {
        0..13 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    let cut = Solver::new(options(u32::MAX)).observer(&stop).solve(&problem).unwrap();
    let rounds = cut.summary.search.unwrap().refine;
    assert!((1..=13).contains(&rounds));
    for threads in [1, 5] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(|| solve(&problem, options(rounds))).outcomes, cut.outcomes);
    }
}

#[test]
fn it_says_so_where_it_cannot_apply() {
    let problem = shares(1, &[600, 600]);
    for options in [Options { window: Some(1), ..options(1) }, Options { policy: Policy::Fgd, ..options(1) }] {
        assert!(Solver::new(options).solve(&problem).unwrap_err().to_string().contains("refine"));
    }
}

#[test]
fn no_priority_loses_what_it_had() {
    let plain = shares(60, &Vec::from_iter((0..200).map(|n| 170 + n * 37 % 450)));
    let mut jobs = plain.jobs().to_vec();
    jobs.iter_mut().zip((0..3).cycle()).for_each(|(job, priority)| job.terms_mut().priority = priority);
    let problem = Problem::new(plain.nodes().to_vec(), jobs).unwrap();
    let [before, after] = [0, 16].map(|rounds| {
        let (solution, mut placed_milli) = (solve(&problem, options(rounds)), [0; 3]);
        assert_eq!(check_plan(&problem, &Default::default(), &solution.outcomes, solution.plan.as_ref()), []);
        for (job, _) in problem.jobs().iter().zip(solution.outcomes).filter(|job| matches!(job.1, Outcome::Placed(_))) {
            placed_milli[job.terms().priority as usize] += job.gpus.share_milli + 1;
        }
        placed_milli
    });
    assert!(after[0] > before[0] && after[1..] == before[1..], "{before:?} {after:?}");
}
