//! Lossy coding: alpha stays lossless, and the quality setting is relative to the bit depth that the samples use.

use jphast::{Component, Encoder, Error, Format, Image, Metadata, Quantisation, Settings};
use jphast_tests::assert_error;
use jphast_tests::images::{
    Content, TestImage, decode_image, draw_image, encode_image, generate_image, interleave_samples, make_format,
};
use jphast_tests::metrics::mse;
use jphast_tests::reference_codecs::{openjpeg_decode, openjph_decode};
use jphast_tests::streaming::{encode_in_strips, encode_with_core};

const LOSSY: [Quantisation; 4] =
    [Quantisation::Quality(85), Quantisation::Quality(1), Quantisation::Step(0.1), Quantisation::BitsPerPixel(3.0)];

fn create_settings(quantisation: Quantisation) -> Settings {
    Settings { quantisation, ..Settings::default() }
}

/// Returns noise in the colour components, and an opaque disc with a soft edge in the last component.
fn draw_disc_with_alpha(format: Format) -> TestImage {
    let alpha_index = format.components.len() - 1;
    let max = format.components[alpha_index].range().1;
    let radius = i64::from(format.width.min(format.height)) / 2;
    let mut rng = fastrand::Rng::with_seed(16);
    draw_image(format, |component, x, y| {
        let distance = ((i64::from(x) - radius).pow(2) + (i64::from(y) - radius).pow(2)).isqrt();
        if component == alpha_index { (radius - distance).clamp(0, 3) * max / 3 } else { rng.i64(0..=max) }
    })
}

fn get_alpha(image: &TestImage) -> Vec<i32> {
    image.component(image.format().components.len() - 1).collect()
}

fn mark_premultiplied(image: &TestImage) -> TestImage {
    let metadata = Metadata { is_premultiplied: true, ..Metadata::default() };
    Image::planar(Format { alpha: false, ..image.format().clone() }, image.samples().to_vec())
        .unwrap()
        .with_metadata(metadata)
}

#[test]
fn alpha_is_exact_with_every_lossy_option() {
    for (component_count, depth, tile) in [(4, 8, None), (2, 16, None), (4, 12, Some([200, 150]))] {
        let image = draw_disc_with_alpha(make_format(330, 290, component_count, depth));
        let pixels = Image::interleaved(image.format().clone(), interleave_samples::<u16>(&image)).unwrap();
        for quantisation in LOSSY {
            let mut encoder = Encoder::new(Settings { tile, ..create_settings(quantisation) }).threads(3);
            let data = encoder.encode(&image).unwrap();
            let decoded = decode_image(&data);
            assert!(get_alpha(&decoded) == get_alpha(&image), "{depth} bits, {quantisation:?}");
            assert!(decoded.component(0).ne(image.component(0)), "colours are lossless with {quantisation:?}");
            assert!(encoder.encode(&pixels).unwrap() == data, "interleaved, {depth} bits, {quantisation:?}");

            let premultiplied = decode_image(&encoder.encode(&mark_premultiplied(&image)).unwrap());
            assert!(get_alpha(&premultiplied) == get_alpha(&image), "premultiplied, {depth} bits, {quantisation:?}");
        }
    }
}

#[test]
fn reused_encoder_distinguishes_premultiplied_alpha_from_a_band() {
    let premultiplied = mark_premultiplied(&draw_disc_with_alpha(make_format(60, 50, 4, 8)));
    let bands = premultiplied.clone().with_metadata(Metadata::default());
    let settings = create_settings(Quantisation::Quality(50));
    let mut encoder = Encoder::new(settings.clone());
    for image in [&bands, &premultiplied, &bands] {
        assert!(encoder.encode(image).unwrap() == encode_image(image, &settings));
    }

    let mut data = std::io::Cursor::new(Vec::new());
    let metadata = premultiplied.metadata().unwrap().clone();
    let mut rows = encoder.rows_with::<u8, _>(bands.format().clone(), metadata, &mut data).unwrap();
    rows.next_strip().unwrap().unwrap().samples_mut().copy_from_slice(&interleave_samples::<u8>(&bands));
    assert!(rows.next_strip().unwrap().is_none());
    drop(rows);
    assert!(data.into_inner() == encoder.encode(&premultiplied).unwrap());
}

#[test]
fn rejects_a_target_size_below_the_size_of_alpha() {
    let image = generate_image(make_format(100, 100, 4, 8), Content::Noise, 1);
    let encode = |max_bytes| jphast::encode(&image, &create_settings(Quantisation::Bytes(max_bytes)));
    let error = encode(5000).unwrap_err();
    let Error::AlphaTargetSize { max_bytes: 5000, min_bytes } = error else { panic!("{error}") };
    assert!(error.to_string().contains("alpha is coded losslessly"), "{error}");
    assert_error!(encode(min_bytes - 1), Error::AlphaTargetSize { .. });
    for max_bytes in [min_bytes, min_bytes + 300, min_bytes + 9000] {
        let data = encode(max_bytes).unwrap();
        crate::rate_control::assert_fills_target_size(&data, max_bytes);
        assert!(get_alpha(&decode_image(&data)) == get_alpha(&image), "max_bytes {max_bytes}");
    }
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn reference_codecs_decode_alpha_exactly() {
    let image = draw_disc_with_alpha(make_format(330, 290, 4, 8));
    for quantisation in LOSSY {
        let data = encode_image(&image, &Settings { precincts: [[128; 2]].into(), ..create_settings(quantisation) });
        assert!(openjpeg_decode(&data).ends_with(&get_alpha(&image)), "OpenJPEG, {quantisation:?}");
        assert!(openjph_decode(&data).ends_with(&get_alpha(&image)), "OpenJPH, {quantisation:?}");
    }
}

/// Returns a scene with a range of `used_depth` bits that starts at `offset`, as in a CT slice. If `padding` is given,
/// the first 20 columns have that value.
fn draw_slice(component: Component, used_depth: u8, offset: i64, padding: Option<i64>) -> TestImage {
    let scene = generate_image(make_format(256, 300, 1, used_depth), Content::Scene, 3);
    draw_image(Format::new(256, 300, vec![component]), |_, x, y| {
        padding.filter(|_| x < 20).unwrap_or(offset + i64::from(scene.samples()[(256 * y + x) as usize]))
    })
}

#[test]
fn high_quality_leaves_low_bit_depths_unchanged() {
    for depth in 1..=3 {
        let mut rng = fastrand::Rng::with_seed(16);
        let image = draw_image(Format::new(96, 64, vec![Component::unsigned(depth)]), |_, _, _| rng.i64(0..1 << depth));
        let data = encode_image(&image, &create_settings(Quantisation::Quality(95)));
        assert_eq!(mse(decode_image(&data).samples(), image.samples()), 0.0, "{depth} bits");
    }
}

#[test]
fn quality_follows_the_used_depth() {
    let settings = create_settings(Quantisation::Quality(90));
    let measure_error =
        |image: &TestImage| mse(decode_image(&encode_image(image, &settings)).samples(), image.samples()).sqrt();
    let cases = [
        (Component::unsigned(16), 0, None),
        (Component::unsigned(16), 31744, Some(0)),
        (Component::unsigned(16), 0, Some(65535)),
        (Component::signed(16), -1024, Some(-32768)),
        (Component::signed(16), -1024, Some(-3024)),
        (Component::unsigned(20), 500_000, None),
    ];
    for used_depth in 10..=13 {
        let expected = measure_error(&draw_slice(Component::unsigned(used_depth), used_depth, 0, None));
        for (component, offset, padding) in cases {
            let error = measure_error(&draw_slice(component, used_depth, offset, padding));
            assert!(
                (0.8..1.25).contains(&(error / expected)),
                "{used_depth} bits at {offset}, {padding:?}: {error}, expected {expected}"
            );
        }
    }
}

#[test]
fn all_encoders_measure_the_same_depth() {
    let settings = create_settings(Quantisation::Quality(70));
    let mut encoder = Encoder::new(settings.clone());
    for used_depth in [10, 16, 13] {
        let image = draw_slice(Component::unsigned(16), used_depth, 0, Some(65535));
        let expected = encode_with_core(&image, &settings, jphast::Simd::Scalar, None).unwrap();
        assert!(encoder.encode(&image).unwrap() == expected, "{used_depth} bits");
        assert!(encode_in_strips(&mut encoder, &image, false).unwrap() == expected, "{used_depth} bits in strips");
    }
}

#[test]
fn alpha_does_not_count_towards_the_used_depth() {
    let mut rng = fastrand::Rng::with_seed(4);
    let image =
        draw_image(make_format(64, 64, 4, 16), |component, _, _| rng.i64(0..if component == 3 { 65536 } else { 1024 }));
    let pixels = Image::interleaved(image.format().clone(), interleave_samples::<u16>(&image)).unwrap();
    let settings = create_settings(Quantisation::Quality(97));
    let data = jphast::encode(&pixels, &settings).unwrap();
    assert!(data == encode_image(&image, &settings));
    let error = mse(decode_image(&data).samples(), image.samples()).sqrt();
    assert!(error < 6.0, "{error}");
}

#[test]
fn step_is_relative_to_the_declared_depth() {
    let settings = create_settings(Quantisation::Step(0.001));
    let headers = [10, 16].map(|used_depth| {
        let data = encode_image(&draw_slice(Component::unsigned(16), used_depth, 0, None), &settings);
        data[..data.windows(2).position(|marker| marker == [0xFF, 0x90]).unwrap()].to_vec()
    });
    assert_eq!(headers[0], headers[1]);
}
