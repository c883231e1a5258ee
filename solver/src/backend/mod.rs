//! The processors that kernels run on.

mod choice;

pub use choice::Backend;
