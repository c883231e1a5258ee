use fastrand::Rng;

use super::centre::Centre;
use super::cpu::Replayer;
use super::gpu::{Args, GpuReplayer};
use super::model::Run;
use super::scalar;
use super::scenario::Scenario;
use super::search::Study;
use crate::Options;
use crate::backend::arbiter::{Outlook, Turns};
use crate::backend::testing::{gpu_sets, gpus};
use crate::backend::{Gpu, Processor};
use crate::base::random::Stream;
use crate::model::{Device, GpuRequest, Job, Node, Problem};
use crate::scoring::tuned::costs::Costs;
use crate::state::fleet::ScanOrder;
use crate::state::session::{Entry, Session};
use crate::swarm::budget::Budget;
use crate::testing::any_problem;

/// The waiting jobs get random run times, of which most are expected, and some wrongly.
fn with_study(problem: &Problem, seed: u64, run: impl FnOnce(Study)) {
    let session = Session::new(problem, &[], ScanOrder::Hardware);
    let (costs, rng) = (Costs::new(&session.fleet), &mut Rng::with_seed(seed));
    let past = |entry: &Entry| {
        let duration_s = 1.0 + 1000.0 * rng.f64();
        let expected_s = [None, Some(1e12), Some(duration_s), Some(2.0 * duration_s)][rng.usize(..4)];
        Run { shape: session.shapes.get(entry.shape), workers: entry.workers, duration_s, expected_s }
    };
    let history = Vec::from_iter(session.waiting.iter().map(past));
    let start = costs.untuned(&session.fleet, session.tally(&session.waiting));
    run(Study::new((&session.fleet, &costs), &history, None, &start, seed).unwrap());
}

/// Two of unequal lengths, so crowded that jobs are dropped early.
fn short_scenarios(study: &Study, events: usize) -> Vec<Scenario> {
    let draw = |seed: usize| {
        let mut scenario = Scenario::draw(&study.model, 1.2 * study.model.full_rate_per_s(), seed as u64);
        scenario.events.truncate(events - seed * events / 3);
        scenario
    };
    vec![draw(0), draw(1)]
}

/// Scattered about the start, and then one with each weight at a bound.
fn positions(study: &Study, particles: u32, seed: u64) -> Vec<i32> {
    let (mut positions, rng) =
        (Centre::new(&study.space).scatter(Stream::new(seed), particles - 1), &mut Rng::with_seed(seed));
    positions.extend(study.space.axes.iter().map(|axis| if rng.bool() { axis.least } else { axis.most }));
    positions
}

fn scalar_losses(study: &Study, positions: &[i32], scenarios: &[Scenario]) -> Vec<u64> {
    let loss = |position| {
        let weights = study.space.weights(position);
        scenarios.iter().map(|scenario| u64::from(scalar::loss(&study.model, &weights, scenario))).sum()
    };
    positions.chunks(study.space.axes.len()).map(loss).collect()
}

fn gpu_losses(study: &Study, gpus: &[Gpu], work: (&[i32], &[Scenario]), adjust: impl Fn(&mut GpuReplayer)) -> Vec<u64> {
    let mut replayer = GpuReplayer::new(gpus, &study.model, &study.space).unwrap();
    adjust(&mut replayer);
    let turns = Turns::on_gpu(&gpus[0], Outlook::of_steps(1));
    replayer.queue(work.0, work.1, (&turns, gpus.len() > 1), &|| true).unwrap().unwrap().losses().unwrap()
}

#[test]
fn the_vector_replay_equals_the_scalar_one() {
    let mut kinds_of_loss = 0;
    for seed in 0..18 {
        with_study(&any_problem(seed, [8, 40, 300][seed as usize / 6], 200), seed, |study| {
            let (positions, scenarios) = (positions(&study, 4, seed), short_scenarios(&study, 2_500));
            let turns = Turns::on_cpu(4, Outlook::of_steps(1));
            let mut losses = study.losses_on_cpu(&positions, &scenarios, &turns, &|| true).unwrap();
            assert_eq!(losses, scalar_losses(&study, &positions, &scenarios), "seed {seed}");
            losses.dedup();
            kinds_of_loss += losses.len();
        });
    }
    assert!(kinds_of_loss > 2 * 18, "the weights hardly mattered");
}

#[test]
fn every_gpu_equals_the_cpu() {
    for (seed, nodes, events) in [(0, 8, 500), (1, 30, 700), (2, 30, 700), (3, 300, 1_500), (4, 300, 1_500)] {
        with_study(&any_problem(seed, nodes, 200), seed, |study| {
            let (positions, scenarios) = (positions(&study, 3, seed), short_scenarios(&study, events));
            let expected = scalar_losses(&study, &positions, &scenarios);
            assert!(expected.iter().all(|&loss| loss > 0), "seed {seed} drops nothing");
            for gpu in gpus() {
                let found = gpu_losses(&study, std::slice::from_ref(&gpu), (&positions, &scenarios), |_| {});
                assert_eq!(found, expected, "seed {seed} on {gpu:?}");
            }
        });
    }
}

#[test]
fn parity_across_chunks_waves_and_several_gpus() {
    with_study(&any_problem(1, 12, 100), 1, |study| {
        // Fewer particles than devices, unequal parts, and a part whose last wave is empty.
        for (particles, wave_replays, chunk_events) in [(2, 1, 64), (5, 3, 150)] {
            let (positions, scenarios) = (positions(&study, particles, 0), short_scenarios(&study, 300));
            for set in gpus().into_iter().map(|gpu| vec![gpu]).chain(gpu_sets()) {
                let found = gpu_losses(&study, &set, (&positions, &scenarios), |replayer| {
                    (replayer.wave_replays, replayer.chunk_events) = (wave_replays, chunk_events);
                });
                assert_eq!(found, scalar_losses(&study, &positions, &scenarios), "{particles} particles on {set:?}");
            }
        }
    });
}

#[test]
fn parity_where_every_gpu_of_every_node_is_shared() {
    // Each lane then prices all 32 of its GPUs for each job, which is the longest that an event can take.
    let node = |n: u32| Node::new(format!("n{n}"), 64_000, 1 << 20).with_devices(vec![Device::new("A"); 9]);
    let job = |n: u32| Job::new(format!("j{n}"), 1, 1).with_gpus(GpuRequest::share([20, 510, 600][n as usize % 3]));
    let problem = Problem::new((0..128).map(node).collect(), (0..30).map(job).collect()).unwrap();
    with_study(&problem, 0, |mut study| {
        study.model.asks.iter_mut().for_each(|ask| ask.part_milli = [ask.part_milli[0]; 128]);
        study.model.nodes = [study.model.nodes[0]; 128];
        let (position, mut scenarios) = (study.space.start(), short_scenarios(&study, 3_600));
        scenarios.truncate(1);
        let expected = scalar_losses(&study, &position, &scenarios);
        assert!(expected[0] > 0);
        for gpu in gpus() {
            assert_eq!(
                gpu_losses(&study, std::slice::from_ref(&gpu), (&position, &scenarios), |_| {}),
                expected,
                "{gpu:?}"
            );
        }
    });
}

#[test]
fn parity_of_a_whole_search() {
    with_study(&any_problem(1, 8, 60), 1, |study| {
        let options = Options { particles: Some(2), steps: Some(1), ..Options::default() };
        let search = |processor| study.search(&processor, Budget { options: &options, deadline: None, observer: None });
        let expected = search(Processor::Cpu).unwrap().parameters.unwrap();
        for gpu in gpus() {
            assert_eq!(search(Processor::Gpu(gpu.clone())).unwrap().parameters.as_ref(), Some(&expected), "{gpu:?}");
        }
    });
}

#[test]
fn the_kernels_arguments_match_the_hosts() {
    let fields = |source: &str| {
        let body = source.split_once("Args {").unwrap().1.split_once('}').unwrap().0;
        let words = body.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        Vec::from_iter(words.filter(|word| !["", "u32", "0"].contains(word)).map(String::from))
    };
    let host = format!("{:?}", <Args as bytemuck::Zeroable>::zeroed());
    assert_eq!(fields(swarmfit_shaders::CHURN.source), fields(&host));
}

#[test]
fn a_scenario_ends_only_what_runs_and_never_shares_an_entry() {
    for seed in 0..6 {
        with_study(&any_problem(seed, 30, 100), seed, |study| {
            let scenario = &study.scenarios(1, 0)[0];
            let mut running = vec![None; scenario.entries];
            for event in &scenario.events {
                let now = (!event.is_departure()).then_some(event.request());
                let before = std::mem::replace(&mut running[usize::from(event.entry)], now);
                assert_eq!(before, event.is_departure().then_some(event.request()), "seed {seed}");
            }
            assert!(scenario.events.iter().filter(|event| event.is_departure()).count() > scenario.events.len() / 3);
        });
    }
}

#[test]
fn a_search_drops_less_than_its_start_on_scenarios_that_it_did_not_see() {
    let node = |n: u32| {
        Node::new(format!("n{n}"), 64_000, 1 << 20).with_devices(vec![Device::new(["A", "B"][n as usize % 2]); 4])
    };
    let job = |n: u32| Job {
        models: Vec::from_iter(n.is_multiple_of(3).then(|| "A".into())),
        ..Job::new(format!("j{n}"), 4_000, 1).with_gpus(GpuRequest::whole([1, 1, 2, 1, 4][n as usize % 5]))
    };
    with_study(&Problem::new((0..16).map(node).collect(), (0..150).map(job).collect()).unwrap(), 0, |mut study| {
        study.space.axes.iter_mut().for_each(|axis| axis.start = 0.clamp(axis.least, axis.most));
        let unseen = study.scenarios(256, u32::MAX);
        let loss = |position: &[i32]| -> u32 {
            let replayer = Replayer::new(&study.model, study.space.weights(position));
            unseen.iter().map(|scenario| replayer.loss(scenario)).sum()
        };
        let (mut centre, turns) = (Centre::new(&study.space), Turns::on_cpu(16, Outlook::of_steps(1)));
        for step in 0..10 {
            let (stream, scenarios) = (Stream::new(step.into()), study.scenarios(16, step));
            let losses = study.losses_on_cpu(&centre.scatter(stream, 16), &scenarios, &turns, &|| true).unwrap();
            centre.advance(stream, &losses);
        }
        let (before, after) = (loss(&study.space.start()), loss(&centre.result()));
        assert!(after < before / 10 * 9, "{before} to {after}");
    });
}
