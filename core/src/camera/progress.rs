//! What a call of the encoder reports.

#[cfg(doc)]
use super::Encoder;

/// The result of a call of [`Encoder::encode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Progress {
    /// The number of bytes read from the start of the input.
    pub consumed: usize,
    /// The number of bytes written to the start of the output.
    pub written: usize,
    /// The reason why the call returned.
    pub status: Status,
}

/// The result of a call of [`Encoder::encode_step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Step {
    /// The number of bytes read from the start of the input.
    pub consumed: usize,
    /// The number of bytes written to the start of the output. They belong to only one of the headers, a packet or EOC.
    pub written: usize,
    /// `None` if the encoder can continue with the remaining input and output.
    pub status: Option<Status>,
    /// The packet that the written bytes start, if they start one.
    pub packet: Option<PacketInfo>,
}

/// Describes a JPEG 2000 packet (T.800 B.9), for a transport that signals them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PacketInfo {
    /// The index of its component.
    pub component: u8,
    /// Its resolution level, which is 0 for the lowest.
    pub resolution: u8,
    /// The index of its precinct in the component, by resolution level and then in raster order.
    pub precinct_index: u32,
    /// The index of its stripe in the frame.
    pub stripe_index: u32,
    /// Whether it is the first packet of that stripe.
    pub starts_stripe: bool,
    /// Its length in bytes.
    pub len: u32,
}

/// What an [`Encoder`] needs in order to continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Status {
    /// All input has been consumed. Call again with more.
    NeedsInput,
    /// The output buffer is full. Call again with a new one, and with the input that has not been consumed.
    OutputFull,
    /// The frame is complete.
    Done {
        /// Whether the frame decodes to exactly the input samples. With the 5/3 wavelet and no limit, it always does.
        is_lossless: bool,
    },
}
