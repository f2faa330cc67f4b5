//! Positions and reads MagSgn fields in 8-bit lanes. A byte cannot hold the bit positions of an entire vector, so each
//! *segment* of 16 lanes has its own origin and its own window of the stream.

use super::magsgn_fields::{MagSgnStream, get_window};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, unrolled};

const SEGMENT_LEN: usize = 16;
/// The maximum number of bits in a segment, for which a position plus a bit offset of 7 fits in a byte.
const MAX_SEGMENT_BITS: u32 = 248;

/// Returns the inclusive prefix sum of `lens` within each segment, or `None` if a segment has too many bits.
#[inline(always)]
pub(super) fn sum_segments<S: SimdBackend>(lens: Vector<S, 8>) -> Option<Vector<S, 8>> {
    let sums = lens + lens.shift_segments::<15>();
    let sums = sums + sums.shift_segments::<14>();
    let sums = sums + sums.shift_segments::<12>();
    // Eight quads have at most 224 bits, so only this sum can overflow.
    let sums = sums.saturating_add(sums.shift_segments::<8>());
    sums.saturating_sub(MAX_SEGMENT_BITS).is_zero().then_some(sums)
}

/// For each lane, reads four consecutive fields of `lens` bits that begin `starts` bits into its segment, and advances
/// `bit_position`. `ends` is the result of [`sum_segments`]. The result bits above a field's length are unspecified.
#[inline(always)]
pub(super) fn read_byte_fields<S: SimdBackend>(
    stream: &MagSgnStream,
    bit_position: &mut usize,
    mut starts: Vector<S, 8>,
    ends: &[u8],
    lens: [Vector<S, 8>; 4],
) -> [Vector<S, 8>; 4] {
    let backend = starts.backend();
    // A field lies in two consecutive bytes. The shuffle tables for both cover 32 bytes, in two halves.
    const TABLE_OFFSETS: [usize; 4] = [0, SEGMENT_LEN, 1, SEGMENT_LEN + 1];
    let mut tables = [[[0; SEGMENT_LEN]; MAX_VECTOR_BYTES / SEGMENT_LEN]; 4];
    let mut bit_offsets = [[0; SEGMENT_LEN]; MAX_VECTOR_BYTES / SEGMENT_LEN];
    for segment in 0..Vector::<S, 8>::LEN / SEGMENT_LEN {
        // The funnel shift discards one more bit, so positions refer to the bit before each field.
        let origin = *bit_position - 1;
        let window = get_window(stream, origin);
        unrolled!(i in [0, 1, 2, 3] => tables[i][segment].copy_from_slice(&window[TABLE_OFFSETS[i]..][..SEGMENT_LEN]));
        bit_offsets[segment] = [(origin % 8) as u8; SEGMENT_LEN];
        *bit_position += usize::from(ends[(segment + 1) * SEGMENT_LEN - 1]);
    }
    let tables = unrolled!(i in [0, 1, 2, 3] => Vector::load(backend, tables[i].as_flattened()));
    starts = starts + Vector::load(backend, bit_offsets.as_flattened());
    let second_starts = starts + lens[0];
    let third_starts = second_starts + lens[1];
    let starts = [starts, second_starts, third_starts, third_starts + lens[2]];
    unrolled!(n in [0, 1, 2, 3] => {
        let low = S::look_up_32([tables[0], tables[1]], starts[n] >> 3);
        let high = S::look_up_32([tables[2], tables[3]], starts[n] >> 3);
        S::funnel_bytes_right(low, high, starts[n] & 7)
    })
}
