//! Lets the playback decoder read a frame directly from NOR flash.

use core::ops::Range;
use embedded_storage::nor_flash::ReadNorFlash;
use jphast_core::DecodeError;
use jphast_core::playback::Source;

/// The largest [`ReadNorFlash::READ_SIZE`] that is supported.
const MAX_READ_SIZE: usize = 64;

/// A frame in a flash, as the [`Source`] of a playback decoder.
#[derive(Debug)]
pub struct FlashFrame<'a, Nor: ReadNorFlash> {
    nor: &'a mut Nor,
    offset: u32,
    len: u32,
    /// The frame continues at the start of this range if it reaches its end.
    log_range: Range<u32>,
    error: Option<Nor::Error>,
}

impl<'a, Nor: ReadNorFlash> FlashFrame<'a, Nor> {
    /// Describes the `len` bytes at `offset` in `nor`.
    pub const fn new(nor: &'a mut Nor, offset: u32, len: u32) -> Self {
        const { assert!(Nor::READ_SIZE <= MAX_READ_SIZE, "`READ_SIZE` must be at most 64") };
        Self { nor, offset, len, log_range: 0..u32::MAX, error: None }
    }

    /// Returns this frame as part of a log that wraps within the bytes `log_range` of the flash.
    #[must_use]
    pub fn with_wrap(self, log_range: Range<u32>) -> Self {
        Self { log_range, ..self }
    }

    /// Returns the flash's error that caused the latest [`DecodeError::Read`].
    pub const fn take_error(&mut self) -> Option<Nor::Error> {
        self.error.take()
    }

    /// Fills the start of `bytes` from `address` with one read, and returns the number of bytes filled.
    fn read_prefix(&mut self, address: u32, bytes: &mut [u8]) -> Result<usize, Nor::Error> {
        let skip_len = address as usize % Nor::READ_SIZE;
        let aligned_len = bytes.len() / Nor::READ_SIZE * Nor::READ_SIZE;
        if skip_len == 0 && aligned_len > 0 {
            return self.nor.read(address, &mut bytes[..aligned_len]).map(|()| aligned_len);
        }
        let unit = &mut [0; MAX_READ_SIZE][..Nor::READ_SIZE];
        self.nor.read(address - skip_len as u32, unit)?;
        let len = bytes.len().min(Nor::READ_SIZE - skip_len);
        bytes[..len].copy_from_slice(&unit[skip_len..][..len]);
        Ok(len)
    }
}

impl<Nor: ReadNorFlash> Source for FlashFrame<'_, Nor> {
    fn size(&self) -> u32 {
        self.len
    }

    fn read_at(&mut self, mut offset: u32, mut bytes: &mut [u8]) -> Result<(), DecodeError> {
        let Range { start, end } = self.log_range;
        let len_before_wrap = end.saturating_sub(self.offset);
        while !bytes.is_empty() {
            let address = match offset.checked_sub(len_before_wrap) {
                Some(wrapped_offset) => start.saturating_add(wrapped_offset),
                None => self.offset + offset,
            };
            if !self.log_range.contains(&address) {
                return Err(DecodeError::Read);
            }
            let max_len = bytes.len().min((end - address) as usize);
            let len = self.read_prefix(address, &mut bytes[..max_len]).map_err(|error| {
                self.error = Some(error);
                DecodeError::Read
            })?;
            bytes = &mut bytes[len..];
            offset += len as u32;
        }
        Ok(())
    }
}
