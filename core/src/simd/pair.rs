//! Two `i16` lanes in one 32-bit register, with the DSP instructions of a Cortex-M.
//!
//! Every other processor runs the portable definition of each operation, which has the same result.

use core::ops::{Add, Sub};

/// Two consecutive `i16` values. All arithmetic wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct I16Pair(pub u32);

/// Evaluates the instruction on `u32` operands if the processor has it, and otherwise the portable expression.
macro_rules! dsp_or_portable {
    ($instruction:literal, [$($operand:expr),+], $portable:expr) => {{
        #[cfg(arm_dsp)]
        {
            let result: u32;
            // SAFETY: `arm_dsp` guarantees the instruction. It accesses only these registers and the flags.
            unsafe {
                core::arch::asm!($instruction, lateout(reg) result, $(in(reg) $operand,)+ options(pure, nomem, nostack));
            }
            result
        }
        #[cfg(not(arm_dsp))]
        $portable
    }};
}

/// Returns `constant`, hidden from the compiler. It then keeps it in a register, where it would otherwise rebuild it
/// with two instructions for each use.
#[inline(always)]
pub(crate) fn hide_constant(constant: i32) -> i32 {
    #[cfg(arm_dsp)]
    let constant = {
        let mut value = constant;
        // SAFETY: the assembly is empty.
        unsafe { core::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags)) };
        value
    };
    constant
}

/// Returns `value * fraction / 2^32`, rounded to the nearest integer.
#[inline(always)]
pub(crate) fn round_product(value: i32, fraction: i32) -> i32 {
    dsp_or_portable!("smmulr {}, {}, {}", [value, fraction], {
        ((i64::from(value) * i64::from(fraction) + (1 << 31)) >> 32) as u32
    }) as i32
}

/// Returns `sum` plus [`round_product`]. It wraps.
#[inline(always)]
pub(crate) fn add_rounded_product(sum: i32, value: i32, fraction: i32) -> i32 {
    dsp_or_portable!("smmlar {}, {}, {}, {}", [value, fraction, sum], {
        sum.wrapping_add(round_product(value, fraction)) as u32
    }) as i32
}

impl I16Pair {
    #[inline(always)]
    pub fn from_lanes(lanes: [i16; 2]) -> Self {
        bytemuck::cast(lanes)
    }

    #[inline(always)]
    pub fn to_lanes(self) -> [i16; 2] {
        bytemuck::cast(self)
    }

    /// Applies `operation` to each lane of `self` and `other`, and truncates its results.
    #[cfg(not(arm_dsp))]
    #[inline(always)]
    fn zip_lanes(self, other: Self, operation: impl Fn(i32, i32) -> i32) -> u32 {
        Self::from_lanes([0, 1].map(|i| operation(self.to_lanes()[i].into(), other.to_lanes()[i].into()) as i16)).0
    }

    /// Returns `(self + other) >> 1` in each lane, without overflow.
    #[inline(always)]
    pub fn halving_add(self, other: Self) -> Self {
        Self(dsp_or_portable!("shadd16 {}, {}, {}", [self.0, other.0], self.zip_lanes(other, |a, b| (a + b) >> 1)))
    }

    /// Returns `self * fraction / 2^16` in each lane, rounded to the nearest integer.
    #[inline(always)]
    pub fn multiply_fraction(self, fraction: i16) -> Self {
        const HALF: i32 = 1 << 15;
        // The instructions read only the low half, and one `movw` loads that.
        let fraction = if cfg!(arm_dsp) { i32::from(fraction as u16) } else { fraction.into() };
        let low = dsp_or_portable!("smlabb {}, {}, {}, {}", [self.0, fraction, HALF], {
            (i32::from(self.to_lanes()[0]) * fraction + HALF) as u32
        });
        let high = dsp_or_portable!("smlatb {}, {}, {}, {}", [self.0, fraction, HALF], {
            (i32::from(self.to_lanes()[1]) * fraction + HALF) as u32
        });
        Self(high & 0xFFFF_0000 | low >> 16)
    }

    /// Returns `sum` plus the squares of both lanes.
    #[inline(always)]
    pub fn add_squares(self, sum: u32) -> u32 {
        dsp_or_portable!("smlad {0}, {1}, {1}, {2}", [self.0, sum], {
            self.to_lanes().into_iter().fold(sum, |sum, lane| sum.wrapping_add(i32::from(lane).pow(2) as u32))
        })
    }
}

impl Add for I16Pair {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(dsp_or_portable!("sadd16 {}, {}, {}", [self.0, other.0], self.zip_lanes(other, |a, b| a + b)))
    }
}

impl Sub for I16Pair {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(dsp_or_portable!("ssub16 {}, {}, {}", [self.0, other.0], self.zip_lanes(other, |a, b| a - b)))
    }
}
