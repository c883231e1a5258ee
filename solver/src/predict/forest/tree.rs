//! One regression tree.

use serde::{Deserialize, Serialize};

use super::MAX_LEAF;

/// The most leaves of a tree.
pub const MAX_LEAVES: usize = 32;

/// One bit for each bin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CategorySet(pub [u8; 32]);

impl CategorySet {
    pub fn contains(&self, bin: u8) -> bool {
        self.0[usize::from(bin / 8)] >> (bin % 8) & 1 == 1
    }
}

impl FromIterator<u8> for CategorySet {
    fn from_iter<I: IntoIterator<Item = u8>>(bins: I) -> Self {
        let mut set = Self::default();
        bins.into_iter().for_each(|bin| set.0[usize::from(bin / 8)] |= 1 << (bin % 8));
        set
    }
}

/// Which bins go left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Test {
    /// Those up to `last`, but the missing one only if `missing`.
    UpTo { last: u8, missing: bool },
    /// Those in the tree's set of this index.
    InSet(u8),
}

/// The index of a node, or `MAX_LEAVES` plus the index of a leaf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Child(pub u8);

impl Child {
    pub fn node(index: usize) -> Self {
        Self(index as u8)
    }

    pub fn leaf(index: usize) -> Self {
        Self((MAX_LEAVES + index) as u8)
    }

    pub fn as_leaf(self) -> Option<usize> {
        usize::from(self.0).checked_sub(MAX_LEAVES)
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Node {
    pub feature: u8,
    pub test: Test,
    pub left: Child,
    pub right: Child,
}

/// A node that needs no branch: a bin goes left if, less `first` and wrapping, it is at most `span`.
#[derive(Debug, Clone, Copy)]
pub struct RangeNode {
    pub feature: u8,
    pub first: u8,
    pub span: u8,
    pub left: u8,
    pub right: u8,
}

impl Node {
    /// A test of a set becomes one that every bin passes.
    pub fn as_range(&self) -> RangeNode {
        let (first, span, left) = match self.test {
            Test::UpTo { last, missing: true } => (0, last, self.left),
            Test::UpTo { last: 0, missing: false } => (0, 0, self.right),
            Test::UpTo { last, missing: false } => (1, last - 1, self.left),
            Test::InSet(_) => (0, u8::MAX, self.left),
        };
        RangeNode { feature: self.feature, first, span, left: left.0, right: self.right.0 }
    }
}

/// Node 0 is the root, and a child comes after its parent, so no walk can loop.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub sets: Vec<CategorySet>,
    pub leaves: Vec<i32>,
}

impl Tree {
    /// A tree that gives every row the same value.
    pub fn constant(leaf: i32) -> Self {
        let root = Node {
            feature: 0,
            test: Test::UpTo { last: 0, missing: true },
            left: Child::leaf(0),
            right: Child::leaf(0),
        };
        Self { nodes: vec![root], sets: Vec::new(), leaves: vec![leaf] }
    }

    #[inline]
    pub fn goes_left(&self, test: Test, bin: u8) -> bool {
        match test {
            Test::UpTo { last, missing } => (bin <= last) & (missing | (bin > 0)),
            Test::InSet(set) => self.sets[usize::from(set)].contains(bin),
        }
    }

    /// The leaf that a row reaches, by the plain walk to which the tests hold every kernel.
    #[cfg(test)]
    pub fn walk(&self, row: &[u8]) -> i32 {
        let mut node = &self.nodes[0];
        loop {
            let child = if self.goes_left(node.test, row[usize::from(node.feature)]) { node.left } else { node.right };
            match child.as_leaf() {
                Some(leaf) => return self.leaves[leaf],
                None => node = &self.nodes[usize::from(child.0)],
            }
        }
    }

    pub fn validate(&self, features: usize) -> Result<(), &'static str> {
        if !(1..MAX_LEAVES).contains(&self.nodes.len()) || self.leaves.len().max(self.sets.len()) > MAX_LEAVES {
            return Err("a tree is empty or too large");
        }
        if self.leaves.iter().any(|leaf| !(-MAX_LEAF..=MAX_LEAF).contains(leaf)) {
            return Err("a leaf is out of range");
        }
        for (index, node) in self.nodes.iter().enumerate() {
            let no_such_set = matches!(node.test, Test::InSet(set) if usize::from(set) >= self.sets.len());
            if usize::from(node.feature) >= features || no_such_set {
                return Err("a tree tests something that does not exist");
            }
            for child in [node.left, node.right] {
                match child.as_leaf() {
                    Some(leaf) if leaf < self.leaves.len() => {}
                    None if usize::from(child.0) <= index => return Err("a tree has a cycle"),
                    None if usize::from(child.0) < self.nodes.len() => {}
                    _ => return Err("a branch of a tree leads nowhere"),
                }
            }
        }
        Ok(())
    }
}
