//! Integer arithmetic instructions.

use super::{AluFunction, per_lane, per_lane_dyn};
use crate::types::ScalarType;

/// The ISA leaves the result of a division by zero unspecified. The simulator sets all of its bits.
const DIVISION_BY_ZERO: i128 = -1;

pub fn decode_arithmetic(opcode: &[&str], ty: ScalarType) -> Option<AluFunction> {
    Some(match opcode {
        ["add"] => per_lane(move |[a, b, ..]| ty.truncate(a.wrapping_add(b))),
        ["sub"] => per_lane(move |[a, b, ..]| ty.truncate(a.wrapping_sub(b))),
        ["add", "sat"] => on_integers(ty, |ty, a, b| ty.saturate(a + b)),
        ["sub", "sat"] => on_integers(ty, |ty, a, b| ty.saturate(a - b)),
        ["div"] => on_integers(ty, |_, a, b| a.checked_div(b).unwrap_or(DIVISION_BY_ZERO) as u64),
        ["rem"] => on_integers(ty, |_, a, b| a.checked_rem(b).unwrap_or(DIVISION_BY_ZERO) as u64),
        ["neg"] => per_lane(move |[a, ..]| ty.truncate(a.wrapping_neg())),
        ["abs"] => per_lane(move |[a, ..]| ty.truncate((ty.extend(a) as i64).unsigned_abs())),
        ["min"] => per_lane(move |[a, b, ..]| ty.min(a, b)),
        ["max"] => per_lane(move |[a, b, ..]| ty.max(a, b)),
        // `mul` is `mad` with `c` equal to 0, which is the value of an absent operand.
        ["mul" | "mad", "lo"] => per_lane(move |[a, b, c, _]| ty.truncate(a.wrapping_mul(b).wrapping_add(c))),
        ["mul" | "mad", "wide"] => {
            let result_type = ScalarType { bits: 64.min(2 * ty.bits), ..ty };
            per_lane(move |[a, b, c, _]| result_type.truncate(ty.extend(a).wrapping_mul(ty.extend(b)).wrapping_add(c)))
        }
        ["mul" | "mad", "hi"] => per_lane_dyn(move |[a, b, c, _]| {
            let product = ty.read_integer(a).wrapping_mul(ty.read_integer(b));
            ty.truncate(c.wrapping_add((product >> ty.bits) as u64))
        }),
        ["mul24" | "mad24", half @ ("lo" | "hi")] => {
            let factor_type = ScalarType { bits: 24, ..ty };
            // `hi` selects the upper 32 bits of the 48-bit product.
            let shift = if *half == "hi" { 16 } else { 0 };
            per_lane_dyn(move |[a, b, c, _]| {
                let product = factor_type.extend(a).wrapping_mul(factor_type.extend(b));
                ty.truncate(c.wrapping_add(product >> shift))
            })
        }
        _ => return None,
    })
}

/// Applies `function` to the numeric values of `a` and `b`, and truncates its result to `ty`.
fn on_integers(ty: ScalarType, function: fn(ScalarType, i128, i128) -> u64) -> AluFunction {
    per_lane_dyn(move |[a, b, ..]| ty.truncate(function(ty, ty.read_integer(a), ty.read_integer(b))))
}
