//! `swarmfit solve`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use swarmfit_solver::backend::Backend;
use swarmfit_solver::formats::{self, OutputFile};
use swarmfit_solver::model::{Job, Outcome, Problem};
use swarmfit_solver::{InputError, Options, Parameters, Policy, Solution, Solver};

use super::problem_files::ProblemFiles;
use crate::failure::{Result, written};
use crate::progress::SearchBar;
use crate::{signals, terminal};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    files: ProblemFiles,
    /// Where to write the placements; - is standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The output's format [default: json if its name ends in .json, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[arg(long, default_value_t, help = format!("How a job's node is chosen: {}", names(Policy::ALL)))]
    policy: Policy,
    #[arg(long, default_value_t, help = format!("Where the search runs: {}", names(Backend::ALL)))]
    backend: Backend,
    /// With --particles and --steps, fixes the answer on every back end
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// The size of the swarm [default: suits the problem]
    #[arg(long, value_name = "N")]
    particles: Option<u32>,
    /// The most steps to search for; 0 places with the starting parameters [default: suits the problem]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Stop after this long, reading and writing included, with the best answer so far
    #[arg(long, value_name = "SECONDS", value_parser = formats::parse_duration)]
    time_limit: Option<Duration>,
    /// Online mode: take the jobs in order, N at a time, and never look at later ones
    #[arg(long, value_name = "N")]
    window: Option<usize>,
    /// Past jobs, for online mode to tune on
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Start from parameters that --save-params wrote
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Save the tuned parameters
    #[arg(long, value_name = "FILE")]
    save_params: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Csv,
    Json,
}

impl Format {
    pub fn by_name(path: &Path) -> Self {
        let named_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if named_json { Self::Json } else { Self::Csv }
    }
}

struct Inputs {
    problem: Problem,
    history: Vec<Job>,
    parameters: Option<Parameters>,
}

pub fn run(args: &Args) -> Result {
    let started = Instant::now();
    let mut options = args.options()?;
    let (out, saved_parameters) = args.outputs()?;
    let inputs = args.inputs()?;
    // Writing takes no longer than reading did, so the same time is set aside for it.
    options.time_limit = options.time_limit.map(|limit| limit.saturating_sub(2 * started.elapsed()));

    let mut solution = search(options, &inputs)?;
    terminal::warn(&solution.warnings);
    let parameters = solution.parameters.take();
    let outcome = out.write(|writer| match args.format() {
        Format::Csv => formats::write_csv(writer, &inputs.problem, &solution.outcomes),
        Format::Json => formats::write_json(writer, &inputs.problem, &solution),
    });
    written(&args.out, outcome)?;
    if let (Some(path), Some(file), Some(parameters)) = (&args.save_params, &saved_parameters, parameters) {
        written(path, file.write(|writer| writeln!(writer, "{}", parameters.to_json().trim_end())))?;
    }

    let output_is_taken = out.is_standard_output() || saved_parameters.is_some_and(|file| file.is_standard_output());
    let print = if output_is_taken { terminal::note } else { terminal::say };
    summary(&solution, started.elapsed()).iter().for_each(|line| print(line));
    Ok(())
}

impl Args {
    fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.policy = self.policy;
        options.backend = self.backend;
        options.seed = self.seed;
        options.particles = self.particles;
        options.steps = self.steps;
        options.time_limit = self.time_limit;
        options.window = self.window;
        options.validate()?;
        if self.policy != Policy::Swarm && (self.params.is_some() || self.save_params.is_some()) {
            let cause = format!("the policy {} has no parameters to load or save", self.policy);
            return Err(InputError::new("invalid_option", cause, "use --policy swarm").into());
        }
        Ok(options)
    }

    /// Parameters may be saved over those loaded; nothing else that is read may be written.
    fn outputs(&self) -> Result<(OutputFile, Option<OutputFile>)> {
        let data: Vec<&Path> = self.files.paths().into_iter().chain(self.history.as_deref()).collect();
        let out = OutputFile::new(&self.out, &[&data, self.params.as_deref().as_slice()].concat())?;
        let taken = [&data[..], &[&self.out]].concat();
        Ok((out, self.save_params.as_deref().map(|path| OutputFile::new(path, &taken)).transpose()?))
    }

    fn inputs(&self) -> Result<Inputs> {
        let problem = self.files.read()?;
        let history = self.history.as_ref().map(formats::read_history).transpose()?;
        history.iter().for_each(|history| terminal::warn(&history.warnings));
        Ok(Inputs {
            problem,
            history: history.map(|history| history.value).unwrap_or_default(),
            parameters: self.params.as_ref().map(formats::read_parameters).transpose()?,
        })
    }

    fn format(&self) -> Format {
        self.format.unwrap_or(Format::by_name(&self.out))
    }
}

pub fn names(choices: &[impl ToString]) -> String {
    choices.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn search(options: Options, inputs: &Inputs) -> Result<Solution> {
    if let Err(error) = signals::catch_interrupt() {
        terminal::warn(&[format!("Ctrl-C will end the run with no answer: {error}")]);
    }
    let bar = SearchBar::new();
    let observer = |progress| {
        bar.show(progress);
        if signals::interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut solver = Solver::new(options).history(&inputs.history).observer(&observer);
    if let Some(parameters) = &inputs.parameters {
        solver = solver.parameters(parameters);
    }
    Ok(solver.solve(&inputs.problem)?)
}

fn summary(solution: &Solution, elapsed: Duration) -> Vec<String> {
    let summary = &solution.summary;
    let never_fits = |outcome: &&Outcome| matches!(outcome, Outcome::Unplaced(reason) if reason.permanent);
    let never = solution.outcomes.iter().filter(never_fits).count();
    let mut placed = format!("{} of {} jobs", summary.placed_jobs, summary.placed_jobs + summary.unplaced_jobs);
    if summary.unplaced_jobs > 0 {
        placed += &format!(" ({} must wait, {never} can never fit)", summary.unplaced_jobs - never);
    }
    let mut rows = vec![
        ("placed", placed),
        ("GPU allocated", format!("{:.2}%", summary.gpu_allocated_percent)),
        ("fragmentation", format!("{:.2}%", summary.fragmentation_percent)),
        ("policy", summary.policy.to_string()),
        ("back end", summary.backend.to_string()),
        ("time", format!("{:.2} s", elapsed.as_secs_f64())),
    ];
    if let Some(search) = summary.search {
        rows.push((
            "replay with",
            format!("--seed {} --particles {} --steps {}", search.seed, search.particles, search.steps),
        ));
    }
    rows.into_iter().map(|(label, value)| format!("{label:<15}{value}")).collect()
}
