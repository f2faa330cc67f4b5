//! The state machine that moves a stream of frames through the backends, in order and in bounded memory.
//!
//! Frames are taken in groups, and a backend is selected for each group. The GPU takes a frame as work items. A frame
//! is retained until all its items have completed, so that the CPU can start it again after a failure.
//!
//! Safe code may leak the iterator that holds the queue, and then free what its frames borrow. So whenever
//! [`Scheduler::take_next_outcome`] returns or unwinds, the device is not accessing the caller's memory: the batches in
//! flight have read their input, and the steps that write their output are not queued yet.

mod batches;
mod group_limits;

use super::host::{HostFrame, process_on_host, resolve_outcome};
use super::queue::{Frame, FrameStore};
use super::selector::{BackendSelector, GpuDecision, GroupSize, Selection};
use crate::backend::{CodecBackend, DevicePlan, Direction, GpuBackend, WorkSize};
use crate::parallel::CpuContext;
use crate::{Error, GpuError, Route};
use batches::GpuProgress;
use group_limits::{GroupLimits, MAX_FRAMES_PER_GROUP};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

enum FrameState {
    /// No backend has been selected.
    New(WorkSize),
    OnGpu(GpuProgress),
    /// The frame waits for the CPU, and has this route if that succeeds.
    PendingCpu(Route),
    /// The GPU has rejected the input, and only the GPU may be used. The CPU runs the frame only to name the cause.
    PendingCpuDiagnosis,
    Done(Result<Route, Error>),
}

impl FrameState {
    /// Returns the state of a frame that the GPU cannot code because of `error`.
    fn after_gpu_error<D: Direction>(error: Error, selector: &BackendSelector<D>) -> Self {
        match error {
            // The kernels only flag invalid input. The CPU names the cause, even if it may not produce the result.
            Error::Gpu(GpuError::InvalidInput) => {
                selector.select_fallback(GpuError::InvalidInput).map_or(Self::PendingCpuDiagnosis, Self::PendingCpu)
            }
            Error::Gpu(cause) => Self::from_cpu_route(selector.select_fallback(cause)),
            error => Self::Done(Err(error)),
        }
    }

    fn from_cpu_route(route: Result<Route, Error>) -> Self {
        match route {
            Ok(route) => Self::PendingCpu(route),
            Err(error) => Self::Done(Err(error)),
        }
    }

    fn is_new(&self) -> bool {
        matches!(self, Self::New(_))
    }

    fn is_on_gpu(&self) -> bool {
        matches!(self, Self::OnGpu(_))
    }

    fn is_pending_cpu(&self) -> bool {
        matches!(self, Self::PendingCpu(_) | Self::PendingCpuDiagnosis)
    }
}

/// The progress of a queue.
#[derive(Default)]
pub(crate) struct QueueState {
    /// One for each frame of the [`FrameStore`].
    frame_states: VecDeque<FrameState>,
    has_started: bool,
    is_input_exhausted: bool,
}

/// A queue and the dispatcher that runs it, for the duration of one call.
pub(super) struct Scheduler<'a, D: Direction> {
    pub state: &'a mut QueueState,
    pub frames: &'a mut dyn FrameStore<D>,
    pub parameters: &'a D::Parameters,
    pub cpu_backend: &'a dyn CodecBackend<D>,
    pub cpu_context: &'a mut CpuContext,
    pub selector: &'a mut BackendSelector<D>,
}

/// Returns the input and the output of a frame that was not done when it was taken.
fn expect_io<D: Direction>(frame: &mut dyn Frame<D>) -> D::FrameIo<'_> {
    frame.as_io().expect("the frame has been measured without an error")
}

impl<D: Direction> Scheduler<'_, D> {
    /// Advances until the first frame is done, removes its state, and returns its outcome. The caller removes the
    /// frame.
    pub fn take_next_outcome(&mut self) -> Option<Result<Route, Error>> {
        if !std::mem::replace(&mut self.state.has_started, true) {
            // An earlier queue may have been dropped with batches in flight.
            self.selector.discard_batches();
        }
        // The caller's code runs in here, and the caller may catch its panic and then leak the queue.
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.advance_until_result())) {
            self.abort_gpu_frames(&GpuError::Aborted);
            self.selector.reset_gpu();
            resume_unwind(panic);
        }
        match self.state.frame_states.pop_front()? {
            FrameState::Done(outcome) => Some(outcome),
            _ => unreachable!("the first frame is done"),
        }
    }

    /// Advances until the first frame is done or there is none, and the device has released the caller's memory.
    fn advance_until_result(&mut self) {
        loop {
            match self.state.frame_states.front() {
                Some(FrameState::Done(_)) => break,
                None if self.state.is_input_exhausted => break,
                _ => {}
            }
            if let Err(error) = self.advance() {
                self.abort_gpu_frames(&error);
            }
        }
        if let Some(Err(error)) = self.selector.running_gpu().map(|gpu| gpu.wait_for_caller_memory()) {
            self.abort_gpu_frames(&error);
        }
    }

    /// Does one step. Keeping the GPU busy has priority over the CPU's frames, and waiting for the GPU comes last.
    fn advance(&mut self) -> Result<(), GpuError> {
        self.resume_batches()?;
        let can_accept_batch = self.selector.running_gpu().is_some_and(|gpu| gpu.can_accept_batch());
        let is_batch_ready = self.is_batch_ready();
        let states = &self.state.frame_states;
        // The next batch is planned even while no slot is free, so that the PCIe bus does not wait for planning later.
        let needs_frames = states.back().is_none_or(|last| last.is_on_gpu() && !is_batch_ready);
        if states.iter().any(FrameState::is_new) {
            self.select_backend();
        } else if can_accept_batch && is_batch_ready {
            self.submit_batch()?;
        } else if states.iter().any(FrameState::is_pending_cpu) {
            self.run_on_cpu();
        } else if needs_frames && !self.state.is_input_exhausted {
            self.take_group();
        } else {
            self.complete_batch()?;
        }
        Ok(())
    }

    /// Takes the next group of frames from the input.
    fn take_group(&mut self) {
        let limits = GroupLimits::new(self.selector, self.cpu_context);
        let mut total = WorkSize::default();
        let mut frame_count = 0;
        while !limits.is_reached(frame_count, total) {
            frame_count += 1;
            match self.frames.take_frame(self.parameters) {
                Some(Ok(size)) => {
                    total = total.combine(size);
                    self.state.frame_states.push_back(FrameState::New(size));
                }
                Some(Err(error)) => self.state.frame_states.push_back(FrameState::Done(Err(error))),
                None => {
                    self.state.is_input_exhausted = true;
                    return;
                }
            }
        }
    }

    /// Assigns the new frames to a backend.
    fn select_backend(&mut self) {
        let new_sizes = self.state.frame_states.iter().filter_map(|state| match state {
            FrameState::New(size) => Some(*size),
            _ => None,
        });
        let sizes: Vec<_> = new_sizes.collect();
        let group = GroupSize {
            total: sizes.iter().copied().fold(WorkSize::default(), WorkSize::combine),
            remaining_group_count: self.frames.min_remaining_count() as f64 / sizes.len() as f64,
        };
        match self.selector.select_for_group(group, self.cpu_context) {
            Selection::Gpu(backend) => self.plan_for_gpu(backend, group, &sizes),
            Selection::Cpu(route) => {
                for state in self.state.frame_states.iter_mut().filter(|state| state.is_new()) {
                    *state = FrameState::from_cpu_route(route.clone());
                }
            }
        }
    }

    /// Plans the work items of the new frames, which have `sizes`, and starts the GPU if enough of them are supported.
    /// Each frame goes to the GPU, goes to the CPU, or fails.
    fn plan_for_gpu(&mut self, gpu_backend: &dyn GpuBackend<D>, group: GroupSize, sizes: &[WorkSize]) {
        // Planning shows which frames are supported, so that CUDA does not start for those that are not.
        let results = self.process_frames(gpu_backend, FrameState::is_new);
        let supported_sizes = sizes.iter().zip(&results).filter(|(_, plans)| plans.is_ok()).map(|(&size, _)| size);
        let supported_size = supported_sizes.reduce(WorkSize::combine);
        let decision = self.selector.start_gpu_if_preferred(gpu_backend, group, supported_size, self.cpu_context);
        for (state, plans) in self.state.frame_states.iter_mut().filter(|state| state.is_new()).zip(results) {
            *state = match (plans, &decision) {
                (Err(error), _) => FrameState::after_gpu_error(error, self.selector),
                (Ok(_), GpuDecision::StartFailed(cause)) => {
                    FrameState::after_gpu_error(cause.clone().into(), self.selector)
                }
                (Ok(_), GpuDecision::CpuFaster) => FrameState::PendingCpu(Route::CpuFaster),
                (Ok(plans), GpuDecision::UseGpu) => FrameState::OnGpu(GpuProgress::new(plans)),
            };
        }
    }

    /// Codes the frames that wait for the CPU.
    fn run_on_cpu(&mut self) {
        let results = self.process_frames(self.cpu_backend, FrameState::is_pending_cpu);
        for (state, result) in self.state.frame_states.iter_mut().filter(|state| state.is_pending_cpu()).zip(results) {
            *state = FrameState::Done(match state {
                FrameState::PendingCpu(route) => resolve_outcome(route.clone(), result.map(drop)),
                FrameState::PendingCpuDiagnosis => Err(result.err().unwrap_or(GpuError::InvalidInput.into())),
                _ => unreachable!("the frame waits for the CPU"),
            });
        }
    }

    /// Processes the frames whose state `is_selected` with `backend`, and returns their results in order.
    fn process_frames(
        &mut self,
        backend: &dyn CodecBackend<D>,
        is_selected: fn(&FrameState) -> bool,
    ) -> Vec<Result<Vec<DevicePlan>, Error>> {
        let selected = self.frames.frames().zip(&self.state.frame_states).filter(|(_, state)| is_selected(state));
        let mut host_frames = Vec::new();
        for (frame, _) in selected {
            let io = expect_io(frame);
            let size = D::measure_frame(&io);
            host_frames.push(HostFrame::new(self.parameters, io, size));
        }
        process_on_host(backend, self.parameters, &mut host_frames, self.cpu_context, self.selector.device());
        host_frames.into_iter().map(|frame| frame.result).collect()
    }
}
