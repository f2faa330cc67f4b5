//! Atomic output files. Each is written as a temporary file in its directory and gets its name only when it is
//! complete, so a failure leaves no partial file and damages no existing one.
//!
//! The steps are [`OutputSet::new`], [`OutputSet::write_temporary`], [`PendingOutputs::verify`] if required, and
//! [`PendingOutputs::persist`].

pub mod directories;
mod overwrite;
mod permissions;
pub mod temporary;

pub use overwrite::{Overwrite, is_same_file};
pub use temporary::{OutputWriter, sync_and_evict};

use crate::errors::InputError;
use crate::input::{self, is_standard_stream};
use crate::summary;
use anyhow::{Context, Result};
use permissions::Access;
use std::path::{Path, PathBuf};
use temporary::TempOutput;

/// In a PGX set of more files than this, only the first stays open, to remain within the limit on file descriptors.
const MAX_OPEN_FILES: usize = 8;
/// The write buffer grows with the input: long writes are cheaper for the kernel, but the buffer's page faults are not.
const MIN_WRITE_BUFFER_LEN: u64 = 64 << 10;
const MAX_WRITE_BUFFER_LEN: u64 = 256 << 10;

/// The output paths of one conversion, which are known to be writable. Only PGX has more than one.
pub struct OutputSet {
    paths: Vec<PathBuf>,
    overwrite: Overwrite,
    input_access: Access,
    /// The size of the input in bytes, for the summary.
    input_len: u64,
    requires_sync: bool,
}

impl OutputSet {
    /// Checks `paths` before any time is spent on their contents.
    pub fn new(paths: Vec<PathBuf>, input: &Path, overwrite: Overwrite) -> Result<Self> {
        for path in paths.iter().filter(|path| !is_standard_stream(path)) {
            temporary::remove_stale(path).with_context(|| describe_write_failure(path))?;
            overwrite.check_path(path, input)?;
        }
        let metadata = input::read_file_metadata(input).ok().filter(|metadata| metadata.is_file());
        let input_access = metadata.as_ref().map_or(Access::UNRESTRICTED, |metadata| Access::new(input, metadata));
        let input_len = metadata.map_or(0, |metadata| metadata.len());
        Ok(Self { paths, overwrite, input_access, input_len, requires_sync: false })
    }

    /// If `requires_sync`, the contents are synced to disk before they are verified, and the directory entries before
    /// the files count as written.
    pub fn with_sync(self, requires_sync: bool) -> Self {
        Self { requires_sync, ..self }
    }

    /// Sets the bytes that the summary counts for the input, which is part of a file.
    pub fn with_input_len(self, input_len: u64) -> Self {
        Self { input_len, ..self }
    }

    /// Creates a temporary file for each path, and calls `write_contents` with the path's index and the file.
    pub fn write_temporary(
        self,
        write_contents: &mut dyn FnMut(usize, &mut OutputWriter) -> Result<()>,
    ) -> Result<PendingOutputs> {
        let buffer_len = (self.input_len / 16).clamp(MIN_WRITE_BUFFER_LEN, MAX_WRITE_BUFFER_LEN) as usize;
        let mut files = Vec::new();
        for (index, path) in self.paths.iter().enumerate() {
            let add_context = |error: anyhow::Error| match error.is::<InputError>() {
                true => error,
                false => error.context(describe_write_failure(path)),
            };
            let mut file = self.create_temporary(path).with_context(|| describe_write_failure(path))?;
            file.write_contents(buffer_len, &mut |writer| write_contents(index, writer)).map_err(add_context)?;
            if index > 0 && self.paths.len() > MAX_OPEN_FILES {
                file.close();
            }
            files.push(file);
        }
        Ok(PendingOutputs { files, outputs: self })
    }

    fn create_temporary(&self, path: &Path) -> std::io::Result<TempOutput> {
        if is_standard_stream(path) {
            let nominal_path = select_temporary_directory(path).join(std::process::id().to_string());
            return TempOutput::create(&nominal_path, Access::PRIVATE);
        }
        // A private file stays private when it is replaced.
        let access = match path.metadata() {
            Ok(metadata) => self.input_access.intersect(Access::new(path, &metadata)),
            Err(_) => self.input_access,
        };
        // Closing an unnamed file would delete it.
        if self.paths.len() > MAX_OPEN_FILES {
            TempOutput::create_named(path, access)
        } else {
            TempOutput::create(path, access)
        }
    }
}

/// Returns the directory for the temporary files of `output`. The system's temporary directory may be in memory, so
/// it serves only standard output.
pub fn select_temporary_directory(output: &Path) -> PathBuf {
    if is_standard_stream(output) { std::env::temp_dir() } else { directories::parent_of(output).into() }
}

fn describe_write_failure(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Complete outputs in temporary files. Dropping it removes them.
pub struct PendingOutputs {
    files: Vec<TempOutput>,
    outputs: OutputSet,
}

impl PendingOutputs {
    /// Calls `check_file` with a path from which each temporary file can be read.
    pub fn verify(&self, check_file: &mut dyn FnMut(&Path) -> Result<()>) -> Result<()> {
        for (file, path) in self.files.iter().zip(&self.outputs.paths) {
            if self.outputs.requires_sync {
                sync_and_evict(file.path()).with_context(|| describe_write_failure(path))?;
            }
            check_file(file.path()).with_context(|| describe_write_failure(path))?;
        }
        Ok(())
    }

    /// Gives the files their final names, or copies the only one to standard output.
    pub fn persist(mut self) -> Result<()> {
        let paths = &self.outputs.paths;
        if is_standard_stream(&paths[0]) {
            return self.files.remove(0).copy_to_stdout().with_context(|| describe_write_failure(&paths[0]));
        }
        let mut output_len = 0;
        for (file, path) in self.files.iter_mut().zip(paths) {
            output_len += file.path().metadata().with_context(|| describe_write_failure(path))?.len();
            if self.outputs.overwrite.check_replacement(path, file.path())? {
                directories::schedule_sync(directories::parent_of(path));
                file.prepare_to_replace().with_context(|| describe_write_failure(path))?;
            }
        }
        temporary::persist_all(&mut self.files, describe_write_failure)?;
        if self.outputs.requires_sync {
            for path in paths {
                // Linking has changed the inode's link count since the file was synced.
                temporary::sync_file(path).with_context(|| describe_write_failure(path))?;
                directories::schedule_sync(directories::parent_of(path));
            }
            directories::sync_scheduled()?;
        }
        summary::add_bytes(self.outputs.input_len, output_len);
        Ok(())
    }
}
