//! Divides the camera encoder's output into datagrams (RFC 9828 section 7).
//!
//! A datagram that signals a resync point may hold only one precinct, and the camera's precincts are as short as one
//! byte. So only some precincts are signalled, which ORDH = 0 allows, and the others fill their datagrams. Each stripe
//! starts with a resync point, so no datagram has bytes of two stripes, and a loss cannot affect a later stripe.

use super::{BodyFields, ColourCodes, Header, MainFields, PayloadKind, ResyncPoint};
use crate::Container;
use crate::camera::{PacketInfo, Pixels, Setup, Status, Step};
use crate::marker::{EOC_BYTES, SOC_SIZ_BYTES};
use core::ops::RangeInclusive;

/// The shortest payload has the signature of a codestream, and one byte more. The longest datagram is that of UDP.
const DATAGRAM_LENS: RangeInclusive<usize> = Header::LEN + SOC_SIZ_BYTES.len() + 1..=65_507;
/// The format has no static payload type (RFC 3551 section 3).
const DYNAMIC_PAYLOAD_TYPES: RangeInclusive<u8> = 96..=127;

/// The value of ORDH for PCRL.
const PCRL_ORDER_CODE: u8 = 4;
/// The value of RES for the highest resolution.
const MAX_RESOLUTION_CODE: u8 = 7;

/// The parameters of an RTP stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamConfig {
    /// The identifier of the stream. Choose a new random one for each [`Packetiser`].
    pub ssrc: u32,
    /// The sequence number of the first datagram, which should be random too. Its low 24 bits are used.
    pub first_sequence_number: u32,
    /// The RTP payload type, from 96 to 127. The default is 96.
    pub payload_type: u8,
    /// Within a stripe, a precinct is signalled as a resync point if this many bytes follow the previous one. That
    /// limits the damage from a loss, and costs about one datagram each time. With 0, every precinct has datagrams of
    /// its own, and the stream declares its progression order.
    pub resync_interval: u32,
    /// The colour space to declare. A Bayer image cannot have one.
    pub colour: Option<ColourCodes>,
}

impl StreamConfig {
    /// The default of [`Self::resync_interval`].
    pub const DEFAULT_RESYNC_INTERVAL: u32 = 8192;

    /// Returns the default parameters for a stream with these random numbers.
    pub const fn new(ssrc: u32, first_sequence_number: u32) -> Self {
        Self {
            ssrc,
            first_sequence_number,
            payload_type: *DYNAMIC_PAYLOAD_TYPES.start(),
            resync_interval: Self::DEFAULT_RESYNC_INTERVAL,
            colour: None,
        }
    }
}

/// The reason why a [`Packetiser`] cannot be created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum StreamError {
    #[error("a datagram must have {min} to {max} bytes, got {0}", min = DATAGRAM_LENS.start(), max = DATAGRAM_LENS.end())]
    DatagramLen(usize),
    #[error("`payload_type` must be 96 to 127, got {0}")]
    PayloadType(u8),
    #[error("RTP carries bare codestreams, but `container` is JPH")]
    Container,
    #[error("`colour` must be `None` for a Bayer image")]
    BayerColour,
}

/// The part of the codestream that the encoder has most recently written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Headers,
    Packets,
    Eoc,
}

/// The progress within the current frame.
#[derive(Debug, Default)]
struct FrameState {
    timestamp: u32,
    section: Section,
    /// The number of payload bytes in the buffer.
    buffered_len: usize,
    /// How many of those belong to the complete datagram. The others start the next one.
    complete_len: Option<usize>,
    /// The fields of the Body packet that is being filled. `None` until it has bytes of a JPEG 2000 packet.
    body_fields: Option<BodyFields>,
    /// Whether the encoder is waiting for input, so that waiting for more bytes would add latency.
    needs_flush: bool,
    has_sent_main: bool,
    /// The bytes of the current JPEG 2000 packet that the encoder has yet to write, and that packet's RES.
    unwritten_len: u32,
    resolution_code: u8,
    /// The length of the JPEG 2000 packets from the last resync point on.
    len_since_resync: u32,
}

/// Converts the steps of a [`camera::Encoder`](crate::camera::Encoder) to datagrams. The encoder writes directly into
/// the datagram. See the [module](super) for an example.
#[derive(Debug)]
pub struct Packetiser<'b> {
    buffer: &'b mut [u8],
    config: StreamConfig,
    component_count: u16,
    levels: u8,
    sequence_number: u32,
    frame: FrameState,
}

impl<'b> Packetiser<'b> {
    /// Creates a packetiser for the frames of `setup`. The length of `buffer` is the maximum length of a datagram.
    ///
    /// # Errors
    /// If the length of `buffer` or a field of `config` is out of range, or `setup` selects a JPH file.
    pub fn new(setup: &Setup, config: StreamConfig, buffer: &'b mut [u8]) -> Result<Self, StreamError> {
        if !DATAGRAM_LENS.contains(&buffer.len()) {
            return Err(StreamError::DatagramLen(buffer.len()));
        }
        if !DYNAMIC_PAYLOAD_TYPES.contains(&config.payload_type) {
            return Err(StreamError::PayloadType(config.payload_type));
        }
        if setup.container != Container::Codestream {
            return Err(StreamError::Container);
        }
        let is_bayer = matches!(setup.pixels, Pixels::Bayer(_));
        if is_bayer && config.colour.is_some() {
            return Err(StreamError::BayerColour);
        }
        Ok(Self {
            buffer,
            config,
            component_count: setup.pixels.component_count() as u16,
            levels: setup.select_levels(),
            sequence_number: config.first_sequence_number,
            frame: FrameState::default(),
        })
    }

    /// Starts a frame, and discards the unsent bytes of the previous one. Call it whenever the encoder starts a frame.
    /// `timestamp` must advance by the frame period, in ticks of [`CLOCK_RATE`](super::CLOCK_RATE).
    pub fn start_frame(&mut self, timestamp: u32) {
        self.frame = FrameState { timestamp, ..FrameState::default() };
    }

    /// Returns the output buffer for the encoder's next step. It is empty while there is a [`Self::datagram`].
    pub fn unfilled(&mut self) -> &mut [u8] {
        match self.frame.complete_len {
            Some(_) => &mut [],
            None => &mut self.buffer[Header::LEN + self.frame.buffered_len..],
        }
    }

    /// Records a `step` that the encoder has performed with [`Self::unfilled`] as its output.
    pub fn advance(&mut self, step: &Step) {
        if let Some(packet) = &step.packet {
            self.start_packet(packet);
        }
        let frame = &mut self.frame;
        if frame.section == Section::Packets && frame.unwritten_len == 0 && step.written > 0 {
            frame.section = Section::Eoc;
        }
        frame.buffered_len += step.written;
        frame.unwritten_len = frame.unwritten_len.saturating_sub(step.written as u32);
        frame.needs_flush = step.status == Some(Status::NeedsInput);
        self.complete_if_ready();
    }

    /// Returns the datagram to send next, if one is complete. It remains until [`Self::release_datagram`].
    pub fn datagram(&self) -> Option<&[u8]> {
        self.frame.complete_len.map(|payload_len| &self.buffer[..Header::LEN + payload_len])
    }

    /// Removes [`Self::datagram`], after it has been sent or dropped. Another may be complete immediately.
    pub fn release_datagram(&mut self) {
        let Some(payload_len) = self.frame.complete_len.take() else { return };
        self.buffer[Header::LEN..].copy_within(payload_len..self.frame.buffered_len, 0);
        self.frame.buffered_len -= payload_len;
        self.sequence_number = self.sequence_number.wrapping_add(1);
        self.complete_if_ready();
    }

    /// Returns whether the frame's last datagram has been released.
    pub fn is_frame_sent(&self) -> bool {
        self.frame.section == Section::Eoc && self.frame.buffered_len == 0
    }

    /// Ends the datagram before `packet` unless the two may share it, and updates the fields of the one that has it.
    fn start_packet(&mut self, packet: &PacketInfo) {
        let is_resync_due = packet.starts_stripe || self.frame.len_since_resync >= self.config.resync_interval;
        let precinct_index = packet.precinct_index.into();
        let precinct_id = is_resync_due
            .then(|| ResyncPoint::compute_precinct_id(packet.component.into(), self.component_count, precinct_index))
            .flatten();
        let follows_resync_point = self.frame.body_fields.is_some_and(|fields| fields.resync_point.is_some());
        if self.frame.section == Section::Headers {
            self.complete_main(true);
        } else if self.frame.buffered_len > 0 && (precinct_id.is_some() || follows_resync_point) {
            self.complete_body();
        }
        let frame = &mut self.frame;
        frame.section = Section::Packets;
        frame.unwritten_len = packet.len;
        frame.resolution_code = (MAX_RESOLUTION_CODE + packet.resolution).saturating_sub(self.levels);
        frame.len_since_resync = packet.len.saturating_add(precinct_id.map_or(frame.len_since_resync, |_| 0));
        let fields = frame.body_fields.get_or_insert(BodyFields {
            resolution_code: frame.resolution_code,
            lowest_layer: 0,
            resync_point: precinct_id.map(|precinct_id| ResyncPoint { offset: 0, precinct_id }),
        });
        fields.resolution_code = fields.resolution_code.min(frame.resolution_code);
    }

    fn complete_if_ready(&mut self) {
        let FrameState { section, buffered_len, complete_len, needs_flush, unwritten_len, .. } = self.frame;
        if complete_len.is_some() || buffered_len == 0 {
            return;
        }
        let (filled, free) = self.buffer.split_at(Header::LEN + buffered_len);
        // EOC may follow any packet, and the marker bit requires both of its bytes in one datagram.
        let min_free_len = if unwritten_len == 0 { EOC_BYTES.len() } else { 1 };
        match section {
            Section::Headers if free.is_empty() => self.complete_main(false),
            Section::Packets if needs_flush || free.len() < min_free_len => self.complete_body(),
            Section::Eoc if filled.ends_with(&EOC_BYTES) => self.complete_body(),
            _ => {}
        }
    }

    /// Only the first JPEG 2000 packet shows that the headers have ended. Until then one byte is retained, so that
    /// there is always another Main packet to mark as the last.
    fn complete_main(&mut self, is_last: bool) {
        let fields = MainFields {
            is_last,
            is_only: is_last && !self.frame.has_sent_main,
            order_code: if self.config.resync_interval == 0 { PCRL_ORDER_CODE } else { 0 },
            is_reusable: true,
            uses_block_cache: false,
            colour: self.config.colour,
        };
        self.frame.has_sent_main = true;
        self.complete_datagram(PayloadKind::Main(fields), self.frame.buffered_len - usize::from(!is_last));
    }

    fn complete_body(&mut self) {
        let FrameState { body_fields, buffered_len, unwritten_len, resolution_code, .. } = self.frame;
        self.frame.body_fields = (unwritten_len > 0).then(|| BodyFields { resolution_code, ..BodyFields::default() });
        self.complete_datagram(PayloadKind::Body(body_fields.unwrap_or_default()), buffered_len);
    }

    fn complete_datagram(&mut self, kind: PayloadKind, payload_len: usize) {
        let header = Header {
            payload_type: self.config.payload_type,
            ssrc: self.config.ssrc,
            sequence_number: self.sequence_number,
            timestamp: self.frame.timestamp,
            ends_frame: self.frame.section == Section::Eoc,
            image_type: 0,
            kind,
        };
        self.buffer[..Header::LEN].copy_from_slice(&header.to_bytes());
        self.frame.complete_len = Some(payload_len);
    }
}
