//! `swarmfit kernels predict`.

use std::num::NonZeroU32;

use serde_json::{Value, json};
use swarmfit_solver::staircase::{Kernel, RunTime};

use super::flags::KernelFiles;
use crate::commands::printing;
use crate::failure::Result;
use crate::terminal;

const TITLES: [&str; 10] =
    ["kernel", "blocks", "wave", "ended", "predicted us", "low", "high", "measured us", "error", "plain error"];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: KernelFiles,
    /// Predict as of when this many blocks had ended [default: a wave for a kernel that has ended, else all so far]
    #[arg(long, value_name = "BLOCKS")]
    after: Option<NonZeroU32>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

struct Row<'a> {
    kernel: &'a Kernel,
    time: RunTime,
    /// Of the model and of the plain Staircase, as parts of the measured time.
    errors: Option<[f64; 2]>,
}

pub fn run(args: &Args) -> Result {
    let (kernels, mut rows) = (args.files.read()?, Vec::new());
    for kernel in &kernels {
        let usual = kernel.measured_ns().map_or(u32::MAX, |_| kernel.occupancy().resident_blocks);
        let Some(time) = kernel.run_time_after(args.after.map_or(usual, u32::from)) else {
            terminal::warn(&[format!("no block of the kernel {:?} has ended, so it is left out", kernel.name())]);
            continue;
        };
        let measured_ns = kernel.measured_ns().filter(|&ns| ns > 0);
        let errors = measured_ns.map(|ns| [time.expected_ns, time.plain_ns].map(|guess| guess / ns as f64 - 1.0));
        rows.push(Row { kernel, time, errors });
    }
    let [error, plain] = [0, 1].map(|at| median(rows.iter().filter_map(|row| Some(row.errors?[at].abs())).collect()));
    if args.json {
        let kernels: Vec<Value> = rows.iter().map(as_json).collect();
        return printing::json(json!({"kernels": kernels, "median_error": error, "plain_median_error": plain}));
    }
    printing::table(&TITLES, rows.iter().map(cells)).iter().for_each(|line| terminal::say(line));
    if let Some((error, plain)) = error.zip(plain) {
        terminal::say(&format!("median error {:.1}%; the plain Staircase's {:.1}%", 100.0 * error, 100.0 * plain));
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

fn cells(Row { kernel, time, errors }: &Row) -> Vec<String> {
    let counts = [kernel.blocks(), kernel.occupancy().resident_blocks, time.ended_blocks].map(|n| n.to_string());
    let times_ns =
        [time.expected_ns, time.low_ns, time.high_ns].into_iter().chain(kernel.measured_ns().map(|ns| ns as f64));
    let errors = errors.iter().flatten().map(|error| format!("{:+.1}%", 100.0 * error));
    let times = times_ns.map(|ns| format!("{:.1}", ns / 1e3));
    [kernel.name().to_owned()].into_iter().chain(counts).chain(times).chain(errors).collect()
}

fn as_json(Row { kernel, time, .. }: &Row) -> Value {
    json!({
        "kernel": kernel.name(),
        "blocks": kernel.blocks(),
        "resident_blocks": kernel.occupancy().resident_blocks,
        "ended_blocks": time.ended_blocks,
        "elapsed_ns": time.elapsed_ns,
        "expected_ns": time.expected_ns.round(),
        "low_ns": time.low_ns.round(),
        "high_ns": time.high_ns.round(),
        "plain_ns": time.plain_ns.round(),
        "measured_ns": kernel.measured_ns(),
    })
}
