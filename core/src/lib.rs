//! HTJ2K (JPEG 2000 Part 15, ITU-T T.814) as pure computation: no `std`, no allocation, no I/O and no threads.
//!
//! [`Encoder`] and [`Decoder`] process one row at a time, in a workspace that the caller sizes and provides. Their
//! output does not depend on the instruction set, or on how the work is scheduled.
//!
//! [`camera::Encoder`] is for firmware. Its memory is a constant that does not depend on the image's height. [`rtp`]
//! sends its frames as video, and [`playback`] decodes them from flash.
//!
//! [`block`] encodes and decodes single code-blocks. [`internal`] exports the other stages of the codec to the `jphast`
//! driver and the GPU kernels, and is not a stable API.

#![no_std]
#![deny(unsafe_code)]

#[allow(unsafe_code, reason = "unchecked accesses in the vector coder")]
pub mod block;
mod boxes;
pub mod camera;
mod codestream;
mod config;
mod decoder;
mod encoder;
mod error;
mod geometry;
mod image_info;
pub mod internal;
mod io;
mod marker;
mod packet;
mod pipeline;
pub mod playback;
mod quantise;
#[allow(unsafe_code, reason = "expansions of `dispatch!`")]
mod rate_control;
mod rows;
pub mod rtp;
#[allow(unsafe_code, reason = "unchecked accesses in the vector loops")]
mod samples;
#[allow(unsafe_code, reason = "intrinsics")]
mod simd;
mod tile;
#[cfg(feature = "part1")]
mod transcode;
#[allow(unsafe_code, reason = "unchecked accesses in the vector loops")]
mod wavelet;
mod workspace;
mod writer;

pub use block::BlockCoderType;
pub use boxes::{Container, LabEncoding, MAX_METADATA_LEN, Metadata};
pub use codestream::{Codestream, Request};
pub use config::{Config, ConfigError, Framing, Precincts, Settings};
pub use config::{Profile, photometric_interpretation};
pub use decoder::{Completeness, Decoder};
pub use encoder::Encoder;
pub use error::{DecodeError, EncodeError, Location, PacketHeaderError, SyntaxElement, SyntaxError};
pub use error::{Irregularities, Irregularity, OutputFull};
pub use geometry::Region;
pub use image_info::{
    Bayer, Colour, Component, ImageInfo, Layout, LayoutError, MAX_COMPONENTS, MAX_DEPTH, Sample, SampleType,
};
pub use io::input::{Fetch, Input};
pub use io::output::Output;
pub use quantise::Quantisation;
pub use samples::DepthMeter;
pub use simd::Simd;
pub use tile::Order;
pub use workspace::{Arena, WorkspaceTooSmall};
