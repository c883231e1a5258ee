//! The order in which a batch is placed. Similar jobs form a group, and a particle holds one key for each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::workload::Workload;
use crate::engine::shapes::Shape;

pub(super) const MOST_GROUPS: usize = 256;
/// At this coarseness there are always fewer than [`MOST_GROUPS`].
pub(super) const COARSEST: u8 = 4;
/// Keys lie within plus or minus this.
pub(super) const MOST_KEY: i32 = 1 << 18;

/// Jobs that are placed one after another. A coarser grouping rounds or zeroes more of the fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    /// How many times the cluster halves before it is no larger than the part that accepts the job.
    pub narrowness: u8,
    pub gpus: u32,
    /// The thousandths of each GPU that it takes.
    pub part_milli: u32,
    pub cpu_milli: u32,
    pub memory_mib: u32,
}

impl Group {
    pub fn new(workload: &Workload, shape: Shape, coarseness: u8) -> Self {
        let power = |amount: u32| amount.checked_ilog2().map_or(0, |bits| 1 << bits);
        let stats = workload.demand(shape);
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

    /// The key before tuning; lower goes first. Jobs with few places go early, then large before small.
    pub fn starting_key(&self) -> i32 {
        let size = self.part_milli + 250 * self.gpus.clamp(1, 8).ilog2();
        let cpu = if self.gpus == 0 { crate::swarm::knob("CPUKEY", 0) } else { 0 };
        cpu - size as i32 - crate::swarm::knob("NARROW", 1000) * i32::from(self.narrowness.min(8))
    }
}

/// The keys of the groups at one coarseness, sorted by group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Order {
    pub coarseness: u8,
    pub keys: Vec<(Group, i32)>,
}

impl Order {
    /// The finest grouping of the workload that a particle can hold, with this order's keys where they apply.
    pub fn regrouped(&self, workload: &Workload) -> Self {
        let few_groups = |coarseness: u8| {
            let mut groups = BTreeSet::new();
            let fits = workload.shapes.iter().all(|&(shape, _)| {
                groups.insert(Group::new(workload, shape, coarseness));
                groups.len() <= MOST_GROUPS
            });
            fits.then_some((coarseness, groups))
        };
        let finest = if self.keys.is_empty() { 0 } else { self.coarseness };
        let (coarseness, groups) = (finest..=COARSEST).find_map(few_groups).expect("the coarsest groups are few");
        let key = |group: Group| if coarseness == self.coarseness { self.key(group) } else { group.starting_key() };
        Self { coarseness, keys: groups.into_iter().map(|group| (group, key(group))).collect() }
    }

    pub fn position(&self, group: Group) -> Option<usize> {
        self.keys.binary_search_by_key(&group, |entry| entry.0).ok()
    }

    fn key(&self, group: Group) -> i32 {
        self.position(group).map_or_else(|| group.starting_key(), |position| self.keys[position].1)
    }

    /// Sorts shapes into placing order.
    pub fn rank(&self, workload: &Workload, shape: Shape) -> (i32, Group, impl Ord + use<>) {
        let group = Group::new(workload, shape, self.coarseness);
        (self.key(group), group, within_group(workload, shape))
    }
}

/// Sorts the shapes of one group into placing order.
pub(super) fn within_group(workload: &Workload, shape: Shape) -> impl Ord + use<> {
    let exact = Group::new(workload, shape, 0);
    (exact.starting_key(), -shape.cpu_milli, -shape.memory_mib, shape.id)
}
