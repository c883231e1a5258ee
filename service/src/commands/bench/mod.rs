//! `swarmfit bench`.

mod cells;
mod page;
#[cfg(test)]
mod tests;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use swarmfit_solver::backend::Backend;
use swarmfit_solver::bench::{self, Operation, Plan, Report};
use swarmfit_solver::formats::{self, OutputFile};

use super::printing::{self, names};
use crate::failure::{Result, written};
use crate::progress::StageLine;
use crate::terminal;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(help = format!("The kernels to time: {} [default: all]", names(Operation::ALL)))]
    kernels: Option<Vec<Operation>>,
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(help = format!("The back ends to time beside the CPU: {} [default: all present]", names(Backend::ALL)))]
    backends: Option<Vec<Backend>>,
    /// Small inputs and few samples, to see that everything works. It stores no timings
    #[arg(long)]
    quick: bool,
    /// A back end skips the sizes at which one run would take longer than this
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = formats::parse_duration)]
    run_limit: Duration,
    /// Print JSON in place of the tables
    #[arg(long)]
    json: bool,
    /// Also write a page with plots; - is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Do not store the timings by which auto chooses a back end
    #[arg(long)]
    no_save: bool,
}

pub fn run(args: &Args) -> Result {
    let page = args.html.as_deref().map(|path| OutputFile::new(path, &[])).transpose()?;
    printing::require_one_output(&page, args.json, "--html and --json")?;
    let report = measure(args)?;
    if args.json {
        printing::json(serde_json::json!(report))?;
    } else {
        printing::summary(&page, &text::lines(&report));
    }
    if !(args.quick || args.no_save) {
        match bench::save(&report) {
            Ok(path) => terminal::note(&format!("the timings for auto are in {}", path.display())),
            Err(why) => terminal::warn(&[format!("the timings for auto were not stored: {why}")]),
        }
    }
    args.html.as_ref().zip(page).map_or(Ok(()), |(path, file)| {
        written(path, file.write(|writer| writer.write_all(page::page(&report).as_bytes())))
    })
}

fn measure(args: &Args) -> Result<Report> {
    let plan = Plan {
        kernels: args.kernels.clone().unwrap_or_else(|| Operation::ALL.to_vec()),
        backends: args.backends.clone(),
        quick: args.quick,
        run_limit: args.run_limit,
    };
    let stage = StageLine::new();
    Ok(bench::run(&plan, &|what| stage.show(what))?)
}
