//! What to measure, and at which sizes.

use std::time::Duration;

use super::{Device, Host, Operation};
use crate::backend::{self, Backend, Processor, Work};
use crate::{Error, InputError, Result};

/// The most that [`Plan::run_limit`] can be.
pub const MAX_RUN_LIMIT: Duration = Duration::from_secs(60);

/// The settings of a benchmark.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The kernels to time.
    pub kernels: Vec<Operation>,
    /// Each must work. None stands for all that are present, and `auto`. The CPU runs in any case.
    pub backends: Option<Vec<Backend>>,
    /// Small inputs and few samples.
    pub quick: bool,
    /// A back end skips the sizes at which one run would take longer.
    pub run_limit: Duration,
}

pub(super) struct Scale {
    pub swarm_nodes: usize,
    pub query_nodes: usize,
    /// How many of each kernel's sizes are run.
    most_sizes: usize,
    /// For each figure.
    pub sampling_time: Duration,
    pub search_times_ms: &'static [u64],
}

/// The swarm's cluster is about as large as the public traces'.
const FULL: Scale = Scale {
    swarm_nodes: 1_000,
    query_nodes: 10_000,
    most_sizes: usize::MAX,
    sampling_time: Duration::from_millis(250),
    search_times_ms: &[30, 100, 300, 1_000, 3_000],
};
const QUICK: Scale = Scale {
    swarm_nodes: 16,
    query_nodes: 200,
    most_sizes: 3,
    sampling_time: Duration::from_millis(10),
    search_times_ms: &[10, 30, 100],
};

impl Scale {
    pub fn sizes(&self, operation: Operation) -> &'static [usize] {
        let all: &[usize] = match operation {
            Operation::Swarm | Operation::Replay => &[1, 4, 16, 64, 256, 1_024, 4_096],
            // The last fits the 128 MiB that WebGPU promises a buffer.
            Operation::Hilbert => &[100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000],
            Operation::Queries => &[10, 100, 1_000, 10_000, 100_000],
            Operation::Predict => &[100, 1_000, 10_000, 100_000, 1_000_000, 4_000_000],
        };
        &all[..all.len().min(self.most_sizes)]
    }
}

impl Plan {
    /// Refuses settings that are out of range.
    pub fn validate(&self) -> Result<(), InputError> {
        if self.run_limit.is_zero() || self.run_limit > MAX_RUN_LIMIT {
            let cause = format!("the limit on a run is {} s", self.run_limit.as_secs_f64());
            let remedy = format!("give more than 0 and at most {} seconds", MAX_RUN_LIMIT.as_secs());
            return Err(InputError::new("invalid_option", cause, remedy));
        }
        Ok(())
    }

    pub(super) fn scale(&self) -> &'static Scale {
        if self.quick { &QUICK } else { &FULL }
    }

    pub(super) fn includes(&self, backend: Backend) -> bool {
        backend == Backend::Cpu || self.backends.as_ref().is_none_or(|named| named.contains(&backend))
    }

    /// In the order of [`backend::devices`]. One that was not asked for stays closed.
    pub(super) fn open_devices(&self) -> Result<Vec<Device>> {
        let open = |backend| {
            let device = Device { backend, ..Device::default() };
            match backend::select(backend, Work::NONE) {
                Ok(Processor::Cpu) => Ok(Device { name: Some(Host::this().cpu), ..device }),
                Ok(Processor::Gpu(gpu)) => Ok(Device {
                    name: Some(gpu.identity().name.clone()),
                    driver: Some(gpu.identity().driver.clone()),
                    software: gpu.identity().software,
                    opening_s: backend::opening_time(backend).as_secs_f64(),
                    ..device
                }),
                Err(Error::Backend { cause, .. }) if self.backends.is_none() => {
                    Ok(Device { unavailable: Some(cause), ..device })
                }
                Err(error) => Err(error),
            }
        };
        [Backend::Cuda, Backend::Wgpu, Backend::Cpu].into_iter().filter(|&one| self.includes(one)).map(open).collect()
    }
}
