//! Decoding of CxtVLC and U-VLC codewords, and sample reconstruction (T.814 7.3 to 7.6). These are pure functions, so
//! the portable decoder and the GPU kernels share them.

use super::SignMagnitude;
use super::tables::{UVlcPrefix, VLC_DECODE_TABLES, entry};
use num_traits::One;

/// A quad's decoded CxtVLC codeword. The default represents an all-zero quad that MEL signals without a codeword.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Codeword(u32);

impl Codeword {
    /// Decodes the codeword in the low 7 of `bits`, for a quad whose context c_q is `context`.
    #[inline(always)]
    pub const fn from_bits(is_first_row: bool, context: u32, bits: u32) -> Self {
        let index = (context % 8) << entry::CONTEXT_SHIFT | bits & 0x7F;
        Self(VLC_DECODE_TABLES[!is_first_row as usize][index as usize])
    }

    /// Returns the length of the codeword.
    #[inline(always)]
    pub const fn bit_count(self) -> u32 {
        self.0 & entry::LEN_MASK
    }

    /// Returns the significance pattern.
    #[inline(always)]
    pub const fn rho(self) -> u32 {
        self.0 >> entry::RHO_SHIFT & 15
    }

    /// Whether a U-VLC code follows.
    #[inline(always)]
    pub const fn u_off(self) -> bool {
        self.0 & entry::U_OFF_MASK != 0
    }

    /// Returns `rho + e_k + e_1` in two bits for each sample: 0 if it is insignificant, 1 if it is significant, and 2
    /// or 3 if bit `U_q - 1` of its MagSgn value is also known to be 0 or 1.
    #[inline(always)]
    pub const fn sample_states(self) -> u32 {
        self.0 >> entry::STATES_SHIFT
    }

    /// Returns the quad's contribution to the context of the quad to its right.
    #[inline(always)]
    pub const fn context_for_next(self) -> u32 {
        self.0 >> entry::CONTEXT_SHIFT & 7
    }
}

/// The U-VLC codes of a quad pair. Modes 0 to 3 have bit `n` set if quad `n` has `u_off` = 1. Modes 4 and 5 replace
/// mode 3 in the first row.
#[derive(Clone, Copy, Debug)]
pub struct UVlcMode(u32);

impl UVlcMode {
    /// First row, both quads have a code, and the pair's MEL symbol is 0: at least one u_q is 1 or 2.
    const MIN_U_AT_MOST_2: u32 = 4;
    /// First row, both quads have a code, and the pair's MEL symbol is 1: both codes give `u_q - 2`.
    const BOTH_U_ABOVE_2: u32 = 5;

    /// Determines the mode. Calls `read_mel_symbol` only if the pair has a MEL symbol.
    #[inline(always)]
    pub fn new(is_first_row: bool, u_off: [bool; 2], read_mel_symbol: impl FnOnce() -> bool) -> Self {
        let u_off_bits = u32::from(u_off[0]) | u32::from(u_off[1]) << 1;
        Self(if is_first_row && u_off_bits == 3 {
            Self::MIN_U_AT_MOST_2 + u32::from(read_mel_symbol())
        } else {
            u_off_bits
        })
    }

    /// Decodes the prefixes of both quads from the low 6 of `bits`.
    #[inline(always)]
    pub(super) const fn decode_prefixes(self, bits: u32) -> [UVlcPrefix; 2] {
        let first = if matches!(self.0, 0 | 2) { UVlcPrefix::NONE } else { UVlcPrefix::from_bits(bits & 7) };
        let second = match self.0 {
            0 | 1 => UVlcPrefix::NONE,
            Self::MIN_U_AT_MOST_2 if first.base > 2 => UVlcPrefix::single_bit(1 + (bits >> first.len & 1)),
            _ => UVlcPrefix::from_bits(bits >> first.len & 7),
        };
        [first, second]
    }

    /// Returns the offset to add to each code's value to obtain u_q.
    #[inline(always)]
    pub(super) const fn u_offset(self) -> u32 {
        if self.0 == Self::BOTH_U_ABOVE_2 { 2 } else { 0 }
    }

    /// Decodes the low 16 of `bits`. Returns u_q of both quads, and the number of bits consumed.
    ///
    /// Does not read extensions: a u_q that has one is invalid for 31 bit-planes, with or without it.
    #[inline(always)]
    pub const fn decode_u_pair(self, bits: u32) -> ([u32; 2], u32) {
        /// Indexed by `mode << 6 | next 6 bits`. Bytes 0 and 1 are the two base values, the nibbles of byte 2 are the
        /// two suffix lengths, and byte 3 is the total length of the prefixes.
        const TABLE: &[u32; 8 * 64] = &{
            let mut table = [0; _];
            let mut i = 0;
            while i / 64 <= UVlcMode::BOTH_U_ABOVE_2 {
                let mode = UVlcMode(i / 64);
                let [left, right] = mode.decode_prefixes(i % 64);
                let u_offset = mode.u_offset() as u8;
                let suffix_lens = left.suffix_len | right.suffix_len << 4;
                let fields = [left.base + u_offset, right.base + u_offset, suffix_lens, left.len + right.len];
                table[i as usize] = u32::from_le_bytes(fields);
                i += 1;
            }
            table
        };
        let fields = TABLE[((self.0 % 8) << 6 | bits & 63) as usize];
        let suffix_lens = [fields >> 16 & 7, fields >> 20 & 7];
        let prefixes_len = fields >> 24 & 7;
        let left_suffix = bits >> prefixes_len & !(!0 << suffix_lens[0]);
        let right_suffix = bits >> prefixes_len >> suffix_lens[0] & !(!0 << suffix_lens[1]);
        let u = [(fields & 0xFF) + left_suffix, (fields >> 8 & 0xFF) + right_suffix];
        (u, prefixes_len + suffix_lens[0] + suffix_lens[1])
    }
}

/// Reconstructs a sample from its MagSgn `value`, `2 * (mu - 1) + sign`, for a cleanup pass at bit-plane `plane`.
#[inline(always)]
pub fn reconstruct_cleanup<T: SignMagnitude>(value: T::Magnitude, plane: u8) -> T {
    let one = T::Magnitude::one();
    let plane = usize::from(plane);
    let mu = (value >> 1) + one;
    let midpoint = one << plane >> 1;
    T::from_sign_magnitude(mu << plane | midpoint, value & one == one)
}

/// Reconstructs a sample that becomes significant in SigProp. `plane` is the bit-plane of the cleanup pass.
#[inline(always)]
pub fn reconstruct_sigprop<T: SignMagnitude>(is_negative: bool, plane: u8) -> T {
    let bit = T::Magnitude::one() << usize::from(plane - 1);
    T::from_sign_magnitude(bit | bit >> 1, is_negative)
}

/// Applies the MagRef bit `is_set` to `sample`. The cleanup pass at bit-plane `plane` has set bit `plane - 1` as the
/// midpoint; the MagRef bit replaces it, and the midpoint moves to bit `plane - 2`.
#[inline(always)]
pub fn reconstruct_magref<T: SignMagnitude>(sample: T, is_set: bool, plane: u8) -> T {
    let bit = T::Magnitude::one() << usize::from(plane - 1);
    let (magnitude, is_negative) = sample.to_sign_magnitude();
    T::from_sign_magnitude(if is_set { magnitude } else { magnitude & !bit } | bit >> 1, is_negative)
}
