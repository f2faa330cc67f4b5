//! Encoded bytes and decoded samples do not depend on the instruction set, the thread count, the sample layout or the
//! release.

use fastrand::Rng;
use jphast::{
    Colour, Component, DecodeError, Decoder, EncodeError, Encoder, Error, Format, Image, Order, Plane, Quantisation,
    Sample, Settings, Simd,
};
use jphast_tests::decode_paths::make_decoder;
use jphast_tests::images::{
    Content, TestImage, codestream_settings, component_samples, decode_image, decode_planar, encode_image,
    generate_image, interleave_samples, make_format, settings_with_step,
};
use jphast_tests::metrics::mse;
use jphast_tests::random::{check_random_cases, choose};
use jphast_tests::random_images::RandomImage;
use jphast_tests::streaming::{decode_with_core, encode_with_core};
use jphast_tests::{assert_error, instruction_sets};
use sha2::{Digest, Sha256};

fn encode_with(image: &TestImage, settings: &Settings, simd: Simd, thread_count: usize) -> Vec<u8> {
    Encoder::new(settings.clone()).simd(simd).threads(thread_count).encode(image).unwrap()
}

/// Compares each instruction set, on each of `thread_counts`, with the portable code on one thread. Returns the file.
fn check_determinism(case: &RandomImage, image: &TestImage, reduce: u8, thread_counts: &[usize]) -> Vec<u8> {
    let data = encode_with(image, &case.settings, Simd::Scalar, 1);
    let decode_reduced =
        |simd, thread_count| decode_planar(&mut Decoder::new().simd(simd).threads(thread_count).reduce(reduce), &data);
    let expected = (!case.is_empty_when_reduced(reduce)).then(|| decode_reduced(Simd::Scalar, 1).unwrap());
    for simd in instruction_sets() {
        for &thread_count in thread_counts {
            assert!(encode_with(image, &case.settings, simd, thread_count) == data, "{simd:?}, {thread_count} threads");
            let result = decode_reduced(simd, thread_count);
            match &expected {
                Some(expected) => assert!(result.unwrap() == *expected, "{simd:?}, {thread_count} threads"),
                None => assert_error!(result, Error::Decode(DecodeError::ReducedAway { .. })),
            }
        }
    }
    check_distortion(image, &case.settings, &decode_image(&data));
    data
}

fn check_distortion(image: &TestImage, settings: &Settings, decoded: &TestImage) {
    assert_eq!(decoded.format(), image.format());
    for (index, component) in image.format().components.iter().enumerate() {
        let original = component_samples(image, index);
        let decoded = component_samples(decoded, index);
        match settings.quantisation {
            Quantisation::Lossless => assert!(original == decoded, "component {index} is not lossless"),
            // Each subband adds at most a squared step, and the colour transform amplifies that by up to 4.2.
            Quantisation::Step(step) if original.len() > 500 && settings.tile.is_none() => {
                let range = f64::from(1 << component.depth);
                let max_error = 2.5 * f64::from(step) * range + range / 2e6 + 0.5;
                let error = mse(&original, &decoded).sqrt();
                assert!(error <= max_error, "component {index} has an RMS error of {error}, above {max_error}");
            }
            _ => {}
        }
    }
}

#[test]
fn small_images_are_deterministic() {
    let generate = |rng: &mut Rng| match rng.u8(..7) {
        0..3 => RandomImage::new(rng, 1..13),
        3..6 => RandomImage::new(rng, 1..90),
        _ => RandomImage::new_bayer(rng, 1..50),
    };
    check_random_cases(250, generate, |case, rng| {
        let image = case.generate();
        let reduce = rng.u8(..3).min(case.settings.levels);
        let data = check_determinism(case, &image, reduce, &[1]);
        let driver_result = decode_planar(&mut make_decoder(reduce.into()), &data);
        for simd in instruction_sets() {
            let core_encoded = encode_with_core(&image, &case.settings, simd, None);
            if case.settings.framing.tlm {
                assert_error!(core_encoded, EncodeError::Tlm);
            } else {
                assert!(core_encoded.unwrap() == data, "{simd:?}");
            }
            let core_result = decode_with_core(&data, reduce.into(), simd);
            if case.is_empty_when_reduced(reduce) {
                assert_error!(core_result, DecodeError::ReducedAway { .. });
            } else {
                assert!(core_result.unwrap() == *driver_result.as_ref().unwrap(), "{simd:?}");
            }
        }
    });
}

#[test]
fn multithreaded_coding_is_deterministic() {
    let generate = |rng: &mut Rng| match rng.u8(..6) {
        0 => RandomImage::new_bayer(rng, 150..250),
        _ => RandomImage::new(rng, 250..450),
    };
    check_random_cases(24, generate, |case, rng| {
        let reduce = rng.u8(..2).min(case.settings.levels);
        check_determinism(case, &case.generate(), reduce, &[choose(rng, &[2, 3]), 8]);
    });
}

/// Encodes from and decodes to samples of type `T`, interleaved and planar, with padding after each row.
fn check_layouts<T>(component: Component, component_count: usize)
where
    T: Sample + PartialEq + From<bool> + TryFrom<i32, Error: std::fmt::Debug>,
{
    const WIDTH: usize = 83;
    const HEIGHT: usize = 21;
    let padding = [T::from(true); 3];
    let format = Format::new(WIDTH as u32, HEIGHT as u32, vec![component; component_count]);
    let image = generate_image(format.clone(), Content::Noise, 5);
    for plane_count in [1, component_count] {
        let row_len = WIDTH * component_count / plane_count;
        let stride = row_len + padding.len();
        let planes: Vec<_> = (0..plane_count).map(|index| Plane { offset: index * stride * HEIGHT, stride }).collect();
        let to_padded = |image: &TestImage| {
            let samples = if plane_count == 1 { interleave_samples(image) } else { image.samples().to_vec() };
            let mut padded = Vec::new();
            for row in samples.chunks(row_len) {
                padded.extend(row.iter().map(|&sample| T::try_from(sample).unwrap()).chain(padding));
            }
            padded
        };
        let input = Image::strided(format.clone(), to_padded(&image), planes.clone()).unwrap();
        for settings in [0.0, 0.01].map(settings_with_step) {
            let expected_data = encode_image(&image, &settings);
            let expected_samples = to_padded(&decode_image(&expected_data));
            for simd in instruction_sets() {
                let description = format!("{component_count} x {component:?} in {plane_count} planes, {simd:?}");
                let data = Encoder::new(settings.clone()).simd(simd).threads(1).encode(&input).unwrap();
                assert!(data == expected_data, "encoding {description}");

                let samples = vec![padding[0]; expected_samples.len()];
                let mut output = Image::strided(format.clone(), samples, planes.clone()).unwrap();
                Decoder::new().simd(simd).decode_into(&data[..], &mut output).unwrap();
                assert!(output.samples() == expected_samples, "decoding {description}");
            }
        }
    }
}

#[test]
fn sample_type_and_layout_do_not_change_the_result() {
    for component_count in 1..=5 {
        check_layouts::<u8>(Component::unsigned(8), component_count);
        check_layouts::<i8>(Component::signed(8), component_count);
        check_layouts::<i8>(Component::unsigned(5), component_count);
        check_layouts::<u16>(Component::unsigned(16), component_count);
        check_layouts::<u16>(Component::unsigned(10), component_count);
        check_layouts::<i16>(Component::signed(16), component_count);
        check_layouts::<i16>(Component::signed(7), component_count);
        check_layouts::<u32>(Component::unsigned(24), component_count);
        check_layouts::<i32>(Component::signed(9), component_count);
    }
}

#[test]
fn reused_coders_match_new_coders() {
    let settings = settings_with_step(0.002);
    let mut encoder = Encoder::new(settings.clone()).threads(3);
    let mut decoder = Decoder::new().threads(3);
    let rgb = make_format(400, 300, 3, 8);
    for (seed, format) in (0..).zip([rgb.clone(), make_format(9, 7, 1, 16), make_format(300, 500, 2, 12), rgb]) {
        let image = generate_image(format, Content::Scene, seed);
        let data = encoder.encode(&image).unwrap();
        assert!(data == encode_image(&image, &settings), "encoding image {seed}");
        assert!(decode_planar(&mut decoder, &data).unwrap() == decode_image(&data), "decoding image {seed}");
    }
}

/// Each hash covers the encoded file, followed by the samples that it decodes to.
#[test]
fn output_matches_golden_hashes() {
    let chroma = Component { subsampling: [2, 2], ..Component::unsigned(10) };
    let components = vec![Component::unsigned(10), chroma, chroma];
    let yuv = Format { origin: [3, 5], colour: Colour::Sycc, ..Format::new(150, 99, components) };
    let with_quality = |quality| Settings { quantisation: Quantisation::Quality(quality), ..Settings::default() };
    let with_max_bytes = |max_bytes| Settings { quantisation: Quantisation::Bytes(max_bytes), ..Settings::default() };
    let tiled = Settings {
        tile: Some([64, 48]),
        precincts: [[16, 16], [32, 32]].into(),
        order: Order::Pcrl,
        levels: 3,
        ..Settings::default()
    };
    let wide_blocks = Settings { block: [128, 32], ..codestream_settings() };
    let cases = [
        (make_format(301, 203, 3, 8), Settings::default(), "f39cd0a056b18076983284fb"),
        (make_format(301, 203, 3, 8), settings_with_step(0.004), "37c0fd39debc7c885ac1d4b2"),
        (make_format(301, 203, 4, 8), with_quality(85), "4baf6817876c29d3305bb2d1"),
        (make_format(130, 260, 3, 16), with_quality(30), "22b927f8a11eef3b4a8590ec"),
        (make_format(257, 129, 1, 12), wide_blocks, "1adc780dc177845bb79ee402"),
        (Format::new(97, 131, vec![Component::signed(24); 2]), Settings::default(), "d77e5cf7a2a3301de3ba92ff"),
        (yuv, tiled, "d19c576167f20a703d4d16eb"),
        (make_format(301, 203, 3, 8), with_max_bytes(9000), "1832975402ce52fe599b5265"),
        (make_format(301, 203, 1, 12), with_max_bytes(1500), "d7ad3416f6d569aeb4d21589"),
    ];
    let mut actual = Vec::new();
    let mut expected = Vec::new();
    for (format, settings, hash) in cases {
        let image = generate_image(format, Content::Scene, 7);
        for simd in instruction_sets() {
            let data = encode_with(&image, &settings, simd, 0);
            let decoded = decode_planar(&mut Decoder::new().simd(simd), &data).unwrap();
            let sample_bytes: Vec<_> = decoded.samples().iter().flat_map(|sample| sample.to_le_bytes()).collect();
            actual.push(format!("{:.24x}", Sha256::new_with_prefix(&data).chain_update(sample_bytes).finalize()));
            expected.push(hash);
        }
    }
    assert_eq!(actual, expected);
}
