//! Irregular JP2 files and codestreams, and what `transcode` rejects.

use crate::harness::*;
use crate::images::*;

fn has_photometric(tiff: &[u8], value: u16) -> bool {
    contains_bytes(
        tiff,
        &[&262u16.to_ne_bytes()[..], &3u16.to_ne_bytes(), &1u32.to_ne_bytes(), &value.to_ne_bytes()].concat(),
    )
}

#[test]
fn decodes_and_corrects_reported_files() {
    let cases = [
        ("missing_eoc_boxed.jp2", "EOC marker is missing"),
        ("tnsot_zero_missing_eoc.jp2", "EOC marker is missing"),
        ("cod_in_later_tile_parts.jp2", "marker segment is repeated"),
        ("last_layer_absent.j2k", "more quality layers"),
        ("part2_flag_only.j2k", "Part 2 extensions that are not used"),
        ("mct_with_one_component.j2k", "colour transform for fewer"),
        ("text_after_jp2c.jp2", "bytes outside"),
        ("colr_method_0.jp2", "colr box"),
        ("no_colr.jp2", "colr box"),
        ("cmap_outside_jp2h.jp2", "misplaced"),
        ("cmap_direct_entries.jp2", "cmap box"),
    ];
    for (name, irregularity) in cases {
        let directory = TestDirectory::with_file("in", &read_reported(name));
        for command in ["decode in before.png", "transcode in out.jph --verify"] {
            let notes = directory.run(command).stderr;
            assert!(notes.contains(irregularity), "{name}, {command}: {notes}");
        }
        assert_eq!(directory.run("decode out.jph after.png").stderr, "", "{name}");
        for output in ["before.png", "after.png"] {
            assert!(decode_png(&directory.read(output)).data == read_expected_samples(name), "{name}, {output}");
        }
    }
}

#[test]
fn preserves_colour_space_of_reported_files() {
    let cases = [("colr_method_0.jp2", 2, 0), ("no_colr.jp2", 2, 0), ("cmyk.jp2", 5, 0), ("esycc.jp2", 2, 1)];
    for (name, photometric, tolerance) in cases {
        let directory = TestDirectory::with_file("in", &read_reported(name));
        directory.run("decode in out.tif");
        let tiff = directory.read("out.tif");
        assert!(has_photometric(&tiff, photometric), "{name}: PhotometricInterpretation");
        let expected = read_expected_samples(name);
        let is_close = |actual: &[u8]| actual.iter().zip(&expected).all(|(a, b)| a.abs_diff(*b) <= tolerance);
        assert!(tiff.windows(expected.len()).any(is_close), "{name}: samples");
        assert_eq!(contains_bytes(&tiff, b"acsp"), name == "colr_method_0.jp2", "{name}: ICC profile");
    }
}

#[test]
fn converts_cielab_with_default_ranges_for_tiff() {
    // White and black, as a* and b* are 0 at 128 and 96 by default.
    let directory = TestDirectory::with_file("in", b"P6 2 1 255\n\xFF\x80\x60\0\x80\x60");
    directory.run("encode in rgb.jph");
    let mut file = directory.read("rgb.jph");
    let colr_offset = find_bytes(&file, b"colr").unwrap();
    file[colr_offset + 10] = 14;
    directory.write("lab.jph", &file);
    directory.run("decode lab.jph out.tif");
    let tiff = directory.read("out.tif");
    assert!(has_photometric(&tiff, 2));
    assert!(tiff.ends_with(&[255, 255, 255, 0, 0, 0]), "{tiff:?}");
}

#[test]
fn treats_only_undefined_fourth_component_as_alpha() {
    let directory = TestDirectory::with_file("in", &read_reported("rgba_without_cdef.jp2"));
    directory.run("transcode in out.jph");
    for input in ["in", "out.jph"] {
        directory.run(&format!("decode {input} out.png --force"));
        assert!(decode_png(&directory.read("out.png")).data == read_expected_samples("rgba_without_cdef.jp2"));
    }
    let format = jphast::Format { alpha: false, ..jphast::Format::new(1, 1, vec![jphast::Component::unsigned(8); 4]) };
    let image = jphast::Image::interleaved(format, vec![1u8, 2, 3, 4]).unwrap();
    directory.write("infrared.jph", &jphast::encode(&image, &jphast::Settings::default()).unwrap());
    directory.assert_rejected("decode infrared.jph infrared.png", 1, "not alpha");
}

#[test]
fn transcoding_does_not_label_16_bit_band_as_alpha() {
    for (depth, is_alpha) in [(8, true), (16, false)] {
        let format = jphast::Format::new(1, 1, vec![jphast::Component::unsigned(depth); 4]);
        let image = jphast::Image::interleaved(format, vec![1u16, 2, 3, 4]).unwrap();
        let settings = jphast::Settings { container: jphast::Container::Codestream, ..jphast::Settings::default() };
        let directory = TestDirectory::with_file("in", &jphast::encode(&image, &settings).unwrap());
        directory.run("transcode in out.jph --verify");
        assert_eq!(jphast::info(directory.read("out.jph")).unwrap().format.alpha, is_alpha);
    }
}

#[test]
fn rejects_what_would_be_lost() {
    let directory = TestDirectory::with_file("two", &read_reported("two_codestreams_without_jp2h.jp2"));
    directory.assert_rejected("transcode two out.jph", 1, "several");
    directory.write("cmyk", &read_reported("cmyk.jp2"));
    directory.assert_rejected("transcode cmyk out.j2c", 1, "this colour space");
    directory.write("in.pgm", GREY_PGM);
    directory.run("encode in.pgm grey.jph");
    directory.write("xml", &[&directory.read("grey.jph")[..], b"\0\0\0\x0Cxml <a/>"].concat());
    directory.assert_rejected("transcode xml out.j2c", 1, "cannot store its box 'xml '");
    directory.run("transcode xml out.j2c --drop-metadata");
    directory.run("transcode grey.jph grey.j2c");
    assert_eq!(directory.read("out.j2c"), directory.read("grey.j2c"));
}

#[test]
fn rejects_concatenated_camera_frames() {
    let directory =
        TestDirectory::with_file("in", &[&b"P5 40 40 255\n"[..], &[7, 200, 31, 90, 5].repeat(320)].concat());
    directory.run("encode in frame.j2c --preset camera");
    directory.write("three", &directory.read("frame.j2c").repeat(3));
    for command in ["decode three out.pgm", "decode three out.pgm --reduce 2", "transcode three out.jph"] {
        directory.assert_rejected(command, 1, "several");
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn reports_a_failed_allocation_in_one_line() {
    let siz = [32_768u32, 32_768, 0, 0, 32_768, 32_768, 0, 0].map(u32::to_be_bytes);
    let codestream = [
        &b"\xFF\x4F\xFF\x51\0\x29\0\0"[..],
        siz.as_flattened(),
        b"\0\x01\x07\x01\x01",
        // One resolution of 4x4 code-blocks, and its empty packet.
        b"\xFF\x52\0\x0C\0\0\0\x01\0\0\0\0\0\x01\xFF\x5C\0\x04\x40\x40",
        b"\xFF\x90\0\x0A\0\0\0\0\0\x0F\0\x01\xFF\x93\0\xFF\xD9",
    ];
    let directory = TestDirectory::with_file("in", &codestream.concat());
    let script = "ulimit -v 2097152 && exec $JPHAST transcode in out.jph --threads 1 --max-memory 100000000000";
    let lines = expect_failure(&mut directory.make_shell(script));
    assert_eq!(lines.len(), 1, "{lines:?}");
    assert_contains(&lines[0], "cannot allocate");
}
