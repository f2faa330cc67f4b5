//! Finds the boundaries of marker segments and of packets in fragments of a codestream, so that a valid codestream can
//! be assembled from them.

use super::header::MarkerHeader;
use super::packet_reader::read_packet_header;
use super::segment::MarkerSegment;
use super::{Codestream, TileParameters};
use crate::io::fields::FieldReader;
use crate::io::range::InputRange;
use crate::marker::{COD, SOD};
use crate::packet::{HeaderTableSizes, PacketHeaderParser};
use crate::tile::{CodingParameters, Packet, Tile};
use crate::{Arena, Bayer, DecodeError, Input, Location, WorkspaceTooSmall};

/// Removes the first marker segment from `unread`, and returns its marker and all its bytes. Returns `None` at SOT, at
/// SOD, and at a segment that is invalid or truncated.
pub fn take_marker_segment<'a>(unread: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let mut fields = FieldReader { remaining: unread, ..FieldReader::EMPTY };
    let marker = MarkerSegment::read(&mut fields).ok()?.marker;
    Some((marker, unread.split_off(..fields.offset as usize)?))
}

impl<'a> Codestream<'a> {
    /// Returns the parameters of a tile. `tile_header` starts after the SOT marker segment of its first tile-part, and
    /// reaches at least through SOD.
    ///
    /// # Errors
    /// If the header is truncated, invalid or unsupported.
    pub fn read_tile_parameters(&self, tile_header: &'a [u8]) -> Result<TileParameters<'a>, DecodeError> {
        let mut unread = InputRange::from_input(Input::Memory(tile_header));
        let header = MarkerHeader::read(&mut unread, SOD, self.defaults.component_count())?;
        self.check_extensions(&header)?;
        let parameters = self.defaults.with_tile_header(header);
        parameters.validate(0)?;
        Ok(parameters)
    }

    /// Returns the pattern if the components are those of a Bayer image.
    pub const fn bayer_pattern(&self) -> Option<Bayer> {
        self.bayer_pattern
    }
}

impl TileParameters<'_> {
    /// Returns Scod of the COD marker segment in effect (T.800 Table A.13).
    pub fn read_coding_style_flags(&self) -> u8 {
        let bodies = self.main_header().segments(COD).chain(self.tile_header().segments(COD));
        bodies.last().map_or(0, |body| body.remaining[0])
    }
}

/// Measures packets by parsing their headers. With several layers, the packets of a precinct must be given in order.
pub struct PacketSplitter<'w> {
    parser: PacketHeaderParser<'w>,
}

impl<'w> PacketSplitter<'w> {
    /// Returns the number of bytes that [`Self::new`] allocates.
    pub fn compute_arena_len(tile: &Tile, max_tile_len: u64) -> u64 {
        compute_table_sizes(tile, max_tile_len).arena_len()
    }

    /// Creates a splitter for at most `max_tile_len` bytes of `tile`, whose table must be cropped to no code-blocks.
    ///
    /// # Errors
    /// If `arena` has fewer than [`Self::compute_arena_len`] bytes.
    pub fn new(tile: &Tile, max_tile_len: u64, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let sizes = compute_table_sizes(tile, max_tile_len);
        Ok(Self { parser: PacketHeaderParser::new(&sizes, &mut [], &mut [], arena)? })
    }

    /// Removes `packet` from the start of `unread`, and returns it. Returns `None` if it is invalid or truncated.
    pub fn take_packet<'a>(&mut self, packet: &Packet, unread: &mut &'a [u8]) -> Option<&'a [u8]> {
        let data = InputRange::from_input(Input::Memory(unread));
        let read_at = |skip_len, buffer: &mut [u8]| data.skipping(skip_len).copy_to(buffer);
        let size = read_packet_header(&read_at, packet, &mut self.parser, Location::FILE_START, true).ok()?;
        unread.split_off(..usize::try_from(size.header_len + size.body_len).ok()?)
    }
}

fn compute_table_sizes(tile: &Tile, max_tile_len: u64) -> HeaderTableSizes {
    HeaderTableSizes::new(tile.resolutions.iter(), tile.style.layer_count, max_tile_len)
}
