//! The TLM and PLT marker segments (T.800 A.7.1 and A.7.3), which let the parser skip tile-parts and packets.
//!
//! They are only hints. Malformed segments yield fewer entries or none, and the caller then parses without them.

use super::header::MarkerHeader;
use super::segment::SegmentBodies;
use crate::io::fields::FieldReader;
use crate::marker::{PLT, TLM};

/// Returns the segments with `marker`, or `None` if there are none or their indexes (Ztlm or Zplt) are out of order.
fn get_ordered_segments<'a>(header: &MarkerHeader<'a>, marker: u16) -> Option<SegmentBodies<'a>> {
    let is_sorted = || header.segments(marker).map(|body| body.remaining.first()).is_sorted();
    (header.has_marker(marker) && is_sorted()).then(|| header.segments(marker))
}

/// The TLM entry of one tile-part.
#[derive(Clone, Copy)]
pub(super) struct TlmEntry {
    /// Ttlm, or `None` if each tile has one tile-part and they are in order.
    pub tile_index: Option<u32>,
    /// Ptlm, which equals Psot.
    pub part_len: u32,
}

/// Returns the entries of all TLM marker segments in `main_header`.
pub(super) fn read_tlm_entries<'a>(main_header: &MarkerHeader<'a>) -> impl Iterator<Item = TlmEntry> + use<'a> {
    get_ordered_segments(main_header, TLM).into_iter().flatten().flat_map(read_tlm_segment)
}

fn read_tlm_segment(mut body: FieldReader) -> impl Iterator<Item = TlmEntry> {
    let stlm = body.read_array().map_or(0, |[_ztlm, stlm]| stlm);
    // ST and SP give the lengths of the fields (T.800 Table A.34).
    let ttlm_len = usize::from(stlm >> 4 & 3);
    let ptlm_len = if stlm >> 6 & 1 == 0 { 2 } else { 4 };
    core::iter::from_fn(move || {
        let ttlm = body.read_uint(ttlm_len).ok()?;
        let ptlm = body.read_uint(ptlm_len).ok()?;
        Some(TlmEntry { tile_index: (ttlm_len > 0).then_some(ttlm), part_len: ptlm })
    })
}

/// An iterator over the packet lengths in a tile-part's PLT marker segments.
pub struct PacketLens<'a> {
    later_segments: SegmentBodies<'a>,
    /// The unread Iplt bytes of the current segment.
    remaining: &'a [u8],
}

impl<'a> PacketLens<'a> {
    pub(super) fn from_header(header: &MarkerHeader<'a>) -> Option<Self> {
        get_ordered_segments(header, PLT).map(|later_segments| Self { later_segments, remaining: &[] })
    }
}

impl Iterator for PacketLens<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        /// Each byte has 7 bits of the length, and this flag if another byte follows (T.800 Table A.36).
        const CONTINUATION_FLAG: u8 = 0x80;
        const ZPLT_LEN: usize = 1;
        let mut len = 0u64;
        loop {
            while self.remaining.is_empty() {
                self.remaining = self.later_segments.next()?.remaining.get(ZPLT_LEN..)?;
            }
            let byte = *self.remaining.split_off_first()?;
            len = len.saturating_mul(1 << 7) | u64::from(byte & !CONTINUATION_FLAG);
            if byte & CONTINUATION_FLAG == 0 {
                return Some(len);
            }
        }
    }
}
