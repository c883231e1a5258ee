//! Large transfers, which cross the bus while the device works on something else.

use crate::Result;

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
