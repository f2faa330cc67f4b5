//! Tracks the next rows of a pipeline on the reference grid, and locates them in the planes outside the pipeline.

use super::chain::NodeChain;
use super::node::Node;
use crate::geometry::{Rect, Span};
use crate::image_info::{Layout, SampleType};
use crate::samples::{SampleRows, StagedRows};
use core::ops::Range;

/// The state that all components of a pipeline share. The flags are integers, as it is stored in the arena.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct RowProgress {
    /// The rows of the reduced reference grid that have not been read or written yet.
    pub remaining_rows: Span,
    /// The part of that grid that the caller's planes contain.
    pub buffer_rect: Rect,
    pub component_count: u16,
    /// The number of components in the caller's image, which the pipeline may have only some of.
    pub channel_count: u16,
    /// The maximum number of rows that are read or written together.
    pub strip_height: u16,
    pub colour_transform_flag: u8,
    pub channel_mapping_flag: u8,
}

impl RowProgress {
    #[inline]
    pub fn has_colour_transform(&self) -> bool {
        self.colour_transform_flag == 1
    }

    #[inline]
    pub fn has_channel_mapping(&self) -> bool {
        self.channel_mapping_flag == 1
    }

    /// The number of components in a pixel, or `None` if each component has its own plane in `layout`.
    #[inline]
    pub fn interleaved_channel_count(&self, layout: Layout) -> Option<usize> {
        (layout.interleaved && self.channel_count > 1).then_some(self.channel_count.into())
    }

    /// The rows of the largest possible next strip that ends at or before `row_end`.
    #[inline]
    pub fn next_rows(&self, row_end: u32) -> Span {
        let strip_end = self.remaining_rows.start.saturating_add(self.strip_height.into());
        self.remaining_rows.intersect(Span { start: 0, end: row_end.min(strip_end) })
    }

    /// Locates `rows` of the reference grid for the top node `node`, in the caller's planes or, if `layout` is `None`,
    /// in an LL plane. Returns `None` if the node has no samples in the first of `rows`.
    #[inline(always)]
    pub fn locate_strip(&self, layout: Option<Layout>, node: &Node, rows: Span) -> Option<StripPosition> {
        let format = node.resolution.format();
        let (plane_rect, y) = match (layout, format.subsampling) {
            // The common case needs no division.
            (Some(_), [1, 1]) => (self.buffer_rect, rows.start),
            (_, [_, y_subsampling]) if !rows.start.is_multiple_of(y_subsampling.into()) => return None,
            (Some(_), [_, y_subsampling]) => (format.within(self.buffer_rect), rows.start / u32::from(y_subsampling)),
            (None, [_, y_subsampling]) => (node.resolution.rect, rows.start / u32::from(y_subsampling)),
        };
        node.external_rect.y.contains(y.into()).then(|| {
            let columns = node.external_rect.x.relative_to(plane_rect.x.start);
            StripPosition {
                y: y.into(),
                plane_y: y - plane_rect.y.start,
                row_count: rows.len(),
                columns: columns.start as usize..columns.end as usize,
            }
        })
    }
}

/// The position of a strip of one component in its plane outside the pipeline.
pub(super) struct StripPosition {
    /// The first row, in the coordinates of the component's top node.
    pub y: i64,
    /// The first row, counted from the top of the plane.
    pub plane_y: u32,
    pub row_count: u32,
    /// The columns, counted from the left edge of the plane.
    pub columns: Range<usize>,
}

impl StripPosition {
    /// The strip's rows in the plane.
    #[inline]
    pub fn plane_rows(&self) -> Range<u32> {
        self.plane_y..self.plane_y + self.row_count
    }

    /// The strip's bytes in each row of the plane.
    #[inline]
    pub fn byte_range(&self, bytes_per_column: usize) -> Range<usize> {
        self.columns.start * bytes_per_column..self.columns.end * bytes_per_column
    }

    /// Describes the strip for the components of `chains`, which all have this position.
    #[inline]
    pub fn to_sample_rows<const N: usize>(&self, chains: &[NodeChain; N], sample_type: SampleType) -> SampleRows<N> {
        SampleRows {
            sample_type,
            formats: core::array::from_fn(|index| chains[index].top_node().resolution.format()),
            first_plane_index: chains[0].top_node().resolution.component.into(),
            row_range: self.plane_rows(),
            byte_range: self.byte_range(sample_type.bytes()),
        }
    }

    /// Describes the strip in `staging_buffer`, for `component_count` components from that of `first_node`, which all
    /// have the same size.
    pub fn to_staged_rows<'a>(
        &self,
        staging_buffer: &'a mut [u8],
        first_node: &Node,
        component_count: u16,
        sample_type: SampleType,
    ) -> StagedRows<'a> {
        let first_component = usize::from(first_node.resolution.component);
        let row_bytes = self.byte_range(sample_type.bytes()).len();
        StagedRows {
            bytes: staging_buffer,
            components: first_component..first_component + usize::from(component_count),
            component_pitch: first_node.strip_height as usize * row_bytes,
            row_range: self.plane_rows(),
            row_bytes,
        }
    }
}
