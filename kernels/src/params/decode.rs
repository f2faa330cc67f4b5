//! The jobs of the decoder's kernels.

use super::common::{PackedCoding, StridedOffset, WarpRegionLayout};
use crate::kernel::Kernel;
use bytemuck::{Pod, Zeroable};
use jphast_core::internal::geometry::Rect;

/// A code-block to decode, with the segments of its HT set (T.814 Annex B).
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct HtSetJob {
    /// The offsets of the cleanup segment and of the two chunks of the refinement segment. [`Self::SEGMENT_PADDING`]
    /// bytes before and after each must be readable.
    pub segment_offsets: [u64; 3],
    /// The destination of the coefficients.
    pub target: StridedOffset,
    /// The offset of a buffer of [`Self::quads_len`] bytes, aligned to 16. For each quad it receives two bytes: the
    /// states of the four samples, and the unsigned residual `u`.
    pub quads_offset: u64,
    /// The work item to flag if the block is corrupt.
    pub item_index: u32,
    /// The coding parameters. The magnitude bit planes must fit the coefficient type.
    pub coding: PackedCoding,
    /// The length in bytes at each of `segment_offsets`. If the first is 0, all coefficients are 0.
    pub segment_lens: [u32; 3],
    /// The block's width and height.
    pub size: [u32; 2],
    /// 1 if coefficients are `i16` and not `i32`.
    pub is_i16: u32,
}

impl HtSetJob {
    /// The kernels load complete words, and may read this many bytes beyond either end of a segment.
    pub const SEGMENT_PADDING: usize = 8;

    /// The number of quads in one 16-byte store. Each row of quads is padded to a multiple of it.
    pub const QUADS_PER_CHUNK: u32 = 8;

    /// Returns the bytes for each row of quads in the buffer at `quads_offset`.
    #[inline(always)]
    pub const fn quad_stride(&self) -> u32 {
        2 * self.size[0].div_ceil(2).next_multiple_of(Self::QUADS_PER_CHUNK)
    }

    /// Returns the length in bytes of the buffer at `quads_offset`.
    pub const fn quads_len(&self) -> u64 {
        (self.quad_stride() * self.size[1].div_ceil(2)) as u64
    }
}

/// The synthesis of one resolution of one component, or of the three components of a colour transform. It is the
/// inverse of an [`AnalysisJob`](crate::AnalysisJob).
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SynthesisJob {
    /// The partition of `rect` among warps. It must be the first field.
    pub warp_regions: WarpRegionLayout,
    /// The samples' coordinates, minus a multiple of 8 horizontally and a multiple of 2 vertically.
    pub rect: Rect,
    /// The part of `rect` to store. For a region, the samples around it are only filter inputs.
    pub output_rect: Rect,
    /// The subbands, with rows interleaved as in [`AnalysisJob::target`](crate::AnalysisJob::target). The subbands that
    /// a resolution of one column or row lacks must be zeros. With 9/7, an LL that an earlier level synthesised is
    /// `f32`.
    pub source: StridedOffset,
    /// For each component, the location that its sample at `(0, 0)` would have.
    pub targets: [StridedOffset; 3],
    /// For each component, the 9/7 dequantisation factors of LL, HL, LH and HH.
    pub scales: [[f32; 4]; 3],
    /// Bytes from one sample of a target to the next.
    pub sample_stride: u64,
    /// For each component, the bit depth.
    pub depths: [u8; 3],
    /// For each component, 1 if its samples are signed.
    pub is_signed: [u8; 3],
    /// For each component, 1 if its coefficients are `i16` and not `i32`.
    pub is_i16: [u8; 3],
    /// The size of a target sample: 1, 2 or 4 bytes.
    pub bytes_per_sample: u8,
    /// 1 or 3.
    pub component_count: u8,
    /// 1 for 5/3, 0 for 9/7.
    pub is_reversible: u8,
    /// 1 in the lowest resolution.
    pub is_lowest_resolution: u8,
    /// 1 if the targets' rows are interleaved pixels without gaps.
    pub is_packed: u8,
    /// The discriminant of a [`SynthesisOutput`].
    pub output_kind: u16,
}

impl SynthesisJob {
    /// Returns the kernel that runs this job.
    pub const fn kernel(&self) -> Kernel {
        match (self.component_count, self.is_reversible, self.is_i16[0]) {
            (1, 1, 1) => Kernel::Synthesise53Short,
            (1, 1, _) => Kernel::Synthesise53,
            (1, _, _) => Kernel::Synthesise97,
            (_, 1, 1) => Kernel::Synthesise53ShortColour,
            (_, 1, _) => Kernel::Synthesise53Colour,
            (_, _, _) => Kernel::Synthesise97Colour,
        }
    }
}

/// The kind of data that a [`SynthesisJob`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SynthesisOutput {
    /// The next resolution's LL.
    Subband,
    /// The image's samples.
    Samples,
    /// The two greens of a Bayer image, from their difference. `targets[0]` already contains their mean, and
    /// `depths[1]` and `is_signed[1]` describe the greens.
    BayerGreens,
}
