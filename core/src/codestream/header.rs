//! The marker segments of a main header or a tile-part header (T.800 A.3).
//!
//! A header is validated once and then parsed again on demand, so memory does not depend on the component count.

use super::coding_style::{COLOUR_TRANSFORM_COMPONENTS, Cod, read_coc, read_poc_entry, read_rgn};
use super::quantisation::QuantisationSegment;
use super::segment::{MarkerSegment, SegmentBodies, SegmentHeader};
use crate::io::fields::FieldReader;
use crate::io::range::InputRange;
use crate::marker::{
    BAYER_COMMENT, CAP, COC, COD, COM, NLT, PART_2_STYLES, POC, QCC, QCD, RGN, SIZ, has_u16_component_index,
};
use crate::tile::ProgressionVolume;
use crate::{Bayer, DecodeError, Irregularities, Irregularity, Location};
use core::ops::RangeInclusive;

/// The segments that may occur only in the main header and in a tile's first tile-part header (T.800 A.6).
pub(crate) const PARAMETER_MARKERS: [u16; 5] = [COD, COC, QCD, QCC, RGN];
/// The segments that start with a component index and override the default for that component.
const OVERRIDE_MARKERS: [u16; 3] = [COC, QCC, RGN];
/// The marker codes of T.801, including NLT.
const PART_2_MARKERS: [RangeInclusive<u16>; 2] = [0xFF5A..=0xFF5B, 0xFF70..=0xFF79];

/// The limit on a header's segments in addition to the overrides, since each tile may have to iterate over all of them.
const MAX_SEGMENTS: usize = 4096;
/// The limit on a header's segments if the overrides are not sorted by component, since lookups then take linear time.
const MAX_UNSORTED_SEGMENTS: usize = 1024;

/// A validated main header or tile-part header.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MarkerHeader<'a> {
    pub cod: Option<Cod<'a>>,
    pub(super) qcd: Option<QuantisationSegment<'a>>,
    /// The pattern in the first COM that marks a Bayer image.
    pub bayer_pattern: Option<Bayer>,
    pub irregularities: Irregularities,
    /// The bytes of all segments.
    data: FieldReader<'a>,
    /// The union of [`get_marker_bit`] over all segments.
    present_markers: u64,
    /// Whether the component indexes of each type of override are strictly ascending.
    are_overrides_sorted: bool,
    component_count: usize,
}

/// Looks up a header's overrides of one type, for each component in ascending order.
pub(super) struct OverrideCursor<'h, 'a> {
    header: &'h MarkerHeader<'a>,
    /// One of [`OVERRIDE_MARKERS`].
    marker: u16,
    /// The number of bytes at the end of the header that may have overrides for the remaining components.
    unread_len: usize,
}

impl<'a> OverrideCursor<'_, 'a> {
    /// Returns the result of `read` for the fields of the last override of component `index`, if there is one.
    #[inline(always)]
    pub fn read<T>(&mut self, index: usize, read: fn(FieldReader<'a>) -> Result<T, DecodeError>) -> Option<T> {
        if self.unread_len == 0 {
            return None;
        }
        // `MarkerHeader::read` has validated each segment, so `ok` discards no error.
        read(self.find_fields(index)?).ok()
    }

    #[inline(never)]
    fn find_fields(&mut self, index: usize) -> Option<FieldReader<'a>> {
        let Self { header, marker, .. } = *self;
        if !header.are_overrides_sorted {
            return Some(header.overrides(marker).filter(|segment| segment.component_index == index).last()?.fields);
        }
        let mut unread = header.data;
        unread.read_bytes(unread.remaining.len() - self.unread_len).ok()?;
        while self.unread_len > 0 {
            let segment = MarkerSegment::read(&mut unread).ok()?;
            let found = (segment.marker == marker).then(|| header.split_override(segment.body)).flatten();
            if found.is_some_and(|found| found.component_index > index) {
                break;
            }
            self.unread_len = unread.remaining.len();
            if let Some(found) = found {
                return Some(found.fields);
            }
        }
        None
    }
}

/// A COC, QCC or RGN marker segment.
#[derive(Clone, Copy)]
struct ComponentOverride<'a> {
    component_index: usize,
    /// The fields after the component index.
    fields: FieldReader<'a>,
}

/// Returns a distinct bit for each marker from 0xFF50 to 0xFF8F, and 0 for other markers.
#[inline]
const fn get_marker_bit(marker: u16) -> u64 {
    1u64.unbounded_shl(marker.wrapping_sub(CAP) as u32)
}

/// Returns the pattern if `comment`, the body of a COM marker segment, marks a Bayer image.
fn parse_bayer_comment(comment: &[u8]) -> Option<Bayer> {
    let [prefix, suffix] = BAYER_COMMENT;
    let name = comment.strip_prefix(prefix)?.strip_suffix(suffix)?;
    Bayer::ALL.into_iter().find(|pattern| pattern.name().as_bytes() == name)
}

/// Consumes the marker segments before `end_marker`, and returns their count, which must not exceed `max_count`.
fn skip_segments(remaining: &mut InputRange, end_marker: u16, max_count: usize) -> Result<usize, DecodeError> {
    let mut segment_count = 0;
    let read_header = |fields: &mut FieldReader| match fields.remaining.starts_with(&end_marker.to_be_bytes()) {
        true => Ok(None),
        false => SegmentHeader::read(fields).map(Some),
    };
    while let Some(header) = remaining.read_fields(read_header)? {
        remaining.take_range(header.body_len.into())?;
        segment_count += 1;
        if segment_count > max_count {
            return Err(remaining.location.make_unsupported_error("more than 4096 marker segments in a header"));
        }
    }
    Ok(segment_count)
}

impl<'a> MarkerHeader<'a> {
    /// Returns a header without segments.
    #[inline]
    pub const fn empty(component_count: usize) -> Self {
        Self {
            cod: None,
            qcd: None,
            bayer_pattern: None,
            irregularities: Irregularities::NONE,
            data: FieldReader::EMPTY,
            present_markers: 0,
            are_overrides_sorted: true,
            component_count,
        }
    }

    /// Consumes and validates the segments before `end_marker`, which is left unread.
    pub fn read(remaining: &mut InputRange<'a>, end_marker: u16, component_count: usize) -> Result<Self, DecodeError> {
        let start = *remaining;
        let max_count = MAX_SEGMENTS + OVERRIDE_MARKERS.len() * component_count;
        let segment_count = skip_segments(remaining, end_marker, max_count)?;
        let mut header = Self { data: start.ending_at(remaining.offset).load()?, ..Self::empty(component_count) };
        if segment_count == 0 {
            return Ok(header);
        }
        header.all_segments().try_for_each(|segment| header.add_segment(segment))?;

        let mut present_overrides = OVERRIDE_MARKERS.into_iter().filter(|&marker| header.has_marker(marker));
        header.are_overrides_sorted = present_overrides.all(|marker| {
            header.overrides(marker).is_sorted_by(|first, second| first.component_index < second.component_index)
        });
        if !header.are_overrides_sorted {
            if segment_count > MAX_UNSORTED_SEGMENTS {
                let feature = "more than 1024 marker segments with COC, QCC or RGN out of order";
                return Err(start.location.make_unsupported_error(feature));
            }
            let has_repeats = header.all_segments().any(|segment| header.is_superseded(segment));
            header.irregularities.insert_if(has_repeats, Irregularity::RepeatedMarker);
        }
        Ok(header)
    }

    /// Validates a segment, and records it if it is a default. Of repeated defaults, the last applies.
    fn add_segment(&mut self, MarkerSegment { marker, mut body }: MarkerSegment<'a>) -> Result<(), DecodeError> {
        // The first SIZ is read before the header.
        let is_repeated = marker == SIZ || (matches!(marker, CAP | COD | QCD) && self.has_marker(marker));
        self.irregularities.insert_if(is_repeated, Irregularity::RepeatedMarker);
        self.present_markers |= get_marker_bit(marker);
        if OVERRIDE_MARKERS.contains(&marker) {
            let component_index = body.read_uint(self.component_index_len())?;
            body.location.check_range("the component index", component_index, 0..=self.component_count as u32 - 1)?;
        }
        match marker {
            COD => self.add_cod(body)?,
            QCD => self.qcd = Some(QuantisationSegment::read(body)?),
            COC => _ = read_coc(body)?,
            QCC => _ = QuantisationSegment::read(body)?,
            RGN => _ = read_rgn(body)?,
            COM => self.bayer_pattern = self.bayer_pattern.or(parse_bayer_comment(body.remaining)),
            _ => {}
        }
        Ok(())
    }

    fn add_cod(&mut self, body: FieldReader<'a>) -> Result<(), DecodeError> {
        let mut cod = Cod::read(body, self.component_count)?;
        if cod.tile_style.colour_transform && self.component_count < COLOUR_TRANSFORM_COMPONENTS {
            cod.tile_style.colour_transform = false;
            self.irregularities.insert(Irregularity::UnusedColourTransform);
        }
        self.cod = Some(cod);
        Ok(())
    }

    pub const fn is_empty(&self) -> bool {
        self.data.remaining.is_empty()
    }

    /// Returns the bytes of all segments.
    pub const fn bytes(&self) -> &'a [u8] {
        self.data.remaining
    }

    pub const fn location(&self) -> Location {
        self.data.location
    }

    /// Returns the length in bytes of a component index in COC, QCC, RGN and POC.
    #[inline]
    pub const fn component_index_len(&self) -> usize {
        if has_u16_component_index(self.component_count) { 2 } else { 1 }
    }

    #[inline]
    pub const fn has_marker(&self, marker: u16) -> bool {
        self.present_markers & get_marker_bit(marker) != 0
    }

    /// Returns the body of the last segment with the marker and the component of `segment`, which is the one in effect.
    pub fn find_effective_body(&self, segment: MarkerSegment) -> Option<FieldReader<'a>> {
        let index_len = if OVERRIDE_MARKERS.contains(&segment.marker) { self.component_index_len() } else { 0 };
        let component_index = segment.body.remaining.get(..index_len);
        self.segments(segment.marker).filter(|body| body.remaining.get(..index_len) == component_index).last()
    }

    /// Returns whether a later segment of this header replaces the coding parameters in `segment`.
    pub fn is_superseded(&self, segment: MarkerSegment) -> bool {
        let may_be_repeated = matches!(segment.marker, COD | QCD)
            || (OVERRIDE_MARKERS.contains(&segment.marker) && !self.are_overrides_sorted);
        may_be_repeated && self.find_effective_body(segment).is_some_and(|body| body.offset != segment.body.offset)
    }

    /// Returns whether the header has a marker segment or a coding style of T.801, other than NLT.
    pub fn uses_part_2(&self) -> bool {
        let has_part_2_style = |cod_body: FieldReader| cod_body.remaining[0] & PART_2_STYLES != 0;
        PART_2_MARKERS.into_iter().flatten().any(|marker| marker != NLT && self.has_marker(marker))
            || self.segments(COD).any(has_part_2_style)
    }

    pub fn all_segments(&self) -> impl Iterator<Item = MarkerSegment<'a>> + Clone + use<'a> {
        let mut unread = self.data;
        core::iter::from_fn(move || MarkerSegment::read(&mut unread).ok())
    }

    /// Returns the body of each segment with `marker`.
    #[inline]
    pub fn segments(&self, marker: u16) -> SegmentBodies<'a> {
        SegmentBodies { unread: if self.has_marker(marker) { self.data } else { FieldReader::EMPTY }, marker }
    }

    /// Returns the segments with `marker`, which is one of [`OVERRIDE_MARKERS`].
    fn overrides(&self, marker: u16) -> impl Iterator<Item = ComponentOverride<'a>> + Clone {
        self.segments(marker).filter_map(|body| self.split_override(body))
    }

    /// Splits `body`, which is that of an override, after its component index.
    #[inline]
    fn split_override(&self, mut body: FieldReader<'a>) -> Option<ComponentOverride<'a>> {
        let component_index = body.read_uint(self.component_index_len()).ok()? as usize;
        Some(ComponentOverride { component_index, fields: body })
    }

    /// Returns a cursor over the segments with `marker`, which is one of [`OVERRIDE_MARKERS`].
    #[inline]
    pub(super) const fn override_cursor(&self, marker: u16) -> OverrideCursor<'_, 'a> {
        let unread_len = if self.has_marker(marker) { self.data.remaining.len() } else { 0 };
        OverrideCursor { header: self, marker, unread_len }
    }

    /// Returns the progressions of all POC marker segments.
    pub fn poc_entries(&self) -> impl Iterator<Item = Result<ProgressionVolume, DecodeError>> + use<'a> {
        let index_len = self.component_index_len();
        self.segments(POC).flat_map(move |mut body| {
            core::iter::from_fn(move || (!body.remaining.is_empty()).then(|| read_poc_entry(&mut body, index_len)))
        })
    }
}
