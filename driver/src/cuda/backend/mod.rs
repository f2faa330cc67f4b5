//! The CUDA implementation of the backend interface. `encode` and `decode` check that the kernels support a frame, plan
//! its work items, and receive their outputs. This module adapts [`CudaPipeline`] to both directions.

mod decode;
mod encode;

use super::batch::KernelJobs;
use super::pinned::DownloadBuffer;
use super::pipeline::CudaPipeline;
use super::plan::ItemPlan;
use super::work_item::{HostInput, ItemOutput, WorkItem};
use crate::backend::{
    AssignItems, CodecBackend, CompletedItems, DevicePipeline, DevicePlan, Direction, GpuBackend, PendingItems,
    Submission,
};
use crate::image::Bytes;
use crate::parallel::CpuContext;
use crate::{GpuError, GpuOptions};

/// The GPU backend of both directions. It has no state until a pipeline is started.
pub(crate) struct CudaBackend;

/// The parts of the pipeline that differ between encoding and decoding.
trait CudaDirection: Direction {
    type KernelJobs: KernelJobs + 'static;

    fn into_host_buffers(io: Self::FrameIo<'_>) -> HostBuffers<'_>;

    /// Moves the `outputs` of a batch from `buffer` to the frames of `completed_items`.
    fn receive_outputs(
        parameters: &Self::Parameters,
        completed_items: Vec<CompletedItems<Self>>,
        outputs: &[ItemOutput],
        buffer: &mut DownloadBuffer,
        cpu_context: &mut CpuContext,
    );
}

/// The host memory of a frame that the device may access directly.
struct HostBuffers<'a> {
    input: HostInput<'a>,
    /// Empty unless the frame decodes to host memory.
    output: &'a mut [u8],
}

fn downcast_plan<J: 'static>(plan: &DevicePlan) -> &ItemPlan<J> {
    plan.downcast_ref().expect("`CudaBackend` made the plan, for the same direction")
}

/// Checks that `samples` are in host memory or on `device`.
fn check_device(samples: Bytes, device: u32) -> Result<(), GpuError> {
    match samples.device() {
        Some(actual) if actual != device => Err(GpuError::OtherDevice { actual, expected: device }),
        _ => Ok(()),
    }
}

/// Checks that the kernels, which compute in 32 bits, can represent the samples of `components`.
fn check_bit_depths(mut components: impl Iterator<Item = crate::Component>) -> Result<(), GpuError> {
    const MAX_DEPTH: u8 = 24;
    if components.any(|component| component.float || component.depth > MAX_DEPTH) {
        return Err(GpuError::HighBitDepth);
    }
    Ok(())
}

impl<D: CudaDirection> GpuBackend<D> for CudaBackend
where
    Self: CodecBackend<D>,
{
    fn start_pipeline(&self, options: &GpuOptions) -> Result<Box<dyn DevicePipeline<D>>, GpuError> {
        let pipeline = CudaPipeline::start::<D::KernelJobs>(options)?;
        Ok(Box::new(PipelineAdapter { pipeline }))
    }
}

struct PipelineAdapter {
    pipeline: CudaPipeline,
}

impl<D: CudaDirection> DevicePipeline<D> for PipelineAdapter {
    fn can_accept_batch(&self) -> bool {
        self.pipeline.can_accept_batch()
    }

    fn is_idle(&self) -> bool {
        self.pipeline.is_idle()
    }

    fn fills_batch(&self, plans: &mut dyn Iterator<Item = &DevicePlan>) -> bool {
        self.pipeline.fills_batch(plans.map(downcast_plan::<D::KernelJobs>))
    }

    unsafe fn submit_batch(
        &mut self,
        pending_items: &mut dyn Iterator<Item = PendingItems<'_, D>>,
        cpu_context: &mut CpuContext,
    ) -> Result<Submission, GpuError> {
        let items = pending_items.enumerate().flat_map(|(frame_index, pending)| {
            let HostBuffers { input, output } = D::into_host_buffers(pending.io);
            let output: &[u8] = if pending.allows_direct_output { output } else { &[] };
            let plans = pending.plans.iter().map(downcast_plan::<D::KernelJobs>);
            plans.map(move |plan| WorkItem { plan, frame_index, input, output })
        });
        // SAFETY: the caller gives the same guarantee.
        unsafe { self.pipeline.submit(items, cpu_context) }
    }

    fn has_deferred_steps(&self) -> bool {
        self.pipeline.has_deferred_steps()
    }

    unsafe fn queue_deferred_steps(&mut self, frame_ios: Vec<D::FrameIo<'_>>) -> Result<(), GpuError> {
        let mut outputs: Vec<_> = frame_ios.into_iter().map(|io| D::into_host_buffers(io).output).collect();
        // SAFETY: the caller gives the same guarantee.
        unsafe { self.pipeline.queue_deferred_steps(&mut outputs) }
    }

    fn poll(&mut self) -> Result<(), GpuError> {
        self.pipeline.queue_ready_assemblies()
    }

    fn complete_batch(
        &mut self,
        parameters: &D::Parameters,
        assign_items: AssignItems<'_, D>,
        cpu_context: &mut CpuContext,
    ) -> Result<(), GpuError> {
        self.pipeline.complete_batch(|outputs, buffer| {
            let validity: Vec<_> = outputs.iter().map(|output| output.is_valid).collect();
            D::receive_outputs(parameters, assign_items(&validity), outputs, buffer, cpu_context);
        })
    }

    fn wait_for_caller_memory(&mut self) -> Result<(), GpuError> {
        self.pipeline.wait_for_caller_memory()
    }

    fn discard_batches(&mut self) -> Result<(), GpuError> {
        self.pipeline.discard_batches()
    }
}
