//! A task as one buffer of words, for the GPU kernels.

use rustc_hash::FxHashMap;

use super::gpu::{Program, THREADS};
use super::task::Task;
use crate::backend::Kernel;
use crate::engine::rules::tuned::kind;

const DECODE: Kernel = Kernel {
    cuda: &swarmfit_cuda_kernels::SWARM,
    wgsl: &swarmfit_shaders::SWARM,
    entry: "swarm_decode",
    threads: THREADS,
};
/// A particle's words of state for each node and each GPU.
const NODE_WORDS: usize = 5;
const GPU_WORDS: usize = 2;

/// This module's part of the kernels' `Args`: sizes, and where each table lies in the image.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Layout {
    dimensions: u32,
    /// For each dimension: start, spread, least, most.
    axes_at: u32,
    nodes: u32,
    gpus: u32,
    workers: u32,
    groups: u32,
    first_price: u32,
    first_bias: u32,
    first_key: u32,
    cpu_only_due: u32,
    /// For each level, the cost that a particle's offsets are added to.
    waste_at: u32,
    /// For each node: first GPU | GPUs << 16 | type << 24 | twin << 31, free CPU, free memory.
    nodes_at: u32,
    /// For each GPU: memory | class << 24, model, level | free share << 16, free memory.
    cards_at: u32,
    /// For each shape: CPU, memory, GPUs | kind << 8, share, GPU memory, row of nodes, row of models, worth.
    shapes_at: u32,
    /// Each worker's shape.
    workers_at: u32,
    /// For each group: first worker << 16 | workers.
    groups_at: u32,
}

#[derive(Default)]
struct Words(Vec<u32>);

impl Words {
    fn table(&mut self, words: impl IntoIterator<Item = u32>) -> u32 {
        let start = self.0.len() as u32;
        self.0.extend(words);
        start
    }

    /// A row with one bit for each of `count` items.
    fn bits(&mut self, count: usize, set: impl Iterator<Item = u32>) -> u32 {
        let start = self.table(std::iter::repeat_n(0, count.div_ceil(32)));
        set.for_each(|item| self.0[(start + item / 32) as usize] |= 1 << (item % 32));
        start
    }
}

/// A group of threads decodes one particle, and each worker is a stage.
pub(super) fn program(task: &Task) -> Program {
    let (Task { fleet, room, space, .. }, tags) = (task, &task.classes.tags);
    let mut words = Words::default();
    // The axes come first, which leaves position zero to mean "no row".
    let axes_at = words.table(bytemuck::cast_slice(&space.axes).iter().copied());
    let shapes = shapes(task, &mut words);
    let node = |node: usize| {
        let (gpus, node_type) = (fleet.gpu_range(node), u32::from(tags.node_type[node]));
        let fixed =
            gpus.start as u32 | (gpus.len() as u32) << 16 | node_type << 24 | u32::from(fleet.is_twin(node)) << 31;
        [fixed, room.cpu_milli[node] as u32, room.memory_mib[node] as u32]
    };
    let card = |gpu: usize| {
        let (card, slot, class) = (fleet.cards[gpu], room.slots[gpu], u32::from(tags.card_class[gpu]));
        [
            card.memory_mib | class << 24,
            card.model,
            u32::from(slot.level) | u32::from(slot.share_milli) << 16,
            slot.memory_milli_mib,
        ]
    };
    let arrivals = task.groups.is_empty().then_some(0..task.workers.len());
    let groups = task.groups.iter().cloned().chain(arrivals).map(|group| (group.start << 16 | group.len()) as u32);
    let layout = Layout {
        nodes: fleet.len() as u32,
        gpus: fleet.cards.len() as u32,
        workers: task.workers.len() as u32,
        groups: task.groups.len().max(1) as u32,
        dimensions: space.axes.len() as u32,
        first_price: space.first_price as u32,
        first_bias: space.first_bias as u32,
        first_key: space.first_key as u32,
        cpu_only_due: task.cpu_only_due as u32,
        axes_at,
        waste_at: words.table(space.waste.iter().map(|&cost| cost as u32)),
        nodes_at: words.table((0..fleet.len()).flat_map(node)),
        cards_at: words.table((0..fleet.cards.len()).flat_map(card)),
        shapes_at: words.table(shapes),
        workers_at: words.table(task.workers.iter().copied()),
        groups_at: words.table(groups),
    };
    // A thread sifts and scores each of its nodes, in two passes over the GPUs, and then updates one.
    let most_gpus = (0..fleet.len()).map(|node| fleet.gpu_range(node).len()).max().unwrap_or(0);
    Program {
        layout: bytemuck::cast_slice(&[layout]).to_vec(),
        image: words.0,
        decode: DECODE,
        particles_per_group: 1,
        dimensions: space.axes.len(),
        state_words: NODE_WORDS * fleet.len() + GPU_WORDS * fleet.cards.len(),
        stages: task.workers.len(),
        stage_iterations: (fleet.len().div_ceil(THREADS as usize) + 2) * (2 * most_gpus + 8),
    }
}

/// The table of shapes. The rows that it points to, of matching nodes and accepted models, go into `words`.
fn shapes(task: &Task, words: &mut Words) -> Vec<u32> {
    let (fleet, mut table) = (&task.fleet, Vec::new());
    let (mut node_rows, mut model_rows) = (FxHashMap::default(), FxHashMap::default());
    for shape in (0..task.shapes.len() as u32).map(|id| task.shapes.get(id)) {
        let demand = shape.demand;
        let node_row = demand.candidates(fleet).map_or(0, |nodes| {
            let matching = nodes.iter().copied().filter(|&node| fleet.carries(node as usize, &demand.labels));
            *node_rows.entry(&demand.labels).or_insert_with(|| words.bits(fleet.len(), matching))
        });
        let model_row = demand.models.as_ref().map_or(0, |models| {
            *model_rows.entry(models).or_insert_with(|| words.bits(fleet.models.len(), models.iter().copied()))
        });
        table.extend([shape.cpu_milli as u32, shape.memory_mib as u32, demand.count | (kind(demand) as u32) << 8]);
        table.extend([demand.share_milli, demand.memory_mib, node_row, model_row, task.worth[shape.id as usize]]);
    }
    table
}
