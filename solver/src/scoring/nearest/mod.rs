//! An index that matches jobs to nodes along a Hilbert curve.

pub(crate) mod index;
pub(crate) mod leaf;
pub(crate) mod row;
pub(crate) mod scorer;
mod search;
pub(crate) mod space;
pub(crate) mod squad;
#[cfg(test)]
mod tests;
