//! The encoder for firmware. It takes a sensor's lines and outputs the codestream while they are still arriving.
//!
//! Its memory does not depend on the image height, and is known at compile time. It outputs the image in *stripes* of a
//! few rows, each of which has complete precincts. Lossless output is identical to that of the other encoders with
//! [`Setup::settings`]. Lossy output is the same on every processor.
//!
//! ```
//! use jphast_core::camera::{Encoder, Packing, Pixels, Setup, Status};
//! use jphast_core::{Bayer, Simd};
//!
//! const SETUP: Setup = Setup::new(64, 48, Pixels::Bayer(Bayer::Rggb), Packing::Raw12);
//! let mut workspace = [0; SETUP.workspace_len(Simd::Scalar)];
//! let mut encoder = Encoder::<i16>::new(&SETUP, Simd::Scalar, &mut workspace)?;
//!
//! let mut page = [0; 256];
//! let mut file = Vec::new();
//! for line in [[0x5A; SETUP.line_len()]; 48] {
//!     let mut remaining = &line[..];
//!     loop {
//!         let progress = encoder.encode(remaining, &mut page)?;
//!         file.extend_from_slice(&page[..progress.written]);
//!         remaining = &remaining[progress.consumed..];
//!         if progress.status != Status::OutputFull {
//!             break;
//!         }
//!     }
//! }
//! assert!(file.ends_with(&[0xFF, 0xD9]));
//! assert!(file.len() as u64 <= SETUP.max_output_len());
//! # Ok::<(), jphast_core::camera::Error>(())
//! ```

mod colour;
mod encoder;
mod fixed_point;
mod input;
mod layout;
mod lifting;
mod metadata;
mod packet_order;
mod packet_queue;
mod packets;
mod packing;
mod pixel_format;
mod progress;
mod quantiser;
mod rate_control;
mod rate_model;
mod scheduler;
mod setup;
mod size_curve;
mod transform;

pub use encoder::Encoder;
pub use metadata::{FrameMetadata, MetadataError};
pub use packing::Packing;
pub use pixel_format::Pixels;
pub use progress::{PacketInfo, Progress, Status, Step};
pub use setup::{Setup, Wavelet};

use crate::{ConfigError, EncodeError, WorkspaceTooSmall};

/// The reason why the camera encoder cannot encode a frame.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("`width` and `height` must be at most {}, got {width}x{height}", Setup::MAX_SIDE)]
    Size { width: u32, height: u32 },
    #[error("`width` must be even for 4:2:2 and 4:2:0, got {0}")]
    OddWidth(u32),
    #[error("`height` must be even for 4:2:0, got {0}")]
    OddHeight(u32),
    #[error("RGB565 requires RGB `pixels` and a `depth` of 6 to 8, got {pixels:?} and {depth}")]
    Rgb565 { pixels: Pixels, depth: u8 },
    #[error("`line_stride` must be 0 or at least the line's {line_len} bytes, got {line_stride}")]
    LineStride { line_stride: u32, line_len: usize },
    #[error("`depth` must be 1 to the packing's {bits} bits, got {depth}")]
    Depth { depth: u8, bits: u8 },
    #[error("`levels` must be at most {max} with this wavelet and stripe, got {levels}")]
    Levels { levels: u8, max: u8 },
    #[error("a `quality` requires the irreversible wavelet")]
    ReversibleQuality,
    #[error("`stripe` must be 4, 8, 16 or 32, got {0}")]
    Stripe(u8),
    #[error("this setup requires an `Encoder<i{bits}>`, got an `Encoder<i{}>`", if *bits == 16 { 32 } else { 16 })]
    Coefficient { bits: u8 },
    #[error("the byte limit must be at least {min_bytes} bytes, the size of a frame with empty packets, got {limit}")]
    Limit { limit: u64, min_bytes: u64 },
    #[error("the limit can be changed only if the setup has a `limit` or the 9/7 wavelet")]
    NoRateControl,
    #[error("the limit must be at most the setup's {max_bytes} bytes, which its buffers are sized for, got {limit}")]
    LimitAboveSetup { limit: u64, max_bytes: u64 },
    #[error("MSB-aligned sample {value:#x} at ({x}, {y}) of component {component} has bits below the highest {depth}")]
    LowBits { component: u8, x: u32, y: u32, value: u16, depth: u8 },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceTooSmall),
}
