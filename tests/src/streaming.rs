//! Passes complete images through the streaming interfaces: the core's row by row, and the driver's strip by strip.

use crate::images::{TestImage, component_samples, crop_region, draw_image, interleave_samples};
use jphast::{Error, Format, Image, Region, Settings, Simd, Source};
use jphast_core::{Codestream, Config, DecodeError, Decoder, EncodeError, Encoder, Request};
use std::io::Cursor;
use std::ops::Range;

/// Returns the range in `image.samples()` of each component's row, for each call of `push_row` or `pull_row`. A range
/// is empty where a subsampled component has no row. A call for a Bayer image has two rows.
fn compute_row_ranges(image: &TestImage) -> Vec<Vec<Range<usize>>> {
    let format = image.format();
    let area = format.area();
    let rows_per_call = if format.colour.bayer_pattern().is_some() { 2 } else { 1 };
    let mut calls = Vec::new();
    for first_y in area.y.range().step_by(rows_per_call as usize) {
        let mut ranges = Vec::new();
        for y in first_y..first_y + rows_per_call {
            for (component, plane) in format.components.iter().zip(image.planes()) {
                let subsampling = u32::from(component.subsampling[1]);
                if y.is_multiple_of(subsampling) {
                    let row_index = y / subsampling - component.within(area).y.start;
                    let start = plane.offset + row_index as usize * plane.stride;
                    ranges.push(start..start + plane.stride);
                } else {
                    ranges.push(0..0);
                }
            }
        }
        calls.push(ranges);
    }
    calls
}

/// Returns the `Config` that the driver builds for `image`, including the bit depth that its samples use.
pub fn make_config<'a>(image: &'a TestImage, settings: &Settings) -> Config<'a> {
    let config = Config::new(image.format().as_ref(), settings).unwrap();
    let Some(mut meter) = config.depth_meter() else { return config };
    for index in 0..image.format().components.len() - usize::from(config.has_alpha()) {
        meter.add_samples(<i32 as jphast::Sample>::TYPE, bytemuck::cast_slice(&component_samples(image, index)));
    }
    config.with_used_depth(meter.used_depth())
}

/// Encodes with the core, in a misaligned workspace of exactly the required size. The output buffer has `capacity`
/// bytes, or `Config::max_output_len` if that is `None`.
pub fn encode_with_core(
    image: &TestImage,
    settings: &Settings,
    simd: Simd,
    capacity: Option<usize>,
) -> Result<Vec<u8>, EncodeError> {
    let config = make_config(image, settings);
    let mut workspace = vec![0x5B; Encoder::<i32>::workspace_len(&config, simd) as usize + 1];
    let mut encoder = Encoder::new(&config, simd, &mut workspace[1..])?;
    let mut data = vec![0; capacity.unwrap_or(config.max_output_len() as usize)];
    let mut output = &mut data[..];
    for ranges in compute_row_ranges(image) {
        let rows: Vec<_> = ranges.into_iter().map(|range| &image.samples()[range]).collect();
        encoder.push_row(&rows, &mut output)?;
    }
    assert_eq!(encoder.rows_left(), 0);
    let unused_len = output.len();
    data.truncate(data.len() - unused_len);
    Ok(data)
}

/// Decodes with the core, in a misaligned workspace of exactly the required size.
pub fn decode_with_core(data: &[u8], request: Request, simd: Simd) -> Result<TestImage, DecodeError> {
    let codestream = Codestream::open(data)?;
    let mut workspace = vec![0x5B; Decoder::<i32>::workspace_len(&codestream, request, simd)? as usize + 1];
    let mut decoder = Decoder::new(&codestream, request, simd, &mut workspace[1..])?;
    let format = codestream.image_info(request, codestream.components_at(request.reduce).collect())?;
    let image = collect_rows(format, &mut |rows| decoder.pull_row(rows))?;
    assert_eq!(decoder.rows_left(), 0);
    Ok(image)
}

/// Fills one row of each component.
type PullRowFn<'a> = dyn FnMut(&mut [&mut [i32]]) -> Result<(), DecodeError> + 'a;

/// Returns the image of `format` whose rows `pull_row` produces.
pub fn collect_rows(format: Format, pull_row: &mut PullRowFn) -> Result<TestImage, DecodeError> {
    let mut image = draw_image(format, |_, _, _| 0);
    for ranges in compute_row_ranges(&image) {
        let mut rows: Vec<_> = ranges.iter().map(|range| vec![0; range.len()]).collect();
        pull_row(&mut rows.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>())?;
        for (range, row) in ranges.into_iter().zip(rows) {
            image.samples_mut()[range].copy_from_slice(&row);
        }
    }
    Ok(image)
}

/// Encodes with `Encoder::rows`, into a writer that starts at a non-zero position. With `spill`, the encoder buffers no
/// coded block beyond its strip.
pub fn encode_in_strips(encoder: &mut jphast::Encoder, image: &TestImage, spill: bool) -> Result<Vec<u8>, Error> {
    const PREFIX: &[u8] = b"prefix";
    let format = image.format();
    let mut output = Cursor::new(PREFIX.to_vec());
    output.set_position(PREFIX.len() as u64);
    let max_buffered_bytes = if spill { 0 } else { u64::MAX };
    let mut rows =
        encoder.rows::<i32, _>(format.clone(), &mut output)?.spill(Cursor::new(Vec::new()), max_buffered_bytes);
    rows.measure(image)?;
    while let Some(mut strip) = rows.next_strip()? {
        let Format { width, height, origin, .. } = *strip.format();
        let source = crop_region(image, Region { x: 0, y: origin[1] - format.origin[1], width, height });
        let samples = if strip.planes().len() == 1 { interleave_samples(&source) } else { source.into_samples() };
        strip.samples_mut().copy_from_slice(&samples);
    }
    drop(rows);
    Ok(output.into_inner().split_off(PREFIX.len()))
}

/// Decodes with `Decoder::rows`, and concatenates the strips.
pub fn decode_in_strips(decoder: &mut jphast::Decoder, source: impl Source) -> Result<TestImage, Error> {
    let mut rows = decoder.rows::<i32, _>(source)?;
    let format = rows.format().clone();
    let mut planes = vec![Vec::new(); format.components.len()];
    while let Some(strip) = rows.next_strip()? {
        for (index, plane) in planes.iter_mut().enumerate() {
            plane.extend(strip.component(index));
        }
    }
    Image::planar(format, planes.concat())
}
