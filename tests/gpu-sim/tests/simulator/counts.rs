//! The counters of instructions, global memory traffic and bank conflicts.

use crate::harness::{KERNEL_NAME, run_body};
use jphast_gpu_sim::{Counts, Traffic};

/// Runs `body` in one warp, with 4 KiB of shared memory at `large_array`.
#[track_caller]
fn measure_warp(body: &str) -> Counts {
    let device = run_body(&format!(".shared .b8 large_array[4096]; {body}"), 1, 32).device;
    assert_eq!(device.faults, []);
    device.counts[KERNEL_NAME]
}

#[test]
fn counts_reconverged_lanes_once() {
    let count_instructions = |body| measure_warp(body).instructions;
    let tail = "mov.u32 x, 0;".repeat(100);
    // The odd lanes' branch target is placed after the reconvergence point.
    let branching = format!("@is_odd bra far; back: {tail} exit; far: mov.u32 x, 1; bra back;");
    // The odd lanes run two iterations, and the even lanes one.
    let looping = format!("add.u32 n, parity, 1; top: sub.u32 n, n, 1; setp.ne.u32 p0, n, 0; @p0 bra top; {tail}");
    assert_eq!(count_instructions(&branching), count_instructions(&tail) + 3);
    assert_eq!(count_instructions(&looping), count_instructions(&tail) + 7);
}

#[test]
fn counts_global_bytes_and_sectors() {
    // Returns `(bytes, sectors)` for reads and for writes.
    let measure_traffic = |body| {
        let Counts { read, written, .. } = measure_warp(body);
        [read, written].map(|Traffic { bytes, sectors }| (bytes, sectors))
    };
    assert_eq!(measure_traffic("ld.global.u32 x, [global_word];"), [(128, 4), (0, 0)]);
    assert_eq!(measure_traffic("st.global.u32 [global_word+4], tid;"), [(0, 0), (128, 5)]);
    assert_eq!(measure_traffic("ld.global.v4.u32 {a, b, c, d}, [output];"), [(512, 1), (0, 0)]);
    assert_eq!(
        measure_traffic("@is_odd st.u8 [global_word], tid; @is_odd st.u8 [global_word+1], tid;"),
        [(0, 0), (32, 8)]
    );
    assert_eq!(
        measure_traffic("mad.wide.u32 a, parity, 128, output; red.global.add.u32 [a], 1;"),
        [(128, 2), (128, 2)]
    );
    assert_eq!(
        measure_traffic("cvta.shared.u64 a, shared_word; selp.b64 a, a, output, is_odd; ld.u16 x, [a];"),
        [(32, 1), (0, 0)]
    );
}

#[test]
fn counts_bank_conflicts() {
    // The type and destination of a load, the distance in bytes between lanes, and the expected conflicts.
    let loads = [
        ("u32 x", 4, 0),
        ("u32 x", 0, 0),
        ("u8 x", 1, 0),
        ("u32 x", 8, 1),
        ("u32 x", 12, 0),
        ("u8 x", 128, 31),
        ("u64 x", 8, 0),
        ("u64 x", 16, 2),
        ("v4.u32 {w, x, y, z}", 16, 0),
        ("v4.u32 {w, x, y, z}", 128, 28),
    ];
    for (load, stride, expected) in loads {
        let body = format!("mad.lo.u32 a, tid, {stride}, large_array; ld.shared.{load}, [a];");
        assert_eq!(measure_warp(&body).bank_conflicts, expected, "{body}");
    }
    assert_eq!(measure_warp("mad.lo.u32 a, parity, 128, large_array; ld.shared.u32 x, [a];").bank_conflicts, 1);
    assert_eq!(measure_warp("mad.lo.u32 a, tid, 128, large_array; @is_odd st.shared.u32 [a], tid;").bank_conflicts, 15);
}

#[test]
fn sums_counts_over_warps_and_blocks() {
    let body = "ld.global.u32 x, [global_word]; mad.lo.u32 a, parity, 128, shared_words; ld.shared.u32 x, [a];";
    let total = run_body(body, 3, 64).device.counts[KERNEL_NAME];
    let warp_count = 6;
    assert_eq!(total.read, Traffic { bytes: warp_count * 128, sectors: warp_count * 4 });
    assert_eq!(total.bank_conflicts, warp_count);
}
