//! Converts between the caller's samples and the lines of the wavelet transform.
//!
//! The encoder applies these steps in order, and the decoder applies their inverses in reverse order:
//!
//! 1. Separate interleaved pixels (`interleave`) or Bayer cells (`bayer`) into one row for each component.
//! 2. Check the range, and apply the DC level shift and the colour transform, in one pass (`level_shift`, T.800
//!    Annex G).
//!
//! The loops are plain scalar code, which the compiler vectorises for each instruction set.

mod bayer;
mod interleave;
mod level_shift;
mod line_sample;
mod palette;
mod row_access;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, reason = "no SIMD backend"))]
mod transpose;
mod used_depth;

pub(crate) use bayer::BayerFormat;
pub use bayer::{forward_green_transform, inverse_green_transform};
pub(crate) use interleave::{deinterleave, interleave};
pub(crate) use level_shift::{
    SampleDestination, SampleRows, apply_colour_transform, apply_level_shift, undo_level_shift,
};
pub(crate) use line_sample::{CHROMA_RANGES, LUMA_WEIGHTS};
pub use line_sample::{LineSample, forward_ict, forward_rct};
pub(crate) use palette::{PaletteColumn, scatter_samples};
pub(crate) use row_access::StagedRows;
pub use row_access::{ChannelBytes, NullRowSink, NullRowSource, RowSink, RowSource};
pub use used_depth::DepthMeter;
pub(crate) use used_depth::MIN_USED_DEPTH;
