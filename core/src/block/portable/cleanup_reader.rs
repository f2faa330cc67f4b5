//! Reads the three streams of a cleanup segment through small windows, so that the segment need not be in memory.

use crate::block::Error;
use crate::block::bits::{BACKWARD, BitReader, BitReaderState, FORWARD, MAX_READ_BITS};
use crate::block::mel::MelByteReader;
use crate::block::segment::{SCUP_NIBBLE, read_suffix_len};
use num_traits::PrimInt;

/// Copies the bytes of a cleanup segment from the given offset into the buffer.
pub(crate) type ReadSegmentFn<'a> = dyn Fn(usize, &mut [u8]) + 'a;

/// The unread bytes of one stream, as offsets in the segment.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct StreamRange {
    start: u16,
    end: u16,
    /// The initial value of `end`.
    stream_end: u16,
    /// The bits of the byte before `stream_end` that read as ones.
    last_byte_mask: u16,
}

impl StreamRange {
    const fn new(start: usize, end: usize, last_byte_mask: u16) -> Self {
        Self { start: start as u16, end: end as u16, stream_end: end as u16, last_byte_mask }
    }
}

/// An iterator over the bytes of one stream in stream order, which reads up to `N` at a time.
struct StreamWindow<'a, const IS_FORWARD: bool, const N: usize> {
    /// The bytes from `index` on are the next ones.
    buffer: [u8; N],
    index: usize,
    unread: StreamRange,
    read: &'a ReadSegmentFn<'a>,
}

impl<'a, const IS_FORWARD: bool, const N: usize> StreamWindow<'a, IS_FORWARD, N> {
    #[inline(always)]
    fn new(unread: StreamRange, read: &'a ReadSegmentFn<'a>) -> Self {
        Self { buffer: [0; N], index: N, unread, read }
    }

    /// Refills the window, and consumes its first byte.
    #[cold]
    #[inline(never)]
    fn refill(&mut self) -> Option<u8> {
        let StreamRange { start, end, stream_end, last_byte_mask } = self.unread;
        let len = (end - start).min(N as u16);
        let offset = if IS_FORWARD { start } else { end - len };
        let bytes = &mut self.buffer[N - usize::from(len)..];
        if bytes.is_empty() {
            return None;
        }
        (self.read)(offset.into(), bytes);
        if offset + len == stream_end {
            bytes[bytes.len() - 1] |= last_byte_mask as u8;
        }
        if IS_FORWARD {
            self.unread.start += len;
        } else {
            self.unread.end -= len;
            bytes.reverse();
        }
        self.index = N - bytes.len() + 1;
        Some(bytes[0])
    }

    /// Returns the bytes that the iterator has not yielded.
    fn remaining_range(&self) -> StreamRange {
        let buffered_len = (N - self.index) as u16;
        match IS_FORWARD {
            true => StreamRange { start: self.unread.start - buffered_len, ..self.unread },
            false => StreamRange { end: self.unread.end + buffered_len, ..self.unread },
        }
    }
}

impl<const IS_FORWARD: bool, const N: usize> Iterator for StreamWindow<'_, IS_FORWARD, N> {
    type Item = u8;

    #[inline(always)]
    fn next(&mut self) -> Option<u8> {
        let Some(&byte) = self.buffer.get(self.index) else { return self.refill() };
        self.index += 1;
        Some(byte)
    }
}

/// Reads the bits of MagSgn or VLC. It takes several bytes at a time, and leaves stuffing to a [`BitReader`].
pub(super) struct StreamReader<'r, 'a, const IS_FORWARD: bool, const N: usize> {
    window: &'r mut StreamWindow<'a, IS_FORWARD, N>,
    state: BitReaderState,
}

impl<const IS_FORWARD: bool, const N: usize> StreamReader<'_, '_, IS_FORWARD, N> {
    /// Makes at least `count` bits pending, which must be at most [`MAX_READ_BITS`].
    #[inline(always)]
    fn refill(&mut self, count: u32) {
        let window = &mut *self.window;
        let word = window.buffer.get(window.index..).and_then(<[u8]>::first_chunk);
        match word.and_then(|&word| self.state.append_word(IS_FORWARD, u32::from_le_bytes(word))) {
            Some(len) => window.index += len,
            None => self.state = Self::refill_bytewise(window, self.state, count),
        }
    }

    /// The state is passed by value, so that the caller can keep it in registers.
    #[cold]
    #[inline(never)]
    fn refill_bytewise(window: &mut StreamWindow<IS_FORWARD, N>, state: BitReaderState, count: u32) -> BitReaderState {
        let mut reader = BitReader::<_, IS_FORWARD>::resume(window, state);
        reader.peek_bits(count);
        reader.state
    }

    /// Returns a word whose low `count` bits are the next ones. `count` must be at most [`MAX_READ_BITS`].
    #[inline(always)]
    pub fn peek_bits(&mut self, count: u32) -> u32 {
        if !self.state.has_bits(count) {
            self.refill(count);
        }
        self.state.pending()
    }

    /// Consumes `count` of the bits that [`Self::peek_bits`] has returned.
    #[inline(always)]
    pub fn skip_bits(&mut self, count: u32) {
        self.state.take_bits(count);
    }

    /// Reads `count` bits, which must fit in `M` and be at most twice [`MAX_READ_BITS`].
    #[inline(always)]
    pub fn read_bits<M: PrimInt + From<u32>>(&mut self, count: u32) -> M {
        if !self.state.has_bits(count) {
            self.refill(MAX_READ_BITS);
            if !self.state.has_bits(count) {
                let low_bits: M = self.state.take_bits(MAX_READ_BITS).into();
                self.state = Self::refill_bytewise(self.window, self.state, count - MAX_READ_BITS);
                let high_bits: M = self.state.take_bits(count - MAX_READ_BITS).into();
                return low_bits | high_bits << MAX_READ_BITS as usize;
            }
        }
        self.state.take_bits(count).into()
    }
}

/// The position of a cleanup pass between two quad rows. It is plain data, so that a workspace can hold it.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct CleanupCursor {
    magsgn: BitReaderState,
    vlc: BitReaderState,
    mel: MelByteReader,
    magsgn_range: StreamRange,
    vlc_range: StreamRange,
    mel_range: StreamRange,
}

impl CleanupCursor {
    /// Returns the start of a cleanup segment of `lcup` bytes, whose refinement segment has `lref` bytes.
    pub fn new([lcup, lref]: [usize; 2], read: &ReadSegmentFn) -> Result<Self, Error> {
        let pcup = lcup - read_suffix_len([lcup, lref], read)?;
        // The last byte has only bits of Scup. Those in the byte before it read as ones, which affects the stuffing.
        let suffix_range = StreamRange::new(pcup, lcup - 1, SCUP_NIBBLE.bits as u16);
        let mut vlc_bytes = StreamWindow::<BACKWARD, 1>::new(suffix_range, read);
        let mut vlc = BitReader::<_, BACKWARD>::new(&mut vlc_bytes);
        vlc.read_bits(SCUP_NIBBLE.len);
        Ok(Self {
            magsgn: BitReaderState::new(FORWARD),
            vlc: vlc.state,
            mel: MelByteReader::default(),
            // The encoder omits a final 0xFF from MagSgn, which replaces the byte after it.
            magsgn_range: StreamRange::new(0, pcup + 1, 0xFF),
            vlc_range: vlc_bytes.remaining_range(),
            mel_range: suffix_range,
        })
    }

    /// Calls `decode` with readers that start at the cursor, and advances the cursor by what it reads.
    #[inline(always)]
    pub(super) fn read_with(
        &mut self,
        read: &ReadSegmentFn,
        decode: impl FnOnce(&mut CleanupReader) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut magsgn_bytes = StreamWindow::new(self.magsgn_range, read);
        let mut vlc_bytes = StreamWindow::new(self.vlc_range, read);
        let mut mel_bytes = StreamWindow::new(self.mel_range, read);
        let mut reader = CleanupReader {
            magsgn: StreamReader { window: &mut magsgn_bytes, state: self.magsgn },
            vlc: StreamReader { window: &mut vlc_bytes, state: self.vlc },
            mel: &mut self.mel,
            mel_bytes: &mut mel_bytes,
        };
        decode(&mut reader)?;
        if reader.vlc.state.has_overrun() || reader.magsgn.state.has_overrun() {
            return Err(Error::Exhausted);
        }
        self.magsgn = reader.magsgn.state;
        self.vlc = reader.vlc.state;
        self.magsgn_range = magsgn_bytes.remaining_range();
        self.vlc_range = vlc_bytes.remaining_range();
        self.mel_range = mel_bytes.remaining_range();
        Ok(())
    }
}

/// The readers of a cleanup pass. The window lengths follow the streams' usual shares of a segment.
pub(super) struct CleanupReader<'r, 'a> {
    pub magsgn: StreamReader<'r, 'a, FORWARD, 64>,
    pub vlc: StreamReader<'r, 'a, BACKWARD, 24>,
    pub mel: &'r mut MelByteReader,
    mel_bytes: &'r mut StreamWindow<'a, FORWARD, 8>,
}

impl CleanupReader<'_, '_> {
    #[inline(always)]
    pub fn read_mel_symbol(&mut self) -> bool {
        self.mel.read_symbol(self.mel_bytes)
    }
}
