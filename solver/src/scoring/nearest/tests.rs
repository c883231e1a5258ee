use fastrand::Rng;

use super::index::Index;
use super::row::{Hit, Ranking, Row};
use crate::check::check;
use crate::hilbert::{Matcher, Priority, Space, Task};
use crate::model::{Device, GpuRequest, Job, Node, Outcome, Problem};
use crate::testing::random_problem;
use crate::{Options, Policy, Solver};

fn random_row(rng: &mut Rng) -> Row {
    let point = [rng.i16(0..1 << 14), rng.i16(0..1 << 14), rng.i16(0..1 << 14), rng.i16(0..1 << 14)];
    Row { amounts: [rng.i32(-1..30), rng.i32(0..30), rng.i32(0..30), rng.i32(0..30)], models: rng.i32(1..8), point }
}

fn search(index: &Index, job: &Row, key: u64, k: usize, fits: &dyn Fn(usize) -> bool) -> Vec<i32> {
    let mut best = vec![Hit::NONE; k];
    index.search(key, &mut Ranking::new(job, &mut best, fits));
    best.iter().filter(|hit| hit.is_some()).map(|hit| hit.score).collect()
}

fn covering_scores(index: &Index, job: &Row) -> Vec<i32> {
    let covers = |row: &&Row| (0..4).all(|at| row.amounts[at] >= job.amounts[at]) && row.models & job.models != 0;
    let mut scores: Vec<i32> = index.rows.iter().filter(covers).map(|row| row.score(job)).collect();
    scores.sort_unstable();
    scores
}

#[test]
fn an_index_stays_sound_and_finds_what_fits_as_nodes_move() {
    let mut rng = Rng::with_seed(1);
    for nodes in [1, 17, 300, 5000] {
        let keys = Vec::from_iter((0..nodes).map(|_| rng.u64(..1 << 40)));
        let mut index = Index::new((0..nodes).map(|_| random_row(&mut rng)).collect(), &keys);
        // Narrow ranges of keys drain most leaves and split a few.
        for key_bits in [40, 2, 30, 40] {
            for _ in 0..3 * nodes {
                index.update(rng.usize(..nodes), random_row(&mut rng), rng.u64(..1 << key_bits));
            }
            index.assert_sound();
            for _ in 0..100 {
                let mut job = random_row(&mut rng);
                job.amounts[0] += 1;
                let (found, all) =
                    (search(&index, &job, rng.u64(..1 << 40), 5, &|_| true), covering_scores(&index, &job));
                assert_eq!(found.len(), all.len().min(5));
                assert!(found.is_sorted() && found.iter().all(|score| all.contains(score)));
                assert!(nodes > 300 || all.starts_with(&found), "one window holds a small cluster");
            }
        }
    }
}

#[test]
fn the_one_node_that_fits_is_found_from_anywhere_on_the_curve() {
    let row = Row { amounts: [1; 4], models: 1, point: [0; 4] };
    let index = Index::new(vec![row; 5000], &Vec::from_iter(0..5000));
    for key in (0..5100).step_by(97) {
        for node in (0..5000).step_by(311).chain([4999]) {
            assert_eq!(search(&index, &row, key, 2, &|offered| offered == node), [0], "key {key}, node {node}");
        }
    }
}

#[test]
fn the_policy_breaks_no_rule_and_leaves_out_no_job_that_fits() {
    for (seed, nodes) in (0..60).map(|seed| (seed, seed as usize % 12)).chain([(60, 1500)]) {
        let problem = random_problem(seed, nodes, 10 + 5 * nodes);
        for window in [None, Some(1)] {
            let options = Options { policy: Policy::Hilbert, window, ..Options::default() };
            let solution = Solver::new(options).solve(&problem).unwrap();
            assert_eq!(check(&problem, &solution.outcomes), [], "seed {seed}");
        }
    }
}

fn random_task(rng: &mut Rng) -> Task {
    let duration = std::time::Duration::from_secs(rng.u64(..) >> rng.u32(..64));
    Task { priority: Priority::ALL[rng.usize(..3)], preemptible: rng.bool(), duration }
}

#[test]
fn a_matcher_keeps_the_rules_and_is_as_new_once_every_job_has_ended() {
    for (seed, space) in (0..20).zip([Space::Resources, Space::Wind].into_iter().cycle()) {
        let (problem, mut rng) = (random_problem(seed, 40, 300), Rng::with_seed(seed));
        let (mut matcher, jobs) = (Matcher::new(&problem, space), 0..problem.jobs().len());
        let scores = |matcher: &Matcher| -> Vec<Vec<u32>> {
            let mut rng = Rng::with_seed(seed);
            let nearest = |job| matcher.nearest(job, random_task(&mut rng), 4).unwrap();
            jobs.clone().map(nearest).map(|best| best.iter().map(|candidate| candidate.score).collect()).collect()
        };
        let at_first = scores(&matcher);
        for _ in 0..2 {
            let outcomes = Vec::from_iter(jobs.clone().map(|job| matcher.start(job, random_task(&mut rng)).unwrap()));
            assert_eq!(check(&problem, &outcomes), [], "seed {seed}");
            for (job, outcome) in outcomes.iter().enumerate() {
                assert_eq!(matcher.end(job).is_ok(), matches!(outcome, Outcome::Placed(_)));
            }
            assert_eq!(scores(&matcher), at_first, "seed {seed}");
        }
    }
}

fn start_on(matcher: &mut Matcher, job: usize, priority: Priority) -> usize {
    match matcher.start(job, Task { priority, preemptible: priority == Priority::Low, ..Task::default() }) {
        Ok(Outcome::Placed(placements)) => placements[0].node,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_high_priority_takes_headroom_where_others_fill_a_gap() {
    let nodes = vec![Node::new("roomy", 8_000, 8_192), Node::new("snug", 4_000, 4_096)];
    let problem = Problem::new(nodes, vec![Job::new("job", 4_000, 4_096)]).unwrap();
    let node = |priority| start_on(&mut Matcher::new(&problem, Space::Resources), 0, priority);
    assert_eq!(Priority::ALL.map(node), [1, 1, 0]);
}

#[test]
fn in_winds_space_an_urgent_job_shuns_a_node_of_preemptible_ones() {
    let node = |name| Node::new(name, 64_000, 65_536).with_devices(vec![Device::new("A100"); 8]);
    let job = |name| Job::new(name, 1_000, 1_024).with_gpus(GpuRequest::whole(1));
    let problem = Problem::new(vec![node("a"), node("b")], ["1", "2", "3", "4"].map(job).into()).unwrap();
    let nodes = |space| {
        let mut matcher = Matcher::new(&problem, space);
        let priorities = [Priority::Low, Priority::High, Priority::Low, Priority::High];
        Vec::from_iter(priorities.into_iter().enumerate().map(|(job, priority)| start_on(&mut matcher, job, priority)))
    };
    assert_eq!(nodes(Space::Resources), [0, 0, 0, 0]);
    assert_eq!(nodes(Space::Wind), [0, 1, 0, 1]);
}

#[test]
fn a_matcher_names_a_bad_job_or_k() {
    let problem = random_problem(1, 2, 3);
    let (mut matcher, task) = (Matcher::new(&problem, Space::Wind), Task::default());
    assert_eq!(matcher.start(usize::MAX, task).unwrap_err().code, "unknown_job");
    assert_eq!(matcher.end(0).unwrap_err().code, "not_started");
    assert_eq!(matcher.nearest(0, task, 0).unwrap_err().cause, "k is 0");
}
