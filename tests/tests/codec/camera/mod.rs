//! The core's camera encoder, which streams sensor lines in a fixed workspace.

mod harness;
mod lossy;

use harness::{
    encode_frame, encode_frame_as, generate_sensor_image, generate_setup, make_setup_format, pack_sensor_lines,
};
use jphast::{Bayer, Simd};
use jphast_core::camera::{self, Packing, Pixels, Setup, Wavelet};
use jphast_tests::images::{Content, decode_image, draw_image, encode_image};
use jphast_tests::random::{check_random_cases, choose};
use jphast_tests::{assert_error, assert_error_contains, instruction_sets};

#[test]
fn any_chunking_matches_the_host_encoder() {
    check_random_cases(200, generate_setup, |setup, rng| {
        let image = generate_sensor_image(setup, choose(rng, &Content::ALL), rng.u64(..));
        let input = pack_sensor_lines(setup, &image);
        let expected = encode_image(&image, &setup.settings());
        let chunk_len_limit = choose(rng, &[2, 7, 300, 1 << 16]);
        for simd in instruction_sets() {
            let frame = encode_frame(setup, simd, &input, chunk_len_limit).unwrap();
            assert!(frame.data == expected, "{simd:?} in chunks below {chunk_len_limit} bytes");
            assert!(frame.is_lossless);
        }
        assert!(expected.len() as u64 <= setup.max_output_len());
        assert!(decode_image(&expected).samples() == image.samples());
    });
}

/// Convolves `signal` with `taps` that are `spacing` samples apart.
fn convolve(signal: &[f64], taps: &[f64], spacing: usize) -> Vec<f64> {
    let mut output = vec![0.0; signal.len() + spacing * (taps.len() - 1)];
    for (sample_index, sample) in signal.iter().enumerate() {
        for (tap_index, tap) in taps.iter().enumerate() {
            output[sample_index + spacing * tap_index] += sample * tap;
        }
    }
    output
}

/// The image has the signs of the filter for one HH coefficient of level 3, which maximises that coefficient.
#[test]
fn largest_coefficient_fits_in_i16() {
    const LOW_PASS: [f64; 5] = [-1.0, 2.0, 6.0, 2.0, -1.0];
    const HIGH_PASS: [f64; 3] = [-1.0, 2.0, -1.0];
    let weights = convolve(&convolve(&LOW_PASS, &LOW_PASS, 2), &HIGH_PASS, 4);
    let sign =
        |position: u32| weights.get(position.wrapping_sub(10) as usize).map_or(0, |weight| (*weight as i32).signum());
    for (pixels, depth) in [(Pixels::Rgb, 12), (Pixels::Grey, 13)] {
        let setup = Setup { depth, levels: 3, ..Setup::new(48, 48, pixels, Packing::U16) };
        for is_inverted in [false, true] {
            let image = draw_image(make_setup_format(&setup), |c, x, y| {
                let is_bright = (sign(x) * sign(y) > 0) ^ (c == 1) ^ is_inverted;
                i64::from(is_bright) * ((1 << depth) - 1)
            });
            let frame = encode_frame_as::<i16>(&setup, Simd::Scalar, &pack_sensor_lines(&setup, &image), 999).unwrap();
            assert!(decode_image(&frame.data) == image, "{pixels:?}");
        }
    }
}

#[test]
fn writes_output_before_the_frame_ends() {
    const TALL: Setup = Setup::new(64, 100_000, Pixels::Bayer(Bayer::Rggb), Packing::Raw10);
    const _: () = assert!(TALL.workspace_len(Simd::Scalar) == Setup { height: 2, ..TALL }.workspace_len(Simd::Scalar));
    let mut workspace = [0; TALL.workspace_len(Simd::Scalar)];
    let mut encoder = camera::Encoder::<i16>::new(&TALL, Simd::Scalar, &mut workspace).unwrap();
    let mut push_line = || encoder.encode(&[0x37; TALL.line_len()], &mut [0; 9999]).unwrap();
    let lines_with_output: Vec<_> = (1..=110).filter(|_| push_line().written > 0).collect();
    assert_eq!(lines_with_output, [1, 38, 70, 102]);
}

const VALID_SETUP: Setup = Setup::new(8, 4, Pixels::Grey, Packing::Raw12);

#[test]
fn rejects_invalid_setups() {
    let bayer = Pixels::Bayer(Bayer::Bggr);
    for (setup, expected) in [
        (Setup { width: 0, ..VALID_SETUP }, "reference grid, got 0x4"),
        (Setup { height: 0, ..VALID_SETUP }, "reference grid, got 8x0"),
        (Setup { width: 7, pixels: bayer, ..VALID_SETUP }, "its size must be even, got 7x4"),
        (Setup { height: 3, pixels: bayer, ..VALID_SETUP }, "its size must be even, got 8x3"),
        (Setup { width: u32::MAX, ..VALID_SETUP }, "must be at most 1048576, got"),
        (Setup { width: 7, pixels: Pixels::Yuyv, ..VALID_SETUP }, "`width` must be even for 4:2:2 and 4:2:0, got 7"),
        (Setup { height: 3, pixels: Pixels::Yuv420, ..VALID_SETUP }, "`height` must be even for 4:2:0, got 3"),
        (Setup { packing: Packing::Rgb565, depth: 8, ..VALID_SETUP }, "RGB565 requires RGB `pixels`"),
        (Setup { line_stride: 11, ..VALID_SETUP }, "at least the line's 12 bytes, got 11"),
        (VALID_SETUP.with_quality(0), "got 0"),
        (Setup { wavelet: Some(Wavelet::Reversible), ..VALID_SETUP.with_quality(9) }, "requires the irreversible"),
        (Setup { depth: 13, ..VALID_SETUP }, "packing's 12 bits, got 13"),
        (Setup { levels: 200, ..VALID_SETUP }, "`levels` must be at most 3 with this wavelet and stripe, got 200"),
        (Setup { stripe: 12, ..VALID_SETUP }, "`stripe` must be 4, 8, 16 or 32, got 12"),
    ] {
        assert_error_contains(setup.check(), expected);
        assert_error_contains(encode_frame(&setup, Simd::Scalar, &[], 99), expected);
    }

    // Only the encoder can check the limit, because the minimum depends on the size of the headers.
    let small_limit = Setup { limit: Some(50), ..VALID_SETUP };
    small_limit.check().unwrap();
    assert_error_contains(encode_frame(&small_limit, Simd::Scalar, &[], 99), "the byte limit must be at least");
}

#[test]
fn rejects_invalid_samples_coefficient_types_and_workspaces() {
    // The third and fourth samples of the second line are 0x123 and 0xABC.
    let input = [&[0; 15][..], &[0x12, 0xAB, 0xC3], &[0; 30]].concat();
    let result = encode_frame(&Setup { depth: 11, ..VALID_SETUP }, Simd::Scalar, &input, 99);
    assert_error_contains(result, "sample 2748 at (3, 1) of component 0 is outside 0 to 2047");
    let result = encode_frame(&Setup { depth: 11, is_msb_aligned: true, ..VALID_SETUP }, Simd::Scalar, &input, 99);
    assert_error_contains(result, "sample 0x123 at (2, 1) of component 0 has bits below the highest 11");
    let result = encode_frame_as::<i32>(&VALID_SETUP, Simd::Scalar, &input, 99);
    assert_error!(result, camera::Error::Coefficient { bits: 16 });
    assert_error!(camera::Encoder::<i16>::new(&VALID_SETUP, Simd::Scalar, &mut [0; 999]), camera::Error::Workspace(_));
}
