//! Output files, directories, pipes and backends. A failure must not change any existing file.

use crate::harness::*;
use crate::images::*;

#[test]
fn files_are_replaced_only_by_force_and_only_when_complete() {
    let directory = TestDirectory::with_file("in.jph", b"P6 1 1 255 abc");
    directory.write("old.jph", b"existing");
    directory.write("x_1.pgx", b"existing");
    directory.assert_rejected("encode in.jph old.jph", 1, "use --force");
    directory.assert_rejected("encode in.jph old.jph --force --depth 2", 1, "outside");
    directory.assert_rejected("encode in.jph ./in.jph --force", 1, "is the input");
    std::fs::hard_link(directory.path("in.jph"), directory.path("link.jph")).unwrap();
    directory.assert_rejected("encode in.jph link.jph --force", 1, "is the input");
    directory.assert_rejected("encode in.jph nowhere/x.jph", 1, "cannot write nowhere/x.jph");

    directory.run("encode in.jph old.jph --force");
    directory.assert_rejected("decode old.jph x.pgx", 1, "x_1.pgx exists");
    std::fs::create_dir(directory.path("x_2.pgx")).unwrap();
    directory.assert_rejected("decode old.jph x.pgx --force", 1, "x_2.pgx exists and is not a file");
    let complete = directory.read("old.jph");
    directory.write("truncated.jph", &complete[..complete.len() - 3]);
    directory.write("x.png", b"existing");
    directory.assert_rejected("decode truncated.jph x.png --force", 1, "truncated");
}

/// A directory with `a.pgm`, `sub/b.pgm` and `u16.pgm`, which differ in size and depth.
fn directory_with_three_images() -> TestDirectory {
    let directory = TestDirectory::with_file("a.pgm", b"P5 3 2 255 abcdef");
    std::fs::create_dir(directory.path("sub")).unwrap();
    directory.write("sub/b.pgm", b"P5 1 1 255 x");
    directory.write("u16.pgm", b"P5 2 1 65535 wxyz");
    directory
}

#[test]
fn encodes_many_files_into_directory() {
    let directory = directory_with_three_images();
    assert_eq!(directory.run("encode a.pgm sub/b.pgm u16.pgm out/ --threads 2").stderr.lines().count(), 1);
    directory.run("encode a.pgm out --extension j2c");
    for (input, output) in [("a.pgm", "a.jph"), ("sub/b.pgm", "b.jph"), ("u16.pgm", "u16.jph"), ("a.pgm", "a.j2c")] {
        directory.run(&format!("encode {input} {output}"));
        assert_eq!(directory.read(&format!("out/{output}")), directory.read(output));
    }
    directory.write("sub/a.pgm", b"P5 1 1 255 x");
    directory.write("..pgm", b"P5 1 1 255 x");
    directory.run("encode ..pgm out");
    assert_eq!(directory.read("out/..jph"), directory.read("b.jph"));

    directory.assert_rejected("encode a.pgm sub/a.pgm new/", 2, "would both become");
    directory.assert_rejected("encode a.pgm u16.pgm x.jph", 2, "must be a directory");
    directory.assert_rejected("encode a.pgm u16.pgm", 2, "the extension must be");
    directory.assert_rejected("encode sub/b.pgm b.jph . --force", 2, "is an input");
}

#[test]
fn one_bad_file_does_not_stop_the_others() {
    for backend in ["cpu", "auto"] {
        let directory = directory_with_three_images();
        directory.write("sub/a.jph", b"existing");
        directory.write("bad.pgm", b"invalid");
        let mut lines =
            directory.run_failing(&format!("encode a.pgm bad.pgm u16.pgm sub/b.pgm sub --depth 7 --backend {backend}"));
        // The files fail in any order.
        lines.sort();
        let causes =
            ["1 converted, 0 skipped, 3 failed", "bad.pgm: not a PNG", "sub/a.jph exists", "u16.pgm: sample 30584"];
        assert_eq!(lines.len(), causes.len(), "{lines:?}");
        for (line, cause) in lines.iter().zip(causes) {
            assert_contains(line, cause);
        }
        assert_eq!(directory.read("sub/a.jph"), b"existing");
        assert_eq!(directory.run_json("info sub/b.jph --json")["width"], 1);
    }
}

#[test]
fn directory_outputs_do_not_depend_on_backend_or_thread_count() {
    const FILE_COUNT: usize = 12;
    let directory = TestDirectory::new();
    std::fs::create_dir(directory.path("in")).unwrap();
    for index in 0..FILE_COUNT {
        directory.write(&format!("in/{index}.pgm"), &make_pattern_pgm(20 + index, 30));
    }
    directory.run("encode in expected/ --backend cpu --threads 1");
    for (run_index, options) in ["cpu", "cpu --threads 5", "auto --threads 1", "auto --threads 5"].iter().enumerate() {
        directory.run(&format!("encode in {run_index}/ --backend {options}"));
        for index in 0..FILE_COUNT {
            let expected = directory.read(&format!("expected/{index}.jph"));
            assert_eq!(directory.read(&format!("{run_index}/{index}.jph")), expected, "{options}: file {index}");
        }
    }
}

#[test]
#[cfg(unix)]
fn blocked_input_does_not_delay_later_files() {
    let directory = directory_with_three_images();
    // The FIFO gets its contents only when the last output exists.
    let script = "mkfifo slow.pgm
        (until [ -e out/u16.jph ]; do sleep 0.01; done; cat a.pgm >slow.pgm) &
        exec $JPHAST encode slow.pgm a.pgm sub/b.pgm u16.pgm out/ --threads 2 --backend cpu";
    assert_contains(&expect_status(&mut directory.make_shell(script), 0).stderr, "4 converted");
}

#[test]
#[cfg(all(feature = "cuda", target_os = "linux"))]
fn selects_backend_from_option() {
    let directory = directory_with_three_images();
    let library_directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        jphast_gpu_sim::MockDriver::library_path(),
        library_directory.path().join("libcuda.so.1"),
    )
    .unwrap();
    // Returns the standard error of `line` with `device_count` simulated GPUs.
    let run = |device_count: u32, line: &str, expected_status: i32| {
        let mut command = directory.make_command(line);
        command
            .env("LD_LIBRARY_PATH", library_directory.path())
            .env("GPU_SIM", format!(r#"{{"devices": {device_count}}}"#));
        expect_status(&mut command, expected_status).stderr
    };
    let cases = [
        (2, "encode a.pgm u16.pgm gpu/ --backend cuda --device 1 --verbose", "encoded on CUDA device 1\n"),
        (1, "encode a.pgm u16.pgm cpu/ --verbose", "encoded on CPU"),
        (2, "decode gpu/a.jph gpu/u16.jph gpu/ --backend cuda --device 1 --verbose", "decoded on CUDA device 1\n"),
        (1, "decode gpu/a.jph gpu/u16.jph cpu/ --verbose", "decoded on CPU"),
    ];
    for (device_count, line, expected_note) in cases {
        let notes = run(device_count, line, 0);
        assert_eq!(notes.matches(expected_note).count(), 2, "{line}: {notes}");
    }
    for name in ["a.jph", "u16.jph", "a.png", "u16.png"] {
        assert_eq!(directory.read(&format!("gpu/{name}")), directory.read(&format!("cpu/{name}")), "{name}");
    }

    for line in ["encode a.pgm u16.pgm sub --backend cuda", "decode gpu/a.jph gpu/u16.jph sub --backend cuda"] {
        assert_eq!(run(0, line, 1), "jphast: cannot use the GPU: cuInit failed with CUDA error 100 (no device)\n");
    }
    // An invalid library simulates a missing driver, even on a machine that has a real one.
    std::fs::remove_file(library_directory.path().join("libcuda.so.1")).unwrap();
    std::fs::write(library_directory.path().join("libcuda.so.1"), "").unwrap();
    assert_contains(&run(1, "encode a.pgm x.jph --backend cuda", 1), "the NVIDIA driver cannot be loaded");
}

#[test]
fn reads_stdin_and_writes_stdout() {
    let directory = TestDirectory::with_file("in.ppm", &make_textured_ppm(60, 50));
    let image = make_textured_ppm(60, 50);
    let run_piped = |line: &str, input: &str| {
        let mut child = directory
            .make_command(line)
            .stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        std::io::Write::write_all(&mut child.stdin.take().unwrap(), &directory.read(input)).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{line}");
        output.stdout
    };
    directory.write("x.jph", &run_piped("encode - - --verify --tlm", "in.ppm"));
    directory.write("x.tif", &run_piped("decode - - --extension tif", "x.jph"));
    directory.write("x.j2c", &run_piped("encode - - --extension j2c", "x.tif"));
    assert!(run_piped("decode - -", "x.j2c") == image);
}

#[test]
fn converts_resumes_and_verifies_directory_tree() {
    let directory = TestDirectory::with_file("other.ppm", &make_textured_ppm(9, 9));
    std::fs::create_dir_all(directory.path("in/with space")).unwrap();
    let files = [
        ("A.PGM", GREY_PGM),
        ("with space/é.1.ppm", &make_textured_ppm(30, 20)),
        ("bad.tif", b"II*\0"),
        ("notes.txt", b""),
        (".x.png", b""),
    ];
    files.iter().for_each(|(name, contents)| directory.write(&format!("in/{name}"), contents));
    let run_failing = |line: &str| directory.run_failing(line).join("\n");
    let report = run_failing("encode in out/ --verify");
    for expected in ["bad.tif: ", "ignored: 2", "1 failed"] {
        assert_contains(&report, expected);
    }

    directory.write("in/bad.tif", GREY_PGM);
    assert_contains(&run_failing("encode in out/"), "2 failed");
    directory.run("encode in out/ --skip-existing --verify");
    directory.run("decode out back/ --extension pnm");
    assert_eq!(directory.read("back/A.pnm"), GREY_PGM);
    assert_eq!(directory.read("back/with space/é.1.pnm"), make_textured_ppm(30, 20));
    directory.run("decode out back/ --extension pnm --skip-existing");

    directory.write("in/A.PGM", &[&GREY_PGM[..GREY_PGM.len() - 1], b"\xFE"].concat());
    assert_contains(&run_failing("encode in out/ --skip-existing --verify"), "A.PGM: its samples differ");
    directory.write("in/A.PGM", &make_textured_ppm(2, 2));
    assert_contains(&run_failing("encode in out/ --skip-existing --verify"), "components or colour space differ");
    assert_contains(&directory.run("encode other.ppm x.jph --quality 50 --verify").stderr, "lossy, with an RMS error");
    directory.run("encode other.ppm x.jph --quality 50 --verify --skip-existing");
    directory.assert_rejected(
        "encode other.ppm x.jph --quality 60 --verify --skip-existing",
        1,
        "differs from the result of encoding",
    );
}
