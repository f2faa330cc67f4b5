//! Interprets the output argument: whether it is a file, a directory or standard output, and in which format.

use super::has_extension;
use crate::arguments::FileArgs;
use crate::errors::UsageError;
use crate::input::is_standard_stream;
use std::io::IsTerminal;

/// The file name extensions of one subcommand.
pub struct ExtensionRules<'a> {
    /// The files that are taken from an input directory.
    pub inputs: &'a [&'a str],
    pub outputs: &'a [&'static str],
    /// The output format in a directory, without `--extension`.
    pub directory_default: &'a str,
    /// The output format on standard output, without `--extension`.
    pub stdout_default: &'a str,
}

pub struct OutputTarget {
    pub is_directory: bool,
    /// An entry of [`ExtensionRules::outputs`].
    pub extension: &'static str,
    /// Whether the input is one file or standard input.
    pub has_single_input: bool,
}

impl OutputTarget {
    pub fn resolve(files: &FileArgs, rules: &ExtensionRules) -> Result<Self, UsageError> {
        Self::resolve_for(files, rules, has_single_input(files))
    }

    /// Returns the extension of the output if it is one of `sequence_extensions`, and joins several inputs.
    pub fn resolve_sequence(
        files: &FileArgs,
        rules: &ExtensionRules,
        sequence_extensions: &[&str],
    ) -> Result<Option<&'static str>, UsageError> {
        let is_selected = |extension: &&str| match &files.extension {
            Some(requested) => is_standard_stream(&files.output) && requested.eq_ignore_ascii_case(extension),
            None => has_extension(&files.output, extension) && !files.output.is_dir(),
        };
        if has_single_input(files) || !sequence_extensions.iter().any(is_selected) {
            return Ok(None);
        }
        let target = Self::resolve_for(files, rules, true)?;
        Ok((!target.is_directory).then_some(target.extension))
    }

    fn resolve_for(files: &FileArgs, rules: &ExtensionRules, has_single_input: bool) -> Result<Self, UsageError> {
        let output = &files.output;
        let requested_extension = files.extension.as_deref();
        let path_extension = rules.outputs.iter().copied().find(|extension| has_extension(output, extension));

        let is_stdout = is_standard_stream(output);
        let is_file_name = has_single_input && path_extension.is_some();
        let has_trailing_separator = output.to_string_lossy().ends_with(std::path::is_separator);
        let is_directory = has_trailing_separator || (output.is_dir() && !is_stdout && !is_file_name);

        let extension = if is_directory {
            find_extension(requested_extension.unwrap_or(rules.directory_default), rules)?
        } else if has_single_input && is_stdout {
            if std::io::stdout().is_terminal() {
                return Err(UsageError("standard output is a terminal".into()));
            }
            find_extension(requested_extension.unwrap_or(rules.stdout_default), rules)?
        } else if has_single_input && requested_extension.is_none() {
            let expected = rules.outputs.join(", ");
            let message = format!("{output:?} is not a directory, so the extension must be one of {expected}");
            path_extension.ok_or(UsageError(message))?
        } else if is_file_name {
            return Err(UsageError("--extension applies only to a directory or to standard output".into()));
        } else {
            return Err(UsageError(format!("{output:?} must be a directory; end it in / to create it")));
        };
        Ok(Self { is_directory, extension, has_single_input })
    }
}

fn has_single_input(files: &FileArgs) -> bool {
    files.inputs.len() == 1 && !files.inputs[0].is_dir()
}

fn find_extension(name: &str, rules: &ExtensionRules) -> Result<&'static str, UsageError> {
    let extension = rules.outputs.iter().copied().find(|extension| extension.eq_ignore_ascii_case(name));
    let expected = rules.outputs.join(", ");
    extension.ok_or_else(|| UsageError(format!("the extension must be one of {expected}, got {name:?}")))
}
