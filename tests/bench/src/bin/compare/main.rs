//! Prints jphast's speed-up over OpenJPH and OpenJPEG, as Markdown tables.
//!
//! `compare` runs every case on the images under `JPHAST_DATA`, and `compare --chart FILE.svg` also draws the summary.
//! Other arguments select cases by name, or are PNG and PNM files to use instead of those images.

mod cases;
mod chart;
mod commands;
mod fixture;
mod inputs;
mod measurement;
mod part1;

use cases::CASES;
use fixture::{Fixture, NamedImage};
use jphast_bench::OpenJphTimer;
use jphast_tests::data::{list_real_images, load_image_as_bands};
use measurement::SummaryRow;
use std::path::PathBuf;

fn format_cells(speed_up: f64, target: f64) -> String {
    if speed_up.is_nan() {
        return "|".into();
    }
    format!("{speed_up:.2}{} | {target}", if speed_up < target { ", missed" } else { "" })
}

fn print_summary(rows: &[SummaryRow]) {
    println!("\n| Times as fast | Encode | Target | Decode | Target |\n|---|--:|--:|--:|--:|");
    for SummaryRow { name, speed_up, target } in rows {
        let encode = format_cells(speed_up.encode, target.encode);
        let decode = format_cells(speed_up.decode, target.decode);
        println!("| {name} | {encode} | {decode} |");
    }
}

fn main() -> std::io::Result<()> {
    let mut chart_path = None;
    let mut case_names = Vec::new();
    let mut image_paths = Vec::new();
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        if argument == "--chart" {
            chart_path = Some(arguments.next().expect("`--chart` needs the path of an SVG file"));
        } else if let Some((name, _)) = CASES.iter().find(|(name, _)| *name == argument) {
            case_names.push(name);
        } else {
            image_paths.push(PathBuf::from(argument));
        }
    }
    if image_paths.is_empty() {
        image_paths = list_real_images();
    }
    let load = |path: &PathBuf| NamedImage {
        name: path.file_stem().unwrap().display().to_string(),
        image: load_image_as_bands(path),
    };
    let fixture = Fixture { images: image_paths.iter().map(load).collect(), openjph: OpenJphTimer::build() };
    println!("Instruction set: {}", jphast::default_simd().unwrap().name());

    let selected_cases = CASES.iter().filter(|(name, _)| case_names.is_empty() || case_names.contains(&name));
    let rows: Vec<_> = selected_cases.flat_map(|(_, run_case)| run_case(&fixture)).collect();
    print_summary(&rows);
    chart_path.map_or(Ok(()), |path| std::fs::write(path, chart::draw_chart(&rows)))
}
