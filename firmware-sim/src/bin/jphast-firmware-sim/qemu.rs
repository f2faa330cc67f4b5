//! Runs the firmware and the simulated board on a Cortex-M under QEMU. The program in `cortex-m/simulation.rs`
//! exchanges files with this module through semihosting, in a temporary directory.

use crate::frame_source::FrameSource;
use crate::report::SimulationResult;
use crate::{logging, native, rtp};
use anyhow::{Context, Result, anyhow, ensure};
use jphast_firmware_sim::board::{FrameReport, SimulationConfig};
use jphast_firmware_sim::firmware::SendFn;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const QEMU_OPTIONS: &str =
    "-display none -serial none -monitor none -icount shift=0 -semihosting-config enable=on,target=native";

/// An emulated processor.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Cpu {
    /// With the DSP extension and a floating-point unit
    CortexM4,
    /// With Helium
    CortexM55,
}

impl Cpu {
    fn name(self) -> &'static str {
        match self {
            Self::CortexM4 => "cortex-m4",
            Self::CortexM55 => "cortex-m55",
        }
    }

    /// Returns QEMU's name of a board with this processor.
    fn machine(self) -> &'static str {
        match self {
            Self::CortexM4 => "mps2-an386",
            Self::CortexM55 => "mps3-an547",
        }
    }
}

/// The program's exit status when the firmware returns an error.
const EXIT_FIRMWARE_ERROR: i32 = 1;

/// Semihosting file offsets are signed 32-bit numbers.
const MAX_INPUT_BYTES: u64 = i32::MAX as u64;

/// Checks that the emulated board has enough memory for `config`, and can read all of its frames.
pub fn check_limits(config: &SimulationConfig) -> Result<()> {
    let required_bytes = config.workspace_len() + config.line_buffers_len();
    let available_bytes = SimulationConfig::MEMORY_POOL_LEN;
    ensure!(
        required_bytes <= available_bytes,
        "the workspace and the queue need {required_bytes} bytes, but the emulated board has {available_bytes} for them"
    );
    let input_bytes = u64::from(config.frame_count) * u64::from(config.line_count()) * config.line_buffer_len() as u64;
    ensure!(input_bytes <= MAX_INPUT_BYTES, "the frames have {input_bytes} bytes, but QEMU can read only 2 GiB");
    Ok(())
}

/// Builds the program `name` with `script`, which is `firmware-sim/on-qemu`, and returns its absolute path.
fn build_program(script: &Path, cpu: Cpu, name: &str) -> Result<PathBuf> {
    let mut command = Command::new(script);
    command.args(["--cpu", cpu.name(), "--build", name]).stderr(Stdio::inherit());
    let output = command.output().with_context(|| format!("cannot run {script:?}"))?;
    ensure!(output.status.success(), "cannot build {name} for the {}", cpu.name());
    Ok(str::from_utf8(&output.stdout)?.trim_end().into())
}

/// Builds the firmware that suits `config` with `script`, and runs it. Its datagrams go to `send` afterwards.
pub fn run_simulation(
    config: SimulationConfig,
    source: &FrameSource,
    script: &Path,
    cpu: Cpu,
    prints_log: bool,
    send: &mut SendFn,
) -> Result<SimulationResult> {
    let directory = tempfile::tempdir()?;
    fs::write(directory.path().join("config"), bytemuck::bytes_of(&config))?;
    write_frames(&directory.path().join("frames"), &config, source)?;

    let name = if config.to_setup().has_i16_coefficients() { "simulation_i16" } else { "simulation_i32" };
    let program = build_program(script, cpu, name)?;
    let mut command = Command::new("qemu-system-arm");
    command
        .args(["-M", cpu.machine()])
        .args(QEMU_OPTIONS.split(' '))
        .arg("-kernel")
        .arg(&program)
        .current_dir(&directory);
    let output = command.output().context("cannot run qemu-system-arm")?;
    if prints_log {
        logging::print_defmt_log(&program, &output.stdout)?;
    }
    if output.status.code() == Some(EXIT_FIRMWARE_ERROR) {
        // The program has no error messages, to save flash. A native run fails in the same way, and has them.
        native::run_simulation(config, source, &mut |_| Ok(()))?;
    }
    let qemu_messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "QEMU ended with {}; --log may show why. {}", output.status, qemu_messages.trim());
    rtp::send_recorded(&fs::read(directory.path().join("datagrams"))?, send)?;
    read_results(directory.path())
}

/// Writes the packed lines of all frames to `path`.
fn write_frames(path: &Path, config: &SimulationConfig, source: &FrameSource) -> Result<()> {
    let setup = config.to_setup();
    let mut file = BufWriter::new(File::create(path)?);
    let mut line = vec![0; config.line_buffer_len()];
    for frame_index in 0..config.frame_count {
        for line_index in 0..config.line_count() {
            source.read_line(&setup, frame_index, line_index, &mut line);
            file.write_all(&line)?;
        }
    }
    Ok(file.flush()?)
}

fn read_results(directory: &Path) -> Result<SimulationResult> {
    let reports = fs::read(directory.join("reports"))?;
    let frames = reports.chunks(size_of::<FrameReport>()).map(bytemuck::checked::try_pod_read_unaligned);
    Ok(SimulationResult {
        store: fs::read(directory.join("store"))?,
        frames: frames.collect::<Result<_, _>>().map_err(|error| anyhow!("invalid frame report: {error}"))?,
        usage: bytemuck::pod_read_unaligned(&fs::read(directory.join("usage"))?),
    })
}
