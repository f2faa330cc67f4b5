//! The metadata that an output cannot store. Descriptive metadata is dropped with a note. Essential metadata, which
//! defines what the samples mean, causes an error unless `--drop-metadata` is given.

use super::source_record::*;
use super::{OutputFormat, exif, jpeg, tiff};
use crate::terminal::print_note;
use anyhow::{Result, bail};
use jphast::{Colour, Format, Metadata};
use std::path::Path;

/// The `output_name` of a codestream without boxes.
pub const BARE_CODESTREAM: &str = "a bare codestream";

/// Prints a note that `output_name` cannot store the `dropped` parts of the image at `path`, if there are any.
pub fn note_dropped(path: &Path, output_name: &str, dropped: &[String]) {
    if !dropped.is_empty() {
        print_note(path, &format!("dropped, because {output_name} cannot store it: {}", dropped.join(", ")));
    }
}

/// Fails if `loss` names something that the JPEG 2000 output `output_name` cannot store.
pub fn reject_loss(output_name: &str, loss: Option<&str>) -> Result<()> {
    match loss {
        Some(loss) => bail!("{output_name} cannot store its {loss}; write a JPH file, or use --drop-metadata"),
        None => Ok(()),
    }
}

/// Fails if transcoding the JPEG 2000 file `original` to a bare codestream would drop any of its metadata or boxes.
pub fn check_codestream_preserves_boxes(original: &[u8]) -> Result<()> {
    let mut dropped = list_dropped_by_codestream(&jphast::info(original)?.format, &jphast::metadata(original)?);
    dropped.extend(jphast::other_boxes(original)?.iter().map(|box_type| format!("box '{}'", box_type.escape_ascii())));
    reject_loss(BARE_CODESTREAM, (!dropped.is_empty()).then_some(&dropped.join(", ")))
}

/// Removes an ICC profile for another colour space. Some programs leave an RGB profile in an image that they make grey.
pub fn drop_mismatched_profile(path: &Path, format: &Format, metadata: &mut Metadata) {
    if !metadata.profile_matches(format) {
        print_note(path, "the ICC profile is dropped, because it does not match the image's colour space");
        metadata.icc_profile.clear();
    }
}

/// Names the parts of `metadata` that `output_format` cannot store.
pub(super) fn list_dropped_metadata(output_format: OutputFormat, metadata: &Metadata) -> Vec<String> {
    let (exif, record) = SourceRecord::split(&metadata.exif);
    let is_tiff = output_format == OutputFormat::Tiff;
    let is_png = output_format == OutputFormat::Png;
    let mut names: Vec<&str> = match output_format {
        OutputFormat::Tiff => exif::name_unparsed_part(exif).into_iter().collect(),
        OutputFormat::Png => Vec::new(),
        OutputFormat::Jpeg => jpeg::list_oversized_metadata(metadata)
            .chain((!metadata.geotiff.is_empty()).then_some("georeferencing"))
            .collect(),
        _ => metadata.names().filter(|name| *name != "EXIF" || !exif.is_empty()).collect(),
    };
    let is_y4m = output_format == OutputFormat::Y4m;
    let restores_indices = if record.contains(TIFF_PIXEL_FORMAT) { is_tiff } else { is_png };
    let optional_names = [
        (record.contains(PALETTE_INDICES) && !restores_indices).then_some("palette indices"),
        (exif::has_nodata(metadata) && !is_tiff && !is_png).then_some("nodata value"),
        (record.contains(PNM_MAX_VALUE) && !output_format.is_pnm()).then_some("PNM maximum value"),
        (record.contains(PNM_COMMENTS) && !output_format.is_pnm()).then_some("PNM comments"),
        (record.contains(PFM_SCALE) && output_format != OutputFormat::Pfm).then_some("PFM scale"),
        (is_tiff && tiff::has_stale_ome_xml(&exif::parse_directory(metadata), &record))
            .then_some("OME-XML of all pages"),
        (record.contains(JPEG_SEGMENT) && output_format != OutputFormat::Jpeg).then_some("JPEG segments"),
        record.contains(JPEG_TRAILER).then_some("bytes after the JPEG image"),
        record.contains(DPX_HEADER).then_some("DPX header"),
        (record.contains(Y4M_PARAMETERS) && !is_y4m).then_some("Y4M header"),
        (record.contains(FRAME_RATE) && !is_y4m).then_some("frame rate"),
    ];
    names.extend(optional_names.into_iter().flatten());
    let tiff_contents = record.list_tiff_contents().filter(|_| !is_tiff);
    let png_contents = record.list_png_contents().filter(|_| !is_png);
    names.into_iter().map(String::from).chain(tiff_contents).chain(png_contents).collect()
}

/// Names everything of an image that a bare codestream cannot store.
pub fn list_dropped_by_codestream(format: &Format, metadata: &Metadata) -> Vec<String> {
    let is_colour_implied = Colour::default_for(format.components.len()) == (format.colour, format.alpha)
        || format.colour.bayer_pattern().is_some()
        || (format.colour == Colour::Sycc && format.has_subsampled_chroma());
    let mut names = list_dropped_metadata(OutputFormat::Raw, metadata);
    names.extend((!is_colour_implied).then(|| "colour space and channel definitions".into()));
    names
}

/// Names essential metadata that a reader of a bare codestream would miss or misinterpret, if the image has any.
pub fn find_essential_metadata(format: &Format, metadata: &Metadata) -> Option<&'static str> {
    let (_, implies_alpha) = Colour::default_for(format.components.len());
    let names = [
        (!metadata.geotiff.is_empty()).then_some("georeferencing"),
        exif::has_nodata(metadata).then_some("nodata value"),
        (format.colour == Colour::Cmyk).then_some("colour space CMYK"),
        (format.colour == Colour::Lab).then_some("colour space CIELab"),
        (format.colour == Colour::Sycc && tiff::has_source_layout(format, metadata)).then_some("colour space YCbCr"),
        metadata.is_premultiplied.then_some("premultiplied alpha"),
        (format.alpha && !implies_alpha).then_some("alpha channel"),
        (implies_alpha && !format.alpha).then_some("last band, which is not alpha"),
    ];
    names.into_iter().flatten().next()
}
