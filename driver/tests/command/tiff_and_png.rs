//! TIFF and PNG files that other libraries cannot be made to write, and the reported and released files.
//! `driver/python/tests/test_differential.py` covers those that they do write.

use crate::harness::*;
use crate::images::*;
use crate::tiff_builder::*;

/// Returns the first SHORT of `tag` in a little-endian TIFF.
fn get_short(file: &[u8], tag: u16) -> Option<u16> {
    let read_short = |offset: usize| u16::from_le_bytes([file[offset], file[offset + 1]]);
    let directory = usize::from(read_short(4));
    let mut entries = (0..usize::from(read_short(directory))).map(|index| directory + 2 + 12 * index);
    entries.find(|&entry| read_short(entry) == tag).map(|entry| read_short(entry + 8))
}

/// Returns `png` with a chunk inserted `distance` bytes before its end.
fn insert_chunk(png: &[u8], distance: usize, chunk_type: &[u8; 4], data: &[u8]) -> Vec<u8> {
    let (head, tail) = png.split_at(png.len() - distance);
    let crc = crc32fast::hash(&[chunk_type, data].concat());
    [head, &(data.len() as u32).to_be_bytes(), chunk_type, data, &crc.to_be_bytes(), tail].concat()
}

fn make_grey_png() -> Vec<u8> {
    make_png(ColorType::Grayscale, BitDepth::Eight, b"abcdef", |_| ())
}

fn encode_and_decode(input: &[u8], extensions: &[&str]) -> TestDirectory {
    let directory = TestDirectory::with_file("in", input);
    directory.run("encode in x.jph --verify");
    for extension in extensions {
        directory.run(&format!("decode x.jph out.{extension}"));
    }
    directory
}

fn assert_encode_rejects(input: &[u8], cause: &str) {
    TestDirectory::with_file("in", input).assert_rejected("encode in x.jph --verify", 1, cause);
}

#[test]
fn reads_reported_files() {
    let cases = [
        ("rgb_with_infrared.tif", 0),
        ("group4_fill_order_2.tif", 0),
        ("packed_12_bits.tif", 0),
        ("cmyk_input.tif", 0),
        ("zstd.tif", 0),
        ("palette_input.tif", 0),
        ("jpeg_ycbcr_with_icc.tif", 3),
        ("zero_strip_byte_count.tif", 0),
        ("iptc_big_endian.tif", 0),
        ("icc_after_idat.png", 0),
        ("exif_with_prefix.png", 0),
    ];
    for (name, tolerance) in cases {
        let directory = encode_and_decode(&read_reported(name), &["raw", "tif"]);
        let actual = directory.read("out.raw");
        let expected = read_expected_samples(name);
        assert_eq!(actual.len(), expected.len(), "{name}");
        assert!(actual.iter().zip(expected).all(|(actual, expected)| actual.abs_diff(expected) <= tolerance), "{name}");
        let tiff = directory.read("out.tif");
        assert_eq!(contains_bytes(&tiff, b"acsp"), name.contains("icc"), "{name}");
        assert_eq!(contains_bytes(&tiff, b"\x1C\x02\x74\x00\x0BExample Org"), name.contains("iptc"), "{name}");
    }
}

#[test]
fn restores_photometric_interpretation_and_stored_samples() {
    for name in ["white_is_zero", "cmyk_input", "palette_input", "rgb_with_infrared", "packed_12_bits"] {
        let source = read_vector(&format!("reported-faults/{name}.tif"));
        let output = encode_and_decode(&source, &["tif"]).read("out.tif");
        for tag in [PHOTOMETRIC, SAMPLES_PER_PIXEL, EXTRA_SAMPLES] {
            assert_eq!(get_short(&output, tag), get_short(&source, tag), "{name}, tag {tag}");
        }
        assert!(output.ends_with(&source[usize::from(get_short(&source, STRIP_OFFSETS).unwrap())..]), "{name}");
    }
}

#[test]
fn inverts_white_is_zero() {
    let source = TiffBuilder::new(2, 1, &[0, 200]).with_field(PHOTOMETRIC, SHORT, &[0]).to_bytes();
    assert_eq!(encode_and_decode(&source, &["raw"]).read("out.raw"), [255, 55]);
    let signed = TiffBuilder::new(2, 1, &[0x80, 5])
        .with_field(PHOTOMETRIC, SHORT, &[0])
        .with_field(SAMPLE_FORMAT, SHORT, &[2])
        .to_bytes();
    assert_eq!(encode_and_decode(&signed, &["raw"]).read("out.raw"), [127, -6i8 as u8]);
    let float = TiffBuilder::new(1, 1, &2f32.to_le_bytes())
        .with_field(BITS_PER_SAMPLE, SHORT, &[32])
        .with_field(PHOTOMETRIC, SHORT, &[0])
        .with_field(SAMPLE_FORMAT, SHORT, &[3]);
    assert_eq!(encode_and_decode(&float.to_bytes(), &["raw"]).read("out.raw"), (-2f32).to_le_bytes());
}

#[test]
fn rejects_reported_files_by_name() {
    let cases = [
        ("predictor_uncompressed.tif", "Predictor 2 on uncompressed"),
        ("truncated_jpeg_strip.tif", "truncated JPEG"),
        ("palette_length_4.png", "PLTE has 4 bytes"),
    ];
    for (name, cause) in cases {
        assert_encode_rejects(&read_reported(name), cause);
    }
}

#[test]
fn rejects_jpeg_strip_truncated_at_any_length() {
    let source = read_reported("jpeg_ycbcr_with_icc.tif");
    let strip = &source[1168..];
    for (len, end_marker) in (700..strip.len() - 8).step_by(97).zip([&b""[..], b"\xFF\xD9"].iter().cycle()) {
        let tiff = TiffBuilder::new(48, 40, &[&strip[..len], end_marker].concat());
        assert_encode_rejects(
            &tiff
                .with_field(COMPRESSION, SHORT, &[7])
                .with_field(PHOTOMETRIC, SHORT, &[6])
                .with_field(SAMPLES_PER_PIXEL, SHORT, &[3])
                .to_bytes(),
            "JPEG",
        );
    }
}

#[test]
fn rejects_tiff_contents_that_would_be_lost() {
    let grey = TiffBuilder::new(2, 2, b"abcd");
    let with_hidden_data = TiffBuilder { data: [b'x'; 64].into(), ..TiffBuilder::new(4, 4, &[0; 16]) };
    let cases = [
        (with_hidden_data.clone().with_field(34412, LONG, &[24]), "private tag 34412 points to data at offset 24"),
        (
            with_hidden_data.with_field(STRIP_OFFSETS, LONG, &[8, 24]).with_field(STRIP_BYTE_COUNTS, LONG, &[16, 16]),
            "2 strips or tiles, expected 1",
        ),
        (grey.clone().with_field(40000, 99, &[1]), "tag 40000 has the unknown type 99"),
        (grey.clone().with_field(SUB_IFDS, LONG, &[9000]), "a further directory starts at offset 9000"),
        (grey.clone().with_field(IMAGE_LENGTH, LONG, &[3]), "truncated"),
        (grey.clone().with_field(COMPRESSION, SHORT, &[6]), "old-style JPEG"),
        (grey.clone().with_field(PHOTOMETRIC, SHORT, &[32803]), "colour filter array"),
        (grey.clone().with_field(PHOTOMETRIC, SHORT, &[3]), "ColorMap has 0 values, expected 768"),
        (
            grey.with_field(SAMPLES_PER_PIXEL, SHORT, &[3]).with_field(BITS_PER_SAMPLE, SHORT, &[5, 6, 5]),
            "BitsPerSample is [5, 6, 5]",
        ),
    ];
    for (tiff, cause) in cases {
        assert_encode_rejects(&tiff.to_bytes(), cause);
    }
}

#[test]
fn rejects_png_contents_that_would_be_lost() {
    let png = make_grey_png();
    let with_chunk = |chunk_type, data| insert_chunk(&png, 12, chunk_type, data);
    let mut with_wrong_crc = with_chunk(b"tEXt", b"a\0b");
    with_wrong_crc[png.len() - 4] ^= 1;
    let cases = [
        (with_chunk(b"CgBI", b""), "unknown critical chunk CgBI"),
        (with_chunk(b"tRNS", b"a"), "tRNS has 1 bytes, expected 2"),
        (with_chunk(b"cICP", &[1, 13, 0, 0]), "cICP"),
        (insert_chunk(&with_chunk(b"eXIf", b"a"), 12, b"eXIf", b"b"), "eXIf occurs twice"),
        (with_wrong_crc, "CRC of chunk tEXt"),
        (make_png(ColorType::Indexed, BitDepth::Eight, &[1; 6], |png| png.set_palette(vec![0; 3])), "index 1"),
    ];
    for (file, cause) in cases {
        assert_encode_rejects(&file, cause);
    }
}

#[test]
fn restores_trailing_bytes() {
    for (file, extension) in [(make_grey_png(), "png"), (TiffBuilder::new(2, 2, b"abcd").to_bytes(), "tif")] {
        let directory = encode_and_decode(&[&file[..], b"appended"].concat(), &[extension]);
        assert!(directory.read(&format!("out.{extension}")).ends_with(b"appended"));
        assert_contains(&directory.run("decode x.jph out.pgm").stderr, "8 trailing bytes");
        assert_encode_rejects(&[file, vec![1; 17 << 20]].concat(), "bytes lie outside the image");
    }
}

#[test]
fn preserves_bytes_between_tiff_structures() {
    let settings = b"frame rate = 30, zoom = 2.5 ";
    let tiff = TiffBuilder { data: [&b"abcd"[..], settings].concat(), ..TiffBuilder::new(2, 2, b"abcd") };
    assert!(encode_and_decode(&tiff.to_bytes(), &["tif"]).read("out.tif").ends_with(settings));
}

#[test]
fn verified_bare_codestream_rejects_a_profile() {
    let directory = TestDirectory::with_file("in", &read_reported("jpeg_ycbcr_with_icc.tif"));
    directory.assert_rejected("encode in out.j2c --verify", 1, "cannot store its ICC profile");
    directory.run("encode in out.j2c --verify --drop-metadata");
}

#[test]
fn rejects_rgb_output_of_a_palette_with_nodata() {
    let colour_map = [[0, 0, 257, 257].repeat(64), vec![0; 512]].concat();
    let tiff = TiffBuilder::new(2, 2, &[0, 1, 2, 3]).with_field(PHOTOMETRIC, SHORT, &[3]).with_field(
        COLOR_MAP,
        SHORT,
        &colour_map,
    );
    let mut file = tiff.with_field(GDAL_NODATA, LONG, &[b'1'.into()]).to_bytes();
    // The nodata value is text.
    let type_offset = file.len() - 14;
    file[type_offset..type_offset + 3].copy_from_slice(&[2, 0, 2]);
    encode_and_decode(&file, &["tif"]).assert_rejected("decode x.jph part.tif --region 0,0,2x1", 1, "palette index");
}

#[test]
fn applies_colour_key_that_follows_image_data() {
    let png = insert_chunk(&make_grey_png(), 12, b"tRNS", b"\xFFb");
    assert_eq!(encode_and_decode(&png, &["raw"]).read("out.raw"), b"a\xFFb\0c\xFFd\xFFe\xFFf\xFF");
}

#[test]
fn reads_png_with_invalid_profile_and_without_end_chunk() {
    let png = insert_chunk(&make_grey_png(), 12, b"iCCP", b"name\0\0invalid");
    let directory = encode_and_decode(&png[..png.len() - 12], &["png", "raw"]);
    assert!(contains_bytes(&directory.read("out.png"), b"iCCPname\0\0invalid"));
    assert_eq!(directory.read("out.raw"), b"abcdef");
}

#[test]
fn generates_profile_from_colour_chunks_and_restores_them() {
    let rgb_png = make_png(ColorType::Rgb, BitDepth::Eight, &[9; 18], |_| ());
    let cases: [(&[u8], _, &[u8], &[u8]); 3] = [
        (&make_grey_png(), b"gAMA", &100_000u32.to_be_bytes(), b"kTRC"),
        (&rgb_png, b"gAMA", &55_000u32.to_be_bytes(), b"rTRC"),
        (&rgb_png, b"cICP", &[9, 16, 0, 1], b"cicp\0\0\0\0\x09\x10\0\x01"),
    ];
    for (png, chunk_type, data, expected_in_profile) in cases {
        let name = chunk_type.escape_ascii();
        let directory = encode_and_decode(&insert_chunk(png, 12, chunk_type, data), &["png"]);
        let profile = jphast::metadata(directory.read("x.jph")).unwrap().icc_profile;
        assert!(contains_bytes(&profile, expected_in_profile), "{name}: {}", profile.escape_ascii());
        let output = directory.read("out.png");
        assert!(contains_bytes(&output, &[chunk_type, data].concat()), "{name} is not restored");
        assert!(!contains_bytes(&output, b"iCCP"), "{name}: the generated profile is written");
    }
}

#[test]
fn masks_colour_key_to_the_depth() {
    let png = make_png(ColorType::Grayscale, BitDepth::One, &[0x80, 0], |png| png.set_trns(vec![0, 255]));
    assert_eq!(encode_and_decode(&png, &["raw"]).read("out.raw")[..4], [255, 0, 0, 255]);
}

#[test]
fn restores_indices_of_equal_colours_and_falls_back_to_rgb() {
    let indices = [0, 1, 2, 2, 1, 0];
    let palette = vec![9, 9, 9, 200, 0, 0, 9, 9, 9];
    let png = make_png(ColorType::Indexed, BitDepth::Eight, &indices, |png| png.set_palette(palette));
    let directory = encode_and_decode(&png, &["png"]);
    assert_eq!(
        decode_png(&directory.read("out.png")),
        DecodedPng { colour_type: ColorType::Indexed, depth: BitDepth::Eight, data: indices.into() }
    );
    directory.run("decode x.jph part.png --region 1,0,2x1");
    assert_eq!(
        decode_png(&directory.read("part.png")),
        DecodedPng { colour_type: ColorType::Rgb, depth: BitDepth::Eight, data: vec![200, 0, 0, 9, 9, 9] }
    );
}

#[test]
fn repeats_subsampled_chroma() {
    let tiff = TiffBuilder::new(3, 2, b"abcdUVe.f.WX").with_field(PHOTOMETRIC, SHORT, &[6]).with_field(
        SAMPLES_PER_PIXEL,
        SHORT,
        &[3],
    );
    let output = encode_and_decode(&tiff.to_bytes(), &["tif"]).read("out.tif");
    assert!(output.ends_with(b"aUVbUVeWXcUVdUVfWX"), "{}", output.escape_ascii());
    assert_eq!(get_short(&output, PHOTOMETRIC), Some(6));
}

#[test]
fn rejects_outputs_that_cannot_store_essential_metadata() {
    let cases = [
        ("released/106ea75/geotiff_in_exif.tif", "encode in y.j2c", "cannot store its georeferencing"),
        ("released/106ea75/geotiff_in_exif.tif", "encode in y.jph --bpp 2", "nodata"),
        ("reported-faults/cmyk_input.tif", "encode in y.j2c", "CMYK"),
        ("reported-faults/cmyk_input.tif", "decode x.jph y.png", "colour space cmyk"),
        ("reported-faults/rgb_with_infrared.tif", "encode in y.j2c", "not alpha"),
        ("reported-faults/rgb_with_infrared.tif", "decode x.jph y.png", "alpha"),
    ];
    for (name, arguments, cause) in cases {
        let directory = encode_and_decode(&read_vector(name), &[]);
        directory.assert_rejected(arguments, 1, cause);
        if arguments.starts_with("encode") {
            directory.run(&format!("{arguments} --drop-metadata"));
        }
    }
}

#[test]
fn verification_detects_changed_metadata() {
    let geotiff = read_vector("released/106ea75/geotiff_in_exif.tif");
    let png = [insert_chunk(&make_grey_png(), 12, b"tEXt", b"key\0text"), b"appended".into()].concat();
    for (input, part) in [(&geotiff, &b"UTM zone"[..]), (&png, b"text"), (&png, b"appended")] {
        let directory = encode_and_decode(input, &[]);
        let mut file = directory.read("x.jph");
        let offset = find_bytes(&file, part).unwrap();
        file[offset] ^= 1;
        directory.write("x.jph", &file);
        directory.assert_rejected("encode in x.jph --verify --skip-existing", 1, "its metadata differs");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn rejects_huge_declared_size_within_memory_limit() {
    for (compression, sample_count) in [(1, 1), (1, 3), (5, 1), (8, 1), (7, 1), (32773, 1)] {
        let tiff = TiffBuilder::new(32768, 32768, &[1; 64]).with_field(COMPRESSION, SHORT, &[compression]).with_field(
            SAMPLES_PER_PIXEL,
            SHORT,
            &[sample_count],
        );
        let directory = TestDirectory::with_file("in", &tiff.to_bytes());
        let script = "ulimit -v 2097152; exec $JPHAST encode in x.jph --verify --threads 2";
        let lines = expect_failure(&mut directory.make_shell(script));
        assert_eq!(lines.len(), 1, "{lines:?}");
    }
}

#[test]
fn corrupted_files_fail_with_one_line_each() {
    let directory = TestDirectory::new();
    std::fs::create_dir(directory.path("in")).unwrap();
    for name in ["group4_fill_order_2.tif", "zstd.tif", "jpeg_ycbcr_with_icc.tif", "palette_input.tif"] {
        let source = read_reported(name);
        for offset in 0..source.len().min(200) {
            let mut file = source.clone();
            file[offset] ^= 1 << (offset % 7);
            directory.write(&format!("in/{offset}-{name}"), &file);
        }
    }
    let lines = directory.run_failing("encode in out/");
    assert_eq!(lines.iter().find(|line| line.contains("internal error")), None);
    let failure_count = lines.iter().filter(|line| line.starts_with("in/")).count();
    assert_contains(lines.last().unwrap(), &format!(" {failure_count} failed"));
}

/// Each released file must decode to a TIFF that has the samples and the metadata of the TIFF beside it.
#[test]
fn opens_released_files() {
    let names =
        "bayer.jph budget.j2c camera.j2c dicom.j2c float.jph geotiff_in_exif.jph iiif.jph lossless_icc.jph quality.jph";
    for name in names.split(' ') {
        let directory = TestDirectory::with_file("in", &read_vector(&format!("released/106ea75/{name}")));
        directory.write("expected.tif", &read_vector(&format!("released/106ea75/{}.tif", &name[..name.len() - 4])));
        directory.run("decode in actual.tif");
        directory.run("encode actual.tif actual.jph");
        directory.run("encode expected.tif expected.jph");
        assert!(directory.read("actual.jph") == directory.read("expected.jph"), "{name}");
    }
}

#[test]
fn reduces_nodata_image_by_nearest_neighbour() {
    const ASCII: u16 = 2;
    let width = 37;
    let height = 1301;
    let samples = make_pattern_samples(width, height);
    let mut file = TiffBuilder::new(width as u32, height as u32, &samples)
        .with_field(GDAL_NODATA, LONG, &[b'0'.into()])
        .to_bytes();
    // GDAL_NODATA is the last entry, and becomes the text "0".
    let type_offset = file.len() - 14;
    file[type_offset..][..3].copy_from_slice(&[ASCII as u8, 0, 2]);
    let directory = TestDirectory::with_file("in", &file);
    directory.run("encode in x.jph --tile 32x99");
    for (region, columns, rows) in [("", 0..10, 0..326), (" --region 3,70,7x200", 3..10, 70..270)] {
        let indices = rows.flat_map(|row| columns.clone().map(move |column| 4 * (row * width + column)));
        let expected: Vec<_> = indices.map(|index| samples[index]).collect();
        for name in ["x.tif", "x.raw"] {
            directory.run(&format!("decode x.jph {name} --force --reduce 2{region}"));
            assert!(directory.read(name).ends_with(&expected), "{name}{region}");
        }
    }
}

#[test]
fn opaque_alpha_stays_opaque_at_any_depth() {
    let pam = b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 4095\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n\x01\x23\x0F\xFF";
    let tiff = round_trip(pam, "tif");
    assert_eq!(get_short(&tiff, BITS_PER_SAMPLE), Some(12));
    assert!(tiff.ends_with(&[0x12, 0x3F, 0xFF]));
    let directory = TestDirectory::with_file("in", &tiff);
    directory.run("encode in x.jph --verify");
    directory.assert_rejected("decode x.jph x.png", 1, "alpha of 12 bits");
}

#[test]
fn extra_bands_are_not_relabelled() {
    let make_tiff = |extra_samples: &[u32]| {
        let count = extra_samples.len() + 1;
        let tiff = TiffBuilder::new(1, 1, &vec![9; count]).with_field(SAMPLES_PER_PIXEL, SHORT, &[count as u32]);
        TestDirectory::with_file("in", &tiff.with_field(EXTRA_SAMPLES, SHORT, extra_samples).to_bytes())
    };
    for extra_samples in [&[0][..], &[0, 0, 0]] {
        make_tiff(extra_samples).assert_rejected("encode in x.j2c", 1, "not alpha");
    }
    make_tiff(&[2, 2]).assert_rejected("encode in x.jph --quality 90", 1, "one of its alpha channels");
    let directory = make_tiff(&[0]);
    directory.run("encode in x.jph");
    directory.assert_rejected("decode x.jph x.png", 1, "not alpha");
}
