//! The stages of the codec, for the `jphast` driver and the GPU kernels, which schedule them differently.
//!
//! | Module | Purpose |
//! |---|---|
//! | [`pipeline`] | Converts between rows and quantised code-blocks, with [`samples`], [`wavelet`] and [`quantise`] |
//! | [`block`] | The primitives of the HT block coder |
//! | [`packet`] | Writes and parses packet headers |
//! | [`writer`], [`codestream`] | Write and parse the headers and the tile-parts |
//! | [`geometry`], [`tile`] | The reference grid, and the resolutions, subbands and precincts of a tile |
//! | [`rate_control`] | Selects the quantisation steps and the coding passes for a target size |
//!
//! These names are outside semantic versioning: they may change in any release.

#![allow(missing_docs, reason = "each module re-exports the items of the private module with its name")]

pub use crate::simd::prefetch;

pub mod block {
    pub use crate::block::primitives::*;
}
pub mod codestream {
    pub use crate::codestream::*;
}
pub mod geometry {
    pub use crate::geometry::*;
}
pub mod marker {
    pub use crate::marker::*;
}
pub mod packet {
    pub use crate::packet::*;
}
pub mod pipeline {
    pub use crate::pipeline::*;
}
pub mod quantise {
    pub use crate::quantise::*;
}
pub mod rate_control {
    pub use crate::rate_control::*;
}
pub mod samples {
    pub use crate::samples::*;
}
pub mod tile {
    pub use crate::tile::*;
}
#[cfg(feature = "part1")]
pub mod transcode {
    pub use crate::transcode::*;
}
pub mod wavelet {
    pub use crate::wavelet::*;
}
pub mod writer {
    pub use crate::writer::*;
}
