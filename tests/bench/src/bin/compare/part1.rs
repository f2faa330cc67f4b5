//! Compares the decoding of Part 1 files with OpenJPEG.

use crate::commands::CommandTimer;
use crate::fixture::{Fixture, NamedImage};
use crate::inputs::crop_to_side;
use crate::measurement::{Comparison, PerDirection, SummaryRow};
use jphast::{Format, Region};
use jphast_bench::time_decoding;
use jphast_tests::images::{TestImage, crop_region};
use jphast_tests::reference_codecs::{CppProgram, openjpeg_encode};

/// This limits the duration of the case. A 4K image would take minutes.
const MAX_SIDE: u32 = 1024;
const CODING_NAMES: [&str; 2] = ["lossless", "lossy"];
const TARGETS: [f64; 2] = [3.0, 4.0];

/// Returns OpenJPEG's lossless file for `image`, and its 9/7 file of a third of that size.
fn encode_files(image: &TestImage) -> [Vec<u8>; 2] {
    // OpenJPEG rejects a raw file whose dimensions are all odd, so make the width even.
    let Format { width, height, .. } = *image.format();
    let image = crop_region(image, Region { x: 0, y: 0, width: width & !1, height });
    let lossless = openjpeg_encode(&image, None, &[]);
    let bits_per_pixel = 8.0 / 3.0 * lossless.len() as f32 / (width * height) as f32;
    let lossy = openjpeg_encode(&image, Some(bits_per_pixel), &[]);
    [lossless, lossy]
}

/// Times the libraries, and prints their cells of the table. "Growth" is the increase in size from transcoding to HT.
fn compare_libraries(timer: &CppProgram, file: &[u8]) -> PerDirection {
    let path = timer.path("in.j2k");
    std::fs::write(&path, file).unwrap();
    let time_openjpeg = || serde_json::from_slice(&timer.run(&path, "1")).unwrap();
    let comparison = Comparison::measure(&|| time_decoding(&path, 0, 1), &time_openjpeg);
    let growth_percent = 100.0 * (jphast::transcode(file).unwrap().len() as f64 / file.len() as f64 - 1.0);
    print!(" {} | {growth_percent:.1}% |", comparison.format_cells(|figure| figure.decode, 1, 2));
    comparison.speed_up()
}

pub fn compare_part1_decoding(fixture: &Fixture) -> Vec<SummaryRow> {
    let library_timer = CppProgram::build("bench/cpp/openjpeg_timer.cpp");
    let command_timer = CommandTimer::new(1);
    println!("\n| Part 1 | Lossless, ms | OpenJPEG | Ratio | Growth | Lossy, ms | OpenJPEG | Ratio | Growth |");
    println!("|---|{}", "--:|".repeat(8));
    let mut library_speed_ups = [Vec::new(), Vec::new()];
    let mut command_speed_ups = [Vec::new(), Vec::new()];
    for NamedImage { name, image } in &fixture.images {
        let pnm_name = match image.format().components.len() {
            1 => Some("out.pgm"),
            3 => Some("out.ppm"),
            _ => None,
        };
        print!("| {name} |");
        for (coding, file) in encode_files(&crop_to_side(image, MAX_SIDE)).iter().enumerate() {
            library_speed_ups[coding].push(compare_libraries(&library_timer, file));
            let comparison = pnm_name.map(|output| command_timer.compare_decoding(file, "opj_decompress", output));
            command_speed_ups[coding].extend(comparison.as_ref().map(Comparison::speed_up));
        }
        println!();
    }
    let mut rows = Vec::new();
    for (interface, speed_ups) in [("library", library_speed_ups), ("command", command_speed_ups)] {
        for ((coding, speed_ups), target) in CODING_NAMES.iter().zip(speed_ups).zip(TARGETS) {
            let name = format!("Part 1 {coding} against OpenJPEG, {interface}");
            rows.push(SummaryRow::from_mean(&name, &speed_ups, PerDirection::new(target, target)));
        }
    }
    rows
}
