//! Video over RTP, in the payload format of RFC 9828 (`video/jpeg2000-scl`).
//!
//! [`Packetiser`] divides the output of the [camera encoder](crate::camera) into datagrams while a frame is still being
//! encoded. It needs one buffer of the size of a datagram, and does no I/O. [`Header`] is the syntax that senders and
//! receivers share. To avoid confusion with JPEG 2000 packets, an RTP packet is called a *datagram* here.
//!
//! ```
//! use jphast_core::Simd;
//! use jphast_core::camera::{Encoder, Packing, Pixels, Setup};
//! use jphast_core::rtp::{DEFAULT_DATAGRAM_LEN, Header, Packetiser, StreamConfig};
//!
//! const SETUP: Setup = Setup::new(64, 48, Pixels::Grey, Packing::U8);
//! let mut workspace = [0; SETUP.workspace_len(Simd::Scalar)];
//! let mut encoder = Encoder::<i16>::new(&SETUP, Simd::Scalar, &mut workspace)?;
//! let mut buffer = [0; DEFAULT_DATAGRAM_LEN];
//! let mut packetiser = Packetiser::new(&SETUP, StreamConfig::new(0x1234_5678, 0), &mut buffer)?;
//!
//! let mut input = &[0x5A; 64 * 48][..];
//! let mut sent = Vec::new();
//! packetiser.start_frame(90_000);
//! while !packetiser.is_frame_sent() {
//!     if let Some(datagram) = packetiser.datagram() {
//!         sent.push(datagram.to_vec());
//!         packetiser.release_datagram();
//!     } else {
//!         let step = encoder.encode_step(input, packetiser.unfilled())?;
//!         input = &input[step.consumed..];
//!         packetiser.advance(&step);
//!     }
//! }
//! let (header, payload) = Header::parse(sent.last().unwrap())?;
//! assert!(header.ends_frame && payload.ends_with(&[0xFF, 0xD9]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod header;
mod packetiser;

pub use header::{BodyFields, ColourCodes, Header, HeaderError, MainFields, PayloadKind, ResyncPoint};
pub use packetiser::{Packetiser, StreamConfig, StreamError};

/// The ticks of the RTP timestamp in one second.
pub const CLOCK_RATE: u32 = 90_000;
/// The longest datagram that fits a 1500-byte Ethernet frame with IPv6 and UDP headers.
pub const DEFAULT_DATAGRAM_LEN: usize = 1452;
