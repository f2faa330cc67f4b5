//! Error types that change how the command reports a failure.

use anyhow::Result;
use jphast::Error;
use std::fmt::Display;
use std::path::Path;

/// An invalid command line that clap cannot detect. It is printed like clap's own errors, with exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// An error that is caused by the input, although it may occur while an output is written. It is reported without the
/// prefix "cannot write".
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct InputError(pub anyhow::Error);

/// The failure of a library call that passes strips to a closure.
pub enum StripError {
    Codec(Error),
    Closure(anyhow::Error),
}

impl From<Error> for StripError {
    fn from(error: Error) -> Self {
        Self::Codec(error)
    }
}

/// Returns the message of a library `error`, with each setting's name replaced by the option that sets it.
pub fn describe_with_options(error: impl Display) -> String {
    let settings = ["block", "levels", "max_memory", "max_samples", "order", "precincts", "tile", "tlm"];
    settings.iter().fold(error.to_string(), |message, setting| {
        message.replace(&format!("`{setting}`"), &format!("--{}", setting.replace('_', "-")))
    })
}

/// Whether `error` means that the requested GPU cannot be used, so that every other file would fail too.
pub fn is_gpu_unavailable(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Gpu(cause)) if cause.is_device_unavailable())
}

/// Prefixes an error with the path of the file that it concerns.
pub trait PathContext<T> {
    fn with_path(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> PathContext<T> for Result<T, E> {
    fn with_path(self, path: &Path) -> Result<T> {
        self.map_err(|error| prefix_path(error.into(), path))
    }
}

#[inline(never)]
fn prefix_path(error: anyhow::Error, path: &Path) -> anyhow::Error {
    error.context(path.display().to_string())
}
