//! The online model. It is told of each block as it ends, and of nothing else.

use super::occupancy::Occupancy;
use super::times::{BlockTime, RunTime};
use crate::base::pace::Pace;

/// Times are nanoseconds since the kernel started.
pub(super) struct Waves {
    blocks: f64,
    occupancy: Occupancy,
    ended: u32,
    pace: Pace,
    first_end_ns: Option<u64>,
    now_ns: f64,
    /// When the count of ended blocks last reached a whole number of waves.
    wave_end_ns: f64,
    /// Blocks of the first wave that a later one ended before. Nothing tells how long they are.
    overtaken: u32,
}

impl Waves {
    pub fn new(blocks: u32, occupancy: Occupancy) -> Self {
        let (blocks, pace) = (blocks.into(), Pace::default());
        Self { blocks, occupancy, ended: 0, pace, first_end_ns: None, now_ns: 0.0, wave_end_ns: 0.0, overtaken: 0 }
    }

    /// Blocks come in the order of their ends.
    pub fn block_ended(&mut self, block: BlockTime) {
        let first_end_ns = *self.first_end_ns.get_or_insert(block.end_ns);
        (self.ended, self.now_ns) = (self.ended + 1, block.end_ns as f64);
        self.pace.add(block.time_ns() as f64, 1.0);
        self.overtaken += u32::from(self.ended <= self.occupancy.resident_blocks && block.start_ns > first_end_ns);
        if self.ended.is_multiple_of(self.occupancy.resident_blocks) {
            self.wave_end_ns = self.now_ns;
        }
    }

    /// `None` until a block has ended.
    pub fn run_time(&self) -> Option<RunTime> {
        let (block_ns, ended, now_ns) = (self.pace.step_time()?, f64::from(self.ended), self.now_ns);
        let resident = f64::from(self.occupancy.resident_blocks).min(self.blocks);
        let waves = self.blocks / resident;
        let [low_ns, expected_ns, high_ns] = match (ended / resident).floor() {
            _ if ended >= self.blocks => [now_ns; 3],
            0.0 => self.within_first_wave(block_ns, resident),
            whole => self.after_waves(whole, block_ns, resident),
        };
        // Neighbouring blocks are alike, so a wave counts as one observation.
        let doubt = self.pace.unevenness() / (ended / resident).max(1.0).sqrt();
        let seen = if ended < 2.0 * resident { 1.0 - f64::from(self.overtaken) / ended } else { 1.0 };
        let width = (1.0 + doubt) / seen;
        let expected_ns = expected_ns.max(now_ns + (waves - ended / resident - 1.0).max(0.0) * block_ns);
        Some(RunTime {
            ended_blocks: self.ended,
            elapsed_ns: now_ns,
            expected_ns,
            low_ns: now_ns + (low_ns.min(expected_ns) - now_ns).max(0.0) / width,
            high_ns: now_ns + (high_ns.max(expected_ns) - now_ns) * width,
            plain_ns: waves.ceil() * block_ns,
        })
    }

    /// The wave may end at once, or its blocks may be ending in turn on each multiprocessor.
    fn within_first_wave(&self, block_ns: f64, resident: f64) -> [f64; 3] {
        let (waves, turns) = (self.blocks / resident, resident / f64::from(self.ended));
        let latest_ns = self.now_ns * turns.min(self.occupancy.blocks_per_sm.into());
        [waves * block_ns, waves * self.now_ns, waves.ceil() * latest_ns]
    }

    /// If the blocks of a multiprocessor advance evenly, a wave takes their mean time. If it serves its oldest first,
    /// those that still run have hardly begun, and a wave takes as long as those so far did. The truth lies between.
    fn after_waves(&self, whole: f64, block_ns: f64, resident: f64) -> [f64; 3] {
        let (waves, wave_ns) = (self.blocks / resident, (self.wave_end_ns / whole).max(block_ns));
        let left = waves - whole;
        [
            waves * block_ns,
            self.wave_end_ns + left * block_ns.midpoint(wave_ns),
            self.wave_end_ns + left.ceil() * wave_ns,
        ]
    }
}
