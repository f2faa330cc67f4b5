//! The layout of an image's planes in a buffer, and its validation.

use super::Format;
use crate::Error;
use jphast_core::{Layout, SampleType};

/// The position of a plane's rows in a buffer. Both fields count samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plane {
    /// The start of the first row.
    pub offset: usize,
    /// The distance from the start of one row to the start of the next.
    pub stride: usize,
}

impl Plane {
    /// Returns the same memory with its first row at index `y`. The offset of row 0 may wrap around.
    pub(crate) fn with_first_row(self, y: u32) -> Self {
        Self { offset: self.offset.wrapping_sub(self.stride.wrapping_mul(y as usize)), ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct PlaneSize {
    /// The samples in a row, of all interleaved components.
    pub width: u64,
    pub height: u64,
}

/// Returns the size of each plane of an image of `format`.
pub(crate) fn plane_sizes(format: &Format, is_interleaved: bool) -> impl Iterator<Item = PlaneSize> {
    let channel_count = if is_interleaved { format.components.len().max(1) } else { 1 };
    format.components.iter().step_by(channel_count).map(move |component| {
        let [width, height] = format.size_of(*component).map(u64::from);
        PlaneSize { width: width * channel_count as u64, height }
    })
}

/// Returns whether all components have the same size, and so can be interleaved.
pub(crate) fn has_uniform_subsampling(format: &Format) -> bool {
    format.components.iter().all(|component| component.subsampling == format.components[0].subsampling)
}

/// Returns the planes of a buffer without padding.
pub(crate) fn packed_planes(format: &Format, is_interleaved: bool) -> impl Iterator<Item = Plane> {
    let mut next_offset = 0usize;
    plane_sizes(format, is_interleaved).map(move |size| {
        let offset = next_offset;
        next_offset = offset.saturating_add(size.width.saturating_mul(size.height) as usize);
        Plane { offset, stride: size.width as usize }
    })
}

/// Returns the number of samples in all components, saturated.
pub(crate) fn count_samples(format: &Format) -> u64 {
    plane_sizes(format, false).map(|size| size.width * size.height).fold(0, u64::saturating_add)
}

/// Returns the planes without padding, after checking that they exactly fill a buffer of `buffer_len` samples.
pub(super) fn lay_out_contiguous(
    format: &Format,
    buffer_len: usize,
    is_interleaved: bool,
) -> Result<Vec<Plane>, Error> {
    format.check()?;
    let sample_count = count_samples(format);
    if sample_count != buffer_len as u64 {
        return Err(Error::BufferLength { expected: sample_count, actual: buffer_len });
    }
    Ok(packed_planes(format, is_interleaved).collect())
}

pub(super) fn describe_layout(format: &Format, planes: &[Plane], sample: SampleType) -> Layout {
    Layout { sample, interleaved: planes.len() == 1, bayer_pattern: format.colour.bayer_pattern() }
}

/// Checks that `planes` hold an image of `format` within a buffer of `buffer_len` samples, and returns their layout.
pub(crate) fn check_planes(
    format: &Format,
    planes: &[Plane],
    sample: SampleType,
    buffer_len: usize,
) -> Result<Layout, Error> {
    format.check()?;
    let layout = describe_layout(format, planes, sample);
    layout.check(format.components.iter().copied())?;
    let sizes = plane_sizes(format, layout.interleaved);
    let mut extents: Vec<_> = planes.iter().zip(sizes).map(|(&plane, size)| PlaneExtent::new(plane, size)).collect();
    let has_valid_count = layout.interleaved || planes.len() == format.components.len();
    if !has_valid_count || !are_disjoint(&mut extents) {
        return Err(Error::Planes);
    }
    let required_len = extents.iter().map(|extent| extent.end).fold(0, u64::max);
    if required_len > buffer_len as u64 {
        return Err(Error::BufferLength { expected: required_len, actual: buffer_len });
    }
    Ok(layout)
}

/// The range of a buffer from a plane's first sample to its last.
struct PlaneExtent {
    start: u64,
    end: u64,
    width: u64,
    stride: u64,
}

impl PlaneExtent {
    fn new(plane: Plane, size: PlaneSize) -> Self {
        let stride = plane.stride as u64;
        if size.width == 0 || size.height == 0 {
            return Self { start: 0, end: 0, width: 0, stride };
        }
        let start = plane.offset as u64;
        let len = (size.height - 1).saturating_mul(stride).saturating_add(size.width);
        Self { start, end: start.saturating_add(len), width: size.width, stride }
    }

    /// Returns the column of the first sample, if the buffer is seen as rows of `stride` samples.
    fn first_column(&self) -> u64 {
        self.start % self.stride.max(1)
    }
}

/// Returns whether no two rows of `extents` share a sample. The soundness of parallel writing depends on this.
///
/// The test is conservative: planes whose extents overlap must have the same stride and separate columns.
fn are_disjoint(extents: &mut [PlaneExtent]) -> bool {
    sort_extents(extents, |extent| (extent.start, extent.end));
    let mut max_end = 0;
    let mut overlapping_groups = extents.chunk_by_mut(|previous, next| {
        max_end = previous.end.max(max_end);
        next.start < max_end
    });
    overlapping_groups.all(have_separate_columns)
}

/// `get_key` is a pointer, so that the sort is compiled once.
fn sort_extents(extents: &mut [PlaneExtent], get_key: fn(&PlaneExtent) -> (u64, u64)) {
    extents.sort_unstable_by_key(get_key);
}

fn have_separate_columns(group: &mut [PlaneExtent]) -> bool {
    let stride = group[0].stride;
    sort_extents(group, |extent| (extent.first_column(), 0));
    // The last plane must end before the first one starts in the next row.
    let wrapped_column = group[0].first_column().saturating_add(stride);
    let next_columns = group[1..].iter().map(PlaneExtent::first_column).chain([wrapped_column]);
    group.iter().zip(next_columns).all(|(extent, next_column)| {
        extent.stride == stride && extent.first_column().saturating_add(extent.width) <= next_column
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: PlaneSize = PlaneSize { width: 3, height: 3 };

    fn is_accepted(planes: &[Plane]) -> bool {
        are_disjoint(&mut planes.iter().map(|&plane| PlaneExtent::new(plane, SIZE)).collect::<Vec<_>>())
    }

    /// The reference: lists the offset of every sample.
    fn has_shared_sample(planes: &[Plane]) -> bool {
        let row_starts =
            planes.iter().flat_map(|plane| (0..SIZE.height as usize).map(|y| plane.offset + y * plane.stride));
        let mut offsets: Vec<_> = row_starts.flat_map(|start| start..start + SIZE.width as usize).collect();
        offsets.sort_unstable();
        offsets.windows(2).any(|pair| pair[0] == pair[1])
    }

    #[test]
    fn accepts_consecutive_and_adjacent_planes() {
        assert!(is_accepted(&[18, 0, 9].map(|offset| Plane { offset, stride: 3 })), "consecutive");
        assert!(is_accepted(&[6, 0, 3].map(|offset| Plane { offset, stride: 9 })), "adjacent");
    }

    #[test]
    fn never_accepts_shared_samples() {
        let strides = [0, 2, 3, 6, 9, 10];
        let planes: Vec<_> = (0..12).flat_map(|offset| strides.map(|stride| Plane { offset, stride })).collect();
        for first in strides.map(|stride| Plane { offset: 4, stride }) {
            for &second in &planes {
                for &third in &planes {
                    let all = [first, second, third];
                    for candidate in (1..=3).map(|count| &all[..count]).filter(|candidate| is_accepted(candidate)) {
                        assert!(!has_shared_sample(candidate), "{candidate:?}");
                    }
                }
            }
        }
    }
}
