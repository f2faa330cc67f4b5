//! Decodes the parsed code-blocks of one tile on several threads.
//!
//! If the tile is partitioned, each task runs only two wavelet levels. An earlier *stage* first writes the lower levels
//! to LL planes, and is partitioned in the same way. Their large code-blocks are then not decoded by every task.

use super::AreaRequest;
use super::region::RegionDecoder;
use crate::parallel::{BoundaryCosts, Partition, PlaneWindow, RowBuffer, SharedOutput, Task, parallel_for};
use crate::{BlockCoderType, Error};
use jphast_core::block;
use jphast_core::internal::pipeline::{NullRowSource, RowSource, Synthesis, SynthesisStage, TileData, TileRegion};
use jphast_core::internal::tile::{Resolution, Tile};
use std::sync::atomic::Ordering;

/// The number of wavelet levels in a stage that reads LL planes. Those have 1/16 of its samples.
pub(super) const STAGE_LEVEL_COUNT: u8 = 2;
/// With fewer tasks for each group of components, repeating the lower levels costs less than another stage.
const MIN_STAGED_TASK_COUNT: usize = 3;
/// A region that fits a workspace of `max_memory` divided by this is within the limit without a check. The margin is
/// needed because the limit applies to `arena_len`, which is an upper bound on the bytes that are used.
const UNCHECKED_WORKSPACE_DIVISOR: u64 = 16;

/// The reusable memory of one stage.
#[derive(Default)]
pub(super) struct StageBuffers {
    tasks: Vec<Task>,
    /// The stage's input.
    pub ll_planes: RowBuffer,
}

/// The state that all stages of one tile share.
pub(super) struct TileSynthesis<'a> {
    pub decoder: &'a RegionDecoder<'a>,
    pub tile: &'a Tile<'a>,
    pub region: &'a TileRegion,
    pub data: TileData<'a>,
    /// The number of threads to partition the tile for.
    pub thread_count: usize,
}

/// The levels of one stage, and its buffers.
#[derive(Clone, Copy)]
struct StageIo<'a> {
    reduction: u8,
    /// The LL planes [`STAGE_LEVEL_COUNT`] levels below the output, or `None` to decode all levels.
    input: Option<&'a RowBuffer>,
    output: &'a SharedOutput<'a>,
}

impl TileSynthesis<'_> {
    /// Decodes the region into the decoder's output. `ll_planes` is the result of [`Self::decode_ll_planes`] for
    /// [`STAGE_LEVEL_COUNT`] levels below that, if the caller has it.
    pub fn decode_samples(&self, ll_planes: Option<&RowBuffer>) -> Result<(), Error> {
        self.run_stage(StageIo { reduction: self.output_reduction(), input: ll_planes, output: &self.decoder.output })
    }

    /// Replaces `planes` with what the region requires of the resolutions with `reduction`. Returns `false`, and
    /// decodes nothing, if the tile has too few levels or the planes would exceed the memory limit.
    pub fn decode_ll_planes(&self, reduction: u8, planes: &mut RowBuffer) -> Result<bool, Error> {
        let component_count = self.decoder.request.input.window.component_count;
        let windows = self.tile.components().take(component_count);
        let windows: &mut dyn Iterator<Item = _> =
            &mut windows.map(|resolutions| find_ll_window(resolutions, self.region, reduction));
        // On a 32-bit target, the offsets in a row of an LL plane could otherwise overflow.
        let is_addressable = usize::try_from(u64::from(self.tile.rect.x.len()) * size_of::<i64>() as u64).is_ok();
        if !is_addressable || self.tile.resolutions[0].reduction < reduction {
            return Ok(false);
        }
        let max_len = self.decoder.request.parser.limits.max_memory;
        let Some(output) = planes.allocate_windows(windows, max_len) else { return Ok(false) };
        self.run_stage(StageIo { reduction, input: None, output: &output }).map(|()| true)
    }

    fn output_reduction(&self) -> u8 {
        self.decoder.request.input.window.reduction
    }

    /// Runs the stage `io` in parallel, after an earlier stage if it has no input and that saves time.
    fn run_stage(&self, io: StageIo) -> Result<(), Error> {
        let partition = self.partition_stage(io.reduction);
        if self.thread_count == 1 {
            return self.run_task(io, &partition, &partition.to_single_task());
        }
        self.decoder.cpu.stage_buffers.with_item(|StageBuffers { tasks, ll_planes }| {
            partition.list_tasks(tasks);
            let has_earlier_stage = io.input.is_none()
                && tasks.len() >= MIN_STAGED_TASK_COUNT * partition.group_count()
                && self.decode_ll_planes(io.reduction + STAGE_LEVEL_COUNT, ll_planes)?;
            let io = StageIo { input: io.input.or(has_earlier_stage.then_some(ll_planes)), ..io };
            parallel_for(self.thread_count, tasks.len(), |index| self.run_task(io, &partition, &tasks[index]))
        })
    }

    fn partition_stage(&self, reduction: u8) -> Partition {
        let is_final = reduction == self.output_reduction();
        let area = self.region.area().reduce_levels(reduction - self.output_reduction());
        let component_count = self.decoder.request.input.window.component_count;
        let [x_grid, y_grid] = TileRegion::compute_partition_grid(self.tile, reduction, STAGE_LEVEL_COUNT);
        let mut partition = Partition {
            area,
            // A vertical boundary repeats one column of code-blocks of each level, even within a block, so halving the
            // spacing costs nothing.
            grid: [[x_grid[0].div_ceil(2), x_grid[1]], y_grid],
            boundary_costs: match self.tile.resolutions[0].block_style.coder_type() {
                BlockCoderType::Ht => BoundaryCosts::HT_DECODING,
                _ => BoundaryCosts::PART1_DECODING,
            },
            component_count,
            group_len: component_count,
            sample_count: area.area().saturating_mul(component_count as u64),
            thread_count: self.thread_count,
        };
        if !is_final || self.region.has_independent_components() {
            partition = partition.with_groups(is_final.then_some(self.decoder.layout));
        }
        // Boundaries that suit both levels repeat the least work, but may be too far apart.
        if self.thread_count > 1 && partition.count_units() < 2 * self.thread_count as u64 {
            partition.grid = TileRegion::compute_partition_grid(self.tile, reduction, 1);
        }
        partition
    }

    fn run_task(&self, io: StageIo, partition: &Partition, task: &Task) -> Result<(), Error> {
        partition.for_each_pipeline(task, &mut |part| self.run_pipeline(io, &part))
    }

    /// Decodes `part` on the current thread.
    fn run_pipeline(&self, io: StageIo, part: &Task) -> Result<(), Error> {
        let AreaRequest { parser, area, simd, .. } = self.decoder.request;
        let StageIo { reduction, input, output } = io;
        let is_final = reduction == self.output_reduction();
        let tile = self.tile.select_components(part.components.clone());
        let input_reduction = input.map(|_| reduction + STAGE_LEVEL_COUNT);
        let region = match input {
            None if is_final => self.region.intersect(part.area),
            _ => self.region.with_stage(SynthesisStage { reduction, input_reduction, area: part.area }),
        };
        let ll_reader = input.map(RowBuffer::reader);
        let ll_source = ll_reader.as_ref().map_or(&NullRowSource as &dyn RowSource, |reader| reader);
        let find_window = |plane: usize| match is_final {
            true => self.decoder.find_window(self.region.area().intersect(part.area), &part.components, plane),
            false => find_ll_window(tile.select_components(plane..plane + 1).resolutions, &region, reduction),
        };
        let compute_len = || {
            let synthesis_len = Synthesis::arena_len(tile.resolutions.iter().copied(), &region);
            let len = synthesis_len.saturating_add(block::Decoder::arena_len(simd));
            parser.limits.check_memory(len).map(|()| len)
        };
        let max_unchecked_len = parser.limits.max_memory / UNCHECKED_WORKSPACE_DIVISOR;
        parser.workspaces.with_checked_arena(max_unchecked_len, &compute_len, &mut |arena| {
            let mut block_decoder = block::Decoder::new(simd, arena)?;
            let mut synthesis = Synthesis::new(&tile, &region, area, simd, arena)?;
            // SAFETY: any two parts differ in their tile, their rectangle or their components, and so their windows are
            // disjoint. The planes of an `ImageViewMut` or a `RowBuffer` do not overlap.
            let mut writer = unsafe { output.region_writer(&find_window) };
            let result = synthesis.run_stage(u32::MAX, self.data, &mut block_decoder, ll_source, &mut writer);
            if let count @ 1.. = block_decoder.portable_block_count() {
                self.decoder.cpu.portable_block_count.fetch_add(count, Ordering::Relaxed);
            }
            Ok(result.map_err(Error::from))
        })
    }
}

/// Returns the part of an LL plane that `region` accesses. The plane is the one of `resolutions` with `reduction`, and
/// is empty if there is none.
fn find_ll_window(resolutions: &[Resolution], region: &TileRegion, reduction: u8) -> PlaneWindow {
    let resolution = resolutions.iter().find(|resolution| resolution.reduction == reduction);
    let (rows, bytes) = resolution.map(|resolution| region.compute_ll_window(resolution)).unwrap_or_default();
    PlaneWindow { rows, bytes, channels: None }
}
