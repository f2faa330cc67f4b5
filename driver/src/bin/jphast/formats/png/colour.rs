//! The ICC profile that is equivalent to a PNG's cICP, gAMA and cHRM chunks, which JPH has no box for.

use super::cicp::{SRGB_CHROMATICITIES, SRGB_CURVE, look_up_chromaticities, look_up_tone_curve};
use super::icc::{Chromaticities, IccProfile, ToneCurve};
use crate::formats::source_record::SourceRecord;
use anyhow::{Context, Result, ensure};

const DESCRIPTION: &str = "From PNG chunks";
/// BT.709 primaries, the sRGB curve, RGB and full range.
const SRGB_CODE_POINTS: &[u8] = &[1, 13, 0, 1];
const SRGB_GAMMA: f64 = 0.45455;
/// Values within these distances of sRGB's count as sRGB.
const GAMMA_TOLERANCE: f64 = 0.005;
const CHROMATICITY_TOLERANCE: f64 = 0.001;
/// gAMA and cHRM store their values multiplied by this.
const FIXED_POINT_SCALE: f64 = 100_000.0;

/// Returns the profile for the chunks in `record`, or `None` if they describe sRGB. The chunks take precedence in the
/// order cICP, sRGB, and gAMA with cHRM (PNG third edition, section 4.3).
pub fn generate_profile(record: &SourceRecord, is_grey: bool) -> Result<Option<Vec<u8>>> {
    let profile = match record.get(*b"cICP") {
        Some(SRGB_CODE_POINTS) => None,
        Some(code_points) => {
            let describe = || format!("the colour space of cICP {code_points:?} has no equivalent ICC profile");
            Some(convert_code_points(code_points).with_context(describe)?)
        }
        None if record.contains(*b"sRGB") => None,
        None => convert_gamma_and_chromaticities(record, is_grey)?,
    };
    Ok(profile.map(|profile| {
        IccProfile { chromaticities: profile.chromaticities.filter(|_| !is_grey), ..profile }.serialise()
    }))
}

/// Returns `None` unless `code_points` describe full-range RGB with known primaries and transfer characteristics.
fn convert_code_points(code_points: &[u8]) -> Option<IccProfile> {
    let &[colour_primaries, transfer_characteristics, 0, 1] = code_points else { return None };
    Some(IccProfile {
        description: DESCRIPTION,
        tone_curve: look_up_tone_curve(transfer_characteristics)?,
        chromaticities: Some(look_up_chromaticities(colour_primaries)?),
        code_points: code_points.try_into().ok(),
    })
}

fn convert_gamma_and_chromaticities(record: &SourceRecord, is_grey: bool) -> Result<Option<IccProfile>> {
    let gamma = parse_values::<1>(record, *b"gAMA")?.map(|[gamma]| gamma);
    let gamma = gamma.filter(|gamma| (gamma - SRGB_GAMMA).abs() > GAMMA_TOLERANCE);
    let chromaticities = parse_values::<8>(record, *b"cHRM")?.map(|values| {
        let [white, primaries @ ..]: [[f64; 2]; 4] = bytemuck::cast(values);
        Chromaticities { white, primaries }
    });
    let chromaticities = chromaticities.filter(|values| !is_grey && !is_srgb(values) && values.is_valid());
    if gamma.is_none() && chromaticities.is_none() {
        return Ok(None);
    }
    Ok(Some(IccProfile {
        description: DESCRIPTION,
        tone_curve: gamma.map_or(SRGB_CURVE, |gamma| ToneCurve::Power { exponent: 1.0 / gamma }),
        chromaticities: Some(chromaticities.unwrap_or(SRGB_CHROMATICITIES)),
        code_points: None,
    }))
}

fn is_srgb(chromaticities: &Chromaticities) -> bool {
    let list_values = |values: &Chromaticities| [&values.white, values.primaries.as_flattened()].concat();
    let mut pairs = list_values(chromaticities).into_iter().zip(list_values(&SRGB_CHROMATICITIES));
    pairs.all(|(actual, expected)| (actual - expected).abs() < CHROMATICITY_TOLERANCE)
}

/// Returns the `COUNT` values of the chunk `chunk_type`, or `None` if it is absent, or all zero as in some old files.
fn parse_values<const COUNT: usize>(record: &SourceRecord, chunk_type: [u8; 4]) -> Result<Option<[f64; COUNT]>> {
    let Some(data) = record.get(chunk_type).filter(|data| data.iter().any(|&byte| byte != 0)) else { return Ok(None) };
    let name = chunk_type.escape_ascii();
    ensure!(data.len() == 4 * COUNT, "chunk {name} has {} bytes, expected {}", data.len(), 4 * COUNT);
    let words = data.as_chunks().0;
    Ok(Some(std::array::from_fn(|index| f64::from(u32::from_be_bytes(words[index])) / FIXED_POINT_SCALE)))
}
