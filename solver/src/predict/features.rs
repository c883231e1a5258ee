//! Turns a job and the history into a first guess, and the row of numbers from which trees correct it.
//!
//! Trees are poor at copying an input to their output, so levels are given relative to the first guess.
//! The order and meaning of the features are part of the model file's version.

use super::answer::ENOUGH_JOBS;
use super::history::{Group, History, Key, Keys};
use super::summary::Summary;
use super::target::{Target, level};
use super::window::WINDOW;
use super::{Basis, MAX_ATTRIBUTES, Submission};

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

/// The features of one job.
pub(super) struct FeatureRow {
    numbers: [f32; shape(MAX_ATTRIBUTES).0],
    categories: [Option<Key>; shape(MAX_ATTRIBUTES).1],
    attributes: usize,
}

impl FeatureRow {
    pub fn new() -> Self {
        Self { numbers: [f32::NAN; _], categories: [None; _], attributes: 0 }
    }

    pub fn numbers(&self) -> &[f32] {
        &self.numbers[..shape(self.attributes).0]
    }

    pub fn categories(&self) -> &[Option<Key>] {
        &self.categories[..shape(self.attributes).1]
    }
}

/// Fills numbers from the front.
struct Cursor<'a>(&'a mut [f32]);

impl Cursor<'_> {
    #[inline(always)]
    fn put<const COUNT: usize>(&mut self, numbers: [f32; COUNT]) {
        let (filled, rest) = std::mem::take(&mut self.0).split_first_chunk_mut().expect("a row has its shape");
        (*filled, self.0) = (numbers, rest);
    }

    #[inline(always)]
    fn put_relative<const COUNT: usize>(&mut self, mut levels: [f32; COUNT], anchor: f32) {
        levels.iter_mut().for_each(|level| *level -= anchor);
        self.put(levels);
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
    /// NaN with no request.
    request_level: f32,
    cluster: &'a Group,
    /// Of similar jobs, the size, the user, the workload, and the project or, for a job with none, the whole cluster.
    summaries: [Summary<'a>; 5],
}

impl<'a> View<'a> {
    #[inline]
    pub fn new(target: Target, submission: &'a Submission, keys: &'a Keys, history: &'a History) -> Self {
        let (request, cluster) = (target.request(submission), history.group(keys.cluster));
        let groups = [
            history.group(keys.similar),
            history.group(keys.size),
            history.group(keys.user),
            history.group(keys.workload),
            keys.project.map_or(cluster, |key| history.group(key)),
        ];
        let request_level = request.map_or(f32::NAN, level);
        let summaries = Summary::of_each(groups, submission.submit_s);
        Self { submission, keys, history, request, request_level, cluster, summaries }
    }

    /// `None` with neither history nor a request.
    pub fn guess(&self) -> Option<Guess> {
        let enough = |summary: &Summary| summary.group.jobs >= ENOUGH_JOBS;
        let [similar, size, user, workload, wider] = &self.summaries;
        let cluster;
        let (basis, summary) = if enough(user) && similar.group.jobs > 0 {
            (Basis::SimilarJobs, similar)
        } else if enough(user) {
            (Basis::User, if size.group.jobs > 0 { size } else { user })
        } else if enough(workload) {
            (Basis::Workload, workload)
        } else if enough(wider) && self.keys.project.is_some() {
            (Basis::Project, wider)
        } else if self.request.is_some() {
            let mean = self.request_level;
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
            [cluster] = Summary::of_each([self.cluster], self.submission.submit_s);
            (Basis::Cluster, &cluster)
        };
        let [p10, _, p50, _, p90] = summary.quantiles;
        let mut quantiles = [p10, p50, p90];
        // Other jobs had other requests: what carries over is how much of its request each used.
        let scaled = self.request_level + summary.window.over_request_of_last_5;
        if basis != Basis::SimilarJobs && !scaled.is_nan() {
            quantiles = quantiles.map(|quantile| quantile - quantiles[1] + scaled);
        }
        let ceiling = self.cluster.highest.max(self.request_level);
        let (jobs, peak) = (summary.group.jobs, summary.window.quantile(1.0));
        Some(Guess {
            basis,
            jobs,
            request: self.request,
            quantiles,
            mean: level(self.mean()),
            own_mean: summary.window.long_run_mean,
            peak,
            ceiling,
        })
    }

    /// The long-run mean of the narrowest group, steadied by the wider ones.
    fn mean(&self) -> f64 {
        let [similar, size, user, workload, wider] = &self.summaries;
        let narrowing = [wider, workload, user, size, similar];
        let mean = narrowing.iter().fold(self.cluster.mean, |wider, summary| {
            let jobs = f64::from(summary.group.jobs);
            (summary.group.mean * jobs + wider * MEAN_PRIOR_JOBS) / (jobs + MEAN_PRIOR_JOBS)
        });
        mean.max(0.0)
    }

    pub fn write(&self, guess: &Guess, attributes: &[String], row: &mut FeatureRow) {
        let (anchor, numbers) = (guess.quantiles[1], &mut Cursor(&mut row.numbers));
        let [similar, size, user, workload, wider] = &self.summaries;
        self.write_request(guess, numbers);
        for summary in [similar, size, user] {
            write_brief(summary, anchor, numbers);
            self.write_detail(summary, anchor, numbers);
        }
        write_brief(wider, anchor, numbers);
        write_brief(workload, anchor, numbers);
        for (name, &key) in attributes.iter().zip(&self.keys.attributes) {
            let number = self.submission.attribute(name).parse().ok().filter(|number: &f32| number.is_finite());
            numbers.put([number.unwrap_or(f32::NAN), self.history.group(key).median() - anchor]);
        }

        let Submission { job, user, .. } = self.submission;
        let (fixed, named) = row.categories.split_at_mut(FIXED_CATEGORIES);
        let user = (!user.is_empty()).then_some(self.keys.user);
        fixed.copy_from_slice(&[user, self.keys.project, Key::of_list(&job.models)]);
        named.copy_from_slice(&self.keys.attributes);
        row.attributes = attributes.len();
    }

    fn write_request(&self, guess: &Guess, out: &mut Cursor) {
        let Submission { job, submit_s, time_limit_s, .. } = self.submission;
        let anchor = guess.quantiles[1];
        out.put([
            anchor,
            guess.mean - anchor,
            self.request_level - anchor,
            time_limit_s.unwrap_or(f64::NAN) as f32,
            job.cpu_milli as f32,
            job.memory_mib as f32,
            job.gpus.count as f32 * job.gpus.share_milli as f32,
            job.gpus.memory_mib.unwrap_or(0) as f32,
            job.workers as f32,
        ]);
        out.put(submit_s.map_or([f32::NAN; 2], hour_and_weekday));
    }

    fn write_detail(&self, summary: &Summary, anchor: f32, out: &mut Cursor) {
        let window = summary.window;
        let levels = [
            window.last_two[0],
            window.last_two[1],
            summary.nearest_two[1],
            window.median_of_last_5,
            window.quantile(0.1),
            window.quantile(0.5),
            window.quantile(0.9),
            window.long_run_mean,
            summary.since_nearest_s.ln_1p(),
            self.request_level + window.over_request_of_last_12,
        ];
        out.put_relative(levels, anchor);
        out.put([
            summary.group.jobs.min(WINDOW as u32) as f32,
            summary.since_first_end_s,
            summary.since_fifth_nearest_s,
            window.last_state,
            window.failed_share_of_last_8,
            window.timed_out_share_of_last_8,
        ]);
    }
}

fn write_brief(summary: &Summary, anchor: f32, out: &mut Cursor) {
    let [_, low, middle, high, _] = summary.quantiles;
    out.put_relative([summary.nearest_two[0], low, middle, high, summary.window.mean], anchor);
    out.put([summary.window.spread, summary.since_last_end_s]);
}

/// Days count from the clock's zero.
fn hour_and_weekday(time_s: f64) -> [f32; 2] {
    const DAY_S: i64 = 86_400;
    if time_s.is_sign_negative() {
        let day_s = DAY_S as f64;
        return [(time_s.rem_euclid(day_s) / 3_600.0).floor() as f32, (time_s / day_s).floor().rem_euclid(7.0) as f32];
    }
    // The same in integers, whose remainders are far cheaper.
    let time_s = time_s as i64;
    [(time_s % DAY_S / 3_600) as f32, (time_s / DAY_S % 7) as f32]
}
