//! Reading and writing each image file format.

use crate::harness::*;
use crate::images::*;
use std::path::Path;

#[test]
fn round_trips_every_png_colour_type_and_depth() {
    for colour in [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba] {
        for (depth, bytes) in [(BitDepth::Eight, 6), (BitDepth::Sixteen, 12)] {
            let data: Vec<_> = (0..bytes * colour.samples()).map(|index| (index * 83 + 7) as u8).collect();
            assert_eq!(
                decode_png(&round_trip(&make_png(colour, depth, &data, |_| ()), "png")),
                DecodedPng { colour_type: colour, depth, data }
            );
        }
    }
    for (depth, data) in [
        (BitDepth::One, &[0xA0, 0x60][..]),
        (BitDepth::Two, &[0xE4, 0x1C]),
        (BitDepth::Four, &[0xF1, 0x80, 0x07, 0xC0]),
    ] {
        let output = round_trip(&make_png(ColorType::Grayscale, depth, data, |_| ()), "png");
        assert_eq!(decode_png(&output), DecodedPng { colour_type: ColorType::Grayscale, depth, data: data.into() });
    }
}

#[test]
fn codes_palette_as_colours_and_restores_indices() {
    let file = make_png(ColorType::Indexed, BitDepth::One, &[0x80, 0x40], |encoder| {
        encoder.set_palette(vec![1, 2, 3, 4, 5, 6]);
        encoder.set_trns(vec![9]);
    });
    let zero = [1, 2, 3, 9];
    let one = [4, 5, 6, 255];
    assert_eq!(
        decode_png(&round_trip(&file, "png")),
        DecodedPng { colour_type: ColorType::Indexed, depth: BitDepth::One, data: vec![0x80, 0x40] }
    );
    let directory = TestDirectory::with_file("in", &file);
    directory.run("encode in x.jph");
    assert_contains(&directory.run("decode x.jph x.raw").stderr, "palette indices");
    assert_eq!(directory.read("x.raw"), [one, zero, zero, zero, one, zero].concat());
}

#[test]
fn pnm_samples_are_read_as_stored() {
    for input in [GREY_PGM, b"P2\r\n2 2\r\n255\r\n10 32\r\n0 255\r\n", b"P5\n2 2\n255\n\x0A\x20\x00\xFF\n"] {
        assert_eq!(round_trip(input, "pgm"), GREY_PGM);
    }
    let pam = b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 4\nMAXVAL 15\nTUPLTYPE RGB_ALPHA\nENDHDR\n\x0A\x01\x02\x0F";
    for (input, extension) in
        [(&b"P6\n1 1\n4095\n\x0F\xFF\x00\x0A\x08\x00"[..], "ppm"), (b"P5\n2 1\n1\n\x01\x00", "PNM"), (pam, "pam")]
    {
        assert_eq!(round_trip(input, extension), input);
    }
    for bitmap in [&b"P4\n3 1\n\xA0"[..], b"P1 3 1 101", b"P1\n3 1\n1 0\n1\n"] {
        assert_eq!(round_trip(bitmap, "pgm"), b"P5\n3 1\n1\n\x00\x01\x00");
    }
    assert_eq!(round_trip(b"P3 1 1 255 97 98 99", "ppm"), b"P6\n1 1\n255\nabc");
    for tuple_type in ["", "TUPLTYPE BLACKANDWHITE\n"] {
        let pam = format!("P7\nHEIGHT 1\nWIDTH 2\nDEPTH 1\nMAXVAL 1\n{tuple_type}ENDHDR\n\x01\0");
        assert_eq!(round_trip(pam.as_bytes(), "pgm"), b"P5\n2 1\n1\n\x01\0");
    }
}

#[test]
fn pgx_preserves_depth_and_sign() {
    for input in
        [&b"PG ML -16 2 1\n\x80\x00\x7F\xFF"[..], b"PG ML -4 2 1\n\xF8\x07", b"PG ML +24 1 1\n\x00\xFF\xFF\xFF"]
    {
        assert_eq!(round_trip(input, "pgx"), input);
    }
    assert_eq!(round_trip(b"PG LM 16 1 1\r\n\x40\x9C", "pgx"), b"PG ML +16 1 1\n\x9C\x40");
    let directory = TestDirectory::with_file("in", b"P6 1 1 255 abc");
    directory.run("encode in x.j2c");
    directory.run("decode x.j2c x.pgx");
    assert_eq!(directory.read("x_2.pgx"), b"PG ML +8 1 1\nc");
}

#[test]
fn lossy_samples_saturate_in_every_format() {
    let samples: Vec<u8> =
        (0..1024).map(|index| if index % 32 < 16 { 0 } else { 245 + (index * index / 7 % 11) as u8 }).collect();
    let directory = TestDirectory::with_file("in", &[b"P5 32 32 255 ", &samples[..]].concat());
    directory.run("encode in x.jph --step 0.1");
    ["png", "pgm", "pgx"].iter().for_each(|extension| drop(directory.run(&format!("decode x.jph x.{extension}"))));
    for file in [decode_png(&directory.read("x.png")).data, directory.read("x.pgm"), directory.read("x_0.pgx")] {
        assert!(file.iter().rev().zip(samples.iter().rev()).all(|(a, b)| a.abs_diff(*b) < 64));
    }
}

#[test]
fn restores_pnm_comments_and_max_value_and_pfm_scale() {
    let cases: [(&[u8], &[u8]); 4] = [
        (b"P5 # a\n#b\n2\t1 # c\n100\n#\x64", b"P5\n# a\n#b\n# c\n2 1\n100\n#\x64"),
        (b"P2\r\n2 1\r\n1000\r\n1000 # row\r\n0\r\n", b"P5\n# row\n2 1\n1000\n\x03\xE8\0\0"),
        (b"P4\n#a\n3 1\n#", b"P5\n#a\n3 1\n1\n\x01\x01\0"),
        (b"P6 1 1 200 abc", b"P6\n1 1\n200\nabc"),
    ];
    for (input, expected) in cases {
        assert_eq!(round_trip(input, "pnm"), expected);
        let directory = TestDirectory::with_file("a.pnm", input);
        directory.write("b.pnm", input);
        directory.run("encode a.pnm b.pnm out/ --verify");
        directory.run("encode a.pnm out/a.jph --verify --skip-existing");
        directory.run("decode out back/ --extension pnm");
        assert_contains(&directory.run("decode out back/ --extension pnm --skip-existing").stderr, "2 skipped");
        assert_eq!(directory.read("back/b.pnm"), expected);
    }
    let pam = b"P7\n# a\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 99\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\nac";
    assert_eq!(round_trip(pam, "pam"), pam);
    let pfm = b"Pf\n1 1\n-2.5\nabcd";
    assert_eq!(round_trip(pfm, "pfm"), pfm);
}

#[test]
fn pnm_samples_never_exceed_max_value() {
    TestDirectory::with_file("in", b"P5 1 1 100 e").assert_rejected("encode in x.jph", 1, "a sample is 101");
    let samples: Vec<u8> = (0..1024).map(|index| if index % 32 < 15 { 0 } else { 100 }).collect();
    let directory = TestDirectory::with_file("in", &[b"P5 32 32 100 ", &samples[..]].concat());
    directory.run("encode in x.jph --step 0.1");
    directory.run("decode x.jph x.raw");
    directory.run("decode x.jph x.pgm");
    assert!(directory.read("x.raw").iter().any(|&sample| sample > 100));
    assert_eq!(directory.read("x.pgm").iter().max(), Some(&100));
}

#[test]
fn reduces_bilevel_image_to_grey_without_note() {
    let directory = TestDirectory::with_file("in", b"P4\n2 2\n\x80\xC0");
    directory.run("encode in x.jph");
    directory.run_silently("decode x.jph x.pgm --reduce 1");
    assert_eq!(directory.read("x.pgm"), b"P5\n1 1\n255\n\x40");
}

#[test]
fn names_sidecar_files() {
    let directory =
        TestDirectory::with_file("a.png", &make_png(ColorType::Grayscale, BitDepth::Eight, &[0; 6], |_| ()));
    for name in ["a.PGW", "a.png.aux.xml", "b.pgw"] {
        directory.write(name, b"");
    }
    let notes = &directory.run("encode a.png x.jph").stderr;
    assert_eq!(notes.lines().count(), 2, "{notes}");
    assert_contains(&notes.to_lowercase(), "a.pgw");
    assert_contains(notes, "a.png.aux.xml");
}

#[test]
fn notes_dropped_metadata_and_widened_samples() {
    let directory = TestDirectory::with_file("in", b"P5 1 1 1000 \x03\xE8");
    assert_contains(&directory.run("encode in x.j2c").stderr, "PNM maximum value");
    directory.run("encode in x.jph");
    assert_contains(&directory.run("decode x.jph x.png").stderr, "10-bit samples are stored unscaled");
    assert_eq!(decode_png(&directory.read("x.png")).data, [0x03, 0xE8]);
}

#[test]
fn a_colour_space_is_never_changed_silently() {
    let directory = TestDirectory::with_file("rgb", b"P6 1 1 255 abc");
    directory.write("rgba", b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\nabcd");
    let relabel = |input: &str, from: &[u8], to: &[u8]| {
        directory.run(&format!("encode {input} x.jph --force"));
        let mut file = directory.read("x.jph");
        let offset = find_bytes(&file, from).unwrap();
        file[offset..][..to.len()].copy_from_slice(to);
        directory.write("x.jph", &file);
    };
    relabel("rgb", b"colr\x01", b"colr\x02");
    assert_contains(&directory.run("decode x.jph icc.pgx").stderr, "ICC profile");
    relabel("rgb", b"colr", b"colr\x01\0\0\0\0\0\x15");
    directory.assert_rejected("decode x.jph other.png", 1, "ROMM-RGB");
    relabel("rgb", b"colr", b"colr\x01\0\0\0\0\0\x12");
    assert_contains(&directory.run("decode x.jph ycc.png").stderr, "sYCC is converted to RGB");
    relabel("rgba", b"cdef", b"free");
    directory.run("decode x.jph x.png");
    assert_eq!(
        decode_png(&directory.read("x.png")),
        DecodedPng { colour_type: ColorType::Rgba, depth: BitDepth::Eight, data: b"abcd".into() }
    );
}

#[test]
fn rejects_invalid_inputs_with_cause() {
    let png = make_png(ColorType::Grayscale, BitDepth::Eight, &[0; 6], |_| ());
    let cases: [(&[u8], _); 17] = [
        (b"P5 2 x", "the height contains 'x', expected a digit"),
        (b"P5 4294967296 1 255 ", "the width exceeds 4294967295"),
        (b"P5 1 1 65536 ab", "the maximum value is 65536, expected 1 to 65535"),
        (b"P7\nWIDTH 1\nWIDTH 1\n", "WIDTH occurs twice"),
        (b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 4\nMAXVAL 255\nTUPLTYPE CMYK\nENDHDR\nabcd", "TUPLTYPE CMYK"),
        (b"P4 9 2 abc", "truncated"),
        (b"x", "not a PNG, TIFF, JPEG, DPX, Y4M, PNM, PFM or PGX file"),
        (&png[..png.len() - 20], "invalid PNG"),
        (&GREY_PGM[..13], "truncated"),
        (b"P5 60000 60000 65535 ", "truncated"),
        (&[GREY_PGM, GREY_PGM].concat(), "15 bytes follow the samples"),
        (b"P5\r\n2 1\r\n255\r\n\x01\x0A", "CR LF"),
        (b"P5 2 1 15 \x0F\x10", "sample 16 at (1, 0) of component 0 is outside 0 to 15"),
        (b"P2 2 1 255 1", "1 samples, expected 2"),
        (b"P5 0 0 255 ", "at least 1x1"),
        (b"PG ML +33 1 1\n\0\0\0\0", "invalid PGX header"),
        (b"PG ML +8 2 2\n\0", "1 bytes of samples, expected 4"),
    ];
    for (input, cause) in cases {
        TestDirectory::with_file("in", input).assert_rejected("encode in x.jph", 1, cause);
    }
    let directory = TestDirectory::with_file("in", GREY_PGM);
    directory.assert_rejected("encode in x.jph --depth 9", 1, "more than the 8 bits");
    directory.assert_rejected("encode in x.jph --depth 7", 1, "sample 255 at (1, 1)");
    directory.assert_rejected("encode missing\x1b[2J x.jph", 1, "missing\\u{1b}[2J: No such file");
    directory.assert_rejected("decode in x.png", 1, "in: not a JPEG 2000");
}

#[test]
fn rejects_output_format_that_cannot_store_image() {
    let directory = TestDirectory::with_file("signed", b"PG ML -8 1 1\n\xFF");
    directory.write("rgb", b"P6 1 1 255 abc");
    directory.run("encode signed signed.jph");
    directory.run("encode rgb rgb.jph");
    directory.assert_rejected("decode signed.jph x.png", 1, "cannot store signed samples; use .tif");
    directory.assert_rejected("decode rgb.jph x.pgm", 1, "cannot store 3 components");
    directory.assert_rejected("decode rgb.jph x.ppm --max-memory 0", 1, "raise it with --max-memory");
}

#[test]
fn round_trips_sample_image() {
    let sample = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/sample.png")).unwrap();
    assert!(decode_png(&round_trip(&sample, "png")) == decode_png(&sample));
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn round_trips_real_images() {
    let data =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(std::env::var_os("JPHAST_DATA").expect("JPHAST_DATA"));
    let paths = std::fs::read_dir(data.join("images")).unwrap().map(|entry| entry.unwrap().path());
    let images: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension != "md")).collect();
    assert!(!images.is_empty());
    for path in images {
        let directory = TestDirectory::with_file("in", &std::fs::read(&path).unwrap());
        let extension = path.extension().unwrap().display();
        directory.run("encode in x.jph");
        directory.run(&format!("decode x.jph out.{extension}"));
        let [before, after] = [directory.read("in"), directory.read(&format!("out.{extension}"))];
        assert!(before == after || decode_png(&before) == decode_png(&after), "{}", path.display());
    }
}

#[test]
fn converts_subsampled_and_sycc_images_for_display() {
    use jphast::{Colour, Component, Container, Format, Image, Settings};
    let chroma = Component { subsampling: [2, 2], ..Component::unsigned(8) };
    let format = Format { colour: Colour::Sycc, ..Format::new(4, 2, vec![Component::unsigned(8), chroma, chroma]) };
    // Red beside a dark and a light grey.
    let image = Image::planar(format, vec![76u8, 76, 10, 200, 76, 76, 10, 200, 85, 128, 255, 128]).unwrap();
    let row = [254, 0, 0, 254, 0, 0, 10, 10, 10, 200, 200, 200];
    for container in [Container::Jph, Container::Codestream] {
        let directory = TestDirectory::with_file(
            "in",
            &jphast::encode(&image, &Settings { container, ..Settings::default() }).unwrap(),
        );
        assert_contains(&directory.run("decode in x.png").stderr, "converted to RGB");
        assert_eq!(decode_png(&directory.read("x.png")).data, row.repeat(2));
        directory.run("decode in x.ppm --region 1,1,2x1");
        assert_eq!(directory.read("x.ppm"), [b"P6\n2 1\n255\n", &row[3..9]].concat());
    }

    let sparse = |width| Format::new(width, 1, vec![Component { subsampling: [255, 1], ..chroma }]);
    let file = |width: u32| {
        jphast::encode(
            &Image::planar(sparse(width), vec![7u8; width.div_ceil(255) as usize]).unwrap(),
            &Settings::default(),
        )
    };
    let directory = TestDirectory::with_file("in", &file(300).unwrap());
    directory.run("decode in x.pgm --region 254,0,3x1");
    assert_eq!(directory.read("x.pgm"), b"P5\n3 1\n255\n\x07\x07\x07");
    directory.assert_rejected("decode in y.pgm --max-samples 299", 1, "--max-samples");
    directory.write("in", &file(1 << 25).unwrap());
    directory.assert_rejected("decode in y.pgm", 1, "at most 16777216 wide");

    let mixed =
        Image::planar(Format::new(2, 1, vec![Component::unsigned(8), Component::unsigned(2)]), vec![9u8, 50, 3, 1]);
    let mut file = jphast::encode(&mixed.unwrap(), &Settings::default()).unwrap();
    // The second channel's type is 1 for straight alpha, and 2 for premultiplied alpha.
    let channel_type_offset = find_bytes(&file, b"cdef").unwrap() + 15;
    for (channel_type, expected) in [(1, [9, 255, 50, 85]), (2, [9, 255, 150, 85])] {
        file[channel_type_offset] = channel_type;
        let directory = TestDirectory::with_file("in", &file);
        directory.run("decode in x.png");
        assert_eq!(decode_png(&directory.read("x.png")).data, expected);
    }
}

#[test]
fn samples_of_32_bits_are_exact() {
    for sign in ['+', '-'] {
        let file = [format!("PG ML {sign}32 2 1\n").as_bytes(), b"\xFF\xFF\xFF\xFE\x80\0\0\0"].concat();
        assert_eq!(round_trip(&file, "pgx"), file);
    }
}

#[test]
fn round_trips_raw_yuv_and_pfm() {
    let bytes: Vec<_> = (0..96u8).map(|index| if index % 2 == 0 { index } else { index % 4 }).collect();
    let directory = TestDirectory::with_file("in.yuv", &bytes);
    let layouts = [
        ("8x4 --layout yuv420 --sample u16 --depth 10", "yuv"),
        ("8x6 --layout yuv422", "yuv"),
        ("8x4 --layout yuv444", "yuv"),
        ("4x2 --layout rgb --sample f32", "raw"),
        ("8x6 --sample i16", "raw"),
    ];
    for (layout, extension) in layouts {
        directory.run(&format!("encode in.yuv x.jph --force --verify --raw {layout}"));
        directory.run(&format!("decode x.jph out.{extension} --force"));
        assert_eq!(directory.read(&format!("out.{extension}")), bytes, "{layout}");
    }
    directory.run("encode in.yuv x.jph --force --raw 8x6 --sample u16 --big-endian");
    directory.run("decode x.jph out.pgm");
    assert!(directory.read("out.pgm").ends_with(&bytes));
    directory.assert_rejected("encode in.yuv y.jph --raw 8x4", 1, "96 bytes of samples, expected 32");

    let pfm = [&b"Pf\n4 6\n-1.0\n"[..], &bytes].concat();
    assert_eq!(round_trip(&pfm, "pfm"), pfm);
    // The bottom row comes first, and a positive scale means big-endian.
    assert_eq!(
        round_trip(b"Pf\n1 2\n1\n\x3F\x80\0\0\x40\0\0\0", "raw"),
        [2f32, 1.0].map(f32::to_le_bytes).as_flattened()
    );
}

#[test]
fn corrupted_tiff_is_rejected_or_read() {
    let directory = TestDirectory::with_file("in.ppm", &make_textured_ppm(5, 4));
    directory.run("encode in.ppm x.jph");
    directory.run("decode x.jph x.tif");
    let complete = directory.read("x.tif");
    std::fs::create_dir(directory.path("in")).unwrap();
    for (offset, change) in (0..complete.len()).flat_map(|offset| [(offset, 1), (offset, 0x82)]) {
        let mut file = complete.clone();
        file[offset] ^= change;
        directory.write(&format!("in/{offset}-{change}.tif"), &file);
    }
    let lines = directory.run_failing("encode in out/");
    assert_eq!(lines.iter().find(|line| line.contains("internal error")), None);
    assert_contains(lines.last().unwrap(), "bytes after");
}

#[test]
fn decodes_image_without_samples_to_empty_raw_file() {
    let component = jphast::Component { subsampling: [2, 1], ..jphast::Component::unsigned(8) };
    let format = jphast::Format { origin: [1, 0], ..jphast::Format::new(1, 8, vec![component]) };
    let file = jphast::encode(&jphast::Image::planar(format, vec![0u8; 0]).unwrap(), &Default::default());
    let directory = TestDirectory::with_file("in.jph", &file.unwrap());
    directory.run("decode in.jph out.raw");
    assert_eq!(directory.read("out.raw"), b"");
}
