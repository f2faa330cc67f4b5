//! Concatenation of short bit strings: pairwise in vector registers up to 56 bits, and then with scalar code.

use crate::simd::{SimdBackend, Vector, spill_to_memory};

/// The maximum length of a string that fits in a 64-bit word after up to 7 pending bits.
const MAX_APPEND_BITS: u32 = 56;

/// A bit string in each lane. The bits above its length are 0.
#[derive(Clone, Copy)]
pub(super) struct LaneBitStrings<S: SimdBackend, const BITS: usize> {
    pub bits: Vector<S, BITS>,
    pub len: Vector<S, BITS>,
}

impl<S: SimdBackend, const BITS: usize> LaneBitStrings<S, BITS> {
    /// Appends to each string the one in the same lane of `next`. The result must fit in a lane.
    #[inline(always)]
    pub fn concat(self, next: Self) -> Self {
        Self { bits: self.bits | (next.bits << self.len), len: self.len + next.len }
    }

    /// Returns the strings of the even lanes and those of the odd lanes. `DOUBLE_BITS` must be `2 * BITS`.
    #[inline(always)]
    pub fn widen<const DOUBLE_BITS: usize>(self) -> [LaneBitStrings<S, DOUBLE_BITS>; 2] {
        let LaneBitStrings { bits, len } = self.cast::<DOUBLE_BITS>();
        [
            LaneBitStrings { bits: bits.low_half(), len: len.low_half() },
            LaneBitStrings { bits: bits.high_half(), len: len.high_half() },
        ]
    }

    /// Appends the string of each odd lane to that of the preceding even lane. `DOUBLE_BITS` must be `2 * BITS`.
    #[inline(always)]
    pub fn concat_adjacent<const DOUBLE_BITS: usize>(self) -> LaneBitStrings<S, DOUBLE_BITS> {
        let [even, odd] = self.widen();
        even.concat(odd)
    }

    /// Applies [`Self::concat`] to the even lanes and to the odd lanes, after widening them to `DOUBLE_BITS` bits.
    #[inline(always)]
    pub fn concat_widening<const DOUBLE_BITS: usize>(self, next: Self) -> [LaneBitStrings<S, DOUBLE_BITS>; 2] {
        let first = self.widen();
        let next = next.widen();
        [first[0].concat(next[0]), first[1].concat(next[1])]
    }

    #[inline(always)]
    pub fn cast<const NEW_BITS: usize>(self) -> LaneBitStrings<S, NEW_BITS> {
        LaneBitStrings { bits: self.bits.cast(), len: self.len.cast() }
    }

    /// Whether every string has at most [`MAX_APPEND_BITS`] bits.
    #[inline(always)]
    pub fn fits_in_word(self) -> bool {
        !self.len.gt(MAX_APPEND_BITS).any()
    }
}

impl<S: SimdBackend> LaneBitStrings<S, 8> {
    /// [`Self::concat_widening`] for strings of up to 7 bits. It multiplies, as x86 has no variable 16-bit shift.
    #[inline(always)]
    pub fn concat_bytes(self, next: Self) -> [LaneBitStrings<S, 16>; 2] {
        let factors = self.len.pow2().cast::<16>();
        let next_bits = next.bits.cast::<16>();
        let [even, odd] = Self { bits: self.bits, len: self.len + next.len }.widen();
        [
            LaneBitStrings { bits: even.bits | (next_bits.low_half() * factors.low_half()), ..even },
            LaneBitStrings { bits: odd.bits | (next_bits.high_half() * factors.high_half()), ..odd },
        ]
    }
}

/// An unstuffed LSB-first bit stream.
#[derive(Clone, Copy)]
pub(super) struct PackedBits<'a> {
    /// The stream, followed by padding for vector loads.
    pub bytes: &'a [u8],
    pub bit_count: usize,
}

/// Writes an LSB-first bit stream without stuffing.
pub(super) struct BitPacker<'a> {
    bytes: &'a mut [u8],
    byte_offset: usize,
    /// The low `pending_bit_count` bits are those of the incomplete byte at `byte_offset`.
    pending: u64,
    pending_bit_count: u64,
}

impl<'a> BitPacker<'a> {
    /// `bytes` must be longer than the stream by two vectors.
    #[inline(always)]
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, byte_offset: 0, pending: 0, pending_bit_count: 0 }
    }

    /// Appends `count` strings of at most [`MAX_APPEND_BITS`] bits. `get_string(i)` returns the bits and the length.
    #[inline(always)]
    fn write_strings(&mut self, count: usize, get_string: impl Fn(usize) -> (u64, u64)) {
        let output = &mut self.bytes[self.byte_offset..][..8 * count];
        let mut offset = 0;
        for (bits, len) in (0..count).map(get_string) {
            self.pending |= bits << self.pending_bit_count;
            self.pending_bit_count += len;
            // SAFETY: each string adds at most 7 to `offset`, and `output` has 8 bytes for each string.
            unsafe { output.as_mut_ptr().add(offset).cast::<[u8; 8]>().write(self.pending.to_le_bytes()) };
            // Advance over the complete bytes: `& 56` rounds the bit count down to a multiple of 8.
            offset += (self.pending_bit_count & 56) as usize / 8;
            self.pending >>= self.pending_bit_count & 56;
            self.pending_bit_count %= 8;
        }
        self.byte_offset += offset;
    }

    #[inline(always)]
    pub fn write_bits(&mut self, bits: u64, len: u32) {
        self.write_strings(1, |_| (bits, len.into()));
    }

    /// Appends the first lane of each of `words`, then the second lane of each, and so on.
    #[inline(always)]
    fn write_vectors<S: SimdBackend, const N: usize>(&mut self, words: [LaneBitStrings<S, 64>; N]) {
        let words = spill_to_memory(&words);
        self.write_strings(N * Vector::<S, 64>::LEN, |i| {
            (words[i % N].bits.as_slice()[i / N], words[i % N].len.as_slice()[i / N])
        });
    }

    /// Appends `words` like [`Self::write_vectors`]. Halves the scalar work if each lane's two strings fit in one word.
    #[inline(always)]
    pub fn write_two_vectors<S: SimdBackend>(&mut self, words: [LaneBitStrings<S, 64>; 2]) {
        let joined = words[0].concat(words[1]);
        if joined.fits_in_word() { self.write_vectors([joined]) } else { self.write_vectors(words) }
    }

    /// Appends `words` like [`Self::write_vectors`]. Halves the scalar work if vectors 0 and 1 fit in one word in every
    /// lane, and vectors 2 and 3 do too.
    #[inline(always)]
    pub fn write_four_vectors<S: SimdBackend>(&mut self, words: [LaneBitStrings<S, 64>; 4]) {
        let joined = [words[0].concat(words[1]), words[2].concat(words[3])];
        if joined[0].fits_in_word() & joined[1].fits_in_word() {
            self.write_vectors(joined)
        } else {
            self.write_vectors(words)
        }
    }

    /// Stores the pending bits, and returns the stream.
    #[inline(always)]
    pub fn finish(mut self) -> PackedBits<'a> {
        self.write_bits(0, 0);
        PackedBits { bytes: self.bytes, bit_count: 8 * self.byte_offset + self.pending_bit_count as usize }
    }
}

/// Returns the `64 - bit_position % 8` bits of `bytes` that start at `bit_position`.
#[inline(always)]
pub(super) fn read_bits_at(bytes: &[u8], bit_position: usize) -> u64 {
    u64::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[bit_position / 8..][..8])) >> (bit_position % 8)
}
