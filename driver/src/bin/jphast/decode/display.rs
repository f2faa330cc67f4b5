//! Converts an image to the 8-bit samples without alpha that a JPEG stores.

use crate::formats;
use crate::raster::{Arrangement, Raster};
use anyhow::Result;
use jphast::{Colour, Component, Format, Metadata, Sample, with_sample_type};

const MAX_LEVEL: f32 = u8::MAX as f32;
/// Unsigned samples are scaled by their maximum, and not by their depth, if they stay below this fraction of its range.
const MIN_USED_FRACTION: f32 = 0.25;
/// Black and white in 8-bit video of the narrow range.
const NARROW_RANGE: [f32; 2] = [16.0, 235.0];

/// Converts the samples in a row of bytes to their values.
type RowLoader = fn(&[u8], &mut [f32]);

/// Returns the format that [`scale_for_display`] gives to an image of `decoded`, or `None` if it needs no conversion or
/// none applies.
pub fn make_display_format(decoded: &Format, metadata: &Metadata) -> Option<Format> {
    let colour_count = match decoded.colour {
        Colour::Unknown => decoded.components.len() - usize::from(decoded.alpha),
        colour => colour.components(),
    };
    let is_convertible = matches!(colour_count, 1 | 3 | 4)
        && decoded.components.len() <= colour_count + 1
        && decoded.components[0].subsampling == [1, 1]
        && decoded.components.iter().all(|component| *component == decoded.components[0]);
    let format = Format { components: vec![Component::unsigned(8); colour_count], alpha: false, ..decoded.clone() };
    let is_needed = format != *decoded || formats::y4m::has_narrow_range(decoded, metadata);
    (is_convertible && is_needed).then_some(format)
}

/// Returns the interleaved `image` in `format`, which [`make_display_format`] has returned, and a note on each change.
pub fn scale_for_display(image: &Raster, metadata: &Metadata, format: Format) -> Result<(Raster, Vec<String>)> {
    let component = image.format().components[0];
    let colour_count = format.components.len();
    let component_count = image.format().components.len();
    let background = if format.colour == Colour::Cmyk { 0.0 } else { MAX_LEVEL };
    let [black, white] = select_range(image, metadata, colour_count);
    let gain = MAX_LEVEL / (white - black);
    let opaque = if component.float { 1.0 } else { component.range().1 as f32 };
    // A conversion to an integer saturates, and gives 0 for NaN.
    let to_level = |value: f32| ((value - black) * gain + 0.5) as u8;

    let output_row_len = format.width as usize * colour_count;
    let mut output = Raster::allocate(format, Arrangement::Interleaved)?;
    let mut output_rows = output.bytes_mut().chunks_mut(output_row_len);
    for_each_row(image, &mut |values| {
        let levels = output_rows.next().expect("both images have the same height");
        if component_count == colour_count {
            return levels.iter_mut().zip(values).for_each(|(level, &value)| *level = to_level(value));
        }
        for (levels, pixel) in levels.chunks_mut(colour_count).zip(values.chunks(component_count)) {
            let opacity = (pixel[colour_count] / opaque).clamp(0.0, 1.0);
            let weight = if metadata.is_premultiplied { 1.0 } else { opacity };
            for (level, &value) in levels.iter_mut().zip(pixel) {
                *level = (f32::from(to_level(value)) * weight + background * (1.0 - opacity) + 0.5) as u8;
            }
        }
    });
    let is_scaled = component != Component::unsigned(8) || [black, white] != [0.0, MAX_LEVEL];
    let notes = [
        is_scaled.then(|| format!("samples from {black} to {white} are scaled to 8 bits")),
        (component_count > colour_count).then(|| "alpha is composited over white".into()),
    ];
    Ok((output, notes.into_iter().flatten().collect()))
}

/// Returns the sample values that become 0 and 255. They differ.
fn select_range(image: &Raster, metadata: &Metadata, colour_count: usize) -> [f32; 2] {
    let component @ Component { depth, signed, float, .. } = image.format().components[0];
    if depth >= 8 && formats::y4m::has_narrow_range(image.format(), metadata) {
        return NARROW_RANGE.map(|level| level * 2f32.powi(i32::from(depth) - 8));
    }
    let declared_max = formats::find_max_value(metadata, depth).map_or(component.range().1 as f32, f32::from);
    if !signed && !float && depth <= 8 {
        return [0.0, declared_max];
    }
    let [min, max] = measure_range(image, colour_count, formats::find_nodata(metadata));
    if float && min >= 0.0 && max <= 1.0 {
        [0.0, 1.0]
    } else if signed || float {
        if min < max { [min, max] } else { [component.range().0 as f32, declared_max] }
    } else if max > 0.0 && max < declared_max * MIN_USED_FRACTION {
        [0.0, max]
    } else {
        [0.0, declared_max]
    }
}

/// Returns the minimum and the maximum of the finite samples other than `nodata` in the first `colour_count` components.
fn measure_range(image: &Raster, colour_count: usize, nodata: Option<f32>) -> [f32; 2] {
    /// Independent extremes of this many samples let the loop be vectorised. It is a multiple of 1 to 5 components.
    const LANE_COUNT: usize = 60;
    let nodata = nodata.unwrap_or(f32::NAN);
    let mut minima = [f32::INFINITY; LANE_COUNT];
    let mut maxima = [f32::NEG_INFINITY; LANE_COUNT];
    for_each_row(image, &mut |values| {
        for values in values.chunks(LANE_COUNT) {
            for ((min, max), &value) in minima.iter_mut().zip(&mut maxima).zip(values) {
                let is_valid = value.is_finite() & (value != nodata);
                *min = if is_valid & (value < *min) { value } else { *min };
                *max = if is_valid & (value > *max) { value } else { *max };
            }
        }
    });
    let colour_lanes = (0..LANE_COUNT).filter(|lane| lane % image.format().components.len() < colour_count);
    colour_lanes
        .fold([f32::INFINITY, f32::NEG_INFINITY], |[min, max], lane| [min.min(minima[lane]), max.max(maxima[lane])])
}

/// Calls `visit` with the values of each row of the interleaved `image`.
fn for_each_row(image: &Raster, visit: &mut dyn FnMut(&[f32])) {
    let format = image.format();
    let load_row: RowLoader = match format.components[0] {
        Component { float: true, depth: 16, .. } => |bytes, values| load_row(bytes, values, convert_half),
        Component { float: true, .. } => |bytes, values| load_row(bytes, values, f32::from_bits),
        _ => with_sample_type!(image.sample_type(), T => load_integers::<T>),
    };
    let mut values = vec![0.0; format.width as usize * format.components.len()];
    for row in image.bytes().chunks(values.len() * image.sample_type().bytes()) {
        load_row(row, &mut values);
        visit(&values);
    }
}

fn load_integers<T: Sample>(bytes: &[u8], values: &mut [f32]) {
    load_row(bytes, values, |sample: T| Into::<f64>::into(sample) as f32);
}

fn load_row<T: bytemuck::Pod>(bytes: &[u8], values: &mut [f32], convert: impl Fn(T) -> f32) {
    values.iter_mut().zip(bytemuck::cast_slice(bytes)).for_each(|(value, &sample)| *value = convert(sample));
}

/// Returns the value of the IEEE 754 binary16 number with `bits`.
fn convert_half(bits: u16) -> f32 {
    const EXPONENT_MASK: u16 = 0x7C00;
    if bits & EXPONENT_MASK == EXPONENT_MASK {
        return f32::NAN;
    }
    // The exponent biases differ by 112, and the multiplication also normalises subnormal numbers.
    let magnitude = f32::from_bits(u32::from(bits & 0x7FFF) << 13) * 2f32.powi(112);
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}
