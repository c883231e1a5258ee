//! Tree inference as `swarmfit bench` times it.

use fastrand::Rng;
use rayon::prelude::*;

use super::forest::{Child, Forest, MAX_LEAF, Node, Resident, Rows, Test, Tree};
use crate::Result;
use crate::backend::bench_case::{Case, Repeatable};
use crate::backend::{Gpu, Processor, Work};

/// About the size of a trained model.
const TREES: usize = 300;
const LEAVES: usize = 31;
const FEATURES: usize = 40;

/// Random rows, already binned, through random trees. As in a predictor, the trees stay on a device once sent.
pub(crate) struct Inference {
    forest: Forest,
    uploaded: Resident,
    rows: Rows,
}

impl Inference {
    pub fn new(row_count: usize) -> Self {
        let rng = &mut Rng::with_seed(1);
        let forest = Forest::new(vec![(0..TREES).map(|_| random_tree(rng)).collect()]);
        let mut rows = Rows::zeroed(row_count, FEATURES);
        rows.tiles_mut().enumerate().for_each(|(index, tile)| Rng::with_seed(index as u64).fill(tile));
        Self { forest, uploaded: Resident::default(), rows }
    }
}

/// Grown as boosting grows one, by dividing a leaf at a time.
fn random_tree(rng: &mut Rng) -> Tree {
    let mut tree = Tree { leaves: (0..LEAVES).map(|_| rng.i32(-MAX_LEAF..=MAX_LEAF)).collect(), ..Tree::default() };
    for node in 0..LEAVES - 1 {
        let divided = Child::leaf(rng.usize(..=node));
        let sides = tree.nodes.iter_mut().flat_map(|node| [&mut node.left, &mut node.right]);
        sides.filter(|side| **side == divided).for_each(|side| *side = Child::node(node));
        let (feature, test) = (rng.usize(..FEATURES) as u8, Test::UpTo { last: rng.u8(..), missing: rng.bool() });
        tree.nodes.push(Node { feature, test, left: divided, right: Child::leaf(node + 1) });
    }
    tree
}

impl Case for Inference {
    type Output = Vec<i32>;

    fn setting(&self) -> String {
        format!("{TREES} trees of {LEAVES} leaves, on rows of {FEATURES} binned features")
    }

    fn work(&self) -> Work {
        super::forest::work(self.rows.len(), TREES)
    }

    fn run(&self, processor: &Processor) -> Result<Self::Output> {
        match processor {
            Processor::Cpu => Ok(self.forest.predict(&[&self.rows])),
            Processor::Gpu(gpu) => self.uploaded.on(gpu, &self.forest)?.predict(&self.rows),
        }
    }

    fn resident<'a>(&'a self, gpu: &'a Gpu) -> Result<Repeatable<'a>> {
        let forest = self.uploaded.on(gpu, &self.forest)?;
        let parts = forest.stage(&self.rows).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move || parts.iter().try_for_each(|part| forest.launch(part)).and_then(|()| gpu.wait())))
    }
}
