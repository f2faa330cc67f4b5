//! The NEON overrides of [`SimdBackend`].

use super::{SimdBackend, Vector};
use core::arch::aarch64::*;
use fearless_simd::{Neon, SimdInto, kernel};

type NeonVector<const BITS: usize> = Vector<Neon, BITS>;

impl SimdBackend for Neon {
    #[inline(always)]
    fn shift_left_16(values: NeonVector<16>, counts: NeonVector<16>) -> NeonVector<16> {
        let values: fearless_simd::u16x8<Neon> = values.to_native();
        let counts: fearless_simd::u16x8<Neon> = counts.to_native();
        Vector::from_native(values << counts)
    }

    #[inline(always)]
    fn look_up_32(tables: [NeonVector<8>; 2], indexes: NeonVector<8>) -> NeonVector<8> {
        kernel!(
            #[inline(always)]
            fn shuffle(backend: Neon, first: uint8x16_t, second: uint8x16_t, indexes: uint8x16_t) -> uint8x16_t {
                vqtbl2q_u8(uint8x16x2_t(first, second), indexes)
            }
        );
        let backend = indexes.backend();
        Vector(shuffle(backend, tables[0].0.into(), tables[1].0.into(), indexes.0.into()).simd_into(backend))
    }

    #[inline(always)]
    fn bit_length_8(values: NeonVector<8>) -> NeonVector<8> {
        Self::bit_length(values)
    }

    #[inline(always)]
    fn bit_length<const BITS: usize>(values: NeonVector<BITS>) -> NeonVector<BITS> {
        kernel!(
            #[inline(always)]
            fn leading_zeros<const BITS: usize>(backend: Neon, values: uint8x16_t) -> uint8x16_t {
                match BITS {
                    8 => vclzq_u8(values),
                    16 => vreinterpretq_u8_u16(vclzq_u16(vreinterpretq_u16_u8(values))),
                    _ => vreinterpretq_u8_u32(vclzq_u32(vreinterpretq_u32_u8(values))),
                }
            }
        );
        let zeros = leading_zeros::<BITS>(values.backend(), values.0.into());
        NeonVector::splat(values.backend(), BITS as u32) - Vector(zeros.simd_into(values.backend()))
    }
}
