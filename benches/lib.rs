//! What the benchmarks share.

pub mod openb;

use std::path::PathBuf;

/// The folder that `SWARMFIT_DATA` names. If that is unset, says so and gives `None`.
pub fn public_data() -> Option<PathBuf> {
    let data = std::env::var_os("SWARMFIT_DATA").map(PathBuf::from);
    if data.is_none() {
        eprintln!("skipped: SWARMFIT_DATA does not name the public traces (see datasets/README.md)");
    }
    data
}
