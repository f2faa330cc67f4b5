//! The size of a group: the frames that are taken from the input together, and for which one backend is selected.

use crate::backend::{Direction, WorkSize};
use crate::dispatch::selector::BackendSelector;
use crate::parallel::{CpuContext, max_task_count};

pub(super) const MAX_FRAMES_PER_GROUP: usize = 1024;
/// A group for the CPU alone is complete once it has this many tasks for each thread after the first.
const TASKS_PER_THREAD: usize = 64;
/// A group of files may be this many times the usual size, so that each thread has packet headers to read.
const PARSING_GROUP_FACTOR: u64 = 16;
/// The files of a group may have this many bytes for each sample of its limit, which matters for small regions.
const CODESTREAM_BYTES_PER_SAMPLE: u64 = 8;

pub(super) struct GroupLimits {
    max_sample_count: u64,
    /// The number of threads, if the GPU cannot be used.
    cpu_only_thread_count: Option<usize>,
    /// The number of threads that read packet headers for a running GPU, or 0.
    parser_count: usize,
}

impl GroupLimits {
    pub fn new<D: Direction>(selector: &mut BackendSelector<D>, cpu_context: &CpuContext) -> Self {
        // One thread reads a tile's packet headers more slowly than the GPU decodes the tile.
        let parses_for_gpu = D::PARSES_INPUT && selector.running_gpu().is_some();
        Self {
            max_sample_count: selector.max_group_samples(cpu_context.thread_count()),
            cpu_only_thread_count: (!selector.may_use_gpu()).then(|| cpu_context.thread_count()),
            parser_count: if parses_for_gpu { cpu_context.thread_count() } else { 0 },
        }
    }

    /// Returns whether a group of `frame_count` frames with the `total` size is complete.
    pub fn is_reached(&self, frame_count: usize, total: WorkSize) -> bool {
        frame_count >= MAX_FRAMES_PER_GROUP
            || self.saturates_cpu_threads(frame_count, total)
            || self.exceeds_memory_bound(frame_count, total)
    }

    /// The CPU alone needs only enough frames to keep its threads busy.
    fn saturates_cpu_threads(&self, frame_count: usize, total: WorkSize) -> bool {
        self.cpu_only_thread_count.is_some_and(|thread_count| {
            frame_count >= thread_count && max_task_count(total.sample_count) >= TASKS_PER_THREAD * (thread_count - 1)
        })
    }

    fn exceeds_memory_bound(&self, frame_count: usize, total: WorkSize) -> bool {
        let factor = if frame_count < self.parser_count { PARSING_GROUP_FACTOR } else { 1 };
        let max_sample_count = factor * self.max_sample_count;
        total.sample_count > max_sample_count || total.codestream_bytes > CODESTREAM_BYTES_PER_SAMPLE * max_sample_count
    }
}
