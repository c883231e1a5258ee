use super::*;
use crate::backend::Backend;

fn predictions(history: &[PastJob]) -> Vec<Estimate> {
    let backtest = Backtest::run(history, &attributes(), Backend::Cpu).unwrap();
    assert!(backtest.tested.iter().all(|job| job.predicted_s.boosted));
    backtest.tested.iter().map(|job| job.predicted_s).collect()
}

#[test]
fn changing_every_job_not_yet_ended_changes_no_prediction() {
    let mut history = past_jobs(1_000);
    history.iter_mut().for_each(|job| job.used = Usage::default());
    // One job ends at the very moment that another is submitted, which is not before it.
    history[849].duration_s = 300.0 - history[849].wait_s;
    let honest = predictions(&history);
    for job in [700, 850] {
        let now_s = history[job].submit_s();
        let mut changed = history.clone();
        for past in changed.iter_mut().filter(|past| past.end_s() >= now_s) {
            (past.duration_s, past.wait_s, past.state) = (past.duration_s * 50.0, past.wait_s + 7.0, State::Failed);
        }
        assert!(changed[..job] != history[..job], "some earlier job was still running");
        let (after, so_far) = (predictions(&changed), ..=job - 700);
        assert_eq!(after[so_far], honest[so_far]);
        assert_ne!(after.last(), honest.last(), "the change is noticed once it has happened");
    }
}
