//! `swarmfit predict backtest`.

use std::path::{Path, PathBuf};

use swarmfit_solver::InputError;
use swarmfit_solver::backend::Backend;
use swarmfit_solver::formats::{self, OutputFile};
use swarmfit_solver::predict::{Backtest, Score};

use super::chart;
use super::history::{ColumnFlags, read_history};
use crate::commands::printing;
use crate::failure::{Result, written};

#[derive(clap::Args)]
pub struct Args {
    /// Finished jobs, as CSV, JSON or the output of sacct
    #[arg(long, value_name = "FILE")]
    history: PathBuf,
    /// Where to write each tested job's actual and predicted times, as CSV; - is standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Draw predicted against actual run times
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Where the trees are evaluated: auto, cuda, wgpu or cpu
    #[arg(long, default_value_t)]
    backend: Backend,
    #[command(flatten)]
    columns: ColumnFlags,
}

pub fn run(args: &Args) -> Result {
    if args.plot.as_deref().and_then(Path::extension).is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
        return Err(InputError::new("invalid_option", "the plot is drawn only as SVG", "end its name in .svg").into());
    }
    let out = args.out.as_deref().map(|path| OutputFile::new(path, &[&args.history])).transpose()?;
    let taken: Vec<&Path> = args.out.iter().chain([&args.history]).map(PathBuf::as_path).collect();
    let plot = args.plot.as_deref().map(|path| OutputFile::new(path, &taken)).transpose()?;

    let options = args.columns.options();
    let backtest = Backtest::run(&read_history(&args.history, &options)?, &options.attributes, args.backend)?;
    if let Some((path, file)) = args.out.as_ref().zip(out.as_ref()) {
        written(path, file.write(|writer| formats::write_backtest_csv(writer, &backtest)))?;
    }
    if let Some((path, file)) = args.plot.as_ref().zip(plot.as_ref()) {
        written(path, file.write(|writer| writer.write_all(chart::svg(&backtest)?.as_bytes())))?;
    }
    printing::summary(out.iter().chain(&plot), &summary(&backtest));
    Ok(())
}

fn summary(backtest: &Backtest) -> Vec<String> {
    let row = |&Score { method, jobs, log_error, within_2x, within_20_percent, .. }: &Score| {
        format!("{method:<38}{log_error:>7.3}{:>10.1}%{:>11.1}%{jobs:>9}", 100.0 * within_2x, 100.0 * within_20_percent)
    };
    let [p10, p50, p90] = backtest.coverage().map(|share| 100.0 * share);
    let mut lines = vec![
        format!("trained on {} jobs, tested on the last {}", backtest.trained_jobs, backtest.tested.len()),
        String::new(),
        format!("{:<38}{:>7}{:>11}{:>12}{:>9}", "method", "error", "within 2x", "within 20%", "jobs"),
    ];
    lines.extend(backtest.baselines.iter().chain([&backtest.score]).map(row));
    lines.extend([
        String::new(),
        "error is the mean absolute error of ln(1 + seconds)".into(),
        format!("ended by their p10: {p10:.1}%, p50: {p50:.1}%, p90: {p90:.1}%"),
    ]);
    lines
}
