//! Runs frames on the CPU or the GPU. This is the only module that knows both backends.
//!
//! Single frames and batches take the same path: [`BackendSelector`] selects a backend, and [`process_on_host`] runs
//! the host's part. A single frame that is known to be for the CPU only skips the queue, so that it does not allocate.

mod host;
mod queue;
mod scheduler;
mod selector;
#[cfg(test)]
mod tests;

pub(crate) use queue::{Frame, FrameQueue, FrameStore};
pub(crate) use scheduler::QueueState;

use crate::backend::{CodecBackend, Decode, Direction, Encode, GpuBackend};
use crate::cpu::decode::CpuDecoder;
use crate::cpu::encode::CpuEncoder;
use crate::options::ExecutionOptions;
use crate::parallel::CpuContext;
use crate::{Error, GpuError, Route};
use host::{HostFrame, process_on_host, resolve_outcome};
use scheduler::Scheduler;
use selector::BackendSelector;

/// Names the backends of a direction. The tests implement it with mocks.
pub(crate) trait DirectionBackends: Direction<Parameters: Default> {
    type Cpu: CodecBackend<Self> + Default;
    /// `None` in a build without a GPU backend.
    const GPU: Option<&'static dyn GpuBackend<Self>>;
}

impl DirectionBackends for Encode {
    type Cpu = CpuEncoder;
    const GPU: Option<&'static dyn GpuBackend<Self>> = cfg_select! {
        feature = "cuda" => Some(&crate::cuda::CudaBackend),
        _ => None,
    };
}

impl DirectionBackends for Decode {
    type Cpu = CpuDecoder;
    const GPU: Option<&'static dyn GpuBackend<Self>> = cfg_select! {
        feature = "cuda" => Some(&crate::cuda::CudaBackend),
        _ => None,
    };
}

/// The state of an encoder or a decoder: its parameters, its threads and its backends.
pub(crate) struct Dispatcher<D: DirectionBackends> {
    pub parameters: D::Parameters,
    pub cpu: D::Cpu,
    pub cpu_context: CpuContext,
    /// The route of the last frame, or `None` if that failed.
    pub last_route: Option<Route>,
    options: ExecutionOptions,
    selector: BackendSelector<D>,
}

impl<D: DirectionBackends> Default for Dispatcher<D> {
    fn default() -> Self {
        let options = ExecutionOptions::default();
        Self {
            parameters: Default::default(),
            cpu: Default::default(),
            cpu_context: CpuContext::default(),
            last_route: None,
            selector: BackendSelector::new(&options, D::GPU),
            options,
        }
    }
}

impl<D: DirectionBackends> Dispatcher<D> {
    pub fn options(&self) -> &ExecutionOptions {
        &self.options
    }

    /// Calls `update` with the options. A running GPU is retained unless its options change.
    pub fn update_options(&mut self, update: impl FnOnce(&mut ExecutionOptions)) {
        let previous = self.options.clone();
        update(&mut self.options);
        self.cpu_context.set_thread_count(self.options.thread_count);
        if let Some(simd) = self.options.simd {
            self.cpu_context.set_simd(simd);
        }
        if self.options.backend != previous.backend || self.options.gpu != previous.gpu {
            self.selector = BackendSelector::new(&self.options, D::GPU);
        }
    }

    /// As [`Self::update_options`], for the backend or the GPU options. A failed GPU may be started again afterwards,
    /// even if `update` changes nothing.
    pub fn update_backend_options(&mut self, update: impl FnOnce(&mut ExecutionOptions)) {
        self.update_options(update);
        if self.selector.running_gpu().is_none() {
            self.selector = BackendSelector::new(&self.options, D::GPU);
        }
    }

    /// Returns the route of work that the GPU cannot do because of `cause`, or an error if only the GPU may be used.
    pub fn select_fallback(&self, cause: GpuError) -> Result<Route, Error> {
        self.selector.select_fallback(cause)
    }

    /// Codes one frame, and records its route.
    pub fn run_frame(&mut self, frame: &mut dyn Frame<D>) -> Result<(), Error> {
        self.last_route = None;
        let io = frame.as_io()?;
        let size = D::measure_frame(&io);
        let Some(route) = self.selector.select_for_single_frame(size) else {
            drop(io);
            let mut queue = FrameQueue::<D, _, _>::new(std::iter::once(frame), |_, frame| frame);
            let result = queue.next(|state, frames| self.run_queued_frame(state, frames));
            return result.expect("the queue has one frame").map(drop);
        };
        let mut frames = [HostFrame::new(&self.parameters, io, size)];
        process_on_host(&self.cpu, &self.parameters, &mut frames, &mut self.cpu_context, self.options.gpu.device);
        let [frame] = frames;
        self.last_route = Some(resolve_outcome(route, frame.result.map(drop))?);
        Ok(())
    }

    /// Advances a queue until its first frame is done, and returns that frame's route or error. Returns `None` if the
    /// queue has no more frames.
    pub fn run_queued_frame(
        &mut self,
        state: &mut QueueState,
        frames: &mut dyn FrameStore<D>,
    ) -> Option<Result<Route, Error>> {
        let mut scheduler = Scheduler {
            state,
            frames,
            parameters: &self.parameters,
            cpu_backend: &self.cpu,
            cpu_context: &mut self.cpu_context,
            selector: &mut self.selector,
        };
        let outcome = scheduler.take_next_outcome()?;
        self.last_route = outcome.as_ref().ok().cloned();
        Some(outcome)
    }
}

/// Defines the methods that [`Encoder`](crate::Encoder) and [`Decoder`](crate::Decoder) have in common, for a type with
/// the field `dispatcher`.
macro_rules! define_execution_methods {
    () => {
        /// Uses at most `thread_count` threads at a time: the calling thread, and workers from a pool that all
        /// encoders and decoders share. 0, the default, means one thread for each core.
        #[must_use]
        pub fn threads(mut self, thread_count: usize) -> Self {
            self.set_threads(thread_count);
            self
        }

        /// Sets [`Self::threads`] in place.
        pub fn set_threads(&mut self, thread_count: usize) {
            self.dispatcher.update_options(|options| options.thread_count = thread_count);
        }

        /// Uses the instruction set `simd`, which is one of [`available_simd`](crate::available_simd).
        #[must_use]
        pub fn simd(mut self, simd: crate::Simd) -> Self {
            self.set_simd(simd);
            self
        }

        /// Sets [`Self::simd`] in place.
        pub fn set_simd(&mut self, simd: crate::Simd) {
            self.dispatcher.update_options(|options| options.simd = Some(simd));
        }

        /// Uses `backend`. CUDA starts only when there is work for it.
        #[must_use]
        pub fn backend(mut self, backend: crate::Backend) -> Self {
            self.set_backend(backend);
            self
        }

        /// Sets [`Self::backend`] in place. A running GPU is retained if `backend` is unchanged. A GPU that has
        /// failed is tried again.
        pub fn set_backend(&mut self, backend: crate::Backend) {
            self.dispatcher.update_backend_options(|options| options.backend = backend);
        }

        /// Uses `gpu_options` for the GPU, and for the choice that [`Backend::Auto`](crate::Backend::Auto) makes.
        #[must_use]
        pub fn gpu(mut self, gpu_options: crate::GpuOptions) -> Self {
            self.set_gpu(gpu_options);
            self
        }

        /// Sets [`Self::gpu`] in place. A running GPU is retained if `gpu_options` is unchanged. A GPU that has
        /// failed is tried again.
        pub fn set_gpu(&mut self, gpu_options: crate::GpuOptions) {
            self.dispatcher.update_backend_options(|options| options.gpu = gpu_options);
        }

        /// Returns the backend that coded the last image, and why. Returns `None` if that image failed or there has
        /// been none.
        pub fn route(&self) -> Option<&crate::Route> {
            self.dispatcher.last_route.as_ref()
        }
    };
}

pub(crate) use define_execution_methods;
