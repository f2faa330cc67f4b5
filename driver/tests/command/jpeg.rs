//! JPEG in both directions. `driver/python/tests/test_command_formats.py` compares it with libjpeg.

use crate::harness::*;
use crate::images::*;
use jpeg_encoder::{ColorType as JpegColour, Encoder};

/// EXIF with only the orientation 6.
const EXIF: &[u8] = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";

/// Returns an 8x8 JPEG in which each pixel is `pixel`.
fn make_jpeg(colour: JpegColour, pixel: &[u8], configure: impl FnOnce(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 100);
    configure(&mut encoder);
    encoder.encode(&pixel.repeat(64), 8, 8, colour).unwrap();
    file
}

/// Returns the samples of a JPEG `file`, as grey, RGB or CMYK in which 255 is no ink.
fn decode_jpeg(file: &[u8]) -> Vec<u8> {
    use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace};
    let mut decoder = zune_jpeg::JpegDecoder::new(ZCursor::new(file));
    decoder.decode_headers().unwrap();
    let colour_space = decoder.input_colorspace().filter(|&space| space != ColorSpace::YCbCr);
    decoder.set_options(decoder.options().jpeg_set_out_colorspace(colour_space.unwrap_or(ColorSpace::RGB)));
    decoder.decode().unwrap()
}

#[track_caller]
fn assert_close(actual: &[u8], expected: &[u8]) {
    let is_close = actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| a.abs_diff(*b) <= 2);
    assert!(is_close, "got {actual:?}, expected {expected:?}");
}

#[test]
fn round_trips_grey_rgb_and_cmyk() {
    let cases: [(_, &[u8], _); _] = [
        (JpegColour::Luma, &[70], "grey"),
        (JpegColour::Rgb, &[200, 30, 90], "srgb"),
        (JpegColour::Cmyk, &[10, 60, 120, 240], "cmyk"),
        (JpegColour::CmykAsYcck, &[10, 60, 120, 240], "cmyk"),
    ];
    for (colour, pixel, name) in cases {
        let directory = TestDirectory::with_file("in", &make_jpeg(colour, pixel, |_| ()));
        directory.run_silently("encode in x.jph --verify");
        assert_eq!(directory.run_json("info x.jph --json")["colour"], name);
        assert_close(jphast::decode::<u8>(&directory.read("x.jph")).unwrap().samples(), &pixel.repeat(64));
        directory.run_silently("decode x.jph out.jpg");
        let stored: Vec<_> = pixel.iter().map(|&sample| if name == "cmyk" { !sample } else { sample }).collect();
        assert_close(&decode_jpeg(&directory.read("out.jpg")), &stored.repeat(64));
    }
}

#[test]
fn preserves_metadata_and_unknown_segments() {
    let mut profile = jphast::metadata(&{
        let directory = TestDirectory::with_file("in", &read_reported("icc_after_idat.png"));
        directory.run("encode in x.jph");
        directory.read("x.jph")
    })
    .unwrap()
    .icc_profile;
    // It then needs two segments.
    profile.resize(70_000, 7);
    profile[..4].copy_from_slice(&70_000u32.to_be_bytes());
    let jpeg = make_jpeg(JpegColour::Rgb, &[1, 2, 3], |encoder| {
        encoder.set_density(jpeg_encoder::PixelDensity::dpi(254));
        encoder.add_exif_metadata(EXIF).unwrap();
        encoder.add_icc_profile(&profile).unwrap();
        encoder.add_app_segment(1, b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta/>".into()).unwrap();
        encoder.add_app_segment(13, b"Photoshop 3.0\0copyright".into()).unwrap();
    });
    let directory = TestDirectory::with_file("in", &jpeg);
    directory.run_silently("encode in x.jph --verify");
    let metadata = jphast::metadata(directory.read("x.jph")).unwrap();
    assert!(metadata.icc_profile == profile && metadata.exif.starts_with(EXIF));
    assert_eq!(metadata.xmp, b"<x:xmpmeta/>");
    assert_eq!(metadata.resolution, Some([10_000.0; 2]));
    directory.run_silently("decode x.jph out.jpg");
    directory.run_silently("encode out.jpg y.jph");
    assert!(jphast::metadata(directory.read("y.jph")).unwrap() == metadata);
    assert_contains(&directory.run("decode x.jph out.png").stderr, "cannot store it: JPEG segments");

    directory.write("in", &[&jpeg, &b"motion photo"[..]].concat());
    assert_contains(&directory.run("encode in x.jph --force").stderr, "the 12 bytes after its first image");
    assert!(contains_bytes(&directory.read("x.jph"), b"motion photo"));
}

#[test]
fn rejects_truncated_and_unsupported_files() {
    let jpeg = make_jpeg(JpegColour::Luma, &[70], |_| ());
    let replace_byte = |offset: usize, byte| [&jpeg[..offset], &[byte], &jpeg[offset + 1..]].concat();
    let frame_offset = find_bytes(&jpeg, b"\xFF\xC0").unwrap();
    let progressive = make_jpeg(JpegColour::Luma, &[70], |encoder| encoder.set_progressive(true));
    let last_scan_offset = progressive.windows(2).rposition(|bytes| bytes == b"\xFF\xDA").unwrap();
    let mut unmarked_cmyk = make_jpeg(JpegColour::Cmyk, &[0; 4], |_| ());
    let adobe_offset = find_bytes(&unmarked_cmyk, b"Adobe").unwrap();
    unmarked_cmyk[adobe_offset - 3] = 0xFE;
    let cases = [
        (jpeg[..jpeg.len() - 1].to_vec(), "no EOI marker"),
        (jpeg[..30].to_vec(), "no EOI marker"),
        ([&progressive[..last_scan_offset], b"\xFF\xD9"].concat(), "it is truncated: its scans complete"),
        (replace_byte(frame_offset + 1, 0xC3), "lossless JPEG is not supported"),
        (replace_byte(frame_offset + 1, 0xC9), "arithmetic coding is not supported"),
        (replace_byte(frame_offset + 4, 12), "12-bit JPEG is not supported"),
        (unmarked_cmyk, "CMYK without an Adobe segment"),
    ];
    for (input, cause) in cases {
        TestDirectory::with_file("in", &input).assert_rejected("encode in x.jph", 1, cause);
    }
}

#[test]
fn rejects_progressive_scans_that_end_early() {
    let pixels: Vec<_> = (0..32 * 16u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    for restart_interval in [0, 2] {
        let mut jpeg = Vec::new();
        let mut encoder = Encoder::new(&mut jpeg, 90);
        encoder.set_progressive(true);
        encoder.set_restart_interval(restart_interval);
        encoder.encode(&pixels, 32, 16, JpegColour::Luma).unwrap();
        TestDirectory::with_file("in", &jpeg).run_silently("encode in x.jph");

        let find_last = |is_marker: fn(&[u8]) -> bool| jpeg.windows(2).rposition(is_marker);
        let eoi_offset = jpeg.len() - 2;
        let last_scan_offset = find_last(|bytes| bytes == b"\xFF\xDA").unwrap();
        let last_interval = find_last(|bytes| matches!(bytes, [0xFF, 0xD0..=0xD7])).map(|offset| offset..eoi_offset);
        let removed_ranges = [eoi_offset - 8..eoi_offset, last_scan_offset - 8..last_scan_offset];
        for range in removed_ranges.into_iter().chain(last_interval) {
            let input = [&jpeg[..range.start], &jpeg[range.end..]].concat();
            TestDirectory::with_file("in", &input).assert_rejected("encode in x.jph", 1, "truncated");
        }
    }
}

/// Returns the levels that a JPEG output gives to the raw grey `samples`, and the note. Each is a block of 8x8 pixels.
fn render_samples<T: bytemuck::Pod>(samples: &[T], options: &str) -> (Vec<u8>, String) {
    let pixels: Vec<_> = samples.iter().flat_map(|&sample| [sample; 64]).collect();
    let directory = TestDirectory::with_file("in", bytemuck::cast_slice(&pixels));
    let byte_order = if cfg!(target_endian = "big") { " --big-endian" } else { "" };
    directory.run(&format!("encode in x.jph --raw 8x{} {options}{byte_order}", 8 * samples.len()));
    let note = directory.run("decode x.jph out.jpg").stderr;
    (decode_jpeg(&directory.read("out.jpg")).into_iter().step_by(64).collect(), note)
}

#[test]
fn scales_deep_samples_for_display() {
    let cases = [
        (render_samples(&[0u16, 16448, 40000], "--sample u16"), [0, 64, 156], "0 to 65535"),
        (render_samples(&[0u16, 1028, 2000], "--sample u16 --depth 12"), [0, 64, 125], "0 to 4095"),
        (render_samples(&[100u16, 1000, 4000], "--sample u16"), [6, 64, 255], "0 to 4000"),
        (render_samples(&[-1000i16, 0, 3000], "--sample i16"), [0, 64, 255], "-1000 to 3000"),
        (render_samples(&[0.25f32, 0.5, f32::NAN], "--sample f32"), [64, 128, 0], "0 to 1"),
        (render_samples(&[-2f32, 6.0, f32::INFINITY], "--sample f32"), [0, 255, 255], "-2 to 6"),
        (render_samples(&[0xC000u16, 0, 0x4600], "--sample f16"), [0, 64, 255], "-2 to 6"),
        (render_samples(&[0u8, 1, 3], "--depth 2"), [0, 85, 255], "0 to 3"),
    ];
    for ((levels, note), expected, range) in cases {
        assert_close(&levels, &expected);
        assert_contains(&note, &format!("samples from {range} are scaled to 8 bits"));
    }
}

#[test]
fn composites_alpha_and_expands_narrow_range() {
    let translucent = make_png(ColorType::Rgba, BitDepth::Eight, &[200, 0, 100, 128].repeat(6), |_| ());
    let video = b"YUV4MPEG2 W2 H2 F25:1 C420jpeg\nFRAME\n\xEB\xEB\xEB\xEB\x80\x80";
    for (input, expected, note) in [(&translucent[..], [227, 127, 177], "over white"), (video, [255; 3], "16 to 235")] {
        let directory = TestDirectory::with_file("in", input);
        directory.run("encode in x.jph");
        assert_contains(&directory.run("decode x.jph out.jpg").stderr, note);
        assert_close(&decode_jpeg(&directory.read("out.jpg"))[..3], &expected);
    }
}

#[test]
fn quality_applies_only_to_jpeg_and_resuming_replaces_a_prefix() {
    let directory = TestDirectory::with_file("in", &make_textured_ppm(32, 32));
    directory.run("encode in x.jph");
    directory.run_silently("decode x.jph low.jpg --quality 20");
    directory.run_silently("decode x.jph high.jpg");
    let complete = directory.read("high.jpg");
    assert!(directory.read("low.jpg").len() < complete.len());
    directory.assert_rejected("decode x.jph x.png --quality 20", 2, "only to a JPEG output");

    directory.write("high.jpg", &complete[..complete.len() - 9]);
    directory.run("decode x.jph high.jpg --skip-existing");
    assert_eq!(directory.read("high.jpg"), complete);
    directory.run("decode x.jph low.jpg --skip-existing");
    assert_ne!(directory.read("low.jpg"), complete);
}
