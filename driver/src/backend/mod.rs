//! The interface between dispatch and the backends.
//!
//! A *frame* is one image or one *block list* (a slice of code-blocks), and [`Direction::FrameIo`] is an untyped view
//! of its input and output. Every backend is a [`CodecBackend`], which does the host's part of a frame and returns the
//! *work items* that remain for a device. The CPU backend leaves none. A [`GpuBackend`] leaves one for each tile or
//! block list, and its [`DevicePipeline`] runs those in batches.
//!
//! CUDA is the only GPU backend. The traits and the type-erased [`DevicePlan`] exist so that dispatch names no CUDA
//! type: it builds without the feature `cuda`, and its tests run against a mock device.

mod decode;
mod device;
mod encode;

pub(crate) use decode::{Decode, DecodeFrameIo, DecodeWork};
pub(crate) use device::{
    AssignItems, CompletedItems, DevicePipeline, DevicePlan, GpuBackend, PendingItems, Submission,
};
pub use encode::EncodeInput;
pub(crate) use encode::{Encode, EncodeFrameIo, EncodeOutput, EncodeParameters, EncodeWork, build_config};

use crate::image::Bytes;
use crate::{Error, Simd};

/// Encoding or decoding.
pub(crate) trait Direction: Sized + 'static {
    /// The settings that all frames of one encoder or decoder share.
    type Parameters: Sync;
    /// The input and the output of one frame.
    type FrameIo<'a>: Send;
    /// Whether the host's part of a GPU frame includes reading packet headers.
    const PARSES_INPUT: bool;

    fn measure_frame(io: &Self::FrameIo<'_>) -> WorkSize;

    /// Returns the number of samples that the host processes for a frame of `size`, which limits its number of threads.
    fn count_processed_samples(_parameters: &Self::Parameters, _io: &Self::FrameIo<'_>, size: WorkSize) -> u64 {
        size.sample_count
    }
}

/// The CPU or a GPU, for direction `D`.
pub(crate) trait CodecBackend<D: Direction>: Sync {
    /// Does the host's part of `io`, and returns the plans of the work items that remain. It is called for several
    /// frames in parallel, and may be called for a frame that another backend has partly done.
    ///
    /// An [`Error::Gpu`] from a GPU backend means that the CPU may succeed.
    fn process_frame(
        &self,
        parameters: &D::Parameters,
        io: &mut D::FrameIo<'_>,
        resources: FrameResources,
    ) -> Result<Vec<DevicePlan>, Error>;
}

/// The hardware that one frame may use.
pub(crate) struct FrameResources {
    /// An error if `JPHAST_SIMD` is invalid. That fails only the CPU backend, since no other reads this field.
    pub simd: Result<Simd, Error>,
    /// The number of threads to partition the frame for.
    pub thread_count: usize,
    /// The index of the CUDA device to plan for.
    pub device: u32,
}

/// The size of one or more frames.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WorkSize {
    pub sample_count: u64,
    pub total_sample_bytes: u64,
    /// The length of the files to decode.
    pub codestream_bytes: u64,
    /// Whether any of the samples are in device memory.
    pub is_on_device: bool,
}

impl WorkSize {
    /// Returns the size of `sample_count` samples of `sample_len` bytes each, which are stored in `buffer`.
    pub fn new(sample_count: u64, sample_len: usize, buffer: Bytes) -> Self {
        Self {
            sample_count,
            total_sample_bytes: sample_count * sample_len as u64,
            codestream_bytes: 0,
            is_on_device: buffer.device().is_some(),
        }
    }

    pub fn combine(self, other: Self) -> Self {
        Self {
            sample_count: self.sample_count + other.sample_count,
            total_sample_bytes: self.total_sample_bytes + other.total_sample_bytes,
            codestream_bytes: self.codestream_bytes.saturating_add(other.codestream_bytes),
            is_on_device: self.is_on_device || other.is_on_device,
        }
    }
}
