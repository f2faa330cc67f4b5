//! A cursor over a byte range of an [`Input`]. It never leaves the range, and skips bytes without fetching them.

use super::fields::FieldReader;
use crate::{DecodeError, Input, Location, SyntaxElement, SyntaxError};

/// The number of bytes that a search through the input reads at a time.
pub(crate) const SEARCH_CHUNK_LEN: usize = 256;

/// The unread part of a file, or of a structure within it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InputRange<'a> {
    pub input: Input<'a>,
    /// The file offset of the first unread byte.
    pub offset: u64,
    pub len: u64,
    /// The structure that contains the range.
    pub location: Location,
    /// Whether reading beyond the range indicates a truncated file rather than an invalid length field.
    pub may_be_truncated: bool,
}

impl<'a> InputRange<'a> {
    pub const EMPTY: Self =
        Self { input: Input::Memory(&[]), offset: 0, len: 0, location: Location::FILE_START, may_be_truncated: false };

    pub fn from_input(input: Input<'a>) -> Self {
        Self { input, offset: 0, len: input.size(), location: Location::FILE_START, may_be_truncated: true }
    }

    /// Returns the same range, with errors attributed to an `element` that starts at its first byte.
    #[inline]
    pub const fn with_element(self, element: SyntaxElement) -> Self {
        Self { location: Location::new(element, self.offset), ..self }
    }

    /// Returns the same range of `input`.
    pub const fn with_input<'b>(&self, input: Input<'b>) -> InputRange<'b> {
        let Self { offset, len, location, may_be_truncated, .. } = *self;
        InputRange { input, offset, len, location, may_be_truncated }
    }

    /// Returns the file offset after the last byte.
    pub const fn end_offset(&self) -> u64 {
        self.offset + self.len
    }

    /// Returns the part from the file offset `start`, which is clamped to the range.
    #[inline]
    pub fn starting_at(&self, start: u64) -> Self {
        let offset = start.clamp(self.offset, self.end_offset());
        Self { offset, len: self.end_offset() - offset, ..*self }
    }

    /// Returns the part after the first `len` bytes, which may be empty.
    #[inline]
    pub fn skipping(&self, len: u64) -> Self {
        self.starting_at(self.offset + len)
    }

    /// Returns the part before the file offset `end`, which is clamped to the range.
    #[inline]
    pub fn ending_at(&self, end: u64) -> Self {
        Self { len: end.saturating_sub(self.offset).min(self.len), may_be_truncated: false, ..*self }
    }

    pub fn starts_with<const N: usize>(&self, prefix: &[u8; N]) -> Result<bool, DecodeError> {
        Ok(self.peek(&mut [0; N])?.remaining == prefix)
    }

    /// Returns the file offset of the first `N` consecutive bytes that satisfy `is_match`.
    pub fn find<const N: usize>(&self, is_match: impl Fn(&[u8; N]) -> bool) -> Result<Option<u64>, DecodeError> {
        let buffer = &mut [0; SEARCH_CHUNK_LEN];
        let mut unsearched = *self;
        while unsearched.len >= N as u64 {
            let chunk = unsearched.peek(buffer)?.remaining;
            if let Some(index) = chunk.windows(N).position(|window| window.first_chunk().is_some_and(&is_match)) {
                return Ok(Some(unsearched.offset + index as u64));
            }
            // Chunks overlap by `N - 1` bytes, so that a match may span two of them.
            unsearched = unsearched.skipping((chunk.len() - N + 1) as u64);
        }
        Ok(None)
    }

    /// Returns whether the range holds no data. It may have fill bytes (0x00 and 0xFF) with a few other bytes such as a
    /// line ending, or the keywords that end a PDF stream.
    pub fn is_padding(&self) -> Result<bool, DecodeError> {
        const MAX_NON_FILL_COUNT: usize = 7;
        const MAX_PDF_SYNTAX_LEN: usize = 64;
        if self.len <= MAX_PDF_SYNTAX_LEN as u64
            && self.peek(&mut [0; MAX_PDF_SYNTAX_LEN])?.remaining.trim_ascii_start().starts_with(b"endstream")
        {
            return Ok(true);
        }
        let mut unsearched = *self;
        for _ in 0..=MAX_NON_FILL_COUNT {
            let Some(offset) = unsearched.find(|&[byte]| !matches!(byte, 0 | 0xFF))? else { return Ok(true) };
            unsearched = unsearched.starting_at(offset + 1);
        }
        Ok(false)
    }

    /// Consumes `len` bytes, and returns their range.
    #[inline]
    pub fn take_range(&mut self, len: u64) -> Result<Self, DecodeError> {
        if len > self.len {
            let cause = SyntaxError::Overrun { required_len: len, remaining_len: self.len };
            return Err(self.location.make_overrun_error(self.may_be_truncated, cause));
        }
        let taken = Self { len, may_be_truncated: false, ..*self };
        self.len -= len;
        self.offset += len;
        Ok(taken)
    }

    /// Consumes `len` bytes, and returns their range. If the file is truncated within them, consumes the remainder and
    /// sets `may_be_truncated` in the result.
    pub fn take_range_or_remainder(&mut self, len: u64) -> Result<Self, DecodeError> {
        let is_truncated = self.may_be_truncated && len > self.len;
        let taken = self.take_range(if is_truncated { self.len } else { len })?;
        Ok(Self { may_be_truncated: is_truncated, ..taken })
    }

    /// Returns a reader for up to `buffer.len()` bytes without consuming them. They are copied to `buffer` unless the
    /// input is in memory.
    #[inline]
    pub fn peek<'b>(&self, buffer: &'b mut [u8]) -> Result<FieldReader<'b>, DecodeError>
    where
        'a: 'b,
    {
        let len = self.len.min(buffer.len() as u64) as usize;
        let bytes = match self.input {
            Input::Memory(_) => self.input.get_bytes(self.offset, len)?,
            Input::Fetched(file) => file.read_at(self.offset, &mut buffer[..len]).map(|()| &buffer[..len])?,
        };
        Ok(self.make_reader(bytes))
    }

    /// Copies up to `buffer.len()` bytes without consuming them, and returns their count.
    #[inline]
    pub fn copy_to(&self, buffer: &mut [u8]) -> Result<usize, DecodeError> {
        let len = self.len.min(buffer.len() as u64) as usize;
        match self.input {
            Input::Memory(_) => buffer[..len].copy_from_slice(self.input.get_bytes(self.offset, len)?),
            Input::Fetched(file) => file.read_at(self.offset, &mut buffer[..len])?,
        }
        Ok(len)
    }

    /// Calls `parse` with a reader for the next 16 bytes, and consumes the bytes that it reads.
    #[inline]
    pub fn read_fields<T>(
        &mut self,
        parse: impl FnOnce(&mut FieldReader) -> Result<T, DecodeError>,
    ) -> Result<T, DecodeError> {
        /// The longest use is a box header with XLBox.
        const MAX_FIELDS_LEN: usize = 16;
        let buffer = &mut [0; MAX_FIELDS_LEN];
        let mut fields = self.peek(buffer)?;
        let value = parse(&mut fields)?;
        self.take_range(fields.offset - self.offset)?;
        Ok(value)
    }

    /// Consumes `marker` if it is next, and returns whether it was.
    pub fn skip_marker(&mut self, marker: u16) -> Result<bool, DecodeError> {
        self.read_fields(|fields| Ok(fields.skip_marker(marker)))
    }

    /// Returns whether `marker` is next, without consuming it.
    pub fn starts_with_marker(mut self, marker: u16) -> Result<bool, DecodeError> {
        self.skip_marker(marker)
    }

    /// Fetches all bytes of the range, and returns a reader for them.
    pub fn load(self) -> Result<FieldReader<'a>, DecodeError> {
        let Ok(len) = usize::try_from(self.len) else {
            return Err(self.location.make_unsupported_error("a header larger than the address space"));
        };
        Ok(self.make_reader(self.input.get_bytes(self.offset, len)?))
    }

    /// Returns a reader for `bytes`, which are the first bytes of the range.
    #[inline]
    const fn make_reader<'b>(&self, bytes: &'b [u8]) -> FieldReader<'b> {
        let Self { offset, location, may_be_truncated, .. } = *self;
        FieldReader { remaining: bytes, offset, location, may_be_truncated }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_match_that_spans_two_chunks() {
        let mut file = [0; 2 * SEARCH_CHUNK_LEN];
        file[SEARCH_CHUNK_LEN - 1..][..2].copy_from_slice(b"ab");
        let range = InputRange::from_input(Input::Memory(&file));
        assert_eq!(range.find(|bytes| bytes == b"ab"), Ok(Some(SEARCH_CHUNK_LEN as u64 - 1)));
    }

    #[test]
    fn distinguishes_truncation_from_invalid_length() {
        let mut file = InputRange::from_input(Input::Memory(&[0; 4]));
        let location = file.location;
        assert_eq!(file.take_range(5).unwrap_err(), DecodeError::Truncated { location });

        let cause = SyntaxError::Overrun { required_len: 3, remaining_len: 2 };
        assert_eq!(file.take_range(2).unwrap().take_range(3).unwrap_err(), DecodeError::Invalid { location, cause });
    }
}
