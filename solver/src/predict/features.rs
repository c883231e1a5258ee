//! Turns a job and the history into a first guess, and the row of numbers from which trees correct it.
//!
//! Trees are poor at copying an input to their output, so levels are given relative to the first guess.
//! The order and meaning of the features are part of the model file's version.

use super::history::{Group, History, Key, Keys, WINDOW};
use super::summary::{Summary, recent_median};
use super::target::{Target, level};
use super::{Basis, MAX_ATTRIBUTES, State, Submission};

/// A group with fewer finished jobs than this is too little history to rest on.
const ENOUGH_JOBS: u32 = 3;
/// A group's mean is pulled towards that of the wider group as if by this many jobs.
const MEAN_PRIOR_JOBS: f64 = 10.0;
/// User, project and GPU models.
const FIXED_CATEGORIES: usize = 3;
/// The numbers of a row that has no attributes, and those that each attribute adds.
const FIXED_NUMBERS: usize = 94;
const NUMBERS_PER_ATTRIBUTE: usize = 2;

const _: () = assert!(shape(MAX_ATTRIBUTES).0 + shape(MAX_ATTRIBUTES).1 <= super::forest::MAX_FEATURES);

/// How many numbers and how many categories a row has.
pub(super) const fn shape(attributes: usize) -> (usize, usize) {
    (FIXED_NUMBERS + NUMBERS_PER_ATTRIBUTE * attributes, FIXED_CATEGORIES + attributes)
}

/// The features of many jobs, one after another. NaN and `None` are missing values.
#[derive(Debug, Default)]
pub(super) struct Features {
    pub numbers: Vec<f32>,
    pub categories: Vec<Option<Key>>,
}

impl Features {
    pub fn push_missing(&mut self, attributes: usize) {
        let (numbers, categories) = shape(attributes);
        self.numbers.extend(std::iter::repeat_n(f32::NAN, numbers));
        self.categories.extend(std::iter::repeat_n(None, categories));
    }

    /// Removes the last row.
    pub fn pop(&mut self, attributes: usize) {
        let (numbers, categories) = shape(attributes);
        self.numbers.truncate(self.numbers.len() - numbers);
        self.categories.truncate(self.categories.len() - categories);
    }
}

/// What the history alone says about a job. Amounts but the request are levels.
#[derive(Debug, Clone, Copy)]
pub(super) struct Guess {
    pub basis: Basis,
    pub jobs: u32,
    pub request: Option<f64>,
    /// p10, p50 and p90.
    pub quantiles: [f32; 3],
    /// The long-run mean, steadied by wider groups. Trees learn how far to trust it.
    pub mean: f32,
    /// The mean of the basis alone, for when there are no trees.
    pub own_mean: f32,
    /// The highest among the basis's latest jobs.
    pub peak: f32,
    /// No quantile is put above this: the request, or the highest that the cluster has seen.
    pub ceiling: f32,
}

/// One job's view of one quantity's history.
pub(super) struct View<'a> {
    submission: &'a Submission,
    keys: &'a Keys,
    history: &'a History,
    request: Option<f64>,
    similar: Summary<'a>,
    size: Summary<'a>,
    user: Summary<'a>,
    workload: Summary<'a>,
    /// The project, or the whole cluster for a job that has none.
    wider: Summary<'a>,
}

impl<'a> View<'a> {
    pub fn new(target: Target, submission: &'a Submission, keys: &'a Keys, history: &'a History) -> Self {
        let summary = |key: Option<Key>| Summary::new(history.group(key), submission.submit_s);
        Self {
            submission,
            keys,
            history,
            request: target.request(submission),
            similar: summary(Some(keys.similar)),
            size: summary(Some(keys.size)),
            user: summary(Some(keys.user)),
            workload: summary(keys.workload),
            wider: summary(keys.project.or(Some(keys.cluster))),
        }
    }

    /// `None` with neither history nor a request.
    pub fn guess(&self) -> Option<Guess> {
        let enough = |summary: &Summary| summary.group.jobs >= ENOUGH_JOBS;
        let cluster;
        let (basis, summary) = if enough(&self.user) && self.similar.group.jobs > 0 {
            (Basis::SimilarJobs, &self.similar)
        } else if enough(&self.user) {
            (Basis::User, if self.size.group.jobs > 0 { &self.size } else { &self.user })
        } else if enough(&self.workload) {
            (Basis::Workload, &self.workload)
        } else if enough(&self.wider) && self.keys.project.is_some() {
            (Basis::Project, &self.wider)
        } else if let Some(request) = self.request {
            let mean = level(request);
            return Some(Guess {
                basis: Basis::Request,
                jobs: 0,
                request: self.request,
                quantiles: [mean; 3],
                mean,
                own_mean: mean,
                peak: mean,
                ceiling: mean,
            });
        } else if self.history.is_empty() {
            return None;
        } else {
            cluster = Summary::new(self.history.group(self.keys.cluster), self.submission.submit_s);
            (Basis::Cluster, &cluster)
        };
        let mut quantiles = [0.1, 0.5, 0.9].map(|share| summary.weighted_quantile(share));
        // Other jobs had other requests: what carries over is how much of its request each used.
        let scaled = self.request_level() + summary.over_request(5);
        if basis != Basis::SimilarJobs && !scaled.is_nan() {
            quantiles = quantiles.map(|quantile| quantile - quantiles[1] + scaled);
        }
        let ceiling = self.history.group(self.keys.cluster).highest.max(self.request_level());
        let (jobs, peak) = (summary.group.jobs, summary.quantile(1.0));
        Some(Guess {
            basis,
            jobs,
            request: self.request,
            quantiles,
            mean: level(self.mean()),
            own_mean: level(summary.group.mean),
            peak,
            ceiling,
        })
    }

    fn request_level(&self) -> f32 {
        self.request.map_or(f32::NAN, level)
    }

    /// The long-run mean of the narrowest group, steadied by the wider ones.
    fn mean(&self) -> f64 {
        let narrowing = [&self.wider, &self.workload, &self.user, &self.size, &self.similar];
        let mean = narrowing.iter().fold(self.history.group(self.keys.cluster).mean, |wider, summary| {
            let jobs = f64::from(summary.group.jobs);
            (summary.group.mean * jobs + wider * MEAN_PRIOR_JOBS) / (jobs + MEAN_PRIOR_JOBS)
        });
        mean.max(0.0)
    }

    pub fn write(&self, guess: &Guess, attributes: &[String], out: &mut Features) {
        let anchor = guess.quantiles[1];
        self.write_request(guess, &mut out.numbers);
        for summary in [&self.similar, &self.size, &self.user] {
            write_brief(summary, anchor, &mut out.numbers);
            self.write_detail(summary, anchor, &mut out.numbers);
        }
        write_brief(&self.wider, anchor, &mut out.numbers);
        write_brief(&self.workload, anchor, &mut out.numbers);

        let Submission { job, user, .. } = self.submission;
        let models = (!job.models.is_empty()).then(|| Key::of(&job.models.join("|")));
        out.categories.extend([(!user.is_empty()).then_some(self.keys.user), self.keys.project, models]);
        for (name, &key) in attributes.iter().zip(&self.keys.attributes) {
            let number = self.submission.attribute(name).parse().ok().filter(|number: &f32| number.is_finite());
            out.numbers.extend([number.unwrap_or(f32::NAN), recent_median(self.history.group(key), WINDOW) - anchor]);
            out.categories.push(key);
        }
    }

    fn write_request(&self, guess: &Guess, out: &mut Vec<f32>) {
        const DAY_S: f64 = 86_400.0;
        let Submission { job, submit_s, time_limit_s, .. } = self.submission;
        let anchor = guess.quantiles[1];
        let submit_s = submit_s.unwrap_or(f64::NAN);
        out.extend([
            anchor,
            guess.mean - anchor,
            self.request_level() - anchor,
            time_limit_s.unwrap_or(f64::NAN) as f32,
            job.cpu_milli as f32,
            job.memory_mib as f32,
            job.gpus.count as f32 * job.gpus.share_milli as f32,
            job.gpus.memory_mib.unwrap_or(0) as f32,
            job.workers as f32,
            (submit_s.rem_euclid(DAY_S) / 3_600.0).floor() as f32,
            (submit_s / DAY_S).floor().rem_euclid(7.0) as f32,
        ]);
    }

    fn write_detail(&self, summary: &Summary, anchor: f32, out: &mut Vec<f32>) {
        let Group { jobs, mean, .. } = *summary.group;
        let levels = [
            summary.ended(0),
            summary.ended(1),
            summary.nearest(1),
            recent_median(summary.group, 5),
            summary.quantile(0.1),
            summary.quantile(0.5),
            summary.quantile(0.9),
            if jobs > 0 { level(mean) } else { f32::NAN },
            summary.since_submit_s(0).ln_1p(),
            self.request_level() + summary.over_request(12),
        ];
        out.extend(levels.map(|level| level - anchor));
        out.extend([
            jobs.min(WINDOW as u32) as f32,
            summary.since_end_s(WINDOW - 1),
            summary.since_submit_s(4),
            summary.last_state(),
            summary.share_in(State::Failed, 8),
            summary.share_in(State::TimedOut, 8),
        ]);
    }
}

fn write_brief(summary: &Summary, anchor: f32, out: &mut Vec<f32>) {
    let (mean, spread) = summary.mean_and_spread();
    let [low, middle, high] = [0.25, 0.5, 0.75].map(|share| summary.weighted_quantile(share));
    out.extend([summary.nearest(0), low, middle, high, mean].map(|level| level - anchor));
    out.extend([spread, summary.since_end_s(0)]);
}
