//! The first steps of the vector encoder: converting a block's rows of samples to a linear array of quads.

use super::row_pairs::{RowPairLayout, RowPairs};
use super::{MAX_LANES, prefetch_next_block};
use crate::block::{Block, Coefficient, MAX_QUADS, MAX_ROW_QUADS, Shape};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, unrolled};
use bytemuck::{cast_slice, cast_slice_mut};

/// The number of padding quads before quad 0, so that the first row can load its neighbours and then mask them out.
const LEADING_QUAD_COUNT: usize = MAX_ROW_QUADS + MAX_LANES;

/// The layout of a block's quads in a linear array: quad `(column, row)` has the index `row * pitch + column`.
#[derive(Clone, Copy)]
pub(super) struct QuadLayout {
    /// The number of quads in a row of the block.
    pub column_count: usize,
    /// `column_count` rounded up to an even number, so that no pair spans two rows.
    pub pitch: usize,
    /// The total number of quads, including those that pad the rows.
    pub len: usize,
}

impl QuadLayout {
    /// The `min` calls change no value. They let the compiler remove bounds checks.
    #[inline(always)]
    pub fn new(shape: Shape) -> Self {
        let column_count = shape.quad_column_count();
        let pitch = column_count.next_multiple_of(2).min(MAX_ROW_QUADS);
        Self { column_count, pitch, len: (pitch * shape.quad_row_count()).min(MAX_QUADS) }
    }

    /// Returns `values % pitch`, for values up to the number of lanes. Twice the pitch must fit in a lane.
    #[inline(always)]
    pub fn wrap_columns<S: SimdBackend, const BITS: usize>(self, mut values: Vector<S, BITS>) -> Vector<S, BITS> {
        for shift in (0..Vector::<S, BITS>::LEN.ilog2()).rev() {
            let multiple = (self.pitch << shift).min(2 * MAX_LANES);
            values = values.min_unsigned(values - multiple as u32);
        }
        values
    }
}

/// The number of samples in each half of [`LinearSamples`], including padding for two vectors.
const HALF_LEN: usize = 2 * (MAX_QUADS + MAX_LANES);

/// The top and the bottom sample rows of a block's quads, each concatenated in the order of [`QuadLayout`]. Samples
/// outside the block are 0. The elements have the block's type.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct LinearSamples {
    rows: [i32; 2 * HALF_LEN],
}

impl LinearSamples {
    /// Copies `block`, whose samples have `BITS` bits. Returns a number with the bit length of the maximum magnitude.
    #[inline(always)]
    pub fn copy_block<S: SimdBackend, const BITS: usize, T: Coefficient>(
        &mut self,
        backend: S,
        block: &Block<&[T]>,
        layout: QuadLayout,
    ) -> u32 {
        let lane_count = Vector::<S, BITS>::LEN;
        let width = block.shape.width();
        // The last vector of a row covers its padding quad too.
        let edge_index = (width - 1) / lane_count;
        let row_count = block.shape.height() / 2;
        let source_layout = RowPairLayout {
            row_count,
            pitch: block.stride.wrapping_mul(2),
            bottom_offset: block.stride,
            chunk_count: edge_index + 1,
            chunk_len: lane_count,
        };
        let Some(source) = RowPairs::new(block.samples, source_layout) else { return self.copy_rows(block, layout, 0) };
        let linear_layout = RowPairLayout { pitch: 2 * layout.pitch, bottom_offset: HALF_LEN, ..source_layout };
        let mut linear = RowPairs::new_mut(cast_slice_mut::<_, T>(&mut self.rows), linear_layout)
            .expect("HALF_LEN includes padding for a vector");
        let edge_mask = Vector::<S, BITS>::lane_indexes(backend).lt((width - edge_index * lane_count) as u32);
        let mut magnitude_bits = Vector::<S, BITS>::zero(backend);
        let all_lanes = !magnitude_bits;
        // The last store of a row may extend into later rows, so the rows must be processed in order.
        for row in 0..row_count {
            for index in 0..edge_index {
                magnitude_bits = magnitude_bits | copy_chunks(&source, &mut linear, [row, index], all_lanes, width);
            }
            magnitude_bits = magnitude_bits | copy_chunks(&source, &mut linear, [row, edge_index], edge_mask, width);
        }
        let has_single_row = block.shape.height() % 2 == 1;
        magnitude_bits.reduce_max() | if has_single_row { self.copy_rows(block, layout, row_count) } else { 0 }
    }

    /// [`Self::copy_block`] for the quad rows from `first_row`, without reading outside the block.
    #[inline(never)]
    fn copy_rows<T: Coefficient>(&mut self, block: &Block<&[T]>, layout: QuadLayout, first_row: usize) -> u32 {
        let row_len = 2 * layout.pitch;
        let mut magnitude_bits = 0;
        for y in 2 * first_row..block.shape.height().next_multiple_of(2) {
            let source = block.row(y);
            let destination = &mut cast_slice_mut::<_, T>(&mut self.rows)[y % 2 * HALF_LEN + y / 2 * row_len..];
            destination[..source.len()].copy_from_slice(source);
            destination[source.len()..row_len].fill(T::default());
            magnitude_bits = source.iter().fold(magnitude_bits, |bits, sample| bits | sample.to_sign_magnitude().0);
        }
        magnitude_bits
    }

    /// Loads the four samples of one vector of quads, starting at quad `first`.
    #[inline(always)]
    fn load_quads<S: SimdBackend, const BITS: usize, T: Coefficient>(
        &self,
        backend: S,
        first: usize,
    ) -> [Vector<S, BITS>; 4] {
        let [[top_left, top_right], [bottom_left, bottom_right]] = unrolled!(y in [0, 1] => {
            let samples = &cast_slice::<_, T>(&self.rows)[y * HALF_LEN + 2 * first..];
            let second_half = Vector::load_values(backend, &samples[Vector::<S, BITS>::LEN..]);
            Vector::load_values(backend, samples).deinterleave(second_half)
        });
        [top_left, bottom_left, top_right, bottom_right]
    }
}

/// Copies the lanes of `mask` in chunk `index` of both sample rows of quad row `row`, and zeroes the other lanes.
/// Returns the bitwise OR of their magnitudes.
#[inline(always)]
fn copy_chunks<S: SimdBackend, const BITS: usize, T: Coefficient>(
    source: &RowPairs<&[T]>,
    destination: &mut RowPairs<&mut [T]>,
    [row, index]: [usize; 2],
    mask: Vector<S, BITS>,
    block_width: usize,
) -> Vector<S, BITS> {
    let [top, bottom] = unrolled!(y in [0, 1] => {
        let chunk = source.get(row, y == 1, index);
        prefetch_next_block(chunk, block_width);
        let samples = Vector::load(mask.backend(), chunk) & mask;
        samples.store(destination.get_mut(row, y == 1, index));
        samples.abs()
    });
    top | bottom
}

/// One array for each of a quad's four samples, with 8-bit, 16-bit or 32-bit elements.
///
/// An element is 0 for an insignificant sample, and otherwise its MagSgn value plus 1: `2 * mu - 1 + sign`. A larger
/// element never has a smaller exponent, so `max` finds the maximum exponent.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct MagSgnValues {
    samples: [[u8; 4 * (LEADING_QUAD_COUNT + MAX_QUADS) + 2 * MAX_VECTOR_BYTES]; 4],
}

impl MagSgnValues {
    /// Converts `linear`, whose elements have the type `T`, for a cleanup pass at bit-plane `plane`. Pads the values
    /// with one vector of zeros.
    #[inline(always)]
    pub fn convert_samples<S: SimdBackend, const BITS: usize, T: Coefficient>(
        &mut self,
        backend: S,
        linear: &LinearSamples,
        plane: u32,
        layout: QuadLayout,
    ) {
        for first in (0..layout.len).step_by(Vector::<S, BITS>::LEN) {
            let quads = linear.load_quads::<S, BITS, T>(backend, first % MAX_QUADS);
            unrolled!(n in [0, 1, 2, 3] => {
                let magnitudes = quads[n].abs();
                // `2 * mu`, minus 1 for a positive sample. `max` restores 0 if a positive sample has mu = 0.
                let values = match plane {
                    0 => magnitudes + magnitudes + quads[n].gt(0),
                    _ => ((magnitudes >> plane << 1) + quads[n].gt(0)).max(0),
                };
                values.store(&mut self.samples[n][(LEADING_QUAD_COUNT + first % MAX_QUADS) * (BITS / 8)..]);
            });
        }
        for array in &mut self.samples {
            Vector::<S, BITS>::zero(backend).store(&mut array[(LEADING_QUAD_COUNT + layout.len) * (BITS / 8)..]);
        }
    }

    /// Loads sample `n` of one vector of quads, starting at index `first - distance`. The `%` and `min` change no
    /// value. They let the compiler remove the bounds checks.
    #[inline(always)]
    pub fn load_sample<S: SimdBackend, const BITS: usize>(
        &self,
        backend: S,
        n: usize,
        first: usize,
        distance: usize,
    ) -> Vector<S, BITS> {
        let index = LEADING_QUAD_COUNT + first % MAX_QUADS - distance.min(MAX_ROW_QUADS + 1);
        Vector::load(backend, &self.samples[n][index * (BITS / 8)..])
    }
}
