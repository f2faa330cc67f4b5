//! The vector MagSgn decoder, with one quad in each lane.
//!
//! The exponents of the row above and the quad's VLC fields give each sample's length. A prefix sum of the lengths
//! gives each sample's bit position.

use super::decode_vlc::DecodedQuads;
use super::magsgn_fields::{
    DecodedSamples, FIELD_VECTOR_COUNT, FIRST_BIT_POSITION, MagSgnFields, MagSgnStream, QuadVector,
};
use super::sample_output::{BlockBytes, SampleBuffer};
use super::stuffing::{LEADING_PADDING, max_stuffed_len, remove_stuffing};
use super::{MAGSGN_CAPACITY, QuadArray, max_lane_exponent};
use crate::block::bits::FORWARD;
use crate::block::{BlockDecodeJob, MAX_QUADS, MAX_ROW_QUADS, Shape};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, unrolled};

/// The maximum number of MagSgn bytes to unstuff. A block that needs more requires the portable coder.
const MAX_STUFFED_LEN: usize = MAGSGN_CAPACITY - 6 * MAX_VECTOR_BYTES;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::block) struct MagSgnScratch {
    /// The input of [`remove_stuffing`].
    staging_buffer: [u8; MAGSGN_CAPACITY],
    /// The unstuffed MagSgn stream.
    stream: MagSgnStream,
    rows: RowScratch,
    samples: SampleBuffer,
}

/// A 16-bit or 32-bit value for each quad of a row, plus padding.
type QuadRowBuffer = [u8; 4 * MAX_ROW_QUADS + 2 * MAX_VECTOR_BYTES];

/// The state that [`RowDecoder::decode_rows`] passes between rows, and between its two loops over a row.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct RowScratch {
    /// `2 * mu - 1`, or 0, for the bottom left and bottom right samples of the previous quad row. Its bit length is the
    /// sample's exponent.
    above: [QuadRowBuffer; 2],
    /// The stored [`MagSgnFields`] of each vector of the current row.
    fields: [u8; FIELD_VECTOR_COUNT * 4 * MAX_ROW_QUADS],
    /// 1 for each vector of the current row that has a non-zero quad, and therefore fields.
    nonzero_flags: [u8; MAX_ROW_QUADS / 4],
}

/// The state of decoding the quad rows of one block.
struct RowDecoder<'a, S> {
    backend: S,
    stream: &'a MagSgnStream,
    rows: &'a mut RowScratch,
    samples: &'a mut SampleBuffer,
    job: &'a BlockDecodeJob<'a>,
    quads: DecodedQuads<'a>,
    /// The next quad row to decode, and the position of its first MagSgn bit.
    row_index: usize,
    bit_position: usize,
}

/// Decodes the samples of `quads` into `block`. Returns `None` if the portable coder is required.
#[inline(always)]
pub(in crate::block) fn decode_magsgn<S: SimdBackend>(
    backend: S,
    scratch: &mut MagSgnScratch,
    job: &BlockDecodeJob,
    quads: DecodedQuads,
    mut block: BlockBytes,
) -> Option<()> {
    let MagSgnScratch { staging_buffer, stream, rows, samples } = scratch;
    let magsgn = job.segments.split_cleanup()?.magsgn;
    let has_partial_quads = (job.shape.width() | job.shape.height()) % 2 == 1;
    if has_partial_quads && !has_valid_edge_quads(job.shape, job.quad_row_count(), quads) {
        return None;
    }
    let max_bit_count = 4 * job.quad_count() * job.coding.max_exponent_bound() as usize;
    let len = magsgn.len().min(max_stuffed_len(max_bit_count)).min(MAX_STUFFED_LEN);
    staging_buffer[LEADING_PADDING..][..len].copy_from_slice(&magsgn[..len]);
    // The encoder omits a final 0xFF. It is part of the stream only if all of `magsgn` was copied.
    staging_buffer[LEADING_PADDING + len] = 0xFF;
    let stuffed_len = len + usize::from(len == magsgn.len());
    let unstuffed = &mut stream[FIRST_BIT_POSITION / 8..];
    let end_position =
        FIRST_BIT_POSITION + remove_stuffing::<S, FORWARD>(backend, staging_buffer, stuffed_len, unstuffed);

    // The size of the magnitudes is not known in advance, so decoding starts with the narrowest lanes, and switches to
    // wider ones at the first row that needs them.
    let bit_position = FIRST_BIT_POSITION;
    let mut decoder = RowDecoder { backend, stream, rows, job, quads, samples, row_index: 0, bit_position };
    let is_decoded = block.suits_byte_lanes::<S>() && decoder.decode_rows::<8>(&mut block).is_some();
    if !is_decoded && decoder.decode_rows::<16>(&mut block).is_none() {
        decoder.decode_rows::<32>(&mut block)?;
    }
    block.finish::<S>(decoder.samples, job.quad_row_count());
    (decoder.bit_position <= end_position).then_some(())
}

/// Doubles the size of the first `count` values of `row` in place, from `LEN` bytes, and pads them with zeros.
fn widen_row<const LEN: usize>(row: &mut QuadRowBuffer, count: usize) {
    let values = row.as_chunks_mut::<LEN>().0;
    for i in (0..count).rev() {
        values[2 * i] = values[i];
        values[2 * i + 1] = [0; LEN];
    }
    row[2 * LEN * count..][..2 * MAX_VECTOR_BYTES].fill(0);
}

/// Whether every sample outside the block is insignificant in the first `row_count` rows of `quads`. Only an odd width
/// or height gives a quad such samples.
fn has_valid_edge_quads(shape: Shape, row_count: usize, quads: DecodedQuads) -> bool {
    let last_column = shape.quad_column_count() - 1;
    let last_row = shape.quad_row_count() - 1;
    let right_edge = (0..row_count * (shape.width() % 2)).map(|row| (last_column, row));
    let bottom_edge = (0..=last_column)
        .map(|column| (column, last_row))
        .take_while(|_| shape.height() % 2 == 1 && row_count > last_row);
    right_edge.chain(bottom_edge).all(|(column, row)| {
        let out_of_block_mask = shape.out_of_block_mask(column, row);
        (0..4).all(|n| out_of_block_mask >> n & 1 == 0 || quads.fields[row * quads.pitch + column] >> (2 * n) & 3 == 0)
    })
}

// The `%` and `min` in the offsets change no value. They let the compiler remove the bounds checks.
impl<S: SimdBackend> RowDecoder<'_, S> {
    /// Decodes the remaining quad rows. Returns `None`, positioned at the start of the row, if an exponent bound is too
    /// large for `BITS`-bit lanes or for the block.
    ///
    /// Each row has two loops: one computes the [`MagSgnFields`], and one reads them. Both are long dependency chains,
    /// and the CPU overlaps the chains of consecutive vectors only if the loop bodies are short.
    #[inline(always)]
    fn decode_rows<const BITS: usize>(&mut self, block: &mut BlockBytes) -> Option<()> {
        let lane_count = Vector::<S, BITS>::LEN;
        let zero = Vector::<S, BITS>::zero(self.backend);
        let column_count = self.job.shape.quad_column_count();
        if self.row_index > 0 {
            let widen = if BITS == 16 { widen_row::<1> } else { widen_row::<2> };
            self.rows.above.iter_mut().for_each(|row| widen(row, column_count));
        }
        let plane = u32::from(self.job.coding.cleanup_plane);
        // The last limit guarantees that a sample, shifted left by `plane`, fits in a signed lane.
        let max_bound = max_lane_exponent(BITS)
            .min(self.job.coding.max_exponent_bound())
            .min((BITS as u32 - 1).checked_sub(plane)?);
        let vector_count = column_count.div_ceil(lane_count).clamp(1, MAX_ROW_QUADS / lane_count);
        let row_count = self.job.quad_row_count();
        let mut output = block.select_rows::<S, BITS>(self.samples, row_count, vector_count);
        let remaining_quads = zero + column_count as u32 - Vector::lane_indexes(self.backend);
        if self.row_index == 0 {
            for v in 0..vector_count + 1 {
                self.rows.store_above(v, [zero; 2]);
            }
        }
        while self.row_index < row_count {
            let first_quad = self.row_index * self.quads.pitch;
            self.rows.compute_fields(self.quads.fields, first_quad, remaining_quads, vector_count, max_bound)?;
            for v in 0..vector_count {
                let DecodedSamples { odd_values, samples } = match self.rows.nonzero_flags[v] {
                    0 => DecodedSamples { odd_values: [zero; 4], samples: [zero; 4] },
                    _ => {
                        let stored = &self.rows.fields[v * FIELD_VECTOR_COUNT * Vector::<S, BITS>::BYTES..];
                        MagSgnFields::read_samples(self.backend, stored, self.stream, &mut self.bit_position, plane)
                    }
                };
                self.rows.store_above(v, [odd_values[1], odd_values[3]]);
                output.store_quads(self.row_index, v, samples);
            }
            self.row_index += 1;
        }
        Some(())
    }
}

impl RowScratch {
    #[inline(always)]
    fn store_above<S: SimdBackend, const BITS: usize>(&mut self, vector_index: usize, values: [Vector<S, BITS>; 2]) {
        unrolled!(i in [0, 1] => values[i].store(&mut self.above[i][vector_index * Vector::<S, BITS>::BYTES..]));
    }

    /// Stores the fields of the row that starts at `quads[first_quad]`. `remaining_quads` has the number of its quads
    /// from each lane on. Returns `None` if an exponent bound exceeds `max_bound`.
    #[inline(always)]
    fn compute_fields<S: SimdBackend, const BITS: usize>(
        &mut self,
        quads: &QuadArray,
        first_quad: usize,
        mut remaining_quads: Vector<S, BITS>,
        vector_count: usize,
        max_bound: u32,
    ) -> Option<()> {
        let backend = remaining_quads.backend();
        let lane_count = Vector::<S, BITS>::LEN;
        let vector_bytes = Vector::<S, BITS>::BYTES;
        let mut previous_right = Vector::zero(backend);
        for v in 0..vector_count {
            let quad_index = (first_quad + v * lane_count) % MAX_QUADS;
            let quad = QuadVector::load(&quads[quad_index..], remaining_quads.gt(0));
            let [left, right] =
                unrolled!(i in [0, 1] => Vector::<S, BITS>::load(backend, &self.above[i][v * vector_bytes..]));
            self.nonzero_flags[v] = u8::from(!quad.is_zero());
            if !quad.is_zero() {
                let next_left = Vector::load(backend, &self.above[0][(v + 1) * vector_bytes..]);
                // The bit length of this OR is E^max.
                let neighbours =
                    left | right | right.left_neighbours(previous_right) | left.right_neighbours(next_left);
                MagSgnFields::from_quads(quad, neighbours, max_bound)?
                    .store(&mut self.fields[v * FIELD_VECTOR_COUNT * vector_bytes..]);
            }
            previous_right = right;
            remaining_quads = remaining_quads - lane_count as u32;
        }
        Some(())
    }
}
