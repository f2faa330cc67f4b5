//! An sRGB preview of a reduced Bayer image.
//!
//! A sensor's red, green and blue are linear, biased towards green, and often far from filling their range. The file
//! has no calibration data, so the black level, white balance and white level are estimated from the image.

use crate::raster::{Arrangement, Raster, select_value_loader};
use anyhow::Result;
use jphast::{Component, Format};

/// The statistics are computed from at most about this many pixels.
const MAX_SAMPLED_PIXELS: usize = 100_000;
const BLACK_QUANTILE: f32 = 0.001;
const WHITE_QUANTILE: f32 = 0.995;
/// The limits of a white balance gain, which prevent an image of one colour from turning grey.
const MIN_GAIN: f32 = 0.7;
const MAX_GAIN: f32 = 3.0;
/// The last index of the lookup table for the sRGB transfer function.
const MAX_TABLE_INDEX: usize = 4095;

type Pixel = [f32; 3];

/// Returns 8-bit RGB with the size of `decoded`.
pub fn make_preview_format(decoded: &Format) -> Format {
    Format::new(decoded.width, decoded.height, vec![Component::unsigned(8); 3])
}

/// `sensor_image` has three interleaved components.
pub fn make_preview(sensor_image: &Raster) -> Result<Raster> {
    let sample_type = sensor_image.sample_type();
    let sample_len = sample_type.bytes();
    let load_value = select_value_loader(sample_type);
    let load_pixel = |bytes: &[u8]| [0, 1, 2].map(|channel| load_value(&bytes[channel * sample_len..]) as f32);
    let pixels = sensor_image.bytes().chunks_exact(3 * sample_len);
    let sampling_step = 1 + pixels.len() / MAX_SAMPLED_PIXELS;
    let sampled_pixels: Vec<Pixel> = pixels.clone().step_by(sampling_step).map(load_pixel).collect();
    let balance = WhiteBalance::estimate(&sampled_pixels);
    let balanced_maxima = sampled_pixels.iter().map(|&pixel| max_channel(balance.apply(pixel))).collect();
    let white_level = find_quantile(balanced_maxima, WHITE_QUANTILE).max(1.0);

    let max_index = MAX_TABLE_INDEX as f32;
    let srgb_table: Vec<u8> =
        (0..=MAX_TABLE_INDEX).map(|index| (255.0 * linear_to_srgb(index as f32 / max_index)).round() as u8).collect();
    let to_srgb = |value: f32| srgb_table[((max_index * value / white_level) as usize).min(MAX_TABLE_INDEX)];
    let mut preview = Raster::allocate(make_preview_format(sensor_image.format()), Arrangement::Interleaved)?;
    for (output, input) in preview.bytes_mut().as_chunks_mut().0.iter_mut().zip(pixels) {
        *output = balance.apply(load_pixel(input)).map(to_srgb);
    }
    Ok(preview)
}

struct WhiteBalance {
    black_level: f32,
    /// The factors for red, green and blue.
    gains: [f32; 3],
}

impl WhiteBalance {
    /// Takes the darkest values as black, and makes the mean colour grey.
    fn estimate(pixels: &[Pixel]) -> Self {
        let brightest = find_quantile(pixels.iter().copied().map(max_channel).collect(), WHITE_QUANTILE);
        // An image of uniform brightness contains no black.
        let black_level = find_quantile(pixels.as_flattened().to_vec(), BLACK_QUANTILE).min(brightest / 2.0);
        let sum_channel =
            |channel: usize| pixels.iter().map(|pixel| f64::from(pixel[channel] - black_level)).sum::<f64>();
        let sums = [0, 1, 2].map(|channel| sum_channel(channel).max(1.0));
        let green_sum = sums[1];
        Self { black_level, gains: sums.map(|sum| ((green_sum / sum) as f32).clamp(MIN_GAIN, MAX_GAIN)) }
    }

    fn apply(&self, pixel: Pixel) -> Pixel {
        [0, 1, 2].map(|channel| (pixel[channel] - self.black_level) * self.gains[channel])
    }
}

fn max_channel(pixel: Pixel) -> f32 {
    pixel.into_iter().fold(f32::MIN, f32::max)
}

fn find_quantile(mut values: Vec<f32>, fraction: f32) -> f32 {
    let rank = (fraction * (values.len() - 1) as f32) as usize;
    let (_, value, _) = values.select_nth_unstable_by(rank, f32::total_cmp);
    *value
}

/// The transfer function of IEC 61966-2-1.
fn linear_to_srgb(linear: f32) -> f32 {
    if linear < 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}
