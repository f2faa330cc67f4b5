//! Adjusting georeferencing for `--region` and `--reduce`.

use super::{find_pixel_is_point, merge_box, store_if_georeferenced};
use crate::formats::exif;
use crate::formats::ifd::{Directory, Field, tag};
use anyhow::Result;
use jphast::{Format, Metadata};

/// The position of a decoded region or reduction within the full image.
#[derive(Clone, Copy)]
pub struct Window {
    /// The width of a decoded pixel, in pixels of the full image.
    scale: f64,
    /// The top left corner, in pixels of the full image.
    offset: [f64; 2],
    is_full_image: bool,
}

impl Window {
    /// `decoded` is the format of a region of `full` after `reduce` levels were discarded.
    pub fn new(full: &Format, decoded: &Format, reduce: u8) -> Self {
        let scale = 2f64.powi(reduce.into());
        let offset = [0, 1].map(|axis| f64::from(decoded.origin[axis]) * scale - f64::from(full.origin[axis]));
        Self { scale, offset, is_full_image: reduce == 0 && decoded.area() == full.area() }
    }

    /// The window whose raster coordinates are those of the full image, shifted from pixel centres to pixel corners.
    pub(super) const CENTRE_TO_CORNER: Self = Self { scale: 1.0, offset: [-0.5; 2], is_full_image: true };

    /// Updates the georeferencing, the size and the resolution in `metadata` so that they describe this window.
    pub fn adjust_metadata(self, metadata: &mut Metadata) -> Result<()> {
        if self.is_full_image {
            return Ok(());
        }
        exif::rescale_metadata(metadata, self.scale);
        let mut tags = exif::parse_directory(metadata);
        merge_box(&metadata.geotiff, &mut tags)?;
        let raster_window = if find_pixel_is_point(&tags).is_some() { self.to_pixel_centres() } else { self };
        raster_window.adjust_raster_coordinates(&mut tags);
        update_doubles(&mut tags, tag::RPC_COEFFICIENTS, |values| self.to_pixel_centres().adjust_rpc(values));
        store_if_georeferenced(tags, metadata);
        Ok(())
    }

    /// Returns the same window for coordinates that start at the centre of the first pixel, not at its corner.
    fn to_pixel_centres(self) -> Self {
        Self { offset: self.offset.map(|offset| offset + (self.scale - 1.0) / 2.0), ..self }
    }

    pub(super) fn adjust_raster_coordinates(self, tags: &mut Directory) {
        self.adjust_tiepoints(tags);
        update_doubles(tags, tag::MODEL_TRANSFORMATION, |matrix| self.adjust_matrix(matrix));
    }

    /// A tiepoint is (I, J, K, X, Y, Z). With a pixel scale, Y decreases as J increases (GeoTIFF 1.1 section 7.3).
    fn adjust_tiepoints(self, tags: &mut Directory) {
        let pixel_scale = tags.get_doubles(tag::MODEL_PIXEL_SCALE);
        update_doubles(tags, tag::MODEL_TIEPOINT, |values| {
            for [i, j, _, x, y, _] in values.as_chunks_mut().0 {
                *i -= self.offset[0];
                *j -= self.offset[1];
                if let [pixel_width, pixel_height, ..] = pixel_scale[..] {
                    // Some readers assume that the tiepoint is at the origin.
                    *x -= std::mem::take(i) * pixel_width;
                    *y += std::mem::take(j) * pixel_height;
                }
                *i /= self.scale;
                *j /= self.scale;
            }
        });
        update_doubles(tags, tag::MODEL_PIXEL_SCALE, |sizes| {
            sizes.iter_mut().take(2).for_each(|size| *size *= self.scale)
        });
    }

    /// `matrix` is 4x4, row by row, and multiplies (I, J, K, 1).
    fn adjust_matrix(self, matrix: &mut [f64]) {
        for [per_column, per_row, _, translation] in matrix.as_chunks_mut().0 {
            *translation += *per_column * self.offset[0] + *per_row * self.offset[1];
            *per_column *= self.scale;
            *per_row *= self.scale;
        }
    }

    /// `values` are the rational polynomial coefficients, whose image coordinates refer to pixel centres.
    fn adjust_rpc(self, values: &mut [f64]) {
        if let [_, _, line_offset, sample_offset, _, _, _, line_scale, sample_scale, ..] = values {
            *sample_offset = (*sample_offset - self.offset[0]) / self.scale;
            *line_offset = (*line_offset - self.offset[1]) / self.scale;
            *sample_scale /= self.scale;
            *line_scale /= self.scale;
        }
    }
}

fn update_doubles(tags: &mut Directory, tag: u16, update: impl FnOnce(&mut [f64])) {
    if let Some(field) = tags.fields.get_mut(&tag) {
        let mut values = field.to_doubles();
        update(&mut values);
        *field = Field::from_doubles(&values);
    }
}
