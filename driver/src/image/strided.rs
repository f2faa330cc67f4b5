//! Rectangular ranges of a byte buffer.

use std::ops::Range;

/// Equally spaced rows of a buffer. All fields but `row_count` count bytes.
#[derive(Clone, Copy)]
pub(crate) struct StridedRange {
    pub offset: usize,
    pub stride: usize,
    pub row_len: usize,
    pub row_count: usize,
}

impl StridedRange {
    /// Returns `range` as one row.
    pub fn from_range(range: Range<usize>) -> Self {
        Self { offset: range.start, stride: range.len(), row_len: range.len(), row_count: 1 }
    }

    /// Returns whether there are no gaps between the rows.
    pub fn is_contiguous(self) -> bool {
        self.row_count == 1 || self.stride == self.row_len
    }

    pub(super) fn rows(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.row_count).map(move |y| {
            let start = self.offset + y * self.stride;
            start..start + self.row_len
        })
    }
}
