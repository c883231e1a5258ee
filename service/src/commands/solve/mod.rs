//! `swarmfit solve`.

mod summary;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use swarmfit_solver::formats::{self, OutputFile};
use swarmfit_solver::model::{Job, Problem, Rules};
use swarmfit_solver::{InputError, Options, Parameters, Policy, Solution, Solver};

use super::format::{Format, FormatFlag};
use super::printing::{self, names};
use super::problem_files::ProblemFiles;
use super::rules::AnswerRuleFlags;
use super::search_flags::SearchFlags;
use crate::failure::{Result, written};
use crate::{progress, terminal};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    files: ProblemFiles,
    /// Where to write the placements; - is standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    format: FormatFlag,
    #[arg(long, default_value_t, help = format!("How a job's node is chosen: {}", names(Policy::ALL)))]
    policy: Policy,
    #[command(flatten)]
    search: SearchFlags,
    /// Then pack a whole queue tighter by local search, until it stops gaining or for at most this many rounds
    #[arg(long, value_name = "ROUNDS")]
    refine: Option<Option<u32>>,
    /// Stop after this long, reading and writing included, with the best answer so far
    #[arg(long, value_name = "SECONDS", value_parser = formats::parse_duration)]
    time_limit: Option<Duration>,
    /// Online mode: take the jobs in order, N at a time, and never look at later ones
    #[arg(long, value_name = "N")]
    window: Option<usize>,
    /// Past jobs, for online mode to tune on
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Start from parameters that `swarmfit tune` or --save-params wrote
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Save the tuned parameters
    #[arg(long, value_name = "FILE")]
    save_params: Option<PathBuf>,
    /// Write the starts, evictions and moves in a safe order, as JSON if the name ends in .json, else as CSV
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// A model from `swarmfit predict train`, which fills in the durations that the jobs lack
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    rules: AnswerRuleFlags,
}

struct Inputs {
    problem: Problem,
    history: Vec<Job>,
    parameters: Option<Parameters>,
}

struct Outputs {
    answer: OutputFile,
    plan: Option<OutputFile>,
    parameters: Option<OutputFile>,
}

pub fn run(args: &Args) -> Result {
    let started = Instant::now();
    let mut options = args.options()?;
    let outputs = args.outputs()?;
    let inputs = args.inputs(&options.rules)?;
    // Writing takes no longer than reading did, so the same time is set aside for it.
    options.time_limit = options.time_limit.map(|limit| limit.saturating_sub(2 * started.elapsed()));

    let mut solution = search(options.clone(), &inputs)?;
    terminal::warn(&solution.warnings);
    let parameters = solution.parameters.take();
    args.write_answer(&outputs, &inputs.problem, &options.rules, &solution)?;
    if let (Some(path), Some(file), Some(parameters)) = (&args.save_params, &outputs.parameters, parameters) {
        written(path, file.write(|writer| writeln!(writer, "{}", parameters.to_json().trim_end())))?;
    }

    let files = outputs.plan.iter().chain(&outputs.parameters).chain([&outputs.answer]);
    printing::summary(files, &summary::lines(&inputs.problem, &solution, started.elapsed()));
    Ok(())
}

impl Args {
    fn options(&self) -> Result<Options> {
        let mut options = self.search.options();
        options.policy = self.policy;
        options.refine = self.refine.map_or(0, |rounds| rounds.unwrap_or(u32::MAX));
        options.time_limit = self.time_limit;
        options.window = self.window;
        options.rules = self.rules.rules()?;
        options.validate()?;
        if self.policy != Policy::Swarm && (self.params.is_some() || self.save_params.is_some()) {
            let cause = format!("the policy {} has no parameters to load or save", self.policy);
            return Err(InputError::new("invalid_option", cause, "use --policy swarm").into());
        }
        Ok(options)
    }

    /// Parameters may be saved over those loaded; nothing else that is read may be written.
    fn outputs(&self) -> Result<Outputs> {
        let optional = [self.history.as_deref(), self.model.as_deref()];
        let mut taken: Vec<&Path> = self.files.paths().into_iter().chain(optional.into_iter().flatten()).collect();
        taken.extend(self.rules.paths());
        let new =
            |path: &Path, taken: &[&Path]| OutputFile::new(path, &[taken, self.params.as_deref().as_slice()].concat());
        let answer = new(&self.out, &taken)?;
        taken.push(&self.out);
        let plan = self.plan.as_deref().map(|path| new(path, &taken)).transpose()?;
        taken.extend(self.plan.as_deref());
        let parameters = self.save_params.as_deref().map(|path| OutputFile::new(path, &taken)).transpose()?;
        Ok(Outputs { answer, plan, parameters })
    }

    /// The plan comes first: placements are unsafe without the evictions that make room for them.
    fn write_answer(&self, outputs: &Outputs, problem: &Problem, rules: &Rules, solution: &Solution) -> Result {
        if let Some((path, file)) = self.plan.as_ref().zip(outputs.plan.as_ref()) {
            let outcome = file.write(|writer| match Format::by_name(path) {
                Format::Csv => formats::write_plan_csv(writer, problem, solution),
                Format::Json => formats::write_plan_json(writer, problem, rules, solution),
            });
            written(path, outcome)?;
        }
        let outcome = outputs.answer.write(|writer| match self.format.of(&self.out) {
            Format::Csv => formats::write_csv(writer, problem, &solution.outcomes, solution.plan.as_ref()),
            Format::Json => formats::write_json(writer, problem, rules, solution),
        });
        written(&self.out, outcome)
    }

    fn inputs(&self, rules: &Rules) -> Result<Inputs> {
        let model = self.model.as_ref().map(formats::read_model).transpose()?;
        let problem = self.files.read_under(rules, model.as_ref())?;
        let history = self.history.as_ref().map(formats::read_history).transpose()?;
        history.iter().for_each(|history| terminal::warn(&history.warnings));
        Ok(Inputs {
            problem,
            history: history.map(|history| history.value).unwrap_or_default(),
            parameters: self.params.as_ref().map(formats::read_parameters).transpose()?,
        })
    }
}

fn search(options: Options, inputs: &Inputs) -> Result<Solution> {
    let observer = progress::watch_search();
    let mut solver = Solver::new(options).history(&inputs.history).observer(&observer);
    if let Some(parameters) = &inputs.parameters {
        solver = solver.parameters(parameters);
    }
    Ok(solver.solve(&inputs.problem)?)
}
