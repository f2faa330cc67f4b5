//! The colour primaries and transfer characteristics of ITU-T H.273 (tables 2 and 3), which the cICP chunk refers to.

use super::icc::{Chromaticities, ToneCurve};

const D65: [f64; 2] = [0.3127, 0.329];
const ILLUMINANT_C: [f64; 2] = [0.31, 0.316];
const DCI_WHITE: [f64; 2] = [0.314, 0.351];
const EQUAL_ENERGY: [f64; 2] = [1.0 / 3.0; 2];
const P3_PRIMARIES: [[f64; 2]; 3] = [[0.68, 0.32], [0.265, 0.69], [0.15, 0.06]];

pub const SRGB_CHROMATICITIES: Chromaticities =
    Chromaticities { white: D65, primaries: [[0.64, 0.33], [0.3, 0.6], [0.15, 0.06]] };
pub const SRGB_CURVE: ToneCurve =
    ToneCurve::LinearThenPower { slope: 12.92, threshold: 0.04045, offset: 0.055, exponent: 2.4 };

/// Returns `None` if the code point `colour_primaries` is reserved or unspecified.
pub fn look_up_chromaticities(colour_primaries: u8) -> Option<Chromaticities> {
    let (white, primaries) = match colour_primaries {
        1 => return Some(SRGB_CHROMATICITIES),
        4 => (ILLUMINANT_C, [[0.67, 0.33], [0.21, 0.71], [0.14, 0.08]]), // BT.470 System M
        5 => (D65, [[0.64, 0.33], [0.29, 0.6], [0.15, 0.06]]),           // BT.601, 625 lines
        6 | 7 => (D65, [[0.63, 0.34], [0.31, 0.595], [0.155, 0.07]]),    // BT.601, 525 lines; SMPTE 240
        8 => (ILLUMINANT_C, [[0.681, 0.319], [0.243, 0.692], [0.145, 0.049]]), // Generic film
        9 => (D65, [[0.708, 0.292], [0.17, 0.797], [0.131, 0.046]]),     // BT.2020
        10 => (EQUAL_ENERGY, [[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]]),      // CIE XYZ
        11 => (DCI_WHITE, P3_PRIMARIES),                                 // DCI-P3
        12 => (D65, P3_PRIMARIES),                                       // Display P3
        22 => (D65, [[0.63, 0.34], [0.295, 0.605], [0.155, 0.077]]),     // EBU Tech. 3213
        _ => return None,
    };
    Some(Chromaticities { white, primaries })
}

/// Returns `None` if the code point `transfer_characteristics` is reserved or unspecified.
pub fn look_up_tone_curve(transfer_characteristics: u8) -> Option<ToneCurve> {
    Some(match transfer_characteristics {
        // BT.709, and the curves that equal it from 0 to 1.
        1 | 6 | 11 | 12 | 14 | 15 => {
            ToneCurve::LinearThenPower { slope: 4.5, threshold: 0.081243, offset: 0.099297, exponent: 1.0 / 0.45 }
        }
        4 => ToneCurve::Power { exponent: 2.2 },
        5 => ToneCurve::Power { exponent: 2.8 },
        // SMPTE 240.
        7 => ToneCurve::LinearThenPower { slope: 4.0, threshold: 0.0912, offset: 0.1115, exponent: 1.0 / 0.45 },
        8 => ToneCurve::Power { exponent: 1.0 },
        9 => ToneCurve::Sampled(|value| logarithmic_to_linear(value, 2.0)),
        10 => ToneCurve::Sampled(|value| logarithmic_to_linear(value, 2.5)),
        13 => SRGB_CURVE,
        16 => ToneCurve::Sampled(pq_to_linear),
        // SMPTE 428.
        17 => ToneCurve::Sampled(|value| value.powf(2.6) * 52.37 / 48.0),
        18 => ToneCurve::Sampled(hlg_to_linear),
        _ => return None,
    })
}

fn logarithmic_to_linear(value: f64, decade_count: f64) -> f64 {
    let linear = 10f64.powf(decade_count * (value - 1.0));
    // 0 stands for all light below the range of the curve, so it maps to the middle of that interval.
    if value > 0.0 { linear } else { linear / 2.0 }
}

/// The EOTF of SMPTE 2084, where 1 is 10,000 cd/m². The constants have their names in H.273.
fn pq_to_linear(value: f64) -> f64 {
    const M: f64 = 2523.0 / 32.0;
    const N: f64 = 2610.0 / 16384.0;
    const C1: f64 = 107.0 / 128.0;
    const C2: f64 = 2413.0 / 128.0;
    const C3: f64 = 2392.0 / 128.0;
    let root = value.powf(1.0 / M);
    ((root - C1).max(0.0) / (C2 - C3 * root)).powf(1.0 / N)
}

/// The inverse OETF of hybrid log-gamma, followed by the system gamma of BT.2100 for a display of 1,000 cd/m².
fn hlg_to_linear(value: f64) -> f64 {
    const A: f64 = 0.178_832_77;
    const B: f64 = 0.284_668_92;
    const C: f64 = 0.559_910_73;
    const SYSTEM_GAMMA: f64 = 1.2;
    let scene_light = if value <= 0.5 { value * value / 3.0 } else { (((value - C) / A).exp() + B) / 12.0 };
    scene_light.powf(SYSTEM_GAMMA)
}
