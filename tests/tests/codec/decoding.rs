//! Every valid codestream layout decodes correctly: in full, reduced, by region or truncated, and from any source.

use fastrand::Rng;
use jphast::{
    Bayer, Colour, Completeness, Component, Container, DecodeError, Decoder, Encoder, Error, Format, Framing, Order,
    Region, Settings, Simd, Source,
};
use jphast_core::Request;
use jphast_tests::data::load_conformance_cases;
use jphast_tests::decode_paths::{CountingSource, decode_on_all_paths, make_decoder};
use jphast_tests::images::{
    Content, TestImage, codestream_settings, component_samples, crop_region, decode_image, decode_planar, draw_image,
    encode_image, generate_image, make_format, settings_with_step,
};
use jphast_tests::metrics::mse;
use jphast_tests::random::check_random_cases;
use jphast_tests::random_images::{RandomImage, random_region};
use jphast_tests::streaming::{encode_in_strips, encode_with_core};
use jphast_tests::test_writer::boxes::{encode_with_boxes, make_box, make_cdef};
use jphast_tests::test_writer::markers::{COC, PLT, TLM, find_marker, make_segment, read_segment_len};
use jphast_tests::test_writer::write_random_codestream;
use jphast_tests::{assert_error, assert_error_contains, instruction_sets, widest_simd};

/// Decodes on all paths with one thread.
#[track_caller]
fn decode_request(data: &[u8], request: Request) -> TestImage {
    decode_on_all_paths(data, request, 1).unwrap().image
}

fn region_request(region: Region, reduce: u8) -> Request {
    Request { region: Some(region), reduce, partial: false }
}

fn partial_request(reduce: u8) -> Request {
    Request { region: None, reduce, partial: true }
}

/// Compares the reduced image and three random regions of `data` with `reference`, which encodes the same image.
fn check_regions(data: &[u8], reference: &[u8], reduce: u8, thread_count: usize, rng: &mut Rng) {
    let expected = decode_planar(&mut make_decoder(reduce.into()).threads(1), reference).unwrap();
    let outcome = decode_on_all_paths(data, reduce.into(), thread_count).unwrap();
    assert!(outcome.image == expected, "reduce {reduce}");
    assert_eq!(outcome.completeness, Completeness::Complete);
    for _ in 0..3 {
        let region = random_region(expected.format(), rng);
        let outcome = decode_on_all_paths(data, region_request(region, reduce), thread_count).unwrap();
        assert!(outcome.image == crop_region(&expected, region), "{region} at reduce {reduce}");
    }
}

/// Checks that the prefix that [`jphast::resolution_ends`] reports is sufficient for `reduce`.
fn check_resolution_end(data: &[u8], reduce: u8) {
    let end = jphast::resolution_ends(data).unwrap()[usize::from(reduce)];
    let expected = decode_planar(&mut make_decoder(reduce.into()), data).unwrap();
    let outcome = decode_on_all_paths(&data[..end as usize], partial_request(reduce), 1).unwrap();
    assert!(outcome.image == expected, "reduce {reduce}");
    assert_eq!(outcome.completeness, Completeness::Sufficient);
}

/// Checks regions and the resolution end of `data` at a random reduction, or the error if no pixel is left.
fn check_random_reduction(case: &RandomImage, data: &[u8], reference: &[u8], rng: &mut Rng) {
    let reduce = rng.u8(..4).min(case.settings.levels);
    if case.is_empty_when_reduced(reduce) {
        assert_error!(decode_on_all_paths(data, reduce.into(), 1), Error::Decode(DecodeError::ReducedAway { .. }));
    } else {
        check_regions(data, reference, reduce, 1, rng);
        check_resolution_end(data, reduce);
    }
}

#[test]
fn region_equals_a_crop_of_the_full_image() {
    let generate = |rng: &mut Rng| match rng.u8(..7) {
        0 => RandomImage::new(rng, 1..13),
        1 => RandomImage::new_bayer(rng, 1..50),
        _ => RandomImage::new(rng, 1..120),
    };
    check_random_cases(150, generate, |case, rng| {
        let data = encode_image(&case.generate(), &case.settings);
        check_random_reduction(case, &data, &data, rng);
    });
}

#[test]
fn decodes_features_that_only_other_encoders_use() {
    let generate = |rng: &mut Rng| RandomImage::new(rng, 1..50);
    check_random_cases(150, generate, |case, rng| {
        let image = case.generate();
        let settings = Settings { container: Container::Codestream, ..case.settings.clone() };
        let data = write_random_codestream(&image, &settings, case.seed);
        check_random_reduction(case, &data, &encode_image(&image, &settings), rng);

        let prefix = &data[..rng.usize(data.len() / 2..data.len())];
        match decode_on_all_paths(prefix, partial_request(0), 1) {
            Ok(outcome) => assert_ne!(outcome.completeness, Completeness::Complete),
            Err(_) => assert_error!(jphast::info(prefix), Error::Decode(DecodeError::Truncated { .. })),
        }
    });
}

#[test]
fn strips_and_threads_do_not_change_the_result() {
    let generate = |rng: &mut Rng| match rng.u8(..6) {
        0 => RandomImage::new_bayer(rng, 150..250),
        _ => RandomImage::new(rng, 250..450),
    };
    check_random_cases(12, generate, |case, rng| {
        let image = case.generate();
        let thread_count = rng.usize(1..5);
        let data = Encoder::new(case.settings.clone()).threads(1).encode(&image).unwrap();
        let mut encoder = Encoder::new(case.settings.clone()).threads(thread_count);
        assert!(encode_in_strips(&mut encoder, &image, rng.bool()).unwrap() == data, "{thread_count} threads");
        let reduce = rng.u8(..2).min(case.settings.levels);
        check_regions(&data, &data, reduce, thread_count, rng);
    });
}

/// A strip has about a million samples, so only images this large process each level group more than once.
#[test]
fn codes_images_with_many_strips() {
    let make_yuv_format = |vertical_subsampling| {
        let chroma = Component { subsampling: [2, vertical_subsampling], ..Component::unsigned(8) };
        Format { origin: [5, 301], ..Format::new(1500, 2600, vec![Component::unsigned(8), chroma, chroma]) }
    };
    let framing = Framing { tlm: true, plt: true, tile_parts: true, ..Framing::default() };
    let tiled = Settings { tile: Some([800, 1700]), block: [128, 8], framing, ..settings_with_step(0.01) };
    let cases = [
        (make_format(4300, 2400, 1, 8), Settings { precincts: [[64, 64]].into(), framing, ..Settings::default() }, 1),
        (make_yuv_format(2), tiled, 2),
        (make_yuv_format(3), Settings { levels: 3, block: [32, 32], ..Settings::default() }, 1),
        (Format { colour: Colour::Bayer(Bayer::Grbg), ..make_format(2200, 2700, 1, 12) }, Settings::default(), 2),
    ];
    for (format, settings, thread_count) in cases {
        let image = generate_image(format, Content::Scene, 1);
        let mut encoder = Encoder::new(settings.clone()).threads(thread_count);
        let data = encoder.encode(&image).unwrap();
        assert!(encode_in_strips(&mut encoder, &image, thread_count == 1).unwrap() == data, "{settings:?}");

        let decoded = decode_on_all_paths(&data, Request::default(), thread_count).unwrap().image;
        if settings.quantisation == jphast::Quantisation::Lossless {
            assert!(decoded.samples() == image.samples(), "{settings:?}");
        } else {
            // The core's encoder does not use strips, and does not support TLM.
            let settings = Settings { framing: Framing::default(), ..settings };
            let reference = encode_with_core(&image, &settings, widest_simd(), None).unwrap();
            assert!(decoded == decode_image(&reference), "{settings:?}");
        }
    }
}

#[test]
fn decodes_regions_at_tile_and_image_edges() {
    let image = generate_image(make_format(96, 96, 3, 8), Content::Noise, 13);
    for (step, reduce) in [(0.0, 0), (0.0, 1), (0.01, 0), (0.01, 2)] {
        let data = encode_image(&image, &Settings { tile: Some([32, 32]), ..settings_with_step(step) });
        let full = decode_planar(&mut Decoder::new().reduce(reduce), &data).unwrap();
        let side = 96 >> reduce;
        let last = side - 1;
        let corners = [[0, 0], [last, 0], [0, last], [last, last]].map(|[x, y]| Region { x, y, width: 1, height: 1 });
        let tile_end = 31 >> reduce;
        let straddling = (1..12).map(|len| Region { x: tile_end, y: tile_end, width: len, height: len });
        for region in straddling.chain(corners) {
            assert!(decode_request(&data, region_request(region, reduce)) == crop_region(&full, region), "{region}");
        }
        let outside = region_request(Region { x: last, y: 0, width: 2, height: 1 }, reduce);
        assert_error_contains(decode_on_all_paths(&data, outside, 1), &format!("image, which is {side}x{side}"));
    }
}

#[test]
fn prefixes_decode_as_partial_images_of_increasing_quality() {
    let image = generate_image(make_format(64, 64, 1, 8), Content::Scene, 9);
    let framing = Framing { tlm: true, plt: true, tile_parts: true, sop: true, open_ended: false };
    let tiled = Settings { tile: Some([40, 40]), framing, ..Settings::default() };
    for settings in [Settings::default(), tiled, Settings::camera()] {
        check_prefixes(&image, &encode_image(&image, &Settings { block: [16, 16], ..settings }));
    }
    for seed in 0..4 {
        check_prefixes(&image, &write_random_codestream(&image, &Settings::default(), seed));
    }
}

fn check_prefixes(image: &TestImage, data: &[u8]) {
    let mut errors = Vec::new();
    // Every length in the headers and near the end, and a sample of the lengths in between.
    for len in (1..data.len()).filter(|len| *len < 300 || len % 11 == 0 || data.len() - len < 20) {
        let prefix = &data[..len];
        match decode_planar(&mut Decoder::new(), prefix) {
            Ok(decoded) => {
                assert!(len + 2 >= data.len(), "{len} of {} bytes were accepted, but only EOC is optional", data.len());
                assert!(decoded == *image, "{len} bytes");
            }
            result => assert_error!(result, Error::Decode(DecodeError::Truncated { .. })),
        }
        match decode_on_all_paths(prefix, partial_request(0), 1) {
            Ok(outcome) if outcome.completeness == Completeness::Partial => {
                errors.push(mse(outcome.image.samples(), image.samples()));
            }
            Ok(outcome) => {
                assert_eq!(outcome.completeness, Completeness::Sufficient, "{len} bytes");
                assert!(outcome.image == *image, "{len} bytes");
            }
            Err(error) => {
                assert!(errors.is_empty(), "{len} bytes fail although fewer decode: {error}");
                assert_error!(jphast::info(prefix), Error::Decode(DecodeError::Truncated { .. }));
            }
        }
    }
    let first = errors[0];
    let last = errors[errors.len() - 1];
    assert!(last < first / 2.0, "the MSE only falls from {first} to {last}");
}

#[test]
fn decodes_the_complete_blocks_of_a_truncated_packet() {
    let image = generate_image(make_format(64, 64, 1, 8), Content::Noise, 9);
    let data = encode_image(&image, &Settings { levels: 0, block: [64, 4], ..Settings::default() });
    let decoded = decode_planar(&mut Decoder::new().partial(true), &data[..data.len() * 6 / 10]).unwrap();
    assert_eq!(decoded.samples()[..64 * 32], image.samples()[..64 * 32]);
    assert_eq!(decoded.samples()[64 * 40..], [128; 64 * 24]);
}

#[test]
fn reads_only_the_required_bytes() {
    let image = generate_image(make_format(2048, 2048, 1, 8), Content::Noise, 2);
    let measure_read_fraction = |data: &[u8], request| {
        let source = CountingSource::new(data);
        make_decoder(request).decode::<u8>(&source).unwrap();
        source.bytes_read() as f64 / data.len() as f64
    };
    let base = Settings { block: [16, 16], ..Settings::default() };
    let precincts = Settings { precincts: [[32, 32]].into(), order: Order::Pcrl, ..base.clone() };
    let tiles = Settings { tile: Some([32, 32]), ..base.clone() };
    let request = region_request(Region { x: 1500, y: 1700, width: 40, height: 40 }, 0);
    // Without PLT or TLM, the decoder must read headers to find the region's data.
    for (settings, expected) in [
        (Settings { framing: Framing { plt: true, ..Framing::default() }, ..precincts.clone() }, 0.0..0.02),
        (precincts, 0.2..f64::MAX),
        (Settings { framing: Framing { tlm: true, ..Framing::default() }, ..tiles.clone() }, 0.0..0.02),
        (tiles, 0.1..f64::MAX),
    ] {
        let fraction = measure_read_fraction(&encode_image(&image, &settings), request);
        assert!(expected.contains(&fraction), "read {fraction} of the file with {settings:?}");
    }

    let data = encode_image(&image, &base);
    let fraction = measure_read_fraction(&data, 3.into());
    assert!(fraction < 0.02, "read {fraction} of the file at reduce 3");
    for (reduce, end) in (0..).zip(jphast::resolution_ends(&data).unwrap()) {
        let mut decoder = Decoder::new().reduce(reduce).partial(true);
        decoder.decode::<u8>(&data[..end as usize - 1]).unwrap();
        assert_eq!(decoder.completeness(), Completeness::Partial, "reduce {reduce}");
    }
}

#[test]
fn corrupted_length_markers_do_not_change_a_region() {
    let framing = Framing { tlm: true, plt: true, ..Framing::default() };
    let settings = Settings { precincts: [[16, 16]].into(), levels: 1, framing, ..codestream_settings() };
    let image = generate_image(make_format(64, 64, 1, 8), Content::Noise, 2);
    let region = Region { x: 50, y: 50, width: 9, height: 9 };
    let data = encode_image(&image, &settings);
    for marker in [TLM, PLT] {
        let start = find_marker(&data, marker);
        for offset in start + 8..start + read_segment_len(&data, start) {
            let mut corrupted = data.clone();
            corrupted[offset] ^= 1;
            let decoded = decode_request(&corrupted, region_request(region, 0));
            assert!(decoded == crop_region(&image, region), "offset {offset}");
        }
    }
}

#[test]
fn ignores_plt_segments_that_are_out_of_order() {
    let settings = Settings { framing: Framing { plt: true, ..Framing::default() }, levels: 1, ..Settings::default() };
    let mut data = encode_image(&generate_image(make_format(64, 64, 1, 8), Content::Noise, 2), &settings);
    let ends = jphast::resolution_ends(&data).unwrap();

    // Split the two 2-byte lengths into two segments, the second one first. That adds five bytes.
    let plt_offset = find_marker(&data, PLT);
    let first = make_segment(PLT, &[0, data[plt_offset + 5], data[plt_offset + 6]]);
    let second = make_segment(PLT, &[1, data[plt_offset + 7], data[plt_offset + 8]]);
    data.splice(plt_offset..plt_offset + 9, [second, first].concat());
    let psot = data[plt_offset - 6..].first_chunk_mut().unwrap();
    *psot = (u32::from_be_bytes(*psot) + 5).to_be_bytes();
    assert_eq!(jphast::resolution_ends(&data).unwrap(), [ends[0] + 5, ends[1] + 5]);
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn conformance_streams_decode_identically_on_all_instruction_sets() {
    for case in load_conformance_cases() {
        let data = case.read();
        let mut expected = None;
        for simd in instruction_sets() {
            let mut decoder = Decoder::new().simd(simd).reduce(case.reduce);
            let image = decoder.decode::<i32>(&data[..]).unwrap();
            let uses_portable_coder = matches!(simd, Simd::Scalar) && case.kind != "part1";
            assert_eq!(decoder.portable_blocks() > 0, uses_portable_coder, "{} on {simd:?}", case.name);
            assert!(*expected.get_or_insert_with(|| image.clone()) == image, "{} on {simd:?}", case.name);
        }
    }
}

/// A source whose reads fail if they include `bad_offset`.
struct FailingSource<'a> {
    data: &'a [u8],
    bad_offset: u64,
}

impl Source for FailingSource<'_> {
    fn size(&self) -> u64 {
        self.data.size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> std::io::Result<()> {
        if (offset..offset + bytes.len() as u64).contains(&self.bad_offset) {
            return Err(std::io::Error::other("bad sector"));
        }
        self.data.read_at(offset, bytes)
    }
}

#[test]
fn reports_the_io_error_of_a_source() {
    let data = encode_image(&generate_image(make_format(64, 64, 1, 8), Content::Noise, 2), &Settings::default());
    for bad_offset in (0..data.len() as u64).step_by(37) {
        let error = Decoder::new().partial(true).decode::<u8>(FailingSource { data: &data, bad_offset }).unwrap_err();
        assert_eq!(error.to_string(), "bad sector", "offset {bad_offset}");
    }
}

#[test]
fn orders_channels_by_their_definitions() {
    let mut components = vec![Component::unsigned(8); 6];
    for subsampling in [[1, 1], [2, 3]] {
        components[1] = Component { subsampling, ..Component::unsigned(3) };
        let image = generate_image(Format::new(30, 20, components.clone()), Content::Noise, 1);
        let cdef = make_cdef(&[[0, 1, 0], [1, 0, 2], [2, 0, 3], [4, 0, 1], [5, 0xFFFF, 0xFFFF]]);
        let data = encode_with_boxes(&image, &[cdef]);
        let decoded = decode_request(&data, Request::default());
        assert!(decoded.format().alpha);
        for (channel, source) in [4, 1, 2, 3, 5, 0].into_iter().enumerate() {
            assert!(component_samples(&decoded, channel) == component_samples(&image, source), "channel {channel}");
        }
        check_regions(&data, &data, 1, 1, &mut Rng::with_seed(1));
    }

    let image = generate_image(make_format(9, 9, 4, 8), Content::Noise, 1);
    let read_info = |entries: &[[u16; 3]]| jphast::info(encode_with_boxes(&image, &[make_cdef(entries)]));
    let info = read_info(&[[3, 2, 0]]).unwrap();
    assert!(info.is_premultiplied);
    assert!(!info.format.alpha);
    for conflicting in [[[0, 0, 1], [0, 1, 0]], [[1, 0, 1], [1, 0, 2]]] {
        assert_error_contains(read_info(&conflicting), "two meanings");
    }
}

#[test]
fn applies_a_palette() {
    // Component 0 is alpha, and component 1 indexes a palette of 13 entries with 8-bit, 12-bit and signed 5-bit columns.
    let image = generate_image(make_format(30, 20, 2, 4), Content::Noise, 1);
    let palette_entry = |index: i64| [255 - index, 300 * index, -index];
    let mut pclr_body = vec![0, 13, 3, 7, 11, 0x84];
    for [first, second, third] in (0..13).map(palette_entry) {
        pclr_body.extend([first as u8, (second >> 8) as u8, second as u8, third as u8 & 31]);
    }
    let pclr = make_box(b"pclr", &pclr_body);
    let cmap = make_box(b"cmap", &[0, 0, 0, 0, 0, 1, 1, 2, 0, 1, 1, 1, 0, 1, 1, 0]);
    let cdef = make_cdef(&[[0, 1, 0], [1, 0, 3], [2, 0, 2], [3, 0, 1]]);
    let data = encode_with_boxes(&image, &[pclr.clone(), cmap, cdef]);

    let components =
        vec![Component::unsigned(8), Component::unsigned(12), Component::signed(5), Component::unsigned(4)];
    let sample = |c: usize, x: u32, y: u32| i64::from(image.samples()[600 * c + (30 * y + x) as usize]);
    let expected = draw_image(Format::new(30, 20, components), |channel, x, y| match channel {
        3 => sample(0, x, y),
        _ => palette_entry(sample(1, x, y).min(12))[channel],
    });
    assert!(decode_request(&data, Request::default()) == expected);

    for (cmap, cause) in [
        (Vec::new(), "the component mapping is missing"),
        (make_box(b"cmap", &[0, 0, 1, 3]), "PCOL is 3, expected 0 to 2"),
        (make_box(b"cmap", &[0, 2, 0, 0]), "CMP is 2, expected 0 to 1"),
    ] {
        assert_error_contains(jphast::info(encode_with_boxes(&image, &[pclr.clone(), cmap])), cause);
    }
}

#[test]
fn decodes_a_component_with_smaller_blocks_than_the_default() {
    let image = generate_image(make_format(128, 128, 3, 8), Content::Noise, 17);
    let has_coc = |data: &Vec<u8>| data[..200].windows(2).any(|marker| marker == COC.to_be_bytes());
    let data = (0..).map(|seed| write_random_codestream(&image, &Settings::default(), seed)).find(has_coc).unwrap();
    assert!(decode_request(&data, Request::default()) == image);
}
