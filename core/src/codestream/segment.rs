//! Splits a header into marker segments (T.800 A.1).

use crate::io::fields::FieldReader;
use crate::marker::{EOC, LENGTH_FIELD_LEN, MIN_MARKER, MIN_SEGMENT_MARKER, SOC, SOD, SOT};
use crate::{DecodeError, Location, SyntaxElement, SyntaxError};

/// A marker and the length field after it.
pub(super) struct SegmentHeader {
    pub marker: u16,
    /// The number of bytes after the length field.
    pub body_len: u16,
}

impl SegmentHeader {
    /// Reads the start of a marker segment in a main or tile-part header.
    #[inline]
    pub fn read(fields: &mut FieldReader) -> Result<Self, DecodeError> {
        let offset = fields.offset;
        let marker = fields.read_u16()?;
        if marker < MIN_MARKER || matches!(marker, SOC | SOT | SOD | EOC) {
            let cause = SyntaxError::UnexpectedMarker { actual: marker, expected: "a marker segment of a header" };
            return Err(Location::new(SyntaxElement::File, offset).make_invalid_error(cause));
        }
        if marker < MIN_SEGMENT_MARKER {
            return Ok(Self { marker, body_len: 0 });
        }
        let segment_len = fields.read_u16()?;
        let location = Location::new(SyntaxElement::MarkerSegment(marker), offset);
        location.check_range("the length", segment_len.into(), LENGTH_FIELD_LEN.into()..=u32::MAX)?;
        Ok(Self { marker, body_len: segment_len - LENGTH_FIELD_LEN })
    }
}

/// A marker segment in memory.
#[derive(Clone, Copy)]
pub(crate) struct MarkerSegment<'a> {
    pub marker: u16,
    /// The bytes after the length field.
    pub body: FieldReader<'a>,
}

impl<'a> MarkerSegment<'a> {
    #[inline]
    pub(super) fn read(fields: &mut FieldReader<'a>) -> Result<Self, DecodeError> {
        let offset = fields.offset;
        let SegmentHeader { marker, body_len } = SegmentHeader::read(fields)?;
        let location = Location::new(SyntaxElement::MarkerSegment(marker), offset);
        Ok(Self { marker, body: fields.take_body(body_len.into(), location)? })
    }
}

/// An iterator over the bodies of the segments in `unread` that have `marker`.
#[derive(Clone)]
pub(crate) struct SegmentBodies<'a> {
    pub(super) unread: FieldReader<'a>,
    pub(super) marker: u16,
}

impl<'a> Iterator for SegmentBodies<'a> {
    type Item = FieldReader<'a>;

    #[inline]
    fn next(&mut self) -> Option<FieldReader<'a>> {
        while !self.unread.remaining.is_empty() {
            let segment = MarkerSegment::read(&mut self.unread).ok()?;
            if segment.marker == self.marker {
                return Some(segment.body);
            }
        }
        None
    }
}
