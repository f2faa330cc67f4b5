//! Files that deviate from the standard: those whose samples are determined are read, and the others are rejected.

use jphast::Irregularity::{self, *};
use jphast::{Colour, Container, Decoder, Format, Framing, Irregularities, Order, Region, Settings};
use jphast_tests::decode_paths::decode_on_all_paths;
use jphast_tests::images::{
    Content, TestImage, codestream_settings, decode_image, decode_planar, encode_image, generate_image, make_format,
};
use jphast_tests::part1::PART1_VECTORS;
use jphast_tests::test_writer::boxes::{
    make_box, make_cdef, make_colr, make_file, make_ihdr, make_palette, wrap_codestream,
};
use jphast_tests::test_writer::markers::{COD, QCD, SIZ, SOT, find_marker, make_segment, read_segment_len};
use jphast_tests::{assert_error, assert_error_contains};

fn make_image() -> TestImage {
    generate_image(make_format(40, 30, 3, 8), Content::Scene, 1)
}

fn encode_with(framing: Framing) -> Vec<u8> {
    encode_image(&make_image(), &Settings { framing, order: Order::Lrcp, ..codestream_settings() })
}

fn make_codestream() -> Vec<u8> {
    encode_with(Framing::default())
}

fn make_open_ended() -> Vec<u8> {
    encode_with(Framing { open_ended: true, ..Framing::default() })
}

fn make_tile_parts() -> Vec<u8> {
    encode_with(Framing { tile_parts: true, ..Framing::default() })
}

fn find_bytes(data: &[u8], bytes: &[u8]) -> Option<usize> {
    data.windows(bytes.len()).position(|window| window == bytes)
}

fn find_last_sot(data: &[u8]) -> usize {
    data.windows(4).rposition(|window| window == [0xFF, 0x90, 0, 10]).unwrap()
}

fn copy_segment(data: &[u8], marker: u16) -> Vec<u8> {
    let start = find_marker(data, marker);
    data[start..][..read_segment_len(data, start)].into()
}

/// Adds `change` to the 32-bit field at `offset`.
fn adjust_length(mut data: Vec<u8>, offset: usize, change: i32) -> Vec<u8> {
    let field = data[offset..].first_chunk_mut().unwrap();
    *field = u32::from_be_bytes(*field).wrapping_add_signed(change).to_be_bytes();
    data
}

fn insert_bytes(data: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    [&data[..offset], bytes, &data[offset..]].concat()
}

fn replace_byte(mut data: Vec<u8>, offset: usize, value: u8) -> Vec<u8> {
    data[offset] = value;
    data
}

fn remove_eoc(data: &[u8]) -> &[u8] {
    data.strip_suffix(&[0xFF, 0xD9]).unwrap()
}

/// Checks that `file` decodes to `expected` and has `irregularity`, and returns its transcoding, which has none.
#[track_caller]
fn check_corrected(data: &[u8], expected: &TestImage, irregularity: Irregularity) -> Vec<u8> {
    let mut decoder = Decoder::new();
    assert!(decode_planar(&mut decoder, data).unwrap() == *expected, "decoded");
    assert!(decoder.irregularities().contains(irregularity), "{:?}", Vec::from_iter(decoder.irregularities().iter()));
    assert!(decode_on_all_paths(data, 0.into(), 1).unwrap().image == *expected);
    let transcoded = decoder.transcode(data, Some(Container::Jph)).unwrap();
    assert!(decoder.irregularities().contains(irregularity), "while transcoding");
    assert!(decode_planar(&mut decoder, &transcoded).unwrap() == *expected, "transcoded");
    assert_eq!(decoder.irregularities(), Irregularities::NONE);
    transcoded
}

/// Decodes `data` in full and for one pixel, and transcodes it.
fn read_with_each_api(data: &[u8]) -> [Result<(), jphast::Error>; 3] {
    let corner = Region { x: 0, y: 0, width: 1, height: 1 };
    [
        jphast::decode::<u8>(data).map(drop),
        Decoder::new().region(corner).decode::<u8>(data).map(drop),
        jphast::transcode(data).map(drop),
    ]
}

/// Checks that each API rejects `data` with a message that contains `cause`.
#[track_caller]
fn check_rejected(data: &[u8], cause: &str) {
    for result in read_with_each_api(data) {
        assert_error_contains(result, cause);
    }
}

/// Checks that each API rejects `data` as invalid, for corruptions whose exact error depends on the coded bytes.
#[track_caller]
fn check_decode_error(data: &[u8]) {
    for result in read_with_each_api(data) {
        assert_error!(result, jphast::Error::Decode(_));
    }
}

#[test]
fn reads_codestreams_without_eoc() {
    let srgb = make_colr(16, &[]);
    let xml = make_box(b"xml ", b"<after/>");
    for codestream in [make_codestream(), make_open_ended(), make_tile_parts()] {
        let boxed = wrap_codestream(remove_eoc(&codestream), &[&srgb]);
        check_corrected(remove_eoc(&codestream), &make_image(), MissingEoc);
        check_corrected(remove_eoc(&wrap_codestream(&codestream, &[&srgb])), &make_image(), MissingEoc);
        let transcoded = check_corrected(&[boxed, xml.clone()].concat(), &make_image(), MissingEoc);
        assert!(transcoded.ends_with(&xml));
    }
    check_corrected(&[remove_eoc(&make_codestream()), b"\r\nendstream"].concat(), &make_image(), MissingEoc);
}

#[test]
fn rejects_codestreams_that_lack_data() {
    for codestream in [make_codestream(), make_open_ended(), make_tile_parts()] {
        for missing_len in [3, 4, 40, 500] {
            let truncated = &codestream[..codestream.len() - missing_len];
            check_rejected(truncated, "truncated");
            check_decode_error(&[truncated, &vec![0; missing_len]].concat());
            let boxed = wrap_codestream(truncated, &[&make_colr(16, &[])]);
            check_rejected(&[boxed, make_box(b"xml ", &[b' '; 999])].concat(), "truncated");
            check_decode_error(&[truncated, &[0xFF, 0xD9]].concat());
        }
    }
    let parts = make_tile_parts();
    let without_last_part = &parts[..find_last_sot(&parts)];
    for data in [without_last_part, &[without_last_part, &[0xFF, 0xD9]].concat()] {
        check_rejected(data, "truncated");
        assert_error_contains(Decoder::new().reduce(2).decode::<u8>(data), "truncated");
    }
}

#[test]
fn reads_wrong_tile_part_fields() {
    let codestream = make_codestream();
    let sot = find_marker(&codestream, SOT);
    check_corrected(&adjust_length(codestream.clone(), sot + 6, 2), &make_image(), MissingEoc);
    for change in [-14, 999] {
        check_corrected(&adjust_length(codestream.clone(), sot + 6, change), &make_image(), WrongTilePartLength);
    }
    check_corrected(&replace_byte(codestream.clone(), sot + 11, 5), &make_image(), WrongTilePartCount);
    let padded = insert_bytes(&codestream, codestream.len() - 2, &[0; 9]);
    check_corrected(&adjust_length(padded, sot + 6, 9), &make_image(), UnusedTileData);
}

#[test]
fn rejects_data_after_the_last_packet() {
    let mut codestream = make_tile_parts();
    let sot = find_last_sot(&codestream);
    let packet_offset = sot + 14;
    // The packets of the last tile-part now read as empty.
    codestream[packet_offset..packet_offset + 9].fill(0);
    assert_eq!(codestream[sot + 12..packet_offset], [0xFF, 0x93]);
    check_rejected(&codestream, "data follows a tile's last packet");
}

#[test]
fn reads_repeated_markers_and_unused_flags() {
    let codestream = make_codestream();
    for marker in [SIZ, COD, QCD] {
        let repeated = insert_bytes(&codestream, find_marker(&codestream, SOT), &copy_segment(&codestream, marker));
        check_corrected(&repeated, &make_image(), RepeatedMarker);
    }
    let parts = make_tile_parts();
    let sot = find_last_sot(&parts);
    let add_to_last_part =
        |bytes: &[u8]| adjust_length(insert_bytes(&parts, sot + 12, bytes), sot + 6, bytes.len() as i32);
    check_corrected(&add_to_last_part(&copy_segment(&parts, QCD)), &make_image(), RepeatedMarker);
    check_rejected(
        &add_to_last_part(&replace_byte(copy_segment(&parts, QCD), 5, 0x58)),
        "changes the coding parameters",
    );

    let layer_count_offset = find_marker(&codestream, COD) + 7;
    check_corrected(&replace_byte(codestream.clone(), layer_count_offset, 200), &make_image(), AbsentLayers);
    let flagged = replace_byte(codestream, 6, 0xC1);
    check_corrected(&flagged, &make_image(), UnusedPart2Flag);
    check_rejected(&insert_bytes(&flagged, find_marker(&flagged, SOT), &make_segment(0xFF74, &[0; 8])), "Part 2");

    let grey = generate_image(make_format(9, 9, 2, 8), Content::Noise, 1);
    let codestream = encode_image(&grey, &codestream_settings());
    let transform_offset = find_marker(&codestream, COD) + 8;
    check_corrected(&replace_byte(codestream, transform_offset, 1), &grey, UnusedColourTransform);
}

#[test]
fn reads_wrong_box_lengths() {
    let codestream = make_codestream();
    let header = make_box(b"jp2h", &[make_ihdr(&codestream), make_colr(16, &[])].concat());
    let before = make_box(b"xml ", b"<a>a colr or a jp2c in text is no box</a>");
    let after = make_box(b"uuid", b"\xBE\x7A\xCF\xCB\x97\xA9\x42\xE8\x9C\x71\x99\x94\x91\xE3\xAF\xAC<x:xmpmeta/>");
    let data = make_file(&[&header, &before, &make_box(b"jp2c", &codestream), &after]);
    let expected = jphast::transcode(&data).unwrap();
    for kind in [&b"jp2h"[..], b"colr", b"xml ", b"jp2c\xFF"] {
        let offset = find_bytes(&data, kind).unwrap() - 4;
        let len = i32::from_be_bytes(*data[offset..].first_chunk().unwrap());
        for change in [-len, -4, -1, 1, 8, 1 << 30] {
            println!("{} {change}", kind.escape_ascii());
            let changed = adjust_length(data.clone(), offset, change);
            assert!(check_corrected(&changed, &make_image(), WrongBoxLength) == expected);
            assert_eq!(jphast::metadata(&changed).unwrap().xmp, b"<x:xmpmeta/>");
        }
    }
}

#[test]
fn reads_misplaced_repeated_and_invalid_boxes() {
    let codestream = make_codestream();
    let ihdr = make_ihdr(&codestream);
    let srgb = make_colr(16, &[]);
    let jp2c = make_box(b"jp2c", &codestream);
    let header = make_box(b"jp2h", &[&ihdr[..], &srgb].concat());
    let cdef = make_cdef(&[[0, 0, 1], [1, 0, 2], [2, 0, 3], [3, 1, 0]]);
    let cases = [
        (make_file(&[&jp2c, &header]), MisplacedBox),
        (make_file(&[&make_box(b"jp2h", &ihdr), &srgb, &jp2c]), MisplacedBox),
        (make_file(&[&header, &header, &jp2c]), RepeatedBox),
        (make_file(&[&jp2c]), WrongImageHeader),
        (make_file(&[&replace_byte(header.clone(), 19, 99), &jp2c]), WrongImageHeader),
        (make_file(&[&header, &[0; 3], &jp2c]), StrayBytes),
        (wrap_codestream(&codestream, &[]), WrongColourSpecification),
        (wrap_codestream(&codestream, &[&make_colr(0, &[])]), WrongColourSpecification),
        (wrap_codestream(&codestream, &[&make_colr(12, &[])]), WrongColourSpecification),
        (wrap_codestream(&codestream, &[&make_box(b"colr", &[1])]), WrongColourSpecification),
        (wrap_codestream(&codestream, &[&srgb, &cdef]), WrongChannelDefinition),
        (wrap_codestream(&codestream, &[&srgb, &make_palette(&[[0; 3]])[1]]), WrongComponentMapping),
    ];
    for (index, (data, irregularity)) in cases.into_iter().enumerate() {
        println!("case {index}");
        check_corrected(&data, &make_image(), irregularity);
    }

    let indices = encode_image(&generate_image(make_format(9, 9, 1, 1), Content::Noise, 1), &codestream_settings());
    let [pclr, cmap] = make_palette(&[[1, 2, 3], [4, 5, 6]]);
    let expected = decode_image(&wrap_codestream(&indices, &[&srgb, &pclr, &cmap]));
    let without_cmap = wrap_codestream(&indices, &[&srgb, &pclr]);
    check_corrected(&without_cmap, &expected, WrongComponentMapping);
    check_corrected(&[without_cmap, cmap].concat(), &expected, MisplacedBox);
}

#[test]
fn preserves_an_unknown_colour_space() {
    let bands = generate_image(Format { colour: Colour::Unknown, ..make_format(4, 4, 3, 8) }, Content::Noise, 1);
    let data = encode_image(&bands, &Settings::default());
    assert_eq!(jphast::info(jphast::transcode(&data).unwrap()).unwrap().format.colour, Colour::Unknown);
    let ycck = jphast::info(wrap_codestream(&make_codestream(), &[&make_colr(13, &[])])).unwrap();
    assert_eq!(ycck.format.colour, Colour::Unknown);
    assert_eq!(ycck.unsupported_colour_space, Some("YCCK"));
}

#[test]
fn rejects_a_second_codestream() {
    for codestream in [make_codestream(), make_open_ended()] {
        let boxed = wrap_codestream(&codestream, &[&make_colr(16, &[])]);
        check_rejected(&codestream.repeat(3), "several");
        check_rejected(&[&codestream[..], &[0xFF; 300], &codestream].concat(), "several");
        check_rejected(&boxed.repeat(2), "several");
        check_rejected(&[boxed, make_box(b"xml ", b"<a/>"), make_box(b"jp2c", &codestream)].concat(), "several");
    }
}

#[test]
fn transcoding_preserves_or_rejects_every_box() {
    let codestream = make_codestream();
    let plain = wrap_codestream(&codestream, &[&make_colr(16, &[])]);
    let transcode = |data: &[u8], container| Decoder::new().transcode(data, Some(container));
    // Each box, and whether transcoding to JPH and to a codestream supports it.
    let cases = [
        (make_box(b"xml ", b"<description/>"), [true, true]),
        (make_box(b"rreq", b"requirements"), [true, true]),
        (make_box(b"asoc", &make_box(b"lbl ", b"gml.data")), [true, false]),
        (make_box(b"uuid", &[7; 20]), [true, false]),
        (b"bytes that are no box".into(), [true, false]),
        (make_box(b"ftbl", &[7; 20]), [false, false]),
        (make_box(b"jplh", &make_box(b"opct", &[0])), [false, false]),
    ];
    for (extra, is_supported) in cases {
        println!("{}", extra.escape_ascii());
        let data = [&plain[..], &extra].concat();
        for (container, is_supported) in [Container::Jph, Container::Codestream].into_iter().zip(is_supported) {
            let result = transcode(&data, container);
            if !is_supported {
                assert_error!(result, jphast::Error::Decode(_));
            } else if container == Container::Jph {
                assert!(find_bytes(&result.unwrap(), &extra).is_some(), "the box was dropped");
            } else {
                assert!(decode_image(&result.unwrap()) == make_image());
            }
        }
    }
    for code in [14, 17, 18] {
        let data = wrap_codestream(&codestream, &[&make_colr(code, &[])]);
        assert_error_contains(transcode(&data, Container::Codestream), "colour space");
    }
    let jpm = replace_byte(plain, 22, b'm');
    assert_error_contains(jphast::transcode(&jpm), "JPM");
}

/// Lowering an exponent moves refinement passes below plane 0, or makes a block invalid.
#[test]
fn transcoding_a_changed_ht_file_gives_the_same_result_as_decoding() {
    let mut transcoded_count = 0;
    for vector in PART1_VECTORS.iter().filter(|vector| vector.bits_per_pixel.is_some()) {
        let data = jphast::transcode(&vector.read()).unwrap();
        let qcd = find_marker(&data, QCD);
        let exponents =
            (qcd + 5..qcd + read_segment_len(&data, qcd)).map(|offset| (offset, data[offset].wrapping_sub(8)));
        let corruptions = (find_marker(&data, SOT)..data.len()).step_by(37).map(|offset| (offset, !data[offset]));
        for (offset, value) in exponents.chain(corruptions) {
            let changed = replace_byte(data.clone(), offset, value);
            if let Ok(transcoded) = jphast::transcode(&changed) {
                let expected = decode_image(&changed);
                assert!(decode_image(&transcoded) == expected, "{vector:?}, byte {offset}");
                transcoded_count += 1;
            }
        }
    }
    assert!(transcoded_count > 0);
}
