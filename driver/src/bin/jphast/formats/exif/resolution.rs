//! The tags XResolution, YResolution and ResolutionUnit, and the pixels per metre of the JPH resolution box.

use crate::formats::ifd::{Directory, Field, field_type, tag};

pub const METRES_PER_INCH: f64 = 0.0254;
/// Values of ResolutionUnit.
const NO_UNIT: u16 = 1;
const INCH: u16 = 2;
const CENTIMETRE: u16 = 3;

/// Whether [`merge_resolution`] restores the tags of `directory` from the box, which stores only 16-bit fractions.
pub fn are_tags_redundant(directory: &Directory) -> bool {
    let values = [tag::X_RESOLUTION, tag::Y_RESOLUTION].map(|tag| directory.get_doubles(tag)).concat();
    let is_small_integer = |value: &f64| value.fract() == 0.0 && *value < 10_000.0;
    match get_resolution_unit(directory) {
        INCH => parse_resolution(directory).is_some() && values.iter().all(is_small_integer),
        NO_UNIT => values == [1.0, 1.0],
        _ => false,
    }
}

/// Makes the tags of `directory` agree with `pixels_per_metre`. Baseline TIFF requires them even without a resolution.
pub fn merge_resolution(directory: &mut Directory, pixels_per_metre: Option<[f64; 2]>) {
    match pixels_per_metre {
        Some(expected) if !parse_resolution(directory).is_some_and(|actual| is_same_resolution(actual, expected)) => {
            set_resolution(directory, INCH, expected.map(|pixels| pixels * METRES_PER_INCH));
        }
        None if !tag::RESOLUTION.iter().any(|tag| directory.contains(*tag)) => {
            set_resolution(directory, NO_UNIT, [1.0; 2]);
        }
        _ => {}
    }
}

/// Updates the tags of `directory` for pixels that are `scale` times as wide. Returns whether they have changed.
pub fn scale_resolution(directory: &mut Directory, scale: f64) -> bool {
    let Some(pixels_per_unit) = get_pixels_per_unit(directory).filter(|_| scale != 1.0) else { return false };
    let unit = get_resolution_unit(directory);
    set_resolution(directory, unit, pixels_per_unit.map(|pixels| pixels / scale));
    true
}

/// Whether two resolutions are equal to the precision of the box, which stores fractions of 16-bit numbers.
pub fn is_same_resolution(actual: [f64; 2], expected: [f64; 2]) -> bool {
    actual.iter().zip(expected).all(|(actual, expected)| (actual / expected - 1.0).abs() < 1e-4)
}

fn get_resolution_unit(directory: &Directory) -> u16 {
    directory.get_integer(tag::RESOLUTION_UNIT).unwrap_or(Some(NO_UNIT)).unwrap_or(INCH)
}

fn get_pixels_per_unit(directory: &Directory) -> Option<[f64; 2]> {
    let get_value = |tag| directory.get_doubles(tag).first().copied().filter(|value| (1e-20..1e20).contains(value));
    Some([get_value(tag::X_RESOLUTION)?, get_value(tag::Y_RESOLUTION)?])
}

/// Returns the pixels per metre, or `None` if the tags give no absolute resolution.
pub fn parse_resolution(directory: &Directory) -> Option<[f64; 2]> {
    let metres_per_unit = match get_resolution_unit(directory) {
        INCH => METRES_PER_INCH,
        CENTIMETRE => 0.01,
        _ => return None,
    };
    Some(get_pixels_per_unit(directory)?.map(|pixels| pixels / metres_per_unit))
}

fn set_resolution(directory: &mut Directory, unit: u16, pixels_per_unit: [f64; 2]) {
    directory.insert(tag::RESOLUTION_UNIT, Field::from_shorts(&[unit]));
    for (tag, pixels) in [tag::X_RESOLUTION, tag::Y_RESOLUTION].into_iter().zip(pixels_per_unit) {
        // Use the first power of ten that is exact, or else the last whose numerator fits 32 bits.
        let denominators = (0..10).map(|digits| 10u32.pow(digits)).take_while(|&scale| pixels * f64::from(scale) < 4e9);
        let is_exact =
            |&scale: &u32| ((pixels * f64::from(scale)).round() / f64::from(scale) / pixels - 1.0).abs() < 1e-9;
        let denominator = denominators.clone().find(is_exact).or(denominators.last()).unwrap_or(1);
        let numerator = (pixels * f64::from(denominator)).round() as u32;
        directory.insert(tag, Field::from_longs(field_type::RATIONAL, &[numerator, denominator]));
    }
}
