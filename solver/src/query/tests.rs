use super::*;
use crate::backend::testing::{gpus, with_broken_gpu};
use crate::bench::inputs::busy_cluster;
use crate::check::check;
use crate::hilbert::{Matcher, Space, Task};
use crate::model::limits::MAX_LIST_ENTRIES;
use crate::model::{Labels, Node, Outcome, Placement};
use crate::testing::random_problem;
use crate::{Error, Policy, Solver};

fn ask(problem: &Problem, mode: Mode, k: usize, processor: Processor) -> Vec<Answer> {
    let options = Options { k, mode, ..Options::default() };
    answer_by(problem, &options, &|| false, |batch| score(batch, mode, &processor)).unwrap().unwrap().answers
}

fn best(answer: &Answer) -> &[Candidate] {
    if let Answer::Fits(candidates) = answer { candidates } else { &[] }
}

fn hits(picks: &[picks::Pick]) -> Vec<Hit> {
    picks.iter().map(|pick| pick.hit).collect()
}

/// The cluster with one waiting job, which comes first.
fn alone(problem: &Problem, job: Job) -> Problem {
    let running = problem.jobs().iter().filter(|job| job.running.is_some()).cloned();
    Problem::new(problem.nodes().into(), [job].into_iter().chain(running).collect()).unwrap()
}

fn assert_passes(problem: &Problem, first: Outcome) {
    let mut outcomes = vec![Outcome::Running; problem.jobs().len()];
    outcomes[0] = first;
    assert_eq!(check(problem, &outcomes), []);
}

#[test]
fn each_answer_holds_for_its_job_alone() {
    for seed in 0..40 {
        let problem = random_problem(seed, seed as usize % 10, 30);
        let answers = ask(&problem, Mode::ALL[seed as usize % 2], 3, Processor::Cpu);
        for (job, answer) in problem.jobs().iter().zip(&answers).filter(|(job, _)| job.running.is_none()) {
            let solver = Solver::new(crate::Options { policy: Policy::FirstFit, ..Default::default() });
            match (answer, &solver.solve(&alone(&problem, job.clone())).unwrap().outcomes[0]) {
                (Answer::Fits(candidates), Outcome::Placed(_)) => assert!(!candidates.is_empty()),
                (Answer::Unplaced(reason), Outcome::Unplaced(expected)) => assert_eq!(reason, expected),
                other => panic!("seed {seed}, {job:?}: {other:?}"),
            }
            for Candidate { node, gpu_indices, .. } in best(answer).iter().cloned() {
                let one_worker = alone(&problem, Job { workers: 1, ..job.clone() });
                assert_passes(&one_worker, Outcome::Placed(vec![Placement { node, gpu_indices }]));
            }
        }
    }
}

#[test]
fn exact_mode_equals_sorting_every_node_that_fits() {
    for (seed, nodes, k) in [(0, 5, 64), (1, 100, 1), (2, 100, 7), (3, 900, 64), (5, 900, 2)] {
        let problem = random_problem(seed, nodes, 200);
        let session = Session::new(&problem, &[], ScanOrder::Input);
        let batch = Batch::new(&session, k, &|| false);
        let scanned = cpu::query_exact(&batch, None);
        assert!(cpu::query_exact(&batch, Some(&batch.index(&Processor::Cpu).unwrap())) == scanned, "seed {seed}");
        for (job, picks) in scanned.chunks(k).enumerate() {
            let fitting = (0..nodes).filter(|&node| session.free.fits(&session.fleet, node, batch.shape(job)));
            let hit = |node: usize| Hit { score: batch.jobs[job].score(&batch.nodes[node]), node: node as u32 };
            let mut expected = Vec::from_iter(fitting.map(hit));
            expected.sort_by_key(|hit| hit.score);
            expected.resize(k, Hit::NONE);
            assert_eq!(hits(picks), expected, "seed {seed}, job {job}");
        }
    }
}

/// Few kinds of node and job, so that most scores tie.
fn coarse_problem(seed: u64, nodes: usize, jobs: usize) -> Problem {
    let random = &mut fastrand::Rng::with_seed(seed);
    let nodes =
        (0..nodes).map(|n| Node::new(n.to_string(), 4_000 * random.u32(1..9), 4_096 * random.u32(1..9))).collect();
    let jobs = (0..jobs).map(|n| Job::new(n.to_string(), 1_000 * random.u32(..34), 1_024 * random.u32(..34))).collect();
    Problem::new(nodes, jobs).unwrap()
}

#[test]
fn a_squad_finds_what_each_of_its_jobs_finds_alone() {
    let sizes = [(0, 20, 3), (17, 300, 64), (1_030, 40, 2), (3_000, 2_000, 3), (6_000, 600, 1), (6_000, 300, 20)];
    for (seed, (nodes, jobs, k)) in (0..).zip(sizes) {
        for problem in [random_problem(seed, nodes, jobs), coarse_problem(seed, nodes, jobs), busy_cluster(nodes, jobs)]
        {
            let session = Session::new(&problem, &[], ScanOrder::Input);
            let batch = Batch::new(&session, k, &|| false);
            let (index, mut alone) = (batch.index(&Processor::Cpu).unwrap(), vec![Hit::NONE; k]);
            for (job, picks) in cpu::query_indexed(&batch, &index).chunks(k).enumerate() {
                index.rank(
                    &session.fleet,
                    &session.free,
                    batch.shape(job),
                    &batch.jobs[job],
                    batch.job_keys[job],
                    &mut alone,
                );
                assert_eq!(hits(picks), alone, "seed {seed}, job {job}");
            }
            assert!(cpu::query_exact(&batch, Some(&index)) == cpu::query_exact(&batch, None), "seed {seed}");
        }
    }
}

#[test]
fn each_candidate_has_the_gpus_that_the_engine_picks_for_it() {
    for problem in [random_problem(3, 300, 2_000), busy_cluster(300, 2_000)] {
        let session = Session::new(&problem, &[], ScanOrder::Input);
        let answers = ask(&problem, Mode::Indexed, 3, Processor::Cpu);
        for (entry, answer) in session.waiting.iter().zip(answers.iter().filter(|answer| **answer != Answer::Running)) {
            for found in best(answer) {
                let (shape, hit) =
                    (session.shapes.get(entry.shape), Hit { score: found.score as i32, node: found.node as u32 });
                assert_eq!(Candidate::new(&session.fleet, &session.free, shape, &hit).as_ref(), Some(found));
            }
        }
    }
}

#[test]
fn a_kernel_that_names_a_node_with_no_room_is_found_out() {
    let nodes = vec![Node::new("large", 9, 9), Node::new("small", 1, 1)];
    let problem = Problem::new(nodes, vec![Job::new("a", 5, 5)]).unwrap();
    let session = Session::new(&problem, &[], ScanOrder::Input);
    let batch = Batch::new(&session, 1, &|| false);
    let is_confirmed = |node| picks::confirm_all(&batch, &[Hit { score: 0, node }]).is_some();
    assert_eq!([0, 1, 2].map(is_confirmed), [true, false, false]);
}

#[test]
fn the_index_lists_as_many_nodes_as_exact_mode_and_mostly_the_same() {
    let problem = random_problem(7, 5000, 1000);
    let [indexed, exact] = [Mode::Indexed, Mode::Exact].map(|mode| ask(&problem, mode, 4, Processor::Cpu));
    let (mut fitting, mut equal) = (0, 0);
    for (indexed, exact) in indexed.iter().map(best).zip(exact.iter().map(best)) {
        assert_eq!(indexed.len(), exact.len());
        assert!(indexed.iter().zip(exact).all(|(found, best)| found.score >= best.score));
        fitting += usize::from(!exact.is_empty());
        equal += usize::from(!exact.is_empty() && indexed[0].score == exact[0].score);
    }
    assert!(fitting > 500 && 2 * equal > fitting, "{equal} of {fitting}");
}

#[test]
fn an_exact_matcher_finds_exact_modes_scores() {
    let problem = random_problem(9, 5000, 300);
    let matcher = Matcher::new(&problem, Space::Resources).with_mode(Mode::Exact);
    let scores = |best: &[Candidate]| Vec::from_iter(best.iter().map(|candidate| candidate.score));
    for (job, answer) in ask(&problem, Mode::Exact, 4, Processor::Cpu).iter().enumerate() {
        if let Answer::Fits(best) = answer {
            assert_eq!(scores(&matcher.nearest(job, Task::default(), 4).unwrap()), scores(best));
        }
    }
}

fn assert_gpus_equal_the_cpu(problem: &Problem, k: usize) {
    for &mode in Mode::ALL {
        let expected = ask(problem, mode, k, Processor::Cpu);
        for gpu in gpus() {
            assert!(ask(problem, mode, k, Processor::Gpu(gpu.clone())) == expected, "{mode}, k = {k}, {gpu:?}");
        }
    }
}

#[test]
fn every_gpu_equals_the_cpu_across_launches_and_rounds() {
    let small = (0..12).map(|seed| (seed, 3 * seed as usize, 100, 1 + seed as usize));
    for (seed, nodes, jobs, k) in small.chain([(12, 5, 0, 3), (13, 4000, 500, 1), (14, 700, 80, MAX_K)]) {
        assert_gpus_equal_the_cpu(&random_problem(seed, nodes, jobs), k);
    }
}

#[test]
fn the_longest_selectors_do_not_outrun_a_launch() {
    let labels: Labels = (0..MAX_LIST_ENTRIES).map(|n| (n.to_string(), String::new())).collect();
    // Each node beats the one before, so that every label is searched for on every node.
    let node = |n: u32| Node { labels: labels.clone(), ..Node::new(n.to_string(), 40_000 - 1000 * n, 1) };
    let job = Job { selector: labels.clone(), ..Job::new("picky", 1, 1) };
    assert_gpus_equal_the_cpu(&Problem::new((0..30).map(node).collect(), vec![job]).unwrap(), 2);
}

#[test]
fn a_bad_k_or_too_large_an_answer_is_refused() {
    let problem = Problem::new(vec![], (0..160_000).map(|n| Job::new(n.to_string(), 1, 1)).collect()).unwrap();
    let refusal = |k| answer(&problem, &Options { k, ..Options::default() }).unwrap_err().to_string();
    assert_eq!(refusal(0), "k is 0; give a number from 1 to 64");
    assert_eq!(refusal(usize::MAX), format!("k is {}; give a number from 1 to 64", usize::MAX));
    assert!(refusal(64).ends_with("give a k of at most 62, or fewer jobs"));
}

#[test]
fn a_stopped_query_gives_no_answer() {
    assert!(answer_unless(&random_problem(1, 9, 9), &Options::default(), &|| true).unwrap().is_none());
}

#[test]
fn only_auto_survives_a_failing_device() {
    let problem = random_problem(1, 9, 9);
    let ask_broken =
        |backend| with_broken_gpu(|| answer_unless(&problem, &Options { backend, ..Options::default() }, &|| false));
    assert!(matches!(ask_broken(Backend::Cuda), Err(Error::Backend { .. })));
    let answers = ask_broken(Backend::Auto).unwrap().unwrap();
    assert_eq!(answers.answers, ask(&problem, Mode::Indexed, 3, Processor::Cpu));
    assert!(answers.warnings.last().unwrap().ends_with("the device was lost; the CPU answered instead"));
    assert_eq!(answers.backend, Backend::Cpu);
}

#[test]
fn merged_queries_get_the_answers_that_each_gets_alone() {
    for (seed, &mode) in (0..6).zip(Mode::ALL.iter().cycle()) {
        let whole = random_problem(seed, 40, 30);
        let (running, waiting): (Vec<Job>, Vec<Job>) =
            whole.jobs().iter().cloned().partition(|job| job.running.is_some());
        let with_running = |jobs: &[Job]| Problem::new(whole.nodes().into(), [jobs, &running].concat()).unwrap();
        let parts = [&waiting[..1], &waiting[..0], &waiting[..12], &waiting[9..]];
        let queries = parts.map(|jobs| Problem::new(Vec::new(), jobs.into()).unwrap());
        let options = Options { mode, ..Options::default() };
        let merged = answer_each(&with_running(&[]), &queries.each_ref(), &options, &|| false, || ()).unwrap().unwrap();
        for (jobs, merged) in parts.into_iter().zip(merged) {
            let alone = answer(&with_running(jobs), &options).unwrap();
            assert_eq!((&merged.answers[..], merged.warnings), (&alone.answers[..jobs.len()], alone.warnings));
        }
    }
}
