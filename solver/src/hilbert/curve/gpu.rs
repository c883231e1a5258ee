//! The host side of the `hilbert` kernels.

use super::Curve;
use super::table::tables;
use crate::Result;
use crate::backend::{Buffer, Gpu, Kernel, one_ahead};

const ENCODE: Kernel = Kernel {
    cuda: &swarmfit_cuda_kernels::HILBERT,
    wgsl: &swarmfit_shaders::HILBERT,
    entry: "hilbert_encode",
    threads: 256,
};
const DECODE: Kernel = Kernel { entry: "hilbert_decode", ..ENCODE };
/// Enough that loading the table is a small part of a group's work.
const POINTS_PER_GROUP: usize = 8192;
/// One launch runs while the next one's points arrive and the last one's leave.
const POINTS_PER_LAUNCH: usize = if cfg!(test) { 20_000 } else { 1 << 20 };

/// One direction of one curve, ready to launch.
pub(super) struct Coder<'a> {
    gpu: &'a Gpu,
    kernel: &'static Kernel,
    curve: Curve,
    pub table: &'a [u32],
}

impl<'a> Coder<'a> {
    pub fn encoder(gpu: &'a Gpu, curve: Curve) -> Self {
        Self { gpu, kernel: &ENCODE, curve, table: tables(curve).map_or(&[], |tables| &tables.encode) }
    }

    pub fn launch(&self, count: usize, [table, input, output]: [&Buffer; 3]) -> Result<()> {
        let args = [count as u32, self.curve.dimensions as u32, self.curve.bits, self.table.len() as u32];
        self.gpu.launch(self.kernel, count.div_ceil(POINTS_PER_GROUP) as u32, &args, &[table, input, output])
    }

    /// Each slice comes with its words for one point.
    fn run(&self, (input, words_in): (&[u32], usize), (output, words_out): (&mut [u32], usize)) -> Result<()> {
        let table = self.gpu.upload(self.table)?;
        let outputs = output.chunks_mut(POINTS_PER_LAUNCH * words_out);
        let started = input.chunks(POINTS_PER_LAUNCH * words_in).zip(outputs).map(|(input, output)| {
            let result = self.gpu.buffer(output.len())?;
            self.launch(input.len() / words_in, [&table, &self.gpu.send(&[input])?, &result])?;
            Ok((self.gpu.fetch(&result)?, output))
        });
        one_ahead(started, |(download, output)| download.finish(output))
    }
}

pub(super) fn encode(gpu: &Gpu, curve: Curve, points: &[u32], keys: &mut [u64]) -> Result<()> {
    Coder::encoder(gpu, curve).run((points, curve.dimensions), (bytemuck::cast_slice_mut(keys), 2))
}

pub(super) fn decode(gpu: &Gpu, curve: Curve, keys: &[u64], points: &mut [u32]) -> Result<()> {
    let coder = Coder { gpu, kernel: &DECODE, curve, table: tables(curve).map_or(&[], |tables| &tables.decode) };
    coder.run((bytemuck::cast_slice(keys), 2), (points, curve.dimensions))
}
