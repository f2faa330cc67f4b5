//! Runs the host's part of frames, for either backend, and divides the threads among them.

use crate::backend::{CodecBackend, DevicePlan, Direction, FrameResources, WorkSize};
use crate::parallel::{CpuContext, divide_threads, max_task_count, parallel_for_each};
use crate::{Error, Route};

/// A frame, and the result of [`CodecBackend::process_frame`] for it.
pub(super) struct HostFrame<'a, D: Direction> {
    io: D::FrameIo<'a>,
    processed_sample_count: u64,
    /// The number of threads to partition the frame for.
    thread_count: usize,
    pub result: Result<Vec<DevicePlan>, Error>,
}

impl<'a, D: Direction> HostFrame<'a, D> {
    /// `size` is the result of [`Direction::measure_frame`] for `io`.
    pub fn new(parameters: &D::Parameters, io: D::FrameIo<'a>, size: WorkSize) -> Self {
        let processed_sample_count = D::count_processed_samples(parameters, &io, size);
        Self { io, processed_sample_count, thread_count: 1, result: Ok(Vec::new()) }
    }
}

/// Processes `frames` in parallel with `backend`, and stores each one's result. It does not allocate.
pub(super) fn process_on_host<D: Direction>(
    backend: &dyn CodecBackend<D>,
    parameters: &D::Parameters,
    frames: &mut [HostFrame<D>],
    cpu_context: &mut CpuContext,
    device: u32,
) {
    let total_sample_count = frames.iter().map(|frame| frame.processed_sample_count).fold(0, u64::saturating_add);
    let total_thread_count = cpu_context.select_thread_count(max_task_count(total_sample_count));
    // Frames are divided among the threads in the same way as tiles: see `threads_for_tile`.
    let mut remaining_sample_count = total_sample_count;
    for (index, frame) in frames.iter_mut().enumerate() {
        let sample_count = frame.processed_sample_count;
        let competing_count = if index < total_thread_count { total_sample_count } else { remaining_sample_count };
        let max_thread_count = max_task_count(sample_count).max(1);
        frame.thread_count = divide_threads(total_thread_count, sample_count, competing_count).min(max_thread_count);
        remaining_sample_count = remaining_sample_count.saturating_sub(sample_count);
    }
    let simd = cpu_context.simd();
    let result = parallel_for_each(total_thread_count, frames, |_, frame| {
        let resources = FrameResources { simd: simd.clone(), thread_count: frame.thread_count, device };
        frame.result = backend.process_frame(parameters, &mut frame.io, resources);
        Ok(())
    });
    result.expect("each frame stores its own error");
}

/// Returns the outcome of a frame that was sent to the CPU by `route`, and has run there with `cpu_result`.
pub(super) fn resolve_outcome(route: Route, cpu_result: Result<(), Error>) -> Result<Route, Error> {
    match (route, cpu_result) {
        (route, Ok(())) => Ok(route),
        // A device that has failed cannot exchange samples with the CPU either. Its first error is the cause.
        (Route::CpuFallback(cause), Err(Error::Gpu(_))) => Err(cause.into()),
        (_, Err(error)) => Err(error),
    }
}
