use std::sync::atomic::AtomicUsize;

use super::queue::{PATIENCE, SHARING_MEMORY, SLICE};
use super::*;

const TICK: Duration = Duration::from_millis(1);

fn outlook(steps: u64, step_ms: u64) -> Outlook {
    Outlook { steps, step_time: Duration::from_millis(step_ms) }
}

fn dealt<const N: usize>(queue: &mut Queue, work: [&Lanes; N]) -> [usize; N] {
    queue.deal();
    work.map(|lanes| lanes.load(Ordering::Relaxed))
}

#[test]
fn short_work_overtakes_long_work_and_leaves_it_the_lanes_that_it_cannot_use() {
    let mut queue = Queue::new(8);
    let long = queue.join(100, outlook(1000, 10));
    assert_eq!(dealt(&mut queue, [&long]), [8]);
    let (narrow, wide) = (queue.join(3, outlook(2, 1)), queue.join(8, outlook(5, 1)));
    assert_eq!(dealt(&mut queue, [&long, &narrow, &wide]), [0, 3, 5]);
    queue.leave(&wide);
    assert_eq!(dealt(&mut queue, [&long, &narrow]), [5, 3]);
    queue.discipline = Discipline::FirstCome;
    assert_eq!(dealt(&mut queue, [&long, &narrow]), [8, 0]);
}

#[test]
fn the_order_follows_measured_steps_and_deadlines() {
    let mut queue = Queue::new(1);
    let (boastful, honest) = (queue.join(1, outlook(100, 1)), queue.join(1, outlook(100, 5)));
    assert_eq!(dealt(&mut queue, [&boastful, &honest]), [1, 0]);
    queue.pass_to(10 * TICK);
    assert_eq!(dealt(&mut queue, [&boastful, &honest]), [0, 1], "its first step has overrun");
    queue.entry(&boastful).unwrap().step_ended();
    assert_eq!(dealt(&mut queue, [&boastful, &honest]), [0, 1]);
    queue.entry(&boastful).unwrap().deadline = Some(100 * TICK);
    assert_eq!(dealt(&mut queue, [&boastful, &honest]), [1, 0]);
}

#[test]
fn work_queues_ahead_only_while_it_is_alone_and_not_past_its_deadline() {
    let mut queue = Queue::new(1);
    let long = queue.join(1, outlook(100, 1));
    assert_eq!(queue.time_to_queue(), MAX_QUEUED);
    let short = queue.join(1, outlook(1, 1));
    assert_eq!(queue.time_to_queue(), Duration::ZERO);
    queue.leave(&short);
    assert_eq!(queue.time_to_queue(), Duration::ZERO);
    queue.pass_to(SHARING_MEMORY);
    queue.entry(&long).unwrap().deadline = Some(SHARING_MEMORY + 3 * TICK);
    assert_eq!(queue.time_to_queue(), 3 * TICK);
}

/// The longest wait of long work, and its time on the device, in 10 s beside an endless stream of these.
fn beside_a_stream(each: Outlook) -> (Duration, Duration) {
    let mut queue = Queue::new(1);
    let long = queue.join(1, outlook(1_000_000, 1));
    let (mut waited, mut longest, mut served) = (Duration::ZERO, Duration::ZERO, Duration::ZERO);
    for tick in 1..=10_000 {
        let short = queue.join(1, each);
        if dealt(&mut queue, [&long]) == [0] {
            waited += TICK;
        } else {
            (waited, served) = (Duration::ZERO, served + TICK);
        }
        longest = longest.max(waited);
        queue.pass_to(tick * TICK);
        queue.leave(&short);
    }
    (longest, served)
}

#[test]
fn long_work_gets_a_slice_within_the_bound_whatever_keeps_coming() {
    assert_eq!(beside_a_stream(outlook(1, 1)), (2 * PATIENCE, 22 * SLICE));
    assert_eq!(beside_a_stream(outlook(100, 1)), (PATIENCE, 40 * SLICE));
}

static TWO_LANES: LazyLock<Arbiter> = LazyLock::new(|| Arbiter::new(2));
static FIRST_COME: LazyLock<Arbiter> = LazyLock::new(|| Arbiter::new(1));

#[test]
fn every_task_runs_once_although_its_work_is_interrupted_from_within() {
    let runs: Vec<AtomicUsize> = std::iter::repeat_with(AtomicUsize::default).take(200).collect();
    let long = Turns::join(&TWO_LANES, 2, outlook(1000, 1000));
    let interrupted = |runs: &AtomicUsize| {
        let short = Turns::join(&TWO_LANES, 2, outlook(1, 1));
        short.run_all(0..3, &|| true, |_| runs.fetch_add(1, Ordering::Relaxed) < 3)
    };
    assert!(long.run_all(runs.iter(), &|| true, interrupted));
    assert!(runs.iter().all(|runs| runs.load(Ordering::Relaxed) == 3));
}

#[test]
fn waiting_work_can_be_stopped_and_a_thread_of_a_pool_never_waits() {
    FIRST_COME.change(|queue| queue.discipline = Discipline::FirstCome);
    let join = || Turns::join(&FIRST_COME, 1, outlook(1, 1));
    let (holder, waiter, polls) = (join(), join(), AtomicUsize::new(0));
    assert!(!waiter.run_all(0..1, &|| polls.fetch_add(1, Ordering::Relaxed) < 2, |_| panic!("it has no turn")));
    assert!(rayon::scope(|_| Turns::on_cpu(1, outlook(1, 1)).place.is_none()));
    drop(holder);
    assert!(waiter.wait(&|| false));
}
