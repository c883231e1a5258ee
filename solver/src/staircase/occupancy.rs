//! How many blocks of a kernel a multiprocessor holds, by the rules of NVIDIA's occupancy calculator.

use std::str::FromStr;

use crate::InputError;
use crate::base::text::by_name;

const WARP_THREADS: u32 = 32;
const MAX_BLOCK_THREADS: u32 = 1024;
const MAX_THREAD_REGISTERS: u32 = 255;
const SM_REGISTERS: u32 = 65_536;
/// A multiprocessor's registers are split evenly among its warp schedulers, and a warp's lie with one of them.
const WARP_SCHEDULERS: u32 = 4;
/// A warp is given registers in multiples of this.
const REGISTER_UNIT: u32 = 256;
const MAX_SMS: u32 = 1024;

/// What one block of a kernel needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockShape {
    /// Its threads.
    pub threads: u32,
    /// Registers of each thread.
    pub registers: u32,
    /// Shared memory, static and dynamic together.
    pub shared_bytes: u32,
}

impl BlockShape {
    /// A block of this size.
    pub const fn new(threads: u32, registers: u32, shared_bytes: u32) -> Self {
        Self { threads, registers, shared_bytes }
    }
}

/// The limits of an NVIDIA GPU. It parses from a name in [`GpuLimits::ALL`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GpuLimits {
    name: &'static str,
    sms: u32,
    warps: u32,
    blocks: u32,
    shared_bytes: u32,
    /// What the system takes of shared memory for each block.
    reserved_bytes: u32,
    shared_unit_bytes: u32,
}

/// The blocks that one multiprocessor holds, under each limit alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// By its count of warps.
    pub by_warps: u32,
    /// By its registers.
    pub by_registers: u32,
    /// By its shared memory, all of it configured as such; `None` for a block that takes none.
    pub by_shared_memory: Option<u32>,
    /// By its count of blocks.
    pub by_blocks: u32,
    /// Under them all; at least one.
    pub blocks_per_sm: u32,
    /// The same on the whole GPU: one wave.
    pub resident_blocks: u32,
    /// The part of its warps that they fill, in percent.
    pub warps_percent: u32,
}

/// Warps, registers, shared bytes and blocks.
pub(super) type Amounts = [u32; 4];

const fn gpu(name: &'static str, major: u32, sms: u32, [warps, blocks, shared_kib]: [u32; 3]) -> GpuLimits {
    let (reserved_bytes, shared_unit_bytes) = if major >= 8 { (1024, 128) } else { (0, 256) };
    GpuLimits { name, sms, warps, blocks, shared_bytes: shared_kib << 10, reserved_bytes, shared_unit_bytes }
}

impl GpuLimits {
    /// The GPUs known by name. Another of the same compute capability differs only in [`Self::with_sms`].
    pub const ALL: &[Self] = &[
        gpu("h200", 9, 132, [64, 32, 228]),
        gpu("h100", 9, 132, [64, 32, 228]),
        gpu("l40s", 8, 142, [48, 24, 100]),
        gpu("l4", 8, 58, [48, 24, 100]),
        gpu("a100", 8, 108, [64, 32, 164]),
        gpu("a10", 8, 72, [48, 16, 100]),
        gpu("t4", 7, 40, [32, 16, 64]),
        gpu("v100", 7, 80, [64, 32, 96]),
    ];

    /// Its name, in lower case.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// Its multiprocessors.
    pub const fn sms(self) -> u32 {
        self.sms
    }

    /// The same with another count of multiprocessors, as on a PCIe card or a MIG slice.
    pub fn with_sms(self, sms: u32) -> Result<Self, InputError> {
        within("multiprocessors", sms, 1, MAX_SMS).map(|()| Self { sms, ..self })
    }

    /// Refuses a block that could not be launched.
    pub fn occupancy(self, block: BlockShape) -> Result<Occupancy, InputError> {
        within("threads in a block", block.threads, 1, MAX_BLOCK_THREADS)?;
        within("registers a thread", block.registers, 1, MAX_THREAD_REGISTERS)?;
        within("bytes of shared memory a block", block.shared_bytes, 0, self.shared_bytes - self.reserved_bytes)?;
        let [warps, registers, shared_bytes, _] = self.footprint(block);
        let by_registers = SM_REGISTERS / WARP_SCHEDULERS / (registers / warps) * WARP_SCHEDULERS / warps;
        if by_registers == 0 {
            let cause =
                format!("{} threads of {} registers do not fit a multiprocessor", block.threads, block.registers);
            return Err(InputError::new("out_of_range", cause, "use fewer threads or registers"));
        }
        let (by_warps, by_shared_memory) = (self.warps / warps, self.shared_bytes.checked_div(shared_bytes));
        let blocks_per_sm = by_warps.min(by_registers).min(self.blocks).min(by_shared_memory.unwrap_or(u32::MAX));
        Ok(Occupancy {
            by_warps,
            by_registers,
            by_shared_memory,
            by_blocks: self.blocks,
            blocks_per_sm,
            resident_blocks: blocks_per_sm * self.sms,
            warps_percent: 100 * blocks_per_sm * warps / self.warps,
        })
    }

    pub(super) fn capacity(self) -> Amounts {
        [self.warps, SM_REGISTERS, self.shared_bytes, self.blocks]
    }

    /// What a block that can be launched takes.
    pub(super) fn footprint(self, block: BlockShape) -> Amounts {
        let warps = block.threads.div_ceil(WARP_THREADS);
        let registers = warps * (block.registers * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
        [warps, registers, (block.shared_bytes + self.reserved_bytes).next_multiple_of(self.shared_unit_bytes), 1]
    }
}

impl FromStr for GpuLimits {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        by_name("GPU", text, Self::ALL, Self::name)
    }
}

pub(super) fn within(things: &str, count: u32, least: u32, most: u32) -> Result<(), InputError> {
    if (least..=most).contains(&count) {
        return Ok(());
    }
    Err(InputError::new("out_of_range", format!("there are {count} {things}"), format!("give from {least} to {most}")))
}
