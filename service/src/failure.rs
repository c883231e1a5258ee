//! Why a command failed, and the exit code that says so.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use swarmfit_solver::{Error, InputError};

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Solver(#[from] Error),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    /// 2 for bad input, as for a bad flag; 1 for anything else.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Solver(Error::Input(_)) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self::Solver(error.into())
    }
}

/// The outcome of writing to `path`. A reader that has seen enough, such as `head`, is no failure.
pub fn written(path: &Path, outcome: io::Result<()>) -> Result {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Other(format!("{} could not be written: {error}", path.display())))
        }
        _ => Ok(()),
    }
}
