//! The rectangle type of the public interface.

use core::fmt;

/// A rectangular part of an image, in pixels of the decoded (possibly reduced) image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Region {
    /// The first column, counted from the left edge of the image.
    pub x: u32,
    /// The first row, counted from the top edge of the image.
    pub y: u32,
    /// The number of columns.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
}

impl fmt::Display for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{},{},{}x{}", self.x, self.y, self.width, self.height)
    }
}
