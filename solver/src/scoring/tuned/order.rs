//! The order in which a batch is placed. Similar jobs form a group, and a particle holds one key for each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::workload::{DemandStats, Workload};
use crate::model::WHOLE_GPU_MILLI;
use crate::state::shapes::Shape;

pub(crate) const MAX_GROUPS: usize = 256;
/// At this coarseness there are always fewer than [`MAX_GROUPS`].
pub(crate) const COARSEST: u8 = 4;
/// Keys lie within plus or minus this.
pub(crate) const MAX_KEY: i32 = 1 << 18;

/// Jobs that are placed one after another. A coarser grouping rounds or zeroes more of the fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
    /// How many times the cluster halves before it is no larger than the part that accepts the job.
    pub narrowness: u8,
    pub gpus: u32,
    /// The thousandths of each GPU that it takes.
    pub part_milli: u32,
    pub cpu_milli: u32,
    pub memory_mib: u32,
}

impl Group {
    pub fn new(stats: DemandStats, shape: Shape, coarseness: u8) -> Self {
        let power = |amount: u32| amount.checked_ilog2().map_or(0, |bits| 1 << bits);
        let exact = Self {
            narrowness: stats.narrowness,
            gpus: shape.demand.count,
            part_milli: stats.part_milli,
            cpu_milli: shape.cpu_milli as u32,
            memory_mib: shape.memory_mib as u32,
        };
        let (cpu_milli, part) = (power(exact.cpu_milli), |step: u32| exact.part_milli / step * step);
        match coarseness {
            0 => exact,
            1 => Self { memory_mib: 0, ..exact },
            2 => Self { memory_mib: 0, cpu_milli, part_milli: part(10), ..exact },
            3 => Self { memory_mib: 0, cpu_milli: 0, part_milli: part(20), ..exact },
            _ => Self {
                narrowness: exact.narrowness.min(3),
                gpus: power(exact.gpus),
                part_milli: part(200),
                cpu_milli: 0,
                memory_mib: 0,
            },
        }
    }

    /// The key before tuning; lower goes first. Jobs with few places go early. Then come whole GPUs, large shares
    /// by how little they waste, small shares to fill the gaps, and jobs with no GPU.
    fn starting_key(&self, waste: &[i32]) -> i32 {
        let (part, whole) = (self.part_milli as i32, WHOLE_GPU_MILLI as i32);
        let by_size = if part == whole {
            -2000 - 250 * self.gpus.ilog2() as i32
        } else if 3 * part > whole {
            let gap = whole % part;
            -1200 + (400 * waste[gap as usize] / (whole - gap)).clamp(0, 800)
        } else {
            -part
        };
        by_size - 1000 * i32::from(self.narrowness.min(8))
    }
}

/// The keys of the groups at one coarseness, sorted by group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Order {
    pub coarseness: u8,
    pub keys: Vec<(Group, i32)>,
}

impl Order {
    /// The finest grouping of the workload that a particle can hold, with this order's keys where they apply.
    pub fn regrouped(&self, workload: &Workload, waste: &[i32]) -> Self {
        let few_groups = |coarseness: u8| {
            let mut groups = BTreeSet::new();
            let fits = workload.shapes.iter().all(|&(shape, _)| {
                groups.insert(Group::new(workload.demand(shape), shape, coarseness));
                groups.len() <= MAX_GROUPS
            });
            fits.then_some((coarseness, groups))
        };
        let finest = if self.keys.is_empty() { 0 } else { self.coarseness };
        let (coarseness, groups) = (finest..=COARSEST).find_map(few_groups).expect("the coarsest groups are few");
        let known = |group: Group| self.position(group).filter(|_| coarseness == self.coarseness);
        let key =
            |group: Group| known(group).map_or_else(|| group.starting_key(waste), |position| self.keys[position].1);
        Self { coarseness, keys: groups.into_iter().map(|group| (group, key(group))).collect() }
    }

    pub fn position(&self, group: Group) -> Option<usize> {
        self.keys.binary_search_by_key(&group, |entry| entry.0).ok()
    }

    /// A shape's place in the order; lower goes first. A group with no key has its starting one.
    pub fn rank(&self, stats: DemandStats, shape: Shape, waste: &[i32]) -> u64 {
        let group = Group::new(stats, shape, self.coarseness);
        let position = self.position(group);
        let key = position.map_or_else(|| group.starting_key(waste), |position| self.keys[position].1);
        (((key + MAX_KEY) as u64) << 9 | position.unwrap_or(MAX_GROUPS) as u64) << 35 | awkward_first(stats, shape)
    }
}

/// Ranks the shapes of one group or one window in 35 bits: narrow before wide, then large before small.
pub(crate) fn awkward_first(stats: DemandStats, shape: Shape) -> u64 {
    // Five bits of the exponent, and these many of the mantissa.
    let rounded =
        |amount: u32, bits: u32| u64::from((((amount + 1) as f32).to_bits() - 1_f32.to_bits()) >> (23 - bits));
    let awkwardness = u64::from(stats.narrowness.min(7)) << 32
        | rounded(shape.demand.count * stats.part_milli, 8) << 19
        | rounded(shape.cpu_milli as u32, 6) << 8
        | rounded(shape.memory_mib as u32, 3);
    (1 << 35) - 1 - awkwardness
}
