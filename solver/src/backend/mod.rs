//! The processors that kernels run on.

mod adapters;
pub(crate) mod arbiter;
mod auto;
pub(crate) mod bench_case;
mod bulk;
mod choice;
mod cuda;
mod devices;
mod driver;
mod fallback;
mod gpu;
mod host;
mod peers;
mod pinned;
mod pool;
mod probe;
mod select;
mod sharing;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod webgpu;
mod work;

pub(crate) use auto::{Timing, adopt as adopt_timing, save as save_timings};
pub(crate) use bulk::one_ahead;
pub use choice::Backend;
pub use devices::{DeviceReport, devices};
pub(crate) use driver::{Kernel, WARP_LANES};
pub(crate) use fallback::or_on_cpu;
#[doc(hidden)]
pub use fallback::{fallbacks, watch_for_fallback};
pub(crate) use gpu::{Buffer, Download, Fence, Gpu};
#[doc(hidden)]
pub use host::Host;
pub(crate) use peers::with_peers;
pub(crate) use select::{Processor, opening_time, select};
pub(crate) use sharing::shared_cuda_gpu;
#[doc(hidden)]
pub use work::Operation;
pub(crate) use work::Work;
