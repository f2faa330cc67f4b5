//! A fast HTJ2K (JPEG 2000 Part 15) codec. It uses the CPU's vector instructions and all its cores, and gives the same
//! bytes on every machine. Encoding is lossless by default.
//!
//! ```
//! use jphast::{Component, Format, Image, Settings};
//!
//! let format = Format::new(640, 480, vec![Component::unsigned(12); 3]);
//! let pixels: Vec<u16> = (0..640 * 480 * 3).map(|i| (i % 4096) as u16).collect();
//! let file = jphast::encode(&Image::interleaved(format, &pixels[..])?, &Settings::default())?;
//!
//! let decoded = jphast::decode::<u16>(&file)?;
//! assert_eq!(decoded.samples(), pixels);
//! # Ok::<(), jphast::Error>(())
//! ```
//!
//! A [`Decoder`] also decodes regions, reduced sizes and truncated files, and reads only the required bytes from a
//! [`FileSource`], a [`Seekable`] or a [`Remote`].
//! [`Encoder::rows`] and [`Decoder::rows`] code images that are larger than memory.
//!
//! For many images, reuse an [`Encoder`] or a [`Decoder`], which retain their memory. With the feature `cuda`, they
//! send large batches to a GPU; see [`Backend`].

#![warn(missing_debug_implementations)]
#![cfg_attr(
    not(feature = "cuda"),
    allow(dead_code, unused_imports, reason = "only a GPU backend uses parts of `backend`, `image` and `parallel`")
)]

mod backend;
mod colour;
mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod decoder;
mod dispatch;
mod encoder;
mod error;
mod image;
#[cfg(feature = "image")]
pub mod image_rs;
mod info;
mod memory;
mod options;
mod parallel;
mod parse;
mod simd;
mod source;
mod transcoder;

pub use backend::EncodeInput;
pub use bytes;
pub use colour::Conversion;
pub use cpu::encode::RowEncoder;
pub use decoder::{Decoded, Decoder, RowDecoder};
pub use encoder::{CodedBlocks, EncodeResults, Encoded, Encoder};
pub use error::{Error, GpuError, ParseBackendError};
#[cfg(feature = "half")]
pub use half::f16;
pub use image::{
    Buffer, BufferMut, CodeBlock, CodedBlock, Destination, Format, Image, Metadata, Plane, RawImage, RawPlane,
};
pub use info::{Info, frame_metadata, info, metadata, other_boxes, resolution_ends};
pub use jphast_core::block::{Coding, Coefficient, Error as BlockError, Segments, Shape};
pub use jphast_core::camera::{Error as CameraError, FrameMetadata};
pub use jphast_core::internal::geometry::{Rect, Span};
pub use jphast_core::{
    Bayer, BlockCoderType, Colour, Completeness, Component, ConfigError, Container, DecodeError, DepthMeter,
    EncodeError, Framing, ImageInfo, Irregularities, Irregularity, LabEncoding, LayoutError, Location, Order,
    PacketHeaderError, Precincts, Profile, Quantisation, Region, Sample, SampleType, Settings, Simd, SyntaxElement,
    SyntaxError, photometric_interpretation,
};
pub use options::{Backend, GpuOptions, Route};
pub use simd::{available_simd, default_simd};
pub use source::{FileSource, Remote, Seekable, Source};

/// Evaluates an expression with a type alias for a [`SampleType`] that is known only at run time. For floats, the alias
/// is the signed integer type that holds their bits.
///
/// ```
/// # use jphast::{Component, Format, Image, SampleType, Settings, with_sample_type};
/// # let grey = Image::interleaved(Format::new(4, 4, vec![Component::signed(12)]), vec![-7i16; 16])?;
/// # let file = jphast::encode(&grey, &Settings::default())?;
/// let sample = SampleType::from_components(&jphast::info(&file)?.format.components);
/// let bytes = with_sample_type!(sample, T => size_of_val(jphast::decode::<T>(&file)?.samples()));
/// assert_eq!(bytes, 32);
/// # Ok::<(), jphast::Error>(())
/// ```
#[macro_export]
macro_rules! with_sample_type {
    ($sample:expr, $name:ident => $work:expr) => {
        match $crate::SampleType::component($sample) {
            $crate::Component { depth: 8, signed: false, .. } => $crate::with_sample_type!(@u8, $name => $work),
            $crate::Component { depth: 8, .. } => $crate::with_sample_type!(@i8, $name => $work),
            $crate::Component { depth: 16, signed: false, .. } => $crate::with_sample_type!(@u16, $name => $work),
            $crate::Component { depth: 16, .. } => $crate::with_sample_type!(@i16, $name => $work),
            $crate::Component { signed: false, .. } => $crate::with_sample_type!(@u32, $name => $work),
            _ => $crate::with_sample_type!(@i32, $name => $work),
        }
    };
    (@$sample_type:ty, $name:ident => $work:expr) => {{
        type $name = $sample_type;
        $work
    }};
}

/// Encodes one image, on all cores. The [crate's page](crate) has an example.
///
/// # Errors
/// See [`Encoder::encode`].
pub fn encode<T: Sample>(image: &Image<impl Buffer<Sample = T>>, settings: &Settings) -> Result<Vec<u8>, Error> {
    Encoder::new(settings.clone()).encode(image)
}

/// Decodes one JPH file or codestream, on all cores.
///
/// # Errors
/// See [`Decoder::decode`].
pub fn decode<T: Sample>(file: impl Source) -> Result<Image<Vec<T>>, Error> {
    Decoder::new().decode(file)
}

/// Transcodes one JPEG 2000 Part 1 file to HTJ2K, on all cores.
///
/// # Errors
/// See [`Decoder::transcode`].
pub fn transcode(file: &[u8]) -> Result<Vec<u8>, Error> {
    Decoder::new().transcode(file, None)
}
