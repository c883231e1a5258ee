//! Gradient boosting on binned rows. Gradients are integers, so the trees do not depend on the thread count.

mod grow;
mod loss;
mod split;

use rayon::prelude::*;

use super::bins::Bins;
use super::forest::{LEAF_UNIT, Rows, TILE_ROWS, TileTrees, Tree, leaf};
use grow::{Grower, Sample};
pub(super) use loss::{Fit, Loss};

/// The share of the features that one tree may test.
const FEATURE_SHARE: f32 = 0.25;
/// About how many rows one tree is grown on, at most.
const ROWS_PER_TREE: usize = 20_000;
/// The newest row's chance of being drawn, at most, and how many times the oldest's that is.
const BEST_CHANCE: f32 = 0.8;
const NEWEST_OVER_OLDEST: f32 = 4.0;
/// The tiles to which one thread adds a new tree.
const TILES_PER_TASK: usize = 128;

/// How one output is fitted.
#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub loss: Loss,
    pub rounds: usize,
    pub rate: f32,
    pub leaves: usize,
}

/// Training rows, oldest first, both by tile and by column.
pub(super) struct Dataset {
    pub rows: Rows,
    columns: Vec<Column>,
}

struct Column {
    feature: u8,
    bins: Vec<u8>,
    bin_count: usize,
    is_category: bool,
}

impl Dataset {
    pub fn new(bins: &Bins, rows: Rows) -> Self {
        let column = |(feature, bin_count): (usize, usize)| Column {
            feature: feature as u8,
            bins: rows.column(feature),
            bin_count,
            is_category: feature >= bins.edges.len(),
        };
        let varies = |column: &Column| column.bins.iter().any(|&bin| bin != column.bins[0]);
        let columns = bins.counts().into_iter().enumerate().map(column).filter(varies).collect();
        Self { rows, columns }
    }
}

/// Fits trees that improve on `targets`, which belong to the first rows of `data`.
pub(super) fn fit(data: &Dataset, targets: &[Fit], settings: Settings) -> Vec<Tree> {
    let Settings { loss, rounds, rate, leaves } = settings;
    let mut random = fastrand::Rng::with_seed(0);
    let start = leaf(loss.best_step(targets.iter().copied()));
    let mut sums = vec![[start; TILE_ROWS]; targets.len().div_ceil(TILE_ROWS)];
    let mut trees = vec![Tree::constant(start)];
    let chances = sampling_chances(targets.len());
    let mut columns: Vec<&Column> = data.columns.iter().collect();
    let tested = (columns.len() as f32 * FEATURE_SHARE).ceil() as usize;
    let (mut samples, tiles) = (Vec::new(), Vec::from_iter(data.rows.tiles().take(sums.len())));
    for _ in 0..rounds {
        let so_far = |sample: &Sample| {
            let (target, sum) = (targets[sample.row as usize], sums.as_flattened()[sample.row as usize]);
            Fit { predicted: target.predicted + sum as f32 * LEAF_UNIT, ..target }
        };
        draw(&chances, &mut random, &mut samples);
        samples.iter_mut().for_each(|sample| sample.gradient = loss.gradient(so_far(sample)));
        random.shuffle(&mut columns);
        let step = |members: &[Sample]| leaf(rate * loss.best_step(members.iter().map(so_far)));
        let Some(tree) = Grower::new(&columns[..tested], &mut samples).grow(leaves, step) else { continue };
        let latest = TileTrees::new(std::slice::from_ref(&tree));
        let tasks = sums.par_chunks_mut(TILES_PER_TASK).zip(tiles.par_chunks(TILES_PER_TASK));
        tasks.for_each(|(sums, tiles)| latest.add(tiles, sums));
        trees.push(tree);
    }
    trees
}

/// Each row's chance, in 65,536ths, of being drawn for a tree. Habits change, so the newest has the best.
fn sampling_chances(rows: usize) -> Vec<u16> {
    let weights: Vec<f32> = (0..rows).map(|row| NEWEST_OVER_OLDEST.powf(row as f32 / rows as f32 - 1.0)).collect();
    let scale = (ROWS_PER_TREE as f32 / weights.iter().sum::<f32>()).min(BEST_CHANCE);
    weights.iter().map(|weight| (weight * scale * 65_536.0) as u16).collect()
}

fn draw(chances: &[u16], random: &mut fastrand::Rng, samples: &mut Vec<Sample>) {
    samples.resize(chances.len(), Sample::default());
    let mut drawn = 0;
    for (row, &chance) in chances.iter().enumerate() {
        // Writing every row and keeping some avoids a branch that cannot be predicted.
        samples[drawn].row = row as u32;
        drawn += usize::from(random.u16(..) < chance);
    }
    samples.truncate(drawn);
}
