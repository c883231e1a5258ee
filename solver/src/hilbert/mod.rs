//! Hilbert curves, and an index that matches jobs to nodes along one (Lu et al., EuroSys 2026).

mod curve;

pub use curve::Curve;
#[doc(hidden)]
pub use curve::Resident;
