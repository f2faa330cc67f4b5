//! Locates code-blocks in a node's subband buffers.

use super::node::Node;
use crate::block::Shape;
use crate::geometry::{Rect, Span};
use crate::tile::Band;
use core::ops::Range;

/// The only code-block of a subband.
pub(super) struct SingleBlock<'a> {
    pub band: &'a Band,
    /// The index of `band` in its resolution.
    pub band_index: usize,
    /// The offset in the subband buffers of its first coefficient.
    pub buffer_offset: usize,
    pub shape: Shape,
}

impl<'a> SingleBlock<'a> {
    /// Returns the code-blocks of `node`, which must [have single blocks](Node::has_single_blocks) in its buffers. This
    /// is a shortcut for [`BandBlocks::iter`].
    #[inline(always)]
    pub fn iter(node: &'a Node) -> impl Iterator<Item = Self> {
        let nominal_shape = Shape::nominal(node.resolution.block_size_log2);
        let bands = node.resolution.bands().iter().enumerate();
        bands.filter(|(_, band)| !band.blocks.is_empty()).map(move |(band_index, band)| {
            let Rect { x, y } = band.rect;
            let row_offset = (y.start - node.buffered_rows.start) as usize * node.band_row_len as usize;
            let column_offset = ((x.start - node.first_column) as usize) << node.coefficient_len_log2;
            let buffer_offset = node.first_buffer_row(band_index).start + row_offset + column_offset;
            Self { band, band_index, buffer_offset, shape: nominal_shape.crop(x.end - x.start, y.end - y.start) }
        })
    }
}

/// Consecutive rows of code-blocks of one subband, within the columns that a node codes.
pub(super) struct BandBlocks<'a> {
    node: &'a Node,
    pub band: &'a Band,
    /// The index of `band` in its resolution.
    pub band_index: usize,
    /// The subband columns that the code-blocks cover.
    columns: Span,
    /// The subband rows that they cover. The last row of code-blocks may extend beyond them.
    rows: Span,
    /// The number of code-blocks in a row.
    column_count: usize,
    /// The index in the tile of the first code-block.
    first_block_index: usize,
}

impl<'a> BandBlocks<'a> {
    /// Returns the code-blocks of each subband of `node` that has any in `subband_rows`. Those must be buffered, and
    /// start with a row of code-blocks.
    #[inline(always)]
    pub fn iter(node: &'a Node, subband_rows: Span) -> impl Iterator<Item = Self> {
        let [width_log2, height_log2] = node.resolution.block_size_log2;
        node.resolution.bands().iter().enumerate().filter_map(move |(band_index, band)| {
            let block_columns = node.block_columns.intersect(band.blocks.x);
            let rows = subband_rows.intersect(band.rect.y);
            if block_columns.is_empty() || rows.is_empty() {
                return None;
            }
            // Inclusive bounds cannot overflow.
            let last_column = (block_columns.end - 1) << width_log2 | ((1 << width_log2) - 1);
            let columns = Span {
                start: band.rect.x.start.max(block_columns.start << width_log2),
                end: last_column.min(band.rect.x.end - 1) + 1,
            };
            let column_count = (block_columns.end - block_columns.start) as usize;
            let first_block_index = band.block_index([block_columns.start, rows.start >> height_log2]);
            Some(Self { node, band, band_index, columns, rows, column_count, first_block_index })
        })
    }

    /// Iterates over the rows of code-blocks.
    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = BlockRow> {
        let Self { node, band, columns, rows, column_count, mut first_block_index, .. } = *self;
        let [width_log2, height_log2] = node.resolution.block_size_log2;
        let nominal_shape = Shape::nominal(node.resolution.block_size_log2);
        let band_offset = node.first_buffer_row(self.band_index).start;
        let mut y = rows.start;
        core::iter::from_fn(move || {
            (y < rows.end).then(|| {
                let subband_rows = Span { start: y, end: (y | ((1 << height_log2) - 1)).min(band.rect.y.end - 1) + 1 };
                let block_row = BlockRow {
                    subband_rows,
                    block_indices: first_block_index..first_block_index + column_count,
                    buffer_offset: band_offset + (y - node.buffered_rows.start) as usize * node.band_row_len as usize,
                    columns,
                    first_buffered_column: node.first_column,
                    nominal_shape,
                    width_log2,
                    coefficient_len_log2: node.coefficient_len_log2,
                };
                y = subband_rows.end;
                first_block_index += band.blocks.x.len() as usize;
                block_row
            })
        })
    }
}

/// One row of [`BandBlocks`].
pub(super) struct BlockRow {
    /// The subband rows that the code-blocks cover.
    pub subband_rows: Span,
    /// The indexes in the tile of the code-blocks.
    pub block_indices: Range<usize>,
    /// The offset in the subband buffers of the first of `subband_rows`.
    pub buffer_offset: usize,
    /// The subband columns that the code-blocks cover.
    columns: Span,
    /// See [`Node::first_column`].
    first_buffered_column: u32,
    nominal_shape: Shape,
    width_log2: u8,
    coefficient_len_log2: u8,
}

impl BlockRow {
    /// Returns the subband columns of the row's code-blocks `first` to `last`, which count from 0.
    #[inline(always)]
    fn find_columns(&self, first: usize, last: usize) -> Span {
        let mask = (1 << self.width_log2) - 1;
        let to_column = |index: usize| (self.columns.start & !mask) + ((index as u32) << self.width_log2);
        Span {
            start: to_column(first).max(self.columns.start),
            end: (to_column(last) | mask).min(self.columns.end - 1) + 1,
        }
    }

    /// Returns the offset in the subband buffers of `column` in the first row of coefficients.
    #[inline(always)]
    const fn locate_column(&self, column: u32) -> usize {
        self.buffer_offset + (((column - self.first_buffered_column) as usize) << self.coefficient_len_log2)
    }

    /// The bytes in the subband buffers of the first row of coefficients of `blocks`, which count from 0 in the row.
    #[inline(always)]
    pub fn byte_range(&self, blocks: Range<usize>) -> Range<usize> {
        let columns = self.find_columns(blocks.start, blocks.end - 1);
        self.locate_column(columns.start)..self.locate_column(columns.end)
    }

    /// Returns the byte offset in the subband buffers and the shape of code-block `index`, which counts from 0.
    #[inline(always)]
    pub fn locate_block(&self, index: usize) -> (usize, Shape) {
        let Span { start, end } = self.find_columns(index, index);
        let shape = self.nominal_shape.crop(end - start, self.subband_rows.end - self.subband_rows.start);
        (self.locate_column(start), shape)
    }
}
