//! Converting the frames of a video on standard input while it arrives.

use super::{ConversionRunner, FileConversion, make_output_name};
use crate::arguments::ThreadBudget;
use crate::errors::PathContext;
use crate::formats::FramePipe;
use crate::parallel::{lock, run_with_helpers};
use crate::summary;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The stem of the outputs, because standard input has no name.
const OUTPUT_STEM: &str = "frame";

/// The conversions of a run whose number is not known in advance.
pub struct PipedConversions {
    /// `None` after the last frame or an error.
    pipe: Mutex<Option<FramePipe>>,
    output_directory: PathBuf,
    output_extension: &'static str,
}

impl PipedConversions {
    pub fn new(pipe: FramePipe, output_directory: &Path, output_extension: &'static str) -> Self {
        Self { pipe: Mutex::new(Some(pipe)), output_directory: output_directory.into(), output_extension }
    }

    /// Records the outcome of each frame in the summary. Each worker reads a frame as soon as it has finished one.
    pub fn run(&self, budget: ThreadBudget, runner: &ConversionRunner) {
        let run_worker = || {
            while let Some(conversion) = self.read_conversion().filter(|_| !runner.is_stopped()) {
                runner.run(&conversion, budget.threads_for_file(conversion.part.as_ref().map_or(0, |part| part.index)));
            }
        };
        run_with_helpers(budget.worker_count - 1, &run_worker, &mut &run_worker);
    }

    fn read_conversion(&self) -> Option<FileConversion> {
        let input = Path::new("-");
        let mut guard = lock(&self.pipe);
        let mut pipe = guard.take()?;
        let result = pipe.read_frame().with_path(input).transpose()?;
        summary::add_file();
        let part = result.map_err(|error| summary::record_result(Err(error))).ok()?;
        *guard = Some(pipe);
        let name = make_output_name(OUTPUT_STEM.as_ref(), Some((part.index, 0)), self.output_extension);
        Some(FileConversion { input: input.into(), part: Some(part), output: self.output_directory.join(name) })
    }
}
