use std::ops::ControlFlow;
use std::time::Duration;

use fastrand::Rng;

use super::{Options, Tuner, Tuning};
use crate::model::{Device, GpuRequest, Job, Node};
use crate::predict::{PastJob, Submission};
use crate::simulate::{self, RunTimes};
use crate::testing::{any_problem, waiting};
use crate::{Parameters, Progress, Solver};

const VERSION_1: &str = include_str!("../../fixtures/parameters-v1.json");
const VERSION_2: &str = include_str!("../../fixtures/parameters-v2.json");

fn nodes(count: u32, gpus: usize) -> Vec<Node> {
    (0..count)
        .map(|n| Node::new(format!("n{n}"), 64_000, 1 << 18).with_devices(vec![Device::new("A100"); gpus]))
        .collect()
}

fn past(name: &str, gpus: u32, submit_s: f64, duration_s: f64) -> PastJob {
    let mut submission = Submission::new(Job::new(name, 4_000, 1024).with_gpus(GpuRequest::whole(gpus)), "", submit_s);
    submission.time_limit_s = Some(duration_s);
    PastJob::new(submission, duration_s)
}

fn history(jobs: u32) -> Vec<PastJob> {
    let rng = &mut Rng::with_seed(1);
    let job = |n| {
        past(&format!("j{n}"), [1, 1, 1, 2, 4][rng.usize(..5)], f64::from(n) * 600.0, f64::from(60 << rng.u32(..8)))
    };
    (0..jobs).map(job).collect()
}

fn brief(steps: u32) -> Options {
    Options { backend: crate::backend::Backend::Cpu, particles: Some(4), steps: Some(steps), ..Options::default() }
}

fn has_note(tuning: &Tuning, text: &str) -> bool {
    tuning.notes.iter().any(|note| note.contains(text))
}

#[test]
fn the_winner_is_kept_only_if_it_waits_less_than_the_start_and_a_seed_repeats_it() {
    let (nodes, history) = (nodes(8, 4), history(300));
    let start = Tuner::new(brief(0)).tune(&nodes, &history).unwrap();
    assert!(!start.is_improved && start.notes.is_empty() && start.verdict.unwrap().tuned.is_none());
    let tunings = [0, 1, 1].map(|seed| Tuner::new(Options { seed, ..brief(2) }).tune(&nodes, &history).unwrap());
    for Tuning { verdict, is_improved, parameters, .. } in &tunings {
        let verdict = verdict.as_ref().unwrap();
        assert!(verdict.fgd.mean_s > 0.0 && verdict.best_fit.longest_s > verdict.best_fit.mean_s);
        assert_eq!(*is_improved, verdict.tuned.unwrap().mean_s < verdict.start.mean_s);
        assert_eq!(*is_improved, *parameters != start.parameters);
    }
    assert_eq!((&tunings[1].parameters, &tunings[1].verdict), (&tunings[2].parameters, &tunings[2].verdict));
    assert_ne!(tunings[0].verdict, tunings[1].verdict);
}

#[test]
fn a_thin_history_gets_parameters_and_a_note() {
    let tune = |nodes: &[Node], history: &[PastJob]| {
        let tuning = Tuner::new(brief(1)).tune(nodes, history).unwrap();
        assert_eq!(Parameters::from_json(&tuning.parameters.to_json()).unwrap(), tuning.parameters);
        tuning
    };
    let too_large = vec![past("wide", 8, 0.0, 60.0); 300];
    for (nodes, history) in
        [(nodes(8, 4), history(0)), (nodes(8, 4), history(5)), (nodes(8, 4), too_large), (vec![], history(300))]
    {
        let tuning = tune(&nodes, &history);
        assert!(has_note(&tuning, "too few") && tuning.verdict.is_none() && !tuning.is_improved, "{tuning:?}");
    }
    let timeless = Vec::from_iter(
        history(40).into_iter().map(|past| PastJob::new(Submission::new(past.submission.job, "", None), 0.0)),
    );
    let tuning = tune(&nodes(8, 4), &timeless);
    assert!(has_note(&tuning, "no durations") && has_note(&tuning, "only jobs like them"), "{:?}", tuning.notes);
    assert!(tuning.verdict.unwrap().fgd.mean_s > 0.0 && tuning.history_load.is_none());
}

#[test]
fn a_search_that_is_cut_short_keeps_the_given_start_and_says_so() {
    let (nodes, history, start) = (nodes(8, 4), history(300), Parameters::from_json(VERSION_1).unwrap());
    let stop = |_: Progress| ControlFlow::Break(());
    let out_of_time = Tuner::new(Options { time_limit: Some(Duration::ZERO), ..brief(5) });
    for tuner in [out_of_time, Tuner::new(brief(5)).observer(&stop)] {
        let tuning = tuner.parameters(&start).tune(&nodes, &history).unwrap();
        assert!(has_note(&tuning, "too soon") && tuning.search.steps == 0 && tuning.parameters == start);
    }
}

#[test]
fn any_mix_of_cards_and_jobs_can_be_tuned_on() {
    for seed in 0..3 {
        let (problem, rng) = (any_problem(seed, 12, 120), &mut Rng::with_seed(seed));
        let past = |job| PastJob::new(Submission::new(job, "", 1e5 * rng.f64()), 1e4 * rng.f64().powi(4));
        let tuning =
            Tuner::new(brief(1)).tune(problem.nodes(), &Vec::from_iter(waiting(&problem).into_iter().map(past)));
        assert_eq!(tuning.unwrap().verdict.map(|verdict| verdict.scenarios), Some(8), "seed {seed}");
    }
}

/// The node of each job, under costs that heed only when jobs end.
fn nodes_taken(outlast_node: i32, trace: &[PastJob]) -> Vec<usize> {
    let mut file: serde_json::Value = serde_json::from_str(VERSION_2).unwrap();
    file["departures"] =
        serde_json::json!({"by_tenants": [0, 0, 0, 0], "outlast_node": outlast_node, "outlast_gpu": 0});
    file["weights"].as_object_mut().unwrap().values_mut().for_each(|weight| *weight = 0.into());
    let parameters = Some(Parameters::from_json(&file.to_string()).unwrap());
    let options = simulate::Options { parameters, run_times: RunTimes::Requested, ..simulate::Options::default() };
    let mut stretches = simulate::replay(&nodes(2, 4), trace, &options, &|_| ()).unwrap().stretches;
    stretches.sort_by_key(|stretch| stretch.job);
    stretches.iter().map(|stretch| stretch.placement.node).collect()
}

#[test]
fn jobs_that_should_end_together_share_a_node() {
    let trace = [past("short", 3, 0.0, 600.0), past("long", 3, 1.0, 90_000.0), past("also long", 1, 2.0, 80_000.0)];
    assert_eq!(nodes_taken(0, &trace), [0, 1, 0]);
    assert_eq!(nodes_taken(1000, &trace), [0, 1, 1]);
}

#[test]
fn parameters_of_version_2_open_whole_and_no_fill_tunes_them_again() {
    let parameters = Parameters::from_json(VERSION_2).unwrap();
    assert_eq!(parameters.to_json(), VERSION_2);
    let negative = VERSION_2.replace("\"outlast_node\":", "\"outlast_node\":-1");
    assert!(Parameters::from_json(&negative).unwrap_err().cause.contains("outlast_node is -1"));

    let (problem, options) = (any_problem(1, 20, 100), crate::Options { window: Some(1), ..crate::Options::default() });
    let solution = Solver::new(options).parameters(&parameters).history(&waiting(&problem)).solve(&problem).unwrap();
    assert_eq!(solution.parameters, Some(parameters));
    assert!(solution.warnings.iter().any(|warning| warning.contains("not tuned again")));
}
