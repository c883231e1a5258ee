//! `swarmfit query`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use swarmfit_solver::backend::Backend;
use swarmfit_solver::formats::{self, Consumer, OutputFile};
use swarmfit_solver::query::{self, Answer, Answers, MAX_K, Mode, Options};

use super::flags::format::{Format, FormatFlag};
use super::flags::problem_files::ProblemFiles;
use super::flags::rules::SharingFlags;
use super::printing::{self, labelled, names};
use crate::failure::{Result, written};
use crate::terminal;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    files: ProblemFiles,
    /// Where to write each job's best nodes; - is standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    format: FormatFlag,
    #[arg(short, long, value_name = "N")]
    #[arg(help = format!("The nodes to list for each job, from 1 to {MAX_K} [default: {}]", Options::default().k))]
    k: Option<usize>,
    /// indexed looks near each job on a Hilbert curve; exact scores every node [default: indexed]
    #[arg(long)]
    mode: Option<Mode>,
    #[arg(long, help = format!("Where keys are encoded or nodes scored: {} [default: auto]", names(Backend::ALL)))]
    backend: Option<Backend>,
    #[command(flatten)]
    sharing: SharingFlags,
}

pub fn run(args: &Args) -> Result {
    let started = Instant::now();
    let mut overrides = args.sharing.read()?;
    overrides.apply("k", args.k, |set| &mut set.k);
    overrides.apply("mode", args.mode, |set| &mut set.mode);
    overrides.apply("backend", args.backend, |set| &mut set.solver.backend);
    let options = overrides.finish(Consumer::Query)?.into_query();
    let out = OutputFile::new(&args.out, &Vec::from_iter(args.files.paths().into_iter().chain(args.sharing.paths())))?;
    let problem = args.files.read()?;

    let answers = query::answer(&problem, &options)?;
    terminal::warn(&answers.warnings);
    let outcome = out.write(|writer| match args.format.of(&args.out) {
        Format::Csv => formats::write_query_csv(writer, &problem, &answers),
        Format::Json => formats::write_query_json(writer, &problem, &answers),
    });
    written(&args.out, outcome)?;

    printing::summary([&out], &summary(&answers, started.elapsed()));
    Ok(())
}

fn summary(answers: &Answers, elapsed: Duration) -> [String; 4] {
    let count = |wanted: fn(&&Answer) -> bool| answers.answers.iter().filter(wanted).count();
    let (fit, waiting) =
        (count(|answer| matches!(answer, Answer::Fits(_))), count(|answer| **answer != Answer::Running));
    [
        labelled("could start", format!("{fit} of {waiting} jobs, each taken alone")),
        labelled("mode", answers.mode),
        labelled("back end", answers.backend),
        labelled("time", format!("{:.2} s", elapsed.as_secs_f64())),
    ]
}
