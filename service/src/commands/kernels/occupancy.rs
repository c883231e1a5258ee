//! `swarmfit kernels occupancy`.

use serde_json::json;
use swarmfit_solver::staircase::BlockShape;

use super::flags::GpuFlags;
use crate::commands::printing;
use crate::failure::Result;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    gpu: GpuFlags,
    /// Threads in a block
    #[arg(long, value_name = "N")]
    threads: u32,
    /// Registers of each thread
    #[arg(long, value_name = "N")]
    registers: u32,
    /// Shared memory of each block, static and dynamic together
    #[arg(long, value_name = "N", default_value_t)]
    shared_bytes: u32,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let found = args.gpu.limits()?.occupancy(BlockShape::new(args.threads, args.registers, args.shared_bytes))?;
    let limits = [
        ("warps", Some(found.by_warps)),
        ("registers", Some(found.by_registers)),
        ("shared_memory", found.by_shared_memory),
        ("blocks", Some(found.by_blocks)),
    ];
    if args.json {
        return printing::json(json!({
            "blocks_per_sm": found.blocks_per_sm,
            "resident_blocks": found.resident_blocks,
            "warps_percent": found.warps_percent,
            "limits": serde_json::Map::from_iter(limits.map(|(name, blocks)| (name.to_owned(), json!(blocks)))),
        }));
    }
    let (each, all, percent) = (found.blocks_per_sm, found.resident_blocks, found.warps_percent);
    terminal::say(&format!("{each} block(s) on each multiprocessor, {all} in a wave, filling {percent}% of the warps"));
    for (name, blocks) in limits.into_iter().filter_map(|(name, blocks)| Some((name.replace('_', " "), blocks?))) {
        terminal::say(&format!("by {name:<14}{blocks:>4}{}", if blocks == each { "  the limit" } else { "" }));
    }
    Ok(())
}
