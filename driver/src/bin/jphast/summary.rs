//! Counts the outcomes of a run's files, and prints the summary. The counts are global because the signal handler
//! prints them too.

use crate::terminal::{self, print_message};
use anyhow::Result;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub enum Outcome {
    Converted,
    /// The output of an earlier run is complete.
    Skipped,
}

/// The error of a run whose failures have been printed already.
#[derive(Debug, thiserror::Error)]
#[error("some files failed")]
pub struct AlreadyReported;

#[derive(Default)]
struct RunCounts {
    total: usize,
    converted: usize,
    skipped: usize,
    failed: usize,
    /// The sizes of the converted files, and of their outputs.
    input_bytes: u64,
    output_bytes: u64,
    /// False for a run over one named file.
    has_summary: bool,
}

/// `None` before a run starts and after it ends.
static COUNTS: Mutex<Option<RunCounts>> = Mutex::new(None);

fn lock_counts() -> MutexGuard<'static, Option<RunCounts>> {
    COUNTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts counting `file_count` files. The summary is printed only if `has_summary`.
pub fn start_run(file_count: usize, has_summary: bool) {
    *lock_counts() = Some(RunCounts { total: file_count, has_summary, ..RunCounts::default() });
    terminal::start_progress_bar(file_count);
}

/// Adds a file to those of [`start_run`].
pub fn add_file() {
    if let Some(counts) = &mut *lock_counts() {
        counts.total += 1;
    }
}

pub fn add_bytes(input_bytes: u64, output_bytes: u64) {
    if let Some(counts) = &mut *lock_counts() {
        counts.input_bytes += input_bytes;
        counts.output_bytes += output_bytes;
    }
}

/// Counts one file, and prints its error if it has failed.
pub fn record_result(result: Result<Outcome>) {
    match (&mut *lock_counts(), &result) {
        (Some(counts), Ok(Outcome::Converted)) => counts.converted += 1,
        (Some(counts), Ok(Outcome::Skipped)) => counts.skipped += 1,
        (Some(counts), Err(_)) => counts.failed += 1,
        // A signal has ended the run.
        (None, _) => return,
    }
    if let Err(error) = result {
        print_message(&format!("{error:#}"));
    }
    terminal::advance_progress_bar();
}

/// Prints the summary. Fails unless every file was converted or skipped.
pub fn finish_run() -> Result<()> {
    let counts = take_counts().ok_or(AlreadyReported)?;
    if counts.has_summary {
        print_message(&counts.describe());
    }
    if counts.converted + counts.skipped == counts.total { Ok(()) } else { Err(AlreadyReported.into()) }
}

/// Prints the summary of a run that a signal has ended.
pub fn print_interrupted() {
    if let Some(counts) = take_counts().filter(|counts| counts.has_summary) {
        let remaining = counts.total - counts.converted - counts.skipped - counts.failed;
        print_message(&format!("interrupted with {remaining} of {} files left: {}", counts.total, counts.describe()));
    }
}

fn take_counts() -> Option<RunCounts> {
    let counts = lock_counts().take();
    terminal::clear_progress_bar();
    counts
}

impl RunCounts {
    fn describe(&self) -> String {
        let Self { converted, skipped, failed, input_bytes, output_bytes, .. } = self;
        format!(
            "{converted} converted, {skipped} skipped, {failed} failed; \
             {input_bytes} bytes before, {output_bytes} bytes after"
        )
    }
}
