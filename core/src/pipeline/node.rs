//! The state of one resolution in a pipeline, and the layout of its buffers.
//!
//! A node stores only offsets, so that it is plain data in the arena. Its memory is followed by that of the next lower
//! node:
//!
//! ```text
//! | ring buffer: `line_count` lines | HL (or LL) buffer | LH buffer | HH buffer |
//! |<---------- ring_len ----------->|<--- band_len ---->|
//! ```

use super::plan::ResolutionWindow;
use crate::block::{BlockBatch, BlockCoderType};
use crate::geometry::{Rect, Span};
use crate::simd::MAX_VECTOR_BYTES;
use crate::tile::Resolution;
use crate::wavelet::{LEADING_PADDING, LineRingBuffer, Strip, SubbandPair, TRAILING_PADDING};

/// The target number of samples in a strip of short lines. It amortises the overhead of each call.
const STRIP_SAMPLE_COUNT: u32 = 4480;
/// Narrower lines count as this wide, which limits the height of a strip.
const MIN_STRIP_WIDTH: u32 = 32;
/// The rows that a strip may have beyond the node's height, so that one strip covers a short resolution together with
/// the lifting iterations that drain it.
const EXTRA_STRIP_ROWS: u32 = 6;

/// The operation that a node applies to its lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeRole {
    /// One wavelet level, between the lines, three subbands and the next lower node.
    Transform = 0,
    /// Only quantisation: the lines are the LL subband of the lowest resolution.
    LlBand = 1,
    /// A copy to or from an LL plane, which the stage of the lower levels reads or has written.
    StageBoundary = 2,
}

/// The state of one resolution of one component. Rectangles and rows are in the resolution's coordinates, unless they
/// are described as subband coordinates. All lengths and offsets are in bytes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub resolution: Resolution,
    /// See [`ResolutionWindow::valid_rect`].
    pub valid_rect: Rect,
    /// See [`ResolutionWindow::window`]. A line contains the window's columns.
    pub window: Rect,
    /// The samples that are exchanged with the next higher node or with the caller: `window` in analysis, and
    /// `valid_rect` in synthesis.
    pub external_rect: Rect,
    /// The columns of the code-blocks that the node encodes or decodes.
    pub block_columns: Span,
    /// The subband rows that are in the buffers. In analysis, this also includes all rows that are yet to be computed.
    pub buffered_rows: Span,
    /// The row of the next lifting iteration, or for a node without a transform, the next row to process.
    pub next_row: i64,
    /// In analysis, the row after the last that has been written to the ring buffer.
    pub input_row_end: i64,
    /// In synthesis, the first row that requires a subband row beyond `buffered_rows`, or `i64::MAX` if there is none.
    pub refill_row: i64,
    /// `2^64 / line_count`, rounded up, or 0 if the ring buffer never wraps.
    line_count_reciprocal: u64,
    /// See [`Resolution::compute_scales`].
    scales: [[f32; 2]; 2],
    /// The offset of the node's memory in the pipeline's memory.
    pub memory_offset: u64,
    /// For the top node of a chain, the offset of the component's rows in the staging buffer.
    pub staging_offset: u64,
    /// The length of the ring buffer and all subband buffers.
    pub memory_len: u64,
    /// The length of the ring buffer, including padding.
    pub ring_len: u64,
    /// The distance between lines in the ring buffer.
    line_len: u64,
    /// The length of one subband buffer, including padding.
    pub band_len: u64,
    /// The distance between rows in a subband buffer.
    pub band_row_len: u64,
    /// The subband column at which each row of a subband buffer starts.
    pub first_column: u32,
    /// The offsets in such a row of the window's first low-pass and first high-pass coefficient.
    window_offsets: [u32; 2],
    /// The maximum number of rows that are processed together. It is even.
    pub strip_height: u32,
    /// The number of lines in the ring buffer.
    line_count: u32,
    /// The number of nodes in the chain, from this one to the lowest.
    pub chain_len: u32,
    /// In synthesis, bit `i` is set if subband `i` has only zeros in `buffered_rows`. All of them then map to the first
    /// row of its buffer.
    pub zero_band_mask: u16,
    /// The number of code-block rows that fit in a subband buffer.
    pub block_row_count: u8,
    /// The discriminant of the [`NodeRole`].
    role: u8,
    /// These fields cache properties that each strip requires.
    subband_shift: u8,
    filter_radius: u8,
    sample_len_log2: u8,
    pub coefficient_len_log2: u8,
}

/// Construction and properties.
impl Node {
    /// Computes the node's geometry and memory size. It needs [`Self::initialise`] before it can process rows.
    #[inline(always)]
    pub fn new(resolution: &Resolution, processed: ResolutionWindow, is_synthesis: bool) -> Self {
        let ResolutionWindow { valid_rect, window, is_boundary } = processed;
        let coded_rect = resolution.compute_subband_rect(if is_synthesis { window } else { valid_rect });
        let role = match resolution.index {
            _ if is_boundary => NodeRole::StageBoundary,
            0 => NodeRole::LlBand,
            _ => NodeRole::Transform,
        };
        let precision = resolution.precision();
        let mut node = Self {
            resolution: *resolution,
            valid_rect,
            window,
            external_rect: if is_synthesis { valid_rect } else { window },
            block_columns: coded_rect.x.to_grid_indices(resolution.block_size_log2[0]),
            role: role as u8,
            subband_shift: resolution.subband_shift(),
            filter_radius: if role == NodeRole::Transform { precision.lifting_step_count() as u8 } else { 0 },
            sample_len_log2: precision.bytes().trailing_zeros() as u8,
            coefficient_len_log2: resolution.coefficient_len().trailing_zeros() as u8,
            ..bytemuck::Zeroable::zeroed()
        };
        node.size_subband_buffers(coded_rect, is_synthesis);
        node.size_ring_buffer();
        node.memory_len = node.ring_len + resolution.bands().len() as u64 * node.band_len;
        node
    }

    /// Sizes the buffers for the code-blocks of `coded_rect`, which is in subband coordinates.
    #[inline(always)]
    fn size_subband_buffers(&mut self, coded_rect: Rect, is_synthesis: bool) {
        let resolution = &self.resolution;
        let block_size_log2 = resolution.block_size_log2;
        let extent = if is_synthesis && resolution.has_single_blocks() && !coded_rect.is_empty() {
            resolution.compute_subband_rect(resolution.rect)
        } else if is_synthesis {
            // The decoder writes complete code-blocks.
            let block_rect = coded_rect.to_grid_indices(block_size_log2).to_grid_coordinates(block_size_log2);
            block_rect.intersect(resolution.compute_subband_rect(resolution.rect))
        } else {
            // The transform also writes the columns of the margin.
            Rect { x: resolution.compute_subband_rect(self.window).x, y: coded_rect.y }
        };
        // Synthesis buffers as many rows of code-blocks as fill one batch of the block decoder.
        // Part 1 code-blocks differ more in decoding time, so it takes three times as many to keep the lanes occupied.
        let batch_count = if resolution.block_style.coder_type() == BlockCoderType::Ht { 1 } else { 3 };
        let batch_len = if is_synthesis { batch_count * BlockBatch::CAPACITY as u32 } else { 0 };
        let blocks_per_row = self.block_columns.len().saturating_mul(resolution.bands().len() as u32);
        self.first_column = extent.x.start;
        let has_one_row = resolution.has_single_blocks() || blocks_per_row >= batch_len;
        self.block_row_count = if has_one_row { 1 } else { (batch_len / blocks_per_row.max(1)) as u8 };
        let row_count = extent.y.len().min(u32::from(self.block_row_count) << block_size_log2[1]);
        // The low-pass and the high-pass coefficients of a row may start one column apart.
        let column_count = u64::from(extent.x.len()) + 1;
        self.band_row_len = (column_count * self.coefficient_len() as u64).next_multiple_of(MAX_VECTOR_BYTES as u64);
        self.band_len = match self.role() {
            NodeRole::StageBoundary => 0,
            _ => (LEADING_PADDING + TRAILING_PADDING) as u64 + u64::from(row_count) * self.band_row_len,
        };
    }

    /// Sizes the ring buffer for one strip and the filter's support.
    #[inline(always)]
    fn size_ring_buffer(&mut self) {
        let columns = self.window.x;
        let sample_count = columns.len().saturating_add(columns.start % 2);
        let line_bytes = u64::from(sample_count) << self.sample_len_log2;
        self.line_len = LEADING_PADDING as u64 + line_bytes.max(1).next_multiple_of(2 * MAX_VECTOR_BYTES as u64);
        // This must not depend on the precision: components of equal size need strips of equal height.
        let strip_width = self.external_rect.x.len().clamp(MIN_STRIP_WIDTH, STRIP_SAMPLE_COUNT / 2);
        let max_strip_height = self.external_rect.y.len().saturating_add(EXTRA_STRIP_ROWS);
        // A small resolution needs no division.
        let is_one_strip = u64::from(max_strip_height) * u64::from(strip_width) <= STRIP_SAMPLE_COUNT.into();
        self.strip_height = if is_one_strip { max_strip_height } else { STRIP_SAMPLE_COUNT / strip_width } & !1;
        self.line_count = self.strip_height + self.filter_radius();
        self.ring_len = u64::from(self.line_count) * self.line_len + TRAILING_PADDING as u64;
    }

    /// Prepares the node for its first row. This is unnecessary if only its memory size is required.
    #[inline]
    pub fn initialise(&mut self, is_synthesis: bool) {
        let is_transform = self.role() == NodeRole::Transform;
        self.window_offsets = [false, true].map(|is_high_pass| {
            let columns = if is_transform { self.window.x.to_subband(is_high_pass) } else { self.window.x };
            columns.start.saturating_sub(self.first_column) * self.coefficient_len() as u32
        });
        if !self.resolution.is_reversible() {
            self.scales = self.resolution.compute_scales(is_synthesis);
        }
        // The lines start at an even row, and `next_row` ends up to `filter_radius + 1` rows after the window.
        let max_line_count = u64::from(self.window.y.len()) + u64::from(self.filter_radius) + 3;
        if max_line_count > self.line_count.into() {
            self.line_count_reciprocal = u64::MAX / u64::from(self.line_count) + 1;
        }
        let first_row = i64::from(self.window.y.start);
        self.input_row_end = first_row;
        // Lifting iterations are at even rows in analysis, and at odd rows in synthesis.
        let has_wrong_parity = (first_row % 2 == 0) == is_synthesis;
        self.next_row = first_row + i64::from(is_transform && has_wrong_parity);
        if !is_synthesis {
            self.buffered_rows = self.compute_subband_span(self.valid_rect.y);
        }
        let has_blocks = self.role() != NodeRole::StageBoundary && !self.window.y.is_empty();
        self.refill_row = if has_blocks { self.next_row } else { i64::MAX };
    }

    #[inline(always)]
    pub const fn role(&self) -> NodeRole {
        match self.role {
            0 => NodeRole::Transform,
            1 => NodeRole::LlBand,
            _ => NodeRole::StageBoundary,
        }
    }

    /// The number of rows on each side that an output row depends on.
    #[inline(always)]
    pub fn filter_radius(&self) -> u32 {
        self.filter_radius.into()
    }

    /// See [`Resolution::subband_shift`].
    #[inline(always)]
    pub const fn subband_shift(&self) -> u8 {
        self.subband_shift
    }

    /// Whether the node codes code-blocks, and each of them is a complete subband.
    #[inline(always)]
    pub const fn has_single_blocks(&self) -> bool {
        self.resolution.has_single_blocks() && !self.block_columns.is_empty()
    }

    /// The size of a line's samples in bytes.
    #[inline(always)]
    const fn sample_len(&self) -> usize {
        1 << self.sample_len_log2
    }

    /// The subband coordinates, over all subbands, that correspond to `span`.
    #[inline(always)]
    pub fn compute_subband_span(&self, span: Span) -> Span {
        span.to_grid_indices(self.subband_shift())
    }

    /// The size of a quantised coefficient in bytes.
    #[inline(always)]
    pub fn coefficient_len(&self) -> usize {
        1 << self.coefficient_len_log2
    }

    /// The distance between rows in a subband buffer, in coefficients.
    #[inline(always)]
    pub fn band_stride(&self) -> usize {
        self.band_row_len as usize >> self.coefficient_len_log2
    }
}

/// Access to the buffers.
impl Node {
    /// Splits `memory`, which starts with this node's, into the node's buffers and the memory of the lower nodes.
    #[inline(always)]
    pub fn split_memory<'a>(&self, memory: &'a mut [u8]) -> (NodeBuffers<'a>, &'a mut [u8]) {
        let (node_memory, lower_memory) = memory.split_at_mut(self.memory_len as usize);
        let (ring, subbands) = node_memory.split_at_mut(self.ring_len as usize);
        (NodeBuffers { ring, subbands }, lower_memory)
    }

    /// The bytes in the subband buffers of the first row of subband `band_index`.
    #[inline(always)]
    pub const fn first_buffer_row(&self, band_index: usize) -> core::ops::Range<usize> {
        let start = band_index * self.band_len as usize + LEADING_PADDING;
        start..start + self.band_row_len as usize
    }

    /// The index of the line that stores row `y`. The window starts in line 0 or 1, so a short one never wraps.
    #[inline(always)]
    pub fn line_index(&self, y: i64) -> u32 {
        let row_index = y.wrapping_sub(i64::from(self.window.y.start & !1)) as u64;
        let line_count = u64::from(self.line_count);
        if row_index < line_count {
            return row_index as u32;
        }
        // The remainder without a division: the fraction of `row_index / line_count`, times `line_count`.
        let fraction = row_index.wrapping_mul(self.line_count_reciprocal);
        ((u128::from(fraction) * u128::from(line_count)) >> u64::BITS) as u32
    }

    /// The first row after `y` at which the ring buffer wraps.
    #[inline(always)]
    pub fn contiguous_row_end(&self, y: i64) -> i64 {
        y + i64::from(self.line_count - self.line_index(y))
    }

    /// The lines of the rows `y`, `y + row_step`, and so on, up to [`Self::contiguous_row_end`].
    #[inline(always)]
    pub fn lines<'a>(&self, ring: &'a mut [u8], y: i64, row_step: usize) -> Strip<'a> {
        let line_len = self.line_len as usize;
        Strip { bytes: &mut ring[self.line_index(y) as usize * line_len..], stride: row_step * line_len }
    }

    /// The lines of consecutive rows from `y`, each starting at column `x`.
    #[inline(always)]
    pub fn lines_from<'a>(&self, ring: &'a mut [u8], y: i64, x: u32) -> Strip<'a> {
        let Strip { bytes, stride } = self.lines(ring, y, 1);
        let offset = x.saturating_sub(self.window.x.start) as usize * self.sample_len();
        Strip { bytes: &mut bytes[offset..], stride }
    }

    /// The view of `ring` for the vertical transform.
    #[inline(always)]
    pub fn ring_buffer<'a>(&self, ring: &'a mut [u8]) -> LineRingBuffer<'a> {
        LineRingBuffer {
            bytes: &mut ring[..self.ring_len as usize - TRAILING_PADDING],
            stride: self.line_len as usize,
            line_bytes: self.window.x.len() as usize * self.sample_len(),
        }
    }

    /// The subband rows that correspond to `row_count` lines from row `y`.
    ///
    /// For a transform, those lines have the same parity. Even lines need `ll_lines`, the lines of the next lower node.
    /// Rows outside `buffered_rows` are in the margin, and all map to the first row of the buffer.
    #[inline(always)]
    pub fn subband_pair<'a>(
        &self,
        subbands: &'a mut [u8],
        y: i64,
        row_count: usize,
        ll_lines: Option<Strip<'a>>,
    ) -> SubbandPair<'a> {
        let row_index = (y >> self.subband_shift()) - i64::from(self.buffered_rows.start);
        let is_buffered = (row_index as u64) < u64::from(self.buffered_rows.end - self.buffered_rows.start);
        let single_row_mask = if is_buffered { self.zero_band_mask } else { u16::MAX };
        let make_strip = |buffer: &'a mut [u8], band_index: usize, window_offset: u32| {
            let stride = if single_row_mask >> band_index & 1 == 0 { self.band_row_len as usize } else { 0 };
            Strip { bytes: &mut buffer[row_index as usize * stride + window_offset as usize..], stride }
        };
        let [low_offset, high_offset] = self.window_offsets;
        let is_low_unquantised = ll_lines.is_some();
        let (low, high) = match (self.role(), ll_lines) {
            (NodeRole::Transform, None) => {
                let (lh, hh) = subbands[self.band_len as usize..].split_at_mut(self.band_len as usize);
                (make_strip(lh, 1, low_offset), make_strip(hh, 2, high_offset))
            }
            (_, ll_lines) => {
                (ll_lines.unwrap_or_default(), make_strip(&mut subbands[..self.band_len as usize], 0, high_offset))
            }
        };
        SubbandPair {
            low,
            high,
            row_count,
            is_low_unquantised,
            is_i16: self.coefficient_len() == size_of::<i16>(),
            scales: self.scales[y as usize % 2],
        }
    }
}

/// Flow control in analysis.
impl Node {
    /// The first input row that would overwrite a line that is still required.
    #[inline(always)]
    pub fn first_blocked_row(&self) -> i64 {
        self.next_row + i64::from(self.strip_height) - i64::from(self.role() == NodeRole::Transform)
    }

    /// The number of input rows that can be written to consecutive lines.
    #[inline(always)]
    pub fn free_row_count(&self) -> u32 {
        (self.contiguous_row_end(self.input_row_end).min(self.first_blocked_row()) - self.input_row_end) as u32
    }

    /// For a top node, the maximum height of an input strip that starts at row `y` of the reference grid.
    #[inline]
    pub fn max_input_row_count(&self, y: u32) -> u32 {
        let is_read = self.resolution.format().subsampling[1] == 1 && self.window.y.contains(y.into());
        self.count_rows_to_edge(y).min(if is_read { self.free_row_count() } else { u32::MAX })
    }
}

/// Flow control in both directions.
impl Node {
    /// For a top node, the number of rows from row `y` of the reference grid to the next edge of `external_rect`. A
    /// strip must not cross one. The edges differ between components whose wavelets need different margins.
    #[inline]
    pub fn count_rows_to_edge(&self, y: u32) -> u32 {
        let Span { start, end } = self.external_rect.y;
        // With vertical subsampling, the pipeline already limits strips to one row.
        if self.resolution.format().subsampling[1] > 1 || y >= end {
            u32::MAX
        } else if y < start {
            start - y
        } else {
            end - y
        }
    }
}

/// Flow control in synthesis.
impl Node {
    /// The row after the last that is final. The last lifting iteration was at `next_row - 2`.
    #[inline(always)]
    pub fn ready_row_end(&self) -> i64 {
        self.next_row - i64::from(self.filter_radius())
    }

    /// Whether the next strip requires a subband row that is not in the buffers.
    #[inline(always)]
    pub const fn needs_refill(&self) -> bool {
        self.next_row >= self.refill_row
    }
}

/// The memory of one node.
pub(super) struct NodeBuffers<'a> {
    pub ring: &'a mut [u8],
    /// The buffers of all subbands.
    pub subbands: &'a mut [u8],
}

/// The rows `first`, `first + 2`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AlternateRows {
    pub first: i64,
    pub count: usize,
}

impl AlternateRows {
    /// Returns the even and the odd rows of `start..end`.
    #[inline(always)]
    pub fn split_by_parity(start: i64, end: i64) -> [Self; 2] {
        [start + (start & 1), start | 1].map(|first| Self { first, count: (end - first + 1).max(0) as usize / 2 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_rows_by_parity() {
        let expected = [AlternateRows { first: 4, count: 2 }, AlternateRows { first: 3, count: 3 }];
        assert_eq!(AlternateRows::split_by_parity(3, 8), expected);
        assert_eq!(AlternateRows::split_by_parity(8, 3).map(|rows| rows.count), [0, 0]);
    }

    #[test]
    fn line_index_is_the_remainder_of_any_row() {
        for line_count in 2..=144 {
            let window = Rect { x: Span::ALL, y: Span::ALL };
            let mut node = Node { window, line_count, ..bytemuck::Zeroable::zeroed() };
            node.initialise(true);
            for y in (0..300).chain((1 << 32) - 300..(1 << 32) + 8) {
                assert_eq!(i64::from(node.line_index(y)), y % i64::from(line_count), "row {y} of {line_count} lines");
            }
        }
    }
}
