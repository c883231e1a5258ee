//! Fits one quantity's estimator. The settings were chosen on validation splits inside the training periods.

use rayon::prelude::*;

use super::PastJob;
use super::bins::Bins;
use super::boost::{Dataset, Fit, Loss, Settings, fit};
use super::calibration::Calibration;
use super::estimator::{Boosted, Context, Estimator, OUTPUTS};
use super::features::{FeatureRow, Features, Guess, shape};
use super::forest::{Forest, Resident};
use super::history::Keys;
use super::target::{Target, level};
use super::timeline::Event;

/// With fewer examples than this, trees would only add noise to the history's own quantiles.
const MIN_EXAMPLES: usize = 500;
/// Only the latest jobs become examples, which bounds memory. Earlier ones still enter the history.
const MAX_EXAMPLES: usize = 250_000;
/// The latest share of the examples, which a trial fit holds out to calibrate p10 and p90.
const HELD_OUT_SHARE: f32 = 0.2;

/// p10, p50, p90 and the mean.
const SETTINGS: [Settings; OUTPUTS] = [
    Settings { loss: Loss::Quantile(0.1), rounds: 80, rate: 0.08, leaves: 12 },
    Settings { loss: Loss::Quantile(0.5), rounds: 250, rate: 0.04, leaves: 31 },
    Settings { loss: Loss::Quantile(0.9), rounds: 80, rate: 0.08, leaves: 12 },
    Settings { loss: Loss::Mean, rounds: 40, rate: 0.08, leaves: 8 },
];

/// Each job as it looked when submitted, and how it turned out.
#[derive(Default)]
struct Examples {
    features: Features,
    guesses: Vec<Guess>,
    levels: Vec<f32>,
}

pub(super) fn train(context: Context, jobs: &[&PastJob], keys: &[Keys], events: &[Event]) -> Estimator {
    let mut estimator = Estimator { overrun: overrun(context.target, jobs), ..Estimator::default() };
    let Examples { features, guesses, levels } = collect_examples(&mut estimator, context, jobs, keys, events);
    if guesses.len() < MIN_EXAMPLES {
        return estimator;
    }
    let bins = Bins::fit(&features, shape(context.attributes.len()));
    let data = Dataset::new(&bins, bins.apply(&features));
    drop(features);

    let fit_output = |output: usize, settings: Settings, rows: usize| {
        let target = |(&actual, guess): (&f32, &Guess)| Fit { actual, predicted: guess.anchor(output) };
        fit(&data, &levels[..rows].iter().zip(&guesses).map(target).collect::<Vec<_>>(), settings)
    };
    let calibrate = || {
        let seen = (guesses.len() as f32 * (1.0 - HELD_OUT_SHARE)) as usize;
        let hasty =
            |settings: Settings| Settings { rounds: settings.rounds / 3, rate: settings.rate * 3.0, ..settings };
        let fit_hastily = |output: usize| fit_output(output, hasty(SETTINGS[output]), seen);
        let sums = Forest::new((0..3).into_par_iter().map(fit_hastily).collect()).predict(&[&data.rows]);
        let outcome = |row: usize| (guesses[row].corrected(&sums[3 * row..][..3]).quantiles, levels[row]);
        Calibration::fit(&(seen..guesses.len()).map(outcome).collect::<Vec<_>>())
    };
    let fit_all =
        || (0..OUTPUTS).into_par_iter().map(|output| fit_output(output, SETTINGS[output], guesses.len())).collect();
    let (outputs, calibration) = rayon::join(fit_all, calibrate);
    Estimator {
        boosted: Some(Boosted { bins, forest: Forest::new(outputs), resident: Resident::default() }),
        calibration,
        ..estimator
    }
}

fn collect_examples(
    estimator: &mut Estimator,
    context: Context,
    jobs: &[&PastJob],
    keys: &[Keys],
    events: &[Event],
) -> Examples {
    let (mut examples, mut row) = (Examples::default(), FeatureRow::new());
    for &event in events {
        match event {
            Event::Ended(job) => estimator.record(context.target, jobs[job], &keys[job]),
            Event::Submitted(job) if job + MAX_EXAMPLES >= jobs.len() => {
                let Some(outcome) = context.target.outcome(jobs[job]) else { continue };
                let guess = estimator.draft(context, &jobs[job].submission, &keys[job], Some(&mut row));
                if let Some(guess) = guess.filter(Guess::needs_trees) {
                    examples.features.numbers.extend_from_slice(row.numbers());
                    examples.features.categories.extend_from_slice(row.categories());
                    examples.guesses.push(guess);
                    examples.levels.push(level(outcome));
                }
            }
            Event::Submitted(_) => {}
        }
    }
    examples
}

/// How far past their requests all but one job in a hundred stayed: a scheduler's grace period, or a large
/// amount where requests are not enforced. With few jobs it is the furthest that any went.
fn overrun(target: Target, jobs: &[&PastJob]) -> Option<f64> {
    let excess = |job: &&PastJob| Some((target.outcome(job)? - target.request(&job.submission)?).max(0.0));
    let mut excesses: Vec<f64> = jobs.iter().filter_map(excess).collect();
    let rank = excesses.len().checked_sub(1 + excesses.len() / 100)?;
    Some(*excesses.select_nth_unstable_by(rank, f64::total_cmp).1)
}
