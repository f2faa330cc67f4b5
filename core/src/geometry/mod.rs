//! Coordinate ranges, rectangles and the tile grid on the reference grid (T.800 B.2 and B.3).
//!
//! This is pure integer arithmetic. All ranges are half-open, and all pairs are `[x, y]`.

mod grid;
mod rect;
mod region;
mod span;

pub use grid::{Grid, MAX_TILES};
pub use rect::Rect;
pub use region::Region;
pub use span::Span;
