//! Detects subband rows that are all zero, whose inverse transform is zero too. At low bit rates, most rows of the
//! finest LH and HH subbands are.

use super::{Precision, Strip, SubbandPair};
use crate::geometry::Span;
use crate::simd::{Simd, SimdBackend, Vector, dispatch};

/// Zeroes the `columns` of `lines` and returns `true` if all their coefficients in `subbands` are zero.
pub(super) fn try_synthesise_zero_lines(
    simd: Simd,
    precision: Precision,
    columns: Span,
    subbands: &mut SubbandPair,
    lines: &mut Strip,
) -> bool {
    if subbands.is_low_unquantised {
        return false;
    }
    let coefficient_len = if subbands.is_i16 { size_of::<i16>() } else { precision.bytes() };
    let low_len = columns.to_subband(false).len() as usize * coefficient_len;
    let high_len = columns.to_subband(true).len() as usize * coefficient_len;
    let row_count = subbands.row_count;
    let is_zero = dispatch!(
        simd,
        backend => are_rows_zero(backend, &mut subbands.low, row_count, low_len)
            && are_rows_zero(backend, &mut subbands.high, row_count, high_len),
        else false
    );
    if is_zero {
        let mut line_rows = lines.rows::<u8>(0, 0);
        (0..row_count).for_each(|_| line_rows.next_row(columns.len() as usize * precision.bytes()).fill(0));
    }
    is_zero
}

/// Whether the first `row_len` bytes of `row_count` rows are zero. Rows of less than two vectors are not examined.
#[inline(always)]
fn are_rows_zero<S: SimdBackend>(backend: S, strip: &mut Strip, row_count: usize, row_len: usize) -> bool {
    // The decoder maps all rows of a subband without data to one row of zeros.
    if strip.stride == 0 {
        return true;
    }
    let vector_len = Vector::<S, 8>::LEN;
    let Some(last_group_offset) = row_len.checked_sub(2 * vector_len) else { return false };
    let mut rows = strip.rows::<u8>(0, 0);
    for _ in 0..row_count {
        let row = rows.next_row(row_len);
        let mut bits = load_group_bits(backend, &row[last_group_offset..]);
        for group in row.chunks_exact(2 * vector_len) {
            bits = bits | load_group_bits(backend, group);
            if !bits.is_zero() {
                return false;
            }
        }
    }
    true
}

/// Returns the bitwise OR of the first two vectors of `group`.
#[inline(always)]
fn load_group_bits<S: SimdBackend>(backend: S, group: &[u8]) -> Vector<S, 8> {
    Vector::load(backend, group) | Vector::load(backend, &group[Vector::<S, 8>::LEN..])
}
