//! The profiler against a simulated GPU, and its kernels on whatever runs CUDA.

use std::cell::Cell;
use std::time::Duration;

use super::measure::{Measurement, Session};
use super::rig::{LEVELS, Rig, Stint, Stress};
use super::stress::{Stressor, THREADS, TILE_WORDS, kernel};
use crate::backend::{Backend, Gpu, testing};
use crate::model::{Channel, Load, Profile, Sharing};
use crate::{Error, InputError, Result};

const INTENSITIES: [f64; LEVELS] = [0.3, 0.55, 1.0];
const STEADY_S: f64 = 10.0;

/// A GPU on which a workload has these pressures and sensitivities. No time really passes.
struct MockRig<'a> {
    sharing: Sharing,
    loads: &'a [(Channel, f64, f64)],
    /// What the workload spends before its steady part, away from the GPU.
    start_up_s: f64,
    /// Of the workload, by the stress that runs now.
    slowdown: &'a Cell<f64>,
}

impl Rig for MockRig<'_> {
    fn sharing(&self) -> Sharing {
        self.sharing
    }

    fn rate_alone(&mut self, stress: Stress) -> Result<f64> {
        Ok(700.0 * INTENSITIES[stress.level])
    }

    fn beside<T>(&mut self, stress: Stress, meanwhile: impl FnOnce() -> T) -> Result<(T, Stint)> {
        let load = self.loads.iter().find(|load| load.0 == stress.channel);
        let (pressure, sensitivity) = load.map_or((0.0, 0.0), |load| (load.1, load.2));
        self.slowdown.set(1.0 + sensitivity * INTENSITIES[stress.level]);
        let (outcome, steady_s) = (meanwhile(), STEADY_S * self.slowdown.replace(1.0));
        let work = self.rate_alone(stress)? * (self.start_up_s + steady_s / (1.0 + pressure));
        Ok((outcome, Stint { work, elapsed: Duration::from_secs_f64(self.start_up_s + steady_s) }))
    }
}

/// `disturb` multiplies the time of each run, by its number, or fails it. Also gives the number of runs.
fn profiled(
    sharing: Sharing,
    loads: &[(Channel, f64, f64)],
    repeats: u32,
    disturb: impl Fn(u32) -> Result<f64>,
) -> (Result<Measurement>, u32) {
    let (slowdown, mut runs) = (Cell::new(1.0), 0);
    let mut rig = MockRig { sharing, loads, start_up_s: 30.0, slowdown: &slowdown };
    let run = || {
        runs += 1;
        disturb(runs).map(|factor| Duration::from_secs_f64(STEADY_S * slowdown.get() * factor))
    };
    let found = Session { rig: &mut rig, repeats, run }.measure(|_| {});
    (found, runs)
}

#[test]
fn under_mps_each_channel_is_measured_and_a_slow_first_run_or_one_outlier_changes_nothing() {
    let disturb = |run| Ok(if run == 1 || run % 3 == 0 { 4.0 } else { 1.0 });
    let (found, runs) = profiled(Sharing::Mps, &[(Channel::L2, 0.6, 1.5)], 3, disturb);
    let load = |&channel| (channel, if channel == Channel::L2 { Load::new(600, 1500) } else { Load::new(0, 0) });
    assert_eq!(found.unwrap().profile, Profile::new(Sharing::Mps.channels().iter().map(load)));
    assert_eq!(runs, 1 + 3 * (1 + 6 * 3 + 1));
}

#[test]
fn a_cause_that_shows_in_two_trials_is_counted_once() {
    let loads = [(Channel::L2, 0.3, 0.6), (Channel::MemoryBandwidth, 0.4, 0.8)];
    let profile = profiled(Sharing::Mps, &loads, 1, |_| Ok(1.0)).0.unwrap().profile;
    assert_eq!(loads.map(|load| profile.loads[&load.0]), [Load::new(240, 480), Load::new(320, 640)]);
}

#[test]
fn under_time_slicing_only_turns_are_measured_and_drift_widens_the_margin() {
    let loads = [(Channel::TimeSlices, 0.5, 0.7), (Channel::L2, 1.0, 1.0)];
    let (found, runs) = profiled(Sharing::TimeSlicing, &loads, 1, |run| Ok(if run == 6 { 1.25 } else { 1.0 }));
    let expected = Profile { margin_milli: 1000, ..Profile::new([(Channel::TimeSlices, Load::new(500, 700))]) };
    assert_eq!((found.unwrap().profile, runs), (expected, 6));
}

#[test]
fn a_run_that_fails_ends_the_session() {
    let fail = |run| if run == 4 { Err(Error::from(InputError::new("test", "it crashed", ""))) } else { Ok(1.0) };
    let (found, runs) = profiled(Sharing::Mps, &[], 1, fail);
    assert_eq!((found.unwrap_err().to_string().contains("it crashed"), runs), (true, 4));
}

fn cuda_gpus() -> impl Iterator<Item = Gpu> {
    testing::gpus().into_iter().filter(|gpu| gpu.backend() == Backend::Cuda)
}

/// What one thread of `stress.cu` writes.
fn twin(channel: Channel, index: u32, groups: u32, [rounds, tile_mask]: [u32; 2], data: &[u32]) -> u32 {
    let (group, thread, steps) = (index / THREADS, index % THREADS, 0..32 * rounds);
    match channel {
        Channel::BlockScheduler => rounds,
        Channel::WarpScheduler | Channel::TimeSlices => {
            let (mut i, mut j, mut k) = (index, !index, tile_mask);
            for _ in steps {
                i = i.wrapping_add(j);
                j ^= k;
                k ^= i;
            }
            // The floats have settled at twice what is added to them.
            [i, j, k].into_iter().fold(2 + 4 + 6 + 8, u32::wrapping_add)
        }
        Channel::Pipelines => {
            let chain = |start| steps.clone().fold(start, |a: u32, _| a.wrapping_mul(a).wrapping_add(rounds));
            (index..index + 4).map(chain).fold(0, u32::wrapping_add)
        }
        _ => {
            let tiles = (0..rounds).map(|round| ((group + round * (groups | 1)) & tile_mask) as usize);
            let words = tiles.flat_map(|tile| {
                data[tile * TILE_WORDS..][..TILE_WORDS].chunks(4).skip(thread as usize).step_by(THREADS as usize)
            });
            words.flatten().copied().fold(0, u32::wrapping_add)
        }
    }
}

#[test]
fn each_stress_kernel_does_all_its_work() {
    let (groups, args) = (2, [5, 3]);
    let data: Vec<u32> = (0..4 * TILE_WORDS as u32).map(|word| word.wrapping_mul(0x9e37_79b9)).collect();
    for gpu in cuda_gpus() {
        for &channel in Sharing::Mps.channels() {
            let results = gpu.buffer((groups * THREADS) as usize).unwrap();
            gpu.launch(&kernel(channel), groups, &args, &[&gpu.upload(&data).unwrap(), &results]).unwrap();
            let expected: Vec<u32> =
                (0..groups * THREADS).map(|index| twin(channel, index, groups, args, &data)).collect();
            assert_eq!(gpu.read(&results).unwrap(), expected, "{channel:?} on {gpu:?}");
        }
    }
}

#[test]
fn a_stress_runs_for_as_long_as_the_workload_and_then_stops() {
    let pause = Duration::from_millis(20);
    for gpu in cuda_gpus() {
        let mut rig = Stressor::new(gpu, 1, Sharing::Mps, 4).unwrap();
        for channel in [Channel::L2, Channel::MemoryBandwidth, Channel::TimeSlices] {
            let began = std::time::Instant::now();
            let ((), stint) = rig.beside(Stress { channel, level: 0 }, || std::thread::sleep(pause)).unwrap();
            assert!(stint.work > 0.0 && stint.elapsed <= began.elapsed(), "{channel:?}: {stint:?}");
        }
    }
}
