//! The decoder's pipeline, from code-blocks to rows of samples.
//!
//! `pull` computes each strip of the top nodes from the lower levels, and `output` converts it to samples. A pull stops
//! when a node has exhausted its subband buffers. `refill` then decodes code-blocks for every exhausted node, which
//! gives the block decoder full batches even in a small tile, and the pull continues where it stopped.

mod empty_blocks;
mod output;
#[cfg(feature = "part1")]
mod part1_queue;
mod pull;
mod refill;
mod region;
mod roi;

pub use region::{SynthesisStage, TileRegion};

use super::plan::PipelinePlan;
use super::state::PipelineState;
use crate::block;
#[cfg(feature = "part1")]
use crate::block::part1::LockstepMemory;
use crate::codestream::Codestream;
use crate::error::DecodeError;
use crate::geometry::{Rect, Span};
use crate::image_info::Layout;
use crate::packet::ParsedPackets;
use crate::samples::{NullRowSource, RowSink, RowSource};
use crate::simd::Simd;
use crate::tile::{Resolution, Tile};
use crate::workspace::{Arena, WorkspaceTooSmall};
use core::ops::Range;

/// The coded data of the tile that a [`Synthesis`] decodes.
#[derive(Clone, Copy, Debug)]
pub struct TileData<'a> {
    /// The codestream that contains the tile.
    pub codestream: &'a Codestream<'a>,
    /// The result of [`TileReader::read_packets`](crate::codestream::TileReader::read_packets) for the tile.
    pub packets: ParsedPackets<'a>,
}

/// Whether the Part 1 decoder may run in vector code for `resolution`.
#[inline(always)]
fn needs_lockstep_memory(resolution: &Resolution) -> bool {
    Simd::HAS_VECTORS && resolution.block_style.coder_type() != block::BlockCoderType::Ht
}

/// The decoder's pipeline for one [`TileRegion`].
#[derive(Debug)]
pub struct Synthesis<'w> {
    state: PipelineState<'w>,
    /// One element if the tile may have Part 1 code-blocks, and otherwise none.
    #[cfg(feature = "part1")]
    lockstep_memory: &'w mut [LockstepMemory],
}

impl<'w> Synthesis<'w> {
    /// The number of bytes that [`Self::new`] allocates for a tile whose table is `resolutions`.
    pub fn arena_len(resolutions: impl IntoIterator<Item = Resolution>, region: &TileRegion) -> u64 {
        let mut has_part1 = false;
        let resolutions = resolutions.into_iter().inspect(|resolution| has_part1 |= needs_lockstep_memory(resolution));
        let len = PipelineState::arena_len(resolutions, region);
        #[cfg(feature = "part1")]
        let len = len.saturating_add(Arena::persistent_len::<LockstepMemory>(has_part1.into()));
        len
    }

    /// The byte ranges of the input that all stages of `region` read, in an unspecified order.
    pub fn input_ranges(tile: &Tile, region: &TileRegion, packets: ParsedPackets) -> impl Iterator<Item = Range<u64>> {
        let windows = tile
            .resolutions
            .iter()
            .filter_map(|resolution| Some((resolution, region.compute_window(resolution)?.window)));
        let block_indices = windows.flat_map(|(resolution, window)| {
            let required_blocks = resolution.compute_subband_rect(window).to_grid_indices(resolution.block_size_log2);
            resolution.bands().iter().flat_map(move |band| {
                band.blocks.intersect(required_blocks).positions().map(|position| band.block_index(position))
            })
        });
        block_indices.flat_map(move |block_index| packets.byte_ranges(block_index))
    }

    /// Creates a pipeline that is positioned at its first row. The table of `tile` must contain all code-blocks that
    /// `region` requires. The output planes start at the corner of `buffer_rect` on the reduced reference grid.
    ///
    /// # Errors
    /// If `arena` has fewer than [`Self::arena_len`] bytes.
    pub fn new(
        tile: &Tile,
        region: &TileRegion,
        buffer_rect: Rect,
        simd: Simd,
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        Ok(Self {
            state: PipelineState::new(tile, region, buffer_rect, simd, arena)?,
            #[cfg(feature = "part1")]
            lockstep_memory: arena.allocate_persistent(tile.resolutions.iter().any(needs_lockstep_memory).into())?,
        })
    }

    /// Restores the pipeline that [`Self::new`] allocated at the current offset of `arena`.
    pub(crate) fn resume(simd: Simd, layout: Layout, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        Ok(Self {
            state: PipelineState::resume(simd, layout, arena)?,
            #[cfg(feature = "part1")]
            lockstep_memory: arena.restore_persistent()?,
        })
    }

    /// Writes to `sink` all unwritten rows before `row_end` on the reduced reference grid.
    ///
    /// # Errors
    /// If a code-block cannot be read, is invalid, or uses an unsupported feature.
    pub fn run_to_row(
        &mut self,
        row_end: u32,
        data: TileData,
        block_decoder: &mut block::Decoder,
        sink: &mut dyn RowSink,
    ) -> Result<(), DecodeError> {
        self.run_stage(row_end, data, block_decoder, &NullRowSource, sink)
    }

    /// As [`Self::run_to_row`], for a region with a [`SynthesisStage`], whose input planes are in `ll_source`.
    ///
    /// # Errors
    /// As for [`Self::run_to_row`].
    pub fn run_stage(
        &mut self,
        row_end: u32,
        data: TileData,
        block_decoder: &mut block::Decoder,
        ll_source: &dyn RowSource,
        sink: &mut dyn RowSink,
    ) -> Result<(), DecodeError> {
        let state = &mut self.state;
        while let requested_rows = state.progress.next_rows(row_end)
            && !requested_rows.is_empty()
        {
            let Some(ready_row_count) = pull::pull_strip(state, requested_rows, ll_source) else {
                refill::refill_nodes(
                    state.nodes,
                    state.memory,
                    data,
                    block_decoder,
                    #[cfg(feature = "part1")]
                    self.lockstep_memory.first_mut(),
                )?;
                continue;
            };
            let rows = Span { start: requested_rows.start, end: requested_rows.start + ready_row_count };
            match state.layout {
                Some(layout) if state.progress.has_channel_mapping() => {
                    output::write_mapped_strip(state, rows, layout, &data.codestream.channels, sink);
                }
                Some(layout) => output::write_strip(state, rows, layout, sink),
                None => output::write_ll_planes(state, rows, sink),
            }
            state.progress.remaining_rows.start = rows.end;
        }
        Ok(())
    }
}
