use super::*;
use crate::backend::Backend;

#[test]
fn run_times_follow_the_user_and_the_named_attribute() {
    for (user, dataset, seconds) in
        [("user-0", "small", 100.0), ("user-0", "large", 400.0), ("user-4", "large", 6_400.0)]
    {
        let estimate = run_time(&TRAINED, &submission(user, dataset));
        assert_eq!((estimate.basis, estimate.boosted), (Basis::SimilarJobs, true));
        assert_near(estimate.p10, 0.84 * seconds, 0.3);
        assert_near(estimate.p50, seconds, 0.15);
        assert_near(estimate.p90, 1.16 * seconds, 0.3);
        assert_near(estimate.mean, seconds, 0.15);
    }
}

#[test]
fn with_no_trees_a_steady_job_is_told_its_own_time() {
    let past = |user, duration_s| vec![PastJob::new(submission(user, "small"), duration_s); 4];
    let predictor = Predictor::train(&[past("brief", 60.0), past("long", 30_000.0)].concat(), &[]).unwrap();
    let estimate = run_time(&predictor, &submission("brief", "small"));
    assert_eq!(([estimate.p10, estimate.p50, estimate.p90, estimate.mean], estimate.boosted), ([60.0; 4], false));
}

#[test]
fn an_attribute_that_is_not_named_is_not_used() {
    let predictor = Predictor::train(&past_jobs(200), &[]).unwrap();
    assert_eq!(
        run_time(&predictor, &submission("user-1", "small")),
        run_time(&predictor, &submission("user-1", "large"))
    );
}

#[test]
fn the_backtest_is_calibrated_and_beats_the_rules_of_thumb() {
    let mut history = past_jobs(3_000);
    history.iter_mut().for_each(|job| job.used = Usage::default());
    let backtest = Backtest::run(&history, &attributes(), Backend::Cpu).unwrap();
    assert_eq!((backtest.tested.len(), backtest.tested[0].job.as_str()), (900, "job-2100"));
    assert_eq!(backtest.baselines.len(), 3);
    assert!(
        backtest.baselines.iter().all(|baseline| backtest.score.log_error < baseline.log_error),
        "{:?}",
        backtest.score
    );
    for (share, wanted) in backtest.coverage().into_iter().zip([0.1, 0.5, 0.9]) {
        assert!((share - wanted).abs() < 0.04, "{share} of the jobs ended by the {wanted} quantile");
    }
}

#[test]
fn every_estimate_is_finite_and_in_order() {
    let untrained = Predictor::train(&past_jobs(20), &attributes()).unwrap();
    for predictor in [&*TRAINED, &untrained] {
        for answer in predictor.predict_batch(&varied_submissions(2_000)).unwrap() {
            let all = [answer.run_time_s, answer.remaining_s, answer.cpu_milli, answer.memory_mib, answer.gpu_milli];
            for Estimate { p10, p50, p90, mean, .. } in all.into_iter().flatten() {
                assert!(0.0 <= p10 && p10 <= p50 && p50 <= p90 && p90.is_finite(), "{answer:?}");
                assert!(mean >= 0.0 && mean.is_finite(), "{answer:?}");
            }
        }
    }
}

#[test]
fn too_little_history_falls_back_step_by_step() {
    let mut job = submission("user-1", "small");
    let mut steps = Vec::new();
    let changes: [fn(&mut Submission); 6] = [
        |_| {},
        |job| job.job.cpu_milli = 1,
        |job| job.user = "new".into(),
        |job| job.attributes.clear(),
        |job| job.project = "new".into(),
        |job| job.time_limit_s = None,
    ];
    for change in changes {
        change(&mut job);
        steps.push(run_time(&TRAINED, &job));
    }
    let bases: Vec<Basis> = steps.iter().map(|step| step.basis).collect();
    assert_eq!(
        bases,
        [Basis::SimilarJobs, Basis::User, Basis::Workload, Basis::Project, Basis::Request, Basis::Cluster]
    );
    assert_eq!([steps[4].p10, steps[4].p50, steps[4].p90, steps[4].mean], [36_000.0; 4]);
    assert_eq!(Predictor::default().predict(&job).unwrap().run_time_s, None);
}

#[test]
fn a_finished_job_changes_the_answer_with_no_retraining() {
    let (mut predictor, job) = (TRAINED.clone(), submission("user-0", "small"));
    let before = run_time(&predictor, &job);
    for run in 0..40 {
        let mut past = PastJob::new(job.clone(), 5_000.0);
        past.submission.submit_s = Some(390_000.0 + f64::from(run));
        predictor.record(&past, None).unwrap();
        assert_eq!(run_time(&predictor, &job).jobs, before.jobs + run + 1);
    }
    assert_near(run_time(&predictor, &job).p50, 5_000.0, 0.3);
}

#[test]
fn feedback_widens_an_interval_that_keeps_missing() {
    let job = submission("user-0", "small");
    let (mut told, mut untold, predicted) = (TRAINED.clone(), TRAINED.clone(), TRAINED.predict(&job).unwrap());
    for _ in 0..20 {
        told.record(&PastJob::new(job.clone(), 900.0), Some(&predicted)).unwrap();
        untold.record(&PastJob::new(job.clone(), 900.0), None).unwrap();
    }
    let other = submission("user-3", "small");
    assert!(run_time(&told, &other).p90 > run_time(&untold, &other).p90);
}

#[test]
fn catching_up_skips_the_jobs_already_known() {
    let history = past_jobs(300);
    let known: Vec<PastJob> = history.iter().filter(|job| job.end_s() < 60_000.0).cloned().collect();
    let mut predictor = Predictor::train(&known, &attributes()).unwrap();
    assert_eq!(predictor.catch_up(&history).unwrap(), 300 - known.len());
    assert_eq!((predictor.catch_up(&history).unwrap(), predictor.jobs()), (0, 300));
    let (job, whole) = (submission("user-2", "large"), Predictor::train(&history, &attributes()).unwrap());
    assert_eq!(run_time(&predictor, &job).p50, run_time(&whole, &job).p50);
}

#[test]
fn a_running_job_gets_its_remaining_time() {
    let mut job = submission("user-4", "large");
    let whole = TRAINED.predict(&job).unwrap();
    assert_eq!(whole.remaining_s, None);
    job.elapsed_s = 1_000.0;
    assert_near(TRAINED.predict(&job).unwrap().remaining_s.unwrap().p50, whole.run_time_s.unwrap().p50 - 1_000.0, 1e-6);
    job.elapsed_s = 30_000.0;
    let overdue = TRAINED.predict(&job).unwrap().remaining_s.unwrap();
    assert!(overdue.p10 > 0.0 && overdue.p90 <= 6_000.001, "it ends by its limit: {overdue:?}");
}

#[test]
fn killed_jobs_count_and_jobs_that_never_started_do_not() {
    let job = submission("user-0", "small");
    let killed = PastJob { state: State::TimedOut, ..PastJob::new(job.clone(), 36_000.0) };
    let unstarted = PastJob { state: State::Cancelled, ..PastJob::new(job.clone(), 0.0) };
    let predictor = Predictor::train(&[vec![killed; 3], vec![unstarted; 9]].concat(), &[]).unwrap();
    assert_eq!((predictor.jobs(), run_time(&predictor, &job).jobs), (3, 3));
    assert_near(run_time(&predictor, &job).p50, 36_000.0, 1e-5);
}

#[test]
fn a_jobs_state_informs_the_next_prediction() {
    // Whether a job fails says nothing about its own length, but the job after a failure is brief.
    let mut random = fastrand::Rng::with_seed(1);
    let mut failed = false;
    let mut next = |index: u32| {
        let past = PastJob::new(
            Submission::new(Job::new("job", 0, 0), "user", f64::from(index) * 5e3),
            if failed { 10.0 } else { 1e3 },
        );
        failed = random.bool();
        PastJob { state: if failed { State::Failed } else { State::Completed }, ..past }
    };
    let trained = Predictor::train(&(0..1_500).map(&mut next).collect::<Vec<_>>(), &[]).unwrap();
    let (last, job) = (next(1_500), next(1_501).submission);
    let after = |state| {
        let mut predictor = trained.clone();
        predictor.record(&PastJob { state, ..last.clone() }, None).unwrap();
        run_time(&predictor, &job).p50
    };
    assert!(after(State::Failed) < 50.0 && after(State::Completed) > 200.0, "{}", after(State::Failed));
}

#[test]
fn measured_resources_are_predicted_and_a_smaller_request_is_offered() {
    let mut job = submission("user-2", "small");
    let answer = TRAINED.predict(&job).unwrap();
    for (estimate, used) in [answer.cpu_milli, answer.memory_mib, answer.gpu_milli, answer.gpu_memory_mib]
        .iter()
        .zip([2e3, 4_096.0, 300.0, 6_144.0])
    {
        assert_near(estimate.unwrap().p50, used, 0.15);
    }
    answer.right_size.apply(&mut job.job);
    let Job { cpu_milli, memory_mib, gpus, .. } = job.job;
    for (offered, most_used) in
        [cpu_milli, memory_mib, gpus.share_milli, gpus.memory_mib.unwrap()].into_iter().zip([2_400, 4_915, 360, 7_372])
    {
        assert!((most_used..most_used * 4 / 3).contains(&offered), "{offered} for a use of up to {most_used}");
    }
}

#[test]
fn nothing_is_offered_without_evidence() {
    assert_eq!(TRAINED.predict(&submission("new", "small")).unwrap().right_size, RightSize::default());
    let mut history = past_jobs(200);
    history
        .iter_mut()
        .for_each(|job| job.used = Usage { gpu_milli: Some(100), memory_mib: Some(40_000), ..Usage::default() });
    let answer = Predictor::train(&history, &[]).unwrap().predict(&submission("user-2", "small")).unwrap();
    assert_eq!((answer.cpu_milli, answer.right_size), (None, RightSize::default()), "the GPU's memory use is unknown");
}

#[test]
fn impossible_times_are_refused() {
    for seconds in [f64::NAN, f64::INFINITY, -1.0] {
        let job = submission("user-0", "small");
        assert!(Predictor::train(&[PastJob::new(job.clone(), seconds)], &[]).is_err());
        assert!(TRAINED.predict(&Submission { elapsed_s: seconds, ..job }).is_err());
    }
    assert!(Backtest::run(&[], &[], Backend::Cpu).is_err());
}

#[test]
fn training_gives_the_same_model_on_any_number_of_threads() {
    let train = || Predictor::train(&past_jobs(1_200), &attributes()).unwrap().to_bytes();
    assert!(rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap().install(train) == TRAINED.to_bytes());
}
