//! Sizes, allocates and restores the memory of a pipeline, for both analysis and synthesis.

use super::node::Node;
use super::plan::{ExternalFormat, PipelinePlan, select_staging_type};
use super::progress::RowProgress;
use crate::geometry::{Rect, Span};
use crate::image_info::Layout;
use crate::simd::Simd;
use crate::tile::{Resolution, Tile};
use crate::wavelet::{HorizontalTransform, LiftingScratch, Precision};
use crate::workspace::{Arena, WorkspaceTooSmall, saturating_sum};
use core::fmt;

/// The state of a pipeline. All mutable state is in the arena, so that [`Self::resume`] can restore it.
pub(super) struct PipelineState<'w> {
    /// See [`ExternalFormat::layout`].
    pub layout: Option<Layout>,
    pub progress: &'w mut RowProgress,
    /// Ordered by component, and then from the highest resolution.
    pub nodes: &'w mut [Node],
    /// The buffers of all `nodes`, in the same order.
    pub memory: &'w mut [u8],
    /// One strip of each component that cannot be converted directly from or to the caller's planes: for interleaved
    /// pixels, for a channel mapping, and for the output of the inverse colour transform.
    pub staging_buffer: &'w mut [u8],
    pub horizontal: HorizontalTransform<'w>,
}

impl<'w> PipelineState<'w> {
    /// The number of bytes that [`Self::new`] allocates for a tile whose table is `resolutions`.
    pub fn arena_len<P: PipelinePlan>(resolutions: impl IntoIterator<Item = Resolution>, plan: &P) -> u64 {
        let mut resolution_count = 0;
        let mut memory_len = 0u64;
        let mut staging_len = 0;
        for resolution in resolutions {
            resolution_count += 1;
            if let Some(window) = plan.compute_window(&resolution) {
                let node = Node::new(&resolution, window, P::IS_SYNTHESIS);
                memory_len = memory_len.saturating_add(node.memory_len);
                staging_len += compute_staging_len(plan.external_format(), &node);
            }
        }
        saturating_sum([
            Arena::allocation_len::<RowProgress>(1),
            Arena::allocation_len::<LiftingScratch>(1),
            Arena::persistent_len::<Node>(resolution_count),
            Arena::persistent_len::<u8>(memory_len),
            Arena::persistent_len::<u8>(staging_len),
        ])
    }

    /// Allocates a pipeline that is positioned at its first row. The caller's planes contain `buffer_rect` of the
    /// reduced reference grid.
    pub fn new<P: PipelinePlan>(
        tile: &Tile,
        plan: &P,
        buffer_rect: Rect,
        simd: Simd,
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        let progress = &mut arena.allocate(1)?[0];
        let horizontal = HorizontalTransform { simd, scratch: &mut arena.allocate(1)?[0] };
        let resolutions = tile.components().flat_map(|component| component.iter().rev());
        let windows = resolutions.filter_map(|resolution| Some((resolution, plan.compute_window(resolution)?)));
        let nodes =
            arena.collect_persistent(windows, |(resolution, window)| Node::new(resolution, window, P::IS_SYNTHESIS))?;
        let format = plan.external_format();
        let totals = link_chains(nodes, format, P::IS_SYNTHESIS);
        *progress = RowProgress {
            remaining_rows: totals.rows,
            buffer_rect,
            component_count: totals.component_count,
            channel_count: format.channel_count.unwrap_or(totals.component_count),
            strip_height: totals.strip_height as u16,
            colour_transform_flag: (tile.style.colour_transform && format.layout.is_some()).into(),
            channel_mapping_flag: format.has_channel_mapping.into(),
        };
        let memory = arena.allocate_persistent(totals.memory_len)?;
        let staging_buffer = arena.allocate_persistent(totals.staging_len)?;
        clear_float_rings(nodes, memory);
        Ok(Self { layout: format.layout, progress, nodes, memory, staging_buffer, horizontal })
    }

    /// Restores the pipeline that [`Self::new`] allocated at the current offset of `arena`.
    pub fn resume(simd: Simd, layout: Layout, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let progress = &mut arena.allocate(1)?[0];
        let horizontal = HorizontalTransform { simd, scratch: &mut arena.allocate(1)?[0] };
        let nodes = arena.restore_persistent()?;
        let memory = arena.restore_persistent()?;
        let staging_buffer = arena.restore_persistent()?;
        Ok(Self { layout: Some(layout), progress, nodes, memory, staging_buffer, horizontal })
    }
}

impl fmt::Debug for PipelineState<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("PipelineState").field("progress", &self.progress).finish_non_exhaustive()
    }
}

/// The properties of a pipeline that depend on all of its chains.
struct ChainTotals {
    component_count: u16,
    memory_len: u64,
    staging_len: u64,
    /// The rows of the reduced reference grid in which any component has samples.
    rows: Span,
    /// The maximum strip height that all components support.
    strip_height: u32,
}

/// Groups `nodes` into one chain for each component, assigns their offsets and initialises them.
#[inline]
fn link_chains(nodes: &mut [Node], format: ExternalFormat, is_synthesis: bool) -> ChainTotals {
    let mut component_count = 0;
    let mut memory_len = 0u64;
    let mut staging_len = 0;
    let mut row_start = u64::MAX;
    let mut row_end = 0;
    let mut strip_height = u32::MAX;
    for chain in nodes.chunk_by_mut(|higher, lower| higher.resolution.component == lower.resolution.component) {
        for (chain_len, node) in (1..=chain.len() as u32).rev().zip(&mut *chain) {
            node.chain_len = chain_len;
            node.memory_offset = memory_len;
            node.initialise(is_synthesis);
            memory_len = memory_len.saturating_add(node.memory_len);
        }
        let top_node = &mut chain[0];
        top_node.staging_offset = staging_len;
        staging_len += compute_staging_len(format, top_node);
        component_count += 1;

        let rows = top_node.external_rect.y;
        let y_subsampling = u64::from(top_node.resolution.format().subsampling[1]);
        if !rows.is_empty() {
            row_start = row_start.min(u64::from(rows.start) * y_subsampling);
            row_end = row_end.max(u64::from(rows.end - 1) * y_subsampling + 1);
        }
        // A strip of two rows has long lines. Those are transferred one at a time, so that they stay in the L1 cache.
        let transfers_strips = y_subsampling == 1 && top_node.strip_height > 2;
        strip_height = strip_height.min(if transfers_strips { top_node.strip_height } else { 1 });
    }
    let rows = Span::new_saturating(row_start.min(row_end), row_end);
    ChainTotals { component_count, memory_len, staging_len, rows, strip_height }
}

/// Returns the number of bytes that `node` requires in the staging buffer.
fn compute_staging_len(format: ExternalFormat, node: &Node) -> u64 {
    let Some(layout) = format.layout else { return 0 };
    let is_top_node = node.resolution.reduction == format.reduction;
    let may_have_colour_transform = node.resolution.component < 3;
    if !is_top_node || !(layout.interleaved || format.has_channel_mapping || may_have_colour_transform) {
        return 0;
    }
    let sample_len = select_staging_type(layout, format.has_channel_mapping).bytes() as u64;
    u64::from(node.strip_height) * u64::from(node.external_rect.x.len()) * sample_len
}

/// Zeroes the ring buffers of 9/7 nodes. The transforms also compute on padding, and stale integers there would be
/// subnormal floats, which are slow on some CPUs.
fn clear_float_rings(nodes: &[Node], mut memory: &mut [u8]) {
    for node in nodes {
        let (buffers, lower_memory) = node.split_memory(memory);
        if node.resolution.precision() == Precision::F32 {
            buffers.ring.fill(0);
        }
        memory = lower_memory;
    }
}
