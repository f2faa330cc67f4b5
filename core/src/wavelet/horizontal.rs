//! The entry points of the horizontal transform. They select the [`HorizontalFilter`] for an instruction set and a
//! precision.

use super::horizontal_filter::HorizontalFilter;
use super::precision::dispatch_precision;
use super::zero_rows::try_synthesise_zero_lines;
use super::{LiftingScratch, Precision, STEPS_53, STEPS_97, Strip, SubbandPair};
use crate::geometry::Span;
use crate::simd::Simd;

/// Calls `$method` of the [`HorizontalFilter`] for `$precision` and for `$simd`, or for the `portable` backend.
macro_rules! call_filter {
    (portable, $precision:expr, $method:ident $arguments:tt) => {{
        let backend = fearless_simd::Fallback::new();
        match $precision {
            Precision::I16 => HorizontalFilter::<_, 16, STEPS_53, i16>::new(backend).$method $arguments,
            Precision::I32 => HorizontalFilter::<_, 32, STEPS_53, i32>::new(backend).$method $arguments,
            Precision::I64 => HorizontalFilter::<_, 64, STEPS_53, i64>::new(backend).$method $arguments,
            Precision::F32 => HorizontalFilter::<_, 32, STEPS_97, f32>::new(backend).$method $arguments,
        }
    }};
    ($simd:expr, $precision:expr, $method:ident $arguments:tt) => {
        dispatch_precision!($simd, $precision, |backend, Line, BITS, STEPS| {
            HorizontalFilter::<_, BITS, STEPS, Line>::new(backend).$method $arguments
        })
    };
}

/// The instruction set and the scratch memory of the horizontal transform.
///
/// In each method, `lines` contains the samples at `columns`, and has `subbands.row_count` rows.
pub(crate) struct HorizontalTransform<'a> {
    pub simd: Simd,
    pub scratch: &'a mut LiftingScratch,
}

impl HorizontalTransform<'_> {
    /// Transforms `lines` into `subbands`, and quantises the coefficients that go to subband buffers.
    pub fn analyse_lines(&mut self, precision: Precision, columns: Span, mut lines: Strip, mut subbands: SubbandPair) {
        if columns.len() == 1 {
            // A single column has no use for wide vectors, so it is compiled only for the portable backend.
            return call_filter!(portable, precision, analyse_single_column(columns, &mut lines, &mut subbands));
        }
        call_filter!(self.simd, precision, analyse_lines(columns, &mut lines, &mut subbands, self.scratch));
    }

    /// Dequantises the coefficients that come from subband buffers, and transforms `subbands` into `lines`.
    pub fn synthesise_lines(
        &mut self,
        precision: Precision,
        columns: Span,
        mut subbands: SubbandPair,
        mut lines: Strip,
    ) {
        if columns.len() == 1 {
            return call_filter!(portable, precision, synthesise_single_column(columns, &mut subbands, &mut lines));
        }
        if try_synthesise_zero_lines(self.simd, precision, columns, &mut subbands, &mut lines) {
            return;
        }
        call_filter!(self.simd, precision, synthesise_lines(columns, &mut subbands, &mut lines, self.scratch));
    }

    /// Quantises `lines` of the lowest resolution into rows of LL.
    pub fn quantise_ll(&self, precision: Precision, columns: Span, mut lines: Strip, mut subbands: SubbandPair) {
        call_filter!(self.simd, precision, quantise_ll(columns, &mut lines, &mut subbands));
    }

    /// Dequantises rows of LL into `lines` of the lowest resolution.
    pub fn dequantise_ll(&self, precision: Precision, columns: Span, mut subbands: SubbandPair, mut lines: Strip) {
        call_filter!(self.simd, precision, dequantise_ll(columns, &mut subbands, &mut lines));
    }
}
