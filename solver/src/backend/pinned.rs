//! CUDA's bulk transfers: through pinned memory, on a stream for each direction.
//!
//! Only the work stream ever touches a buffer, so a freed one can be used again at once. Words cross the bus between
//! the two halves of a [`Ferry`], and the work stream copies them between that and the buffer.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, DevicePtr, PinnedHostSlice, result};

use super::driver::{Fallible, Reader, lock};

/// 4 MiB: a transfer of this size takes far longer than the calls that start it.
const FERRY_WORDS: usize = if cfg!(test) { 1 << 12 } else { 1 << 20 };
/// With this many under way, the host waits for the oldest and pins no more.
const MAX_BUSY_FERRIES: usize = 8;

/// Pinned memory, and as much on the device.
struct Ferry {
    host: PinnedHostSlice<u32>,
    device: CudaSlice<u32>,
    /// Recorded after the last copy that uses either half.
    landed: CudaEvent,
}

impl Ferry {
    /// Also binds the context to this thread, as the raw call that takes the address needs.
    fn address(&self) -> Fallible<CUdeviceptr> {
        self.device.context().bind_to_thread()?;
        Ok(self.device.device_ptr(self.device.stream()).0)
    }
}

impl Drop for Ferry {
    fn drop(&mut self) {
        // After an error or an abandoned download, a copy may still be using the memory.
        let context = self.device.context();
        context.record_err(context.synchronize());
    }
}

pub(super) struct Ferries {
    work: Arc<CudaStream>,
    uploads: Arc<CudaStream>,
    downloads: Arc<CudaStream>,
    /// Oldest first. Each is free once it has landed.
    returned: Mutex<VecDeque<Ferry>>,
}

impl Ferries {
    pub fn new(work: &Arc<CudaStream>) -> Fallible<Self> {
        let (uploads, downloads) = (work.context().new_stream()?, work.context().new_stream()?);
        Ok(Self { work: work.clone(), uploads, downloads, returned: Mutex::default() })
    }

    /// Queues a write of the parts, end to end.
    ///
    /// # Safety
    /// `target` has room for them all, and stays allocated for the work that is queued by now.
    pub unsafe fn send(&self, mut target: CUdeviceptr, parts: &[&[u32]]) -> Fallible {
        let (mut left_words, mut part, mut later) = (parts.iter().map(|part| part.len()).sum(), &[][..], parts.iter());
        while left_words > 0 {
            let (mut ferry, words) = (self.take()?, FERRY_WORDS.min(left_words));
            let address = ferry.address()?;
            let load = &mut ferry.host.as_mut_slice()?[..words];
            let mut filled = 0;
            while filled < words {
                if part.is_empty() {
                    part = later.next().expect("words are left");
                }
                let piece = part.split_off(..part.len().min(words - filled)).expect("it is within the part");
                load[filled..][..piece.len()].copy_from_slice(piece);
                filled += piece.len();
            }
            // SAFETY: both halves hold `words`, and no one takes the ferry again or frees it before it has landed.
            unsafe { result::memcpy_htod_async(address, load, self.uploads.cu_stream()) }?;
            self.work.join(&self.uploads)?;
            // SAFETY: the same, and the caller vouches for the target.
            unsafe { result::memcpy_dtod_async(target, address, 4 * words, self.work.cu_stream()) }?;
            ferry.landed.record(&self.work)?;
            lock(&self.returned).push_back(ferry);
            (target, left_words) = (target + 4 * words as u64, left_words - words);
        }
        Ok(())
    }

    /// Queues a read of `words` words.
    ///
    /// # Safety
    /// `source` holds that many, and stays allocated for the work that is queued by now.
    pub unsafe fn fetch(&self, source: CUdeviceptr, words: usize) -> Fallible<Reader<'_>> {
        let mut ferries = Vec::new();
        for first in (0..words).step_by(FERRY_WORDS) {
            let (mut ferry, words) = (self.take()?, FERRY_WORDS.min(words - first));
            let address = ferry.address()?;
            // SAFETY: the ferry is free and holds `words`, and the caller vouches for the source.
            unsafe { result::memcpy_dtod_async(address, source + 4 * first as u64, 4 * words, self.work.cu_stream()) }?;
            self.downloads.join(&self.work)?;
            let load = &mut ferry.host.as_mut_slice()?[..words];
            // SAFETY: both halves hold `words`, and no one reads the ferry or frees it before it has landed.
            unsafe { result::memcpy_dtoh_async(load, address, self.downloads.cu_stream()) }?;
            ferry.landed.record(&self.downloads)?;
            ferries.push(ferry);
        }
        Ok(Box::new(move |words| {
            let mut pieces = words.chunks_mut(FERRY_WORDS);
            for ferry in ferries {
                ferry.landed.synchronize()?;
                if let Some(piece) = pieces.next() {
                    piece.copy_from_slice(&ferry.host.as_slice()?[..piece.len()]);
                }
                lock(&self.returned).push_front(ferry);
            }
            Ok(())
        }))
    }

    /// A ferry that nothing uses.
    fn take(&self) -> Fallible<Ferry> {
        let mut returned = lock(&self.returned);
        let is_full = returned.len() >= MAX_BUSY_FERRIES;
        let is_worth_taking = returned.front().is_some_and(|oldest| is_full || oldest.landed.is_complete());
        let oldest = if is_worth_taking { returned.pop_front() } else { None };
        drop(returned);
        let Some(ferry) = oldest else { return self.build() };
        ferry.landed.synchronize()?;
        Ok(ferry)
    }

    fn build(&self) -> Fallible<Ferry> {
        let context = self.work.context();
        // SAFETY: any bits are a valid u32, and only words that were written are read. With no flags the memory is
        // cached; cudarc's default is write-combined, which the host reads slowly.
        let (host, device) =
            unsafe { (context.alloc_pinned_with_flags(FERRY_WORDS, 0)?, self.uploads.alloc(FERRY_WORDS)?) };
        // An allocation is ordered in its stream, and all three will use this one.
        self.uploads.synchronize()?;
        Ok(Ferry { host, device, landed: context.new_event(None)? })
    }
}
