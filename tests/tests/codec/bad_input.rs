//! Invalid arguments and corrupted files give an error that names the cause, and never a panic.

use jphast::{
    Component, DecodeError, Decoder, Encoder, Error, Format, Framing, Image, Plane, Quantisation, Region, Settings,
};
use jphast_core::{Codestream, Config, EncodeError, LayoutError, Simd};
use jphast_tests::images::{
    Content, codestream_settings, decode_image, decode_planar, draw_image, encode_image, generate_image, make_format,
};
use jphast_tests::test_writer::markers::{COD, find_marker};
use jphast_tests::{assert_error, assert_error_contains, instruction_sets};

fn encode_small_image(settings: Settings) -> Vec<u8> {
    encode_image(&generate_image(make_format(40, 30, 3, 8), Content::Scene, 1), &settings)
}

#[test]
fn reports_the_position_of_an_out_of_range_sample() {
    let mut samples = vec![4095u16; 300 * 200 * 3];
    samples[(170 * 300 + 211) * 3 + 2] = 4096;
    let large_image = Image::interleaved(make_format(300, 200, 3, 12), samples).unwrap();
    for simd in instruction_sets() {
        for (thread_count, tile) in [(1, None), (4, None), (4, Some([100, 64]))] {
            let mut encoder = Encoder::new(Settings { tile, ..Settings::default() }).simd(simd).threads(thread_count);
            let mut output = vec![1];
            let result = encoder.encode_into(&large_image, &mut output);
            assert_error_contains(result, "sample 4096 at (211, 170) of component 2 is outside 0 to 4095");
            assert_eq!(output.len(), 0);

            for (component, value, range) in
                [(Component::signed(12), -2049, "-2048 to 2047"), (Component::unsigned(24), i32::MIN, "0 to 16777215")]
            {
                let image = Image::planar(Format::new(2, 1, vec![component; 2]), vec![0, 0, value, 0]).unwrap();
                let expected = format!("sample {value} at (0, 0) of component 1 is outside {range}");
                assert_error_contains(encoder.encode(&image), &expected);
            }
        }
    }
}

#[test]
fn rejects_buffers_that_do_not_match_the_format() {
    let rgb = make_format(4, 2, 3, 8);
    assert_error_contains(Image::interleaved(rgb.clone(), vec![0u8; 23]), "the buffer has 23 samples, expected 24");
    assert_error_contains(Image::planar(rgb.clone(), vec![0u8; 25]), "the buffer has 25 samples, expected 24");
    assert_error_contains(
        Image::planar(rgb, vec![0i8; 24]),
        "i8 cannot hold the unsigned 8-bit samples of component 0",
    );

    let chroma = Component { subsampling: [2, 1], ..Component::unsigned(8) };
    let result = Image::interleaved(Format::new(4, 2, vec![Component::unsigned(8), chroma]), vec![0u8; 12]);
    assert_error!(result, Error::Layout(LayoutError::Subsampled { component: 1, .. }));

    let data = encode_small_image(codestream_settings());
    assert_error!(jphast::decode::<i8>(&data), Error::Layout(LayoutError::SampleType { .. }));
    for format in [make_format(30, 40, 3, 8), make_format(40, 30, 3, 7), make_format(120, 30, 1, 8)] {
        let mut output = Image::interleaved(format, vec![0u8; 3600]).unwrap();
        assert_error!(Decoder::new().decode_into(&data, &mut output), Error::FormatMismatch { .. });
    }
}

#[test]
fn rejects_planes_that_overlap_or_exceed_the_buffer() {
    let plane = |offset, stride| Plane { offset, stride };
    let make_image = |len, planes: &[Plane]| Image::strided(make_format(4, 2, 3, 8), vec![0u8; len], planes.into());
    assert_error!(make_image(24, &[plane(0, 13)]), Error::BufferLength { expected: 25, actual: 24 });
    assert_error!(make_image(24, &[plane(usize::MAX, usize::MAX)]), Error::BufferLength { actual: 24, .. });
    assert_error!(make_image(99, &[]), Error::Planes);
    assert_error!(make_image(99, &[plane(0, 11)]), Error::Planes);
    assert_error!(make_image(99, &[plane(0, 4), plane(8, 4)]), Error::Planes);
    assert_error!(make_image(99, &[plane(16, 4), plane(0, 4), plane(7, 4)]), Error::Planes);

    // Two planes may be separate columns of the same rows.
    make_image(99, &[plane(40, 4), plane(3, 9), plane(8, 9)]).unwrap();
    for overlapping in [plane(6, 9), plane(9, 9), plane(8, 10)] {
        assert_error!(make_image(99, &[plane(40, 4), plane(3, 9), overlapping]), Error::Planes);
    }
}

#[test]
fn rejects_invalid_settings() {
    let image = generate_image(make_format(300, 300, 1, 8), Content::Impulses, 1);
    let default = Settings::default;
    for (settings, expected) in [
        (Settings { levels: 33, ..default() }, "`levels` must be at most 32, got 33"),
        (Settings { block: [128, 64], ..default() }, "at most 4096 samples, got 128x64"),
        (Settings { block: [48, 32], ..default() }, "at most 4096 samples, got 48x32"),
        (Settings { precincts: [[1, 1]].into(), ..default() }, "uses that size), got 1x1"),
        (Settings { precincts: [[8, 8]; 3].into(), levels: 1, ..default() }, "2 sizes, one for each resolution, got 3"),
        (Settings { tile: Some([0, 8]), ..default() }, "must contain the image origin (0, 0), got `tile` 0x8"),
        (Settings { tile: Some([1, 1]), ..default() }, "the tile count must be at most 65535, got 90000"),
        (Settings { quantisation: Quantisation::Quality(0), ..default() }, "the quality must be 1 to 100, got 0"),
    ] {
        assert_error_contains(jphast::encode(&image, &settings), expected);
    }
}

#[test]
fn core_coders_reject_invalid_calls() {
    use jphast_core::{Decoder, Encoder};
    let format = make_format(3, 1, 2, 8);
    let config = Config::new(format.as_ref(), &Settings::default()).unwrap();
    let mut workspace = vec![0; Encoder::<u8>::workspace_len(&config, Simd::Scalar) as usize];
    let short_len = workspace.len() - 64;
    assert_error!(Encoder::<u8>::new(&config, Simd::Scalar, &mut workspace[..short_len]), EncodeError::Workspace(_));

    let mut encoder = Encoder::new(&config, Simd::Scalar, &mut workspace).unwrap();
    let mut data = [0; 400];
    let output = &mut &mut data[..];
    let row_error = |plane, actual, expected| LayoutError::Row { plane, actual, expected };
    assert_eq!(encoder.push_row(&[&[1u8, 2, 3]], output), Err(row_error(0, 3, 6).into()));
    assert_eq!(encoder.push_row(&[&[1, 2, 3], &[4]], output), Err(row_error(1, 1, 3).into()));
    assert_eq!(encoder.push_row(&[&[1, 2, 3, 4, 5, 6]], output), Ok(()));
    assert_eq!(encoder.push_row(&[&[1, 2, 3, 4, 5, 6]], output), Err(EncodeError::Ended));

    let codestream = Codestream::open(&data).unwrap();
    let mut workspace = vec![0; Decoder::<u8>::workspace_len(&codestream, 0, Simd::Scalar).unwrap() as usize];
    let mut decoder = Decoder::new(&codestream, 0, Simd::Scalar, &mut workspace).unwrap();
    let mut row = [0u8; 6];
    assert_eq!(decoder.pull_row(&mut [&mut row[1..]]), Err(row_error(0, 5, 6).into()));
    assert_eq!(decoder.pull_row(&mut [&mut row]), Ok(()));
    assert_eq!(row, [1, 2, 3, 4, 5, 6]);
    assert_eq!(decoder.pull_row(&mut [&mut row]), Err(DecodeError::Ended));
}

#[test]
fn reports_every_incomplete_prefix_as_truncated() {
    for settings in [codestream_settings(), Settings { tile: Some([16, 16]), ..Settings::default() }] {
        let data = encode_small_image(settings);
        // The last two bytes are EOC, which is optional.
        for len in 1..data.len() - 2 {
            let error = jphast::decode::<u8>(&data[..len]).err();
            assert!(matches!(error, Some(Error::Decode(DecodeError::Truncated { .. }))), "{len} bytes: {error:?}");
        }
    }
}

#[test]
fn reads_info_from_a_prefix_that_ends_inside_the_codestream_box() {
    let mut data = encode_small_image(Settings::default());
    let box_offset = data.windows(4).position(|box_type| box_type == b"jp2c").unwrap() - 4;
    let box_len = (data.len() - box_offset) as u32;
    data[box_offset..box_offset + 4].copy_from_slice(&box_len.to_be_bytes());
    assert_eq!(jphast::info(&data[..300]).unwrap().format, *decode_image(&data).format());
    assert_error!(jphast::decode::<u8>(&data[..300]), Error::Decode(DecodeError::Truncated { .. }));
}

#[test]
fn accepts_trailing_padding_but_rejects_a_second_image() {
    for data in [codestream_settings(), Settings::default()].map(encode_small_image) {
        assert!(decode_image(&[&data[..], &[0]].concat()) == decode_image(&data));
        assert_error_contains(jphast::decode::<u8>(&data.repeat(2)), "several");
    }
}

#[test]
fn accepts_unsorted_qcc_segments_only_in_small_numbers() {
    const QCC_LEN: usize = 8;
    for (component_count, is_supported) in [(300, true), (16384, false)] {
        let components = (0..component_count).map(|c| Component::unsigned(if c == 0 { 7 } else { 8 + (c % 5) as u8 }));
        let image = generate_image(Format::new(2, 1, components.collect()), Content::Noise, 1);
        let mut data = encode_image(&image, &Settings { levels: 0, ..codestream_settings() });
        assert!(decode_image(&data) == image);
        // The main header ends with a QCC segment for each component except the first.
        let header_end = data.windows(4).position(|bytes| bytes == [0xFF, 0x90, 0, 10]).unwrap();
        data[header_end - QCC_LEN * (component_count - 1)..header_end].rotate_left(QCC_LEN);
        if is_supported {
            assert!(decode_image(&data) == image);
        } else {
            assert_error_contains(decode_planar(&mut Decoder::new(), &data), "out of order");
        }
    }
}

/// Overwrites Xsiz, Ysiz, XTsiz and YTsiz in the SIZ segment of `codestream`.
fn patch_sizes(mut codestream: Vec<u8>, image_size: [u32; 2], tile_size: [u32; 2]) -> Vec<u8> {
    for (offset, value) in [8, 12, 24, 28].into_iter().zip([image_size, tile_size].as_flattened()) {
        codestream[offset..offset + 4].copy_from_slice(&value.to_be_bytes());
    }
    codestream
}

/// Replaces the six one-byte packets before the EOC marker of `codestream`.
fn replace_empty_packets(codestream: &mut Vec<u8>, packets: Vec<u8>) {
    let eoc_offset = codestream.len() - 2;
    codestream.splice(eoc_offset - 6..eoc_offset, packets);
}

/// Returns a valid codestream of one mid-grey tile of `size`, with an empty packet for each precinct.
fn make_grey_codestream(size: [u32; 2], block: [u32; 2]) -> Vec<u8> {
    let framing = Framing { open_ended: true, ..Framing::default() };
    let pixel = draw_image(make_format(1, 1, 1, 8), |_, _, _| 128);
    let mut codestream = encode_image(&pixel, &Settings { block, framing, ..codestream_settings() });
    let count_precincts = |reduction: u32| size[0].div_ceil(32768 << reduction) * size[1].div_ceil(32768 << reduction);
    let precinct_count: u32 = (0..6).map(count_precincts).sum();
    replace_empty_packets(&mut codestream, vec![0; precinct_count as usize]);
    patch_sizes(codestream, size, size)
}

fn decode_first_strip(mut decoder: Decoder, data: &[u8]) -> Result<Vec<u8>, Error> {
    Ok(decoder.rows::<u8, _>(data)?.next_strip()?.unwrap().samples().to_vec())
}

#[test]
fn rejects_small_files_that_declare_huge_images() {
    let with_size = |size, settings| patch_sizes(encode_small_image(settings), size, size);
    let too_wide = with_size([1 << 31, 1], codestream_settings());
    assert_error_contains(jphast::decode::<u8>(&too_wide), "above the limit `max_memory`");
    for (data, expected) in [
        (with_size([1 << 31; 2], codestream_settings()), "above the limit `max_samples`"),
        (
            with_size([5_000; 2], Settings { precincts: [[2, 2]].into(), ..codestream_settings() }),
            "more packets than bytes",
        ),
        (patch_sizes(encode_small_image(codestream_settings()), [255 * 40, 257 * 30], [40, 30]), "a tile is missing"),
        (make_grey_codestream([1 << 27, 1000], [64, 64]), "above the limit `max_memory`"),
    ] {
        assert_error_contains(decode_first_strip(Decoder::new(), &data), expected);
    }
}

#[test]
fn memory_use_depends_on_the_requested_pixels() {
    let make_limited_decoder = || Decoder::new().max_memory(8 << 20);
    let region = Region { x: 19_000, y: 9_000, width: 300, height: 200 };
    for (size, block) in [([20_000; 2], [64, 64]), ([200_000, 100_000], [64, 64]), ([200_000, 100_000], [4, 4])] {
        let data = make_grey_codestream(size, block);
        assert!(data.len() < 200, "the file has {} bytes", data.len());
        assert!(make_limited_decoder().region(region).decode::<u8>(&data).unwrap().samples() == [128; 300 * 200]);
        let strip = decode_first_strip(Decoder::new().max_memory(1 << 28), &data).unwrap();
        assert!(strip == vec![128; strip.len()], "size {size:?}");
    }
    let data = make_grey_codestream([20_000; 2], [4, 4]);
    assert!(make_limited_decoder().reduce(5).decode::<u8>(&data).unwrap().samples() == vec![128; 625 * 625]);
}

/// Each packet excludes up to 2^24 blocks in each subband with one tag tree bit. Visiting them all would take days.
#[test]
fn skips_excluded_blocks_without_visiting_them() {
    const LAYER_COUNT: u16 = 10_000;
    let mut data = make_grey_codestream([32_768; 2], [4, 4]);
    let layer_count_offset = find_marker(&data, COD) + 6;
    data[layer_count_offset..][..2].copy_from_slice(&LAYER_COUNT.to_be_bytes());
    replace_empty_packets(&mut data, vec![0x80; 6 * usize::from(LAYER_COUNT)]);
    let corner = Region { x: 0, y: 0, width: 2, height: 1 };
    assert_eq!(Decoder::new().region(corner).decode::<u8>(&data).unwrap().samples(), [128; 2]);
}

#[test]
fn reports_unsupported_files_and_requests() {
    const SSIZ_OFFSET: usize = 42;
    let data = encode_small_image(codestream_settings());
    let decode_patched = |offset: usize, value| {
        let mut patched = data.clone();
        patched[offset] = value;
        decode_planar(&mut Decoder::new(), &patched)
    };
    assert_error_contains(decode_patched(0, b'G'), "not a JPEG 2000 codestream, JP2 or JPH file");
    assert_error_contains(decode_patched(SSIZ_OFFSET, 32), "at byte 2: samples of more than 32 bits");
    assert_error_contains(Decoder::new().reduce(6).decode::<u8>(&data), "cannot discard 6");
}
