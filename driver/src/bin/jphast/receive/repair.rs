//! Builds a valid codestream from the received parts of a frame. It has one tile-part for each tile, and all packets.
//!
//! A lost packet is replaced by an empty one, or by the same packet of an earlier frame. The latter is valid if both
//! frames have the same coding parameters and one layer, because each packet is then self-contained.

use super::fragments::{
    ExtendedHeader, Fragment, PacketCursor, SOT_PREFIX, TilePartHeader, find_fragments, split_codestream,
    split_segments,
};
use super::frame::Frame;
use anyhow::{Result, ensure};
use jphast_core::internal::codestream::{PacketSplitter, TileParameters};
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::marker::{
    BAYER_COMMENT, COM, EOC_BYTES, EPH, HAS_EPH, LENGTH_FIELD_LEN, MARKER_LEN, MAY_HAVE_SOP, PLM, PLT, POC, PPM, PPT,
    SOC, SOD, SOP, TLM,
};
use jphast_core::internal::tile::{CodingParameters, Packet, Progression, Resolution, Tile, build_cropped_resolutions};
use jphast_core::rtp::ResyncPoint;
use jphast_core::{Arena, Codestream};

/// The lengths in these segments do not apply to the repaired codestream.
const LENGTH_MARKERS: [u16; 3] = [TLM, PLM, PLT];
/// With any of these, a tile's packets are not parsed, and all count as lost.
const UNSUPPORTED_MARKERS: [u16; 3] = [POC, PPM, PPT];
/// The body of the COM marker segment that marks a repaired codestream, even after it is renamed.
const DAMAGE_COMMENT: &[u8] = b"\0\x01Damaged: jphast receive has replaced data that was lost in transit";
/// The length of a marker and its length field.
const SEGMENT_START_LEN: usize = (MARKER_LEN + LENGTH_FIELD_LEN) as usize;

/// What a repaired codestream lacks.
#[derive(Debug, Default)]
pub struct Damage {
    /// The JPEG 2000 packets of the frame, those that were lost, and those of the latter that an earlier frame gave.
    pub packet_count: u64,
    pub lost_packet_count: u64,
    pub copied_packet_count: u64,
    /// Whether the Extended Header is that of another frame.
    pub has_copied_header: bool,
    /// The sorted, disjoint ranges of image rows that may differ from those of the intact frame.
    pub rows: Vec<Span>,
}

/// The input of [`repair_frame`].
pub struct RepairInput<'a> {
    pub frame: &'a Frame,
    /// The frame's own header, or else that of another frame.
    pub header: ExtendedHeader<'a>,
    pub is_header_copied: bool,
    /// Whether any row may be wrong, even if its packets have arrived.
    pub are_all_rows_suspect: bool,
    /// A complete codestream to copy lost packets from.
    pub previous: Option<&'a [u8]>,
    /// The limit on the empty packets, and on the tables, that the header may require. It also bounds the time.
    pub max_len: usize,
}

/// Returns the repaired codestream. Fails if the header is invalid or unsupported, or exceeds `input.max_len`.
pub fn repair_frame(input: &RepairInput) -> Result<(Vec<u8>, Damage)> {
    let codestream = Codestream::open(input.header.bytes)?;
    let has_same_parameters =
        |header: &ExtendedHeader| are_equivalent(header.main_segments, input.header.main_segments);
    let previous_fragments = input.previous.and_then(|previous| {
        Some(split_codestream(previous, &ExtendedHeader::parse(previous).filter(has_same_parameters)?))
    });
    let mut builder = CodestreamBuilder {
        input,
        codestream,
        fragments: &find_fragments(input.frame),
        previous_fragments: &previous_fragments.unwrap_or_default(),
        output: Vec::with_capacity(input.frame.data.len()),
        damage: Damage { has_copied_header: input.is_header_copied, ..Damage::default() },
        required_len: 0,
    };
    builder.write_main_header();
    let grid = *codestream.defaults().grid();
    (0..grid.tile_count() as u32).try_for_each(|tile_index| builder.write_tile(tile_index))?;
    let CodestreamBuilder { mut output, mut damage, .. } = builder;
    output.extend(EOC_BYTES);
    if input.are_all_rows_suspect {
        damage.rows = vec![grid.image.y];
    }
    // Each row of a Bayer image's components is two rows of pixels.
    let shift = codestream.bayer_pattern().is_some().into();
    for rows in &mut damage.rows {
        *rows = rows.intersect(grid.image.y).relative_to(grid.image.y.start).to_grid_coordinates(shift);
    }
    Ok((output, damage))
}

/// Returns whether two headers have the same coding parameters.
fn are_equivalent(first: &[u8], second: &[u8]) -> bool {
    let is_parameter = |(marker, _): &(u16, &[u8])| *marker != COM && !LENGTH_MARKERS.contains(marker);
    split_segments(first).filter(is_parameter).eq(split_segments(second).filter(is_parameter))
}

fn has_unsupported_segment(header: &[u8]) -> bool {
    split_segments(header).any(|(marker, _)| UNSUPPORTED_MARKERS.contains(&marker))
}

struct CodestreamBuilder<'a> {
    input: &'a RepairInput<'a>,
    codestream: Codestream<'a>,
    fragments: &'a [Fragment<'a>],
    previous_fragments: &'a [Fragment<'a>],
    output: Vec<u8>,
    damage: Damage,
    /// The amount that counts towards [`RepairInput::max_len`] so far.
    required_len: u64,
}

/// The two sources of a tile's packets.
struct PacketSources<'a> {
    received: PacketCursor<'a, 'a>,
    previous: PacketCursor<'a, 'a>,
}

impl<'a> CodestreamBuilder<'a> {
    fn reserve(&mut self, len: u64) -> Result<()> {
        self.required_len = self.required_len.saturating_add(len);
        let max_len = self.input.max_len;
        ensure!(
            self.required_len <= max_len as u64,
            "its header requires more than the {max_len} bytes of --max-frame-size"
        );
        Ok(())
    }

    fn write_main_header(&mut self) {
        self.output.extend(SOC.to_be_bytes());
        self.copy_segments(self.input.header.main_segments, self.input.is_header_copied);
        self.output.extend(COM.to_be_bytes());
        self.output.extend((DAMAGE_COMMENT.len() as u16 + LENGTH_FIELD_LEN).to_be_bytes());
        self.output.extend(DAMAGE_COMMENT);
    }

    /// The comments of another frame may have its capture time or its exposure, so only the Bayer pattern is retained.
    fn copy_segments(&mut self, header: &[u8], is_from_other_frame: bool) {
        for (marker, segment) in split_segments(header) {
            let is_frame_comment = marker == COM && !segment[SEGMENT_START_LEN..].starts_with(BAYER_COMMENT[0]);
            let is_obsolete = LENGTH_MARKERS.contains(&marker) || UNSUPPORTED_MARKERS.contains(&marker);
            if !(is_obsolete || is_from_other_frame && is_frame_comment) {
                self.output.extend_from_slice(segment);
            }
        }
    }

    fn write_tile(&mut self, tile_index: u32) -> Result<()> {
        const EMPTY_HEADER: &[u8] = &SOD.to_be_bytes();
        let received = PacketCursor::new(self.fragments, tile_index);
        let previous = PacketCursor::new(self.previous_fragments, tile_index);
        let received_header = received.first_header();
        let first_header = Some(self.input.header.first_part).filter(|header| header.tile_index == tile_index);
        let get_segments = |header: Option<TilePartHeader<'a>>| header.map_or(EMPTY_HEADER, |header| header.segments);
        let segments = get_segments(received_header.or(first_header).or(previous.first_header()));
        let parameters = self.codestream.read_tile_parameters(segments)?;

        let is_parsable =
            !has_unsupported_segment(self.input.header.main_segments) && !has_unsupported_segment(segments);
        let has_one_layer = parameters.tile_style().layer_count == 1;
        let can_copy = has_one_layer && are_equivalent(get_segments(previous.first_header()), segments);
        let sources = PacketSources {
            received: if is_parsable { received } else { PacketCursor::new(&[], 0) },
            previous: if is_parsable && can_copy { previous } else { PacketCursor::new(&[], 0) },
        };

        let part_offset = self.output.len();
        self.output.extend(SOT_PREFIX);
        self.output.extend((tile_index as u16).to_be_bytes());
        let psot_offset = self.output.len();
        // Psot, TPsot and TNsot.
        self.output.extend([0, 0, 0, 0, 0, 1]);
        self.copy_segments(segments, received_header.is_none());
        self.output.extend(SOD.to_be_bytes());
        self.write_packets(&parameters, tile_index, sources)?;
        let psot = u32::try_from(self.output.len() - part_offset)?.to_be_bytes();
        self.output[psot_offset..][..psot.len()].copy_from_slice(&psot);
        Ok(())
    }

    fn write_packets(
        &mut self,
        parameters: &TileParameters,
        tile_index: u32,
        mut sources: PacketSources,
    ) -> Result<()> {
        self.reserve(parameters.count_resolutions() * size_of::<Resolution>() as u64)?;
        let resolutions: Vec<_> = build_cropped_resolutions(parameters, tile_index, Rect::default(), 0, 0).collect();
        let tile = Tile::new(parameters, tile_index, &resolutions);
        let flags = parameters.read_coding_style_flags();
        let empty_len = make_empty_packet(flags, 0).count() as u64 * u64::from(tile.style.layer_count);
        resolutions
            .iter()
            .try_for_each(|resolution| self.reserve(resolution.precincts.area().saturating_mul(empty_len)))?;

        let max_tile_len = self.input.frame.data.len().max(self.input.previous.map_or(0, <[u8]>::len)) as u64;
        let arena_len = PacketSplitter::compute_arena_len(&tile, max_tile_len)
            .saturating_add(Progression::arena_len(resolutions.len() as u64) + Arena::MAX_ALIGN_PADDING);
        self.reserve(arena_len)?;
        let mut workspace = vec![0; arena_len as usize];
        let mut arena = Arena::new(&mut workspace);
        let mut splitter = PacketSplitter::new(&tile, max_tile_len, &mut arena)?;
        // A resync point does not say which layer it starts.
        let has_resync_points = tile.style.layer_count == 1 && parameters.grid().tile_count() == 1;

        for (packet_index, packet) in Progression::new(&tile, &mut arena)?.enumerate() {
            let precinct_id = has_resync_points.then(|| compute_precinct_id(&tile, &packet)).flatten();
            let previous_bytes = sources.previous.read_packet(&mut splitter, &packet, None);
            let received_bytes = sources.received.read_packet(&mut splitter, &packet, precinct_id);
            match received_bytes.or(previous_bytes) {
                Some(bytes) => self.output.extend_from_slice(bytes),
                None => self.output.extend(make_empty_packet(flags, packet_index)),
            }
            self.damage.packet_count += 1;
            if received_bytes.is_none() {
                self.damage.lost_packet_count += 1;
                self.damage.copied_packet_count += u64::from(previous_bytes.is_some());
                insert_rows(&mut self.damage.rows, compute_affected_rows(&packet).intersect(tile.rect.y));
            }
        }
        Ok(())
    }
}

/// Returns an empty packet, with the markers that the `flags` of Scod declare (T.800 A.8 and B.10.3).
fn make_empty_packet(flags: u8, packet_index: usize) -> impl Iterator<Item = u8> {
    const LSOP: u16 = 4;
    let sop = [SOP, LSOP, packet_index as u16].into_iter().filter(move |_| flags & MAY_HAVE_SOP != 0);
    let eph = [EPH].into_iter().filter(move |_| flags & HAS_EPH != 0);
    sop.flat_map(u16::to_be_bytes).chain([0]).chain(eph.flat_map(u16::to_be_bytes))
}

/// A tile-component's precincts are numbered in raster order, from its lowest resolution up (T.808 A.3.2.1).
fn compute_precinct_id(tile: &Tile, packet: &Packet) -> Option<u32> {
    let Resolution { first_precinct_index, precincts, component, index, .. } = *packet.resolution;
    let lowest = &tile.resolutions[packet.resolution_index as usize - usize::from(index)];
    let first_index = first_precinct_index - lowest.first_precinct_index;
    let component_count = tile.resolutions.last()?.component + 1;
    let precinct_index = first_index + precincts.raster_index(packet.precinct) as u64;
    ResyncPoint::compute_precinct_id(component, component_count, precinct_index)
}

/// Returns the rows of the reference grid whose samples depend on `packet`.
fn compute_affected_rows(packet: &Packet) -> Span {
    let resolution = packet.resolution;
    let size_log2 = resolution.precinct_size_log2[1] + resolution.reduction;
    let radius = resolution.filter_radius(resolution.reduction + u8::from(resolution.index > 0));
    let subsampling = u128::from(resolution.format().subsampling[1]);
    let start = (u128::from(packet.precinct[1]) << size_log2).saturating_sub(radius.into());
    let end = ((u128::from(packet.precinct[1]) + 1) << size_log2) + u128::from(radius);
    let to_grid_row = |row: u128| u32::try_from(row * subsampling).unwrap_or(u32::MAX);
    Span { start: to_grid_row(start), end: to_grid_row(end) }
}

/// Adds `rows` to `ranges`, which remain sorted and disjoint.
fn insert_rows(ranges: &mut Vec<Span>, rows: Span) {
    if rows.is_empty() {
        return;
    }
    let start_index = ranges.partition_point(|range| range.end < rows.start);
    let end_index = ranges.partition_point(|range| range.start <= rows.end);
    let merged = ranges.drain(start_index..end_index).fold(rows, Span::union);
    ranges.insert(start_index, merged);
}
