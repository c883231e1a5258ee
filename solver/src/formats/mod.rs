//! Nodes, jobs and answers as CSV and JSON.
//!
//! A reader tells the two formats apart by content, and so too the output of `kubectl` and of Slurm.
//! A path of `-` is standard input or output.

pub(crate) mod advice;
mod answer;
mod answer_rows;
mod cells;
pub(crate) mod cluster;
mod date;
mod derived;
mod duration;
mod field;
mod files;
mod forecast;
mod grants;
mod import;
mod imported;
mod interference;
mod iterations;
mod jobs;
mod json;
mod kernels;
#[doc(hidden)]
pub mod kubernetes;
mod lists;
mod members;
mod node_types;
mod nodes;
mod notes;
mod option_set;
mod pipeline;
mod plan;
pub(crate) mod problem;
mod quantity;
mod query;
mod record;
mod request;
mod rules;
#[cfg(feature = "openapi")]
#[doc(hidden)]
pub mod schema;
mod seats;
mod slurm;
mod slurm_json;
mod snapshot;
pub(crate) mod source;
pub(crate) mod spreadsheet;
mod stretches;
pub(crate) mod table;
mod teams;
mod terms;
#[cfg(test)]
mod tests;
pub(crate) mod time;
mod trace;
mod unused_options;

pub use crate::base::output_file::OutputFile;
pub use crate::base::text::printable;
#[doc(hidden)]
pub use crate::option_set::OptionSet;
pub use answer::{write_csv, write_json};
pub use answer_rows::{read_answer, read_plan};
pub use date::DateOrder;
pub use files::{
    read_history, read_jobs, read_model, read_nodes, read_parameters, read_problem, read_problem_with_model, read_teams,
};
pub use interference::{CounterOptions, read_counters, read_pairs, read_profiles, write_profiles};
pub use iterations::{parse_cpu_milli, read_iteration_log};
pub use kernels::read_kernels;
pub use node_types::read_node_types;
pub use plan::{write_plan_csv, write_plan_json};
pub use quantity::parse_duration;
pub use query::{QueryRequest, write_query_csv, write_query_json, write_query_json_about};
pub use request::Request;
pub use rules::{parse_speed, parse_thousandths};
pub use source::Loaded;
pub use stretches::write_stretches_csv;
pub use time::{parse_duration_ms, parse_time_ms};
pub use trace::{
    PredictionRequest, Simulation, Trace, TraceOptions, read_replay, read_simulation, read_submissions, read_trace,
    read_tuning, write_backtest_csv, write_predictions_csv, write_predictions_json, write_submissions_csv,
};
#[doc(hidden)]
pub use unused_options::Consumer;
