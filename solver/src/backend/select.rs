//! Which processor takes a piece of work. Each device is opened at most once in a process.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::auto::{self, Presence, Verdict};
use super::driver::Fallible;
use super::{Backend, Gpu, Work, adapters, cuda, probe, webgpu};
use crate::{Error, Result};

static CUDA: OnceLock<Attempt<Gpu>> = OnceLock::new();
static WGPU: OnceLock<Attempt<Gpu>> = OnceLock::new();
static ADAPTERS: OnceLock<Attempt<Vec<wgpu::Adapter>>> = OnceLock::new();

/// The one try at opening something.
struct Attempt<T> {
    outcome: Result<T, String>,
    took: Duration,
}

impl<T> Attempt<T> {
    fn once(cell: &OnceLock<Self>, open: impl FnOnce() -> Result<T, String>) -> &Result<T, String> {
        let attempt = cell.get_or_init(|| {
            let began = Instant::now();
            Self { outcome: open(), took: began.elapsed() }
        });
        &attempt.outcome
    }
}

/// Where one piece of work runs.
#[derive(Debug, Clone)]
pub(crate) enum Processor {
    Cpu,
    Gpu(Gpu),
}

impl Processor {
    /// Never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        match self {
            Self::Cpu => Backend::Cpu,
            Self::Gpu(gpu) => gpu.backend(),
        }
    }
}

/// The processor of a named back end, or the one that `auto` expects to finish `work` first.
pub(crate) fn select(backend: Backend, work: Work) -> Result<Processor> {
    #[cfg(test)]
    if let Some(broken) = super::testing::broken_gpu_for(backend) {
        return Ok(Processor::Gpu(broken));
    }
    let named = match backend {
        Backend::Cpu => return Ok(Processor::Cpu),
        Backend::Auto => return select(automatic(&work), work),
        Backend::Cuda => cuda_gpu(),
        Backend::Wgpu => wgpu_gpu(),
    };
    named.clone().map(Processor::Gpu).map_err(|cause| Error::Backend { backend: backend.name(), cause })
}

/// The CPU, or a back end that is open. No device is unopened after a try, so the loop ends.
fn automatic(work: &Work) -> Backend {
    if auto::is_tiny(work) {
        return Backend::Cpu;
    }
    loop {
        match auto::with_timings(|timings| auto::decide(work, timings, &presence)) {
            Verdict::RunOn(backend) => return backend,
            Verdict::Open(Backend::Cuda) => _ = cuda_gpu(),
            Verdict::Open(_) if is_hardware(adapters()) => _ = wgpu_gpu(),
            Verdict::Open(_) => {}
        }
    }
}

/// Opens nothing, and waits for no other thread that does.
fn presence(backend: Backend) -> Presence<'static> {
    let lacks_adapter = || ADAPTERS.get().is_some_and(|found| !is_hardware(&found.outcome));
    match if backend == Backend::Cuda { CUDA.get() } else { WGPU.get() } {
        Some(Attempt { outcome: Ok(gpu), .. }) if !gpu.identity().software => Presence::Open(&gpu.identity().name),
        None if backend == Backend::Cuda || !lacks_adapter() => Presence::Unopened,
        _ => Presence::Unusable,
    }
}

fn is_hardware(found: &Result<Vec<wgpu::Adapter>, String>) -> bool {
    found.as_ref().is_ok_and(|found| !adapters::is_software(&found[0]))
}

/// What it took this process to open a back end's device; zero if it has not tried.
pub(crate) fn opening_time(backend: Backend) -> Duration {
    let took = match backend {
        Backend::Cuda => CUDA.get().map(|gpu| gpu.took),
        Backend::Wgpu => ADAPTERS.get().zip(WGPU.get()).map(|(adapter, gpu)| adapter.took + gpu.took),
        Backend::Auto | Backend::Cpu => None,
    };
    took.unwrap_or_default()
}

pub(super) fn cuda_gpu() -> &'static Result<Gpu, String> {
    Attempt::once(&CUDA, || proven(cuda::open(0)))
}

pub(super) fn wgpu_gpu() -> &'static Result<Gpu, String> {
    let found = adapters();
    Attempt::once(&WGPU, || proven(webgpu::open(&found.as_ref()?[0], wgpu::Features::SUBGROUP)))
}

/// Never empty.
pub(super) fn adapters() -> &'static Result<Vec<wgpu::Adapter>, String> {
    Attempt::once(&ADAPTERS, || adapters::find().map_err(|cause| cause.to_string()))
}

pub(super) fn proven(opened: Fallible<Gpu>) -> Result<Gpu, String> {
    let gpu = opened.map_err(|cause| cause.to_string())?;
    match probe::check(&gpu, 200).and_then(|()| probe::check_warp(&gpu, 5)) {
        Ok(()) => Ok(gpu),
        Err(Error::Backend { cause, .. }) => Err(cause),
        Err(other) => Err(other.to_string()),
    }
}
