//! The destination of the vector decoder's samples. The decoder stores only complete vectors and complete quads, so a
//! block of any other shape goes through a buffer.

use super::row_pairs::{RowPairLayout, RowPairs};
use super::{MAX_LANES, prefetch_next_block};
use crate::block::{Block, Coefficient, MAX_QUADS, Shape};
use crate::simd::{SimdBackend, Vector, unrolled};
use bytemuck::cast_slice_mut;

/// The number of samples in each half of a [`SampleBuffer`], including padding for the last store.
const HALF_LEN: usize = 2 * MAX_QUADS + MAX_LANES;

/// The top sample rows of all quad rows, followed by the bottom ones. The elements have the block's type.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct SampleBuffer([i32; 2 * HALF_LEN]);

/// A block to decode, whose samples are `i16` or `i32`. The decoder is compiled once for both.
pub(in crate::block) struct BlockBytes<'a> {
    bytes: &'a mut [u8],
    shape: Shape,
    /// In bytes.
    stride: usize,
    sample_len: usize,
}

impl<'a> BlockBytes<'a> {
    pub fn new<T: Coefficient>(block: &'a mut Block<&mut [T]>) -> Self {
        // The stride of a single row can have any value.
        let stride = block.stride.wrapping_mul(size_of::<T>());
        Self { bytes: cast_slice_mut(block.samples), shape: block.shape, stride, sample_len: size_of::<T>() }
    }

    /// Whether the block consists of complete quads, and of complete pairs of 16-bit vectors.
    #[inline(always)]
    fn is_direct<S: SimdBackend>(&self) -> bool {
        self.shape.width().is_multiple_of(2 * Vector::<S, 16>::LEN) && self.shape.height().is_multiple_of(2)
    }

    /// Whether the decoder can use 8-bit lanes. With 64 of them, the usual block would not fill a vector.
    #[inline(always)]
    pub(super) fn suits_byte_lanes<S: SimdBackend>(&self) -> bool {
        Vector::<S, 8>::LEN < 64
            && self.shape.width().is_multiple_of(2 * Vector::<S, 8>::LEN)
            && self.sample_len == size_of::<i16>()
    }

    /// Returns the rows to which the decoder writes `vector_count` vectors of `BITS`-bit lanes in each of `row_count`
    /// quad rows. [`Self::finish`] must follow.
    #[inline(always)]
    pub(super) fn select_rows<'b, S: SimdBackend, const BITS: usize>(
        &'b mut self,
        buffer: &'b mut SampleBuffer,
        row_count: usize,
        vector_count: usize,
    ) -> OutputRows<'b> {
        let row_len = self.shape.width() * self.sample_len;
        let chunk_len = 2 * Vector::<S, BITS>::LEN * self.sample_len;
        let bottom_offset = HALF_LEN * self.sample_len;
        let mut layout =
            RowPairLayout { row_count, pitch: row_len, bottom_offset, chunk_count: vector_count, chunk_len };
        let mut bytes = cast_slice_mut(&mut buffer.0);
        if self.is_direct::<S>() {
            layout.pitch = 2 * self.stride;
            layout.bottom_offset = self.stride;
            bytes = self.bytes;
        }
        OutputRows {
            rows: RowPairs::new_mut(bytes, layout).expect("the block and the buffer contain all rows"),
            row_len,
        }
    }

    /// Copies the first `quad_row_count` quad rows from `buffer`, if they were written there.
    #[inline(always)]
    pub(super) fn finish<S: SimdBackend>(&mut self, buffer: &SampleBuffer, quad_row_count: usize) {
        if self.is_direct::<S>() {
            return;
        }
        let row_count = self.shape.height().min(2 * quad_row_count);
        let buffer = bytemuck::cast_slice(&buffer.0);
        let row_len = self.shape.width() * self.sample_len;
        let source_layout = RowPairLayout {
            row_count: row_count / 2,
            pitch: row_len,
            bottom_offset: HALF_LEN * self.sample_len,
            chunk_count: 1,
            chunk_len: row_len,
        };
        let source = RowPairs::new(buffer, source_layout).expect("the buffer contains all rows");
        let layout = RowPairLayout { pitch: self.stride.wrapping_mul(2), bottom_offset: self.stride, ..source_layout };
        // This fails only for a block of one row, which has no pair.
        if let Some(destination) = RowPairs::new_mut(self.bytes, layout) {
            match row_len {
                4..8 => copy_row_pairs::<4>(source, destination, layout.row_count),
                8..16 => copy_row_pairs::<8>(source, destination, layout.row_count),
                16..32 => copy_row_pairs::<16>(source, destination, layout.row_count),
                32..=64 => copy_row_pairs::<32>(source, destination, layout.row_count),
                _ => copy_row_pairs::<0>(source, destination, layout.row_count),
            }
        }
        if row_count % 2 == 1 {
            let last_row = &buffer[row_count / 2 * row_len..][..row_len];
            self.bytes[(row_count - 1) * self.stride..][..row_len].copy_from_slice(last_row);
        }
    }
}

/// Copies rows of `N` to `2 * N` bytes with two moves, which is faster than `memcpy`. If `N` is 0, the rows may have any
/// length.
#[inline(always)]
fn copy_row_pairs<const N: usize>(source: RowPairs<&[u8]>, mut destination: RowPairs<&mut [u8]>, row_count: usize) {
    for row in 0..row_count {
        unrolled!(y in [0, 1] => {
            let source = source.get(row, y == 1, 0);
            let destination = destination.get_mut(row, y == 1, 0);
            let tail_start = if N == 0 { 0 } else { source.len() - N };
            destination[..N].copy_from_slice(&source[..N]);
            destination[tail_start..].copy_from_slice(&source[tail_start..]);
        });
    }
}

/// Sample rows that accept complete vectors, if they are written in order.
pub(super) struct OutputRows<'a> {
    rows: RowPairs<&'a mut [u8]>,
    /// In bytes.
    row_len: usize,
}

impl OutputRows<'_> {
    /// Stores the four `samples` of the quads in vector `vector_index` of quad row `row`.
    #[inline(always)]
    pub fn store_quads<S: SimdBackend, const BITS: usize>(
        &mut self,
        row: usize,
        vector_index: usize,
        samples: [Vector<S, BITS>; 4],
    ) {
        let vector_len = Vector::<S, BITS>::BYTES;
        unrolled!(y in [0, 1] => {
            let [left, right] = samples[y].interleave(samples[y + 2]);
            let chunk = self.rows.get_mut(row, y == 1, vector_index);
            // The chunk's length gives the sample size.
            if BITS > 8 && chunk.len() == 2 * vector_len {
                prefetch_next_block(chunk, self.row_len);
                left.store(chunk);
                right.store(&mut chunk[vector_len..]);
            } else if BITS == 32 {
                left.cast().saturating_narrow(right.cast()).store(chunk);
            } else {
                let chunk = &mut chunk[..4 * vector_len];
                prefetch_next_block(chunk, self.row_len);
                let halves = unrolled!(i in [0, 1] => match BITS {
                    8 => [left, right][i].cast::<8>().widen().map(Vector::cast::<8>),
                    _ => [left, right][i].cast::<16>().widen().map(Vector::cast::<8>),
                });
                unrolled!(i in [0, 1, 2, 3] => halves[i / 2][i % 2].store(&mut chunk[i * vector_len..]));
            }
        });
    }
}
