//! Encoding to a maximum size.

use fastrand::Rng;
use jphast::{Component, ConfigError, EncodeError, Encoder, Error, Format, Quantisation, Region, Settings};
use jphast_tests::data::{list_real_images, load_image_as_bands};
use jphast_tests::images::{
    Content, TestImage, crop_centre, crop_region, decode_image, draw_image, encode_image, generate_image, make_format,
};
use jphast_tests::metrics::{measure_psnr, mse};
use jphast_tests::random::{check_random_cases, choose};
use jphast_tests::random_images::RandomImage;
use jphast_tests::rate_distortion::{
    RATES, compute_max_bytes, find_step_for_size, measure_openjph_psnr, settings_with_rate,
};
use jphast_tests::streaming::encode_in_strips;
use jphast_tests::{assert_error, instruction_sets};

fn make_encoder(max_bytes: u64, settings: &Settings) -> Encoder {
    Encoder::new(Settings { quantisation: Quantisation::Bytes(max_bytes), ..settings.clone() })
}

/// Returns the smallest size that the encoder reports for `image`.
fn find_min_bytes(image: &TestImage, settings: &Settings) -> u64 {
    match make_encoder(0, settings).encode(image) {
        Err(Error::TargetSize { max_bytes: 0, min_bytes }) => min_bytes,
        result => panic!("the result is {result:?}, expected `Error::TargetSize`"),
    }
}

/// Asserts that `data` has 97% to 100% of `max_bytes`.
#[track_caller]
pub fn assert_fills_target_size(data: &[u8], max_bytes: u64) {
    let len = data.len() as u64;
    assert!((max_bytes * 97 / 100..=max_bytes).contains(&len), "the file has {len} of {max_bytes} bytes");
}

#[test]
fn meets_any_feasible_size_deterministically() {
    let generate = |rng: &mut Rng| match rng.u8(..14) {
        0 => RandomImage::new(rng, 200..300),
        1..3 => RandomImage::new_bayer(rng, 1..40),
        _ => RandomImage::new(rng, 1..100),
    };
    check_random_cases(70, generate, |case, rng| {
        let image = case.generate();
        let settings = Settings { quantisation: Quantisation::Lossless, ..case.settings.clone() };
        let min_bytes = find_min_bytes(&image, &settings);
        let lossless = encode_image(&image, &settings);
        let lossless_len = lossless.len() as u64;
        assert_error!(
            make_encoder(min_bytes - 1, &settings).encode(&image),
            Error::TargetSize { .. } | Error::AlphaTargetSize { .. }
        );
        assert!(make_encoder(lossless_len, &settings).encode(&image).unwrap() == lossless);

        let fraction = choose(rng, &[0.0, 0.1, 1.0]) * rng.f64();
        let max_bytes = min_bytes + (fraction * (lossless_len - min_bytes) as f64) as u64;
        let data = make_encoder(max_bytes, &settings).threads(1).encode(&image).unwrap();
        assert!(data.len() as u64 <= max_bytes, "the file has {} of {max_bytes} bytes", data.len());
        assert_eq!(decode_image(&data).format().components, image.format().components);
        for (simd, thread_count) in instruction_sets().into_iter().zip([3, 2, 4]) {
            let mut encoder = make_encoder(max_bytes, &settings).simd(simd).threads(thread_count);
            assert!(encoder.encode(&image).unwrap() == data, "{simd:?}");
            assert!(encoder.encode(&image).unwrap() == data, "{simd:?} with a reused encoder");
        }
    });
}

/// Returns the file with the finest fixed step, among the powers of 0.9, that has at most `max_len` bytes.
fn encode_with_best_fixed_step(image: &TestImage, settings: &Settings, max_len: usize) -> Vec<u8> {
    let encode = |exponent| {
        encode_image(image, &Settings { quantisation: Quantisation::Step(0.9f32.powi(exponent)), ..settings.clone() })
    };
    let exponents: Vec<_> = (0..90).collect();
    let fitting_count = exponents.partition_point(|&exponent| encode(exponent).len() <= max_len);
    encode(exponents[fitting_count - 1])
}

#[test]
fn fills_the_target_size_and_matches_the_best_fixed_step() {
    let all_settings = [
        Settings::default(),
        Settings { levels: 0, ..Settings::default() },
        Settings { levels: 1, ..Settings::default() },
        Settings { tile: Some([100, 70]), ..Settings::default() },
        Settings { block: [8, 8], ..Settings::default() },
    ];
    for (component_count, depth, content) in [(1, 16, Content::Scene), (3, 8, Content::Scene), (4, 8, Content::Noise)] {
        let image =
            generate_image(Format { alpha: false, ..make_format(301, 227, component_count, depth) }, content, 8);
        for settings in &all_settings {
            for max_bytes in [6000, 25000] {
                println!("{component_count} components in {max_bytes} bytes with {settings:?}");
                let data = make_encoder(max_bytes, settings).encode(&image).unwrap();
                assert_fills_target_size(&data, max_bytes);
                let actual = measure_psnr(&image, &data);
                let baseline = measure_psnr(&image, &encode_with_best_fixed_step(&image, settings, data.len()));
                assert!(actual > baseline - 0.25, "the PSNR is {actual} dB, and {baseline} dB with a fixed step");
            }
        }
    }
}

/// Returns a noisy sine pattern that extends two pixels beyond the first tile of [`tiled_settings`].
fn draw_texture() -> TestImage {
    let mut rng = Rng::with_seed(15);
    draw_image(make_format(130, 130, 1, 8), |_, x, y| {
        let sine = 128.0 + 60.0 * (f64::from(x) / 5.0).sin() * (f64::from(y) / 7.0).cos();
        sine as i64 + rng.i64(-20..=20)
    })
}

fn tiled_settings() -> Settings {
    Settings { tile: Some([128, 128]), ..Settings::default() }
}

#[test]
fn small_edge_tiles_have_the_quality_of_full_tiles() {
    let image = draw_texture();
    let data = make_encoder(2000, &tiled_settings()).encode(&image).unwrap();
    assert_fills_target_size(&data, 2000);
    let decoded = decode_image(&data);
    let measure_error = |[x, y]: [u32; 2]| {
        let region = Region { x, y, width: 128.min(130 - x), height: 128.min(130 - y) };
        mse(crop_region(&image, region).samples(), crop_region(&decoded, region).samples())
    };
    let full_tile_error = measure_error([0, 0]);
    for origin in [[128, 0], [0, 128], [128, 128]] {
        let error = measure_error(origin);
        assert!(error < 1.5 * full_tile_error, "the MSE is {error} at {origin:?}, and {full_tile_error} at the origin");
    }
}

#[test]
fn infeasible_target_size_reports_the_minimum_size() {
    let image = draw_texture();
    let settings = tiled_settings();
    let min_bytes = find_min_bytes(&image, &settings);
    let message = make_encoder(50, &settings).encode(&image).unwrap_err().to_string();
    assert_eq!(message, format!("a target size of 50 bytes is too small: the minimum size is {min_bytes}"));
    assert_eq!(make_encoder(min_bytes, &settings).encode(&image).unwrap().len() as u64, min_bytes);
}

#[test]
fn rejects_unsupported_target_sizes() {
    let image = draw_texture();
    let settings = tiled_settings();
    let strip_result = encode_in_strips(&mut make_encoder(2000, &settings), &image, false);
    assert_error!(strip_result, Error::Encode(EncodeError::TargetSize));
    for bits_per_pixel in [0.0, -1.0, f32::NAN] {
        let result = jphast::encode(&image, &settings_with_rate(bits_per_pixel));
        assert_error!(result, Error::Config(ConfigError::BitsPerPixel(_)));
    }

    let floats = generate_image(Format::new(40, 40, vec![Component::float(32)]), Content::Scene, 1);
    let lossless_len = encode_image(&floats, &settings).len() as u64;
    assert!(decode_image(&make_encoder(lossless_len, &settings).encode(&floats).unwrap()) == floats);
    let result = make_encoder(lossless_len - 1, &settings).encode(&floats);
    assert_error!(result, Error::LosslessTargetSize { min_bytes, .. } if min_bytes == lossless_len);
}

/// The lossless attempt exceeds the target size and stops before the last row.
#[test]
fn rejects_an_out_of_range_sample_in_the_last_row() {
    let mut image = generate_image(make_format(300, 600, 1, 8), Content::Noise, 1);
    image.samples_mut()[300 * 599] = 256;
    let result = make_encoder(500, &Settings::default()).threads(1).encode(&image);
    assert_error!(result, Error::Encode(EncodeError::SampleOutOfRange { y: 599, .. }));
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn reference_codecs_decode_truncated_passes() {
    let image = draw_texture();
    for max_bytes in (300..3000).step_by(41) {
        let data = make_encoder(max_bytes, &tiled_settings()).encode(&image).unwrap();
        crate::interoperability::check_lossy_decoders_agree(&data);
    }
}

/// The `rate_distortion` benchmark covers every rate on the uncropped images.
#[test]
#[ignore = "needs JPHAST_DATA and JPHAST_PEERS"]
fn real_images_fill_the_target_size_with_the_quality_of_openjph() {
    for (index, path) in list_real_images().iter().enumerate() {
        let image = crop_centre(&load_image_as_bands(path), 1280);
        for bits_per_pixel in [index, index + 2].map(|rate_index| RATES[rate_index % RATES.len()]) {
            println!("{} at {bits_per_pixel} bits per pixel", path.display());
            let data = encode_image(&image, &settings_with_rate(bits_per_pixel));
            assert_fills_target_size(&data, compute_max_bytes(&image, bits_per_pixel) as u64);
            let baseline = measure_openjph_psnr(&image, data.len(), find_step_for_size(&image, data.len()));
            let loss = baseline - measure_psnr(&image, &data);
            assert!(loss < 0.25, "the PSNR is {loss} dB below OpenJPH's");
            crate::interoperability::check_lossy_decoders_agree(&data);
        }
    }
}

#[test]
fn camera_preset_applies_the_smaller_of_target_size_and_stream_limit() {
    let image = generate_image(make_format(128, 100, 1, 8), Content::Noise, 1);
    let encode = |quantisation, limit| {
        Encoder::new(Settings { quantisation, ..Settings::camera() }).stream_limit(limit).encode(&image).unwrap()
    };
    let expected = encode(Quantisation::Lossless, Some(3200));
    assert!(expected.len() <= 3200, "the file has {} bytes", expected.len());
    assert!(encode(Quantisation::Bytes(3200), None) == expected);
    assert!(encode(Quantisation::Bytes(3200), Some(9000)) == expected);
    assert!(encode(Quantisation::Bytes(9000), Some(3200)) == expected);
    assert!(encode(Quantisation::BitsPerPixel(2.0), None) == expected);
}
