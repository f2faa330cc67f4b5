//! Half-open ranges of coordinates along one axis.

use core::ops::Range;

/// The coordinates `start..end`. A span is empty if `end <= start`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Span {
    /// The first coordinate.
    pub start: u32,
    /// The coordinate after the last.
    pub end: u32,
}

impl Span {
    /// Every coordinate that an image can have.
    pub const ALL: Self = Self { start: 0, end: u32::MAX };

    /// Returns `start..end`, with both limited to `u32::MAX`.
    #[inline]
    pub(crate) const fn new_saturating(start: u64, end: u64) -> Self {
        const MAX: u64 = u32::MAX as u64;
        let start = if start < MAX { start } else { MAX };
        let end = if end < MAX { end } else { MAX };
        Self { start: start as u32, end: end as u32 }
    }

    /// Returns the span that contains only `coordinate`.
    #[inline]
    pub const fn single(coordinate: u32) -> Self {
        Self { start: coordinate, end: coordinate.saturating_add(1) }
    }

    /// The number of coordinates.
    #[inline]
    pub const fn len(self) -> u32 {
        self.end.saturating_sub(self.start)
    }

    /// Whether the span contains no coordinate.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.end <= self.start
    }

    /// The coordinates as an iterable range.
    #[inline]
    pub const fn range(self) -> Range<u32> {
        self.start..self.end
    }

    /// Whether the span contains `coordinate`, which may be negative.
    #[inline]
    pub const fn contains(self, coordinate: i64) -> bool {
        self.start as i64 <= coordinate && coordinate < self.end as i64
    }

    /// Returns the coordinates that are in both spans. An empty result has `end == start`.
    #[inline]
    pub fn intersect(self, other: Self) -> Self {
        let start = self.start.max(other.start);
        Self { start, end: self.end.min(other.end).max(start) }
    }

    /// Returns the smallest span that contains the bounds of both spans.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Subtracts `origin`, which must not exceed `start`, from both bounds.
    #[inline]
    pub const fn relative_to(self, origin: u32) -> Self {
        Self { start: self.start - origin, end: self.end - origin }
    }

    /// Adds `margin` coordinates on each side, within the range of `u32`.
    #[inline]
    pub const fn expand(self, margin: u32) -> Self {
        Self { start: self.start.saturating_sub(margin), end: self.end.saturating_add(margin) }
    }

    /// Maps a span of the reference grid to a component that is subsampled by `factor` (T.800 B.2): both bounds are
    /// divided by `factor` and rounded up.
    #[inline]
    pub const fn subsample(self, factor: u32) -> Self {
        // A division takes as long as dozens of other instructions.
        if factor == 1 { self } else { Self { start: self.start.div_ceil(factor), end: self.end.div_ceil(factor) } }
    }

    /// Maps the span to the resolution that is `levels` decompositions lower (T.800 B.5): both bounds are divided by
    /// `2^levels` and rounded up.
    #[inline]
    pub const fn reduce_levels(self, levels: u8) -> Self {
        let rounding = (1 << levels) - 1;
        let start = (self.start as u64 + rounding) >> levels;
        let end = (self.end as u64 + rounding) >> levels;
        Self { start: start as u32, end: end as u32 }
    }

    /// Maps the span to a subband of one decomposition (T.800 B.5). The high-pass subband takes the odd coordinates,
    /// and the low-pass subband the even ones.
    #[inline]
    pub const fn to_subband(self, is_high_pass: bool) -> Self {
        if is_high_pass { Self { start: self.start / 2, end: self.end / 2 } } else { self.reduce_levels(1) }
    }

    /// Returns the indexes of the grid units that the span intersects. The grid starts at 0 and has units of
    /// `2^size_log2` coordinates, like the precinct and code-block partitions (T.800 B.6 and B.7).
    #[inline]
    pub const fn to_grid_indices(self, size_log2: u8) -> Self {
        let start = self.start >> size_log2;
        let end = if self.is_empty() { start } else { ((self.end - 1) >> size_log2) + 1 };
        Self { start, end }
    }

    /// Treats the span as indexes of grid units of `2^size_log2` coordinates, and returns the coordinates in them.
    #[inline]
    pub const fn to_grid_coordinates(self, size_log2: u8) -> Self {
        Self::new_saturating((self.start as u64) << size_log2, (self.end as u64) << size_log2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_coordinates_into_subbands_by_parity() {
        let span = Span { start: 3, end: 8 };
        assert_eq!(span.to_subband(false), Span { start: 2, end: 4 });
        assert_eq!(span.to_subband(true), Span { start: 1, end: 4 });
    }

    #[test]
    fn empty_span_intersects_no_grid_unit() {
        assert_eq!(Span { start: 5, end: 5 }.to_grid_indices(2).len(), 0);
        assert_eq!(Span { start: 3, end: 5 }.to_grid_indices(2), Span { start: 0, end: 2 });
    }

    #[test]
    fn saturates_at_the_end_of_the_reference_grid() {
        assert_eq!(Span::ALL.to_grid_indices(6).to_grid_coordinates(6), Span::ALL);
    }
}
