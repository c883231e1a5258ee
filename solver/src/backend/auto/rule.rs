//! The choice itself, which touches no device and no file.

use std::time::Duration;

use super::Timing;
use crate::backend::{Backend, Operation, Work};

/// Opening a GPU and compiling a kernel takes some hundreds of milliseconds.
const WORTH_OPENING: Duration = Duration::from_millis(500);
/// An open GPU still costs a few transfers and launches.
const WORTH_LAUNCHING: Duration = Duration::from_millis(2);
/// An upload, a launch and a download, however little work lies between them.
const MIN_GPU_TIME: Duration = Duration::from_micros(20);
/// Work this many times as long as an opening can afford one, to see whether the device is still the one timed.
const OPENINGS_TO_VERIFY: f64 = 10.0;
/// With fewer items than this, each a warp's work, a large GPU is no faster: it waits for the slowest of them.
const MIN_ITEMS_PER_GPU: u64 = 512;
/// How many times as fast as all cores a GPU is taken to be, until it has been timed.
const UNTIMED_SPEEDUP: f64 = 20.0;
/// In order of preference.
const GPUS: [Backend; 2] = [Backend::Cuda, Backend::Wgpu];

/// What a process knows of a back end's device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence<'a> {
    Unopened,
    /// It is missing, broken, or a software adapter.
    Unusable,
    /// With its name.
    Open(&'a str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The CPU, or a device that is open.
    RunOn(Backend),
    /// Try to open this device, and ask again.
    Open(Backend),
}

/// No timing could send it to a GPU, so none need be read.
pub fn is_tiny(work: &Work) -> bool {
    work.cpu_time < MIN_GPU_TIME
}

/// `timings` are this machine's, oldest first.
pub fn decide<'a>(work: &Work, timings: &[Timing], presence: &dyn Fn(Backend) -> Presence<'a>) -> Verdict {
    by_timings(work, timings, presence).unwrap_or_else(|| by_thresholds(work, presence))
}

/// The most GPUs that `work` gains from, where the first is `device`. A second saves at most half of the time.
pub fn useful_gpus(work: &Work, timings: &[Timing], device: &str, are_open: bool) -> usize {
    let timing = timings.iter().rfind(|timing| Some(timing.kernel) == work.operation && timing.device == device);
    let whole_s = timing.map_or(work.cpu_time.as_secs_f64() / UNTIMED_SPEEDUP, |timing| timing.estimate_s(work));
    let alone_s = work.time_limit.map_or(whole_s, |limit| whole_s.min(limit.as_secs_f64()));
    let cost = if are_open { WORTH_LAUNCHING } else { WORTH_OPENING };
    if alone_s / 2.0 < cost.as_secs_f64() { 1 } else { (work.size / MIN_ITEMS_PER_GPU).max(1) as usize }
}

/// None unless the CPU was timed, and a GPU that may still be there.
fn by_timings<'a>(work: &Work, timings: &[Timing], presence: &dyn Fn(Backend) -> Presence<'a>) -> Option<Verdict> {
    let latest = |backend: Backend, device: Option<&str>| {
        let mut of_kernel = timings.iter().filter(|timing| Some(timing.kernel) == work.operation);
        of_kernel.rfind(|timing| timing.backend == backend && device.is_none_or(|device| timing.device == device))
    };
    let whole_cpu_s = latest(Backend::Cpu, None)?.estimate_s(work);
    // Under a time limit, the contest is over the part of the work that the CPU would finish.
    let cpu_s = work.time_limit.map_or(whole_cpu_s, |limit| whole_cpu_s.min(limit.as_secs_f64()));
    let running_s = |timing: &Timing| (timing.estimate_s(work) * cpu_s / whole_cpu_s).max(MIN_GPU_TIME.as_secs_f64());

    let offer = |backend| match presence(backend) {
        Presence::Unusable => None,
        Presence::Unopened => latest(backend, None).map(|timing| (Verdict::Open(backend), timing.opening_s, timing)),
        Presence::Open(device) => latest(backend, Some(device)).map(|timing| (Verdict::RunOn(backend), 0.0, timing)),
    };
    let offers = GPUS.into_iter().filter_map(offer);
    let totals = offers.map(|(verdict, opening_s, timing)| (verdict, opening_s, opening_s + running_s(timing)));
    let (verdict, opening_s, gpu_s) = totals.min_by(|a, b| a.2.total_cmp(&b.2))?;
    let verifies = matches!(verdict, Verdict::Open(_)) && cpu_s >= OPENINGS_TO_VERIFY * opening_s;
    Some(if gpu_s < cpu_s || verifies { verdict } else { Verdict::RunOn(Backend::Cpu) })
}

fn by_thresholds<'a>(work: &Work, presence: &dyn Fn(Backend) -> Presence<'a>) -> Verdict {
    let cpu_time = work.cpu_time.min(work.time_limit.unwrap_or(Duration::MAX));
    // The CPU codes points about as fast as a bus carries them.
    let may_gain = cpu_time >= WORTH_LAUNCHING && work.operation != Some(Operation::Hilbert);
    let offer = |backend| match presence(backend) {
        Presence::Open(_) => Some(Verdict::RunOn(backend)),
        Presence::Unopened if cpu_time >= WORTH_OPENING => Some(Verdict::Open(backend)),
        _ => None,
    };
    GPUS.into_iter().filter(|_| may_gain).find_map(offer).unwrap_or(Verdict::RunOn(Backend::Cpu))
}
