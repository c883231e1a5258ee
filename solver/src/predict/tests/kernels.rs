use super::*;
use crate::backend::Backend;
use crate::backend::testing::{gpus, with_broken_gpu};
use crate::predict::forest::{
    self, CategorySet, Child, DeviceForest, Forest, Node, Rows, TILE_ROWS, Test, TileTrees, Tree,
};
use crate::predict::lightgbm;
use fearless_simd::Level;
use rayon::prelude::*;

/// Grown by dividing random leaves, or as one long chain, which is the most work for a walk.
fn random_tree(random: &mut fastrand::Rng, features: usize, chain: bool) -> Tree {
    let mut tree = Tree::default();
    for node in 0..if chain { 31 } else { random.usize(1..=31) } {
        let divided = Child::leaf(if chain { 0 } else { random.usize(..=node) });
        let sides = tree.nodes.iter_mut().flat_map(|node| [&mut node.left, &mut node.right]);
        sides.filter(|side| **side == divided).for_each(|side| *side = Child::node(node));
        let test = if chain {
            Test::UpTo { last: 255, missing: true }
        } else if random.u8(..4) == 0 {
            tree.sets.push(CategorySet(std::array::from_fn(|_| random.u8(..))));
            Test::InSet(tree.sets.len() as u8 - 1)
        } else {
            Test::UpTo { last: random_bin(random), missing: random.bool() }
        };
        tree.nodes.push(Node {
            feature: random.usize(..features) as u8,
            test,
            left: divided,
            right: Child::leaf(node + 1),
        });
    }
    let leaf = |_| if chain { -forest::MAX_LEAF } else { random.i32(-forest::MAX_LEAF..=forest::MAX_LEAF) };
    tree.leaves = (0..=tree.nodes.len()).map(leaf).collect();
    tree
}

fn random_bin(random: &mut fastrand::Rng) -> u8 {
    if random.bool() { random.u8(..) } else { [0, 1, 127, 128, 254, 255][random.usize(..6)] }
}

/// This processor's best, the plainest, and AVX2 where there is one.
fn simd_levels() -> Vec<Level> {
    let levels = [Level::new(), Level::baseline()].into_iter();
    #[cfg(target_arch = "x86_64")]
    let levels = levels.chain(Level::new().as_avx2().map(Level::Avx2));
    levels.collect()
}

fn assert_all_agree(forest: &Forest, rows: &[Vec<u8>], features: usize) {
    forest.validate(features).unwrap();
    let mut tiled = Rows::zeroed(rows.len(), features);
    tiled.tiles_mut().zip(rows.par_chunks(TILE_ROWS)).for_each(|(tile, rows)| {
        for (lane, row) in rows.iter().enumerate() {
            row.iter().enumerate().for_each(|(feature, &bin)| tile[feature * TILE_ROWS + lane] = bin);
        }
    });
    let walk = |row: &Vec<u8>, output: usize| forest.outputs[output].iter().map(|tree| tree.walk(row)).sum::<i32>();
    let outputs = || 0..forest.outputs.len();
    let walked: Vec<i32> = rows.iter().flat_map(|row| outputs().map(move |output| walk(row, output))).collect();
    assert_eq!(forest.predict(&[&tiled]), walked);
    let tiles = Vec::from_iter(tiled.tiles());
    for (level, output) in simd_levels().into_iter().flat_map(|level| outputs().map(move |output| (level, output))) {
        let mut sums = vec![[0; TILE_ROWS]; tiles.len()];
        TileTrees::new(&forest.outputs[output]).add_at(level, &tiles, &mut sums);
        for (row, &sum) in rows.iter().zip(sums.as_flattened()) {
            let padded = std::array::from_fn(|feature| row.get(feature).copied().unwrap_or(0));
            assert_eq!([sum, forest.predict_row_at(level, output, &padded)], [walk(row, output); 2], "{level:?}");
        }
    }
    for gpu in gpus() {
        assert_eq!(DeviceForest::upload(&gpu, forest).unwrap().predict(&tiled).unwrap(), walked, "{gpu:?}");
    }
}

#[test]
fn every_kernel_agrees_with_a_plain_walk() {
    let mut random = fastrand::Rng::with_seed(1);
    for (features, rows) in [(1, 1), (3, 0), (7, 128), (42, 129), (forest::MAX_FEATURES, 700)] {
        let mut trees = |count| (0..count).map(|_| random_tree(&mut random, features, false)).collect();
        let forest = Forest::new(vec![trees(40), trees(0), vec![Tree::constant(-5)], trees(3)]);
        let rows: Vec<Vec<u8>> = (0..rows).map(|_| (0..features).map(|_| random_bin(&mut random)).collect()).collect();
        assert_all_agree(&forest, &rows, features);
    }
}

#[test]
fn the_largest_forest_neither_overflows_nor_is_cut_short() {
    let chain = random_tree(&mut fastrand::Rng::with_seed(1), forest::MAX_FEATURES, true);
    let forest = Forest::new(vec![vec![chain; forest::MAX_TREES]]);
    assert_all_agree(&forest, &vec![vec![9; forest::MAX_FEATURES]; 3], forest::MAX_FEATURES);
}

#[test]
fn a_batch_too_large_for_one_launch_comes_back_whole() {
    let mut random = fastrand::Rng::with_seed(2);
    let forest = Forest::new(vec![vec![random_tree(&mut random, 1, false)]]);
    let mut rows = Rows::zeroed(forest::MAX_TILES_PER_LAUNCH * TILE_ROWS + 200, 1);
    rows.tiles_mut().enumerate().for_each(|(index, tile)| tile.fill((index % 251) as u8));
    for gpu in gpus() {
        assert!(
            DeviceForest::upload(&gpu, &forest).unwrap().predict(&rows).unwrap() == forest.predict(&[&rows]),
            "{gpu:?}"
        );
    }
}

#[test]
fn every_kernel_agrees_with_lightgbm() {
    let model = lightgbm::Model::parse(include_str!("../fixtures/lightgbm_model.txt"));
    let (mut matrix, mut expected) = (Vec::new(), Vec::new());
    for line in include_str!("../fixtures/lightgbm_rows.csv").lines() {
        matrix.extend(line.split(',').map(|cell| cell.parse::<f32>().unwrap()));
        expected.extend(matrix.pop());
    }
    let rows = model.bin(&model.input(&matrix));
    let on_cpu = model.predict(&rows);
    assert_eq!(on_cpu.len(), 400);
    for (row, (ours, theirs)) in on_cpu.iter().zip(expected).enumerate() {
        // Each of the 16 leaves is rounded by at most half a unit.
        assert!((ours - theirs).abs() <= 8.0 * forest::LEAF_UNIT, "row {row}: {ours} and {theirs}");
    }
    for gpu in gpus() {
        assert_eq!(model.predict_on(&gpu, &rows).unwrap(), on_cpu);
    }
}

#[test]
fn a_batch_gives_each_job_its_own_answer_on_every_back_end() {
    let jobs = varied_submissions(2_300);
    let alone: Vec<Prediction> = jobs.iter().map(|job| TRAINED.predict(job).unwrap()).collect();
    for report in crate::backend::devices() {
        let batch = TRAINED.clone().with_backend(report.backend).predict_batch(&jobs);
        match report.device {
            Ok(_) => assert!(batch.unwrap() == alone, "{}", report.backend),
            Err(_) => assert!(batch.is_err(), "a back end that was named never falls back"),
        }
    }
    assert_eq!(TRAINED.clone().with_backend(Backend::Auto).predict_batch(&[]).unwrap(), []);
}

#[test]
fn the_cpu_takes_over_from_a_failed_gpu_only_under_auto() {
    // Trained here, since a model keeps its copy on the device.
    let (predictor, jobs) = (Predictor::train(&past_jobs(1_200), &attributes()).unwrap(), varied_submissions(50));
    let ask_broken = |backend| {
        let predictor = predictor.clone().with_backend(backend);
        crate::backend::watch_for_fallback(|| with_broken_gpu(|| predictor.predict_batch(&jobs)))
    };
    assert!(matches!(ask_broken(Backend::Cuda), (Err(crate::Error::Backend { .. }), None)));
    let ((rescued, warning), (on_cpu, no_warning)) = (ask_broken(Backend::Auto), ask_broken(Backend::Cpu));
    assert_eq!((rescued.unwrap(), no_warning), (on_cpu.unwrap(), None));
    assert!(warning.unwrap().ends_with("the CPU answered instead"));
}
