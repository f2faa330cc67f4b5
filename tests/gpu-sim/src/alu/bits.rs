//! Logic, shift, bit-field and byte permutation instructions.

use super::{AluFunction, per_lane, per_lane_dyn};
use crate::types::ScalarType;

/// The result of `bfind` if the operand has no significant bit.
const BIT_NOT_FOUND: u64 = 0xFFFF_FFFF;

/// Concatenates two 32-bit values.
fn concatenate(low: u64, high: u64) -> u64 {
    high << 32 | low & 0xFFFF_FFFF
}

/// Decodes the modifier `wrap` or `clamp` into a function that limits a bit count to the range 0 to 32.
fn decode_count_mode(mode: &str) -> Option<impl Fn(u64) -> u32 + Copy + use<>> {
    let mask = match mode {
        "wrap" => 31,
        "clamp" => u32::MAX,
        _ => return None,
    };
    Some(move |count| (count as u32 & mask).min(32))
}

/// Bit-field instructions use only the low byte of a position or a width.
fn low_byte(operand: u64) -> u32 {
    operand as u32 & 0xFF
}

fn low_bits_mask(width: u32) -> u64 {
    !u64::MAX.unbounded_shl(width)
}

/// Decodes Boolean operations and shifts.
pub fn decode_logic(opcode: &[&str], ty: ScalarType) -> Option<AluFunction> {
    Some(match opcode {
        ["and"] => per_lane(move |[a, b, ..]| ty.truncate(a & b)),
        ["or"] => per_lane(move |[a, b, ..]| ty.truncate(a | b)),
        ["xor"] => per_lane(move |[a, b, ..]| ty.truncate(a ^ b)),
        ["not"] => per_lane(move |[a, ..]| ty.truncate(!a)),
        ["cnot"] => per_lane_dyn(move |[a, ..]| (ty.truncate(a) == 0).into()),
        ["lop3"] => per_lane_dyn(move |[a, b, c, truth_table]| ty.truncate(apply_truth_table(truth_table, a, b, c))),
        ["shl"] => per_lane(move |[a, b, ..]| ty.truncate(a.unbounded_shl(b as u32))),
        ["shr"] if ty.is_signed => {
            per_lane(move |[a, b, ..]| ty.truncate((ty.extend(a) as i64).unbounded_shr(b as u32) as u64))
        }
        ["shr"] => per_lane(move |[a, b, ..]| ty.truncate(a).unbounded_shr(b as u32)),
        ["shf", "l", mode] => {
            let limit_count = decode_count_mode(mode)?;
            per_lane(move |[a, b, c, _]| concatenate(a, b) << limit_count(c) >> 32)
        }
        ["shf", "r", mode] => {
            let limit_count = decode_count_mode(mode)?;
            per_lane(move |[a, b, c, _]| ty.truncate(concatenate(a, b) >> limit_count(c)))
        }
        _ => return None,
    })
}

/// Evaluates `lop3`. For each bit position, the result is bit `4 * a + 2 * b + c` of `truth_table`.
fn apply_truth_table(truth_table: u64, a: u64, b: u64, c: u64) -> u64 {
    let literal = |operand: u64, polarity: usize| if polarity == 0 { !operand } else { operand };
    let minterm = |row: usize| literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1);
    (0..8).filter(|row| truth_table >> row & 1 == 1).fold(0, |result, row| result | minterm(row))
}

/// Decodes the instructions that count, find, extract, insert and permute bits and bytes.
pub fn decode_bit_field(opcode: &[&str], ty: ScalarType) -> Option<AluFunction> {
    let count_leading_zeros = move |a| u64::from(ty.truncate(a).leading_zeros() - (64 - ty.bits));
    Some(match opcode {
        ["popc"] => per_lane(move |[a, ..]| ty.truncate(a).count_ones().into()),
        ["clz"] => per_lane(move |[a, ..]| count_leading_zeros(a)),
        ["bfind"] | ["bfind", "shiftamt"] => {
            // XOR with the highest bit index turns a count of leading zeros into a bit index.
            let index_mask = if opcode.contains(&"shiftamt") { 0 } else { u64::from(ty.bits) - 1 };
            per_lane_dyn(move |[a, ..]| match ty.truncate(if ty.read_integer(a) < 0 { !a } else { a }) {
                0 => BIT_NOT_FOUND,
                significant_bits => count_leading_zeros(significant_bits) ^ index_mask,
            })
        }
        ["brev"] => per_lane_dyn(move |[a, ..]| a.reverse_bits() >> (64 - ty.bits)),
        ["bfe"] if ty.is_signed => per_lane_dyn(move |[a, position, width, _]| {
            let shifted = (ty.extend(a) as i64).unbounded_shr(low_byte(position)) as u64;
            ty.truncate(ty.extend_field(shifted, low_byte(width)))
        }),
        ["bfe"] => per_lane(move |[a, position, width, _]| {
            ty.truncate(a).unbounded_shr(low_byte(position)) & low_bits_mask(low_byte(width))
        }),
        ["bfi"] => per_lane_dyn(move |[field, base, position, width]| {
            let shift_to_field = |bits: u64| (bits & low_bits_mask(low_byte(width))).unbounded_shl(low_byte(position));
            ty.truncate(base & !shift_to_field(u64::MAX) | shift_to_field(field))
        }),
        ["bmsk", mode] => {
            let limit_count = decode_count_mode(mode)?;
            per_lane_dyn(move |[position, width, ..]| {
                ty.truncate(low_bits_mask(limit_count(width)) << limit_count(position))
            })
        }
        ["szext", mode] => {
            let limit_count = decode_count_mode(mode)?;
            per_lane_dyn(move |[a, width, ..]| ty.truncate(ty.extend_field(a, limit_count(width))))
        }
        ["prmt"] => per_lane(|[a, b, selectors, _]| permute_bytes(concatenate(a, b), selectors)),
        ["prmt", mode] => {
            let selectors = decode_permute_mode(mode)?;
            per_lane_dyn(move |[a, b, c, _]| permute_bytes(concatenate(a, b), selectors[c as usize % 4]))
        }
        _ => return None,
    })
}

/// Evaluates `prmt`. Each nibble of `selectors` picks a byte of `source` with its low three bits. If its high bit is
/// set, the sign of that byte is replicated instead.
fn permute_bytes(source: u64, selectors: u64) -> u64 {
    let bytes = [0, 4, 8, 12].map(|shift| {
        let selector = selectors >> shift;
        let byte = source.to_le_bytes()[(selector & 7) as usize];
        if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    });
    u32::from_le_bytes(bytes).into()
}

/// Returns the selectors that a mode of `prmt` uses for each value of the low two bits of `c`.
fn decode_permute_mode(mode: &str) -> Option<[u64; 4]> {
    Some(match mode {
        "f4e" => [0x3210, 0x4321, 0x5432, 0x6543],
        "b4e" => [0x5670, 0x6701, 0x7012, 0x0123],
        "rc8" => [0x0000, 0x1111, 0x2222, 0x3333],
        "ecl" => [0x3210, 0x3211, 0x3222, 0x3333],
        "ecr" => [0x0000, 0x1110, 0x2210, 0x3210],
        "rc16" => [0x1010, 0x3232, 0x1010, 0x3232],
        _ => return None,
    })
}
