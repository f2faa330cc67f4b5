//! Decoding many files as the frames of one Y4M or raw output. Frames are decoded in parallel and written in order.

use super::file::decode_image;
use super::resume;
use crate::arguments::{DecodeArgs, ThreadBudget};
use crate::conversions::{FileConversion, FrameSequence};
use crate::errors::{InputError, PathContext};
use crate::formats::{OutputFormat, OutputImage};
use crate::outputs::{OutputWriter, directories, is_same_file};
use crate::panics::catch_panic;
use crate::parallel::{CodecPool, for_each_index, lock};
use crate::{signals, terminal};
use anyhow::{Result, anyhow, ensure};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};

pub fn decode_sequence(sequence: &FrameSequence, output_format: OutputFormat, arguments: &DecodeArgs) -> Result<()> {
    let frames = &sequence.frames;
    let conversion = FileConversion::new(&frames[0], &arguments.files.output);
    let output = &conversion.output;
    let is_input = output.exists() && frames.iter().any(|frame| is_same_file(output, frame));
    ensure!(!is_input, "{} is an input, which is never replaced", output.display());
    if resume::can_skip(&conversion, frames.len(), output_format, arguments) {
        return Ok(());
    }
    signals::install_handler();
    let outputs = conversion.check_output_paths(vec![output.clone()], &arguments.files)?;
    terminal::start_progress_bar(frames.len());
    let budget = super::divide_threads(arguments, frames.len());
    let pending = outputs.write_temporary(&mut |_, writer| {
        let state = SequenceState { writer, next_index: 0, first_description: None, error: None };
        let job = SequenceJob { output_format, arguments, state: Mutex::new(state), state_changed: Condvar::new() };
        job.decode_frames(frames, budget)
    })?;
    pending.persist()?;
    directories::sync_scheduled()
}

struct SequenceJob<'a> {
    output_format: OutputFormat,
    arguments: &'a DecodeArgs,
    state: Mutex<SequenceState<'a>>,
    state_changed: Condvar,
}

struct SequenceState<'a> {
    writer: &'a mut OutputWriter,
    /// The index of the frame that is written next.
    next_index: usize,
    /// See [`OutputFormat::describe_frame`].
    first_description: Option<String>,
    /// The first failure, which stops all workers.
    error: Option<anyhow::Error>,
}

impl SequenceJob<'_> {
    fn decode_frames(self, frames: &[PathBuf], budget: ThreadBudget) -> Result<()> {
        let decoders = CodecPool::new();
        for_each_index(frames.len(), budget.worker_count, &|index| {
            if lock(&self.state).error.is_some() {
                return;
            }
            let path = &frames[index];
            let decode_frame = |decoder: &mut jphast::Decoder| {
                decoder.set_threads(budget.threads_for_file(index));
                let write = &mut |image: &mut OutputImage| self.write_frame(index, path, image);
                decode_image(path, &self.arguments.files.output, self.output_format, decoder, self.arguments, write)
            };
            let result = catch_panic(|| decoders.with_codec(|| self.arguments.create_decoder(), decode_frame));
            if let Err(error) = result.with_path(path).flatten() {
                lock(&self.state).error.get_or_insert(error);
            }
            self.state_changed.notify_all();
            terminal::advance_progress_bar();
        });
        match self.state.into_inner().unwrap_or_else(PoisonError::into_inner).error {
            // Any other error names its input.
            Some(error) if error.chain().count() == 1 && error.is::<std::io::Error>() => Err(error),
            Some(error) => Err(InputError(error).into()),
            None => Ok(()),
        }
    }

    /// Decodes `image`, which is the frame at `index`, waits until the frames before it are written, and writes it.
    fn write_frame(&self, index: usize, path: &Path, image: &mut OutputImage) -> Result<()> {
        image.pixels.read_raster(self.output_format.frame_arrangement())?;
        let is_waiting = |state: &mut SequenceState| state.next_index < index && state.error.is_none();
        let state = self.state_changed.wait_while(lock(&self.state), is_waiting);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        if state.error.is_some() {
            return Ok(());
        }
        let description = self.output_format.describe_frame(image.format, image.metadata);
        let expected = state.first_description.get_or_insert_with(|| description.clone());
        if description != *expected {
            return Err(anyhow!("this frame is {description}, but the first is {expected}")).with_path(path);
        }
        self.output_format.writer().write(image, index, state.writer)?;
        state.next_index += 1;
        Ok(())
    }
}
