//! The cleanup pass encoding of one quad and of one quad pair (the inverse of T.814 7.3). These are pure functions, so
//! the portable encoder and the GPU kernels share them.

use super::tables::{QUAD_STATE_COUNT, UVlcPrefix, VLC_ENCODE_TABLES, compute_left_context, to_ternary};
use crate::simd::unrolled;

/// Up to 32 bits of a stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct BitString {
    /// The bits, with the first at bit 0. The bits above `len` are 0.
    pub bits: u32,
    /// The number of bits.
    pub len: u32,
}

impl BitString {
    /// The string of length 0.
    pub const EMPTY: Self = Self { bits: 0, len: 0 };

    /// Returns the 1-bit string `bit` if `is_present` is true, and otherwise the empty string.
    #[inline(always)]
    pub const fn bit_if(is_present: bool, bit: bool) -> Self {
        Self { bits: (is_present & bit) as u32, len: is_present as u32 }
    }

    /// Appends `next`. `self.len` must be less than 32, and the total length at most 32.
    #[inline(always)]
    pub const fn concat(self, next: Self) -> Self {
        Self { bits: self.bits | next.bits << self.len, len: self.len + next.len }
    }
}

/// Returns the exponent E of a sample. `odd_value` is `2 * mu - 1` (the MagSgn value with bit 0 set), or 0 if the
/// sample is insignificant. The bitwise OR of several such values gives the maximum of their exponents.
#[inline(always)]
pub const fn magnitude_exponent(odd_value: u32) -> u32 {
    u32::BITS - odd_value.leading_zeros()
}

/// The state of the previously coded neighbours, from which a quad's context and exponent predictor follow.
#[derive(Clone, Copy, Debug)]
pub struct QuadNeighbours {
    /// Whether the quad is in the block's first row of quads.
    pub is_first_row: bool,
    /// [`Quad::context_for_next`] of the quad to the left, or 0 in the first column.
    pub left_context: u32,
    /// For the quad at column `x`: the maximum exponent of columns `x - 1` and `x` in the sample row above, and that of
    /// columns `x + 1` and `x + 2`. Both are 0 in the first row.
    pub exponents_above: [u32; 2],
}

impl QuadNeighbours {
    /// Returns the context c_q.
    #[inline(always)]
    pub(super) const fn context(&self) -> u32 {
        // Adding 255 carries into bit 8 unless the exponent is 0, and needs fewer instructions than a comparison.
        self.left_context | (self.exponents_above[0] + 255) >> 8 | (self.exponents_above[1] + 255) >> 8 << 2
    }

    /// Returns the exponent predictor: `max(1, E^max - 1)` if `rho` has two or more bits set, and otherwise 1. E^max is
    /// the maximum of `exponents_above`.
    #[inline(always)]
    pub const fn kappa(&self, rho: u32) -> u32 {
        let [left, right] = self.exponents_above;
        let max_exponent = if left > right { left } else { right };
        select_kappa(rho, if max_exponent > 2 { max_exponent } else { 2 } - 1)
    }
}

/// Returns `predictor` if `rho` has two or more bits set, and otherwise 1.
#[inline(always)]
pub(super) const fn select_kappa(rho: u32, predictor: u32) -> u32 {
    if rho & rho.wrapping_sub(1) != 0 { predictor } else { 1 }
}

/// Two conversions of a 4-bit pattern. They form one constant so that one base register addresses both.
struct PatternTables {
    /// The pattern's bits as base-3 digits.
    ternary: [u8; 16],
    /// Bit `n` of the pattern at bit 0 of byte `n`.
    byte_flags: [u32; 16],
}

const PATTERN_TABLES: &PatternTables = &{
    let mut tables = PatternTables { ternary: [0; 16], byte_flags: [0; 16] };
    let mut pattern = 0;
    while pattern < 16 {
        tables.ternary[pattern] = to_ternary(pattern) as u8;
        // The factor adds copies of the pattern shifted by 0, 7, 14 and 21 bits.
        tables.byte_flags[pattern] = (pattern as u32 * 0x0020_4081) & BYTE_LSB_MASK;
        pattern += 1;
    }
    tables
};

/// Shifts the magnitude of `sample` right by `plane_count` bits, preserving the sign.
#[inline(always)]
pub const fn drop_bit_planes(sample: i32, plane_count: u32) -> i32 {
    // Adding `2^plane_count - 1` to a negative sample makes the arithmetic shift round towards zero.
    let bias = sample >> 31 & !(-1 << plane_count);
    sample.wrapping_add(bias) >> plane_count
}

// The bit positions of the fields of a `QuadEntry`. They avoid bit 0 of each byte, which stores that sample's `e_k`.
const CODEWORD_SHIFT: u32 = 1;
const LEN_SHIFT: u32 = 9;
const MEL_SYMBOL_SHIFT: u32 = 12;
const HAS_MEL_SHIFT: u32 = 13;
const SKIPPED_SHIFT: u32 = 17;
const U_SHIFT: u32 = 26;
const BYTE_LSB_MASK: u32 = 0x0101_0101;

/// [`VLC_ENCODE_TABLES`] converted to the [`QuadEntry`] layout with u_q = 0, and indexed by `8 * state + c_q`.
const QUAD_ENTRY_TABLES: &[[u32; 8 * QUAD_STATE_COUNT]; 2] = &{
    let mut tables = [[0; 8 * QUAD_STATE_COUNT]; 2];
    let mut i = 0;
    while i < 16 * QUAD_STATE_COUNT {
        let table = i / 8 / QUAD_STATE_COUNT;
        let state = i / 8 % QUAD_STATE_COUNT;
        let context = i % 8;
        let fields = VLC_ENCODE_TABLES[table][QUAD_STATE_COUNT * context + state] as u32;
        let e_k = PATTERN_TABLES.byte_flags[fields as usize % 16];
        let mel = BitString::bit_if(context == 0, state > 0);
        let vlc = fields >> 8 << CODEWORD_SHIFT | (fields >> 4 & 7) << LEN_SHIFT;
        tables[table][8 * state + context] = e_k | vlc | mel.bits << MEL_SYMBOL_SHIFT | mel.len << HAS_MEL_SHIFT;
        i += 1;
    }
    tables
};

/// The four samples of a quad, indexed down the columns, without the bit-planes below the cleanup pass.
#[derive(Clone, Copy, Debug)]
pub struct Quad {
    /// The MagSgn value of each sample: `2 * (mu - 1) + sign`, or 0 for an insignificant sample.
    pub values: [u32; 4],
    /// The significance pattern.
    pub rho: u32,
}

/// A quad's MEL symbol, CxtVLC codeword and u_q, packed in one word. The default represents the missing second quad of
/// a pair, and produces no bits.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct QuadEntry(u32);

impl QuadEntry {
    /// Returns the entry for `context` and the patterns `rho` and `eps`, which have sample `n` at bit 0 of byte `n`.
    /// Its u_q is 0.
    #[inline(always)]
    pub(super) fn look_up(is_first_row: bool, context: u32, [rho_bytes, eps_bytes]: [u32; 2]) -> Self {
        // The product has the sum of the four base-3 digits, times their weights, in its top byte.
        let digits = (rho_bytes & BYTE_LSB_MASK) + (eps_bytes & BYTE_LSB_MASK);
        let state = digits.wrapping_mul(0x0103_091B) >> 24;
        let table = &QUAD_ENTRY_TABLES[usize::from(!is_first_row)];
        // SAFETY: each digit is at most 2, so `state` is at most 80. A bounds check would prevent vectorisation.
        Self(unsafe { *table.get_unchecked((8 * state + context % 8) as usize) })
    }

    /// Returns the entry with u_q changed from 0 to `u`.
    #[inline(always)]
    pub(super) const fn with_u(self, u: u32) -> Self {
        Self(self.0 | u << U_SHIFT)
    }

    /// Returns the pattern `e_k`, with sample `n` at bit 0 of byte `n`.
    #[inline(always)]
    pub(super) const fn e_k_bytes(self) -> u32 {
        self.0 & BYTE_LSB_MASK
    }

    /// Returns the quad's MEL symbol, which is empty unless c_q is 0.
    #[inline(always)]
    pub const fn mel_symbol(self) -> BitString {
        BitString { bits: self.0 >> MEL_SYMBOL_SHIFT & 1, len: self.0 >> HAS_MEL_SHIFT & 1 }
    }

    /// Returns the quad's CxtVLC codeword.
    #[inline(always)]
    pub const fn vlc_codeword(self) -> BitString {
        BitString { bits: self.0 >> CODEWORD_SHIFT & 0x7F, len: self.0 >> LEN_SHIFT & 7 }
    }

    /// Records that `pair_count` pairs, fewer than 128, of zero quads in context 0 follow the quad and have no entries.
    #[inline(always)]
    pub(super) const fn set_skipped_pair_count(&mut self, pair_count: u32) {
        self.0 |= pair_count << SKIPPED_SHIFT;
    }

    /// Returns the count from [`Self::set_skipped_pair_count`].
    #[inline(always)]
    pub(super) const fn skipped_pair_count(self) -> u32 {
        self.0 >> SKIPPED_SHIFT & 0x7F
    }

    /// Whether either quad of `pair` has a MEL symbol or skipped pairs.
    #[inline(always)]
    pub(super) const fn has_mel_symbols(pair: [Self; 2]) -> bool {
        (pair[0].0 | pair[1].0) & (1 << HAS_MEL_SHIFT | 0x7F << SKIPPED_SHIFT) != 0
    }

    /// Returns u_q, the exponent bound U_q minus the predictor kappa.
    #[inline(always)]
    pub const fn u(self) -> u32 {
        self.0 >> U_SHIFT
    }
}

/// The result of encoding a quad.
#[derive(Clone, Copy, Debug)]
pub struct QuadCode {
    /// The fields for the VLC and MEL streams.
    pub entry: QuadEntry,
    /// Byte `n` is the number of MagSgn bits of sample `n`.
    pub magsgn_lens: u32,
}

impl QuadCode {
    /// Returns the quad's total number of MagSgn bits. The multiplication sums the four bytes in the top byte.
    #[inline(always)]
    pub const fn magsgn_len(&self) -> u32 {
        self.magsgn_lens.wrapping_mul(BYTE_LSB_MASK) >> 24
    }

    /// Whether every sample has fewer than 16 MagSgn bits.
    #[inline(always)]
    pub const fn has_lens_below_16(&self) -> bool {
        self.magsgn_lens & (0xF0 * BYTE_LSB_MASK) == 0
    }
}

impl Quad {
    /// Creates a quad from `samples` whose bit-planes below the cleanup pass [`drop_bit_planes`] has removed.
    #[inline(always)]
    pub fn new(samples: [i32; 4]) -> Self {
        let dense = Self::from_nonzero(samples);
        let sigma = unrolled!(n in [0, 1, 2, 3] => samples[n] != 0);
        let rho = u32::from(sigma[0]) | u32::from(sigma[1]) << 1 | u32::from(sigma[2]) << 2 | u32::from(sigma[3]) << 3;
        Self { values: unrolled!(n in [0, 1, 2, 3] => if sigma[n] { dense.values[n] } else { 0 }), rho }
    }

    /// A faster [`Self::new`] for `samples` that are all non-zero. The constant `rho` simplifies the inlined callers.
    #[inline(always)]
    pub fn from_nonzero(samples: [i32; 4]) -> Self {
        // This is `2 * (sample - 1)` for a positive sample, and `!(2 * sample) = 2 * (mu - 1) + 1` for a negative one.
        let value = |sample: i32| (sample.wrapping_add(!(sample >> 31)) << 1 ^ sample >> 31) as u32;
        Self { values: unrolled!(n in [0, 1, 2, 3] => value(samples[n])), rho: 15 }
    }

    /// Returns the two bottom samples as arguments for [`magnitude_exponent`].
    #[inline(always)]
    pub const fn bottom_row(&self) -> [u32; 2] {
        [self.values[1] | self.rho >> 1 & 1, self.values[3] | self.rho >> 3]
    }

    /// Returns the quad's contribution to the context of the quad to its right.
    #[inline(always)]
    pub const fn context_for_next(&self, is_first_row: bool) -> u32 {
        compute_left_context(is_first_row, self.rho as usize) as u32
    }

    /// Selects the quad's exponent bound, CxtVLC codeword and MagSgn lengths.
    #[inline(always)]
    pub fn encode(&self, neighbours: QuadNeighbours) -> QuadCode {
        self.encode_shifted(neighbours, 0)
    }

    /// As [`Self::encode`], for `values` that were shifted right by `shift` bits to fit in 32.
    #[inline(always)]
    pub(super) fn encode_shifted(&self, neighbours: QuadNeighbours, shift: u32) -> QuadCode {
        let Self { values, rho } = *self;
        let context = neighbours.context();
        let kappa = neighbours.kappa(self.rho);
        let table = &QUAD_ENTRY_TABLES[usize::from(!neighbours.is_first_row)];
        let max_exponent = magnitude_exponent(values[0] | values[1] | values[2] | values[3]) + shift;
        let index = context + 8 * u32::from(PATTERN_TABLES.ternary[rho as usize % 16]);
        let rho_bytes = PATTERN_TABLES.byte_flags[rho as usize % 16];
        if max_exponent <= kappa {
            // U_q = kappa, so u_q and `e_k` are 0.
            return QuadCode { entry: QuadEntry(table[index as usize]), magsgn_lens: kappa * rho_bytes };
        }
        // U_q = `max_exponent`, and `eps[n]` is 1 if sample `n` has that exponent.
        let eps = unrolled!(n in [0, 1, 2, 3] => values[n] >> (max_exponent - shift - 1));
        let fields = table[(index + 8 * (eps[0] + 3 * (eps[1] + 3 * (eps[2] + 3 * eps[3])))) as usize];
        QuadCode {
            entry: QuadEntry(fields | (max_exponent - kappa) << U_SHIFT),
            magsgn_lens: max_exponent * rho_bytes - (fields & BYTE_LSB_MASK),
        }
    }

    /// Concatenates the MagSgn bits of `COUNT` samples from index `first` on. They must total fewer than 32 bits.
    #[inline(always)]
    pub fn pack_magsgn<const COUNT: usize>(&self, code: &QuadCode, first: usize) -> BitString {
        // Each rotation moves one sample's bits to the top. Its implicit top bit (`e_1`), if any, ends at bit 0, where
        // the next step clears it. The rotation uses only the low 5 bits of the count.
        let mut bits = 0u32;
        let _ = unrolled!(n in [0, 1, 2, 3] => if (first..first + COUNT).contains(&n) {
            bits = (bits & !1 | self.values[n]).rotate_right(code.magsgn_lens >> (8 * n));
        });
        let len = ((code.magsgn_lens >> (8 * first)).wrapping_mul(BYTE_LSB_MASK) >> (8 * COUNT - 8)) & 0xFF;
        BitString { bits: bits.wrapping_shr(len.wrapping_neg()), len }
    }

    /// Returns the MagSgn bits of sample `n`, for any length up to 32.
    #[inline(always)]
    pub const fn sample_magsgn(&self, code: &QuadCode, n: usize) -> BitString {
        let len = code.magsgn_lens >> (8 * n) & 0xFF;
        BitString { bits: self.values[n] & !u32::MAX.unbounded_shl(len), len }
    }
}

/// The MEL symbol and the U-VLC bits of a quad pair, for all u_q below `SIDE`.
///
/// Indexed by `[is_first_row][left u_q][right u_q]`. An entry has the VLC bits in bits 0 to 15, their length from bit
/// 16, the MEL symbol in bit 24 and its length in bit 25.
#[derive(Debug)]
pub struct UVlcTable<const SIDE: usize>([[[u32; SIDE]; SIDE]; 2]);

impl<const SIDE: usize> UVlcTable<SIDE> {
    /// The table, computed at compile time.
    pub const TABLE: &'static Self = &{
        let mut table = [[[0; SIDE]; SIDE]; 2];
        let mut i = 0;
        while i < 2 * SIDE * SIDE {
            let row = i / SIDE / SIDE;
            let left = i / SIDE % SIDE;
            let right = i % SIDE;
            let [mel, vlc] = encode_u_pair(row == 1, [left as u32, right as u32]);
            table[row][left][right] = vlc.bits | vlc.len << 16 | mel.bits << 24 | mel.len << 25;
            i += 1;
        }
        Self(table)
    };

    /// Returns the MEL symbol and the U-VLC bits of a pair whose quads have the residuals `u`.
    #[inline(always)]
    pub const fn get(&self, is_first_row: bool, u: [u32; 2]) -> [BitString; 2] {
        let fields = self.0[is_first_row as usize][u[0] as usize % SIDE][u[1] as usize % SIDE];
        [
            BitString { bits: fields >> 24 & 1, len: fields >> 25 },
            BitString { bits: fields & 0xFFFF, len: fields >> 16 & 31 },
        ]
    }
}

/// Returns the MEL symbol and the U-VLC bits of a pair whose quads have the residuals `u`. The VLC order is both
/// prefixes, both suffixes, both extensions.
pub(super) const fn encode_u_pair(is_first_row: bool, u: [u32; 2]) -> [BitString; 2] {
    /// Returns the prefix, the suffix and the extension of the code for `u`.
    const fn split_u_code(prefix: UVlcPrefix, u: u32) -> [BitString; 3] {
        let extension_value = u.saturating_sub(UVlcPrefix::MIN_EXTENDED_VALUE) / 4;
        let suffix = BitString { bits: u - 4 * extension_value - prefix.base as u32, len: prefix.suffix_len as u32 };
        let extension =
            BitString { bits: extension_value, len: if u < UVlcPrefix::MIN_EXTENDED_VALUE { 0 } else { 4 } };
        [BitString { bits: prefix.bits as u32, len: prefix.len as u32 }, suffix, extension]
    }
    let has_mel_symbol = is_first_row && u[0] > 0 && u[1] > 0;
    let are_both_above_2 = has_mel_symbol && u[0] > 2 && u[1] > 2;
    let [left, right] = if are_both_above_2 { [u[0] - 2, u[1] - 2] } else { u };
    let first = split_u_code(UVlcPrefix::from_value(left), left);
    let is_single_bit = has_mel_symbol && !are_both_above_2 && left > 2;
    let right_prefix = if is_single_bit { UVlcPrefix::single_bit(right) } else { UVlcPrefix::from_value(right) };
    let second = split_u_code(right_prefix, right);
    let vlc = first[0].concat(second[0]).concat(first[1]).concat(second[1]).concat(first[2]).concat(second[2]);
    [BitString::bit_if(has_mel_symbol, are_both_above_2), vlc]
}
