//! Y4M and raw video in both directions, and `--bit-rate`.

use crate::harness::*;
use crate::images::*;

/// As FFmpeg writes it, for 6x4 pixels.
const HEADER: &str = "YUV4MPEG2 W6 H4 F30000:1001 It A16:15 C420mpeg2 XYSCSS=420MPEG2 XCOLORRANGE=LIMITED";
const FRAME_LEN: usize = 36;

fn make_y4m(header: &str, frame_len: usize, frame_count: usize) -> Vec<u8> {
    let samples = make_pattern_samples(frame_len, frame_count);
    let frames = samples.chunks(frame_len).flat_map(|frame| [b"FRAME\n", frame].concat());
    format!("{header}\n").bytes().chain(frames).collect()
}

fn directory_with_frames(frame_count: usize) -> TestDirectory {
    let directory = TestDirectory::with_file("clip.y4m", &make_y4m(HEADER, FRAME_LEN, frame_count));
    directory.run("encode clip.y4m frames/ --verify");
    directory
}

#[test]
fn round_trips_y4m_byte_for_byte() {
    let cases = [
        (HEADER, FRAME_LEN),
        ("YUV4MPEG2 W5 H3 F25:1", 27),
        ("YUV4MPEG2 W5 H3 F50:2 Ib A0:0 C411 XCOLORRANGE=FULL", 27),
        ("YUV4MPEG2 W3 H2 F24:1 Ip C422p16", 28),
        ("YUV4MPEG2 W3 H2 F24:1 Ip C444alpha", 24),
        ("YUV4MPEG2 W3 H2 F24:1 Ip Cmono16", 12),
    ];
    for (header, frame_len) in cases {
        let clip = make_y4m(header, frame_len, 3);
        let directory = TestDirectory::with_file("clip.y4m", &clip);
        directory.run("encode clip.y4m frames/");
        directory.run_silently("decode frames out.y4m --threads 3");
        assert_eq!(directory.read("out.y4m"), clip, "{header}");
    }
    let mixed_interlacing = b"YUV4MPEG2 W2 H1 F25:1 Im Cmono\nFRAME Itii\nab";
    assert_eq!(round_trip(mixed_interlacing, "y4m"), mixed_interlacing);
}

#[test]
fn round_trips_raw_frames_and_adds_frame_rate() {
    let video = make_pattern_samples(FRAME_LEN, 3);
    let directory = TestDirectory::with_file("clip.yuv", &video);
    let options = "--raw 6x4 --layout yuv420";
    directory.assert_rejected(&format!("encode clip.yuv x.jph {options}"), 1, "if these are 3 frames, to encode each");
    directory.run(&format!("encode clip.yuv frames/ {options} --verify"));
    directory.run_silently("decode frames out.yuv");
    assert_eq!(directory.read("out.yuv"), video);
    assert_eq!(directory.run("decode frames out.y4m").stderr.matches("the frame rate is unknown").count(), 1);
    directory.run_silently("decode frames out.y4m --force --frame-rate 50");
    assert_eq!(directory.read("out.y4m"), make_y4m("YUV4MPEG2 W6 H4 F50:1 C420jpeg", FRAME_LEN, 3));

    directory.run(&format!("encode clip.yuv frames/ {options} --frame-rate 23.976 --force"));
    directory.run_silently("decode frames out.y4m --force");
    assert!(directory.read("out.y4m").starts_with(b"YUV4MPEG2 W6 H4 F24000:1001 "));
    directory.assert_rejected("encode clip.yuv odd/ --raw 5x4", 1, "108 bytes of samples, expected 20");
}

#[test]
fn rejects_truncated_and_invalid_y4m() {
    let clip = make_y4m(HEADER, FRAME_LEN, 3);
    let cases: [(&[u8], _); _] = [
        (&clip[..clip.len() - 1], "it is truncated: frame 3 has 35 bytes of samples, expected 36"),
        (&clip[..clip.len() - FRAME_LEN - 2], "invalid header of frame 3: it is truncated"),
        (&clip[..=HEADER.len()], "it has no frames"),
        (&[&clip, &b"FRAMES\n"[..]].concat(), "frame 4: it does not start with FRAME"),
        (b"YUV4MPEG2 W0 H4\n", "W must be a positive integer"),
        (b"YUV4MPEG2 W4294967295 H4294967295 C444p16\nFRAME\n", "it is truncated: frame 1 has 0 bytes"),
        (b"YUV4MPEG2 W2 H2 C440\n", "colour space 440 is not supported"),
    ];
    for (input, cause) in cases {
        TestDirectory::with_file("in", input).assert_rejected("encode in frames/", 1, cause);
    }
    TestDirectory::with_file("in", &clip).assert_rejected("encode in x.jph", 1, "it has 3 frames");
}

#[cfg(unix)]
#[test]
fn encodes_frames_from_a_pipe_and_decodes_them_to_one() {
    let directory = directory_with_frames(3);
    let script = "cat clip.y4m | $JPHAST encode - piped/ --verify && $JPHAST decode piped - --extension y4m >out.y4m";
    expect_status(&mut directory.make_shell(script), 0);
    assert_eq!(directory.read("piped/frame_000003.jph"), directory.read("frames/clip_000003.jph"));
    assert_eq!(directory.read("out.y4m"), directory.read("clip.y4m"));

    let lines = expect_failure(&mut directory.make_shell("printf abcdefghij | $JPHAST encode - raw/ --raw 2x2"));
    assert_contains(&lines[0], "it is truncated: frame 3 has 2 bytes of samples, expected 4");
    assert_contains(&lines[1], "2 converted, 0 skipped, 1 failed");
}

#[test]
fn orders_frames_by_number_and_rejects_gaps() {
    let directory = directory_with_frames(3);
    let rename = |from, to| std::fs::rename(directory.path(from), directory.path(to)).unwrap();
    rename("frames/clip_000001.jph", "frames/9.jph");
    rename("frames/clip_000002.jph", "frames/10.jph");
    rename("frames/clip_000003.jph", "frames/12.jph");
    directory.assert_rejected("decode frames out.y4m", 1, "frames/10.jph and frames/12.jph are not consecutive");
    directory.run("decode frames/9.jph frames/10.jph frames/12.jph named.y4m");
    rename("frames/12.jph", "frames/11.jph");
    directory.run("decode frames out.y4m");
    assert_eq!(directory.read("out.y4m"), directory.read("clip.y4m"));
    assert_eq!(directory.read("named.y4m"), directory.read("clip.y4m"));
}

#[test]
fn invalid_frame_leaves_no_video() {
    let directory = directory_with_frames(4);
    directory.write("other.y4m", &make_y4m(&HEADER.replace("It", "Ib"), FRAME_LEN, 1));
    directory.write("rgb.ppm", &make_textured_ppm(6, 4));
    let assert_rejected = |cause| directory.assert_rejected("decode frames out.y4m --threads 3", 1, cause);
    directory.run("encode other.y4m frames/clip_000002.jph --force");
    assert_rejected("jphast: frames/clip_000002.jph: this frame is YUV4MPEG2 W6 H4 F30000:1001 Ib");
    directory.run("encode rgb.ppm frames/clip_000002.jph --force");
    assert_rejected("jphast: frames/clip_000002.jph: the image is RGB");
    let frame = directory.read("frames/clip_000001.jph");
    directory.write("frames/clip_000002.jph", &frame[..frame.len() - 20]);
    assert_rejected("jphast: frames/clip_000002.jph: ");
}

#[test]
fn resumes_video_with_missing_frames() {
    let directory = directory_with_frames(3);
    let clip = directory.read("clip.y4m");
    directory.write("out.y4m", &make_y4m(HEADER, FRAME_LEN, 2));
    directory.assert_rejected("decode frames out.y4m", 1, "out.y4m exists");
    directory.run("decode frames out.y4m --skip-existing");
    assert_eq!(directory.read("out.y4m"), clip);
    directory.write("frames/clip_000002.jph", b"not read");
    directory.run_silently("decode frames out.y4m --skip-existing");
}

#[test]
fn bit_rate_equals_bytes_for_each_frame() {
    let directory = TestDirectory::with_file("clip.y4m", &make_y4m("YUV4MPEG2 W64 H64 F30000:1001 Cmono", 4096, 2));
    let encode = |options: &str| {
        directory.run(&format!("encode clip.y4m out/ --force --extension j2c {options}"));
        directory.read("out/clip_000002.j2c")
    };
    // 240,000 * 1001 / 30,000 / 8 = 1001
    assert_eq!(encode("--bit-rate 240k"), encode("--bytes 1001"));
    assert_eq!(encode("--bit-rate 0.24M --frame-rate 50"), encode("--bytes 600"));
    directory.write("still.pgm", GREY_PGM);
    directory.assert_rejected("encode still.pgm x.jph --bit-rate 1M", 1, "--bit-rate requires --frame-rate");
    directory.assert_rejected("encode still.pgm x.jph --bit-rate 1m", 2, "expected bits per second");
    directory.assert_rejected("decode out/clip_000001.j2c x.png --frame-rate 24", 2, "only to a Y4M output");
}
