//! Finding the conversions of a run whose output is a directory. An entry that cannot become a conversion fails
//! individually.

use super::{FileConversion, has_extension, make_output_name};
use crate::arguments::EncodeArgs;
use crate::errors::{PathContext, UsageError};
use crate::formats::{self, InputPart};
use crate::input::is_standard_stream;
use crate::outputs::directories;
use crate::panics::catch_panic;
use crate::parallel::for_each_index;
use crate::terminal::{print_message, print_note};
use anyhow::{Error, Result, anyhow};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use walkdir::{DirEntry, WalkDir};

pub struct Discovery<'a> {
    pub input_extensions: &'a [&'a str],
    pub output_directory: &'a Path,
    pub output_extension: &'a str,
    /// Whether `--skip-existing` is set.
    pub is_resuming: bool,
    /// The arguments of `encode`, whose inputs may have pages or frames.
    pub encoding: Option<&'a EncodeArgs>,
}

struct Candidate {
    conversion: FileConversion,
    /// The number of directory levels that the output mirrors. It is 0 for a file named on the command line.
    depth: usize,
}

impl Discovery<'_> {
    /// Returns the conversions for `inputs`, and creates their output directories. Adds an error to `failures` for each
    /// entry that cannot become a conversion.
    pub fn find_conversions(&self, inputs: &[PathBuf], failures: &mut Vec<Error>) -> Result<Vec<FileConversion>> {
        let mut candidates = Vec::new();
        for input in inputs {
            if input.is_dir() {
                self.walk_directory(input, &mut candidates, failures);
            } else {
                let name = input.file_name().filter(|_| !is_standard_stream(input));
                let name = name.ok_or_else(|| UsageError(format!("{input:?} has no file name")))?;
                candidates.push(self.make_candidate(input, name.as_ref(), 0));
            }
        }
        let outputs_have_input_extension = self.input_extensions.contains(&self.output_extension);
        if self.is_resuming && outputs_have_input_extension {
            remove_earlier_outputs(&mut candidates);
        }
        if let Some(arguments) = self.encoding {
            candidates = self.split_candidates(candidates, arguments);
        }
        let conflicts = find_conflicts(&candidates)?;
        let first_directory = inputs.iter().map(PathBuf::as_path).find(|input| input.is_dir());
        directories::create_all(self.output_directory, first_directory.as_slice())?;
        let mut conversions = Vec::new();
        for (candidate, conflict) in candidates.into_iter().zip(conflicts) {
            match conflict.map_or_else(|| candidate.create_output_directory(), Err) {
                Ok(()) => conversions.push(candidate.conversion),
                Err(error) => failures.push(error),
            }
        }
        Ok(conversions)
    }

    /// Returns the files below `directory` that have one of `input_extensions`. Fails if any entry does.
    pub fn list_inputs(directory: &Path, input_extensions: &[&str]) -> Result<Vec<PathBuf>> {
        let output_directory = Path::new("");
        let discovery =
            Discovery { input_extensions, output_directory, output_extension: "", is_resuming: false, encoding: None };
        let mut candidates = Vec::new();
        let mut failures = Vec::new();
        discovery.walk_directory(directory, &mut candidates, &mut failures);
        match failures.into_iter().next() {
            Some(error) => Err(error),
            None => Ok(candidates.into_iter().map(|candidate| candidate.conversion.input).collect()),
        }
    }

    fn make_candidate(&self, input: &Path, relative_path: &Path, depth: usize) -> Candidate {
        let name = make_output_name(relative_path.file_stem().unwrap_or_default(), None, self.output_extension);
        let output = self.output_directory.join(relative_path.with_file_name(name));
        Candidate { conversion: FileConversion::new(input, &output), depth }
    }

    /// Replaces each of `candidates` that has pages or frames by one candidate for each of them.
    fn split_candidates(&self, candidates: Vec<Candidate>, arguments: &EncodeArgs) -> Vec<Candidate> {
        let part_lists: Vec<_> = candidates.iter().map(|_| OnceLock::new()).collect();
        let worker_count = arguments.execution.divide_threads(candidates.len()).worker_count;
        for_each_index(candidates.len(), worker_count, &|index| {
            let input = &candidates[index].conversion.input;
            // A pipe can be read only once. An invalid file stays one conversion, which reports the error.
            if input.is_file()
                && let Ok(Ok(parts)) = catch_panic(|| formats::list_parts(input, &arguments.input_options))
            {
                _ = part_lists[index].set(parts);
            }
        });
        let mut split = Vec::new();
        for (candidate, parts) in candidates.into_iter().zip(part_lists) {
            match parts.into_inner().filter(|parts| !parts.is_empty()) {
                Some(parts) => self.push_parts(&candidate, parts, &mut split),
                None => split.push(candidate),
            }
        }
        split
    }

    /// Appends a candidate for each of the `parts` of `candidate` to `candidates`.
    fn push_parts(&self, candidate: &Candidate, parts: Vec<InputPart>, candidates: &mut Vec<Candidate>) {
        let FileConversion { input, output, .. } = &candidate.conversion;
        let part_count = parts.len();
        let stem = input.file_stem().unwrap_or_default();
        let make_output =
            |index| output.with_file_name(make_output_name(stem, Some((index, part_count)), self.output_extension));
        let surplus_output = make_output(part_count);
        if surplus_output.exists() {
            print_note(input, &format!("{} exists, but the input ends before that number", surplus_output.display()));
        }
        candidates.extend(parts.into_iter().map(|part| {
            let conversion = FileConversion { input: input.clone(), output: make_output(part.index), part: Some(part) };
            Candidate { conversion, depth: candidate.depth }
        }));
    }

    fn walk_directory(&self, root: &Path, candidates: &mut Vec<Candidate>, failures: &mut Vec<Error>) {
        let mut hidden = Vec::new();
        let is_visible = |entry: &DirEntry| {
            let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
            hidden.extend(is_hidden.then(|| entry.path().to_owned()));
            !is_hidden
        };
        let initial_count = candidates.len() + failures.len();
        let mut ignored = Vec::new();
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if !self.input_extensions.iter().any(|name| has_extension(entry.path(), name)) => {
                    ignored.push(entry.into_path());
                }
                Ok(entry) if entry.file_type().is_file() => {
                    let relative_path = entry.path().strip_prefix(root).expect("the walk stays below `root`");
                    candidates.push(self.make_candidate(entry.path(), relative_path, entry.depth()));
                }
                // Reading a FIFO or a device could block forever.
                Ok(entry) => failures.push(anyhow!("{}: not a regular file", entry.path().display())),
                Err(error) => failures.extend(describe_walk_error(&error, root)),
            }
        }
        ignored.append(&mut hidden);
        if candidates.len() + failures.len() == initial_count {
            let extensions = self.input_extensions.join(", ");
            failures.push(anyhow!("{} contains no file with one of the extensions {extensions}", root.display()));
        } else if let Some(first) = ignored.first() {
            print_message(&format!(
                "note: hidden entries and files with other extensions are ignored: {}, such as {}",
                ignored.len(),
                first.display()
            ));
        }
    }
}

/// Returns `None` for a hidden entry, such as the dangling link with which Emacs locks a file.
fn describe_walk_error(error: &walkdir::Error, root: &Path) -> Option<Error> {
    let path = error.path().unwrap_or(root);
    if path != root && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
        return None;
    }
    let cause = match error.io_error() {
        Some(cause) if path.is_symlink() => format!("cannot follow the symbolic link: {cause}"),
        Some(cause) => cause.to_string(),
        None => "the symbolic link leads to one of its own ancestors".into(),
    };
    Some(anyhow!("{}: {cause}", path.display()))
}

impl Candidate {
    fn create_output_directory(&self) -> Result<()> {
        let sources: Vec<_> = self.conversion.input.ancestors().skip(1).take(self.depth).collect();
        directories::create_all(directories::parent_of(&self.conversion.output), &sources)
            .with_path(&self.conversion.input)
    }

    /// Returns the error for a conflict with `other`. If both were named on the command line, it fails the run.
    fn report_conflict(&self, other: &Self, message: String) -> Result<Option<Error>, UsageError> {
        if self.depth == 0 && other.depth == 0 { Err(UsageError(message)) } else { Ok(Some(anyhow!(message))) }
    }
}

/// Transcoding into an input directory leaves files there that a resumed run must not treat as inputs.
fn remove_earlier_outputs(candidates: &mut Vec<Candidate>) {
    let find_existing_output = |candidate: &Candidate| {
        let output = candidate.conversion.output.canonicalize().ok()?;
        let input = candidate.conversion.input.canonicalize().ok()?;
        (input != output).then_some(output)
    };
    let outputs: HashSet<_> = candidates.iter().filter_map(find_existing_output).collect();
    candidates.retain(|candidate| {
        candidate.depth == 0 || !candidate.conversion.input.canonicalize().is_ok_and(|input| outputs.contains(&input))
    });
}

/// Returns for each candidate an error if another has the same output, or if its output is another's input.
///
/// All candidates with the same output fail. If one were converted, a later `--skip-existing` would count the others
/// as done.
fn find_conflicts(candidates: &[Candidate]) -> Result<Vec<Option<Error>>, UsageError> {
    // The default file systems of Windows and macOS ignore case.
    let output_key = |candidate: &Candidate| -> PathBuf {
        let output = &candidate.conversion.output;
        if cfg!(any(windows, target_os = "macos")) {
            output.to_string_lossy().to_lowercase().into()
        } else {
            output.clone()
        }
    };
    let mut indexes_by_output = HashMap::<_, Vec<_>>::new();
    for (index, candidate) in candidates.iter().enumerate() {
        indexes_by_output.entry(output_key(candidate)).or_default().push(index);
    }
    let existing_outputs: Vec<_> =
        candidates.iter().map(|candidate| candidate.conversion.output.canonicalize().ok()).collect();
    let has_existing_output = existing_outputs.iter().any(Option::is_some);
    let index_by_input: HashMap<_, _> = (candidates.iter().enumerate())
        .filter(|_| has_existing_output)
        .filter_map(|(index, candidate)| Some((candidate.conversion.input.canonicalize().ok()?, index)))
        .collect();

    let find_conflict = |(index, candidate): (usize, &Candidate)| {
        let output = &candidate.conversion.output;
        let input = candidate.conversion.name_input();
        let input_index = existing_outputs[index].as_ref().and_then(|path| index_by_input.get(path));
        if let Some(&other) = input_index.filter(|&&other| other != index) {
            let message = format!("{input:?}: its output {output:?} is an input, which is never replaced");
            return candidate.report_conflict(&candidates[other], message);
        }
        if let Some(&other) = indexes_by_output[&output_key(candidate)].iter().find(|&&other| other != index) {
            let other = &candidates[other];
            let message = format!("{input:?} and {:?} would both become {output:?}", other.conversion.name_input());
            return candidate.report_conflict(other, message);
        }
        Ok(None)
    };
    candidates.iter().enumerate().map(find_conflict).collect()
}
