mod answers;
mod kernels;
mod leakage;
mod model_file;

use std::sync::LazyLock;

use super::*;
use crate::model::{GpuRequest, Job};

/// User `u`'s jobs take about 100 s x 2^u, and four times that on the dataset `large`. They use a quarter of
/// their CPU, about 4 GiB, 30% of their GPU and 6 GiB of its memory.
fn past_jobs(count: usize) -> Vec<PastJob> {
    let mut random = fastrand::Rng::with_seed(7);
    let job = |index: usize| {
        let (user, large) = (random.u32(..5), random.bool());
        let mut submission = submission(&format!("user-{user}"), if large { "large" } else { "small" });
        submission.job.name = format!("job-{index}");
        submission.submit_s = Some(300.0 * index as f64);
        let mut about = |amount: u32| amount * random.u32(80..=120) / 100;
        let mut past = PastJob::new(submission, about(100 << user << (2 * u32::from(large))).into());
        past.wait_s = about(200).into();
        let [cpu_milli, memory_mib, gpu_milli, gpu_memory_mib] =
            [2_000, 4_096, 300, 6_144].map(|amount| Some(about(amount)));
        past.used = Usage { cpu_milli, memory_mib, gpu_milli, gpu_memory_mib };
        past
    };
    (0..count).map(job).collect()
}

fn submission(user: &str, dataset: &str) -> Submission {
    let mut submission =
        Submission::new(Job::new("job", 8_000, 32_768).with_gpus(GpuRequest::whole(1)), user, 360_000.0);
    submission.project = "vision".into();
    submission.time_limit_s = Some(36_000.0);
    submission.attributes.insert("dataset".into(), dataset.into());
    submission
}

fn attributes() -> Vec<String> {
    vec!["dataset".into()]
}

static TRAINED: LazyLock<Predictor> = LazyLock::new(|| Predictor::train(&past_jobs(1_200), &attributes()).unwrap());

fn run_time(predictor: &Predictor, submission: &Submission) -> Estimate {
    predictor.predict(submission).unwrap().run_time_s.unwrap()
}

#[track_caller]
fn assert_near(got: f64, wanted: f64, tolerance: f64) {
    assert!((got / wanted - 1.0).abs() <= tolerance, "{got} is not within {tolerance} of {wanted}");
}

/// Known and unknown users and datasets, with values missing, some already running.
fn varied_submissions(count: usize) -> Vec<Submission> {
    let mut random = fastrand::Rng::with_seed(3);
    let mut varied = || {
        let mut submission =
            submission(&format!("user-{}", random.u32(..7)), ["small", "large", "new", ""][random.usize(..4)]);
        submission.project.truncate(if random.bool() { 0 } else { 6 });
        submission.submit_s = random.bool().then(|| random.f64() * 1e6);
        submission.time_limit_s = random.bool().then(|| 10_f64.powf(random.f64() * 11.0));
        submission.elapsed_s = if random.bool() { 0.0 } else { 10_f64.powf(random.f64() * 13.0 - 2.0) };
        submission.job.gpus = GpuRequest::whole(random.u32(..3));
        submission
    };
    (0..count).map(|_| varied()).collect()
}
