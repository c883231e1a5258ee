//! Which of the places that fit is best.

pub(crate) mod baselines;
pub(crate) mod bfe;
pub(crate) mod block_index;
pub(crate) mod cache;
pub(crate) mod cost;
mod fgd;
mod links;
pub(crate) mod nearest;
mod neighbours;
pub(crate) mod policy;
#[cfg(test)]
mod tests;
pub(crate) mod tuned;
