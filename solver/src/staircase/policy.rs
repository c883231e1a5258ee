//! Block schedulers. They see each kernel's grid and occupancy, and the times of the blocks that have ended.

use std::fmt;
use std::str::FromStr;

use super::occupancy::Amounts;
use crate::InputError;
use crate::base::pace::Pace;
use crate::base::text::by_name;

/// Adaptive shares the GPU when a kernel's predicted slowdown exceeds the shortest one's by more than this.
const UNFAIR_SLOWDOWN: f64 = 0.5;

/// Which kernel's block takes the room that another leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlockPolicy {
    /// The earliest kernel's, until all its blocks have started. It is what a GPU does.
    Fifo,
    /// The same, leaving room on each multiprocessor for one block of every other kernel.
    MpMax,
    /// That of the kernel with the shortest predicted remaining time. A new one is sampled on one multiprocessor.
    Srtf,
    /// The same, but in equal shares while the predicted slowdowns lie far apart.
    SrtfAdaptive,
    /// That of the shortest kernel, by true run times and arrivals, which no real scheduler knows.
    Sjf,
}

impl BlockPolicy {
    /// Every policy.
    pub const ALL: &[Self] = &[Self::Fifo, Self::MpMax, Self::Srtf, Self::SrtfAdaptive, Self::Sjf];

    /// The name used on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::MpMax => "mpmax",
            Self::Srtf => "srtf",
            Self::SrtfAdaptive => "srtf-adaptive",
            Self::Sjf => "sjf",
        }
    }
}

impl fmt::Display for BlockPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for BlockPolicy {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        by_name("policy", text, Self::ALL, Self::name)
    }
}

/// All that a policy knows of a kernel.
pub(super) struct View {
    pub arrival_ns: u64,
    pub blocks: u32,
    pub started: u32,
    pub ended: u32,
    pub footprint: Amounts,
    pub blocks_per_sm: u32,
    pub resident_blocks: u32,
    pub pace: Pace,
    /// Its neighbours have changed, so its next block starts a new sample.
    pub resamples: bool,
    /// Its place by true run time, which only the oracle is told.
    pub true_rank: Option<usize>,
}

impl View {
    pub fn block_ended(&mut self, time_ns: u64) {
        if std::mem::take(&mut self.resamples) {
            self.pace = Pace::default();
        }
        self.pace.add(time_ns as f64, 1.0);
        self.ended += 1;
    }

    /// How long this many of its blocks would take with the GPU to themselves.
    fn time_ns(&self, blocks: u32) -> Option<f64> {
        Some(self.pace.step_time()? * (f64::from(blocks) / f64::from(self.resident_blocks)).max(1.0))
    }

    fn remaining_ns(&self) -> Option<f64> {
        self.time_ns(self.blocks - self.ended)
    }
}

/// A kernel's claim on one multiprocessor.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub kernel: usize,
    /// The most blocks that it may have there.
    pub most_blocks: u32,
}

/// Fills `claims` in order, from the kernels that have blocks to start, which come by arrival.
/// A kernel that is below its most and does not fit keeps the room from those behind it.
pub(super) fn claims(policy: BlockPolicy, views: &[View], capacity: Amounts, at: (usize, u64), claims: &mut [Claim]) {
    let (sm, now_ns) = at;
    match policy {
        BlockPolicy::Fifo => {}
        BlockPolicy::MpMax => leave_room_for_each(views, capacity, claims),
        BlockPolicy::Sjf => claims.sort_by_key(|claim| views[claim.kernel].true_rank),
        BlockPolicy::Srtf | BlockPolicy::SrtfAdaptive => {
            // The first multiprocessor samples a kernel that has no time yet. On the others it goes last.
            let unknown_ns = if sm == 0 { -1.0 } else { f64::INFINITY };
            let remaining_ns = |claim: &Claim| views[claim.kernel].remaining_ns().unwrap_or(unknown_ns);
            claims.sort_by(|a, b| remaining_ns(a).total_cmp(&remaining_ns(b)));
            if policy == BlockPolicy::SrtfAdaptive && is_unfair(views, claims, now_ns) == Some(true) {
                let count = claims.len() as u32;
                claims.iter_mut().for_each(|claim| claim.most_blocks = (claim.most_blocks / count).max(1));
            }
        }
    }
}

fn leave_room_for_each(views: &[View], capacity: Amounts, claims: &mut [Claim]) {
    let taken: Amounts = std::array::from_fn(|at| claims.iter().map(|claim| views[claim.kernel].footprint[at]).sum());
    for claim in claims {
        let own = views[claim.kernel].footprint;
        let more = (0..own.len()).filter_map(|at| capacity[at].saturating_sub(taken[at]).checked_div(own[at])).min();
        claim.most_blocks = claim.most_blocks.min(1 + more.unwrap_or(0));
    }
}

/// Whether running the kernels one after another from now on would slow a later one much more than the first.
fn is_unfair(views: &[View], claims: &[Claim], now_ns: u64) -> Option<bool> {
    let (mut end_ns, mut first, mut most) = (now_ns as f64, None, 0.0_f64);
    for view in claims.iter().map(|claim| &views[claim.kernel]) {
        end_ns += view.remaining_ns()?;
        let slowdown = (end_ns - view.arrival_ns as f64) / view.time_ns(view.blocks)?;
        first.get_or_insert(slowdown);
        most = most.max(slowdown);
    }
    Some(most - first? > UNFAIR_SLOWDOWN)
}
