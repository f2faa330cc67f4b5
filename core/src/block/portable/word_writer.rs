//! Writes MagSgn or VLC 32 bits at a time. Few words need stuffing, and only those go through [`BitWriter`].

use crate::block::bits::BitWriter;
use crate::block::quad::BitString;
use core::mem::take;

/// The state of a stream between two uses of a [`WordWriter`].
#[derive(Clone, Copy, Debug)]
pub(super) struct WordStream<const IS_FORWARD: bool> {
    /// The number of bytes written. A forward stream's last byte is never 0xFF, and a backward stream is never empty.
    pub len: usize,
    /// The bits after those bytes, fewer than 32, without stuffing.
    pub pending: BitString,
}

impl<const IS_FORWARD: bool> WordStream<IS_FORWARD> {
    /// Continues the stream in `region`, which must be long enough, with the calls that `write` makes.
    #[inline(always)]
    pub fn append(&mut self, region: &mut [u8], write: impl FnOnce(&mut WordWriter<IS_FORWARD>)) {
        let end = region.len() + usize::from(!IS_FORWARD);
        let free = if IS_FORWARD { &mut region[self.len..] } else { &mut region[..end - self.len] };
        let mut writer = WordWriter { free, bits: self.pending.bits, bit_count: self.pending.len % 32 };
        write(&mut writer);
        *self = Self { len: end - writer.free.len(), pending: BitString { bits: writer.bits, len: writer.bit_count } };
    }

    /// Returns a writer for `region` that has received all bits.
    #[inline(never)]
    pub fn into_bit_writer(self, region: &mut [u8]) -> BitWriter<'_, IS_FORWARD> {
        let mut writer = BitWriter::resume(region, 8 * self.len as u32);
        writer.write_bits(self.pending.bits, self.pending.len);
        writer
    }

    /// Appends `word` and then `next` with stuffing, to a stream without pending bits that has the bytes `free` of
    /// [`WordWriter`]. Returns the stream relative to `free`.
    #[cold]
    #[inline(never)]
    fn write_stuffed(free: &mut [u8], word: u32, next: BitString) -> Self {
        let stream = Self { len: usize::from(!IS_FORWARD), pending: BitString { bits: word, len: 32 } };
        let mut writer = stream.into_bit_writer(free);
        writer.write_bits(next.bits, next.len);
        let pending = BitString { bits: writer.pending as u32, len: writer.pending_bit_count };
        // A last byte of 0xFF returns to the pending bits, so that the word with the stuffed byte comes here too.
        if IS_FORWARD && writer.previous_byte == 0xFF {
            return Self { len: writer.len - 1, pending: BitString { bits: 0xFF, len: 8 }.concat(pending) };
        }
        Self { len: writer.len, pending }
    }
}

/// Appends codes to a [`WordStream`]. It is small enough to stay in registers.
pub(super) struct WordWriter<'a, const IS_FORWARD: bool> {
    /// The unused bytes of the region. For a backward stream they end with the last written byte.
    free: &'a mut [u8],
    /// The incomplete word.
    bits: u32,
    /// The number of bits in `bits`, which is less than 32.
    bit_count: u32,
}

impl<const IS_FORWARD: bool> WordWriter<'_, IS_FORWARD> {
    /// Appends `code`, which has at most 32 bits.
    #[inline(always)]
    pub fn write_code(&mut self, code: BitString) {
        let shift = self.bit_count;
        // SAFETY: every assignment to `bit_count` leaves it below 32. This removes the masks of the shift counts.
        unsafe { core::hint::assert_unchecked(shift < 32) };
        self.bits |= code.bits << shift;
        self.bit_count += code.len;
        if self.bit_count >= 32 {
            let word = self.bits;
            // Two shifts, because the total may be 32.
            self.bits = code.bits >> 1 >> (31 - shift);
            self.bit_count %= 32;
            self.write_word(word);
        }
    }

    #[inline(always)]
    fn write_word(&mut self, word: u32) {
        let free = take(&mut self.free);
        // A forward stream is stuffed after 0xFF, and a backward stream only at 0x7F or 0xFF. The subtraction leaves
        // the top bit of the lowest such byte set.
        let bytes = if IS_FORWARD { word } else { word | 0x8080_8080 };
        let may_need_stuffing = (!bytes).wrapping_sub(0x0101_0101) & bytes & 0x8080_8080 != 0;
        if may_need_stuffing || free.len() < 5 {
            let next = BitString { bits: self.bits, len: self.bit_count };
            let stream = WordStream::<IS_FORWARD>::write_stuffed(free, word, next);
            self.bits = stream.pending.bits;
            self.bit_count = stream.pending.len % 32;
            let len = stream.len - usize::from(!IS_FORWARD);
            self.free = if IS_FORWARD { &mut free[len..] } else { free.split_at_mut(free.len() - len).0 };
        } else if IS_FORWARD {
            free[..4].copy_from_slice(&word.to_le_bytes());
            self.free = &mut free[4..];
        } else {
            let len = free.len() - 4;
            free[len - 1..][..4].copy_from_slice(&word.to_be_bytes());
            self.free = &mut free[..len];
        }
    }
}
