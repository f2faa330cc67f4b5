//! The bit stream of a packet header (T.800 B.10.1).
//!
//! Bits fill each byte from the most significant. The byte after 0xFF starts with a stuffed 0, which avoids markers.

use crate::{DecodeError, Output, OutputFull};

/// The number of bytes that are passed to the output, or requested from the source, in one call.
const BUFFER_LEN: usize = 64;

/// Writes the bits of one packet header. An output error is deferred to [`Self::finish`].
pub(super) struct HeaderBitWriter<'a> {
    output: &'a mut dyn Output,
    buffer: heapless::Vec<u8, BUFFER_LEN>,
    result: Result<(), OutputFull>,
    /// The low `pending_bit_count` bits are not yet in `buffer`. They include a leading stuffed bit, if any.
    pending_bits: u64,
    pending_bit_count: u32,
}

impl<'a> HeaderBitWriter<'a> {
    #[inline]
    pub fn new(output: &'a mut dyn Output) -> Self {
        Self { output, buffer: heapless::Vec::new(), result: Ok(()), pending_bits: 0, pending_bit_count: 0 }
    }

    /// Appends `value`, which must fit in `bit_count` bits. `bit_count` is at most 32.
    #[inline(always)]
    pub fn write_bits(&mut self, value: u32, bit_count: u32) {
        self.pending_bits = self.pending_bits << bit_count | u64::from(value);
        self.pending_bit_count += bit_count;
        if self.pending_bit_count >= u32::BITS {
            self.emit_word();
        }
    }

    /// Moves at least 32 bits from `pending_bits` to `buffer`: in one step, unless they need stuffing.
    #[inline(never)]
    fn emit_word(&mut self) {
        let remaining_bit_count = self.pending_bit_count - u32::BITS;
        let word = (self.pending_bits >> remaining_bit_count) as u32;
        // The top bit of a byte remains set if adding 1 to its other bits carries into it.
        let has_0xff = ((word & 0x7F7F_7F7F) + 0x0101_0101) & word & 0x8080_8080 != 0;
        if has_0xff || self.buffer.extend_from_slice(&word.to_be_bytes()).is_err() {
            return self.emit_bytes();
        }
        self.pending_bit_count = remaining_bit_count;
        self.pending_bits &= (1 << remaining_bit_count) - 1;
    }

    /// Moves all complete bytes from `pending_bits` to `buffer`.
    fn emit_bytes(&mut self) {
        while self.pending_bit_count >= 8 {
            self.pending_bit_count -= 8;
            let byte = (self.pending_bits >> self.pending_bit_count) as u8;
            self.pending_bits &= (1 << self.pending_bit_count) - 1;
            // The bit above the pending bits has just been cleared, so counting it inserts the stuffed 0.
            self.pending_bit_count += u32::from(byte == 0xFF);
            if self.buffer.is_full() {
                self.flush();
            }
            _ = self.buffer.push(byte);
        }
    }

    fn flush(&mut self) {
        self.result = self.result.and_then(|()| self.output.write(&self.buffer));
        self.buffer.clear();
    }

    /// Pads the last byte with zeros, and writes all remaining bytes.
    pub fn finish(&mut self) -> Result<(), OutputFull> {
        self.emit_bytes();
        let padding_bit_count = (8 - self.pending_bit_count) % 8;
        self.pending_bits <<= padding_bit_count;
        self.pending_bit_count += padding_bit_count;
        self.emit_bytes();
        self.flush();
        self.result
    }
}

/// Copies bytes into the buffer, starting at the given offset from the start of a header. Returns their count.
pub(crate) type ReadAtFn<'a> = dyn Fn(u64, &mut [u8]) -> Result<usize, DecodeError> + 'a;

/// The value of [`HeaderBitReader::pending_bits`] that has only the sentinel.
const NO_PENDING_BITS: u64 = 1 << (u64::BITS - 1);

/// Reads the bits of one packet header.
///
/// Beyond the end of the data it returns zeros, which end every loop of the parser. [`Self::finish`] reports that.
pub(crate) struct HeaderBitReader<'a> {
    read_at: &'a ReadAtFn<'a>,
    /// Holds `window_len` bytes, starting `window_offset` bytes into the header. `read_index` of them are consumed. The
    /// padding allows a word to be loaded at any index.
    window: [u8; BUFFER_LEN + size_of::<u64>()],
    window_offset: u64,
    window_len: usize,
    read_index: usize,
    read_error: Option<DecodeError>,
    has_overrun: bool,
    /// Whether the last consumed byte is 0xFF, so that the next starts with a stuffed bit.
    follows_0xff: bool,
    /// From the most significant: the unread bits, a sentinel 1, and zeros. A shift gives 0 if there are too few bits.
    pending_bits: u64,
}

impl<'a> HeaderBitReader<'a> {
    #[inline]
    pub fn new(read_at: &'a ReadAtFn<'a>) -> Self {
        Self {
            read_at,
            window: [0; _],
            window_offset: 0,
            window_len: 0,
            read_index: 0,
            read_error: None,
            has_overrun: false,
            follows_0xff: false,
            pending_bits: NO_PENDING_BITS,
        }
    }

    /// Returns the unconsumed bytes of the window, which are at least `min_len` unless the data ends.
    #[inline]
    fn peek_bytes(&mut self, min_len: usize) -> &[u8] {
        if self.window_len - self.read_index < min_len && !self.has_overrun {
            self.refill_window();
        }
        &self.window[self.read_index..self.window_len]
    }

    #[inline(never)]
    fn refill_window(&mut self) {
        self.window_offset += self.read_index as u64;
        self.read_index = 0;
        self.window_len = (self.read_at)(self.window_offset, &mut self.window[..BUFFER_LEN])
            .inspect_err(|&error| self.read_error = Some(error))
            .unwrap_or(0);
    }

    #[inline]
    fn read_byte(&mut self) -> u8 {
        let byte = self.peek_bytes(1).first().copied();
        self.read_index += usize::from(byte.is_some());
        self.has_overrun = byte.is_none();
        byte.unwrap_or(0)
    }

    /// If `marker` is next, consumes it and the `body_len` bytes after it. Call it before the header's bits, or after
    /// [`Self::skip_padding`].
    #[inline]
    pub fn skip_marker(&mut self, marker: u16, body_len: usize) {
        let marker_len = size_of_val(&marker);
        if self.peek_bytes(marker_len).first_chunk() == Some(&marker.to_be_bytes()) {
            self.skip_bytes(marker_len + body_len);
        }
    }

    #[inline(never)]
    fn skip_bytes(&mut self, len: usize) {
        (0..len).for_each(|_| _ = self.read_byte());
    }

    #[inline(always)]
    const fn pending_bit_count(&self) -> u32 {
        u64::BITS - 1 - self.pending_bits.trailing_zeros()
    }

    /// Adds bytes to `pending_bits` until it has at least `min_bit_count` bits, which is at most 32.
    ///
    /// It reads ahead only up to the next 0xFF and within the window, so [`Self::skip_padding`] can undo that.
    #[cold]
    #[inline(never)]
    fn refill_bits(&mut self, min_bit_count: u32) {
        let mut bit_count = self.pending_bit_count();
        let mut bits = self.pending_bits & (self.pending_bits - 1);
        if let Some(&bytes) = self.window[self.read_index..].first_chunk().filter(|_| !self.follows_0xff) {
            let word = u64::from_be_bytes(bytes);
            let top_bits_of_0xff =
                ((word & 0x7F7F_7F7F_7F7F_7F7F) + 0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080;
            let max_bit_count = top_bits_of_0xff.leading_zeros().min(u64::BITS - 2 - bit_count);
            let len = (max_bit_count as usize / 8).min(self.window_len - self.read_index);
            bits |= (word & !(u64::MAX >> (8 * len))) >> bit_count;
            bit_count += 8 * len as u32;
            self.read_index += len;
        }
        while bit_count < min_bit_count {
            let stuffed_bit_count = u32::from(self.follows_0xff);
            let byte = self.read_byte();
            self.follows_0xff = byte == 0xFF;
            bit_count += 8 - stuffed_bit_count;
            bits |= u64::from(byte & (0xFF >> stuffed_bit_count)) << (u64::BITS - bit_count);
        }
        self.pending_bits = bits | NO_PENDING_BITS >> bit_count;
    }

    /// Reads `bit_count` bits, which is at most 32.
    #[inline(always)]
    pub fn read_bits(&mut self, bit_count: u32) -> u32 {
        if self.pending_bits << bit_count == 0 {
            self.refill_bits(bit_count);
        }
        let bits = self.pending_bits;
        self.pending_bits = bits << bit_count;
        (bits >> u32::BITS << bit_count >> u32::BITS) as u32
    }

    /// Reads one bit.
    #[inline(always)]
    pub fn read_flag(&mut self) -> bool {
        self.read_bits(1) == 1
    }

    /// Consumes up to `max_len` bits that equal `bit`, and returns their count. If that is less than `max_len`, also
    /// consumes the opposite bit after them.
    #[inline(always)]
    pub fn read_run(&mut self, bit: bool, max_len: u32) -> u32 {
        // The last bit only spares the check for 0.
        let len = (if bit { !self.pending_bits } else { self.pending_bits } | 1).leading_zeros();
        let remaining_bits = self.pending_bits << 1 << len;
        if remaining_bits == 0 || len >= max_len {
            return self.read_run_bitwise(bit, max_len);
        }
        self.pending_bits = remaining_bits;
        len
    }

    #[cold]
    #[inline(never)]
    fn read_run_bitwise(&mut self, bit: bool, max_len: u32) -> u32 {
        (0..max_len).find(|_| self.read_flag() != bit).unwrap_or(max_len)
    }

    /// Ends the header's bits: discards the rest of the current byte, and the stuffed byte after a final 0xFF.
    #[inline]
    pub fn skip_padding(&mut self) {
        self.read_index -= self.pending_bit_count() as usize / 8;
        self.pending_bits = NO_PENDING_BITS;
        if self.follows_0xff {
            self.skip_bytes(1);
        }
    }

    /// Returns the number of bytes consumed, or `None` if the header extends beyond the data.
    #[inline]
    pub fn finish(&self) -> Result<Option<u64>, DecodeError> {
        match self.read_error {
            Some(error) => Err(error),
            None => Ok((!self.has_overrun).then_some(self.window_offset + self.read_index as u64)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuffs_a_zero_bit_after_each_0xff() {
        let mut bytes = heapless::Vec::<u8, 8>::new();
        let mut writer = HeaderBitWriter::new(&mut bytes);
        writer.write_bits(0x7F_FFFF, 23);
        assert_eq!(writer.finish(), Ok(()));
        assert_eq!(bytes, [0xFF, 0x7F, 0xFF, 0x00]);

        let read_at = |offset, buffer: &mut [u8]| {
            let unread = &bytes[offset as usize..];
            buffer[..unread.len()].copy_from_slice(unread);
            Ok(unread.len())
        };
        let mut reader = HeaderBitReader::new(&read_at);
        assert_eq!(reader.read_bits(23), 0x7F_FFFF);
        reader.skip_padding();
        assert_eq!(reader.finish(), Ok(Some(4)));
        assert_eq!(reader.read_bits(8), 0);
        assert_eq!(reader.finish(), Ok(None), "a read beyond the data is an overrun");
    }

    #[test]
    fn reads_back_fields_and_finds_the_end_of_the_header() {
        // Many fields are all ones, so that 0xFF occurs at every position of a word and of the window.
        let make_field = |index: u32| {
            let hash = index.wrapping_mul(0x9E37_79B9);
            let bit_count = hash % 33;
            let value = if index.is_multiple_of(3) { u32::MAX } else { hash };
            (value.unbounded_shr(u32::BITS - bit_count), bit_count)
        };
        for field_count in 0..200 {
            let mut bytes = heapless::Vec::<u8, 1024>::new();
            let mut writer = HeaderBitWriter::new(&mut bytes);
            (0..field_count).map(make_field).for_each(|(value, bit_count)| writer.write_bits(value, bit_count));
            assert_eq!(writer.finish(), Ok(()));
            drop(writer);
            assert!(bytes.windows(2).all(|pair| pair[0] != 0xFF || pair[1] < 0x80), "{field_count} fields");
            let header_len = bytes.len() as u64;
            bytes.extend([0x55; 16]);

            let read_at = |offset, buffer: &mut [u8]| {
                let unread = &bytes[offset as usize..];
                let len = unread.len().min(buffer.len());
                buffer[..len].copy_from_slice(&unread[..len]);
                Ok(len)
            };
            let mut reader = HeaderBitReader::new(&read_at);
            for (value, bit_count) in (0..field_count).map(make_field) {
                assert_eq!(reader.read_bits(bit_count), value, "{field_count} fields");
            }
            reader.skip_padding();
            assert_eq!(reader.finish(), Ok(Some(header_len)), "{field_count} fields");
        }
    }
}
