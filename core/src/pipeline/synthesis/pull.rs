//! Pulls lines up a chain: the inverse wavelet transform (T.800 F.3), level by level, from the subband buffers.
//!
//! A function that returns `None` has reached a node that needs a refill. The nodes record all progress, so the call
//! can be repeated after the refill.

use crate::geometry::Span;
use crate::pipeline::chain::NodeChain;
use crate::pipeline::node::{AlternateRows, Node, NodeBuffers, NodeRole};
use crate::pipeline::state::PipelineState;
use crate::samples::RowSource;
use crate::wavelet::{self, HorizontalTransform};
use core::ops::Range;

/// Computes at least the first of `rows`, on the reduced reference grid, in every top node. Returns the number of
/// `rows` that are final in all of them.
pub(super) fn pull_strip(state: &mut PipelineState, rows: Span, ll_source: &dyn RowSource) -> Option<u32> {
    let PipelineState { layout, progress, nodes, memory, horizontal, .. } = state;
    let mut chains = NodeChain { nodes, memory };
    let mut ready_row_count = rows.len();
    while let Some(mut chain) = chains.take_first() {
        ready_row_count = ready_row_count.min(chain.top_node().count_rows_to_edge(rows.start));
        if let Some(position) = progress.locate_strip(*layout, chain.top_node(), rows) {
            let ready_end = pull_row(horizontal, &mut chain, position.y, ll_source)?;
            ready_row_count = ready_row_count.min((ready_end - position.y) as u32);
        }
    }
    Some(ready_row_count)
}

/// Computes row `y` of the top node of `chain`, which may overwrite earlier rows. Returns the end of the rows from `y`
/// that are final and contiguous in the ring buffer.
#[inline(always)]
fn pull_row(
    horizontal: &mut HorizontalTransform,
    chain: &mut NodeChain,
    y: i64,
    ll_source: &dyn RowSource,
) -> Option<i64> {
    while chain.top_node().ready_row_end() <= y {
        synthesise_strip(horizontal, chain, ll_source)?;
    }
    Some(chain.top_node().ready_row_end().min(chain.top_node().contiguous_row_end(y)))
}

/// Computes the next strip of the top node of `chain`, and pulls its LL rows from the lower nodes recursively.
fn synthesise_strip(
    horizontal: &mut HorizontalTransform,
    chain: &mut NodeChain,
    ll_source: &dyn RowSource,
) -> Option<()> {
    let (node, mut buffers, mut lower_chain) = chain.split_top_node();
    if node.role() == NodeRole::StageBoundary {
        read_ll_plane(node, buffers.ring, ll_source);
        return Some(());
    }
    if node.needs_refill() {
        return None;
    }
    let precision = node.resolution.precision();
    let Range { start, mut end } = select_input_rows(node);
    if node.role() == NodeRole::LlBand {
        let subbands = node.subband_pair(buffers.subbands, start, (end - start) as usize, None);
        horizontal.dequantise_ll(precision, node.window.x, subbands, node.lines(buffers.ring, start, 1));
        node.next_row = end;
        return Some(());
    }

    // Each even row requires one row of the next lower node, so the strip ends where that node's final rows end.
    let window_rows = node.window.y;
    let start = start.max(window_rows.start.into());
    let lower_rows = lower_chain.top_node().valid_rect.y;
    let first_lower_row = (start + 1) >> 1;
    if lower_rows.contains(first_lower_row) && 2 * first_lower_row < end {
        let lower_ready_end = pull_row(horizontal, &mut lower_chain, first_lower_row, ll_source)?;
        if lower_ready_end < lower_rows.end.into() {
            end = end.min(2 * lower_ready_end);
        }
    }

    // Rows beyond the window have no coefficients. Their lifting iterations only drain the ring buffer.
    transform_rows(horizontal, node, &mut buffers, &mut lower_chain, start..end.min(window_rows.end.into()));
    wavelet::lift_rows::<true>(
        horizontal.simd,
        precision,
        node.ring_buffer(buffers.ring),
        node.line_index(node.next_row) as usize,
        window_rows,
        node.next_row..end,
    );
    // `end` is even, and lifting iterations are at odd rows.
    node.next_row = end + 1;
    Some(())
}

/// Copies the next strip of `node` from its component's LL plane.
#[inline(never)]
fn read_ll_plane(node: &mut Node, ring: &mut [u8], ll_source: &dyn RowSource) {
    let start = node.next_row;
    let end = (start + i64::from(node.strip_height)).min(node.contiguous_row_end(start)).min(node.window.y.end.into());
    let plane = usize::from(node.resolution.component);
    let plane_rect = node.resolution.rect;
    let byte_range = node.resolution.locate_ll_bytes(node.window.x);
    let mut lines = node.lines(ring, start, 1);
    let mut cursor = lines.rows(0, 0);
    for y in start..end {
        let row = ll_source.row(plane, y as u32 - plane_rect.y.start, byte_range.clone());
        cursor.next_row(row.len()).copy_from_slice(row);
    }
    node.next_row = end;
}

/// Returns the rows that enter the ring buffer of `node` in its next strip. They are limited by the valid rectangle,
/// the strip height, the end of the ring buffer, and the buffered subband rows.
#[inline(always)]
fn select_input_rows(node: &Node) -> Range<i64> {
    // A lifting iteration consumes a pair of rows, so the strip of a transform starts and ends at even rows.
    let subband_shift = node.subband_shift();
    let start = node.next_row - i64::from(subband_shift);
    let required_end = (i64::from(node.valid_rect.y.end) + i64::from(node.filter_radius())) & !i64::from(subband_shift);
    let end = required_end.min(start + i64::from(node.strip_height)).min(node.contiguous_row_end(start));
    start..end.min(node.refill_row)
}

/// Fills the lines of `rows` by the inverse horizontal transform.
#[inline(always)]
fn transform_rows(
    horizontal: &mut HorizontalTransform,
    node: &Node,
    buffers: &mut NodeBuffers,
    lower_chain: &mut NodeChain,
    rows: Range<i64>,
) {
    let precision = node.resolution.precision();
    let columns = node.window.x;
    let [even_rows, odd_rows] = AlternateRows::split_by_parity(rows.start, rows.end);
    if even_rows.count > 0 {
        let ll_lines = match lower_chain.top_node().valid_rect.y.is_empty() {
            true => lower_chain.placeholder_lines(),
            false => lower_chain.lines_from(even_rows.first >> 1, columns.to_subband(false).start),
        };
        let ll_and_hl = node.subband_pair(buffers.subbands, even_rows.first, even_rows.count, Some(ll_lines));
        horizontal.synthesise_lines(precision, columns, ll_and_hl, node.lines(buffers.ring, even_rows.first, 2));
    }
    if odd_rows.count > 0 {
        let lh_and_hh = node.subband_pair(buffers.subbands, odd_rows.first, odd_rows.count, None);
        horizontal.synthesise_lines(precision, columns, lh_and_hh, node.lines(buffers.ring, odd_rows.first, 2));
    }
}
