//! Parameter types that both directions use.

use crate::WARP_SIZE;
use bytemuck::{Pod, Zeroable};
use jphast_core::block::Coding;
use jphast_core::internal::geometry::{Rect, Span};

/// The location of an array in the batch's memory.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TableRef {
    /// The byte offset of the first entry.
    pub offset: u64,
    /// The number of entries.
    pub entry_count: u64,
}

/// The argument of every kernel: the offsets of a batch's tables.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct BatchParams {
    /// The [`AnalysisJob`](crate::AnalysisJob)s or [`SynthesisJob`](crate::SynthesisJob)s of this launch.
    pub wavelet_jobs: TableRef,
    /// The rows of `wavelet_jobs` that this launch covers.
    pub slice: RowSlice,
    /// The [`HtSetJob`](crate::HtSetJob)s to decode.
    pub sets: TableRef,
    /// The [`BandJob`](crate::BandJob)s to encode.
    pub bands: TableRef,
    /// The [`PacketJob`](crate::PacketJob)s, in output order.
    pub packets: TableRef,
    /// A `u64` for each packet. [`Kernel::JoinHeaders`](crate::Kernel::JoinHeaders) sets it to the packet's length, and
    /// the host replaces that with the packet's offset for [`Kernel::Gather`](crate::Kernel::Gather).
    pub packet_lens_or_offsets: TableRef,
    /// A `u64` for each work item, which is a tile or a block list. It starts at 0, and the kernels set it if a
    /// sample is out of range or a block is corrupt.
    pub error_flags: TableRef,
    /// A [`BlockState`](crate::BlockState) for each block.
    pub block_states: TableRef,
    /// A [`BlockHeader`](crate::BlockHeader) for each block, in output order.
    pub block_headers: TableRef,
    /// The nodes of the packets' tag trees.
    pub tag_tree_nodes: TableRef,
}

/// One of `count` equal ranges of an image's rows. Slicing lets the copy of one range overlap the kernel of another.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct RowSlice {
    /// The index of this slice, from the top.
    pub index: u32,
    /// The number of slices. 0 is treated as 1.
    pub count: u32,
}

impl RowSlice {
    /// All rows.
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// Returns the rows of this slice in an image of `row_count` rows.
    #[inline(always)]
    pub const fn row_span(self, row_count: u32) -> Span {
        let height = row_count.div_ceil(if self.count == 0 { 1 } else { self.count });
        let end = height.saturating_mul(self.index + 1);
        Span { start: height * self.index, end: if end < row_count { end } else { row_count } }
    }
}

/// The location of a two-dimensional array of samples or coefficients.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct StridedOffset {
    /// The byte offset of the first element of the first row.
    pub offset: u64,
    /// Bytes from one row to the next.
    pub stride: u64,
}

/// The output columns of a *warp region*, the rectangle of a resolution that one warp transforms: four for each lane
/// except the two outer lanes, which only supply filter inputs.
pub const WARP_REGION_WIDTH: u32 = 4 * (WARP_SIZE - 2);

/// The partition of a resolution into warp regions of [`WARP_REGION_WIDTH`] columns, in raster order.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct WarpRegionLayout {
    /// The index of the first warp region in the launch. It must be the first field: the kernels read it as a search
    /// key.
    pub first_index: u32,
    /// The rows in each warp region, an even number.
    pub height: u32,
}

impl WarpRegionLayout {
    /// Returns the number of warp regions that span the width of a resolution with coordinates `rect`.
    #[inline(always)]
    pub const fn count_per_row(rect: Rect) -> u32 {
        rect.x.end.div_ceil(WARP_REGION_WIDTH)
    }
}

/// A [`Coding`] as plain bytes.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PackedCoding {
    /// The fields of [`Coding`], in declaration order.
    bytes: [u8; 4],
}

impl From<Coding> for PackedCoding {
    fn from(Coding { planes, cleanup_plane, passes, causal }: Coding) -> Self {
        Self { bytes: [planes, cleanup_plane, passes, causal.into()] }
    }
}

impl PackedCoding {
    /// Returns the [`Coding`] that these bytes represent.
    #[inline(always)]
    pub const fn unpack(self) -> Coding {
        let [planes, cleanup_plane, passes, causal] = self.bytes;
        Coding { planes, cleanup_plane, passes, causal: causal != 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_cover_each_row_once() {
        for row_count in [0, 1, 2, 5, 8, 2161] {
            let spans = (0..4).map(|index| RowSlice { index, count: 4 }.row_span(row_count));
            let rows = spans.flat_map(|span| span.start..span.end);
            assert!(rows.eq(0..row_count), "the slices do not partition {row_count} rows");
        }
    }

    #[test]
    fn default_slice_covers_all_rows() {
        assert_eq!(RowSlice::default().row_span(7), Span { start: 0, end: 7 });
    }
}
