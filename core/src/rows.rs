//! Code shared by the streaming [`Encoder`](crate::Encoder) and [`Decoder`](crate::Decoder): it adapts one row of the
//! caller's planes to the pipelines, and divides the workspace among a row of tiles.

use crate::geometry::Rect;
use crate::image_info::{Bayer, Component, Layout, LayoutError, Sample};
use crate::samples::{RowSink, RowSource};
use crate::workspace::Arena;
use core::ops::Range;

/// The caller's samples for one row of the coded image.
pub(crate) struct PlaneRows<Planes> {
    /// One slice for each plane, or for a Bayer image, one for each of the two rows of a 2x2 cell.
    pub planes: Planes,
    pub layout: Layout,
}

impl<Planes> PlaneRows<Planes> {
    /// The index of the slice that contains row `y` of `plane`.
    fn slice_index(&self, plane: usize, y: u32) -> usize {
        if self.layout.bayer_pattern.is_some() { y as usize % 2 } else { plane }
    }
}

impl<T: Sample> RowSource for PlaneRows<&[&[T]]> {
    fn row(&self, plane: usize, y: u32, byte_range: Range<usize>) -> &[u8] {
        &bytemuck::cast_slice(self.planes[self.slice_index(plane, y)])[byte_range]
    }
}

impl<T: Sample> RowSink for PlaneRows<&mut [&mut [T]]> {
    fn row_mut(&mut self, plane: usize, y: u32, byte_range: Range<usize>) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(self.planes[self.slice_index(plane, y)])[byte_range]
    }
}

/// Infers the layout from the number of `planes`, and checks that they have the lengths of row `y` of `image`, the
/// coded area on the reference grid. The plane of a component that has no samples in row `y` is not checked.
pub(crate) fn infer_layout<T: Sample>(
    planes: &[impl AsRef<[T]>],
    components: impl ExactSizeIterator<Item = Component> + Clone,
    bayer_pattern: Option<Bayer>,
    image: Rect,
    y: u32,
) -> Result<Layout, LayoutError> {
    let interleaved = planes.len() == 1 || bayer_pattern.is_some();
    let layout = Layout { sample: T::TYPE, interleaved, bayer_pattern };
    layout.check(components.clone())?;
    let (slice_count, samples_per_column) = match bayer_pattern {
        Some(_) => (2, 2),
        None if interleaved => (1, components.len()),
        None => (components.len(), 1),
    };
    for (plane, component) in components.cycle().take(slice_count).enumerate() {
        let has_row = y.is_multiple_of(component.subsampling[1].into());
        let expected = (component.within(image).x.len() as usize).saturating_mul(samples_per_column);
        let actual = planes.get(plane).map(|row| row.as_ref().len());
        if has_row && actual != Some(expected) {
            return Err(LayoutError::Row { plane, actual: actual.unwrap_or(0), expected });
        }
    }
    Ok(layout)
}

/// Divides `memory` equally among `tile_indexes`, and returns each index with its arena.
pub(crate) fn split_tile_arenas(memory: &mut [u8], tile_indexes: Range<u32>) -> impl Iterator<Item = (u32, Arena<'_>)> {
    let bytes_per_tile = memory.len() / tile_indexes.len();
    tile_indexes.zip(memory.chunks_exact_mut(bytes_per_tile).map(Arena::new))
}
