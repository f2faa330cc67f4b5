//! The `jphast` command. It exits with status 0 if nothing was lost, 1 if a file failed, and 2 for a usage error.
//!
//! Each module imports only from its row and the rows above:
//!
//! | Modules | Purpose |
//! |---|---|
//! | `errors`, `terminal`, `input`, `raster`, `frame_rate`, `parallel`, `panics` | Basic types and I/O |
//! | `arguments`, `summary`, `report` | The command line, and what the command prints |
//! | `formats` | Readers and writers of PNG, TIFF, JPEG, DPX, Y4M, PNM, PFM, PGX and raw samples |
//! | `outputs`, `verify`, `signals`, `decode_errors` | Atomic output files, their verification, and error messages |
//! | `conversions` | Pairing inputs with outputs |
//! | `encode`, `decode`, `transcode`, `info`, `bench`, `receive` | The subcommands |

mod arguments;
mod bench;
mod conversions;
mod decode;
mod decode_errors;
mod encode;
mod errors;
mod formats;
mod frame_rate;
#[cfg(target_os = "linux")]
mod huge_pages;
mod info;
mod input;
mod outputs;
mod panics;
mod parallel;
mod raster;
mod receive;
mod report;
mod signals;
mod summary;
mod terminal;
mod transcode;
mod verify;

use arguments::Command;
use clap::CommandFactory;
use clap::error::ErrorKind;
use errors::UsageError;
use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    panics::silence_hook();
    let result = panics::catch_panic(|| run_command(Command::parse_or_exit())).flatten();
    terminal::clear_progress_bar();
    outputs::directories::remove_unused();
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<UsageError>() {
        let message = terminal::escape_unprintable(&error.to_string());
        clap::Error::raw(ErrorKind::ValueValidation, format!("{message}\n")).exit();
    }
    if !error.is::<summary::AlreadyReported>() {
        terminal::print_message(&format!("{error:#}"));
    }
    ExitCode::FAILURE
}

fn run_command(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Encode(arguments) => encode::run(&arguments),
        Command::Decode(arguments) => decode::run(&arguments),
        Command::Transcode(arguments) => transcode::run(&arguments),
        Command::Info(arguments) => info::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Receive(arguments) => receive::run(&arguments),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // `generate` panics on a write error, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "jphast", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
