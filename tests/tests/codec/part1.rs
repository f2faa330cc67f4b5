//! Decoding Part 1 (T.800) code-blocks, and transcoding them to HTJ2K.

use jphast::{BlockCoderType, Colour, Component, Container, DecodeError, Decoder, Error, Format, Simd};
use jphast_core::Request;
use jphast_tests::data::{list_real_images, load_conformance_cases, load_image};
use jphast_tests::decode_paths::decode_on_all_paths;
use jphast_tests::images::{
    Content, codestream_settings, crop_centre, crop_region, decode_image, decode_planar, encode_image, generate_image,
    make_format,
};
use jphast_tests::metrics::{mse, peak_error};
use jphast_tests::part1::{PART1_VECTORS, find_part1_vector, part1_source_image};
use jphast_tests::random_images::random_region;
use jphast_tests::reference_codecs::{openjpeg_decode, openjpeg_encode, openjph_decode};
use jphast_tests::streaming::decode_with_core;
use jphast_tests::{assert_error_contains, instruction_sets};

/// Transcodes `data`, checks the result at full and half resolution, and returns it. `name` identifies a failure.
fn transcode_and_check(data: &[u8], name: &dyn std::fmt::Debug) -> Vec<u8> {
    let transcoded = jphast::transcode(data).unwrap_or_else(|error| panic!("{name:?}: {error}"));
    let info = jphast::info(&transcoded).unwrap();
    assert_eq!(info.coders, BlockCoderType::Ht, "{name:?}");
    assert_eq!(info.layers, 1, "{name:?}");
    assert!(decode_image(&transcoded) == decode_image(data), "{name:?}");
    match [data, &transcoded].map(|data| decode_planar(&mut Decoder::new().reduce(1), data)) {
        [Ok(before), Ok(after)] => assert!(before == after, "{name:?} at half resolution"),
        // Some streams have no decomposition level, or are too small to reduce.
        [Err(before), Err(after)] => {
            assert_eq!(before.to_string(), after.to_string(), "{name:?}");
            let is_expected = matches!(
                before,
                Error::Decode(DecodeError::Reduce { levels: 0, .. } | DecodeError::ReducedAway { .. })
            );
            assert!(is_expected, "{name:?}: {before}");
        }
        [Err(error), _] | [_, Err(error)] => panic!("{name:?}: only one file fails at half resolution: {error}"),
    }
    transcoded
}

#[test]
fn decodes_each_block_style_on_all_paths() {
    let source = part1_source_image();
    for vector in PART1_VECTORS {
        let data = vector.read();
        assert_eq!(jphast::info(&data).unwrap().coders, BlockCoderType::Part1);
        let image = decode_on_all_paths(&data, Request::default(), 2).unwrap().image;
        let error = mse(image.samples(), source.samples());
        let max_error = if vector.bits_per_pixel.is_some() { 30.0 } else { 0.0 };
        assert!(error <= max_error, "{vector:?}: the MSE is {error}");
        for simd in instruction_sets() {
            assert!(decode_with_core(&data, Request::default(), simd).unwrap() == image, "{vector:?} on {simd:?}");
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10 {
            let region = random_region(image.format(), &mut rng);
            let outcome =
                decode_on_all_paths(&data, Request { region: Some(region), ..Request::default() }, 1).unwrap();
            assert!(outcome.image == crop_region(&image, region), "{vector:?}: {region}");
        }
    }
}

#[test]
fn each_layer_of_a_truncated_file_reduces_the_error() {
    let data = find_part1_vector("layers").read();
    let errors = [1, 2, 3, 4].map(|quarters| {
        let decoded = decode_planar(&mut Decoder::new().partial(true), &data[..data.len() * quarters / 4]).unwrap();
        mse(decoded.samples(), part1_source_image().samples())
    });
    assert!(errors.is_sorted_by(|earlier, later| earlier > later), "{errors:?}");
    assert_eq!(errors[3], 0.0);
    assert_error_contains(jphast::transcode(&data[..data.len() / 2]), "truncated");
}

#[test]
fn segmentation_symbols_detect_a_corrupted_block() {
    let mut data = find_part1_vector("all-modes").read();
    let offset = data.len() - 60;
    data[offset..][..20].fill(0x55);
    assert_error_contains(jphast::decode::<u16>(&data), "segmentation");
}

#[test]
fn transcoding_is_lossless_deterministic_and_idempotent() {
    for vector in PART1_VECTORS {
        let data = vector.read();
        let mut portable = Decoder::new().simd(Simd::Scalar).threads(1);
        let transcoded = transcode_and_check(&data, &vector);
        assert!(portable.transcode(&data, None).unwrap() == transcoded, "{vector:?}");
        assert!(jphast::transcode(&transcoded).unwrap() == transcoded, "{vector:?}");
        let jph = portable.transcode(&data, Some(Container::Jph)).unwrap();
        assert!(decode_image(&jph) == decode_image(&data), "{vector:?}");
    }
}

#[test]
fn transcoding_to_jph_marks_subsampled_chroma_as_sycc() {
    let luma = Component::unsigned(8);
    let chroma = Component { subsampling: [2, 2], ..luma };
    let image = generate_image(Format::new(9, 9, vec![luma, chroma, chroma]), Content::Scene, 1);
    let jph = Decoder::new().transcode(&encode_image(&image, &codestream_settings()), Some(Container::Jph)).unwrap();
    assert_eq!(jphast::info(&jph).unwrap().format.colour, Colour::Sycc);
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn stored_vectors_match_openjpeg() {
    for vector in PART1_VECTORS {
        let data = vector.regenerate();
        if std::env::var_os("JPHAST_WRITE_VECTORS").is_some() {
            std::fs::write(vector.path(), &data).unwrap();
        }
        assert!(vector.read() == data, "{vector:?}");
        let error = peak_error(decode_image(&data).samples(), &openjpeg_decode(&data));
        assert!(error <= 1, "{vector:?}: the decoders differ by {error}");
    }
}

#[test]
#[ignore = "needs JPHAST_PEERS"]
fn decodes_and_transcodes_all_64_block_styles() {
    const BYPASS_OR_TERMINATION: usize = 0b101;
    let contents = [Content::Scene, Content::Noise, Content::Impulses, Content::Extremes];
    for style in 0..64 {
        let depth = 8 + 4 * (style / 3 % 3) as u8;
        let image = generate_image(make_format(71, 45, 1 + style % 3, depth), contents[style / 9 % 4], 7);
        // OpenJPEG's output buffer overflows if small blocks have many segments.
        let has_many_segments = style & BYPASS_OR_TERMINATION != 0;
        let block_sizes = if has_many_segments { ["64,64", "32,32", "16,64"] } else { ["16,8", "256,4", "4,64"] };
        let options = ["-n", "3", "-M", &style.to_string(), "-b", block_sizes[style / 2 % 3]];

        let lossless = openjpeg_encode(&image, None, &options);
        assert!(decode_image(&lossless).samples() == image.samples(), "style {style}");
        transcode_and_check(&lossless, &(style, "lossless"));

        let lossy = openjpeg_encode(&image, Some(3.0), &options);
        // OpenJPEG's 9/7 gain is off by 1 in 30,000, which is visible at 16 bits.
        let tolerance = 1 + (1 << depth >> 15);
        let error = peak_error(decode_image(&lossy).samples(), &openjpeg_decode(&lossy));
        assert!(error <= tolerance, "style {style}: the decoders differ by {error}");
        transcode_and_check(&lossy, &(style, "lossy"));
    }
}

#[test]
#[ignore = "needs JPHAST_DATA and JPHAST_PEERS"]
fn openjph_reads_transcoded_photographs() {
    for path in list_real_images() {
        let image = crop_centre(&load_image(&path), 400);
        // Lossless, 5/3 with truncated passes, and 9/7.
        for (bits_per_pixel, options) in [(None, &[][..]), (None, &["-r", "40,12"]), (Some(1.0), &[])] {
            let data = openjpeg_encode(&image, bits_per_pixel, options);
            let transcoded = transcode_and_check(&data, &path);
            let error = peak_error(&openjph_decode(&transcoded), decode_image(&data).samples());
            let tolerance = u32::from(bits_per_pixel.is_some());
            assert!(error <= tolerance, "{path:?}, {bits_per_pixel:?}, {options:?}: the decoders differ by {error}");
        }
    }
}

/// OpenJPH does not support RGN, and OpenJPEG does not support it with HT code-blocks.
const STREAMS_WITH_ROI: [&str; 6] = ["ds0_hm_06_b18", "ds0_hm_15_b8", "p0_03", "p0_06", "p0_13", "p0_15"];
/// These have derived quantisation, COD or QCD in a tile header, signed colour samples (which a PPM image cannot
/// store), reordered channels, or a palette.
const UNSUPPORTED_BY_OPENJPH: [&str; 7] = ["p0_05", "p1_03", "d2_colr", "p1_04", "p0_08", "file2", "file9"];

#[test]
#[ignore = "needs JPHAST_DATA and JPHAST_PEERS"]
fn reference_codecs_read_transcoded_conformance_streams() {
    for case in load_conformance_cases().iter().filter(|case| case.kind != "ht") {
        let name = case.name.as_str();
        let data = case.read();
        let transcoded = transcode_and_check(&data, &name);
        if UNSUPPORTED_BY_OPENJPH.contains(&name) {
            assert!(openjpeg_decode(&transcoded) == openjpeg_decode(&data), "{name}");
        } else if !STREAMS_WITH_ROI.contains(&name) {
            let error = peak_error(&openjph_decode(&transcoded), decode_image(&transcoded).samples());
            assert!(error <= 1, "{name}: the decoders differ by {error}");
        }
    }
}
