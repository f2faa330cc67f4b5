//! Georeferencing: GeoTIFF tags, and the GeoJP2 box, which stores them in a TIFF of one pixel.

mod gml;
mod window;

pub use gml::import_gml;
pub use window::Window;

use super::ifd::{Directory, Field, tag};
use super::{exif, tiff};
use anyhow::{Context, Result};
use jphast::Metadata;

/// The GeoKeyDirectory entry GTRasterTypeGeoKey for raster coordinates that start at the centre of the first pixel.
const PIXEL_IS_POINT: [u16; 4] = [1025, 0, 1, 2];
/// The same key for raster coordinates that start at the corner of the first pixel.
const PIXEL_IS_AREA: [u16; 4] = [1025, 0, 1, 1];

/// Returns the contents of a GeoJP2 box with `tags`; empty if there are none.
pub(super) fn make_box(mut tags: Directory) -> Vec<u8> {
    if tags.is_empty() {
        return Vec::new();
    }
    for (tag, value) in [(tag::BITS_PER_SAMPLE, 8), (tag::PHOTOMETRIC, 1), (tag::SAMPLES_PER_PIXEL, 1)] {
        tags.insert(tag, Field::from_shorts(&[value]));
    }
    let mut bytes = tiff::serialise_header(&mut tags, [1, 1], 1);
    bytes.push(0);
    bytes
}

/// Moves the GeoTIFF tags of `directory` to a GeoJP2 box, and returns its contents.
///
/// In a box, GDAL applies PixelIsPoint to a pixel scale, but not to a matrix or to control points. Such a box gets the
/// equivalent tags for PixelIsArea, and the original ones stay in `directory`.
pub(super) fn extract_box(directory: &mut Directory) -> Vec<u8> {
    let mut tags = directory.split_off(&tag::GEOTIFF);
    if let Some(index) = find_pixel_is_point(&tags).filter(|_| !tags.contains(tag::MODEL_PIXEL_SCALE)) {
        directory.fields.extend(tags.fields.clone());
        Window::CENTRE_TO_CORNER.adjust_raster_coordinates(&mut tags);
        let mut keys = tags.get_integers(tag::GEO_KEY_DIRECTORY).unwrap_or_default();
        keys.as_chunks_mut().0[index] = PIXEL_IS_AREA;
        tags.insert(tag::GEO_KEY_DIRECTORY, Field::from_shorts(&keys));
    }
    make_box(tags)
}

/// Returns the index of [`PIXEL_IS_POINT`] in the GeoKeyDirectory of `tags`, if it has one.
fn find_pixel_is_point(tags: &Directory) -> Option<usize> {
    tags.get_integers(tag::GEO_KEY_DIRECTORY).ok()?.chunks(4).position(|key: &[u16]| key == PIXEL_IS_POINT)
}

/// The inverse of [`extract_box`]. If the box `contents` is empty, the GeoTIFF tags of `directory` apply.
pub(super) fn merge_box(contents: &[u8], directory: &mut Directory) -> Result<()> {
    if !contents.is_empty() && extract_box(&mut directory.clone()) != contents {
        let mut tags = Directory::parse(contents).context("invalid GeoJP2 box")?;
        directory.split_off(&tag::GEOTIFF);
        directory.fields.extend(tags.split_off(&tag::GEOTIFF).fields);
        directory.fields.extend(tags.split_off(&[tag::GDAL_NODATA]).fields);
    }
    Ok(())
}

/// If `directory` has GeoTIFF tags, stores it in the GeoJP2 box and the EXIF data of `metadata`.
pub(super) fn store_if_georeferenced(mut directory: Directory, metadata: &mut Metadata) {
    let contents = extract_box(&mut directory);
    if !contents.is_empty() {
        metadata.geotiff = contents;
        exif::replace_directory(metadata, directory);
    }
}
