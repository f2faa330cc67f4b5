//! Traversal for both directions of the wavelet. A *warp region* is the rectangle of a resolution that one warp
//! transforms, [`WARP_REGION_WIDTH`] columns wide. The warp processes it from top to bottom with four columns in each
//! lane. The two outer lanes only supply filter inputs to their neighbours.
//!
//! Samples outside the resolution are read by symmetric extension (T.800 F.3.7). The results are bit-identical to the
//! core's, because each lifting step is symmetric in its two neighbours.

use super::warp::lane_index;
use crate::device::for_each;
use crate::{WARP_REGION_WIDTH, WARP_SIZE, WarpRegionLayout};
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::wavelet::{LiftingOperand, apply_lifting_step};

/// Returns the lane's first column and the rows of the warp region that has index `region_index` in the launch.
#[inline(always)]
pub fn locate_warp_region(warp_regions: WarpRegionLayout, rect: Rect, region_index: u32) -> (i64, Span) {
    let raster_index = region_index - warp_regions.first_index;
    let regions_per_row = WarpRegionLayout::count_per_row(rect).max(1);
    let top = raster_index / regions_per_row * warp_regions.height;
    let rows = Span { start: top, end: rect.y.end.min(top.saturating_add(warp_regions.height)) };
    let left = raster_index % regions_per_row * WARP_REGION_WIDTH;
    (i64::from(left + 4 * lane_index()) - 4, rows)
}

/// Returns whether this lane, whose first column is `x`, writes output.
#[inline(always)]
pub fn is_output_lane(rect: Rect, x: i64) -> bool {
    (1..WARP_SIZE - 1).contains(&lane_index()) && x < rect.x.end.into()
}

/// Returns whether the four columns from `x` are all inside `rect`, so that none needs symmetric extension.
#[inline(always)]
pub fn is_inside(rect: Rect, x: i64) -> bool {
    x >= rect.x.start.into() && x + 4 <= rect.x.end.into()
}

/// Returns the index, relative to `span.start`, of the sample that symmetric extension maps `coordinate` to.
#[inline(always)]
pub fn mirror_index(span: Span, coordinate: i64) -> u32 {
    let distance = (coordinate - i64::from(span.start)).unsigned_abs() as u32;
    let last_index = span.len() - 1;
    if distance <= last_index {
        return distance;
    }
    // The period is twice `last_index`, which may overflow `u32`.
    let reflection_count = distance / last_index.max(1);
    let remainder = distance % last_index.max(1);
    if last_index == 0 || reflection_count.is_multiple_of(2) { remainder } else { last_index - remainder }
}

/// Runs one vertical lifting iteration on one column. Takes rows `p - 1` (`centre`) and `p` (`newer`), and returns rows
/// `p - STEPS` and `p - STEPS + 1`. `state` contains each step's newer neighbour from the previous iteration.
#[inline(always)]
pub fn lift_column<T: LiftingOperand, const STEPS: usize, const INVERSE: bool>(
    state: &mut [T; STEPS],
    mut centre: T,
    mut newer: T,
) -> [T; 2] {
    for_each!(step in [0, 1, 2, 3] => if step < STEPS {
        let older = core::mem::replace(&mut state[step], newer);
        newer = apply_lifting_step::<_, STEPS, INVERSE>(step, centre, [older, newer]);
        centre = older;
    });
    [newer, state[STEPS - 1]]
}
