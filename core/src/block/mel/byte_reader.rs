//! A MEL decoder for bytes that need not be in memory, with 32-bit state that can be stored between quad rows.

use super::next_byte_bit_count;
use super::tables::{MEL_DECODE_TABLE, MelDecodeEntry};

/// Decodes the MEL symbols of the bytes that each call passes. All zeros is the initial state.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::block) struct MelByteReader {
    /// The high `pending_bit_count` bits are the next bits of the stream.
    pending: u32,
    /// The low `symbol_count` bits are symbols that have been decoded but not returned, lowest first.
    symbols: u32,
    symbol_count: u8,
    pending_bit_count: u8,
    previous_byte: u8,
    state: u8,
}

impl MelByteReader {
    /// Returns the next symbol. The bytes after the end of `bytes` read as 0xFF.
    #[inline(always)]
    pub fn read_symbol(&mut self, bytes: &mut impl Iterator<Item = u8>) -> bool {
        while self.symbol_count == 0 {
            self.decode_codewords(bytes);
        }
        let symbol = self.symbols & 1 == 1;
        self.symbols >>= 1;
        self.symbol_count -= 1;
        symbol
    }

    /// Consumes the next two symbols if they have been decoded and are both 0. Returns whether it did.
    #[inline(always)]
    pub fn skip_zero_pair(&mut self) -> bool {
        let is_zero_pair = self.symbol_count >= 2 && self.symbols & 3 == 0;
        if is_zero_pair {
            self.symbols >>= 2;
            self.symbol_count -= 2;
        }
        is_zero_pair
    }

    #[inline(never)]
    fn decode_codewords(&mut self, bytes: &mut impl Iterator<Item = u8>) {
        const LOOKUP_BITS: u32 = MelDecodeEntry::LOOKUP_BITS;
        while u32::from(self.pending_bit_count) < LOOKUP_BITS {
            let byte = bytes.next().unwrap_or(0xFF);
            let data_bit_count = next_byte_bit_count(self.previous_byte);
            self.pending |= u32::from(byte) << (u32::BITS - data_bit_count) >> self.pending_bit_count;
            self.previous_byte = byte;
            self.pending_bit_count += data_bit_count as u8;
        }
        let next_bits = self.pending >> (u32::BITS - LOOKUP_BITS);
        let entry = MEL_DECODE_TABLE[(u32::from(self.state) << LOOKUP_BITS | next_bits) as usize];
        self.symbols = entry.symbols;
        self.symbol_count = entry.symbol_count;
        self.pending <<= entry.bit_count;
        self.pending_bit_count -= entry.bit_count;
        self.state = entry.next_state;
    }
}
