//! The state of one resolution of one component, and the memory that all of them share.

use super::sizes::{BufferLens, NodeSize};
use crate::block::CleanupCursor;
use crate::codestream::DecodeWindow;
use crate::geometry::{Rect, Span};
use crate::tile::Resolution;
use core::ops::Range;

/// A code-block whose packet header has been parsed. All zeros is an empty block.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct QueuedBlock {
    /// The file offset of the cleanup segment.
    pub offset: u32,
    pub len: u16,
    /// See [`Coding::planes`](crate::block::Coding::planes). It is 0 only for an empty block.
    pub planes: u8,
    pub cleanup_plane: u8,
}

/// A code-block in the block row that a node is decoding.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct ActiveBlock {
    pub header: QueuedBlock,
    /// The index of the quad row at `cursor`.
    pub next_quad_row: u32,
    pub cursor: CleanupCursor,
}

/// The part of a resolution that a request needs.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct NodeWindow {
    /// The samples that are transformed as if they were the complete signal. It starts at even coordinates, unless it
    /// is in the lowest resolution.
    pub samples: Rect,
    /// The corresponding coefficients of each subband.
    pub coefficients: Rect,
    /// The columns and rows of the code-blocks that contain them.
    pub blocks: Rect,
}

impl NodeWindow {
    pub fn new(resolution: &Resolution, window: &DecodeWindow) -> Self {
        let is_decoded = usize::from(resolution.component) < window.component_count;
        let area = if is_decoded { window.area } else { Rect::default() };
        let [_, mut samples] = resolution.compute_synthesis_rects(area, window.reduction);
        samples.x.start &= !u32::from(resolution.subband_shift());
        samples.y.start &= !u32::from(resolution.subband_shift());
        let coefficients = resolution.compute_subband_rect(samples);
        Self { samples, coefficients, blocks: coefficients.to_grid_indices(resolution.block_size_log2) }
    }

    /// Returns the subband columns of all code-blocks.
    pub fn compute_block_span(&self, resolution: &Resolution) -> Span {
        let subband_columns = resolution.compute_subband_rect(resolution.rect).x;
        self.blocks.x.to_grid_coordinates(resolution.block_size_log2[0]).intersect(subband_columns)
    }
}

/// The progress of one resolution, and the indexes of its elements in [`Buffers`].
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub window: NodeWindow,
    /// The number of completed vertical lifting iterations.
    pub iteration_count: u32,
    /// The block rows that have been parsed and not started. The row before them is active.
    pub queued_rows: Span,
    /// The number of block rows that the queue can hold.
    pub queue_capacity: u32,
    pub lifting_states: Span,
    pub active_blocks: Span,
    pub exponents: Span,
    pub queue: Span,
    /// Empty if the workspace has no room for them. Each quad row is then decoded twice.
    pub bottom_rows: Span,
}

impl Node {
    /// Returns a node without bottom rows, whose elements follow the first `used` ones.
    pub fn new(window: NodeWindow, size: &NodeSize, used: &BufferLens) -> Self {
        let lens = size.compute_lens();
        let make_span = |start: u64, len: u64| Span::new_saturating(start, start + len);
        Self {
            window,
            iteration_count: 0,
            queued_rows: Span { start: window.blocks.y.start, end: window.blocks.y.start },
            queue_capacity: size.queue_capacity,
            lifting_states: make_span(used.lifting_states, lens.lifting_states),
            active_blocks: make_span(used.active_blocks, lens.active_blocks),
            exponents: make_span(used.exponents, lens.exponents),
            queue: make_span(used.queue, lens.queue),
            bottom_rows: Span::default(),
        }
    }

    /// Returns the queue entries of `block_row`, which are ordered by subband and then by column.
    pub fn select_queue_row<'a>(&self, queue: &'a mut [QueuedBlock], block_row: u32) -> &'a mut [QueuedBlock] {
        let row_len = self.active_blocks.len() as usize;
        &mut queue[to_range(self.queue)][(block_row % self.queue_capacity) as usize * row_len..][..row_len]
    }
}

pub(super) const fn to_range(span: Span) -> Range<usize> {
    span.start as usize..span.end as usize
}

/// The elements of all nodes.
pub(super) struct Buffers<'w> {
    /// For each column of a node, one sample for each lifting step.
    pub lifting_states: &'w mut [i32],
    pub active_blocks: &'w mut [ActiveBlock],
    /// The exponent line buffer of each active block.
    pub exponents: &'w mut [u8],
    /// For each node, a ring buffer of block rows.
    pub queue: &'w mut [QueuedBlock],
    /// For each subband, the second row of the latest quad row.
    pub bottom_rows: &'w mut [i32],
}
