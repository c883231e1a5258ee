//! The times of a block, and of a whole kernel.

/// When one block ran, from the start of its kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct BlockTime {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl BlockTime {
    pub fn time_ns(self) -> u64 {
        self.end_ns - self.start_ns
    }
}

/// A kernel's whole run time, as predicted at one moment.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct RunTime {
    /// The blocks that had ended.
    pub ended_blocks: u32,
    /// When the last of them did.
    pub elapsed_ns: f64,
    /// The best estimate.
    pub expected_ns: f64,
    /// A low one.
    pub low_ns: f64,
    /// A high one.
    pub high_ns: f64,
    /// The plain Staircase: the waves, rounded up, times the mean block time.
    pub plain_ns: f64,
}
