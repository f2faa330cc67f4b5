//! The values of PhotometricInterpretation, and the properties of their colour spaces.

use crate::formats::ifd::{Directory, tag};
use anyhow::{Result, bail, ensure};

pub const WHITE_IS_ZERO: u16 = 0;
pub const BLACK_IS_ZERO: u16 = 1;
pub const RGB: u16 = 2;
pub const PALETTE: u16 = 3;
pub const SEPARATED: u16 = 5;
pub const YCBCR: u16 = 6;
pub const CIE_LAB: u16 = 8;
pub const ICC_LAB: u16 = 9;
pub const ITU_LAB: u16 = 10;

/// Returns the number of colour samples in a pixel, or an error if `photometric` is not supported.
pub fn count_colour_samples(photometric: u16) -> Result<usize> {
    let name = match photometric {
        WHITE_IS_ZERO | BLACK_IS_ZERO | PALETTE => return Ok(1),
        RGB | YCBCR | CIE_LAB | ICC_LAB | ITU_LAB => return Ok(3),
        SEPARATED => return Ok(4),
        4 => "transparency mask",
        32803 => "colour filter array",
        32844 | 32845 => "LogLuv",
        34892 => "linear raw",
        _ => "unknown",
    };
    bail!("PhotometricInterpretation {photometric} ({name}) is not supported")
}

/// Returns the ReferenceBlackWhite of YCbCr without headroom or footroom.
pub fn compute_full_range(depth: u8) -> [u32; 6] {
    let max_value = u32::MAX >> (32 - depth);
    let centre = max_value / 2 + 1;
    [0, max_value, centre, max_value, centre, max_value]
}

/// The only YCbCr in JPH is sYCC, which has the coefficients of BT.601 and the full range.
pub fn check_sycc(directory: &Directory, depth: u8) -> Result<()> {
    let check = |tag, name, expected: &[f64]| {
        let actual = directory.get_doubles(tag);
        let is_equal = actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-3);
        ensure!(is_equal, "YCbCr with {name} {actual:?} is not supported, expected {expected:?}");
        Ok(())
    };
    check(tag::YCBCR_COEFFICIENTS, "YCbCrCoefficients", &[0.299, 0.587, 0.114])?;
    check(tag::REFERENCE_BLACK_WHITE, "ReferenceBlackWhite", &compute_full_range(depth).map(f64::from))?;
    ensure!(!directory.contains(tag::ICC_PROFILE), "YCbCr with an ICC profile is supported only in JPEG compression");
    Ok(())
}
