//! The firmware on a Cortex-M4F under QEMU.

use crate::harness::{
    QEMU, SCENE, assert_dead_sensor_is_reported, assert_fault_drops_one_frame, assert_matches_library, run_command,
};
use jphast_core::camera::{Packing, Pixels, Setup};
use jphast_core::{Bayer, Simd};
use std::process::Command;

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn writes_same_bytes_as_library() {
    assert_matches_library(QEMU);
}

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn handles_injected_faults() {
    assert_fault_drops_one_frame(QEMU, "power-loss", "power lost");
    assert_fault_drops_one_frame(QEMU, "silent-sensor --log", "sensor silent");
    assert_dead_sensor_is_reported(QEMU);
}

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn stores_frames_with_real_interrupt() {
    let output = Command::new(QEMU).arg("--wiring").output().unwrap();
    assert_eq!(output.status.code(), Some(0), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn meets_deadline_of_other_async_task() {
    let output = Command::new(QEMU).args(["--run", "cooperative"]).output().unwrap();
    assert_eq!(output.status.code(), Some(0), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn excludes_dropped_frames_from_instruction_count() {
    let measure_instructions = |fault: &str| {
        run_command(QEMU, &format!("{SCENE} --fault {fault}")).report["instructions_per_sample"].as_f64().unwrap()
    };
    let fault_free = measure_instructions("none");
    let with_dropped_frame = measure_instructions("overrun");
    assert!((fault_free - with_dropped_frame).abs() < 1.0, "got {with_dropped_frame}, expected {fault_free}");
}

/// Emulation is slow, so this runs short frames, and checks that tall frames need the same workspace.
#[test]
#[ignore = "needs qemu-system-arm, and the Cortex-M target or rust-src"]
fn meets_ram_and_instruction_limits() {
    for (width, max_ram_kib) in [(1920, 256), (3840, 512)] {
        let result = run_command(QEMU, &format!("--scene {width}x192 --bayer RGGB"));
        result.assert_succeeded();
        let report = result.report;
        assert_eq!(report["lossless"], true);
        assert!(report["stack_bytes"].as_u64().unwrap() > 1000, "the stack was not measured: {report}");
        assert!(report["ram_bytes"].as_u64().unwrap() <= max_ram_kib << 10, "{report}");
        assert!((40.0..=80.0).contains(&report["instructions_per_sample"].as_f64().unwrap()), "{report}");

        let tall_setup = Setup::new(width, 4000, Pixels::Bayer(Bayer::Rggb), Packing::Raw12);
        assert_eq!(report["workspace_bytes"], tall_setup.workspace_len(Simd::Scalar));
    }
}
