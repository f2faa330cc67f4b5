//! Messages and the progress bar, both on standard error.

use crate::parallel::lock;
use indicatif::{ProgressBar, ProgressStyle};
use jphast::Irregularities;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

/// The bar is drawn only if standard error is a terminal.
static PROGRESS_BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Prints one line. Messages quote file names and contents, so terminal control sequences are escaped.
pub fn print_message(message: &str) {
    let line = format!("jphast: {}\n", escape_unprintable(message));
    // A failure to write to standard error cannot be reported.
    let print = || drop(std::io::stderr().write_all(line.as_bytes()));
    PROGRESS_BAR.get().map_or_else(print, |bar| bar.suspend(print));
}

/// Prints a remark about the file at `path` that does not affect the exit status. The pages or frames of a file may all
/// cause the same one, which is printed once.
pub fn print_note(path: &Path, text: &str) {
    static PRINTED_NOTES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let note = format!("note: {}: {text}", path.display());
    if lock(&PRINTED_NOTES).insert(note.clone()) {
        print_message(&note);
    }
}

/// Prints a note that lists `irregularities`, if there are any. `consequence` is a clause on their effect.
pub fn note_irregularities(path: &Path, consequence: &str, irregularities: Irregularities) {
    let descriptions: Vec<_> = irregularities.iter().map(|irregularity| irregularity.to_string()).collect();
    if !descriptions.is_empty() {
        print_note(path, &format!("the file is irregular, {consequence}: {}", descriptions.join("; ")));
    }
}

/// Escapes control characters, format characters such as U+202E, and separators other than the space.
pub fn escape_unprintable(text: &str) -> String {
    // `str::escape_debug` has the Unicode tables, but also escapes quotes and backslashes, and a combining mark at the
    // start of the string.
    let is_printable = |character: char| {
        character.is_ascii_graphic() || String::from_iter([' ', character]).escape_debug().count() == 2
    };
    let mut escaped = String::new();
    for character in text.chars() {
        if is_printable(character) { escaped.push(character) } else { escaped.extend(character.escape_default()) }
    }
    escaped
}

pub fn start_progress_bar(file_count: usize) {
    if file_count > 1 {
        let style =
            ProgressStyle::with_template("{wide_bar} {pos}/{len} files, {eta} left").expect("the template is valid");
        PROGRESS_BAR.get_or_init(|| ProgressBar::new(file_count as u64).with_style(style)).tick();
    }
}

pub fn advance_progress_bar() {
    PROGRESS_BAR.get().inspect(|bar| bar.inc(1));
}

pub fn clear_progress_bar() {
    PROGRESS_BAR.get().inspect(|bar| bar.finish_and_clear());
}
