//! The host side of the `hilbert` kernels.

use super::Curve;
use super::table::tables;
use crate::Result;
use crate::backend::{Backend, Buffer, Gpu, Kernel, Processor};

const ENCODE: Kernel = Kernel {
    cuda: &swarmfit_cuda_kernels::HILBERT,
    wgsl: &swarmfit_shaders::HILBERT,
    entry: "hilbert_encode",
    threads: 256,
};
const DECODE: Kernel = Kernel { entry: "hilbert_decode", ..ENCODE };
/// Enough that loading the table is a small part of a group's work.
const POINTS_PER_GROUP: usize = 8192;
/// Bounds device memory. In 8 dimensions this fills the 128 MiB that WebGPU promises a buffer.
const POINTS_PER_LAUNCH: usize = if cfg!(test) { 20_000 } else { 1 << 22 };

/// One direction of one curve, ready to launch.
struct Coder<'a> {
    gpu: &'a Gpu,
    kernel: &'static Kernel,
    curve: Curve,
    table: &'a [u32],
}

impl<'a> Coder<'a> {
    fn encoder(gpu: &'a Gpu, curve: Curve) -> Self {
        Self { gpu, kernel: &ENCODE, curve, table: tables(curve).map_or(&[], |tables| &tables.encode) }
    }

    fn launch(&self, count: usize, [table, input, output]: [&Buffer; 3]) -> Result<()> {
        let args = [count as u32, self.curve.dimensions as u32, self.curve.bits, self.table.len() as u32];
        self.gpu.launch(self.kernel, count.div_ceil(POINTS_PER_GROUP) as u32, &args, &[table, input, output])
    }

    /// Each slice comes with its words for one point.
    fn run(&self, (input, words_in): (&[u32], usize), (output, words_out): (&mut [u32], usize)) -> Result<()> {
        let table = self.gpu.upload(self.table)?;
        let outputs = output.chunks_mut(POINTS_PER_LAUNCH * words_out);
        for (input, output) in input.chunks(POINTS_PER_LAUNCH * words_in).zip(outputs) {
            let result = self.gpu.buffer(output.len())?;
            self.launch(input.len() / words_in, [&table, &self.gpu.upload(input)?, &result])?;
            self.gpu.read_into(&result, 0, output)?;
        }
        Ok(())
    }
}

pub(super) fn encode(gpu: &Gpu, curve: Curve, points: &[u32], keys: &mut [u64]) -> Result<()> {
    Coder::encoder(gpu, curve).run((points, curve.dimensions), (bytemuck::cast_slice_mut(keys), 2))
}

pub(super) fn decode(gpu: &Gpu, curve: Curve, keys: &[u64], points: &mut [u32]) -> Result<()> {
    let coder = Coder { gpu, kernel: &DECODE, curve, table: tables(curve).map_or(&[], |tables| &tables.decode) };
    coder.run((bytemuck::cast_slice(keys), 2), (points, curve.dimensions))
}

/// Points that stay on a GPU, so that the benchmarks can time the kernel alone. Not a stable interface.
pub struct Resident {
    gpu: Gpu,
    curve: Curve,
    count: usize,
    table: Buffer,
    points: Buffer,
    output: Buffer,
}

impl Resident {
    /// None if `backend` is no GPU.
    pub fn new(curve: Curve, points: &[u32], backend: Backend) -> Result<Option<Self>> {
        curve.check_points(points)?;
        let Processor::Gpu(gpu) = super::processor(backend)? else { return Ok(None) };
        let table = gpu.upload(Coder::encoder(&gpu, curve).table)?;
        let (count, output, points) = (points.len() / curve.dimensions, gpu.buffer(points.len())?, gpu.upload(points)?);
        Ok(Some(Self { gpu, curve, count, table, points, output }))
    }

    /// Encodes the points `rounds` times, and waits.
    pub fn encode(&self, rounds: u64) -> Result<()> {
        let coder = Coder::encoder(&self.gpu, self.curve);
        (0..rounds).try_for_each(|_| coder.launch(self.count, [&self.table, &self.points, &self.output]))?;
        self.gpu.wait()
    }

    /// Copies the points `rounds` times with the driver's own copy, and waits.
    pub fn copy(&self, rounds: u64) -> Result<()> {
        (0..rounds).try_for_each(|_| self.gpu.copy(&self.points, &self.output))?;
        self.gpu.wait()
    }
}
