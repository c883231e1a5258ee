mod plans;
mod scheduled;

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::ledger::{Ledger, matches_selector};
use super::search::Cluster;
use super::*;
use crate::model::{Device, GpuRequest, Node, Reason, ReasonCode, Running};

fn node(name: &str, gpus: usize) -> Node {
    Node::new(name, 8_000, 1_000).with_devices(vec![Device::new("A").with_memory_mib(1_001); gpus])
}

fn job(name: &str, gpus: GpuRequest) -> Job {
    Job::new(name, 1_000, 100).with_gpus(gpus)
}

fn running(job: Job, gpu_indices: &[u32]) -> Job {
    Job { running: Some(Running::new("n", gpu_indices.to_vec())), ..job }
}

fn on(gpu_indices: &[u32]) -> Outcome {
    Outcome::Placed(vec![Placement { node: 0, gpu_indices: gpu_indices.to_vec() }])
}

fn waits(permanent: bool) -> Outcome {
    Outcome::Unplaced(Arc::new(Reason::new(ReasonCode::Cpu, permanent, "why")))
}

fn rules(violations: Vec<Violation>) -> Vec<Rule> {
    violations.into_iter().map(|violation| violation.rule).collect()
}

fn broken(node: Node, answers: impl IntoIterator<Item = (Job, Outcome)>) -> Vec<Rule> {
    let (jobs, outcomes): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
    rules(check(&Problem::new(vec![node], jobs).unwrap(), &outcomes))
}

#[test]
fn ten_tenths_fill_a_gpu_and_an_eleventh_overcommits_it() {
    let tenths =
        |count| (0..count).map(|n| (Job::new(format!("j{n}"), 0, 0).with_gpus(GpuRequest::share(100)), on(&[0])));
    assert_eq!(broken(node("n", 1), tenths(10)), []);
    assert_eq!(broken(node("n", 1), tenths(11)), [Rule::Overcommit]);
}

#[test]
fn a_share_takes_its_exact_fraction_of_the_memory() {
    let beside_half =
        |mib| [(job("a", GpuRequest::share(500)), on(&[0])), (job("b", GpuRequest::memory(mib)), on(&[0]))];
    assert_eq!(broken(node("n", 1), beside_half(500)), []);
    assert_eq!(broken(node("n", 1), beside_half(501)), [Rule::Overcommit]);
}

#[test]
fn a_whole_gpu_is_exclusive_in_either_order() {
    let whole = (job("a", GpuRequest { memory_mib: Some(10), ..GpuRequest::whole(1) }), on(&[0]));
    let sliver = (job("b", GpuRequest::memory(1)), on(&[0]));
    assert_eq!(broken(node("n", 1), [whole.clone(), sliver.clone()]), [Rule::Overcommit]);
    assert_eq!(broken(node("n", 1), [sliver, whole]), [Rule::Overcommit]);
}

#[test]
fn a_card_of_unknown_memory_takes_no_stated_memory() {
    let unknown = || node("n", 0).with_devices(vec![Device::new("A")]);
    assert_eq!(broken(unknown(), [(job("a", GpuRequest::memory(1)), on(&[0]))]), [Rule::Overcommit]);
    let holder = (running(job("a", GpuRequest::memory(1)), &[0]), Outcome::Running);
    assert_eq!(broken(unknown(), [holder, (job("b", GpuRequest::share(1)), waits(false))]), []);
}

#[test]
fn every_rule_that_one_placement_breaks_is_listed() {
    let mut cordoned = Node { cordoned: true, ..node("n", 1) };
    cordoned.devices[0].cordoned = true;
    let mut greedy = Job::new("a", 8_001, 1_001).with_gpus(GpuRequest::whole(2));
    greedy.models = vec!["B".into()];
    greedy.selector.insert("zone".into(), "east".into());
    use Rule::*;
    let expected = [Cordon, Selector, Overcommit, Overcommit, GpuIndices, Cordon, GpuModel];
    assert_eq!(broken(cordoned, [(greedy, on(&[0, 0]))]), expected);
}

#[test]
fn a_node_that_arrives_overcommitted_takes_nothing() {
    let hog = (running(Job::new("hog", 8_001, 0), &[]), Outcome::Running);
    assert_eq!(broken(node("n", 1), [hog.clone(), (Job::new("a", 0, 0), on(&[]))]), [Rule::Overcommit]);
    assert_eq!(broken(node("n", 1), [hog, (Job::new("a", 0, 0), waits(false))]), []);
}

#[test]
fn a_gang_is_whole_or_absent() {
    let gang = |workers| Job { workers, ..job("g", GpuRequest { count: 2, ..GpuRequest::share(500) }) };
    assert_eq!(broken(node("n", 3), [(gang(3), on(&[0, 1]))]), [Rule::Gang]);
    // Three workers fit as {0, 1}, {1, 2} and {0, 2}.
    assert_eq!(broken(node("n", 3), [(gang(3), waits(false))]), [Rule::LeftOut]);
    assert_eq!(broken(node("n", 3), [(gang(4), waits(true))]), []);
}

#[test]
fn permanence_ignores_jobs_and_cordons() {
    let cordoned = || Node { cordoned: true, ..node("n", 1) };
    assert_eq!(broken(cordoned(), [(job("a", GpuRequest::whole(1)), waits(false))]), []);
    assert_eq!(broken(cordoned(), [(job("a", GpuRequest::whole(1)), waits(true))]), [Rule::Reason]);
    assert_eq!(broken(cordoned(), [(job("a", GpuRequest::whole(2)), waits(false))]), [Rule::Reason]);
}

#[test]
fn rows_answer_each_waiting_job_once() {
    let none = GpuRequest::NONE;
    let gang = Job { workers: 2, ..job("gang", none) };
    let jobs = vec![job("absent", none), job("twice", none), running(job("runs", none), &[]), gang, job("lost", none)];
    let row = |job: &str, node: &str| AnswerRow { job: job.into(), node: Some(node.into()), ..AnswerRow::default() };
    let mut rows = ["stranger", "twice", "twice", "runs", "gang", "gang"].map(|job| row(job, "n")).to_vec();
    rows.push(row("lost", "nowhere"));
    let found = rules(check_rows(
        &Problem::new(vec![node("n", 0)], jobs).unwrap(),
        &Rules::default(),
        &NamedAnswer { rows, steps: None },
    ));
    use Rule::*;
    assert_eq!(found, [OneAnswer, OneAnswer, Gang, RunningJob, Gang, UnknownNode]);
}

fn any_request() -> impl Strategy<Value = GpuRequest> {
    let part = (1..3u32, 0..5u32, proptest::option::of(1..1_200u32)).prop_map(|(count, quarters, memory_mib)| {
        GpuRequest { count, share_milli: 250 * quarters.max(memory_mib.is_none().into()), memory_mib }
    });
    prop_oneof![1 => Just(GpuRequest::NONE), 6 => part]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_tree_finds_room_exactly_when_a_scan_does(
        machines in proptest::collection::vec((0..9u32, 0..9u32, 2..4usize, any::<bool>(), any_request()), 0..60),
        asks in proptest::collection::vec((0..10u32, 0..10u32, any_request(), 1..4u32), 60),
    ) {
        let nodes: Vec<Node> = (machines.iter())
            .map(|&(cpu, memory, gpus, known, _)| {
                let device = Device { memory_mib: known.then_some(1_001), ..Device::new("A") };
                Node::new("n", cpu, memory).with_devices(vec![device; gpus])
            })
            .collect();
        let held: Vec<Job> = machines.iter().map(|&(.., held)| Job::new("held", 0, 0).with_gpus(held)).collect();
        let mut ledgers: Vec<Ledger> = nodes.iter().map(|node| Ledger::ideal(node, None)).collect();
        for (ledger, held) in ledgers.iter_mut().zip(&held) {
            ledger.admit(held, &[0, 1]);
        }
        let jobs: Vec<Job> =
            asks.into_iter().map(|(cpu, memory, gpus, workers)| Job { workers, gpus, ..Job::new("j", cpu, memory) }).collect();
        let room = Cluster::new(&ledgers).room_for(&search::group(jobs.iter().map(|job| (job, job.workers))));
        for (job, room) in jobs.iter().zip(room) {
            let allowed = ledgers.iter().filter(|ledger| matches_selector(ledger.node, job));
            prop_assert_eq!(room.is_some(), allowed.map(|ledger| ledger.workers_that_fit(job, job.workers)).sum::<u32>() >= job.workers);
        }
    }
}
