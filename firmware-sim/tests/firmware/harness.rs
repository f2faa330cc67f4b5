//! Runs the simulation command, natively or under QEMU, and has the checks that apply to both.

use jphast::{Bayer, Colour, Component, Container, Encoder, Format, Image, Settings};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub const NATIVE: &str = env!("CARGO_BIN_EXE_jphast-firmware-sim");
pub const QEMU: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/on-qemu");

/// The options for three small synthetic frames.
pub const SCENE: &str = "--scene 160x120 --bayer RGGB --frames 3";

pub struct CommandResult {
    pub exit_code: Option<i32>,
    pub report: Value,
    pub stderr: String,
    /// The contents of each frame's output file, if it exists.
    pub outputs: Vec<Option<Vec<u8>>>,
}

impl CommandResult {
    pub fn frame_statuses(&self) -> Vec<&str> {
        self.report["frames"].as_array().unwrap().iter().map(|frame| frame["fate"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_succeeded(&self) {
        assert_eq!(self.exit_code, Some(0), "{}", self.stderr);
    }

    #[track_caller]
    pub fn assert_failed(&self, exit_code: i32, message: &str) {
        assert_eq!(self.exit_code, Some(exit_code), "{}", self.stderr);
        assert!(self.stderr.contains(message), "expected {message:?} in: {}", self.stderr);
    }
}

pub fn run_command(program: &str, options: &str) -> CommandResult {
    run_with_input(program, &[], options)
}

/// Runs `program` in a temporary directory, in which `in.pgm` contains `input`.
pub fn run_with_input(program: &str, input: &[u8], options: &str) -> CommandResult {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("in.pgm"), input).unwrap();
    run_in_directory(directory.path(), program, options)
}

pub fn run_in_directory(directory: &Path, program: &str, options: &str) -> CommandResult {
    let mut command = Command::new(program);
    command.args(options.split_whitespace()).args(["out.j2c", "--json"]).current_dir(directory);
    // This stops `on-qemu` from building the command again.
    let output = command.env("JPHAST_FIRMWARE_SIM", NATIVE).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let frame_count = report["frames"].as_array().map_or(1, Vec::len);
    let file_name = |index| if frame_count == 1 { "out.j2c".into() } else { format!("out_{index}.j2c") };
    let outputs = (0..frame_count).map(|index| std::fs::read(directory.join(file_name(index))).ok()).collect();
    let stderr = String::from_utf8(output.stderr).unwrap();
    CommandResult { exit_code: output.status.code(), report, stderr, outputs }
}

/// Generates a Bayer image whose width is not a multiple of the 4 samples of a RAW10 group.
fn generate_bayer_image(depth: u8) -> Image<Vec<u16>> {
    const WIDTH: u32 = 150;
    const HEIGHT: u32 = 70;
    let generate_sample = |index: u32| ((index % WIDTH * 300 + index * index % 4999) >> (16 - depth)) as u16;
    let format =
        Format { colour: Colour::Bayer(Bayer::Grbg), ..Format::new(WIDTH, HEIGHT, vec![Component::unsigned(depth)]) };
    Image::interleaved(format, (0..WIDTH * HEIGHT).map(generate_sample).collect()).unwrap()
}

fn encode_pgm(image: &Image<Vec<u16>>, depth: u8) -> Vec<u8> {
    let Format { width, height, .. } = image.format();
    let header = format!("P5\n# A comment\n{width} {height}\n{}\n", (1u32 << depth) - 1);
    let body = image.samples().iter().flat_map(|sample| sample.to_be_bytes().into_iter().skip(usize::from(depth <= 8)));
    header.bytes().chain(body).collect()
}

/// Asserts that `program` writes the same bytes as the `jphast` library, for each packing, store and byte limit.
pub fn assert_matches_library(program: &str) {
    let cases = [(8, None, ""), (10, None, "--link"), (12, None, ""), (12, Some(4000), ""), (16, Some(9000), "--link")];
    for (depth, limit, store_option) in cases {
        let image = generate_bayer_image(depth);
        let settings = Settings { container: Container::Codestream, ..Settings::camera() };
        let expected = Encoder::new(settings).stream_limit(limit).encode(&image).unwrap();
        let is_lossless = limit.is_none();
        assert_eq!(jphast::decode::<u16>(&expected).unwrap() == image, is_lossless);

        let limit_option = limit.map_or(String::new(), |limit| format!("--bytes {limit}"));
        let options = format!("in.pgm --bayer GRBG {limit_option} {store_option}");
        let result = run_with_input(program, &encode_pgm(&image, depth), &options);
        result.assert_succeeded();
        assert_eq!(result.report["bytes"], expected.len());
        assert_eq!(result.report["lossless"], is_lossless);
        assert!(result.outputs == [Some(expected)], "the output differs at {depth} bits with {options}");
    }
}

/// Injects `fault` into the second of three frames. Asserts that this frame is dropped for `reason`, and that the other
/// two are the same as without the fault.
#[track_caller]
pub fn assert_fault_drops_one_frame(program: &str, fault: &str, reason: &str) {
    let fault_free = run_command(NATIVE, SCENE);
    fault_free.assert_succeeded();
    let mut expected = fault_free.outputs;
    assert!(expected[0] != expected[2], "the scene does not change between frames");
    expected[1] = None;

    let result = run_command(program, &format!("{SCENE} --fault-frame 1 --fault {fault}"));
    result.assert_failed(1, reason);
    assert_eq!(result.frame_statuses(), ["lossless", &format!("dropped: {reason}"), "lossless"], "{fault}");
    assert_eq!(result.report["dropped_frames"], 1, "{fault}");
    assert!(result.outputs == expected, "the outputs differ with --fault {fault}");
}

pub fn assert_dead_sensor_is_reported(program: &str) {
    let result = run_command(program, &format!("{SCENE} --fault dead-sensor"));
    result.assert_failed(1, "the sensor does not answer");
    assert_eq!(result.outputs, [None]);
}
