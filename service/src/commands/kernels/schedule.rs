//! `swarmfit kernels simulate`.

use std::path::PathBuf;

use serde_json::{Value, json};
use swarmfit_solver::InputError;
use swarmfit_solver::formats::{self, OutputFile};
use swarmfit_solver::staircase::{self, BlockPolicy, Kernel, Launch};

use super::figures::{FIGURE_TITLES, Run, cells, figures_as_json, launch_name};
use super::flags::KernelFiles;
use super::timeline;
use crate::commands::printing::{self, names};
use crate::failure::{Result, written};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: KernelFiles,
    /// A kernel to launch, with its grid LENGTH times as large, at a TIME such as 0.2ms; repeat it for each
    /// [default: every kernel once, at zero]
    #[arg(long, value_name = "NAME[:LENGTH][@TIME]")]
    launch: Vec<String>,
    #[arg(long, value_delimiter = ',', help = format!("The policies to compare [default: {}]", names(BlockPolicy::ALL)))]
    policy: Vec<BlockPolicy>,
    /// Write a self-contained page with each policy's timeline
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let page = args.report.as_deref().map(|path| OutputFile::new(path, &[&args.files.kernels, &args.files.blocks]));
    let page = page.transpose()?;
    printing::require_one_output(&page, args.json, "--report and --json")?;
    let kernels = args.files.read()?;
    let launches: Vec<Launch> = match args.launch.as_slice() {
        [] => kernels.iter().map(|kernel| Launch::new(kernel, 1, 0)).collect(),
        texts => texts.iter().map(|text| launch(text, &kernels)).collect::<Result<_, InputError>>()?,
    };
    let policies = BlockPolicy::ALL.iter().filter(|policy| args.policy.is_empty() || args.policy.contains(policy));
    let runs = policies.map(|&policy| Ok((policy, staircase::simulate(&launches, policy, &mut |_| ())?)));
    let runs: Vec<Run> = runs.collect::<Result<_>>()?;

    if let Some((path, file)) = args.report.as_ref().zip(page.as_ref()) {
        let html = timeline::page(&launches, &runs, args.files.gpu.limits()?)?;
        written(path, file.write(|writer| writer.write_all(html.as_bytes())))?;
    }
    if args.json {
        return printing::json(json!({"policies": Vec::from_iter(runs.iter().map(|run| as_json(&launches, run)))}));
    }
    let names: Vec<String> = launches.iter().map(launch_name).collect();
    let titles: Vec<&str> = FIGURE_TITLES.into_iter().chain(names.iter().map(String::as_str)).collect();
    printing::summary(&page, &printing::table(&titles, runs.iter().map(cells)));
    Ok(())
}

/// A kernel's own name may hold the marks, as in `ns::saxpy`.
fn launch<'a>(text: &str, kernels: &'a [Kernel]) -> Result<Launch<'a>, InputError> {
    let named = |name: &str| kernels.iter().find(|kernel| kernel.name() == name);
    let (rest, time) = text.rsplit_once('@').filter(|_| named(text).is_none()).unwrap_or((text, "0"));
    let length = rest.rsplit_once(':').and_then(|(name, length)| Some((name, length.parse().ok()?)));
    let (name, length) = length.filter(|_| named(rest).is_none()).unwrap_or((rest, 1));
    let unknown = || {
        InputError::new("unknown_kernel", format!("no kernel is named {name:?}"), "write NAME, NAME:4 or NAME:4@0.2ms")
    };
    let arrival_ns = formats::parse_duration(time)?.as_nanos().try_into().unwrap_or(u64::MAX);
    Ok(Launch::new(named(name).ok_or_else(unknown)?, length, arrival_ns))
}

fn as_json(launches: &[Launch], (policy, schedule): &Run) -> Value {
    let entry = |(at, launch): (usize, &Launch)| {
        json!({
            "kernel": launch.kernel.name(),
            "length": launch.length,
            "arrival_ns": launch.arrival_ns,
            "end_ns": schedule.ends_ns[at],
            "slowdown": schedule.slowdowns[at],
        })
    };
    let mut value = figures_as_json(*policy, schedule.figures);
    value["launches"] = launches.iter().enumerate().map(entry).collect();
    value
}
