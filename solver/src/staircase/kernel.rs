//! A kernel, and what is known of its blocks.

use super::occupancy::{BlockShape, GpuLimits, Occupancy, within};
use super::times::{BlockTime, RunTime};
use super::waves::Waves;
use crate::InputError;
use crate::model::quoted;

/// The most blocks in a file of block times, or in one simulation.
pub const MAX_BLOCKS: u32 = 10_000_000;

/// A kernel on one GPU, with the times of its blocks that have ended.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) blocks: u32,
    /// By block number.
    pub(crate) times: Vec<BlockTime>,
    pub(super) gpu: GpuLimits,
    pub(super) shape: BlockShape,
    pub(super) occupancy: Occupancy,
}

impl Kernel {
    pub(crate) fn new(name: String, blocks: u32, shape: BlockShape, gpu: GpuLimits) -> Result<Self, InputError> {
        within("blocks", blocks, 1, i32::MAX as u32)?;
        Ok(Self { name, blocks, times: Vec::new(), gpu, shape, occupancy: gpu.occupancy(shape)? })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The blocks of its grid.
    pub fn blocks(&self) -> u32 {
        self.blocks
    }

    /// How many of them run at once.
    pub fn occupancy(&self) -> Occupancy {
        self.occupancy
    }

    /// How long it took, if all its blocks have ended.
    pub fn measured_ns(&self) -> Option<u64> {
        self.times.iter().map(|time| time.end_ns).max().filter(|_| self.times.len() == self.blocks as usize)
    }

    /// The prediction once this many blocks had ended, or all that are known if they are fewer. `None` with none.
    pub fn run_time_after(&self, ended_blocks: u32) -> Option<RunTime> {
        let (mut times, mut waves) = (self.times.clone(), Waves::new(self.blocks, self.occupancy));
        times.sort_by_key(|time| time.end_ns);
        times.into_iter().take(ended_blocks as usize).for_each(|time| waves.block_ended(time));
        waves.run_time()
    }

    pub(super) fn require_times(&self) -> Result<(), InputError> {
        if self.times.is_empty() {
            let cause = format!("no block of the kernel {} has a time", quoted(&self.name));
            return Err(InputError::new("missing_value", cause, "add its blocks to the file of block times"));
        }
        Ok(())
    }
}
