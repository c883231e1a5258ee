//! Hilbert curves, and an index that matches jobs to nodes along one (Lu et al., EuroSys 2026).
//!
//! Jobs and nodes are points in one [`Space`]. A node's score for a job is their squared distance, and the lowest wins.

mod curve;
pub(crate) mod index;
pub(crate) mod leaf;
mod matcher;
pub(crate) mod nearest;
pub(crate) mod row;
mod search;
pub(crate) mod space;
pub(crate) mod squad;
#[cfg(test)]
mod tests;

pub use curve::Curve;
pub(crate) use curve::Encoding;
#[cfg(feature = "bench-support")]
#[doc(hidden)]
pub use curve::Resident;
pub use matcher::Matcher;
pub use space::{Priority, Space, Task};
