//! The MEL encoder.

use super::tables::MelEncodeEntry;
use super::{encode_run, next_byte_bit_count, next_state, run_exponent};

/// Encodes MEL symbols into `region`, which must be long enough.
#[derive(Debug)]
pub(in crate::block) struct MelWriter<'a> {
    region: &'a mut [u8],
    len: usize,
    /// The low `pending_bit_count` bits have not been written to `region` yet.
    pending: usize,
    pending_bit_count: u32,
    /// The number of data bits in the next byte: 7 or 8.
    byte_bit_count: u32,
    /// The number of zero symbols since the last codeword.
    zero_run_len: u32,
    state: u32,
}

impl<'a> MelWriter<'a> {
    #[inline(always)]
    pub fn new(region: &'a mut [u8]) -> Self {
        Self { region, len: 0, pending: 0, pending_bit_count: 0, byte_bit_count: 8, zero_run_len: 0, state: 0 }
    }

    /// Returns a writer with the same state that continues in `region`.
    #[inline(always)]
    pub fn with_region<'b>(&self, region: &'b mut [u8]) -> MelWriter<'b> {
        let Self { len, pending, pending_bit_count, byte_bit_count, zero_run_len, state, .. } = *self;
        MelWriter { region, len, pending, pending_bit_count, byte_bit_count, zero_run_len, state }
    }

    /// Encodes the low `count` bits of `symbols`, lowest first, one run at a time. The higher bits must be 0.
    #[inline(always)]
    pub fn write_symbols(&mut self, mut symbols: u64, mut count: u32) {
        loop {
            let exponent = run_exponent(self.state);
            let zero_count = symbols.trailing_zeros();
            let zeros_to_complete_run = (1 << exponent) - self.zero_run_len;
            let is_complete_run = zero_count >= zeros_to_complete_run;
            let consumed_count = zeros_to_complete_run.min(zero_count + 1);
            if consumed_count > count {
                self.zero_run_len += count;
                return;
            }
            self.end_run(is_complete_run, self.zero_run_len + zero_count, exponent);
            symbols >>= consumed_count;
            count -= consumed_count;
        }
    }

    /// Encodes the first symbols of a block, 64 from each of `words`, with one table lookup for every four symbols.
    #[inline(always)]
    pub fn write_symbol_words(&mut self, words: impl Iterator<Item = u64>) {
        /// More than the longest MEL stream. It is a power of two so that a mask replaces the bounds check.
        const CAPACITY: usize = 512;
        // A branch on byte boundaries would be unpredictable, so the codewords are first concatenated without stuffing.
        let mut unstuffed = [0; CAPACITY + 8];
        let mut len = 0;
        let mut pending = 0u64;
        let mut pending_bit_count = 0;
        let mut append_bits = |bits: u64, count: u32| {
            pending = pending << count | bits;
            pending_bit_count += count;
            unstuffed[len % CAPACITY..][..8].copy_from_slice(&pending.rotate_right(pending_bit_count).to_be_bytes());
            len += pending_bit_count as usize / 8;
            pending_bit_count %= 8;
        };
        let mut entry = MelEncodeEntry::from_state(self.state, self.zero_run_len);
        for word in words {
            for byte in word.to_le_bytes() {
                let first = entry.look_up_next(byte & 15);
                entry = first.look_up_next(byte >> 4);
                append_bits(first.bits() << entry.len() | entry.bits(), first.len() + entry.len());
            }
        }
        for bytes in unstuffed[..len].chunks(size_of::<usize>() / 2) {
            self.flush();
            bytes.iter().for_each(|&byte| {
                self.pending = self.pending << 8 | usize::from(byte);
                self.pending_bit_count += 8;
            });
        }
        self.write_bits(pending as u32 & ((1 << pending_bit_count) - 1), pending_bit_count);
        let next = entry.next_run_state();
        self.state = next.state;
        self.zero_run_len = next.zero_run_len;
    }

    /// Encodes `zero_count` zeros and a one.
    #[inline(always)]
    pub fn write_run(&mut self, zero_count: u32) {
        // In dense blocks nearly all symbols are ones. In state 0, a one is the codeword `0` and the state stays 0.
        if zero_count | self.state == 0 {
            return self.write_bits(0, 1);
        }
        self.write_zeros(zero_count);
        self.end_run(false, self.zero_run_len, run_exponent(self.state));
    }

    /// Encodes `zero_count` zeros.
    #[inline(always)]
    pub fn write_zeros(&mut self, zero_count: u32) {
        let mut remaining_count = self.zero_run_len + zero_count;
        while let Some(count) = remaining_count.checked_sub(1 << run_exponent(self.state)) {
            remaining_count = count;
            self.end_run(true, 0, 0);
        }
        self.zero_run_len = remaining_count;
    }

    #[inline(always)]
    fn end_run(&mut self, is_complete_run: bool, zero_count: u32, exponent: u32) {
        let codeword = encode_run(is_complete_run, zero_count, exponent);
        self.write_bits(codeword.bits, codeword.len);
        self.zero_run_len = 0;
        self.state = next_state(self.state, is_complete_run);
    }

    /// Appends `count` bits, at most 7.
    #[inline(always)]
    fn write_bits(&mut self, bits: u32, count: u32) {
        self.pending = self.pending << (count % 8) | bits as usize;
        self.pending_bit_count += count;
        if self.pending_bit_count > usize::BITS - 8 {
            self.flush();
        }
    }

    /// Moves all complete bytes from `pending` to `region`, with stuffing.
    #[inline(always)]
    fn flush(&mut self) {
        while self.pending_bit_count >= self.byte_bit_count {
            self.pending_bit_count -= self.byte_bit_count;
            let byte = (self.pending >> self.pending_bit_count) as u8 & (0xFF >> (8 - self.byte_bit_count));
            self.region[self.len] = byte;
            self.len += 1;
            self.byte_bit_count = next_byte_bit_count(byte);
        }
    }

    /// Completes the last run. Returns the incomplete byte, and the mask of its used bits, including a stuffing bit.
    #[inline(always)]
    pub fn terminate_run(&mut self) -> (u8, u8) {
        if self.zero_run_len > 0 {
            self.write_bits(1, 1);
        }
        self.flush();
        let free_bit_count = self.byte_bit_count - self.pending_bit_count;
        let byte = (self.pending << free_bit_count) as u8 & (0xFF >> (8 - self.byte_bit_count));
        let used_mask = (0xFF_u32 << free_bit_count) as u8;
        (byte, used_mask)
    }

    /// Appends `last_byte`, if any, and returns the length of the stream in bytes.
    #[inline(always)]
    pub fn finish(self, last_byte: Option<u8>) -> usize {
        self.region[self.len] = last_byte.unwrap_or(0);
        self.len + usize::from(last_byte.is_some())
    }
}
