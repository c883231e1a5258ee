//! The devices that parity tests run on.

mod broken;
mod emulator;

use std::io::Write;
use std::sync::OnceLock;

pub(crate) use self::broken::{broken_gpu_for, with_broken_gpu};
use super::peers::open_peers;
use super::select::{adapters, cuda_gpu, proven, wgpu_gpu};
use super::{Gpu, webgpu};

/// Every GPU present: real CUDA, wgpu with subgroups and without, and the CUDA sources compiled for the host.
///
/// `SWARMFIT_REQUIRE_TOOLS=1` makes it a failure to lack wgpu or the host's, and `SWARMFIT_REQUIRE_GPU=1` to lack
/// hardware behind CUDA and wgpu. `SWARMFIT_TEST_DEVICE` keeps only `cuda`, `wgpu` or `host`.
pub(crate) fn gpus() -> Vec<Gpu> {
    static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
    let found = GPUS.get_or_init(|| {
        let hardware = is_set("SWARMFIT_REQUIRE_GPU");
        let tools = is_set("SWARMFIT_REQUIRE_TOOLS");
        let mut found = Vec::new();
        if is_wanted("cuda") {
            found.extend(present("CUDA on a GPU", cuda_gpu().clone(), hardware));
        }
        if is_wanted("wgpu") {
            let wgpu = wgpu_gpu().clone();
            let is_hardware = wgpu.as_ref().is_ok_and(|gpu| !gpu.identity().software);
            assert!(!hardware || is_hardware, "wgpu has no GPU: {wgpu:?}");
            found.extend(present("wgpu", wgpu, tools));
            found.extend(adapters().as_ref().ok().and_then(|all| {
                present("wgpu without subgroups", proven(webgpu::open(&all[0], wgpu::Features::empty())), tools)
            }));
        }
        if is_wanted("host") {
            found.extend(present("CUDA compiled for the host", emulator::open(), tools));
        }
        found
    });
    found.clone()
}

/// Sets of devices that can share one search: all of [`gpus`] together, and each back end that has several GPUs.
pub(crate) fn gpu_sets() -> Vec<Vec<Gpu>> {
    let with_peers = |first: &Gpu| {
        let peers = open_peers(first.backend(), usize::MAX).into_iter().map(Result::unwrap);
        Vec::from_iter(std::iter::once(first.clone()).chain(peers))
    };
    let firsts = [is_wanted("cuda").then(cuda_gpu), is_wanted("wgpu").then(wgpu_gpu)];
    let of_back_ends = firsts.into_iter().flatten().flatten().map(with_peers);
    std::iter::once(gpus()).chain(of_back_ends).filter(|set| set.len() > 1).collect()
}

fn is_wanted(device: &str) -> bool {
    let Ok(only) = std::env::var("SWARMFIT_TEST_DEVICE") else { return true };
    assert!(["cuda", "wgpu", "host"].contains(&only.as_str()), "SWARMFIT_TEST_DEVICE is not cuda, wgpu or host");
    only == device
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

fn present(what: &str, opened: Result<Gpu, String>, required: bool) -> Option<Gpu> {
    if let Err(cause) = &opened {
        assert!(!required, "{what} is required: {cause}");
        // Past the harness, which hides what a passing test prints.
        std::io::stderr().write_all(format!("skipped: kernel tests for {what}: {cause}\n").as_bytes()).unwrap();
    }
    opened.ok()
}
