//! The results of [`Firmware::poll`](super::Firmware::poll).

/// Whether a frame was stored, or why it was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(u32)]
pub enum FrameStatus {
    /// The frame is stored, and decodes to exactly the sensor's samples.
    Lossless,
    /// The frame is stored, but bit-planes were discarded to meet the byte limit.
    Lossy,
    /// The store accepted the frame and its commit record, and then timed out or corrupted the record's page. Only
    /// reading the log shows whether the frame is stored.
    Unconfirmed,
    /// A line was lost or truncated.
    Overrun,
    /// No line arrived within [`Timeouts::line_us`](super::Timeouts::line_us).
    SensorTimeout,
    /// A sample exceeded the bit depth.
    SampleOutOfRange,
    /// The store was busy for longer than [`Timeouts::page_write_us`](super::Timeouts::page_write_us).
    StoreTimeout,
    /// The store has no free page.
    StoreFull,
    /// The processor lost power or was reset before the frame was stored.
    PowerLost,
    /// The flash ignored the command to program one of the frame's pages.
    StoreWriteProtected,
    /// One of the frame's pages was not erased, or read back incorrectly.
    StoreBadPage,
}

impl FrameStatus {
    /// Returns whether the frame is certainly in the log.
    pub fn is_stored(self) -> bool {
        matches!(self, Self::Lossless | Self::Lossy)
    }

    /// Returns whether the frame is certainly not in the log.
    pub fn is_dropped(self) -> bool {
        !self.is_stored() && self != Self::Unconfirmed
    }
}

/// A frame that the firmware has stored or dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameResult {
    /// The frame's number in the log.
    pub frame_number: u32,
    /// Whether the frame was stored.
    pub status: FrameStatus,
    /// The length of the encoded frame, or 0 if it was dropped.
    pub byte_count: u32,
}

/// The work that one call of [`Firmware::poll`](super::Firmware::poll) did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollEvent {
    /// The firmware waited, dequeued a line, or accessed the store.
    Other,
    /// The first line of a frame has been dequeued. Call `Encoder::set_metadata` or `set_limit` before the next poll.
    FrameStarted {
        /// The frame's number in the log.
        frame_number: u32,
    },
    /// The encoder ran.
    Encoded {
        /// The number of input bytes that it consumed.
        consumed_bytes: usize,
    },
    /// No frame started within the line timeout, so the sensor was restarted.
    SensorRestarted,
    /// A frame was stored or dropped.
    FrameFinished(FrameResult),
}
