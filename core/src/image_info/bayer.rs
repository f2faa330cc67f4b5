//! The four Bayer colour filter patterns.

use super::Component;
use core::str::FromStr;

/// A Bayer pattern: the colours of the image's top left 2x2 cell, in raster order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Bayer {
    /// Red at the top left.
    Rggb,
    /// Red at the top right.
    Grbg,
    /// Red at the bottom left.
    Gbrg,
    /// Red at the bottom right.
    Bggr,
}

impl Bayer {
    /// All patterns, ordered by the raster index of red in the cell.
    pub const ALL: [Self; 4] = [Self::Rggb, Self::Grbg, Self::Gbrg, Self::Bggr];

    /// The upper-case name, such as `RGGB`.
    pub const fn name(self) -> &'static str {
        ["RGGB", "GRBG", "GBRG", "BGGR"][self as usize]
    }

    /// The raster indexes in the 2x2 cell of red, the upper green, blue and the lower green.
    pub const fn cell_indexes(self) -> [usize; 4] {
        let red = self as usize;
        let upper_green = matches!(self, Self::Rggb | Self::Bggr) as usize;
        [red, upper_green, 3 - red, 3 - upper_green]
    }

    /// The four components that code a Bayer image whose samples have the format `sample`: red, the mean of the
    /// greens, blue, and the difference of the greens.
    pub const fn components(sample: Component) -> [Component; 4] {
        [sample, sample, sample, Component::signed(sample.depth + 1)]
    }
}

/// Parses the result of [`Bayer::name`], ignoring case.
impl FromStr for Bayer {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|pattern| pattern.name().eq_ignore_ascii_case(name))
            .ok_or("expected RGGB, GRBG, GBRG or BGGR")
    }
}
