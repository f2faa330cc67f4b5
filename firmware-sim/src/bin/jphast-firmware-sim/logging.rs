//! Prints the firmware's log to standard error.

use anyhow::Result;
use std::path::Path;

struct StderrLogger;

impl log::Log for StderrLogger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        eprintln!("{} {}", record.level(), record.args());
    }

    fn flush(&self) {}
}

/// Starts to print the log of the firmware that runs in this process.
pub fn enable_native_log() {
    log::set_logger(&StderrLogger).expect("no other logger is installed");
    log::set_max_level(log::LevelFilter::Info);
}

/// Decodes and prints `encoded_log`, the defmt output of the ELF file `program`, which contains the format strings.
#[cfg(feature = "qemu-log")]
pub fn print_defmt_log(program: &Path, encoded_log: &[u8]) -> Result<()> {
    use anyhow::Context;
    let table = defmt_decoder::Table::parse(&std::fs::read(program)?)?;
    let table = table.with_context(|| format!("{program:?} has no defmt section"))?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(encoded_log);
    while let Ok(frame) = decoder.decode() {
        eprintln!("{}", frame.display(false));
    }
    Ok(())
}

/// Explains that this build has no defmt decoder.
#[cfg(not(feature = "qemu-log"))]
pub fn print_defmt_log(_program: &Path, _encoded_log: &[u8]) -> Result<()> {
    eprintln!("note: --log with --qemu needs a build with `--features qemu-log`, as firmware-sim/on-qemu makes");
    Ok(())
}
