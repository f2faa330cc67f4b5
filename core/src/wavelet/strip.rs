//! Views of padded rows in a pipeline's memory, with one bounds check for each row.
//!
//! The transforms load and store complete vectors, so they access the padding around a row. The contents of the padding
//! never affect a result.

use crate::simd::MAX_VECTOR_BYTES;
use bytemuck::{Pod, cast_slice_mut};

/// The number of padding bytes before each line, and before the first row of each subband buffer.
pub(crate) const LEADING_PADDING: usize = MAX_VECTOR_BYTES;
/// The number of padding bytes after the last line of a ring buffer, and after the last row of a subband buffer.
pub(crate) const TRAILING_PADDING: usize = 4 * MAX_VECTOR_BYTES;

/// Rows that start `stride` bytes apart. With a `stride` of 0, all rows share one buffer.
#[derive(Default)]
pub(crate) struct Strip<'a> {
    /// Starts [`LEADING_PADDING`] bytes before the first row.
    pub bytes: &'a mut [u8],
    pub stride: usize,
}

impl Strip<'_> {
    /// Returns a cursor over the rows from `first_row`, each starting at `first_column`. A negative column is in the
    /// padding.
    #[inline(always)]
    pub fn rows<T: Pod>(&mut self, first_row: usize, first_column: isize) -> StripCursor<'_, T> {
        let row_offset = LEADING_PADDING + first_row * self.stride;
        let offset = row_offset.wrapping_add_signed(first_column * size_of::<T>() as isize);
        StripCursor::new(cast_slice_mut(&mut self.bytes[offset..]), self.stride / size_of::<T>())
    }
}

/// The horizontally low-pass and high-pass coefficients of `row_count` lines: LL and HL for even lines, or LH and HH
/// for odd lines. For the lowest resolution, `high` contains the rows of LL, and `low` is unused. That is because
/// `high` always refers to a subband buffer, whereas `low` may refer to the lines of the next lower resolution, and
/// because LL there takes the first buffer, which is otherwise that of HL.
pub(crate) struct SubbandPair<'a> {
    pub low: Strip<'a>,
    pub high: Strip<'a>,
    pub row_count: usize,
    /// Whether `low` contains unquantised lines of the next lower resolution, rather than rows of a subband buffer.
    pub is_low_unquantised: bool,
    /// Whether quantised 9/7 coefficients are `i16` rather than `i32`.
    pub is_i16: bool,
    /// The 9/7 factors of `low` and `high`, which combine the gain and the quantisation step.
    pub scales: [f32; 2],
}

/// A cursor over consecutive rows, which may overlap.
pub(crate) struct StripCursor<'a, T> {
    elements: &'a mut [T],
    /// The index in `elements` of the next row.
    offset: usize,
    /// The distance between rows, in elements.
    stride: usize,
}

impl<'a, T> StripCursor<'a, T> {
    #[inline(always)]
    pub fn new(elements: &'a mut [T], stride: usize) -> Self {
        Self { elements, offset: 0, stride }
    }

    /// Returns the first `len` elements of the next row.
    #[inline(always)]
    pub fn next_row(&mut self, len: usize) -> &mut [T] {
        self.offset += self.stride;
        &mut self.elements[self.offset - self.stride..][..len]
    }

    /// Returns the next row as `window_count` windows of `window_len` elements, which start `step` elements apart.
    ///
    /// # Panics
    /// If `window_len` is less than `step`, or the row is too short.
    #[inline(always)]
    pub fn next_row_windows(&mut self, window_count: usize, step: usize, window_len: usize) -> RowWindows<'_, T> {
        let row_len = window_count.checked_mul(step).and_then(|len| len.checked_add(window_len.checked_sub(step)?));
        // If the length overflows, `next_row` panics.
        RowWindows { row: self.next_row(row_len.unwrap_or(usize::MAX)), window_count, step, window_len }
    }
}

/// Windows of one row, which may overlap.
///
/// In a loop over `0..window_count`, the compiler cannot prove that a window is within the row. It can prove that the
/// index is below `window_count`, so this type removes the bounds checks from such a loop.
pub(crate) struct RowWindows<'a, T> {
    row: &'a mut [T],
    window_count: usize,
    step: usize,
    window_len: usize,
}

impl<T> RowWindows<'_, T> {
    #[inline(always)]
    pub fn get_mut(&mut self, index: usize) -> &mut [T] {
        assert!(index < self.window_count);
        let start = index * self.step;
        // SAFETY: `next_row_windows` sliced `row` to `(window_count - 1) * step + window_len` elements.
        unsafe { self.row.get_unchecked_mut(start..start + self.window_len) }
    }
}
