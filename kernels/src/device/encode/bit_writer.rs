//! A bit stream that all lanes of a warp write in parallel. Unstuffed bits accumulate in a ring buffer in shared
//! memory, and are stuffed and flushed to global memory in chunks of one word for each lane.

use crate::WARP_SIZE;
use crate::device::common::bits::{StreamKind, funnel_shift_left};
use crate::device::common::memory::GlobalPointer;
use crate::device::common::shared_memory::SharedArray;
use crate::device::common::warp::{self, lane_index};

/// The number of bits in one flush.
const CHUNK_BITS: u32 = 32 * WARP_SIZE;

/// A writer with a ring buffer of `WORDS` words. In each iteration the lanes put bits at disjoint offsets, and then all
/// call [`Self::advance`].
pub struct WarpBitWriter<const WORDS: u32> {
    kind: StreamKind,
    ring: SharedArray<WORDS>,
    /// The number of bits added to the ring buffer.
    head: u32,
    /// The number of bits flushed from the ring buffer.
    tail: u32,
    /// The start of the region, or its end for a backward stream.
    region: GlobalPointer,
    /// The bits in the region, stuffed ones included.
    written_bit_count: u32,
    /// In the last lane, the last word written.
    last_word: u32,
}

impl<const WORDS: u32> WarpBitWriter<WORDS> {
    /// Returns whether the ring buffer is large enough if each lane adds up to `bits_per_lane` bits in an iteration.
    pub const fn has_capacity_for(bits_per_lane: u32) -> bool {
        WORDS.is_power_of_two() && CHUNK_BITS + 32 + WARP_SIZE * bits_per_lane <= 32 * WORDS
    }

    /// Returns an empty stream. The warp must call `warp::sync` before it writes.
    #[inline(always)]
    pub fn new(kind: StreamKind, ring: SharedArray<WORDS>, region: GlobalPointer) -> Self {
        ring.clear();
        // A backward stream starts as if after 0xFF.
        Self {
            kind,
            ring,
            head: 0,
            tail: 0,
            region,
            written_bit_count: 0,
            last_word: if kind == StreamKind::Backward { !0 } else { 0 },
        }
    }

    /// Makes the stream start as if after a byte that requires no stuffing.
    #[inline(always)]
    pub fn with_zero_previous_byte(self) -> Self {
        Self { last_word: 0, ..self }
    }

    /// Writes `bits` at `offset` bits from the end of the previous iteration's data.
    #[inline(always)]
    pub fn put_u32(&self, offset: u32, bits: u32) {
        self.ring.atomic_or_bits(self.head + offset, bits);
    }

    /// Writes the 64 `bits` at `offset` bits from the end of the previous iteration's data.
    #[inline(always)]
    pub fn put_u64(&self, offset: u32, bits: u64) {
        let bit_position = self.head + offset;
        let low = bits << (bit_position % 32);
        self.ring.atomic_or(bit_position / 32, low as u32);
        self.ring.atomic_or(bit_position / 32 + 1, (low >> 32) as u32);
        self.ring.atomic_or(bit_position / 32 + 2, (bits >> 32 << (bit_position % 32) >> 32) as u32);
    }

    /// Ends an iteration in which the lanes wrote `bit_count` bits in total, and flushes all complete chunks.
    #[inline(always)]
    pub fn advance(&mut self, bit_count: u32) {
        self.head += bit_count;
        while self.head - self.tail >= CHUNK_BITS {
            self.flush_chunk::<false>();
        }
    }

    /// Flushes the remaining bits, pads the last word with zeros, and returns the number of bits in the region.
    #[inline(always)]
    pub fn finish(mut self) -> u32 {
        while self.flush_chunk::<true>() == CHUNK_BITS {}
        self.written_bit_count
    }

    /// Flushes one chunk, which may be incomplete if `IS_LAST` is set. Returns the number of bits written, with
    /// stuffing.
    #[inline(always)]
    fn flush_chunk<const IS_LAST: bool>(&mut self) -> u32 {
        warp::sync();
        let word_index = self.tail / 32 + lane_index();
        let word_pair = u64::from(self.ring.load(word_index)) | u64::from(self.ring.load(word_index + 1)) << 32;
        let word = (word_pair >> (self.tail % 32)) as u32;
        let (word, stuffing_count) =
            if self.kind == StreamKind::Unstuffed { (word, 0) } else { self.insert_stuffing_bits::<IS_LAST>(word) };
        let bit_count = if IS_LAST { (self.head - self.tail + stuffing_count).min(CHUNK_BITS) } else { CHUNK_BITS };
        if !IS_LAST || 32 * lane_index() < bit_count {
            let offset = u64::from(self.written_bit_count / 8 + 4 * lane_index());
            match self.kind {
                StreamKind::Unstuffed | StreamKind::Forward => self.region.byte_add(offset).write(word),
                StreamKind::Backward => self.region.byte_add((offset + 4).wrapping_neg()).write(word.swap_bytes()),
                StreamKind::PacketHeader => self.region.byte_add(offset).write(word.reverse_bits().swap_bytes()),
            }
        }
        self.tail = self.tail + bit_count - stuffing_count;
        self.written_bit_count += bit_count;
        self.last_word = word;
        warp::sync();
        if word_index < self.tail / 32 {
            self.ring.store(word_index, 0);
        }
        warp::sync();
        bit_count
    }

    /// Stuffs a chunk. Returns the lane's `word` and the number of stuffing bits in the chunk. Each stuffing bit shifts
    /// all later bits, so they are inserted one at a time. A chunk seldom has more than one.
    #[inline(always)]
    fn insert_stuffing_bits<const IS_LAST: bool>(&self, mut word: u32) -> (u32, u32) {
        let mut unchecked_mask = u32::MAX;
        let mut stuffing_count = 0;
        loop {
            let previous_word = warp::previous_with_carry(word, self.last_word);
            let stuffing_mask =
                self.kind.find_stuffing_bits(funnel_shift_left(word, previous_word, 8), word) & unchecked_mask;
            // An incomplete last byte is left to the code that terminates the stream.
            let is_in_stream = !IS_LAST
                || 32 * lane_index() + stuffing_mask.trailing_zeros() <= self.head - self.tail + stuffing_count;
            let hit_lanes = warp::ballot(stuffing_mask != 0 && is_in_stream);
            if hit_lanes == 0 {
                break;
            }
            // `shifted_mask` covers the stuffing bit and all later bits, and `unchecked_mask` only the later bits. Both
            // are 0 in the lanes before the first hit.
            let shifted_mask = stuffing_mask | stuffing_mask.wrapping_neg();
            let is_after_first_hit = hit_lanes & ((1 << lane_index()) - 1) != 0;
            let shifted_mask = if is_after_first_hit { !0 } else { shifted_mask };
            unchecked_mask = if is_after_first_hit { !0 } else { shifted_mask << 1 };
            word = word & !shifted_mask | funnel_shift_left(word, previous_word, 1) & unchecked_mask;
            stuffing_count += 1;
        }
        (word, stuffing_count)
    }
}
