//! The cleanup pass, and the decoding of the refinement passes, in SIMD code for any block shape.
//!
//! This module reports no errors. It returns `None` if the magnitudes are too large for 32-bit lanes or the data is
//! invalid, and the caller then runs the portable coder, which produces the result or the error.
//!
//! A comparison gives -1 in the lanes where it is true. The code often adds such a mask to subtract 1, or subtracts it
//! to add 1.

mod byte_fields;
mod classify;
mod decode_magsgn;
mod decode_vlc;
mod encode;
mod encode_magsgn;
mod encode_vlc;
mod magsgn_fields;
mod packing;
mod quad_values;
mod refinement;
mod row_pairs;
mod sample_output;
mod stuffing;
mod vlc_cursor;

pub(super) use decode_magsgn::{MagSgnScratch, decode_magsgn};
pub(super) use decode_vlc::{VlcScratch, decode_vlc};
pub(super) use encode::{EncodeScratch, encode_cleanup};
pub(super) use refinement::{RefinementScratch, decode_refinement};
pub(super) use sample_output::BlockBytes;

use super::MAX_QUADS;
use super::tables::UVlcPrefix;
use crate::Simd;
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, prefetch};
use crate::workspace::ALIGN;

/// Returns the number of each scratch buffer to allocate: 0 for [`Simd::Scalar`], and otherwise 1.
pub(super) const fn scratch_count(simd: Simd) -> u64 {
    !simd.is_scalar() as u64
}

/// A contiguous `i32` copy of an `i64` block. The magnitudes of most such blocks are small enough for the vector coder.
pub(super) type I32BlockBuffer = [i32; 4 * MAX_QUADS];

/// The maximum number of quads in a vector.
const MAX_LANES: usize = MAX_VECTOR_BYTES;

/// A 16-bit value for each quad of a block, plus one vector of padding.
type QuadArray = [u16; MAX_QUADS + MAX_VECTOR_BYTES / 2];

/// Returns the maximum exponent bound U_q for lanes of `lane_bits` bits. The samples in 64 bits of lanes then have at
/// most 56 MagSgn bits, which fit in one 64-bit load or store at any bit offset.
const fn max_lane_exponent(lane_bits: usize) -> u32 {
    lane_bits as u32 * 7 / 8
}

/// The length of the longest MagSgn stream within [`max_lane_exponent`], plus padding for vector accesses past its end.
const MAGSGN_CAPACITY: usize = 4 * MAX_QUADS * max_lane_exponent(32) as usize / 8 + 8 * MAX_VECTOR_BYTES;

/// Prefetches the samples `block_width` elements after `samples`, which belong to the block that is likely to be next.
/// A row of blocks exceeds the L1 and L2 caches, and the hardware prefetcher does not predict accesses one stride
/// apart.
#[inline(always)]
fn prefetch_next_block<T>(samples: &[T], block_width: usize) {
    samples.chunks(ALIGN / size_of::<T>()).for_each(|line| prefetch(line.as_ptr().wrapping_add(block_width)));
}

/// Returns the exponent predictor kappa: `max(1, E^max - 1)` in the lanes of the mask `has_multiple_significant`, and 1
/// in the others. The bit length of `above` must be E^max, the maximum exponent of the four neighbours in the row
/// above, unless that is 1.
#[inline(always)]
fn compute_kappa<S: SimdBackend, const BITS: usize>(
    above: Vector<S, BITS>,
    has_multiple_significant: Vector<S, BITS>,
) -> Vector<S, BITS> {
    ((above >> 1) & has_multiple_significant).bit_length().max(1)
}

/// The fields of sixteen [`UVlcPrefix`]es, as tables for [`Vector::look_up`].
struct PrefixTables {
    bits: [u8; 16],
    len: [u8; 16],
    base: [u8; 16],
    suffix_len: [u8; 16],
    suffix_mask: [u8; 16],
}

impl PrefixTables {
    /// Indexed by `min(u_q, 15)`.
    const ENCODE: Self = Self::new(true);
    /// Indexed by `u_off << 3 | next 3 bits`.
    const DECODE: Self = Self::new(false);

    const fn new(is_indexed_by_value: bool) -> Self {
        let mut tables = Self { bits: [0; 16], len: [0; 16], base: [0; 16], suffix_len: [0; 16], suffix_mask: [0; 16] };
        let mut i = 0;
        while i < 16 {
            let prefix = match i as u32 {
                u if is_indexed_by_value => UVlcPrefix::from_value(u),
                0..8 => UVlcPrefix::NONE,
                bits => UVlcPrefix::from_bits(bits),
            };
            tables.bits[i] = prefix.bits;
            tables.len[i] = prefix.len;
            tables.base[i] = prefix.base;
            tables.suffix_len[i] = prefix.suffix_len;
            tables.suffix_mask[i] = (1 << prefix.suffix_len) - 1;
            i += 1;
        }
        tables
    }
}
