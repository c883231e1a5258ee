use super::baselines::{BestFit, FirstFit, Spread};
use super::cache::ScoreCache;
use super::cost::{CostModel, Scan, Scorer};
use super::fgd::Fgd;
use super::tuned::costs::Costs;
use crate::base::bits::members;
use crate::measure::Decode;
use crate::model::{Device, GpuRequest, Job, Node, Outcome, Problem};
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Fleet, ScanOrder};
use crate::state::lifetime::{ExpectedEnds, Lifetime};
use crate::state::session::Session;
use crate::state::shapes::{Shape, Shapes};
use crate::testing::{any_problem, random_problem};
use crate::{Options, Parameters, Policy, Solver};

fn assert_cache_equals_scan<R: CostModel>(session: &Session, rule: impl Fn() -> R) {
    let Session { fleet, free, shapes, waiting, .. } = session;
    let places = |scorer: &mut dyn Scorer, mut free: FreeCapacity| {
        Vec::from_iter(waiting.iter().map(|entry| scorer.place(fleet, &mut free, shapes.get(entry.shape))))
    };
    assert_eq!(
        places(&mut ScoreCache::new(fleet, free, rule()), free.clone()),
        places(&mut Scan(rule()), free.clone())
    );
}

#[test]
fn an_interner_numbers_shapes_as_interning_each_job_does() {
    for seed in 0..8 {
        let problem = any_problem(seed, 20, 500);
        let (fleet, mut jobs) = (Fleet::new(&problem, ScanOrder::Input), problem.jobs().to_vec());
        for mut twin in problem.jobs().iter().cloned() {
            twin.terms_mut().exclusive ^= true;
            jobs.push(twin);
        }
        let (mut in_a_row, mut singly) = (Shapes::default(), Shapes::default());
        let ids = Vec::from_iter(jobs.iter().map(in_a_row.interner(&fleet, 0)));
        assert_eq!(ids, Vec::from_iter(jobs.iter().map(|job| singly.intern(&fleet, job))), "seed {seed}");
        assert_eq!(in_a_row.demands, singly.demands, "seed {seed}");
    }
}

#[test]
fn the_cache_chooses_as_a_scan_does_under_every_baseline() {
    for seed in 0..24 {
        let problem = any_problem(seed, [3, 40, 300][seed as usize / 8], 300);
        let session = Session::new(&problem, &[], ScanOrder::Input);
        assert_cache_equals_scan(&session, || FirstFit);
        assert_cache_equals_scan(&session, || Spread);
        assert_cache_equals_scan(&session, || BestFit::new(&session.fleet));
        assert_cache_equals_scan(&session, || {
            Fgd::new(&session.fleet, &session.free, &session.tally(&session.waiting[..10]))
        });
    }
}

#[test]
fn the_cache_chooses_as_a_scan_does_under_tuned_parameters() {
    for seed in 0..24 {
        let problem = any_problem(seed, [3, 40, 300, 2048][seed as usize / 6], 400);
        let options = Options { particles: Some(4), steps: Some(1), seed, ..Options::default() };
        let parameters = Solver::new(options).solve(&problem).unwrap().parameters.unwrap();
        let decode = Decode::new(&problem, &parameters);
        assert_eq!(decode.cached(), decode.scanning(), "seed {seed}");
    }
}

#[test]
fn the_cache_chooses_as_a_scan_does_when_ends_count() {
    let parameters = Parameters::from_json(include_str!("../../fixtures/parameters-v2.json")).unwrap();
    assert!(parameters.use_run_times());
    for seed in 0..12 {
        let (problem, rng) =
            (any_problem(seed, [40, 300][seed as usize / 6], 400), &mut fastrand::Rng::with_seed(seed));
        let Session { fleet, free, shapes, waiting, .. } = &Session::new(&problem, &[], ScanOrder::Hardware);
        let (costs, mut free) =
            (Costs::new(fleet), FreeCapacity { ends: Some(ExpectedEnds::new(fleet)), ..free.clone() });
        let (mut cache, mut scan) =
            (costs.scorer(fleet, &free, &parameters), Scan(costs.rule(fleet, &free, &parameters)));
        for entry in waiting {
            let shape = Shape { lifetime: Lifetime::from_now(Some(rng.i64(0..9_000_000))), ..shapes.get(entry.shape) };
            let found = cache.choose(fleet, &free, shape);
            assert_eq!(found, scan.choose(fleet, &free, shape), "seed {seed}");
            let Some(choice) = found else { continue };
            free.take(fleet, choice.node, shape, choice.gpus);
            let (ends, end_ms) = (free.ends.as_mut().unwrap(), 1000 * i64::from(shape.lifetime.end));
            ends.nodes_ms[choice.node] = ends.nodes_ms[choice.node].max(end_ms);
            members(choice.gpus).for_each(|gpu| ends.gpus_ms[fleet.gpu_range(choice.node).start + gpu] = end_ms);
            cache.node_changed(fleet, &free, choice.node);
            scan.node_changed(fleet, &free, choice.node);
        }
    }
}

#[test]
fn with_its_budget_spent_the_cache_still_places_what_fits_and_first_fit_stays_exact() {
    let problem = random_problem(1, 2_100, 12_000);
    let Session { fleet, free, shapes, waiting, .. } = &Session::new(&problem, &[], ScanOrder::Input);
    let (mut sampling, mut free) = (ScoreCache::new(fleet, free, Spread).with_budget_spent(), free.clone());
    let (mut first, mut refused) = (ScoreCache::new(fleet, &free, FirstFit).with_budget_spent(), 0);
    for shape in waiting.iter().map(|entry| shapes.get(entry.shape)) {
        let (expected, found) =
            ((0..fleet.len()).find(|&node| free.fits(fleet, node, shape)), sampling.choose(fleet, &free, shape));
        assert_eq!(first.choose(fleet, &free, shape).map(|choice| choice.node), expected);
        assert_eq!(found.is_some(), expected.is_some());
        let Some(choice) = found else {
            refused += 1;
            continue;
        };
        assert!(free.fits(fleet, choice.node, shape));
        free.take(fleet, choice.node, shape, choice.gpus);
        sampling.node_changed(fleet, &free, choice.node);
        first.node_changed(fleet, &free, choice.node);
    }
    assert!((1..waiting.len()).contains(&refused));
}

fn node(name: &str, gpus: usize) -> Node {
    Node::new(name, 64_000, 1 << 18).with_devices(vec![Device::new("A100").with_memory_mib(40_000); gpus])
}

fn outcomes(policy: Policy, nodes: Vec<Node>, requests: &[(GpuRequest, u32)]) -> Vec<Outcome> {
    let job = |(n, &(gpus, workers))| Job { gpus, workers, ..Job::new(format!("j{n}"), 10, 10) };
    let problem = Problem::new(nodes, requests.iter().enumerate().map(job).collect()).unwrap();
    Solver::new(Options { policy, ..Options::default() }).solve(&problem).unwrap().outcomes
}

fn placed(outcomes: &[Outcome]) -> usize {
    outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Placed(_))).count()
}

#[test]
fn amounts_are_exact_under_every_policy() {
    for &policy in Policy::ALL {
        let count = |gpus, jobs| placed(&outcomes(policy, vec![node("n", 1)], &vec![(gpus, 1); jobs]));
        assert_eq!(count(GpuRequest::share(100), 11), 10);
        assert_eq!(count(GpuRequest::share(1), 1001), 1000);
        assert_eq!(count(GpuRequest::memory(13_333), 4), 3);
        assert_eq!(count(GpuRequest::memory(13_334), 4), 2);
    }
}

#[test]
fn a_gang_that_shares_several_gpus_is_placed_whenever_it_can_be() {
    // Three workers fit three GPUs only as 0+1, 0+2 and 1+2; packing the first two tightly strands the third.
    let halves_of_two = GpuRequest { count: 2, ..GpuRequest::share(500) };
    for &policy in Policy::ALL {
        assert_eq!(placed(&outcomes(policy, vec![node("n", 3)], &[(halves_of_two, 3)])), 1, "{policy}");
    }
}

#[test]
fn each_baseline_makes_its_own_choice() {
    let nodes_chosen = |policy| {
        let all =
            outcomes(policy, vec![node("mid", 4), node("small", 1), node("large", 8)], &[(GpuRequest::share(500), 1)]);
        let Outcome::Placed(places) = &all[0] else { panic!("{all:?}") };
        places[0].node
    };
    assert_eq!([Policy::FirstFit, Policy::BestFit, Policy::Spread].map(nodes_chosen), [0, 1, 2]);
}

#[test]
fn a_shape_fits_wherever_one_that_covers_it_does() {
    let problem = random_problem(0, 40, 300);
    let Session { fleet, free, shapes, .. } = &Session::new(&problem, &[], ScanOrder::Input);
    let all = || (0..shapes.len() as u32).map(|id| shapes.get(id));
    let pairs = all().flat_map(|large| all().map(move |small| (large, small)));
    let covering = Vec::from_iter(pairs.filter(|(large, small)| large.id != small.id && large.covers(small)));
    assert!(covering.len() > 1000);
    for (large, small) in covering {
        assert!((0..fleet.len()).all(|node| !free.fits(fleet, node, large) || free.fits(fleet, node, small)));
    }
}
