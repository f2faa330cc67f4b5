//! The steps of the scheduler that move work items to the GPU and back.

use super::{FrameState, MAX_FRAMES_PER_GROUP, Scheduler, expect_io};
use crate::backend::{CompletedItems, DevicePlan, Direction, PendingItems, Submission};
use crate::dispatch::Frame;
use crate::{GpuError, Route};

/// A frame's work items, which are submitted and complete in order.
pub(super) struct GpuProgress {
    plans: Vec<DevicePlan>,
    submitted_count: usize,
    completed_count: usize,
    /// Whether all completed items are valid.
    is_valid: bool,
}

impl GpuProgress {
    pub fn new(plans: Vec<DevicePlan>) -> Self {
        Self { plans, submitted_count: 0, completed_count: 0, is_valid: true }
    }

    fn in_flight_count(&self) -> usize {
        self.submitted_count - self.completed_count
    }
}

impl FrameState {
    fn gpu_progress(&mut self) -> Option<&mut GpuProgress> {
        if let Self::OnGpu(progress) = self { Some(progress) } else { None }
    }

    /// Returns the plans of the items that have not been submitted.
    fn pending_plans(&self) -> &[DevicePlan] {
        if let Self::OnGpu(progress) = self { &progress.plans[progress.submitted_count..] } else { &[] }
    }

    fn has_pending_items(&self) -> bool {
        !self.pending_plans().is_empty()
    }
}

impl<D: Direction> Scheduler<'_, D> {
    /// Queues the steps that the batches in flight are ready for, without blocking.
    pub(super) fn resume_batches(&mut self) -> Result<(), GpuError> {
        let Some(gpu) = self.selector.running_gpu() else { return Ok(()) };
        let states = &self.state.frame_states;
        // Only the batch of the next result may write to the caller's memory, since the return waits for that.
        if gpu.has_deferred_steps() && states.front().is_some_and(FrameState::is_on_gpu) {
            let is_in_flight =
                |state: &FrameState| matches!(state, FrameState::OnGpu(progress) if progress.in_flight_count() > 0);
            let in_flight = self.frames.frames().zip(states).filter(|(_, state)| is_in_flight(state));
            let frame_ios = in_flight.map(|(frame, _)| expect_io(frame)).collect();
            // SAFETY: the queue holds the frames, and neither uses these outputs nor returns before it has waited.
            unsafe { gpu.queue_deferred_steps(frame_ios) }?;
        }
        gpu.poll()
    }

    /// Returns whether there are pending items, and waiting for more would not make a better batch.
    pub(super) fn is_batch_ready(&mut self) -> bool {
        let Some(gpu) = self.selector.running_gpu() else { return false };
        let Some(first_pending) = self.state.frame_states.iter().position(FrameState::has_pending_items) else {
            return false;
        };
        let states = self.state.frame_states.range(first_pending..);
        gpu.is_idle()
            || self.state.is_input_exhausted
            || states.len() >= MAX_FRAMES_PER_GROUP
            || !states.clone().all(FrameState::is_on_gpu)
            || gpu.fills_batch(&mut states.flat_map(FrameState::pending_plans))
    }

    /// Submits the first pending items as a batch. The GPU must have a free slot.
    pub(super) fn submit_batch(&mut self) -> Result<(), GpuError> {
        let gpu = self.selector.running_gpu().expect("the GPU has a free slot");
        let states = &mut self.state.frame_states;
        let pending = self.frames.frames().zip(&*states).filter(|(_, state)| state.has_pending_items());
        let mut pending_items = pending.map(|(frame, state)| PendingItems {
            io: expect_io(frame),
            plans: state.pending_plans(),
            allows_direct_output: matches!(state, FrameState::OnGpu(progress) if progress.plans.len() == 1),
        });
        // SAFETY: the queue holds the frames, only reads their inputs, and does not return before it has waited.
        let submission = unsafe { gpu.submit_batch(&mut pending_items, self.cpu_context) }?;
        drop(pending_items);
        match submission {
            Submission::Accepted(mut unassigned_count) => {
                for progress in states.iter_mut().filter_map(FrameState::gpu_progress) {
                    let count = unassigned_count.min(progress.plans.len() - progress.submitted_count);
                    progress.submitted_count += count;
                    unassigned_count -= count;
                }
            }
            // The items are still pending, so a later step submits them again.
            Submission::RetryWithLessMemory => {}
            Submission::TooLarge(cause) => {
                let state = states.iter_mut().find(|state| state.has_pending_items()).expect("an item is pending");
                *state = FrameState::after_gpu_error(cause.into(), self.selector);
            }
        }
        Ok(())
    }

    /// Waits for the oldest batch, gives its outputs to their frames, and retires the frames that it completes.
    pub(super) fn complete_batch(&mut self) -> Result<(), GpuError> {
        let gpu = self.selector.running_gpu().expect("the first frame is on the GPU");
        let frames = self.frames.frames().zip(&mut self.state.frame_states);
        gpu.complete_batch(self.parameters, Box::new(|validity| assign_items(frames, validity)), self.cpu_context)?;
        for state in &mut self.state.frame_states {
            let Some(progress) = state.gpu_progress() else { continue };
            if progress.completed_count < progress.plans.len() {
                break;
            }
            *state = if progress.is_valid {
                FrameState::Done(Ok(Route::Gpu(self.selector.device())))
            } else {
                FrameState::after_gpu_error(GpuError::InvalidInput.into(), self.selector)
            };
        }
        Ok(())
    }

    /// Drops the GPU, which waits for all its work, and gives its frames to the CPU or fails them with `error`.
    pub(super) fn abort_gpu_frames(&mut self, error: &GpuError) {
        self.selector.disable_gpu(error.clone());
        for state in self.state.frame_states.iter_mut().filter(|state| state.is_on_gpu()) {
            *state = FrameState::after_gpu_error(error.clone().into(), self.selector);
        }
    }
}

/// Marks the oldest items in flight as completed, one for each entry of `validity`. Returns those of the `frames` whose
/// items are all valid so far.
fn assign_items<'a, D: Direction>(
    frames: impl Iterator<Item = (&'a mut dyn Frame<D>, &'a mut FrameState)>,
    validity: &[bool],
) -> Vec<CompletedItems<'a, D>> {
    let mut completed = Vec::new();
    let mut next_batch_index = 0;
    for (frame, state) in frames {
        let Some(progress) = state.gpu_progress() else { continue };
        let count = progress.in_flight_count().min(validity.len() - next_batch_index);
        let batch_indexes = next_batch_index..next_batch_index + count;
        let item_indexes = progress.completed_count..progress.completed_count + count;
        next_batch_index = batch_indexes.end;
        progress.completed_count = item_indexes.end;
        progress.is_valid &= !validity[batch_indexes.clone()].contains(&false);
        if progress.is_valid && count > 0 {
            completed.push(CompletedItems {
                io: expect_io(frame),
                batch_indexes,
                has_first_item: item_indexes.start == 0,
                has_last_item: item_indexes.end == progress.plans.len(),
                plans: &progress.plans[item_indexes],
            });
        }
    }
    completed
}
