//! Compares instructions with results derived by hand from the PTX ISA, mostly in edge cases that real kernels miss.

use crate::harness::run_body;
use jphast_gpu_sim::{Device, FaultKind, Launch, Module};

const CHECKED_LANE: u64 = 5;

/// Runs each body in one warp, and asserts that it leaves the expected value in register `x` of [`CHECKED_LANE`].
#[track_caller]
fn assert_results(cases: &[(&str, u32)]) {
    for &(body, expected) in cases {
        let mut run = run_body(&format!("{body}; st.u32 [global_word], x;"), 1, 32);
        let bytes = run.device.read(run.output_address + 4 * CHECKED_LANE, 4);
        assert_eq!(run.device.faults, [], "{body}");
        assert_eq!(u32::from_le_bytes(bytes.try_into().unwrap()), expected, "{body}");
    }
}

#[test]
fn executes_integer_arithmetic() {
    assert_results(&[
        ("mad.hi.s32 x, -2, 0x40000000, 3", 2),
        ("mul.hi.u64 x, -1, -1", 0xFFFF_FFFE),
        ("mul.wide.s16 x, 0xFFFF, 3", -3i32 as u32),
        ("mul24.lo.s32 x, 0x1FFFFFF, 3", -3i32 as u32),
        ("mad24.hi.u32 x, 0x800000, 0x800000, 1", 0x4000_0001),
        ("add.sat.s32 x, 0x7FFFFFFF, tid", 0x7FFF_FFFF),
        ("sub.sat.s32 x, 0x80000000, tid", 0x8000_0000),
        ("min.s16 x, 0x8000, tid", 0x8000),
        ("abs.s16 x, 0xFFFE", 2),
        ("set.hi.u32.u32 x, -1, tid", u32::MAX),
        ("set.lt.f32.s32 x, -1, tid", 1f32.to_bits()),
        ("slct.u32.s32 x, 1, 2, -1", 2),
        ("slct.u32.f32 x, 1, 2, 0f80000000", 1),
    ]);
}

#[test]
fn executes_bit_instructions() {
    assert_results(&[
        ("bfe.s32 x, 0xA50, 8, 4", 0xFFFF_FFFA),
        ("bfe.s32 x, 0x80000000, 30, 8", 0xFFFF_FFFE),
        ("bfe.s32 x, -1, 3, 0", 0),
        ("bfind.u32 x, tid", 2),
        ("bfind.s32 x, -6", 2),
        ("bfind.s64 x, -1", u32::MAX),
        ("bfind.shiftamt.u64 x, tid", 61),
        ("shf.l.clamp.b32 x, 1, 2, 40", 1),
        ("shf.r.clamp.b32 x, 1, 2, 40", 2),
        ("shf.r.wrap.b32 x, 0, 1, 40", 1 << 24),
        ("lop3.b32 x, 0xFF00, 0x1234, 0x5678, 0xCA", 0x1278),
        ("cnot.b32 x, tid", 0),
        ("bmsk.clamp.b32 x, 28, 40", 0xF000_0000),
        ("szext.wrap.s32 x, tid, 35", 0xFFFF_FFFD),
        ("prmt.b32 x, 0x33221180, 0x77665544, 0x8740", 0xFF77_4480),
        ("prmt.b32.b4e x, 0x33221100, 0x77665544, 1", 0x6677_0011),
    ]);
}

#[test]
fn executes_float_arithmetic() {
    assert_results(&[
        // (1 + 2^-23)(1 - 2^-23) - 1, which is 0 unless it is fused.
        ("fma.rn.f32 x, 0f3F800001, 0f3F7FFFFE, 0fBF800000", (-2f32.powi(-46)).to_bits()),
        ("add.rn.f32 x, 0f00000001, 0f00000001", 2),
        ("add.rn.ftz.f32 x, 0f00000001, 0f00000001", 0),
        ("min.f32 x, 0f00000000, 0f80000000", 0x8000_0000),
        ("max.f32 x, 0f7FC00000, 0fBF800000", 0xBF80_0000),
        ("setp.ne.f32 x, 0f7FC00000, 0f00000000", 0),
        ("setp.neu.f32 x, 0f7FC00000, 0f00000000", 1),
    ]);
}

#[test]
fn converts_with_each_rounding_mode() {
    let assert_for_each_rounding = |template: &str, results: [u32; 4]| {
        for (rounding, result) in ["rn", "rz", "rm", "rp"].into_iter().zip(results) {
            assert_results(&[(&template.replace('?', rounding), result)]);
        }
    };
    assert_for_each_rounding("cvt.?i.s32.f32 x, 0fC0200000", [-2, -2, -3, -2].map(i32::cast_unsigned));
    assert_for_each_rounding("cvt.?i.f32.f32 x, 0f40600000", [4.0, 3.0, 3.0, 4.0].map(f32::to_bits));
    assert_for_each_rounding("cvt.?.f32.s32 x, -16777219", [0xCB80_0002, 0xCB80_0001, 0xCB80_0002, 0xCB80_0001]);
    assert_for_each_rounding(
        "cvt.?.f32.f64 x, 0d3FF0000000000001",
        [0x3F80_0000, 0x3F80_0000, 0x3F80_0000, 0x3F80_0001],
    );
    assert_for_each_rounding(
        "cvt.?.f32.f64 x, 0d7FE0000000000000",
        [f32::INFINITY, f32::MAX, f32::MAX, f32::INFINITY].map(f32::to_bits),
    );
    assert_results(&[
        ("cvt.sat.u8.s32 x, -1", 0),
        ("cvt.sat.s16.u32 x, -1", 0x7FFF),
        ("cvt.rni.u16.f32 x, 0f7F800000", 0xFFFF),
        ("cvt.rzi.s32.f32 x, 0f7FC00000", 0),
        ("cvt.sat.f32.f32 x, 0f40600000", 1f32.to_bits()),
    ]);
}

#[test]
fn executes_warp_collectives() {
    assert_results(&[
        ("redux.sync.add.u32 x, tid, -1", 496),
        ("sub.s32 y, tid, 9; redux.sync.min.s32 x, y, -1", -9i32 as u32),
        ("@!is_odd exit; redux.sync.and.b32 x, tid, 0xAAAAAAAA", 1),
        ("match.any.sync.b32 x, parity, -1", 0xAAAA_AAAA),
        ("match.all.sync.b32 x, parity, -1", 0),
        ("match.all.sync.b64 y|x, output, -1", 1),
        ("vote.sync.uni.pred x, is_odd, -1", 0),
        ("vote.sync.uni.pred x, 0, -1", 1),
        ("shfl.sync.up.b32 y|x, tid, 5, 0, -1", 1),
        ("shfl.sync.up.b32 y|x, tid, 6, 0, -1", 0),
        ("@!is_odd exit; activemask.b32 x", 0xAAAA_AAAA),
        ("mov.u32 x, %lanemask_lt", 0x1F),
        ("mov.u32 x, %lanemask_gt", !0x3F),
    ]);
}

#[test]
fn executes_atomics() {
    // The operation, its operands, and the expected value in memory, which is 6 beforehand.
    let cases = [
        ("and.b32", "3", 2),
        ("xor.b32", "3", 5),
        ("max.s32", "-1", 6),
        ("max.u32", "-1", u32::MAX),
        ("inc.u32", "6", 0),
        ("inc.u32", "7", 7),
        ("dec.u32", "4", 4),
        ("dec.u32", "6", 5),
        ("exch.b32", "9", 9),
        ("cas.b32", "6, 9", 9),
        ("cas.b32", "5, 9", 6),
        ("add.f32", "0f3F800000", 1f32.to_bits()),
    ];
    for (operation, operands, expected) in cases {
        let body = format!("st.shared.u32 [shared_word], 6; atom.shared.{operation} old, [shared_word], {operands};");
        assert_results(&[
            (&format!("{body} ld.shared.u32 x, [shared_word]"), expected),
            (&format!("{body} mov.u32 x, old"), 6),
        ]);
    }
}

#[test]
fn requires_and_uses_host_bindings() {
    let ptx = ".target sm_11 \n .tex .u64 texture; .extern .func (.param .f64 y) function (.param .f64 x);
        .entry k(.param .u64 p) { .param .f64 argument; .param .f64 result;
        tex.1d.v4.f32.s32 {a, b, c, d}, [texture, {%tid.x, 0, 0, 0}]; add.f32 a, a, d; cvt.f64.f32 a, a;
        st.param.f64 [argument], a; call.uni (result), function, (argument); ld.param.f64 a, [result];
        ld.param.u64 output, [p]; mad.wide.u32 global_word, %tid.x, 8, output; st.f64 [global_word], a; }";
    let mut device = Device::default();
    // `sm_11` flushes the two subnormal values to 0.
    let texels = device.upload([1e-40f32, 0.0, 0.0, 1e-40, 2.0, 0.0, 0.0, 7.0].map(f32::to_le_bytes).as_flattened());
    let bindings: [&dyn Fn(&mut Module); 3] =
        [&|module| module.bind_texture("texture", texels), &Module::allow_inexact, &|module| {
            module.define("function", f64::sqrt)
        }];
    let mut module = device.load(ptx).unwrap();
    let output = device.allocate(24);
    for (bind, dependent_opcode) in bindings.into_iter().zip(["tex", "add", "call"]) {
        let error = module.kernel("k").unwrap_err();
        assert!(error.contains(dependent_opcode), "expected `{dependent_opcode}` in: {error}");
        bind(&mut module);
    }
    device.launch(&module.kernel("k").unwrap(), &Launch::line(1, 3, &[output]));
    assert_eq!(device.read(output, 16), [0f64, 3.0].map(f64::to_le_bytes).as_flattened());
    // The third thread fetches beyond the texture.
    let fault_kinds: Vec<_> = device.faults.iter().map(|fault| fault.kind).collect();
    assert_eq!(fault_kinds, [FaultKind::OutOfBounds]);
}
