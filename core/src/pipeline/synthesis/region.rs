//! The rectangle of a tile that one synthesis pipeline reconstructs.

use crate::codestream::{Codestream, DecodeWindow};
use crate::geometry::{Rect, Span};
use crate::image_info::Layout;
use crate::pipeline::plan::{ExternalFormat, PipelinePlan, ResolutionWindow};
use crate::tile::{CodingParameters, Resolution, Tile};
use core::ops::Range;

/// Some levels of a rectangle of a [`TileRegion`].
///
/// Neighbouring pipelines that run all levels both decode the large code-blocks of the lowest ones. To avoid that, an
/// earlier stage writes those levels to *LL planes*: one for each component, with rows of [`Resolution::row_len`]
/// bytes. Only the part that the region requires is accessed: see [`TileRegion::compute_ll_window`].
#[derive(Clone, Copy, Debug)]
pub struct SynthesisStage {
    /// The [`Resolution::reduction`] of the output. Above that of the region, the output is LL planes.
    pub reduction: u8,
    /// The reduction of the LL planes that the stage reads. If `None`, it decodes all lower levels.
    pub input_reduction: Option<u8>,
    /// The rectangle of the output, on the reference grid reduced by `reduction` levels.
    pub area: Rect,
}

/// The part of a tile that one [`Synthesis`](super::Synthesis) reconstructs, and the format of its output.
#[derive(Clone, Copy, Debug)]
pub struct TileRegion {
    /// The requested window, with its area clipped to the tile.
    window: DecodeWindow,
    layout: Layout,
    has_channel_mapping: bool,
    /// `None` for all levels of the complete region.
    stage: Option<SynthesisStage>,
}

impl TileRegion {
    /// Returns the part of `window` that is in tile `tile_index`. `layout` must pass [`Layout::check`].
    pub fn new(codestream: &Codestream, tile_index: u32, window: &DecodeWindow, layout: Layout) -> Self {
        let tile_rect = codestream.defaults().grid().tile_rect(tile_index).reduce_levels(window.reduction);
        Self {
            window: DecodeWindow { area: window.area.intersect(tile_rect), ..*window },
            layout: Layout { bayer_pattern: window.bayer_pattern, ..layout },
            has_channel_mapping: codestream.channels.is_mapped(),
            stage: None,
        }
    }

    /// The rectangle on the reduced reference grid.
    pub const fn area(&self) -> Rect {
        self.window.area
    }

    /// Returns the part of the region that is in `area`.
    #[must_use]
    pub fn intersect(mut self, area: Rect) -> Self {
        self.window.area = self.window.area.intersect(area);
        self
    }

    /// Returns the plan for only `stage` of the region.
    #[must_use]
    pub const fn with_stage(self, stage: SynthesisStage) -> Self {
        Self { stage: Some(stage), ..self }
    }

    /// Whether each component is written without the others, apart from a colour transform. Only then may a pipeline
    /// for the output have a part of the components.
    pub const fn has_independent_components(&self) -> bool {
        !self.has_channel_mapping && self.layout.bayer_pattern.is_none()
    }

    /// Returns the rows that the stage reads or writes in the LL plane of `resolution`, and the bytes in each of them.
    pub fn compute_ll_window(&self, resolution: &Resolution) -> (Span, Range<usize>) {
        match self.compute_window(resolution).map(|processed| processed.valid_rect) {
            Some(rect) if !rect.is_empty() => {
                (rect.y.relative_to(resolution.rect.y.start), resolution.locate_ll_bytes(rect.x))
            }
            _ => Default::default(),
        }
    }

    /// Returns `[spacing, offset]` for each axis: partitioning a stage with `reduction` at `offset + n * spacing`
    /// repeats the least work. Such a boundary is far enough into a code-block that the finest `level_count` levels of
    /// the following partition need no earlier block.
    pub fn compute_partition_grid(tile: &Tile, reduction: u8, level_count: u8) -> [[u32; 2]; 2] {
        let from_highest = tile.components().next().unwrap_or_default().iter().rev();
        let finest_resolutions = from_highest.skip(reduction.into()).take(level_count.into());
        let Some((coarsest, levels_above)) = finest_resolutions.zip(0..).last() else { return [[1, 0]; 2] };
        [0, 1].map(|axis| {
            let subsampling = u32::from(coarsest.format().subsampling[axis]);
            let spacing = subsampling << (coarsest.block_size_log2[axis] + coarsest.subband_shift() + levels_above);
            let offset = subsampling * coarsest.filter_radius(levels_above + 1) as u32;
            [spacing, offset]
        })
    }
}

impl PipelinePlan for TileRegion {
    const IS_SYNTHESIS: bool = true;

    fn external_format(&self) -> ExternalFormat {
        let reduction = self.stage.map_or(self.window.reduction, |stage| stage.reduction);
        ExternalFormat {
            reduction,
            layout: (reduction == self.window.reduction).then_some(self.layout),
            channel_count: Some(self.window.component_count as u16),
            has_channel_mapping: self.has_channel_mapping,
        }
    }

    fn compute_window(&self, resolution: &Resolution) -> Option<ResolutionWindow> {
        let DecodeWindow { area, reduction, component_count, .. } = self.window;
        if resolution.reduction < reduction || usize::from(resolution.component) >= component_count {
            return None;
        }
        let [valid_rect, window] = resolution.compute_synthesis_rects(area, reduction);
        let processed = ResolutionWindow { valid_rect, window, is_boundary: false };
        self.stage.map_or(Some(processed), |stage| stage.restrict_window(resolution, processed))
    }
}

impl SynthesisStage {
    /// Returns the stage's part of `processed`, which is what the complete region requires of `resolution`. It
    /// therefore has only code-blocks that are in the tile's cropped table.
    fn restrict_window(self, resolution: &Resolution, processed: ResolutionWindow) -> Option<ResolutionWindow> {
        if !(self.reduction..=self.input_reduction.unwrap_or(u8::MAX)).contains(&resolution.reduction) {
            return None;
        }
        let is_boundary = self.input_reduction == Some(resolution.reduction);
        let [stage_rect, stage_window] = resolution.compute_synthesis_rects(self.area, self.reduction);
        let valid_rect = processed.valid_rect.intersect(stage_rect);
        if valid_rect.is_empty() {
            return Some(ResolutionWindow { valid_rect: Rect::default(), window: Rect::default(), is_boundary });
        }
        let window = if is_boundary { valid_rect } else { processed.window.intersect(stage_window) };
        Some(ResolutionWindow { valid_rect, window, is_boundary })
    }
}
