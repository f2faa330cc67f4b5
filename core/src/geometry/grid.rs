//! The division of an image into tiles (T.800 B.3).

use super::{Rect, Span};

/// The maximum number of tiles in an image, as Isot ranges from 0 to 65534 (T.800 A.4.2).
pub const MAX_TILES: u64 = 65535;

/// The image area and the tile grid on the reference grid, as SIZ declares them (T.800 A.5.1). Arrays are `[x, y]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The image area, from (XOsiz, YOsiz) to (Xsiz, Ysiz).
    pub image: Rect,
    /// The top left corner of the first tile: XTOsiz and YTOsiz.
    pub tile_origin: [u32; 2],
    /// The size of a tile before it is clipped to the image area: XTsiz and YTsiz.
    pub tile_size: [u32; 2],
}

impl Grid {
    /// Whether the image is not empty and starts within the first tile. The other methods require this.
    pub fn is_valid(&self) -> bool {
        let image_origin = [self.image.x.start, self.image.y.start];
        let starts_in_first_tile = |axis: usize| {
            let offset = image_origin[axis].checked_sub(self.tile_origin[axis]);
            offset.is_some_and(|offset| offset < self.tile_size[axis])
        };
        !self.image.is_empty() && starts_in_first_tile(0) && starts_in_first_tile(1)
    }

    /// The number of tile columns and of tile rows.
    #[inline]
    pub const fn tile_counts(&self) -> [u32; 2] {
        let width = self.image.x.end - self.tile_origin[0];
        let height = self.image.y.end - self.tile_origin[1];
        [width.div_ceil(self.tile_size[0]), height.div_ceil(self.tile_size[1])]
    }

    /// The total number of tiles.
    pub const fn tile_count(&self) -> u64 {
        let [column_count, row_count] = self.tile_counts();
        column_count as u64 * row_count as u64
    }

    /// Returns the columns and rows of the tiles that intersect `area`, a non-empty part of the image after
    /// `reduction` resolution levels have been discarded.
    pub fn find_tiles_in(&self, area: Rect, reduction: u8) -> Rect {
        let find_tile_span = |axis: usize, span: Span| {
            let find_tile = |coordinate: u32| {
                let on_reference_grid = coordinate.unbounded_shl(reduction.into());
                (on_reference_grid - self.tile_origin[axis]) / self.tile_size[axis]
            };
            Span { start: find_tile(span.start), end: find_tile(span.end - 1) + 1 }
        };
        Rect { x: find_tile_span(0, area.x), y: find_tile_span(1, area.y) }
    }

    /// The raster index of the tile at `[column, row]`.
    pub const fn tile_index(&self, [column, row]: [u32; 2]) -> u32 {
        row * self.tile_counts()[0] + column
    }

    /// The `[column, row]` of tile `index`.
    #[inline]
    pub const fn tile_position(&self, index: u32) -> [u32; 2] {
        // The first tile, which is often the only one, needs no division.
        if index == 0 {
            return [0, 0];
        }
        let column_count = self.tile_counts()[0];
        [index % column_count, index / column_count]
    }

    /// The area of tile `index` on the reference grid, clipped to the image.
    pub fn tile_rect(&self, index: u32) -> Rect {
        let position = self.tile_position(index);
        let [x, y] = [0, 1].map(|axis| {
            let offset = position[axis].saturating_mul(self.tile_size[axis]);
            let start = self.tile_origin[axis].saturating_add(offset);
            Span { start, end: start.saturating_add(self.tile_size[axis]) }
        });
        Rect { x, y }.intersect(self.image)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRID: Grid = Grid { image: make_rect(5, 100, 3, 50), tile_origin: [2, 1], tile_size: [40, 30] };

    const fn make_rect(left: u32, right: u32, top: u32, bottom: u32) -> Rect {
        Rect { x: Span { start: left, end: right }, y: Span { start: top, end: bottom } }
    }

    #[test]
    fn clips_tiles_to_the_image() {
        assert_eq!(GRID.tile_counts(), [3, 2]);
        assert_eq!(GRID.tile_rect(0), make_rect(5, 42, 3, 31));
        assert_eq!(GRID.tile_rect(5), make_rect(82, 100, 31, 50));
    }

    #[test]
    fn finds_tiles_of_a_reduced_area() {
        assert_eq!(GRID.find_tiles_in(make_rect(20, 22, 16, 17), 1), make_rect(0, 2, 1, 2));
    }
}
