//! Switches and blocks, from `scontrol show topology`, as labels of their nodes.

use std::collections::HashMap;

use super::hostlist;
use super::records::{Kind, Record};
use crate::Result;
use crate::model::limits::MAX_LEVELS;
use crate::model::{Node, SLURM_BLOCK, slurm_switch, too_many};

#[derive(Default)]
pub(super) struct Network {
    /// By node, its switch on each level from the leaves up. A node under two of one level keeps the first.
    switches: HashMap<String, [Option<String>; MAX_LEVELS]>,
    blocks: HashMap<String, String>,
}

impl Network {
    /// Gives the number of nodes that the record names.
    pub fn add(&mut self, record: &Record<'_>) -> Result<usize> {
        let nodes = record.parse("Nodes", hostlist::names)?.unwrap_or_default();
        let count = nodes.len();
        if record.kind == Kind::Block {
            let name = record.required("BlockName", Some)?;
            nodes.into_iter().for_each(|node| _ = self.blocks.entry(node).or_insert_with(|| name.into()));
            return Ok(count);
        }
        let (name, level) =
            (record.required("SwitchName", Some)?, record.required("Level", |text| text.parse::<usize>().ok())?);
        if level >= MAX_LEVELS {
            return Err(record.error("Level", too_many("levels in the topology", MAX_LEVELS)));
        }
        nodes
            .into_iter()
            .for_each(|node| _ = self.switches.entry(node).or_default()[level].get_or_insert_with(|| name.into()));
        Ok(count)
    }

    /// Where a branch of the tree skips a level, its lower switch stands in.
    pub fn label(&self, nodes: &mut [Node]) {
        let levels = self
            .switches
            .values()
            .filter_map(|own| own.iter().rposition(Option::is_some))
            .max()
            .map_or(0, |top| top + 1);
        for node in nodes {
            node.labels.extend(self.blocks.get(&node.name).map(|block| (SLURM_BLOCK.to_owned(), block.clone())));
            let mut switch = None;
            for (level, own) in self.switches.get(&node.name).into_iter().flatten().take(levels).enumerate() {
                switch = own.as_ref().or(switch);
                node.labels.extend(switch.map(|name| (slurm_switch(level), name.clone())));
            }
        }
    }
}
