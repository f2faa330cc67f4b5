//! Sends frames as RTP video (RFC 9828) instead of writing them to the store.

use super::log::FrameWriter;
use super::store::{Store, StoreError};
use core::fmt;
use jphast_core::camera::Step;
use jphast_core::rtp::Packetiser;

/// Sends one UDP datagram without blocking. After [`StoreError::Busy`], it is called again with the same bytes.
pub type SendFn<'a> = dyn FnMut(&[u8]) -> Result<(), StoreError> + 'a;

/// Derives the RTP timestamp from the frame number, so that a dropped frame leaves a gap in time.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct FrameClock {
    /// The timestamp of frame 0, which should be random.
    pub first_timestamp: u32,
    /// The frame period, in ticks of [`CLOCK_RATE`](jphast_core::rtp::CLOCK_RATE).
    pub frame_ticks: u32,
}

/// The argument of [`Firmware::send_over_rtp`](super::Firmware::send_over_rtp).
pub struct RtpSender<'a> {
    packetiser: Packetiser<'a>,
    clock: FrameClock,
    send: &'a mut SendFn<'a>,
    frame_len: u32,
}

impl<'a> RtpSender<'a> {
    /// `packetiser` must have the firmware's setup.
    pub fn new(packetiser: Packetiser<'a>, clock: FrameClock, send: &'a mut SendFn<'a>) -> Self {
        Self { packetiser, clock, send, frame_len: 0 }
    }

    fn start_frame(&mut self, frame_number: u32) {
        let FrameClock { first_timestamp, frame_ticks } = self.clock;
        self.packetiser.start_frame(first_timestamp.wrapping_add(frame_number.wrapping_mul(frame_ticks)));
        self.frame_len = 0;
    }

    fn send_datagram(&mut self) -> Result<(), StoreError> {
        self.packetiser.datagram().map(&mut *self.send).transpose()?;
        self.packetiser.release_datagram();
        Ok(())
    }
}

impl fmt::Debug for RtpSender<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("RtpSender").field("clock", &self.clock).finish_non_exhaustive()
    }
}

/// The buffer that the encoder writes to. The methods are those of [`FrameWriter`]. RTP has no commit record, so there
/// a frame counts as committed when its last datagram has been sent.
pub(super) enum FrameOutput<'a> {
    Log(FrameWriter),
    Rtp(RtpSender<'a>),
}

impl FrameOutput<'_> {
    pub fn start_frame(&mut self, frame_number: u32) {
        match self {
            Self::Log(writer) => *writer = FrameWriter::new(),
            Self::Rtp(sender) => sender.start_frame(frame_number),
        }
    }

    pub fn frame_len(&self) -> u32 {
        match self {
            Self::Log(writer) => writer.frame_len(),
            Self::Rtp(sender) => sender.frame_len,
        }
    }

    pub fn is_committed(&self) -> bool {
        match self {
            Self::Log(writer) => writer.is_committed(),
            Self::Rtp(sender) => sender.packetiser.is_frame_sent(),
        }
    }

    pub fn is_awaiting_confirmation(&self) -> bool {
        matches!(self, Self::Log(writer) if writer.is_awaiting_confirmation())
    }

    pub fn needs_flush(&self) -> bool {
        match self {
            Self::Log(writer) => writer.needs_flush(),
            Self::Rtp(sender) => sender.packetiser.datagram().is_some(),
        }
    }

    pub fn unfilled(&mut self) -> &mut [u8] {
        match self {
            Self::Log(writer) => writer.unfilled(),
            Self::Rtp(sender) => sender.packetiser.unfilled(),
        }
    }

    pub fn advance(&mut self, step: &Step) {
        match self {
            Self::Log(writer) => writer.advance(step.written),
            Self::Rtp(sender) => {
                sender.packetiser.advance(step);
                sender.frame_len += step.written as u32;
            }
        }
    }

    pub fn prepare_commit(&mut self, frame_number: u32) {
        if let Self::Log(writer) = self {
            writer.prepare_commit(frame_number);
        }
    }

    pub fn flush(&mut self, store: &mut impl Store) -> Result<(), StoreError> {
        match self {
            Self::Log(writer) => writer.flush_page(store),
            Self::Rtp(sender) => sender.send_datagram(),
        }
    }
}
