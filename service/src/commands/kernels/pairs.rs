//! `swarmfit kernels pairs`.

use serde_json::json;
use swarmfit_solver::staircase::{self, BlockPolicy, Figures};

use super::figures::{FIGURE_TITLES, figure_cells, figures_as_json};
use super::flags::KernelFiles;
use crate::commands::printing;
use crate::commands::words::counted;
use crate::failure::Result;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: KernelFiles,
    /// Run each kernel with its grid this many times as large
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,4")]
    lengths: Vec<u32>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let kernels = args.files.read()?;
    let means = staircase::all_pairs(&kernels, &args.lengths, BlockPolicy::ALL)?;
    let pairs = kernels.len() * (kernels.len() - 1) * args.lengths.len().pow(2);
    let each = || BlockPolicy::ALL.iter().copied().zip(means.iter().copied());
    if args.json {
        let policies = Vec::from_iter(each().map(|(policy, figures)| figures_as_json(policy, figures)));
        return printing::json(json!({"pairs": pairs, "policies": policies}));
    }
    let titles = [FIGURE_TITLES.as_slice(), &["STP over fifo", "ANTT", "fairness"]].concat();
    let row = |(policy, own): (BlockPolicy, Figures)| {
        let gains = [own.stp / means[0].stp, means[0].antt / own.antt, own.fairness / means[0].fairness];
        figure_cells(policy, own).into_iter().chain(gains.map(|gain| format!("{gain:.2}x"))).collect()
    };
    terminal::say(&format!("Geometric means over {}.", counted(pairs, "ordered pair")));
    printing::table(&titles, each().map(row)).iter().for_each(|line| terminal::say(line));
    Ok(())
}
