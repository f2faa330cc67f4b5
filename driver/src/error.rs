//! The library's error types.

use jphast_core::camera::Error as CameraError;
use jphast_core::{Component, ConfigError, DecodeError, EncodeError, ImageInfo, LayoutError, WorkspaceTooSmall, block};
use std::sync::Arc;

/// Why a call failed. The message names the cause in one line.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the message of each variant documents it")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Camera(#[from] CameraError),
    #[error("a stream limit, or a target size with the camera preset, needs {0}")]
    StreamLimit(&'static str),
    #[error("a target size of {max_bytes} bytes is too small: the minimum size is {min_bytes}")]
    TargetSize { max_bytes: u64, min_bytes: u64 },
    #[error(
        "a target size of {max_bytes} bytes is too small: floats and integers of more than 24 bits are always coded \
         losslessly, so the minimum size is {min_bytes}"
    )]
    LosslessTargetSize { max_bytes: u64, min_bytes: u64 },
    #[error(
        "a target size of {max_bytes} bytes is too small: alpha is coded losslessly, so the minimum size is {min_bytes}"
    )]
    AlphaTargetSize { max_bytes: u64, min_bytes: u64 },
    #[error("cannot use the GPU: {0}")]
    Gpu(GpuError),
    #[error("block {index}: {cause}")]
    Block { index: usize, cause: block::Error },
    #[error("the buffer has {actual} samples, expected {expected}")]
    BufferLength { expected: u64, actual: usize },
    #[error(
        "invalid `planes`: expected one plane or one for each component, which either occupy separate ranges of the \
         buffer or separate columns of rows with the same stride"
    )]
    Planes,
    #[error("the image is {}, expected {}", describe_format(actual), describe_format(expected))]
    FormatMismatch { expected: Box<ImageInfo<Vec<Component>>>, actual: Box<ImageInfo<Vec<Component>>> },
    #[error("decoding needs {needed} bytes of memory, which is above the limit `max_memory` of {limit}")]
    MemoryLimit { needed: u64, limit: u64 },
    #[error("the image has {needed} samples, which is above the limit `max_samples` of {limit}")]
    SampleLimit { needed: u64, limit: u64 },
    #[error(transparent)]
    Io(Arc<std::io::Error>),
    #[error("cannot allocate {0} bytes")]
    OutOfMemory(u64),
    #[error("JPHAST_SIMD is {0:?}, but must be scalar, neon, avx2 or avx512")]
    SimdName(String),
    /// An internal error: the library computed the size of a workspace wrongly.
    #[error(transparent)]
    #[doc(hidden)]
    Workspace(#[from] WorkspaceTooSmall),
}

impl Error {
    pub(crate) fn format_mismatch(expected: &ImageInfo<Vec<Component>>, actual: &ImageInfo<Vec<Component>>) -> Self {
        Self::FormatMismatch { expected: expected.clone().into(), actual: actual.clone().into() }
    }
}

/// Returns text such as "40x30 with 3 components (u8)", which lists the type of each run of equal components.
fn describe_format(format: &ImageInfo<Vec<Component>>) -> String {
    let runs = format.components.chunk_by(Component::eq);
    let types: Vec<_> = runs.map(|run| describe_component(run[0])).collect();
    let count = format.components.len();
    let noun = if count == 1 { "component" } else { "components" };
    format!("{}x{} with {count} {noun} ({})", format.width, format.height, types.join(", "))
}

fn describe_component(component: Component) -> String {
    let prefix = match component {
        Component { float: true, .. } => 'f',
        Component { signed: true, .. } => 'i',
        _ => 'u',
    };
    match component.subsampling {
        [1, 1] => format!("{prefix}{}", component.depth),
        [x, y] => format!("{prefix}{} subsampled {x}x{y}", component.depth),
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error.into())
    }
}

impl From<GpuError> for Error {
    fn from(error: GpuError) -> Self {
        Self::Gpu(error)
    }
}

/// Why the GPU cannot encode or decode an image.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the message of each variant documents it")]
pub enum GpuError {
    #[error("jphast was built without its feature `cuda`")]
    NotBuilt,
    #[error("the NVIDIA driver cannot be loaded ({0})")]
    NoDriver(String),
    /// The function `call` of the CUDA driver API returned the `CUresult` `code`, whose description is `text`.
    #[error("{call} failed with CUDA error {code} ({text})")]
    DriverCall { call: &'static str, code: i32, text: String },
    #[error("there is no CUDA device {0}")]
    NoSuchDevice(u32),
    /// The compute `capability` of the device `name`, as `[major, minor]`, is below that of the kernels.
    #[error("{name} has compute capability {}.{}, and the kernels need 7.5", capability[0], capability[1])]
    ComputeCapability { name: String, capability: [i32; 2] },
    #[error("the samples are on device {actual}, expected device {expected}")]
    OtherDevice { actual: u32, expected: u32 },
    #[error("the samples are not in the primary context of their device")]
    OtherContext,
    #[error("the GPU does not support tiles whose coded size can reach 4 GiB")]
    TileTooLarge,
    #[error("the GPU does not support a stream limit, which is applied packet by packet")]
    StreamLimit,
    #[error("the GPU does not support target sizes")]
    TargetSize,
    #[error("the GPU does not support floats or samples of more than 24 bits")]
    HighBitDepth,
    /// [`Encoder::rows`](crate::Encoder::rows) and [`Decoder::rows`](crate::Decoder::rows) run only on the CPU.
    #[error("the GPU does not support coding in strips of rows")]
    RowStreaming,
    #[error("the GPU does not support planes at separate addresses")]
    RawPlanes,
    #[error("the GPU does not support Part 1 code-blocks")]
    Part1,
    #[error("the GPU does not support a region of interest (RGN)")]
    Roi,
    /// The boxes of the file map its components to channels through a palette, or in another order.
    #[error("the GPU does not support palettes or reordered channels")]
    ChannelMapping,
    #[error("the GPU does not support colour conversion, or downscaling samples of less than 4 bits")]
    Conversion,
    /// At the decoded resolution, some components of a colour transform have decomposition levels and others have none.
    #[error("the GPU does not support a colour transform if only some components have a wavelet level at this size")]
    MixedLevelCounts,
    #[error("the GPU would need {needed} bytes of memory, which is above the limit `max_memory` of {limit}")]
    MemoryLimit { needed: u64, limit: u64 },
    #[error("the GPU rejected input that the CPU accepts")]
    InvalidInput,
    /// The image was on the GPU when a panic interrupted its batch, and the caller has continued that batch.
    #[error("a panic aborted the work on the GPU")]
    Aborted,
}

impl GpuError {
    /// Returns whether the device cannot be used at all, so that any other image would fail in the same way.
    pub fn is_device_unavailable(&self) -> bool {
        matches!(
            self,
            Self::NotBuilt
                | Self::NoDriver(_)
                | Self::DriverCall { call: "cuInit", .. }
                | Self::NoSuchDevice(_)
                | Self::ComputeCapability { .. }
        )
    }
}

/// The error of parsing a string that is not the name of a [`Backend`](crate::Backend).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid backend {name:?}, expected auto, cpu or cuda")]
pub struct ParseBackendError {
    pub(crate) name: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_mismatch_names_both_formats() {
        let chroma = Component { subsampling: [2, 1], ..Component::unsigned(8) };
        let expected = ImageInfo::new(40, 30, vec![Component::unsigned(8), chroma, chroma]);
        let actual = ImageInfo::new(30, 40, vec![Component::signed(12)]);
        assert_eq!(
            Error::format_mismatch(&expected, &actual).to_string(),
            "the image is 30x40 with 1 component (i12), expected 40x30 with 3 components (u8, u8 subsampled 2x1)"
        );
    }
}
