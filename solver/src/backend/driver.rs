//! What a GPU interface must offer.

use std::any::Any;

use super::Backend;

/// The most words in a kernel's `Args`.
pub(super) const MAX_ARGS: usize = 64;
/// The most buffers that a kernel takes, which is what WebGPU promises.
pub(super) const MAX_BUFFERS: usize = 8;
/// The threads of a kernel that works in warps.
pub(crate) const WARP_LANES: u32 = 32;

/// One entry point, written once in CUDA and once in WGSL.
///
/// The CUDA kernel takes a struct of `u32` by value, then `u32` pointers. Its twin has that struct as the
/// uniform at binding 0 and the buffers at bindings 1 and up. All entry points of a module take the same
/// buffers. Shared memory starts undefined in both languages.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Kernel {
    pub cuda: &'static swarmfit_cuda_kernels::Module,
    pub wgsl: &'static swarmfit_shaders::Module,
    pub entry: &'static str,
    /// Threads in a CUDA block. The shader states its own, which should be the same.
    pub threads: u32,
}

/// The most that one buffer and one launch can hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub buffer_words: usize,
    pub groups: u32,
}

/// What is known of an open device.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub backend: Backend,
    pub name: String,
    pub driver: String,
    /// It runs on the CPU, and slower than the CPU path.
    pub software: bool,
    pub limits: Limits,
}

/// A driver's own message.
pub(super) type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Device memory, of a type that only its driver knows.
pub(super) type Memory = Box<dyn Any + Send + Sync>;

/// Waits for the work that was queued before it was made.
pub(super) type Waiter<'a> = Box<dyn FnOnce() -> Fallible + 'a>;

/// Waits for the words of one download, and fills a slice with the first of them.
pub(super) type Reader<'a> = Box<dyn FnOnce(&mut [u32]) -> Fallible + 'a>;

/// The first `words` of an allocation.
#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    pub memory: &'a Memory,
    pub words: usize,
}

impl<'a> Span<'a> {
    pub fn memory<T: Any>(self) -> Fallible<&'a T> {
        Ok(self.memory.downcast_ref().ok_or("a buffer belongs to another device")?)
    }
}

/// One in-order queue of work. [`Gpu`](super::Gpu) has checked every range, and passes no empty one.
pub(super) trait Driver: Send + Sync {
    fn allocate(&self, words: usize) -> Fallible<Memory>;
    fn clear(&self, span: Span) -> Fallible;
    fn write(&self, span: Span, offset_words: usize, words: &[u32]) -> Fallible;
    /// Waits for the work before it.
    fn read(&self, span: Span, offset_words: usize, words: &mut [u32]) -> Fallible;
    fn copy(&self, from: Span, to: Span) -> Fallible;
    fn launch(&self, kernel: &Kernel, groups: u32, args: &[u32], buffers: &[Span]) -> Fallible;
    fn wait(&self) -> Fallible;
    /// By default it waits for later work too.
    fn fence(&self) -> Fallible<Waiter<'_>> {
        Ok(Box::new(|| self.wait()))
    }
    /// Fills the span with the parts, end to end. By default each is a plain write.
    fn send(&self, span: Span, parts: &[&[u32]]) -> Fallible {
        let mut offset_words = 0;
        for part in parts.iter().filter(|part| !part.is_empty()) {
            self.write(span, offset_words, part)?;
            offset_words += part.len();
        }
        Ok(())
    }
    /// Starts to read the span. By default the read is over before this returns.
    fn fetch(&self, span: Span) -> Fallible<Reader<'_>> {
        let mut all = vec![0; span.words];
        self.read(span, 0, &mut all)?;
        Ok(Box::new(move |words| {
            words.copy_from_slice(&all[..words.len()]);
            Ok(())
        }))
    }
}

/// Locks state that no panic can leave half changed.
pub(super) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
