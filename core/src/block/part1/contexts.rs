//! The rules that select a decision's context (T.800 D.3), and tables of them for the scalar passes.

use crate::quantise::Orientation;

// The context labels. Labels 0 to 8 are for zero coding.
pub const FIRST_SIGN_CONTEXT: u8 = 9;
/// The first refinement of a sample without a significant neighbour (T.800 Table D.4). A neighbour adds 1. Later
/// refinements add 17, where the standard adds 2, so that one shift and one mask extract the offset.
pub const FIRST_MAGREF_CONTEXT: u8 = 14;
pub const RUN_LENGTH_CONTEXT: u8 = 17;
pub const UNIFORM_CONTEXT: u8 = 18;

/// The bit of a sign context that is XORed with the decision. The other bits are the label.
pub const SIGN_XOR_BIT: u8 = 0x80;

/// Returns the context for LL, LH and HL from counts of significant neighbours. The `primary` direction is vertical for
/// HL, and otherwise horizontal; `secondary` is perpendicular to it.
pub const fn compute_non_hh_context(primary: u32, secondary: u32, diagonal: u32) -> u8 {
    match (primary, secondary, diagonal) {
        (2, ..) => 8,
        (1, 1.., _) => 7,
        (1, _, 1..) => 6,
        (1, ..) => 5,
        (_, 1.., _) => 2 + secondary as u8,
        (.., 2..) => 2,
        _ => diagonal as u8,
    }
}

/// Returns the context for HH from counts of significant neighbours. `axial` counts the horizontal and vertical ones.
pub const fn compute_hh_context(axial: u32, diagonal: u32) -> u8 {
    match (diagonal, axial) {
        (3.., _) => 8,
        (2, 1..) => 7,
        (_, 2..) => 3 * diagonal as u8 + 2,
        _ => (3 * diagonal + axial) as u8,
    }
}

/// Returns the sign context of T.800 Table D.3 from the contributions of Table D.2, which are -1, 0 or 1.
pub const fn compute_sign_context(horizontal: i32, vertical: i32) -> u8 {
    // The five contexts are symmetric in the sign of this value, which is the XOR bit.
    let combined = 3 * horizontal + vertical;
    (FIRST_SIGN_CONTEXT + combined.unsigned_abs() as u8) | if combined < 0 { SIGN_XOR_BIT } else { 0 }
}

/// Shifts the 3x3 neighbourhood of the sample at `bit_index` of a window to the low 3 bits of bytes 0 to 2.
#[inline(always)]
const fn extract_neighbourhood(window: u64, bit_index: u32) -> u32 {
    (window >> (bit_index.wrapping_sub(9) & 63)) as u32
}

/// Packs a masked neighbourhood into 9 bits: the right column at bits 0-2, the centre at 3-5, and the left at 6-8.
#[inline(always)]
const fn pack_neighbourhood(bits: u32) -> usize {
    (bits.wrapping_mul(1 << 7 | 1 << 18 | 1 << 29) >> 23) as usize
}

/// Returns the index into a table of [`ZERO_CONTEXTS`] for the sample at `bit_index` of a window.
#[inline(always)]
pub const fn zero_context_index(significant: u64, bit_index: u32) -> usize {
    pack_neighbourhood(extract_neighbourhood(significant, bit_index) & 0x07_07_07)
}

/// Returns the index into [`SIGN_CONTEXTS`] for the sample at `bit_index` of a window.
///
/// The significance of the right, upper, lower and left neighbours is at bits 1, 3, 5 and 7. Each sign is one bit
/// higher.
#[inline(always)]
pub const fn sign_context_index(significant: u64, negative: u64, bit_index: u32) -> usize {
    const CROSS: u32 = 0x02_05_02;
    pack_neighbourhood(
        (extract_neighbourhood(significant, bit_index) & CROSS)
            | (extract_neighbourhood(negative, bit_index) & CROSS) << 1,
    )
}

/// The zero coding contexts of T.800 Table D.1, indexed by [`Orientation`] and [`zero_context_index`].
pub static ZERO_CONTEXTS: [[u8; 512]; 4] = {
    let mut table = [[0; 512]; 4];
    let mut index = 0usize;
    while index < 512 {
        // The numbers of significant horizontal, vertical and diagonal neighbours.
        let h = (index & 0b010_000_010).count_ones();
        let v = (index & 0b000_101_000).count_ones();
        let d = (index & 0b101_000_101).count_ones();
        table[Orientation::LL as usize][index] = compute_non_hh_context(h, v, d);
        table[Orientation::LH as usize][index] = compute_non_hh_context(h, v, d);
        table[Orientation::HL as usize][index] = compute_non_hh_context(v, h, d);
        table[Orientation::HH as usize][index] = compute_hh_context(h + v, d);
        index += 1;
    }
    table
};

/// The results of [`compute_sign_context`], indexed by [`sign_context_index`].
pub static SIGN_CONTEXTS: [u8; 512] = {
    const fn get_contribution(index: usize, significant_bit: u32) -> i32 {
        (index >> significant_bit & 1) as i32 * (1 - (index >> significant_bit & 2) as i32)
    }
    let mut table = [0; 512];
    let mut index = 0;
    while index < 512 {
        let horizontal = get_contribution(index, 1) + get_contribution(index, 7);
        let vertical = get_contribution(index, 3) + get_contribution(index, 5);
        table[index] = compute_sign_context(horizontal.signum(), vertical.signum());
        index += 1;
    }
    table
};
