//! Keeps a kernel of `stress.cu` running on a GPU.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::rig::{LEVELS, Rig, Stint, Stress};
use crate::Result;
use crate::backend::{self, Buffer, Gpu, Kernel};
use crate::model::{Channel, Sharing};

pub(super) const THREADS: u32 = 128;
/// A block reads one tile in a round.
pub(super) const TILE_WORDS: usize = 4096;
/// The tiles that are read: 32 KiB stay in any L1, 2 MiB in any L2, and 512 MiB in neither.
const L1_TILES: usize = 2;
const L2_TILES: usize = 128;
const MAX_TILES: usize = 32_768;
/// Blocks on each multiprocessor. Four leave a workload most of the room, and are enough to fill a channel.
const BUSY_BLOCKS: [u32; LEVELS] = [1, 2, 4];
const IDLE_BLOCKS: [u32; LEVELS] = [4, 8, 12];
/// Under time slicing, the launches' worth of time for which the GPU is left alone after each one.
const RESTS: [u32; LEVELS] = [3, 1, 0];
/// Short enough to stop at once, and long enough to hide the cost of launching.
const LAUNCH_TIME: Duration = Duration::from_millis(2);
const LAUNCHES_QUEUED: u32 = 4;
const MAX_ROUNDS: u32 = 1 << 24;
const TIME_ALONE: Duration = Duration::from_millis(300);

pub(super) struct Stressor {
    gpu: Gpu,
    multiprocessors: u32,
    sharing: Sharing,
    tiles: usize,
    data: Buffer,
    /// A word for each thread, so that no work is optimised away.
    results: Buffer,
    /// The rounds of one launch, and the time that they take alone at the highest level.
    paces: FxHashMap<Channel, (u32, Duration)>,
}

pub(super) fn kernel(channel: Channel) -> Kernel {
    let entry = match channel {
        Channel::BlockScheduler => "stress_blocks",
        Channel::WarpScheduler | Channel::TimeSlices => "stress_issue",
        Channel::Pipelines => "stress_pipelines",
        Channel::L1 => "stress_l1",
        Channel::L2 => "stress_l2",
        Channel::MemoryBandwidth => "stress_memory",
    };
    // These are only ever launched on CUDA, so the shader is never looked at.
    Kernel { cuda: &swarmfit_cuda_kernels::STRESS, wgsl: &swarmfit_shaders::PROBE, entry, threads: THREADS }
}

impl Stressor {
    pub fn open() -> Result<Self> {
        let (gpu, multiprocessors, has_mps) = backend::shared_cuda_gpu()?;
        let tiles = MAX_TILES.min(1 << (gpu.limits().buffer_words / TILE_WORDS).max(1).ilog2());
        Self::new(gpu, multiprocessors, if has_mps { Sharing::Mps } else { Sharing::TimeSlicing }, tiles)
    }

    /// `tiles` is a power of two.
    pub fn new(gpu: Gpu, multiprocessors: u32, sharing: Sharing, tiles: usize) -> Result<Self> {
        let tiles = if sharing == Sharing::Mps { tiles } else { 1 };
        let data = gpu.buffer(tiles * TILE_WORDS)?;
        let results = gpu.buffer((multiprocessors * IDLE_BLOCKS[LEVELS - 1] * THREADS) as usize)?;
        Ok(Self { gpu, multiprocessors, sharing, tiles, data, results, paces: FxHashMap::default() })
    }

    /// Runs a few launches to their end, and gives their work.
    fn burst(&self, Stress { channel, level }: Stress, rounds: u32) -> Result<f64> {
        let (blocks, tiles) = match channel {
            Channel::BlockScheduler => (IDLE_BLOCKS[level], 1),
            Channel::TimeSlices => (BUSY_BLOCKS[LEVELS - 1], 1),
            Channel::L1 => (BUSY_BLOCKS[level], L1_TILES),
            Channel::L2 => (BUSY_BLOCKS[level], L2_TILES),
            _ => (BUSY_BLOCKS[level], MAX_TILES),
        };
        let (groups, args) = (blocks * self.multiprocessors, [rounds, tiles.min(self.tiles) as u32 - 1]);
        for _ in 0..LAUNCHES_QUEUED {
            self.gpu.launch(&kernel(channel), groups, &args, &[&self.data, &self.results])?;
        }
        self.gpu.wait()?;
        Ok(f64::from(LAUNCHES_QUEUED * blocks) * f64::from(rounds))
    }

    /// Doubles the rounds until a launch is long enough. The first burst loads the kernel, and is not timed.
    fn pace(&mut self, channel: Channel) -> Result<(u32, Duration)> {
        if let Some(&pace) = self.paces.get(&channel) {
            return Ok(pace);
        }
        let (fullest, mut rounds) = (Stress { channel, level: LEVELS - 1 }, 1);
        self.burst(fullest, rounds)?;
        loop {
            let began = Instant::now();
            self.burst(fullest, rounds)?;
            let launch_time = began.elapsed() / LAUNCHES_QUEUED;
            if launch_time >= LAUNCH_TIME || rounds >= MAX_ROUNDS {
                return Ok(*self.paces.entry(channel).or_insert((rounds, launch_time)));
            }
            rounds *= 2;
        }
    }

    fn run_until(&self, stop: &AtomicBool, stress: Stress, (rounds, launch_time): (u32, Duration)) -> Result<Stint> {
        let rests = if stress.channel == Channel::TimeSlices { RESTS[stress.level] } else { 0 };
        let (began, mut work) = (Instant::now(), 0.0);
        loop {
            work += self.burst(stress, rounds)?;
            std::thread::sleep(launch_time * LAUNCHES_QUEUED * rests);
            if stop.load(Ordering::Relaxed) {
                return Ok(Stint { work, elapsed: began.elapsed() });
            }
        }
    }
}

/// Stops the stress even if the workload's caller panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Rig for Stressor {
    fn sharing(&self) -> Sharing {
        self.sharing
    }

    fn rate_alone(&mut self, stress: Stress) -> Result<f64> {
        let ((), stint) = self.beside(stress, || std::thread::sleep(TIME_ALONE))?;
        Ok(stint.work / stint.elapsed.as_secs_f64())
    }

    fn beside<T>(&mut self, stress: Stress, meanwhile: impl FnOnce() -> T) -> Result<(T, Stint)> {
        let (pace, stop) = (self.pace(stress.channel)?, AtomicBool::new(false));
        let this = &*self;
        std::thread::scope(|scope| {
            let stressing = scope.spawn(|| this.run_until(&stop, stress, pace));
            let stopper = StopOnDrop(&stop);
            let outcome = meanwhile();
            drop(stopper);
            Ok((outcome, stressing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
        })
    }
}
