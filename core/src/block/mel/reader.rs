//! The MEL decoder.

use super::next_byte_bit_count;
use super::tables::{MEL_DECODE_TABLE, MelDecodeEntry};

/// Decodes the MEL symbols of a cleanup segment.
#[derive(Clone, Copy, Debug, Default)]
pub struct MelReader<'a> {
    /// The unread part of the segment's suffix, without the segment's last byte.
    bytes: &'a [u8],
    previous_byte: u8,
    /// The high `pending_bit_count` bits are the next bits of the stream.
    pending: u64,
    pending_bit_count: u32,
    state: u32,
    /// The low `symbol_count` bits are symbols that have been decoded but not returned, lowest first.
    symbols: u64,
    symbol_count: u32,
}

impl<'a> MelReader<'a> {
    /// Creates a reader for `bytes`, which are bytes `Pcup..Lcup - 1` of a cleanup segment.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// Returns the next `count` symbols, lowest first. `count` must be at most 32.
    #[inline(always)]
    pub fn read_symbols(&mut self, count: u32) -> u32 {
        while self.symbol_count < count {
            while self.pending_bit_count < MelDecodeEntry::LOOKUP_BITS {
                self.refill();
            }
            let next_bits = (self.pending >> (64 - MelDecodeEntry::LOOKUP_BITS)) as u32;
            let entry = MEL_DECODE_TABLE[(self.state << MelDecodeEntry::LOOKUP_BITS | next_bits) as usize];
            self.symbols |= u64::from(entry.symbols) << self.symbol_count;
            self.symbol_count += u32::from(entry.symbol_count);
            self.pending <<= entry.bit_count;
            self.pending_bit_count -= u32::from(entry.bit_count);
            self.state = entry.next_state.into();
        }
        let symbols = (self.symbols & ((1 << count) - 1)) as u32;
        self.symbols >>= count;
        self.symbol_count -= count;
        symbols
    }

    #[inline(always)]
    fn refill(&mut self) {
        // Read four bytes at once if none of them is stuffed or contains bits of Scup.
        if let &[byte_0, byte_1, byte_2, byte_3, _, ..] = self.bytes
            && self.previous_byte.max(byte_0).max(byte_1).max(byte_2) != 0xFF
        {
            let word = u32::from_be_bytes([byte_0, byte_1, byte_2, byte_3]);
            self.pending |= u64::from(word) << 32 >> self.pending_bit_count;
            self.bytes = &self.bytes[4..];
            self.previous_byte = byte_3;
            self.pending_bit_count += 32;
            return;
        }
        // The twelve bits of Scup, and all that follows them, read as ones.
        let byte = match self.bytes.split_off_first() {
            Some(&byte) if self.bytes.is_empty() => byte | 0x0F,
            Some(&byte) => byte,
            None => 0xFF,
        };
        let data_bit_count = next_byte_bit_count(self.previous_byte);
        self.pending |= u64::from(byte) << (64 - data_bit_count) >> self.pending_bit_count;
        self.previous_byte = byte;
        self.pending_bit_count += data_bit_count;
    }
}
