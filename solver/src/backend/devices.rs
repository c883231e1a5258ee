//! What each back end would run on.

use super::peers::open_peers;
use super::select::{cuda_gpu, wgpu_gpu};
use super::{Backend, Gpu};

/// What one back end would run on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceReport {
    /// The back end.
    pub backend: Backend,
    /// Its device's name, or why it is unavailable.
    pub device: Result<String, String>,
    /// The device is a software adapter, which `auto` never picks.
    pub software: bool,
    /// The back end's other GPUs, which share a large search with it: each one's name, or why it is left out.
    pub peers: Vec<Result<String, String>>,
}

/// Opens every back end, and reports on each in the order that `auto` prefers for large work.
pub fn devices() -> Vec<DeviceReport> {
    let name = |opened: Result<Gpu, String>| opened.map(|gpu| gpu.identity().name.clone());
    let report = |backend, opened: &Result<Gpu, String>| DeviceReport {
        backend,
        device: name(opened.clone()),
        software: opened.as_ref().is_ok_and(|gpu| gpu.identity().software),
        peers: open_peers(backend, if opened.is_ok() { usize::MAX } else { 0 }).into_iter().map(name).collect(),
    };
    let cpu = format!("{} threads, {}", rayon::current_num_threads(), std::env::consts::ARCH);
    vec![
        report(Backend::Cuda, cuda_gpu()),
        report(Backend::Wgpu, wgpu_gpu()),
        DeviceReport { backend: Backend::Cpu, device: Ok(cpu), software: false, peers: Vec::new() },
    ]
}
