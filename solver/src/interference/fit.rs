//! Profiles from observed pairs, with margins from the pairs that a fit has not seen.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::descent::{Observation, Sides, WIDTH, descend, lost};
use super::guest::{Guest, MARGIN_BASE_MILLI, Pressure};
use super::{WIDE_MARGIN_MILLI, thousandths};
use crate::InputError;
use crate::model::limits::{MAX_PAIRS, MAX_PROFILES, MAX_SLOWDOWN_MILLI};
use crate::model::{Channel, Load, Profile, Profiles, Sharing, quoted, too_many};

const FOLDS: usize = 5;
/// A margin covers this part of a workload's held-out slowdowns.
const COVERED: f64 = 0.9;
/// Fewer held-out slowdowns than this say too little of a margin.
const MIN_FOR_MARGIN: usize = 10;

/// One workload's slowdown, observed beside another.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Pair {
    /// The workload that was timed.
    pub victim: String,
    /// The one beside it.
    pub aggressor: String,
    /// The victim's time over its time alone.
    pub slowdown: f64,
}

impl Pair {
    /// An observation.
    pub fn new(victim: impl Into<String>, aggressor: impl Into<String>, slowdown: f64) -> Self {
        Self { victim: victim.into(), aggressor: aggressor.into(), slowdown }
    }

    /// Noise can make a job a little faster in company. Twice as fast is a speed mistaken for a slowdown.
    pub(crate) fn validate(&self) -> Result<(), InputError> {
        let most = f64::from(MAX_SLOWDOWN_MILLI / 1000);
        if self.slowdown > 0.5 && self.slowdown <= most {
            return Ok(());
        }
        let (victim, aggressor) = (quoted(&self.victim), quoted(&self.aggressor));
        let cause = format!("the slowdown of {victim} beside {aggressor} is {:.3}", self.slowdown);
        Err(InputError::new("out_of_range", cause, format!("give its time shared over its time alone, up to {most}")))
    }
}

/// The result of [`fit`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fit {
    /// Those known before, with a new profile for every workload of the pairs.
    pub profiles: Profiles,
    /// The mean relative error of the slowdown, with a fifth of the pairs held out at a time. `None` for few pairs.
    pub held_out_error: Option<f64>,
    /// The observed slowdowns that even the cautious estimate falls short of, the worst miss first.
    pub uncovered: Vec<Pair>,
}

/// Fits a profile to each workload of the pairs, which were observed on GPUs shared as `known` says.
///
/// A workload that `known` has starts from that profile, and so ties the channels to the parts of a GPU.
pub fn fit(pairs: &[Pair], known: &Profiles) -> Result<Fit, InputError> {
    known.validate()?;
    let (names, observations) = numbered(pairs)?;
    let channels = known.sharing.channels();
    let starts: Vec<_> = names.iter().map(|&name| start(known.by_name.get(name), channels)).collect();
    let (values, held_out) = rayon::join(
        || descend(&starts, channels.len(), &observations),
        || held_out(&starts, channels.len(), &observations),
    );
    let mut profiles = known.clone();
    profiles.anonymous_channels |=
        known.sharing == Sharing::Mps && starts.iter().all(|start| start[0] == [None; WIDTH]);
    for ((name, [sensitivities, pressures]), margin_milli) in names.iter().zip(values).zip(margins(&names, &held_out)) {
        let load = |at: usize| Load::new(thousandths(pressures[at]), thousandths(sensitivities[at]));
        let profile = profiles.by_name.entry((*name).to_owned()).or_insert_with(|| Profile::new([]));
        profile.loads.extend(channels.iter().enumerate().map(|(at, &channel)| (channel, load(at))));
        profile.margin_milli = margin_milli;
    }
    profiles.validate()?;
    let errors: f64 = held_out.iter().map(|(pair, lost)| ((1.0 + lost) / pair.slowdown - 1.0).abs()).sum();
    let held_out_error = (held_out.len() >= MIN_FOR_MARGIN).then(|| errors / held_out.len() as f64);
    Ok(Fit { held_out_error, uncovered: uncovered(&profiles, &names, &observations), profiles })
}

fn uncovered(profiles: &Profiles, names: &[&str], all: &[Observation]) -> Vec<Pair> {
    let stranger = Guest::stranger(profiles);
    let guests: Vec<Guest> = names.iter().map(|&name| stranger.with_profile(profiles.by_name.get(name))).collect();
    let miss = |pair: &Observation| {
        let beside = Pressure::default().plus(&guests[pair.aggressor], 1);
        1000.0 * pair.slowdown / guests[pair.victim].upper_milli(&beside, profiles.sharing) as f64
    };
    let mut missed: Vec<(f64, &Observation)> =
        all.iter().map(|pair| (miss(pair), pair)).filter(|miss| miss.0 > 1.0).collect();
    missed.sort_by(|a, b| b.0.total_cmp(&a.0));
    missed.into_iter().map(|(_, pair)| Pair::new(names[pair.victim], names[pair.aggressor], pair.slowdown)).collect()
}

/// The names in order, and one observation for each victim and aggressor: the mean of theirs.
fn numbered(pairs: &[Pair]) -> Result<(Vec<&str>, Vec<Observation>), InputError> {
    if pairs.is_empty() {
        return Err(InputError::new("too_little_history", "there are no pairs", "give slowdowns that were observed"));
    }
    if pairs.len() > MAX_PAIRS {
        return Err(too_many("pairs", MAX_PAIRS));
    }
    pairs.iter().try_for_each(Pair::validate)?;
    let names: BTreeSet<&str> = pairs.iter().flat_map(|pair| [pair.victim.as_str(), pair.aggressor.as_str()]).collect();
    let names = Vec::from_iter(names);
    if names.len() > MAX_PROFILES {
        return Err(too_many("workloads", MAX_PROFILES));
    }
    let number = |name: &str| names.partition_point(|&other| other < name);
    let mut seen: BTreeMap<(usize, usize), Vec<f64>> = BTreeMap::new();
    for pair in pairs {
        seen.entry((number(&pair.victim), number(&pair.aggressor))).or_default().push(pair.slowdown);
    }
    let mean = |((victim, aggressor), all): (_, Vec<f64>)| Observation {
        victim,
        aggressor,
        slowdown: all.iter().sum::<f64>() / all.len() as f64,
    };
    Ok((names, seen.into_iter().map(mean).collect()))
}

fn start(profile: Option<&Profile>, channels: &[Channel]) -> Sides<Option<f64>> {
    let side = |milli: fn(&Load) -> u32| {
        std::array::from_fn(|at| Some(f64::from(milli(profile?.loads.get(channels.get(at)?)?)) / 1000.0))
    };
    [side(|load| load.sensitivity_milli), side(|load| load.pressure_milli)]
}

/// Each observation, with the loss predicted by a fit that saw neither it nor its reverse.
fn held_out(starts: &[Sides<Option<f64>>], channels: usize, all: &[Observation]) -> Vec<(Observation, f64)> {
    let couple = |pair: &Observation| (pair.victim.min(pair.aggressor), pair.victim.max(pair.aggressor));
    let mut couples = Vec::from_iter(BTreeSet::from_iter(all.iter().map(couple)));
    fastrand::Rng::with_seed(0).shuffle(&mut couples);
    let folds: BTreeMap<_, usize> = couples.into_iter().zip((0..FOLDS).cycle()).collect();
    let of_fold = |fold: usize| {
        let (tested, fitted): (Vec<Observation>, Vec<Observation>) =
            all.iter().copied().partition(|pair| folds[&couple(pair)] == fold);
        let values = descend(starts, channels, &fitted);
        tested.into_iter().map(move |pair| (pair, lost(&values, &pair)))
    };
    (0..FOLDS).into_par_iter().flat_map_iter(of_fold).collect()
}

/// A workload that was seldom the victim gets the margin of them all; one that never was, a wide one.
fn margins(names: &[&str], held_out: &[(Observation, f64)]) -> Vec<u32> {
    let mut needed = vec![Vec::new(); names.len()];
    for (pair, lost) in held_out {
        needed[pair.victim].push(margin_for(*lost, pair.slowdown));
    }
    let common = covering(needed.concat()).unwrap_or(WIDE_MARGIN_MILLI);
    let margin = |own: Vec<f64>| match own.is_empty() {
        true => common.max(WIDE_MARGIN_MILLI),
        false => covering(own).unwrap_or(common),
    };
    needed.into_iter().map(margin).collect()
}

/// The margin with which the cautious estimate would just have reached an observed slowdown.
pub(super) fn margin_for(expected_loss: f64, slowdown: f64) -> f64 {
    (slowdown - 1.0 - expected_loss) / (expected_loss + MARGIN_BASE_MILLI as f64 / 1000.0)
}

fn covering(mut margins: Vec<f64>) -> Option<u32> {
    if margins.len() < MIN_FOR_MARGIN {
        return None;
    }
    margins.sort_unstable_by(f64::total_cmp);
    let rank = COVERED * (margins.len() - 1) as f64;
    let (below, above) = (margins[rank.floor() as usize], margins[rank.ceil() as usize]);
    Some(thousandths(below + (above - below) * rank.fract()))
}
