//! What a kernel offers in order to be timed.

use crate::Result;
use crate::backend::{Gpu, Processor, Work};

/// Each call does the work once more, and waits for its end.
pub(crate) type Repeatable<'a> = Box<dyn FnMut() -> Result<()> + 'a>;

/// One kernel with one input.
pub(crate) trait Case {
    type Output: PartialEq;

    /// The input in words, apart from its size.
    fn setting(&self) -> String;

    /// What the product tells `auto` of the same work.
    fn work(&self) -> Work;

    /// From the input on the host to the answer on the host.
    fn run(&self, processor: &Processor) -> Result<Self::Output>;

    /// The same work, on input that stays on the device.
    fn resident<'a>(&'a self, gpu: &'a Gpu) -> Result<Repeatable<'a>>;
}
