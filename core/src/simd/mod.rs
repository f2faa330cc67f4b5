//! The SIMD abstraction. Vector algorithms are written once, over [`Vector`] and a [`SimdBackend`] token, and give the
//! same results with every instruction set.
//!
//! [`SimdBackend`] has a portable definition of each operation. The modules `avx2`, `avx512` and `neon` override those
//! that the instruction set does faster.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(feature = "part1")]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, reason = "no SIMD backend"))]
mod byte_lanes;
mod dispatch;
#[cfg(target_arch = "aarch64")]
mod neon;
mod operations;
pub(crate) mod pair;
mod vector;

#[cfg(feature = "part1")]
pub(crate) use byte_lanes::{ByteLaneBackend, MAX_BYTE_LANES, dispatch_byte_lanes};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use dispatch::as_fn_once;
pub(crate) use dispatch::dispatch;
pub(crate) use operations::{BitWindow, LOOKUP_PAGE_LEN, SimdBackend};
pub(crate) use vector::Vector;

/// Bytes in the widest vector.
pub(crate) const MAX_VECTOR_BYTES: usize = 64;

/// An instruction set that this CPU is known to have. All instruction sets give the same results.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Simd {
    /// Portable code, which defines the results of the other variants.
    #[default]
    Scalar,
    /// Advanced SIMD, which every AArch64 CPU has.
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    /// x86-64-v3.
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    /// AVX-512 as on Ice Lake and Zen 4, with VBMI2.
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
}

impl Simd {
    /// Returns the instruction sets that `level` supports, ordered from [`Simd::Scalar`] to the fastest.
    ///
    /// If this crate is built without optimisation, returns only `Scalar`: vector code is then no faster, and needs
    /// over a megabyte of stack.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
    pub fn within(level: fearless_simd::Level) -> impl Iterator<Item = Self> {
        let supported = [
            Some(Self::Scalar),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(Self::Neon),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(Self::Avx512),
        ];
        // The vector block coder assumes little-endian lanes.
        supported
            .into_iter()
            .flatten()
            .filter(|simd| simd.is_scalar() || cfg!(all(not(unoptimised), target_endian = "little")))
    }

    /// The lower-case name: `scalar`, `neon`, `avx2` or `avx512`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
        }
    }

    /// Whether this target has a variant other than `Scalar`.
    pub(crate) const HAS_VECTORS: bool = size_of::<Self>() > 0;

    pub(crate) const fn is_scalar(self) -> bool {
        matches!(self, Self::Scalar)
    }
}

/// Makes scalar code read `vectors` from memory. That costs one load for each lane, which is less than extracting it
/// from a register.
#[inline(always)]
pub(crate) fn spill_to_memory<T>(vectors: &T) -> &T {
    core::hint::black_box(vectors)
}

/// Prefetches the cache line at `address` into the L2 cache on x86-64. `address` need not be valid.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it is only a hint, so it cannot fault.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}

/// Builds an array by evaluating `$item` with `$index` bound to each listed value.
///
/// Unlike a closure passed to `array::from_fn`, `$item` is always compiled with the caller's target features. The
/// constant indexes also let the GPU compiler allocate arrays in registers.
#[doc(hidden)]
#[macro_export]
macro_rules! unrolled {
    ($index:ident in [$($value:literal),+] => $item:expr) => {
        [$({
            let $index: usize = $value;
            $item
        }),+]
    };
}
pub(crate) use unrolled;
