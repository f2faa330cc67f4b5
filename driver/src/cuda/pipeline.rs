//! A device with the kernels of one direction loaded, and the batches that are in flight on it.

use super::batch::{BatchLayout, KernelJobs};
use super::batch_resources::BatchResources;
use super::context::{ContextGuard, open_device};
use super::kernels::KernelModule;
use super::pinned::DownloadBuffer;
use super::plan::ItemPlan;
use crate::backend::Submission;
use crate::cuda::work_item::{ItemOutput, WorkItem};
use crate::parallel::CpuContext;
use crate::{GpuError, GpuOptions};
use cust::context::Context;
use cust::device::Device;
use cust::device::DeviceAttribute::{ComputeCapabilityMajor, ComputeCapabilityMinor, MultiprocessorCount};
use std::collections::VecDeque;
use std::sync::Arc;

/// One batch can be uploading while another is in the kernels and a third is downloading.
const MAX_BATCHES_IN_FLIGHT: usize = 3;
const OUT_OF_MEMORY: i32 = cust::sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY as i32;
/// This fits about 300 blocks of 64x64, so the kernels with one thread for each block give each of a multiprocessor's
/// four schedulers more than two warps.
const BATCH_BYTES_PER_MULTIPROCESSOR: u64 = 8 << 20;
/// A batch is limited to the device's memory divided by this, so that the batches in flight leave most of it to the
/// caller.
const DEVICE_MEMORY_DIVISOR: u64 = 16;
/// A batch's transfers are limited to its device memory limit divided by this. With larger transfers the PCIe bus is
/// the bottleneck, and a larger batch only takes more pinned memory.
const TRANSFER_DIVISOR: u64 = 16;
/// The number of resident warps in most wavelet kernels.
const WARPS_PER_MULTIPROCESSOR: u64 = 32;
/// The `sm_75` target of the PTX.
const MIN_COMPUTE_CAPABILITY: [i32; 2] = [7, 5];

/// A batch is full when its items reach either limit.
#[derive(Clone, Copy)]
struct BatchLimits {
    device_bytes: u64,
    transfer_bytes: u64,
}

impl BatchLimits {
    fn new(options: &GpuOptions, device: Device, multiprocessor_count: u64) -> Result<Self, GpuError> {
        if options.wave_bytes > 0 {
            return Ok(Self { device_bytes: options.wave_bytes.into(), transfer_bytes: u64::MAX });
        }
        let total_memory = device.total_memory()? as u64;
        let device_bytes =
            (multiprocessor_count * BATCH_BYTES_PER_MULTIPROCESSOR).min(total_memory / DEVICE_MEMORY_DIVISOR);
        Ok(Self { device_bytes, transfer_bytes: device_bytes / TRANSFER_DIVISOR })
    }

    /// Returns a function that adds one item to a batch, which starts empty, and returns whether the batch is then
    /// full.
    fn make_is_full_predicate<J: KernelJobs>(self) -> impl FnMut(&ItemPlan<J>) -> bool {
        let mut device_bytes = 0;
        let mut transfer_bytes = 0;
        move |plan| {
            device_bytes += plan.device_len();
            transfer_bytes += plan.transfer_len();
            device_bytes >= self.device_bytes || transfer_bytes >= self.transfer_bytes
        }
    }
}

/// Runs up to [`MAX_BATCHES_IN_FLIGHT`] batches concurrently, and completes them in submission order.
pub(crate) struct CudaPipeline {
    /// The resources of the batches in flight, oldest first.
    busy_resources: VecDeque<BatchResources>,
    idle_resources: Vec<BatchResources>,
    /// `None` only during `drop`.
    kernels: Option<KernelModule>,
    context: Arc<Context>,
    /// The number of warps that occupies all multiprocessors.
    warp_count: u64,
    /// This and `limits` shrink when an allocation fails.
    max_batch_count: usize,
    limits: BatchLimits,
}

// SAFETY: CUDA handles may be used from any thread on which their context is current, and each method that uses them
// enters the context. No method that takes `&self` calls the CUDA driver.
unsafe impl Send for CudaPipeline {}
// SAFETY: no method that takes `&self` calls the CUDA driver.
unsafe impl Sync for CudaPipeline {}

impl CudaPipeline {
    /// Starts CUDA, and loads the kernels for `J`.
    pub fn start<J: KernelJobs>(options: &GpuOptions) -> Result<Self, GpuError> {
        let (device, context) = open_device(options.device)?;
        let capability = [device.get_attribute(ComputeCapabilityMajor)?, device.get_attribute(ComputeCapabilityMinor)?];
        if capability < MIN_COMPUTE_CAPABILITY {
            return Err(GpuError::ComputeCapability { name: device.name()?, capability });
        }
        let multiprocessor_count = device.get_attribute(MultiprocessorCount)?.max(1) as u64;
        let limits = BatchLimits::new(options, device, multiprocessor_count)?;
        let context = Arc::new(context);
        let _guard = ContextGuard::enter(&context)?;
        Ok(Self {
            busy_resources: VecDeque::new(),
            idle_resources: Vec::new(),
            kernels: Some(KernelModule::load(J::PTX, J::KERNELS)?),
            context: context.clone(),
            warp_count: multiprocessor_count * WARPS_PER_MULTIPROCESSOR,
            max_batch_count: MAX_BATCHES_IN_FLIGHT,
            limits,
        })
    }

    pub fn can_accept_batch(&self) -> bool {
        self.busy_resources.len() < self.max_batch_count
    }

    pub fn is_idle(&self) -> bool {
        self.busy_resources.is_empty()
    }

    /// Returns whether `plans` reach a batch limit.
    pub fn fills_batch<'a, J: KernelJobs + 'a>(&self, mut plans: impl Iterator<Item = &'a ItemPlan<J>>) -> bool {
        plans.any(self.limits.make_is_full_predicate())
    }

    /// Starts a batch with the leading `items`, up to the batch limits. [`Self::can_accept_batch`] must be true.
    ///
    /// # Safety
    /// The items' inputs must stay allocated and unchanged until [`Self::wait_for_caller_memory`] returns or `self` is
    /// dropped.
    pub unsafe fn submit<'a, J: KernelJobs + 'a>(
        &mut self,
        items: impl Iterator<Item = WorkItem<'a, J>>,
        cpu_context: &mut CpuContext,
    ) -> Result<Submission, GpuError> {
        let _guard = ContextGuard::enter(&self.context)?;
        let mut is_full = self.limits.make_is_full_predicate();
        let mut batch_items = Vec::new();
        for item in items {
            let plan = item.plan;
            batch_items.push(item);
            if is_full(plan) {
                break;
            }
        }
        let layout = BatchLayout::new(batch_items, self.warp_count);
        let uploads = layout.plan_uploads(cpu_context.thread_count());
        let item_count = layout.item_count();
        let mut resources = self.idle_resources.pop().map_or_else(|| BatchResources::new(&self.context), Ok)?;
        match resources.reserve(&layout, &uploads) {
            Err(error @ GpuError::DriverCall { code: OUT_OF_MEMORY, .. }) => {
                let can_retry = self.reduce_memory(layout.len, item_count);
                return Ok(if can_retry { Submission::RetryWithLessMemory } else { Submission::TooLarge(error) });
            }
            result => result?,
        }
        let kernels = self.kernels.as_ref().expect("the kernels are loaded");
        // SAFETY: the caller guarantees that the inputs stay valid.
        unsafe { self.busy_resources.push_back_mut(resources).submit(layout, &uploads, kernels, cpu_context) }?;
        Ok(Submission::Accepted(item_count))
    }

    /// Reacts to a failed allocation of `batch_len` bytes: keeps fewer batches in flight or, if there is only one,
    /// makes batches smaller. Returns `false` if neither is possible.
    fn reduce_memory(&mut self, batch_len: u64, item_count: usize) -> bool {
        let has_other_resources = !self.busy_resources.is_empty() || !self.idle_resources.is_empty();
        if has_other_resources {
            self.max_batch_count = self.busy_resources.len().max(1);
            self.idle_resources.clear();
        } else if item_count > 1 {
            self.limits.device_bytes = self.limits.device_bytes.min(batch_len) / 2;
        }
        has_other_resources || item_count > 1
    }

    /// Returns whether the oldest batch needs [`Self::queue_deferred_steps`].
    pub fn has_deferred_steps(&self) -> bool {
        self.busy_resources.front().is_some_and(BatchResources::has_deferred_steps)
    }

    /// Queues the steps of the oldest batch that write to the caller's memory. `outputs` starts with the host buffer of
    /// each of its frames.
    ///
    /// # Safety
    /// The items' outputs must stay allocated and unused until [`Self::wait_for_caller_memory`] returns or `self` is
    /// dropped.
    pub unsafe fn queue_deferred_steps(&mut self, outputs: &mut [&mut [u8]]) -> Result<(), GpuError> {
        let _guard = ContextGuard::enter(&self.context)?;
        let kernels = self.kernels.as_ref().expect("the kernels are loaded");
        // SAFETY: the caller guarantees that the outputs stay valid.
        unsafe { self.busy_resources[0].queue_deferred_steps(outputs, kernels) }
    }

    /// For each encoded batch whose packet lengths have arrived: runs the codestream writer to compute the packets'
    /// offsets, allocates pinned memory if necessary, and queues the `gather` kernel and the download. It does not wait
    /// for a batch.
    pub fn queue_ready_assemblies(&mut self) -> Result<(), GpuError> {
        self.for_each_batch(BatchResources::queue_assembly_if_ready)
    }

    /// Waits for the oldest batch, and calls `receive` with its items' outputs and the buffer that contains their
    /// bytes.
    pub fn complete_batch(&mut self, receive: impl FnOnce(&[ItemOutput], &mut DownloadBuffer)) -> Result<(), GpuError> {
        let _guard = ContextGuard::enter(&self.context)?;
        self.busy_resources[0].wait_until_queued(self.kernels.as_ref().expect("the kernels are loaded"))?;
        self.queue_ready_assemblies()?;
        let (outputs, buffer) = self.busy_resources[0].wait_for_outputs()?;
        receive(outputs, buffer);
        self.idle_resources.extend(self.busy_resources.pop_front());
        self.queue_ready_assemblies()
    }

    /// Blocks until no queued work accesses the caller's memory, and then calls [`Self::queue_ready_assemblies`].
    pub fn wait_for_caller_memory(&mut self) -> Result<(), GpuError> {
        if self.busy_resources.iter().any(BatchResources::needs_host_action) {
            self.for_each_batch(|resources, _| resources.wait_for_caller_memory())?;
            self.queue_ready_assemblies()?;
        }
        Ok(())
    }

    /// Waits for all batches, and discards their results.
    pub fn discard_batches(&mut self) -> Result<(), GpuError> {
        self.for_each_batch(|resources, _| resources.discard_batch())?;
        self.idle_resources.extend(self.busy_resources.drain(..));
        Ok(())
    }

    fn for_each_batch(
        &mut self,
        action: impl Fn(&mut BatchResources, &KernelModule) -> Result<(), GpuError>,
    ) -> Result<(), GpuError> {
        let Some(kernels) = self.kernels.as_ref().filter(|_| !self.busy_resources.is_empty()) else { return Ok(()) };
        let _guard = ContextGuard::enter(&self.context)?;
        self.busy_resources.iter_mut().try_for_each(|resources| action(resources, kernels))
    }
}

impl Drop for CudaPipeline {
    fn drop(&mut self) {
        let _guard = ContextGuard::enter_for_drop(&self.context);
        self.busy_resources.clear();
        self.idle_resources.clear();
        self.kernels = None;
    }
}
