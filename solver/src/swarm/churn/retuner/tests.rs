use std::ops::{ControlFlow, Range};

use super::{MAX_JOBS, MIN_JOBS, MIN_JOBS_AGAINST_TUNED, Retuner, Retuning};
use crate::backend::Backend;
use crate::model::{Device, GpuRequest, Job, Node};
use crate::{Options, Parameters};

const VERSION_1: &str = include_str!("../../../../fixtures/parameters-v1.json");
const VERSION_2: &str = include_str!("../../../../fixtures/parameters-v2.json");

/// A job starts each second.
fn start(retuner: &mut Retuner<usize>, numbers: Range<usize>) {
    for number in numbers {
        let job = Job::new("", 4_000, 1024).with_gpus(GpuRequest::whole([1, 1, 1, 2, 8][number % 5]));
        retuner.job_started(number, &job, number as f64, None);
    }
}

/// The numbers of jobs after which retunings fall due, if jobs always wait and no retuning gains.
fn due_after(in_use: Option<&Parameters>, jobs: usize) -> Vec<usize> {
    let mut retuner = Retuner::default();
    let is_due = |&jobs: &usize| {
        start(&mut retuner, jobs - 1..jobs);
        retuner.job_waited();
        retuner.due(in_use, jobs as f64).inspect(|_| retuner.conclude(None)).is_some()
    };
    (1..=jobs).filter(is_due).collect()
}

/// On a cluster where no job has ended.
fn retuning(in_use: Option<&Parameters>) -> Retuning {
    let mut retuner = Retuner::default();
    start(&mut retuner, 0..MIN_JOBS_AGAINST_TUNED);
    retuner.job_waited();
    retuner.due(in_use, 3000.0).unwrap()
}

fn run(retuning: &Retuning, seed: u64, flow: ControlFlow<()>) -> Option<Parameters> {
    let node = |n| Node::new(format!("n{n}"), 64_000, 1 << 18).with_devices(vec![Device::new("A100"); 8]);
    let options = Options { backend: Backend::Cpu, seed, particles: Some(8), steps: Some(2), ..Options::default() };
    retuning.run((0..16).map(node).collect(), &options, &|_| flow).unwrap()
}

#[test]
fn retunings_that_gain_nothing_come_ever_more_rarely_and_later_still_against_tunes_parameters() {
    let [of_a_fill, of_tune] = [VERSION_1, VERSION_2].map(|text| Parameters::from_json(text).unwrap());
    assert_eq!(due_after(None, 10_000), [256, 768, 3840]);
    assert_eq!(due_after(Some(&of_a_fill), 1000), [256, 768]);
    assert_eq!(due_after(Some(&of_tune), 10_000), [2048, 6144]);
}

#[test]
fn nothing_is_due_until_a_job_has_waited_since_the_last_retuning() {
    let (mut retuner, found) = (Retuner::default(), Parameters::from_json(VERSION_2).unwrap());
    for round in 0..2 {
        start(&mut retuner, round * MIN_JOBS..(round + 1) * MIN_JOBS);
        let in_use = (round > 0).then_some(&found);
        assert!(retuner.due(in_use, 1000.0).is_none());
        retuner.job_waited();
        assert!(retuner.due(in_use, 1000.0).is_some());
        retuner.conclude(Some(&found));
    }
}

#[test]
fn only_the_latest_jobs_are_remembered_with_their_run_times() {
    let mut retuner = Retuner::default();
    start(&mut retuner, 0..MAX_JOBS + 10);
    retuner.job_ended(&3, 9000.0, None);
    retuner.job_ended(&10, 9000.0, None);
    retuner.job_ended(&11, 9000.0, Some(60.0));
    let durations_s = Vec::from_iter(retuner.jobs.iter().take(3).map(|(_, job)| job.duration_s));
    assert_eq!(durations_s, [Some(8990.0), Some(60.0), None]);
    assert_eq!((retuner.jobs.len(), retuner.running.len()), (MAX_JOBS, MAX_JOBS - 2));
}

#[test]
fn a_cluster_that_only_fills_gets_parameters_that_its_seed_repeats() {
    let [first, again] = [(); 2].map(|()| run(&retuning(None), 1, ControlFlow::Continue(())).unwrap());
    assert!(first.expect_departures() && first == again);
}

#[test]
fn a_search_that_is_stopped_keeps_good_parameters_and_replaces_bad_ones() {
    let good = run(&retuning(None), 1, ControlFlow::Continue(())).unwrap();
    assert_eq!(run(&retuning(Some(&good)), 2, ControlFlow::Break(())), None);

    let mut spreading: serde_json::Value = serde_json::from_str(&good.to_json()).unwrap();
    spreading["departures"]["by_tenants"] = serde_json::json!([-8000, -6000, -4000, -2000]);
    let bad = Parameters::from_json(&spreading.to_string()).unwrap();
    assert!(run(&retuning(Some(&bad)), 2, ControlFlow::Break(())).is_some_and(|found| found != bad));
}
