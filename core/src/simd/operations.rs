//! The operations whose fastest implementation depends on the instruction set, each with its portable definition.

use super::{Vector, spill_to_memory, unrolled};
use fearless_simd::prelude::*;

/// The length of a table for [`SimdBackend::gather_16`] is a multiple of this, which is two AVX-512 registers.
pub(crate) const LOOKUP_PAGE_LEN: usize = 64;

/// The part of a bit stream that one call of [`SimdBackend::read_fields`] can address, plus padding for a 64-bit load.
pub(crate) type BitWindow = [u8; 256 + 8];

/// A zero-sized token whose existence proves that the CPU has an instruction set.
pub(crate) trait SimdBackend: Simd {
    /// Sign-extends one value for each 32-bit lane.
    #[inline(always)]
    fn load_widened(self, values: &[i16]) -> Vector<Self, 32> {
        Vector::from_native(Self::i32s::from_fn(self, |lane| values[lane].into()))
    }

    /// Shifts each lane left by its lane of `counts` (0 to 15). Multiplies by `2^count`, since few instruction sets
    /// have a variable 16-bit shift.
    #[inline(always)]
    fn shift_left_16(values: Vector<Self, 16>, counts: Vector<Self, 16>) -> Vector<Self, 16> {
        // The low byte of `2^count` is table entry `count`, and the high byte is entry `count ^ 8`.
        let byte_counts = (counts * 0x0101) ^ 0x0800;
        values * byte_counts.look_up([1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0])
    }

    /// See [`Vector::bit_length`]. The exponent field of a positive integer converted to `f32` is its bit length + 126.
    #[inline(always)]
    fn bit_length<const BITS: usize>(values: Vector<Self, BITS>) -> Vector<Self, BITS> {
        #[inline(always)]
        fn to_f32_bits<S: SimdBackend>(values: Vector<S, 32>) -> Vector<S, 32> {
            Vector::from_native(values.to_native::<S::i32s>().to_float::<S::f32s>())
        }
        let lanes_32 = values.cast::<32>();
        let exponents = match BITS {
            16 => (to_f32_bits(lanes_32.low_half()) >> 23) | ((to_f32_bits(lanes_32.high_half()) >> 7) & 0xFFFF_0000),
            // Clearing the bit below the highest keeps the conversion from rounding up to the next power of two.
            _ => to_f32_bits(lanes_32 & !(lanes_32 >> 1)) >> 23,
        };
        exponents.cast::<16>().saturating_sub(126).cast()
    }

    /// [`Self::bit_length`] for bytes.
    #[inline(always)]
    fn bit_length_8(values: Vector<Self, 8>) -> Vector<Self, 8> {
        let low = (values & 15).look_up([0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4]);
        low.max((values >> 4).look_up([0, 5, 6, 6, 7, 7, 7, 7, 0, 0, 0, 0, 0, 0, 0, 0]))
    }

    /// See [`Vector::left_neighbours`].
    #[inline(always)]
    fn left_neighbours<const BITS: usize>(
        values: Vector<Self, BITS>,
        previous: Vector<Self, BITS>,
    ) -> Vector<Self, BITS> {
        values.slide_right(previous)
    }

    /// Returns the inclusive prefix sum of the lanes. All sums must be below 2^16.
    #[inline(always)]
    fn prefix_sum<const BITS: usize>(values: Vector<Self, BITS>) -> Vector<Self, BITS> {
        // These steps cover only 128 bits, so every wider backend must override this method.
        let backend = values.backend();
        let zero = Self::u8s::splat(values.backend(), 0);
        let mut sums = if BITS == 16 { values + values.left_neighbours(Vector::zero(backend)) } else { values };
        sums = sums + Vector(zero.slide::<12>(sums.0));
        sums + Vector(zero.slide::<8>(sums.0))
    }

    /// Returns `table[index % LEN]` in each lane. `LEN` must be a power of two.
    #[inline(always)]
    fn gather<const LEN: usize>(table: &[u32; LEN], indexes: Vector<Self, 32>) -> Vector<Self, 32> {
        const { assert!(LEN.is_power_of_two()) };
        // AVX2 has an instruction for this, but it is no faster on some processors and far slower on others.
        let wrapped = indexes & (LEN as u32 - 1);
        let wrapped = spill_to_memory(&wrapped).as_slice::<u32>();
        // SAFETY: the mask has left every index below `LEN`.
        Vector::from_native(Self::u32s::from_fn(indexes.backend(), |lane| unsafe {
            *table.get_unchecked(wrapped[lane] as usize)
        }))
    }

    /// Returns `table[min(index, LEN - 1)]` in each lane. `LEN` must be a multiple of [`LOOKUP_PAGE_LEN`].
    #[inline(always)]
    fn gather_16<const LEN: usize>(table: &[u16; LEN], indexes: Vector<Self, 16>) -> Vector<Self, 16> {
        let clamped = indexes.min_unsigned(const { LEN as u32 - 1 });
        let clamped = spill_to_memory(&clamped).as_slice::<u16>();
        // SAFETY: every clamped index is below `LEN`.
        Vector::from_native(Self::u16s::from_fn(indexes.backend(), |lane| unsafe {
            *table.get_unchecked(usize::from(clamped[lane]))
        }))
    }

    /// Looks up `indexes`, which must be below 32, in the concatenation of the same 16-byte segment of both `tables`.
    #[inline(always)]
    fn look_up_32(tables: [Vector<Self, 8>; 2], indexes: Vector<Self, 8>) -> Vector<Self, 8> {
        let [first, second] = unrolled!(i in [0, 1] => Vector(tables[i].0.swizzle_dyn_within_blocks((indexes & 15).0)));
        indexes.lt(16).select(first, second)
    }

    /// Returns the low byte of `(high << 8 | low) >> (count + 1)` in each lane, for `counts` of 0 to 7.
    #[inline(always)]
    fn funnel_bytes_right(low: Vector<Self, 8>, high: Vector<Self, 8>, counts: Vector<Self, 8>) -> Vector<Self, 8> {
        (low >> 1 >> counts) | (high << (counts ^ 7))
    }

    /// Returns the bits of `value` that `mask` selects, packed at the low end, like the x86 instruction `pext`.
    #[inline(always)]
    fn extract_bits(self, value: u64, mut mask: u64) -> u64 {
        let mut packed = 0;
        let mut count = 0;
        while mask != 0 {
            packed |= (value >> mask.trailing_zeros() & 1) << count;
            mask &= mask - 1;
            count += 1;
        }
        packed
    }

    /// Returns the low bits of `value` at the positions of the set bits of `mask`, like the x86 instruction `pdep`.
    #[inline(always)]
    fn deposit_bits(self, mut value: u64, mut mask: u64) -> u64 {
        let mut deposited = 0;
        while mask != 0 {
            let remaining_mask = mask & (mask - 1);
            deposited |= (mask ^ remaining_mask) * (value & 1);
            mask = remaining_mask;
            value >>= 1;
        }
        deposited
    }

    /// For each lane, reads four consecutive fields of `lens` bits that begin at bit `starts` of `window`.
    ///
    /// A field has at most `BITS * 7 / 8` bits. The result bits above a field's length are unspecified.
    #[inline(always)]
    fn read_fields<const BITS: usize>(
        window: &BitWindow,
        starts: Vector<Self, BITS>,
        lens: [Vector<Self, BITS>; 4],
    ) -> [Vector<Self, BITS>; 4] {
        read_fields_portable(window, starts, lens)
    }
}

impl SimdBackend for fearless_simd::Fallback {}

/// The portable implementation of [`SimdBackend::read_fields`], which uses one scalar load for up to 56 bits of fields.
#[inline(always)]
pub(super) fn read_fields_portable<S: SimdBackend, const BITS: usize>(
    window: &BitWindow,
    starts: Vector<S, BITS>,
    lens: [Vector<S, BITS>; 4],
) -> [Vector<S, BITS>; 4] {
    let first_pair_len = lens[0] + lens[1];
    let byte_offsets = [starts >> 3, (starts + first_pair_len) >> 3];
    let byte_offsets = unrolled!(pair in [0, 1] => {
        if pair == 0 || BITS == 32 { spill_to_memory(&byte_offsets[pair]).as_slice() } else { &[] }
    });
    let starts = starts.cast::<32>();
    let first_pair_len = first_pair_len.cast::<32>();
    // The length of the first field of each pair.
    let leading_lens = [lens[0].cast::<32>(), lens[2].cast()];
    if BITS == 32 {
        // 32-bit lanes need one load for each pair of fields.
        let [[first, second], [third, fourth]] = unrolled!(pair in [0, 1] => {
            read_field_pair(window, byte_offsets[pair], [starts, starts + first_pair_len][pair], leading_lens[pair])
        });
        return [first.cast(), second.cast(), third.cast(), fourth.cast()];
    }
    // 16-bit lanes need one load for all four fields. Read each pair as one 32-bit field, separately for the even and
    // the odd lanes, and then split the pairs.
    let even = read_field_pair(window, byte_offsets[0], starts, first_pair_len);
    let odd = read_field_pair(window, &byte_offsets[0][2..], starts.high_half(), first_pair_len.high_half());
    let [[first, second], [third, fourth]] = unrolled!(pair in [0, 1] => [
        even[pair].join_halves(odd[pair]).cast(),
        (even[pair] >> (leading_lens[pair] & 31))
            .join_halves(odd[pair] >> (leading_lens[pair].high_half() & 31))
            .cast(),
    ]);
    [first, second, third, fourth]
}

/// For each lane, returns the bits of `window` at `starts` and at `starts + lens`, both from one 64-bit load.
/// `offsets[4 * lane]` must be that lane's `start / 8`.
#[inline(always)]
fn read_field_pair<S: SimdBackend>(
    window: &BitWindow,
    offsets: &[u8],
    starts: Vector<S, 32>,
    lens: Vector<S, 32>,
) -> [Vector<S, 32>; 2] {
    let words = unrolled!(i in [0, 1] => {
        let words = S::u64s::from_fn(starts.backend(), |lane| load_word(window, offsets[8 * lane + 4 * i]));
        Vector::<S, 64>::from_native(words)
    });
    let shifts = [(starts & 7).cast::<64>(), ((starts & 7) + lens).cast()];
    // Masking the counts tells the compiler that they are in range, which saves a comparison.
    unrolled!(i in [0, 1] => {
        (words[0] >> (shifts[i] & 63)).join_halves(words[1] >> (shifts[i].high_half() & 63)).cast()
    })
}

#[inline(always)]
fn load_word(window: &BitWindow, offset: u8) -> u64 {
    u64::from_le_bytes(bytemuck::pod_read_unaligned(&window[offset.into()..][..8]))
}
