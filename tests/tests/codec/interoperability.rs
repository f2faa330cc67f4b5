//! OpenJPH and OpenJPEG decode jphast's files, and jphast decodes OpenJPH's.

use jphast::{Bayer, Colour, Component, Container, Encoder, Format, Framing, Order, Quantisation, Settings};
use jphast_tests::data::{list_real_images, load_image_as_bands};
use jphast_tests::edge_cases::{
    EdgeCases, empty_precincts, high_bit_depths, maximum_gains, range_limits, subsampled_origins, thin_resolutions,
    tiny_tiles,
};
use jphast_tests::images::{
    Content, TestImage, codestream_settings, crop_centre, decode_image, encode_image, generate_image, make_format,
    settings_with_step,
};
use jphast_tests::metrics::{mse, peak_error};
use jphast_tests::reference_codecs::{openjpeg_decode, openjph_decode, openjph_encode};
use jphast_tests::streaming::make_config;

/// Returns the largest difference that two 9/7 decoders may have. The standard allows for rounding errors, which are
/// larger at high bit depths.
fn lossy_tolerance(format: &Format) -> u32 {
    if format.components[0].depth < 16 { 1 } else { 4 }
}

/// Checks that both reference codecs decode the lossy file `data` as jphast does.
pub fn check_lossy_decoders_agree(data: &[u8]) {
    let decoded = decode_image(data);
    for (name, samples) in [("OpenJPH", openjph_decode(data)), ("OpenJPEG", openjpeg_decode(data))] {
        let error = peak_error(&samples, decoded.samples());
        assert!(error <= lossy_tolerance(decoded.format()), "{name} differs by {error}");
    }
}

/// Checks that jphast decodes `data`, which encodes `image` with `settings`, to the `reference` samples.
#[track_caller]
fn check_decoding(data: &[u8], reference: &[i32], image: &TestImage, settings: &Settings) {
    let format = image.format();
    let decoded = decode_image(data);
    let error = peak_error(reference, decoded.samples());
    if settings.quantisation == Quantisation::Lossless {
        assert_eq!(error, 0, "{format:?} {settings:?}");
        assert!(decoded.samples() == image.samples(), "not lossless: {format:?} {settings:?}");
    } else {
        assert!(error <= lossy_tolerance(format), "the decoders differ by {error}: {format:?} {settings:?}");
    }
}

/// Encodes with jphast, checks the file with both reference decoders, and returns it.
fn check_our_file(image: &TestImage, settings: &Settings) -> Vec<u8> {
    let data = encode_image(image, settings);
    check_decoding(&data, &openjpeg_decode(&data), image, settings);
    check_decoding(&data, &openjph_decode(&data), image, settings);
    data
}

/// Encodes with OpenJPH, and checks that jphast decodes the file as OpenJPH does. Returns the file's size and OpenJPH's
/// samples.
fn check_openjph_file(image: &TestImage, settings: &Settings) -> (usize, Vec<i32>) {
    let data = openjph_encode(image, settings);
    let samples = openjph_decode(&data);
    check_decoding(&data, &samples, image, settings);
    (data.len(), samples)
}

fn check_both_directions(cases: EdgeCases) {
    // `ojph_compress` misreads the top bit of these samples from a raw file.
    let unreadable = [Component::signed(16), Component::unsigned(24)];
    for (image, settings) in cases {
        check_our_file(&image, &settings);
        if !unreadable.contains(&image.format().components[0]) {
            check_openjph_file(&image, &settings);
        }
    }
}

#[test]
#[ignore = "needs JPHAST_DATA and JPHAST_PEERS"]
fn real_images_match_openjph_in_size_and_quality() {
    let quality = Settings { quantisation: Quantisation::Quality(85), ..Settings::default() };
    for path in list_real_images() {
        let image = crop_centre(&load_image_as_bands(&path), 800);
        let mut all_settings = Vec::from([0.0, 0.004, 0.03].map(settings_with_step));
        // OpenJPH has no quality setting for four components, and relates it to the declared depth.
        let components = &image.format().components;
        if components.len() < 4 && make_config(&image, &quality).used_depth().unwrap() >= components[0].depth {
            all_settings.push(quality.clone());
        }
        for settings in all_settings {
            // OpenJPH writes no boxes, which would be a significant part of the smallest files.
            let settings = Settings { container: Container::Codestream, ..settings };
            let data = check_our_file(&image, &settings);
            let (openjph_len, openjph_samples) = check_openjph_file(&image, &settings);
            let error = mse(decode_image(&data).samples(), image.samples());
            let loss = if error == 0.0 { 0.0 } else { 10.0 * (error / mse(&openjph_samples, image.samples())).log10() };
            let growth_percent = 100.0 * (data.len() as f64 / openjph_len as f64 - 1.0);
            let name = path.file_name().unwrap().display();
            println!("{name} {:?}: {growth_percent:+.3}% size, {:+.4} dB", settings.quantisation, -loss);
            assert!(growth_percent <= 1.0, "the file is {growth_percent}% larger than OpenJPH's");
            assert!(loss <= 0.1, "the PSNR is {loss} dB below OpenJPH's");
        }
    }
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn exchanges_extreme_sample_values() {
    check_both_directions(range_limits());
    check_both_directions(high_bit_depths());
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn exchanges_degenerate_geometries() {
    check_both_directions(thin_resolutions());
    check_both_directions(tiny_tiles());
    check_both_directions(empty_precincts());
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn exchanges_maximum_coefficients() {
    check_both_directions(maximum_gains());
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn exchanges_subsampled_images_at_odd_origins() {
    for (image, settings) in subsampled_origins() {
        let data = encode_image(&image, &settings);
        check_decoding(&data, &openjph_decode(&data), &image, &settings);

        // `ojph_compress` ignores the origin when it sizes the planes of a YUV file, which is correct for even sizes.
        let even_format = Format { width: 18, height: 14, ..image.format().clone() };
        check_openjph_file(&generate_image(even_format, Content::Noise, 12), &settings);

        // `opj_decompress` converts three such components to RGB, but not two.
        let two_components = Format { components: image.format().components[..2].into(), ..*image.format() };
        let image = generate_image(two_components, Content::Noise, 12);
        let data = encode_image(&image, &settings);
        check_decoding(&data, &openjpeg_decode(&data), &image, &settings);
    }
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn exchanges_block_shapes_and_precincts() {
    let image = generate_image(make_format(1100, 150, 3, 10), Content::Scene, 3);
    for (block, order) in [[4, 4], [32, 32], [128, 32], [1024, 4], [4, 1024]].into_iter().zip(Order::ALL) {
        let lossless = Settings { block, order, ..codestream_settings() };
        let precincts = [[32, 16], [64, 128], [256, 64]].into();
        let lossy = Settings { precincts, quantisation: Quantisation::Step(0.002), ..lossless.clone() };
        check_both_directions(vec![(image.clone(), lossless), (image.clone(), lossy)]);
    }
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn reference_codecs_read_length_markers_and_tile_parts() {
    let image = generate_image(make_format(700, 650, 3, 8), Content::Scene, 3);
    let framing = Framing { tlm: true, plt: true, sop: true, tile_parts: true, open_ended: false };
    // The second case needs several PLT segments. The third needs several TLM segments, and has empty tile-parts.
    for (tile, precinct_side) in [(None, 128), (None, 4), (Some([15, 15]), 128)] {
        let precincts = [[precinct_side; 2]].into();
        check_our_file(&image, &Settings { tile, precincts, framing, ..Settings::default() });
    }
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn openjpeg_reads_300_components_of_mixed_depths() {
    let components = (0..300).map(|c| Component { signed: c % 3 == 0, ..Component::unsigned(4 + (c % 13) as u8) });
    let image = generate_image(Format::new(19, 11, components.collect()), Content::Noise, 3);
    assert!(openjpeg_decode(&encode_image(&image, &codestream_settings())) == image.samples());
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn reference_codecs_read_camera_streams() {
    const PLANE_LEN: usize = 550 * 75;
    let format = Format { colour: Colour::Bayer(Bayer::Gbrg), ..make_format(1100, 150, 1, 12) };
    let image = generate_image(format, Content::Scene, 3);
    for (limit, container) in
        [(None, Container::Codestream), (Some(30_000), Container::Codestream), (None, Container::Jph)]
    {
        let mut encoder = Encoder::new(Settings { container, ..Settings::camera() }).stream_limit(limit);
        let mut data = encoder.encode(&image).unwrap();
        // Without the Bayer comment, jphast also decodes four components.
        let comment_offset = data.windows(5).position(|bytes| bytes == b"Bayer").unwrap();
        data[comment_offset] = b'-';
        let expected = decode_image(&data).into_samples();
        assert_eq!(expected.len(), 4 * PLANE_LEN);
        assert!(openjpeg_decode(&data) == expected, "limit {limit:?}");
        // OpenJPH's TIFF output is scaled to 16 bits, and cannot represent the signed fourth component.
        let colours = openjph_decode(&data).into_iter().take(3 * PLANE_LEN).map(|sample| sample >> 4);
        assert!(colours.eq(expected[..3 * PLANE_LEN].iter().copied()), "limit {limit:?}");
    }
}
