//! The error types. Each error gives its cause and its location, is `Copy`, and allocates nothing.

pub(crate) mod block;
mod irregularity;
mod syntax;

pub use irregularity::{Irregularities, Irregularity};
pub use syntax::{Location, PacketHeaderError, SyntaxElement, SyntaxError};

use crate::{LayoutError, Region, WorkspaceTooSmall};

/// An [`Output`](crate::Output) has too little capacity for the bytes written to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("the output is full")]
pub struct OutputFull;

/// An error in encoding an image whose settings are valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum EncodeError {
    #[error("sample {value} at ({x}, {y}) of component {component} is outside {min} to {max}")]
    SampleOutOfRange { component: u16, x: u32, y: u32, value: i64, min: i64, max: i64 },
    #[error("tile {tile} codes to more than 4 GiB, or has more packets than PLT can list; use smaller tiles")]
    TileTooLarge { tile: u32 },
    #[error("`tlm` requires a seekable output, because TLM precedes the tile-parts whose lengths it lists")]
    Tlm,
    #[error("a target size requires the complete image, so it is unsupported when encoding row by row")]
    TargetSize,
    #[error("the encoder accepts no more rows, because it has finished or failed")]
    Ended,
    #[error(transparent)]
    Block(#[from] block::Error),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceTooSmall),
    #[error(transparent)]
    Output(#[from] OutputFull),
}

/// An error in decoding or transcoding a file. Offsets count bytes from the start of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum DecodeError {
    #[error("not a JPEG 2000 codestream, JP2 or JPH file")]
    NotJpeg2000,
    #[error("the file is truncated in the {location}")]
    Truncated { location: Location },
    #[error("invalid {location}: {cause}")]
    Invalid { location: Location, cause: SyntaxError },
    #[error("invalid code-block at byte {offset}: {cause}")]
    Block { cause: block::Error, offset: u64 },
    /// `location` is `None` if no single structure of the file is the cause.
    #[error(fmt = format_unsupported)]
    Unsupported { feature: &'static str, location: Option<Location> },
    #[error("a bare codestream cannot hold {0}; use a JPH file")]
    NeedsBoxes(&'static str),
    #[error("a bare codestream cannot hold the box '{}'; use a JPH file", .0.escape_ascii())]
    NeedsBox([u8; 4]),
    #[error("cannot discard {reduce} resolutions of an image with {levels} levels")]
    Reduce { reduce: u8, levels: u8 },
    #[error("the image is empty after discarding {reduce} resolutions")]
    ReducedAway { reduce: u8 },
    #[error("the region {region} is empty or not within the image, which is {width}x{height} at this resolution")]
    Region { region: Region, width: u32, height: u32 },
    #[error("the region {region} of a Bayer image must consist of 2x2 cells, so its position and size must be even")]
    BayerRegion { region: Region },
    #[error("the file cannot be read")]
    Read,
    #[error("the decoder has no more rows, because it has finished or failed")]
    Ended,
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceTooSmall),
}

impl DecodeError {
    /// Returns [`Self::Unsupported`] for a `feature` that has no location in the file.
    pub const fn unsupported(feature: &'static str) -> Self {
        Self::Unsupported { feature, location: None }
    }
}

fn format_unsupported(feature: &str, location: &Option<Location>, f: &mut core::fmt::Formatter) -> core::fmt::Result {
    match location {
        Some(location) => write!(f, "unsupported feature in the {location}: {feature}"),
        None => write!(f, "unsupported feature: {feature}"),
    }
}
