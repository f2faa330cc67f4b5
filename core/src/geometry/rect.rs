//! Half-open rectangles. Each operation applies the [`Span`] operation of the same name to both axes.

use super::Span;

/// The positions whose coordinates are in `x` and in `y`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Rect {
    /// The columns.
    pub x: Span,
    /// The rows.
    pub y: Span,
}

impl Rect {
    /// Returns the rectangle that contains only the position `[x, y]`.
    #[inline]
    pub const fn single([x, y]: [u32; 2]) -> Self {
        Self { x: Span::single(x), y: Span::single(y) }
    }

    /// The number of positions.
    #[inline]
    pub const fn area(self) -> u64 {
        self.x.len() as u64 * self.y.len() as u64
    }

    /// Whether the rectangle contains no position.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.x.is_empty() || self.y.is_empty()
    }

    /// Whether the rectangle contains the position `[x, y]`.
    #[inline]
    pub const fn contains(self, [x, y]: [u32; 2]) -> bool {
        self.x.contains(x as i64) && self.y.contains(y as i64)
    }

    /// Returns the positions that are in both rectangles.
    #[inline]
    pub fn intersect(self, other: Self) -> Self {
        Self { x: self.x.intersect(other.x), y: self.y.intersect(other.y) }
    }

    /// Adds `margin` positions on each of the four sides.
    #[inline]
    pub const fn expand(self, margin: u32) -> Self {
        Self { x: self.x.expand(margin), y: self.y.expand(margin) }
    }

    /// Maps the rectangle to the resolution that is `levels` decompositions lower.
    #[inline]
    pub const fn reduce_levels(self, levels: u8) -> Self {
        Self { x: self.x.reduce_levels(levels), y: self.y.reduce_levels(levels) }
    }

    /// Returns the columns and rows of the grid units that the rectangle intersects. See [`Span::to_grid_indices`].
    #[inline]
    pub const fn to_grid_indices(self, size_log2: [u8; 2]) -> Self {
        Self { x: self.x.to_grid_indices(size_log2[0]), y: self.y.to_grid_indices(size_log2[1]) }
    }

    /// Returns the positions in the grid units that the rectangle indexes. See [`Span::to_grid_coordinates`].
    #[inline]
    pub const fn to_grid_coordinates(self, size_log2: [u8; 2]) -> Self {
        Self { x: self.x.to_grid_coordinates(size_log2[0]), y: self.y.to_grid_coordinates(size_log2[1]) }
    }

    /// The index in raster order of `[x, y]`, which must be in the rectangle.
    #[inline]
    pub const fn raster_index(self, [x, y]: [u32; 2]) -> usize {
        (y - self.y.start) as usize * self.x.len() as usize + (x - self.x.start) as usize
    }

    /// Iterates over the positions in raster order.
    #[inline]
    pub fn positions(self) -> impl Iterator<Item = [u32; 2]> + Clone {
        // A rectangle without columns may still have billions of rows.
        let rows = if self.x.is_empty() { Span::default() } else { self.y };
        rows.range().flat_map(move |y| self.x.range().map(move |x| [x, y]))
    }
}
