//! Reads one tile: validates its coding parameters, and parses the packets that a [`DecodeWindow`] requires.

use super::header::{MarkerHeader, PARAMETER_MARKERS};
use super::traversal::PacketTraversal;
use super::{Codestream, DecodeWindow, TileParameters, TilePart};
use crate::geometry::Rect;
use crate::marker::POC;
use crate::packet::{BlockContribution, HeaderTableSizes};
use crate::tile::{CodingParameters, MAX_LEVELS, Packet, Progression, Resolution, Tile, build_cropped_resolutions};
use crate::workspace::saturating_sum;
use crate::{Arena, DecodeError, Irregularities, Location, SyntaxElement, SyntaxError};
use bytemuck::cast_slice;
use core::borrow::Borrow;

/// One tile of a [`Codestream`], whose coding parameters have been validated.
#[derive(Clone, Copy, Debug)]
pub struct TileReader<'a> {
    pub(super) codestream: &'a Codestream<'a>,
    pub(super) window: DecodeWindow,
    tile_index: u32,
    pub(super) location: Location,
    /// The main header's defaults if `has_header` is `false`.
    pub(super) parameters: TileParameters<'a>,
    /// Whether the file has the header of the tile's first tile-part. Only a partial file may lack it.
    has_header: bool,
    /// Whether the tile-part scan found signs of truncation, so that only the packets can prove the tile complete.
    pub(super) may_lack_data: bool,
}

/// Identifies a table of resolutions. Tiles of any files have equal tables if their [`Self::parts`] are equal.
#[derive(Clone, Copy, Debug)]
pub struct TableKey<'a> {
    /// The tile, and the window's area.
    rects: [Rect; 2],
    /// The window's reduction and components, and the image's components, which fix the length of `segments[0]`.
    counts: [u16; 3],
    segments: [&'a [u8]; 2],
}

impl TableKey<'_> {
    /// Returns the key as byte strings, whose concatenation is unambiguous.
    #[inline]
    pub fn parts(&self) -> [&[u8]; 4] {
        [cast_slice(&self.rects), cast_slice(&self.counts), self.segments[0], self.segments[1]]
    }
}

/// The result of [`TileReader::read_packets`].
#[derive(Clone, Copy, Debug, Default)]
pub struct PacketScan {
    /// Whether the file has all required packets. Only a window that allows partial files gives `false`.
    pub is_complete: bool,
    /// The irregularities of the tile's headers and packets.
    pub irregularities: Irregularities,
    /// The file offset after the codestream, if the packets of an open-ended tile-part end before the file's last EOC.
    pub codestream_end: Option<u64>,
}

/// The memory that [`TileReader::read_packets`] requires.
#[derive(Clone, Copy, Debug)]
pub struct PacketBufferSizes {
    /// The length of [`ParsedPackets::block_links`](crate::packet::ParsedPackets::block_links).
    pub block_count: u64,
    /// The length of [`ParsedPackets::contributions`](crate::packet::ParsedPackets::contributions).
    pub contribution_count: u64,
    /// The number of bytes allocated from the arena.
    pub scratch_len: u64,
    table_sizes: HeaderTableSizes,
}

impl<'a> Codestream<'a> {
    /// Opens the tile `tile_index`. `first_part` is its first tile-part, which a partial file may lack.
    ///
    /// # Errors
    /// If the tile's header is truncated, invalid or unsupported, or it has fewer levels than `window` discards.
    pub fn open_tile(
        &'a self,
        tile_index: u32,
        first_part: Option<&TilePart>,
        window: &DecodeWindow,
    ) -> Result<TileReader<'a>, DecodeError> {
        let header = match first_part.map(|part| self.open_tile_part(part)).transpose() {
            Err(DecodeError::Truncated { .. }) if window.allows_partial => None,
            result => result?.map(|part| part.header),
        };
        let parameters = header.map_or(self.defaults, |header| self.defaults.with_tile_header(header));
        parameters.validate(window.reduction)?;
        Ok(TileReader {
            codestream: self,
            window: *window,
            tile_index,
            location: first_part
                .map_or(self.tile_parts.location, |part| Location::new(SyntaxElement::Tile, part.offset)),
            parameters,
            has_header: header.is_some(),
            may_lack_data: first_part.is_some_and(TilePart::may_lack_data),
        })
    }
}

impl<'a> TileReader<'a> {
    /// Returns the coding parameters in effect for the tile.
    pub const fn parameters(&self) -> &TileParameters<'a> {
        &self.parameters
    }

    /// Returns the resolutions of all tile-components, each restricted to the code-blocks that the window requires.
    pub fn resolutions(&self) -> impl Iterator<Item = Resolution> {
        let DecodeWindow { area, reduction, component_count, .. } = self.window;
        build_cropped_resolutions(&self.parameters, self.tile_index, area, reduction, component_count)
    }

    /// Returns everything that [`Self::resolutions`] depends on, or `None` if the tile has parameters of its own.
    pub fn table_key(&self) -> Option<TableKey<'a>> {
        let parameters = &self.parameters;
        let DecodeWindow { area, reduction, component_count, .. } = self.window;
        let overrides_parameters = PARAMETER_MARKERS.iter().any(|&marker| parameters.tile_header().has_marker(marker));
        (!overrides_parameters).then(|| TableKey {
            rects: [parameters.grid().tile_rect(self.tile_index), area],
            counts: [reduction.into(), component_count as u16, parameters.component_count() as u16],
            segments: parameters.default_segment_bytes(),
        })
    }

    /// Returns the tile, given the collected output of [`Self::resolutions`].
    pub fn make_tile<'r>(&self, resolutions: &'r [Resolution]) -> Tile<'r> {
        Tile::new(&self.parameters, self.tile_index, resolutions)
    }

    /// Returns the header whose POC applies, if any. The tile's POC overrides the main header's (T.800 A.6.6).
    pub(super) fn find_poc_header(&self) -> Option<&MarkerHeader<'a>> {
        [self.parameters.tile_header(), self.parameters.main_header()].into_iter().find(|header| header.has_marker(POC))
    }

    /// Returns the memory for the packets of `resolutions`, if the tile has at most `max_tile_len` bytes.
    ///
    /// # Errors
    /// If the tile has more packets than `max_tile_len` bytes can hold, or the window has over 2^32 code-blocks.
    pub fn compute_buffer_sizes(
        &self,
        resolutions: impl Iterator<Item: Borrow<Resolution>>,
        max_tile_len: u64,
    ) -> Result<PacketBufferSizes, DecodeError> {
        let mut precinct_count = 0u64;
        let mut resolution_count = 0;
        let resolutions = resolutions.inspect(|resolution| {
            precinct_count = precinct_count.saturating_add(resolution.borrow().precincts.area());
            resolution_count += 1;
        });
        let table_sizes = HeaderTableSizes::new(resolutions, self.parameters.tile_style().layer_count, max_tile_len);
        // Each packet has at least one byte. Only POC or a partial file can omit packets.
        if precinct_count > max_tile_len && !self.window.allows_partial && self.find_poc_header().is_none() {
            let cause = SyntaxError::TooManyPackets { precinct_count, byte_count: max_tile_len };
            return Err(self.location.make_overrun_error(self.may_lack_data, cause));
        }
        if table_sizes.block_count > u32::MAX.into() {
            return Err(self.location.make_unsupported_error("more than 2^32 code-blocks of a tile at once"));
        }
        Ok(PacketBufferSizes {
            block_count: table_sizes.block_count,
            contribution_count: table_sizes.contribution_count,
            scratch_len: saturating_sum([table_sizes.arena_len(), Progression::arena_len(resolution_count)]),
            table_sizes,
        })
    }

    /// Parses the packets in the tile's `parts` up to the last required one. Fills `block_links` and `contributions`,
    /// whose lengths are in `sizes`, as [`ParsedPackets`](crate::packet::ParsedPackets) describes.
    ///
    /// # Errors
    /// If a header or a packet is invalid, `arena` is too small, or the tile is truncated and the window does not allow
    /// that.
    pub fn read_packets(
        &self,
        tile: &Tile,
        parts: &[TilePart],
        sizes: &PacketBufferSizes,
        (block_links, contributions): (&mut [u32], &mut [BlockContribution]),
        arena: &mut Arena,
    ) -> Result<PacketScan, DecodeError> {
        let traversal = PacketTraversal::for_window(self, tile, parts);
        match traversal.run(&sizes.table_sizes, block_links, contributions, arena, &mut |_, _| {}) {
            Err(DecodeError::Truncated { .. }) if self.window.allows_partial => Ok(PacketScan::default()),
            result => result.map(|scan| PacketScan { is_complete: self.has_header, ..scan }),
        }
    }

    /// Raises each `end_offsets[reduction]` to the file offset after the last of the tile's bytes that decoding with
    /// that `reduction` requires. The window's area must be empty.
    ///
    /// # Errors
    /// If a header or a packet is truncated or invalid, or `arena` is too small.
    pub fn find_resolution_ends(
        &self,
        tile: &Tile,
        parts: &[TilePart],
        sizes: &PacketBufferSizes,
        end_offsets: &mut [u64],
        arena: &mut Arena,
    ) -> Result<(), DecodeError> {
        debug_assert_eq!(self.window.area, Rect::default());
        let mut last_packet_ends = [0; MAX_LEVELS as usize + 1];
        let mut record_end = |packet: &Packet, end| last_packet_ends[usize::from(packet.resolution.reduction)] = end;
        let traversal = PacketTraversal::for_packet_ends(self, tile, parts);
        traversal.run(&sizes.table_sizes, &mut [], &mut [], arena, &mut record_end)?;

        let header_end = self.codestream.open_tile_part(&parts[0])?.data.offset;
        for (reduction, end_offset) in end_offsets.iter_mut().enumerate() {
            let required_end = last_packet_ends[reduction..].iter().copied().fold(header_end, u64::max);
            *end_offset = required_end.max(*end_offset);
        }
        Ok(())
    }
}
