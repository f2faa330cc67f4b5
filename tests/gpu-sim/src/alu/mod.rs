//! The semantics of the instructions in which each lane reads only its own registers.
//!
//! Each `decode_*` function takes an opcode, split at its dots and without its types, and returns a closure that
//! executes it, or `None` if it is not simulated. Operands are named `a`, `b` and `c`, as in the PTX ISA.

mod bits;
mod convert;
mod float;
mod integer;

pub use float::is_inexact;

use crate::memory::StateSpace;
use crate::types::ScalarType;
use crate::warp::{FULL_MASK, WARP_SIZE, WarpRegister, is_true, lane_indices};

/// Executes an instruction, given the register file, the destination slot, four source slots and the active lane mask.
pub type AluFunction = Box<dyn Fn(&mut [WarpRegister], usize, [usize; 4], u32) + Send + Sync>;

/// Applies `function` to the source operands of each active lane. Each call instantiates a vectorised loop, so rare
/// instructions use [`per_lane_dyn`].
pub fn per_lane(function: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static) -> AluFunction {
    // The indexing is written out, because `array::map` is not inlined here.
    Box::new(move |registers, destination, [a, b, c, d], mask| {
        if mask == FULL_MASK {
            let a = &registers[a];
            let b = &registers[b];
            let c = &registers[c];
            let d = &registers[d];
            let results: [u64; WARP_SIZE] = std::array::from_fn(|lane| function([a[lane], b[lane], c[lane], d[lane]]));
            registers[destination] = results;
        } else {
            for lane in lane_indices(mask) {
                let operands = [registers[a][lane], registers[b][lane], registers[c][lane], registers[d][lane]];
                registers[destination][lane] = function(operands);
            }
        }
    })
}

/// Has the same effect as [`per_lane`], with an indirect call for each lane. It runs slower and compiles much faster.
pub fn per_lane_dyn(function: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static) -> AluFunction {
    fn share_loop(function: Box<dyn Fn([u64; 4]) -> u64 + Send + Sync>) -> AluFunction {
        per_lane(function)
    }
    share_loop(Box::new(function))
}

pub fn decode_alu(opcode: &[&str], types: &[ScalarType]) -> Option<AluFunction> {
    Some(match (opcode, types) {
        (["mov"], &[ty]) => per_lane(move |[a, ..]| ty.truncate(a)),
        (["selp"], &[ty]) => per_lane(move |[a, b, c, _]| ty.truncate(if is_true(c) { a } else { b })),
        (["cvt", modifiers @ ..], &[destination_type, source_type]) => {
            convert::decode_conversion(modifiers, destination_type, source_type)?
        }
        (["cvta", "to", space], _) => add_constant(StateSpace::from_name(space)?.window_base().wrapping_neg()),
        (["cvta", space], _) => add_constant(StateSpace::from_name(space)?.window_base()),
        (["setp", operator], &[ty]) => decode_comparison(operator, ty, 1)?,
        (["set", operator], &[result_type, ty]) => {
            let true_value =
                if result_type.is_float { result_type.round_float(1.0) } else { result_type.truncate(u64::MAX) };
            decode_comparison(operator, ty, true_value)?
        }
        (["slct"], &[ty, selector_type]) => per_lane_dyn(move |[a, b, c, _]| {
            let selects_a = match selector_type.is_float {
                true => selector_type.read_float(c) >= 0.0,
                false => selector_type.read_integer(c) >= 0,
            };
            ty.truncate(if selects_a { a } else { b })
        }),
        (["activemask"], _) => Box::new(|registers, destination, _, mask| {
            lane_indices(mask).for_each(|lane| registers[destination][lane] = mask.into());
        }),
        (_, &[ty]) if ty.is_float => float::decode_arithmetic(opcode, ty)?,
        (_, &[ty]) => integer::decode_arithmetic(opcode, ty)
            .or_else(|| bits::decode_logic(opcode, ty))
            .or_else(|| bits::decode_bit_field(opcode, ty))?,
        _ => return None,
    })
}

fn add_constant(constant: u64) -> AluFunction {
    per_lane(move |[a, ..]| a.wrapping_add(constant))
}

/// Decodes `setp` or `set`. The result is `true_value` if the comparison holds, or else 0.
fn decode_comparison(operator: &str, ty: ScalarType, true_value: u64) -> Option<AluFunction> {
    // The bit of an outcome is `1 << (ordering as i8 + 1)`.
    const LESS: u64 = 1;
    const EQUAL: u64 = 2;
    const GREATER: u64 = 4;
    const UNORDERED: u64 = 8;
    const UNORDERED_AS_ORDERING: i8 = 2;
    let true_outcomes = match operator {
        "lt" | "lo" => LESS,
        "eq" => EQUAL,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ne" => LESS | GREATER,
        "ge" | "hs" => EQUAL | GREATER,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "ltu" => LESS | UNORDERED,
        "equ" => EQUAL | UNORDERED,
        "leu" => LESS | EQUAL | UNORDERED,
        "gtu" => GREATER | UNORDERED,
        "neu" => LESS | GREATER | UNORDERED,
        "geu" => EQUAL | GREATER | UNORDERED,
        _ => return None,
    };
    let to_result = move |ordering: i8| if true_outcomes >> (ordering + 1) & 1 == 1 { true_value } else { 0 };
    Some(if ty.is_float {
        per_lane(move |[a, b, ..]| {
            let ordering = ty.read_float(a).partial_cmp(&ty.read_float(b));
            to_result(ordering.map_or(UNORDERED_AS_ORDERING, |ordering| ordering as i8))
        })
    } else {
        per_lane(move |[a, b, ..]| to_result(ty.sort_key(a).cmp(&ty.sort_key(b)) as i8))
    })
}

/// The operation of an atomic or a reduction. It maps `[old, b, c]` to the new value. Only `cas` uses `c`.
pub type CombineFunction = fn(ScalarType, [u64; 3]) -> u64;

/// Decodes the operation of `atom`, `red` or `redux`.
pub fn decode_combine(operation: &str, ty: ScalarType) -> Option<CombineFunction> {
    Some(match operation {
        "add" if ty.is_float => |ty, [old, b, _]| ty.round_float(ty.read_float(old) + ty.read_float(b)),
        _ if ty.is_float => return None,
        "add" => |_, [old, b, _]| old.wrapping_add(b),
        "and" => |_, [old, b, _]| old & b,
        "or" => |_, [old, b, _]| old | b,
        "xor" => |_, [old, b, _]| old ^ b,
        "min" => |ty, [old, b, _]| ty.min(old, b),
        "max" => |ty, [old, b, _]| ty.max(old, b),
        "inc" => |ty, [old, b, _]| if old >= ty.truncate(b) { 0 } else { old + 1 },
        "dec" => |ty, [old, b, _]| if old == 0 || old > ty.truncate(b) { b } else { old - 1 },
        "exch" => |_, [_, b, _]| b,
        "cas" => |ty, [old, b, c]| if old == ty.truncate(b) { c } else { old },
        _ => return None,
    })
}
