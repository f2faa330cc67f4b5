//! Times the camera encoder on one 1920x1080 frame, with each instruction set.

use criterion::{Criterion, SamplingMode, Throughput};
use jphast_core::Bayer;
use jphast_core::camera::{Encoder, Packing, Pixels, Setup, Status};
use jphast_tests::images::{Content, generate_image, interleave_samples, make_format};
use jphast_tests::instruction_sets;
use std::hint::black_box;

const WIDTH: u32 = 1920;
const HEIGHT: u32 = 1080;

pub fn benchmark_camera(criterion: &mut Criterion) {
    let bayer_samples: Vec<u16> =
        interleave_samples(&generate_image(make_format(WIDTH, HEIGHT, 1, 12), Content::Scene, 3));
    let bayer_frame: Vec<_> = bayer_samples.chunks(2).flat_map(|pair| pack_raw12(pair[0], pair[1])).collect();
    let bayer_setup = Setup::new(WIDTH, HEIGHT, Pixels::Bayer(Bayer::Rggb), Packing::Raw12);
    benchmark_frame(criterion, "bayer12/lossless", &bayer_setup, &bayer_frame);

    let rgb_frame: Vec<u8> = interleave_samples(&generate_image(make_format(WIDTH, HEIGHT, 3, 8), Content::Scene, 4));
    let rgb_setup = Setup::new(WIDTH, HEIGHT, Pixels::Rgb, Packing::U8).with_limit(rgb_frame.len() as u64 / 30);
    benchmark_frame(criterion, "rgb8/30-to-1", &rgb_setup, &rgb_frame);
}

/// Packs two samples as in MIPI CSI-2: the high 8 bits of each, and then the low nibbles.
fn pack_raw12(first: u16, second: u16) -> [u8; 3] {
    [first >> 4, second >> 4, second << 4 | first & 15].map(|byte| byte as u8)
}

fn benchmark_frame(criterion: &mut Criterion, name: &str, setup: &Setup, frame: &[u8]) {
    let sample_count = u64::from(WIDTH * HEIGHT) * setup.pixels.samples_per_pixel() as u64;
    let mut group = criterion.benchmark_group(format!("camera/{name}"));
    group.throughput(Throughput::Elements(sample_count)).sampling_mode(SamplingMode::Flat).sample_size(10);
    let mut output = vec![0; setup.max_output_len() as usize];
    for simd in instruction_sets() {
        let mut workspace = vec![0; setup.workspace_len(simd)];
        let mut encoder = Encoder::<i16>::new(setup, simd, &mut workspace).unwrap();
        group.bench_function(simd.name(), |bencher| {
            bencher.iter(|| {
                encoder.restart();
                let progress = encoder.encode(black_box(frame), &mut output).unwrap();
                assert!(matches!(progress.status, Status::Done { .. }));
            })
        });
    }
}
