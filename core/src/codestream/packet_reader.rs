//! Reads consecutive packets from a tile's tile-parts (T.800 B.9 and B.11).
//!
//! A packet header either precedes its body, or is packed in PPM or PPT. SOP and EPH are accepted wherever they may
//! occur, regardless of Scod.

use super::length_markers::PacketLens;
use super::packed_headers::PackedHeaders;
use super::tile_part::OpenTilePart;
use super::{PacketScan, TilePart, TileReader};
use crate::io::range::InputRange;
use crate::marker::{EOC_BYTES, EPH, PPM, PPT, SOP};
use crate::packet::{HeaderBitReader, PacketHeaderParser, ReadAtFn};
use crate::tile::Packet;
use crate::{DecodeError, Irregularity, Location, PacketHeaderError, SyntaxElement, SyntaxError, boxes};

/// The length in bytes of Lsop and Nsop (T.800 A.8.1).
const SOP_BODY_LEN: usize = 4;

/// A cursor over a tile's packets.
pub(super) struct PacketReader<'a> {
    tile_reader: &'a TileReader<'a>,
    /// The tile-part that `data` belongs to, or the first one before any is opened.
    current_part: TilePart,
    /// The unread bytes of `current_part`.
    data: InputRange<'a>,
    later_parts: &'a [TilePart],
    /// `None` until a tile-part with packed headers is opened.
    packed_cursor: Option<PackedCursor<'a>>,
    /// The unread PLT entries of `current_part`, if they are in use.
    packet_lens: Option<PacketLens<'a>>,
    may_use_plt: bool,
    pub has_used_plt: bool,
    pub scan: PacketScan,
}

/// The position in the packed packet headers, which may be one or more tile-parts ahead of the packet bodies.
struct PackedCursor<'a> {
    /// The unread headers of one tile-part.
    headers: PackedHeaders<'a>,
    later_parts: &'a [TilePart],
}

/// The lengths in bytes of the two parts of a packet.
pub(super) struct PacketSize {
    /// Includes any SOP marker segment and EPH marker.
    pub header_len: u64,
    pub body_len: u64,
}

impl<'a> PacketReader<'a> {
    pub fn new(tile_reader: &'a TileReader<'a>, parts: &'a [TilePart], may_use_plt: bool) -> Self {
        Self {
            tile_reader,
            current_part: parts.first().copied().unwrap_or_default(),
            data: InputRange::EMPTY,
            later_parts: parts,
            packed_cursor: None,
            packet_lens: None,
            may_use_plt,
            has_used_plt: false,
            scan: PacketScan::default(),
        }
    }

    /// Returns whether all data and all packed headers have been consumed.
    pub fn is_exhausted(&mut self) -> bool {
        self.advance_to_data().is_ok() && self.data.len == 0 && self.advance_packed_headers() == Ok(false)
    }

    /// Checks the data after the tile's last packet.
    pub fn check_trailing_data(&mut self) -> Result<(), DecodeError> {
        let allows_partial = self.tile_reader.window.allows_partial;
        if !allows_partial {
            self.advance_to_data()?;
        }
        let box_end = self.tile_reader.codestream.boxes.codestream_box_end;
        check_unread_data(self.data, &self.current_part, allows_partial, box_end, &mut self.scan)
    }

    /// Reads the next packet, and returns the file offset after it. Skips it if it is not required and PLT lists it.
    pub fn read_packet(
        &mut self,
        packet: &Packet,
        parser: &mut PacketHeaderParser,
        is_required: bool,
    ) -> Result<u64, DecodeError> {
        if self.data.len == 0 && self.packed_cursor.is_none() {
            self.advance_to_data()?;
        }
        if self.packed_cursor.is_some() {
            return self.read_packed_packet(packet, parser);
        }
        if self.data.len == 0 {
            return Err(self.make_missing_packets_error());
        }
        self.data = self.data.with_element(SyntaxElement::Packet);
        let start = self.data;
        let plt_len = self.read_plt_entry()?;
        if let Some(len) = plt_len.filter(|_| !is_required) {
            parser.skip_packet(packet);
            self.data.take_range(len)?;
            return Ok(self.data.offset);
        }
        let read_at = |skip_len, buffer: &mut [u8]| start.skipping(skip_len).copy_to(buffer);
        let size = read_packet_header(&read_at, packet, parser, start.location, start.may_be_truncated)?;
        self.data.take_range(size.header_len)?;
        let end_offset = self.consume_body(size.body_len, parser)?;
        start.location.require(plt_len.is_none_or(|len| len == end_offset - start.offset), SyntaxError::PltMismatch)?;
        Ok(end_offset)
    }

    /// Returns the length of the next packet, or `None` if PLT is not in use.
    #[inline]
    fn read_plt_entry(&mut self) -> Result<Option<u64>, DecodeError> {
        match self.packet_lens.as_mut().map(Iterator::next) {
            None => Ok(None),
            Some(Some(len @ 1..)) => Ok(Some(len)),
            Some(_) => Err(self.data.location.make_invalid_error(SyntaxError::PltMismatch)),
        }
    }

    /// Reads the next packet, whose header is in PPM or PPT, and returns the file offset after its body.
    fn read_packed_packet(&mut self, packet: &Packet, parser: &mut PacketHeaderParser) -> Result<u64, DecodeError> {
        let has_header = self.advance_packed_headers()?;
        let Some(PackedCursor { headers, .. }) = self.packed_cursor.as_mut().filter(|_| has_header) else {
            return Err(self.make_missing_packets_error());
        };
        let previous_end = self.data.offset;
        let read_at = |skip_len, buffer: &mut [u8]| Ok(headers.peek_at(skip_len, buffer));
        let location = Location::new(SyntaxElement::Packet, previous_end);
        let size = read_packet_header(&read_at, packet, parser, location, false)?;
        headers.unread_range.start += size.header_len;
        match self.advance_to_data() {
            // An empty packet has at most an SOP in the data, so it is complete without the next tile-part.
            Err(DecodeError::Truncated { .. }) if size.body_len == 0 => return Ok(previous_end),
            result => result?,
        }
        self.data = self.data.with_element(SyntaxElement::Packet);
        if self.data.skip_marker(SOP)? {
            self.data.take_range(SOP_BODY_LEN as u64)?;
        } else if size.body_len > 0 && self.data.len == 0 {
            return Err(self.make_missing_packets_error());
        }
        self.consume_body(size.body_len, parser)
    }

    /// Consumes a packet body, and returns the file offset after it. If it is truncated, the contributions that are
    /// complete are still recorded.
    #[inline]
    fn consume_body(&mut self, body_len: u64, parser: &mut PacketHeaderParser) -> Result<u64, DecodeError> {
        parser.commit_contributions(self.data.offset, self.data.len.min(body_len));
        self.data.take_range(body_len)?;
        Ok(self.data.offset)
    }

    fn make_missing_packets_error(&self) -> DecodeError {
        let may_be_truncated = self.tile_reader.window.allows_partial || self.current_part.may_lack_data();
        self.current_part.location().make_overrun_error(may_be_truncated, SyntaxError::MissingPackets)
    }

    /// Opens tile-parts until `data` is not empty or none remain.
    fn advance_to_data(&mut self) -> Result<(), DecodeError> {
        while self.data.len == 0
            && let Some(part) = self.later_parts.split_off_first()
        {
            let has_unused_plt_entry = self.packet_lens.as_mut().is_some_and(|lens| lens.next().is_some());
            if has_unused_plt_entry && !self.data.may_be_truncated {
                return Err(self.current_part.location().make_invalid_error(SyntaxError::PltMismatch));
            }
            self.open_part(part)?;
        }
        Ok(())
    }

    fn open_part(&mut self, part: &TilePart) -> Result<(), DecodeError> {
        let TileReader { codestream, parameters, .. } = self.tile_reader;
        let OpenTilePart { header, data } = codestream.open_tile_part(part)?;
        self.data = data;
        self.current_part = *part;
        self.scan.irregularities |= header.irregularities;
        let repeats_parameters = !part.is_first() && parameters.check_repeated_segments(&header)?;
        self.scan.irregularities.insert_if(repeats_parameters, Irregularity::RepeatedMarker);

        let has_packed_headers = header.has_marker(PPT) || parameters.main_header().has_marker(PPM);
        if has_packed_headers && self.packed_cursor.is_none() {
            self.packed_cursor = Some(self.make_packed_cursor(part, self.later_parts)?);
        }
        // Packed headers cannot be skipped, because PLT does not give their lengths.
        self.packet_lens =
            PacketLens::from_header(&header).filter(|_| self.may_use_plt && self.packed_cursor.is_none());
        self.has_used_plt |= self.packet_lens.is_some();
        Ok(())
    }

    /// Advances `packed_cursor` to a tile-part with unread packed headers. Returns whether there is one.
    fn advance_packed_headers(&mut self) -> Result<bool, DecodeError> {
        while let Some(cursor) = &self.packed_cursor {
            if !cursor.headers.unread_range.is_empty() {
                return Ok(true);
            }
            let Some((part, later_parts)) = cursor.later_parts.split_first() else { break };
            self.packed_cursor = Some(self.make_packed_cursor(part, later_parts)?);
        }
        Ok(false)
    }

    /// Returns a cursor at the first packed header of `part`, which `later_parts` follow.
    fn make_packed_cursor(
        &self,
        part: &TilePart,
        later_parts: &'a [TilePart],
    ) -> Result<PackedCursor<'a>, DecodeError> {
        let main_header = self.tile_reader.parameters.main_header();
        let headers = if main_header.has_marker(PPM) {
            let [start, end] = part.ppm_range;
            let mut headers = PackedHeaders::new(main_header, PPM)?;
            headers.unread_range = start.into()..end.into();
            headers
        } else {
            PackedHeaders::new(&self.tile_reader.codestream.open_tile_part(part)?.header, PPT)?
        };
        Ok(PackedCursor { headers, later_parts })
    }
}

/// Checks `data`, the bytes of `part` after the tile's last packet, and records the result in `scan`.
pub(super) fn check_unread_data(
    data: InputRange,
    part: &TilePart,
    allows_partial: bool,
    box_end: Option<u64>,
    scan: &mut PacketScan,
) -> Result<(), DecodeError> {
    let starts_with_eoc = data.starts_with(&EOC_BYTES)?;
    if part.is_open_ended() && starts_with_eoc {
        // The search from the end of the file found a later EOC, such as that of a further image.
        let codestream_end = data.offset + EOC_BYTES.len() as u64;
        scan.irregularities |= boxes::check_trailing_boxes(data.input, codestream_end, box_end)?;
        scan.codestream_end = Some(codestream_end);
    } else if part.is_open_ended() && part.may_lack_data() && data.len > 1 && !allows_partial {
        // Fill bytes that replace missing data parse as empty packets, and leave a remainder.
        return Err(part.location().make_truncated_error());
    } else if data.len > EOC_BYTES.len() as u64 {
        // A corrupted packet header can parse as an empty packet, which leaves its body unread.
        let cause = SyntaxError::TrailingData { offset: data.offset, len: data.len };
        part.location().require(data.is_padding()?, cause)?;
        scan.irregularities.insert(Irregularity::UnusedTileData);
    }
    Ok(())
}

/// Parses the header of `packet` from the bytes that `read_at` gives, with any SOP before it and any EPH after it.
///
/// Errors refer to `location`. Running out of bytes counts as truncation if `may_be_truncated` is set.
pub(super) fn read_packet_header(
    read_at: &ReadAtFn,
    packet: &Packet,
    parser: &mut PacketHeaderParser,
    location: Location,
    may_be_truncated: bool,
) -> Result<PacketSize, DecodeError> {
    let mut bits = HeaderBitReader::new(read_at);
    bits.skip_marker(SOP, SOP_BODY_LEN);
    let parse_result = parser.read_header(&mut bits, packet);
    bits.skip_padding();
    bits.skip_marker(EPH, 0);
    // An overrun takes precedence, because the zeros that are read beyond the end can cause other errors.
    let Some(header_len) = bits.finish()? else {
        return Err(location.make_overrun_error(may_be_truncated, PacketHeaderError::Overrun.into()));
    };
    let body_len = parse_result.map_err(|cause| location.make_invalid_error(cause.into()))?;
    Ok(PacketSize { header_len, body_len })
}
