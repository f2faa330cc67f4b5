//! Runs the firmware on a simulated board, and writes the frames in its store to files.

mod arguments;
mod frame_source;
mod logging;
mod native;
mod outputs;
mod pnm;
mod qemu;
mod report;
mod rtp;
mod sensor_format;

use anyhow::{Context, Result, bail};
use arguments::Arguments;
use clap::Parser;
use frame_source::FrameSource;
use jphast_firmware_sim::firmware::{StoreError, log};
use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    arguments.exit_on_usage_error();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("jphast-firmware-sim: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let source = match arguments.scene {
        Some(size) => FrameSource::synthetic(arguments.to_scene_format(size), arguments.seed),
        None => FrameSource::read_files(arguments.input_paths())?,
    };
    // Reject an invalid configuration before any existing output is removed.
    let config = arguments.to_config(&source)?;
    if arguments.qemu.is_some() {
        qemu::check_limits(&config)?;
    }
    let output_paths = arguments.output_path().map_or(Vec::new(), |path| outputs::list_paths(path, config.frame_count));
    outputs::remove_existing(&output_paths, arguments.input_paths(), arguments.force)?;

    let mut transmitter = arguments.rtp.open(&config, arguments.input_paths(), arguments.force)?;
    let send = &mut |datagram: &[u8]| transmitter.as_mut().ok_or(StoreError::Bus)?.send_datagram(datagram);
    let result = match &arguments.qemu {
        Some(script) => qemu::run_simulation(config, &source, script, arguments.cpu, arguments.log, send),
        None => {
            if arguments.log {
                logging::enable_native_log();
            }
            native::run_simulation(config, &source, send)
        }
    };
    transmitter.iter_mut().try_for_each(rtp::Transmitter::check_error)?;
    let mut result = result?;
    if config.wraps != 0 {
        // A copy that is shorter than the log has not wrapped, and keeps its order.
        log::rotate_to_oldest(&mut result.store);
    }
    for (frame_number, codestream) in log::frames(&result.store) {
        let path = &output_paths[frame_number as usize];
        outputs::write_atomically(path, codestream).with_context(|| format!("cannot write {path:?}"))?;
    }
    let mut report = report::build_report(&config, &result);
    if let Some(transmitter) = transmitter {
        report["datagrams"] = transmitter.datagram_count.into();
        report["datagram_bytes"] = transmitter.byte_count.into();
    }
    let text = if arguments.json { report.to_string() } else { report::format_table(&report) };
    writeln!(std::io::stdout(), "{text}")?;
    match result.frames.iter().find(|frame| !frame.status.is_stored()) {
        Some(frame) => bail!("frame {} was {}", frame.frame_number, report::describe_status(frame.status)),
        None => Ok(()),
    }
}
