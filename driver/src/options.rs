//! The options that decide where and with which resources an image is coded. None of them changes the output.

use crate::{Error, GpuError, ParseBackendError};
use jphast_core::Simd;
use std::fmt;

/// The options that an encoder and a decoder have in common.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExecutionOptions {
    /// 0 means one thread for each core.
    pub thread_count: usize,
    /// `None` means [`default_simd`](crate::default_simd).
    pub simd: Option<Simd>,
    pub backend: Backend,
    pub gpu: GpuOptions,
}

/// The processor that encodes or decodes. Every backend gives the same bytes and the same samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// The GPU for samples in device memory, and for batches that [`GpuOptions`] predict to be faster there. A single
    /// image in host memory never starts CUDA. The CPU codes any image that the GPU fails to finish.
    #[default]
    Auto,
    /// Only the CPU.
    Cpu,
    /// Only the GPU. An image that it cannot code gives [`Error::Gpu`].
    Cuda,
}

impl std::str::FromStr for Backend {
    type Err = ParseBackendError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda),
            _ => Err(ParseBackendError { name: name.into() }),
        }
    }
}

/// The device, its batch size, and the cost model of [`Backend::Auto`]. The default costs are estimates;
/// `tests/check-gpu` measures them.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuOptions {
    /// The CUDA device index.
    pub device: u32,
    /// The device memory of one batch, in bytes. A batch takes tiles until it reaches this size, and up to three
    /// batches are in flight. The default, 0, derives the size from the device's multiprocessor count and memory.
    pub wave_bytes: u32,
    /// The time to start CUDA and load the kernels, in seconds. [`Backend::Auto`] starts CUDA once the predicted
    /// savings reach this time.
    pub start_up: f64,
    /// The time that one batch takes on the GPU in addition to the time that `gpu_rate` gives, in seconds.
    pub latency: f64,
    /// The GPU's throughput including transfers, in bytes of host samples per second.
    pub gpu_rate: f64,
    /// The throughput of one CPU thread, in samples per second.
    pub cpu_rate: f64,
}

impl Default for GpuOptions {
    fn default() -> Self {
        Self { device: 0, wave_bytes: 0, start_up: 0.5, latency: 0.0005, gpu_rate: 10e9, cpu_rate: 0.6e9 }
    }
}

/// The backend that coded an image or a code-block, and the reason for selecting it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// The CUDA device with this index.
    Gpu(u32),
    /// The CPU, because the caller selected [`Backend::Cpu`].
    CpuAsked,
    /// The CPU, because [`Backend::Auto`] did not expect the GPU to be faster: see [`GpuOptions`].
    CpuFaster,
    /// The CPU, because [`Backend::Auto`] could not use the GPU, which gave this error.
    CpuFallback(GpuError),
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpu(device) => write!(formatter, "CUDA device {device}"),
            Self::CpuAsked => write!(formatter, "CPU, as asked"),
            Self::CpuFaster => write!(formatter, "CPU, as a GPU is not expected to be faster"),
            Self::CpuFallback(error) => write!(formatter, "CPU, as {error}"),
        }
    }
}

/// The bounds on the memory and the time that decoding one file may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DecodeLimits {
    pub max_memory: u64,
    pub max_samples: u64,
    /// The number of allocations of one kind that exist at once, and so share `max_memory`.
    pub concurrent_count: u32,
}

impl DecodeLimits {
    pub const DEFAULT: Self = Self { max_memory: 4 << 30, max_samples: 1 << 37, concurrent_count: 1 };

    /// Checks that `concurrent_count` allocations of `byte_count` bytes are within `max_memory`.
    pub fn check_memory(self, byte_count: u64) -> Result<(), Error> {
        let needed = byte_count.saturating_mul(self.concurrent_count.into());
        if needed > self.max_memory { Err(Error::MemoryLimit { needed, limit: self.max_memory }) } else { Ok(()) }
    }

    pub fn check_samples(self, sample_count: u64) -> Result<(), Error> {
        if sample_count > self.max_samples {
            return Err(Error::SampleLimit { needed: sample_count, limit: self.max_samples });
        }
        Ok(())
    }
}

impl Default for DecodeLimits {
    fn default() -> Self {
        Self::DEFAULT
    }
}
