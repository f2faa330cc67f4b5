//! Run-time selection of the instruction set.
//!
//! Each use of [`dispatch!`] declares its own `#[target_feature]` functions, so that a profile or a backtrace shows
//! symbols such as `wavelet::vertical::lift_rows::run_avx2`. With `fearless_simd::Simd::vectorize`, every kernel would
//! have the same symbol name.

/// Evaluates `$body` compiled for the instruction set `$simd`, with `$backend` bound to its
/// [`SimdBackend`](super::SimdBackend) token.
///
/// Every function that `$body` passes the token to must be `#[inline(always)]`, so that it is compiled with the same
/// target features. For `Simd::Scalar` the macro evaluates `$scalar`; without an `else` it evaluates `$body` with the
/// `Fallback` token, which emulates vectors with arrays.
macro_rules! dispatch {
    ($simd:expr, $backend:ident => $body:expr) => {
        $crate::simd::dispatch!($simd, $backend => $body, else {
            let $backend = fearless_simd::Fallback::new();
            $body
        })
    };
    // Each feature list is the one that fearless_simd detects before it creates the token, and enables in its own
    // `vectorize`. An additional feature would be unsound. A missing one would prevent the inlining of intrinsics.
    ($simd:expr, $backend:ident => $body:expr, else $scalar:expr) => {
        match $simd {
            $crate::Simd::Scalar => $scalar,
            #[cfg(target_arch = "aarch64")]
            $crate::Simd::Neon($backend) => $crate::simd::dispatch!(@call run_neon, $backend: Neon, "neon", $body),
            #[cfg(target_arch = "x86_64")]
            $crate::Simd::Avx2($backend) => $crate::simd::dispatch!(
                @call run_avx2,
                $backend: Avx2,
                "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave",
                $body
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::Simd::Avx512($backend) => $crate::simd::dispatch!(
                @call run_avx512,
                $backend: Avx512,
                "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma,avx512vbmi,avx512vbmi2,avx512vl,\
                 avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand,\
                 rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves",
                $body
            ),
        }
    };
    (@call $symbol:ident, $backend:ident: $token:ident, $features:literal, $body:expr) => {{
        #[inline]
        #[target_feature(enable = $features)]
        fn $symbol<R>(_proof: fearless_simd::$token, kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // The closure is created outside the `unsafe` block, so that `$body` is checked as safe code.
        let kernel = $crate::simd::as_fn_once(#[inline(always)] || $body);
        // SAFETY: a token of this type exists only if the CPU has all of `$features`.
        unsafe { $symbol($backend, kernel) }
    }};
}
pub(crate) use dispatch;

/// Returns `closure`. Stable Rust accepts an attribute on a closure only where the closure is an argument.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub(crate) fn as_fn_once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}
