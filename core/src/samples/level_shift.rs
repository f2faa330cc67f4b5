//! The DC level shift (T.800 G.1), fused with the range check and the colour transform.
//!
//! The functions are generic over:
//!
//! - `N`, the number of components: 3 with the colour transform, and 1 without it;
//! - `C`, the unsigned container of the caller's samples;
//! - `T`, the sample type of the wavelet lines.
//!
//! Every combination is compiled for the target's baseline. To limit build time, only the common ones are also compiled
//! for each vector instruction set: see `with_common_types`.

use super::{LineSample, RowSink, RowSource};
use crate::image_info::{Component, SampleType, with_container};
use crate::simd::{Simd, dispatch, unrolled};
use crate::wavelet::{Precision, Strip};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use core::ops::Range;
use num_traits::{AsPrimitive, PrimInt, WrappingAdd};

/// The location and the format of a strip of `N` components outside a pipeline.
#[derive(Clone)]
pub(crate) struct SampleRows<const N: usize> {
    pub sample_type: SampleType,
    pub formats: [Component; N],
    /// The plane of the first component. The others are in the planes that follow it.
    pub first_plane_index: usize,
    /// The rows in each plane.
    pub row_range: Range<u32>,
    /// The bytes in each row.
    pub byte_range: Range<usize>,
}

/// The destination of [`undo_level_shift`].
pub(crate) enum SampleDestination<'a, const N: usize> {
    /// One buffer of contiguous rows for each component.
    Staged([&'a mut [u8]; N]),
    /// The caller's plane. This requires `N` to be 1, as a sink provides one row at a time.
    Direct(&'a mut dyn RowSink),
}

/// Evaluates `$body` for each component index below `N`. With constant indexes, the compiler removes the bounds checks
/// from a loop over pixels; with a loop over components, it leaves them, and the last vector of each row is scalar.
macro_rules! for_each_component {
    ($index:ident => $body:expr) => {
        unrolled!($index in [0, 1, 2] => if $index < N { $body })
    };
}

/// Calls `$function::<C, T, $constants>` with the types that `$sample_type` and `$precision` select.
macro_rules! with_any_types {
    ($sample_type:expr, $precision:expr, $function:ident::<_, _, $($constants:tt),+> $arguments:tt) => {
        with_container!($sample_type, C => match $precision {
            Precision::I16 => $function::<C, i16, $($constants),+> $arguments,
            Precision::I32 => $function::<C, i32, $($constants),+> $arguments,
            Precision::I64 => $function::<C, i64, $($constants),+> $arguments,
            Precision::F32 => $function::<C, f32, $($constants),+> $arguments,
        })
    };
}

/// Like `with_any_types`, but evaluates `$fallback` for `i64` lines, which gain little from vectors, and for 8-bit
/// samples with `i32` lines, which only occur if a codestream declares unusually many bit-planes.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_macros))]
macro_rules! with_common_types {
    (
        $sample_type:expr,
        $precision:expr,
        $function:ident::<_, _, $($constants:tt),+> $arguments:tt else $fallback:expr
    ) => {
        match ($sample_type.bytes(), $precision) {
            (1, Precision::I16) => $function::<u8, i16, $($constants),+> $arguments,
            (1, Precision::F32) => $function::<u8, f32, $($constants),+> $arguments,
            (2, Precision::I16) => $function::<u16, i16, $($constants),+> $arguments,
            (2, Precision::I32) => $function::<u16, i32, $($constants),+> $arguments,
            (2, Precision::F32) => $function::<u16, f32, $($constants),+> $arguments,
            (4, Precision::I16) => $function::<u32, i16, $($constants),+> $arguments,
            (4, Precision::I32) => $function::<u32, i32, $($constants),+> $arguments,
            (4, Precision::F32) => $function::<u32, f32, $($constants),+> $arguments,
            _ => $fallback,
        }
    };
}

/// Reads `rows` from `source`, and writes them to `lines` after the level shift and, if `N` is 3, the colour transform.
/// Returns whether all samples are in range.
pub(crate) fn apply_level_shift<const N: usize>(
    simd: Simd,
    precision: Precision,
    rows: &SampleRows<N>,
    source: &dyn RowSource,
    lines: &mut [Strip; N],
) -> bool {
    if rows.formats[0].float {
        return apply_level_shift_baseline(precision, rows, source, lines);
    }
    dispatch!(
        simd,
        _backend => with_common_types!(
            rows.sample_type,
            precision,
            apply_level_shift_as::<_, _, N, false>(rows, source, lines)
            else apply_level_shift_baseline(precision, rows, source, lines)
        ),
        else apply_level_shift_baseline(precision, rows, source, lines)
    )
}

#[inline(never)]
fn apply_level_shift_baseline<const N: usize>(
    precision: Precision,
    rows: &SampleRows<N>,
    source: &dyn RowSource,
    lines: &mut [Strip; N],
) -> bool {
    with_any_types!(rows.sample_type, precision, apply_level_shift_as::<_, _, N, true>(rows, source, lines))
}

/// Converts `lines` to `rows` in `destination`: the inverse of [`apply_level_shift`]. Samples are clamped to their
/// range.
pub(crate) fn undo_level_shift<const N: usize>(
    simd: Simd,
    precision: Precision,
    lines: &mut [Strip; N],
    rows: &SampleRows<N>,
    destination: SampleDestination<N>,
) {
    dispatch!(
        simd,
        _backend => with_common_types!(
            rows.sample_type,
            precision,
            undo_level_shift_as::<_, _, N>(lines, rows, destination)
            else undo_level_shift_baseline(precision, lines, rows, destination)
        ),
        else undo_level_shift_baseline(precision, lines, rows, destination)
    );
}

#[inline(never)]
fn undo_level_shift_baseline<const N: usize>(
    precision: Precision,
    lines: &mut [Strip; N],
    rows: &SampleRows<N>,
    destination: SampleDestination<N>,
) {
    with_any_types!(rows.sample_type, precision, undo_level_shift_as::<_, _, N>(lines, rows, destination));
}

/// `SUPPORTS_FLOATS` must be true if the components are floats.
#[inline(always)]
fn apply_level_shift_as<C, T: LineSample, const N: usize, const SUPPORTS_FLOATS: bool>(
    rows: &SampleRows<N>,
    source: &dyn RowSource,
    lines: &mut [Strip; N],
) -> bool
where
    C: Pod + PrimInt + WrappingAdd + AsPrimitive<i32>,
    i32: AsPrimitive<C>,
{
    let line_bytes = rows.byte_range.len() / size_of::<C>() * size_of::<T>();
    let mut is_in_range = true;
    let mut cursors = lines.each_mut().map(|strip| strip.rows::<u8>(0, 0));
    for y in rows.row_range.clone() {
        let mut inputs: [&[u8]; N] = [&[]; N];
        let mut outputs: [&mut [u8]; N] = core::array::from_fn(|_| Default::default());
        for (component, cursor) in cursors.iter_mut().enumerate() {
            inputs[component] = source.row(rows.first_plane_index + component, y, rows.byte_range.clone());
            outputs[component] = cursor.next_row(line_bytes);
        }
        is_in_range &= apply_level_shift_row::<C, T, N, SUPPORTS_FLOATS>(rows.formats, inputs, outputs);
    }
    is_in_range
}

#[inline(always)]
fn undo_level_shift_as<C, T: LineSample, const N: usize>(
    lines: &mut [Strip; N],
    rows: &SampleRows<N>,
    mut destination: SampleDestination<N>,
) where
    C: Pod + PrimInt + WrappingAdd,
    i32: AsPrimitive<C>,
{
    let row_bytes = rows.byte_range.len();
    let line_bytes = row_bytes / size_of::<C>() * size_of::<T>();
    let mut cursors = lines.each_mut().map(|strip| strip.rows::<u8>(0, 0));
    for (row_index, y) in rows.row_range.clone().enumerate() {
        let mut inputs: [&[u8]; N] = [&[]; N];
        let mut outputs: [&mut [u8]; N] = core::array::from_fn(|_| Default::default());
        match &mut destination {
            SampleDestination::Staged(buffers) => {
                for (buffer, output) in buffers.iter_mut().zip(&mut outputs) {
                    *output = &mut buffer[row_index * row_bytes..][..row_bytes];
                }
            }
            SampleDestination::Direct(sink) => {
                outputs[0] = sink.row_mut(rows.first_plane_index, y, rows.byte_range.clone());
            }
        }
        for (input, cursor) in inputs.iter_mut().zip(&mut cursors) {
            *input = cursor.next_row(line_bytes);
        }
        undo_level_shift_row::<C, T, N>(rows.formats, inputs, outputs);
    }
}

#[inline(always)]
fn apply_level_shift_row<C, T: LineSample, const N: usize, const SUPPORTS_FLOATS: bool>(
    formats: [Component; N],
    rows: [&[u8]; N],
    lines: [&mut [u8]; N],
) -> bool
where
    C: Pod + PrimInt + WrappingAdd + AsPrimitive<i32>,
    i32: AsPrimitive<C>,
{
    let width = rows[0].len() / size_of::<C>();
    let (rows, lines) = cast_rows::<C, T, N>(rows, lines, width);
    let half_ranges = formats.map(|format| 1i32 << (format.depth - 1));
    // Adding its offset turns every sample that is in range into an unsigned number of `depth` bits.
    let offsets: [C; N] = formats.map(|format| (-format.range().0 as i32).as_());
    // Floats have at least 16 bits, so they fit neither `u8` samples nor `i16` lines.
    let applies_nlt = SUPPORTS_FLOATS && size_of::<C>() > 1 && size_of::<T>() > 2;
    // A mask of 0 leaves integers unchanged.
    let nlt_masks = half_ranges.map(|half_range| if formats[0].float { half_range.wrapping_sub(1) } else { 0 });
    let mut used_bits = [C::zero(); N];
    for x in 0..width {
        let mut pixel = [T::zeroed(); N];
        for_each_component!(c => {
            let unsigned = rows[c][x].wrapping_add(&offsets[c]);
            used_bits[c] = used_bits[c] | unsigned;
            let shifted = AsPrimitive::<i32>::as_(unsigned).wrapping_sub(half_ranges[c]);
            pixel[c] = T::from_int(if applies_nlt { apply_nlt_type3(shifted, nlt_masks[c]) } else { shifted });
        });
        apply_colour_transform(&mut pixel, T::to_luma_chroma);
        for_each_component!(c => lines[c][x] = pixel[c]);
    }
    (0..N).all(|c| (AsPrimitive::<i32>::as_(used_bits[c]) as u32).unbounded_shr(formats[c].depth.into()) == 0)
}

#[inline(always)]
fn undo_level_shift_row<C, T: LineSample, const N: usize>(
    formats: [Component; N],
    lines: [&[u8]; N],
    rows: [&mut [u8]; N],
) where
    C: Pod + PrimInt + WrappingAdd,
    i32: AsPrimitive<C>,
{
    let width = rows[0].len() / size_of::<C>();
    let (lines, rows) = cast_rows::<T, C, N>(lines, rows, width);
    let half_ranges = formats.map(|format| 1i32 << (format.depth - 1));
    let offsets: [C; N] = formats.map(|format| (i32::from(!format.signed) << (format.depth - 1)).as_());
    for x in 0..width {
        let mut pixel = [T::zeroed(); N];
        for_each_component!(c => pixel[c] = lines[c][x]);
        apply_colour_transform(&mut pixel, T::to_rgb);
        for_each_component!(c => {
            let clamped = pixel[c].to_int::<C>(half_ranges[c].wrapping_neg(), half_ranges[c].wrapping_sub(1));
            rows[c][x] = clamped.as_().wrapping_add(&offsets[c]);
        });
    }
    for c in 0..N {
        if formats[c].float {
            apply_nlt_type3_to_row(rows[c], half_ranges[c].wrapping_sub(1).as_());
        }
    }
}

/// Casts each of `inputs` and `outputs`, and slices it to `len` values. Equal lengths remove the bounds checks from a
/// loop over all of them.
#[inline(always)]
fn cast_rows<'a, I: Pod, O: Pod, const N: usize>(
    inputs: [&'a [u8]; N],
    mut outputs: [&'a mut [u8]; N],
    len: usize,
) -> ([&'a [I]; N], [&'a mut [O]; N]) {
    let mut typed_inputs: [&[I]; N] = [&[]; N];
    let mut typed_outputs: [&mut [O]; N] = core::array::from_fn(|_| Default::default());
    for_each_component!(c => {
        typed_inputs[c] = &cast_slice(inputs[c])[..len];
        typed_outputs[c] = &mut cast_slice_mut(core::mem::take(&mut outputs[c]))[..len];
    });
    (typed_inputs, typed_outputs)
}

/// Applies `transform` to `pixel` if `N` is 3.
#[inline(always)]
pub(crate) fn apply_colour_transform<T: LineSample, const N: usize>(
    pixel: &mut [T; N],
    transform: fn([T; 3]) -> [T; 3],
) {
    if let Ok(pixel) = <&mut [T; 3]>::try_from(&mut pixel[..]) {
        *pixel = transform(*pixel);
    }
}

/// Inverts the bits of `magnitude_mask` if `value` is negative. This non-linearity (NLT type 3, T.801) orders the bit
/// patterns of floats like their values, and is its own inverse.
#[inline(always)]
fn apply_nlt_type3<T: PrimInt>(value: T, magnitude_mask: T) -> T {
    let sign_mask = value.signed_shr(8 * size_of::<T>() as u32 - 1);
    value ^ (sign_mask & magnitude_mask)
}

/// Only float images need this pass, so all instantiations of the level shift call one copy for each container.
#[inline(never)]
fn apply_nlt_type3_to_row<C: PrimInt>(row: &mut [C], magnitude_mask: C) {
    for sample in row {
        *sample = apply_nlt_type3(*sample, magnitude_mask);
    }
}
