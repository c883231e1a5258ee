use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{Node, Terms};
use crate::InputError;
use crate::base::text::by_name;

/// What jobs on one GPU contend for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Channel {
    /// Room for blocks on a multiprocessor: threads, registers and shared memory.
    BlockScheduler,
    /// The slots in which instructions are issued.
    WarpScheduler,
    /// The arithmetic units.
    Pipelines,
    /// The L1 cache, and the loads and stores that pass through it.
    L1,
    /// The L2 cache.
    L2,
    /// The GPU's own memory.
    MemoryBandwidth,
    /// The whole GPU, where processes take turns.
    TimeSlices,
}

impl Channel {
    /// Every channel.
    pub const ALL: &[Self] = &[
        Self::BlockScheduler,
        Self::WarpScheduler,
        Self::Pipelines,
        Self::L1,
        Self::L2,
        Self::MemoryBandwidth,
        Self::TimeSlices,
    ];

    /// The name used in files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::BlockScheduler => "block_scheduler",
            Self::WarpScheduler => "warp_scheduler",
            Self::Pipelines => "pipelines",
            Self::L1 => "l1",
            Self::L2 => "l2",
            Self::MemoryBandwidth => "memory_bandwidth",
            Self::TimeSlices => "time_slices",
        }
    }
}

/// How the processes on one GPU get their kernels run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sharing {
    /// They take turns, as they do unless something else is set up.
    #[default]
    TimeSlicing,
    /// Their kernels overlap, under NVIDIA's Multi-Process Service.
    Mps,
}

impl Sharing {
    /// Every choice.
    pub const ALL: &[Self] = &[Self::Mps, Self::TimeSlicing];
    /// The label with which a node says how its GPUs are shared. NVIDIA's GPU feature discovery sets it.
    pub const LABEL: &str = "nvidia.com/gpu.sharing-strategy";

    /// The name used in files, on the command line and in the label.
    pub const fn name(self) -> &'static str {
        match self {
            Self::TimeSlicing => "time-slicing",
            Self::Mps => "mps",
        }
    }

    /// What jobs contend for when they share a GPU in this way.
    pub fn channels(self) -> &'static [Channel] {
        let (overlapping, in_turns) = Channel::ALL.split_at(Channel::TimeSlices as usize);
        if self == Self::Mps { overlapping } else { in_turns }
    }
}

impl fmt::Display for Sharing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Sharing {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        by_name("way of sharing", text, Self::ALL, Self::name)
    }
}

/// What a workload does to one channel, and suffers from it. Both are in thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// How hard it presses, where a kernel that fills the channel has 1,000.
    pub pressure_milli: u32,
    /// The part of its time alone that it loses beside such a kernel.
    pub sensitivity_milli: u32,
}

impl Load {
    /// A load of these amounts.
    pub const fn new(pressure_milli: u32, sensitivity_milli: u32) -> Self {
        Self { pressure_milli, sensitivity_milli }
    }
}

/// How one workload behaves on a shared GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// A channel that is left out is unknown, and the cautious estimate assumes the worst of it.
    pub loads: BTreeMap<Channel, Load>,
    /// How far the cautious estimate of its slowdown lies above the expected one, in thousandths.
    pub margin_milli: u32,
}

impl Profile {
    /// The least margin of a profile that no observed pair has tested, and that of a profile which states none.
    pub const USUAL_MARGIN_MILLI: u32 = 500;

    /// A profile with the usual margin.
    pub fn new(loads: impl IntoIterator<Item = (Channel, Load)>) -> Self {
        Self { loads: loads.into_iter().collect(), margin_milli: Self::USUAL_MARGIN_MILLI }
    }
}

/// The profiles that jobs can name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profiles {
    /// Each workload's profile.
    pub by_name: BTreeMap<String, Profile>,
    /// How GPUs were shared when these were made. A node with no [label](Sharing::LABEL) is taken to do the same.
    pub sharing: Sharing,
    /// Set if they were fitted to pairs alone, which cannot tell which part of a GPU each channel is.
    pub anonymous_channels: bool,
}

impl Profiles {
    /// No profiles yet, for GPUs that are shared in this way.
    pub fn new(sharing: Sharing) -> Self {
        Self { sharing, ..Self::default() }
    }

    /// The profile that a job on these terms names, if there is one of that name.
    pub fn of(&self, terms: &Terms) -> Option<&Profile> {
        self.by_name.get(terms.profile.as_ref()?)
    }

    /// How this node's GPUs are shared.
    pub fn sharing_on(&self, node: &Node) -> Sharing {
        let label = node.labels.get(Sharing::LABEL).map(String::as_str);
        Sharing::ALL.iter().copied().find(|sharing| label == Some(sharing.name())).unwrap_or(self.sharing)
    }

    /// A channel as messages name it.
    pub fn title(&self, channel: Channel) -> String {
        match channel {
            Channel::TimeSlices => "time slices".into(),
            _ if self.anonymous_channels => format!("fitted channel {}", channel as usize + 1),
            Channel::BlockScheduler => "the block scheduler".into(),
            Channel::WarpScheduler => "the warp scheduler".into(),
            Channel::Pipelines => "the compute pipelines".into(),
            Channel::L1 => "the L1 cache".into(),
            Channel::L2 => "the L2 cache".into(),
            Channel::MemoryBandwidth => "memory bandwidth".into(),
        }
    }
}
