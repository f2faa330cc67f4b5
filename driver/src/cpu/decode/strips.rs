//! The division of a window into strips of rows, for decoding in bounded memory.

use crate::options::DecodeLimits;
use jphast_core::Codestream;
use jphast_core::internal::codestream::DecodeWindow;
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::tile::CodingParameters;

/// Each strip decodes a few low-resolution blocks again, so it has as many rows as these bytes for each thread allow.
const STRIP_BYTES_PER_THREAD: u64 = 4 << 20;
const MIN_STRIP_HEIGHT: u64 = 256;
const MAX_STRIP_HEIGHT: u64 = 2048;
/// A strip that starts this many rows into a row of code-blocks needs none of the finest blocks above that.
const STRIP_ROW_OFFSET: u32 = 12;

/// Returns the nominal height of a strip whose rows have `row_len` bytes, which is a power of two.
pub(crate) fn compute_strip_height(row_len: u64, thread_count: usize, limits: DecodeLimits) -> u32 {
    let max_bytes = (STRIP_BYTES_PER_THREAD * thread_count.max(2) as u64).min(limits.max_memory);
    let row_count = (max_bytes / row_len.max(1)).clamp(MIN_STRIP_HEIGHT, MAX_STRIP_HEIGHT);
    1 << row_count.ilog2()
}

/// Returns the first strip of `remaining_rows`: about `height` rows, all within one row of tiles.
pub(crate) fn find_next_strip_rows(
    codestream: &Codestream,
    window: &DecodeWindow,
    remaining_rows: Span,
    height: u32,
) -> Span {
    let grid = codestream.defaults().grid();
    let tiles = grid.find_tiles_in(Rect { y: remaining_rows, ..window.area }, window.reduction);
    let first_tile = grid.tile_rect(grid.tile_index([tiles.x.start, tiles.y.start]));
    let rows = remaining_rows.intersect(first_tile.reduce_levels(window.reduction).y);
    if rows.len() <= height {
        return rows;
    }
    let strip_index = rows.start.saturating_sub(STRIP_ROW_OFFSET) / height;
    let end = (strip_index + 1).saturating_mul(height).saturating_add(STRIP_ROW_OFFSET);
    rows.intersect(Span { start: 0, end })
}
