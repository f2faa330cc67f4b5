//! Divides the analysis of a tile into stages that can run in parallel.
//!
//! Each code-block must be encoded exactly once, so a stage that covers a rectangle cannot continue to the coarse
//! levels, whose blocks extend beyond it. It runs [`StageRegion::LEVEL_COUNT`] levels, and writes the next resolution
//! to *LL planes*: one for each component, with rows of [`Resolution::row_len`] bytes. Later stages read those planes.

use crate::geometry::{Rect, Span};
use crate::image_info::Layout;
use crate::pipeline::plan::{ExternalFormat, PipelinePlan, ResolutionWindow};
use crate::tile::{Resolution, Tile};
use core::ops::Range;

/// The horizontal margin of a stage's highest resolution, in samples. The window of each lower resolution is the
/// low-pass half of the one above. The margin exceeds the filter's support to keep the rows of code-blocks aligned.
const HORIZONTAL_MARGIN: u32 = 32;

/// The part of a tile's analysis that one [`Analysis`](super::Analysis) performs. The driver calls it a *level group*.
#[derive(Clone, Copy, Debug)]
pub struct AnalysisStage {
    /// The [`Resolution::reduction`] of the stage's highest resolution.
    pub reduction: u8,
    /// The layout of the image, if that is the stage's input. If `None`, the input is LL planes: one for each
    /// component, which contains that resolution of the tile in rows of [`Resolution::row_len`] bytes.
    pub layout: Option<Layout>,
    /// The number of components in the image. `None` means those of the pipeline's tile, which is wrong for interleaved
    /// pixels after [`Tile::select_components`].
    pub channel_count: Option<u16>,
    /// If set, the stage runs [`StageRegion::LEVEL_COUNT`] levels of this region, and writes LL planes. If `None`, it
    /// runs all remaining levels of the complete tile.
    pub region: Option<StageRegion>,
}

/// The rectangle of one stage.
///
/// A tile is partitioned into grid units that contain complete code-blocks of each of the stage's levels. A unit
/// belongs to the region that contains its top left corner.
#[derive(Clone, Copy, Debug)]
pub struct StageRegion {
    /// The rectangle on the reduced reference grid. At an edge of the tile, it must extend to 0 or to `u32::MAX`.
    pub area: Rect,
    /// The base-2 logarithms of a grid unit's width and height, in samples of a component.
    pub alignment_log2: [u8; 2],
}

impl StageRegion {
    /// The number of levels in a stage. More would make the grid units too large to distribute among threads. Fewer
    /// would make the LL planes a significant cost.
    pub const LEVEL_COUNT: u8 = 2;

    /// Returns the region that covers `tile`, for a stage whose highest resolution has `reduction`. All components must
    /// have the same number of levels and the same code-block size.
    pub fn for_full_tile(tile: &Tile, reduction: u8) -> Self {
        let mut alignment_log2 = [Self::LEVEL_COUNT; 2];
        for resolution in tile.components().next().unwrap_or_default() {
            if let Some(levels_above @ ..Self::LEVEL_COUNT) = resolution.reduction.checked_sub(reduction) {
                let scale_log2 = resolution.subband_shift() + levels_above;
                alignment_log2 =
                    [0, 1].map(|axis| alignment_log2[axis].max(resolution.block_size_log2[axis] + scale_log2));
            }
        }
        Self { area: Rect { x: Span::ALL, y: Span::ALL }, alignment_log2 }
    }

    /// Returns the samples of the grid units that belong to this region, at the stage's highest resolution of the
    /// component of `resolution`.
    fn compute_aligned_rect(&self, resolution: &Resolution) -> Rect {
        let Rect { x, y } = resolution.format().within(self.area);
        let units = Rect { x: x.reduce_levels(self.alignment_log2[0]), y: y.reduce_levels(self.alignment_log2[1]) };
        units.to_grid_coordinates(self.alignment_log2)
    }
}

impl AnalysisStage {
    /// Returns the stage that performs the complete analysis of a tile whose samples have `layout`.
    pub const fn for_full_tile(layout: Layout) -> Self {
        Self { reduction: 0, layout: Some(layout), channel_count: None, region: None }
    }

    /// Returns the rows that the stage writes in the LL plane of `resolution`, and the byte range in each of them.
    pub fn compute_ll_window(&self, resolution: &Resolution) -> (Span, Range<usize>) {
        let Some(ResolutionWindow { valid_rect, .. }) = self.compute_window(resolution) else {
            return Default::default();
        };
        (valid_rect.y.relative_to(resolution.rect.y.start), resolution.locate_ll_bytes(valid_rect.x))
    }

    /// Returns the rows that the stage reads of `resolution` if that is its input, or writes if that is its LL plane.
    /// The result is independent of the columns of the tile and of the region, even if they are empty.
    pub fn compute_row_span(&self, resolution: &Resolution) -> Span {
        let mut full_width_stage = *self;
        if let Some(region) = &mut full_width_stage.region {
            region.area.x = Span::ALL;
        }
        let mut one_column = *resolution;
        one_column.rect.x = Span::single(0);
        full_width_stage.compute_window(&one_column).map_or(Span::default(), |processed| processed.window.y)
    }
}

impl PipelinePlan for AnalysisStage {
    const IS_SYNTHESIS: bool = false;

    fn external_format(&self) -> ExternalFormat {
        let Self { reduction, layout, channel_count, .. } = *self;
        ExternalFormat { reduction, layout, channel_count, has_channel_mapping: false }
    }

    fn compute_window(&self, resolution: &Resolution) -> Option<ResolutionWindow> {
        let levels_above = resolution.reduction.checked_sub(self.reduction)?;
        let rect = resolution.rect;
        let Some(region) = self.region else {
            // A resolution without columns has no rows to process.
            let valid_rect = Rect { y: if rect.is_empty() { Span::default() } else { rect.y }, ..rect };
            return Some(ResolutionWindow { valid_rect, window: valid_rect, is_boundary: false });
        };
        let remaining_levels = StageRegion::LEVEL_COUNT.checked_sub(levels_above)?;
        let aligned_rect = region.compute_aligned_rect(resolution);
        let valid_rect = aligned_rect.reduce_levels(levels_above).intersect(rect);
        let columns = aligned_rect.x.expand(HORIZONTAL_MARGIN).reduce_levels(levels_above).intersect(rect.x);
        let vertical_margin = resolution.filter_radius(remaining_levels.min(resolution.index)) as u32;
        let rows = match valid_rect.is_empty() {
            true => Span::default(),
            false => valid_rect.y.expand(vertical_margin).intersect(rect.y),
        };
        Some(ResolutionWindow { valid_rect, window: Rect { x: columns, y: rows }, is_boundary: remaining_levels == 0 })
    }
}
