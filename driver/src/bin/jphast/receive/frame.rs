//! Concatenates the payloads of a stream's sorted datagrams to frames, and records where bytes are missing.

use super::datagram::Datagram;
use jphast_core::internal::marker::{EOC_BYTES, SOC_SIZ_BYTES};
use jphast_core::rtp::{Header, MainFields, PayloadKind};
use std::collections::VecDeque;

/// The start of a precinct's packet in [`Frame::data`].
#[derive(Clone, Copy)]
pub struct PrecinctStart {
    pub offset: usize,
    pub precinct_id: u32,
}

/// All that has arrived of one codestream.
pub struct Frame {
    /// The number of times that the sender has restarted before this frame.
    pub stream_index: u64,
    /// The header of the first datagram that has arrived.
    pub first_header: Header,
    /// The fields of the last Main packet that has arrived.
    pub main_fields: Option<MainFields>,
    pub data: Vec<u8>,
    /// The offsets in `data` at which bytes are missing, other than at its start and its end.
    pub gap_offsets: Vec<usize>,
    pub precinct_starts: Vec<PrecinctStart>,
    /// Whether the datagram with the marker bit has arrived.
    pub has_end: bool,
    /// Whether payloads were discarded to limit the memory.
    pub is_too_long: bool,
    pub datagram_count: u64,
    /// The datagrams that are missing from this frame, or between it and its neighbours.
    pub lost_count: u64,
}

impl Frame {
    fn new(stream_index: u64, first_header: Header) -> Self {
        Self {
            stream_index,
            first_header,
            main_fields: None,
            data: Vec::new(),
            gap_offsets: Vec::new(),
            precinct_starts: Vec::new(),
            has_end: false,
            is_too_long: false,
            datagram_count: 0,
            lost_count: 0,
        }
    }

    pub fn memory_len(&self) -> usize {
        size_of::<Self>() + self.data.len() + size_of_val(&*self.gap_offsets) + size_of_val(&*self.precinct_starts)
    }

    /// Returns the bytes from the start of the codestream to the first gap, which are none if the start is lost.
    pub fn prefix(&self) -> &[u8] {
        let starts_with_main = matches!(self.first_header.kind, PayloadKind::Main(_));
        let prefix = &self.data[..self.gap_offsets.first().copied().unwrap_or(self.data.len())];
        if starts_with_main && prefix.starts_with(&SOC_SIZ_BYTES) { prefix } else { &[] }
    }

    pub fn is_complete(&self) -> bool {
        self.has_end && !self.is_too_long && self.gap_offsets.is_empty() && self.prefix().ends_with(&EOC_BYTES)
    }

    /// Returns whether `header` has the time and the field of this frame.
    fn has_image_of(&self, header: &Header) -> bool {
        self.first_header.timestamp == header.timestamp && self.first_header.image_type == header.image_type
    }

    fn is_continued_by(&self, header: &Header) -> bool {
        let expects_main = self.main_fields.is_some_and(|fields| !fields.is_last);
        self.has_image_of(header) && (expects_main || matches!(header.kind, PayloadKind::Body(_)))
    }

    fn append(&mut self, datagram: &Datagram, lost_count: u64, max_len: usize) {
        let Header { kind, ends_frame, .. } = datagram.header;
        let is_start = self.data.is_empty() && matches!(kind, PayloadKind::Main(_));
        let payload = if is_start { datagram.skip_padding() } else { &datagram.payload };
        let offset = self.data.len();
        self.datagram_count += 1;
        self.lost_count += lost_count;
        self.has_end = ends_frame;
        self.is_too_long |= self.memory_len() + payload.len() > max_len;
        if self.is_too_long {
            return;
        }
        if lost_count > 0 && offset > 0 {
            self.gap_offsets.push(offset);
        }
        match kind {
            PayloadKind::Main(fields) => self.main_fields = Some(fields),
            PayloadKind::Body(fields) => {
                if let Some(point) = fields.resync_point.filter(|point| usize::from(point.offset) < payload.len()) {
                    let offset = offset + usize::from(point.offset);
                    self.precinct_starts.push(PrecinctStart { offset, precinct_id: point.precinct_id });
                }
            }
        }
        self.data.extend_from_slice(payload);
        if ends_frame {
            self.remove_padding(offset);
        }
    }

    /// Removes the bytes after EOC, which ends in the payload at `payload_offset`.
    fn remove_padding(&mut self, payload_offset: usize) {
        let start = payload_offset.saturating_sub(1);
        if let Some(index) = self.data[start..].array_windows().rposition(|bytes| *bytes == EOC_BYTES) {
            self.data.truncate(start + index + EOC_BYTES.len());
        }
    }
}

pub struct FrameAssembler {
    stream_index: u64,
    max_len: usize,
    open_frame: Option<Frame>,
    /// The last datagram with the marker bit, until the next frame starts.
    end_header: Option<Header>,
    /// The datagrams that have been lost since then.
    lost_count: u64,
}

impl FrameAssembler {
    pub fn new(stream_index: u64, max_len: usize) -> Self {
        Self { stream_index, max_len, open_frame: None, end_header: None, lost_count: 0 }
    }

    /// Adds the next `datagram`, before which `lost_count` are missing. Appends any frames that it ends to `frames`.
    pub fn add_datagram(&mut self, datagram: &Datagram, lost_count: u64, frames: &mut VecDeque<Frame>) {
        let header = datagram.header;
        self.lost_count += lost_count;
        if self.is_padding(&header) {
            return;
        }
        if let Some(frame) = self.open_frame.as_mut().filter(|frame| !frame.is_continued_by(&header)) {
            frame.lost_count += std::mem::take(&mut self.lost_count);
            self.close_frame(frames);
        }
        let frame = self.open_frame.get_or_insert_with(|| Frame::new(self.stream_index, header));
        frame.append(datagram, std::mem::take(&mut self.lost_count), self.max_len);
        self.end_header = header.ends_frame.then_some(header);
        if header.ends_frame {
            self.close_frame(frames);
        }
    }

    /// Returns whether `header` belongs to a Body packet between two codestreams.
    fn is_padding(&self, header: &Header) -> bool {
        let is_same_image = |end: Header| (end.timestamp, end.image_type) == (header.timestamp, header.image_type);
        let precedes_next_frame = self.end_header.is_some_and(|end| self.lost_count == 0 || is_same_image(end));
        precedes_next_frame && matches!(header.kind, PayloadKind::Body(_))
    }

    /// Appends the current frame, if there is one, to `frames`.
    pub fn close_frame(&mut self, frames: &mut VecDeque<Frame>) {
        frames.extend(self.open_frame.take());
    }
}
