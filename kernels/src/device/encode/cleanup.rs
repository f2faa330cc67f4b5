//! The HT cleanup pass (T.814 Annex F), with a pair of quads in each lane. Each iteration takes 32 pairs in raster
//! order, so all lanes are busy for any block shape. A lane takes a pair because U-VLC codes its two quads together,
//! and because that halves the number of prefix sums.

use super::bit_writer::WarpBitWriter;
use super::block::{BlockSlot, SharedScratch};
use crate::device::common::coefficients::BlockView;
use crate::device::common::shared_memory::SharedArray;
use crate::device::common::warp::{self, lane_index};
use crate::device::{for_each, unrolled};
use crate::{SlotRegion, WARP_SIZE};
use jphast_core::internal::block::{
    BitString, Quad, QuadCode, QuadEntry, QuadNeighbours, SCUP_PLACEHOLDER, UVlcTable, drop_bit_planes,
    magnitude_exponent,
};

/// The fields of the word that one prefix sum adds. An iteration has at most 8192 MagSgn bits, 960 VLC bits and 96 MEL
/// symbols.
const VLC_LEN_SHIFT: u32 = 14;
const MEL_LEN_SHIFT: u32 = 24;
const MAGSGN_LEN_MASK: u32 = (1 << VLC_LEN_SHIFT) - 1;
const VLC_LEN_MASK: u32 = (1 << (MEL_LEN_SHIFT - VLC_LEN_SHIFT)) - 1;

/// The position of a lane's pair of quads in the block, in units of pairs.
struct PairPosition {
    index: u32,
    column: u32,
    row: u32,
    /// Pairs in a row.
    column_count: u32,
    /// The columns and rows from one iteration to the next.
    step: [u32; 2],
}

impl PairPosition {
    /// Returns this lane's position in the first iteration over a block of `width` columns.
    #[inline(always)]
    fn new(width: u32) -> Self {
        let column_count = width.div_ceil(4).max(1);
        let step = [WARP_SIZE % column_count, WARP_SIZE / column_count];
        Self {
            index: lane_index(),
            column: lane_index() % column_count,
            row: lane_index() / column_count,
            column_count,
            step,
        }
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.index += WARP_SIZE;
        self.column += self.step[0];
        self.row += self.step[1];
        if self.column >= self.column_count {
            self.column -= self.column_count;
            self.row += 1;
        }
    }

    /// Stores the exponents of the pair's bottom row for the pairs below. Returns `e`, the exponent context from the
    /// row above: each entry is the maximum exponent of the two samples on either side of a quad boundary, so quad `q`
    /// uses `e[q]` and `e[q + 1]`.
    #[inline(always)]
    fn exchange_exponents(&self, exponents: SharedArray<512>, quads: &[Quad; 2]) -> [u32; 3] {
        let [a, b] = quads[0].bottom_row();
        let [c, d] = quads[1].bottom_row();
        exponents.store(
            self.index,
            magnitude_exponent(a)
                | magnitude_exponent(b) << 8
                | magnitude_exponent(c) << 16
                | magnitude_exponent(d) << 24,
        );
        warp::sync();
        if self.row == 0 {
            return [0; 3];
        }
        let above_index = self.index - self.column_count;
        let left = if self.column > 0 { exponents.load(above_index - 1) >> 24 } else { 0 };
        let right = if self.column + 1 < self.column_count { exponents.load(above_index + 1) & 0xFF } else { 0 };
        let above = exponents.load(above_index);
        [left.max(above & 0xFF), (above >> 8 & 0xFF).max(above >> 16 & 0xFF), (above >> 24).max(right)]
    }
}

struct CleanupWriters {
    magsgn: WarpBitWriter<512>,
    vlc: WarpBitWriter<64>,
    mel_symbols: WarpBitWriter<64>,
}

const _: () = assert!(WarpBitWriter::<512>::has_capacity_for(8 * 32) && WarpBitWriter::<64>::has_capacity_for(30));

/// The lengths of the unterminated streams of a cleanup pass, with stuffing bits. All are 0 for an all-zero block.
#[derive(Clone, Copy, Default)]
pub struct CleanupBitCounts {
    pub magsgn_bits: u32,
    pub mel_symbol_count: u32,
    pub vlc_bits: u32,
}

/// Writes the cleanup pass of `block` to `slot`. Returns `None` if a magnitude exceeds the block's bit planes.
#[inline(always)]
pub fn encode_cleanup(block: &BlockView, slot: &BlockSlot, scratch: &SharedScratch) -> Option<CleanupBitCounts> {
    let mut writers = CleanupWriters::new(slot, scratch);
    let mut position = PairPosition::new(block.width);
    let mut carry_context = 0;
    let mut is_empty = true;
    for _ in 0..(position.column_count * block.height.div_ceil(2)).div_ceil(WARP_SIZE) {
        let x = 4 * position.column;
        let y = 2 * position.row;
        let rows = block.load_quad_pair(x, y);
        let magnitude_bits_or = rows.as_flattened().iter().fold(0, |bits_or, sample| bits_or | sample.unsigned_abs());
        if warp::any(magnitude_bits_or >> block.coding.planes != 0) {
            return None;
        }
        let quads = make_quads(rows, block.coding.cleanup_plane);
        // The maximum exponents in the row above, at the left, middle and right boundary of the pair.
        let e = position.exchange_exponents(scratch.previous_row, &quads);
        let right_context = quads[1].context_for_next(y == 0);
        let previous_context = warp::previous_with_carry(right_context, carry_context);
        let left_contexts = [if position.column > 0 { previous_context } else { 0 }, quads[0].context_for_next(y == 0)];
        let exists = [y < block.height, y < block.height && x + 2 < block.width];
        carry_context = right_context;

        // If all samples and contexts are 0, each quad only adds a zero MEL symbol.
        if warp::any(magnitude_bits_or >> block.coding.cleanup_plane | left_contexts[0] | e[0] | e[1] | e[2] != 0) {
            let codes = encode_quads(&quads, y == 0, left_contexts, e, exists);
            writers.write_quad_pairs(y == 0, &quads, &codes);
            is_empty = false;
        } else {
            writers.mel_symbols.advance(warp::ballot(exists[0]).count_ones() + warp::ballot(exists[1]).count_ones());
        }
        position.advance();
    }
    Some(if is_empty { CleanupBitCounts::default() } else { writers.finish() })
}

/// Returns the two quads of `rows`, without the bit planes below `cleanup_plane`.
#[inline(always)]
fn make_quads(mut rows: [[i32; 4]; 2], cleanup_plane: u8) -> [Quad; 2] {
    if cleanup_plane > 0 {
        rows = unrolled!(y in [0, 1] => unrolled!(x in [0, 1, 2, 3] => {
            drop_bit_planes(rows[y][x], cleanup_plane.into())
        }));
    }
    unrolled!(q in [0, 1] => Quad::new(unrolled!(n in [0, 1, 2, 3] => rows[n % 2][2 * q + n / 2])))
}

/// Returns the codes of `quads`. `e` is the result of [`PairPosition::exchange_exponents`]. A quad outside the block,
/// for which `exists` is false, has no VLC codeword and no MEL symbol.
#[inline(always)]
fn encode_quads(
    quads: &[Quad; 2],
    is_first_row: bool,
    left_contexts: [u32; 2],
    e: [u32; 3],
    exists: [bool; 2],
) -> [QuadCode; 2] {
    unrolled!(q in [0, 1] => {
        let code = quads[q].encode(QuadNeighbours {
            is_first_row,
            left_context: left_contexts[q],
            exponents_above: [e[q], e[q + 1]],
        });
        if exists[q] { code } else { QuadCode { entry: QuadEntry::default(), ..code } }
    })
}

/// Returns `first` followed by `second`, up to 64 bits in total.
#[inline(always)]
fn concat_codes(first: BitString, second: BitString) -> u64 {
    u64::from(first.bits) | u64::from(second.bits) << first.len
}

impl CleanupWriters {
    /// Starts the three streams in `slot`. VLC starts with the placeholder for Scup.
    #[inline(always)]
    fn new(slot: &BlockSlot, scratch: &SharedScratch) -> Self {
        let mut writers = Self {
            magsgn: slot.make_writer(SlotRegion::MagSgn, scratch.forward_ring),
            vlc: slot.make_writer(SlotRegion::Vlc, scratch.backward_ring).with_zero_previous_byte(),
            mel_symbols: slot.make_writer(SlotRegion::MelSymbols, scratch.mel_symbol_ring),
        };
        warp::sync();
        writers.vlc.put_u32(0, if lane_index() == 0 { SCUP_PLACEHOLDER.bits } else { 0 });
        writers.vlc.advance(SCUP_PLACEHOLDER.len);
        writers
    }

    /// Flushes the three streams.
    #[inline(always)]
    fn finish(self) -> CleanupBitCounts {
        CleanupBitCounts {
            magsgn_bits: self.magsgn.finish(),
            vlc_bits: self.vlc.finish(),
            mel_symbol_count: self.mel_symbols.finish(),
        }
    }

    /// Writes each lane's pair of quads to the three streams.
    #[inline(always)]
    fn write_quad_pairs(&mut self, is_first_row: bool, quads: &[Quad; 2], codes: &[QuadCode; 2]) {
        let left = codes[0].entry;
        let right = codes[1].entry;
        let [mel, vlc] = UVlcTable::<32>::TABLE.get(is_first_row, [left.u(), right.u()]);
        let mel = left.mel_symbol().concat(right.mel_symbol()).concat(mel);
        let vlc = left.vlc_codeword().concat(right.vlc_codeword()).concat(vlc);
        let magsgn_lens = [codes[0].magsgn_len(), codes[1].magsgn_len()];

        let packed_lens = (magsgn_lens[0] + magsgn_lens[1]) | vlc.len << VLC_LEN_SHIFT | mel.len << MEL_LEN_SHIFT;
        let (prefix, total) = warp::exclusive_prefix_sum(packed_lens);
        let mut magsgn_offset = prefix & MAGSGN_LEN_MASK;
        let vlc_offset = prefix >> VLC_LEN_SHIFT & VLC_LEN_MASK;
        let mel_offset = prefix >> MEL_LEN_SHIFT;
        // Each 64-bit write takes eight, four or two samples, depending on the longest code in the warp.
        if !warp::any(magsgn_lens[0] | magsgn_lens[1] >= 32) {
            self.magsgn.put_u64(
                magsgn_offset,
                concat_codes(quads[0].pack_magsgn::<4>(&codes[0], 0), quads[1].pack_magsgn::<4>(&codes[1], 0)),
            );
        } else if !warp::any(!codes[0].has_lens_below_16() | !codes[1].has_lens_below_16()) {
            for_each!(q in [0, 1] => {
                let left_column = quads[q].pack_magsgn::<2>(&codes[q], 0);
                let right_column = quads[q].pack_magsgn::<2>(&codes[q], 2);
                self.magsgn.put_u64(magsgn_offset, concat_codes(left_column, right_column));
                magsgn_offset += magsgn_lens[q];
            });
        } else {
            for_each!(column in [0, 1, 2, 3] => {
                let [top, bottom] = unrolled!(row in [0, 1] => {
                    quads[column / 2].sample_magsgn(&codes[column / 2], column % 2 * 2 + row)
                });
                self.magsgn.put_u64(magsgn_offset, concat_codes(top, bottom));
                magsgn_offset += top.len + bottom.len;
            });
        }
        self.vlc.put_u32(vlc_offset, vlc.bits);
        if mel.bits != 0 {
            self.mel_symbols.put_u32(mel_offset, mel.bits);
        }
        self.magsgn.advance(total & MAGSGN_LEN_MASK);
        self.vlc.advance(total >> VLC_LEN_SHIFT & VLC_LEN_MASK);
        self.mel_symbols.advance(total >> MEL_LEN_SHIFT);
    }
}
