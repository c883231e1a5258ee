//! A task as one buffer of words, for the GPU kernels.

use rustc_hash::FxHashMap;

use super::gpu::Program;
use super::memos::Memos;
use super::task::Task;
use crate::backend::{Kernel, WARP_LANES};
use crate::model::WHOLE_GPU_MILLI;
use crate::scoring::tuned::rule::kind;
use crate::state::fleet::Fleet;
use crate::state::shapes::Demand;

/// For a task whose nodes are all packed.
const DECODE: Kernel = Kernel {
    cuda: &swarmfit_cuda_kernels::SWARM,
    wgsl: &swarmfit_shaders::SWARM,
    entry: "swarm_decode",
    threads: WARP_LANES,
};
const DECODE_SLOTS: Kernel = Kernel { entry: "swarm_decode_slots", ..DECODE };

const BLOCK_NODES: usize = WARP_LANES as usize;
const PAGE_NODES: usize = 4 * BLOCK_NODES;
/// The kernels load this many words at once, so every table starts at a multiple of it.
const VECTOR_WORDS: usize = 4;
const PACKED_GPUS: usize = 8;
const HAS_SLOTS: u32 = 1 << 30;
const IS_TWIN: u32 = 1 << 31;
const HAS_SELECTOR: u32 = 1 << 15;
/// Fills the last page. Its CPU is -1, so nothing fits it.
const CLOSED_RECORD: [u32; 8] = [u32::MAX, 0, 0, 0, 0, 0, 0, 0];

/// This module's part of the kernels' `Args`: sizes, and where each table lies in the image.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Layout {
    dimensions: u32,
    /// For each dimension: start, spread, least, most.
    axes_at: u32,
    pages: u32,
    slots: u32,
    memos: u32,
    workers: u32,
    groups: u32,
    first_price: u32,
    first_bias: u32,
    first_key: u32,
    cpu_only_due: u32,
    /// For each level, the cost that a particle's offsets are added to.
    waste_at: u32,
    /// For each node: GPUs | type << 8 | its first GPU's class << 16 | [`HAS_SLOTS`] | [`IS_TWIN`].
    hardware_at: u32,
    /// For each node: free CPU, free memory, the sum of its levels | its idle GPUs as bits << 24, and a spare word.
    /// Then the levels of the other GPUs, in 16 bits each. A node with slots has no levels here, but its first slot.
    nodes_at: u32,
    /// For each GPU of a node with slots: level | free share << 16, free memory, memory | class << 24, model.
    slots_at: u32,
    /// For each shape: CPU, memory, GPUs | kind << 8 | [`HAS_SELECTOR`] | memo << 16, share, GPU memory,
    /// its [`NodeSet`], its row of models, worth.
    shapes_at: u32,
    /// For each worker: shape | its [gap](Memos::gaps) << 16.
    workers_at: u32,
    /// For each group: first worker << 16 | workers.
    groups_at: u32,
}

#[derive(Default)]
struct Words(Vec<u32>);

impl Words {
    fn table(&mut self, words: impl IntoIterator<Item = u32>) -> u32 {
        let start = self.0.len().next_multiple_of(VECTOR_WORDS);
        self.0.resize(start, 0);
        self.0.extend(words);
        start as u32
    }

    /// A row with one bit for each of `count` items.
    fn bits(&mut self, count: usize, set: impl Iterator<Item = u32>) -> u32 {
        let start = self.table(std::iter::repeat_n(0, count.div_ceil(32)));
        set.for_each(|item| self.0[(start + item / 32) as usize] |= 1 << (item % 32));
        start
    }
}

/// For each lane, a bit for each block.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct NodeSet([u64; BLOCK_NODES]);

impl NodeSet {
    /// The nodes with the demand's labels and, if it needs any, a GPU that it accepts.
    fn eligible(fleet: &Fleet, demand: &Demand) -> Self {
        let has_gpu = |node: usize| demand.count == 0 || fleet.cards_of(node).iter().any(|card| demand.accepts(card));
        let mut set = Self::default();
        for node in (0..fleet.len()).filter(|&node| fleet.carries(node, &demand.labels) && has_gpu(node)) {
            set.0[node % BLOCK_NODES] |= 1 << (node / BLOCK_NODES);
        }
        set
    }

    fn contains(&self, node: usize) -> bool {
        self.0[node % BLOCK_NODES] >> (node / BLOCK_NODES) & 1 == 1
    }

    fn union(self, other: &Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane] | other.0[lane]))
    }

    fn words(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&blocks| [blocks as u32, (blocks >> 32) as u32])
    }
}

/// Whether each node needs a slot for each GPU. One that is packed has a few equal GPUs, and can only be given
/// whole GPUs or a plain share of one, so that their levels say all.
fn nodes_with_slots(task: &Task, eligible: &[NodeSet]) -> Vec<bool> {
    let is_intricate = |demand: &Demand| demand.shares() && (demand.count > 1 || demand.takes_stated_memory());
    let intricate = task.shapes.demands.iter().zip(eligible).filter(|(demand, _)| is_intricate(demand));
    let exposed = intricate.fold(NodeSet::default(), |all, (_, nodes)| all.union(nodes));
    let has_slots = |node: usize| {
        let cards = task.fleet.cards_of(node);
        let are_equal = cards.iter().all(|card| (card.model, card.memory_mib) == (cards[0].model, cards[0].memory_mib));
        cards.len() > PACKED_GPUS || !are_equal || exposed.contains(node)
    };
    (0..task.fleet.len()).map(has_slots).collect()
}

/// The tables of [`Layout::hardware_at`], [`Layout::nodes_at`] and [`Layout::slots_at`].
#[derive(Default)]
struct NodeTables {
    hardware: Vec<u32>,
    records: Vec<[u32; 8]>,
    slots: Vec<[u32; VECTOR_WORDS]>,
}

impl NodeTables {
    fn new(task: &Task, has_slots: &[bool], pages: usize) -> Self {
        let mut tables = Self::default();
        has_slots.iter().enumerate().for_each(|(node, &has_slots)| tables.add(task, node, has_slots));
        tables.hardware.resize(pages * PAGE_NODES, 0);
        tables.records.resize(pages * PAGE_NODES, CLOSED_RECORD);
        tables
    }

    fn add(&mut self, Task { fleet, free, classes, .. }: &Task, node: usize, has_slots: bool) {
        let (gpus, class) = (fleet.gpu_range(node), |gpu: usize| u32::from(classes.tags.card_class[gpu]));
        let (node_type, first_class) = (u32::from(classes.tags.node_type[node]), gpus.clone().next().map_or(0, class));
        let flags = (u32::from(has_slots) * HAS_SLOTS) | (u32::from(fleet.is_twin(node)) * IS_TWIN);
        self.hardware.push(gpus.len() as u32 | node_type << 8 | first_class << 16 | flags);

        let (mut sums, mut gaps) = (0, [0; VECTOR_WORDS]);
        if has_slots {
            gaps[0] = self.slots.len() as u32;
            self.slots.extend(gpus.map(|gpu| {
                let (card, slot) = (fleet.cards[gpu], free.slots[gpu]);
                let amounts = u32::from(slot.level) | u32::from(slot.share_milli) << 16;
                [amounts, slot.memory_milli_mib, card.memory_mib | class(gpu) << 24, card.model]
            }));
        } else {
            for (gpu, level) in free.slots[gpus].iter().map(|slot| u32::from(slot.level)).enumerate() {
                sums += level;
                match level {
                    WHOLE_GPU_MILLI => sums |= 1 << (24 + gpu),
                    _ => gaps[gpu / 2] |= level << (gpu % 2 * 16),
                }
            }
        }
        let head = [free.cpu_milli[node] as u32, free.memory_mib[node] as u32, sums, 0];
        self.records.push(bytemuck::cast([head, gaps]));
    }
}

/// A warp decodes one particle, and each worker is a stage.
pub(super) fn program(task: &Task) -> Program {
    let Task { fleet, space, .. } = task;
    let arrivals = task.groups.is_empty().then_some(0..task.workers.len());
    let groups = Vec::from_iter(task.groups.iter().cloned().chain(arrivals));
    let memos = Memos::new(&task.workers, &groups, task.shapes.len());
    let eligible = Vec::from_iter(task.shapes.demands.iter().map(|demand| NodeSet::eligible(fleet, demand)));
    let (has_slots, pages) = (nodes_with_slots(task, &eligible), fleet.len().div_ceil(PAGE_NODES));
    let NodeTables { hardware, records, slots } = NodeTables::new(task, &has_slots, pages);

    let mut words = Words::default();
    // The axes come first, which leaves position zero to mean "no row".
    let axes_at = words.table(bytemuck::cast_slice(&space.axes).iter().copied());
    let shapes = shapes(task, &eligible, &memos, &mut words);
    let layout = Layout {
        dimensions: space.axes.len() as u32,
        axes_at,
        pages: pages as u32,
        slots: slots.len() as u32,
        memos: memos.count as u32,
        workers: task.workers.len() as u32,
        groups: groups.len() as u32,
        first_price: space.first_price as u32,
        first_bias: space.first_bias as u32,
        first_key: space.first_key as u32,
        cpu_only_due: task.cpu_only_due as u32,
        waste_at: words.table(space.waste.iter().map(|&cost| cost as u32)),
        hardware_at: words.table(hardware),
        nodes_at: words.table(records.into_iter().flatten()),
        slots_at: words.table(slots.iter().flatten().copied()),
        shapes_at: words.table(shapes),
        workers_at: words.table(task.workers.iter().zip(&memos.gaps).map(|(shape, gap)| shape | gap << 16)),
        groups_at: words.table(groups.iter().map(|group| (group.start << 16 | group.len()) as u32)),
    };
    // Each page has two vectors for each node, one of the sieve for each lane, its stamp, and one for each memo.
    let state_vectors = pages * (2 * PAGE_NODES + BLOCK_NODES + 1 + memos.count) + slots.len();
    Program {
        layout: bytemuck::cast_slice(&[layout]).to_vec(),
        image: words.0,
        decode: if slots.is_empty() { DECODE } else { DECODE_SLOTS },
        particles_per_group: 1,
        dimensions: space.axes.len(),
        state_words: VECTOR_WORDS * state_vectors,
        stages: task.workers.len(),
        stage_iterations: stage_iterations(fleet, &has_slots),
    }
}

/// At worst, a stage scores every block as changed, opens each one too, and books a node.
fn stage_iterations(fleet: &Fleet, has_slots: &[bool]) -> usize {
    const OUTER_ITERATIONS: usize = 8;
    // A node with slots takes two passes over its GPUs.
    let of_node = |node: usize| fleet.gpu_range(node).len() * (1 + usize::from(has_slots[node])) + OUTER_ITERATIONS;
    let of_nodes = Vec::from_iter((0..fleet.len()).map(of_node));
    let of_blocks = of_nodes.chunks(BLOCK_NODES).filter_map(|block| block.iter().max());
    2 * (of_blocks.clone().sum::<usize>() + of_blocks.max().unwrap_or(&OUTER_ITERATIONS))
}

/// The table of shapes. The rows that it points to, of eligible nodes and accepted models, go into `words`.
fn shapes(task: &Task, eligible: &[NodeSet], memos: &Memos, words: &mut Words) -> Vec<u32> {
    let (mut node_rows, mut model_rows, mut table) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
    for (id, memo) in memos.of_shape.iter().enumerate() {
        let shape = task.shapes.get(id as u32);
        let (demand, nodes) = (shape.demand, &eligible[shape.demand_id as usize]);
        let node_row = *node_rows.entry(nodes).or_insert_with(|| words.table(nodes.words()));
        let model_row = demand.models.as_ref().map_or(0, |models| {
            *model_rows.entry(models).or_insert_with(|| words.bits(task.fleet.models.len(), models.iter().copied()))
        });
        let selector = u32::from(!demand.labels.is_empty()) * HAS_SELECTOR;
        let traits = demand.count | (kind(demand) as u32) << 8 | selector | memo << 16;
        table.extend([shape.cpu_milli as u32, shape.memory_mib as u32, traits, demand.share_milli]);
        table.extend([demand.memory_mib, node_row, model_row, task.value_milli[id]]);
    }
    table
}
