//! What the benchmarks share.

pub mod openb;
