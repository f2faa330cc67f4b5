//! Runs the command in a temporary directory. A command line is one string of arguments, separated by spaces.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

const EXECUTABLE: &str = env!("CARGO_BIN_EXE_jphast");

pub struct TestDirectory {
    root: tempfile::TempDir,
}

/// The exit status and the text of a finished command.
pub struct CommandOutput {
    /// `None` if a signal ended the process.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TestDirectory {
    pub fn new() -> Self {
        Self { root: tempfile::tempdir().unwrap() }
    }

    pub fn with_file(name: &str, contents: &[u8]) -> Self {
        let directory = Self::new();
        directory.write(name, contents);
        directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &[u8]) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Returns the sorted names in the subdirectory `name`.
    pub fn list_names(&self, name: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Returns the name of each top-level entry, with its contents if it is a file.
    fn take_snapshot(&self) -> Vec<(String, Option<Vec<u8>>)> {
        self.list_names(".").into_iter().map(|name| (name.clone(), std::fs::read(self.path(&name)).ok())).collect()
    }

    pub fn make_command(&self, line: &str) -> Command {
        let mut command = Command::new(EXECUTABLE);
        command.current_dir(&self.root).args(line.split(' '));
        command
    }

    /// Returns a shell that runs `script`, in which `$JPHAST` is the command.
    #[cfg(unix)]
    pub fn make_shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.current_dir(&self.root).env("JPHAST", EXECUTABLE).args(["-c", script]);
        command
    }

    /// Runs `line`, and checks that it succeeds.
    #[track_caller]
    pub fn run(&self, line: &str) -> CommandOutput {
        expect_status(&mut self.make_command(line), 0)
    }

    /// Runs `line`, and checks that it succeeds without printing anything.
    #[track_caller]
    pub fn run_silently(&self, line: &str) {
        let output = self.run(line);
        assert_eq!(output.stdout, "", "{line}");
        assert_eq!(output.stderr, "", "{line}");
    }

    #[track_caller]
    pub fn run_json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(line).stdout).unwrap()
    }

    /// Runs `line` with [`expect_failure`].
    #[track_caller]
    pub fn run_failing(&self, line: &str) -> Vec<String> {
        expect_failure(&mut self.make_command(line))
    }

    /// Checks that `line` exits with `status`, prints `cause`, and changes no file.
    #[track_caller]
    pub fn assert_rejected(&self, line: &str, status: i32, cause: &str) {
        const USAGE_ERROR: i32 = 2;
        let snapshot = self.take_snapshot();
        let message = expect_status(&mut self.make_command(line), status).stderr;
        assert!(message.contains(cause), "{line}: expected {cause:?} in {message}");
        if status != USAGE_ERROR {
            assert_eq!(message.lines().count(), 1, "{line}: {message}");
        }
        assert!(self.take_snapshot() == snapshot, "{line} changed the directory");
    }
}

pub fn capture_output(command: &mut Command) -> CommandOutput {
    let output = command.output().unwrap();
    CommandOutput {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
pub fn expect_status(command: &mut Command, status: i32) -> CommandOutput {
    let output = capture_output(command);
    assert_eq!(output.status, Some(status), "{command:?}: {}", output.stderr);
    output
}

/// Checks that `command` exits with status 1, and returns the lines of its standard error without their prefix.
#[track_caller]
pub fn expect_failure(command: &mut Command) -> Vec<String> {
    let report = expect_status(command, 1).stderr;
    report.lines().map(|line| line.strip_prefix("jphast: ").expect(line).into()).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text}");
}

/// Encodes `input`, decodes it to a file with `extension`, and returns that file. Neither step may print a note.
#[track_caller]
pub fn round_trip(input: &[u8], extension: &str) -> Vec<u8> {
    let directory = TestDirectory::with_file("in", input);
    directory.run_silently("encode in x.jph");
    directory.run_silently(&format!("decode x.jph out.{extension}"));
    directory.read(&if extension == "pgx" { "out_0.pgx".into() } else { format!("out.{extension}") })
}

pub fn contains_bytes(bytes: &[u8], pattern: &[u8]) -> bool {
    find_bytes(bytes, pattern).is_some()
}

/// Returns the offset of the first occurrence of `pattern`.
pub fn find_bytes(bytes: &[u8], pattern: &[u8]) -> Option<usize> {
    bytes.windows(pattern.len()).position(|window| window == pattern)
}

/// Reads the file `name` in `tests/vectors`.
pub fn read_vector(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/vectors").join(name)).unwrap()
}

/// Reads the file `name`, which reproduces a bug that was reported for another codec.
pub fn read_reported(name: &str) -> Vec<u8> {
    read_vector(&format!("reported-faults/{name}"))
}

/// Returns the samples that the reported file `name` must decode to, from the `.npy` file beside it.
pub fn read_expected_samples(name: &str) -> Vec<u8> {
    const NPY_HEADER_LEN: usize = 128;
    read_reported(&Path::new(name).with_extension("npy").to_string_lossy()).split_off(NPY_HEADER_LEN)
}
