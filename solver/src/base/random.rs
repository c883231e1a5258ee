//! A counter-based generator. The kernels have the same one, bit for bit.

/// A bijective scrambler of 32 bits.
fn mix(mut word: u32) -> u32 {
    word = (word ^ word >> 16).wrapping_mul(0x7feb_352d);
    word = (word ^ word >> 15).wrapping_mul(0x846c_a68b);
    word ^ word >> 16
}

/// Random numbers that depend only on what they are for, never on the order in which they are drawn.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stream(pub u32);

impl Stream {
    pub fn new(seed: u64) -> Self {
        Self(0).branch(seed as u32).branch((seed >> 32) as u32)
    }

    pub fn branch(self, counter: u32) -> Self {
        Self(self.draw(counter))
    }

    pub fn draw(self, counter: u32) -> u32 {
        mix(self.0 ^ mix(counter ^ 0x9e37_79b9))
    }

    /// A number below `bound`.
    pub fn below(self, counter: u32, bound: usize) -> usize {
        ((u64::from(self.draw(counter)) * bound as u64) >> 32) as usize
    }
}
