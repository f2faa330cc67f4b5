//! The list of cases, and those that time the HT libraries. Each prints its details, and returns its summary rows.

use crate::commands::{compare_ppm_commands, compare_yuv_commands};
use crate::fixture::{DEFAULT_BLOCK_SIZE, Fixture, MIN_TARGET, NamedImage, STEPS};
use crate::inputs::{convert_to_ycbcr, crop_tiles, crop_to_side};
use crate::measurement::{Comparison, PerDirection, SummaryRow};
use crate::part1::compare_part1_decoding;
use jphast_bench::{Trial, time_decoding};
use jphast_tests::data::data_directory;
use jphast_tests::images::{Content, TestImage, draw_image, generate_image, make_format};
use std::path::PathBuf;

type RunCase = fn(&Fixture) -> Vec<SummaryRow>;

/// Each case's name on the command line, and its function.
pub const CASES: [(&str, RunCase); 12] = [
    ("pictures", compare_images),
    ("low-rate", compare_low_rates),
    ("flat", compare_flat_image),
    ("tiles", compare_tile_streams),
    ("shapes", compare_block_sizes_and_formats),
    ("kakadu", compare_kakadu_files),
    ("refinement", compare_refinement_files),
    ("command", compare_ppm_commands),
    ("yuv", compare_yuv_commands),
    ("classic", compare_part1_decoding),
    ("threads", compare_thread_counts),
    ("bands", compare_band_counts),
];

/// Prints a table of all images at `step`, and returns their speed-ups.
fn print_image_table(fixture: &Fixture, title: &str, step: f32) -> Vec<PerDirection> {
    print!("\n| {title} | Bits a sample | Size against OpenJPH ");
    println!("| Encode, ms | OpenJPH | Ratio | Decode, ms | OpenJPH | Ratio |\n|---|{}", "--:|".repeat(8));
    let mut speed_ups = Vec::new();
    for NamedImage { name, image } in &fixture.images {
        let comparison = fixture.compare_with_openjph(Trial::new(std::slice::from_ref(image), step));
        let bits_per_sample = 8.0 * comparison.jphast.bytes as f64 / image.samples().len() as f64;
        let size_ratio = comparison.jphast.bytes as f64 / comparison.baseline.bytes as f64;
        let encode = comparison.format_cells(|figure| figure.encode, 2, 1);
        let decode = comparison.format_cells(|figure| figure.decode, 2, 1);
        println!("| {name} | {bits_per_sample:.2} | {size_ratio:.4} | {encode} | {decode} |");
        speed_ups.push(comparison.speed_up());
    }
    let PerDirection { encode, decode } = PerDirection::geometric_mean(&speed_ups);
    println!("| Geometric mean | | | | | **{encode:.1}** | | | **{decode:.1}** |");
    speed_ups
}

fn compare_images(fixture: &Fixture) -> Vec<SummaryRow> {
    let mut speed_ups = print_image_table(fixture, "Lossless", STEPS[0]);
    speed_ups.extend(print_image_table(fixture, "Step 0.004", STEPS[1]));
    let simd_name = jphast::default_simd().unwrap().name().to_uppercase();
    let target = if simd_name == "AVX512" { PerDirection::new(8.0, 4.0) } else { PerDirection::new(4.5, 3.0) };
    let worst = SummaryRow {
        name: format!("{simd_name}, worst image"),
        speed_up: PerDirection::min(&speed_ups),
        target: PerDirection::new(3.0, 2.0),
    };
    vec![SummaryRow::from_mean(&format!("{simd_name}, geometric mean"), &speed_ups, target), worst]
}

fn compare_low_rates(fixture: &Fixture) -> Vec<SummaryRow> {
    let name = "Step 0.1";
    vec![SummaryRow::from_mean(name, &print_image_table(fixture, name, 0.1), PerDirection::new(4.0, 3.0))]
}

fn compare_flat_image(fixture: &Fixture) -> Vec<SummaryRow> {
    let frames = [draw_image(make_format(600, 600, 1, 16), |_, _, _| 12_345)];
    let speed_ups = STEPS.map(|step| fixture.compare_with_openjph(Trial::new(&frames, step)).speed_up());
    vec![SummaryRow::from_mean("Flat 16-bit, 600x600", &speed_ups, MIN_TARGET)]
}

fn compare_tile_streams(fixture: &Fixture) -> Vec<SummaryRow> {
    let compare_side = |side| {
        let name = format!("A stream of {side}x{side} images");
        fixture.compare_derived_frames(&name, DEFAULT_BLOCK_SIZE, &|image| crop_tiles(image, side))
    };
    [256, 64, 24].into_iter().filter_map(compare_side).collect()
}

fn compare_block_sizes_and_formats(fixture: &Fixture) -> Vec<SummaryRow> {
    // This limits the duration of the case.
    const MAX_SIDE: u32 = 1024;
    let mut rows = Vec::new();
    for block_size @ [width, height] in [[32, 32], [128, 32], [1024, 4], [8, 8]] {
        let name = format!("{width}x{height} blocks");
        rows.extend(fixture.compare_derived_frames(&name, block_size, &|image| vec![crop_to_side(image, MAX_SIDE)]));
    }
    let compare_format = |name, component_count, convert: fn(&TestImage) -> TestImage| {
        fixture.compare_derived_frames(name, DEFAULT_BLOCK_SIZE, &|image| {
            if image.format().components.len() == component_count { vec![convert(image)] } else { Vec::new() }
        })
    };
    rows.extend(compare_format("4:2:2", 3, |image| convert_to_ycbcr(&crop_to_side(image, MAX_SIDE), [2, 1])));
    rows.extend(compare_format("RGBA", 4, TestImage::clone));
    rows
}

/// Returns the speed-up in decoding each of `paths` without its `reduce` highest resolutions.
fn compare_files(fixture: &Fixture, paths: &[PathBuf], reduce: u8) -> Vec<PerDirection> {
    const RUN_COUNT: u64 = 5;
    let compare_file = |path: &PathBuf| {
        let time_openjph = || fixture.openjph.time_decoding(path, reduce, RUN_COUNT);
        let comparison = Comparison::measure(&|| time_decoding(path, reduce, RUN_COUNT), &time_openjph);
        comparison.log_times(&format!("{}, reduced {reduce}", path.file_stem().unwrap().display()));
        comparison.speed_up()
    };
    paths.iter().map(compare_file).collect()
}

fn compare_kakadu_files(fixture: &Fixture) -> Vec<SummaryRow> {
    let entries = std::fs::read_dir(data_directory().join("conformance/streams/kakadu-ht")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let compare_reduced =
        |name, reduce| SummaryRow::from_mean(name, &compare_files(fixture, &paths, reduce), MIN_TARGET);
    vec![compare_reduced("Kakadu's files", 0), compare_reduced("Kakadu's files, reduced twice", 2)]
}

fn compare_refinement_files(fixture: &Fixture) -> Vec<SummaryRow> {
    let directory = data_directory().join("conformance/streams/kakadu-ht");
    let paths = ["16bit", "gray_tiles", "tiles_LRCP33x33"]
        .map(|variant| directory.join(format!("simple_dec_irv97_64x64_{variant}.jph")));
    let speed_ups = compare_files(fixture, &paths, 0);
    vec![SummaryRow::from_mean("Files with refinement passes", &speed_ups, PerDirection::new(2.5, 2.5))]
}

fn compare_thread_counts(fixture: &Fixture) -> Vec<SummaryRow> {
    let Some(image) = fixture.find_largest_rgb_image() else { return Vec::new() };
    let speed_ups = STEPS.map(|step| {
        let trial = Trial { encode_count: 5, decode_count: 5, ..Trial::new(std::slice::from_ref(image), step) };
        Comparison::measure(&|| trial.time_jphast(2), &|| trial.time_jphast(1)).speed_up()
    });
    vec![SummaryRow::from_mean("Two threads against one", &speed_ups, PerDirection::new(1.8, 1.8))]
}

/// Compares the time per sample for 224 interleaved bands with that for 8.
fn compare_band_counts(_: &Fixture) -> Vec<SummaryRow> {
    let generate_bands = |count| generate_image(make_format(256, 256, count, 12), Content::Scene, 1);
    let many_bands = [generate_bands(224)];
    let few_bands = vec![generate_bands(8); 224 / 8];
    let time_frames = |frames| Trial::new(frames, 0.0).time_jphast(1);
    let speed_up = Comparison::measure(&|| time_frames(&many_bands), &|| time_frames(&few_bands)).speed_up();
    vec![SummaryRow { name: "224 bands against 8".into(), speed_up, target: PerDirection::new(0.8, 0.8) }]
}
