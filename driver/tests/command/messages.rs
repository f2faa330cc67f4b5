//! Error messages and help texts: they give the actual and the expected value, and advice that applies.

use crate::harness::*;
use crate::images::*;

/// Returns the only line that the failing command `line` prints for a file `in` with `contents`.
fn get_message(contents: &[u8], line: &str) -> String {
    let [message] = TestDirectory::with_file("in", contents).run_failing(line).try_into().unwrap();
    message
}

fn encode_pattern(output: &str) -> Vec<u8> {
    let directory = TestDirectory::with_file("in", &make_pattern_pgm(64, 64));
    directory.run(&format!("encode in {output}"));
    directory.read(output)
}

#[test]
fn advice_matches_the_kind_of_unreadable_input() {
    let cases: [(&[u8], _); _] = [
        (b"", "the file is empty"),
        (b"GIF89a", "GIF input is not supported; convert it to PNG, TIFF or PNM first"),
        (b"RIFF\0\0\0\0WEBPVP8 ", "WebP input is not supported; convert it to PNG, TIFF or PNM first"),
        (
            b"\x01\x02\x03",
            "not a PNG, TIFF, JPEG, DPX, Y4M, PNM, PFM or PGX file; use --raw for samples without a header",
        ),
        (&encode_pattern("x.jph"), "it is already HTJ2K; to encode it with other options, decode it first"),
        (&read_reported("cmyk.jp2"), "it is already JPEG 2000; use transcode to convert it to HTJ2K"),
    ];
    for (input, expected) in cases {
        assert_eq!(get_message(input, "encode in x.jph"), format!("in: {expected}"));
    }
}

#[test]
fn truncation_errors_give_both_lengths() {
    for name in ["x.jph", "x.j2c"] {
        let file = encode_pattern(name);
        for line in ["decode in x.pgm", "decode in x.raw", "transcode in y.jph"] {
            let expected = format!("it has 500 bytes, expected at least {}; decode --partial", file.len());
            assert_contains(&get_message(&file[..500], line), &expected);
        }
    }
    let png = make_png(ColorType::Grayscale, BitDepth::Eight, &[0; 6], |_| ());
    assert_contains(&get_message(&png[..20], "encode in x.jph"), "it has 20 bytes, expected at least 33");
}

#[test]
fn does_not_advise_partial_if_it_is_given() {
    let message = get_message(&encode_pattern("x.j2c")[..30], "decode in x.pgm --partial");
    assert_contains(&message, "it has 30 bytes, expected at least");
    assert!(!message.contains("--partial"), "{message}");
}

#[test]
fn png_errors_have_no_debug_output() {
    let png = make_png(ColorType::Rgb, BitDepth::Eight, &[0; 18], |_| ());
    // Sets the byte at `index` in the data of the chunk of `chunk_type`, and returns the error.
    let corrupt_chunk = |chunk_type: &[u8], index: usize, value: u8, updates_crc: bool| {
        let mut file = png.clone();
        let type_offset = find_bytes(&file, chunk_type).unwrap();
        let crc_offset = type_offset + 4 + usize::from(file[type_offset - 1]);
        file[type_offset + 4 + index] = value;
        if updates_crc {
            let crc = crc32fast::hash(&file[type_offset..crc_offset]);
            file[crc_offset..][..4].copy_from_slice(&crc.to_be_bytes());
        }
        get_message(&file, "encode in x.jph")
    };
    assert_eq!(
        corrupt_chunk(b"IDAT", 0, 0, false),
        "in: invalid PNG: the CRC of chunk IDAT at offset 33 does not match"
    );
    assert_eq!(
        corrupt_chunk(b"IDAT", 0, 0, true),
        "in: invalid PNG: its IDAT data is corrupt, or too short for 3x2 pixels"
    );
    assert_contains(&corrupt_chunk(b"IHDR", 8, 4, true), "IHDR has size 3x2, bit depth 4, colour type 2,");
}

#[test]
fn zstandard_error_has_no_debug_output() {
    let mut tiff = read_reported("zstd.tif");
    let frame_offset = find_bytes(&tiff, b"\x28\xB5\x2F\xFD").unwrap();
    tiff[frame_offset] = 0;
    assert_eq!(
        get_message(&tiff, "encode in x.jph"),
        "in: cannot read this TIFF: strip 0: invalid or truncated Zstandard data"
    );
}

#[test]
fn range_errors_are_in_words() {
    let directory = TestDirectory::new();
    directory.assert_rejected("encode in x.jph --quality 300", 2, "expected an integer from 1 to 100");
    directory.assert_rejected("encode in x.jph --threads 0", 2, "expected an integer from 1 to 65535");
    directory.assert_rejected("decode in x.png --reduce 256", 2, "expected an integer from 0 to 255");
}

#[test]
fn help_lists_every_output_extension() {
    let directory = TestDirectory::with_file("in", b"");
    for subcommand in ["encode", "decode", "transcode"] {
        let help = directory.run(&format!("{subcommand} --help")).stdout;
        let help_line = help.lines().find(|line| line.starts_with("Output extensions:")).unwrap();
        let error = expect_status(&mut directory.make_command(&format!("{subcommand} in x.gif")), 2).stderr;
        for extension in error.split_once("one of ").unwrap().1.trim().split(", ") {
            assert!(help_line.split([' ', ',', '.']).any(|word| word == extension), "{extension}: {help_line}");
        }
    }
}
