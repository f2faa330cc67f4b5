//! The `read_quads` kernel: MEL and VLC decoding (T.814 7.3), with a block in each lane. Divergent lanes are
//! serialised, so no branch depends on a codeword's bits, and all lanes refill their MEL symbols at the same time.

use crate::device::common::bits::{
    StreamKind, funnel_shift_left, funnel_shift_right, low_bytes_mask, remove_stuffing_bits,
};
use crate::device::common::memory::{Aligned16, GlobalPointer};
use crate::device::common::shared_memory::{SharedArray, shared_array};
use crate::device::common::warp::{self, lane_index};
use crate::device::unrolled;
use crate::{BatchParams, HtSetJob, WARP_SIZE};
use jphast_core::block::Shape;
use jphast_core::internal::block::{Codeword, MelReader, SCUP_PLACEHOLDER, UVlcMode};

/// Two codewords of 7 bits, and two U-VLC codes of 8.
const MAX_VLC_BITS_PER_PAIR: u32 = 30;
/// A pair of quads consumes at most three MEL symbols.
const MAX_MEL_SYMBOLS_PER_CHUNK: u32 = 3 * HtSetJob::QUADS_PER_CHUNK / 2;

/// Reads the VLC stream backward from the last byte of the cleanup segment (T.814 7.1).
struct LaneVlcReader {
    /// The most recently loaded aligned word.
    upper_word: u32,
    /// The address of `upper_word`.
    pointer: GlobalPointer,
    /// The number of low bits of `upper_word` that have not been read.
    shift: u32,
    /// The number of unread bytes. It becomes negative when the reader supplies zeros beyond the end.
    remaining_len: i32,
    /// The last four bytes, as they were before unstuffing.
    last_word: u32,
    bit_buffer: u64,
    bit_count: u32,
}

impl LaneVlcReader {
    #[inline(always)]
    fn new(end: GlobalPointer, scup: u32) -> Self {
        let (pointer, shift) = end.align_down_to_word();
        let mut vlc = Self {
            upper_word: pointer.read(),
            pointer,
            shift,
            remaining_len: scup as i32,
            last_word: 0,
            bit_buffer: 0,
            bit_count: 0,
        };
        vlc.refill(SCUP_PLACEHOLDER.bits);
        vlc.skip_bits(SCUP_PLACEHOLDER.len);
        vlc
    }

    /// Appends four bytes to `bit_buffer`. The bits in `forced_ones` are read as 1.
    #[inline(always)]
    fn refill(&mut self, forced_ones: u32) {
        let mut word = 0;
        if self.remaining_len > 0 {
            self.pointer = self.pointer.byte_add(4u64.wrapping_neg());
            let lower_word = self.pointer.read();
            word = (funnel_shift_right(lower_word, self.upper_word, self.shift).swap_bytes() | forced_ones)
                & low_bytes_mask(self.remaining_len as u32);
            self.upper_word = lower_word;
        }
        let stuffing_mask = StreamKind::Backward.find_stuffing_bits(funnel_shift_left(word, self.last_word, 8), word);
        self.bit_buffer |= u64::from(remove_stuffing_bits(word, stuffing_mask)) << self.bit_count;
        self.last_word = word;
        self.remaining_len -= 4;
        self.bit_count = self.bit_count + 32 - stuffing_mask.count_ones();
    }

    /// Returns the next bits, of which at least `MAX_VLC_BITS_PER_PAIR` are valid.
    #[inline(always)]
    fn peek_pair(&mut self) -> u32 {
        while self.bit_count < MAX_VLC_BITS_PER_PAIR {
            self.refill(0);
        }
        self.bit_buffer as u32
    }

    #[inline(always)]
    fn skip_bits(&mut self, count: u32) {
        self.bit_buffer >>= count;
        self.bit_count -= count;
    }

    #[inline(always)]
    fn has_overrun(&self) -> bool {
        self.bit_count as i32 + 8 * self.remaining_len < 0
    }
}

struct QuadReader<'a> {
    shape: Shape,
    /// The CxtVLC table for all rows except the first, indexed by `context << 7 | next 7 bits`.
    codewords: SharedArray<1024>,
    vlc: LaneVlcReader,
    mel: MelReader<'a>,
    /// The buffered MEL symbols, least significant first, followed by a sentinel 1 bit.
    mel_symbols: u32,
    /// The previous quad's contribution to the context of the next quad.
    left_context: u32,
    /// Nonzero if a codeword marks a sample outside the block as significant, which is invalid.
    out_of_block_significance: u32,
}

impl QuadReader<'_> {
    #[inline(always)]
    fn refill_mel_symbols(&mut self) {
        let count = 31 - self.mel_symbols.leading_zeros();
        self.mel_symbols = self.mel_symbols ^ 1 << count
            | self.mel.read_symbols(MAX_MEL_SYMBOLS_PER_CHUNK - count) << count
            | 1 << MAX_MEL_SYMBOLS_PER_CHUNK;
    }

    /// Returns the next MEL symbol, and consumes it only if `should_consume` is set.
    #[inline(always)]
    fn read_mel_symbol(&mut self, should_consume: bool) -> bool {
        let symbol = self.mel_symbols & 1 == 1;
        self.mel_symbols >>= u32::from(should_consume);
        symbol
    }

    /// Decodes the pair of quads that starts at `quad_column`. The row above contributes bits 0 and 2 of `above` to the
    /// first quad's context, and bits 2 and 4 to the second's. Returns the two bytes of each quad for `read_magsgn`,
    /// and the significance of the pair's bottom row, one bit for each column.
    #[inline(always)]
    fn read_quad_pair(&mut self, quad_column: usize, row: usize, above: u32) -> (u32, u32) {
        let bits = self.vlc.peek_pair();
        let mut consumed_bits = 0;
        let [left, right] = unrolled!(i in [0, 1] => {
            let context = self.left_context | above >> (2 * i) & 0b101;
            let exists = i == 0 || quad_column + 1 < self.shape.quad_column_count();
            let is_coded = exists & (self.read_mel_symbol(exists & (context == 0)) | (context != 0));
            let codeword = match row {
                0 => Codeword::from_bits(true, context, bits >> consumed_bits),
                _ => bytemuck::cast(self.codewords.load(context << 7 | bits >> consumed_bits & 0x7F)),
            };
            let codeword = if is_coded { codeword } else { Codeword::default() };
            self.left_context = codeword.context_for_next();
            consumed_bits += codeword.bit_count();
            self.out_of_block_significance |=
                codeword.rho() & u32::from(self.shape.out_of_block_mask(quad_column + i, row));
            codeword
        });
        let (u, u_vlc_len) = UVlcMode::new(row == 0, [left.u_off(), right.u_off()], || self.read_mel_symbol(true))
            .decode_u_pair(bits >> consumed_bits);
        self.vlc.skip_bits(consumed_bits + u_vlc_len);
        // The odd bits of rho are the bottom row. Compact them into four bits.
        let bottom = (left.rho() | right.rho() << 4) >> 1 & 0x55;
        let bottom = (bottom | bottom >> 1) & 0x33;
        let pair = left.sample_states() | u[0] << 8 | right.sample_states() << 16 | u[1] << 24;
        (pair, (bottom | bottom >> 2) & 0b1111)
    }

    /// Decodes `QUADS_PER_CHUNK` quads from `quad_column`. `above` is the significance of the row above, starting one
    /// sample to the left. Returns the four pairs and the significance of their bottom row.
    #[inline(always)]
    fn read_quad_chunk(&mut self, quad_column: usize, row: usize, above: u32) -> ([u32; 4], u32) {
        self.refill_mel_symbols();
        let above_contexts = above | above >> 1;
        let mut bottom = 0;
        let pairs = unrolled!(p in [0, 1, 2, 3] => {
            let column = quad_column + 2 * p;
            let exists = column < self.shape.quad_column_count();
            let (pair, pair_bottom) =
                if exists { self.read_quad_pair(column, row, above_contexts >> (4 * p)) } else { (0, 0) };
            bottom |= pair_bottom << (4 * p);
            pair
        });
        (pairs, bottom)
    }
}

/// Decodes the quads of the 32 blocks from index `32 * group_index`.
#[inline(always)]
pub fn decode_quads(memory: GlobalPointer, batch: &BatchParams, group_index: u32) {
    // Each lane looks up a different entry, which in global memory would be a separate transaction.
    let codewords = shared_array!(1024);
    let index = group_index * WARP_SIZE + lane_index();
    for entry in warp::strided_indices(1024) {
        codewords.store(entry, bytemuck::cast(Codeword::from_bits(false, entry >> 7, entry)));
    }
    warp::sync();
    if index < batch.sets.entry_count as u32 {
        decode_block_quads(memory, batch, memory.table_entry::<HtSetJob>(batch.sets, index).read(), codewords);
    }
}

#[inline(always)]
fn decode_block_quads(memory: GlobalPointer, batch: &BatchParams, job: HtSetJob, codewords: SharedArray<1024>) {
    let (Some(scup), Ok(shape)) = (job.read_suffix_len(memory), Shape::new(job.size[0] as usize, job.size[1] as usize))
    else {
        return job.flag_as_corrupt(memory, batch);
    };
    let end = job.segment_offsets[0] + u64::from(job.segment_lens[0]);
    // SAFETY: no kernel writes to a segment.
    let mel = MelReader::new(unsafe { memory.byte_add(end - u64::from(scup)).as_slice(scup as usize - 1) });
    let mut reader = QuadReader {
        shape,
        codewords,
        vlc: LaneVlcReader::new(memory.byte_add(end), scup),
        mel,
        mel_symbols: 1,
        left_context: 0,
        out_of_block_significance: 0,
    };

    // For each lane, the significance of the previous row: 16 bits for each of up to 64 chunks.
    let previous_row = shared_array!(1024);
    let chunk_count = (shape.quad_column_count() as u32).div_ceil(HtSetJob::QUADS_PER_CHUNK);
    let mut destination = memory.byte_add(job.quads_offset);
    for row in 0..shape.quad_row_count() {
        let load_above = |chunk: u32| {
            if row > 0 && chunk < chunk_count { previous_row.load_u16(chunk * WARP_SIZE + lane_index()) } else { 0 }
        };
        let mut above_left = 0;
        let mut above = load_above(0);
        reader.left_context = 0;
        for chunk in 0..chunk_count {
            let above_right = load_above(chunk + 1);
            let quad_column = (chunk * HtSetJob::QUADS_PER_CHUNK) as usize;
            let above_window = above_left >> 15 | above << 1 | above_right << 17;
            let (pairs, bottom) = reader.read_quad_chunk(quad_column, row, above_window);
            destination.write(Aligned16(pairs));
            previous_row.store_u16(chunk * WARP_SIZE + lane_index(), bottom);
            destination = destination.byte_add(size_of_val(&pairs) as u64);
            above_left = above;
            above = above_right;
        }
    }
    if reader.out_of_block_significance != 0 || reader.vlc.has_overrun() {
        job.flag_as_corrupt(memory, batch);
    }
}
