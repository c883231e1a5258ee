//! What can go wrong, split by who can put it right.

use std::fmt;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Jobs that do not fit are a result, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is wrong, ambiguous or past a limit.
    #[error(transparent)]
    Input(Box<InputError>),
    /// A back end that was asked for by name is missing or failed.
    #[error("the {backend} back end failed: {cause}")]
    #[non_exhaustive]
    Backend {
        /// `cuda` or `wgpu`.
        backend: &'static str,
        /// What the driver said.
        cause: String,
    },
}

/// Bad input: where it is, what is wrong and what to do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputError {
    /// A stable name for the kind of fault, such as `duplicate_name` or `limit_exceeded`.
    pub code: &'static str,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
    /// The file, when the input came from one.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<u64>,
    /// The column's name in a table, or its number in JSON.
    pub column: Option<String>,
}

impl InputError {
    /// An error with no position yet.
    pub fn new(code: &'static str, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { code, cause: cause.into(), remedy: remedy.into(), file: None, line: None, column: None }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position: Vec<String> = [
            self.file.clone(),
            self.line.map(|line| format!("line {line}")),
            self.column.as_ref().map(|column| format!("column {column}")),
        ]
        .into_iter()
        .flatten()
        .collect();
        if !position.is_empty() {
            write!(f, "{}: ", position.join(", "))?;
        }
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

impl std::error::Error for InputError {}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::Input(Box::new(error))
    }
}
