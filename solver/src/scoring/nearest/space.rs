//! Jobs and nodes as points.

use std::time::Duration;

use crate::hilbert::Curve;
use crate::model::WHOLE_GPU_MILLI;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;

/// Four squares of this many bits add up within 31.
const COORDINATE_BITS: u32 = 14;
/// The far end of an axis.
const FULL: u32 = (1 << COORDINATE_BITS) - 1;
/// The weight of an axis that spans all of that.
const FULL_WEIGHT: u32 = 16;
/// Durations lie on a logarithmic axis that ends at 2^22 seconds, which is 48 days.
const DURATION_OCTAVES: u32 = 22;

/// Coordinates from 0 to [`FULL`]. An axis that a space lacks is zero.
pub(crate) type Point = [i16; 4];

/// What the axes are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// GPU, CPU and memory: what a job asks for, and what a node has free.
    #[default]
    Resources,
    /// Wind's four attributes. A job is its weighted resources, its priority, whether it is preemptible and its
    /// duration. A node is its weighted free resources, its jobs' mean priority, their preemptible share and its load.
    Wind,
}

/// Each level has its own mapping. Higher ones weigh the quality of service more, and tight packing less.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Fills gaps.
    Low,
    /// The level of policy `hilbert` and of bulk queries.
    #[default]
    Normal,
    /// Prefers nodes with CPU and memory to spare, and neighbours like itself.
    High,
}

impl Priority {
    pub(crate) const ALL: [Self; 3] = [Self::Low, Self::Normal, Self::High];

    fn coordinate(self) -> u32 {
        self as u32 * FULL / 2
    }
}

/// What matching knows of a job besides its request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// Picks the mapping, and is an axis of [`Space::Wind`].
    pub priority: Priority,
    /// An axis of [`Space::Wind`].
    pub preemptible: bool,
    /// The predicted run time; an axis of [`Space::Wind`].
    pub duration: Duration,
}

/// The tasks on one node, summed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tenancy {
    tasks: i64,
    priority: i64,
    preemptible: i64,
}

impl Tenancy {
    /// A negative count takes tasks away.
    pub fn add(&mut self, task: Task, count: i64) {
        self.tasks += count;
        self.priority += count * i64::from(task.priority.coordinate());
        self.preemptible += count * i64::from(task.preemptible) * i64::from(FULL);
    }

    /// An idle node lies midway, as near to one kind of task as to another.
    fn mean(self, sum: i64) -> u32 {
        sum.checked_div(self.tasks).map_or(FULL / 2, |mean| mean as u32)
    }
}

/// One space, for one priority, on one cluster.
#[derive(Debug, Clone)]
pub(crate) struct Mapping {
    pub curve: Curve,
    space: Space,
    weights: [u32; 4],
    /// A job aims this far above its CPU and memory.
    headroom_percent: u64,
    /// For GPU, CPU and memory: [`FULL`] over the largest node's amount, with 32 fractional bits.
    scales: [u64; 3],
    /// The card against which a request for GPU memory becomes a share.
    largest_card_mib: u32,
    /// Low bits of a coordinate that its key leaves out.
    coarseness: u32,
}

impl Mapping {
    pub fn new(fleet: &Fleet, space: Space, priority: Priority) -> Self {
        // GPUs are what is scarce: with equal weights, jobs chase a match in CPU and break up free GPUs.
        let (weights, headroom_percent) = match (space, priority) {
            (Space::Resources, Priority::Low) => ([16, 1, 1, 0], 0),
            (Space::Resources, Priority::Normal) => ([16, 2, 2, 0], 0),
            (Space::Resources, Priority::High) => ([16, 4, 4, 0], 100),
            (Space::Wind, Priority::Low) => ([16, 1, 1, 2], 0),
            (Space::Wind, Priority::Normal) => ([16, 2, 2, 1], 0),
            (Space::Wind, Priority::High) => ([16, 8, 8, 1], 100),
        };
        // A key leaves 17 bits for the node's number.
        let (dimensions, key_bits) = if space == Space::Wind { (4, 11) } else { (3, 12) };
        let largest = |axis: usize| (0..fleet.len()).map(|node| capacity(fleet, node)[axis]).max().unwrap_or(0);
        Self {
            curve: Curve::new(dimensions, key_bits).expect("both fit 64 bits"),
            space,
            weights,
            headroom_percent,
            scales: [0, 1, 2].map(|axis| (u64::from(FULL) << 32).div_ceil(largest(axis).max(1))),
            largest_card_mib: fleet.cards.iter().map(|card| card.memory_mib).max().unwrap_or(0),
            coarseness: COORDINATE_BITS - key_bits,
        }
    }

    #[inline]
    pub fn job_point(&self, shape: Shape, task: Task) -> Point {
        let demand = shape.demand;
        let part_milli =
            if demand.memory_mib == 0 { demand.share_milli } else { demand.part_of(self.largest_card_mib) };
        let aim = |amount: i32| amount as u64 * (100 + self.headroom_percent) / 100;
        let resources =
            self.scaled([u64::from(demand.count * part_milli), aim(shape.cpu_milli), aim(shape.memory_mib)]);
        self.point(resources, || {
            let octaves = task.duration.as_secs().saturating_add(1).ilog2().min(DURATION_OCTAVES);
            [task.priority.coordinate(), u32::from(task.preemptible) * FULL, octaves * FULL / DURATION_OCTAVES]
        })
    }

    pub fn node_point(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, tenancy: Tenancy) -> Point {
        let available = [free.summary(fleet, node).total_milli, free.cpu_milli[node], free.memory_mib[node]];
        let available = available.map(|amount| amount.max(0) as u64);
        self.point(self.scaled(available), || {
            let used = available
                .iter()
                .zip(capacity(fleet, node))
                .map(|(available, all)| (all - available) * u64::from(FULL) / all.max(1));
            [tenancy.mean(tenancy.priority), tenancy.mean(tenancy.preemptible), used.max().unwrap_or(0) as u32]
        })
    }

    /// The cell of the curve's grid that holds a point.
    #[inline]
    pub fn cell(&self, point: Point) -> [u32; 4] {
        point.map(|coordinate| coordinate as u32 >> self.coarseness)
    }

    #[inline]
    pub fn key(&self, point: Point) -> u64 {
        self.curve.key(self.cell(point))
    }

    #[inline]
    fn scaled(&self, amounts: [u64; 3]) -> [u32; 3] {
        let scaled = |axis: usize| (amounts[axis].saturating_mul(self.scales[axis]) >> 32).min(FULL.into()) as u32;
        [scaled(0), scaled(1), scaled(2)]
    }

    #[inline]
    fn point(&self, [gpu, cpu, memory]: [u32; 3], attributes: impl FnOnce() -> [u32; 3]) -> Point {
        let axes = match self.space {
            Space::Resources => [gpu, cpu, memory, 0],
            Space::Wind => {
                let [priority, preemptible, load] = attributes();
                [(8 * gpu + cpu + memory) / 10, priority, preemptible, load]
            }
        };
        let weighted = |axis: usize| (axes[axis] * self.weights[axis] / FULL_WEIGHT) as i16;
        [weighted(0), weighted(1), weighted(2), weighted(3)]
    }
}

fn capacity(fleet: &Fleet, node: usize) -> [u64; 3] {
    let spec = fleet.node(node);
    [spec.devices.len() as u64 * u64::from(WHOLE_GPU_MILLI), spec.cpu_milli.into(), spec.memory_mib.into()]
}
