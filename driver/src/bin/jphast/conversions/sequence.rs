//! Finding the frames of a run in which many inputs become one output.

use super::ExtensionRules;
use super::discovery::Discovery;
use super::target::OutputTarget;
use crate::arguments::FileArgs;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

pub struct FrameSequence {
    /// An entry of [`ExtensionRules::outputs`].
    pub output_extension: &'static str,
    /// There is at least one.
    pub frames: Vec<PathBuf>,
}

/// Returns the frames in the inputs of `files`, or `None` unless they are several files or a directory, and the output
/// is one file with one of `sequence_extensions`.
pub fn find_sequence(
    files: &FileArgs,
    rules: &ExtensionRules,
    sequence_extensions: &[&str],
) -> Result<Option<FrameSequence>> {
    let Some(output_extension) = OutputTarget::resolve_sequence(files, rules, sequence_extensions)? else {
        return Ok(None);
    };
    let mut frames = Vec::new();
    for input in &files.inputs {
        if input.is_dir() {
            frames.append(&mut list_frames(input, rules)?);
        } else {
            frames.push(input.clone());
        }
    }
    Ok(Some(FrameSequence { output_extension, frames }))
}

/// Returns the files in `directory` by name and number. Fails if a number is missing, which would shorten the video.
fn list_frames(directory: &Path, rules: &ExtensionRules) -> Result<Vec<PathBuf>> {
    let paths = Discovery::list_inputs(directory, rules.inputs)?;
    let mut frames: Vec<_> = paths.into_iter().map(|path| (split_number(&path), path)).collect();
    frames.sort_by(|(first, _), (second, _)| first.cmp(second));
    for pair in frames.windows(2) {
        if let [((prefix, Some(number)), path), ((next_prefix, Some(next_number)), next_path)] = pair {
            ensure!(
                prefix != next_prefix || next_number - number == 1,
                "the frames {} and {} are not consecutive; to join them anyway, name the files as the inputs",
                path.display(),
                next_path.display()
            );
        }
    }
    Ok(frames.into_iter().map(|(_, path)| path).collect())
}

/// Splits `path`, without its extension, into the number that it ends in and the text before that.
fn split_number(path: &Path) -> (String, Option<u64>) {
    let stem = path.with_extension("").to_string_lossy().into_owned();
    let prefix = stem.trim_end_matches(|character: char| character.is_ascii_digit());
    (prefix.into(), stem[prefix.len()..].parse().ok())
}
