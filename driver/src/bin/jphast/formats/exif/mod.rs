//! Converts a TIFF's descriptive tags to JPH metadata and back. Tags without a dedicated box are stored as EXIF.

mod resolution;

pub use resolution::{METRES_PER_INCH, is_same_resolution};

use super::geotiff;
use super::ifd::{Directory, Field, IfdReader, TiffVariant, field_type, tag};
use super::source_record::SourceRecord;
use anyhow::Result;
use jphast::Metadata;

/// EXIF's PixelXDimension and PixelYDimension.
const PIXEL_DIMENSIONS: [u16; 2] = [40962, 40963];

/// Returns the metadata that stores the descriptive tags of `directory`.
pub(super) fn split_tags(mut directory: Directory) -> Metadata {
    let mut metadata = Metadata {
        icc_profile: directory.get_bytes(tag::ICC_PROFILE).into(),
        xmp: directory.get_bytes(tag::XMP).into(),
        geotiff: geotiff::extract_box(&mut directory),
        resolution: resolution::parse_resolution(&directory),
        ..Metadata::default()
    };
    if resolution::are_tags_redundant(&directory) {
        directory.split_off(&tag::RESOLUTION);
    }
    directory.fields.retain(|tag, _| !tag::is_structural(*tag));
    metadata.exif = serialise_exif(directory);
    metadata
}

/// The inverse of [`split_tags`].
pub(super) fn merge_tags(metadata: &Metadata) -> Result<Directory> {
    let mut directory = parse_directory(metadata);
    directory.fields.retain(|tag, _| !tag::is_structural(*tag));
    geotiff::merge_box(&metadata.geotiff, &mut directory)?;
    let boxes =
        [(tag::ICC_PROFILE, field_type::UNDEFINED, &metadata.icc_profile), (tag::XMP, field_type::BYTE, &metadata.xmp)];
    for (tag, field_type, bytes) in boxes.into_iter().filter(|(_, _, bytes)| !bytes.is_empty()) {
        directory.insert(tag, Field::new(field_type, bytes.iter().copied()));
    }
    resolution::merge_resolution(&mut directory, metadata.resolution);
    Ok(directory)
}

/// Returns the first directory of the EXIF data; empty if there is none, or it is invalid.
pub(super) fn parse_directory(metadata: &Metadata) -> Directory {
    let (exif, _) = SourceRecord::split(&metadata.exif);
    Directory::parse(exif).unwrap_or_default()
}

/// Replaces the EXIF data by `directory`.
pub(super) fn replace_directory(metadata: &mut Metadata, directory: Directory) {
    metadata.exif = SourceRecord::from_metadata(metadata).append_to(serialise_exif(directory));
}

fn serialise_exif(mut directory: Directory) -> Vec<u8> {
    // Big-endian order is preserved only where vendor data may depend on it.
    directory.is_big_endian &= directory.has_opaque_data();
    if directory.is_empty() { Vec::new() } else { directory.serialise(TiffVariant::Standard) }
}

/// Names the part of `exif` that [`parse_directory`] omits, if any.
pub(super) fn name_unparsed_part(exif: &[u8]) -> Option<&'static str> {
    match IfdReader::open(&exif).and_then(|(mut reader, offset)| reader.read_directory(offset)) {
        Ok((_, 0)) => None,
        Ok(_) => Some("EXIF thumbnail"),
        Err(_) => (!exif.is_empty()).then_some("invalid EXIF"),
    }
}

/// Whether GDAL's nodata tag marks one sample value as missing data.
pub fn has_nodata(metadata: &Metadata) -> bool {
    parse_directory(metadata).contains(tag::GDAL_NODATA)
}

/// Returns the value of GDAL's nodata tag.
pub fn find_nodata(metadata: &Metadata) -> Option<f32> {
    parse_directory(metadata).get_text(tag::GDAL_NODATA).trim().parse().ok()
}

/// Returns the pixels per metre that the EXIF data gives.
pub(super) fn find_resolution(metadata: &Metadata) -> Option<[f64; 2]> {
    resolution::parse_resolution(&parse_directory(metadata))
}

/// Updates the size and the resolution in `metadata` for a region or a reduction whose pixels are `scale` times as
/// wide.
pub(super) fn rescale_metadata(metadata: &mut Metadata, scale: f64) {
    metadata.resolution = metadata.resolution.map(|resolution| resolution.map(|pixels| pixels / scale));
    let mut directory = parse_directory(metadata);
    let is_rescaled = resolution::scale_resolution(&mut directory, scale);
    let dimensions = directory.children.get_mut(&tag::EXIF_IFD).map(|exif| exif.split_off(&PIXEL_DIMENSIONS));
    if is_rescaled || dimensions.is_some_and(|dimensions| !dimensions.is_empty()) {
        replace_directory(metadata, directory);
    }
}
