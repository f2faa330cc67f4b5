//! The firmware on the simulated board, run natively through the command.

use crate::harness::{
    NATIVE, SCENE, assert_dead_sensor_is_reported, assert_fault_drops_one_frame, assert_matches_library, run_command,
    run_in_directory, run_with_input,
};

#[test]
fn writes_same_bytes_as_library() {
    assert_matches_library(NATIVE);
}

#[test]
fn drops_frame_after_sensor_timeout() {
    assert_fault_drops_one_frame(NATIVE, "silent-sensor", "sensor silent");
}

#[test]
fn fails_if_sensor_never_responds() {
    assert_dead_sensor_is_reported(NATIVE);
}

#[test]
fn drops_frame_with_truncated_line() {
    assert_fault_drops_one_frame(NATIVE, "overrun", "line overrun");
}

#[test]
fn drops_frames_that_overflow_queue() {
    let result = run_command(NATIVE, &format!("{SCENE} --line-us 50"));
    assert_eq!(result.report["queue_peak"], 12);
    assert_eq!(result.frame_statuses(), ["dropped: line overrun"; 3]);
    assert_eq!(result.outputs, [None, None, None]);
}

#[test]
fn drops_frame_after_store_timeout() {
    assert_fault_drops_one_frame(NATIVE, "stall", "store stalled");
    assert_fault_drops_one_frame(NATIVE, "stall --link", "store stalled");
}

#[test]
fn drops_frames_while_store_is_full() {
    assert_fault_drops_one_frame(NATIVE, "full", "store full");
    let result = run_command(NATIVE, &format!("{SCENE} --flash 30"));
    assert_eq!(result.frame_statuses(), ["lossless", "dropped: store full", "dropped: store full"]);
}

#[test]
fn keeps_newest_frames_if_log_wraps() {
    let scene = "--scene 160x120 --bayer RGGB --frames 8";
    let all_frames = run_command(NATIVE, scene).outputs;
    let result = run_command(NATIVE, &format!("{scene} --flash 100 --wrap"));
    result.assert_succeeded();
    let erased_count = result.report["erased_frames"].as_u64().unwrap() as usize;
    assert!((3..=6).contains(&erased_count), "{}", result.report);
    assert!(result.outputs[..erased_count].iter().all(Option::is_none));
    assert!(result.outputs[erased_count..] == all_frames[erased_count..], "the outputs differ");

    for (fault, reason) in [("power-loss", "power lost"), ("stall", "store stalled")] {
        assert_fault_drops_one_frame(NATIVE, &format!("{fault} --flash 1024 --wrap"), reason);
    }
    let too_small = run_command(NATIVE, "--scene 160x120 --flash 8 --wrap --line-us 100000");
    assert_eq!(too_small.frame_statuses(), ["dropped: store full"]);
}

#[test]
fn drops_frame_that_flash_does_not_store() {
    // These chips have 3-byte and 4-byte addresses.
    for size_option in ["--flash 16384", "--flash 32768"] {
        assert_fault_drops_one_frame(NATIVE, &format!("write-protect {size_option}"), "store write-protected");
        assert_fault_drops_one_frame(NATIVE, &format!("worn-cells {size_option}"), "bad page in the store");
    }
}

#[test]
fn preserves_earlier_frames_after_reset_during_page_program() {
    assert_fault_drops_one_frame(NATIVE, "reset --flash 64", "power lost");
    assert_fault_drops_one_frame(NATIVE, "reset", "power lost");
}

#[test]
fn resumes_after_power_loss() {
    assert_fault_drops_one_frame(NATIVE, "power-loss", "power lost");
    assert_fault_drops_one_frame(NATIVE, "power-loss --link", "power lost");
}

/// The line rate is too high for any frame to be committed, so the log shows only that at least one is incomplete.
#[test]
fn reuses_numbers_of_uncommitted_frames_after_power_loss() {
    let result = run_command(NATIVE, "--scene 160x120 --frames 4 --line-us 100 --fault power-loss --fault-frame 2");
    let frames = result.report["frames"].as_array().unwrap();
    let frame_numbers: Vec<_> = frames.iter().map(|frame| frame["frame"].as_u64().unwrap()).collect();
    assert_eq!(frame_numbers, [0, 1, 2, 1]);
}

#[test]
fn force_removes_old_output_of_dropped_frame() {
    let directory = tempfile::tempdir().unwrap();
    let run_forced = |options: &str| run_in_directory(directory.path(), NATIVE, &format!("{SCENE} --force {options}"));
    let mut expected = run_forced("").outputs;

    assert_eq!(run_forced("--bytes 9").exit_code, Some(1));
    assert!(directory.path().join("out_1.j2c").exists(), "an invalid setup removed an old output");

    expected[1] = None;
    assert!(run_forced("--fault overrun --fault-frame 1").outputs == expected, "the outputs differ");
}

#[test]
fn output_depends_only_on_seed() {
    let run_with_seed = |seed: u64| run_command(NATIVE, &format!("--scene 64x40 --seed {seed}"));
    let first = run_with_seed(1);
    let second = run_with_seed(1);
    first.assert_succeeded();
    assert_eq!(first.report, second.report);
    assert!(first.outputs == second.outputs, "the same seed gave different outputs");
    assert!(first.outputs != run_with_seed(2).outputs, "different seeds gave the same output");
}

#[test]
fn encodes_yuv_with_subsampled_chroma() {
    let result = run_command(NATIVE, "--scene 64x40 --yuv --depth 8");
    result.assert_succeeded();
    let info = jphast::info(result.outputs[0].as_ref().unwrap()).unwrap();
    assert_eq!(info.format.components[1].subsampling, [2, 1]);
}

#[test]
fn stores_timestamp_of_each_frame() {
    let result = run_command(NATIVE, "--scene 64x40 --frames 3 --line-us 2000 --stripe 16 --timestamps");
    let read_timestamp = |file: &Option<Vec<u8>>| jphast::frame_metadata(file.as_ref().unwrap()).unwrap().timestamp_us;
    let timestamps: Vec<_> = result.outputs.iter().filter_map(read_timestamp).collect();
    // A frame has 40 lines, and 32 more of blanking.
    let periods_in_lines: Vec<_> = timestamps.windows(2).map(|pair| (pair[1] - pair[0]) / 2000).collect();
    assert_eq!(periods_in_lines, [72, 72]);
}

/// The sensor's packing is written independently of the encoder's unpacking.
#[test]
fn writes_same_bytes_for_each_packing() {
    let cases = [
        ("--bayer GRBG --depth 14", "--packing raw14"),
        ("--depth 12", "--packing u16-be --msb-aligned"),
        ("--depth 10", "--packing raw12 --msb-aligned --line-stride 128"),
        ("--pixels yuv420", "--packing u16 --line-stride 150"),
    ];
    for (format, packing) in cases {
        let expected = run_command(NATIVE, &format!("--scene 62x40 {format}"));
        let result = run_command(NATIVE, &format!("--scene 62x40 {format} {packing}"));
        result.assert_succeeded();
        assert!(result.outputs == expected.outputs, "{format} {packing}");
    }
}

#[test]
fn sends_ppm_file_in_each_colour_format() {
    // RGB565 represents these values exactly.
    let rgb = [255, 0, 255, 0, 255, 0, 0, 0, 0, 255, 255, 255];
    let encode = |options: &str| {
        let result = run_with_input(NATIVE, &[b"P6 2 2 255 ", &rgb[..]].concat(), &format!("in.pgm {options}"));
        result.assert_succeeded();
        jphast::decode::<u8>(result.outputs[0].as_ref().unwrap()).unwrap().into_samples()
    };
    for options in ["", "--packing rgb565", "--packing rgb565-be"] {
        assert_eq!(encode(options), rgb, "{options}");
    }
    assert_eq!(encode("--pixels yuv420"), [105, 150, 0, 255, 128, 128]);
    assert_eq!(encode("--pixels uyvy"), encode("--pixels yuyv"));
}

#[test]
fn prints_log_only_on_request() {
    let stderr = run_command(NATIVE, "--scene 64x40 --log").stderr;
    assert!(stderr.contains("INFO frame 0 is stored"), "{stderr}");
    assert_eq!(run_command(NATIVE, "--scene 64x40").stderr, "");
}

#[test]
fn rejects_invalid_input_with_its_cause() {
    let cases: [(&[u8], _, _, _); _] = [
        (b"P5 3 2 255 abcdef", "in.pgm --bayer RGGB", 1, "2x2"),
        (b"P5 2 2 255 abc", "in.pgm", 1, "truncated"),
        (b"P5 # 7\n#\n2 2\n255\n ab", "in.pgm", 1, "it has 3 bytes of samples, expected 4"),
        (b"P5 2 x", "in.pgm", 1, "no height"),
        (b"P5 2 1 0 ab", "in.pgm", 1, "the maximum value is 0"),
        (b"P5 2 1 15 ab", "in.pgm", 1, "above the file's maximum"),
        (b"P3 1 1 255 1 2 3", "in.pgm", 1, "not a binary PGM"),
        (b"P6 1 1 255 ab", "in.pgm", 1, "it has 2 bytes of samples, expected 3"),
        (b"P6 1 1 255 abc", "in.pgm --bayer RGGB", 1, "--bayer needs a PGM file"),
        (b"P5 2 2 255 abcd", "in.pgm --pixels yuv420", 1, "--pixels needs a PPM file"),
        (b"P5 2 2 255 abcd", "in.pgm --bytes 9", 1, "limit"),
        (b"", "in.pgm --scene 4x4", 2, "either PGM or PPM files or --scene"),
        (b"", "--scene 4x4 --frames 3 --fault stall --fault-frame 3", 2, "past the last frame"),
        (b"", "--scene 30000x64 --bayer RGGB --qemu .", 1, "the emulated board has"),
        (b"", "--scene 5x4 --bayer RGGB --qemu .", 1, "2x2"),
    ];
    for (input, options, exit_code, message) in cases {
        let result = run_with_input(NATIVE, input, options);
        result.assert_failed(exit_code, message);
        assert_eq!(result.outputs, [None], "{options}");
    }
}
