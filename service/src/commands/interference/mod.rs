//! `swarmfit interference`.

mod profile_file;

use std::path::{Path, PathBuf};

use swarmfit_solver::InputError;
use swarmfit_solver::formats::{self, CounterOptions, OutputFile};
use swarmfit_solver::interference::{self, Pair};
use swarmfit_solver::model::{Profiles, Sharing};

pub use self::profile_file::ProfileFile;
use super::printing;
use crate::failure::{Result, written};
use crate::terminal;

/// Stands for a job with no profile.
const NO_PROFILE: &str = "?";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make profiles from Nsight Compute's CSV export
    Import(Import),
    /// Fit profiles to slowdowns that were observed in pairs
    Fit(Fit),
    /// Predict each job's slowdown in a group on one GPU
    Predict(Predict),
}

#[derive(clap::Args)]
pub struct Import {
    /// The output of ncu --csv
    #[arg(long, value_name = "FILE")]
    counters: PathBuf,
    /// The file of profiles to add to; it is created if need be
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Make one profile of this name from all the launches [default: one for each kernel]
    #[arg(long)]
    name: Option<String>,
    /// The GPU's number of multiprocessors, if the export has neither that nor the waves
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sms: Option<u32>,
}

#[derive(clap::Args)]
pub struct Fit {
    /// A table of victim, aggressor and slowdown
    #[arg(long, value_name = "FILE")]
    pairs: PathBuf,
    /// Where to write the profiles; - is standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Profiles to start from, which tie the channels to the parts of a GPU
    #[arg(long, value_name = "FILE")]
    profiles: Option<PathBuf>,
    /// Take only the rows that have this in their column gpu
    #[arg(long, value_name = "MODEL")]
    gpu: Option<String>,
    /// How the pairs shared their GPU: mps or time-slicing [default: as --profiles says, or else mps]
    #[arg(long, value_name = "WAY")]
    sharing: Option<Sharing>,
}

#[derive(clap::Args)]
pub struct Predict {
    /// The file of profiles
    #[arg(long, value_name = "FILE")]
    profiles: PathBuf,
    /// How the GPU is shared: mps or time-slicing [default: as the file says]
    #[arg(long, value_name = "WAY")]
    sharing: Option<Sharing>,
    /// Each job's profile; ? is a job that has none
    #[arg(required = true, value_name = "PROFILE")]
    group: Vec<String>,
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Import(args) => import(&args),
            Self::Fit(args) => fit(&args),
            Self::Predict(args) => predict(&args),
        }
    }
}

fn import(args: &Import) -> Result {
    let profile_file = ProfileFile::open(&args.out, &[&args.counters])?;
    let mut options = CounterOptions::default();
    (options.name, options.multiprocessors) = (args.name.as_ref().map(|name| name.trim().to_owned()), args.sms);
    let profiles = formats::read_counters(&args.counters, &options)?;
    terminal::warn(&profiles.warnings);
    profile_file.add(profiles.value)
}

fn fit(args: &Fit) -> Result {
    let inputs: Vec<&Path> = args.profiles.as_deref().into_iter().chain([args.pairs.as_path()]).collect();
    let out = OutputFile::new(&args.out, &inputs)?;
    let mut known = args.profiles.as_ref().map_or(Ok(Profiles::new(Sharing::Mps)), formats::read_profiles)?;
    known.sharing = args.sharing.unwrap_or(known.sharing);
    let pairs = formats::read_pairs(&args.pairs, args.gpu.as_deref())?;
    terminal::warn(&pairs.warnings);
    let fit = interference::fit(&pairs.value, &known)?;
    if fit.profiles.anonymous_channels && !known.anonymous_channels && !known.by_name.is_empty() {
        let cause = "no workload of the pairs has channels among the profiles to start from";
        return Err(
            InputError::new("conflicting_fields", cause, "use the same names in both, or drop --profiles").into()
        );
    }
    written(&args.out, out.write(|writer| formats::write_profiles(writer, &fit.profiles)))?;
    printing::summary(
        [&out],
        &[format!("wrote {} profile(s), from {} slowdown(s)", fit.profiles.by_name.len(), pairs.value.len())],
    );
    if let Some(Pair { victim, aggressor, slowdown, .. }) = fit.uncovered.first() {
        let worst = format!("the worst is {victim:?} beside {aggressor:?}, at {slowdown:.2}x");
        terminal::warn(&[format!(
            "{} observed slowdown(s) exceed the cautious estimate; {worst}",
            fit.uncovered.len()
        )]);
    }
    match fit.held_out_error {
        Some(error) => printing::summary([&out], &[format!("mean error on pairs held out: {:.1}%", 100.0 * error)]),
        None => terminal::warn(&["there are too few pairs to test the fit, so its margins are wide".into()]),
    }
    Ok(())
}

fn predict(args: &Predict) -> Result {
    let profiles = formats::read_profiles(&args.profiles)?;
    let group: Vec<Option<&str>> =
        args.group.iter().map(|name| Some(name.trim()).filter(|&name| name != NO_PROFILE)).collect();
    if let Some(name) = group.iter().flatten().find(|&&name| !profiles.by_name.contains_key(name)) {
        let (cause, remedy) =
            (format!("there is no profile {name:?}"), "name one of the file's, or ? for a job with none");
        return Err(InputError::new("invalid_option", cause, remedy).into());
    }
    let slowdowns = interference::predict(&profiles, args.sharing.unwrap_or(profiles.sharing), &group)?;
    let width = args.group.iter().map(|name| name.chars().count()).fold("profile".len(), usize::max).min(60);
    terminal::say(&format!("{:<width$}  expected   at most  mostly through", "profile"));
    // A bound of the figure shown must be kept, so it is rounded up.
    let factor = |milli: u64| format!("{:.2}x", milli.div_ceil(10) as f64 / 100.0);
    for ((name, known), slowdown) in args.group.iter().zip(&group).zip(slowdowns) {
        let expected = if known.is_some() { factor(slowdown.expected_milli) } else { "unknown".into() };
        let channel = slowdown.channel.map(|channel| profiles.title(channel)).unwrap_or_default();
        let line = format!("{name:<width$}  {expected:>8}  {:>8}  {channel}", factor(slowdown.upper_milli));
        terminal::say(line.trim_end());
    }
    Ok(())
}
