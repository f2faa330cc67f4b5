//! Each detector reports a faulty kernel, and accepts the fixed version of that kernel.

use crate::harness::{OUTPUT_BYTES, run_body, run_with_launch};
use jphast_gpu_sim::{FaultKind, Launch};

/// Runs `body` in one block of two warps.
fn find_faults(body: &str) -> Vec<FaultKind> {
    run_body(body, 1, 64).fault_kinds()
}

/// Asserts that `template` causes one fault of `kind` with `faulty` in place of each `?`, and none with `fixed`.
#[track_caller]
fn assert_detects(kind: FaultKind, template: &str, faulty: &str, fixed: &str) {
    assert_eq!(find_faults(&template.replace('?', faulty)), [kind], "faulty kernel");
    assert_eq!(find_faults(&template.replace('?', fixed)), [], "fixed kernel");
}

#[test]
fn detects_out_of_bounds_and_misaligned_accesses() {
    assert_detects(FaultKind::OutOfBounds, "st.global.u32 [global_word+?], tid;", "256", "0");
    assert_detects(FaultKind::OutOfBounds, "ld.global.u8 x, [global_word+?];", "-1", "3");
    assert_detects(FaultKind::OutOfBounds, "ld.shared.u32 x, [shared_word+?];", "4", "0");
    assert_detects(FaultKind::OutOfBounds, "st.local.u16 [local_word+?], tid;", "4", "2");
    assert_detects(
        FaultKind::OutOfBounds,
        "? ld.u32 x, [shared_word];",
        "",
        "cvta.shared.u64 shared_word, shared_word;",
    );
    assert_detects(FaultKind::Misaligned, "ld.global.u32 x, [output+?];", "2", "4");
    assert_detects(FaultKind::Misaligned, "ld.global.v4.u32 {a, b, c, d}, [output+?];", "8", "16");
}

#[test]
fn detects_uses_of_uninitialised_values() {
    let branch = "add.u32 x, x, 1; setp.eq.u32 p0, x, 0; @p0 bra end; end:";
    assert_detects(FaultKind::Uninitialised, &format!("? {branch}"), "", "mov.u32 x, 0;");
    assert_detects(
        FaultKind::Uninitialised,
        &format!("? ld.global.u32 x, [global_word]; {branch}"),
        "",
        "st.global.u32 [global_word], tid;",
    );
    assert_detects(
        FaultKind::Uninitialised,
        &format!("st.shared.u? [shared_word], tid; ld.shared.u32 x, [shared_word]; {branch}"),
        "16",
        "32",
    );
    assert_detects(FaultKind::Uninitialised, &format!("selp.u32 x, tid, uninitialised, ?; {branch}"), "is_odd", "1");
    assert_detects(
        FaultKind::Uninitialised,
        "and.b64 x, uninitialised, ?; add.u64 x, x, output; ld.global.u32 y, [x];",
        "4",
        "0",
    );
    for (value, expected) in [("uninitialised", &[FaultKind::Uninitialised][..]), ("tid", &[])] {
        let mut run = run_body(&format!("st.global.u32 [global_word], {value};"), 1, 64);
        run.device.read(run.output_address, OUTPUT_BYTES);
        assert_eq!(run.fault_kinds(), expected, "copying `{value}` to the host");
    }
}

#[test]
fn detects_divergent_barriers_and_collectives() {
    // Without the flags in kernels/build-ptx, the compiler duplicates a barrier into both branches like this.
    assert_detects(
        FaultKind::DivergentBarrier,
        "@? bra a; bar.sync 0; bra b; a: bar.sync 0; b:",
        "is_odd",
        "!is_odd bra a; @is_odd",
    );
    let shuffle = "shfl.sync.bfly.b32 x, tid, 2, 31";
    assert_detects(
        FaultKind::DivergentWarp,
        &format!("@is_odd bra a; {shuffle}, ?; a: bar.sync 0;"),
        "-1",
        "0x55555555",
    );
    assert_detects(FaultKind::DivergentWarp, "vote.sync.any.pred x, is_odd, ?;", "0xFFFF", "-1");
    assert_detects(
        FaultKind::Uninitialised,
        "@is_odd exit; shfl.sync.bfly.b32 x, shared_word, ?, 31, -1; ld.shared.u32 y, [x];",
        "1",
        "2",
    );
}

#[test]
fn detects_races() {
    let sync = "bar.sync 0;";
    let warp_sync = "bar.warp.sync -1;";
    assert_detects(
        FaultKind::Race,
        "st.shared.u32 [shared_word], tid; ? ld.shared.u32 x, [neighbour_word];",
        "",
        warp_sync,
    );
    assert_detects(
        FaultKind::Race,
        "ld.shared.u32 x, [neighbour_word]; ld.shared.u32 x, [shared_word]; ? st.shared.u32 [shared_word], tid;",
        "",
        warp_sync,
    );
    assert_detects(
        FaultKind::Race,
        "st.shared.u32 [shared_word], tid; ? ld.shared.u32 x, [shared_words];",
        warp_sync,
        sync,
    );
    assert_detects(
        FaultKind::Race,
        "st.global.u32 [global_word], tid; ? ld.global.u32 x, [output];",
        "shfl.sync.up.b32 y, tid, 1, 0, -1;",
        sync,
    );
    assert_detects(FaultKind::Race, "?.u32 [shared_words], tid;", "st.shared", "red.shared.add");
    assert_detects(FaultKind::SameValueStore, "st.global.u32 [?], 5;", "output", "global_word");
    let two_blocks = run_body("mov.u32 b, %ctaid.x; bar.sync 0; st.global.u32 [global_word], b;", 2, 64);
    assert_eq!(two_blocks.fault_kinds(), [FaultKind::Race]);
}

#[test]
fn detects_race_in_warp_synchronous_reduction() {
    let step = |stride| {
        format!(
            "ld.volatile.shared.u32 x, [shared_word+{stride}]; ? max.u32 tid, tid, x; st.volatile.shared.u32 [shared_word], tid; ?"
        )
    };
    let start = "st.shared.u32 [shared_word], tid; bar.sync 0; setp.ge.u32 idle, tid, 32; @idle exit;";
    assert_detects(FaultKind::Race, &[start, &step(128), &step(64), &step(32)].concat(), "", "bar.warp.sync -1;");
}

#[test]
fn distinguishes_same_value_stores_from_races() {
    for destination in ["global.u32 [output]", "shared.u32 [shared_words]"] {
        assert_eq!(find_faults(&format!("st.{destination}, 5;")), [FaultKind::SameValueStore]);
        assert_eq!(find_faults(&format!("st.{destination}, parity;")), [FaultKind::Race]);
    }
    // A load races with a store regardless of the stored value.
    assert_eq!(find_faults("ld.shared.u32 x, [neighbour_word]; st.shared.u32 [shared_word], 5;"), [FaultKind::Race]);
}

#[test]
fn detects_invalid_launches_traps_and_hangs() {
    let invalid_launches = [(0, 32, 1), (1, 0, 1), (1, 65, 1), (1, 32, 2), (1 << 31, 32, 1)];
    for case @ (block_count, thread_count, argument_count) in invalid_launches {
        let run =
            run_with_launch("", &|address| Launch::line(block_count, thread_count, &vec![address; argument_count]));
        assert_eq!(run.fault_kinds(), [FaultKind::Launch], "{case:?}");
        assert!(run.device.counts.is_empty(), "{case:?} was executed");
    }
    assert_detects(FaultKind::Launch, ".shared .b8 more[?];", "49152", "48000");
    assert_detects(FaultKind::Trap, "setp.eq.u32 p0, tid, ?; @p0 trap;", "63", "64");
    assert_detects(FaultKind::Unsupported, "setp.eq.u32 p0, tid, ?; @p0 barrier.sync 1, 32;", "63", "64");
    assert_eq!(find_faults("again: bra again;"), [FaultKind::Hang]);
}
