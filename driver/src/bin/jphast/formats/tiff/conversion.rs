//! Converting between the pixels that a TIFF stores and those of the JPH image.

use super::photometric::{CIE_LAB, WHITE_IS_ZERO};
use super::pixel_format::PixelFormat;
use crate::formats::packing::{count_sample_bytes, store_sample};

/// The mask covers this many pixels, so that the loop which applies it is vectorised.
const PIXELS_PER_MASK: usize = 64;

/// A reversible change to interleaved pixels: it inverts WhiteIsZero, makes CIELab unsigned, and moves alpha last.
pub struct PixelConversion {
    /// The bits to invert in [`PIXELS_PER_MASK`] pixels.
    mask: Vec<u8>,
    pixel_len: usize,
    sample_len: usize,
    /// The bytes from the stored alpha to the end of the pixel.
    rotated_len: usize,
}

impl PixelConversion {
    /// Returns `None` if pixels of `pixel_format` need no conversion.
    pub fn new(pixel_format: &PixelFormat) -> Option<Self> {
        let sample = pixel_format.sample;
        let sample_len = count_sample_bytes(sample);
        let max_value = sample.range().1 as u32;
        let inverted_bits: &[u32] = match pixel_format.photometric {
            // Each of these three reverses the order of the values.
            WHITE_IS_ZERO if sample.float => &[max_value + 1],
            WHITE_IS_ZERO if sample.signed => &[u32::MAX],
            WHITE_IS_ZERO => &[max_value],
            // The sign bits of a* and b*.
            CIE_LAB => &[0, max_value / 2 + 1, max_value / 2 + 1],
            _ => &[],
        };
        let pixel_len = sample_len * pixel_format.sample_count();
        let mut pixel_mask = vec![0; pixel_len];
        for (bits, sample_mask) in inverted_bits.iter().zip(pixel_mask.chunks_mut(sample_len)) {
            store_sample(*bits, sample_mask);
        }
        let rotated_len = pixel_format.count_samples_from_alpha() * sample_len;
        let is_needed = !inverted_bits.is_empty() || rotated_len > sample_len;
        is_needed.then(|| Self { mask: pixel_mask.repeat(PIXELS_PER_MASK), pixel_len, sample_len, rotated_len })
    }

    pub fn convert_from_tiff(&self, pixels: &mut [u8]) {
        self.convert(pixels, <[u8]>::rotate_left);
    }

    pub fn convert_to_tiff(&self, pixels: &mut [u8]) {
        self.convert(pixels, <[u8]>::rotate_right);
    }

    fn convert(&self, pixels: &mut [u8], rotate: fn(&mut [u8], usize)) {
        for run in pixels.chunks_mut(self.mask.len()) {
            run.iter_mut().zip(&self.mask).for_each(|(byte, mask)| *byte ^= mask);
        }
        if self.rotated_len > self.sample_len {
            for pixel in pixels.chunks_mut(self.pixel_len) {
                rotate(&mut pixel[self.pixel_len - self.rotated_len..], self.sample_len);
            }
        }
    }
}
