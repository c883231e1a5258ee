//! `swarmfit predict run`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use swarmfit_solver::backend::Backend;
use swarmfit_solver::formats::{self, OutputFile, TraceOptions};
use swarmfit_solver::predict::{Prediction, Predictor, RightSize, Submission};

use super::history::{ColumnFlags, read_history};
use crate::commands::flags::format::{Format, FormatFlag};
use crate::commands::printing::{self, labelled};
use crate::failure::{Result, written};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A model from `swarmfit predict train`
    #[arg(long, value_name = "FILE", required_unless_present = "history", conflicts_with = "features")]
    model: Option<PathBuf>,
    /// Finished jobs: those that are newer than the model join it for this run; with no model, one is trained on them
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// The jobs to predict, as CSV, JSON or the output of sacct
    #[arg(long, value_name = "FILE")]
    jobs: PathBuf,
    /// Where to write the predictions; - is standard output
    #[arg(long, value_name = "FILE", default_value = "-")]
    out: PathBuf,
    #[command(flatten)]
    format: FormatFlag,
    /// Also write the jobs as CSV for `swarmfit solve`, with the smaller requests applied to those that wait
    #[arg(long, value_name = "FILE")]
    right_size: Option<PathBuf>,
    /// Where the trees are evaluated: auto, cuda, wgpu or cpu
    #[arg(long, default_value_t)]
    backend: Backend,
    #[command(flatten)]
    columns: ColumnFlags,
}

pub fn run(args: &Args) -> Result {
    let mut taken: Vec<&Path> =
        args.model.iter().chain(&args.history).chain([&args.jobs]).map(PathBuf::as_path).collect();
    let out = OutputFile::new(&args.out, &taken)?;
    taken.push(&args.out);
    let resized = args.right_size.as_deref().map(|path| OutputFile::new(path, &taken)).transpose()?;

    let mut options = args.columns.options();
    let predictor = predictor(args, &mut options)?;
    let jobs = formats::read_submissions(&args.jobs, &options)?;
    terminal::warn(&jobs.warnings);
    let predictions = predictor.predict_batch(&jobs.value)?;
    let outcome = out.write(|writer| match args.format.of(&args.out) {
        Format::Csv => formats::write_predictions_csv(writer, &jobs.value, &predictions),
        Format::Json => formats::write_predictions_json(writer, &jobs.value, &predictions, &jobs.warnings),
    });
    written(&args.out, outcome)?;

    let mut lines = summary(&predictions);
    if let Some((path, file)) = args.right_size.as_ref().zip(resized.as_ref()) {
        let mut jobs = jobs.value;
        lines.push(labelled("right-sized", format!("{} jobs", apply_offers(&mut jobs, &predictions))));
        written(path, file.write(|writer| formats::write_submissions_csv(writer, &jobs)))?;
    }
    printing::summary(resized.iter().chain([&out]), &lines);
    Ok(())
}

/// A model decides which extra columns are read.
fn predictor(args: &Args, options: &mut TraceOptions) -> Result<Predictor> {
    let model = args.model.as_ref().map(formats::read_model).transpose()?;
    if let Some(model) = &model {
        options.attributes = model.attributes().to_vec();
    }
    let history = args.history.as_ref().map(|path| read_history(path, options)).transpose()?.unwrap_or_default();
    let Some(model) = model else {
        return Ok(Predictor::train(&history, &options.attributes)?.with_backend(args.backend));
    };
    let mut predictor = model.with_backend(args.backend);
    let added = predictor.catch_up(&history)?;
    if args.history.is_some() {
        terminal::note(&format!("{added} of {} past jobs are newer than the model, and join it", history.len()));
    }
    Ok(predictor)
}

/// Returns how many jobs changed. One that has started already holds what it asked for.
fn apply_offers(jobs: &mut [Submission], predictions: &[Prediction]) -> usize {
    let mut changed = 0;
    for (Submission { job, elapsed_s, .. }, prediction) in jobs.iter_mut().zip(predictions) {
        if job.running.is_none() && *elapsed_s == 0.0 && prediction.right_size != RightSize::default() {
            prediction.right_size.apply(job);
            changed += 1;
        }
    }
    changed
}

fn summary(predictions: &[Prediction]) -> Vec<String> {
    let mut counts = BTreeMap::new();
    for prediction in predictions {
        *counts.entry(prediction.run_time_s.map(|estimate| estimate.basis)).or_insert(0) += 1;
    }
    let bases: Vec<String> =
        counts.iter().map(|(basis, count)| format!("{count} {}", basis.map_or("none", |basis| basis.name()))).collect();
    vec![labelled("predicted", format!("{} jobs", predictions.len())), labelled("basis", bases.join(", "))]
}
