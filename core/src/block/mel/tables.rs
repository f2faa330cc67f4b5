//! Tables that advance the MEL coder by several steps. Each step depends on the previous one, so only a table can
//! shorten the dependency chain.

use super::{MAX_STATE, MelCodeword, encode_run, next_state, run_exponent};

/// The complete state of a MEL encoder between two symbols.
#[derive(Clone, Copy, Default)]
pub(in crate::block) struct RunState {
    pub state: u32,
    /// The number of zero symbols since the last codeword, which is less than `2^run_exponent(state)`.
    pub zero_run_len: u32,
}

impl RunState {
    /// Advances by one symbol, and returns its codeword, which is empty unless the symbol ends a run.
    pub const fn encode_symbol(&mut self, symbol: bool) -> MelCodeword {
        let exponent = run_exponent(self.state);
        self.zero_run_len += !symbol as u32;
        if !symbol && self.zero_run_len >> exponent == 0 {
            return MelCodeword { bits: 0, len: 0 };
        }
        let codeword = encode_run(!symbol, self.zero_run_len, exponent);
        *self = Self { state: next_state(self.state, !symbol), zero_run_len: 0 };
        codeword
    }

    /// Returns the row of [`MEL_ENCODE_TABLE`]. Rows are ordered by `state`, and then by `zero_run_len`.
    #[inline(always)]
    const fn to_row_index(self) -> usize {
        let mut row_index = self.zero_run_len as usize;
        let mut lower_state = 0;
        while lower_state < self.state {
            row_index += 1 << run_exponent(lower_state);
            lower_state += 1;
        }
        row_index
    }

    /// The inverse of [`Self::to_row_index`].
    #[inline(always)]
    const fn from_row_index(row_index: usize) -> Self {
        let mut state = 0;
        let mut zero_run_len = row_index as u32;
        while zero_run_len >> run_exponent(state) > 0 {
            zero_run_len -= 1 << run_exponent(state);
            state += 1;
        }
        Self { state, zero_run_len }
    }
}

/// The result of encoding four symbols: the concatenated codewords, and the next [`RunState`].
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct MelEncodeEntry {
    bits: u32,
    /// The index of the first entry in the row of the next state.
    next_row_offset: u16,
    len: u16,
}

/// One entry for each value of four symbols.
const ROW_LEN: usize = 16;
/// The 85 rows are padded to a power of two, so that a mask replaces the bounds check.
const ROW_COUNT: usize = 128;

/// Indexed by `ROW_LEN * row_index + symbols`.
static MEL_ENCODE_TABLE: [MelEncodeEntry; ROW_COUNT * ROW_LEN] = {
    let used_row_count = RunState { state: MAX_STATE + 1, zero_run_len: 0 }.to_row_index();
    let mut table = [MelEncodeEntry::from_state(0, 0); _];
    let mut index = 0;
    while index < used_row_count * ROW_LEN {
        table[index] = MelEncodeEntry::new(RunState::from_row_index(index / ROW_LEN), (index % ROW_LEN) as u32);
        index += 1;
    }
    table
};

impl MelEncodeEntry {
    /// Encodes the four `symbols`, lowest first.
    const fn new(mut run: RunState, symbols: u32) -> Self {
        let mut bits = 0;
        let mut len = 0;
        let mut i = 0;
        while i < 4 {
            let codeword = run.encode_symbol(symbols >> i & 1 == 1);
            bits = bits << codeword.len | codeword.bits;
            len += codeword.len;
            i += 1;
        }
        Self { bits, len: len as u16, ..Self::from_state(run.state, run.zero_run_len) }
    }

    /// Returns an entry without bits whose next state is `state` and `zero_run_len`.
    #[inline(always)]
    pub const fn from_state(state: u32, zero_run_len: u32) -> Self {
        let row_index = RunState { state, zero_run_len }.to_row_index();
        Self { bits: 0, next_row_offset: ROW_LEN as u16 * row_index as u16, len: 0 }
    }

    #[inline(always)]
    const fn next_row_offset(self) -> usize {
        self.next_row_offset as usize & ((ROW_COUNT - 1) * ROW_LEN)
    }

    /// Returns the entry for the next four `symbols`.
    #[inline(always)]
    pub fn look_up_next(self, symbols: u8) -> Self {
        MEL_ENCODE_TABLE[self.next_row_offset() | usize::from(symbols)]
    }

    #[inline(always)]
    pub const fn next_run_state(self) -> RunState {
        RunState::from_row_index(self.next_row_offset() / ROW_LEN)
    }

    #[inline(always)]
    pub const fn len(self) -> u32 {
        self.len as u32
    }

    #[inline(always)]
    pub const fn bits(self) -> u64 {
        self.bits as u64
    }
}

/// The result of decoding the complete codewords in the next [`Self::LOOKUP_BITS`] bits, up to a total of 32 symbols.
/// It includes at least one codeword.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct MelDecodeEntry {
    /// The decoded symbols, lowest first.
    pub symbols: u32,
    pub symbol_count: u8,
    /// The total length of the codewords.
    pub bit_count: u8,
    pub next_state: u8,
}

/// Indexed by `state << LOOKUP_BITS | next bits`. It is a `const` because a `static` would have a symbol name in the
/// PTX that depends on the build directory.
pub(super) const MEL_DECODE_TABLE: &[MelDecodeEntry; (MAX_STATE as usize + 1) << MelDecodeEntry::LOOKUP_BITS] = &{
    let mut table = [MelDecodeEntry::new(0, 0); _];
    let mut index = 0;
    while index < table.len() {
        let state = index as u32 >> MelDecodeEntry::LOOKUP_BITS;
        let bits = index as u32 % (1 << MelDecodeEntry::LOOKUP_BITS);
        table[index] = MelDecodeEntry::new(state, bits);
        index += 1;
    }
    table
};

impl MelDecodeEntry {
    /// The length of the longest codeword.
    pub const LOOKUP_BITS: u32 = 6;

    const fn new(mut state: u32, bits: u32) -> Self {
        let mut symbols = 0;
        let mut symbol_count = 0;
        let mut unread_bit_count = Self::LOOKUP_BITS;
        while unread_bit_count > 0 {
            let is_complete_run = bits >> (unread_bit_count - 1) & 1 == 1;
            let exponent = run_exponent(state);
            let codeword_len = encode_run(is_complete_run, 0, exponent).len;
            let Some(codeword_shift) = unread_bit_count.checked_sub(codeword_len) else { break };
            // An incomplete run includes its final one.
            let run_len = if is_complete_run { 1 << exponent } else { (bits >> codeword_shift) % (1 << exponent) + 1 };
            if symbol_count + run_len > 32 {
                break;
            }
            symbol_count += run_len;
            symbols |= (!is_complete_run as u32) << (symbol_count - 1);
            unread_bit_count = codeword_shift;
            state = next_state(state, is_complete_run);
        }
        Self {
            symbols,
            symbol_count: symbol_count as u8,
            bit_count: (Self::LOOKUP_BITS - unread_bit_count) as u8,
            next_state: state as u8,
        }
    }
}
