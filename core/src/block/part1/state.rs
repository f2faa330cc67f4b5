//! The state of a block's samples: their significance, their signs and their decoded magnitude bits.
//!
//! Each array has one byte for each column of each stripe, and a nibble has one bit for each of the four rows.
//!
//! | Array | Low nibble | High nibble |
//! |---|---|---|
//! | Flags | Significant | If significant, negative. Otherwise, already coded in this bit-plane. |
//! | Magnitude refinement codes | Low bit of the code | High bit of the code |
//! | Magnitudes `4 * g + n` | Magnitude bit `8 * g + n` | Magnitude bit `8 * g + n + 4` |
//!
//! A sample's code for the latest magnitude refinement pass (T.800 Table D.4) is 0 for its first refinement without a
//! significant neighbour, 1 for its first with one, 3 for a later refinement, and 2 if it is not a member.
//!
//! The other passes read a stripe as [`Columns`], and return its new flags.

use super::MAX_BIT_PLANES;
use crate::block::{Block, Shape, SignMagnitude};
use crate::simd::{MAX_BYTE_LANES, SimdBackend, Vector, unrolled};
use core::ops::Range;
use num_traits::AsPrimitive;

/// The bits of a byte of [`Columns`] for rows 0 to 3. Bit 2 is the row above the stripe, and bit 7 the row below.
pub const ROWS_MASK: u8 = 0x78;
/// The bit index of row 0 in a byte of [`Columns`].
pub const FIRST_ROW_BIT: u32 = 3;
/// The number of arrays before the magnitudes.
const FIRST_MAGNITUDE_ARRAY: usize = 2;
/// The maximum length of an array, including its padding.
pub const MAX_ARRAY_LEN: usize = 1024 + 64;
/// The maximum result of [`StateLayout::byte_len`].
pub const MAX_STATE_LEN: usize =
    (FIRST_MAGNITUDE_ARRAY + 4 * (MAX_BIT_PLANES as usize + 1).div_ceil(8)) * MAX_ARRAY_LEN;

/// The flags of one column in each lane, including the rows above and below the stripe: see [`ROWS_MASK`].
#[derive(Clone, Copy)]
pub struct Columns<S: SimdBackend> {
    pub significant: Vector<S, 8>,
    /// For an insignificant sample, a set bit means that the pass must not code it.
    pub negative: Vector<S, 8>,
}

impl<S: SimdBackend> Columns<S> {
    /// Returns the samples that a significance propagation or cleanup pass may code.
    #[inline(always)]
    pub fn find_candidates(self) -> Vector<S, 8> {
        !(self.significant | self.negative) & u32::from(ROWS_MASK)
    }

    /// Like [`Self::find_candidates`], but the lanes of `magref_mask`, which is [`ROWS_MASK`] or 0, have magnitude
    /// refinement codes.
    #[inline(always)]
    pub fn find_candidates_or_refined(self, magref_mask: Vector<S, 8>) -> Vector<S, 8> {
        self.find_candidates() | (self.significant & magref_mask)
    }

    /// Returns rows 0 to 3 in the format of the flags array.
    #[inline(always)]
    pub fn to_flags(self) -> Vector<S, 8> {
        (shift_right(self.significant, FIRST_ROW_BIT) & 0x0F) | ((self.negative + self.negative) & 0xF0)
    }
}

/// Shifts 16-bit lanes, since x86 cannot shift bytes. The caller must ignore the bits that come from the adjacent byte.
#[inline(always)]
pub fn shift_right<S: SimdBackend>(bytes: Vector<S, 8>, count: u32) -> Vector<S, 8> {
    (bytes.cast::<16>() >> count).cast()
}

/// The counterpart of [`shift_right`].
#[inline(always)]
fn shift_left<S: SimdBackend>(bytes: Vector<S, 8>, count: u32) -> Vector<S, 8> {
    (bytes.cast::<16>() << count).cast()
}

/// The sizes of a block's arrays.
#[derive(Clone, Copy)]
pub struct StateLayout {
    pub shape: Shape,
    /// Includes at least one vector of padding.
    array_len: usize,
    /// The number of groups of eight magnitude bits.
    group_count: usize,
}

impl StateLayout {
    pub const fn new(shape: Shape, magnitude_bit_count: u32) -> Self {
        let array_len = (shape.width() * shape.height().div_ceil(4) + MAX_BYTE_LANES).next_multiple_of(64);
        Self { shape, array_len, group_count: magnitude_bit_count.div_ceil(8) as usize }
    }

    pub const fn byte_len(self) -> usize {
        (FIRST_MAGNITUDE_ARRAY + 4 * self.group_count) * self.array_len
    }

    /// Initialises `state`: no sample is significant, or has been refined.
    pub fn initialise(self, state: &mut [u8]) {
        state.fill(0);
        state[self.array_len..2 * self.array_len].fill(0xF0);
    }

    pub const fn stripe_count(self) -> usize {
        self.shape.height().div_ceil(4)
    }
}

/// The arrays that the passes of one bit-plane use.
pub struct PlaneState<'a> {
    pub shape: Shape,
    pub flags: &'a mut [u8],
    pub magref_codes: &'a mut [u8],
    /// The array that contains the bit-plane.
    pub magnitudes: &'a mut [u8],
    /// The position of the bit-plane's nibble in `magnitudes`: 0 or 4.
    pub magnitude_shift: u32,
}

impl<'a> PlaneState<'a> {
    /// Selects the arrays for magnitude bit `bit_index` from `state`.
    #[inline(always)]
    pub fn new(state: &'a mut [u8], layout: StateLayout, bit_index: u32) -> Self {
        let (flags, rest) = state.split_at_mut(layout.array_len);
        let (magref_codes, rest) = rest.split_at_mut(layout.array_len);
        let array_index = (bit_index / 8 * 4 + bit_index % 4) as usize;
        let magnitudes = &mut rest[array_index * layout.array_len..][..layout.array_len];
        Self { shape: layout.shape, flags, magref_codes, magnitudes, magnitude_shift: bit_index & 4 }
    }

    /// Returns a reader for the columns of `stripe`. In vertically causal mode, the stripe below is insignificant.
    #[inline(always)]
    pub fn read_stripe<S: SimdBackend>(&self, backend: S, stripe: usize, is_causal: bool) -> StripeReader<'_, S> {
        let remaining_row_count = self.shape.height() - 4 * stripe;
        let has_above = stripe > 0;
        let has_below = remaining_row_count > 4 && !is_causal;
        let stripes = [stripe - usize::from(has_above), stripe, stripe + usize::from(has_below)];
        StripeReader {
            flags: unrolled!(i in [0, 1, 2] => &self.flags[self.locate_stripe::<S>(stripes[i])]),
            above_mask: Vector::splat(backend, u32::from(has_above) << (FIRST_ROW_BIT - 1)),
            below_mask: Vector::splat(backend, u32::from(has_below) << (FIRST_ROW_BIT + 4)),
            missing_rows: Vector::splat(
                backend,
                u32::from(ROWS_MASK) << remaining_row_count.min(4) & u32::from(ROWS_MASK),
            ),
        }
    }

    /// Returns a reader that presents the magnitude refinement codes of `stripe` like flags.
    #[inline(always)]
    pub fn read_magref_codes<S: SimdBackend>(&self, backend: S, stripe: usize) -> StripeReader<'_, S> {
        let zero = Vector::zero(backend);
        let flags = [&self.magref_codes[self.locate_stripe::<S>(stripe)]; 3];
        StripeReader { flags, above_mask: zero, below_mask: zero, missing_rows: zero }
    }

    /// Returns the range of `stripe` in an array, extended to a multiple of the lane count.
    #[inline(always)]
    fn locate_stripe<S: SimdBackend>(&self, stripe: usize) -> Range<usize> {
        let start = stripe * self.shape.width();
        start..start + self.shape.width().div_ceil(Vector::<S, 8>::LEN) * Vector::<S, 8>::LEN
    }

    /// Replaces the flags of `stripe`, and sets the magnitude bit of each sample that has become significant.
    /// `new_flags` needs one vector of padding.
    #[inline(always)]
    pub fn update_stripe<S: SimdBackend>(&mut self, backend: S, stripe: usize, new_flags: &[u8]) {
        let range = self.locate_stripe::<S>(stripe);
        let chunks = zip_chunks::<S>(&mut self.flags[range.clone()], &mut self.magnitudes[range], new_flags);
        for (index, [flags, magnitudes], new_flags) in chunks {
            let old = Vector::<S, 8>::load(backend, flags);
            let changes = (Vector::load(backend, new_flags) ^ old) & mask_columns(backend, self.shape, index);
            (old ^ changes).store(flags);
            (shift_left(changes & 0x0F, self.magnitude_shift) | Vector::load(backend, magnitudes)).store(magnitudes);
        }
    }

    /// Sets the magnitude bit of each sample of `stripe` whose high bit in `new_codes` differs from its magnitude
    /// refinement code. `new_codes` needs one vector of padding.
    #[inline(always)]
    pub fn store_magref_bits<S: SimdBackend>(&mut self, backend: S, stripe: usize, new_codes: &[u8]) {
        let range = self.locate_stripe::<S>(stripe);
        let chunks = zip_chunks::<S>(&mut self.magref_codes[range.clone()], &mut self.magnitudes[range], new_codes);
        for (index, [codes, magnitudes], new_codes) in chunks {
            let changes = Vector::load(backend, new_codes) ^ Vector::load(backend, codes);
            let bits = changes & mask_columns(backend, self.shape, index) & 0xF0;
            (shift_right(bits, 4 - self.magnitude_shift) | Vector::load(backend, magnitudes)).store(magnitudes);
        }
    }

    /// Computes the codes for this bit-plane's magnitude refinement pass, and returns its number of members.
    /// `has_neighbour` has the samples with a significant neighbour in the low nibble of each column.
    #[inline(always)]
    pub fn update_magref_codes<S: SimdBackend>(&mut self, backend: S, has_neighbour: &[u8]) -> usize {
        let flag_chunks = self.flags.chunks_exact(Vector::<S, 8>::LEN);
        let chunks = zip_chunks::<S>(self.magref_codes, self.magnitudes, has_neighbour);
        for ((_, [codes, magnitudes], has_neighbour), flags) in chunks.zip(flag_chunks) {
            // A sample that became significant in this bit-plane already has its magnitude bit.
            let is_new = shift_right(Vector::load(backend, magnitudes), self.magnitude_shift);
            let is_member = Vector::<S, 8>::load(backend, flags) & !is_new & 0x0F;
            let old_codes = Vector::<S, 8>::load(backend, codes);
            let was_member = old_codes | !shift_right(old_codes, 4);
            let low_bits = is_member & (was_member | Vector::load(backend, has_neighbour));
            (low_bits | shift_left((is_member & !was_member) ^ 0x0F, 4)).store(codes);
        }
        let words = self.magref_codes.as_chunks().0.iter();
        words.map(|&codes| find_magref_members(u64::from_le_bytes(codes)).count_ones() as usize).sum()
    }

    /// Clears the flags that mark the insignificant samples that have been coded in this bit-plane.
    #[inline(always)]
    pub fn clear_coded_flags<S: SimdBackend>(&mut self, backend: S) {
        for flags in self.flags.chunks_exact_mut(Vector::<S, 8>::LEN) {
            let old = Vector::<S, 8>::load(backend, flags);
            (old & (shift_left(old, 4) | 0x0F)).store(flags);
        }
    }
}

/// Iterates over the vectors of `first`, `second` and `input`, which must not be shorter, with their indexes.
#[inline(always)]
fn zip_chunks<'a, S: SimdBackend>(
    first: &'a mut [u8],
    second: &'a mut [u8],
    input: &'a [u8],
) -> impl Iterator<Item = (usize, [&'a mut [u8]; 2], &'a [u8])> {
    let lane_count = Vector::<S, 8>::LEN;
    let input_chunks = input[..first.len()].chunks_exact(lane_count);
    let chunks = first.chunks_exact_mut(lane_count).zip(second.chunks_exact_mut(lane_count)).zip(input_chunks);
    chunks.enumerate().map(|(index, ((first, second), input))| (index, [first, second], input))
}

/// Returns the mask of the lanes of a stripe's vector `chunk_index` that are columns of the block.
#[inline(always)]
fn mask_columns<S: SimdBackend>(backend: S, shape: Shape, chunk_index: usize) -> Vector<S, 8> {
    static MASKS: [[u8; MAX_BYTE_LANES]; 2] = [[0xFF; _], [0; _]];
    let column_count = (shape.width() - chunk_index * Vector::<S, 8>::LEN).min(MAX_BYTE_LANES);
    Vector::load(backend, &MASKS.as_flattened()[MAX_BYTE_LANES - column_count..])
}

/// Returns the members among the magnitude refinement `codes` of eight columns, in the low nibbles.
#[inline(always)]
pub const fn find_magref_members(codes: u64) -> u64 {
    (codes | !codes >> 4) & 0x0F0F_0F0F_0F0F_0F0F
}

/// Converts the flags of a stripe and its two neighbours to [`Columns`].
pub struct StripeReader<'a, S: SimdBackend> {
    /// The stripe above, this stripe, and the stripe below, each padded to a multiple of the lane count.
    flags: [&'a [u8]; 3],
    above_mask: Vector<S, 8>,
    below_mask: Vector<S, 8>,
    /// The rows of the stripe that are below the block.
    missing_rows: Vector<S, 8>,
}

impl<S: SimdBackend> StripeReader<'_, S> {
    /// Iterates over one vector of flags of the three stripes at a time, for [`Self::convert_flags`].
    #[inline(always)]
    pub fn chunks(&self) -> impl Iterator<Item = [&[u8]; 3]> {
        let [above, centre, below] = self.flags.map(|flags| flags.chunks_exact(Vector::<S, 8>::LEN));
        above.zip(centre).zip(below).map(|((above, centre), below)| [above, centre, below])
    }

    /// Converts an item of [`Self::chunks`]. Lanes beyond the block's width are unspecified.
    #[inline(always)]
    pub fn convert_flags(&self, flags: [&[u8]; 3]) -> Columns<S> {
        let backend = self.above_mask.backend();
        let [above, centre, below] = unrolled!(i in [0, 1, 2] => Vector::<S, 8>::load(backend, flags[i]));
        let rows_mask = u32::from(ROWS_MASK);
        Columns {
            significant: (shift_left(centre, 3) & rows_mask)
                | (shift_right(above, 1) & self.above_mask)
                | (shift_left(below, 7) & self.below_mask),
            negative: (shift_right(centre, 1) & rows_mask)
                | (shift_right(above, 5) & self.above_mask)
                | (shift_left(below, 3) & self.below_mask)
                | self.missing_rows,
        }
    }
}

/// Adds half of the last decoded bit-plane to each significant sample. `bit_index` is the bit-plane of the last pass.
/// If that pass is significance propagation, the samples that were already significant end one bit-plane higher.
#[inline(always)]
pub fn add_midpoints(state: &mut [u8], layout: StateLayout, bit_index: u32, ends_with_sigprop: bool) {
    // `magref_codes` is no longer needed, so it receives the samples that have a bit in the last bit-plane.
    let PlaneState { flags, magref_codes, magnitudes, magnitude_shift, .. } = PlaneState::new(state, layout, bit_index);
    let scale = 1 << magnitude_shift;
    let plane_mask = if ends_with_sigprop { 0x0F * scale } else { 0 };
    for ((&flags, complete), magnitude) in flags.iter().zip(magref_codes).zip(magnitudes) {
        let incomplete = ((flags & 0x0F) << magnitude_shift) & !*magnitude & plane_mask;
        *complete = flags & 0x0F & !(incomplete >> magnitude_shift);
        *magnitude |= incomplete;
    }
    if let Some(lower_index) = bit_index.checked_sub(1) {
        let PlaneState { magref_codes, magnitudes, magnitude_shift, .. } = PlaneState::new(state, layout, lower_index);
        magnitudes
            .iter_mut()
            .zip(magref_codes)
            .for_each(|(magnitude, complete)| *magnitude |= *complete << magnitude_shift);
    }
}

/// Transposes each group of magnitude arrays, so that array `4 * g + row` has bits `8 * g` to `8 * g + 7` of `row`.
#[inline(always)]
pub fn transpose_magnitudes<S: SimdBackend>(backend: S, state: &mut [u8], layout: StateLayout) {
    /// Exchanges the bits of `second` in `mask` with those of `first` in `mask << distance`.
    #[inline(always)]
    fn swap_bits<S: SimdBackend>(
        first: Vector<S, 8>,
        second: Vector<S, 8>,
        distance: u32,
        mask: u32,
    ) -> [Vector<S, 8>; 2] {
        let difference = (shift_right(first, distance) ^ second) & mask;
        [first ^ shift_left(difference, distance), second ^ difference]
    }
    let array_len = layout.array_len;
    for group in state[FIRST_MAGNITUDE_ARRAY * array_len..layout.byte_len()].chunks_exact_mut(4 * array_len) {
        let (first_pair, second_pair) = group.split_at_mut(2 * array_len);
        let (first, second) = first_pair.split_at_mut(array_len);
        let (third, fourth) = second_pair.split_at_mut(array_len);
        let [first, second, third, fourth] =
            [first, second, third, fourth].map(|array| array.chunks_exact_mut(Vector::<S, 8>::LEN));
        for ((first, second), (third, fourth)) in first.zip(second).zip(third.zip(fourth)) {
            let [a, b] = swap_bits(Vector::load(backend, first), Vector::load(backend, second), 1, 0x55);
            let [c, d] = swap_bits(Vector::load(backend, third), Vector::load(backend, fourth), 1, 0x55);
            let [a, c] = swap_bits(a, c, 2, 0x33);
            let [b, d] = swap_bits(b, d, 2, 0x33);
            a.store(first);
            b.store(second);
            c.store(third);
            d.store(fourth);
        }
    }
}

/// Converts `state`, after [`transpose_magnitudes`], to samples whose magnitudes are shifted left by `shift`. `BITS` is
/// 16 for `i16`, and otherwise 32.
#[inline(always)]
pub fn write_samples<S: SimdBackend, T: SignMagnitude, const BITS: usize>(
    backend: S,
    state: &[u8],
    layout: StateLayout,
    shift: u32,
    block: &mut Block<&mut [T]>,
) where
    i32: AsPrimitive<T>,
{
    let lane_count = Vector::<S, BITS>::LEN;
    let width = layout.shape.width();
    let group_len = 4 * layout.array_len;
    for y in 0..layout.shape.height() {
        let flags = &state[y / 4 * width..];
        let magnitude_bytes = &flags[(FIRST_MAGNITUDE_ARRAY + y % 4) * layout.array_len..];
        let sign_mask = Vector::<S, BITS>::splat(backend, 0x10 << (y % 4));
        for (index, chunk) in block.row_mut(y).chunks_mut(lane_count).enumerate() {
            let x = index * lane_count;
            let mut magnitudes = Vector::<S, BITS>::load_bytes(backend, &magnitude_bytes[x..]);
            for group in 1..layout.group_count.min(BITS / 8) {
                magnitudes = magnitudes
                    | (Vector::load_bytes(backend, &magnitude_bytes[group * group_len + x..]) << (8 * group as u32));
            }
            let is_negative = (Vector::load_bytes(backend, &flags[x..]) & sign_mask).eq(sign_mask);
            store_samples(((magnitudes << (shift % BITS as u32)) ^ is_negative) - is_negative, chunk);
        }
    }
}

/// Stores the first lanes of `samples` to `chunk`, which may be shorter than a vector.
#[inline(always)]
fn store_samples<S: SimdBackend, T: SignMagnitude, const BITS: usize>(samples: Vector<S, BITS>, chunk: &mut [T])
where
    i32: AsPrimitive<T>,
{
    if 8 * size_of::<T>() != BITS {
        chunk.iter_mut().zip(samples.as_slice::<i32>()).for_each(|(sample, value)| *sample = value.as_());
    } else if chunk.len() == Vector::<S, BITS>::LEN {
        samples.store(chunk);
    } else {
        core::hint::cold_path();
        let mut padded = [T::default(); MAX_BYTE_LANES / 2];
        samples.store(&mut padded);
        chunk.copy_from_slice(&padded[..chunk.len()]);
    }
}
