//! Floating-point arithmetic instructions.
//!
//! `f32` operations are computed in `f64` and then rounded again. That gives the correctly rounded sum, product,
//! quotient and square root, because `f64` has more than twice as many significand bits.

use super::{AluFunction, per_lane, per_lane_dyn};
use crate::types::ScalarType;

/// Returns whether the ISA leaves the result's last bits unspecified, because it gives only an error bound or lets the
/// assembler fuse the operation with another.
pub fn is_inexact(opcode: &[&str], ty: ScalarType) -> bool {
    ty.is_float && matches!(opcode, ["add" | "sub" | "mul" | "mad"] | [_, "approx" | "full"])
}

/// Inexact forms return the correctly rounded result. Only `fma` and `mad` are fused.
pub fn decode_arithmetic(opcode: &[&str], ty: ScalarType) -> Option<AluFunction> {
    let ([operation] | [operation, "rn" | "approx" | "full"]) = *opcode else { return None };
    Some(match operation {
        "add" => per_lane(on_floats(ty, |[a, b, _]| a + b)),
        "sub" => per_lane(on_floats(ty, |[a, b, _]| a - b)),
        "mul" => per_lane(on_floats(ty, |[a, b, _]| a * b)),
        "div" => per_lane_dyn(on_floats(ty, |[a, b, _]| a / b)),
        "rcp" => per_lane_dyn(on_floats(ty, |[a, ..]| a.recip())),
        "sqrt" => per_lane_dyn(on_floats(ty, |[a, ..]| a.sqrt())),
        "neg" => per_lane_dyn(on_floats(ty, |[a, ..]| -a)),
        "abs" => per_lane_dyn(on_floats(ty, |[a, ..]| a.abs())),
        "min" => per_lane_dyn(on_floats(ty, |[a, b, _]| minimum_number(a, b))),
        "max" => per_lane_dyn(on_floats(ty, |[a, b, _]| -minimum_number(-a, -b))),
        "fma" | "mad" if ty.bits == 64 => per_lane_dyn(on_floats(ty, |[a, b, c]| a.mul_add(b, c))),
        // Computing this in `f64` would round twice, and could give a different result.
        "fma" | "mad" => per_lane_dyn(on_floats(ty, |[a, b, c]| (a as f32).mul_add(b as f32, c as f32).into())),
        _ => return None,
    })
}

/// Converts a function of up to three floats into a function of register values of type `ty`.
fn on_floats(ty: ScalarType, function: impl Fn([f64; 3]) -> f64) -> impl Fn([u64; 4]) -> u64 {
    move |[a, b, c, _]| ty.round_float(function([ty.read_float(a), ty.read_float(b), ty.read_float(c)]))
}

/// IEEE 754 `minimumNumber`: returns the other operand if one is NaN, and orders -0 before +0.
fn minimum_number(a: f64, b: f64) -> f64 {
    if b.is_nan() || a < b || (a == b && a.is_sign_negative()) { a } else { b }
}
