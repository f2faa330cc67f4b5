//! The host's part of decoding on the GPU: checking that the kernels support a file, reading its packet headers, and
//! receiving its samples.

use super::{CudaBackend, CudaDirection, HostBuffers, check_bit_depths, check_device, downcast_plan};
use crate::backend::{CodecBackend, CompletedItems, Decode, DecodeFrameIo, DecodeWork, DevicePlan, FrameResources};
use crate::cuda::pinned::DownloadBuffer;
use crate::cuda::plan::{DecodeKernelJobs, ItemPlan, MemoryBudget};
use crate::cuda::work_item::{HostInput, ItemOutput};
use crate::image::{Bytes, ImageView};
use crate::parallel::{CpuContext, PackedRows, ScatterTarget, parallel_map, scatter_outputs};
use crate::parse::{InputParser, OpenedInput};
use crate::source::Fetcher;
use crate::{BlockCoderType, Completeness, Error, GpuError};
use jphast_core::Codestream;
use jphast_core::internal::codestream::{DecodeWindow, TilePart};
use jphast_core::internal::tile::{CodingParameters, Resolution};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

impl CodecBackend<Decode> for CudaBackend {
    fn process_frame(
        &self,
        parser: &InputParser,
        io: &mut DecodeFrameIo,
        resources: FrameResources,
    ) -> Result<Vec<DevicePlan>, Error> {
        check_device(io.work.output(), resources.device)?;
        plan_frame(parser, io, resources.thread_count).map_err(|error| match error {
            Error::Gpu(_) => error,
            // The CPU reports errors in the file, since it may find a different one first.
            _ => GpuError::InvalidInput.into(),
        })
    }
}

fn plan_frame(parser: &InputParser, io: &mut DecodeFrameIo, thread_count: usize) -> Result<Vec<DevicePlan>, Error> {
    match &io.work {
        DecodeWork::Blocks { blocks, coefficient_len, output } => {
            Ok(vec![Box::new(ItemPlan::<DecodeKernelJobs>::for_blocks(blocks, *coefficient_len, output.as_bytes())?)])
        }
        DecodeWork::Image { output, .. } if output.raw_planes.is_some() => Err(GpuError::RawPlanes.into()),
        DecodeWork::Image { input, output } => parser.with_opened_input(*input, output.format, |input| {
            let planner = ImagePlanner {
                parser,
                input,
                output: output.as_view(),
                budget: MemoryBudget::new(parser.limits),
                is_partial: AtomicBool::new(false),
            };
            let plans = planner.plan_tiles(thread_count)?;
            *io.completeness = if planner.is_partial.into_inner() { Completeness::Partial } else { input.completeness };
            Ok(plans)
        }),
    }
}

fn check_main_header(codestream: &Codestream) -> Result<(), GpuError> {
    if codestream.has_channel_mapping() {
        return Err(GpuError::ChannelMapping);
    }
    check_bit_depths(codestream.components())?;
    check_block_coder(codestream.defaults().first_component_style().block_style.coder_type())
}

fn check_block_coder(coder_type: BlockCoderType) -> Result<(), GpuError> {
    if coder_type == BlockCoderType::Ht { Ok(()) } else { Err(GpuError::Part1) }
}

/// Checks the parameters that a tile or a component may override.
fn check_resolution(resolution: &Resolution) -> Result<(), GpuError> {
    if resolution.roi_shift > 0 {
        Err(GpuError::Roi)
    } else if resolution.coefficient_len() > 4 {
        Err(GpuError::HighBitDepth)
    } else {
        check_block_coder(resolution.block_style.coder_type())
    }
}

/// The state that all threads share while they plan the tiles of one file.
struct ImagePlanner<'a> {
    parser: &'a InputParser,
    input: OpenedInput<'a>,
    output: ImageView<'a>,
    budget: MemoryBudget,
    /// Set if any tile lacks packets.
    is_partial: AtomicBool,
}

impl ImagePlanner<'_> {
    /// Returns a plan for each tile that has samples in the window.
    fn plan_tiles(&self, thread_count: usize) -> Result<Vec<DevicePlan>, Error> {
        let codestream = self.input.codestream;
        check_main_header(codestream)?;
        if self.parser.plan_conversion(codestream)?.is_some() {
            return Err(GpuError::Conversion.into());
        }
        let DecodeWindow { area, reduction, .. } = self.input.window;
        let grid = codestream.defaults().grid();
        let has_samples = |&index: &u32| !grid.tile_rect(index).reduce_levels(reduction).intersect(area).is_empty();
        let positions = grid.find_tiles_in(area, reduction).positions();
        let tile_indexes: Vec<_> = positions.map(|position| grid.tile_index(position)).filter(has_samples).collect();
        parallel_map(thread_count, tile_indexes.len(), |index| {
            Ok(Box::new(self.plan_tile(tile_indexes[index])?) as DevicePlan)
        })
    }

    fn plan_tile(&self, tile_index: u32) -> Result<ItemPlan<DecodeKernelJobs>, Error> {
        let parser = self.parser;
        let OpenedInput { source, window, .. } = self.input;
        let tile_parts = TilePart::find_for_tile(self.input.tile_parts, tile_index);
        parser.read_caches.with_item(|cache| {
            cache.clear();
            let fetcher = Fetcher { source, cache };
            let codestream = self.input.codestream.with_input(fetcher.input());
            let reader = codestream.open_tile(tile_index, tile_parts.first(), &window)?;
            parser.tile_packets.with_item(|packets| {
                let is_complete = parser.read_tile_packets(&reader, tile_parts, parser.limits, packets)?;
                self.is_partial.fetch_or(!is_complete, Relaxed);
                packets.resolutions().iter().try_for_each(check_resolution)?;
                let tile = reader.make_tile(packets.resolutions());
                ItemPlan::<DecodeKernelJobs>::for_tile(
                    &tile,
                    packets.parsed(),
                    source,
                    &window,
                    self.output,
                    &self.budget,
                )
            })
        })
    }
}

impl CudaDirection for Decode {
    type KernelJobs = DecodeKernelJobs;

    fn into_host_buffers(io: Self::FrameIo<'_>) -> HostBuffers<'_> {
        let input = HostInput::Single(Bytes::Host(io.work.input_bytes()));
        HostBuffers { input, output: io.work.into_output().into_host_slice().unwrap_or_default() }
    }

    fn receive_outputs(
        _parser: &InputParser,

        completed_items: Vec<CompletedItems<Self>>,
        outputs: &[ItemOutput],
        buffer: &mut DownloadBuffer,
        cpu_context: &mut CpuContext,
    ) {
        let mut targets = Vec::new();
        for items in completed_items {
            let mut sources = Vec::new();
            for (plan, output) in items.plans.iter().zip(&outputs[items.batch_indexes]) {
                // An item has no bytes here if the device has written its output directly.
                let mut remaining_bytes = &buffer.bytes()[output.range.clone()];
                for &target_range in downcast_plan::<DecodeKernelJobs>(plan).output_ranges() {
                    let bytes = remaining_bytes.split_off(..target_range.row_len * target_range.row_count);
                    sources.extend(bytes.map(|bytes| PackedRows { target_range, bytes }));
                }
            }
            targets.push(ScatterTarget { buffer: Self::into_host_buffers(items.io).output, sources });
        }
        // SAFETY: the items of a frame are different tiles or blocks, and the planes of an image do not overlap.
        unsafe { scatter_outputs(targets, cpu_context) };
    }
}
