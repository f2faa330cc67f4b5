//! Explains the errors of decoding and transcoding in terms of the input file and the command's options.

use crate::errors::{InputError, describe_with_options};
use crate::formats::completeness::describe_truncation;
use anyhow::anyhow;
use jphast::{DecodeError, Error, GpuError, Source};
use std::path::Path;

/// The file that a decoder reads.
#[derive(Clone, Copy)]
pub struct ErrorContext<'a> {
    pub path: &'a Path,
    pub source: &'a dyn Source,
    /// Whether `--partial` is set.
    pub allows_truncation: bool,
}

impl ErrorContext<'_> {
    /// Converts `error` to an [`InputError`] that names the file and the option that would avoid the error.
    pub fn explain(self, error: Error) -> anyhow::Error {
        let detail = match error {
            Error::Gpu(ref cause) if cause.is_device_unavailable() => return error.into(),
            Error::MemoryLimit { .. } | Error::Gpu(GpuError::MemoryLimit { .. }) => {
                "; raise it with --max-memory, in MiB".into()
            }
            Error::SampleLimit { .. } => "; raise it with --max-samples".into(),
            Error::Decode(DecodeError::Truncated { .. }) => {
                let hint = "; decode --partial accepts any prefix that reaches the first tile";
                format!(": {}{}", describe_truncation(self.source), if self.allows_truncation { "" } else { hint })
            }
            _ => String::new(),
        };
        InputError(anyhow!("{}: {}{detail}", self.path.display(), describe_with_options(error))).into()
    }
}
