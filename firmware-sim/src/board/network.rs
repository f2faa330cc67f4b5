//! A simulated network interface on the SPI bus, which passes its datagrams to the host.

use super::config::Fault;
use super::state::BoardState;
use super::timing::SPI_BYTE_NS;
use crate::firmware::{FrameClock, StoreError};
use jphast_core::rtp::StreamConfig;

/// The parameters of the RTP stream.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RtpConfig {
    /// The maximum length of a datagram, or 0 to use the store.
    pub datagram_len: u32,
    /// See [`StreamConfig::resync_interval`].
    pub resync_interval: u32,
    /// The SSRC until the first reboot.
    pub ssrc: u32,
    /// The sequence number of the first datagram.
    pub first_sequence_number: u32,
    /// The timestamps.
    pub clock: FrameClock,
}

impl RtpConfig {
    /// The frames go to the store.
    pub const OFF: Self = Self {
        datagram_len: 0,
        resync_interval: 0,
        ssrc: 0,
        first_sequence_number: 0,
        clock: FrameClock { first_timestamp: 0, frame_ticks: 0 },
    };

    /// Returns the stream that starts with frame `frame_number`. The board has no source of random numbers, so a reboot
    /// derives its new SSRC from that number.
    pub fn to_stream_config(self, frame_number: u32) -> StreamConfig {
        let defaults = StreamConfig::new(self.ssrc.wrapping_add(frame_number), self.first_sequence_number);
        StreamConfig { resync_interval: self.resync_interval, ..defaults }
    }
}

impl BoardState<'_> {
    pub fn send_datagram(&mut self, datagram: &[u8]) -> Result<(), StoreError> {
        self.now_ns += SPI_BYTE_NS * datagram.len() as u64;
        match self.active_fault {
            Fault::Stall => Err(StoreError::Busy),
            Fault::PowerLoss | Fault::Reset => {
                self.is_running = false;
                Err(StoreError::Busy)
            }
            _ => self.host.send_datagram(datagram),
        }
    }
}
