//! Times a workload beside a stress kernel for each channel, and makes its profile.

use std::time::Duration;

use super::fit::margin_for;
use super::rig::{LEVELS, Rig, Stress};
use super::stress::Stressor;
use super::thousandths;
use crate::model::{Channel, Load, Profile, Sharing};
use crate::{Error, InputError, Result};

const MAX_REPEATS: u32 = 100;

/// A workload beside one stress kernel at one intensity. Each slowdown is the median of the repeats.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// What the kernel loads.
    pub channel: Channel,
    /// Its throughput alone, as a part of that at its highest intensity.
    pub intensity: f64,
    /// The workload's.
    pub slowdown: f64,
    /// The kernel's.
    pub stress_slowdown: f64,
}

/// The result of [`measure`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Measurement {
    /// How the GPU was found to be shared. The profile has the channels of that way.
    pub sharing: Sharing,
    /// The workload's profile.
    pub profile: Profile,
    /// Its time alone, before the trials and after them.
    pub alone: [Duration; 2],
}

/// Profiles a workload on the first CUDA device.
///
/// `run` runs it once, in another process, and gives its time. `accept` may refuse the way in which the GPU is shared
/// before anything is run. `report` is told of each trial as it ends.
pub fn measure<E: From<Error>>(
    repeats: u32,
    accept: impl FnOnce(Sharing) -> Result<(), E>,
    run: impl FnMut() -> Result<Duration, E>,
    report: impl FnMut(&Trial),
) -> Result<Measurement, E> {
    if !(1..=MAX_REPEATS).contains(&repeats) {
        let remedy = format!("give a number from 1 to {MAX_REPEATS}");
        return Err(Error::from(InputError::new("invalid_option", format!("repeats is {repeats}"), remedy)).into());
    }
    let mut rig = Stressor::open()?;
    accept(rig.sharing())?;
    Session { rig: &mut rig, repeats, run }.measure(report)
}

pub(super) struct Session<'a, R, F> {
    pub rig: &'a mut R,
    pub repeats: u32,
    pub run: F,
}

impl<R: Rig, E: From<Error>, F: FnMut() -> Result<Duration, E>> Session<'_, R, F> {
    pub fn measure(&mut self, mut report: impl FnMut(&Trial)) -> Result<Measurement, E> {
        // The first run fills the caches of the disk and of the driver.
        (self.run)()?;
        let (sharing, before_s, mut trials) = (self.rig.sharing(), self.alone_s()?, Vec::new());
        for &channel in sharing.channels() {
            let rates = (0..LEVELS).map(|level| self.rig.rate_alone(Stress { channel, level }));
            let rates = rates.collect::<Result<Vec<f64>>>()?;
            for (level, &rate) in rates.iter().enumerate() {
                let (time_s, stress_slowdown) = self.beside(Stress { channel, level }, rate)?;
                let intensity = (rate / rates[LEVELS - 1]).min(1.0);
                trials.push(Trial { channel, intensity, slowdown: time_s / before_s, stress_slowdown });
                report(&trials[trials.len() - 1]);
            }
        }
        let after_s = self.alone_s()?;
        let profile = profile(&trials, (after_s / before_s).max(before_s / after_s));
        Ok(Measurement { sharing, profile, alone: [before_s, after_s].map(Duration::from_secs_f64) })
    }

    fn alone_s(&mut self) -> Result<f64, E> {
        (0..self.repeats).map(|_| (self.run)().map(seconds)).collect::<Result<_, E>>().map(median)
    }

    /// The workload's time, and the stress kernel's slowdown.
    fn beside(&mut self, stress: Stress, rate_alone: f64) -> Result<(f64, f64), E> {
        let (mut times_s, mut stress_slowdowns) = (Vec::new(), Vec::new());
        for _ in 0..self.repeats {
            let (time, stint) = self.rig.beside(stress, &mut self.run)?;
            let time_s = seconds(time?);
            // A workload that times only its steady part has done the kernel all its harm in that part.
            let span_s = time_s.min(seconds(stint.elapsed));
            let lost_s = seconds(stint.elapsed) - stint.work / rate_alone;
            times_s.push(time_s);
            stress_slowdowns.push(span_s / (span_s - lost_s).max(span_s / 100.0));
        }
        Ok((median(times_s), median(stress_slowdowns)))
    }
}

/// Never zero, since times divide.
fn seconds(time: Duration) -> f64 {
    time.as_secs_f64().clamp(1e-6, 1e12)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// A sensitivity is the slope of the time lost by the intensity, and a pressure is what the fullest kernel lost.
/// The margin covers every trial's distance from that slope, and the drift of the time alone.
fn profile(trials: &[Trial], drift: f64) -> Profile {
    let (mut sensitivities, mut pressures, mut margin) = (Vec::new(), Vec::new(), margin_for(0.0, drift));
    for own in trials.chunks(LEVELS) {
        let sum = |term: fn(&Trial) -> f64| own.iter().map(term).sum::<f64>();
        let slope = sum(|trial| trial.intensity * (trial.slowdown - 1.0)) / sum(|trial| trial.intensity.powi(2));
        let slope = slope.max(0.0);
        margin = own.iter().map(|trial| margin_for(slope * trial.intensity, trial.slowdown)).fold(margin, f64::max);
        sensitivities.push(slope);
        pressures.push((own[LEVELS - 1].stress_slowdown - 1.0).max(0.0));
    }
    let loads = counted_once(&pressures).zip(counted_once(&sensitivities)).map(|(own, felt)| Load::new(own, felt));
    let mut profile = Profile::new(trials.iter().step_by(LEVELS).map(|trial| trial.channel).zip(loads));
    profile.margin_milli = profile.margin_milli.max(thousandths(margin));
    profile
}

/// No kernel loads one channel alone: whatever reads memory passes through L2. So one cause shows in several trials,
/// and the values are scaled until they combine to the largest of them.
fn counted_once(values: &[f64]) -> impl Iterator<Item = u32> {
    let combined = values.iter().map(|value| value * value).sum::<f64>().sqrt();
    let scale = values.iter().copied().fold(0.0, f64::max) / combined.max(f64::MIN_POSITIVE);
    values.iter().map(move |value| thousandths(value * scale))
}
