//! Reading a trace to learn from.

use std::path::Path;

use swarmfit_solver::formats::{self, TraceOptions};
use swarmfit_solver::predict::PastJob;

use crate::commands::flags::trace::DateOrderFlag;
use crate::failure::Result;
use crate::terminal;

/// How the columns of a trace are read.
#[derive(clap::Args)]
pub struct ColumnFlags {
    /// Extra columns to learn from, such as framework,dataset
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    features: Vec<String>,
    #[command(flatten)]
    dates: DateOrderFlag,
}

impl ColumnFlags {
    pub fn options(&self) -> TraceOptions {
        let mut options = self.dates.options();
        options.attributes = self.features.iter().map(|name| name.trim().to_owned()).collect();
        options
    }
}

pub fn read_history(path: &Path, options: &TraceOptions) -> Result<Vec<PastJob>> {
    let history = formats::read_trace(path, options)?;
    terminal::warn(&history.warnings);
    Ok(history.value)
}
