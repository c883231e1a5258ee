//! Large transfers, which cross the bus while the device works on something else.

use super::Gpu;
use super::driver::Reader;
use crate::Result;

/// A buffer's words on their way to the host, from [`Gpu::fetch`].
pub(crate) struct Download<'a> {
    pub(super) gpu: &'a Gpu,
    pub(super) words: usize,
    pub(super) reader: Reader<'a>,
}

impl Download<'_> {
    /// Waits for these words alone, and fills `words` with the first of them.
    pub fn finish(self, words: &mut [u32]) -> Result<()> {
        if words.len() > self.words {
            return Err(self.gpu.error(format!("{} words overrun a download of {}", words.len(), self.words)));
        }
        (self.reader)(words).map_err(|cause| self.gpu.error(cause))
    }
}

/// Finishes each chunk only once the next has been started, so that the host, the bus and the device all have work.
pub(crate) fn one_ahead<Chunk>(
    started: impl IntoIterator<Item = Result<Chunk>>,
    mut finish: impl FnMut(Chunk) -> Result<()>,
) -> Result<()> {
    let mut earlier = None;
    for chunk in started {
        earlier.replace(chunk?).map(&mut finish).transpose()?;
    }
    earlier.map_or(Ok(()), finish)
}
