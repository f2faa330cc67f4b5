//! Accounting for the bytes of a TIFF file that belong to none of its images.

use crate::formats::ifd::{Directory, field_type, tag};
use anyhow::{Result, bail, ensure};
use jphast::Source;
use std::ops::Range;

/// A gap of up to this many bytes aligns or frames the structures around it.
const MAX_PADDING: u64 = 16;

/// Returns the bytes of a file of `file_len` bytes that are in none of `referenced_ranges`, in order.
pub fn find_gaps(mut referenced_ranges: Vec<Range<u64>>, file_len: u64) -> Vec<Range<u64>> {
    referenced_ranges.retain(|range| !range.is_empty() && range.start < file_len);
    referenced_ranges.sort_unstable_by_key(|range| range.start);
    referenced_ranges.push(file_len..file_len);
    let mut gaps = Vec::new();
    let mut end = 0;
    for range in referenced_ranges {
        gaps.extend((range.start > end).then_some(end..range.start));
        end = end.max(range.end);
    }
    gaps
}

/// Returns those of `gaps` that may contain data. Microscopes store acquisition settings where no tag points.
pub fn select_data_gaps(source: &dyn Source, gaps: Vec<Range<u64>>) -> Result<Vec<Range<u64>>> {
    let mut data_gaps = Vec::new();
    for gap in gaps {
        if gap.end == source.size() || (gap.end - gap.start > MAX_PADDING && has_data(source, &gap)?) {
            data_gaps.push(gap);
        }
    }
    Ok(data_gaps)
}

fn has_data(source: &dyn Source, gap: &Range<u64>) -> Result<bool> {
    /// Starts the text that describes the order of a cloud-optimised GeoTIFF's structures.
    const LAYOUT_SIGNATURE: &[u8] = b"GDAL_STRUCTURAL_METADATA_SIZE";
    let mut buffer = [0; 4096];
    for start in gap.clone().step_by(buffer.len()) {
        let len = (gap.end - start).min(buffer.len() as u64) as usize;
        source.read_at(start, &mut buffer[..len])?;
        if buffer[..len].iter().any(|&byte| byte != 0) {
            return Ok(!buffer.starts_with(LAYOUT_SIGNATURE));
        }
    }
    Ok(false)
}

/// Returns each private tag of `image` whose value may be an offset, with that value. Rejects a tag that points to an
/// image.
pub fn list_private_offsets(image: &Directory) -> Result<Vec<(u16, u64)>> {
    for (tag, child) in &image.children {
        let is_image = child.contains(tag::STRIP_OFFSETS) || child.contains(tag::TILE_OFFSETS);
        ensure!(!is_image, "tag {tag} points to a further image, which cannot be preserved");
    }
    let private_fields = image.fields.range(tag::FIRST_PRIVATE..);
    let long_fields =
        private_fields.filter(|(_, field)| matches!(field.field_type, field_type::LONG | field_type::LONG8));
    Ok(long_fields.filter_map(|(&tag, field)| Some((tag, *field.to_integers()?.first()?))).collect())
}

/// Rejects one of `private_offsets` that is the offset of one of `gaps`: copying the tag would not copy the data there.
pub fn check_private_pointers(private_offsets: &[(u16, u64)], gaps: &[Range<u64>]) -> Result<()> {
    let is_pointer = |offset: u64| {
        let gap = gaps.get(gaps.partition_point(|gap| gap.end <= offset));
        offset > MAX_PADDING
            && gap.is_some_and(|gap| (gap.start..gap.start + MAX_PADDING).contains(&offset) && gap.end - offset >= 8)
    };
    match private_offsets.iter().find(|(_, offset)| is_pointer(*offset)) {
        Some((tag, offset)) => bail!("private tag {tag} points to data at offset {offset}, which cannot be preserved"),
        None => Ok(()),
    }
}
