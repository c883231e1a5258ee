//! The flags that name a GPU and its kernels.

use std::path::PathBuf;

use swarmfit_solver::formats;
use swarmfit_solver::staircase::{GpuLimits, Kernel};

use crate::commands::printing::names;
use crate::failure::Result;
use crate::terminal;

#[derive(clap::Args)]
pub struct GpuFlags {
    #[arg(long, value_name = "MODEL",
        help = format!("The GPU: {}", names(&Vec::from_iter(GpuLimits::ALL.iter().map(|gpu| gpu.name())))))]
    gpu: GpuLimits,
    /// Its multiprocessors, for a PCIe card, a MIG slice or another GPU of the same compute capability
    #[arg(long, value_name = "N")]
    sms: Option<u32>,
}

impl GpuFlags {
    pub fn limits(&self) -> Result<GpuLimits> {
        Ok(self.gpu.with_sms(self.sms.unwrap_or(self.gpu.sms()))?)
    }
}

#[derive(clap::Args)]
pub struct KernelFiles {
    /// Each kernel's blocks, threads, registers and shared memory, as CSV
    #[arg(long, value_name = "FILE")]
    pub kernels: PathBuf,
    /// When each block started and ended, as CSV
    #[arg(long, value_name = "FILE")]
    pub blocks: PathBuf,
    #[command(flatten)]
    pub gpu: GpuFlags,
}

impl KernelFiles {
    pub fn read(&self) -> Result<Vec<Kernel>> {
        let kernels = formats::read_kernels(&self.kernels, &self.blocks, self.gpu.limits()?)?;
        terminal::warn(&kernels.warnings);
        Ok(kernels.value)
    }
}
