//! `swarmfit tune`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use swarmfit_solver::formats::{self, DateOrder, OutputFile, Simulation, TraceOptions};
use swarmfit_solver::tune::{Options, Tuner, Tuning, Verdict, Waits};
use swarmfit_solver::{InputError, Parameters};

use super::printing::{self, labelled};
use super::search_flags::{self, SearchFlags};
use super::words;
use crate::failure::{Result, written};
use crate::{progress, terminal};

#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    mut_arg("seed", |flag| flag.help("With --particles and --steps, fixes the parameters on every back end")),
    mut_arg("particles", |flag| flag.help("The size of the swarm [default: suits the back end]")),
    mut_arg("steps", |flag| flag.help("The most steps to search for [default: 200, or until the time limit]"))
)]
pub struct Args {
    /// The cluster, as CSV, JSON, or the output of kubectl or scontrol
    #[arg(long, value_name = "FILE")]
    nodes: PathBuf,
    /// Past jobs, best with their submit times and durations, as CSV, JSON or the output of sacct
    #[arg(long, value_name = "FILE")]
    history: PathBuf,
    /// Where to write the parameters; - is standard output
    #[arg(long, value_name = "PARAMS.json")]
    out: PathBuf,
    /// Start from these parameters, and keep them unless the search beats them
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    #[command(flatten)]
    search: SearchFlags,
    /// Stop after this long, reading and judging included
    #[arg(long, value_name = "SECONDS", value_parser = formats::parse_duration)]
    time_limit: Option<Duration>,
    /// Split a job that needs more GPUs than any node has into equal workers [default: only for sacct and philly]
    #[arg(long)]
    split_large: bool,
    /// How to read a date such as 01/02/2024: dmy or mdy [default: as the file's other dates show]
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let started = Instant::now();
    let mut options = args.options()?;
    let out = args.output()?;
    let start = args.params.as_ref().map(formats::read_parameters).transpose()?;
    let input = read_history(&args.nodes, &args.history, args.date_order, args.split_large)?;
    // Letting go of the input takes no longer than reading it did.
    options.time_limit = options.time_limit.map(|limit| limit.saturating_sub(2 * started.elapsed()));

    let tuning = search(options, &input, start.as_ref())?;
    terminal::warn(&tuning.notes);
    written(&args.out, out.write(|writer| writeln!(writer, "{}", tuning.parameters.to_json().trim_end())))?;
    if args.json {
        return printing::json(as_json(&tuning, started.elapsed()));
    }
    printing::summary([&out], &summary(&tuning, started.elapsed()));
    Ok(())
}

impl Args {
    fn options(&self) -> Result<Options> {
        let mut of_solve = self.search.options();
        of_solve.time_limit = self.time_limit;
        of_solve.validate()?;
        let mut options = Options::default();
        options.backend = of_solve.backend;
        options.seed = of_solve.seed;
        options.particles = of_solve.particles;
        options.steps = of_solve.steps;
        options.time_limit = self.time_limit;
        Ok(options)
    }

    /// Parameters may be saved over those loaded; nothing else that is read may be written.
    fn output(&self) -> Result<OutputFile> {
        let out = OutputFile::new(&self.out, &[&self.nodes, &self.history].map(Path::new))?;
        if self.json && out.is_standard_output() {
            let cause = "standard output has room for only one of --out and --json";
            return Err(InputError::new("invalid_option", cause, "name a file").into());
        }
        Ok(out)
    }
}

pub fn read_history(nodes: &Path, jobs: &Path, date_order: Option<DateOrder>, split_large: bool) -> Result<Simulation> {
    let mut options = TraceOptions::default();
    options.date_order = date_order;
    let loaded = formats::read_tuning(nodes, jobs, &options)?;
    terminal::warn(&loaded.warnings);
    let mut input = loaded.value;
    if split_large || input.trace.gives_totals {
        input.trace.split_large(&input.nodes);
    }
    Ok(input)
}

fn search(options: Options, input: &Simulation, start: Option<&Parameters>) -> Result<Tuning> {
    let observer = progress::watch_search();
    let tuner = Tuner::new(options).observer(&observer);
    let tuner = if let Some(start) = start { tuner.parameters(start) } else { tuner };
    Ok(tuner.tune(&input.nodes, &input.trace.jobs)?)
}

fn rows(verdict: &Verdict) -> impl Iterator<Item = (&'static str, Waits)> {
    let rivals = [("start", verdict.start), ("fgd", verdict.fgd), ("best-fit", verdict.best_fit)];
    verdict.tuned.map(|tuned| ("tuned", tuned)).into_iter().chain(rivals)
}

fn summary(tuning: &Tuning, elapsed: Duration) -> Vec<String> {
    let (mut lines, search) = (Vec::new(), tuning.search);
    if let Some(verdict) = &tuning.verdict {
        let row = |(name, waits): (&str, Waits)| {
            let ratio = (verdict.fgd.mean_s > 0.0).then(|| format!("{:.2}x", waits.mean_s / verdict.fgd.mean_s));
            let cells = [name.into(), words::duration(waits.mean_s), words::duration(waits.longest_s)];
            cells.into_iter().chain(ratio).collect()
        };
        lines
            .extend(printing::table(&["policy", "mean wait", "longest wait", "mean over fgd"], rows(verdict).map(row)));
        let (scenarios, nodes) =
            (words::counted(verdict.scenarios, "unseen scenario"), words::counted(tuning.nodes, "node"));
        lines.extend([String::new(), labelled("judged on", format!("{scenarios} on {nodes}"))]);
    }
    if let Some(load) = tuning.load {
        let own = tuning.history_load.map_or(String::new(), |load| format!("; the history's is {:.0}%", 100.0 * load));
        lines.push(labelled("load", format!("{:.0}%{own}", 100.0 * load)));
    }
    lines.push(labelled("kept", if tuning.is_improved { "the tuned parameters" } else { "the start" }));
    lines.extend([labelled("back end", tuning.backend), labelled("time", format!("{:.2} s", elapsed.as_secs_f64()))]);
    if search.steps > 0 {
        lines.push(labelled("replay with", search_flags::repeating(search)));
    }
    lines
}

fn as_json(tuning: &Tuning, elapsed: Duration) -> Value {
    let row = |(name, waits): (&str, Waits)| json!({"policy": name, "mean_wait_s": waits.mean_s, "longest_wait_s": waits.longest_s});
    json!({
        "improved": tuning.is_improved,
        "waits": Vec::from_iter(tuning.verdict.iter().flat_map(rows).map(row)),
        "scenarios": tuning.verdict.as_ref().map_or(0, |verdict| verdict.scenarios),
        "nodes": tuning.nodes,
        "load": tuning.load,
        "history_load": tuning.history_load,
        "backend": tuning.backend.to_string(),
        "seed": tuning.search.seed,
        "particles": tuning.search.particles,
        "steps": tuning.search.steps,
        "elapsed_s": elapsed.as_secs_f64(),
    })
}
