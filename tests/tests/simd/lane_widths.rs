//! Tests the vector block coders at the limits of their 8-bit, 16-bit and 32-bit lanes, which random blocks seldom hit.

use fastrand::Rng;
use jphast::Simd;
use jphast_core::block::{Block, Coding, Shape};
use jphast_tests::blocks::{BlockSamples, decode_blocks, encode_block};
use jphast_tests::instruction_sets;

/// Returns a block whose row `y` has magnitudes of `magnitude_range(y)`.
fn generate_samples(width: usize, height: usize, magnitude_range: impl Fn(usize) -> [i32; 2]) -> BlockSamples {
    let mut rng = Rng::with_seed(1);
    let generate_sample = |index: usize| {
        let [min, max] = magnitude_range(index / width);
        rng.i32(min..=max) * if rng.bool() { 1 } else { -1 }
    };
    let values = (0..width * height).map(generate_sample).collect();
    BlockSamples { values, shape: Shape::new(width, height).unwrap(), stride: width }
}

/// Checks that all instruction sets give the portable coder's bytes and the model's samples, with `i16` coefficients.
fn check_block(samples: &BlockSamples, description: &str) {
    let values: Vec<_> = samples.values.iter().map(|&value| i16::try_from(value).unwrap()).collect();
    let block = Block::new(&values[..], samples.shape, samples.stride).unwrap();
    for cleanup_plane in 0..3 {
        let coding = Coding { cleanup_plane, ..Coding::lossless(15) };
        let segments = encode_block(Simd::Scalar, &block, coding).unwrap();
        let expected = [Ok(samples.predict_decoded(coding))];
        for simd in instruction_sets() {
            let context = format!("{description}, {:?}, plane {cleanup_plane}, {simd:?}", samples.shape);
            assert!(encode_block(simd, &block, coding).unwrap() == segments, "encoding {context}");
            assert!(decode_blocks::<i16>(simd, &[segments.to_job(coding, samples.shape)]) == expected, "{context}");
        }
    }
}

#[test]
fn codes_the_largest_magnitudes_of_each_lane_width() {
    for max in [7, 8, 31, 32, 63, 64, 65, 127, 128, 8191, 8192, 8193] {
        for [width, height] in [[64, 6], [128, 3], [130, 4], [256, 2]] {
            check_block(&generate_samples(width, height, |_| [0, max]), &format!("up to {max}"));
            check_block(&generate_samples(width, height, |_| [max, max]), &format!("only {max}"));
        }
    }
}

#[test]
fn decoder_widens_its_lanes_within_a_block() {
    for [width, height] in [[32, 64], [64, 64], [128, 31], [1024, 4]] {
        let gradual = |y| [0, (1 << (1 + 15 * y / height)) - 1];
        check_block(&generate_samples(width, height, gradual), "gradual growth");
        let sudden = |y| [0, if y < 2 { 3 } else { 30_000 }];
        check_block(&generate_samples(width, height, sudden), "sudden growth");
    }
}
