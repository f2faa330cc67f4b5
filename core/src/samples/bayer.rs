//! Converts between a Bayer image and the four components that code it.
//!
//! Each 2x2 cell becomes one pixel of four components: red, the mean of the two greens, blue, and the lower green minus
//! the upper green. Any decoder shows the first three as a colour image, and the colour transform applies to them.

use crate::image_info::{Bayer, Component, SampleType, with_container};
use crate::simd::{Simd, dispatch};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_traits::AsPrimitive;

// The indexes of the coded components.
const RED: usize = 0;
const GREEN_MEAN: usize = 1;
const BLUE: usize = 2;
const GREEN_DIFFERENCE: usize = 3;

/// Returns the mean and the difference of a cell's greens. The greens may already be level-shifted.
#[inline(always)]
pub const fn forward_green_transform([upper, lower]: [i32; 2]) -> [i32; 2] {
    [upper.wrapping_add(lower) >> 1, lower.wrapping_sub(upper)]
}

/// Returns the upper and the lower green: the exact inverse of [`forward_green_transform`].
#[inline(always)]
pub const fn inverse_green_transform([mean, difference]: [i32; 2]) -> [i32; 2] {
    let upper = mean - (difference >> 1);
    [upper, upper + difference]
}

/// The format of a Bayer image in the caller's memory.
#[derive(Clone, Copy)]
pub(crate) struct BayerFormat {
    pub pattern: Bayer,
    pub sample_type: SampleType,
    /// The depth and sign of the samples.
    pub component: Component,
}

impl BayerFormat {
    /// Converts the upper and the lower of `rows` to one row of `i32` for each component. Those rows start
    /// `pitch_bytes` apart in `planes`. Returns whether all samples are in range.
    pub fn split_rows(self, simd: Simd, rows: [&[u8]; 2], planes: &mut [u8], pitch_bytes: usize) -> bool {
        let Self { pattern, sample_type, component } = self;
        let planes = cast_slice_mut::<u8, i32>(planes);
        let pitch = pitch_bytes / size_of::<i32>();
        let cell_count = rows[0].len() / sample_type.bytes() / 2;
        dispatch!(simd, _backend => {
            let mut used_bits = 0;
            for (cell_index, plane) in pattern.cell_indexes().into_iter().zip(planes.chunks_mut(pitch)) {
                let row = rows[cell_index / 2];
                let column = cell_index % 2;
                used_bits |= with_container!(sample_type, C => {
                    extract_cell_column::<C>(component, cast_slice(row), column, plane)
                });
            }
            // The two greens become their mean and their difference in place.
            let (upper_greens, lower_greens) =
                planes[GREEN_MEAN * pitch..].split_at_mut((GREEN_DIFFERENCE - GREEN_MEAN) * pitch);
            upper_greens.iter_mut().zip(&mut lower_greens[..cell_count]).for_each(|(upper, lower)| {
                [*upper, *lower] = forward_green_transform([*upper, *lower]);
            });
            used_bits >> component.depth == 0
        })
    }

    /// Fills `output`, the upper (0) or lower (1) `cell_row` of a row of cells, from one row of `i32` of each
    /// component. Those rows start `pitch_bytes` apart in `planes`. Greens are clamped to their range.
    pub fn merge_row(self, simd: Simd, planes: &[u8], pitch_bytes: usize, cell_row: usize, output: &mut [u8]) {
        let planes = cast_slice::<u8, i32>(planes);
        let pitch = pitch_bytes / size_of::<i32>();
        dispatch!(simd, _backend => with_container!(self.sample_type, C => {
            self.merge_row_as::<C>(planes, pitch, cell_row, cast_slice_mut(output))
        }));
    }

    #[inline(always)]
    fn merge_row_as<C: Pod>(self, planes: &[i32], pitch: usize, cell_row: usize, cells: &mut [[C; 2]])
    where
        i32: AsPrimitive<C>,
    {
        let cell_indexes = self.pattern.cell_indexes();
        let (min, max) = self.component.range();
        let cell_count = cells.len();
        let get_plane = |component: usize| &planes[component * pitch..][..cell_count];
        let reds_or_blues = get_plane(if cell_indexes[RED] / 2 == cell_row { RED } else { BLUE });
        let means = get_plane(GREEN_MEAN);
        let differences = get_plane(GREEN_DIFFERENCE);
        let green_is_left = cell_indexes[1 + 2 * cell_row].is_multiple_of(2);
        for (((cell, &red_or_blue), &mean), &difference) in
            cells.iter_mut().zip(reds_or_blues).zip(means).zip(differences)
        {
            let [upper, lower] = inverse_green_transform([mean, difference]);
            let green = if cell_row == 0 { upper } else { lower }.max(min as i32).min(max as i32);
            *cell = if green_is_left { [green.as_(), red_or_blue.as_()] } else { [red_or_blue.as_(), green.as_()] };
        }
    }
}

/// Copies the left (0) or right (1) `column` of each of `cells` to `plane`. Returns the bitwise OR of each sample minus
/// the minimum of `format`, which has at most `format.depth` bits if all samples are in range.
#[inline(always)]
fn extract_cell_column<C: Pod + AsPrimitive<i32>>(
    format: Component,
    cells: &[[C; 2]],
    column: usize,
    plane: &mut [i32],
) -> i32 {
    let min = format.range().0 as i32;
    let container_mask = (u32::MAX >> (32 - 8 * size_of::<C>())) as i32;
    let mut used_bits = 0;
    for (output, &[left, right]) in plane.iter_mut().zip(cells) {
        let sample = if column == 0 { left } else { right };
        let unsigned = sample.as_().wrapping_sub(min) & container_mask;
        *output = unsigned.wrapping_add(min);
        used_bits |= unsigned;
    }
    used_bits
}
