//! The columns that a trace adds to a job's, and the names that they go by.

use crate::InputError;
use crate::formats::field::Field;
use crate::model::quoted;
use crate::predict::MAX_ATTRIBUTES;

macro_rules! columns {
    ($($column:ident = $($name:literal)|+,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Column {
            $($column,)*
        }

        impl Column {
            pub const ALL: &[Self] = &[$(Self::$column),*];

            /// Its own name, then those that a table may use in its place.
            pub const fn names(self) -> &'static [&'static str] {
                match self {
                    $(Self::$column => &[$($name),+],)*
                }
            }
        }
    };
}

columns! {
    User = "user" | "user_id" | "user_name" | "uid" | "cluster",
    Project = "project" | "account",
    Submit = "submit" | "submit_s" | "submit_time" | "submitted" | "timestamp" | "creation_time" | "submission_time",
    TimeLimit = "time_limit" | "time_limit_s" | "wall_time",
    // From here to `GpuMemoryUsed`, nothing is known when a job is submitted.
    Elapsed = "elapsed" | "elapsed_s",
    Start = "start" | "start_s" | "start_time" | "scheduled_time",
    End = "end" | "end_s" | "end_time" | "deletion_time",
    Wait = "wait" | "wait_s" | "wait_time",
    Duration = "duration" | "duration_s" | "run_time",
    State = "new_status" | "state" | "status" | "pod_phase",
    CpuUsed = "cpu_used",
    MemoryUsed = "memory_used_mib",
    GpuUsed = "gpu_used",
    GpuMemoryUsed = "gpu_memory_used_mib",
    // Only Helios has these.
 Queued = "queue",
 NodesHeld = "node_num",
 // The rest are read only from `sacct`.
    ElapsedRaw = "ElapsedRaw",
    TotalCpu = "TotalCPU",
    MaxRss = "MaxRSS",
    TotalUsage = "TRESUsageInTot",
    TaskUsage = "TRESUsageInMax" | "TRESUsageInAve",
    JobId = "JobID" | "JobIDRaw",
    TimeLimitRaw = "TimelimitRaw",
    ReqTres = "ReqTRES",
    AllocTres = "AllocTRES",
    ReqGres = "ReqGRES" | "AllocGRES",
    ReqMem = "ReqMem",
    Cpus = "ReqCPUS" | "NCPUS" | "AllocCPUS",
    Nodes = "NNodes" | "AllocNodes" | "ReqNodes",
    Tasks = "NTasks",
}

/// Products of the run time, which traces often carry.
pub(super) const DERIVED_COLUMNS: &[&str] = &["gpu_time", "node_hour", "CPUTime", "CPUTimeRAW", "ExitCode"];
/// Each marks a layout that gives a job's totals: philly, ITP, Helios and the Standard Workload Format.
pub(super) const TOTALS_MARKS: &[&str] = &["gpu_time", "submission_time", "node_num", "processors"];
/// Columns that only `sacct` has, beside its job ids.
pub(super) const SACCT_MARKS: &[&str] = &[
    "ElapsedRaw",
    "TimelimitRaw",
    "ReqTRES",
    "AllocTRES",
    "NNodes",
    "NCPUS",
    "AllocCPUS",
    "ReqCPUS",
    "JobName",
    "Elapsed",
    "Account",
];

impl Column {
    pub const COUNT: usize = Self::ALL.len();

    /// Its name in JSON and in messages.
    pub fn name(self) -> &'static str {
        // One public trace has exit codes in `state`, and its states in the column that is preferred.
        if self == Self::State { "state" } else { self.names()[0] }
    }

    /// Whether only another system's files have it.
    pub fn is_foreign(self) -> bool {
        self >= Self::Queued
    }

    pub fn is_of_helios(self) -> bool {
        matches!(self, Self::Queued | Self::NodesHeld)
    }

    fn is_outcome(self) -> bool {
        (Self::Elapsed..=Self::TaskUsage).contains(&self) && !self.is_of_helios()
    }
}

/// The names of a job's field in a trace.
pub(super) fn field_names(field: Field) -> Vec<&'static str> {
    let more: &[&str] = match field {
        Field::Name => &["job", "job_id"],
        Field::Cpu => &["cpu_num", "processors"],
        Field::Team => &["vc"],
        Field::Gpus => &["gpu_num"],
        _ => &[],
    };
    [field.names(), more].concat()
}

/// Refuses a feature that would give the answer away.
pub(super) fn check_attributes(attributes: &[String]) -> Result<(), InputError> {
    if attributes.len() > MAX_ATTRIBUTES {
        return Err(crate::model::too_many("extra features", MAX_ATTRIBUTES));
    }
    let key = crate::formats::table::key;
    let outcomes = Column::ALL.iter().filter(|column| column.is_outcome()).flat_map(|column| column.names());
    let outcomes: Vec<String> = outcomes.chain(DERIVED_COLUMNS).map(|name| key(name)).collect();
    for (index, name) in attributes.iter().enumerate() {
        let refuse = |why: &str, remedy| {
            Err(InputError::new("invalid_feature", format!("the feature {} {why}", quoted(name)), remedy))
        };
        if outcomes.contains(&key(name)) {
            return refuse("is known only after a job has started", "name only what is known at submission");
        }
        if key(name).is_empty() || attributes[..index].iter().any(|earlier| key(earlier) == key(name)) {
            return refuse("is empty or named twice", "name each column once");
        }
    }
    Ok(())
}
