//! `swarmfit simulate`.

mod change;
mod figures;
mod report;
mod runs;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use swarmfit_solver::formats::{self, DateOrder, OutputFile, Simulation, Trace, TraceOptions};
use swarmfit_solver::predict::PastJob;
use swarmfit_solver::simulate::{Discipline, Options, RunTimes};
use swarmfit_solver::{InputError, Policy};

use super::printing::{self, names};
use super::rules::RuleFlags;
use super::search_flags::SearchFlags;
use crate::failure::{Result, written};
use crate::terminal;
use change::Change;
use runs::Scenario;

#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    mut_arg("seed", |flag| flag.help("Fixes the replay on every back end")),
    mut_arg("particles", |flag| flag.help("The size of the swarm [default: 12]")),
    mut_arg("steps", |flag| flag.help("The swarm's steps for each decision; 0 turns the search and retuning off [default: 4]"))
)]
pub struct Args {
    /// The cluster, as CSV, JSON, or the output of kubectl or scontrol
    #[arg(long, value_name = "FILE")]
    nodes: PathBuf,
    /// Jobs with their submit times and durations, as CSV, JSON or the output of sacct; or a snapshot
    #[arg(long, value_name = "FILE")]
    jobs: PathBuf,
    /// Where to write, as CSV, when and where each worker ran under the first policy; - is standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write a self-contained page of charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[arg(long, value_delimiter = ',', default_value = "swarm",
        help = format!("One policy, or several to compare: {}", names(&Discipline::all())))]
    policy: Vec<Discipline>,
    /// Parameters from `swarmfit tune`, by which swarm places until a retuning beats them
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Jobs from before the trace, which swarm tunes on first and run times are predicted from
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// What the policies are told of run times
    #[arg(long, value_name = "SOURCE", ignore_case = true, default_value = "predicted")]
    run_times: Told,
    /// Order the queue by expected work, with ageing and reservations, as swarm always does
    #[arg(long)]
    shortest_first: bool,
    /// Move movable jobs when that starts the job that has waited longest
    #[arg(long)]
    defragment: bool,
    /// Split a job that needs more GPUs than any node has into equal workers [default: only for sacct and philly]
    #[arg(long)]
    split_large: bool,
    /// How long a snapshot's jobs run if they state neither duration nor time limit
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = formats::parse_duration_ms)]
    assume_duration: i64,
    /// How to read a date such as 01/02/2024: dmy or mdy [default: as the file's other dates show]
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    rules: RuleFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Told {
    /// Predictions from the jobs that have ended so far
    Predicted,
    /// The users' time limits
    Requested,
    /// The true run times, which no real scheduler knows
    Oracle,
}

pub fn run(args: &Args) -> Result {
    let mut options = args.options()?;
    let [out, page] = args.outputs()?;
    let scenarios = args.scenarios()?;
    options.history = args.history(&options)?.into();
    let nodes: Vec<_> = scenarios.iter().flat_map(|scenario| scenario.nodes.iter().cloned()).collect();
    terminal::warn(&options.rules.review(&nodes, scenarios[0].jobs.iter().map(|past| &past.submission.job))?);
    let runs = runs::replay_all(&scenarios, &args.policies(), &options)?;

    if let Some((path, file)) = args.out.as_ref().zip(out.as_ref()) {
        let Scenario { nodes, jobs, .. } = runs[0].scenario;
        written(path, file.write(|writer| formats::write_stretches_csv(writer, nodes, jobs, &runs[0].replay)))?;
    }
    if let Some((path, file)) = args.report.as_ref().zip(page.as_ref()) {
        let page = report::page(&args.jobs, &runs, &options);
        written(path, file.write(|writer| writer.write_all(page.as_bytes())))?;
    }
    terminal::warn(&figures::never_ran(&runs).iter().map(ToString::to_string).collect::<Vec<_>>());
    terminal::warn(&figures::starving(&runs[0]));
    if args.json {
        return printing::json(figures::as_json(&runs, &options));
    }
    printing::summary(out.iter().chain(&page), &figures::summary(&runs, &options));
    Ok(())
}

impl Args {
    fn options(&self) -> Result<Options> {
        let mut of_solve = self.search.options();
        of_solve.rules = self.rules.rules()?;
        of_solve.validate()?;
        let mut options = Options::default();
        options.run_times = match self.run_times {
            Told::Predicted => RunTimes::Predicted,
            Told::Requested => RunTimes::Requested,
            Told::Oracle => RunTimes::Oracle,
        };
        if self.params.is_some() && !self.policy.contains(&Discipline::Placing(Policy::Swarm)) {
            return Err(InputError::new(
                "invalid_option",
                "only swarm has parameters to load",
                "add swarm to --policy",
            )
            .into());
        }
        options.parameters = self.params.as_ref().map(formats::read_parameters).transpose()?;
        options.shortest_first = self.shortest_first;
        options.defragment = self.defragment;
        options.rules = of_solve.rules;
        options.backend = of_solve.backend;
        options.seed = of_solve.seed;
        options.particles = of_solve.particles;
        options.steps = of_solve.steps;
        Ok(options)
    }

    fn history(&self, options: &Options) -> Result<Vec<PastJob>> {
        let Some(path) = &self.history else { return Ok(Vec::new()) };
        if options.steps == Some(0) || !self.policy.contains(&Discipline::Placing(Policy::Swarm)) {
            let cause = "nothing is tuned on --history, since only swarm tunes, and not with --steps 0";
            terminal::warn(&[format!("{cause}; it serves only where run times are predicted")]);
        }
        Ok(super::tune::read_history(&self.nodes, path, self.date_order, self.split_large)?.trace.jobs)
    }

    /// Each once, in the order given.
    fn policies(&self) -> Vec<Discipline> {
        let is_first = |&(index, policy): &(usize, &Discipline)| !self.policy[..index].contains(policy);
        self.policy.iter().enumerate().filter(is_first).map(|(_, &policy)| policy).collect()
    }

    /// The rows and the page. Nothing that is read may be written.
    fn outputs(&self) -> Result<[Option<OutputFile>; 2]> {
        let mut taken: Vec<&Path> = vec![&self.nodes, &self.jobs];
        taken.extend(self.params.as_deref());
        taken.extend(self.history.as_deref());
        taken.extend(self.change.file());
        taken.extend(self.rules.paths());
        let out = self.out.as_deref().map(|path| OutputFile::new(path, &taken)).transpose()?;
        taken.extend(self.out.as_deref());
        let page = self.report.as_deref().map(|path| OutputFile::new(path, &taken)).transpose()?;
        if out.iter().chain(&page).filter(|file| file.is_standard_output()).count() + usize::from(self.json) > 1 {
            let cause = "standard output has room for only one of --out, --report and --json";
            return Err(InputError::new("invalid_option", cause, "name a file").into());
        }
        Ok([out, page])
    }

    /// The cluster as it is, then as changed.
    fn scenarios(&self) -> Result<Vec<Scenario>> {
        let mut options = TraceOptions::default();
        options.date_order = self.date_order;
        let input = formats::read_simulation(&self.nodes, &self.jobs, &options, self.assume_duration)?;
        terminal::warn(&input.warnings);
        let Simulation { nodes, trace, .. } = input.value;
        let changed = self.change.apply(&nodes)?;
        let scenario = |nodes: Vec<_>, mut trace: Trace, change| {
            if self.split_large || trace.gives_totals {
                trace.split_large(&nodes);
            }
            Scenario { nodes, jobs: trace.jobs, change }
        };
        let changed = changed.map(|(nodes, change)| scenario(nodes, trace.clone(), Some(change)));
        Ok([scenario(nodes, trace, None)].into_iter().chain(changed).collect())
    }
}
