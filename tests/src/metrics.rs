//! Distortion measures.

use crate::images::{TestImage, decode_image};

/// Returns the largest absolute difference between corresponding samples.
pub fn peak_error(a: &[i32], b: &[i32]) -> u32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a.abs_diff(*b)).max().unwrap_or(0)
}

/// Returns the mean squared error between corresponding samples.
pub fn mse(a: &[i32], b: &[i32]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>() / a.len() as f64
}

/// Returns the PSNR of `decoded` in decibels, over all components. The peak is the range of the first component.
pub fn psnr(original: &TestImage, decoded: &[i32]) -> f64 {
    let (min, max) = original.format().components[0].range();
    20.0 * ((max - min) as f64).log10() - 10.0 * mse(original.samples(), decoded).log10()
}

/// Decodes `data` with jphast and returns its [`psnr`].
pub fn measure_psnr(original: &TestImage, data: &[u8]) -> f64 {
    psnr(original, decode_image(data).samples())
}
