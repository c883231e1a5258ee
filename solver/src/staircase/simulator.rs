//! Runs kernels together, block by block. A block takes its recorded time, whatever runs beside it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::kernel::{Kernel, MAX_BLOCKS};
use super::occupancy::{Amounts, within};
use super::policy::{self, BlockPolicy, Claim, View};
use crate::InputError;
use crate::model::too_many;

const MAX_LAUNCHES: u32 = 10;
/// An hour.
const MAX_ARRIVAL_NS: u64 = 3_600_000_000_000;

/// One launch of a kernel.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// The kernel.
    pub kernel: &'a Kernel,
    /// Its grid is this many times as large. The blocks take the recorded times over and over.
    pub length: u32,
    /// When it is launched.
    pub arrival_ns: u64,
}

impl<'a> Launch<'a> {
    /// The kernel at this length, launched at this time.
    pub fn new(kernel: &'a Kernel, length: u32, arrival_ns: u64) -> Self {
        Self { kernel, length, arrival_ns }
    }

    pub(super) fn blocks(&self) -> u64 {
        u64::from(self.kernel.blocks) * u64::from(self.length)
    }

    fn block_ns(&self, block: u32) -> u64 {
        self.kernel.times[block as usize % self.kernel.times.len()].time_ns().max(1)
    }

    pub(super) fn alone_ns(self) -> u64 {
        Run::new(&[Self { arrival_ns: 0, ..self }], BlockPolicy::Fifo, None).finish(&mut |_| ())[0]
    }
}

/// When one block ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The position of its launch.
    pub launch: usize,
    /// Its multiprocessor.
    pub sm: usize,
    /// When it started.
    pub start_ns: u64,
    /// When it ended.
    pub end_ns: u64,
}

/// How well kernels shared a GPU. A slowdown is the time from launch to end, over the time alone.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Figures {
    /// System throughput: the sum of 1 / slowdown. Higher is better.
    pub stp: f64,
    /// Average normalised turnaround time: the mean slowdown. Lower is better.
    pub antt: f64,
    /// The least slowdown over the greatest. 1 is fair.
    pub fairness: f64,
}

/// What a policy made of some launches.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Schedule {
    /// When each ended.
    pub ends_ns: Vec<u64>,
    /// Each one's slowdown.
    pub slowdowns: Vec<f64>,
    /// The figures.
    pub figures: Figures,
}

/// Runs the launches on one GPU, and tells `on_block` of each block as it starts.
pub fn simulate(
    launches: &[Launch],
    policy: BlockPolicy,
    on_block: &mut dyn FnMut(Span),
) -> Result<Schedule, InputError> {
    validate(launches)?;
    let alone_ns: Vec<u64> = launches.iter().map(|launch| launch.alone_ns()).collect();
    Ok(schedule(launches, &alone_ns, policy, on_block))
}

pub(super) fn validate(launches: &[Launch]) -> Result<(), InputError> {
    within("launches", launches.len().try_into().unwrap_or(u32::MAX), 1, MAX_LAUNCHES)?;
    for launch in launches {
        launch.kernel.require_times()?;
        within("repeats of a kernel's grid", launch.length, 1, MAX_BLOCKS)?;
        if launch.arrival_ns > MAX_ARRIVAL_NS {
            return Err(InputError::new("out_of_range", "a launch comes after more than an hour", "launch it sooner"));
        }
        if launch.kernel.gpu != launches[0].kernel.gpu {
            return Err(InputError::new("conflicting_fields", "the kernels ran on different GPUs", "use one GPU's"));
        }
    }
    if launches.iter().map(Launch::blocks).sum::<u64>() > MAX_BLOCKS.into() {
        return Err(too_many("blocks to simulate together", MAX_BLOCKS as usize));
    }
    Ok(())
}

pub(super) fn schedule(
    launches: &[Launch],
    alone_ns: &[u64],
    policy: BlockPolicy,
    on_block: &mut dyn FnMut(Span),
) -> Schedule {
    let ends_ns = Run::new(launches, policy, (policy == BlockPolicy::Sjf).then_some(alone_ns)).finish(on_block);
    let slowdown = |at: usize| (ends_ns[at] - launches[at].arrival_ns) as f64 / alone_ns[at] as f64;
    let slowdowns: Vec<f64> = (0..launches.len()).map(slowdown).collect();
    let each = || slowdowns.iter().copied();
    let figures = Figures {
        stp: each().map(f64::recip).sum(),
        antt: each().sum::<f64>() / launches.len() as f64,
        fairness: each().fold(f64::INFINITY, f64::min) / each().fold(0.0, f64::max),
    };
    Schedule { ends_ns, slowdowns, figures }
}

#[derive(Clone)]
struct Sm {
    free: Amounts,
    /// For each launch.
    blocks: Vec<u32>,
}

struct Run<'a> {
    launches: &'a [Launch<'a>],
    policy: BlockPolicy,
    views: Vec<View>,
    by_arrival: Vec<usize>,
    capacity: Amounts,
    sms: Vec<Sm>,
    /// Each running block's end, multiprocessor, launch and time.
    running: BinaryHeap<Reverse<(u64, u16, u8, u64)>>,
    claims: Vec<Claim>,
    now_ns: u64,
}

impl<'a> Run<'a> {
    fn new(launches: &'a [Launch<'a>], policy: BlockPolicy, true_ns: Option<&[u64]>) -> Self {
        let gpu = launches[0].kernel.gpu;
        let view = |(at, launch): (usize, &Launch)| View {
            arrival_ns: launch.arrival_ns,
            blocks: launch.blocks() as u32,
            started: 0,
            ended: 0,
            footprint: gpu.footprint(launch.kernel.shape),
            blocks_per_sm: launch.kernel.occupancy.blocks_per_sm,
            resident_blocks: launch.kernel.occupancy.resident_blocks,
            pace: crate::base::pace::Pace::default(),
            resamples: false,
            true_rank: true_ns.map(|times_ns| times_ns.iter().filter(|&&time_ns| time_ns < times_ns[at]).count()),
        };
        let mut by_arrival: Vec<usize> = (0..launches.len()).collect();
        by_arrival.sort_by_key(|&at| launches[at].arrival_ns);
        Self {
            launches,
            policy,
            views: launches.iter().enumerate().map(view).collect(),
            by_arrival,
            capacity: gpu.capacity(),
            sms: vec![Sm { free: gpu.capacity(), blocks: vec![0; launches.len()] }; gpu.sms() as usize],
            running: BinaryHeap::new(),
            claims: Vec::new(),
            now_ns: 0,
        }
    }

    /// When each launch ended.
    fn finish(mut self, on_block: &mut dyn FnMut(Span)) -> Vec<u64> {
        let mut ends_ns = vec![0; self.launches.len()];
        let mut arrivals_ns: Vec<u64> = self.by_arrival.iter().rev().map(|&at| self.views[at].arrival_ns).collect();
        loop {
            let next_end_ns = self.running.peek().map_or(u64::MAX, |block| block.0.0);
            if let Some(arrival_ns) = arrivals_ns.pop_if(|arrival_ns| *arrival_ns <= next_end_ns) {
                self.now_ns = arrival_ns;
                self.neighbours_changed(on_block);
                continue;
            }
            let Some(Reverse((end_ns, sm, launch, time_ns))) = self.running.pop() else { return ends_ns };
            let (sm, launch) = (usize::from(sm), usize::from(launch));
            (self.now_ns, ends_ns[launch]) = (end_ns, end_ns);
            let view = &mut self.views[launch];
            view.block_ended(time_ns);
            self.sms[sm].blocks[launch] -= 1;
            self.sms[sm].free.iter_mut().zip(view.footprint).for_each(|(free, taken)| *free += taken);
            if view.ended == view.blocks {
                self.neighbours_changed(on_block);
            }
            while self.start_one(sm, on_block) {}
        }
    }

    /// Deals blocks to the multiprocessors in turn, until none takes more.
    fn neighbours_changed(&mut self, on_block: &mut dyn FnMut(Span)) {
        self.views.iter_mut().for_each(|view| view.resamples = true);
        while (0..self.sms.len()).filter(|&sm| self.start_one(sm, on_block)).count() > 0 {}
    }

    fn start_one(&mut self, sm: usize, on_block: &mut dyn FnMut(Span)) -> bool {
        let Some(launch) = self.choose(sm) else { return false };
        let view = &mut self.views[launch];
        let time_ns = self.launches[launch].block_ns(view.started);
        view.started += 1;
        self.sms[sm].blocks[launch] += 1;
        self.sms[sm].free.iter_mut().zip(view.footprint).for_each(|(free, taken)| *free -= taken);
        self.running.push(Reverse((self.now_ns + time_ns, sm as u16, launch as u8, time_ns)));
        on_block(Span { launch, sm, start_ns: self.now_ns, end_ns: self.now_ns + time_ns });
        true
    }

    fn choose(&mut self, sm: usize) -> Option<usize> {
        let (views, now_ns) = (&self.views, self.now_ns);
        let waiting = self.by_arrival.iter().filter(|&&at| views[at].arrival_ns <= now_ns);
        let waiting = waiting.filter(|&&at| views[at].started < views[at].blocks);
        self.claims.clear();
        self.claims.extend(waiting.map(|&kernel| Claim { kernel, most_blocks: views[kernel].blocks_per_sm }));
        policy::claims(self.policy, views, self.capacity, (sm, now_ns), &mut self.claims);
        let Sm { free, blocks } = &self.sms[sm];
        let launch = self.claims.iter().find(|claim| blocks[claim.kernel] < claim.most_blocks)?.kernel;
        let fits = views[launch].footprint.iter().zip(free).all(|(taken, free)| taken <= free);
        (fits && !self.oracle_waits(launch)).then_some(launch)
    }

    /// The oracle starts no block if a shorter kernel will come in the first half of its time.
    fn oracle_waits(&self, launch: usize) -> bool {
        let view = &self.views[launch];
        let comes_soon = |other: &View| {
            other.arrival_ns > self.now_ns
                && other.arrival_ns - self.now_ns < self.launches[launch].block_ns(view.started) / 2
        };
        self.views.iter().any(|other| other.true_rank < view.true_rank && comes_soon(other))
    }
}
