//! The host's part of encoding on the GPU: checking that the kernels support a frame, planning its tiles, and receiving
//! their codestream.

use super::{CudaBackend, CudaDirection, HostBuffers, check_bit_depths, check_device};
use crate::backend::{
    CodecBackend, CompletedItems, DevicePlan, Encode, EncodeFrameIo, EncodeParameters, EncodeWork, FrameResources,
};
use crate::cuda::pinned::DownloadBuffer;
use crate::cuda::plan::{EncodeKernelJobs, ItemPlan};
use crate::cuda::work_item::{HostInput, ItemOutput};
use crate::image::{ImageView, count_samples};
use crate::parallel::{CpuContext, append_outputs, parallel_map};
use crate::{Error, GpuError};
use jphast_core::Config;
use jphast_core::internal::tile::CodingParameters;

/// The kernels count the bytes of a packet in 32 bits.
const MAX_TILE_LEN: u64 = u32::MAX as u64;
/// No sample is coded in this many bytes, so smaller images skip the check of each tile against [`MAX_TILE_LEN`].
const MAX_BYTES_PER_SAMPLE: u64 = 256;

impl CodecBackend<Encode> for CudaBackend {
    fn process_frame(
        &self,
        parameters: &EncodeParameters,
        io: &mut EncodeFrameIo,
        resources: FrameResources,
    ) -> Result<Vec<DevicePlan>, Error> {
        match io.work {
            EncodeWork::Image(image) => plan_image(image, parameters, resources),
            EncodeWork::Blocks(blocks) => {
                blocks.iter().try_for_each(|block| check_device(block.bytes, resources.device))?;
                Ok(vec![Box::new(ItemPlan::<EncodeKernelJobs>::for_blocks(blocks))])
            }
        }
    }
}

/// Returns a plan for each tile of `image`.
fn plan_image(
    image: ImageView,
    parameters: &EncodeParameters,
    resources: FrameResources,
) -> Result<Vec<DevicePlan>, Error> {
    check_device(image.bytes, resources.device)?;
    if image.raw_planes.is_some() {
        return Err(GpuError::RawPlanes.into());
    }
    if parameters.stream_limit.is_some() {
        return Err(GpuError::StreamLimit.into());
    }
    let config = image.build_config(&parameters.settings)?;
    check_support(image, &config)?;
    parallel_map(resources.thread_count, config.grid().tile_count() as usize, |tile_index| {
        Ok(Box::new(ItemPlan::<EncodeKernelJobs>::for_tile(image, &config, tile_index as u32)?) as DevicePlan)
    })
}

fn check_support(image: ImageView, config: &Config) -> Result<(), GpuError> {
    if config.max_bytes().is_some() {
        return Err(GpuError::TargetSize);
    }
    check_bit_depths(image.format.components.iter().copied())?;
    let is_large = count_samples(image.format) > MAX_TILE_LEN / MAX_BYTES_PER_SAMPLE;
    let mut tile_indexes = 0..config.grid().tile_count() as u32;
    if is_large && tile_indexes.any(|index| config.max_tile_len(index) > MAX_TILE_LEN) {
        return Err(GpuError::TileTooLarge);
    }
    Ok(())
}

impl CudaDirection for Encode {
    type KernelJobs = EncodeKernelJobs;

    fn into_host_buffers(io: Self::FrameIo<'_>) -> HostBuffers<'_> {
        let input = match io.work {
            EncodeWork::Image(image) => HostInput::Single(image.bytes),
            EncodeWork::Blocks(blocks) => HostInput::Blocks(blocks),
        };
        HostBuffers { input, output: &mut [] }
    }

    fn receive_outputs(
        parameters: &EncodeParameters,
        mut completed_items: Vec<CompletedItems<Self>>,
        outputs: &[ItemOutput],
        buffer: &mut DownloadBuffer,
        cpu_context: &mut CpuContext,
    ) {
        let find_bytes = |items: &CompletedItems<Self>| {
            outputs[items.batch_indexes.start].range.start..outputs[items.batch_indexes.end - 1].range.end
        };
        for items in completed_items.iter_mut().filter(|_| parameters.settings.framing.tlm) {
            let range = find_bytes(items);
            let output = &mut *items.io.output;
            for tile in &outputs[items.batch_indexes.clone()] {
                output.tlm_entries.add_tile(tile.main_header_len, &tile.part_lens);
            }
            // The main header is in the first item, which an earlier batch may have delivered.
            if items.has_last_item && items.has_first_item {
                output.tlm_entries.write(&mut buffer.bytes_mut()[range]);
            } else if items.has_last_item {
                output.tlm_entries.write(&mut output.owned);
            }
        }

        let shared_buffer = buffer.share();
        let mut copies = Vec::new();
        for items in completed_items {
            let range = find_bytes(&items);
            let output = items.io.output;
            let can_share = output.allows_sharing && items.has_first_item && items.has_last_item;
            match shared_buffer.as_ref().filter(|_| can_share) {
                Some(shared_buffer) => output.shared = Some(shared_buffer.slice(range)),
                None => copies.push((&mut output.owned, &buffer.bytes()[range])),
            }
        }
        append_outputs(copies, cpu_context);
    }
}
