//! Reads big-endian fields from memory, and tracks their location in the file for error messages.

use crate::{DecodeError, Location, SyntaxError};
use core::ops::RangeInclusive;

/// A cursor over bytes of the file that are in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FieldReader<'a> {
    pub remaining: &'a [u8],
    /// The file offset of `remaining`.
    pub offset: u64,
    /// The structure that contains the bytes.
    pub location: Location,
    /// Whether reading beyond `remaining` indicates a truncated file rather than an invalid length field.
    pub may_be_truncated: bool,
}

impl<'a> FieldReader<'a> {
    pub const EMPTY: Self = Self { remaining: &[], offset: 0, location: Location::FILE_START, may_be_truncated: false };

    #[inline]
    pub fn read_bytes(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        let Some(bytes) = self.remaining.split_off(..len) else {
            let cause = SyntaxError::Overrun { required_len: len as u64, remaining_len: self.remaining.len() as u64 };
            return Err(self.location.make_overrun_error(self.may_be_truncated, cause));
        };
        self.offset += len as u64;
        Ok(bytes)
    }

    /// Consumes `len` bytes, and returns a reader for them whose errors refer to `location`.
    #[inline]
    pub fn take_body(&mut self, len: usize, location: Location) -> Result<Self, DecodeError> {
        let offset = self.offset;
        Ok(Self { remaining: self.read_bytes(len)?, offset, location, may_be_truncated: false })
    }

    #[inline]
    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        self.read_bytes(N).map(|bytes| core::array::from_fn(|index| bytes[index]))
    }

    #[inline]
    pub fn read_u8(&mut self) -> Result<u8, DecodeError> {
        self.read_array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn read_u16(&mut self) -> Result<u16, DecodeError> {
        self.read_array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn read_u32(&mut self) -> Result<u32, DecodeError> {
        self.read_array().map(u32::from_be_bytes)
    }

    /// Reads an unsigned integer of `len` bytes, where `len` is 0 to 4.
    #[inline]
    pub fn read_uint(&mut self, len: usize) -> Result<u32, DecodeError> {
        self.read_bytes(len).map(parse_big_endian)
    }

    /// Reads the 8-bit `field`, and checks that it is in `range`.
    #[inline]
    pub fn read_u8_in(&mut self, field: &'static str, range: RangeInclusive<u32>) -> Result<u8, DecodeError> {
        let value = self.read_u8()?;
        self.location.check_range(field, value.into(), range)?;
        Ok(value)
    }

    /// Reads the 16-bit `field`, and checks that it is in `range`.
    #[inline]
    pub fn read_u16_in(&mut self, field: &'static str, range: RangeInclusive<u32>) -> Result<u16, DecodeError> {
        let value = self.read_u16()?;
        self.location.check_range(field, value.into(), range)?;
        Ok(value)
    }

    /// Consumes `marker` if it is next, and returns whether it was.
    #[inline]
    pub fn skip_marker(&mut self, marker: u16) -> bool {
        self.remaining.starts_with(&marker.to_be_bytes()) && self.read_bytes(2).is_ok()
    }
}

/// Parses an unsigned integer of up to 4 `bytes`.
pub(crate) fn parse_big_endian(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |value, &byte| value << 8 | u32::from(byte))
}
