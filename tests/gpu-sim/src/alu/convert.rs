//! The `cvt` instruction, between any two of the integer types, `f32` and `f64`.

use super::{AluFunction, per_lane, per_lane_dyn};
use crate::types::ScalarType;
use std::cmp::Ordering;

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    NearestEven,
    TowardZero,
    TowardNegative,
    TowardPositive,
}

impl Rounding {
    fn from_name(name: &str) -> Option<Self> {
        match name {
            "rn" => Some(Self::NearestEven),
            "rz" => Some(Self::TowardZero),
            "rm" => Some(Self::TowardNegative),
            "rp" => Some(Self::TowardPositive),
            _ => None,
        }
    }

    fn round_to_integer(self, value: f64) -> f64 {
        match self {
            Self::NearestEven => value.round_ties_even(),
            Self::TowardZero => value.trunc(),
            Self::TowardNegative => value.floor(),
            Self::TowardPositive => value.ceil(),
        }
    }

    /// Turns the bits of a float that was rounded to nearest into those for this mode. `compare_magnitudes` compares
    /// that float's magnitude with the exact value's.
    fn correct_nearest(
        self,
        nearest_bits: u64,
        is_negative: bool,
        compare_magnitudes: impl FnOnce() -> Option<Ordering>,
    ) -> u64 {
        if self == Self::NearestEven {
            return nearest_bits;
        }
        let rounds_away_from_zero = self == if is_negative { Self::TowardNegative } else { Self::TowardPositive };
        match compare_magnitudes() {
            Some(Ordering::Less) if rounds_away_from_zero => nearest_bits + 1,
            Some(Ordering::Greater) if !rounds_away_from_zero => nearest_bits - 1,
            _ => nearest_bits,
        }
    }
}

pub fn decode_conversion(modifiers: &[&str], destination: ScalarType, source: ScalarType) -> Option<AluFunction> {
    let saturates = modifiers.ends_with(&["sat"]);
    let rounding_name = match modifiers.strip_suffix(&["sat"]).unwrap_or(modifiers) {
        [] => None,
        [name] => Some(*name),
        _ => return None,
    };
    // `rni`, `rzi`, `rmi` and `rpi` round to an integral value.
    let rounds_to_integer = rounding_name.is_some_and(|name| name.ends_with('i'));
    let rounding = Rounding::from_name(rounding_name.unwrap_or("rn").trim_end_matches('i'))?;
    let apply_saturation = move |bits| if saturates { saturate_float(destination, bits) } else { bits };

    Some(match (source.is_float, destination.is_float) {
        (false, false) if rounding_name.is_some() => return None,
        (false, false) if saturates => per_lane_dyn(move |[a, ..]| destination.saturate(source.read_integer(a))),
        (false, false) => per_lane(move |[a, ..]| destination.extend(source.extend(a))),
        (true, false) if rounds_to_integer => {
            per_lane(move |[a, ..]| float_to_integer(source.read_float(a), rounding, destination, source))
        }
        (false, true) if rounding_name.is_some() && !rounds_to_integer => {
            per_lane(move |[a, ..]| apply_saturation(integer_to_float(source.read_integer(a), rounding, destination)))
        }
        (true, true) if rounds_to_integer => per_lane_dyn(move |[a, ..]| {
            apply_saturation(destination.round_float(rounding.round_to_integer(source.read_float(a))))
        }),
        (true, true) => {
            per_lane_dyn(move |[a, ..]| apply_saturation(float_to_float(source.read_float(a), rounding, destination)))
        }
        _ => return None,
    })
}

/// Clamps a float to `0.0..=1.0`. NaN becomes 0.
fn saturate_float(ty: ScalarType, bits: u64) -> u64 {
    let value = ty.read_float(bits);
    ty.round_float(if value > 0.0 { value.min(1.0) } else { 0.0 })
}

fn float_to_integer(value: f64, rounding: Rounding, destination: ScalarType, source: ScalarType) -> u64 {
    if value.is_nan() {
        // NaN converts to 0, unless either type has 64 bits. Then only the highest bit is set.
        let sets_highest_bit = source.bits == 64 || destination.bits == 64;
        return destination.extend(u64::from(sets_highest_bit) << (destination.bits - 1));
    }
    // The casts round toward zero, and are much faster than a call to `trunc`.
    let rounded = if rounding == Rounding::TowardZero { value } else { rounding.round_to_integer(value) };
    destination.saturate(if destination.is_signed { (rounded as i64).into() } else { (rounded as u64).into() })
}

fn integer_to_float(value: i128, rounding: Rounding, destination: ScalarType) -> u64 {
    let nearest_bits = if destination.bits == 64 { (value as f64).to_bits() } else { (value as f32).to_bits().into() };
    let compare_magnitudes = || Some((destination.read_float(nearest_bits) as i128).abs().cmp(&value.abs()));
    rounding.correct_nearest(nearest_bits, value < 0, compare_magnitudes)
}

fn float_to_float(value: f64, rounding: Rounding, destination: ScalarType) -> u64 {
    // Subnormals are flushed only after rounding.
    let unflushed = ScalarType { flushes_subnormals: false, ..destination };
    let nearest_bits = unflushed.round_float(value);
    let compare_magnitudes = || unflushed.read_float(nearest_bits).abs().partial_cmp(&value.abs());
    let rounded_bits = rounding.correct_nearest(nearest_bits, value < 0.0, compare_magnitudes);
    destination.round_float(destination.read_float(rounded_bits))
}
