//! Nodes, jobs and answers. Every amount is an exact integer.

mod answer;
mod imported;
mod job;
pub mod limits;
mod moves;
mod node;
mod peers;
mod pipeline;
mod plan;
mod problem;
mod profile;
mod rules;
mod team;
mod terms;
mod topology;
mod validation;

pub use answer::{Outcome, Placement, Reason, ReasonCode};
pub(crate) use imported::{DeviceFilter, DisruptionBudget, Hold, ImportedRules, Preference, Requirement, Wish};
pub use job::{GpuRequest, Job, Running};
pub use moves::{MoveGroup, NamedMoveGroup};
pub use node::{Device, Node};
pub(crate) use peers::{PeerRule, PeerTest, Spacing};
pub use pipeline::{CpuGrant, Pipeline};
pub(crate) use pipeline::{FED_IDLE_SHARE, MAX_BATCH_SIZE, MAX_ITERATION_NS};
pub use plan::{Action, Plan, Reservation, Step};
pub use problem::Problem;
pub use profile::{Channel, Load, Profile, Profiles, Sharing};
pub use rules::{Defragment, Rules};
pub use team::Team;
pub(crate) use team::{Dimension, TeamTree};
pub use terms::Terms;
pub use topology::{NamedSpan, Span};
pub(crate) use topology::{SLURM_BLOCK, slurm_switch};
pub(crate) use validation::{
    Fault, List, quoted, too_many, validate_demands, validate_jobs, validate_names, validate_nodes,
    validate_profile_name, validate_rows, validate_teams,
};

/// A node's labels, or the labels that a job demands.
pub type Labels = std::collections::BTreeMap<String, String>;

/// Amounts of other countable things, by name: `rdma/hca`, `hugepages-2Mi`.
pub type Resources = std::collections::BTreeMap<String, u64>;

/// The compute share of one whole GPU, in thousandths.
pub const WHOLE_GPU_MILLI: u32 = 1000;
