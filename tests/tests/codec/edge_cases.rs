//! Inputs that JPEG 2000 codecs often get wrong. The command's tests cover those of image file formats.

use jphast::{
    Component, ConfigError, Container, Decoder, EncodeError, Encoder, Error, Format, Image, Quantisation, Settings,
};
use jphast_core::{OutputFull, Request};
use jphast_tests::edge_cases::{
    EdgeCases, empty_precincts, high_bit_depths, maximum_gains, range_limits, subsampled_origins, thin_resolutions,
    tiny_tiles,
};
use jphast_tests::images::{
    Content, TestImage, decode_image, decode_planar, draw_image, encode_image, generate_image, interleave_samples,
    make_format, settings_with_step,
};
use jphast_tests::metrics::{mse, peak_error};
use jphast_tests::random::scale_case_count;
use jphast_tests::streaming::{decode_with_core, encode_with_core};
use jphast_tests::{assert_error, assert_error_contains, instruction_sets};

/// Encodes and decodes `image` with each instruction set.
fn round_trip_on_all_simd(image: &TestImage, settings: &Settings) -> Vec<TestImage> {
    let round_trip = |simd| {
        let data = Encoder::new(settings.clone()).simd(simd).encode(image).unwrap();
        decode_planar(&mut Decoder::new().simd(simd), &data).unwrap()
    };
    instruction_sets().into_iter().map(round_trip).collect()
}

#[track_caller]
fn check_peak_error(cases: EdgeCases, max_error: u32) {
    for (image, settings) in &cases {
        for decoded in round_trip_on_all_simd(image, settings) {
            assert_eq!(decoded.format(), image.format());
            let error = peak_error(decoded.samples(), image.samples());
            assert!(error <= max_error, "the peak error is {error}: {:?} {settings:?}", image.format());
        }
    }
}

#[track_caller]
fn check_lossless(cases: EdgeCases) {
    check_peak_error(cases, 0);
}

#[test]
fn clamps_ringing_to_the_sample_range() {
    let settings = settings_with_step(0.1);
    for component_count in [1, 3] {
        let mut rng = fastrand::Rng::with_seed(1);
        let format = make_format(32, 32, component_count, 8);
        let image = draw_image(format, |_, x, _| if x < 16 { 0 } else { rng.i64(245..=255) });
        let decoded_u8 = jphast::decode::<u8>(&encode_image(&image, &settings)).unwrap();
        for decoded in round_trip_on_all_simd(&image, &settings) {
            assert_eq!(decoded.samples().iter().min(), Some(&0));
            assert_eq!(decoded.samples().iter().max(), Some(&255));
            assert!(peak_error(decoded.samples(), image.samples()) < 64);
            assert_eq!(decoded_u8.samples(), interleave_samples::<u8>(&decoded));
        }
    }
}

#[test]
fn round_trips_range_limits() {
    check_lossless(range_limits());
}

#[test]
fn scales_thin_resolutions_correctly() {
    check_peak_error(thin_resolutions(), 1);
}

#[test]
fn round_trips_tiny_tiles() {
    check_lossless(tiny_tiles());
    let image = generate_image(make_format(9, 5, 3, 8), Content::Noise, 1);
    check_lossless(vec![(image, Settings { levels: 32, ..Settings::default() })]);
}

#[test]
fn round_trips_empty_precincts() {
    check_lossless(empty_precincts());
}

#[test]
fn bit_planes_cover_the_maximum_gain() {
    let mut cases = maximum_gains();
    check_lossless(cases.clone());
    cases.iter_mut().for_each(|(_, settings)| settings.quantisation = Quantisation::Step(1e-6));
    check_lossless(cases);
    for depth in 1..=31 {
        let image = generate_image(make_format(9, 9, 3, depth), Content::Extremes, 6);
        check_lossless(vec![(image, Settings { levels: 0, ..Settings::default() })]);
    }
}

#[test]
fn rejects_steps_that_cannot_be_signalled() {
    let image = generate_image(make_format(8, 8, 1, 8), Content::Noise, 6);
    let encode =
        |step| jphast::encode(&image, &Settings { quantisation: Quantisation::Step(step), ..Settings::default() });
    for step in [1e-9, f32::MIN_POSITIVE / 8.0] {
        assert_error!(encode(step), Error::Config(ConfigError::StepTooFine { .. }));
    }
    for step in [0.0, -0.1, 2.0, f32::NAN, f32::INFINITY] {
        assert_error!(encode(step), Error::Config(ConfigError::StepRange(_)));
    }
    assert_eq!(decode_image(&encode(1.99).unwrap()).format(), image.format());
}

#[test]
fn round_trips_depths_1_to_32_and_rejects_others() {
    check_lossless(high_bit_depths());
    for component in (1..=31).map(Component::unsigned).chain((1..=32).map(Component::signed)) {
        let image = generate_image(Format::new(70, 40, vec![component; 3]), Content::Extremes, 7);
        check_lossless(vec![(image, Settings::default())]);
    }
    for depth in [0, 33] {
        let result = Image::interleaved(make_format(1, 1, 1, depth), vec![0u32]);
        assert_error_contains(result, &format!("`depth` of component 0 must be 1 to 32, got {depth}"));
    }
}

#[test]
fn lossy_error_is_proportional_to_the_step_at_high_bit_depths() {
    for (depth, step) in [(16, 1e-2), (16, 1e-3), (16, 1e-4), (24, 1e-3), (24, 1e-5)] {
        let image = generate_image(make_format(64, 64, 1, depth), Content::Noise, 7);
        // The RMS error of a uniform quantiser is its step divided by the square root of 12.
        let expected = f64::from(step) * f64::from(1 << depth) / 12f64.sqrt();
        for decoded in round_trip_on_all_simd(&image, &settings_with_step(step)) {
            let error = mse(decoded.samples(), image.samples()).sqrt();
            assert!((0.85..1.2).contains(&(error / expected)), "the RMS error is {error}, expected {expected}");
        }
    }
}

#[test]
fn incompressible_images_fit_in_max_output_len() {
    for (width, height, depth) in [(123, 234, 1), (64, 64, 16), (1, 1, 8)] {
        let image = generate_image(make_format(width, height, 1, depth), Content::Noise, 8);
        for simd in instruction_sets() {
            let encode = |capacity| encode_with_core(&image, &Settings::default(), simd, capacity);
            let data = encode(None).unwrap();
            assert!(8 * data.len() > image.samples().len() * usize::from(depth), "the image is compressible");
            assert!(decode_with_core(&data, Request::default(), simd).unwrap() == image);
            assert_eq!(encode(Some(data.len())).unwrap(), data);
            for capacity in [0, 60, data.len() - 3, data.len() - 1] {
                assert_error!(encode(Some(capacity)), EncodeError::Output(OutputFull));
            }
        }
    }
}

#[test]
fn component_sizes_depend_on_origin_and_subsampling() {
    check_lossless(subsampled_origins());
    let (image, _) = subsampled_origins().swap_remove(0);
    let sizes: Vec<_> = image.format().components.iter().map(|&component| image.format().size_of(component)).collect();
    assert_eq!(sizes, [[17, 13], [8, 6], [8, 6]]);
}

/// An 8x8 tile at (2, 2) contains the image origin (3, 5), and an 8x3 tile does not.
#[test]
fn rejects_a_first_tile_that_excludes_the_image_origin() {
    const TILE_HEIGHT_LOW_BYTE: usize = 31;
    let (image, settings) = subsampled_origins().swap_remove(1);
    let result = jphast::encode(&image, &Settings { tile: Some([8, 3]), ..settings.clone() });
    assert_error!(result, Error::Config(ConfigError::FirstTile { .. }));

    let mut data = encode_image(&image, &Settings { container: Container::Codestream, ..settings });
    assert_eq!(data[TILE_HEIGHT_LOW_BYTE], 8);
    data[TILE_HEIGHT_LOW_BYTE] = 3;
    assert_error_contains(jphast::info(&data), "YTsiz is 3, expected at least 4");
}

#[test]
fn threads_do_not_overwrite_adjacent_blocks() {
    // With 32 components, this small image has enough samples to use several threads.
    let image = generate_image(make_format(67, 67, 32, 8), Content::Noise, 14);
    for tile in [None, Some([19, 67])] {
        let settings = Settings { block: [32, 32], tile, ..Settings::default() };
        let expected = Encoder::new(settings.clone()).threads(1).encode(&image).unwrap();
        for simd in instruction_sets() {
            let mut encoder = Encoder::new(settings.clone()).simd(simd).threads(8);
            let mut decoder = Decoder::new().simd(simd).threads(8);
            for _ in 0..scale_case_count(10) {
                assert!(encoder.encode(&image).unwrap() == expected, "{simd:?}, tile {tile:?}");
                assert!(decode_planar(&mut decoder, &expected).unwrap() == image, "{simd:?}, tile {tile:?}");
            }
        }
    }
}
