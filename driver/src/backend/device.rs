//! The asynchronous half of the backend interface: batches of work items on a device.

use super::{CodecBackend, Direction};
use crate::parallel::CpuContext;
use crate::{GpuError, GpuOptions};
use std::any::Any;
use std::ops::Range;

/// The plan of one work item. Only the backend that made it knows its type.
pub(crate) type DevicePlan = Box<dyn Any + Send + Sync>;

/// A backend whose frames leave work items for a device. Processing a frame makes no call to the device's driver.
pub(crate) trait GpuBackend<D: Direction>: CodecBackend<D> {
    /// Starts the device of `options`, and loads the kernels.
    fn start_pipeline(&self, options: &GpuOptions) -> Result<Box<dyn DevicePipeline<D>>, GpuError>;
}

/// The work items of one frame that have not been submitted.
pub(crate) struct PendingItems<'a, D: Direction> {
    pub io: D::FrameIo<'a>,
    pub plans: &'a [DevicePlan],
    /// Whether the device may write directly to the frame's host buffer. That holds only for a frame of one item: with
    /// more, the frame would be borrowed again while the device writes to it.
    pub allows_direct_output: bool,
}

/// The result of [`DevicePipeline::submit_batch`].
pub(crate) enum Submission {
    /// A batch has started with this number of items.
    Accepted(usize),
    /// An allocation failed, and no batch has started. The next attempt will use less memory.
    RetryWithLessMemory,
    /// The first item does not fit the device's memory even by itself.
    TooLarge(GpuError),
}

/// The work items of one frame that a batch has completed, all of which are valid.
pub(crate) struct CompletedItems<'a, D: Direction> {
    pub io: D::FrameIo<'a>,
    pub plans: &'a [DevicePlan],
    /// The indexes of the items within the batch.
    pub batch_indexes: Range<usize>,
    /// Whether they include the frame's first item, and its last.
    pub has_first_item: bool,
    pub has_last_item: bool,
}

/// Takes the validity of each item of a completed batch, and returns the frames that receive the valid items. An item
/// is invalid if the kernels found a sample out of range or a corrupt code-block.
///
/// This is a callback because the outputs of a batch are borrowed from the pipeline, and are valid only during
/// [`DevicePipeline::complete_batch`], while only the scheduler knows their frames. It is boxed because it is called by
/// value through a trait object, so that it can return its exclusive borrows of those frames.
pub(crate) type AssignItems<'a, D> = Box<dyn FnOnce(&[bool]) -> Vec<CompletedItems<'a, D>> + 'a>;

/// A running device, which completes batches in the order of their submission. Dropping it waits for all queued work.
pub(crate) trait DevicePipeline<D: Direction>: Send + Sync {
    /// Returns whether another batch can be submitted.
    fn can_accept_batch(&self) -> bool;

    /// Returns whether no batch is in flight.
    fn is_idle(&self) -> bool;

    /// Returns whether `plans` are enough for a full batch.
    fn fills_batch(&self, plans: &mut dyn Iterator<Item = &DevicePlan>) -> bool;

    /// Starts a batch with the first items of `pending_items`. There must be a free slot.
    ///
    /// # Safety
    /// The frames' inputs must stay allocated and unchanged until [`Self::wait_for_caller_memory`] or the drop.
    unsafe fn submit_batch(
        &mut self,
        pending_items: &mut dyn Iterator<Item = PendingItems<'_, D>>,
        cpu_context: &mut CpuContext,
    ) -> Result<Submission, GpuError>;

    /// Returns whether the oldest batch needs [`Self::queue_deferred_steps`].
    fn has_deferred_steps(&self) -> bool;

    /// Queues the steps of the oldest batch that write to the caller's memory. `frame_ios` starts with an entry for
    /// each of that batch's frames.
    ///
    /// # Safety
    /// The frames' outputs must stay allocated and unused until [`Self::wait_for_caller_memory`], the completion of the
    /// batch, or the drop.
    unsafe fn queue_deferred_steps(&mut self, frame_ios: Vec<D::FrameIo<'_>>) -> Result<(), GpuError>;

    /// Queues the steps that the batches in flight are ready for, without blocking.
    fn poll(&mut self) -> Result<(), GpuError>;

    /// Waits for the oldest batch, calls `assign_items`, and moves the items' outputs to the frames that it returns.
    fn complete_batch(
        &mut self,
        parameters: &D::Parameters,
        assign_items: AssignItems<'_, D>,
        cpu_context: &mut CpuContext,
    ) -> Result<(), GpuError>;

    /// Blocks until no queued work accesses the caller's memory.
    fn wait_for_caller_memory(&mut self) -> Result<(), GpuError>;

    /// Waits for all batches, and discards their results.
    fn discard_batches(&mut self) -> Result<(), GpuError>;
}
