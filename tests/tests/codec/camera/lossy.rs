//! The camera encoder with a limit or a quality.

use super::harness::{
    encode_frame, generate_sensor_image, generate_setup, get_sample, make_setup_format, pack_sensor_lines,
};
use fastrand::Rng;
use jphast::{Bayer, Container, Encoder, Format, Region, Settings, Simd};
use jphast_core::camera::{self, Packing, Pixels, Setup, Wavelet};
use jphast_tests::data::list_real_images;
use jphast_tests::images::{Content, TestImage, crop_region, decode_image, draw_image, encode_image};
use jphast_tests::metrics::{measure_psnr, peak_error};
use jphast_tests::random::{check_random_cases, choose};
use jphast_tests::{assert_error, widest_simd};
use std::sync::atomic::{AtomicUsize, Ordering};

#[test]
fn never_exceeds_the_limit() {
    check_random_cases(200, generate_setup, |setup, rng| {
        // Horizontal bands of two contents alternate, so that earlier rows mispredict the rate of later ones.
        let sources = [(); 2].map(|()| generate_sensor_image(setup, choose(rng, &Content::ALL), 1));
        let band_height = rng.u32(1..60);
        let image = draw_image(make_setup_format(setup), |c, x, y| {
            get_sample(&sources[(y / band_height % 2) as usize], c, x as usize, y as usize).into()
        });
        let input = pack_sensor_lines(setup, &image);
        let lossless_len = encode_image(&image, &setup.settings()).len() as u64;

        let wavelet = choose(rng, &[None, None, Some(Wavelet::Reversible), Some(Wavelet::Irreversible)]);
        let base = Setup { wavelet, ..*setup };
        let first_limit = ((1.3 * rng.f64()).powi(2) * lossless_len as f64) as u64;
        let mut limit = first_limit;
        let first_attempt = encode_frame(&base.with_limit(limit), Simd::Scalar, &input, 999);
        if let Err(camera::Error::Limit { min_bytes, .. }) = first_attempt {
            assert!((limit + 1..lossless_len + 400).contains(&min_bytes), "{min_bytes} bytes for limit {limit}");
            limit = min_bytes;
        }
        // A higher limit can select another wavelet or fewer levels, whose minimum is different.
        let first_choice = base.with_limit(first_limit);
        let setup = Setup {
            wavelet: Some(first_choice.select_wavelet()),
            levels: first_choice.select_levels(),
            ..base.with_limit(limit)
        };
        let frame = encode_frame(&setup, Simd::Scalar, &input, 999).unwrap();
        let len = frame.data.len() as u64;
        assert!(len <= limit, "the file has {len} bytes, above the limit of {limit}");
        assert!(len <= setup.max_output_len(), "the file has {len} bytes, above `max_output_len`");

        let decoded = decode_image(&frame.data);
        if frame.is_lossless {
            assert!(decoded.samples() == image.samples());
        } else if setup.container == Container::Jph {
            assert_eq!(decoded.format(), image.format());
        }
        assert!(encode_frame(&setup, widest_simd(), &input, 5).unwrap() == frame);
        // The host encoder supports a stream limit only with the camera preset's geometry.
        let has_defaults = base.wavelet.is_none() && base.levels == 0 && base.stripe == 0 && limit == first_limit;
        if has_defaults && setup.pixels != Pixels::Yuv420 {
            assert!(Encoder::new(base.settings()).stream_limit(Some(limit)).encode(&image).unwrap() == frame.data);
        }
    });
}

/// The image is uniform noise, so its errors must be uniform too, however few rows the last stripe has.
#[test]
fn limit_does_not_degrade_the_last_lines() {
    for (pixels, levels, stripe) in
        [(Pixels::Grey, 2, 16), (Pixels::Bayer(Bayer::Rggb), 2, 16), (Pixels::Grey, 3, 8), (Pixels::Grey, 1, 32)]
    {
        let base = Setup { levels, stripe, ..Setup::new(700, 0, pixels, Packing::Raw12) };
        let lines_per_row = base.stripe_lines() / u32::from(stripe);
        for extra_rows in [0, 1, 2, 4, 5, 9] {
            check_error_is_uniform(Setup { height: 6 * base.stripe_lines() + lines_per_row * extra_rows, ..base });
        }
    }
}

fn check_error_is_uniform(setup: Setup) {
    let image = draw_image(make_setup_format(&setup), |_, x, y| 3500 + Rng::with_seed((y << 16 | x).into()).i64(0..64));
    let input = pack_sensor_lines(&setup, &image);
    let lossless_len = encode_image(&image, &setup.settings()).len() as u64;
    let split = (4 * setup.stripe_lines() * setup.width) as usize;
    for percent in [97, 90, 60, 30] {
        let limit = Some(lossless_len * percent / 100);
        let frame = encode_frame(&Setup { limit, ..setup }, widest_simd(), &input, 9999).unwrap();
        let decoded = decode_image(&frame.data);
        let top_error = peak_error(&decoded.samples()[..split], &image.samples()[..split]);
        let bottom_error = peak_error(&decoded.samples()[split..], &image.samples()[split..]);
        assert!(
            bottom_error <= 2 * top_error.max(4),
            "the peak error rises from {top_error} to {bottom_error} at {percent}% of {setup:?}"
        );
    }
}

/// The host's floating-point encoder has the same steps, so it bounds the error of the fixed-point arithmetic.
#[test]
fn quality_matches_the_host_encoder() {
    let comparison_count = AtomicUsize::new(0);
    check_random_cases(150, generate_setup, |setup, rng| {
        let setup = Setup { levels: rng.u8(..=2), ..setup.with_quality(choose(rng, &[1, 50, 85, 100, 100])) };
        let image = generate_sensor_image(&setup, choose(rng, &Content::ALL), rng.u64(..));
        let input = pack_sensor_lines(&setup, &image);
        let frame = encode_frame(&setup, Simd::Scalar, &input, 999).unwrap();
        assert!(encode_frame(&setup, widest_simd(), &input, 7).unwrap() == frame);
        assert!(!frame.is_lossless && frame.data.len() as u64 <= setup.max_output_len());
        if setup.quality == Some(100) {
            let error = peak_error(decode_image(&frame.data).samples(), image.samples());
            assert!(error <= 5 + (1 << setup.depth >> 13), "the peak error is {error}");
        } else if setup.depth >= 8 && setup.width * setup.height > 1000 && !frame.has_reduced_quality {
            let host_data = encode_image(&image, &setup.settings());
            // The host has finer steps if the samples use fewer bits than their depth.
            let header_len = frame.data.windows(2).position(|marker| marker == [0xFF, 0x90]).unwrap();
            if !host_data.starts_with(&frame.data[..header_len]) {
                return;
            }
            comparison_count.fetch_add(1, Ordering::Relaxed);
            // The camera's thresholds are higher, which gives a smaller file with a larger error.
            let psnr = measure_psnr(&image, &frame.data);
            let host_psnr = measure_psnr(&image, &host_data);
            assert!(psnr >= host_psnr.min(50.0) - 3.0, "the PSNR is {psnr} dB, and the host's is {host_psnr} dB");
        }
    });
    assert!(comparison_count.into_inner() >= 5);
}

/// Each image has the signs of a filter that feeds the largest sums of the 9/7 lifting steps in some level.
#[test]
fn extreme_images_do_not_overflow_i16() {
    const LOW_PASS: [f64; 9] = [0.0267, -0.0169, -0.0782, 0.2669, 0.6029, 0.2669, -0.0782, -0.0169, 0.0267];
    // The taps that give a sample, the sum of two results of the first step, and a high-pass coefficient.
    const FINAL_TAPS: [&[f64]; 3] =
        [&[1.0], &[-1.586, 1.0, -3.172, 1.0, -1.586], &[0.0913, -0.0575, -0.5913, 1.1151, -0.5913, -0.0575, 0.0913]];
    let setup = Setup { depth: 10, ..Setup::new(144, 144, Pixels::Rgb, Packing::U16).with_quality(100) };
    for (level, [horizontal, vertical]) in
        (0..4).flat_map(|level| [[0, 1], [2, 1], [1, 2], [2, 2]].map(|taps| (level, taps)))
    {
        let low_pass = (0..level).fold(vec![1.0], |signal, index| super::convolve(&signal, &LOW_PASS, 1 << index));
        let is_positive = |taps_index: usize, position: u32| {
            let weights = super::convolve(&low_pass, FINAL_TAPS[taps_index], 1 << level);
            // A high-pass coefficient is centred on an odd sample of its level.
            let centre = 64 + if taps_index == 2 { 1 << level } else { 0 };
            weights
                .get((position as usize + weights.len() / 2).wrapping_sub(centre))
                .is_some_and(|&weight| weight > 0.0)
        };
        let [columns, rows] =
            [horizontal, vertical].map(|taps| (0..144).map(|position| is_positive(taps, position)).collect::<Vec<_>>());
        let image = draw_image(make_setup_format(&setup), |c, x, y| {
            1023 * i64::from((columns[x as usize] == rows[y as usize]) ^ (c == 2 && level % 2 == 1))
        });
        let frame = encode_frame(&setup, Simd::Scalar, &pack_sensor_lines(&setup, &image), 9999).unwrap();
        let error = peak_error(decode_image(&frame.data).samples(), image.samples());
        assert!(error <= 5, "the peak error is {error} for taps {horizontal} and {vertical} in level {level}");
    }
}

const GREY_SETUP: Setup = Setup::new(256, 1024, Pixels::Grey, Packing::U8);

/// Returns noise above a flat lower half.
fn draw_half_flat_image() -> TestImage {
    let draw_noise = |x: u32, y: u32| Rng::with_seed((y << 16 | x).into()).i64(..).rem_euclid(48);
    draw_image(make_setup_format(&GREY_SETUP), |_, x, y| 100 + if y < 512 { draw_noise(x, y) } else { 0 })
}

fn encode_next_frame(encoder: &mut camera::Encoder, input: &[u8]) -> Vec<u8> {
    let mut data = vec![0; 2 * input.len()];
    encoder.restart();
    let progress = encoder.encode(input, &mut data).unwrap();
    data.truncate(progress.written);
    data
}

#[test]
fn later_frames_use_the_bytes_that_flat_rows_leave() {
    let input = pack_sensor_lines(&GREY_SETUP, &draw_half_flat_image());
    for wavelet in [Wavelet::Reversible, Wavelet::Irreversible] {
        let setup = Setup { wavelet: Some(wavelet), ..GREY_SETUP.with_limit(20_000) };
        let mut workspace = vec![0; setup.workspace_len(Simd::Scalar)];
        let mut encoder = camera::Encoder::new(&setup, Simd::Scalar, &mut workspace).unwrap();
        let lens = [(); 3].map(|()| encode_next_frame(&mut encoder, &input).len());
        assert!((17_000..=20_000).contains(&lens[2]), "{wavelet:?} gives frames of {lens:?} bytes");

        encoder.set_limit(9000).unwrap();
        let lens = [(); 2].map(|()| encode_next_frame(&mut encoder, &input).len());
        assert!(lens[0] <= 9000 && (7000..=9000).contains(&lens[1]), "{wavelet:?} gives frames of {lens:?} bytes");
        assert_error!(encoder.set_limit(20_001), camera::Error::LimitAboveSetup { .. });
        assert_error!(encoder.set_limit(50), camera::Error::Limit { limit: 50, .. });
    }
    let mut workspace = vec![0; GREY_SETUP.workspace_len(Simd::Scalar)];
    let mut encoder = camera::Encoder::<i16>::new(&GREY_SETUP, Simd::Scalar, &mut workspace).unwrap();
    assert_error!(encoder.set_limit(9000), camera::Error::NoRateControl);
}

/// The previous frame predicts that the lower half is flat, where the next has all its detail.
#[test]
fn scene_cut_does_not_starve_the_last_rows() {
    let previous = draw_half_flat_image();
    let scene = generate_sensor_image(&GREY_SETUP, Content::Scene, 1);
    let next = draw_image(make_setup_format(&GREY_SETUP), |_, x, y| {
        if y < 512 { 100 } else { get_sample(&scene, 0, x as usize, y as usize).into() }
    });
    let setup = GREY_SETUP.with_limit(9000);
    let inputs = [&previous, &next].map(|image| pack_sensor_lines(&setup, image));
    let mut workspace = vec![0; setup.workspace_len(Simd::Scalar)];
    let mut encoder = camera::Encoder::new(&setup, Simd::Scalar, &mut workspace).unwrap();
    let [first, _, _, after_cut] = [1, 0, 0, 1].map(|index| encode_next_frame(&mut encoder, &inputs[index]));
    let [first_psnr, cut_psnr] = [first, after_cut].map(|data| measure_psnr(&next, &data));
    assert!(cut_psnr >= first_psnr - 0.5, "{cut_psnr} dB after the cut, and {first_psnr} dB as a first frame");

    // With the same top half, only the reserve is left when the detail appears.
    let half = inputs[0].len() / 2;
    let input = [&inputs[0][..half], &inputs[1][half..]].concat();
    let [_, _, data] = [&inputs[0], &inputs[0], &input].map(|input| encode_next_frame(&mut encoder, input));
    let expected = &next.samples()[half..];
    let sum_errors = |samples: &[i32]| samples.iter().zip(expected).map(|(a, b)| a.abs_diff(*b)).sum::<u32>();
    let error = sum_errors(&decode_image(&data).samples()[half..]);
    let grey_error = sum_errors(&vec![128; half]);
    assert!(2 * error < grey_error, "the error is {error}, and that of grey is {grey_error}");
}

#[test]
fn quality_keeps_the_finest_chroma_under_a_low_limit() {
    let setup = Setup::new(256, 256, Pixels::Rgb, Packing::U8).with_quality(90);
    let image =
        draw_image(make_setup_format(&setup), |c, x, y| 128 + 90 * i64::from(c == 2 && x | y < 16 && x % 2 == 0));
    let input = pack_sensor_lines(&setup, &image);
    let encode = |setup: Setup| encode_frame(&setup, Simd::Scalar, &input, 9999).unwrap();
    assert_eq!(encode(setup.with_limit(8000)), encode(setup));
}

#[test]
fn reports_a_quality_that_the_queue_or_the_limit_reduces() {
    let noise = generate_sensor_image(&GREY_SETUP, Content::Noise, 1);
    let half_flat = draw_half_flat_image();
    for (image, setup, is_reduced) in [
        (&half_flat, GREY_SETUP.with_quality(50), false),
        (&half_flat, GREY_SETUP.with_quality(50).with_limit(2000), true),
        (&noise, GREY_SETUP.with_quality(75), true),
    ] {
        let frame = encode_frame(&setup, Simd::Scalar, &pack_sensor_lines(&setup, image), 9999).unwrap();
        assert_eq!(frame.has_reduced_quality, is_reduced, "{setup:?}");
        assert_eq!(decode_image(&frame.data).format(), image.format());
    }
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn photographs_fill_the_limit() {
    for path in list_real_images() {
        let name = path.file_name().unwrap().to_string_lossy();
        if name.contains("alpha") || name.contains("screen") {
            continue;
        }
        // The rate control adapts from stripe to stripe, so crop only the width.
        let full = crate::bayer::load_with_bayer_pattern(&path);
        let width = full.format().width.min(1024);
        let x = (full.format().width - width) / 4 * 2;
        let cropped = crop_region(&full, Region { x, y: 0, width, height: full.format().height });
        let image =
            jphast::Image::planar(Format { origin: [0, 0], ..cropped.format().clone() }, cropped.into_samples())
                .unwrap();

        let settings = Settings::camera();
        let lossless_len = encode_image(&image, &settings).len() as f64;
        let mut previous_psnr = 0.0;
        for fraction in [0.03, 0.1, 0.3, 0.6, 0.9, 0.99, 1.3] {
            let limit = (fraction * lossless_len) as u64;
            let data = Encoder::new(settings.clone()).stream_limit(Some(limit)).encode(&image).unwrap();
            let utilisation = data.len() as f64 / limit as f64;
            let psnr = measure_psnr(&image, &data);
            println!("{name} at {fraction}: {:.1}% of the limit, {psnr:.1} dB", 100.0 * utilisation);
            assert!(utilisation <= 1.0);
            assert!(psnr > previous_psnr);
            if fraction < 1.0 {
                assert!(utilisation >= 0.9);
            } else {
                assert_eq!(psnr, f64::INFINITY);
            }
            previous_psnr = psnr;
        }
    }
}
