//! Times work that can be repeated.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::Spread;
use crate::Result;

const MIN_SAMPLES: usize = 3;
/// The sampling time is spread over about this many, so that a sample of short runs is far above the clock's grain.
const AIMED_SAMPLES: u32 = 25;
/// The part of the sampling time that is spent first, and not counted.
const WARM_UP_SHARE: f64 = 0.2;
/// No time is zero, so that any can divide.
const TICK: Duration = Duration::from_nanos(1);

#[derive(Debug, Clone, Copy)]
pub(super) struct Sampler {
    pub sampling_time: Duration,
    /// One sample that takes longer is the last.
    pub run_limit: Duration,
}

impl Sampler {
    /// `first_run` is what a run just before took. A long one is warm-up enough.
    pub fn time<T>(self, first_run: Duration, mut work: impl FnMut() -> Result<T>) -> Result<Spread> {
        let [samples_s] = self.sample_in_turn(first_run, [&mut work])?;
        Ok(Spread::of(samples_s))
    }

    /// The time of `work`, and its median ratio to `rival`. They take turns, so that a change in load hits both.
    pub fn compare<T>(
        self,
        first_run: Duration,
        mut work: impl FnMut() -> Result<T>,
        mut rival: impl FnMut() -> Result<T>,
    ) -> Result<(Spread, f64)> {
        let [own_s, rival_s] = self.sample_in_turn(first_run, [&mut work, &mut rival])?;
        let ratios = own_s.iter().zip(rival_s).map(|(own_s, rival_s)| own_s / rival_s).collect();
        Ok((Spread::of(own_s), quartiles(ratios)[1]))
    }

    /// For each work, the seconds of one run in each sample.
    fn sample_in_turn<T, const N: usize>(
        self,
        first_run: Duration,
        mut works: [&mut dyn FnMut() -> Result<T>; N],
    ) -> Result<[Vec<f64>; N]> {
        let (mut warmed, mut fastest) = (first_run, first_run);
        while warmed < self.sampling_time.mul_f64(WARM_UP_SHARE) {
            for work in &mut works {
                let took = repeat(1, work)?;
                (warmed, fastest) = (warmed + took, fastest.min(took));
            }
        }
        let (mut spent, mut samples_s) = (Duration::ZERO, [const { Vec::new() }; N]);
        let mut is_too_slow = false;
        while !is_too_slow && (samples_s[0].len() < MIN_SAMPLES || spent < self.sampling_time * N as u32) {
            let runs = ((self.sampling_time / AIMED_SAMPLES).div_duration_f64(fastest.max(TICK)) as u32).max(1);
            for (work, samples_s) in works.iter_mut().zip(&mut samples_s) {
                let took = repeat(runs, work)?;
                samples_s.push(took.as_secs_f64() / f64::from(runs));
                (spent, fastest) = (spent + took, fastest.min(took / runs));
                is_too_slow |= took / runs > self.run_limit;
            }
        }
        Ok(samples_s)
    }
}

fn repeat<T>(runs: u32, mut work: impl FnMut() -> Result<T>) -> Result<Duration> {
    let ((), took) = timed(|| (0..runs).try_for_each(|_| work().map(|output| drop(black_box(output)))))?;
    Ok(took.max(TICK))
}

/// There must be a value.
fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [0.25, 0.5, 0.75].map(|share| {
        let rank = share * (values.len() - 1) as f64;
        let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    })
}

impl Spread {
    pub(super) fn of(samples_s: Vec<f64>) -> Self {
        let (samples, [lower_quartile_s, median_s, upper_quartile_s]) = (samples_s.len(), quartiles(samples_s));
        Self { median_s, lower_quartile_s, upper_quartile_s, samples }
    }
}

/// What `work` gives, and what it took.
pub(super) fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let began = Instant::now();
    Ok((work()?, began.elapsed()))
}
