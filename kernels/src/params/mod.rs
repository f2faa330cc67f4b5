//! The `repr(C)` types that the host passes to the kernels, and that the kernels pass to each other.
//!
//! A batch has one device allocation, and every `offset` is in bytes from its start. Samples in another device
//! allocation are addressed by offsets that wrap modulo 2^64. Flags are integers, 0 or 1, because the types must be
//! `Pod`.

mod common;
mod decode;
mod encode;

pub use common::{BatchParams, PackedCoding, RowSlice, StridedOffset, TableRef, WARP_REGION_WIDTH, WarpRegionLayout};
pub use decode::{HtSetJob, SynthesisJob, SynthesisOutput};
pub use encode::{AnalysisJob, BandJob, BlockHeader, BlockState, PacketJob, SlotLayout, SlotRegion};
