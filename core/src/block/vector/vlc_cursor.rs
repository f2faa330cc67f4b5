//! The state and the steps of the vector VLC decoder (T.814 7.3.3 to 7.3.6), with one block in each 16-bit lane.

use super::PrefixTables;
use crate::block::mel::MelReader;
use crate::block::tables::{VLC_DECODE_TABLES, entry};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, unrolled};

pub(super) type U16Vector<S> = Vector<S, 16>;

/// The number of low bits of a table index that come from the stream. The context follows them.
const CODEWORD_BITS: u32 = 7;

// The fields of a [`CODEWORD_TABLES`] entry, besides [`entry::LEN_MASK`] and [`entry::U_OFF_MASK`].
/// The position of the context that the quad gives to the next one in the first row. Its top bit is sigma3.
const CONTEXT_SHIFT: u32 = 4;
/// The position of sigma1. It is also that of the lowest context bit in a table index.
const BOTTOM_LEFT_SHIFT: u32 = CODEWORD_BITS;
/// The position of the sample states: see [`entry::STATES_SHIFT`].
const STATES_SHIFT: u32 = 8;

/// [`VLC_DECODE_TABLES`] with 16-bit entries.
const CODEWORD_TABLES: &[[u16; 1024]; 2] = &{
    let mut tables = [[0; 1024]; 2];
    let mut i = 0;
    while i < 2 * 1024 {
        let fields = VLC_DECODE_TABLES[i / 1024][i % 1024];
        let rho = fields >> entry::RHO_SHIFT & 15;
        let context = fields >> entry::CONTEXT_SHIFT & 7 | rho >> 3 << 2;
        tables[i / 1024][i % 1024] = (fields & (entry::LEN_MASK | entry::U_OFF_MASK)
            | context << CONTEXT_SHIFT
            | (rho >> 1 & 1) << BOTTOM_LEFT_SHIFT
            | fields >> entry::STATES_SHIFT << STATES_SHIFT) as u16;
        i += 1;
    }
    tables
};

/// A 32-bit value for each 16-bit lane: those of the even lanes, and those of the odd lanes.
#[derive(Clone, Copy)]
pub(super) struct WideLanes<S: SimdBackend>([Vector<S, 32>; 2]);

impl<S: SimdBackend> WideLanes<S> {
    #[inline(always)]
    pub fn load(backend: S, values: &[u32]) -> Self {
        let second_half = Vector::load(backend, &values[Vector::<S, 32>::LEN..]);
        Self(Vector::load(backend, values).deinterleave(second_half))
    }

    #[inline(always)]
    fn widen(values: U16Vector<S>) -> Self {
        Self([values.cast::<32>().low_half(), values.cast::<32>().high_half()])
    }

    /// Returns the low 16 bits of each value.
    #[inline(always)]
    fn truncate(self) -> U16Vector<S> {
        self.0[0].join_halves(self.0[1]).cast()
    }

    #[inline(always)]
    fn shift_right(self, counts: U16Vector<S>) -> Self {
        Self(unrolled!(i in [0, 1] => self.0[i] >> Self::widen(counts).0[i]))
    }
}

/// The decoding state of one vector of blocks.
#[derive(Clone, Copy)]
pub(super) struct VlcCursor<S: SimdBackend> {
    /// The position of the current pair in the streams.
    bit_position: WideLanes<S>,
    /// The word of the streams that contains `bit_position`, and the next one.
    words: [WideLanes<S>; 2],
    /// Buffered MEL symbols, lowest first, followed by a sentinel 1 bit.
    mel_symbols: WideLanes<S>,
    /// The number of quads left in the current row. The lane is inactive if it is 0 or negative.
    remaining_quads: U16Vector<S>,
    /// The table entry of the previous quad in the row, or 0.
    previous_entry: U16Vector<S>,
}

/// The progress of a [`VlcCursor`] within one quad pair.
#[derive(Clone, Copy)]
pub(super) struct PairCursor<S: SimdBackend> {
    /// The unread VLC bits. There are 32 at first, and a pair consumes at most 30.
    bits: WideLanes<S>,
    consumed_bit_count: U16Vector<S>,
    mel_symbols: U16Vector<S>,
    /// The bit of `mel_symbols` that has the next symbol.
    mel_bit: U16Vector<S>,
    /// The table entries of both quads. An entry is 0 if the quad has no codeword.
    entries: [U16Vector<S>; 2],
}

impl<S: SimdBackend> VlcCursor<S> {
    /// The sentinel of `mel_symbols` must be below the sign bit, because vector comparisons are signed.
    const MAX_MEL_SYMBOL_COUNT: u32 = 30;

    /// A lane whose `bit_position` is 0 has no block.
    #[inline(always)]
    pub fn new<const LEN: usize>(bit_position: WideLanes<S>, streams: &[u32; LEN]) -> Self {
        let WideLanes(positions) = bit_position;
        let zero = Vector::zero(positions[0].backend());
        Self {
            bit_position,
            words: unrolled!(offset in [0, 1] => {
                WideLanes(unrolled!(i in [0, 1] => S::gather(streams, (positions[i] >> 5) + offset as u32)))
            }),
            mel_symbols: WideLanes(
                unrolled!(i in [0, 1] => positions[i].eq(0).select(1 << Self::MAX_MEL_SYMBOL_COUNT, 1)),
            ),
            remaining_quads: zero,
            previous_entry: zero,
        }
    }

    #[inline(always)]
    pub fn start_row(&mut self, quad_count: U16Vector<S>) {
        self.remaining_quads = quad_count;
        self.previous_entry = Vector::zero(quad_count.backend());
    }

    /// Stores the entry of `cx` that follows the row's last quad.
    #[inline(always)]
    pub fn finish_row(&self, cx: &mut [u16]) {
        self.merge_bottom_samples(Vector::zero(self.previous_entry.backend())).store(cx);
    }

    /// Returns the value of `cx` between the previous quad and the one with the table entry `fields`.
    #[inline(always)]
    fn merge_bottom_samples(&self, fields: U16Vector<S>) -> U16Vector<S> {
        ((self.previous_entry << (BOTTOM_LEFT_SHIFT - CONTEXT_SHIFT - 2)) | fields) & (1 << BOTTOM_LEFT_SHIFT)
    }

    /// Returns a mask with bit `i` set if lane `i` has read past `end_position`.
    #[inline(always)]
    pub fn find_overruns(&self, end_position: WideLanes<S>) -> u32 {
        WideLanes(unrolled!(i in [0, 1] => self.bit_position.0[i].gt(end_position.0[i]))).truncate().bitmask() as u32
    }

    /// Ensures that every lane has the three MEL symbols that a pair may consume. If one has fewer, refills all that
    /// have fewer than 16, to amortise the scalar code.
    #[inline(always)]
    pub fn refill_mel(&mut self, readers: &mut [MelReader]) {
        let WideLanes(halves) = &mut self.mel_symbols;
        if !halves[0].min(halves[1]).lt(1 << 3).any() {
            return;
        }
        let half_len = Vector::<S, 32>::LEN;
        let mut symbols = [0; MAX_VECTOR_BYTES / 2];
        let mut refill_mask = 0;
        for (i, half) in halves.iter().enumerate() {
            half.store(&mut symbols[i * half_len..]);
            refill_mask |= half.lt(1 << 16).bitmask() << (i * half_len);
        }
        while refill_mask != 0 {
            let index = refill_mask.trailing_zeros() as usize % (2 * half_len);
            symbols[index] =
                Self::append_mel_symbols(symbols[index], &mut readers[index % half_len * 2 + index / half_len]);
            refill_mask &= refill_mask - 1;
        }
        *halves = unrolled!(i in [0, 1] => Vector::load(halves[0].backend(), &symbols[i * half_len..]));
    }

    /// Fills one lane of `mel_symbols`.
    #[inline(always)]
    fn append_mel_symbols(symbols: u32, reader: &mut MelReader) -> u32 {
        let buffered_count = (symbols | 1).ilog2();
        // A local copy stays in registers.
        let mut local_reader = *reader;
        let new_symbols = local_reader.read_symbols(Self::MAX_MEL_SYMBOL_COUNT - buffered_count);
        *reader = local_reader;
        (symbols ^ 1 << buffered_count) | new_symbols << buffered_count | 1 << Self::MAX_MEL_SYMBOL_COUNT
    }

    #[inline(always)]
    pub fn start_pair(&self) -> PairCursor<S> {
        let zero = Vector::zero(self.previous_entry.backend());
        let bits = WideLanes(unrolled!(i in [0, 1] => {
            let shift = self.bit_position.0[i] & 31;
            // The second word is shifted left by `32 - shift` in two steps, because that count may be 32.
            (self.words[0].0[i] >> shift) | (self.words[1].0[i] << 1 << (shift ^ 31))
        }));
        let mel_symbols = self.mel_symbols.truncate();
        PairCursor { bits, consumed_bit_count: zero, mel_symbols, mel_bit: zero + 1, entries: [zero; 2] }
    }

    /// Decodes the CxtVLC codeword of quad `q` of `pair`. `cx` must start at the quad's column, and the next column
    /// must be `cx_stride` elements later.
    #[inline(always)]
    pub fn decode_codeword<const IS_FIRST_ROW: bool>(
        &mut self,
        pair: &mut PairCursor<S>,
        q: usize,
        cx: &mut [u16],
        cx_stride: usize,
    ) {
        let backend = self.previous_entry.backend();
        let is_active = self.remaining_quads.gt(q as u32);
        let left_context = self.previous_entry << (CODEWORD_BITS - CONTEXT_SHIFT);
        let context = if IS_FIRST_ROW {
            left_context & (7 << CODEWORD_BITS)
        } else {
            let above = U16Vector::load(backend, cx) | (U16Vector::load(backend, &cx[cx_stride..]) << 2);
            above | (left_context & (2 << CODEWORD_BITS))
        };
        let table_index = context | (pair.bits.truncate() & ((1 << CODEWORD_BITS) - 1));
        let has_codeword = is_active & !pair.read_mel_zero_mask(context.eq(0) & is_active);
        let fields = S::gather_16(&CODEWORD_TABLES[usize::from(!IS_FIRST_ROW)], table_index) & has_codeword;
        pair.skip_bits(fields & entry::LEN_MASK);
        pair.entries[q] = fields;
        self.merge_bottom_samples(fields).store(cx);
        self.previous_entry = fields;
    }

    /// Decodes the U-VLC codes of `pair`, and advances past it. Returns
    /// [`DecodedQuads::fields`](super::decode_vlc::DecodedQuads::fields) of both quads.
    #[inline(always)]
    pub fn finish_pair<const IS_FIRST_ROW: bool, const LEN: usize>(
        &mut self,
        mut pair: PairCursor<S>,
        streams: &[u32; LEN],
    ) -> [U16Vector<S>; 2] {
        let u = pair.decode_u_vlc::<IS_FIRST_ROW>();
        let consumed_symbol_count = pair.mel_bit.look_up([0, 0, 1, 0, 2, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0]);
        self.mel_symbols = self.mel_symbols.shift_right(consumed_symbol_count);
        self.remaining_quads = self.remaining_quads - 2;
        unrolled!(i in [0, 1] => {
            // The gather does not depend on the length of the pair, so the CPU can overlap it with the decoding.
            let word_index = self.bit_position.0[i] >> 5;
            let next_word = S::gather(streams, word_index + 2);
            self.bit_position.0[i] = self.bit_position.0[i] + WideLanes::widen(pair.consumed_bit_count).0[i];
            let has_crossed_word = (self.bit_position.0[i] >> 5).gt(word_index);
            self.words[0].0[i] = has_crossed_word.select(self.words[1].0[i], self.words[0].0[i]);
            self.words[1].0[i] = has_crossed_word.select(next_word, self.words[1].0[i]);
        });
        unrolled!(q in [0, 1] => (pair.entries[q] >> STATES_SHIFT) | (u[q] << 8))
    }
}

impl<S: SimdBackend> PairCursor<S> {
    #[inline(always)]
    fn skip_bits(&mut self, count: U16Vector<S>) {
        self.bits = self.bits.shift_right(count);
        self.consumed_bit_count = self.consumed_bit_count + count;
    }

    /// Consumes one MEL symbol in the lanes of `mask`, and returns the mask of those lanes in which it is 0.
    #[inline(always)]
    fn read_mel_zero_mask(&mut self, mask: U16Vector<S>) -> U16Vector<S> {
        let is_zero = (self.mel_symbols & self.mel_bit).eq(0) & mask;
        self.mel_bit = self.mel_bit + (self.mel_bit & mask);
        is_zero
    }

    /// Decodes the U-VLC codes that follow both codewords, and returns u_q of both quads.
    #[inline(always)]
    fn decode_u_vlc<const IS_FIRST_ROW: bool>(&mut self) -> [U16Vector<S>; 2] {
        const PREFIX: PrefixTables = PrefixTables::DECODE;
        let entries = self.entries;
        let zero = U16Vector::zero(entries[0].backend());
        // The first-row modes of `UVlcMode`.
        let has_mel_symbol = if IS_FIRST_ROW { (entries[0] & entries[1] & entry::U_OFF_MASK).gt(0) } else { zero };
        let is_min_u_at_most_2 = if IS_FIRST_ROW { self.read_mel_zero_mask(has_mel_symbol) } else { zero };
        let mut base = [zero; 2];
        let prefix_indexes = unrolled!(q in [0, 1] => {
            let bits = self.bits.truncate();
            // Only the second quad can have the 1-bit code, since `base[0]` is still 0 for the first. Its prefix index
            // is cleared, which selects the empty prefix.
            let is_single_bit = is_min_u_at_most_2 & base[0].gt(2);
            let prefix_index = ((bits & 7) | (entries[q] & entry::U_OFF_MASK)) & !is_single_bit;
            base[q] = prefix_index.look_up(PREFIX.base) | (is_single_bit & ((bits & 1) + 1));
            self.skip_bits(prefix_index.look_up(PREFIX.len) - is_single_bit);
            prefix_index
        });
        unrolled!(q in [0, 1] => {
            let suffix = self.bits.truncate() & prefix_indexes[q].look_up(PREFIX.suffix_mask);
            self.skip_bits(prefix_indexes[q].look_up(PREFIX.suffix_len));
            base[q] + suffix + (has_mel_symbol & !is_min_u_at_most_2 & 2)
        })
    }
}
