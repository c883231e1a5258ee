//! Writing predictions. Amounts are in the units of a jobs file, to thousandths.

use std::io::{self, Write};

use serde::Serialize;

use crate::base::time::seconds;
use crate::formats::spreadsheet::as_text;
use crate::formats::spreadsheet::write_row;
use crate::predict::{Backtest, Estimate, Prediction, RightSize, Submission};

const FIGURES: [&str; 4] = ["p10", "p50", "p90", "mean"];

/// An estimate in a file's units.
#[derive(Clone, Copy, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Estimate))]
struct Shown {
    p10: f64,
    p50: f64,
    p90: f64,
    mean: f64,
    basis: &'static str,
    jobs: u32,
    boosted: bool,
}

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub(in crate::formats) struct Predictions<'a> {
    predictions: Vec<Answer<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Prediction))]
struct Answer<'a> {
    job: &'a str,
    run_time_s: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remaining_s: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_used: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_used_mib: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_used: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_memory_used_mib: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    right_size: Option<Offer>,
}

/// A smaller request that the job would fit in.
#[derive(Clone, Copy, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = RightSize))]
struct Offer {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_mib: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_memory_mib: Option<u32>,
}

impl Shown {
    fn new(estimate: Estimate, per_unit: f64) -> Self {
        let Estimate { p10, p50, p90, mean, basis, jobs, boosted } = estimate;
        let [p10, p50, p90, mean] = [p10, p50, p90, mean].map(|amount| (amount / per_unit * 1000.0).round() / 1000.0);
        Self { p10, p50, p90, mean, basis: basis.name(), jobs, boosted }
    }
}

impl<'a> Answer<'a> {
    fn new((submission, prediction): (&'a Submission, &Prediction)) -> Self {
        let shown = |estimate: Option<Estimate>, per_unit| estimate.map(|estimate| Shown::new(estimate, per_unit));
        let offer = prediction.right_size;
        Self {
            job: &submission.job.name,
            run_time_s: shown(prediction.run_time_s, 1.0),
            remaining_s: shown(prediction.remaining_s, 1.0),
            cpu_used: shown(prediction.cpu_milli, 1000.0),
            memory_used_mib: shown(prediction.memory_mib, 1.0),
            gpu_used: shown(prediction.gpu_milli, 1000.0),
            gpu_memory_used_mib: shown(prediction.gpu_memory_mib, 1.0),
            right_size: (offer != RightSize::default()).then(|| Offer {
                cpu: offer.cpu_milli.map(units),
                memory_mib: offer.memory_mib,
                gpu_share: offer.gpu_share_milli.map(units),
                gpu_memory_mib: offer.gpu_memory_mib,
            }),
        }
    }

    /// What not every file has: the start and the end of its columns' names, and its value.
    fn extras(&self) -> [(&'static str, &'static str, Option<Shown>); 5] {
        [
            ("remaining", "_s", self.remaining_s),
            ("cpu_used", "", self.cpu_used),
            ("memory_used", "_mib", self.memory_used_mib),
            ("gpu_used", "", self.gpu_used),
            ("gpu_memory_used", "_mib", self.gpu_memory_used_mib),
        ]
    }
}

fn units(milli: u32) -> f64 {
    f64::from(milli) / 1000.0
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn texts(cells: &[String]) -> Vec<&str> {
    cells.iter().map(String::as_str).collect()
}

fn figures(shown: Option<Shown>) -> [String; 4] {
    shown
        .map(|shown| [shown.p10, shown.p50, shown.p90, shown.mean].map(|figure| figure.to_string()))
        .unwrap_or_default()
}

fn write_rows(writer: impl Write, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(writer);
    write_row(&mut csv, header)?;
    for row in rows {
        write_row(&mut csv, &texts(&row))?;
    }
    csv.flush()
}

/// Writes a row for each job. Columns for remaining time, resources and offers appear only if some job has them.
pub fn write_predictions_csv(writer: impl Write, jobs: &[Submission], predictions: &[Prediction]) -> io::Result<()> {
    let answers = || jobs.iter().zip(predictions).map(Answer::new);
    let mut header =
        ["job", "p10_s", "p50_s", "p90_s", "mean_s", "basis", "basis_jobs", "boosted"].map(String::from).to_vec();
    let mut extras = Vec::new();
    for extra in 0..5 {
        if let Some((name, unit, _)) =
            answers().map(|answer| answer.extras()[extra]).find(|(.., shown)| shown.is_some())
        {
            header.extend(FIGURES.map(|figure| format!("{name}_{figure}{unit}")));
            header.extend((name != "remaining").then(|| format!("{name}_basis")));
            extras.push(extra);
        }
    }
    let has_offers = answers().any(|answer| answer.right_size.is_some());
    if has_offers {
        header.extend(["cpu", "memory_mib", "gpu_share", "gpu_memory_mib"].map(|name| format!("right_size_{name}")));
    }
    let row = |answer: Answer| {
        let (run_time, offer) = (answer.run_time_s, answer.right_size);
        let mut row = vec![as_text(answer.job).into_owned()];
        row.extend(figures(run_time));
        row.push(run_time.map_or("none", |shown| shown.basis).into());
        row.extend([cell(run_time.map(|shown| shown.jobs)), cell(run_time.map(|shown| shown.boosted))]);
        for (name, _, shown) in extras.iter().map(|&extra| answer.extras()[extra]) {
            row.extend(figures(shown));
            row.extend((name != "remaining").then(|| cell(shown.map(|shown| shown.basis))));
        }
        if has_offers {
            let cells = |offer: Offer| {
                [cell(offer.cpu), cell(offer.memory_mib), cell(offer.gpu_share), cell(offer.gpu_memory_mib)]
            };
            row.extend(offer.map(cells).unwrap_or_default());
        }
        row
    };
    write_rows(writer, &texts(&header), answers().map(row))
}

/// Writes the document that `POST /v1/predictions` answers with.
pub fn write_predictions_json(
    mut writer: impl Write,
    jobs: &[Submission],
    predictions: &[Prediction],
    warnings: &[String],
) -> io::Result<()> {
    serde_json::to_writer(
        &mut writer,
        &Predictions { predictions: jobs.iter().zip(predictions).map(Answer::new).collect(), warnings },
    )?;
    writeln!(writer)
}

/// Writes a row for each job tested.
pub fn write_backtest_csv(writer: impl Write, backtest: &Backtest) -> io::Result<()> {
    let rows = backtest.tested.iter().map(|tested| {
        let [p10, p50, p90, _] = figures(Some(Shown::new(tested.predicted_s, 1.0)));
        vec![as_text(&tested.job).into_owned(), tested.actual_s.to_string(), p10, p50, p90]
    });
    write_rows(writer, &["job", "actual_s", "p10_s", "p50_s", "p90_s"], rows)
}

/// Writes the jobs as a jobs file that the solver reads.
pub fn write_submissions_csv(writer: impl Write, jobs: &[Submission]) -> io::Result<()> {
    let header = "name,cpu,memory_mib,gpus,gpu_share,gpu_memory_mib,models,selector,workers,node,gpu_indices,user,project,submit,time_limit,\
        team,priority,deadline,preemptible,movable,exclusive,min_workers,gang,require_same,prefer_same,profile,max_slowdown";
    let shares = |job: &Submission| job.job.terms().profile.is_some() || job.job.terms().max_slowdown_milli.is_some();
    let mut header: Vec<&str> = header.split(',').collect();
    header.truncate(header.len() - if jobs.iter().any(shares) { 0 } else { 2 });
    let row = |submission: &Submission| {
        let (job, gpus) = (&submission.job, submission.job.gpus);
        let text = |text: &str| as_text(text).into_owned();
        let (running, terms) = (job.running.as_ref(), job.terms.as_deref());
        let mut cells = vec![
            text(&job.name),
            units(job.cpu_milli).to_string(),
            job.memory_mib.to_string(),
            gpus.count.to_string(),
            cell((gpus.count > 0).then(|| units(gpus.share_milli))),
            cell(gpus.memory_mib),
            text(&job.models.join("|")),
            text(&job.selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("|")),
            job.workers.to_string(),
            cell(running.map(|running| text(&running.node))),
            cell(running.map(|running| running.gpu_indices.iter().map(u32::to_string).collect::<Vec<_>>().join("|"))),
            text(&submission.user),
            text(&submission.project),
            cell(submission.submit_s),
            cell(submission.time_limit_s),
            text(&job.terms().team),
            cell(terms.map(|terms| terms.priority)),
            cell(job.terms().deadline_ms.map(seconds)),
            cell(terms.map(|terms| terms.preemptible)),
            cell(terms.map(|terms| terms.movable)),
            cell(terms.map(|terms| terms.exclusive)),
            cell(job.terms().min_workers),
            cell(job.terms().gang.as_deref().map(text)),
            cell(job.terms().require_same.as_deref().map(text)),
            cell(job.terms().prefer_same.as_deref().map(text)),
            cell(job.terms().profile.as_deref().map(text)),
            cell(job.terms().max_slowdown_milli.map(units)),
        ];
        cells.truncate(header.len());
        cells
    };
    write_rows(writer, &header, jobs.iter().map(row))
}
