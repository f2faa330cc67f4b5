//! A bit stream that all lanes of a warp read in parallel. Each lane loads one word from global memory, and the
//! unstuffed bits (T.814 7.1) are buffered in a ring buffer in shared memory.

use crate::WARP_SIZE;
use crate::device::common::bits::{StreamKind, funnel_shift_left};
use crate::device::common::bits::{funnel_shift_right, low_bytes_mask, remove_stuffing_bits};
use crate::device::common::shared_memory::SharedArray;
use crate::device::common::warp::{self, lane_index};

/// A reader with a ring buffer of `WORDS` words. `load_word` returns the four bytes at an offset inside the stream, in
/// stream order. Bytes beyond the end of the stream are ignored.
pub struct WarpBitReader<LoadWord, const WORDS: u32> {
    kind: StreamKind,
    ring: SharedArray<WORDS>,
    load_word: LoadWord,
    /// The length of the stream in bytes. Zeros follow its end.
    len: u32,
    /// The number of bytes loaded, including those zeros.
    loaded_len: u32,
    /// The number of bits added to the ring buffer.
    head: u32,
    /// The number of bits consumed.
    tail: u32,
    /// In the last lane, the last word loaded.
    last_word: u32,
}

impl<LoadWord: Fn(u32) -> u32, const WORDS: u32> WarpBitReader<LoadWord, WORDS> {
    #[inline(always)]
    pub fn new(kind: StreamKind, ring: SharedArray<WORDS>, len: u32, load_word: LoadWord) -> Self {
        ring.clear();
        warp::sync();
        Self {
            kind,
            ring,
            load_word,
            len,
            loaded_len: 0,
            head: 0,
            tail: 0,
            last_word: if kind == StreamKind::Backward { !0 } else { 0 },
        }
    }

    /// Buffers the next `bit_count` bits, which must leave two words for each lane free in the ring buffer.
    #[inline(always)]
    pub fn ensure_bits(&mut self, bit_count: u32) {
        while self.head < self.tail + bit_count {
            self.refill();
        }
    }

    #[inline(always)]
    fn refill(&mut self) {
        let offset = self.loaded_len + 4 * lane_index();
        let valid_mask = low_bytes_mask(self.len.saturating_sub(offset));
        let mut word = if offset < self.len { (self.load_word)(offset) & valid_mask } else { 0 };
        let previous_bytes = funnel_shift_left(word, warp::previous_with_carry(word, self.last_word), 8);
        let stuffing_mask = self.kind.find_stuffing_bits(previous_bytes, word) & valid_mask;
        let mut stuffing_prefix = 0;
        let mut stuffing_total = 0;
        self.last_word = word;
        if warp::any(stuffing_mask != 0) {
            word = remove_stuffing_bits(word, stuffing_mask);
            (stuffing_prefix, stuffing_total) = warp::exclusive_prefix_sum(stuffing_mask.count_ones());
        }
        warp::sync();
        self.ring.store(self.head.div_ceil(32) + lane_index(), 0);
        warp::sync();
        self.ring.atomic_or_bits(self.head + 32 * lane_index() - stuffing_prefix, word);
        warp::sync();
        self.loaded_len += 4 * WARP_SIZE;
        self.head = self.head + 32 * WARP_SIZE - stuffing_total;
    }

    /// Returns the 32 bits at `offset` bits from the read position. Bits that are not yet buffered are unspecified.
    #[inline(always)]
    pub fn peek_u32(&self, offset: u32) -> u32 {
        let bit_position = self.tail + offset;
        funnel_shift_right(self.ring.load(bit_position / 32), self.ring.load(bit_position / 32 + 1), bit_position)
    }

    /// Returns the 64 bits at `offset` bits from the read position, low word first.
    #[inline(always)]
    pub fn peek_u64(&self, offset: u32) -> [u32; 2] {
        let bit_position = self.tail + offset;
        let low = self.ring.load(bit_position / 32);
        let middle = self.ring.load(bit_position / 32 + 1);
        let high = self.ring.load(bit_position / 32 + 2);
        [funnel_shift_right(low, middle, bit_position), funnel_shift_right(middle, high, bit_position)]
    }

    #[inline(always)]
    pub fn skip_bits(&mut self, bit_count: u32) {
        self.tail += bit_count;
    }

    /// Returns whether any bit beyond the end of the stream has been consumed.
    #[inline(always)]
    pub fn has_overrun(&self) -> bool {
        self.head - self.tail < 8 * self.loaded_len.saturating_sub(self.len)
    }
}
