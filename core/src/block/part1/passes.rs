//! The three coding passes of a bit-plane (T.800 D.3), in scalar code, one stripe at a time.
//!
//! A window is a `u64` with eight bytes of [`Columns`](super::state::Columns), so bit order is scan order, a shift by
//! 1 moves vertically, and a shift by 8 moves horizontally. Each pass computes the mask of a window's members, the
//! samples that it codes, with bit operations, and then visits only those samples.

use super::contexts::{
    FIRST_MAGREF_CONTEXT, RUN_LENGTH_CONTEXT, SIGN_CONTEXTS, SIGN_XOR_BIT, UNIFORM_CONTEXT, sign_context_index,
    zero_context_index,
};
use super::mq::{ContextStates, MqDecoder, SymbolDecoder};
use super::state::{
    FIRST_ROW_BIT, MAX_ARRAY_LEN, PlaneState, ROWS_MASK, StripeReader, find_magref_members, shift_right,
};
use crate::simd::{MAX_BYTE_LANES, SimdBackend, Vector};

/// The number of columns that a window codes. Its first and its last column are only neighbours.
const WINDOW_WIDTH: usize = 6;
/// Multiplying a byte by this copies it to all columns.
const ALL_COLUMNS: u64 = 0x0101_0101_0101_0101;
/// Row 0 of the columns that a window codes.
const TOP_ROW_MASK: u64 = 0x0001_0101_0101_0100 << FIRST_ROW_BIT;
/// The neighbours of a sample that are later in the scan, relative to the sample's bit: one below, three to the right.
const LATER_NEIGHBOURS_MASK: u64 = 0b11_1000_0010;
/// The index of column 0 in [`StripeBuffer`]. It leaves space for an empty column to the left, and keeps alignment.
const FIRST_COLUMN: usize = MAX_BYTE_LANES;

/// Adds to `window` the eight neighbours of each of its samples.
#[inline(always)]
const fn dilate_window(window: u64) -> u64 {
    let vertical = window | window << 1 | window >> 1;
    vertical | vertical << 8 | vertical >> 8
}

#[inline(always)]
fn load_word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[offset..offset + 8]))
}

#[inline(always)]
fn store_word(bytes: &mut [u8], offset: usize, word: u64) {
    bytes[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
}

/// The columns of the stripe that a pass is decoding, with empty columns on both sides, and its new flags.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct StripeBuffer {
    significant: [u8; FIRST_COLUMN + 1024 + MAX_BYTE_LANES],
    negative: [u8; FIRST_COLUMN + 1024 + MAX_BYTE_LANES],
    pub new_flags: [u8; MAX_ARRAY_LEN],
    /// The result of [`Self::mark_neighbours`], in the low nibble for each column of the block.
    pub has_neighbour: [u8; MAX_ARRAY_LEN],
}

/// The window that a pass is decoding.
#[derive(Clone, Copy, Default)]
struct Window {
    significant: u64,
    negative: u64,
}

impl Window {
    /// Returns the samples that the pass may code.
    #[inline(always)]
    const fn find_candidates(self) -> u64 {
        !(self.significant | self.negative) & (TOP_ROW_MASK * 15)
    }

    /// Decodes the sign of the sample at `bit_index`, and makes it significant.
    #[inline(always)]
    fn decode_sign<D: SymbolDecoder>(&mut self, bit_index: u32, symbols: &mut D, contexts: &mut ContextStates) {
        let context = SIGN_CONTEXTS[sign_context_index(self.significant, self.negative, bit_index)];
        let is_inverted = D::USES_SIGN_PREDICTION && context & SIGN_XOR_BIT != 0;
        let is_negative = symbols.decode_symbol(contexts.get_mut(context)) != is_inverted;
        self.significant |= 1 << bit_index;
        self.negative |= u64::from(is_negative) << bit_index;
    }
}

impl StripeBuffer {
    /// Fills the buffer with `width` columns from `reader`.
    #[inline(always)]
    pub fn load<S: SimdBackend>(&mut self, reader: &StripeReader<S>, width: usize) {
        let significant_chunks = self.significant[FIRST_COLUMN..].chunks_exact_mut(Vector::<S, 8>::LEN);
        let negative_chunks = self.negative[FIRST_COLUMN..].chunks_exact_mut(Vector::<S, 8>::LEN);
        for (flags, (significant, negative)) in reader.chunks().zip(significant_chunks.zip(negative_chunks)) {
            let columns = reader.convert_flags(flags);
            columns.significant.store(significant);
            columns.negative.store(negative);
        }
        self.significant[FIRST_COLUMN - 1] = 0;
        store_word(&mut self.significant, FIRST_COLUMN + width, 0);
        store_word(&mut self.negative, FIRST_COLUMN + width, ALL_COLUMNS * u64::from(ROWS_MASK));
    }

    /// Returns the window that codes the columns from `x`. `previous` is the decoded window to its left.
    #[inline(always)]
    fn load_window(&self, x: usize, previous: Window) -> Window {
        let extract_last_column = |window: u64| window >> (8 * WINDOW_WIDTH) & 0xFF;
        Window {
            significant: load_word(&self.significant, FIRST_COLUMN + x) << 8
                | extract_last_column(previous.significant),
            negative: load_word(&self.negative, FIRST_COLUMN + x) << 8 | extract_last_column(previous.negative),
        }
    }

    /// Stores the new flags of the columns from `x`.
    #[inline(always)]
    fn store_window(&mut self, x: usize, window: Window) {
        let significant = window.significant >> (8 + FIRST_ROW_BIT) & (ALL_COLUMNS * 0x0F);
        let negative = window.negative >> (4 + FIRST_ROW_BIT) & (ALL_COLUMNS * 0xF0);
        store_word(&mut self.new_flags, x, significant | negative);
    }

    /// Decodes the stripe's part of a significance propagation pass (T.800 D.3.1).
    #[inline(always)]
    pub fn decode_sigprop(
        &mut self,
        width: usize,
        zero_contexts: &[u8; 512],
        contexts: &mut ContextStates,
        symbols: &mut impl SymbolDecoder,
    ) {
        let mut window = Window::default();
        for x in (0..width).step_by(WINDOW_WIDTH) {
            window = self.load_window(x, window);
            let candidates = window.find_candidates();
            let mut members = dilate_window(window.significant) & candidates;
            let mut coded = members;
            while members != 0 {
                let bit_index = members.trailing_zeros();
                members &= members - 1;
                let context = zero_contexts[zero_context_index(window.significant, bit_index)];
                if symbols.decode_symbol(contexts.get_mut(context)) {
                    members |= LATER_NEIGHBOURS_MASK << bit_index & candidates;
                    coded |= members;
                    window.decode_sign(bit_index, symbols, contexts);
                }
            }
            self.store_window(x, Window { negative: window.negative | coded & !window.significant, ..window });
        }
    }

    /// Decodes the stripe's part of a cleanup pass (T.800 D.3.4).
    #[inline(always)]
    pub fn decode_cleanup(
        &mut self,
        width: usize,
        zero_contexts: &[u8; 512],
        contexts: &mut ContextStates,
        mq: &mut MqDecoder,
    ) {
        let mut window = Window::default();
        for x in (0..width).step_by(WINDOW_WIDTH) {
            window = self.load_window(x, window);
            let mut members = window.find_candidates();
            let isolated = members & !dilate_window(window.significant);
            // Run-length mode applies to a column of four insignificant samples without a significant neighbour.
            let mut run_mode_columns = isolated & isolated >> 1 & isolated >> 2 & isolated >> 3 & TOP_ROW_MASK;
            if run_mode_columns == TOP_ROW_MASK
                && mq.skip_zeros(*contexts.get_mut(RUN_LENGTH_CONTEXT), WINDOW_WIDTH as u32)
            {
                members = 0;
            }
            while members != 0 {
                let mut bit_index = members.trailing_zeros();
                if run_mode_columns >> bit_index & 1 == 0 {
                    members &= members - 1;
                    let context = zero_contexts[zero_context_index(window.significant, bit_index)];
                    if !mq.decode_symbol(contexts.get_mut(context)) {
                        continue;
                    }
                } else if mq.decode_symbol(contexts.get_mut(RUN_LENGTH_CONTEXT)) {
                    // Two decisions give the row of the column's first significant sample.
                    bit_index += 2 * u32::from(mq.decode_symbol(contexts.get_mut(UNIFORM_CONTEXT)))
                        + u32::from(mq.decode_symbol(contexts.get_mut(UNIFORM_CONTEXT)));
                    members &= !1 << bit_index;
                } else {
                    // All four samples of the column stay insignificant.
                    members &= !15 << bit_index;
                    continue;
                }
                // The new significant sample ends run-length mode for this column and the next.
                run_mode_columns &= !0x1FF << bit_index;
                window.decode_sign(bit_index, mq, contexts);
            }
            self.store_window(x, window);
        }
    }

    /// Finds the samples of `stripe`, which must be in the buffer, that have a significant neighbour.
    #[inline(always)]
    pub fn mark_neighbours<S: SimdBackend>(&mut self, backend: S, stripe: usize, width: usize) {
        for x in (0..width).step_by(Vector::<S, 8>::LEN) {
            let columns = &self.significant[FIRST_COLUMN - 1 + x..][..Vector::<S, 8>::LEN + 2];
            let sides = Vector::<S, 8>::load(backend, columns) | Vector::load(backend, &columns[2..]);
            let nearby = sides | Vector::load(backend, &columns[1..]);
            let has_neighbour = sides | (nearby + nearby) | shift_right(nearby, 1);
            shift_right(has_neighbour, FIRST_ROW_BIT).store(&mut self.has_neighbour[stripe * width + x..]);
        }
    }
}

/// Decodes a magnitude refinement pass (T.800 D.3.3) from `first_stripe` on, eight columns at a time.
#[inline(always)]
pub fn decode_magref(
    state: &mut PlaneState,
    first_stripe: usize,
    contexts: &mut ContextStates,
    symbols: &mut impl SymbolDecoder,
) {
    let offset = first_stripe * state.shape.width();
    let words = state.magref_codes[offset..].as_chunks().0.iter();
    for (&codes, magnitudes) in words.zip(state.magnitudes[offset..].as_chunks_mut().0) {
        let codes = u64::from_le_bytes(codes);
        let mut members = find_magref_members(codes);
        if members == 0 {
            continue;
        }
        let mut bits = 0;
        while members != 0 {
            let bit_index = members.trailing_zeros();
            let context = FIRST_MAGREF_CONTEXT + (codes >> bit_index & 0x11) as u8;
            bits |= u64::from(symbols.decode_symbol(contexts.get_mut(context))) << bit_index;
            members &= members - 1;
        }
        *magnitudes = (u64::from_le_bytes(*magnitudes) | bits << state.magnitude_shift).to_le_bytes();
    }
}
