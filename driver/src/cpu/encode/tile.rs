//! Transforms and encodes one tile on several threads, either at once or strip by strip.
//!
//! The decomposition levels are processed in *level groups* of [`StageRegion::LEVEL_COUNT`]. A level group is what the
//! core calls an [`AnalysisStage`]. Its area is partitioned into tasks, each of which runs that stage on one region,
//! and their LL subband passes through memory to the next group. Once the area of a group is not divided, each task
//! processes all remaining levels of its components.

use super::cache::FormatCacheKey;
use super::headers::CodedHeaders;
use super::rate_control::BufferingContext;
use super::store::{BlockStore, BlockStoreSet};
use crate::memory::Pool;
use crate::parallel::{
    BoundaryCosts, Partition, PlaneRows, PlaneWindow, RowBuffer, SharedOutput, Task, parallel_for_each,
    run_concurrently,
};
use crate::{EncodeError, Error};
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::pipeline::{
    Analysis, AnalysisStage, BlockSink, NullRowSink, QuantisedBlock, RowSink, RowSource, StageRegion,
};
use jphast_core::internal::tile::{CodingParameters, Resolution, Tile, build_resolutions};
use jphast_core::internal::writer::TileWriter;
use jphast_core::{Config, Layout, OutputFull, Simd, block};
use std::sync::atomic::{AtomicI64, Ordering};

/// The `end_row` that selects all remaining rows of a tile.
pub(super) const ALL_ROWS: u32 = u32::MAX;
/// An allowance for the LL rows that are live in addition to one step of the next level group: those that the latest
/// strip has added, and the filter support. It affects only how often the buffer grows.
const EXTRA_LL_BUFFER_ROWS: u32 = 96;
/// When a tile comes in strips, an LL buffer has capacity for this many rows, so that it is seldom reallocated.
const MIN_LL_BUFFER_ROWS: u32 = MIN_LEVEL_GROUP_ROWS + EXTRA_LL_BUFFER_ROWS;
/// When a tile comes in strips, the level groups after the first advance by at least this many rows at a time.
const MIN_LEVEL_GROUP_ROWS: u32 = 256;

/// What all tasks of one image have in common.
#[derive(Clone, Copy)]
pub(super) struct EncodeContext<'a> {
    pub config: &'a Config<'a>,
    /// The layout of the input samples.
    pub layout: Layout,
    pub simd: Simd,
    pub workspaces: &'a Pool<Vec<u8>>,
    pub destination: BlockDestination<'a>,
}

/// Where the quantised blocks go.
#[derive(Clone, Copy)]
pub(super) enum BlockDestination<'a> {
    /// To the block encoder. If `remaining_bytes` is set, each block is subtracted from it, and encoding fails once it
    /// is negative.
    Encode { remaining_bytes: Option<&'a AtomicI64> },
    /// To the coefficient store of rate control.
    Buffer(&'a BufferingContext<'a>),
}

impl BlockDestination<'_> {
    pub const UNLIMITED: Self = Self::Encode { remaining_bytes: None };
}

impl EncodeContext<'_> {
    /// Runs one task. Encoded blocks go to `store`, and the LL subband of the last level of `stage` to `ll_sink`.
    fn run_analysis(
        &self,
        tile: &Tile,
        stage: &AnalysisStage,
        source: &dyn RowSource,
        store: &mut BlockStore,
        ll_sink: &mut dyn RowSink,
    ) -> Result<(), Error> {
        let compute_len = || {
            let analysis_len = Analysis::arena_len(tile.resolutions.iter().copied(), stage);
            Ok(analysis_len.saturating_add(block::Encoder::arena_len(self.simd)))
        };
        self.workspaces.with_lazy_arena(&compute_len, &mut |arena| {
            let block_encoder = block::Encoder::new(self.simd, arena)?;
            let mut analysis = Analysis::new(tile, stage, self.simd, arena)?;
            let mut run = |block_sink: &mut dyn BlockSink| analysis.run_to_row(ALL_ROWS, source, block_sink, ll_sink);
            let result = match self.destination {
                BlockDestination::Encode { remaining_bytes } => {
                    run(&mut EncodingSink { block_encoder, store, remaining_bytes })
                }
                BlockDestination::Buffer(buffering) => buffering.with_sink(tile.index, block_encoder, run),
            };
            Ok(result.map_err(Error::from))
        })
    }
}

/// Implements [`BlockDestination::Encode`].
struct EncodingSink<'a, 'w> {
    block_encoder: block::Encoder<'w>,
    store: &'a mut BlockStore,
    remaining_bytes: Option<&'a AtomicI64>,
}

impl BlockSink for EncodingSink<'_, '_> {
    fn put_block(&mut self, quantised: &QuantisedBlock) -> Result<(), EncodeError> {
        let segments = self.block_encoder.encode_any(&quantised.block, quantised.coding)?;
        let len = segments.cleanup.len() as i64;
        if self.remaining_bytes.is_some_and(|remaining| remaining.fetch_sub(len, Ordering::Relaxed) < len) {
            return Err(OutputFull.into());
        }
        Ok(self.store.add_block(quantised.block_index, segments, quantised.coding)?)
    }
}

/// The progress of one level group.
#[derive(Default)]
struct LevelGroupState {
    /// The rows above this one have been encoded. It counts rows of the group's input resolution.
    next_row: u32,
    /// The rows of the group's LL subbands that the next group has not finished reading.
    ll_rows: RowBuffer,
}

#[derive(Default)]
pub(super) struct TileEncoder {
    /// These three fields identify the tile that `resolutions` describes.
    tile_index: u32,
    is_buffering: bool,
    format_key: FormatCacheKey,
    resolutions: Vec<Resolution>,
    level_groups: Vec<LevelGroupState>,
    /// Those of the current level group.
    tasks: Vec<Task>,
    headers: CodedHeaders,
    pub stores: BlockStoreSet,
}

impl TileEncoder {
    /// `is_buffering` is set if the blocks go to rate control, whose `config` has different steps for the same format.
    pub fn start_tile(&mut self, config: &Config, tile_index: u32, is_buffering: bool) -> Result<(), Error> {
        self.select_tile(config, tile_index, is_buffering);
        self.level_groups.iter_mut().for_each(|group| group.next_row = 0);
        self.headers.clear();
        self.stores.reset(self.tile(config).block_count())
    }

    /// The part of [`Self::start_tile`] that [`Self::row_alignment`] and [`Self::find_required_rows`] need.
    pub fn select_tile(&mut self, config: &Config, tile_index: u32, is_buffering: bool) {
        let has_same_format = self.format_key.compare_and_update(config);
        if !has_same_format || self.tile_index != tile_index || self.is_buffering != is_buffering {
            self.tile_index = tile_index;
            self.is_buffering = is_buffering;
            self.resolutions.clear();
            self.resolutions.extend(build_resolutions(config, tile_index));
        }
    }

    /// Makes the next [`Self::start_tile`] compute the geometry and the steps again.
    pub fn invalidate_resolutions(&mut self) {
        self.format_key = FormatCacheKey::default();
    }

    fn tile(&self, config: &Config) -> Tile<'_> {
        Tile::new(config, self.tile_index, &self.resolutions)
    }

    /// Returns the number of reference grid rows that the boundaries between strips must be a multiple of.
    pub fn row_alignment(&self, config: &Config) -> u32 {
        LevelGroup { tile: &self.tile(config), reduction: 0 }.compute_alignment()[1]
    }

    /// Returns the rows of the reference grid that are read in order to encode `rows`, which include the filter
    /// support.
    pub fn find_required_rows(&self, config: &Config, rows: Span) -> Span {
        let group = LevelGroup { tile: &self.tile(config), reduction: 0 };
        let stage = group.make_stage(None, rows);
        let grid_spans = group.input_resolutions().filter_map(|resolution| {
            let span = stage.compute_row_span(resolution);
            let subsampling = u32::from(resolution.format().subsampling[1]);
            (!span.is_empty()).then(|| Span { start: span.start * subsampling, end: (span.end - 1) * subsampling + 1 })
        });
        grid_spans.reduce(Span::union).unwrap_or(Span { start: rows.start, end: rows.start })
    }

    /// Encodes the rows above `end_row` in the first level group, and as many rows as that allows in the later ones.
    pub fn encode_rows(
        &mut self,
        context: &EncodeContext,
        image: &(dyn RowSource + Sync),
        end_row: u32,
        thread_count: usize,
    ) -> Result<(), Error> {
        let Self { level_groups: states, tasks, stores, headers, .. } = self;
        let tile = &Tile::new(context.config, self.tile_index, &self.resolutions);
        let is_complete_tile = end_row == ALL_ROWS && states.iter().all(|group| group.next_row == 0);
        let mut groups = LevelGroupRunner { context, tile, image, states, tasks, thread_count };
        let next_end_row = groups.advance_group(0, end_row, stores)?;
        let codes_headers = thread_count > 1 && matches!(context.destination, BlockDestination::Encode { .. });
        if !is_complete_tile {
            groups.advance_later_groups(next_end_row, stores)?;
            stores.compact_blocks()?;
            let is_finished = codes_headers && end_row == ALL_ROWS;
            return if is_finished {
                headers.code_headers(tile, stores.table(), u8::MAX, thread_count)
            } else {
                Ok(())
            };
        }
        if codes_headers {
            // The later groups have too few tasks for all threads, so the first group's headers are coded meanwhile.
            let level_count = if next_end_row.is_some() { StageRegion::LEVEL_COUNT } else { u8::MAX };
            let mut groups_result = Ok(());
            let mut headers_result = Ok(());
            stores.commit_blocks();
            stores.with_detached_table(&mut |stores, table| {
                let mut encode_groups = || groups_result = groups.advance_later_groups(next_end_row, stores);
                let mut code_headers = || headers_result = headers.code_headers(tile, table, level_count, thread_count);
                run_concurrently(thread_count, &mut encode_groups, &mut code_headers);
            });
            groups_result.and(headers_result)?;
        } else {
            groups.advance_later_groups(next_end_row, stores)?;
        }
        stores.commit_blocks();
        Ok(())
    }

    /// Records the tile-parts after all rows have been encoded, and appends their lengths to `part_lens`. Returns the
    /// stores, which can then output them.
    pub fn lay_out_tile_parts(
        &mut self,
        context: &EncodeContext,
        part_lens: &mut Vec<u32>,
    ) -> Result<&BlockStoreSet, Error> {
        let tile = Tile::new(context.config, self.tile_index, &self.resolutions);
        let compute_len = || Ok(TileWriter::arena_len(tile.resolutions.iter().copied()));
        part_lens.extend(context.workspaces.with_lazy_arena(&compute_len, &mut |arena| {
            let tile_writer = TileWriter::new(context.config.framing(), &tile, arena)?;
            let tile_writer = tile_writer.with_coded_headers(&self.headers);
            Ok(self.stores.record_layout(|blocks, output| tile_writer.write(blocks, output)).map_err(Error::from))
        })?);
        Ok(&self.stores)
    }
}

/// Advances the level groups of a tile, for one call of [`TileEncoder::encode_rows`].
struct LevelGroupRunner<'a> {
    context: &'a EncodeContext<'a>,
    tile: &'a Tile<'a>,
    image: &'a (dyn RowSource + Sync),
    states: &'a mut Vec<LevelGroupState>,
    tasks: &'a mut Vec<Task>,
    thread_count: usize,
}

impl LevelGroupRunner<'_> {
    /// Advances the second group to `end_row`, unless that is `None`, and the others as far as that allows.
    fn advance_later_groups(&mut self, mut end_row: Option<u32>, stores: &mut BlockStoreSet) -> Result<(), Error> {
        let mut group_index = 1;
        while let Some(group_end_row) = end_row {
            end_row = self.advance_group(group_index, group_end_row, stores)?;
            group_index += 1;
        }
        Ok(())
    }

    /// Encodes the rows of a group above `end_row`. Returns the row that the next group can then advance to, or `None`
    /// if it cannot advance or has no levels left.
    fn advance_group(
        &mut self,
        group_index: usize,
        end_row: u32,
        stores: &mut BlockStoreSet,
    ) -> Result<Option<u32>, Error> {
        let Self { context, tile, thread_count, .. } = *self;
        self.states.resize_with(self.states.len().max(group_index + 2), LevelGroupState::default);
        let (earlier_states, [state, next_state, ..]) = self.states.split_at_mut(group_index) else {
            unreachable!("`states` has at least `group_index + 2` entries")
        };
        let previous_ll = earlier_states.last().map(|previous| previous.ll_rows.reader());
        let source = previous_ll.as_ref().map_or(self.image, |reader| reader);
        let group = LevelGroup { tile, reduction: group_index as u8 * StageRegion::LEVEL_COUNT };
        let rows = Span { start: state.next_row, end: end_row };
        let stage = AnalysisStage {
            channel_count: Some(context.config.component_count() as u16),
            ..group.make_stage(Some(context.layout), rows)
        };
        let partition = group.partition(rows, stage.layout, thread_count);
        partition.list_tasks(self.tasks);
        let step = LevelGroupStep { context, group, source, partition, tasks: self.tasks };
        if rows == Span::ALL && partition.is_area_undivided(self.tasks) {
            step.run_tasks(AnalysisStage { region: None, ..stage }, stores, None)?;
            return Ok(None);
        }
        let ll_planes = group.find_live_ll_rows(end_row, next_state.next_row);
        let min_row_capacity = if end_row == ALL_ROWS { 0 } else { MIN_LL_BUFFER_ROWS };
        step.run_tasks(stage, stores, Some(&state.ll_rows.reserve_rows(ll_planes, rows.start > 0, min_row_capacity)?))?;
        state.next_row = end_row;
        let has_next_group = group.next().reduction <= tile.resolutions[0].reduction;
        Ok(group.find_next_end_row(end_row, next_state.next_row).filter(|_| has_next_group))
    }
}

/// The rows of one level group that one call of [`TileEncoder::encode_rows`] encodes.
struct LevelGroupStep<'a> {
    context: &'a EncodeContext<'a>,
    group: LevelGroup<'a>,
    /// The image, or the LL subbands of the previous group.
    source: &'a (dyn RowSource + Sync),
    partition: Partition,
    tasks: &'a [Task],
}

impl LevelGroupStep<'_> {
    /// Runs each task's part of `stage`, with a store of its own. If `stage` has a region, it writes `ll_output`.
    fn run_tasks(
        &self,
        stage: AnalysisStage,
        stores: &mut BlockStoreSet,
        ll_output: Option<&SharedOutput>,
    ) -> Result<(), Error> {
        let Self { context, group, source, partition, tasks } = *self;
        parallel_for_each(partition.thread_count, stores.acquire_stores(tasks.len()), |task_index, store| {
            partition.for_each_pipeline(&tasks[task_index], &mut |Task { area, components }| {
                let tile = group.tile.select_components(components.clone());
                let region = stage.region.map(|region| StageRegion { area: region.area.intersect(area), ..region });
                let stage = AnalysisStage { region, ..stage };
                let Some(ll_output) = ll_output else {
                    return context.run_analysis(&tile, &stage, source, store, &mut NullRowSink);
                };
                let find_window = |component| match components.contains(&component) {
                    true => group.find_ll_window(&stage, component),
                    false => PlaneWindow::default(),
                };
                // SAFETY: any two pipelines differ in their area or their components, so their LL windows are disjoint.
                // The LL planes do not overlap.
                let mut ll_writer = unsafe { ll_output.region_writer(&find_window) };
                context.run_analysis(&tile, &stage, source, store, &mut ll_writer)
            })
        })
    }
}

/// The geometry of the level group whose input is `reduction` levels below the full resolution.
#[derive(Clone, Copy)]
struct LevelGroup<'a> {
    tile: &'a Tile<'a>,
    reduction: u8,
}

impl<'a> LevelGroup<'a> {
    const fn next(self) -> Self {
        Self { reduction: self.reduction + StageRegion::LEVEL_COUNT, ..self }
    }

    /// Returns the input resolution of each component, or none if the tile has fewer levels than `reduction`.
    fn input_resolutions(self) -> impl Iterator<Item = &'a Resolution> + Clone {
        self.tile.resolutions.iter().filter(move |resolution| resolution.reduction == self.reduction)
    }

    /// Returns the stage that encodes `rows`. Only the first group reads samples with `layout`.
    fn make_stage(self, layout: Option<Layout>, rows: Span) -> AnalysisStage {
        let area = Rect { x: Span::ALL, y: rows };
        let region = StageRegion { area, ..StageRegion::for_full_tile(self.tile, self.reduction) };
        AnalysisStage {
            reduction: self.reduction,
            layout: layout.filter(|_| self.reduction == 0),
            channel_count: None,
            region: Some(region),
        }
    }

    /// Returns the horizontal and vertical spacing of the boundaries between tasks, at which no code-block of any
    /// component is split.
    fn compute_alignment(self) -> [u32; 2] {
        let alignment_log2 = StageRegion::for_full_tile(self.tile, self.reduction).alignment_log2;
        [0, 1].map(|axis| {
            let subsamplings = self.input_resolutions().map(|resolution| resolution.format().subsampling[axis]);
            u32::from(subsamplings.fold(1, u8::max)) << alignment_log2[axis]
        })
    }

    /// Describes the work of `rows`. `layout` is that of the input, or `None` for LL planes.
    fn partition(self, rows: Span, layout: Option<Layout>, thread_count: usize) -> Partition {
        let area = self.tile.rect.reduce_levels(self.reduction).intersect(Rect { x: Span::ALL, y: rows });
        let sample_counts = self.input_resolutions().map(|resolution| resolution.format().within(area).area());
        let sample_count = sample_counts.fold(0, u64::saturating_add);
        // Code-blocks are anchored at coordinate 0 (T.800 B.7), so the boundaries are multiples of the alignment.
        let boundary_offset = 0;
        let grid = self.compute_alignment().map(|alignment| [alignment, boundary_offset]);
        let component_count = self.tile.resolutions.last().map_or(0, |last| usize::from(last.component) + 1);
        let boundary_costs = BoundaryCosts::ENCODING;
        Partition {
            area,
            grid,
            boundary_costs,
            component_count,
            group_len: component_count,
            sample_count,
            thread_count,
        }
        .with_groups(layout)
    }

    /// Returns the part of the LL plane of `component` that `stage` writes.
    fn find_ll_window(self, stage: &AnalysisStage, component: usize) -> PlaneWindow {
        // All components have the same number of levels.
        let levels = usize::from(self.tile.resolutions[0].reduction);
        let resolution_index = component * (levels + 1) + levels - usize::from(self.next().reduction);
        let (rows, bytes) = stage.compute_ll_window(&self.tile.resolutions[resolution_index]);
        PlaneWindow { rows, bytes, channels: None }
    }

    /// Returns the row length and the rows of each LL plane that must be in memory: from the first that the next group
    /// reads when it continues at `next_start_row`, to the last that this group writes up to `end_row`.
    fn find_live_ll_rows(self, end_row: u32, next_start_row: u32) -> impl Iterator<Item = PlaneRows> + Clone {
        let unread = self.next().make_stage(None, Span { start: next_start_row, end: ALL_ROWS });
        let written = self.make_stage(None, Span { start: 0, end: end_row });
        self.next().input_resolutions().map(move |ll| {
            let rows = Span { start: unread.compute_row_span(ll).start, end: written.compute_row_span(ll).end };
            PlaneRows { row_len: ll.row_len(), rows: rows.intersect(ll.rect.y).relative_to(ll.rect.y.start) }
        })
    }

    /// Returns the row up to which the next group can encode once this one has reached `end_row`, or `None` if it
    /// cannot advance from `next_start_row`.
    fn find_next_end_row(self, end_row: u32, next_start_row: u32) -> Option<u32> {
        if end_row == ALL_ROWS {
            return Some(ALL_ROWS);
        }
        let next = self.next();
        let written = self.make_stage(None, Span { start: 0, end: end_row });
        let has_input_up_to = |&next_end_row: &u32| {
            let reading = next.make_stage(None, Span { start: 0, end: next_end_row });
            next.input_resolutions().all(|ll| reading.compute_row_span(ll).end <= written.compute_row_span(ll).end)
        };
        let alignment = next.compute_alignment()[1].max(MIN_LEVEL_GROUP_ROWS);
        let max_end_row = end_row >> StageRegion::LEVEL_COUNT;
        let multiples = next_start_row / alignment + 1..=max_end_row / alignment;
        multiples.rev().map(|multiple| multiple * alignment).find(has_input_up_to)
    }
}
