//! The stacks of ImageJ, OME and tifffile, which ImageDescription declares.

use super::layout::list_declared_ranges;
use crate::formats::ifd::{Directory, Field, IfdReader, field_type, tag};
use crate::formats::source_record::{SourceRecord, TIFF_PAGE_NUMBER};
use anyhow::{Context, Result, ensure};
use nojson::RawJson;

/// The lines of ImageJ's description that give the dimensions of a stack.
const IMAGEJ_STACK_KEYS: [&str; 6] = ["images=", "channels=", "slices=", "frames=", "hyperstack=", "mode="];

/// A stack with one directory, whose uncompressed slices follow one another. ImageJ writes it above 4 GiB.
pub struct ContiguousStack {
    /// The offset of the first slice.
    start: u64,
    /// The distance between slices in bytes.
    pub slice_len: u64,
}

impl ContiguousStack {
    /// Returns the stack whose first slice `directory` describes.
    pub fn new(directory: &Directory) -> Result<Self> {
        let ranges = list_declared_ranges(directory)?;
        let is_contiguous = directory.get_integer::<u16>(tag::COMPRESSION)?.unwrap_or(1) == 1
            && ranges.iter().all(|range| !range.is_empty())
            && ranges.windows(2).all(|pair| pair[0].end == pair[1].start);
        let slice_len = ranges.iter().map(|range| range.end - range.start).fold(0, u64::saturating_add);
        ensure!(
            is_contiguous && slice_len > 0,
            "it is a stack with one directory, but its slices are compressed or not contiguous"
        );
        Ok(Self { start: ranges[0].start, slice_len })
    }

    /// Checks that the file has `slice_count` slices, and adds them to the referenced ranges of `reader`.
    pub fn reserve_slices(self, reader: &mut IfdReader, slice_count: usize) -> Result<()> {
        let Self { start, slice_len } = self;
        let later_starts = reader.referenced_ranges.iter().map(|range| range.start).filter(|&other| other > start);
        let available_len = later_starts.fold(reader.file_len(), u64::min).saturating_sub(start);
        let available_count = available_len / slice_len;
        ensure!(
            available_count >= slice_count as u64,
            "it is truncated: it declares a stack of {slice_count} slices, but has {available_count}"
        );
        reader.referenced_ranges.push(start..start + slice_len * slice_count as u64);
        Ok(())
    }
}

/// Returns the number of slices in the stack that `directory` starts, if its later slices may lack directories, and
/// otherwise 1. Rejects the kinds of stack that cannot be read.
pub fn count_declared_slices(directory: &Directory) -> Result<usize> {
    let image_depth = directory.get_integer::<u32>(tag::IMAGE_DEPTH)?.unwrap_or(1);
    ensure!(image_depth <= 1, "it is a stack with ImageDepth {image_depth}, which is not supported");
    ensure!(
        directory.get_doubles(tag::METAMORPH_UIC2).len() <= 1,
        "it is a stack in MetaMorph's STK format, which is not supported"
    );
    let description = directory.get_text(tag::IMAGE_DESCRIPTION);
    let slice_count = if omits_directories(directory) {
        count_tifffile_slices(directory, &description)
    } else if description.starts_with("ImageJ=") {
        let value = description.lines().find_map(|line| line.strip_prefix("images="));
        value.map_or(Some(1), |value| value.trim().parse().ok())
    } else {
        Some(1)
    };
    slice_count.context("it is a stack, but its ImageDescription gives no valid number of slices")
}

/// tifffile's JSON `description` has the shape of the complete array.
fn count_tifffile_slices(directory: &Directory, description: &str) -> Option<usize> {
    let json = RawJson::parse(description).ok()?;
    let mut sizes = json.value().to_member("shape").ok()?.optional()?.to_array().ok()?;
    let sample_count = sizes.try_fold(1usize, |product, size| product.checked_mul(size.as_raw_str().parse().ok()?))?;
    let divide = |count: usize, tag| count.checked_div(directory.get_integer(tag).ok()?.unwrap_or(1));
    [tag::IMAGE_WIDTH, tag::IMAGE_LENGTH, tag::SAMPLES_PER_PIXEL].into_iter().try_fold(sample_count, divide)
}

/// Whether the slices that `directory` declares follow its own, whatever other directories the file has.
pub fn omits_directories(directory: &Directory) -> bool {
    directory.get_text(tag::IMAGE_DESCRIPTION).contains(r#""truncated": true"#)
}

/// Whether `directory` has the OME-XML of a file with other pages, as `record` tells.
pub fn has_stale_ome_xml(directory: &Directory, record: &SourceRecord) -> bool {
    record.contains(TIFF_PAGE_NUMBER) && directory.get_text(tag::IMAGE_DESCRIPTION).trim_end().ends_with("OME>")
}

/// Removes the description of a stack from `directory`, because readers would look for the other slices.
pub fn remove_stack_description(directory: &mut Directory, record: &SourceRecord) {
    let description = directory.get_text(tag::IMAGE_DESCRIPTION);
    if has_stale_ome_xml(directory, record) {
        directory.fields.remove(&tag::IMAGE_DESCRIPTION);
    } else if record.contains(TIFF_PAGE_NUMBER) && description.starts_with("ImageJ=") {
        let lines = description.split_inclusive('\n');
        let text: String = lines.filter(|line| !IMAGEJ_STACK_KEYS.iter().any(|key| line.starts_with(key))).collect();
        directory.insert(tag::IMAGE_DESCRIPTION, Field::new(field_type::ASCII, text.bytes().chain([0])));
    }
}
