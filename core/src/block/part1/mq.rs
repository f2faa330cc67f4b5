//! The two sources of decisions for the scalar passes: the MQ decoder (T.800 Annex C), and raw bits in bypass mode.

use super::codeword::peek_bits;
use super::contexts::{RUN_LENGTH_CONTEXT, UNIFORM_CONTEXT};
use core::hint::select_unpredictable as select;

/// T.800 Table C.2, with the columns Qe, NMPS, NLPS and SWITCH.
#[rustfmt::skip]
pub const QE_TABLE: [(u16, u8, u8, u8); 47] = [
    (0x5601, 1, 1, 1), (0x3401, 2, 6, 0), (0x1801, 3, 9, 0), (0x0AC1, 4, 12, 0), (0x0521, 5, 29, 0),
    (0x0221, 38, 33, 0), (0x5601, 7, 6, 1), (0x5401, 8, 14, 0), (0x4801, 9, 14, 0), (0x3801, 10, 14, 0),
    (0x3001, 11, 17, 0), (0x2401, 12, 18, 0), (0x1C01, 13, 20, 0), (0x1601, 29, 21, 0), (0x5601, 15, 14, 1),
    (0x5401, 16, 14, 0), (0x5101, 17, 15, 0), (0x4801, 18, 16, 0), (0x3801, 19, 17, 0), (0x3401, 20, 18, 0),
    (0x3001, 21, 19, 0), (0x2801, 22, 19, 0), (0x2401, 23, 20, 0), (0x2201, 24, 21, 0), (0x1C01, 25, 22, 0),
    (0x1801, 26, 23, 0), (0x1601, 27, 24, 0), (0x1401, 28, 25, 0), (0x1201, 29, 26, 0), (0x1101, 30, 27, 0),
    (0x0AC1, 31, 28, 0), (0x09C1, 32, 29, 0), (0x08A1, 33, 30, 0), (0x0521, 34, 31, 0), (0x0441, 35, 32, 0),
    (0x02A1, 36, 33, 0), (0x0221, 37, 34, 0), (0x0141, 38, 35, 0), (0x0111, 39, 36, 0), (0x0085, 40, 37, 0),
    (0x0049, 41, 38, 0), (0x0025, 42, 39, 0), (0x0015, 43, 40, 0), (0x0009, 44, 41, 0), (0x0005, 45, 42, 0),
    (0x0001, 45, 43, 0), (0x5601, 46, 46, 0),
];

/// The row of [`QE_TABLE`] for [`UNIFORM_CONTEXT`], which never leaves it.
pub const UNIFORM_ROW: u8 = 46;

/// The state of a context: Qe in the top 16 bits, like [`MqDecoder::a`], and `4 * row + 3 * mps` in the low byte.
#[derive(Clone, Copy)]
pub struct ContextState(u64);

impl ContextState {
    /// Returns the state for `row` of [`QE_TABLE`] and the more probable symbol `mps`.
    pub const fn new(row: u8, mps: u8) -> Self {
        Self((QE_TABLE[row as usize].0 as u64) << 48 | (4 * row + 3 * mps) as u64)
    }

    pub const fn row(self) -> u8 {
        self.0 as u8 / 4
    }

    pub const fn mps(self) -> u8 {
        self.0 as u8 % 2
    }
}

/// The state after a renormalisation, indexed by `4 * row + 2 * mps + decision`.
static NEXT_STATES: [ContextState; 256] = {
    let mut next = [ContextState(0); 256];
    let mut index = 0;
    while index < 4 * QE_TABLE.len() {
        let (_, after_mps, after_lps, switch) = QE_TABLE[index / 4];
        let mps = index as u8 / 2 % 2;
        let is_mps = index as u8 % 2 == mps;
        next[index] =
            if is_mps { ContextState::new(after_mps, mps) } else { ContextState::new(after_lps, mps ^ switch) };
        index += 1;
    }
    next
};

/// The states of the 19 contexts, padded to 32 so that a mask replaces the bounds check.
#[derive(Clone, Copy)]
pub struct ContextStates([ContextState; 32]);

impl ContextStates {
    /// T.800 Table D.7.
    pub const INITIAL: Self = {
        let mut states = [ContextState::new(0, 0); 32];
        states[0] = ContextState::new(4, 0);
        states[RUN_LENGTH_CONTEXT as usize] = ContextState::new(3, 0);
        states[UNIFORM_CONTEXT as usize] = ContextState::new(UNIFORM_ROW, 0);
        Self(states)
    };

    /// Returns the state of the context whose label is the low 5 bits of `context`.
    #[inline(always)]
    pub fn get_mut(&mut self, context: u8) -> &mut ContextState {
        &mut self.0[usize::from(context & 31)]
    }
}

/// The state of a decoder between passes, in the form that the scalar and the lockstep decoder exchange.
#[derive(Clone, Copy)]
pub struct Registers {
    /// The interval register A. It may need renormalisation, but is not 0.
    pub a: u16,
    /// Chigh, which is less than `a`.
    pub c: u16,
    /// The position in the codeword segment of the first bit after `c`.
    pub bit_position: u32,
}

impl Registers {
    /// Renormalisation turns these into the result of INITDEC: A is 0x8000, and Chigh has the first 15 bits.
    pub const INITIAL: Self = Self { a: 1, c: 0, bit_position: 0 };
}

/// A source of binary decisions.
pub trait SymbolDecoder {
    /// Whether a decoded sign must be XORed with the bit that its context predicts.
    const USES_SIGN_PREDICTION: bool;

    /// Decodes one decision, and updates the `state` of its context.
    fn decode_symbol(&mut self, state: &mut ContextState) -> bool;
}

/// The MQ decoder (T.800 C.3). Decisions are unpredictable, so they are decoded without branches.
pub struct MqDecoder<'a> {
    /// The interval register A, in the top 16 bits.
    a: u64,
    /// The code register: Chigh in the top 16 bits, followed by `buffered_bit_count` further bits of the codeword.
    c: u64,
    buffered_bit_count: i32,
    /// The position in `segment` after the buffered bits.
    bit_position: u32,
    segment: &'a [u8],
}

impl<'a> MqDecoder<'a> {
    /// Continues to decode `segment`, which must be unstuffed.
    #[inline(always)]
    pub fn resume(registers: Registers, segment: &'a [u8]) -> Self {
        let shift = registers.a.leading_zeros();
        let mut decoder = Self {
            a: u64::from(registers.a) << 48 << shift,
            c: u64::from(registers.c) << 48 << shift,
            buffered_bit_count: -(shift as i32),
            bit_position: registers.bit_position,
            segment,
        };
        decoder.refill();
        decoder
    }

    #[inline(always)]
    pub fn suspend(self) -> Registers {
        let bit_position = self.bit_position - self.buffered_bit_count as u32;
        Registers { a: (self.a >> 48) as u16, c: (self.c >> 48) as u16, bit_position }
    }

    #[inline(always)]
    fn refill(&mut self) {
        self.buffered_bit_count += 32;
        self.c |= u64::from(peek_bits(self.segment, self.bit_position)) << (48 - self.buffered_bit_count);
        self.bit_position += 32;
    }

    /// Consumes the next `count` decisions of a context in `state` if all are an MPS of 0 that needs no
    /// renormalisation. Otherwise consumes nothing and returns `false`.
    #[inline(always)]
    pub fn skip_zeros(&mut self, state: ContextState, count: u32) -> bool {
        let total_qe = (state.0 >> 48) * u64::from(count);
        let can_skip = state.mps() == 0 && total_qe <= (self.c >> 48).min((self.a >> 48) - 0x8000);
        if can_skip {
            self.a -= total_qe << 48;
            self.c -= total_qe << 48;
        }
        can_skip
    }
}

impl SymbolDecoder for MqDecoder<'_> {
    const USES_SIGN_PREDICTION: bool = true;

    #[inline(always)]
    fn decode_symbol(&mut self, state: &mut ContextState) -> bool {
        let old_state = *state;
        let qe = old_state.0 & !0xFF;
        let upper_size = self.a - qe;
        let is_lower = self.c < qe;
        // The lower subinterval, of size Qe, is the LPS unless it is the larger one (conditional exchange).
        let is_lps = is_lower != (upper_size < qe);
        let a = select(is_lower, qe, upper_size);
        // The state changes only on a renormalisation, that is, if A is below 0x8000.
        let transition = old_state.0 as u8 ^ u8::from(is_lps);
        *state = select(a >> 63 == 0, NEXT_STATES[usize::from(transition)], old_state);
        let shift = a.leading_zeros();
        self.a = a.wrapping_shl(shift);
        self.c = select(is_lower, self.c, self.c.wrapping_sub(qe)).wrapping_shl(shift);
        self.buffered_bit_count -= shift as i32;
        if self.buffered_bit_count < 0 {
            core::hint::cold_path();
            self.refill();
        }
        transition & 1 == 1
    }
}

/// Reads the bits of the passes that bypass the MQ coder (T.800 D.6).
pub struct RawDecoder<'a> {
    /// An unstuffed codeword segment.
    pub segment: &'a [u8],
    pub bit_position: u32,
}

impl SymbolDecoder for RawDecoder<'_> {
    const USES_SIGN_PREDICTION: bool = false;

    #[inline(always)]
    fn decode_symbol(&mut self, _: &mut ContextState) -> bool {
        let byte = self.segment.get(self.bit_position as usize / 8).copied().unwrap_or(0xFF);
        let is_set = byte << (self.bit_position % 8) >= 0x80;
        self.bit_position += 1;
        is_set
    }
}
