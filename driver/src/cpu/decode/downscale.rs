//! A box filter, for the reduced sizes that the wavelet cannot give.

use crate::Error;
use crate::memory::allocate_zeroed;
use jphast_core::internal::geometry::Rect;

/// Averages squares of pixels. The squares at the right and the bottom may be incomplete.
pub(super) struct Downscaler {
    /// The input's rectangle, which starts at the corner of a square.
    area: Rect,
    /// The side of a square.
    scale_factor: u64,
    /// For each component, the sums of the current row of squares.
    sums: Vec<Vec<f64>>,
    means: Vec<Vec<f32>>,
}

impl Downscaler {
    /// Creates a filter that halves the width and the height of `area` `levels` times.
    pub fn new(area: Rect, levels: u8, component_count: usize) -> Result<Self, Error> {
        let scale_factor = 1 << levels;
        let output_width = u64::from(area.x.len()).div_ceil(scale_factor);
        let sums = (0..component_count).map(|_| allocate_zeroed(output_width)).collect::<Result<_, _>>()?;
        let means = (0..component_count).map(|_| allocate_zeroed(output_width)).collect::<Result<_, _>>()?;
        Ok(Self { area, scale_factor, sums, means })
    }

    /// Adds row `y` of each component, and returns the means if it completes a row of squares.
    pub fn add_row(&mut self, y: u32, rows: &[Vec<f32>]) -> Option<&[Vec<f32>]> {
        let square_width = self.scale_factor.min(self.area.x.len().into()) as usize;
        for (sums, row) in self.sums.iter_mut().zip(rows) {
            for (sum, values) in sums.iter_mut().zip(row.chunks(square_width)) {
                *sum += values.iter().copied().map(f64::from).sum::<f64>();
            }
        }
        let row_count = u64::from(y) % self.scale_factor + 1;
        if row_count < self.scale_factor && y + 1 < self.area.y.end {
            return None;
        }
        for (means, sums) in self.means.iter_mut().zip(&mut self.sums) {
            for ((mean, sum), values) in means.iter_mut().zip(sums).zip(rows[0].chunks(square_width)) {
                let pixel_count = row_count * values.len() as u64;
                *mean = (std::mem::take(sum) / pixel_count as f64) as f32;
            }
        }
        Some(&self.means)
    }
}
