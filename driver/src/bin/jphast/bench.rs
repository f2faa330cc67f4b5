//! `jphast bench`: times the public library interface, and checks the decoded samples.

use crate::arguments::BenchArgs;
use crate::errors::PathContext;
use crate::formats;
use crate::raster::{Raster, count_samples, sum_squared_errors};
use crate::report::{Member, print_report};
use anyhow::{Result, ensure};
use jphast::{Container, Decoder, Encoder};
use std::time::{Duration, Instant};

pub fn run(arguments: &BenchArgs) -> Result<()> {
    let path = &arguments.image;
    let image = formats::open_image(path, None, &arguments.input_options).with_path(path)?;
    let raster = image.into_raster().with_path(path)?;
    let settings = arguments.coding.make_settings(Container::Codestream)?;
    let settings = arguments.coding.apply_frame_rate(settings, formats::find_frame_rate(raster.metadata()));
    let encoder = arguments.execution.create_encoder(settings.with_path(path)?);
    report_round_trip(&raster, encoder, arguments).with_path(path)
}

fn report_round_trip(original: &Raster, mut encoder: Encoder, arguments: &BenchArgs) -> Result<()> {
    let mut codestream = Vec::new();
    let encode_ms = measure_min_ms(arguments.repeat, &mut || encoder.encode_into(original, &mut codestream))?;

    let mut decoder = arguments.execution.configure_decoder(Decoder::new().max_memory(u64::MAX));
    let mut decoded = original.allocate_like()?;
    // The counter accumulates, so it is read after one untimed run.
    decoded.decode_from(&mut decoder, &codestream[..])?;
    let portable_block_count = decoder.portable_blocks();
    let decode_ms = measure_min_ms(arguments.repeat, &mut || decoded.decode_from(&mut decoder, &codestream[..]))?;

    let sample_count = count_samples(original.format()) as u64;
    let mse = sum_squared_errors(original.sample_type(), original.bytes(), decoded.bytes()) / sample_count as f64;
    ensure!(
        mse == 0.0 || arguments.coding.is_lossy(),
        "the decoded image has a mean squared error of {mse}, expected 0"
    );
    let report: &[Member] = &[
        ("samples", &sample_count),
        ("bytes", &codestream.len()),
        ("mse", &mse),
        ("encode_ms", &encode_ms),
        ("decode_ms", &decode_ms),
        ("encoded_on", &encoder.route().map(ToString::to_string)),
        ("decoded_on", &decoder.route().map(ToString::to_string)),
        ("portable_blocks", &portable_block_count),
        ("simd", &jphast::default_simd()?.name()),
    ];
    print_report(report, arguments.json)
}

/// Calls `operation` `run_count` times, and returns the shortest duration in milliseconds.
fn measure_min_ms(run_count: u32, operation: &mut dyn FnMut() -> Result<(), jphast::Error>) -> Result<f64> {
    let mut min_duration = Duration::MAX;
    for _ in 0..run_count {
        let start = Instant::now();
        operation()?;
        min_duration = min_duration.min(start.elapsed());
    }
    Ok(min_duration.as_nanos() as f64 / 1e6)
}
