//! The other GPUs of a back end, which share a large search with its first.

use std::sync::{LazyLock, OnceLock};

use super::driver::Fallible;
use super::select::{adapters, proven};
use super::{Backend, Gpu, Work, auto, cuda, webgpu};

/// A place for each GPU after the first, filled by the one try at opening it.
type Peers = Vec<OnceLock<Result<Gpu, String>>>;

static CUDA: LazyLock<Peers> = LazyLock::new(|| after_first(cuda::count().unwrap_or(0)));
static WGPU: LazyLock<Peers> = LazyLock::new(|| after_first(adapters().as_ref().map_or(0, Vec::len)));

fn after_first(gpus: usize) -> Peers {
    (1..gpus).map(|_| OnceLock::new()).collect()
}

/// `first`, which [`select`](super::select) gave, and as many more of its back end's GPUs as `work` gains from.
/// One that does not open is left out.
pub(crate) fn with_peers(first: &Gpu, work: &Work) -> Vec<Gpu> {
    let backend = first.backend();
    let are_open = peers(backend).first().is_some_and(|peer| peer.get().is_some());
    let useful = auto::with_timings(|timings| auto::useful_gpus(work, timings, &first.identity().name, are_open));
    std::iter::once(first.clone()).chain(open_peers(backend, useful - 1).into_iter().flatten()).collect()
}

/// Up to `limit` of them, each with the reason if it does not work. They open side by side.
pub(super) fn open_peers(backend: Backend, limit: usize) -> Vec<Result<Gpu, String>> {
    let wanted = || (1..).zip(peers(backend)).take(limit);
    std::thread::scope(|scope| {
        for (index, peer) in wanted().filter(|(_, peer)| peer.get().is_none()) {
            scope.spawn(move || peer.get_or_init(|| proven(open(backend, index))));
        }
    });
    wanted().filter_map(|(_, peer)| peer.get().cloned()).collect()
}

fn peers(backend: Backend) -> &'static Peers {
    if backend == Backend::Cuda { &CUDA } else { &WGPU }
}

fn open(backend: Backend, index: usize) -> Fallible<Gpu> {
    match backend {
        Backend::Cuda => cuda::open(index),
        _ => webgpu::open(&adapters().as_ref().map_err(String::clone)?[index], wgpu::Features::SUBGROUP),
    }
}
