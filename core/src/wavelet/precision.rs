//! The sample types of wavelet lines.

/// The type of a line's samples. The integers select the 5/3 wavelet, and `F32` selects the 9/7 wavelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precision {
    I16,
    I32,
    I64,
    F32,
}

impl Precision {
    /// All variants, indexed by their discriminant.
    pub const ALL: [Self; 4] = [Self::I16, Self::I32, Self::I64, Self::F32];

    /// The size of a sample in bytes.
    #[inline]
    pub const fn bytes(self) -> usize {
        [2, 4, 8, 4][self as usize]
    }

    /// The number of lifting steps, which is also the filter's support on each side of a sample.
    #[inline]
    pub const fn lifting_step_count(self) -> usize {
        if matches!(self, Self::F32) { 4 } else { 2 }
    }
}

/// Evaluates `$body` for an instruction set and a precision, with these definitions:
///
/// - `$backend`, the token of the instruction set;
/// - `$line`, the type of a line's samples;
/// - `$bits` and `$steps`, constants for the lane width and the number of lifting steps.
///
/// To limit build time, `i64` lines always use the portable backend. They occur only for floats and for integers of
/// more than 24 bits, where block coding dominates.
macro_rules! dispatch_precision {
    ($simd:expr, $precision:expr, |$backend:ident, $line:ident, $bits:ident, $steps:ident| $body:expr) => {
        match $precision {
            Precision::I64 => {
                let $backend = fearless_simd::Fallback::new();
                dispatch_precision!(@define $line = i64, $bits = 64, $steps = 2 => $body)
            }
            precision => $crate::simd::dispatch!($simd, $backend => match precision {
                Precision::I16 => dispatch_precision!(@define $line = i16, $bits = 16, $steps = 2 => $body),
                Precision::F32 => dispatch_precision!(@define $line = f32, $bits = 32, $steps = 4 => $body),
                _ => dispatch_precision!(@define $line = i32, $bits = 32, $steps = 2 => $body),
            }),
        }
    };
    (@define $line:ident = $type:ty, $bits:ident = $bit_count:literal, $steps:ident = $step_count:literal
        => $body:expr) => {{
        type $line = $type;
        const $bits: usize = $bit_count;
        const $steps: usize = $step_count;
        $body
    }};
}
pub(super) use dispatch_precision;
