//! Directory runs: invalid entries, `--skip-existing`, permissions and the summary.

use crate::harness::*;
use crate::images::*;
use std::process::Command;

/// A directory with `in/a.pgm` and `in/z.pgm`.
fn directory_with_two_images() -> TestDirectory {
    let directory = TestDirectory::new();
    std::fs::create_dir(directory.path("in")).unwrap();
    directory.write("in/a.pgm", GREY_PGM);
    directory.write("in/z.pgm", &make_pattern_pgm(40, 30));
    directory
}

#[test]
fn the_summary_counts_files_and_bytes() {
    let directory = directory_with_two_images();
    directory.write("in/bad.pgm", b"invalid");
    std::fs::create_dir(directory.path("out")).unwrap();
    directory.run("encode in/a.pgm out/a.jph");
    let lines = directory.run_failing("encode in out --skip-existing");
    let [before, after] = ["in/z.pgm", "out/z.jph"].map(|name| directory.read(name).len());
    assert_eq!(lines[1..], [format!("1 converted, 1 skipped, 1 failed; {before} bytes before, {after} bytes after")]);

    let total_len = |names: &[&str]| names.iter().map(|name| directory.read(name).len()).sum::<usize>();
    let before = total_len(&["out/a.jph", "out/z.jph"]);
    for (line, outputs) in [
        ("decode out pgx/ --extension pgx", ["pgx/a_0.pgx", "pgx/z_0.pgx"]),
        ("transcode out bare/ --extension j2c", ["bare/a.j2c", "bare/z.j2c"]),
    ] {
        let report = directory.run(line).stderr;
        let after = total_len(&outputs);
        let expected = format!("jphast: 2 converted, 0 skipped, 0 failed; {before} bytes before, {after} bytes after");
        assert_eq!(report.lines().last(), Some(&*expected));
    }
}

/// Makes permission bits apply to `command` even if the tests run as root.
#[cfg(target_os = "linux")]
fn without_root_access(mut command: Command) -> Command {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    const CAP_DAC_READ_SEARCH: libc::c_ulong = 2;
    let drop_capabilities = || {
        for capability in [CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH] {
            // SAFETY: this operation takes no pointers. It fails for other users, who lack the capabilities anyway.
            unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) };
        }
        Ok(())
    };
    // SAFETY: `drop_capabilities` neither allocates nor locks.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, drop_capabilities) };
    command
}

#[test]
#[cfg(target_os = "linux")]
fn reports_invalid_entries_and_converts_the_others() {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{PermissionsExt, symlink};
    let sample = TestDirectory::with_file("in", GREY_PGM);
    sample.run("encode in x.jph");
    let compressed = sample.read("x.jph");
    for (command, [extension, other_extension], contents, output_extension) in [
        ("encode", ["png", "tif"], GREY_PGM, "jph"),
        ("decode", ["jph", "j2k"], &compressed, "png"),
        ("transcode", ["jp2", "j2k"], &compressed, "jph"),
    ] {
        let directory = TestDirectory::new();
        let input = |stem: &str| directory.path("in").join(format!("{stem}.{extension}"));
        for name in ["in/blocked", "in/denied", "out"] {
            std::fs::create_dir_all(directory.path(name)).unwrap();
        }
        for stem in ["a", "duplicate", "blocked/c", "z"] {
            std::fs::write(input(stem), contents).unwrap();
        }
        let latin1 = |name: &str| directory.path(name).join(std::ffi::OsStr::from_bytes(b"caf\xE9"));
        std::fs::write(latin1("in").with_extension(extension), contents).unwrap();
        directory.write(&format!("in/duplicate.{other_extension}"), contents);
        directory.write("out/blocked", b"a file where a directory is needed");
        assert!(Command::new("mkfifo").arg(input("fifo")).status().unwrap().success());
        symlink("nowhere", input("dangling")).unwrap();
        symlink("nowhere", input(".#hidden")).unwrap();
        symlink(".", directory.path("in/loop")).unwrap();
        let set_mode = |mode| std::fs::set_permissions(directory.path("in/denied"), PermissionsExt::from_mode(mode));
        set_mode(0).unwrap();
        let lines = expect_failure(&mut without_root_access(directory.make_command(&format!("{command} in out"))));
        set_mode(0o700).unwrap();
        let causes = [
            ("in/dangling.", "cannot follow the symbolic link"),
            ("in/denied", "Permission denied"),
            ("in/fifo.", "not a regular file"),
            ("in/loop", "its own ancestors"),
            ("in/blocked/c.", "cannot create the directory out/blocked"),
            ("\"in/duplicate.", "would both become"),
            ("\"in/duplicate.", "would both become"),
            ("3 converted, 0 skipped, 7 failed", "bytes after"),
        ];
        assert_eq!(lines.len(), causes.len(), "{lines:#?}");
        for (line, (start, cause)) in lines.iter().zip(causes) {
            assert!(line.starts_with(start), "{command}: expected {start:?} at the start of {line}");
            assert_contains(line, cause);
        }
        let expected = ["a.*", "blocked", "caf\u{FFFD}.*", "z.*"].map(|name| name.replace('*', output_extension));
        assert_eq!(directory.list_names("out"), expected);
        assert!(latin1("out").with_extension(output_extension).is_file());
    }
}

#[test]
fn a_png_with_an_invalid_palette_does_not_stop_the_run() {
    let directory = directory_with_two_images();
    let png = make_png(ColorType::Indexed, BitDepth::Eight, &[0, 1, 0, 1, 0, 9], |png| png.set_palette(vec![7; 4]));
    directory.write("in/b.png", &png);
    let lines = directory.run_failing("encode in out/");
    assert_eq!(lines.len(), 2, "{lines:?}");
    assert!(lines[0].starts_with("in/b.png: "), "{lines:?}");
    assert_eq!(directory.list_names("out"), ["a.jph", "z.jph"]);
}

#[test]
fn an_output_that_is_another_input_fails_only_its_job() {
    let directory = directory_with_two_images();
    directory.run("encode in/a.pgm in/a.j2c");
    std::fs::create_dir(directory.path("in/out")).unwrap();
    directory.run("encode in/z.pgm in/out/a.jph");
    let original = directory.read("in/out/a.jph");
    let lines = directory.run_failing("transcode in in/out --force");
    assert!(lines.iter().any(|line| line.contains("is an input, which is never replaced")), "{lines:?}");
    assert_eq!(directory.read("in/out/a.jph"), original);
    assert_eq!(directory.list_names("in/out/out"), ["a.jph"]);
}

#[test]
fn transcoding_into_the_input_directory_resumes() {
    for output in ["in", "in/new/"] {
        let directory = directory_with_two_images();
        directory.run("encode in in --extension j2c");
        directory.run(&format!("transcode in {output}"));
        let names = directory.list_names(output);
        std::fs::remove_file(directory.path(output).join("z.jph")).unwrap();
        let report = directory.run(&format!("transcode in {output} --skip-existing")).stderr;
        assert!(report.contains("1 converted, 1 skipped, 0 failed"), "{report}");
        assert_eq!(directory.list_names(output), names);
    }
}

/// A command line for each output format, and its only or last output.
const COMMANDS_AND_OUTPUTS: [(&str, &str); 12] = [
    ("encode in.ppm out.jph", "out.jph"),
    ("encode in.ppm out.j2c --tile 16x16 --tlm", "out.j2c"),
    ("encode in.ppm out.jhc --preset camera", "out.jhc"),
    ("transcode x.jph new.jph", "new.jph"),
    ("decode x.jph out.png", "out.png"),
    ("decode x.jph out.tif", "out.tif"),
    ("decode x.jph out.ppm", "out.ppm"),
    ("decode x.jph out.pam", "out.pam"),
    ("decode x.jph out.pgx", "out_2.pgx"),
    ("decode x.jph out.raw", "out.raw"),
    ("decode x.jph part.raw --reduce 1 --region 1,1,9x9", "part.raw"),
    ("decode float.jph out.pfm", "out.pfm"),
];

fn directory_with_command_inputs() -> TestDirectory {
    let directory = TestDirectory::with_file("in.ppm", &make_textured_ppm(40, 30));
    directory.write("in.pfm", &[&b"Pf\n4 4\n-1.0\n"[..], &[0x3F; 64]].concat());
    directory.run("encode in.ppm x.jph");
    directory.run("encode in.pfm float.jph");
    directory
}

#[test]
fn skip_existing_skips_complete_outputs_and_replaces_truncated_ones() {
    let directory = directory_with_command_inputs();
    for (line, output) in COMMANDS_AND_OUTPUTS {
        directory.run(line);
        let complete = directory.read(output);
        let resume = format!("{line} --skip-existing");
        let file = std::fs::File::options().write(true).open(directory.path(output)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        directory.run(&resume);
        assert_eq!(directory.path(output).metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH, "{line}");

        let len = complete.len();
        for truncated_len in [0, 1, 12, 32, len / 2, len - 5, len - 2, len - 1] {
            directory.write(output, &complete[..truncated_len]);
            directory.run(&resume);
            assert!(directory.read(output) == complete, "{line}: {truncated_len} of {len} bytes");
        }
        // After a crash, a file may have its length but only its first sectors.
        for written_len in [0, (len - 1) / 512 * 512] {
            directory.write(output, &[&complete[..written_len], &vec![0; len - written_len]].concat());
            directory.run(&resume);
            assert!(directory.read(output) == complete, "{line}: zeros after {written_len} bytes");
        }
        std::fs::remove_file(directory.path(output)).unwrap();
        directory.run(&resume);
        assert!(directory.read(output) == complete, "{line}: missing");
    }
}

#[test]
fn skip_existing_never_replaces_a_file_that_is_not_a_truncated_output() {
    let directory = directory_with_command_inputs();
    for (line, output) in COMMANDS_AND_OUTPUTS {
        directory.write(output, b"existing");
        directory.assert_rejected(
            &format!("{line} --skip-existing"),
            1,
            "neither a complete output nor a truncated one",
        );
    }
    // A complete file in another format, and a complete member of an incomplete set.
    directory.write("out.jph", &make_png(ColorType::Grayscale, BitDepth::Eight, &[1; 6], |_| {}));
    directory.assert_rejected("encode in.ppm out.jph --skip-existing", 1, "out.jph exists");
    directory.write("set_0.pgx", &[&b"PG ML +8 40 30\n"[..], &[1; 1200]].concat());
    directory.assert_rejected("decode x.jph set.pgx --skip-existing", 1, "set_0.pgx exists");
}

#[test]
fn skip_existing_never_replaces_a_readable_file_that_lacks_its_end() {
    let directory = directory_with_command_inputs();
    directory.run("encode in.ppm out.j2c --quality 50");
    let codestream = directory.read("out.j2c");
    directory.write("out.j2c", &codestream[..codestream.len() - 2]);
    directory.assert_rejected("encode in.ppm out.j2c --skip-existing", 1, "out.j2c exists");
    let png = make_png(ColorType::Grayscale, BitDepth::Eight, &[1; 6], |_| {});
    directory.write("out.png", &png[..png.len() - 12]);
    directory.assert_rejected("decode x.jph out.png --skip-existing", 1, "out.png exists");
}

#[test]
fn skip_existing_does_not_treat_input_as_output() {
    directory_with_command_inputs().assert_rejected("transcode x.jph x.jph --skip-existing", 1, "is the input");
}

#[test]
fn hidden_files_are_counted_as_ignored() {
    let directory = directory_with_two_images();
    directory.write("in/.b.pgm", GREY_PGM);
    assert_contains(&directory.run("encode in out/").stderr, "ignored: 1, such as in/.b.pgm");
    assert_eq!(directory.list_names("out"), ["a.jph", "z.jph"]);
}

#[test]
fn skip_existing_replaces_a_truncated_output_of_other_options() {
    let directory = directory_with_command_inputs();
    directory.run("encode in.ppm out.jph --quality 50");
    directory.write("out.jph", &directory.read("out.jph")[..300]);
    directory.run("encode in.ppm out.jph --skip-existing");
    assert_eq!(directory.read("out.jph"), directory.read("x.jph"));
}

#[test]
fn unprintable_characters_in_names_are_escaped() {
    let directory = directory_with_two_images();
    let name = "e\u{301}'\u{202E}\u{200B}\u{2028}\u{FEFF}\u{85}\u{E0041}.png";
    let escaped = "e\u{301}'\\u{202e}\\u{200b}\\u{2028}\\u{feff}\\u{85}\\u{e0041}.png";
    directory.write(&format!("in/{name}"), b"invalid");
    assert!(directory.run_failing("encode in out/")[0].contains(escaped));
    directory.assert_rejected(&format!("info in/{name} --json"), 1, escaped);
    directory.assert_rejected(&format!("bench in/a.pgm {name}"), 2, escaped);
    directory.assert_rejected(&format!("encode in/a.pgm x.jph --order {name}"), 2, escaped);
}

#[test]
#[cfg(unix)]
fn outputs_are_no_more_accessible_than_inputs() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let directory = directory_with_two_images();
    let set_mode =
        |name, mode| std::fs::set_permissions(directory.path(name), PermissionsExt::from_mode(mode)).unwrap();
    let get_mode = |name| directory.path(name).metadata().unwrap().mode() & 0o777;
    let run =
        |line: &str| assert!(directory.make_shell(&format!("umask 022; $JPHAST {line}")).status().unwrap().success());
    std::fs::create_dir(directory.path("in/private")).unwrap();
    directory.write("in/private/b.pgm", GREY_PGM);
    for (name, mode) in [("in", 0o755), ("in/a.pgm", 0o600), ("in/z.pgm", 0o666), ("in/private", 0o700)] {
        set_mode(name, mode);
    }
    run("encode in out/");
    assert_eq!(["out", "out/a.jph", "out/z.jph", "out/private"].map(get_mode), [0o755, 0o600, 0o644, 0o700]);

    run("decode out/a.jph a.pgx");
    run("transcode out/a.jph a.jph");
    run("encode - piped.jph <in/a.pgm");
    assert_eq!(["a_0.pgx", "a.jph", "piped.jph"].map(get_mode), [0o600; 3]);

    run("encode in/a.pgm out/z.jph --force");
    run("encode in/z.pgm out/a.jph --force");
    assert_eq!(["out/a.jph", "out/z.jph"].map(get_mode), [0o600; 2]);

    set_mode("in/a.pgm", 0o640);
    run("encode in/a.pgm same_group.jph");
    assert_eq!(get_mode("same_group.jph"), 0o640);
    // Only root can give a file to an arbitrary group.
    if std::os::unix::fs::chown(directory.path("in/a.pgm"), None, Some(54321)).is_ok() {
        run("encode in/a.pgm other_group.jph");
        assert_eq!(get_mode("other_group.jph"), 0o600);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs strace"]
fn replacements_and_new_directories_are_synced() {
    let directory = directory_with_two_images();
    let trace = |line: &str| {
        let script = format!("strace -f -y -o trace -e trace=fsync,/^rename $JPHAST {line} --threads 1");
        assert!(directory.make_shell(&script).status().unwrap().success());
        let text = String::from_utf8(directory.read("trace")).unwrap();
        text.lines().filter(|line| line.contains('(')).map(String::from).collect::<Vec<_>>()
    };
    let calls = trace("encode in new/out/");
    assert_eq!(calls.len(), 3, "{calls:#?}");
    // The directories are synced in any order.
    assert_contains(&calls.concat(), "/new>)");
    assert_contains(&calls.concat(), "/new/out>)");

    let calls = trace("encode in new/out/ --force");
    let is_sync: Vec<_> = calls.iter().map(|call| call.contains("fsync(")).collect();
    assert_eq!(is_sync, [true, false, true, false, true], "{calls:#?}");
    assert!(calls[4].contains("/new/out>)"), "{calls:#?}");
}
