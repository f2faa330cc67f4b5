//! The loops of the forward wavelet transform (T.800 F.4), for processors with few registers.
//!
//! A resolution keeps its rows in *tiles* of [`LINE_LEN`] columns. A tile has one line for each *slot*: the newest odd
//! and even rows, and then the filter's state. All operands of a column thus have constant offsets from one pointer.

use super::fixed_point::{Fixed32, for_each_column, with_column_operand};
use crate::block::Coefficient;
use crate::simd::unrolled;
use crate::wavelet::{LiftingOperand, SCALING_FACTOR, STEPS_97, apply_lifting_step};
use bytemuck::Pod;
use core::ops::Range;
use core::sync::atomic::{Ordering, compiler_fence};

/// The number of columns in a tile.
pub(super) const LINE_LEN: usize = 32;
/// The number of coefficients that a line contributes to each of two subbands.
pub(super) const HALF_LINE_LEN: usize = LINE_LEN / 2;
/// The slot of the newest odd row. The vertical filter replaces that row with its low-pass output.
pub(super) const ODD_SLOT: usize = 0;
/// The slot of the newest even row.
pub(super) const EVEN_SLOT: usize = 1;
const FIRST_STATE_SLOT: usize = 2;

pub(super) type Line<T> = [T; LINE_LEN];

/// Returns the number of lines in a tile, for a wavelet of `step_count` lifting steps. The last is the high-pass output.
pub(super) const fn count_slots(step_count: usize) -> usize {
    FIRST_STATE_SLOT + step_count
}

/// Advances a filter by the samples `odd` and `even`, and returns the low-pass coefficient `STEPS` samples before
/// `even`. The last entry of `state` is then the following high-pass coefficient.
///
/// Lifting step `i` updates the sample `i + 1` before `even`.
#[inline(always)]
fn advance_filter<V: LiftingOperand, const STEPS: usize>(
    state: &mut [V; STEPS],
    [odd, even]: [V; 2],
    edge: Option<EdgePosition>,
) -> V {
    let old_state = *state;
    let mut next = even;
    unrolled!(i in [0, 1, 2, 3] => if i < STEPS {
        let centre = if i == 0 { odd } else { old_state[(i + STEPS - 1) % STEPS] };
        state[i % STEPS] = next;
        let neighbours = [old_state[i % STEPS], next];
        next = match edge {
            Some(edge) => edge.lift::<V, STEPS>(i, centre, neighbours),
            None => apply_lifting_step::<V, STEPS, false>(i, centre, neighbours),
        };
    });
    next
}

/// The position of a vertical filter whose support extends beyond the top or the bottom of a resolution.
#[derive(Clone, Copy)]
pub(super) struct EdgePosition {
    /// The index of the newest even row, which may be beyond the last.
    pub even_row: u32,
    pub height: u32,
}

impl EdgePosition {
    /// Applies a lifting step with symmetric extension (T.800 F.3.7). The result for a row that does not exist is
    /// arbitrary, and is not used.
    #[inline(always)]
    fn lift<V: LiftingOperand, const STEPS: usize>(self, step_index: usize, centre: V, neighbours: [V; 2]) -> V {
        let [previous, next] = neighbours;
        let row = self.even_row.wrapping_sub(step_index as u32 + 1);
        if self.height == 1 {
            // A single row is not filtered, but it needs the gain that the later stages remove.
            return if step_index + 1 == STEPS_97 { centre.mul_f32(SCALING_FACTOR) } else { centre };
        }
        let previous = if row == 0 { next } else { previous };
        let next = if row == self.height - 1 { previous } else { next };
        apply_lifting_step::<V, STEPS, false>(step_index, centre, [previous, next])
    }
}

/// Advances the vertical filter of every column in `tiles`.
#[inline(never)]
pub(super) fn lift_vertical<T: Coefficient, const STEPS: usize>(tiles: &mut [Line<T>], edge: Option<EdgePosition>) {
    with_column_operand!(T, |V, LEN| lift_columns::<V, LEN, STEPS>(bytemuck::cast_slice_mut(tiles), edge));
}

#[inline(always)]
fn lift_columns<V: LiftingOperand + Pod, const LEN: usize, const STEPS: usize>(
    tiles: &mut [[V; LEN]],
    edge: Option<EdgePosition>,
) {
    let tiles = tiles.chunks_exact_mut(count_slots(STEPS));
    match edge {
        None => tiles.for_each(|tile| for_each_column!(LEN, |x| lift_column::<V, LEN, STEPS>(tile, x, None))),
        Some(_) => tiles.for_each(|tile| (0..LEN).for_each(|x| lift_column::<V, LEN, STEPS>(tile, x, edge))),
    }
}

#[inline(always)]
fn lift_column<V: LiftingOperand, const LEN: usize, const STEPS: usize>(
    tile: &mut [[V; LEN]],
    x: usize,
    edge: Option<EdgePosition>,
) {
    let mut state = [tile[FIRST_STATE_SLOT][x]; STEPS];
    unrolled!(i in [1, 2, 3] => if i < STEPS {
        state[i % STEPS] = tile[FIRST_STATE_SLOT + i][x];
    });
    let low = advance_filter(&mut state, [tile[ODD_SLOT][x], tile[EVEN_SLOT][x]], edge);
    unrolled!(i in [0, 1, 2, 3] => if i < STEPS {
        tile[FIRST_STATE_SLOT + i][x] = state[i % STEPS];
    });
    tile[ODD_SLOT][x] = low;
}

/// One row, as one slot of each tile or as consecutive lines.
pub(super) struct StridedRow<'a, T> {
    /// Starts with the row's first coefficient.
    pub coefficients: &'a mut [T],
    /// The distance between the row's lines, in lines.
    pub line_stride: usize,
}

impl<T: Copy> StridedRow<'_, T> {
    #[inline(always)]
    const fn locate(&self, x: usize) -> usize {
        x / LINE_LEN * self.line_stride * LINE_LEN + x % LINE_LEN
    }

    /// Returns column `x` of the symmetric extension (T.800 F.3.7) of the row's `width` columns.
    #[inline]
    fn get_extended(&self, x: isize, width: usize) -> T {
        let mut x = x.unsigned_abs();
        while x >= width {
            x = if width == 1 { 0 } else { x.abs_diff(2 * (width - 1)) };
        }
        self.coefficients[self.locate(x)]
    }
}

/// Transforms `tile_indices` of one output row of the vertical filter into `low` and `high`. That is its low-pass row if
/// `IS_LOW_ROW`, and otherwise its high-pass row. `tiles` must have a tile after the last of the `width` columns.
#[inline(never)]
pub(super) fn lift_horizontal<T: Coefficient, const STEPS: usize, const IS_LOW_ROW: bool>(
    tiles: &mut [Line<T>],
    width: usize,
    tile_indices: Range<usize>,
    low: StridedRow<T>,
    high: &mut [T],
) {
    let slot_count = count_slots(STEPS);
    let coefficients = tiles[select_input_slot::<STEPS, IS_LOW_ROW>()..].as_flattened_mut();
    let mut row = StridedRow { coefficients, line_stride: slot_count };
    let mut state = start_filter::<T, STEPS>(&mut row, width, tile_indices.start * LINE_LEN);
    let mut remaining_tiles = &mut tiles[tile_indices.start * slot_count..];
    let mut low_offset = low.locate(tile_indices.start * HALF_LINE_LEN);
    // The distance to the next half line alternates between two values.
    let mut low_distance = low.locate((tile_indices.start + 1) * HALF_LINE_LEN) - low_offset;
    for high in &mut high.as_chunks_mut::<HALF_LINE_LEN>().0[tile_indices] {
        lift_line::<T, STEPS, IS_LOW_ROW>(&mut remaining_tiles[..2 * slot_count], &mut state);
        let (low_half, high_half) = remaining_tiles[EVEN_SLOT].split_at(HALF_LINE_LEN);
        copy_half_line(low_half, &mut low.coefficients[low_offset..][..HALF_LINE_LEN]);
        copy_half_line(high_half, high);
        remaining_tiles = &mut remaining_tiles[slot_count..];
        low_offset += low_distance;
        low_distance = low.line_stride * LINE_LEN - low_distance;
    }
}

const fn select_input_slot<const STEPS: usize, const IS_LOW_ROW: bool>() -> usize {
    if IS_LOW_ROW { ODD_SLOT } else { count_slots(STEPS) - 1 }
}

/// Copies in words, so that a Cortex-M moves several with one instruction.
#[inline(always)]
fn copy_half_line<T: Coefficient>(source: &[T], target: &mut [T]) {
    bytemuck::cast_slice_mut::<_, u32>(target).copy_from_slice(bytemuck::cast_slice(source));
}

/// Filters one line of the first of two `tiles`, and stores its low and high halves in the even slot, which the vertical
/// filter has emptied. With one pointer, the state and the factors fit in the registers of a Cortex-M.
#[inline(never)]
fn lift_line<T: Coefficient, const STEPS: usize, const IS_LOW_ROW: bool>(
    tiles: &mut [Line<T>],
    saved_state: &mut [Fixed32; STEPS],
) {
    let tiles = &mut tiles[..2 * count_slots(STEPS)];
    let slot = select_input_slot::<STEPS, IS_LOW_ROW>();
    let mut state = [saved_state[0]; STEPS];
    unrolled!(i in [1, 2, 3] => state[i % STEPS] = saved_state[i % STEPS]);
    unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => {
        // The last pairs reach into the next tile.
        let load = |x: usize| Fixed32(tiles[x / LINE_LEN * count_slots(STEPS) + slot][x % LINE_LEN].into());
        let low = advance_filter(&mut state, [load(2 * i + STEPS - 1), load(2 * i + STEPS)], None);
        // LL loses the gain of the 9/7 filters, so that every level has the same range.
        let is_scaled = IS_LOW_ROW && STEPS == STEPS_97;
        let low = if is_scaled { low.mul_f32(1.0 / (SCALING_FACTOR * SCALING_FACTOR)) } else { low };
        tiles[EVEN_SLOT][i] = T::truncate_from(low.0);
        tiles[EVEN_SLOT][HALF_LINE_LEN + i] = T::truncate_from(state[STEPS - 1].0);
        // Loads that the compiler moved before these stores would only cause spills.
        compiler_fence(Ordering::SeqCst);
    });
    unrolled!(i in [0, 1, 2, 3] => saved_state[i % STEPS] = state[i % STEPS]);
}

/// Extends `row` to the right, and returns the state of the horizontal filter before it outputs column `first_column`.
#[inline(never)]
fn start_filter<T: Coefficient, const STEPS: usize>(
    row: &mut StridedRow<T>,
    width: usize,
    first_column: usize,
) -> [Fixed32; STEPS] {
    for x in width..width + STEPS {
        row.coefficients[row.locate(x)] = row.get_extended(x as isize, width);
    }
    let mut state = [Fixed32(0); STEPS];
    for pair_index in 0..STEPS {
        let even_column = (first_column + 2 * pair_index) as isize - STEPS as isize;
        let pair = [even_column - 1, even_column].map(|x| Fixed32(row.get_extended(x, width).into()));
        advance_filter(&mut state, pair, None);
    }
    state
}
