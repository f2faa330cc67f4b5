//! Reads the packets of a tile that has one tile-part, without borrowing the headers that describe it.

use super::packet_reader::{check_unread_data, read_packet_header};
use super::{PacketScan, TilePart, TileReader};
use crate::io::range::InputRange;
use crate::marker::{MARKER_LEN, PPM, PPT};
use crate::packet::PacketHeaderParser;
use crate::tile::Packet;
use crate::{DecodeError, Input, SyntaxElement, SyntaxError};
use core::cell::RefCell;

/// The number of bytes of a packet header that are read at a time. Most headers of three code-blocks fit.
const HEADER_READ_LEN: usize = 16;

/// The latest bytes that were read for a packet header. After a short packet, they contain the next header too.
#[derive(Clone, Copy, Debug, Default)]
struct HeaderCache {
    offset: u64,
    len: usize,
    bytes: [u8; HEADER_READ_LEN],
}

impl HeaderCache {
    /// Copies the first bytes of `data` to `buffer`, and returns their count. It is enough for a marker, unless `data`
    /// is shorter.
    fn copy_prefix(&mut self, data: InputRange, buffer: &mut [u8]) -> Result<usize, DecodeError> {
        if data.offset < self.offset || data.offset + u64::from(MARKER_LEN) > self.offset + self.len as u64 {
            self.len = data.copy_to(&mut self.bytes)?;
            self.offset = data.offset;
        }
        let bytes = &self.bytes[(data.offset - self.offset) as usize..self.len];
        buffer[..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    }
}

/// A cursor over the packets of one tile-part. Each call passes the file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PacketStream {
    part: TilePart,
    /// The unread bytes. Its input is a placeholder.
    data: InputRange<'static>,
    cache: HeaderCache,
    allows_partial: bool,
    /// See [`ParsedBoxes::codestream_box_end`](crate::boxes::ParsedBoxes).
    box_end: Option<u64>,
}

impl PacketStream {
    /// Returns a cursor at the first packet of `part`, the only tile-part of the tile of `reader`.
    pub fn open(reader: &TileReader, part: &TilePart) -> Result<Self, DecodeError> {
        let parameters = reader.parameters();
        if reader.find_poc_header().is_some() {
            return Err(DecodeError::unsupported("playback of progression order changes (POC)"));
        }
        if parameters.main_header().has_marker(PPM) || parameters.tile_header().has_marker(PPT) {
            return Err(DecodeError::unsupported("playback of packed packet headers (PPM or PPT)"));
        }
        Ok(Self {
            part: *part,
            data: reader.codestream.open_tile_part(part)?.data.with_input(Input::Memory(&[])),
            cache: HeaderCache::default(),
            allows_partial: reader.window.allows_partial,
            box_end: reader.codestream.boxes.codestream_box_end,
        })
    }

    /// Parses the header of `packet`, which must be the next one, and skips its body. If the body is truncated,
    /// `parser` still records the contributions that are complete.
    pub fn read_packet(
        &mut self,
        input: Input,
        packet: &Packet,
        parser: &mut PacketHeaderParser,
    ) -> Result<(), DecodeError> {
        if self.data.len == 0 {
            let may_be_truncated = self.allows_partial || self.part.may_lack_data();
            return Err(self.part.location().make_overrun_error(may_be_truncated, SyntaxError::MissingPackets));
        }
        self.data = self.data.with_element(SyntaxElement::Packet);
        let start = self.data.with_input(input);
        let cache = RefCell::new(&mut self.cache);
        let read_at = |skip_len, buffer: &mut [u8]| cache.borrow_mut().copy_prefix(start.skipping(skip_len), buffer);
        let size = read_packet_header(&read_at, packet, parser, start.location, start.may_be_truncated)?;
        self.data.take_range(size.header_len)?;
        parser.commit_contributions(self.data.offset, self.data.len.min(size.body_len));
        self.data.take_range(size.body_len).map(drop)
    }

    /// Checks the data after the last packet.
    pub fn check_trailing_data(&self, input: Input) -> Result<(), DecodeError> {
        let data = self.data.with_input(input);
        check_unread_data(data, &self.part, self.allows_partial, self.box_end, &mut PacketScan::default())
    }
}
