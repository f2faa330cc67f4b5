//! TIFF files of several pages, and `info` on several files.

use crate::harness::*;
use crate::images::*;
use crate::tiff_builder::*;

/// Returns a page whose samples all have `value`.
fn make_page(width: u32, height: u32, value: u8) -> TiffBuilder {
    TiffBuilder::new(width, height, &vec![value; (width * height) as usize])
}

fn make_reduced_page(width: u32, height: u32, value: u8) -> TiffBuilder {
    make_page(width, height, value).with_field(NEW_SUBFILE_TYPE, LONG, &[1])
}

fn directory_with_pages(page_count: u8) -> TestDirectory {
    let pages: Vec<_> = (1..=page_count).map(|number| make_page(4, 2, number)).collect();
    TestDirectory::with_file("a.tif", &join_pages(&pages))
}

/// Returns the first sample of each file in `out`, in the order of their names.
fn list_first_samples(directory: &TestDirectory) -> Vec<u8> {
    let decode = |name: String| jphast::decode::<u8>(&directory.read(&format!("out/{name}"))).unwrap().samples()[0];
    directory.list_names("out").into_iter().map(decode).collect()
}

#[test]
fn writes_pages_in_sorted_order() {
    let directory = directory_with_pages(11);
    directory.assert_rejected("encode a.tif a.jph", 1, "further pages, 11 in all; to encode each, give a directory");
    let summary = directory.run("encode a.tif out/ --verify").stderr;
    assert_contains(&summary, &format!("11 converted, 0 skipped, 0 failed; {} bytes", directory.read("a.tif").len()));
    assert_eq!(directory.list_names("out")[9], "a_000010.jph");
    assert_eq!(list_first_samples(&directory), Vec::from_iter(1..=11));

    directory.write("a.tif", &make_page(4, 2, 0).to_bytes());
    directory.run_silently("encode a.tif single/");
    assert_eq!(directory.list_names("single"), ["a.jph"]);
}

#[test]
fn resumes_and_verifies_each_page() {
    let directory = directory_with_pages(4);
    directory.run("encode a.tif out/");
    std::fs::remove_file(directory.path("out/a_000002.jph")).unwrap();
    directory.write("out/a_000003.jph", &directory.read("out/a_000003.jph")[..100]);
    assert_contains(&directory.run("encode a.tif out/ --skip-existing --verify").stderr, "2 converted, 2 skipped");
    assert_eq!(list_first_samples(&directory), [1, 2, 3, 4]);

    directory.write("out/a_000004.jph", &directory.read("out/a_000001.jph"));
    let lines = directory.run_failing("encode a.tif out/ --skip-existing --verify");
    assert_contains(&lines[0], "out/a_000004.jph: it does not match a.tif (page 4)");
}

#[test]
fn reports_name_collisions_and_surplus_outputs() {
    let directory = directory_with_pages(3);
    directory.write("a_000002.pgm", GREY_PGM);
    directory.assert_rejected("encode a.tif a_000002.pgm out/", 2, r#""a.tif (page 2)" and "a_000002.pgm" would both"#);
    directory.run("encode a.tif out/");
    directory.write("a.tif", &directory_with_pages(2).read("a.tif"));
    assert_contains(&directory.run("encode a.tif out/ --force").stderr, "out/a_000003.jph exists, but the input ends");
}

#[test]
fn drops_previews_but_not_other_pictures() {
    let pages = [
        make_page(40, 20, 1),
        make_reduced_page(20, 10, 90),
        make_page(40, 20, 2),
        make_reduced_page(7, 3, 91),
        make_reduced_page(10, 10, 3),
        make_page(5, 5, 4),
    ];
    let directory = TestDirectory::with_file("a.tif", &join_pages(&pages));
    assert_contains(&directory.run("encode a.tif out/").stderr, "its previews or overviews (2) are dropped");
    assert_eq!(list_first_samples(&directory), [1, 2, 3, 4]);
}

#[test]
fn failing_page_does_not_stop_the_others() {
    let pages = [make_page(4, 2, 1), make_page(4, 2, 2).with_field(COMPRESSION, SHORT, &[6]), make_page(4, 2, 3)];
    let file = join_pages(&pages);
    let directory = TestDirectory::with_file("a.tif", &file);
    assert_contains(
        &directory.run_failing("encode a.tif out/")[0],
        "a.tif (page 2): cannot read this TIFF: Compression 6",
    );
    assert_eq!(list_first_samples(&directory), [1, 3]);

    directory.write("a.tif", &file[..file.len() - 30]);
    directory.assert_rejected("encode a.tif truncated/", 1, "truncated");
}

#[test]
fn preserves_trailer_with_first_page() {
    let directory = directory_with_pages(2);
    directory.write("a.tif", &[directory.read("a.tif"), b"acquisition log".into()].concat());
    directory.run("encode a.tif out/");
    directory.run("decode out back/ --extension tif");
    assert!(directory.read("back/a_000001.tif").ends_with(b"acquisition log"));
    assert!(directory.read("back/a_000002.tif").ends_with(&[2; 8]));
}

#[test]
fn splits_imagej_stack_with_one_directory() {
    let make_stack = |slice_count| {
        let tiff = TiffBuilder::new(4, 2, &[[1; 8], [2; 8], [3; 8]].concat()).with_field(STRIP_BYTE_COUNTS, LONG, &[8]);
        tiff.with_description(&format!("ImageJ=1.54f\nimages={slice_count}\nslices={slice_count}\nunit=um\n"))
            .to_bytes()
    };
    let directory = TestDirectory::with_file("a.tif", &make_stack(3));
    directory.assert_rejected("encode a.tif a.jph", 1, "it is a stack of 3 slices");
    directory.run("encode a.tif out/ --verify");
    assert_eq!(list_first_samples(&directory), [1, 2, 3]);
    directory.run_silently("decode out/a_000001.jph slice.tif");
    assert!(contains_bytes(&directory.read("slice.tif"), b"ImageJ=1.54f\nunit=um\n\0"));
    assert!(directory.read("slice.tif").ends_with(&[1; 8]));

    directory.write("a.tif", &make_stack(4));
    directory.assert_rejected("encode a.tif short/", 1, "it declares a stack of 4 slices, but has 3");
}

#[test]
fn info_describes_each_file_and_continues_after_a_failure() {
    let directory = directory_with_pages(2);
    directory.run("encode a.tif ./");
    let hostile_name = "é\u{202E}.jph";
    directory.write(hostile_name, &directory.read("a_000002.jph"));
    let line = format!("info a_000001.jph a.tif {hostile_name}");
    let output = expect_status(&mut directory.make_command(&format!("{line} --json")), 1);
    assert_contains(&output.stderr, "a.tif: not a JPEG 2000");
    assert!(output.stdout.is_ascii());
    let reports: Vec<serde_json::Value> =
        output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Vec::from_iter(reports.iter().map(|report| &report["file"])), ["a_000001.jph", hostile_name]);
    assert_eq!(reports[1]["width"], 4);
    assert_contains(
        &expect_status(&mut directory.make_command(&line), 1).stdout,
        "\n\nfile                 é\\u{202e}.jph\n",
    );
}
