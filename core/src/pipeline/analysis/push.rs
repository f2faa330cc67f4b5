//! Pushes lines down a chain: the forward wavelet transform (T.800 F.4), level by level, into code-blocks.

use super::{BlockSink, QuantisedBlock};
use crate::block::{AnyBlock, Block, Shape};
use crate::error::EncodeError;
use crate::geometry::Span;
use crate::pipeline::block_row::{BandBlocks, SingleBlock};
use crate::pipeline::chain::NodeChain;
use crate::pipeline::node::{AlternateRows, Node, NodeBuffers, NodeRole};
use crate::samples::RowSink;
use crate::wavelet::{self, HorizontalTransform};
use bytemuck::cast_slice;
use core::ops::Range;

/// Transforms the lines of a chain, and passes the results to the sinks.
pub(super) struct ChainPusher<'a, 'w> {
    pub horizontal: &'a mut HorizontalTransform<'w>,
    pub block_sink: &'a mut dyn BlockSink,
    pub ll_sink: &'a mut dyn RowSink,
}

impl ChainPusher<'_, '_> {
    /// Records that `row_count` lines have been written to the top node of `chain`. If they complete a strip or the
    /// window, transforms them and advances the lower nodes recursively.
    pub fn advance_chain(&mut self, chain: &mut NodeChain, row_count: u32) -> Result<(), EncodeError> {
        let (node, mut buffers, mut lower_chain) = chain.split_top_node();
        node.input_row_end += i64::from(row_count);
        let is_input_complete = node.input_row_end == node.window.y.end.into();
        let is_transform = node.role() == NodeRole::Transform;
        let filter_radius = i64::from(node.filter_radius());
        // After the last input row, further lifting iterations drain the ring buffer.
        let available_end = node.input_row_end + if is_input_complete { filter_radius } else { 0 };
        while node.next_row < available_end && (is_input_complete || available_end == node.first_blocked_row()) {
            let strip_end = available_end.min(node.first_blocked_row());
            let mut required_rows = node.valid_rect.y;
            if is_transform {
                wavelet::lift_rows::<false>(
                    self.horizontal.simd,
                    node.resolution.precision(),
                    node.ring_buffer(buffers.ring),
                    node.line_index(node.next_row) as usize,
                    node.window.y,
                    node.next_row..strip_end,
                );
                // The next lower node also requires the rows of its own margin.
                let lower_rows = lower_chain.top_node().window.y.to_grid_coordinates(1);
                if !lower_rows.is_empty() {
                    required_rows = required_rows.union(lower_rows).intersect(node.window.y);
                }
            }
            // The next lifting iteration is at an even row. Rows become final `filter_radius` rows behind it.
            let next_row = strip_end + (strip_end & i64::from(is_transform));
            let mut y = (node.next_row - filter_radius).max(required_rows.start.into());
            let final_end = (next_row - filter_radius).min(required_rows.end.into());
            node.next_row = next_row;
            while y < final_end {
                y = self.emit_rows(node, &mut buffers, &mut lower_chain, y..final_end)?;
            }
        }
        Ok(())
    }

    /// Moves as many of the vertically transformed `rows` out of the ring buffer as one call can process. Returns the
    /// first row that remains.
    #[inline(always)]
    fn emit_rows(
        &mut self,
        node: &mut Node,
        buffers: &mut NodeBuffers,
        lower_chain: &mut NodeChain,
        rows: Range<i64>,
    ) -> Result<i64, EncodeError> {
        // The rows must not cross the end of the ring buffer, an edge of the valid rectangle, or a code-block boundary.
        let start = rows.start;
        let valid_rows = node.valid_rect.y;
        let block_height_log2 = node.resolution.block_size_log2[1] + node.subband_shift();
        let block_end = ((start >> block_height_log2) + 1) << block_height_log2;
        let boundaries = [valid_rows.start.into(), valid_rows.end.into(), block_end];
        let contiguous_end = rows.end.min(node.contiguous_row_end(start));
        let mut end = boundaries.into_iter().filter(|&boundary| boundary > start).fold(contiguous_end, i64::min);
        match node.role() {
            NodeRole::StageBoundary => {
                self.write_ll_plane(node, buffers.ring, start..end);
                return Ok(end);
            }
            NodeRole::LlBand => {
                let lines = node.lines(buffers.ring, start, 1);
                let subbands = node.subband_pair(buffers.subbands, start, (end - start) as usize, None);
                self.horizontal.quantise_ll(node.resolution.precision(), node.window.x, lines, subbands);
            }
            NodeRole::Transform => end = self.transform_rows(node, buffers, lower_chain, start..end)?,
        }
        let completes_blocks = end == valid_rows.end.into() || end.trailing_zeros() >= block_height_log2.into();
        if valid_rows.contains(start) && completes_blocks {
            self.emit_blocks(node, buffers.subbands, end - 1)?;
        }
        Ok(end)
    }

    /// Copies the valid columns of `rows` to the component's LL plane.
    fn write_ll_plane(&mut self, node: &Node, ring: &mut [u8], rows: Range<i64>) {
        let plane = usize::from(node.resolution.component);
        let plane_rect = node.resolution.rect;
        let sample_len = node.resolution.precision().bytes();
        let columns = node.valid_rect.x;
        let offset = (columns.start - plane_rect.x.start) as usize * sample_len;
        let len = columns.len() as usize * sample_len;
        let mut lines = node.lines_from(ring, rows.start, columns.start);
        let mut cursor = lines.rows(0, 0);
        for y in rows {
            let output = self.ll_sink.row_mut(plane, y as u32 - plane_rect.y.start, offset..offset + len);
            output.copy_from_slice(cursor.next_row(len));
        }
    }

    /// Transforms `rows` horizontally, as far as the next lower node has free lines, and advances that node. Returns
    /// the first row that remains.
    #[inline(always)]
    fn transform_rows(
        &mut self,
        node: &Node,
        buffers: &mut NodeBuffers,
        lower_chain: &mut NodeChain,
        rows: Range<i64>,
    ) -> Result<i64, EncodeError> {
        let precision = node.resolution.precision();
        let columns = node.window.x;
        let lower_has_rows = !lower_chain.top_node().window.y.is_empty();
        let mut end = rows.end;
        if lower_has_rows {
            end = end.min(rows.start + 2 * i64::from(lower_chain.top_node().free_row_count().max(1)));
        }
        let [even_rows, odd_rows] = AlternateRows::split_by_parity(rows.start, end);
        if even_rows.count > 0 {
            let ll_lines = match lower_has_rows {
                true => lower_chain.lines_from(even_rows.first >> 1, columns.to_subband(false).start),
                false => lower_chain.placeholder_lines(),
            };
            let lines = node.lines(buffers.ring, even_rows.first, 2);
            let ll_and_hl = node.subband_pair(buffers.subbands, even_rows.first, even_rows.count, Some(ll_lines));
            self.horizontal.analyse_lines(precision, columns, lines, ll_and_hl);
        }
        if odd_rows.count > 0 {
            let lines = node.lines(buffers.ring, odd_rows.first, 2);
            let lh_and_hh = node.subband_pair(buffers.subbands, odd_rows.first, odd_rows.count, None);
            self.horizontal.analyse_lines(precision, columns, lines, lh_and_hh);
        }
        if lower_has_rows && even_rows.count > 0 {
            self.advance_chain(lower_chain, even_rows.count as u32)?;
        }
        Ok(end)
    }

    /// Passes the buffered code-blocks, which `last_row` completes, to the sink, and frees the subband buffers.
    #[inline(never)]
    fn emit_blocks(&mut self, node: &mut Node, subbands: &[u8], last_row: i64) -> Result<(), EncodeError> {
        let subband_rows = Span { start: node.buffered_rows.start, end: (last_row as u32 >> node.subband_shift()) + 1 };
        // In QCD, LL has index 0, and the three subbands of resolution `r` start at index `3 * r - 2`.
        let first_subband_index = (3 * usize::from(node.resolution.index)).saturating_sub(2);
        let stride = node.band_stride();
        let mut put_block = |band_index: usize, block_index: usize, offset: usize, shape: Shape| {
            let coefficients = &subbands[offset..];
            let block = match node.coefficient_len() {
                2 => AnyBlock::I16(Block::new(cast_slice(coefficients), shape, stride)?),
                4 => AnyBlock::I32(Block::new(cast_slice(coefficients), shape, stride)?),
                _ => AnyBlock::I64(Block::new(cast_slice(coefficients), shape, stride)?),
            };
            let component_and_subband = [node.resolution.component.into(), first_subband_index + band_index];
            let coding = node.resolution.bands()[band_index].coding();
            self.block_sink.put_block(&QuantisedBlock { block_index, component_and_subband, coding, block })
        };
        if node.has_single_blocks() {
            for SingleBlock { band, band_index, buffer_offset, shape } in SingleBlock::iter(node) {
                put_block(band_index, band.first_block_index as usize, buffer_offset, shape)?;
            }
        } else {
            for blocks in BandBlocks::iter(node, subband_rows) {
                for block_row in blocks.rows() {
                    for (index, block_index) in block_row.block_indices.clone().enumerate() {
                        let (offset, shape) = block_row.locate_block(index);
                        put_block(blocks.band_index, block_index, offset, shape)?;
                    }
                }
            }
        }
        node.buffered_rows.start = subband_rows.end;
        Ok(())
    }
}
