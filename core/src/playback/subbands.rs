//! Decodes one row of a subband at a time.
//!
//! A quad row has two rows of coefficients. The bottom one is stored until it is needed or, if the workspace has no
//! room for it, the quad row is decoded again. A stored row is cleared as it is read.

use super::node::{ActiveBlock, Buffers, Node, QueuedBlock, to_range};
use crate::block::{self, CleanupCursor, Coding, QuadRow, Shape};
use crate::geometry::Span;
use crate::tile::Resolution;
use crate::{DecodeError, Fetch};
use core::cell::Cell;
use core::ops::Range;

/// Where one row of coefficients goes: the one `i` columns into the node's window goes to `elements[i << stride_log2]`,
/// if that exists.
#[derive(Default)]
pub(super) struct RowDestination<'a> {
    pub elements: &'a mut [i32],
    pub stride_log2: u8,
}

impl RowDestination<'_> {
    /// Moves `columns` of `stored_row` here, and leaves zeros.
    fn take_from(&mut self, stored_row: &mut [i32], columns: Range<usize>) {
        let elements = self.elements[columns.start << self.stride_log2..].iter_mut().step_by(1 << self.stride_log2);
        elements.zip(&mut stored_row[columns]).for_each(|(element, stored)| *element = core::mem::take(stored));
    }
}

/// Writes the non-zero coefficients of row `y` of subband `band_index` to `destination`.
///
/// The row must be in the node's active block row. Its subband's rows must be read in order, from the window's first.
#[inline(never)]
pub(super) fn read_subband_row(
    file: &dyn Fetch,
    resolution: &Resolution,
    node: &Node,
    buffers: &mut Buffers,
    [band_index, y]: [u32; 2],
    mut destination: RowDestination,
) -> Result<(), DecodeError> {
    let band = &resolution.bands()[band_index as usize];
    let window = node.window.coefficients;
    let [width_log2, height_log2] = resolution.block_size_log2;
    let row_in_block = y % (1 << height_log2);
    let is_bottom = row_in_block % 2 == 1;
    let band_count = resolution.bands().len();
    let bottom_row = select_band(&mut buffers.bottom_rows[to_range(node.bottom_rows)], band_index, band_count);
    let blocks = select_band(&mut buffers.active_blocks[to_range(node.active_blocks)], band_index, band_count);
    if is_bottom && !bottom_row.is_empty() && y > window.y.start {
        for (_, column) in blocks.iter().zip(node.window.blocks.x.range()).filter(|(block, _)| block.header.planes > 0)
        {
            let columns = Span::single(column).to_grid_coordinates(width_log2).intersect(window.x);
            destination.take_from(bottom_row, to_range(columns.relative_to(window.x.start)));
        }
        return Ok(());
    }
    let is_final_pass = is_bottom || !bottom_row.is_empty();
    let mut destinations = match is_bottom {
        true => [RowDestination::default(), destination],
        false => [destination, RowDestination { elements: bottom_row, stride_log2: 0 }],
    };
    let exponents = select_band(&mut buffers.exponents[to_range(node.exponents)], band_index, band_count);
    let first_x = node.window.compute_block_span(resolution).start;
    for ((index, block), column) in blocks.iter_mut().enumerate().zip(node.window.blocks.x.range()) {
        if block.header.planes == 0 {
            continue;
        }
        let rect = resolution.block_rect(band, [column, y >> height_log2]);
        let shape = Shape::nominal(resolution.block_size_log2).crop(rect.x.len(), rect.y.len());
        let block_exponents = &mut exponents[(rect.x.start - first_x) as usize / 2 + 2 * index..];
        let decoder = BlockRowDecoder {
            file,
            shape,
            first_column: rect.x.start.wrapping_sub(window.x.start) as i32 as usize,
            exponents: &mut block_exponents[..=shape.quad_column_count()],
        };
        decoder.decode(block, row_in_block / 2, &mut destinations, is_final_pass)?;
    }
    Ok(())
}

/// Returns the part of `elements` that belongs to subband `band_index` of `band_count`.
fn select_band<T>(elements: &mut [T], band_index: u32, band_count: usize) -> &mut [T] {
    let len = elements.len() / band_count;
    &mut elements[band_index as usize * len..][..len]
}

/// The parameters for decoding quad rows of one code-block.
struct BlockRowDecoder<'a> {
    file: &'a dyn Fetch,
    shape: Shape,
    /// The block's first column relative to the window. It wraps if the block starts before the window.
    first_column: usize,
    exponents: &'a mut [u8],
}

impl BlockRowDecoder<'_> {
    /// Decodes `quad_row` of `block` to `destinations`. Advances the block past it only if `is_final_pass` is set.
    #[inline(never)]
    fn decode(
        self,
        block: &mut ActiveBlock,
        quad_row: u32,
        destinations: &mut [RowDestination; 2],
        is_final_pass: bool,
    ) -> Result<(), DecodeError> {
        let QueuedBlock { offset, len, planes, cleanup_plane } = block.header;
        let read_result = Cell::new(Ok(()));
        let read = &|skip_len: usize, bytes: &mut [u8]| {
            if let Err(error) = self.file.read_at(u64::from(offset) + skip_len as u64, bytes) {
                read_result.set(Err(error));
            }
        };
        let mut decode_rows = || {
            let coding = Coding { cleanup_plane, ..Coding::lossless(planes) };
            coding.check::<i32>()?;
            if block.next_quad_row == 0 {
                block.cursor = CleanupCursor::new([len.into(), 0], read)?;
            }
            let mut cursor = block.cursor;
            let mut exponents = [0; _];
            exponents[..self.exponents.len()].copy_from_slice(self.exponents);
            // Only a window that starts within the block skips quad rows.
            for index in block.next_quad_row..=quad_row {
                let is_skipped = index < quad_row;
                let row = QuadRow { shape: self.shape, coding, index: index as usize };
                let outputs = if is_skipped { &mut Default::default() } else { &mut *destinations };
                decode_quad_row(&mut cursor, read, row, &mut exponents, self.first_column, outputs)?;
                if is_skipped || is_final_pass {
                    block.cursor = cursor;
                    block.next_quad_row = index + 1;
                    self.exponents.copy_from_slice(&exponents[..self.exponents.len()]);
                }
            }
            Ok(())
        };
        let result = decode_rows();
        // A failed read leaves arbitrary bytes, which can cause other errors.
        read_result.get()?;
        result.map_err(|cause| DecodeError::Block { cause, offset: offset.into() })
    }
}

#[inline(never)]
fn decode_quad_row(
    cursor: &mut CleanupCursor,
    read: &dyn Fn(usize, &mut [u8]),
    row: QuadRow,
    exponents: &mut [u8; 513],
    first_column: usize,
    destinations: &mut [RowDestination; 2],
) -> Result<(), block::Error> {
    cursor.decode_quad_row(
        read,
        row,
        exponents,
        #[inline(always)]
        |x, y, coefficient| {
            let RowDestination { elements, stride_log2 } = &mut destinations[y];
            if let Some(element) = elements.get_mut(first_column.wrapping_add(x) << *stride_log2) {
                *element = coefficient;
            }
        },
    )
}
