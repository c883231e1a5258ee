use super::cpu::CpuSwarm;
use super::decoder::Decoders;
use super::fitness::{Fitness, fragmentation};
use super::gpu::{GpuSwarm, Launch};
use super::image::{Layout, program};
use super::particles::Swarm;
use super::plain_decoder::PlainDecoder;
use super::task::Task;
use super::tasks::Tasks;
use crate::backend::testing::{gpu_sets, gpus};
use crate::base::random::Stream;
use crate::model::{Device, GpuRequest, Job, Node, Problem};
use crate::scoring::tuned::parameters::Parameters;
use crate::state::fleet::ScanOrder;
use crate::state::session::Session;
use crate::testing::{any_problem, waiting};
use crate::{Options, Solver};

fn with_task(problem: &Problem, online: bool, run: impl FnOnce(Task)) {
    let session = Session::new(problem, &[], ScanOrder::Hardware);
    let tasks = Tasks::new(&session);
    let start = tasks.untuned(&session.waiting).regrouped(&tasks.workload(&session.waiting));
    let mut task = if online { tasks.online_task(&session.waiting, &start, 0) } else { tasks.batch_task(&start, 0) };
    if online {
        task.workers.truncate(2 * session.waiting.len());
    }
    run(task);
}

/// Every particle's best fitness after each step, and then every best position.
pub(super) fn course(swarm: &mut dyn Swarm, steps: u32) -> (Vec<Vec<Fitness>>, Vec<Vec<i32>>) {
    let bests = Vec::from_iter((0..steps).map(|step| swarm.step(step, &|| true).unwrap().unwrap().to_vec()));
    let positions = (0..bests[0].len()).map(|particle| swarm.best_position(particle).unwrap()).collect();
    (bests, positions)
}

fn assert_gpus_equal_the_cpu(task: &Task, particles: u32, steps: u32, adjust: impl Fn(&mut GpuSwarm)) {
    assert!(!task.workers.is_empty());
    let stream = Stream::new(u64::MAX - task.workers.len() as u64);
    let expected = course(&mut CpuSwarm::new(&PlainDecoder(task), stream, particles), steps);
    let on_cpu = course(&mut CpuSwarm::new(&Decoders::new(task), stream, particles), steps);
    assert!(on_cpu == expected, "the CPU's decoder differs from the plain one");
    for gpu in gpus() {
        let mut swarm = GpuSwarm::new(&gpu, program(task), stream, particles).unwrap();
        adjust(&mut swarm);
        let found = course(&mut swarm, steps);
        assert_eq!(found.0, expected.0, "{gpu:?}");
        assert!(found.1 == expected.1, "{gpu:?} has other positions");
    }
}

/// As on most clusters: each node's GPUs are equal, and a job takes whole GPUs or a plain share of one.
fn packable_problem(seed: u64, node_count: usize, job_count: usize) -> Problem {
    let problem = any_problem(seed, node_count, job_count);
    let node = |node: &Node| {
        let like_first = |device: &Device| Device { cordoned: device.cordoned, ..node.devices[0].clone() };
        Node { devices: node.devices.iter().take(8).map(like_first).collect(), ..node.clone() }
    };
    let is_kept = |job: &&Job| job.running.as_ref().is_none_or(|at| at.gpu_indices.iter().all(|&gpu| gpu < 8));
    let job = |job: &Job| match job.gpus {
        GpuRequest { count: 1.., share_milli: share_milli @ ..1000, .. } if job.running.is_none() => {
            Job { gpus: GpuRequest::share(if share_milli == 0 { 250 } else { share_milli }), ..job.clone() }
        }
        _ => job.clone(),
    };
    let jobs = problem.jobs().iter().filter(is_kept).map(job).collect();
    Problem::new(problem.nodes().iter().map(node).collect(), jobs).unwrap()
}

#[test]
fn every_gpu_equals_the_cpu_on_packed_nodes() {
    for (seed, nodes, jobs) in [(0, 8, 90), (1, 30, 200), (2, 30, 90), (3, 140, 700), (4, 70, 300), (5, 33, 200)] {
        with_task(&packable_problem(seed, nodes, jobs), seed > 2, |task| {
            assert_eq!(program(&task).decode.entry, "swarm_decode");
            assert_gpus_equal_the_cpu(&task, 3, 2, |swarm| swarm.chunk_stages = swarm.chunk_stages.min(50));
        });
    }
}

#[test]
fn every_gpu_equals_the_cpu_when_shapes_outnumber_the_memos() {
    let node = |n: u32| Node::new(format!("n{n}"), 64_000, 1 << 20).with_devices(vec![Device::new("T4"); 8]);
    let job = |n: u32| Job::new(format!("j{n}"), 1 + n % 600, 1).with_gpus(GpuRequest::share(100 + n % 6 * 90));
    let problem = Problem::new((0..70).map(node).collect(), (0..1_200).map(job).collect()).unwrap();
    with_task(&problem, true, |mut task| {
        task.workers = Vec::from_iter((0..task.shapes.len() as u32).cycle().take(1_400));
        assert_eq!(task.shapes.len(), 600);
        assert_gpus_equal_the_cpu(&task, 2, 1, |_| {});
    });
}

#[test]
fn every_gpu_equals_the_cpu() {
    for seed in 0..12 {
        with_task(&any_problem(seed, [8, 30][seed as usize / 6], 90), seed % 4 > 1, |task| {
            assert_gpus_equal_the_cpu(&task, 5, 3, |_| {});
        });
    }
}

#[test]
fn every_gpu_equals_the_cpu_across_chunks_and_waves() {
    for (seed, chunk_stages) in [(1, 1), (3, 7), (4, 64)] {
        with_task(&any_problem(seed, 150, 70), seed == 3, |task| {
            assert_gpus_equal_the_cpu(&task, 3, 2, |swarm| {
                (swarm.chunk_stages, swarm.wave_particles) = (chunk_stages, 2)
            });
        });
    }
}

#[test]
fn every_gpu_equals_the_cpu_with_each_weight_at_its_bounds() {
    for seed in [2, 5, 8, 11, 14, 17] {
        let problem = if seed < 14 { any_problem(seed, 20, 90) } else { packable_problem(seed, 20, 90) };
        with_task(&problem, seed > 6, |mut task| {
            for (dimension, axis) in task.space.axes.iter_mut().enumerate() {
                axis.start = if (dimension as u64 * seed / 7).is_multiple_of(3) { axis.least } else { axis.most };
                axis.spread = axis.most;
            }
            assert_gpus_equal_the_cpu(&task, 4, 3, |_| {});
        });
    }
}

#[test]
fn every_gpu_equals_the_cpu_on_a_sample_of_a_large_cluster() {
    for (problem, online) in [(any_problem(0, 3_000, 400), false), (packable_problem(3, 3_000, 400), true)] {
        with_task(&problem, online, |task| {
            assert!((1_500..=2_048).contains(&task.fleet.len()));
            assert_gpus_equal_the_cpu(&task, 2, 1, |_| {});
        });
    }
}

#[test]
fn parity_of_several_gpus_that_share_the_particles() {
    with_task(&any_problem(1, 20, 60), false, |task| {
        // Fewer particles than devices, unequal parts, and a part whose last wave is empty.
        for (particles, wave_particles) in [(2, 1), (7, 1), (23, 4)] {
            let stream = Stream::new(particles.into());
            let expected = course(&mut CpuSwarm::new(&Decoders::new(&task), stream, particles), 4);
            for set in gpu_sets() {
                let mut swarm = GpuSwarm::on_all(&set, program(&task), stream, particles).unwrap();
                swarm.wave_particles = swarm.wave_particles.min(wave_particles);
                assert!(course(&mut swarm, 4) == expected, "{particles} particles on {set:?}");
            }
        }
    });
}

#[test]
fn the_longest_loops_do_not_outrun_a_launch() {
    // Each node differs, so all are scored, and a job looks twice at all 64 GPUs.
    let node = |n: u32| Node::new(format!("n{n}"), 64_000 + n, 1 << 20).with_devices(vec![Device::new("MIG"); 64]);
    let job = |n: u32| Job::new(format!("j{n}"), 1 + n, 1).with_gpus(GpuRequest { count: 64, ..GpuRequest::share(1) });
    let problem = Problem::new((0..256).map(node).collect(), (0..300).map(job).collect()).unwrap();
    with_task(&problem, true, |mut task| {
        task.workers.truncate(300);
        assert_gpus_equal_the_cpu(&task, 1, 1, |_| {});
    });
}

#[test]
fn the_kernels_arguments_match_the_hosts() {
    let fields = |source: &str| {
        let body = source.split_once("struct Args {").unwrap().1.split_once('}').unwrap().0;
        let words = body.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        Vec::from_iter(words.filter(|word| !["", "u32", "0", "Launch", "Layout"].contains(word)).map(String::from))
    };
    let (launch, layout): (Launch, Layout) = (bytemuck::Zeroable::zeroed(), bytemuck::Zeroable::zeroed());
    let host = format!("{launch:?} {layout:?}").replace('}', "");
    assert_eq!(fields(swarmfit_shaders::SWARM.source), fields(&format!("struct Args {{ {host} }}")));
}

#[test]
fn with_no_gangs_the_scheduler_repeats_what_the_kernels_found() {
    for seed in 0..16 {
        let problem = any_problem(seed, 20, 200);
        let single = waiting(&problem).into_iter().map(|job| Job { workers: 1, ..job }).collect();
        let problem = Problem::new(problem.nodes().to_vec(), single).unwrap();
        with_task(&problem, false, |task| {
            let decoders = Decoders::new(&task);
            let mut swarm = CpuSwarm::new(&decoders, Stream::new(seed), 3);
            let (bests, positions) = course(&mut swarm, 2);
            for (best, position) in bests[1].iter().zip(&positions) {
                let parameters = task.parameters(position);
                let solver = Solver::new(Options { steps: Some(0), ..Options::default() }).parameters(&parameters);
                let (scheduler, _) =
                    solver.watched(|budget, deadline| solver.schedule(&problem, budget, deadline)).unwrap();
                let left = fragmentation(&task.space.waste, &scheduler.state.fleet, scheduler.state.free());
                assert_eq!(-left, best.compactness, "seed {seed}");
            }
        });
    }
}

#[test]
fn a_stopped_step_leaves_the_bests_as_they_were() {
    with_task(&any_problem(1, 20, 90), false, |task| {
        let (devices, stream, decoders) = (gpus(), Stream::new(0), Decoders::new(&task));
        let on_gpus = devices
            .iter()
            .map(|gpu| Box::new(GpuSwarm::new(gpu, program(&task), stream, 4).unwrap()) as Box<dyn Swarm>);
        for mut swarm in on_gpus.chain([Box::new(CpuSwarm::new(&decoders, stream, 4)) as Box<dyn Swarm>]) {
            let (_, positions) = course(swarm.as_mut(), 1);
            assert!(swarm.step(1, &|| false).unwrap().is_none());
            assert_eq!(swarm.best_position(3).unwrap(), positions[3]);
        }
    });
}

const VERSION_1: &str = include_str!("../../fixtures/parameters-v1.json");

#[test]
fn parameters_of_version_1_open_whole() {
    assert_eq!(Parameters::from_json(VERSION_1).unwrap().to_json(), VERSION_1);
    assert!(Parameters::from_json(&format!("\u{feff}{}\r\n", VERSION_1.replace(',', ",\r\n"))).is_ok());
}

#[test]
fn damaged_parameters_are_refused() {
    let refusal = |text: &str| Parameters::from_json(text).unwrap_err();
    assert_eq!(refusal(&VERSION_1.replace("\"version\":1", "\"version\":3")).code, "unsupported_version");
    for (damage, cause) in [
        (VERSION_1[..VERSION_1.len() / 2].to_owned(), "cannot be read"),
        ("{}".to_owned(), "not swarmfit's"),
        (VERSION_1.replace("\"waste\":[0,", "\"waste\":["), "1001 costs"),
        (VERSION_1.replace("\"memory_ratio\":", "\"memory_ratio\":99999"), "memory_ratio is 99999"),
        (VERSION_1.replace("loose_cpu", "lose_cpu"), "loose_cpu is missing"),
    ] {
        assert!(refusal(&damage).cause.contains(cause), "{cause}");
    }
}
