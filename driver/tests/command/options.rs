//! The coding and decoding options, usage errors, and the subcommands `info`, `bench`, `transcode` and `completions`.

use crate::harness::*;
use crate::images::*;
use serde_json::{Value, json};

#[test]
fn usage_error_exits_with_status_2() {
    let directory = TestDirectory::with_file("in", GREY_PGM);
    directory.assert_rejected("encode in x.jp2", 2, "jph, j2c");
    directory.assert_rejected("decode in x.gif", 2, "png, tif");
    directory.assert_rejected("encode in x.jph --quality 50 --step 0.1", 2, "cannot be used with");
    for option in ["--quality 0", "--block 64", "--tile 0x9", "--order RPLC", "--threads 0", "--levels 33"] {
        directory.assert_rejected(&format!("encode in x.jph {option}"), 2, "invalid value");
    }
    directory.assert_rejected("encode in x.jph --block 128x64", 2, "--block sides must be powers of two");
    directory.assert_rejected("bench in --step 3", 2, "below 2, got 3");
}

#[test]
fn info_shows_the_options_that_were_given() {
    let directory = TestDirectory::with_file("in", &[&b"P6 40 30 255 "[..], &[9; 3600]].concat());
    directory.run(
        "encode in x.J2C --quality 80 --levels 2 --block 32x16 --tile 32x32 \
        --precincts 8x8,16x32 --order cprl --depth 4 --no-colour-transform",
    );
    let file_len = directory.read("x.J2C").len();
    let expected = json!({
        "container": "codestream", "block_coder": "ht", "bytes": file_len,
        "width": 40, "height": 30, "origin": [0, 0],
        "components": vec![json!({"depth": 4, "signed": false, "float": false, "subsampling": [1, 1]}); 3],
        "colour": "srgb", "bayer": null, "alpha": false, "premultiplied_alpha": false, "palette": false,
        "icc_profile": false, "exif": false, "xmp": false, "geojp2": false, "pixels_per_metre": null,
        "timestamp_us": null, "black_level": null, "white_balance": null,
        "wavelet": "9/7", "colour_transform": false, "levels": 2, "layers": 1, "order": "CPRL", "block": [32, 16],
        "tile": [32, 32], "tiles": [2, 1], "precincts": [[8, 8], [16, 32], [16, 32]],
    });
    let mut actual = directory.run_json("info x.J2C --json");
    let ends = actual.as_object_mut().unwrap().remove("resolution_ends").unwrap();
    assert_eq!(actual, expected);
    // Only EOC follows the last packet.
    assert_eq!(ends[0], json!({"reduce": 0, "bytes": file_len - 2}));
    assert_contains(&directory.run("info x.J2C").stdout, "3 of depth 4");
    directory.run("decode x.J2C x.ppm --reduce 1");
    assert!(directory.read("x.ppm").starts_with(b"P6\n20 15\n15\n"));
}

#[test]
fn bench_reports_sizes_times_and_simd_level() {
    let directory = TestDirectory::with_file("in", GREY_PGM);
    directory.run("encode in x.j2c");
    let run_bench = |simd_level: &str, expected_status: i32| {
        expect_status(
            directory.make_command("bench in --json --repeat 2").env("JPHAST_SIMD", simd_level),
            expected_status,
        )
    };
    let report: Value = serde_json::from_str(&run_bench("scalar", 0).stdout).unwrap();
    assert_eq!(report["samples"], 4);
    assert_eq!(report["bytes"], directory.read("x.j2c").len());
    assert_eq!(report["simd"], "scalar");
    for key in ["encode_ms", "decode_ms"] {
        assert!(report[key].as_f64().unwrap() > 0.0, "{key}");
    }
    assert_contains(&run_bench("sse9", 1).stderr, "JPHAST_SIMD");
}

#[test]
fn round_trips_and_previews_bayer_image_with_camera_preset() {
    // Dim, and with twice as much green, as a sensor sees a grey ramp.
    let make_sample = |index: u32| (64 + index % 64 * (10 + 10 * ((index + index / 64) % 2))) as u16;
    let bayer_pgm =
        [b"P5\n64 48\n4095\n".to_vec(), (0..64 * 48).flat_map(|index| make_sample(index).to_be_bytes()).collect()]
            .concat();
    let directory = TestDirectory::with_file("in.pgm", &bayer_pgm);
    directory.run("encode in.pgm x.j2c --bayer rggb --preset camera");
    directory.run("decode x.j2c back.pgm");
    assert!(directory.read("back.pgm").ends_with(&bayer_pgm[14..]));
    let info = directory.run_json("info x.j2c --json");
    assert_eq!([&info["bayer"], &info["width"], &info["order"]], [&json!("RGGB"), &json!(64), &json!("PCRL")]);

    directory.run_silently("decode x.j2c preview.png --reduce 1");
    let preview = decode_png(&directory.read("preview.png")).data;
    let pixels = preview.as_chunks::<3>().0;
    assert_eq!(pixels.len(), 32 * 24);
    let [dark, bright] = [1, 31].map(|x| pixels[9 * 32 + x]);
    assert!(dark[1] < 80, "{dark:?}");
    assert!(bright.iter().all(|&level| level > 240), "{bright:?}");

    directory.run("encode in.pgm small.jph --bayer RGGB --preset camera --bytes 400");
    assert!(directory.read("small.jph").len() <= 400);
    directory.assert_rejected("encode in.pgm y.jph --preset camera --bytes 40", 1, "at least 201 bytes");
    directory.assert_rejected("encode in.pgm y.jph --preset camera --levels 3", 2, "cannot be used with");
    directory.assert_rejected("encode preview.png y.jph --bayer RGGB", 1, "1 component, got 3");
    directory.assert_rejected("encode in.pgm y.jph --bayer RGGB --tile 33x32", 1, "2x2 cells");
}

#[test]
fn decodes_regions_and_truncated_files() {
    let samples = make_pattern_samples(300, 200);
    let directory = TestDirectory::with_file("in.pgm", &make_pattern_pgm(300, 200));
    directory.run("encode in.pgm x.jph --precincts 64x64 --plt --tlm --tile-parts");
    directory.run("decode x.jph part.pgm --region 290,7,10x1");
    assert_eq!(directory.read("part.pgm"), [b"P5\n10 1\n255\n", &samples[7 * 300 + 290..][..10]].concat());
    directory.assert_rejected("decode x.jph y.pgm --reduce 1 --region 290,7,10x1", 1, "which is 150x100");
    directory.assert_rejected("decode x.jph y.pgm --region 290,7", 2, "expected a region");
    directory.assert_rejected("encode in.pgm y.jph --tile-parts --order PCRL", 2, "RPCL, RLCP or LRCP, got PCRL");

    let end = directory.run_json("info x.jph --json")["resolution_ends"][2]["bytes"].as_u64().unwrap();
    directory.write("truncated.jph", &directory.read("x.jph")[..end as usize]);
    directory.assert_rejected("decode truncated.jph y.pgm --reduce 2", 1, "; decode --partial accepts any prefix");
    assert_contains(
        &directory.run("decode truncated.jph y.pgm --reduce 2 --partial").stderr,
        "truncated, but has all data",
    );
    assert_eq!(directory.run("decode x.jph z.pgm --reduce 2 --partial").stderr, "");
    assert!(directory.read("y.pgm") == directory.read("z.pgm"));
    assert_contains(&directory.run("decode truncated.jph y.png --partial").stderr, "the image is partial");
    assert_eq!(directory.run_json("info truncated.jph --json")["resolution_ends"], Value::Null);
}

#[test]
#[cfg(target_os = "linux")]
fn codes_image_larger_than_memory_limit() {
    // 60 MB of samples, with a data segment of at most 50 MB.
    let pgm = make_pattern_pgm(2000, 30_000);
    let directory = TestDirectory::with_file("in.pgm", &pgm);
    for line in ["encode in.pgm x.jph --tile 2000x2000", "decode x.jph out.pgm", "decode x.jph out.png"] {
        expect_status(&mut directory.make_shell(&format!("ulimit -d 50000; exec $JPHAST {line} --threads 2")), 0);
    }
    assert!(directory.read("out.pgm") == pgm);
    directory.assert_rejected("decode x.jph y.pgm --max-samples 1000", 1, "raise it with --max-samples");
}

#[test]
fn meets_target_size_or_reports_minimum() {
    let directory = TestDirectory::with_file("in.ppm", &make_textured_ppm(160, 100));
    directory.run("encode in.ppm bytes.jph --bytes 4000");
    directory.run("encode in.ppm bits.jph --bpp 2");
    assert!((3880..=4000).contains(&directory.read("bytes.jph").len()));
    assert!(directory.read("bits.jph") == directory.read("bytes.jph"));
    directory.run("encode in.ppm large_target.jph --bytes 1000000");
    assert_eq!(directory.run_json("info large_target.jph --json")["wavelet"], "5/3");
    directory.assert_rejected("encode in.ppm x.jph --bytes 100", 1, "the minimum size is");
    directory.assert_rejected("encode in.ppm x.jph --bpp 0", 2, "must be above 0, got 0");
    directory.assert_rejected("encode in.ppm x.jph --bpp 1 --quality 80", 2, "cannot be used with");
}

#[test]
fn presets_report_attributes_and_reject_conflicts() {
    let directory = TestDirectory::with_file("in.ppm", &make_textured_ppm(160, 100));
    directory.write("grey.pgm", GREY_PGM);
    let report = directory.run("encode in.ppm grey.pgm out/ --preset dicom").stderr;
    assert!(report.contains("in.ppm: Transfer Syntax UID 1.2.840.10008.1.2.4.202, Photometric Interpretation YBR_RCT"));
    assert_contains(&report, "MONOCHROME2");
    assert_eq!(directory.read("out/grey.j2c")[..2], [0xFF, 0x4F]);
    directory.assert_rejected("encode in.ppm x.jph --preset dicom", 2, "DICOM needs a bare codestream");
    directory.assert_rejected("encode in.ppm x.j2c --preset dicom --bytes 5000", 2, "DICOM needs lossless coding");
    directory.assert_rejected("encode in.ppm x.j2c --preset iiif --levels 3", 2, "cannot be used with");
    directory.write("4bit.pgm", b"P5\n1 1\n15\n\x03");
    directory.assert_rejected("encode 4bit.pgm x.j2c --preset imf", 1, "IMF needs unsigned samples of 8 to 16 bits");
    directory.run("encode in.ppm iiif.jph --preset iiif --bpp 3");
    assert_eq!(directory.run_json("info iiif.jph --json")["levels"], 7);
}

#[test]
fn transcodes_and_verifies_part1_files() {
    let read_part1 = |name| read_vector(&format!("part1/{name}.j2k"));
    let directory = TestDirectory::with_file("lossy.j2k", &read_part1("lossy"));
    directory.write("layers.j2k", &read_part1("layers"));
    assert_contains(
        &directory.run("transcode lossy.j2k layers.j2k out/ --verify").stderr,
        "4 quality layers are merged into one",
    );
    for (name, coder) in [("lossy.j2k", "part1"), ("out/lossy.jph", "ht")] {
        assert_eq!(directory.run_json(&format!("info {name} --json"))["block_coder"], coder);
        directory.run(&format!("decode {name} {coder}.raw"));
    }
    assert!(directory.read("part1.raw") == directory.read("ht.raw"));

    directory.write("out/lossy.jph", &directory.read("out/layers.jph"));
    directory.assert_rejected("transcode lossy.j2k out/ --skip-existing --verify", 1, "does not match");
    directory.write("out/lossy.jph", &directory.read("lossy.j2k"));
    directory.assert_rejected("transcode lossy.j2k out/ --skip-existing --verify", 1, "does not match");
    directory.write("tail.j2k", &[directory.read("lossy.j2k"), b"<xml>more</xml>".into()].concat());
    directory.assert_rejected("transcode tail.j2k tail.j2c", 1, "would be lost");
    directory.assert_rejected("encode lossy.j2k again.jph", 1, "transcode");
    directory.write("roi.j2k", &[read_part1("lossy-roi"), b"\n".into()].concat());
    let notes = &directory.run("transcode roi.j2k roi.jph").stderr;
    assert_contains(notes, "region of interest");
    assert_contains(notes, "srgb is assumed");
    directory.write("truncated.j2k", &directory.read("lossy.j2k")[..300]);
    directory.assert_rejected("transcode truncated.j2k truncated.jph", 1, "truncated");
}

#[test]
fn help_has_examples_and_shells_have_completions() {
    let directory = TestDirectory::new();
    for line in ["--help", "encode --help", "decode --help"] {
        assert_contains(&directory.run(line).stdout, "Examples:");
    }
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&directory.run(&format!("completions {shell}")).stdout, "skip-existing");
    }
}

#[test]
fn camera_preset_rejects_what_the_firmware_cannot_write() {
    let directory = TestDirectory::with_file("in.pgm", b"P5\n2 1\n255\nab");
    for option in ["--quality 70", "--step 0.01", "--no-colour-transform"] {
        directory.assert_rejected(
            &format!("encode in.pgm x.j2c --preset camera {option}"),
            2,
            "the preset camera does not support",
        );
    }
}

#[test]
fn quality_follows_the_used_depth_of_a_binary_pnm() {
    // Only the last rows reach 12 bits, so the entire file must be scanned.
    let samples: Vec<u16> =
        (0..300 * 1000u32).map(|index| (index * 37 % if index < 299_000 { 1000 } else { 4000 }) as u16).collect();
    let body = samples.iter().flat_map(|sample| sample.to_be_bytes());
    let directory =
        TestDirectory::with_file("in.pgm", &b"P5\n300 1000\n65535\n".iter().copied().chain(body).collect::<Vec<_>>());
    directory.run("encode in.pgm x.jph --quality 90");

    let format = jphast::Format::new(300, 1000, vec![jphast::Component::unsigned(16)]);
    let settings = jphast::Settings { quantisation: jphast::Quantisation::Quality(90), ..Default::default() };
    let expected = jphast::encode(&jphast::Image::interleaved(format, samples).unwrap(), &settings).unwrap();
    assert!(directory.read("x.jph") == expected);
}
