//! A GPU behind either interface, so that a kernel's host code is written once.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::Backend;
use super::driver::{
    Driver, Fallible, Identity, Kernel, Limits, MAX_ARGS, MAX_BUFFERS, Memory, Reader, Span, Waiter, lock,
};
use super::pool::{Pool, size_class};
use crate::{Error, Result};

/// A cheap handle to an open device. Work runs in the order given, from any thread.
#[derive(Clone)]
pub(crate) struct Gpu(Arc<Shared>);

struct Shared {
    identity: Identity,
    pool: Mutex<Pool<Memory>>,
    driver: Box<dyn Driver>,
}

/// Words on a device. Dropping it while work is queued is safe: the next user's work queues behind.
pub(crate) struct Buffer {
    gpu: Gpu,
    memory: Memory,
    capacity_words: usize,
    words: usize,
}

/// A point in a device's queue.
pub(crate) struct Fence<'a>(&'a Gpu, Waiter<'a>);

impl Fence<'_> {
    /// Waits for the work before it, while the work after it keeps the device busy.
    pub fn wait(self) -> Result<()> {
        self.0.report(self.1())
    }
}

impl Gpu {
    pub(super) fn new(identity: Identity, driver: impl Driver + 'static) -> Self {
        Self(Arc::new(Shared { identity, pool: Mutex::new(Pool::new()), driver: Box::new(driver) }))
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// [`Backend::Cuda`] or [`Backend::Wgpu`].
    pub fn backend(&self) -> Backend {
        self.0.identity.backend
    }

    pub fn limits(&self) -> Limits {
        self.0.identity.limits
    }

    /// A failure of this device.
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::Backend { backend: self.backend().name(), cause: cause.to_string() }
    }

    /// A buffer of zeros.
    pub fn buffer(&self, words: usize) -> Result<Buffer> {
        let buffer = self.allocate(words)?;
        self.report(self.0.driver.clear(buffer.span()))?;
        Ok(buffer)
    }

    /// A buffer that holds `words`.
    pub fn upload(&self, words: &[u32]) -> Result<Buffer> {
        let buffer = self.allocate(words.len())?;
        self.write(&buffer, 0, words)?;
        Ok(buffer)
    }

    /// Overwrites a part of a buffer, after the work queued so far.
    pub fn write(&self, buffer: &Buffer, offset_words: usize, words: &[u32]) -> Result<()> {
        self.check_range(buffer, offset_words, words.len())?;
        if words.is_empty() { Ok(()) } else { self.report(self.0.driver.write(buffer.span(), offset_words, words)) }
    }

    /// Waits for the work queued so far, and returns the whole buffer.
    pub fn read(&self, buffer: &Buffer) -> Result<Vec<u32>> {
        let mut words = vec![0; buffer.words];
        self.read_into(buffer, 0, &mut words)?;
        Ok(words)
    }

    /// Waits for the work queued so far, and fills `words` from a part of the buffer.
    pub fn read_into(&self, buffer: &Buffer, offset_words: usize, words: &mut [u32]) -> Result<()> {
        self.check_range(buffer, offset_words, words.len())?;
        if words.is_empty() { self.wait() } else { self.report(self.0.driver.read(buffer.span(), offset_words, words)) }
    }

    /// [`Self::upload`] in bulk: a buffer that holds the parts end to end. They travel while earlier work runs.
    pub fn send(&self, parts: &[&[u32]]) -> Result<Buffer> {
        let buffer = self.allocate(parts.iter().map(|part| part.len()).sum())?;
        if buffer.words > 0 {
            self.report(self.0.driver.send(buffer.span(), parts))?;
        }
        Ok(buffer)
    }

    /// [`Self::read`] in bulk: the buffer as the work queued so far leaves it. It travels while later work runs.
    pub fn fetch(&self, buffer: &Buffer) -> Result<Download<'_>> {
        Ok(Download { gpu: self, words: buffer.words, reader: self.report(self.0.driver.fetch(buffer.span()))? })
    }

    /// Queues a copy of all of `from` to the start of `to`.
    #[cfg_attr(not(feature = "bench-support"), allow(dead_code, reason = "only the benchmarks copy"))]
    pub fn copy(&self, from: &Buffer, to: &Buffer) -> Result<()> {
        self.check_range(to, 0, from.words)?;
        if from.words == 0 { Ok(()) } else { self.report(self.0.driver.copy(from.span(), to.span())) }
    }

    /// Queues `groups` groups of a kernel. A buffer may appear only once.
    pub fn launch(&self, kernel: &Kernel, groups: u32, args: &[u32], buffers: &[&Buffer]) -> Result<()> {
        if groups > self.limits().groups || args.len() > MAX_ARGS || buffers.len() > MAX_BUFFERS {
            return Err(self.error(format!("{} has too many groups ({groups}), arguments or buffers", kernel.entry)));
        }
        let spans: Vec<Span> = buffers.iter().map(|buffer| buffer.span()).collect();
        if groups == 0 { Ok(()) } else { self.report(self.0.driver.launch(kernel, groups, args, &spans)) }
    }

    /// Waits for the work queued so far.
    pub fn wait(&self) -> Result<()> {
        self.report(self.0.driver.wait())
    }

    /// Marks the end of the work queued so far.
    pub fn fence(&self) -> Result<Fence<'_>> {
        Ok(Fence(self, self.report(self.0.driver.fence())?))
    }

    fn allocate(&self, words: usize) -> Result<Buffer> {
        let most_words = self.limits().buffer_words;
        if words > most_words {
            return Err(self.error(format!("a buffer of {words} words is past this device's {most_words}")));
        }
        let capacity_words = size_class(words.max(1)).min(most_words);
        let pooled = lock(&self.0.pool).take(capacity_words);
        let memory = match pooled {
            Some(memory) => memory,
            None => self.report(self.0.driver.allocate(capacity_words))?,
        };
        Ok(Buffer { gpu: self.clone(), memory, capacity_words, words })
    }

    fn check_range(&self, buffer: &Buffer, offset_words: usize, words: usize) -> Result<()> {
        if offset_words.saturating_add(words) > buffer.words {
            return Err(self.error(format!("{words} words at {offset_words} overrun a buffer of {}", buffer.words)));
        }
        Ok(())
    }

    fn report<T>(&self, result: Fallible<T>) -> Result<T> {
        result.map_err(|cause| self.error(cause))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.backend(), self.0.identity.name)
    }
}

impl Buffer {
    /// Never empty, since wgpu cannot bind that.
    fn span(&self) -> Span<'_> {
        Span { memory: &self.memory, words: if self.words == 0 { self.capacity_words } else { self.words } }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let memory = std::mem::replace(&mut self.memory, Box::new(()));
        lock(&self.gpu.0.pool).put(self.capacity_words, memory);
    }
}

/// A buffer's words on their way to the host, from [`Gpu::fetch`].
pub(crate) struct Download<'a> {
    gpu: &'a Gpu,
    words: usize,
    reader: Reader<'a>,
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
