//! Pairs each input with its output, and runs these conversions. A conversion that fails is reported, and the others
//! continue.

mod discovery;
mod pipe;
mod sequence;
mod target;

pub use sequence::{FrameSequence, find_sequence};
pub use target::ExtensionRules;

use crate::arguments::{EncodeArgs, FileArgs, ThreadBudget};
use crate::errors::{PathContext, is_gpu_unavailable};
use crate::formats::completeness::is_complete;
use crate::formats::{FramePipe, InputPart};
use crate::outputs::{self, OutputSet, Overwrite, directories, temporary};
use crate::panics::catch_panic;
use crate::parallel::for_each_index;
use crate::signals;
use crate::summary::{self, Outcome};
use anyhow::Result;
use discovery::Discovery;
use pipe::PipedConversions;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use target::OutputTarget;

/// The number of a page or a frame has at least this many digits in its output's name.
const MIN_DIGIT_COUNT: usize = 6;

/// The conversion of one input file, or of one of its pages or frames.
pub struct FileConversion {
    pub input: PathBuf,
    pub part: Option<InputPart>,
    pub output: PathBuf,
}

/// The conversions of a run. Their output directories exist.
pub struct Plan {
    /// The entry of [`ExtensionRules::outputs`] that selects the format of all outputs.
    pub output_extension: &'static str,
    pub conversions: Vec<FileConversion>,
    piped_conversions: Option<PipedConversions>,
}

impl FileConversion {
    pub fn new(input: &Path, output: &Path) -> Self {
        Self { input: input.into(), part: None, output: output.into() }
    }

    /// Returns the input's path for messages, with the number of its page or frame.
    pub fn name_input(&self) -> PathBuf {
        let mut name = self.input.clone();
        if let Some(InputPart { unit, index, .. }) = self.part {
            name.as_mut_os_string().push(format!(" ({unit} {})", index + 1));
        }
        name
    }

    /// Returns the bytes of the input, or of its page or frame; 0 if they are unknown.
    pub fn measure_input(&self) -> u64 {
        self.part.as_ref().map_or_else(|| self.input.metadata().map_or(0, |metadata| metadata.len()), |part| part.len)
    }

    /// Runs `operation`, and turns a panic into an error that names the input.
    pub fn run_isolated<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_panic(operation).with_path(&self.name_input())?
    }

    /// Whether `--skip-existing` applies. The output must be one file, in a format that records its own length.
    pub fn can_skip(&self, files: &FileArgs) -> bool {
        files.skip_existing
            && is_complete(&self.output)
            && !outputs::is_same_file(&self.output, &self.input)
            // A `--force` run that was killed may have left a temporary file beside a complete output.
            && temporary::remove_stale(&self.output).is_ok()
    }

    /// Checks that the options in `files` allow this conversion to write `paths`.
    pub fn check_output_paths(&self, paths: Vec<PathBuf>, files: &FileArgs) -> Result<OutputSet> {
        let overwrite = match files {
            FileArgs { force: true, .. } => Overwrite::Always,
            FileArgs { skip_existing: true, .. } => Overwrite::Incomplete,
            _ => Overwrite::Never,
        };
        let outputs = OutputSet::new(paths, &self.input, overwrite)?;
        Ok(if let Some(part) = &self.part { outputs.with_input_len(part.len) } else { outputs })
    }
}

/// Finds the conversions for `files`, installs the signal handler and starts the summary.
pub fn plan_conversions(files: &FileArgs, rules: &ExtensionRules) -> Result<Plan> {
    make_plan(files, rules, None)
}

/// As [`plan_conversions`]. If the output is a directory, each page or frame of an input becomes a conversion.
pub fn plan_encoding(arguments: &EncodeArgs, rules: &ExtensionRules) -> Result<Plan> {
    make_plan(&arguments.files, rules, Some(arguments))
}

fn make_plan(files: &FileArgs, rules: &ExtensionRules, encoding: Option<&EncodeArgs>) -> Result<Plan> {
    let target = OutputTarget::resolve(files, rules)?;
    signals::install_handler();
    let mut plan = Plan { output_extension: target.extension, conversions: Vec::new(), piped_conversions: None };
    let mut failures = Vec::new();
    if !target.is_directory {
        plan.conversions.push(FileConversion::new(&files.inputs[0], &files.output));
    } else if let Some(arguments) = encoding.filter(|_| files.inputs == [Path::new("-")])
        && let Some(pipe) = FramePipe::open(&arguments.input_options).with_path(&files.inputs[0])?
    {
        directories::create_all(&files.output, &[])?;
        plan.piped_conversions = Some(PipedConversions::new(pipe, &files.output, target.extension));
    } else {
        let discovery = Discovery {
            input_extensions: rules.inputs,
            output_directory: &files.output,
            output_extension: target.extension,
            is_resuming: files.skip_existing,
            encoding,
        };
        plan.conversions = discovery.find_conversions(&files.inputs, &mut failures)?;
    }
    let file_count = plan.conversions.len() + failures.len();
    summary::start_run(file_count, !target.has_single_input || file_count != 1);
    for error in failures {
        summary::record_result(Err(error));
    }
    Ok(plan)
}

/// Converts one file on the given number of threads.
type RunConversion<'a> = dyn Fn(&FileConversion, usize) -> Result<Outcome> + Sync + 'a;

/// Runs conversions and records their outcomes, until one finds that the requested GPU is unavailable.
struct ConversionRunner<'a> {
    run_conversion: &'a RunConversion<'a>,
    gpu_error: OnceLock<anyhow::Error>,
}

impl ConversionRunner<'_> {
    fn is_stopped(&self) -> bool {
        self.gpu_error.get().is_some()
    }

    fn run(&self, conversion: &FileConversion, thread_count: usize) {
        match conversion.run_isolated(|| (self.run_conversion)(conversion, thread_count)) {
            Err(error) if is_gpu_unavailable(&error) => _ = self.gpu_error.set(error),
            result => summary::record_result(result),
        }
    }
}

impl Plan {
    /// The number of conversions that remain; a large one if they come from a pipe.
    pub fn count_conversions(&self) -> usize {
        if self.piped_conversions.is_some() { isize::MAX as usize } else { self.conversions.len() }
    }

    /// Calls `run_conversion` with each conversion and its thread count on a worker thread, and finishes the run.
    pub fn run_conversions(&self, budget: ThreadBudget, run_conversion: &RunConversion) -> Result<()> {
        let runner = ConversionRunner { run_conversion, gpu_error: OnceLock::new() };
        for_each_index(self.conversions.len(), budget.worker_count, &|index| {
            if !runner.is_stopped() {
                runner.run(&self.conversions[index], budget.threads_for_file(index));
            }
        });
        if let Some(conversions) = &self.piped_conversions {
            conversions.run(budget, &runner);
        }
        match runner.gpu_error.into_inner() {
            // The message omits the file, which is not the cause.
            Some(error) => Err(error.downcast::<jphast::Error>()?.into()),
            None => self.finish_run(),
        }
    }

    /// Syncs the directories that were created or had a file replaced, and prints the summary.
    fn finish_run(&self) -> Result<()> {
        directories::sync_scheduled()?;
        summary::finish_run()
    }
}

/// Returns the file name for an output. For a page or a frame, `position` is its index and their total number, and
/// the name has its number from 1, with enough digits for the names to sort in order.
fn make_output_name(stem: &OsStr, position: Option<(usize, usize)>, extension: &str) -> OsString {
    let suffix = position.map(|(index, count)| {
        let digit_count = MIN_DIGIT_COUNT.max(count.to_string().len());
        format!("_{:0digit_count$}", index + 1)
    });
    // `Path::with_extension` would make `..` of `..png`.
    OsString::from_iter([stem, suffix.unwrap_or_default().as_ref(), ".".as_ref(), extension.as_ref()])
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_fails_only_its_conversion() {
        let conversions = ["a", "b", "c"].map(|name| FileConversion::new(name.as_ref(), "".as_ref()));
        let results = conversions.each_ref().map(|conversion| {
            let operation =
                || if conversion.input == Path::new("b") { panic!("index {}", conversions.len()) } else { Ok(()) };
            conversion.run_isolated(operation).map_err(|error| format!("{error:#}"))
        });
        assert_eq!(results, [Ok(()), Err("b: internal error: index 3".into()), Ok(())]);
    }
}
