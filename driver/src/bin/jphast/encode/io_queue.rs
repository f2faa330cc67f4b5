//! Reads and writes the files of a batch on helper threads, while the calling thread runs the encoder.
//!
//! The calling thread does a read or a write itself whenever it would otherwise wait, so it needs no helper.

use super::context::EncodeCommand;
use crate::conversions::FileConversion;
use crate::errors::PathContext;
use crate::outputs::OutputSet;
use crate::parallel::lock;
use crate::raster::Raster;
use crate::summary::{self, Outcome};
use crate::verify::ReferenceImage;
use anyhow::Result;
use jphast::{Encoded, Error};
use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// A conversion whose input has been read and whose output path has been checked.
pub struct LoadedConversion<'a> {
    pub conversion: &'a FileConversion,
    pub raster: Arc<Raster>,
    outputs: OutputSet,
}

pub struct IoQueue<'a> {
    command: &'a EncodeCommand<'a>,
    /// At most this many files are read ahead, and at most this many wait to be written.
    pub helper_count: usize,
    /// The thread count for verifying one output.
    thread_count: usize,
    state: Mutex<IoState<'a>>,
    state_changed: Condvar,
}

#[derive(Default)]
struct IoState<'a> {
    unread: &'a [FileConversion],
    reading_count: usize,
    loaded: VecDeque<LoadedConversion<'a>>,
    unwritten: VecDeque<(LoadedConversion<'a>, Result<Encoded, Error>)>,
    is_closed: bool,
}

impl<'a> IoQueue<'a> {
    pub fn new(command: &'a EncodeCommand, conversions: &'a [FileConversion]) -> Self {
        let budget = command.arguments.execution.divide_threads(conversions.len());
        Self {
            command,
            helper_count: budget.worker_count - 1,
            thread_count: budget.threads_for_file(0),
            state: Mutex::new(IoState { unread: conversions, ..IoState::default() }),
            state_changed: Condvar::new(),
        }
    }

    /// Writes outputs and reads ahead, until the queue is closed and has no more outputs.
    pub fn run_helper(&self) {
        let mut state = lock(&self.state);
        while !(state.is_closed && state.unwritten.is_empty()) {
            state = if !state.unwritten.is_empty() {
                self.write_next(state)
            } else if !state.unread.is_empty() && state.loaded.len() + state.reading_count < self.helper_count {
                self.read_next(state)
            } else {
                self.wait_for_change(state)
            };
        }
    }

    /// Returns any file that can be loaded, or `None` if none remains. The others are recorded as failures.
    pub fn take_loaded(&self) -> Option<LoadedConversion<'a>> {
        let mut state = lock(&self.state);
        while state.loaded.is_empty() && !(state.unread.is_empty() && state.reading_count == 0) {
            state = if state.unread.is_empty() { self.wait_for_change(state) } else { self.read_next(state) };
        }
        self.state_changed.notify_one();
        state.loaded.pop_front()
    }

    /// Returns the number of files that [`Self::take_loaded`] will return, if all of them are readable.
    pub fn count_remaining(&self) -> usize {
        let state = lock(&self.state);
        state.unread.len() + state.reading_count + state.loaded.len()
    }

    /// Queues `result` to be written to the output of `loaded`, or to be recorded as its failure.
    pub fn push_result(&self, loaded: LoadedConversion<'a>, result: Result<Encoded, Error>) {
        let mut state = lock(&self.state);
        state.unwritten.push_back((loaded, result));
        self.state_changed.notify_one();
        if state.unwritten.len() > self.helper_count {
            drop(self.write_next(state));
        }
    }

    /// Stops reading, and writes the remaining outputs.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.state_changed.notify_all();
        self.run_helper();
    }

    fn wait_for_change<'s>(&self, state: MutexGuard<'s, IoState<'a>>) -> MutexGuard<'s, IoState<'a>> {
        self.state_changed.wait(state).unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the first unread file. `state` is unlocked meanwhile.
    fn read_next(&self, mut state: MutexGuard<IoState<'a>>) -> MutexGuard<'_, IoState<'a>> {
        let conversion = state.unread.split_off_first().expect("a file is unread");
        state.reading_count += 1;
        drop(state);
        let result = conversion.run_isolated(|| self.load_conversion(conversion));
        let loaded = result.map_err(|error| summary::record_result(Err(error))).ok();
        let mut state = lock(&self.state);
        state.reading_count -= 1;
        state.loaded.extend(loaded);
        self.state_changed.notify_all();
        state
    }

    /// Writes the first unwritten output. `state` is unlocked meanwhile.
    fn write_next(&self, mut state: MutexGuard<IoState<'a>>) -> MutexGuard<'_, IoState<'a>> {
        let (loaded, result) = state.unwritten.pop_front().expect("an output is unwritten");
        drop(state);
        let conversion = loaded.conversion;
        summary::record_result(conversion.run_isolated(|| self.write_output(loaded, result)));
        lock(&self.state)
    }

    fn load_conversion(&self, conversion: &'a FileConversion) -> Result<LoadedConversion<'a>> {
        let outputs = self.command.check_output_path(conversion)?;
        let raster = self.command.open_input(conversion, None)?.into_raster().with_path(&conversion.name_input())?;
        Ok(LoadedConversion { conversion, raster: raster.into(), outputs })
    }

    fn write_output(&self, loaded: LoadedConversion, result: Result<Encoded, Error>) -> Result<Outcome> {
        let LoadedConversion { conversion, raster, outputs } = loaded;
        let encoded = result.with_path(&conversion.name_input())?;
        let pending = outputs.write_temporary(&mut |_, writer| Ok(writer.write_all(&encoded.file)?))?;
        pending.verify(&mut |path| {
            self.command.verify_output(conversion, ReferenceImage::InMemory(&raster), path, self.thread_count)
        })?;
        pending.persist()?;
        self.command.report_dicom_attributes(conversion, raster.format());
        Ok(Outcome::Converted)
    }
}
