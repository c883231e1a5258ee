use fastrand::Rng;

use super::*;
use crate::backend::testing::gpus;
use crate::scheduler::order_search::{Gpu, WindowJob};
use crate::scheduler::window::{MAX_GPUS, MAX_JOBS, MAX_NODES, MAX_WORKERS};
use crate::swarm::tests::course;

const IDLE: Gpu = Gpu { free_in_ms: 0, level: 1000 };
const EFFORT: Effort = Effort { backend: Backend::Cpu, seed: 0, particles: 16, steps: 8 };

fn random_window(seed: u64, jobs: usize, nodes: usize, gpus: usize) -> Window {
    let rng = &mut Rng::with_seed(seed);
    let most_ms = [100, 1_000_000, i64::MAX / 4][seed as usize % 3];
    let mut node = |_| {
        let gpu = |_| match rng.u32(..8) {
            0..3 => IDLE,
            3 => Gpu { free_in_ms: i64::MAX, level: 0 },
            _ => Gpu { free_in_ms: rng.i64(1..most_ms), level: rng.u32(..2) * rng.u32(..1000) },
        };
        let mut all = Vec::from_iter((0..gpus).map(gpu));
        all.sort_by_key(|gpu| gpu.free_in_ms);
        all
    };
    let nodes = Vec::from_iter((0..nodes).map(&mut node));
    let job = |_| {
        let count = [1, 1, 2, gpus as u32][rng.usize(..4)];
        WindowJob {
            gpus: count,
            share_milli: if count == 1 { [1, 300, 700, 1000][rng.usize(..4)] } else { 1000 },
            workers: [1, 1, 3, MAX_WORKERS as u32][rng.usize(..4)],
            deadline_ms: rng.bool().then(|| rng.i64(-5..most_ms)),
            on_nodes: nodes
                .iter()
                .map(|_| (rng.u32(..4) > 0).then(|| (rng.i64(..most_ms).abs() % most_ms, rng.i64(0..4) / 3 * 50)))
                .collect(),
        }
    };
    Window { jobs: (0..jobs).map(job).collect(), nodes, fragmentation_weight_ms: most_ms }
}

#[test]
fn every_gpu_equals_the_cpu() {
    let small = (0..9).map(|seed| (seed, 8, 5, 4, [5, 130][seed as usize % 2]));
    let largest = [(9, MAX_JOBS, MAX_NODES, MAX_GPUS / MAX_NODES, 2), (11, MAX_JOBS, MAX_GPUS / 16, 16, 2)];
    for (seed, jobs, nodes, gpus_per_node, particles) in small.chain(largest) {
        let (plan, stream) = (Plan::new(&random_window(seed, jobs, nodes, gpus_per_node)), Stream::new(seed));
        let expected = course(&mut CpuSwarm::new(&plan, stream, particles), 3);
        for gpu in gpus() {
            let mut swarm = GpuSwarm::new(&gpu, plan.program(), stream, particles).unwrap();
            if seed % 4 == 0 {
                (swarm.chunk_stages, swarm.wave_particles) = (3, 2);
            }
            assert_eq!(course(&mut swarm, 3), expected, "seed {seed}, {gpu:?}");
        }
    }
}

fn job(gpus: u32, run_ms: i64, deadline_ms: Option<i64>) -> WindowJob {
    WindowJob { gpus, share_milli: 1000, workers: 1, deadline_ms, on_nodes: vec![Some((run_ms, 0))] }
}

fn best_order(jobs: Vec<WindowJob>, gpus: usize, fragmentation_weight_ms: i64) -> Option<Vec<usize>> {
    search(&Window { jobs, nodes: vec![vec![IDLE; gpus]], fragmentation_weight_ms }, EFFORT, Deadline::default())
        .unwrap()
}

#[test]
fn short_jobs_go_first_unless_a_deadline_needs_otherwise() {
    assert_eq!(best_order(vec![job(1, 900, None), job(1, 100, None)], 1, 0), Some(vec![1, 0]));
    assert_eq!(best_order(vec![job(1, 100, None), job(1, 900, None)], 1, 0), None);
    assert_eq!(best_order(vec![job(1, 100, None), job(1, 900, Some(950))], 1, 0), Some(vec![1, 0]));
}

#[test]
fn the_weight_trades_completion_time_for_fragmentation() {
    // The short job would leave one GPU that neither job could use.
    let jobs = || vec![job(3, 100_000, None), job(4, 110_000, None)];
    assert_eq!(best_order(jobs(), 4, 1_000), None);
    assert_eq!(best_order(jobs(), 4, 10_000), Some(vec![1, 0]));
}
