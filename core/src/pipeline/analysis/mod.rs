//! The encoder's pipeline, from rows of samples to quantised code-blocks.
//!
//! `input` writes each strip to the top nodes, and `push` moves it down the chains as far as it completes rows.

mod input;
mod push;
mod stage;

pub use stage::{AnalysisStage, StageRegion};

use super::chain::{NodeChain, iter_top_nodes};
use super::state::PipelineState;
use crate::block::{AnyBlock, Coding};
use crate::error::EncodeError;
use crate::geometry::Span;
use crate::image_info::Layout;
use crate::samples::{RowSink, RowSource};
use crate::simd::Simd;
use crate::tile::{Resolution, Tile};
use crate::workspace::{Arena, WorkspaceTooSmall};
use input::InputStrip;
use push::ChainPusher;

/// A code-block that is ready to be encoded.
#[derive(Debug)]
pub struct QuantisedBlock<'a> {
    /// The block's index in the tile.
    pub block_index: usize,
    /// The index of its component, and the index of its subband in QCD.
    pub(super) component_and_subband: [usize; 2],
    /// The coding that preserves all of its bit-planes.
    pub coding: Coding,
    /// Its coefficients.
    pub block: AnyBlock<'a>,
}

impl QuantisedBlock<'_> {
    /// Returns the index of the block's component.
    pub const fn component_index(&self) -> usize {
        self.component_and_subband[0]
    }

    /// Returns the index of the block's subband in QCD.
    pub const fn subband_index(&self) -> usize {
        self.component_and_subband[1]
    }
}

/// Receives the code-blocks of a tile in an unspecified order. Each arrives exactly once, even if it is all zeros.
pub trait BlockSink {
    /// Encodes or stores `block`.
    ///
    /// # Errors
    /// Any error ends [`Analysis::run_to_row`], which returns it.
    fn put_block(&mut self, block: &QuantisedBlock) -> Result<(), EncodeError>;
}

/// The encoder's pipeline for one [`AnalysisStage`] of a tile.
#[derive(Debug)]
pub struct Analysis<'w> {
    state: PipelineState<'w>,
}

impl<'w> Analysis<'w> {
    /// The number of bytes that [`Self::new`] allocates for a tile whose table is `resolutions`.
    pub fn arena_len(resolutions: impl IntoIterator<Item = Resolution>, stage: &AnalysisStage) -> u64 {
        PipelineState::arena_len(resolutions, stage)
    }

    /// Creates a pipeline that is positioned at its first row. All components must have the same number of levels and
    /// the same code-block size, and the layout of `stage` must pass [`Layout::check`].
    ///
    /// # Errors
    /// If `arena` has fewer than [`Self::arena_len`] bytes.
    pub fn new(
        tile: &Tile,
        stage: &AnalysisStage,
        simd: Simd,
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        PipelineState::new(tile, stage, tile.image, simd, arena).map(|state| Self { state })
    }

    /// Restores the pipeline that [`Self::new`] allocated at the current offset of `arena`.
    pub(crate) fn resume(simd: Simd, layout: Layout, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        PipelineState::resume(simd, layout, arena).map(|state| Self { state })
    }

    /// Reads from `source` all unread rows before `row_end` on the reduced reference grid. Passes the code-blocks that
    /// they complete to `block_sink`, and if the stage has a region, the rows of the LL planes to `ll_sink`.
    ///
    /// # Errors
    /// [`EncodeError::SampleOutOfRange`] if a sample exceeds its component's depth, or an error from `block_sink`.
    pub fn run_to_row(
        &mut self,
        row_end: u32,
        source: &dyn RowSource,
        block_sink: &mut dyn BlockSink,
        ll_sink: &mut dyn RowSink,
    ) -> Result<(), EncodeError> {
        let PipelineState { layout, progress, nodes, memory, staging_buffer, horizontal } = &mut self.state;
        let mut pusher = ChainPusher { horizontal, block_sink, ll_sink };
        while let Span { start, end } = progress.next_rows(row_end)
            && start < end
        {
            let row_limits = iter_top_nodes(nodes).map(|top_node| top_node.max_input_row_count(start));
            let rows = Span { start, end: start + row_limits.fold(end - start, u32::min) };
            let strip = InputStrip { progress, layout: *layout, rows };
            strip.load(source, staging_buffer, NodeChain { nodes, memory }, &mut pusher)?;
            progress.remaining_rows.start = rows.end;
        }
        Ok(())
    }
}
