//! The order of the samples in a sensor's lines.

use crate::{Bayer, Colour};

/// The meaning and the order of the samples in a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Pixels {
    /// One grey sample for each pixel.
    Grey,
    /// One sample for each pixel of a Bayer colour filter array. The width and the height must be even.
    Bayer(Bayer),
    /// Red, green and blue for each pixel.
    Rgb,
    /// 4:2:2, as Y, Cb, Y and Cr for each pair of pixels.
    Yuyv,
    /// 4:2:2, as Cb, Y, Cr and Y for each pair of pixels.
    Uyvy,
    /// 4:2:0, as two lines of Y and then one line with Cb and Cr for each pair of pixels. For an NV12 buffer, pass
    /// two lines of its first plane and one line of its second plane in turn.
    Yuv420,
}

impl Pixels {
    /// Returns the number of samples in a line divided by its width.
    pub const fn samples_per_pixel(self) -> usize {
        match self {
            Self::Grey | Self::Bayer(_) | Self::Yuv420 => 1,
            Self::Yuyv | Self::Uyvy => 2,
            Self::Rgb => 3,
        }
    }

    pub(super) const fn colour(self) -> Colour {
        match self {
            Self::Grey => Colour::Grey,
            Self::Bayer(pattern) => Colour::Bayer(pattern),
            Self::Rgb => Colour::Srgb,
            Self::Yuyv | Self::Uyvy | Self::Yuv420 => Colour::Sycc,
        }
    }

    pub(super) const fn is_bayer(self) -> bool {
        matches!(self, Self::Bayer(_))
    }

    pub(super) const fn has_colour_transform(self) -> bool {
        matches!(self, Self::Bayer(_) | Self::Rgb)
    }

    /// Returns the number of components in the codestream.
    pub(crate) const fn component_count(self) -> usize {
        if self.is_bayer() { 4 } else { self.colour().components() }
    }

    /// Returns the number of pixels, horizontally and vertically, for each sample of `component` in the codestream.
    pub(super) const fn subsampling(self, component: usize) -> [u32; 2] {
        match (self, component) {
            (Self::Bayer(_), _) | (Self::Yuv420, 1..) => [2, 2],
            (Self::Yuyv | Self::Uyvy, 1..) => [2, 1],
            _ => [1, 1],
        }
    }

    /// Returns the largest [`Self::subsampling`] of any component.
    pub(super) const fn max_subsampling(self) -> [u32; 2] {
        self.subsampling(self.component_count() - 1)
    }

    /// Returns the repeating pattern of component indices of the samples in line `line_index` of the input.
    pub(super) fn component_pattern(self, line_index: u32) -> &'static [u8] {
        // For each Bayer pattern, the components of a 2x2 cell in raster order. They are R, G1, B and G2.
        const CELL_COMPONENTS: [[u8; 4]; 4] = [[0, 1, 3, 2], [1, 0, 2, 3], [1, 2, 0, 3], [2, 1, 3, 0]];
        match self {
            Self::Yuv420 if line_index % 3 == 2 => &[1, 2],
            Self::Grey | Self::Yuv420 => &[0],
            Self::Bayer(pattern) => &CELL_COMPONENTS[pattern as usize][line_index as usize % 2 * 2..][..2],
            Self::Rgb => &[0, 1, 2],
            Self::Yuyv => &[0, 1, 0, 2],
            Self::Uyvy => &[1, 0, 2, 0],
        }
    }

    /// Returns the row of `component` that line `line_index` of the input belongs to, in the caller's image.
    pub(super) const fn image_row(self, line_index: u32, component: u8) -> u32 {
        match (self, component) {
            (Self::Yuv420, 0) => line_index - line_index / 3,
            (Self::Yuv420, _) => line_index / 3,
            _ => line_index,
        }
    }
}
