//! Nodes, jobs and answers as CSV and JSON.
//!
//! A reader tells the two formats apart by content. A path of `-` is standard input or output.

mod answer;
mod answer_rows;
mod atomic;
mod date;
mod duration;
mod field;
mod files;
mod jobs;
mod json;
mod lists;
mod nodes;
pub(crate) mod quantity;
mod query;
mod record;
mod request;
pub(crate) mod source;
pub(crate) mod spreadsheet;
pub(crate) mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod trace;

pub use answer::{write_csv, write_json};
pub use answer_rows::read_answer;
pub use atomic::OutputFile;
pub use date::DateOrder;
pub use files::{Loaded, read_history, read_jobs, read_model, read_nodes, read_parameters, read_problem};
pub use quantity::parse_duration;
pub use query::{QueryRequest, write_query_csv, write_query_json};
pub use request::Request;
pub use terminal::printable;
pub use trace::{
    PredictionRequest, TraceOptions, read_submissions, read_trace, write_backtest_csv, write_predictions_csv,
    write_predictions_json, write_submissions_csv,
};
