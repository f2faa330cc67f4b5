//! Prints the accuracy, quality and cost of rate control, as a Markdown table.
//!
//! `rate_distortion` uses the images under `JPHAST_DATA`, or the PNG and PNM files in its arguments.
//! `rate_distortion --plot FILE.svg IMAGE` draws one image's curves instead, with OpenJPH's and OpenJPEG's.

use jphast_bench::svg::{BLUE, ORANGE, Svg, colour_text};
use jphast_bench::time_encoding;
use jphast_tests::data::{list_real_images, load_image_as_bands};
use jphast_tests::images::{TestImage, settings_with_step};
use jphast_tests::metrics::{measure_psnr, psnr};
use jphast_tests::rate_distortion::{
    RATES, compute_max_bytes, find_step_for_size, measure_openjph_psnr, settings_with_rate,
};
use jphast_tests::reference_codecs::{openjpeg_decode_with_format, openjpeg_encode};
use std::path::{Path, PathBuf};

fn main() -> std::io::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [option, path, image] = &arguments[..]
        && option == "--plot"
    {
        return std::fs::write(path, draw_plot(Path::new(image)));
    }
    let paths = if arguments.is_empty() { list_real_images() } else { arguments.iter().map(PathBuf::from).collect() };
    println!("Each cell: size relative to the target, PSNR above OpenJPH's, and time relative to a fixed step.\n");
    println!(
        "| Bits a pixel |{}\n|---|{}",
        RATES.map(|bits_per_pixel| format!(" {bits_per_pixel} |")).concat(),
        "--:|".repeat(RATES.len())
    );
    for path in paths {
        let image = load_image_as_bands(&path);
        println!(
            "| {} | {} |",
            path.file_stem().unwrap().display(),
            RATES.map(|bits_per_pixel| measure_cell(&image, bits_per_pixel)).join(" | ")
        );
    }
    Ok(())
}

/// Returns the table cell for `image` at a target of `bits_per_pixel`.
fn measure_cell(image: &TestImage, bits_per_pixel: f32) -> String {
    let file = jphast::encode(image, &settings_with_rate(bits_per_pixel)).unwrap();
    if jphast::info(&file).unwrap().reversible {
        return "lossless".into();
    }
    let size_percent = 100.0 * file.len() as f64 / compute_max_bytes(image, bits_per_pixel) as f64;
    let step = find_step_for_size(image, file.len());
    let [rate_control_ms, fixed_step_ms] =
        time_encoding(image, [settings_with_rate(bits_per_pixel), settings_with_step(step)]);
    let psnr_gain = measure_psnr(image, &file) - measure_openjph_psnr(image, file.len(), step);
    format!("{size_percent:.1}%, {psnr_gain:+.2} dB, {:.1}x", rate_control_ms / fixed_step_ms)
}

#[derive(Clone, Copy)]
struct RatePoint {
    bits_per_pixel: f64,
    psnr: f64,
}

struct Series {
    label: &'static str,
    colour: &'static str,
    line_width: f64,
}

/// jphast's curve coincides with OpenJPH's, so it is drawn thinner and on top.
const SERIES: [Series; 3] = [
    Series { label: "jphast, with rate control", colour: BLUE, line_width: 1.5 },
    Series { label: "OpenJPH, with its step searched", colour: ORANGE, line_width: 5.0 },
    Series { label: "OpenJPEG, JPEG 2000 Part 1", colour: "#777", line_width: 1.5 },
];

/// Returns a point for each of `SERIES`, at a target of `bits_per_pixel`.
fn measure_points(image: &TestImage, bits_per_pixel: f32) -> [RatePoint; 3] {
    let ht_file = jphast::encode(image, &settings_with_rate(bits_per_pixel)).unwrap();
    let part1_file = openjpeg_encode(image, Some(bits_per_pixel), &[]);
    let pixel_count = image.format().area().area() as f64;
    let make_point = |file: &[u8], psnr| RatePoint { bits_per_pixel: 8.0 * file.len() as f64 / pixel_count, psnr };
    let step = find_step_for_size(image, ht_file.len());
    [
        make_point(&ht_file, measure_psnr(image, &ht_file)),
        make_point(&ht_file, measure_openjph_psnr(image, ht_file.len(), step)),
        make_point(&part1_file, psnr(image, &openjpeg_decode_with_format(&part1_file, image.format()))),
    ]
}

/// Returns an SVG plot of PSNR against rate, from 0.25 to 4 bits per pixel, for the image at `path`.
fn draw_plot(path: &Path) -> String {
    // The edges of the plot area, in pixels.
    const LEFT: f64 = 70.0;
    const RIGHT: f64 = 590.0;
    const TOP: f64 = 30.0;
    const BOTTOM: f64 = 400.0;
    const GRID_COLOUR: &str = "#ddd";

    let image = load_image_as_bands(path);
    let rates = (0..=8).map(|half_octaves| 0.25 * 2f32.powf(half_octaves as f32 / 2.0));
    let points_by_rate: Vec<_> = rates.map(|rate| measure_points(&image, rate)).collect();
    let [_, lowest_openjph, _] = points_by_rate[0];
    let [_, _, highest_openjpeg] = points_by_rate[8];
    let min_psnr = lowest_openjph.psnr.floor() - 1.0;
    let max_psnr = highest_openjpeg.psnr.ceil() + 1.0;
    let to_x = |rate: f64| LEFT + (RIGHT - LEFT) * (rate / 0.25).log2() / 4.0;
    let to_y = |psnr: f64| BOTTOM - (BOTTOM - TOP) * (psnr - min_psnr) / (max_psnr - min_psnr);

    let mut svg = Svg::new(RIGHT + 30.0, BOTTOM + 45.0);
    let axis_title = format!("Bits per pixel, {}", path.file_stem().unwrap().display());
    svg.add_text([to_x(1.0), BOTTOM + 36.0], "middle", &axis_title);
    for rate in RATES.map(f64::from) {
        svg.add_line(&[[to_x(rate), TOP], [to_x(rate), BOTTOM]], GRID_COLOUR, 1.0);
        svg.add_text([to_x(rate), BOTTOM + 16.0], "middle", &rate.to_string());
    }
    for decibels in (min_psnr as i32..=max_psnr as i32).filter(|decibels| decibels % 2 == 0) {
        let y = to_y(decibels.into());
        svg.add_line(&[[LEFT, y], [RIGHT, y]], GRID_COLOUR, 1.0);
        svg.add_text([LEFT - 8.0, y + 4.0], "end", &format!("{decibels} dB"));
    }
    for (index, series) in SERIES.iter().enumerate().rev() {
        let points = points_by_rate.iter().map(|points| points[index]);
        let curve: Vec<_> = points.map(|point| [to_x(point.bits_per_pixel), to_y(point.psnr)]).collect();
        svg.add_line(&curve, series.colour, series.line_width);
        let legend_position = [LEFT + 10.0, TOP + 18.0 + 16.0 * index as f64];
        svg.add_text(legend_position, "start", &colour_text(series.label, series.colour));
    }
    svg.finish()
}
