//! `swarmfit tune`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use swarmfit_solver::Parameters;
use swarmfit_solver::formats::{Consumer, OutputFile, Simulation};
use swarmfit_solver::tune::{Options, Tuner, Tuning, Verdict, Waits};

use super::flags::policy_file::PolicyFileFlag;
use super::flags::problem_files::NodesFlag;
use super::flags::search::{SearchFlags, TimeLimitFlag, repeating};
use super::flags::trace::TraceFlags;
use super::printing::{self, labelled};
use super::words;
use crate::failure::{Result, written};
use crate::{progress, terminal};

#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    mut_arg("seed", |flag| flag.help("With --particles and --steps, fixes the parameters on every back end [default: 0]")),
    mut_arg("particles", |flag| flag.help("The size of the swarm [default: suits the back end]")),
    mut_arg("steps", |flag| flag.help("The most steps to search for [default: 200, or until the time limit]")),
    mut_arg("params", |flag| flag.help("Start from these parameters, and keep them unless the search beats them")),
    mut_arg("time_limit", |flag| flag.help("Stop after this long, reading and judging included"))
)]
pub struct Args {
    #[command(flatten)]
    nodes: NodesFlag,
    /// Past jobs, best with their submit times and durations, as CSV, JSON or the output of sacct
    #[arg(long, value_name = "FILE")]
    history: PathBuf,
    /// Where to write the parameters; - is standard output
    #[arg(long, value_name = "PARAMS.json")]
    out: PathBuf,
    #[command(flatten)]
    policy_file: PolicyFileFlag,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    time_limit: TimeLimitFlag,
    #[command(flatten)]
    trace: TraceFlags,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let started = Instant::now();
    let (mut options, start) = args.options()?;
    let out = args.output()?;
    let input = args.trace.read_history(&args.nodes.path, &args.history)?;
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
    /// With the parameters to start from.
    fn options(&self) -> Result<(Options, Option<Parameters>)> {
        let mut overrides = self.policy_file.read()?;
        self.search.apply(&mut overrides)?;
        self.time_limit.apply(&mut overrides);
        let set = overrides.finish(Consumer::Tune)?;
        let mut options = Options::default();
        options.backend = set.solver.backend;
        options.seed = set.solver.seed;
        options.particles = set.solver.particles;
        options.steps = set.solver.steps;
        options.time_limit = set.solver.time_limit;
        Ok((options, set.parameters.as_deref().cloned()))
    }

    /// Parameters may be saved over those loaded; nothing else that is read may be written.
    fn output(&self) -> Result<OutputFile> {
        let inputs = [self.nodes.path.as_path(), &self.history].into_iter().chain(self.policy_file.path());
        let out = OutputFile::new(&self.out, &Vec::from_iter(inputs))?;
        printing::require_one_output([&out], self.json, "--out and --json")?;
        Ok(out)
    }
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
        lines.push(labelled("replay with", repeating(search)));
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
