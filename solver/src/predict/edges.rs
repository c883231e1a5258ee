//! The bins of one row's numbers: each lane of a vector counts the edges below a number of its own.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

const LANES: usize = 16;

/// For each sixteen numbers, their first edges, then their second, and so on. A missing edge is infinite.
#[derive(Debug, Clone)]
pub(super) struct EdgeTable(Vec<Vec<[Edges; 4]>>);

#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct Edges([f32; LANES]);

impl EdgeTable {
    pub fn new(edges: &[Vec<f32>]) -> Self {
        let transposed = |numbers: &[Vec<f32>]| {
            let most = numbers.iter().map(Vec::len).max().unwrap_or(0);
            let mut table = vec![[Edges([f32::INFINITY; LANES]); 4]; most.div_ceil(4)];
            for (lane, edges) in numbers.iter().enumerate() {
                table.as_flattened_mut().iter_mut().zip(edges).for_each(|(lanes, &edge)| lanes.0[lane] = edge);
            }
            table
        };
        Self(edges.chunks(LANES).map(transposed).collect())
    }

    /// Writes whole vectors, so `bins` must have room for the numbers rounded up to sixteen.
    pub fn bin(&self, numbers: &[f32], bins: &mut [u8]) {
        dispatch!(Level::new(), simd => self.count_edges(simd, numbers, bins));
    }

    #[inline(always)]
    fn count_edges<S: Simd>(&self, simd: S, numbers: &[f32], bins: &mut [u8]) {
        let (whole, rest) = numbers.as_chunks::<LANES>();
        let mut last = [f32::NAN; LANES];
        last[..rest.len()].copy_from_slice(rest);
        let vectors = whole.iter().chain([&last]);
        for ((table, numbers), bins) in self.0.iter().zip(vectors).zip(bins.as_chunks_mut::<LANES>().0) {
            let (numbers, zero) = (f32x16::load_array_ref(simd, numbers), i32x16::splat(simd, 0));
            // Four counts, so that none waits for its own last addition.
            let mut below = [zero; 4];
            for edges in table {
                for (below, edges) in below.iter_mut().zip(edges) {
                    *below = f32x16::load_array_ref(simd, &edges.0).simd_lt(numbers).select(*below + 1, *below);
                }
            }
            let found = numbers.is_nan().select(zero, below[0] + below[1] + below[2] + below[3] + 1);
            for (bin, found) in bins.iter_mut().zip(found.to_array()) {
                *bin = found as u8;
            }
        }
    }
}
