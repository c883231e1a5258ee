//! What every layer needs: errors, time, deadlines and a few small tools.

pub(crate) mod bits;
pub(crate) mod deadline;
pub(crate) mod error;
pub(crate) mod output_file;
pub(crate) mod pace;
pub(crate) mod random;
pub(crate) mod text;
pub(crate) mod time;
