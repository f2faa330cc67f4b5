//! Creating, syncing and removing output directories.

use super::permissions::Access;
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

#[derive(Default)]
struct DirectoryState {
    /// Created by this process, parents first.
    created: Vec<PathBuf>,
    /// Directories with new entries. Each is synced once, which is much faster than once for each entry.
    unsynced: HashSet<PathBuf>,
}

fn lock_directories() -> MutexGuard<'static, DirectoryState> {
    static DIRECTORIES: LazyLock<Mutex<DirectoryState>> = LazyLock::new(Mutex::default);
    DIRECTORIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The directory that contains `path`, which is `.` for a bare name.
pub fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

/// Creates `path` and its missing ancestors. Each is no more accessible than its counterpart in `sources`, which
/// starts with that of `path` and may be shorter than the list of ancestors.
pub fn create_all(path: &Path, sources: &[&Path]) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if parent_of(path) != path {
        create_all(parent_of(path), sources.get(1..).unwrap_or_default())?;
    }
    let access = sources.first().and_then(|source| Some(Access::new(source, &source.metadata().ok()?)));
    create_directory(path, access.unwrap_or(Access::UNRESTRICTED))
        .with_context(|| format!("cannot create the directory {}", path.display()))
}

fn create_directory(path: &Path, access: Access) -> io::Result<()> {
    let mut directories = lock_directories();
    if let Err(error) = access.directory_builder().create(path) {
        // Another process may have created it meanwhile.
        return if path.is_dir() { Ok(()) } else { Err(error) };
    }
    if let Ok(directory) = File::open(path) {
        access.restrict_group(&directory);
    }
    directories.created.push(path.into());
    directories.unsynced.extend([path, parent_of(path)].map(PathBuf::from));
    Ok(())
}

/// Removes the directories that this process has created, if they are empty.
pub fn remove_unused() {
    for path in lock_directories().created.drain(..).rev() {
        _ = std::fs::remove_dir(path);
    }
}

/// Adds the directory `path` to those that the next call of [`sync_scheduled`] syncs.
pub fn schedule_sync(path: &Path) {
    lock_directories().unsynced.insert(path.into());
}

pub fn sync_scheduled() -> Result<()> {
    let paths = std::mem::take(&mut lock_directories().unsynced);
    for path in paths {
        let result = File::open(&path).and_then(|directory| directory.sync_all());
        // The directory was unused, is write-only, or is on a system that cannot sync directories.
        let harmless_kinds =
            [ErrorKind::NotFound, ErrorKind::PermissionDenied, ErrorKind::InvalidInput, ErrorKind::Unsupported];
        if !result.as_ref().is_err_and(|error| harmless_kinds.contains(&error.kind())) {
            result.with_context(|| format!("cannot sync the directory {}", path.display()))?;
        }
    }
    Ok(())
}
