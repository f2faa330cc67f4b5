//! Bit stuffing (T.814 7.1, T.800 B.10.1) and shifts on 32-bit words, for the bit writer and the bit readers.

const LOW_7_BITS_MASK: u32 = 0x7F7F_7F7F;
/// The least significant bit of each byte.
pub const BYTE_LSB_MASK: u32 = 0x0101_0101;

/// The direction and the stuffing rule of a bit stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    /// Without stuffing.
    Unstuffed,
    /// MagSgn and SigProp: the byte after 0xFF has seven bits.
    Forward,
    /// VLC and MagRef, which run backward: a byte with seven low ones has no eighth bit if the previous byte exceeds
    /// 0x8F.
    Backward,
    /// A packet header, whose bytes fill from the most significant bit. The ring buffer stores them bit-reversed.
    PacketHeader,
}

impl StreamKind {
    /// Returns a mask of the positions in `word` that need a stuffing bit. Each byte of `previous` is the byte that
    /// precedes the corresponding byte of `word` in the stream.
    #[inline(always)]
    pub fn find_stuffing_bits(self, previous: u32, word: u32) -> u32 {
        // Sets the top bit of each byte whose low seven bits are at least `min`.
        let at_least = |bytes: u32, min: u32| (bytes & LOW_7_BITS_MASK) + (0x80 - min) * BYTE_LSB_MASK;
        match self {
            Self::Unstuffed => 0,
            Self::Forward => at_least(previous, 0x7F) & previous & !LOW_7_BITS_MASK,
            Self::Backward => at_least(previous, 0x10) & previous & at_least(word, 0x7F) & !LOW_7_BITS_MASK,
            Self::PacketHeader => (at_least(previous, 0x7F) & previous) >> 7 & BYTE_LSB_MASK,
        }
    }
}

/// Returns `word` shifted left by `count` bits, 1 to 31, and filled with the top bits of `previous_word`.
#[inline(always)]
pub fn funnel_shift_left(word: u32, previous_word: u32, count: u32) -> u32 {
    word << count | previous_word >> (32 - count)
}

/// Returns the low 32 bits of the 64-bit value `high:low` shifted right by `shift % 32`.
#[inline(always)]
pub fn funnel_shift_right(low: u32, high: u32, shift: u32) -> u32 {
    unsafe extern "C" {
        #[link_name = "llvm.fshr.i32"]
        safe fn shift_right(high: u32, low: u32, shift: u32) -> u32;
    }
    shift_right(high, low, shift)
}

/// Returns a mask of the low `min(count, 4)` bytes of a word.
#[inline(always)]
pub fn low_bytes_mask(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(8 * count)
}

/// Returns `word` with the bits in `stuffing_mask` removed and the higher bits shifted down.
#[inline(always)]
pub fn remove_stuffing_bits(mut word: u32, mut stuffing_mask: u32) -> u32 {
    while stuffing_mask != 0 {
        let lower_mask = (stuffing_mask - 1) & !stuffing_mask;
        word = word & lower_mask | word >> 1 & !lower_mask;
        stuffing_mask = (stuffing_mask & (stuffing_mask - 1)) >> 1;
    }
    word
}
