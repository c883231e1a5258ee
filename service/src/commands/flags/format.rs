//! Whether an answer is written as CSV or as JSON.

use std::path::Path;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Csv,
    Json,
}

#[derive(clap::Args)]
pub struct FormatFlag {
    /// The output's format [default: json if its name ends in .json, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

impl Format {
    pub fn by_name(path: &Path) -> Self {
        let named_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if named_json { Self::Json } else { Self::Csv }
    }
}

impl FormatFlag {
    pub fn of(&self, path: &Path) -> Format {
        self.format.unwrap_or(Format::by_name(path))
    }
}
