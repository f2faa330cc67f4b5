//! The interface through which analysis and synthesis describe the part of a tile that one pipeline processes.

use crate::geometry::Rect;
use crate::image_info::{Layout, Sample, SampleType};
use crate::tile::Resolution;

/// The part of a tile that one pipeline processes.
pub(super) trait PipelinePlan {
    const IS_SYNTHESIS: bool;

    fn external_format(&self) -> ExternalFormat;

    /// Returns the part of `resolution` that the pipeline processes, or `None` if it needs no node for it.
    fn compute_window(&self, resolution: &Resolution) -> Option<ResolutionWindow>;
}

/// The part of one resolution that a pipeline processes, in that resolution's coordinates.
#[derive(Clone, Copy)]
pub(super) struct ResolutionWindow {
    /// The samples for which the pipeline must produce correct results.
    pub valid_rect: Rect,
    /// The samples that it transforms: `valid_rect` and its margin.
    pub window: Rect,
    /// Whether the samples are exchanged with another stage through an LL plane, and not transformed.
    pub is_boundary: bool,
}

/// The format in which a pipeline's highest resolution is stored outside the pipeline.
#[derive(Clone, Copy)]
pub(super) struct ExternalFormat {
    /// The [`Resolution::reduction`] of that resolution.
    pub reduction: u8,
    /// The layout of the caller's samples, or `None` for LL planes.
    pub layout: Option<Layout>,
    /// The number of components in the caller's image. `None` means those that the pipeline processes.
    pub channel_count: Option<u16>,
    /// Whether a palette or a channel order maps the components to different output channels.
    pub has_channel_mapping: bool,
}

/// Returns the type of the samples in a pipeline's staging buffer. A palette index, or the difference of two greens,
/// may not fit the type of `layout`.
pub(super) const fn select_staging_type(layout: Layout, has_channel_mapping: bool) -> SampleType {
    if has_channel_mapping || layout.bayer_pattern.is_some() { i32::TYPE } else { layout.sample }
}
