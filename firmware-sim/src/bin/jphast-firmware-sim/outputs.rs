//! The output files, one for each stored frame.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Returns the path of each frame: `output_path` for a single frame, or else that path with `_0`, `_1` and so on before
/// its extension.
pub fn list_paths(output_path: &Path, frame_count: u32) -> Vec<PathBuf> {
    if frame_count == 1 {
        return vec![output_path.into()];
    }
    let add_suffix = |frame_number| {
        let mut stem = output_path.file_stem().unwrap_or_default().to_owned();
        stem.push(format!("_{frame_number}"));
        output_path.with_file_name(stem).with_added_extension(output_path.extension().unwrap_or_default())
    };
    (0..frame_count).map(add_suffix).collect()
}

/// Removes the outputs of an earlier run, which could otherwise be mistaken for frames that this run drops. If any of
/// them is an input, or `force` is not set, it fails and removes nothing.
pub fn remove_existing(output_paths: &[PathBuf], input_paths: &[PathBuf], force: bool) -> Result<()> {
    let existing_paths: Vec<_> = output_paths.iter().filter(|path| path.symlink_metadata().is_ok()).collect();
    for path in &existing_paths {
        ensure!(force, "{path:?} exists; use --force to replace it");
        let canonical_path = path.canonicalize().ok();
        let is_input = input_paths.iter().any(|input_path| input_path.canonicalize().ok() == canonical_path);
        ensure!(!is_input, "{path:?} is an input");
    }
    for path in existing_paths {
        std::fs::remove_file(path).with_context(|| format!("cannot remove {path:?}"))?;
    }
    Ok(())
}

/// Writes `bytes` to a temporary file and then renames that, so that `path` is never incomplete.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    let mut temporary_file = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
    temporary_file.write_all(bytes)?;
    temporary_file.persist(path)?;
    Ok(())
}
