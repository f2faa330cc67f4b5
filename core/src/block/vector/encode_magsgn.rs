//! The MagSgn stream of the vector encoder (T.814 7.3.8).

use super::classify::QuadFields;
use super::max_lane_exponent;
use super::packing::{BitPacker, LaneBitStrings};
use super::quad_values::{MagSgnValues, QuadLayout};
use crate::block::MAX_QUADS;
use crate::simd::{SimdBackend, Vector, unrolled};

/// Writes the unstuffed MagSgn stream to `magsgn`.
#[inline(always)]
pub(super) fn pack_magsgn<S: SimdBackend, const BITS: usize>(
    backend: S,
    values: &MagSgnValues,
    quads: &QuadFields,
    layout: QuadLayout,
    magsgn: &mut BitPacker,
) {
    for first in (0..layout.len).step_by(Vector::<S, BITS>::LEN) {
        let first = first % MAX_QUADS;
        let quad = unrolled!(n in [0, 1, 2, 3] => values.load_sample::<S, BITS>(backend, n, first, 0));
        if (quad[0] | quad[1] | quad[2] | quad[3]).is_zero() {
            continue;
        }
        let exponent_bound = Vector::<S, BITS>::load_bytes(backend, &quads.exponent_bounds[first..]);
        let e_k_pattern = Vector::<S, BITS>::load_bytes(backend, &quads.known_top_bits[first..]);
        let top_bit = exponent_bound.pow2() >> 1;
        // A significant sample has `U_q - e_k` bits.
        let samples = unrolled!(n in [0, 1, 2, 3] => {
            let e_k = e_k_pattern.has_bit(n);
            LaneBitStrings {
                bits: quad[n].saturating_sub(1) & !(e_k & top_bit),
                len: (exponent_bound + e_k) & quad[n].gt(0),
            }
        });
        if BITS == 8 {
            write_8_bit_samples(unrolled!(n in [0, 1, 2, 3] => samples[n].cast()), magsgn);
        } else {
            write_wide_samples(samples, exponent_bound, magsgn);
        }
    }
}

#[inline(always)]
fn write_8_bit_samples<S: SimdBackend>(samples: [LaneBitStrings<S, 8>; 4], magsgn: &mut BitPacker) {
    // Each stage separates the even and the odd lanes, and the last joins the two quads of a pair.
    let left = samples[0].concat_bytes(samples[1]);
    let right = samples[2].concat_bytes(samples[3]);
    let [even_quads, odd_quads] = unrolled!(i in [0, 1] => left[i].concat_widening::<32>(right[i]));
    let [even, odd] = unrolled!(i in [0, 1] => even_quads[i].concat_widening(odd_quads[i]));
    magsgn.write_four_vectors([even[0], odd[0], even[1], odd[1]]);
}

/// Writes the samples of 16-bit or 32-bit lanes.
#[inline(always)]
fn write_wide_samples<S: SimdBackend, const BITS: usize>(
    samples: [LaneBitStrings<S, BITS>; 4],
    exponent_bound: Vector<S, BITS>,
    magsgn: &mut BitPacker,
) {
    if !exponent_bound.gt(max_lane_exponent(BITS) / 2).any() {
        // Two samples fit in one lane.
        magsgn.write_two_vectors(concat_into_words(samples[0].concat(samples[1]), samples[2].concat(samples[3])));
    } else if BITS == 16 {
        // One quad in each 64-bit word.
        let left = samples[0].concat_widening::<32>(samples[1]);
        let right = samples[2].concat_widening(samples[3]);
        let [even, odd] = unrolled!(i in [0, 1] => left[i].concat_widening(right[i]));
        magsgn.write_four_vectors([even[0], odd[0], even[1], odd[1]]);
    } else {
        // One column of a quad in each 64-bit word.
        let left = samples[0].concat_widening(samples[1]);
        let right = samples[2].concat_widening(samples[3]);
        magsgn.write_four_vectors([left[0], right[0], left[1], right[1]]);
    }
}

/// Concatenates the `left` and `right` columns of each quad, which have at most `BITS * 7 / 8` bits each, into 64-bit
/// words: one quad in a word for 32-bit lanes, and two for 16-bit lanes.
#[inline(always)]
fn concat_into_words<S: SimdBackend, const BITS: usize>(
    left: LaneBitStrings<S, BITS>,
    right: LaneBitStrings<S, BITS>,
) -> [LaneBitStrings<S, 64>; 2] {
    if BITS == 32 {
        return left.concat_widening(right);
    }
    let [even, odd] = left.concat_widening::<32>(right);
    even.concat_widening(odd)
}
