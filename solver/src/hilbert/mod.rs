//! Hilbert curves, and an index that matches jobs to nodes along one (Lu et al., EuroSys 2026).
//!
//! Jobs and nodes are points in one [`Space`]. A node's score for a job is their squared distance, and the lowest wins.

mod curve;

pub use curve::Curve;
pub(crate) use curve::Encoding;
#[cfg(feature = "bench-support")]
#[doc(hidden)]
pub use curve::Resident;

pub use crate::matcher::Matcher;
pub use crate::scoring::nearest::space::{Priority, Space, Task};
