//! A forest on a GPU: the host's side of `predict_trees.cu` and `predict_trees.wgsl`.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::{Forest, MAX_LEAVES, Rows, TILE_ROWS, Test, Tree};
use crate::Result;
use crate::backend::arbiter::{Outlook, Turns};
use crate::backend::{Backend, Buffer, Download, Gpu, Kernel, one_ahead};

const KERNEL: Kernel = Kernel {
    cuda: &swarmfit_cuda_kernels::PREDICT_TREES,
    wgsl: &swarmfit_shaders::PREDICT_TREES,
    entry: "predict_trees",
    threads: TILE_ROWS as u32,
};
/// A tree's nodes, then where its sets start, then its leaves: a child is an index into these words.
const TREE_WORDS: usize = 2 * MAX_LEAVES;
const SETS_START_WORD: usize = MAX_LEAVES - 1;
/// Enough to fill a large GPU. One launch runs while the next one's rows arrive and the last one's sums leave.
pub const MAX_TILES_PER_LAUNCH: usize = 2_048;

/// A forest's copy on each kind of GPU, uploaded when first needed.
#[derive(Clone, Default)]
pub struct Resident([OnceLock<Arc<DeviceForest>>; 2]);

impl Resident {
    pub fn on(&self, gpu: &Gpu, forest: &Forest) -> Result<&DeviceForest> {
        let slot = &self.0[usize::from(gpu.backend() == Backend::Cuda)];
        if let Some(uploaded) = slot.get() {
            return Ok(uploaded);
        }
        let uploaded = Arc::new(DeviceForest::upload(gpu, forest)?);
        Ok(slot.get_or_init(|| uploaded))
    }
}

impl fmt::Debug for Resident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resident").finish_non_exhaustive()
    }
}

pub struct DeviceForest {
    gpu: Gpu,
    outputs: usize,
    /// The index of each output's first tree, and the count of all trees.
    starts: Buffer,
    trees: Buffer,
    sets: Buffer,
}

/// Some tiles of rows on a GPU, and room for their sums.
pub struct DeviceRows {
    tiles: usize,
    features: usize,
    bins: Buffer,
    sums: Buffer,
}

/// The sums of some rows, on their way from a GPU.
pub struct ArrivingSums<'a> {
    download: Download<'a>,
    len: usize,
}

impl ArrivingSums<'_> {
    pub fn finish(self) -> Result<Vec<i32>> {
        let mut sums = vec![0; self.len];
        self.download.finish(bytemuck::cast_slice_mut(&mut sums))?;
        Ok(sums)
    }
}

impl DeviceForest {
    pub fn upload(gpu: &Gpu, forest: &Forest) -> Result<Self> {
        let (mut starts, mut trees, mut sets) = (vec![0], Vec::new(), Vec::new());
        for output in &forest.outputs {
            trees.extend(output.iter().map(|tree| pack(tree, &mut sets)));
            starts.push(trees.len() as u32);
        }
        Ok(Self {
            gpu: gpu.clone(),
            outputs: forest.outputs.len(),
            starts: gpu.upload(&starts)?,
            trees: gpu.upload(trees.as_flattened())?,
            sets: gpu.upload(&sets)?,
        })
    }

    /// The same sums as [`Forest::predict`].
    pub fn predict(&self, rows: &Rows) -> Result<Vec<i32>> {
        let mut sums = vec![0; rows.len() * self.outputs];
        let launches = sums.chunks_mut((self.tiles_per_launch(rows) * TILE_ROWS * self.outputs).max(1));
        let turns = Turns::on_gpu(&self.gpu, Outlook::of_steps(launches.len()));
        let started = launches.zip(self.stage(rows)).map(|(sums, part)| Ok((self.run(&turns, &part?)?, sums)));
        one_ahead(started, |(download, sums)| {
            download.finish(bytemuck::cast_slice_mut(sums)).inspect(|()| turns.step_ended())
        })?;
        Ok(sums)
    }

    /// The same without waiting, for parts that are one launch's worth at most. All but the last fill their tiles.
    pub fn start(&self, parts: &[&Rows]) -> Result<ArrivingSums<'_>> {
        let words = Vec::from_iter(parts.iter().map(|rows| rows.words()));
        let rows: usize = parts.iter().map(|rows| rows.len()).sum();
        let sent = self.send(&words, rows.div_ceil(TILE_ROWS), parts.first().map_or(0, |rows| rows.features()))?;
        let download = self.run(&Turns::on_gpu(&self.gpu, Outlook::of_steps(1)), &sent)?;
        Ok(ArrivingSums { download, len: rows * self.outputs })
    }

    /// Uploads the rows, one launch's worth at a time.
    pub fn stage(&self, rows: &Rows) -> impl Iterator<Item = Result<DeviceRows>> {
        let tile_words = rows.tile_bytes() / 4;
        let launches = rows.words().chunks(self.tiles_per_launch(rows) * tile_words);
        launches.map(move |words| self.send(&[words], words.len() / tile_words, rows.features()))
    }

    fn tiles_per_launch(&self, rows: &Rows) -> usize {
        let limits = self.gpu.limits();
        MAX_TILES_PER_LAUNCH.min(limits.groups as usize).min(limits.buffer_words / (rows.tile_bytes() / 4))
    }

    fn send(&self, words: &[&[u32]], tiles: usize, features: usize) -> Result<DeviceRows> {
        let sums = self.gpu.buffer(tiles * TILE_ROWS * self.outputs)?;
        Ok(DeviceRows { tiles, features, bins: self.gpu.send(words)?, sums })
    }

    fn run(&self, turns: &Turns, rows: &DeviceRows) -> Result<Download<'_>> {
        turns.wait(&|| true);
        self.launch(rows)?;
        self.gpu.fetch(&rows.sums)
    }

    pub fn launch(&self, rows: &DeviceRows) -> Result<()> {
        let buffers = [&self.trees, &self.sets, &self.starts, &rows.bins, &rows.sums];
        (0..self.outputs as u32).try_for_each(|output| {
            self.gpu.launch(&KERNEL, rows.tiles as u32, &[rows.features as u32, self.outputs as u32, output], &buffers)
        })
    }
}

/// A node's bits, from the lowest: left child (6), right child (6), feature (7), whether it tests a set (1),
/// whether a missing value goes right (1), three unused, and the last bin or the set's index (8).
fn pack(tree: &Tree, sets: &mut Vec<u32>) -> [u32; TREE_WORDS] {
    let mut words = [0; TREE_WORDS];
    for (word, node) in words.iter_mut().zip(&tree.nodes) {
        let test = match node.test {
            Test::UpTo { last, missing } => u32::from(last) << 24 | u32::from(!missing) << 20,
            Test::InSet(set) => u32::from(set) << 24 | 1 << 19,
        };
        *word = test | u32::from(node.feature) << 12 | u32::from(node.right.0) << 6 | u32::from(node.left.0);
    }
    words[SETS_START_WORD] = sets.len() as u32;
    sets.extend(tree.sets.iter().flat_map(|set| set.0.as_chunks().0).map(|&bytes| u32::from_le_bytes(bytes)));
    words[MAX_LEAVES..][..tree.leaves.len()].copy_from_slice(bytemuck::cast_slice(&tree.leaves));
    words
}
