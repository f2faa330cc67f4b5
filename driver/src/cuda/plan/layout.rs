//! The device locations of a tile's samples and subbands, for both directions.

use super::{DeviceRows, ItemMemory, OffsetBase, SCRATCH_ALIGNMENT};
use crate::image::ImageView;
use crate::image::StridedRange;
use jphast_core::internal::geometry::Rect;
use jphast_core::internal::tile::Resolution;
use jphast_kernels::StridedOffset;

/// Returns the device location of each component's samples in `area`, or `None` for a component that has none there.
/// A Bayer image gives red, first green, blue and second green.
///
/// `image` covers `image_rect`. `map_to_device` returns the device location of a range of the image's buffer.
pub fn locate_components(
    image: ImageView,
    area: Rect,
    image_rect: Rect,
    mut map_to_device: impl FnMut(StridedRange) -> DeviceRows,
) -> Vec<Option<DeviceRows>> {
    let ImageView { format, planes, layout, .. } = image;
    let sample_len = layout.sample.bytes();
    let channel_count = format.components.len() / planes.len();
    // The rectangles of a Bayer image are in 2x2 cells.
    let log2_cell_size = [layout.bayer_pattern.is_some().into(); 2];
    let area = area.to_grid_coordinates(log2_cell_size);
    let image_rect = image_rect.to_grid_coordinates(log2_cell_size);
    let mut plane_rows = planes.iter().zip(&format.components).map(|(plane, component)| {
        let Rect { x, y } = component.within(area);
        if x.is_empty() || y.is_empty() {
            return None;
        }
        let component_rect = component.within(image_rect);
        let left = (x.start - component_rect.x.start) as usize;
        let top = (y.start - component_rect.y.start) as usize;
        Some(map_to_device(StridedRange {
            offset: sample_len * (plane.offset + top * plane.stride + left * channel_count),
            // The stride of a single row is unused, and may overflow when converted to bytes.
            stride: plane.stride.wrapping_mul(sample_len),
            row_len: sample_len * channel_count * x.len() as usize,
            row_count: y.len() as usize,
        }))
    });
    if let Some(bayer_pattern) = layout.bayer_pattern {
        let rows = plane_rows.next().flatten();
        let locate_colour = |cell_index: usize| {
            let column_offset = (cell_index % 2 * sample_len) as u64;
            Some(rows?.skip(column_offset, cell_index as u32 / 2).every_other_row())
        };
        return bayer_pattern.cell_indexes().map(locate_colour).into();
    }
    let locate_channels = |rows: Option<DeviceRows>| {
        (0..channel_count).map(move |channel| Some(rows?.skip((channel * sample_len) as u64, 0)))
    };
    plane_rows.flat_map(locate_channels).collect()
}

/// Returns the ranges of components that share a wavelet job: the three of a colour transform, and each other one
/// alone.
pub fn group_components(
    component_count: usize,
    colour_transform: bool,
) -> impl Iterator<Item = std::ops::Range<usize>> {
    let first_group_len = if colour_transform { 3 } else { 1 };
    std::iter::once(0..first_group_len).chain((first_group_len..component_count).map(|index| index..index + 1))
}

/// Scratch memory for the subbands of one resolution of one or three components, with interleaved rows.
pub struct SubbandBuffer {
    pub rows: StridedOffset,
    /// The resolution coordinates of the buffer's first element. A multiple of 8 horizontally aligns complete blocks
    /// for loads of four coefficients.
    grid_origin: [u32; 2],
    /// 1 if the resolution has four subbands of half its size, and 0 in the lowest resolution.
    subband_shift: u32,
    component_count: u64,
}

impl SubbandBuffer {
    /// Reserves a buffer in `memory` for `extent` of `resolution`, with coefficients of up to `coefficient_len` bytes.
    pub fn new(
        resolution: &Resolution,
        extent: Rect,
        component_count: usize,
        coefficient_len: u64,
        memory: &mut ItemMemory,
    ) -> Self {
        let subband_shift = u32::from(resolution.index > 0);
        let component_count = component_count as u64;
        let grid_origin = [extent.x.start & !7, extent.y.start & !1];
        let width = u64::from(extent.x.end - grid_origin[0]);
        let subband_width = width.next_multiple_of(4) >> subband_shift;
        let subband_height = (extent.y.end - grid_origin[1]).div_ceil(1 << subband_shift);
        let stride = (subband_width * coefficient_len).next_multiple_of(SCRATCH_ALIGNMENT);
        let row_count = (component_count * u64::from(subband_height)) << (2 * subband_shift);
        let rows = StridedOffset { offset: memory.reserve_scratch(stride * row_count), stride };
        Self { rows, grid_origin, subband_shift, component_count }
    }

    /// Returns `rect` of the resolution in the kernels' coordinates, which are relative to `grid_origin`.
    pub fn relative_rect(&self, rect: Rect) -> Rect {
        Rect { x: rect.x.relative_to(self.grid_origin[0]), y: rect.y.relative_to(self.grid_origin[1]) }
    }

    /// Returns the location of the top left coefficient of `rect` in a subband. `band_index` is 0 to 3 for LL, HL, LH
    /// and HH, and each coefficient has `coefficient_len` bytes.
    pub fn locate_subband(
        &self,
        component_index: usize,
        band_index: usize,
        rect: Rect,
        coefficient_len: u64,
    ) -> DeviceRows {
        let band_count = 1 << (2 * self.subband_shift);
        let first_row_index = component_index as u64 * band_count + band_index as u64;
        let rows = StridedOffset {
            offset: self.rows.offset + first_row_index * self.rows.stride,
            stride: self.rows.stride * band_count * self.component_count,
        };
        let left = rect.x.start - (self.grid_origin[0] >> self.subband_shift);
        let top = rect.y.start - (self.grid_origin[1] >> self.subband_shift);
        DeviceRows { base: OffsetBase::Scratch, rows }.skip(u64::from(left) * coefficient_len, top)
    }
}
