//! The cases that time complete runs of the command-line programs, with their input in the page cache.

use crate::fixture::{Fixture, STEPS};
use crate::inputs::convert_to_ycbcr;
use crate::measurement::{Comparison, PerDirection, SummaryRow};
use jphast::{Container, Format, Settings};
use jphast_bench::Timings;
use jphast_tests::images::{encode_image, interleave_samples, settings_with_step};
use jphast_tests::reference_codecs::{reference_codec_prefix, run_command};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use tempfile::TempDir;

/// A temporary directory in which to time programs.
pub struct CommandTimer {
    directory: TempDir,
    /// The number of runs in each round of a comparison.
    run_count: usize,
}

/// Returns the path of the `jphast` in this program's directory.
fn find_jphast() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("jphast")
}

fn find_reference_program(name: &str) -> PathBuf {
    reference_codec_prefix().join("bin").join(name)
}

impl CommandTimer {
    pub fn new(run_count: usize) -> Self {
        Self { directory: tempfile::tempdir().unwrap(), run_count }
    }

    /// Returns the milliseconds of each run of `program`. It must create `output`, which is its last argument.
    fn time_program(&self, program: &Path, arguments: &str, output: &str) -> Vec<f64> {
        let time_run = |_| {
            _ = std::fs::remove_file(self.directory.path().join(output));
            let start = Instant::now();
            run_command(Command::new(program).current_dir(&self.directory).args(arguments.split(' ')).arg(output));
            start.elapsed().as_secs_f64() * 1e3
        };
        (0..self.run_count).map(time_run).collect()
    }

    /// Times `jphast decode` on one thread and the reference program `baseline`, as they decode `file` to `output`.
    pub fn compare_decoding(&self, file: &[u8], baseline: &str, output: &str) -> Comparison {
        std::fs::write(self.directory.path().join("in.j2k"), file).unwrap();
        let time = |program: PathBuf, arguments| Timings {
            decode_ms: self.time_program(&program, arguments, output),
            ..Timings::default()
        };
        Comparison::measure(&|| time(find_jphast(), "decode --threads 1 in.j2k"), &|| {
            time(find_reference_program(baseline), "-i in.j2k -o")
        })
    }
}

/// Times encoding from PPM and decoding to PPM, with jphast on all cores.
pub fn compare_ppm_commands(fixture: &Fixture) -> Vec<SummaryRow> {
    let Some(image) = fixture.find_largest_rgb_image() else { return Vec::new() };
    let Format { width, height, .. } = image.format();
    let timer = CommandTimer::new(2);
    let ppm = [format!("P6 {width} {height} 255\n").into_bytes(), interleave_samples(image)].concat();
    std::fs::write(timer.directory.path().join("in.ppm"), ppm).unwrap();
    let encode_arguments = [
        ("encode in.ppm", "-reversible true -i in.ppm -o"),
        ("encode --step 0.004 in.ppm", "-qstep 0.004 -i in.ppm -o"),
    ];
    let speed_ups = encode_arguments.map(|(jphast_arguments, openjph_arguments)| {
        let time_jphast = || Timings {
            bytes: 0,
            encode_ms: timer.time_program(&find_jphast(), jphast_arguments, "x.j2c"),
            decode_ms: timer.time_program(&find_jphast(), "decode x.j2c", "out.ppm"),
        };
        let time_openjph = || Timings {
            bytes: 0,
            encode_ms: timer.time_program(&find_reference_program("ojph_compress"), openjph_arguments, "x.j2c"),
            decode_ms: timer.time_program(&find_reference_program("ojph_expand"), "-i x.j2c -o", "out.ppm"),
        };
        let comparison = Comparison::measure(&time_jphast, &time_openjph);
        comparison.log_times(jphast_arguments);
        comparison.speed_up()
    });
    vec![SummaryRow::from_mean("The command on all cores, PPM", &speed_ups, PerDirection::new(5.0, 2.5))]
}

pub fn compare_yuv_commands(fixture: &Fixture) -> Vec<SummaryRow> {
    let Some(rgb) = fixture.find_largest_rgb_image() else { return Vec::new() };
    let image = convert_to_ycbcr(rgb, [2, 2]);
    let timer = CommandTimer::new(2);
    let speed_ups = STEPS.map(|step| {
        let settings = Settings { container: Container::Codestream, ..settings_with_step(step) };
        let comparison = timer.compare_decoding(&encode_image(&image, &settings), "ojph_expand", "out.yuv");
        comparison.log_times(&format!("4:2:0 with step {step}"));
        comparison.speed_up()
    });
    vec![SummaryRow::from_mean("The command, 4:2:0 to .yuv", &speed_ups, PerDirection::new(2.5, 2.5))]
}
