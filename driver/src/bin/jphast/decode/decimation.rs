//! `--reduce` by nearest neighbour, for an image with a nodata value. The wavelet filter would blend that value with
//! the valid samples next to it.

use crate::raster::{Arrangement, Raster, SampleSink};
use anyhow::Result;
use jphast::{Format, Region, SampleType};

/// Selects the top left pixel of each square of `step` by `step` pixels.
#[derive(Clone, Copy)]
pub struct Decimation {
    /// The region to decode at full resolution. Its first and last pixels are selected.
    pub region: Region,
    step: usize,
}

impl Decimation {
    /// `reduced` is the format of a region of `full` after `reduce` levels were discarded. Returns `None` if it has
    /// subsampled components, or other components than `full`.
    pub fn new(full: &Format, reduced: &Format, reduce: u8) -> Option<Self> {
        let is_subsampled = full.components.iter().any(|component| component.subsampling != [1, 1]);
        if is_subsampled || full.components.len() != reduced.components.len() {
            return None;
        }
        // T.800 B.5: sample n of a lower resolution lies at n << reduce on the reference grid.
        let to_reference_grid = |coordinate: u32| (u64::from(coordinate) << reduce) as u32;
        let [x, y] = [0, 1].map(|axis| to_reference_grid(reduced.origin[axis]) - full.origin[axis]);
        let [width, height] = [reduced.width, reduced.height].map(|size| to_reference_grid(size - 1) + 1);
        Some(Self { region: Region { x, y, width, height }, step: 1usize.checked_shl(reduce.into())? })
    }

    /// Returns a sink for consecutive strips of the region, which passes the selected pixels to `sink`.
    pub fn wrap_sink<'a>(self, format: &Format, sink: &'a mut SampleSink) -> impl FnMut(&[u8]) -> Result<()> + use<'a> {
        let sink: &'a mut SampleSink<'a> = sink;
        let pixel_len = count_pixel_bytes(format);
        let mut first_row = 0;
        move |strip| {
            let pixels = self.select_pixels(strip, pixel_len, first_row);
            first_row += strip.len() / pixel_len / self.region.width as usize;
            if pixels.is_empty() { Ok(()) } else { sink(&pixels) }
        }
    }

    /// Returns the image of `format` that has the selected pixels of `region_image`.
    pub fn decimate_raster(self, region_image: &Raster, format: &Format) -> Result<Raster> {
        let mut raster = Raster::allocate(format.clone(), Arrangement::Interleaved)?;
        raster.bytes_mut().copy_from_slice(&self.select_pixels(region_image.bytes(), count_pixel_bytes(format), 0));
        Ok(raster)
    }

    /// `strip` starts at row `first_row` of the region, and has `pixel_len` bytes for each pixel.
    fn select_pixels(self, strip: &[u8], pixel_len: usize, first_row: usize) -> Vec<u8> {
        let mut selected = Vec::new();
        for (row_index, row) in (first_row..).zip(strip.chunks(self.region.width as usize * pixel_len)) {
            if row_index % self.step == 0 {
                row.chunks(pixel_len).step_by(self.step).for_each(|pixel| selected.extend_from_slice(pixel));
            }
        }
        selected
    }
}

fn count_pixel_bytes(format: &Format) -> usize {
    SampleType::from_components(&format.components).bytes() * format.components.len()
}
