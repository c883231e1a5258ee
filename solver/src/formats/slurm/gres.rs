//! Lists of resources, in each of the spellings that Slurm's versions and commands use.

use super::hostlist;
use crate::formats::trace::scaled;
use crate::model;
use crate::model::limits::MAX_GPUS_PER_NODE;
use crate::model::limits::MAX_RESOURCE_AMOUNT;

/// What has a field of its own, and what Slurm only measures.
const NOT_OTHERS: [&str; 11] =
    ["cpu", "mem", "node", "gpu", "shard", "billing", "energy", "vmem", "pages", "gpumem", "gpuutil"];
const MIB: f64 = 1024.0 * 1024.0;

/// One of `gpu:a100:2(IDX:0-1)`, `gres:gpu:2`, `gres/gpu:a100=2`, `shard:8(3/4,0/4)`, `mem=64G` and the like.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Item {
    pub name: String,
    pub model: Option<String>,
    /// A count, or for `mem` MiB.
    pub amount: u32,
    /// The same in full, for other resources. One that jobs do not use up has no end.
    pub units: u64,
    /// The GPUs that it is on, if it says.
    pub indices: Option<Vec<u32>>,
    /// Shards that are percentages of MPS.
    pub is_mps: bool,
    /// The shards of each GPU, if it says.
    pub shards_by_gpu: Vec<u32>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Resources(pub Vec<Item>);

impl Resources {
    pub fn parse(text: &str) -> Option<Self> {
        hostlist::split(text).map(Item::parse).collect::<Option<_>>().map(Self)
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Item> {
        self.0.iter().filter(move |item| item.name == name)
    }

    /// In a list of TRES the typed entries repeat the plain one, and may stand without it.
    pub fn total(&self, name: &str) -> Option<u32> {
        let sum = |typed: bool| {
            let items = self.named(name).filter(|item| item.model.is_some() == typed);
            items.map(|item| item.amount).reduce(u32::saturating_add)
        };
        sum(false).max(sum(true))
    }

    /// The generic resources other than GPUs, under their names and also as `name:type`.
    pub fn others(&self) -> model::Resources {
        let (mut plain, mut typed) = (model::Resources::new(), model::Resources::new());
        for item in self.0.iter().filter(|item| item.is_other() && item.units > 0) {
            let list = if item.model.is_some() { &mut typed } else { &mut plain };
            for name in
                [item.name.clone()].into_iter().chain(item.model.as_ref().map(|model| format!("{}:{model}", item.name)))
            {
                let sum = list.entry(name).or_default();
                *sum = (*sum + item.units).min(MAX_RESOURCE_AMOUNT);
            }
        }
        raise(&mut plain, typed);
        plain
    }

    /// The GPUs that the entries of this name are on. `None` unless each of them says.
    pub fn indices(&self, name: &str) -> Option<Vec<u32>> {
        let lists = self.named(name).filter(|item| item.amount > 0).map(|item| item.indices.clone());
        let mut all = lists.collect::<Option<Vec<_>>>()?.concat();
        all.sort_unstable();
        all.dedup();
        Some(all)
    }
}

/// Raises each amount to that of the other list.
pub(super) fn raise(list: &mut model::Resources, other: impl IntoIterator<Item = (String, u64)>) {
    for (name, amount) in other {
        let own = list.entry(name).or_default();
        *own = amount.max(*own);
    }
}

impl Item {
    /// Licences, burst buffers and file systems, whose names have a slash, are the cluster's and no node's.
    fn is_other(&self) -> bool {
        !NOT_OTHERS.contains(&self.name.as_str()) && !self.name.contains('/')
    }

    fn parse(text: &str) -> Option<Self> {
        // A GPU with no type can be written `gpu:(null):2(IDX:0-1)`.
        let text = text.replace(":(null)", "");
        let (text, detail) = match text.split_once('(') {
            Some((text, detail)) => (text, detail.strip_suffix(')')?),
            None => (text.as_str(), ""),
        };
        let text = ["gres/", "gres:"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let (text, stated) = text.split_once('=').map_or((text, None), |(text, amount)| (text, Some(amount)));
        let mut words: Vec<&str> = text.split(':').filter(|word| *word != "no_consume").collect();
        let ends_in_amount = words.len() > 1 && words.last().is_some_and(|word| scaled(word, 1.0).is_some());
        // Older versions write `gpu(CNT:2)`, or only `gpu(IDX:0-1)`.
        let indexed = detail.starts_with("IDX:").then(|| indices(detail).map_or(0, |all| all.len()).to_string());
        let stated = stated.or_else(|| words.pop_if(|_| ends_in_amount)).or(detail.strip_prefix("CNT:"));
        let stated = stated.or(indexed.as_deref()).unwrap_or("1");
        // MPS percentages divide a GPU as shards do.
        let name = words.first().map(|&name| if name == "mps" { "shard" } else { name })?;
        let amount = if name == "mem" { scaled(stated, MIB)? / MIB } else { scaled(stated, 1.0)? };
        Some(Self {
            name: name.into(),
            model: words.get(1).map(|&model| model.into()),
            amount: amount.ceil() as u32,
            units: if text.contains(":no_consume") {
                MAX_RESOURCE_AMOUNT
            } else {
                (amount.ceil() as u64).min(MAX_RESOURCE_AMOUNT)
            },
            indices: indices(detail),
            is_mps: words[0] == "mps",
            shards_by_gpu: detail
                .split(',')
                .filter_map(|gpu| Some(gpu.split_once('/')?.1.parse().unwrap_or(0)))
                .filter(|_| !detail.starts_with("IDX:"))
                .collect(),
        })
    }
}

/// From `IDX:0,2-3`, or from each GPU's shards in use, `0/4,3/4`.
fn indices(detail: &str) -> Option<Vec<u32>> {
    if let Some(list) = detail.strip_prefix("IDX:") {
        return Some(hostlist::numbers(list)?.take(MAX_GPUS_PER_NODE).collect());
    }
    let used: Vec<&str> = detail.split(',').map(|gpu| gpu.split_once('/').map(|gpu| gpu.0)).collect::<Option<_>>()?;
    Some((0..).zip(used).filter(|(_, used)| !["0", "-"].contains(used)).map(|(index, _)| index).collect())
}

/// `16G`, or a plain number of MiB.
pub(super) fn mib(text: &str) -> Option<u32> {
    scaled(text, MIB).map(|bytes| (bytes / MIB).ceil() as u32)
}

/// A count, which Slurm may write as `1K`.
pub(super) fn count(text: &str) -> Option<u32> {
    scaled(text, 1.0).map(|count| count.ceil() as u32)
}
