//! The position of a tile-part in the file, and its SOT marker segment and header (T.800 A.4.2).

use super::header::MarkerHeader;
use super::{Codestream, PacketLens};
use crate::io::fields::FieldReader;
use crate::io::range::InputRange;
use crate::marker::{MARKER_LEN, SOD, SOT, SOT_LEN};
use crate::tile::CodingParameters;
use crate::{DecodeError, Location, SyntaxElement, SyntaxError};
use core::ops::Range;

/// The position of a tile-part in the file. Sorting groups the tile-parts by tile, each tile's in file order.
// The flags are 0 or 1. They are `u8` because arenas hold only `Pod` types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct TilePart {
    /// Isot.
    pub tile_index: u32,
    /// Whether an earlier tile-part belongs to the same tile.
    pub(super) is_continuation: u8,
    /// Whether the file may end within the tile-part.
    pub(super) may_be_truncated: u8,
    /// Whether the end was found by a search for EOC, because Psot is 0 or wrong.
    pub(super) is_open_ended: u8,
    /// Whether EOC, Psot or TNsot suggest that data is missing anywhere in the codestream.
    pub(super) may_lack_data: u8,
    /// The file offset of the SOT marker.
    pub(super) offset: u64,
    pub(super) len: u64,
    /// `[start, end]` of the tile-part's packet headers in the concatenated PPM marker segments.
    pub(super) ppm_range: [u32; 2],
}

impl TilePart {
    /// Returns whether this is its tile's first tile-part, whose header may set the coding parameters.
    pub const fn is_first(&self) -> bool {
        self.is_continuation == 0
    }

    pub(super) const fn is_open_ended(&self) -> bool {
        self.is_open_ended == 1
    }

    pub(super) const fn may_lack_data(&self) -> bool {
        self.may_lack_data == 1
    }

    pub(super) const fn location(&self) -> Location {
        Location::new(SyntaxElement::TilePart, self.offset)
    }

    /// Returns the length in bytes of the tile-part and of its packet headers in PPM.
    pub const fn total_len(&self) -> u64 {
        let [ppm_start, ppm_end] = self.ppm_range;
        self.len + (ppm_end - ppm_start) as u64
    }

    /// Returns the file offset after the last byte.
    pub const fn end_offset(&self) -> u64 {
        self.offset + self.len
    }

    /// Returns the elements of `sorted_parts` that belong to the tile `tile_index`.
    pub fn find_for_tile(sorted_parts: &[Self], tile_index: u32) -> &[Self] {
        let start = sorted_parts.partition_point(|part| part.tile_index < tile_index);
        let end = sorted_parts.partition_point(|part| part.tile_index <= tile_index);
        &sorted_parts[start..end]
    }
}

/// The fields of an SOT marker segment (T.800 Table A.5). TPsot is ignored, because the file order determines it.
#[derive(Clone, Copy)]
pub(super) struct Sot {
    /// The index of the tile.
    pub isot: u32,
    /// The length of the tile-part, or 0 if it extends to EOC.
    pub psot: u32,
    /// The number of tile-parts in the tile, or 0 if it is not given.
    pub tnsot: u8,
}

impl Sot {
    #[inline]
    pub fn read(fields: &mut FieldReader) -> Result<Self, DecodeError> {
        const LSOT: u32 = SOT_LEN - MARKER_LEN as u32;
        let marker = fields.read_u16()?;
        let lsot = fields.read_u16()?;
        let isot = fields.read_u16()?;
        let psot = fields.read_u32()?;
        let location = fields.location;
        location.require(marker == SOT, SyntaxError::UnexpectedMarker { actual: marker, expected: "SOT or EOC" })?;
        location.check_range("Lsot", lsot.into(), LSOT..=LSOT)?;
        if psot != 0 {
            location.check_range("Psot", psot, SOT_LEN..=u32::MAX)?;
        }
        let [_tpsot, tnsot] = fields.read_array()?;
        Ok(Self { isot: isot.into(), psot, tnsot })
    }
}

/// A tile-part whose header has been validated.
pub(crate) struct OpenTilePart<'a> {
    pub header: MarkerHeader<'a>,
    /// The bytes after the SOD marker.
    pub data: InputRange<'a>,
}

impl<'a> Codestream<'a> {
    /// Returns the packet lengths of `part` if it has PLT, and the range in the file of its data after SOD.
    ///
    /// # Errors
    /// If the header of `part` is truncated, invalid or unsupported.
    pub fn read_packet_lens(&self, part: &TilePart) -> Result<(Option<PacketLens<'a>>, Range<u64>), DecodeError> {
        let OpenTilePart { header, data } = self.open_tile_part(part)?;
        Ok((PacketLens::from_header(&header), data.offset..data.end_offset()))
    }

    /// Reads and validates the header of `part`.
    pub(crate) fn open_tile_part(&self, part: &TilePart) -> Result<OpenTilePart<'a>, DecodeError> {
        let location = part.location();
        let may_be_truncated = part.may_be_truncated == 1;
        let mut data =
            InputRange { input: self.input(), offset: part.offset, len: part.len, location, may_be_truncated };

        // If `part` comes from TLM, this is the first time that its SOT is read.
        let Sot { isot, psot, .. } = data.read_fields(Sot::read)?;
        let isot_mismatch = SyntaxError::TlmMismatch { field: "Isot", actual: isot, expected: part.tile_index };
        location.require(isot == part.tile_index, isot_mismatch)?;
        let psot_mismatch = SyntaxError::TlmMismatch { field: "Psot", actual: psot, expected: part.len as u32 };
        location.require(psot == 0 || may_be_truncated || part.len == psot.into(), psot_mismatch)?;

        let component_count = self.defaults.component_count();
        // Some writers omit SOD in a tile-part without packets.
        if data.len == 0 && !may_be_truncated {
            return Ok(OpenTilePart { header: MarkerHeader::empty(component_count), data });
        }
        let header = MarkerHeader::read(&mut data, SOD, component_count)?;
        self.check_extensions(&header)?;
        data.take_range(MARKER_LEN.into())?;
        Ok(OpenTilePart { header, data })
    }
}
