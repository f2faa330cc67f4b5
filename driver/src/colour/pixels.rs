//! The arithmetic of colour conversion, on one row of each component.

use crate::{Component, LabEncoding};

const D65: u32 = u32::from_be_bytes(*b"\0D65");

/// XYZ relative to the white point to linear sRGB: for D65, and for D50 with the Bradford adaptation. Each row sums to
/// 1.
const D65_TO_SRGB: [[f32; 3]; 3] =
    [[3.079_95, -1.537_14, -0.542_81], [-0.921_26, 1.876_01, 0.045_25], [0.052_89, -0.204_03, 1.151_14]];
const D50_TO_SRGB: [[f32; 3]; 3] =
    [[3.021_73, -1.616_87, -0.404_86], [-0.943_75, 1.916_14, 0.027_61], [0.069_37, -0.228_99, 1.159_62]];

/// What the first three components are converted from.
#[derive(Clone, Copy)]
pub(super) enum ColourTransform {
    Ycc,
    /// `None` means the default encoding.
    Lab(Option<LabEncoding>),
}

/// `value = (sample - offset) * scale`.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    pub offset: f32,
    pub scale: f32,
}

/// The difference between the extreme samples of `component`.
pub(super) fn full_scale(component: Component) -> f32 {
    Component::unsigned(component.depth).range().1 as f32
}

impl ColourTransform {
    /// Returns the scaling from the samples of component `index` to the values that [`Self::apply`] takes.
    pub fn compute_scaling(self, index: usize, input: Component, output: Component) -> Scaling {
        let min_sample = input.range().0 as f32;
        match self {
            Self::Ycc => {
                let offset = if index == 0 { min_sample } else { min_sample + (full_scale(input) + 1.0) / 2.0 };
                Scaling { offset, scale: full_scale(output) / full_scale(input) }
            }
            Self::Lab(encoding) => {
                let default = LabEncoding::default_for(input.depth);
                // Signed a* and b* are centred on 0 unless the file gives offsets.
                let default = if input.signed { LabEncoding { offsets: [0; 3], ..default } } else { default };
                let LabEncoding { ranges, offsets, .. } = encoding.unwrap_or(default);
                Scaling { offset: offsets[index] as f32, scale: ranges[index] as f32 / full_scale(input) }
            }
        }
    }

    /// Converts `rows` in place to RGB in the range of 0 to `white`.
    pub fn apply(self, rows: [&mut [f32]; 3], white: f32) {
        match self {
            Self::Ycc => map_pixels(rows, white, convert_ycc),
            Self::Lab(encoding) => {
                let is_d65 = encoding.is_some_and(|encoding| encoding.illuminant == D65);
                let matrix = if is_d65 { &D65_TO_SRGB } else { &D50_TO_SRGB };
                map_pixels(rows, white, |pixel| convert_lab(pixel, matrix).map(|value| value * white));
            }
        }
    }
}

fn map_pixels([first, second, third]: [&mut [f32]; 3], white: f32, convert: impl Fn([f32; 3]) -> [f32; 3]) {
    for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
        let [red, green, blue] = convert([*first, *second, *third]);
        *first = red.clamp(0.0, white);
        *second = green.clamp(0.0, white);
        *third = blue.clamp(0.0, white);
    }
}

/// IEC 61966-2-1 Amendment 1.
fn convert_ycc([luma, cb, cr]: [f32; 3]) -> [f32; 3] {
    [luma + 1.402 * cr, luma - 0.344_136 * cb - 0.714_136 * cr, luma + 1.772 * cb]
}

/// Returns sRGB in the range of 0 to 1, unclipped.
fn convert_lab([lightness, a, b]: [f32; 3], matrix: &[[f32; 3]; 3]) -> [f32; 3] {
    let fy = (lightness + 16.0) / 116.0;
    let expand = |f: f32| if f > 6.0 / 29.0 { f * f * f } else { (f - 4.0 / 29.0) * (108.0 / 841.0) };
    let [x, y, z] = [fy + a / 500.0, fy, fy - b / 200.0].map(expand);
    matrix.map(|row| apply_srgb_curve(row[0] * x + row[1] * y + row[2] * z))
}

fn apply_srgb_curve(linear: f32) -> f32 {
    if linear < 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

/// Divides a row of one colour by the row of premultiplied alpha, whose maximum is `opaque`.
pub(super) fn divide_by_alpha(colour: &mut [f32], alpha: &[f32], opaque: f32) {
    for (colour, alpha) in colour.iter_mut().zip(alpha) {
        *colour *= opaque / alpha.max(1.0);
    }
}
