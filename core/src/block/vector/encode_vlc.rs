//! The MEL and VLC streams of the vector encoder (T.814 7.3.3 to 7.3.6).

use super::PrefixTables;
use super::classify::QuadFields;
use super::packing::{BitPacker, LaneBitStrings, PackedBits, read_bits_at};
use super::quad_values::QuadLayout;
use crate::block::MAX_QUADS;
use crate::block::mel::MelWriter;
use crate::block::segment::SCUP_NIBBLE;
use crate::block::tables::{QUAD_STATE_COUNT, VLC_ENCODE_TABLES};
use crate::simd::{SimdBackend, Vector};

type U16Vector<S> = Vector<S, 16>;

/// The first-row rules of `encode_u_pair` for one vector of quads, as masks.
struct FirstRowModes<S: SimdBackend> {
    is_first_row: U16Vector<S>,
    /// These two compare the u_q of both quads of a pair.
    are_both_nonzero: U16Vector<S>,
    are_both_above_2: U16Vector<S>,
    /// The quad is the second of its pair, and has the 1-bit code.
    is_single_bit: U16Vector<S>,
}

impl<S: SimdBackend> FirstRowModes<S> {
    /// `first` must be in the first row.
    #[inline(always)]
    fn new(u: U16Vector<S>, first: usize, layout: QuadLayout) -> Self {
        let lane_indexes = U16Vector::lane_indexes(u.backend());
        let is_first_row = lane_indexes.lt((layout.pitch - first) as u32);
        let other_u: U16Vector<S> = u.cast::<32>().high_half().join_halves(u.cast()).cast();
        let are_both_nonzero = is_first_row & u.min(other_u).gt(0);
        let are_both_above_2 = is_first_row & u.min(other_u).gt(2);
        let is_single_bit = are_both_nonzero & !are_both_above_2 & other_u.gt(2) & lane_indexes.has_bit(0);
        Self { is_first_row, are_both_nonzero, are_both_above_2, is_single_bit }
    }
}

/// Writes one bit for each MEL symbol. A quad has the symbol `rho != 0` if its c_q is 0.
#[inline(always)]
pub(super) fn pack_mel_symbols<S: SimdBackend>(
    backend: S,
    quads: &QuadFields,
    layout: QuadLayout,
    mel_symbols: &mut BitPacker,
) {
    let mut first = 0;
    while first < layout.len {
        let has_symbol;
        let symbols;
        if first < layout.pitch {
            // A quad's symbol is in its low byte. The last byte of a pair is for the symbol of its U-VLC codes.
            let modes = FirstRowModes::new(Vector::load_bytes(backend, &quads.u[first..]), first, layout);
            let last_byte = Vector::<S, 32>::splat(backend, 0xFF00_0000).cast();
            let context = U16Vector::load_bytes(backend, &quads.contexts[first..]);
            let state = U16Vector::load_bytes(backend, &quads.states[first..]);
            has_symbol = ((context.eq(0) & 0xFF) | (modes.are_both_nonzero & last_byte)).cast();
            symbols = ((state.gt(0) & 0xFF) | (modes.are_both_above_2 & last_byte)).cast();
            first += U16Vector::<S>::LEN;
        } else {
            has_symbol = Vector::<S, 8>::load(backend, &quads.contexts[first..]).eq(0);
            symbols = Vector::<S, 8>::load(backend, &quads.states[first..]).gt(0);
            first += Vector::<S, 8>::LEN;
        }
        for shift in (0..Vector::<S, 8>::LEN).step_by(32) {
            let mask = has_symbol.bitmask() >> shift & 0xFFFF_FFFF;
            mel_symbols.write_bits(backend.extract_bits(symbols.bitmask() >> shift, mask), mask.count_ones());
        }
    }
}

/// Writes the unstuffed VLC stream to `vlc`, and fills `quads.known_top_bits`.
#[inline(always)]
pub(super) fn pack_vlc<S: SimdBackend>(backend: S, quads: &mut QuadFields, layout: QuadLayout, vlc: &mut BitPacker) {
    vlc.write_bits(SCUP_NIBBLE.bits.into(), SCUP_NIBBLE.len);
    for first in (0..layout.len).step_by(U16Vector::<S>::LEN) {
        let first = first % MAX_QUADS;
        let context = U16Vector::load_bytes(backend, &quads.contexts[first..]);
        let table_index = context * QUAD_STATE_COUNT as u32 + U16Vector::load_bytes(backend, &quads.states[first..]);
        if table_index.is_zero() {
            continue;
        }
        let u = U16Vector::load_bytes(backend, &quads.u[first..]);
        let mut entry = S::gather_16(&VLC_ENCODE_TABLES[1], table_index);
        let u_codes = if first < layout.pitch {
            let modes = FirstRowModes::new(u, first, layout);
            entry = modes.is_first_row.select(S::gather_16(&VLC_ENCODE_TABLES[0], table_index), entry);
            encode_first_row_u(u, &modes)
        } else {
            encode_u(u)
        };
        (entry & 15).store_bytes(&mut quads.known_top_bits[first..]);
        // A pair has both codewords, then both prefixes, then both suffixes: at most 30 bits.
        let codewords = LaneBitStrings { bits: entry >> 8, len: (entry >> 4) & 7 }.concat_adjacent::<32>();
        let pair_bits = codewords.concat(u_codes.prefix.concat_adjacent()).concat(u_codes.suffix.concat_adjacent());
        vlc.write_two_vectors(pair_bits.widen());
    }
}

/// The U-VLC code of each quad.
struct UVlcCodes<S: SimdBackend> {
    prefix: LaneBitStrings<S, 16>,
    suffix: LaneBitStrings<S, 16>,
}

#[inline(always)]
fn encode_u<S: SimdBackend>(u: U16Vector<S>) -> UVlcCodes<S> {
    const PREFIX: PrefixTables = PrefixTables::ENCODE;
    let index = u.min(15);
    UVlcCodes {
        prefix: LaneBitStrings { bits: index.look_up(PREFIX.bits), len: index.look_up(PREFIX.len) },
        suffix: LaneBitStrings { bits: u - index.look_up(PREFIX.base), len: index.look_up(PREFIX.suffix_len) },
    }
}

#[inline(always)]
fn encode_first_row_u<S: SimdBackend>(u: U16Vector<S>, modes: &FirstRowModes<S>) -> UVlcCodes<S> {
    let UVlcCodes { prefix, suffix } = encode_u(u - (modes.are_both_above_2 & 2));
    let bits = modes.is_single_bit.select(u - 1, prefix.bits);
    UVlcCodes { prefix: LaneBitStrings { bits, len: modes.is_single_bit.select(1, prefix.len) }, suffix }
}

/// Encodes all the MEL `symbols` of a block.
#[inline(always)]
pub(super) fn encode_mel(symbols: PackedBits, mel: &mut MelWriter) {
    let PackedBits { bytes, bit_count } = symbols;
    let words = (0..bit_count / 64).map(|word_index| read_bits_at(bytes, 64 * word_index));
    let mut one_count = 0;
    for word in words.clone() {
        one_count += word.count_ones() as usize;
    }
    // Encoding one run at a time is faster than the table only if the ones are sparse.
    if one_count > bit_count / 16 {
        mel.write_symbol_words(words);
    } else {
        for word in words {
            mel.write_symbols(word, 64);
        }
    }
    let last_symbols = read_bits_at(bytes, bit_count & !63) & ((1 << (bit_count % 64)) - 1);
    mel.write_symbols(last_symbols, bit_count as u32 % 64);
}
