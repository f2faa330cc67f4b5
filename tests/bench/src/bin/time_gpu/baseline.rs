//! Times nvJPEG2000 and checks its output, with `tests/bench/cpp/nvjpeg2000_timer.cpp`.

use crate::device::BenchResult;
use crate::workload::{Workload, load_photograph};
use jphast::{Quantisation, Settings};
use std::process::{Command, Stdio};

/// The name of the timer's executable, in this program's directory.
const PROGRAM: &str = "nvjpeg2000_timer";
/// nvJPEG2000 takes one image per call, so more frames would not raise its throughput.
const MAX_FRAME_COUNT: usize = 256;

/// Runs the timer in `mode` on `pixels` and the codestream of `workload`, and returns the numbers that it prints.
fn run_timer(workload: &Workload, pixels: &[u8], mode: &str, repeat_count: u32) -> BenchResult<Vec<f64>> {
    let directory = tempfile::tempdir()?;
    let paths = ["pixels", "codestream"].map(|name| directory.path().join(name));
    std::fs::write(&paths[0], pixels)?;
    std::fs::write(&paths[1], &workload.codestream)?;
    let output = Command::new(std::env::current_exe()?.with_file_name(PROGRAM))
        .args(paths)
        .args([
            &workload.depth().to_string(),
            mode,
            &workload.frame_count.min(MAX_FRAME_COUNT).to_string(),
            &repeat_count.to_string(),
        ])
        .stderr(Stdio::inherit())
        .output()?;
    Ok(String::from_utf8(output.stdout)?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

/// Returns nvJPEG2000's seconds for a frame of `workload` with its pixels on the device, to encode and to decode.
pub fn time_nvjpeg2000(workload: &Workload, repeat_count: u32) -> BenchResult<[f64; 2]> {
    let mode = if workload.settings.quantisation == Quantisation::Lossless { "lossless" } else { "lossy" };
    let seconds = run_timer(workload, &workload.pixels(), mode, repeat_count)?;
    Ok(seconds.try_into().map_err(|_| format!("{PROGRAM} gave no times for {}", workload.name))?)
}

/// Checks that nvJPEG2000 decodes jphast's files to jphast's samples. Two 9/7 decoders may round differently.
pub fn check_files() -> BenchResult<()> {
    let image = load_photograph(2048);
    let make_settings = |quantisation| Settings { quantisation, ..Settings::default() };
    let cases = [
        ("lossless", Settings::default(), 0.0),
        ("step 0.004", make_settings(Quantisation::Step(0.004)), 1.0),
        ("quality 85", make_settings(Quantisation::Quality(85)), 1.0),
        ("0.5 bits a pixel", make_settings(Quantisation::BitsPerPixel(0.5)), 1.0),
        ("preset dicom", jphast::Profile::Dicom.settings(), 0.0),
    ];
    let mut failure_count = 0;
    for (name, settings, tolerance) in cases {
        let workload = Workload::new(name.into(), image.clone(), settings);
        let differences = run_timer(&workload, jphast::decode::<u8>(&workload.codestream)?.samples(), "compare", 1)?;
        println!("nvJPEG2000 on {name}: peak difference {differences:?}, at most {tolerance} expected");
        failure_count += usize::from(!matches!(differences[..], [peak] if peak <= tolerance));
    }
    if failure_count == 0 { Ok(()) } else { Err(format!("nvJPEG2000 differs on {failure_count} files").into()) }
}
