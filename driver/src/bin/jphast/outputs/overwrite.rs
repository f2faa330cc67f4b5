//! Decides whether an output may replace an existing file. An input is never replaced.

use crate::errors::PathContext;
use crate::formats::completeness;
use anyhow::{Result, ensure};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

/// Which existing files an output may replace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    Never,
    /// Only a JPEG 2000 file that lacks packets, or a file that is a prefix of its replacement.
    Incomplete,
    Always,
}

impl Overwrite {
    /// Makes the checks on the output `path` that do not depend on the new contents.
    pub(super) fn check_path(self, path: &Path, input: &Path) -> Result<()> {
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        let name = path.display();
        ensure!(path.metadata().map_or(true, |metadata| metadata.is_file()), "{name} exists and is not a file");
        ensure!(!is_same_file(path, input), "{name} is the input, which is never replaced");
        ensure!(self != Self::Never, "{name} exists; use --force to replace it");
        Ok(())
    }

    /// Returns whether the file `replacement` is to replace an existing file at `path`. Fails if that would lose data.
    pub(super) fn check_replacement(self, path: &Path, replacement: &Path) -> Result<bool> {
        if self == Self::Never || path.symlink_metadata().is_err() {
            return Ok(false);
        }
        ensure!(
            self == Self::Always || is_redundant(path, replacement).with_path(path)?,
            "{} exists, but is neither a complete output nor a truncated one; remove it, or use --force",
            path.display()
        );
        Ok(true)
    }
}

/// Whether `path` and `input` name the same regular file.
pub fn is_same_file(path: &Path, input: &Path) -> bool {
    // The comparison opens `input`. On a FIFO that would block, or consume its writer.
    input.is_file() && same_file::is_same_file(path, input).unwrap_or(false)
}

/// Whether replacing the file `existing` with the file `replacement` loses nothing.
fn is_redundant(existing: &Path, replacement: &Path) -> io::Result<bool> {
    // A file that lacks only its last bytes may still decode, and may be someone's original.
    if completeness::is_truncated(existing) && lacks_packets(existing)? {
        return Ok(true);
    }
    is_zero_padded_prefix(existing, replacement)
}

fn lacks_packets(path: &Path) -> io::Result<bool> {
    let result = jphast::transcode(&std::fs::read(path)?);
    Ok(matches!(result, Err(jphast::Error::Decode(jphast::DecodeError::Truncated { .. }))))
}

/// Whether `existing` is a prefix of `replacement`, followed only by the zeros that a crash leaves in unwritten blocks.
fn is_zero_padded_prefix(existing: &Path, replacement: &Path) -> io::Result<bool> {
    if existing.metadata()?.len() > replacement.metadata()?.len() {
        return Ok(false);
    }
    let existing_bytes = BufReader::new(File::open(existing)?).bytes();
    let replacement_bytes = BufReader::new(File::open(replacement)?).bytes();
    let mut has_diverged = false;
    for (existing_byte, replacement_byte) in existing_bytes.zip(replacement_bytes) {
        let existing_byte = existing_byte?;
        has_diverged |= existing_byte != replacement_byte?;
        if has_diverged && existing_byte != 0 {
            return Ok(false);
        }
    }
    Ok(true)
}
