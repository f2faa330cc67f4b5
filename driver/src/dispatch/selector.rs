//! The selection of a backend, and the lifetime of the GPU pipeline.
//!
//! [`BackendSelector`] owns the pipeline because its state is an input of every selection: a running GPU costs no
//! start-up time, and `Auto` does not select one that has failed. The scheduler borrows it through
//! [`BackendSelector::running_gpu`].
//!
//! The selection depends on the sizes of the work so far and not on a clock, so it is repeatable.

use crate::backend::{DevicePipeline, Direction, GpuBackend, WorkSize};
use crate::options::ExecutionOptions;
use crate::parallel::CpuContext;
use crate::{Backend, Error, GpuError, GpuOptions, Route};

/// The maximum number of samples in a group of frames, not counting its last frame.
const MAX_GROUP_SAMPLES: u64 = 32 << 20;
/// For many threads, a group is larger than that. Its frames are then partitioned less, which repeats less work.
const CPU_GROUP_SAMPLES_PER_THREAD: u64 = 16 << 20;
/// The approximate device memory that one sample needs.
const DEVICE_BYTES_PER_SAMPLE: u64 = 8;

/// The size of a group of frames, and of the work that is known to follow it.
#[derive(Clone, Copy)]
pub(super) struct GroupSize {
    pub total: WorkSize,
    /// The remaining frames, as a multiple of this group's.
    pub remaining_group_count: f64,
}

pub(super) enum Selection<D: Direction> {
    /// The route, or the error if the CPU may not be used either.
    Cpu(Result<Route, Error>),
    /// The group is to be planned with this backend.
    Gpu(&'static dyn GpuBackend<D>),
}

/// The backend for the frames of a group that the GPU supports.
pub(super) enum GpuDecision {
    /// The GPU is running.
    UseGpu,
    /// Those frames are too few for the GPU to be faster.
    CpuFaster,
    StartFailed(GpuError),
}

enum GpuState<D: Direction> {
    NotStarted,
    Running(Box<dyn DevicePipeline<D>>),
    Failed(GpuError),
}

pub(super) struct BackendSelector<D: Direction> {
    backend: Backend,
    options: GpuOptions,
    /// `None` in a build without a GPU backend.
    gpu_backend: Option<&'static dyn GpuBackend<D>>,
    gpu: GpuState<D>,
    /// The time that a running GPU would have saved so far.
    missed_savings_seconds: f64,
}

impl<D: Direction> BackendSelector<D> {
    pub fn new(options: &ExecutionOptions, gpu_backend: Option<&'static dyn GpuBackend<D>>) -> Self {
        Self {
            backend: options.backend,
            options: options.gpu.clone(),
            gpu_backend,
            gpu: GpuState::NotStarted,
            missed_savings_seconds: 0.0,
        }
    }

    pub fn device(&self) -> u32 {
        self.options.device
    }

    /// Returns the CPU's route for a single frame of `size`, or `None` if the frame has to go through the queue. `Auto`
    /// never starts CUDA for one frame in host memory: that takes device memory, and CUDA does not survive a fork.
    pub fn select_for_single_frame(&self, size: WorkSize) -> Option<Route> {
        match self.backend {
            Backend::Cpu => Some(Route::CpuAsked),
            Backend::Auto if self.gpu_backend.is_none() => Some(Route::CpuFallback(GpuError::NotBuilt)),
            Backend::Auto if !size.is_on_device => Some(Route::CpuFaster),
            Backend::Auto | Backend::Cuda => None,
        }
    }

    pub fn select_for_group(&mut self, group: GroupSize, cpu_context: &CpuContext) -> Selection<D> {
        let Some(gpu_backend) = self.gpu_backend else {
            return Selection::Cpu(self.select_fallback(GpuError::NotBuilt));
        };
        match (self.backend, &self.gpu) {
            (Backend::Cpu, _) => return Selection::Cpu(Ok(Route::CpuAsked)),
            (Backend::Auto, GpuState::Failed(cause)) => return Selection::Cpu(Ok(Route::CpuFallback(cause.clone()))),
            _ => {}
        }
        self.missed_savings_seconds += self.estimate_savings(group.total, cpu_context);
        if self.prefers_gpu(group, cpu_context) {
            Selection::Gpu(gpu_backend)
        } else {
            Selection::Cpu(Ok(Route::CpuFaster))
        }
    }

    /// Returns the route of work that the GPU cannot do because of `cause`, or an error if only the GPU may be used.
    pub fn select_fallback(&self, cause: GpuError) -> Result<Route, Error> {
        match self.backend {
            Backend::Auto => Ok(Route::CpuFallback(cause)),
            Backend::Cpu => Ok(Route::CpuAsked),
            Backend::Cuda => Err(cause.into()),
        }
    }

    /// Starts the GPU for the frames of `group` that it supports, unless their `supported_size` is too small or there
    /// are none.
    pub fn start_gpu_if_preferred(
        &mut self,
        gpu_backend: &dyn GpuBackend<D>,
        group: GroupSize,
        supported_size: Option<WorkSize>,
        cpu_context: &CpuContext,
    ) -> GpuDecision {
        // The earlier groups were not planned, and are assumed to have had the same fraction of supported samples.
        let supported_sample_count = supported_size.unwrap_or_default().sample_count;
        self.missed_savings_seconds *= supported_sample_count as f64 / group.total.sample_count.max(1) as f64;
        if !supported_size.is_some_and(|total| self.prefers_gpu(GroupSize { total, ..group }, cpu_context)) {
            return GpuDecision::CpuFaster;
        }
        // After a failure, only `Backend::Cuda` gets here, and it tries again.
        if self.running_gpu().is_none() {
            match gpu_backend.start_pipeline(&self.options) {
                Ok(pipeline) => self.gpu = GpuState::Running(pipeline),
                Err(cause) => {
                    self.disable_gpu(cause.clone());
                    return GpuDecision::StartFailed(cause);
                }
            }
        }
        GpuDecision::UseGpu
    }

    /// CUDA starts once the missed savings and the known future savings add up to its start-up time. A stream of
    /// unknown length therefore takes at most one start-up time longer than with the best choice.
    fn prefers_gpu(&self, group: GroupSize, cpu_context: &CpuContext) -> bool {
        if self.backend == Backend::Cuda || group.total.is_on_device {
            return true;
        }
        let savings = self.estimate_savings(group.total, cpu_context);
        let total_savings = self.missed_savings_seconds + savings * group.remaining_group_count;
        savings > 0.0 && (!matches!(self.gpu, GpuState::NotStarted) || total_savings >= self.options.start_up)
    }

    /// Returns the seconds that a running GPU saves on host samples of `size`, or 0 if it is slower.
    fn estimate_savings(&self, size: WorkSize, cpu_context: &CpuContext) -> f64 {
        let gpu_seconds = self.options.latency + size.total_sample_bytes as f64 / self.options.gpu_rate;
        let one_thread_seconds = size.sample_count as f64 / self.options.cpu_rate;
        // Counting the cores takes longer than coding a small image.
        if one_thread_seconds <= gpu_seconds {
            return 0.0;
        }
        (one_thread_seconds / cpu_context.thread_count() as f64 - gpu_seconds).max(0.0)
    }

    pub fn may_use_gpu(&self) -> bool {
        self.gpu_backend.is_some() && self.backend != Backend::Cpu && !matches!(self.gpu, GpuState::Failed(_))
    }

    /// Returns the number of samples at which a group of frames is complete.
    pub fn max_group_samples(&self, thread_count: usize) -> u64 {
        match u64::from(self.options.wave_bytes) {
            0 if matches!(self.gpu, GpuState::Running(_)) || self.backend == Backend::Cuda => MAX_GROUP_SAMPLES,
            0 => MAX_GROUP_SAMPLES.max(CPU_GROUP_SAMPLES_PER_THREAD * thread_count as u64),
            batch_bytes => MAX_GROUP_SAMPLES.min(batch_bytes / DEVICE_BYTES_PER_SAMPLE),
        }
    }

    pub fn running_gpu(&mut self) -> Option<&mut dyn DevicePipeline<D>> {
        if let GpuState::Running(pipeline) = &mut self.gpu { Some(pipeline.as_mut()) } else { None }
    }

    /// Drops the pipeline, which waits for its work, and records `cause`. `Auto` then uses only the CPU.
    pub fn disable_gpu(&mut self, cause: GpuError) {
        self.gpu = GpuState::Failed(cause);
    }

    /// Drops the pipeline or clears its recorded failure, so that later work may start it again.
    pub fn reset_gpu(&mut self) {
        self.gpu = GpuState::NotStarted;
    }

    /// Waits for the batches that an unfinished queue has left in flight, and discards their results.
    pub fn discard_batches(&mut self) {
        if let Some(Err(error)) = self.running_gpu().map(|gpu| gpu.discard_batches()) {
            self.disable_gpu(error);
        }
    }
}
