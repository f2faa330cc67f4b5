//! Transposes small matrices of samples, in square blocks whose rows are 128-bit vectors.

use crate::simd::{Simd, SimdBackend, dispatch};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u32x4};

const VECTOR_BYTES: usize = 16;

/// Copies `height` rows of `width` samples from `input` to the columns of `output`. The strides count samples.
#[inline(never)]
pub(super) fn transpose<C: Pod>(
    simd: Simd,
    input: &[C],
    input_stride: usize,
    output: &mut [C],
    output_stride: usize,
    [width, height]: [usize; 2],
) {
    let side = VECTOR_BYTES / size_of::<C>();
    if width < side || height < side {
        return transpose_scalar(input, input_stride, output, output_stride, [width, height]);
    }
    dispatch!(simd, backend => {
        // The last block of a row or a column overlaps the one before it.
        let side = VECTOR_BYTES / size_of::<C>();
        for x in (0..width.div_ceil(side)).map(|index| (index * side).min(width - side)) {
            for y in (0..height.div_ceil(side)).map(|index| (index * side).min(height - side)) {
                let input = &input[y * input_stride + x..];
                let output = &mut output[x * output_stride + y..];
                match size_of::<C>() {
                    1 => transpose_block::<_, C, 16>(backend, input, input_stride, output, output_stride),
                    2 => transpose_block::<_, C, 8>(backend, input, input_stride, output, output_stride),
                    _ => transpose_block::<_, C, 4>(backend, input, input_stride, output, output_stride),
                }
            }
        }
    }, else transpose_scalar(input, input_stride, output, output_stride, [width, height]));
}

#[inline(never)]
fn transpose_scalar<C: Pod>(
    input: &[C],
    input_stride: usize,
    output: &mut [C],
    output_stride: usize,
    [width, height]: [usize; 2],
) {
    for y in 0..height {
        for (x, sample) in input[y * input_stride..][..width].iter().enumerate() {
            output[x * output_stride + y] = *sample;
        }
    }
}

/// Transposes `SIDE` rows of `SIDE` samples.
#[inline(always)]
fn transpose_block<S: SimdBackend, C: Pod, const SIDE: usize>(
    backend: S,
    input: &[C],
    input_stride: usize,
    output: &mut [C],
    output_stride: usize,
) {
    let mut rows = [u8x16::splat(backend, 0); SIDE];
    for (y, row) in rows.iter_mut().enumerate() {
        *row = u8x16::from_slice(backend, cast_slice(&input[y * input_stride..][..SIDE]));
    }
    // Each round rotates the bits of a sample's index by one, so these exchange its row and its column.
    for _ in 0..SIDE.ilog2() {
        let previous = rows;
        for index in 0..SIDE / 2 {
            [rows[2 * index], rows[2 * index + 1]] = zip_samples::<S, C>(previous[index], previous[index + SIDE / 2]);
        }
    }
    for (y, row) in rows.iter().enumerate() {
        row.store_slice(cast_slice_mut(&mut output[y * output_stride..][..SIDE]));
    }
}

/// Alternates the samples of `first` and `second`.
#[inline(always)]
fn zip_samples<S: SimdBackend, C>(first: u8x16<S>, second: u8x16<S>) -> [u8x16<S>; 2] {
    macro_rules! zip_as {
        ($vector:ident) => {{
            let (low, high) = first.bitcast::<$vector<S>>().interleave(second.bitcast::<$vector<S>>());
            [low.bitcast(), high.bitcast()]
        }};
    }
    match size_of::<C>() {
        1 => zip_as!(u8x16),
        2 => zip_as!(u16x8),
        _ => zip_as!(u32x4),
    }
}
