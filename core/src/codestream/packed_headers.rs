//! The PPM and PPT marker segments (T.800 A.7.4 and A.7.5), which hold packet headers apart from the packet bodies.

use super::header::MarkerHeader;
use crate::{DecodeError, SyntaxError};
use core::ops::Range;

/// The index Zppm or Zppt has 8 bits.
const MAX_SEGMENTS: usize = 256;

/// A cursor over the contents of a header's PPM or PPT marker segments, concatenated in the order of their indexes.
pub(super) struct PackedHeaders<'a> {
    /// The body of each segment, which starts with its index.
    bodies: heapless::Vec<&'a [u8], MAX_SEGMENTS>,
    /// The unread part of the concatenation.
    pub unread_range: Range<u64>,
}

impl<'a> PackedHeaders<'a> {
    /// Collects the segments of `header` with `marker`, which is PPM or PPT.
    pub fn new(header: &MarkerHeader<'a>, marker: u16) -> Result<Self, DecodeError> {
        let mut bodies = heapless::Vec::<&[u8], _>::new();
        for body in header.segments(marker) {
            body.location.require(!body.remaining.is_empty(), SyntaxError::Missing { name: "index Zppm or Zppt" })?;
            body.location.check_range("the segment count", bodies.len() as u32 + 1, 1..=MAX_SEGMENTS as u32)?;
            _ = bodies.push(body.remaining);
        }
        bodies.sort_unstable_by_key(|body| body[0]);
        let total_len = bodies.iter().map(|body| body.len() as u64 - 1).sum();
        Ok(Self { bodies, unread_range: 0..total_len })
    }

    /// Copies the unread bytes after the first `skip_len` into `buffer` without consuming them. Returns their count.
    pub fn peek_at(&self, skip_len: u64, buffer: &mut [u8]) -> usize {
        // The offset of the next byte to copy, relative to the current segment.
        let mut offset = self.unread_range.start + skip_len;
        let requested_len = self.unread_range.end.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut copied_len = 0;
        for contents in self.bodies.iter().map(|body| &body[1..]) {
            let source = contents.get(offset as usize..).unwrap_or_default();
            let len = source.len().min(requested_len - copied_len);
            buffer[copied_len..][..len].copy_from_slice(&source[..len]);
            offset = offset.saturating_sub(contents.len() as u64);
            copied_len += len;
        }
        copied_len
    }

    /// Consumes Nppm and Ippm of the next tile-part. Returns `[start, end]` of Ippm, or `None` if PPM ends before that.
    pub fn read_next_ppm_range(&mut self) -> Option<[u32; 2]> {
        let mut nppm = [0; 4];
        self.peek_at(0, &mut nppm);
        let start = self.unread_range.start + nppm.len() as u64;
        let end = start + u64::from(u32::from_be_bytes(nppm));
        self.unread_range.start = end;
        (end <= self.unread_range.end).then_some([start as u32, end as u32])
    }
}
