//! The resolution box, `res ` (T.800 I.5.3.7). A resolution is `[horizontal, vertical]`, in pixels per metre.

use super::scanner::read_child_boxes;
use super::write::write_box;
use crate::io::output::{WriteResult, write_fields};
use crate::io::range::InputRange;
use crate::{DecodeError, Output};

/// The length in bytes of the contents of `resc` and `resd`.
const FIELDS_LEN: usize = 10;

/// The value `numerator / denominator * 10^exponent`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct ScaledFraction {
    numerator: u16,
    denominator: u16,
    exponent: i8,
}

impl ScaledFraction {
    /// Returns the last convergent of `value`'s continued fraction that fits. It is exact for common numbers of pixels
    /// per inch.
    fn approximate(value: f64) -> Self {
        /// Keeps a rounding error from lowering a term by 1.
        const TOLERANCE: f64 = 1e-9;
        let exponent = libm::floor(libm::log10(value));
        let mut remainder = value / libm::exp10(exponent);
        // Each convergent is `[numerator, denominator]`.
        let mut previous = [0.0, 1.0];
        let mut current = [1.0, 0.0];
        loop {
            let term = libm::floor(remainder + TOLERANCE);
            let next = [term * current[0] + previous[0], term * current[1] + previous[1]];
            if !(0.0..=u16::MAX.into()).contains(&next[0]) {
                return Self { numerator: current[0] as u16, denominator: current[1] as u16, exponent: exponent as i8 };
            }
            remainder = 1.0 / (remainder - term);
            previous = current;
            current = next;
        }
    }

    fn to_f64(self) -> f64 {
        f64::from(self.numerator) * libm::exp10(self.exponent.into()) / f64::from(self.denominator)
    }
}

/// Returns whether both values are positive, with exponents that the box can hold.
pub(super) fn is_valid_resolution(resolution: [f64; 2]) -> bool {
    resolution.iter().all(|value| (1e-100..1e100).contains(value))
}

/// Updates `resolution` from the box with the contents `body`. The capture resolution overrides the display resolution.
pub(super) fn read_resolution_box(body: InputRange, resolution: &mut Option<[f64; 2]>) -> Result<(), DecodeError> {
    read_child_boxes(body, |box_type, child| {
        let mut fields = [0; FIELDS_LEN];
        let is_complete = child.copy_to(&mut fields)? == FIELDS_LEN;
        if is_complete && (&box_type == b"resc" || resolution.is_none()) {
            *resolution = parse_resolution(fields).or(*resolution);
        }
        Ok(())
    })
}

/// Parses VRcN, VRcD, HRcN, HRcD, VRcE and HRcE.
fn parse_resolution(fields: [u8; FIELDS_LEN]) -> Option<[f64; 2]> {
    let read_u16 = |offset: usize| u16::from_be_bytes([fields[offset], fields[offset + 1]]);
    let vertical = ScaledFraction { numerator: read_u16(0), denominator: read_u16(2), exponent: fields[8] as i8 };
    let horizontal = ScaledFraction { numerator: read_u16(4), denominator: read_u16(6), exponent: fields[9] as i8 };
    let resolution = [horizontal.to_f64(), vertical.to_f64()];
    is_valid_resolution(resolution).then_some(resolution)
}

/// Writes `resolution` as the capture resolution.
pub(super) fn write_resolution_box(resolution: [f64; 2], out: &mut dyn Output) -> WriteResult {
    let [horizontal, vertical] = resolution.map(ScaledFraction::approximate);
    write_box(out, b"res ", |out| {
        write_box(out, b"resc", |out| {
            write_fields!(out, vertical.numerator, vertical.denominator, horizontal.numerator, horizontal.denominator)?;
            write_fields!(out, vertical.exponent, horizontal.exponent)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn represents_300_pixels_per_inch_exactly() {
        let expected = ScaledFraction { numerator: 150, denominator: 127, exponent: 4 };
        assert_eq!(ScaledFraction::approximate(300.0 / 0.0254), expected);
    }
}
