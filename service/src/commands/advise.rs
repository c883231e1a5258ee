//! `swarmfit advise`.

use std::collections::BTreeMap;

use swarmfit_solver::advise::{self, Advice, Cause, Packing, Start, Waiting};
use swarmfit_solver::formats::Consumer;

use super::flags::problem_files::ProblemFiles;
use super::flags::rules::{NowFlag, QueueFlags};
use super::flags::search::TimeLimitFlag;
use super::printing;
use super::words::counted;
use crate::failure::Result;
use crate::terminal;

/// Without `--all`, the most lines in a section and the most names in a line.
const MAX_LINES: usize = 15;
const MAX_NAMES: usize = 3;
const DEFAULT_MAX_MOVES: u32 = 100;

#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    mut_arg("max_moves", |flag| {
        flag.help(format!("The most running jobs that the better packing may move [default: {DEFAULT_MAX_MOVES}]"))
    }),
    mut_arg("time_limit", |flag| flag.help("Search for this long at most"))
)]
pub struct Args {
    #[command(flatten)]
    files: ProblemFiles,
    /// Print the whole report as JSON
    #[arg(long)]
    json: bool,
    /// List every job and node, not only the first few
    #[arg(long)]
    all: bool,
    /// Take every GPU job that may be evicted as movable, to see what could be gained at most
    #[arg(long)]
    move_any: bool,
    #[command(flatten)]
    time_limit: TimeLimitFlag,
    #[command(flatten)]
    rules: QueueFlags,
    #[command(flatten)]
    now: NowFlag,
}

pub fn run(args: &Args) -> Result {
    let mut overrides = args.rules.read()?;
    args.now.apply(&mut overrides);
    args.time_limit.apply(&mut overrides);
    if !overrides.set.given.contains_key("max_moves") {
        overrides.set.solver.rules.max_moves = DEFAULT_MAX_MOVES;
    }
    let options = overrides.finish(Consumer::Advise)?;
    let [nodes, jobs] = args.files.paths();
    let advice = advise::advise(nodes, jobs, options, args.move_any)?;
    terminal::warn(&advice.warnings);
    if args.json {
        let mut report = serde_json::json!(advice.value);
        report["warnings"] = advice.warnings.into();
        return printing::json(report);
    }
    let mut text = Report { lines: Vec::new(), shows_all: args.all };
    text.write(&advice.value);
    text.lines.iter().for_each(|line| terminal::say(line));
    Ok(())
}

struct Report {
    lines: Vec<String>,
    shows_all: bool,
}

impl Report {
    fn write(&mut self, advice: &Advice) {
        let (gpus, waiting) = (&advice.gpus, advice.starts.len() + advice.waiting.len());
        let (nodes, running) = (counted(advice.nodes, "node"), counted(advice.running_jobs, "job"));
        self.lines.push(format!("{nodes} with {}; {running} running and {waiting} waiting", amount(gpus.total)));
        let parts = [
            (gpus.allocated, "allocated"),
            (gpus.closed, "cordoned, drained or unhealthy"),
            (gpus.startable, "for jobs that could start now"),
            (gpus.stranded, "stranded"),
            (gpus.usable, "free and usable"),
        ];
        self.lines.extend(parts.map(|(gpus, what)| format!("  {:>8}  {what}", number(gpus))));

        let stranded = advice.stranded.iter().map(|stranded| {
            format!("{:>8}  {}: {}", number(stranded.gpus), explanation(stranded.cause), self.names(&stranded.nodes))
        });
        self.section("Stranded GPUs", stranded.collect());
        self.section("Could start now", advice.starts.iter().map(|start| self.start(start)).collect());
        self.section("Must wait", self.reasons(&advice.waiting));
        self.packing(&advice.packing);
        if !advice.commands.is_empty() {
            let restarts = if advice.packing.moves.is_empty() { "" } else { "; a requeued job starts over" };
            self.lines.extend([String::new(), format!("Commands that would apply this (none was run{restarts})")]);
            self.lines.extend(advice.commands.iter().map(|command| format!("  {command}")));
        }
    }

    fn section(&mut self, title: &str, mut lines: Vec<String>) {
        if lines.len() > MAX_LINES && !self.shows_all {
            let rest = lines.split_off(MAX_LINES).len();
            lines.push(format!("and {rest} more lines; --all shows them"));
        }
        if !lines.is_empty() {
            self.lines.extend([String::new(), title.to_owned()]);
            self.lines.extend(lines.iter().map(|line| format!("  {line}")));
        }
    }

    /// A line for each reason, the commonest first.
    fn reasons(&self, waiting: &[Waiting]) -> Vec<String> {
        let mut groups: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for Waiting { job, reason, barred_from } in waiting {
            let barred = barred_from.as_ref().map(|barred| {
                format!("; {} has room, but it needs a node that {}", barred.node, barred.needs.join(" and "))
            });
            groups.entry(reason.message.clone() + &barred.unwrap_or_default()).or_default().push(job.clone());
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, jobs)| std::cmp::Reverse(jobs.len()));
        groups.iter().map(|(reason, jobs)| format!("{}: {reason}", self.names(jobs))).collect()
    }

    fn packing(&mut self, packing: &Packing) {
        let mut gains = Vec::new();
        if !packing.starts.is_empty() {
            gains.push(format!(
                "start {} on {}",
                counted(packing.starts.len(), "more job"),
                amount(packing.started_gpus)
            ));
        }
        if !packing.freed_nodes.is_empty() {
            let nodes = counted(packing.freed_nodes.len(), "node");
            gains.push(format!(
                "free all {} of {nodes} ({})",
                amount(packing.freed_gpus as f64),
                self.names(&packing.freed_nodes)
            ));
        }
        if gains.is_empty() {
            let movable = counted(packing.movable_jobs, "movable job");
            self.lines.extend([
                String::new(),
                format!("No moves were found, among {movable}, that start a job or free a node"),
            ]);
            return;
        }
        let moves = packing.moves.iter().map(|step| {
            let purpose = step.for_job.as_ref().map(|job| format!(", for {job}"));
            format!("move {} from {} to {}{}", step.job, step.from, step.to, purpose.unwrap_or_default())
        });
        let lines = packing.starts.iter().map(|start| format!("start {}", self.start(start)));
        let title = format!("A better packing: {} would {}", counted(packing.moves.len(), "move"), gains.join(" and "));
        self.section(&title, moves.chain(lines).collect());
    }

    fn start(&self, start: &Start) -> String {
        format!("{} on {}", start.job, self.names(&start.nodes))
    }

    fn names(&self, names: &[String]) -> String {
        match names.split_at_checked(MAX_NAMES).filter(|(_, rest)| rest.len() > 1 && !self.shows_all) {
            Some((shown, rest)) => format!("{} and {} more", shown.join(", "), rest.len()),
            None => names.join(", "),
        }
    }
}

fn explanation(cause: Cause) -> &'static str {
    match cause {
        Cause::Cpu => "too little CPU beside them",
        Cause::Memory => "too little memory beside them",
        Cause::CpuAndMemory => "too little CPU and memory beside them",
        Cause::Resources => "too little of another resource beside them",
        Cause::GpuCount => "too few free on one node",
        Cause::GpuShare => "too small a part left",
        Cause::Rules => "no job accepts their model or node",
    }
}

fn number(gpus: f64) -> String {
    ((gpus * 100.0).round() / 100.0).to_string()
}

fn amount(gpus: f64) -> String {
    format!("{} GPU{}", number(gpus), if gpus == 1.0 { "" } else { "s" })
}
