//! Binned rows, laid out for the kernels.

use rayon::prelude::*;

use super::MAX_FEATURES;

/// Rows in a tile: one workgroup on a GPU, two vectors on the CPU.
pub const TILE_ROWS: usize = 128;

/// One row's bins. Those past its last feature mean nothing.
pub type BinnedRow = [u8; MAX_FEATURES];

/// Writes a row into one lane of a tile.
pub fn put_row(tile: &mut [u8], lane: usize, row: &BinnedRow) {
    for (column, &bin) in tile.as_chunks_mut::<TILE_ROWS>().0.iter_mut().zip(row) {
        column[lane % TILE_ROWS] = bin;
    }
}

/// Tiles of rows. Within a tile each feature's bins lie together, and the last tile is padded with zeros.
#[derive(Debug, Clone, Default)]
pub struct Rows {
    len: usize,
    features: usize,
    words: Vec<u32>,
}

impl Rows {
    pub fn zeroed(len: usize, features: usize) -> Self {
        Self { len, features, words: vec![0; len.next_multiple_of(TILE_ROWS) * features / 4] }
    }

    pub fn set(&mut self, index: usize, row: &BinnedRow) {
        let (tile_bytes, bytes) = (self.tile_bytes(), bytemuck::cast_slice_mut(&mut self.words));
        put_row(&mut bytes[index / TILE_ROWS * tile_bytes..][..tile_bytes], index % TILE_ROWS, row);
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn features(&self) -> usize {
        self.features
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    pub fn tile_bytes(&self) -> usize {
        TILE_ROWS * self.features
    }

    pub fn tiles(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes().chunks(self.tile_bytes())
    }

    pub fn tiles_mut(&mut self) -> rayon::slice::ChunksMut<'_, u8> {
        bytemuck::cast_slice_mut(&mut self.words).par_chunks_mut(TILE_ROWS * self.features)
    }

    /// One feature of every row.
    pub fn column(&self, feature: usize) -> Vec<u8> {
        let pieces: Vec<&[u8]> = self.bytes().chunks(TILE_ROWS).skip(feature).step_by(self.features).collect();
        let mut column = pieces.concat();
        column.truncate(self.len);
        column
    }
}
