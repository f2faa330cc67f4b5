//! Converts rows of interleaved pixels to one row for each component, and back.
//!
//! Complete pixels of 2, 3 or 4 channels have vectorised loops. Any other channels are transposed in tiles that fit the
//! L1 cache.

use super::transpose::transpose;
use super::{ChannelBytes, RowSink, RowSource, StagedRows};
use crate::image_info::{SampleType, with_container};
use crate::simd::{Simd, dispatch, prefetch};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use core::ops::Range;

/// The maximum number of pixels, and of channels, that are transposed at a time.
const TILE_SIDE: usize = 32;

/// Fills `staged` from `columns` of the rows in `source`, whose pixels have `channel_count` channels.
pub(crate) fn deinterleave(
    simd: Simd,
    sample_type: SampleType,
    channel_count: usize,
    source: &dyn RowSource,
    columns: Range<usize>,
    staged: &mut StagedRows,
) {
    let pixel_len = channel_count * sample_type.bytes();
    let byte_range = columns.start * pixel_len..columns.end * pixel_len;
    if channel_count > 4 || staged.components.len() < channel_count {
        return with_container!(sample_type, C => {
            deinterleave_tiles::<C>(simd, channel_count, source, byte_range, staged);
        });
    }
    dispatch!(simd, _backend => with_container!(sample_type, C => {
        for (row_index, y) in staged.row_range.clone().enumerate() {
            let pixels = cast_slice::<u8, C>(source.row(0, y, byte_range.clone()));
            let planes = cast_slice_mut::<u8, C>(&mut staged.bytes[row_index * staged.row_bytes..]);
            let pitch = staged.component_pitch / size_of::<C>();
            match channel_count {
                2 => deinterleave_row::<C, 2>(pixels, planes, pitch),
                3 => deinterleave_row::<C, 3>(pixels, planes, pitch),
                _ => deinterleave_row::<C, 4>(pixels, planes, pitch),
            }
        }
    }));
}

/// Fills `columns` of the rows in `sink`, whose pixels have `channel_count` channels, from `staged`.
pub(crate) fn interleave(
    simd: Simd,
    sample_type: SampleType,
    channel_count: usize,
    staged: &StagedRows,
    sink: &mut dyn RowSink,
    columns: Range<usize>,
) {
    if channel_count > 4 || staged.components.len() < channel_count {
        return with_container!(sample_type, C => interleave_tiles::<C>(simd, channel_count, staged, sink, columns));
    }
    let pixel_len = channel_count * sample_type.bytes();
    let byte_range = columns.start * pixel_len..columns.end * pixel_len;
    dispatch!(simd, _backend => with_container!(sample_type, C => {
        for (row_index, y) in staged.row_range.clone().enumerate() {
            let pixels = cast_slice_mut::<u8, C>(sink.row_mut(0, y, byte_range.clone()));
            let planes = cast_slice::<u8, C>(&staged.bytes[row_index * staged.row_bytes..]);
            let pitch = staged.component_pitch / size_of::<C>();
            match channel_count {
                2 => interleave_row::<C, 2>(planes, pitch, pixels),
                3 => interleave_row::<C, 3>(planes, pitch, pixels),
                _ => interleave_row::<C, 4>(planes, pitch, pixels),
            }
        }
    }));
}

/// Copies each channel of `pixels` to its row in `planes`. Those rows start `pitch` samples apart.
#[inline(always)]
fn deinterleave_row<C: Pod, const CHANNELS: usize>(pixels: &[C], mut planes: &mut [C], pitch: usize) {
    let pixels = pixels.as_chunks::<CHANNELS>().0;
    let mut rows: [&mut [C]; CHANNELS] = core::array::from_fn(|_| Default::default());
    for row in &mut rows {
        let (plane, later_planes) = planes.split_at_mut(pitch.min(planes.len()));
        *row = &mut plane[..pixels.len()];
        planes = later_planes;
    }
    for (x, pixel) in pixels.iter().enumerate() {
        for (row, sample) in rows.iter_mut().zip(pixel) {
            // SAFETY: `x < pixels.len()`, and each row was sliced to that length above. A bounds check here would
            // leave the last pixels of a row unvectorised.
            unsafe { *row.get_unchecked_mut(x) = *sample };
        }
    }
}

/// Fills each channel of `pixels` from its row in `planes`. Those rows start `pitch` samples apart.
#[inline(always)]
fn interleave_row<C: Pod, const CHANNELS: usize>(planes: &[C], pitch: usize, pixels: &mut [C]) {
    let pixels = pixels.as_chunks_mut::<CHANNELS>().0;
    let mut rows = [planes; CHANNELS];
    for (channel, row) in rows.iter_mut().enumerate() {
        *row = &planes[channel * pitch..][..pixels.len()];
    }
    for (x, pixel) in pixels.iter_mut().enumerate() {
        for (row, sample) in rows.iter().zip(pixel) {
            // SAFETY: `x < pixels.len()`, and each row was sliced to that length above.
            *sample = unsafe { *row.get_unchecked(x) };
        }
    }
}

/// Divides `range` into ranges of at most [`TILE_SIDE`] indexes.
fn split_into_tiles(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(TILE_SIDE).map(move |start| start..range.end.min(start + TILE_SIDE))
}

/// [`deinterleave`] for any channels.
#[inline(never)]
fn deinterleave_tiles<C: Pod>(
    simd: Simd,
    channel_count: usize,
    source: &dyn RowSource,
    byte_range: Range<usize>,
    staged: &mut StagedRows,
) {
    let width = staged.row_bytes / size_of::<C>();
    let pitch = staged.component_pitch / size_of::<C>();
    let planes = cast_slice_mut::<u8, C>(staged.bytes);
    for (row_index, y) in staged.row_range.clone().enumerate() {
        let pixels = cast_slice::<u8, C>(source.row(0, y, byte_range.clone()));
        for columns in split_into_tiles(0..width) {
            let input = &pixels[columns.start * channel_count + staged.components.start..];
            // The hardware does not prefetch across the gaps between the pixels' channels.
            let has_gaps = staged.components.len() < channel_count;
            for x in (columns.end..width.min(columns.end + TILE_SIDE)).take_while(|_| has_gaps) {
                prefetch(&raw const pixels[x * channel_count + staged.components.start]);
                prefetch(&raw const pixels[x * channel_count + staged.components.end - 1]);
            }
            let output = &mut planes[row_index * width + columns.start..];
            transpose(simd, input, channel_count, output, pitch, [staged.components.len(), columns.len()]);
        }
    }
}

/// [`interleave`] for any channels.
#[inline(never)]
fn interleave_tiles<C: Pod>(
    simd: Simd,
    channel_count: usize,
    staged: &StagedRows,
    sink: &mut dyn RowSink,
    columns: Range<usize>,
) {
    let sample_len = size_of::<C>();
    let pitch = staged.component_pitch / sample_len;
    let planes = cast_slice::<u8, C>(staged.bytes);
    let mut tile = [C::zeroed(); TILE_SIDE * TILE_SIDE];
    for components in split_into_tiles(staged.components.clone()) {
        let range = components.start * sample_len..components.end * sample_len;
        let channels = ChannelBytes { range, pixel_len: channel_count * sample_len };
        let planes = &planes[(components.start - staged.components.start) * pitch..];
        for (row_index, y) in staged.row_range.clone().enumerate() {
            for tile_columns in split_into_tiles(columns.clone()) {
                let input = &planes[row_index * columns.len() + tile_columns.start - columns.start..];
                let samples = &mut tile[..tile_columns.len() * components.len()];
                transpose(simd, input, pitch, samples, components.len(), [tile_columns.len(), components.len()]);
                sink.write_channels(y, tile_columns, &channels, cast_slice(samples));
            }
        }
    }
}
