//! Temporary files that do not outlive the process.
//!
//! On Linux a file has no name until it is complete (`O_TMPFILE`). Elsewhere, on file systems such as NFS, and just
//! before it replaces another file, it has a hidden name that is derived from its output's name, and its writer holds a
//! lock on it. A signal removes such files. After SIGKILL, the next run for the same output finds the name unlocked and
//! removes it.

use super::directories;
use super::permissions::Access;
use anyhow::{Context, Result};
use same_file::Handle;
use std::fs::{File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tempfile::TempPath;

/// The writer of an output's temporary file.
pub type OutputWriter = BufWriter<File>;

/// The hidden names that exist. Each change to a directory entry is made while this is locked.
static HIDDEN_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn lock_hidden_paths() -> MutexGuard<'static, Vec<PathBuf>> {
    HIDDEN_PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Searches from the end, because the files of a large set are persisted in reverse order.
fn forget_hidden_path(hidden_paths: &mut Vec<PathBuf>, path: &Path) {
    if let Some(index) = hidden_paths.iter().rposition(|other| other.as_os_str() == path.as_os_str()) {
        hidden_paths.remove(index);
    }
}

/// Removes all named temporary files, and blocks every thread that tries to create or persist one from now on.
pub fn remove_all_before_exit() {
    let paths = lock_hidden_paths();
    for path in paths.iter() {
        _ = std::fs::remove_file(path);
    }
    std::mem::forget(paths);
}

/// The name is hashed because it may already have the maximum length.
fn make_hidden_path(output: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    output.file_name().hash(&mut hasher);
    output.with_file_name(format!(".jphast-{:016x}.tmp", hasher.finish()))
}

/// Locks `file` exclusively, and checks that `path` still refers to it.
fn lock_exclusively(file: &File, path: &Path) -> io::Result<()> {
    // A file system without locks gives another error. On Windows a lock would block the process's other handles.
    let is_contended = cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    if is_contended || Handle::from_path(path).ok() != Some(Handle::from_file(file.try_clone()?)?) {
        return Err(io::Error::other("another process is writing it"));
    }
    Ok(())
}

/// Removes the temporary file that a killed process has left for `output`. Fails if a live process owns it.
pub fn remove_stale(output: &Path) -> io::Result<()> {
    let path = make_hidden_path(output);
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(());
    }
    // NFS grants an exclusive lock only on a file that is open for writing.
    let file = File::options().write(true).open(&path)?;
    lock_exclusively(&file, &path)?;
    std::fs::remove_file(path)
}

/// The contents of an output before it gets its name. Dropping it removes the file.
pub struct TempOutput {
    output: PathBuf,
    /// The hidden name, or the entry in `/proc/self/fd` of an unnamed file.
    path: PathBuf,
    file: Option<File>,
    has_hidden_name: bool,
    replaces_file: bool,
}

impl TempOutput {
    /// Creates an unnamed file in the directory of `output` if the system can, and otherwise a named one.
    pub(super) fn create(output: &Path, access: Access) -> io::Result<Self> {
        let Some((file, path)) = unnamed::create(directories::parent_of(output), access) else {
            return Self::create_named(output, access);
        };
        access.restrict_group(&file);
        Ok(Self { output: output.into(), path, file: Some(file), has_hidden_name: false, replaces_file: false })
    }

    pub(super) fn create_named(output: &Path, access: Access) -> io::Result<Self> {
        let path = make_hidden_path(output);
        let mut hidden_paths = lock_hidden_paths();
        let file = access.file_options().create_new(true).open(&path)?;
        lock_exclusively(&file, &path)?;
        hidden_paths.push(path.clone());
        access.restrict_group(&file);
        Ok(Self { output: output.into(), path, file: Some(file), has_hidden_name: true, replaces_file: false })
    }

    /// A path at which the file can be opened for reading.
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn write_contents(
        &mut self,
        buffer_len: usize,
        write: &mut dyn FnMut(&mut OutputWriter) -> Result<()>,
    ) -> Result<()> {
        let file = self.file.take().expect("the file is written before it is closed");
        let mut writer = OutputWriter::with_capacity(buffer_len, file);
        write(&mut writer)?;
        let file = writer.into_inner().map_err(|error| error.into_error())?;
        if cfg!(unix) {
            // On SMB an exclusive lock is mandatory, and would prevent `--verify` from reading.
            _ = file.try_lock_shared();
        }
        self.file = Some(file);
        Ok(())
    }

    /// Closes a named file, which releases its lock.
    pub(super) fn close(&mut self) {
        self.file = None;
    }

    /// Syncs the file, so that a crash leaves either it or the file that it replaces. Also gives it a hidden name,
    /// because only `rename` replaces a file atomically.
    pub(super) fn prepare_to_replace(&mut self) -> io::Result<()> {
        self.replaces_file = true;
        sync_file(&self.path)?;
        if !self.has_hidden_name {
            let path = make_hidden_path(&self.output);
            let mut hidden_paths = lock_hidden_paths();
            unnamed::link(&self.path, &path)?;
            hidden_paths.push(path.clone());
            self.path = path;
            self.has_hidden_name = true;
        }
        Ok(())
    }

    fn persist(&mut self, hidden_paths: &mut Vec<PathBuf>) -> io::Result<()> {
        if !self.has_hidden_name {
            return unnamed::link(&self.path, &self.output);
        }
        // From here on, `source` removes the file after a failure.
        let source = TempPath::try_from_path(&self.path)?;
        forget_hidden_path(hidden_paths, &self.path);
        self.has_hidden_name = false;
        let result =
            if self.replaces_file { source.persist(&self.output) } else { source.persist_noclobber(&self.output) };
        result.map_err(|failure| failure.error)
    }

    pub(super) fn copy_to_stdout(self) -> io::Result<()> {
        let mut file = File::open(&self.path)?;
        // The copy may block indefinitely, so the file is unlinked first.
        drop(self);
        let mut stdout = io::stdout().lock();
        io::copy(&mut file, &mut stdout)?;
        stdout.flush()
    }
}

impl Drop for TempOutput {
    fn drop(&mut self) {
        if self.has_hidden_name {
            let mut hidden_paths = lock_hidden_paths();
            _ = std::fs::remove_file(&self.path);
            forget_hidden_path(&mut hidden_paths, &self.path);
        }
    }
}

/// Gives `files` the names of their outputs. A signal waits until all have them.
pub(super) fn persist_all(files: &mut [TempOutput], describe_failure: fn(&Path) -> String) -> Result<()> {
    let mut hidden_paths = lock_hidden_paths();
    // The first file's lock protects the closed files of a large set, so it goes last.
    for file in files.iter_mut().rev() {
        file.persist(&mut hidden_paths).with_context(|| describe_failure(&file.output))?;
    }
    Ok(())
}

/// Syncs the file at `path`. On Linux, also evicts it from the page cache, so that the next read comes from the disk.
pub fn sync_and_evict(path: &Path) -> io::Result<()> {
    let file = sync_file(path)?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    drop(file);
    Ok(())
}

pub(super) fn sync_file(path: &Path) -> io::Result<File> {
    // Windows syncs only a file that is open for writing.
    let file = File::options().read(true).write(cfg!(windows)).open(path)?;
    file.sync_all()?;
    Ok(file)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use super::*;
    use rustix::fs::{AtFlags, CWD};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    /// Returns `None` if the file system lacks `O_TMPFILE`, or if `/proc`, which [`link`] needs, is not mounted.
    pub fn create(directory: &Path, access: Access) -> Option<(File, PathBuf)> {
        let file = access.file_options().custom_flags(libc::O_TMPFILE).open(directory).ok()?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        path.exists().then_some((file, path))
    }

    /// Fails if `destination` exists.
    pub fn link(source: &Path, destination: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, source, CWD, destination, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::*;

    pub fn create(_directory: &Path, _access: Access) -> Option<(File, PathBuf)> {
        None
    }

    pub fn link(_source: &Path, _destination: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
