//! The largest inputs accepted. The amounts are chosen so that no kernel overflows 31 bits.

/// Nodes in a cluster.
pub const MAX_NODES: usize = 100_000;
/// Jobs in one problem, counting each worker of a gang.
pub const MAX_JOBS: usize = 1_000_000;
/// GPUs in one node.
pub const MAX_GPUS_PER_NODE: usize = 64;
/// GPUs that one worker may ask for. More than any node has is a reason to wait, not an error.
pub const MAX_GPUS_PER_JOB: u32 = 65_535;
/// CPU of a node or a job: a million cores.
pub const MAX_CPU_MILLI: u32 = 1_000_000_000;
/// Memory of a node or a job: 1 PiB.
pub const MAX_MEMORY_MIB: u32 = 1 << 30;
/// Memory of one GPU: 1 TiB.
pub const MAX_GPU_MEMORY_MIB: u32 = 1 << 20;
/// Length of a name, a model, a UUID, or a label's key or value.
pub const MAX_TEXT_BYTES: usize = 1024;
/// Labels of a node, and entries in a job's selector or its list of models.
pub const MAX_LIST_ENTRIES: usize = 1024;
/// Particles in a swarm.
pub const MAX_PARTICLES: u32 = 8192;
/// Steps of a swarm.
pub const MAX_STEPS: u32 = 1_000_000;
/// A time, before or after zero, and a duration: about 3,000 years.
pub const MAX_TIME_MS: i64 = 100_000_000_000_000;
/// Teams in the rules.
pub const MAX_TEAMS: usize = 10_000;
/// A team's weight: a million.
pub const MAX_WEIGHT_MILLI: u32 = 1_000_000_000;
/// GPU models that have a speed.
pub const MAX_SPEEDS: usize = 1024;
/// A GPU model's speed: a thousand.
pub const MAX_SPEED_MILLI: u32 = 1_000_000;
/// Moves in one answer.
pub const MAX_MOVES: u32 = 10_000;
/// Profiles in one file.
pub const MAX_PROFILES: usize = 10_000;
/// A bound on slowdown, an observed slowdown, and any number in a profile: a thousand.
pub const MAX_SLOWDOWN_MILLI: u32 = 1_000_000;
/// Observed slowdowns in one fit.
pub const MAX_PAIRS: usize = 200_000;
/// Launches of kernels in one export of counters.
pub const MAX_LAUNCHES: usize = 1_000_000;
/// An amount of another countable resource.
pub const MAX_RESOURCE_AMOUNT: u64 = 1_000_000_000_000_000;
/// Entries in one `resources`, `max_per`, `model_quotas` or `model_limits`.
pub const MAX_AMOUNTS: usize = 64;
/// Levels of a topology.
pub const MAX_LEVELS: usize = 8;
/// Teams from one up to its topmost parent, both included.
pub const MAX_TEAM_DEPTH: usize = 8;
/// The weight of preferences: a million GPUs.
pub const MAX_PREFERENCE_WEIGHT_MILLI: u32 = 1_000_000_000;
