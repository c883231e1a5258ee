//! Vulkan, Metal and Direct3D 12 adapters, through wgpu.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use pollster::block_on;
use wgpu::naga::{self, AddressSpace, StorageAccess};
use wgpu::{BufferUsages, ErrorFilter};

use super::adapters::is_software;
use super::driver::{Driver, Fallible, Identity, Kernel, Limits, MAX_ARGS, Memory, Reader, Span, Waiter, lock};
use super::pool::{Pool, size_class};
use super::{Backend, Gpu};

struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// Why the device can no longer be trusted.
    lost: Arc<OnceLock<String>>,
    pipelines: Mutex<HashMap<(&'static str, &'static str), wgpu::ComputePipeline>>,
    /// Locked from its writing until the launch that reads it is submitted.
    args: Mutex<wgpu::Buffer>,
    readback: Mutex<Pool<wgpu::Buffer>>,
}

/// Opens an adapter with those of the `wanted` features that it has.
pub(super) fn open(adapter: &wgpu::Adapter, wanted: wgpu::Features) -> Fallible<Gpu> {
    let offered = adapter.limits();
    let limits = Limits {
        buffer_words: (offered.max_storage_buffer_binding_size.min(offered.max_buffer_size).min(1 << 31) / 4) as usize,
        groups: offered.max_compute_workgroups_per_dimension,
    };
    let required_features = adapter.features() & wanted;
    let request = wgpu::DeviceDescriptor { required_features, required_limits: offered, ..Default::default() };
    let (device, queue) = block_on(adapter.request_device(&request))?;

    let lost = Arc::new(OnceLock::new());
    let (on_loss, on_error) = (lost.clone(), lost.clone());
    device.set_device_lost_callback(move |_, cause| drop(on_loss.set(cause)));
    // The default handler panics.
    device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| drop(on_error.set(error.to_string()))));

    let args = Mutex::new(new_buffer(&device, MAX_ARGS, BufferUsages::UNIFORM));
    let driver = Wgpu { device, queue, lost, pipelines: Mutex::default(), args, readback: Mutex::new(Pool::new()) };
    let info = adapter.get_info();
    let name = format!("{} ({:?})", info.name, info.backend);
    let release = format!("{} {}", info.driver, info.driver_info).trim().to_owned();
    Ok(Gpu::new(
        Identity { backend: Backend::Wgpu, name, driver: release, software: is_software(adapter), limits },
        driver,
    ))
}

fn bytes(words: usize) -> u64 {
    4 * words as u64
}

fn new_buffer(device: &wgpu::Device, words: usize, usage: BufferUsages) -> wgpu::Buffer {
    let usage = usage | BufferUsages::COPY_DST;
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size: bytes(words), usage, mapped_at_creation: false })
}

/// Every binding that the module declares. wgpu's own layout would leave out those that one entry point does not use.
fn bindings(source: &str) -> Fallible<Vec<wgpu::BindGroupLayoutEntry>> {
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let entries = module.global_variables.iter().filter_map(|(_, variable)| {
        let ty = match variable.space {
            AddressSpace::Storage { access } => {
                wgpu::BufferBindingType::Storage { read_only: !access.contains(StorageAccess::STORE) }
            }
            _ => wgpu::BufferBindingType::Uniform,
        };
        Some(wgpu::BindGroupLayoutEntry {
            binding: variable.binding.as_ref()?.binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        })
    });
    Ok(entries.collect())
}

impl Wgpu {
    /// Runs `work`, and turns what wgpu reports meanwhile on this thread into an error.
    fn guarded<T>(&self, work: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::OutOfMemory, ErrorFilter::Internal];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        // wgpu treats a few driver failures, such as a device lost in a submission, as fatal.
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        let reported: Vec<wgpu::Error> = scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())).collect();
        match (self.lost.get(), reported.first()) {
            (Some(cause), _) => Err(format!("the device was lost: {cause}").into()),
            (_, Some(error)) => Err(error.to_string().into()),
            _ => result.unwrap_or_else(|_| Err("the graphics driver failed".into())),
        }
    }

    fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Option<wgpu::SubmissionIndex> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()])
    }

    fn wait_for(&self, submission: Option<wgpu::SubmissionIndex>) -> Fallible {
        let submission = submission.ok_or("the queue refused the work")?;
        self.device.poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: None })?;
        Ok(())
    }

    /// Queues a copy to memory that the host can map.
    fn start_read(&self, span: Span, offset_words: usize, words: usize) -> Fallible<Reader<'_>> {
        let (buffer, size) = (span.memory::<wgpu::Buffer>()?, bytes(words));
        let capacity_words = size_class(words).min((buffer.size() / 4) as usize);
        let (pooled, (sender, mapped)) = (lock(&self.readback).take(capacity_words), mpsc::channel());
        let (staging, submission) = self.guarded(|| {
            let staging = pooled.unwrap_or_else(|| new_buffer(&self.device, capacity_words, BufferUsages::MAP_READ));
            let submission = self.submit(|encoder| {
                encoder.copy_buffer_to_buffer(buffer, bytes(offset_words), &staging, 0, size);
                encoder
                    .map_buffer_on_submit(&staging, wgpu::MapMode::Read, ..size, move |done| drop(sender.send(done)));
            });
            Ok((staging, submission))
        })?;
        Ok(Box::new(move |words| {
            self.guarded(|| {
                self.wait_for(submission)?;
                mapped.recv()??;
                let wanted: &mut [u8] = bytemuck::cast_slice_mut(words);
                wanted.copy_from_slice(&staging.get_mapped_range(..size)?[..wanted.len()]);
                staging.unmap();
                Ok(())
            })?;
            lock(&self.readback).put(capacity_words, staging);
            Ok(())
        }))
    }

    fn pipeline(&self, kernel: &Kernel) -> Fallible<wgpu::ComputePipeline> {
        Ok(match lock(&self.pipelines).entry((kernel.wgsl.name, kernel.entry)) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(self.guarded(|| self.compile(kernel))?).clone(),
        })
    }

    fn compile(&self, kernel: &Kernel) -> Fallible<wgpu::ComputePipeline> {
        let label = Some(kernel.entry);
        let has_subgroups = self.device.features().contains(wgpu::Features::SUBGROUP);
        let text = if has_subgroups { kernel.wgsl.subgroup_source } else { kernel.wgsl.source };
        let source = wgpu::ShaderSource::Wgsl(text.into());
        // The guard against endless loops adds a counter to every loop, which keeps drivers from unrolling it.
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        #[expect(unsafe_code)]
        // SAFETY: the shaders are this workspace's own, and each of their loops ends. Bounds checks stay on.
        let module =
            unsafe { self.device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
        let entries = &bindings(text)?;
        let group = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
        let layout = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&group)],
            immediate_size: 0,
        });
        Ok(self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &module,
            entry_point: Some(kernel.entry),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        }))
    }
}

impl Driver for Wgpu {
    fn allocate(&self, words: usize) -> Fallible<Memory> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        self.guarded(|| Ok(Box::new(new_buffer(&self.device, words, usage)) as Memory))
    }

    fn clear(&self, span: Span) -> Fallible {
        let buffer = span.memory()?;
        self.guarded(|| Ok(self.submit(|encoder| encoder.clear_buffer(buffer, 0, Some(bytes(span.words))))))?;
        Ok(())
    }

    fn write(&self, span: Span, offset_words: usize, words: &[u32]) -> Fallible {
        self.guarded(|| {
            self.queue.write_buffer(span.memory()?, bytes(offset_words), bytemuck::cast_slice(words));
            Ok(())
        })
    }

    fn read(&self, span: Span, offset_words: usize, words: &mut [u32]) -> Fallible {
        self.start_read(span, offset_words, words.len())?(words)
    }

    fn fetch(&self, span: Span) -> Fallible<Reader<'_>> {
        self.start_read(span, 0, span.words)
    }

    fn copy(&self, from: Span, to: Span) -> Fallible {
        let (source, target, size) = (from.memory()?, to.memory()?, bytes(from.words));
        self.guarded(|| Ok(self.submit(|encoder| encoder.copy_buffer_to_buffer(source, 0, target, 0, size))))?;
        Ok(())
    }

    fn launch(&self, kernel: &Kernel, groups: u32, args: &[u32], buffers: &[Span]) -> Fallible {
        let pipeline = self.pipeline(kernel)?;
        let uniform = lock(&self.args);
        let mut entries = vec![wgpu::BindGroupEntry { binding: 0, resource: uniform.as_entire_binding() }];
        for (binding, span) in (1..).zip(buffers) {
            let part =
                wgpu::BufferBinding { buffer: span.memory()?, offset: 0, size: bytes(span.words).try_into().ok() };
            entries.push(wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(part) });
        }
        self.guarded(|| {
            let layout = &pipeline.get_bind_group_layout(0);
            let group =
                self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
            self.queue.write_buffer(&uniform, 0, bytemuck::cast_slice(args));
            self.submit(|encoder| {
                let mut pass = encoder.begin_compute_pass(&Default::default());
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &group, &[]);
                pass.dispatch_workgroups(groups, 1, 1);
            });
            Ok(())
        })
    }

    fn wait(&self) -> Fallible {
        self.guarded(|| self.wait_for(self.queue.submit([])))
    }

    fn fence(&self) -> Fallible<Waiter<'_>> {
        let submission = self.guarded(|| Ok(self.queue.submit([])))?;
        Ok(Box::new(|| self.guarded(|| self.wait_for(submission))))
    }
}
