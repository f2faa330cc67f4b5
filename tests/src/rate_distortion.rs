//! Compares jphast's quality with OpenJPH's at equal file sizes.

use crate::images::{TestImage, codestream_settings, encode_image, settings_with_step};
use crate::metrics::psnr;
use crate::reference_codecs::{openjph_decode, openjph_encode};
use jphast::{Quantisation, Settings};

/// The rates to compare at, in bits per pixel.
pub const RATES: [f32; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];

/// Returns settings for a codestream of at most `bits_per_pixel`.
pub fn settings_with_rate(bits_per_pixel: f32) -> Settings {
    Settings { quantisation: Quantisation::BitsPerPixel(bits_per_pixel), ..codestream_settings() }
}

/// Converts `bits_per_pixel` to the maximum size of the encoded `image`, in bytes.
pub fn compute_max_bytes(image: &TestImage, bits_per_pixel: f32) -> usize {
    (image.format().area().area() as f64 * f64::from(bits_per_pixel) / 8.0) as usize
}

/// Returns the quantisation step with which jphast's codestream has about `target_len` bytes. It applies the secant
/// method to the logarithms of the step and the size.
pub fn find_step_for_size(image: &TestImage, target_len: usize) -> f32 {
    let mut step = 0.01f32;
    let mut previous: Option<(f32, f32)> = None;
    for _ in 0..12 {
        let settings = Settings { quantisation: Quantisation::Step(step), ..codestream_settings() };
        let log_error = (encode_image(image, &settings).len() as f32 / target_len as f32).ln();
        if log_error.abs() < 0.002 {
            break;
        }
        let slope = previous.map_or(-0.7, |(previous_log_step, previous_log_error)| {
            ((log_error - previous_log_error) / (step.ln() - previous_log_step)).clamp(-8.0, -0.1)
        });
        previous = Some((step.ln(), log_error));
        step *= (-log_error / slope).clamp(-2.0, 2.0).exp();
    }
    step
}

/// Returns OpenJPH's PSNR at `target_len` bytes, interpolated between its results at 2% below and above `step`.
pub fn measure_openjph_psnr(image: &TestImage, target_len: usize, step: f32) -> f64 {
    let [(fine_len, fine_psnr), (coarse_len, coarse_psnr)] = [0.98, 1.02].map(|factor| {
        let data = openjph_encode(image, &settings_with_step(step * factor));
        (data.len() as f64, psnr(image, &openjph_decode(&data)))
    });
    let fraction = (target_len as f64 - coarse_len) / (fine_len - coarse_len);
    assert!((-0.5..1.5).contains(&fraction), "`target_len` is {target_len}, expected near {coarse_len} to {fine_len}");
    coarse_psnr + fraction * (fine_psnr - coarse_psnr)
}
