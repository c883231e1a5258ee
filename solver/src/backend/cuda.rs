//! NVIDIA GPUs, through the driver alone: the kernels are embedded as PTX.
#![allow(unsafe_code)]

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex};

use cudarc::driver::{CudaContext, CudaFunction, CudaModule, CudaSlice, CudaStream, DevicePtr, LaunchConfig};
use cudarc::driver::{PushKernelArg, result, sys};
use cudarc::nvrtc::Ptx;

use super::driver::{
    Driver, Fallible, Identity, Kernel, Limits, MAX_ARGS, MAX_BUFFERS, Memory, Reader, Span, Waiter, lock,
};
use super::pinned::Ferries;
use super::{Backend, Gpu};

/// The toolkit that built the PTX, as the driver numbers its releases.
const PTX_CUDA_VERSION: i32 = 12_060;
/// Keeps every word's index within 30 bits.
const MAX_BUFFER_WORDS: usize = 1 << 30;

struct Cuda {
    stream: Arc<CudaStream>,
    ferries: Ferries,
    major_capability: i32,
    modules: Mutex<HashMap<&'static str, Arc<CudaModule>>>,
}

/// How many GPUs `CUDA_VISIBLE_DEVICES` leaves.
pub(super) fn count() -> Fallible<usize> {
    check_driver()?;
    Ok(CudaContext::device_count()?.try_into()?)
}

/// Opens one of them.
pub(super) fn open(index: usize) -> Fallible<Gpu> {
    let release = check_driver()?;
    let context = CudaContext::new(index).map_err(|error| format!("the NVIDIA driver offers no GPU: {error}"))?;
    let name = context.name()?;
    let (major_capability, minor) = context.compute_capability()?;
    if major_capability < 7 {
        return Err(format!("{name} has compute capability {major_capability}.{minor}, and 7.0 is the least").into());
    }
    // SAFETY: those events order work between streams. Buffers stay on one, and `Ferries` orders its own.
    unsafe { context.disable_event_tracking() };
    let limits = Limits { buffer_words: (context.total_mem()? / 16).min(MAX_BUFFER_WORDS), groups: i32::MAX as u32 };
    let stream = context.new_stream()?;
    let driver = Cuda { ferries: Ferries::new(&stream)?, stream, major_capability, modules: Mutex::default() };
    Ok(Gpu::new(Identity { backend: Backend::Cuda, name, driver: release, software: false, limits }, driver))
}

/// Comes first, because cudarc panics when the library or one of its functions is missing. Gives its release.
fn check_driver() -> Fallible<String> {
    // SAFETY: this only loads NVIDIA's driver library.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver is installed (libcuda was not found)".into());
    }
    let mut version = 0;
    // SAFETY: the library is present, every release has this function, and the pointer is valid.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if version < PTX_CUDA_VERSION {
        return Err(
            format!("the NVIDIA driver supports CUDA {major}.{minor}, and 12.6 (driver 560) is the least").into()
        );
    }
    // The driver's own number is in no call of this interface, but Linux tells it.
    let number = std::fs::read_to_string("/sys/module/nvidia/version").map(|number| format!(" {}", number.trim()));
    Ok(format!("NVIDIA{}, CUDA {major}.{minor}", number.unwrap_or_default()))
}

impl Cuda {
    fn function(&self, kernel: &Kernel) -> Fallible<CudaFunction> {
        let mut modules = lock(&self.modules);
        let module = match modules.entry(kernel.cuda.name) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let ptx = if self.major_capability >= 8 { kernel.cuda.ptx_80 } else { kernel.cuda.ptx_70 };
                entry.insert(self.stream.context().load_module(Ptx::from_src(ptx))?)
            }
        };
        self.stream.context().bind_to_thread()?;
        Ok(module.load_function(kernel.entry)?)
    }

    /// Also binds the context to this thread, as the raw call that takes the address needs.
    fn address(&self, span: Span, offset_words: usize) -> Fallible<sys::CUdeviceptr> {
        self.stream.context().bind_to_thread()?;
        let (start, _) = span.memory::<CudaSlice<u32>>()?.device_ptr(&self.stream);
        Ok(start + 4 * offset_words as u64)
    }
}

// Raw calls, because cudarc's safe ones want `&mut` memory, while here the stream's order keeps writers apart.
impl Driver for Cuda {
    fn allocate(&self, words: usize) -> Fallible<Memory> {
        // SAFETY: any bits are a valid u32, and `Gpu` clears or fills a buffer before handing it out.
        Ok(Box::new(unsafe { self.stream.alloc::<u32>(words) }?))
    }

    fn clear(&self, span: Span) -> Fallible {
        // SAFETY: the span lies within its allocation.
        Ok(unsafe { result::memset_d8_async(self.address(span, 0)?, 0, 4 * span.words, self.stream.cu_stream()) }?)
    }

    fn write(&self, span: Span, offset_words: usize, words: &[u32]) -> Fallible {
        // SAFETY: the range was checked, and `words` stays borrowed until the wait below has ended.
        unsafe { result::memcpy_htod_async(self.address(span, offset_words)?, words, self.stream.cu_stream()) }?;
        self.wait()
    }

    fn read(&self, span: Span, offset_words: usize, words: &mut [u32]) -> Fallible {
        // SAFETY: the range was checked, and `words` stays borrowed until the wait below has ended.
        unsafe { result::memcpy_dtoh_async(words, self.address(span, offset_words)?, self.stream.cu_stream()) }?;
        self.wait()
    }

    fn copy(&self, from: Span, to: Span) -> Fallible {
        let (source, target) = (self.address(from, 0)?, self.address(to, 0)?);
        // SAFETY: the target was checked to be at least as long.
        Ok(unsafe { result::memcpy_dtod_async(target, source, 4 * from.words, self.stream.cu_stream()) }?)
    }

    fn launch(&self, kernel: &Kernel, groups: u32, args: &[u32], buffers: &[Span]) -> Fallible {
        let function = self.function(kernel)?;
        let mut padded_args = [0; MAX_ARGS];
        padded_args[..args.len()].copy_from_slice(args);
        let mut addresses = [0; MAX_BUFFERS];
        for (address, &span) in addresses.iter_mut().zip(buffers) {
            *address = self.address(span, 0)?;
        }
        let mut launch = self.stream.launch_builder(&function);
        launch.arg(&padded_args);
        for address in &addresses {
            launch.arg(address);
        }
        let shape = LaunchConfig { grid_dim: (groups, 1, 1), block_dim: (kernel.threads, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the driver reads as many parameters as the kernel declares, and both lists are padded to the most.
        unsafe { launch.launch(shape) }?;
        Ok(())
    }

    fn wait(&self) -> Fallible {
        Ok(self.stream.synchronize()?)
    }

    fn fence(&self) -> Fallible<Waiter<'_>> {
        let event = self.stream.record_event(None)?;
        Ok(Box::new(move || Ok(event.synchronize()?)))
    }

    fn send(&self, span: Span, parts: &[&[u32]]) -> Fallible {
        // SAFETY: the parts fill the span exactly, and its memory is freed in the stream's order.
        unsafe { self.ferries.send(self.address(span, 0)?, parts) }
    }

    fn fetch(&self, span: Span) -> Fallible<Reader<'_>> {
        // SAFETY: the span lies within its allocation, which is freed in the stream's order.
        unsafe { self.ferries.fetch(self.address(span, 0)?, span.words) }
    }
}
