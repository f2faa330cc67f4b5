//! The instruction set and the thread limit of an encoder or a decoder.

use super::pool::run_job;
use crate::memory::lock_ignoring_poison;
use crate::{Error, GpuError, default_simd};
use jphast_core::Simd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The instruction set and the number of cores are detected only when they are first needed.
#[derive(Default)]
pub(crate) struct CpuContext {
    simd: Option<Simd>,
    /// 0 means one thread for each core.
    thread_count: usize,
}

/// Returns the number of cores that the process may use. Finding it reads several files, so it is cached.
fn count_cores() -> usize {
    // A `OnceLock` could be inherited in its locked state by the child of a `fork`.
    static CORE_COUNT: AtomicUsize = AtomicUsize::new(0);
    if CORE_COUNT.load(Ordering::Relaxed) == 0 {
        CORE_COUNT.store(std::thread::available_parallelism().map_or(1, usize::from), Ordering::Relaxed);
    }
    CORE_COUNT.load(Ordering::Relaxed)
}

impl CpuContext {
    pub fn set_thread_count(&mut self, thread_count: usize) {
        // The bound prevents overflow in the arithmetic on thread counts.
        self.thread_count = thread_count.min(u16::MAX.into());
    }

    pub fn set_simd(&mut self, simd: Simd) {
        self.simd = Some(simd);
    }

    /// Returns the instruction set, which the first call may have to detect.
    pub fn simd(&mut self) -> Result<Simd, Error> {
        let simd = self.simd.map_or_else(default_simd, Ok)?;
        self.simd = Some(simd);
        Ok(simd)
    }

    /// Returns the maximum number of threads.
    pub fn thread_count(&self) -> usize {
        if self.thread_count == 0 { count_cores() } else { self.thread_count }
    }

    /// Returns the number of threads for work that justifies `task_count` tasks, which is at least 1.
    pub fn select_thread_count(&self, task_count: usize) -> usize {
        if task_count <= 1 { 1 } else { self.thread_count().min(task_count) }
    }

    /// Calls `first` once and `worker` on up to `worker_count` threads, all in parallel. Each call of `worker` must do
    /// all the work that remains.
    pub fn join_workers(
        &self,
        worker_count: usize,
        mut first: impl FnMut() -> Result<(), GpuError>,
        worker: impl Fn() -> Result<(), GpuError> + Sync,
    ) -> Result<(), GpuError> {
        let thread_count = self.select_thread_count(worker_count);
        if thread_count == 1 {
            return first().and_then(|()| worker());
        }
        let mut first_result = Ok(());
        let worker_error = Mutex::new(None);
        let run_worker = |_| {
            if let Err(error) = worker() {
                lock_ignoring_poison(&worker_error).get_or_insert(error);
            }
        };
        run_job(thread_count, thread_count, &run_worker, Some(&mut || first_result = first()));
        first_result.and(lock_ignoring_poison(&worker_error).take().map_or(Ok(()), Err))
    }
}
