//! Operations for algorithms that keep a separate state machine in each 8-bit lane.
//!
//! Shuffles stay within 128-bit blocks, because those that cross blocks cost two instructions with AVX2. There is no
//! 512-bit implementation: callers rarely have 64 independent state machines.

use super::{SimdBackend, Vector, spill_to_memory};
use fearless_simd::prelude::*;

/// The maximum number of 8-bit lanes of a [`ByteLaneBackend`].
pub(crate) const MAX_BYTE_LANES: usize = 32;

/// An instruction set with the operations that [`dispatch_byte_lanes!`] adds to [`SimdBackend`].
pub(crate) trait ByteLaneBackend: SimdBackend {
    /// Loads each 128-bit block of the vector from the start of its element of `sources`.
    fn load_blocks(self, sources: [&[u8]; MAX_BYTE_LANES / 16]) -> Vector<Self, 8>;

    /// Loads a big-endian `u32` from each of `offsets`, which are clamped to `bytes`.
    #[inline(always)]
    fn gather_big_endian(bytes: &[u8], offsets: Vector<Self, 32>) -> Vector<Self, 32> {
        let max_offset = bytes[4..].len().min(i32::MAX as usize) as u32;
        let clamped = offsets.max(0).min(max_offset);
        let clamped = spill_to_memory(&clamped).as_slice::<u32>();
        let words = Self::u32s::from_fn(offsets.backend(), |lane| {
            // SAFETY: at least 4 bytes follow `max_offset`.
            unsafe { bytes.as_ptr().add(clamped[lane] as usize).cast::<u32>().read_unaligned() }
        });
        let byte_indexes =
            fearless_simd::u8x16::simd_from(offsets.backend(), [3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12]);
        Vector(words.to_bytes().swizzle_dyn_within_blocks(Self::u8s::block_splat(byte_indexes)))
    }

    /// Interleaves the low halves and the high halves of each 128-bit block.
    fn zip_blocks(even: Vector<Self, 8>, odd: Vector<Self, 8>) -> [Vector<Self, 8>; 2];

    /// Narrows with signed saturation, and restores the lane order from before [`Self::zip_blocks`].
    fn narrow_blocks(halves: [Vector<Self, 16>; 2]) -> Vector<Self, 8>;

    /// Returns the high 16 bits of each unsigned product.
    fn multiply_high(a: Vector<Self, 16>, b: Vector<Self, 16>) -> Vector<Self, 16>;

    /// Returns `table[index]` in each lane. `indexes` must be below 48, and `table` should be a constant.
    fn look_up_48(table: [[u8; 16]; 3], indexes: Vector<Self, 8>) -> Vector<Self, 8>;
}

/// Like [`dispatch!`](super::dispatch), but binds `$backend` to a [`ByteLaneBackend`], which is AVX2 for AVX-512.
macro_rules! dispatch_byte_lanes {
    ($simd:expr, $backend:ident => $body:expr) => {
        $crate::simd::dispatch_byte_lanes!($simd, $backend => $body, else {
            let $backend = fearless_simd::Fallback::new();
            $body
        })
    };
    ($simd:expr, $backend:ident => $body:expr, else $scalar:expr) => {
        match $simd.without_avx512() {
            #[cfg(target_arch = "aarch64")]
            $crate::Simd::Neon($backend) => $crate::simd::dispatch!(@call run_neon, $backend: Neon, "neon", $body),
            #[cfg(target_arch = "x86_64")]
            $crate::Simd::Avx2($backend) => {
                // The features must be those of `dispatch!`.
                $crate::simd::dispatch!(
                    @call run_avx2,
                    $backend: Avx2,
                    "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave",
                    $body
                )
            }
            _ => $scalar,
        }
    };
}
pub(crate) use dispatch_byte_lanes;

impl super::Simd {
    /// Replaces AVX-512 with AVX2.
    #[inline(always)]
    pub(crate) fn without_avx512(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(token) = self {
            return token.level().as_avx2().map_or(Self::Scalar, Self::Avx2);
        }
        self
    }

    /// Returns the number of 8-bit lanes in [`dispatch_byte_lanes!`], or 0 for [`Self::Scalar`].
    pub(crate) fn byte_lane_count(self) -> usize {
        match self {
            Self::Scalar => 0,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) | Self::Avx512(_) => 32,
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => 16,
        }
    }
}

/// Evaluates `$body` with target features for `$token`, and with each operand converted to `$register`.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! with_registers {
    ($token:ident, $register:ty, |$first:ident $(, $other:ident)*| $body:expr) => {{
        fearless_simd::kernel!(
            #[inline(always)]
            fn call(backend: $token, $first: $register $(, $other: $register)*) -> $register {
                $body
            }
        );
        let backend = $first.backend();
        Vector(fearless_simd::SimdInto::simd_into(call(backend, $first.0.into() $(, $other.0.into())*), backend))
    }};
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use super::{ByteLaneBackend, Vector};
    use core::arch::x86_64::*;
    use fearless_simd::Avx2;

    type Ymm<const BITS: usize> = Vector<Avx2, BITS>;

    impl ByteLaneBackend for Avx2 {
        #[inline(always)]
        fn load_blocks(self, sources: [&[u8]; 2]) -> Ymm<8> {
            fearless_simd::kernel!(
                #[inline(always)]
                fn join(backend: Avx2, low: &[u8], high: &[u8]) -> __m256i {
                    _mm256_set_m128i(
                        bytemuck::pod_read_unaligned(&high[..16]),
                        bytemuck::pod_read_unaligned(&low[..16]),
                    )
                }
            );
            Vector(fearless_simd::SimdInto::simd_into(join(self, sources[0], sources[1]), self))
        }

        #[inline(always)]
        fn zip_blocks(even: Ymm<8>, odd: Ymm<8>) -> [Ymm<8>; 2] {
            [
                with_registers!(Avx2, __m256i, |even, odd| _mm256_unpacklo_epi8(even, odd)),
                with_registers!(Avx2, __m256i, |even, odd| _mm256_unpackhi_epi8(even, odd)),
            ]
        }

        #[inline(always)]
        fn narrow_blocks([low, high]: [Ymm<16>; 2]) -> Ymm<8> {
            with_registers!(Avx2, __m256i, |low, high| _mm256_packs_epi16(low, high))
        }

        #[inline(always)]
        fn multiply_high(a: Ymm<16>, b: Ymm<16>) -> Ymm<16> {
            with_registers!(Avx2, __m256i, |a, b| _mm256_mulhi_epu16(a, b))
        }

        #[inline(always)]
        fn look_up_48(table: [[u8; 16]; 3], indexes: Ymm<8>) -> Ymm<8> {
            // A negative index selects 0, so each row of `table` applies from its first index on. It is XORed with the
            // previous row to cancel that.
            let [first, second, third] = table.map(u128::from_ne_bytes);
            shuffle(first, indexes) ^ shuffle(first ^ second, indexes - 16) ^ shuffle(second ^ third, indexes - 32)
        }
    }

    #[inline(always)]
    fn shuffle(row: u128, indexes: Ymm<8>) -> Ymm<8> {
        let rows = Ymm::<8>::load(indexes.backend(), &[row; 2]);
        with_registers!(Avx2, __m256i, |rows, indexes| _mm256_shuffle_epi8(rows, indexes))
    }
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use super::{ByteLaneBackend, Vector};
    use core::arch::aarch64::*;
    use fearless_simd::Neon;

    type NeonVector<const BITS: usize> = Vector<Neon, BITS>;

    impl ByteLaneBackend for Neon {
        #[inline(always)]
        fn load_blocks(self, sources: [&[u8]; 2]) -> NeonVector<8> {
            Vector::load(self, sources[0])
        }

        #[inline(always)]
        fn zip_blocks(even: NeonVector<8>, odd: NeonVector<8>) -> [NeonVector<8>; 2] {
            even.interleave(odd)
        }

        #[inline(always)]
        fn narrow_blocks([low, high]: [NeonVector<16>; 2]) -> NeonVector<8> {
            with_registers!(Neon, uint8x16_t, |low, high| {
                vreinterpretq_u8_s8(vqmovn_high_s16(vqmovn_s16(vreinterpretq_s16_u8(low)), vreinterpretq_s16_u8(high)))
            })
        }

        #[inline(always)]
        fn multiply_high(a: NeonVector<16>, b: NeonVector<16>) -> NeonVector<16> {
            with_registers!(Neon, uint8x16_t, |a, b| {
                let a = vreinterpretq_u16_u8(a);
                let b = vreinterpretq_u16_u8(b);
                let low = vreinterpretq_u16_u32(vmull_u16(vget_low_u16(a), vget_low_u16(b)));
                vreinterpretq_u8_u16(vuzp2q_u16(low, vreinterpretq_u16_u32(vmull_high_u16(a, b))))
            })
        }

        #[inline(always)]
        fn look_up_48(table: [[u8; 16]; 3], indexes: NeonVector<8>) -> NeonVector<8> {
            let [first, second, third] = table.map(|row| NeonVector::<8>::load(indexes.backend(), &row));
            with_registers!(Neon, uint8x16_t, |first, second, third, indexes| {
                vqtbl3q_u8(uint8x16x3_t(first, second, third), indexes)
            })
        }
    }
}
