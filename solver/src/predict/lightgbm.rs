//! Runs a model that LightGBM trained on our kernels. It supports tests and benchmarks, and is no stable interface.
//!
//! It panics on whatever it does not expect.

use std::collections::{BTreeSet, HashMap};
use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::bins::Bins;
use super::features::Features;
use super::forest::{Child, Forest, LEAF_UNIT, Node, Rows, Test, Tree, leaf};
use super::history::Key;

/// A regression model, from LightGBM's text format. Its categorical columns come last.
pub struct Model {
    bins: Bins,
    forest: Forest,
}

/// Rows of numbers and categories.
pub struct Input(Features);

/// Rows as the kernels take them.
pub struct Binned(Rows);

enum Split {
    Number { threshold: f32, missing_goes_left: bool },
    Category(Vec<Key>),
}

/// The `name=value` lines of the header or of one tree.
struct Section<'a>(HashMap<&'a str, &'a str>);

impl Section<'_> {
    fn list<T: FromStr<Err: std::fmt::Debug>>(&self, name: &str) -> Vec<T> {
        self.0.get(name).unwrap_or(&"").split_whitespace().map(|word| word.parse().expect(name)).collect()
    }

    /// Each node's feature and split.
    fn splits(&self) -> Vec<(usize, Split)> {
        let (bounds, words) = (self.list::<usize>("cat_boundaries"), self.list::<u32>("cat_threshold"));
        let split = |(kind, threshold): (u8, f64)| {
            if kind & 1 == 1 {
                let words = &words[bounds[threshold as usize]..bounds[threshold as usize + 1]];
                let members = (0..32 * words.len()).filter(|code| words[code / 32] >> (code % 32) & 1 == 1);
                return Split::Category(members.map(category).collect());
            }
            let missing_goes_left = match kind >> 2 {
                0 => 0.0 <= threshold,
                2 => kind & 2 != 0,
                _ => panic!("zero_as_missing is not supported"),
            };
            // Rounding down keeps every comparison with an f32 as it was.
            let nearest = threshold as f32;
            Split::Number {
                threshold: if f64::from(nearest) > threshold { nearest.next_down() } else { nearest },
                missing_goes_left,
            }
        };
        let splits = self.list("decision_type").into_iter().zip(self.list("threshold")).map(split);
        self.list("split_feature").into_iter().zip(splits).collect()
    }

    fn tree(&self, bins: &Bins) -> Tree {
        let child = |index: i32| if index < 0 { Child::leaf(!index as usize) } else { Child::node(index as usize) };
        let mut tree = Tree { leaves: self.list("leaf_value").into_iter().map(leaf).collect(), ..Tree::default() };
        let children = self.list("left_child").into_iter().zip(self.list("right_child"));
        for ((feature, split), (left, right)) in self.splits().into_iter().zip(children) {
            let test = match split {
                Split::Number { threshold, missing_goes_left } => {
                    let last = bins.edges[feature].partition_point(|&edge| edge <= threshold) as u8;
                    Test::UpTo { last, missing: missing_goes_left }
                }
                Split::Category(members) => {
                    let known = &bins.known[feature - bins.edges.len()];
                    tree.sets
                        .push(members.iter().map(|key| known.partition_point(|other| other <= key) as u8).collect());
                    Test::InSet(tree.sets.len() as u8 - 1)
                }
            };
            tree.nodes.push(Node { feature: feature as u8, test, left: child(left), right: child(right) });
        }
        tree
    }
}

fn category(code: usize) -> Key {
    Key::of(&code.to_string())
}

impl Model {
    /// Reads what `Booster.save_model` wrote.
    pub fn parse(text: &str) -> Self {
        let sections = text.split("end of trees").next().unwrap_or_default().split("\nTree=");
        let sections: Vec<Section> =
            sections.map(|text| Section(text.lines().filter_map(|line| line.split_once('=')).collect())).collect();
        let infos: Vec<String> = sections[0].list("feature_infos");
        let numbers = infos.iter().take_while(|info| info.starts_with('[') || *info == "none").count();
        let (mut edges, mut known) = (vec![Vec::new(); numbers], vec![BTreeSet::new(); infos.len() - numbers]);
        for (feature, split) in sections[1..].iter().flat_map(Section::splits) {
            match split {
                Split::Number { threshold, .. } => edges[feature].push(threshold),
                Split::Category(members) => known[feature - numbers].extend(members),
            }
        }
        for edges in &mut edges {
            edges.sort_by(f32::total_cmp);
            edges.dedup();
        }
        let bins = Bins::new(edges, known.into_iter().map(Vec::from_iter).collect());
        assert!(bins.is_sound((numbers, infos.len() - numbers)), "a feature has too many bins");
        let forest = Forest::new(vec![sections[1..].iter().map(|section| section.tree(&bins)).collect()]);
        forest.validate(bins.width()).expect("the model fits the kernels");
        Self { bins, forest }
    }

    /// Its columns.
    pub fn width(&self) -> usize {
        self.bins.width()
    }

    /// From the matrix that LightGBM would be given, row by row.
    pub fn input(&self, matrix: &[f32]) -> Input {
        let (mut features, mut keys) = (Features::default(), FxHashMap::default());
        let mut key = |code: usize| *keys.entry(code).or_insert_with(|| category(code));
        features.numbers.reserve(matrix.len());
        for (numbers, categories) in matrix.chunks(self.width()).map(|row| row.split_at(self.bins.edges.len())) {
            features.numbers.extend(numbers);
            features.categories.extend(categories.iter().map(|&code| (code >= 0.0).then(|| key(code as usize))));
        }
        Input(features)
    }

    /// Maps values to bins.
    pub fn bin(&self, input: &Input) -> Binned {
        Binned(self.bins.apply(&input.0))
    }

    /// Predicts on the CPU.
    pub fn predict(&self, rows: &Binned) -> Vec<f32> {
        values(self.forest.predict(&[&rows.0]))
    }

    #[cfg(test)]
    pub(super) fn predict_on(&self, gpu: &crate::backend::Gpu, rows: &Binned) -> crate::Result<Vec<f32>> {
        super::forest::DeviceForest::upload(gpu, &self.forest)?.predict(&rows.0).map(values)
    }
}

fn values(sums: Vec<i32>) -> Vec<f32> {
    sums.into_iter().map(|sum| sum as f32 * LEAF_UNIT).collect()
}
