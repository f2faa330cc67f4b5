//! The options that select threads, the backend and resource limits.

use super::values::make_range_parser;
use clap::Args;
use jphast::{Backend, Decoder, Encoder, GpuOptions, Settings};

const BYTES_PER_MIB: u64 = 1 << 20;

#[derive(Args)]
pub struct LimitArgs {
    /// Reject a file whose strips or tiles need more memory than this
    #[arg(long, value_name = "MiB", default_value_t = Decoder::DEFAULT_MAX_MEMORY / BYTES_PER_MIB)]
    max_memory: u64,
    /// Reject a file that decodes to more samples than this
    #[arg(long, value_name = "N", default_value_t = Decoder::DEFAULT_MAX_SAMPLES)]
    max_samples: u64,
}

impl LimitArgs {
    pub fn max_memory_bytes(&self) -> u64 {
        self.max_memory.saturating_mul(BYTES_PER_MIB)
    }

    pub fn create_decoder(&self) -> Decoder {
        Decoder::new().max_memory(self.max_memory_bytes()).max_samples(self.max_samples)
    }
}

#[derive(Args)]
pub struct ExecutionArgs {
    /// Use at most N threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = make_range_parser(1, u32::from(u16::MAX)))]
    threads: Option<u32>,
    /// auto, cpu or cuda; auto uses a GPU if that is expected to be faster
    #[arg(long, default_value = "auto")]
    pub backend: Backend,
    /// The CUDA device index
    #[arg(long, value_name = "N", default_value = "0", value_parser = make_range_parser(0, u32::MAX))]
    device: u32,
}

impl ExecutionArgs {
    /// The thread count for the library, in which 0 stands for all cores.
    pub fn thread_count(&self) -> usize {
        self.threads.unwrap_or(0) as usize
    }

    pub fn divide_threads(&self, file_count: usize) -> ThreadBudget {
        let max_thread_count = match self.thread_count() {
            // Counting the cores reads several files.
            _ if file_count <= 1 => 1,
            0 => std::thread::available_parallelism().map_or(1, Into::into),
            thread_count => thread_count,
        };
        let worker_count = max_thread_count.min(file_count.max(1));
        ThreadBudget { file_count, worker_count, thread_count: self.thread_count() }
    }

    pub fn create_encoder(&self, settings: Settings) -> Encoder {
        Encoder::new(settings).threads(self.thread_count()).backend(self.backend).gpu(self.gpu_options())
    }

    pub fn configure_decoder(&self, decoder: Decoder) -> Decoder {
        decoder.threads(self.thread_count()).backend(self.backend).gpu(self.gpu_options())
    }

    fn gpu_options(&self) -> GpuOptions {
        GpuOptions { device: self.device, ..GpuOptions::default() }
    }
}

/// The division of the threads among the files of a run.
#[derive(Clone, Copy)]
pub struct ThreadBudget {
    file_count: usize,
    /// The number of files that are processed in parallel, which is at least 1.
    pub worker_count: usize,
    /// The value of `--threads`, or 0.
    thread_count: usize,
}

impl ThreadBudget {
    /// Returns the library's thread count for the file that starts as number `index`. 0 stands for all cores.
    pub fn threads_for_file(self, index: usize) -> usize {
        if self.thread_count != 0 {
            let gets_remainder = index < self.thread_count % self.worker_count;
            return self.thread_count / self.worker_count + usize::from(gets_remainder);
        }
        // Workers become idle during the last files, which therefore share the library's thread pool.
        if index + self.worker_count >= self.file_count { 0 } else { 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_last_files_use_all_cores_unless_threads_are_limited() {
        let list_counts = |budget: ThreadBudget| Vec::from_iter((0..5).map(|index| budget.threads_for_file(index)));
        assert_eq!(list_counts(ThreadBudget { file_count: 5, worker_count: 2, thread_count: 0 }), [1, 1, 1, 0, 0]);
        assert_eq!(list_counts(ThreadBudget { file_count: 5, worker_count: 2, thread_count: 2 }), [1; 5]);
        assert_eq!(list_counts(ThreadBudget { file_count: 5, worker_count: 5, thread_count: 17 }), [4, 4, 3, 3, 3]);
    }
}
