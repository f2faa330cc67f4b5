//! Checks the portable coder's trace against T.814 and the reference kernel's bytes, and its line buffers.

use fastrand::Rng;
use jphast_core::block::{
    Block, BlockTrace, Coding, Error, MelStep, Portable, QuadTrace, SLOT_LEN, Segments, Shape, StreamField,
};
use jphast_tests::blocks::{OwnedSegments, encode_block};
use jphast_tests::instruction_sets;
use jphast_tests::kernel_vectors::{decode_base64, load_block_cases};
use jphast_tests::random::check_random_cases;
use jphast_tests::random_blocks::{RandomBlock, random_shape};
use std::collections::HashSet;

/// The exponent of each MEL state (T.814 Table 2).
const MEL_EXPONENTS: [u32; 13] = [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5];

fn generate_block(rng: &mut Rng) -> RandomBlock {
    let shape = random_shape(rng);
    RandomBlock::new(rng, shape, 31)
}

fn append_field(stream: &mut Vec<bool>, field: StreamField) {
    assert_eq!(field.position, stream.len());
    assert_eq!(field.bits.unbounded_shr(field.len), 0);
    stream.extend((0..field.len).map(|bit| field.bits >> bit & 1 == 1));
}

/// Returns the MEL stream of `steps`, and checks their states and codewords.
fn encode_mel(steps: impl Iterator<Item = MelStep>) -> Vec<bool> {
    let mut expected = Vec::new();
    let mut actual = Vec::new();
    let mut state = 0;
    let mut run_len = 0;
    for step in steps {
        assert_eq!((step.state as usize, step.run_len), (state, run_len));
        if step.symbol {
            expected.extend((0..=MEL_EXPONENTS[state]).rev().map(|bit| run_len >> bit & 1 == 1));
            (state, run_len) = (state.saturating_sub(1), 0);
        } else if run_len + 1 == 1 << MEL_EXPONENTS[state] {
            expected.push(true);
            (state, run_len) = ((state + 1).min(12), 0);
        } else {
            run_len += 1;
        }
        append_field(&mut actual, step.codeword);
        assert_eq!(actual.len(), expected.len());
    }
    assert!(actual == expected);
    expected.extend((run_len > 0).then_some(true));
    expected
}

/// Concatenates the fields of `quads` to MagSgn, MEL and VLC.
fn assemble_streams(quads: &[QuadTrace]) -> [Vec<bool>; 3] {
    let mut magsgn = Vec::new();
    let mut vlc = Vec::new();
    for quad in quads {
        quad.magsgn.into_iter().for_each(|field| append_field(&mut magsgn, field));
        [quad.codeword, quad.pair_u_code].into_iter().for_each(|field| append_field(&mut vlc, field));
    }
    [magsgn, encode_mel(quads.iter().flat_map(|quad| quad.mel.into_iter().chain(quad.pair_mel))), vlc]
}

/// Returns the data bits of `bytes`, lowest first in each byte. `is_stuffed` receives the previous byte and the byte.
fn unstuff_bytes(bytes: impl Iterator<Item = u8>, mut previous: u8, is_stuffed: fn(u8, u8) -> bool) -> Vec<Vec<bool>> {
    let to_bits = |byte| {
        let bit_count = if is_stuffed(std::mem::replace(&mut previous, byte), byte) { 7 } else { 8 };
        (0..bit_count).map(|bit| byte >> bit & 1 == 1).collect()
    };
    bytes.map(to_bits).collect()
}

/// Checks that a decoder reads `streams` from `cleanup` (T.814 7.1), and that only padding follows MagSgn.
fn check_segment(cleanup: &[u8], streams: &[Vec<bool>; 3]) {
    let [body @ .., low, high] = cleanup else { panic!("Lcup is {}", cleanup.len()) };
    let (magsgn, suffix) = body.split_at(cleanup.len() - (usize::from(*high) << 4 | usize::from(low & 15)));
    let suffix = [suffix, &[low | 15]].concat();
    let follows_0xff = |previous, _| previous == 0xFF;
    let magsgn_bits = unstuff_bytes(magsgn.iter().copied().chain([0xFF]), 0, follows_0xff).concat();
    let mel_bytes = unstuff_bytes(suffix.iter().copied(), 0, follows_0xff);
    let mel_bits: Vec<_> = mel_bytes.iter().flat_map(|bits| bits.iter().rev().copied()).collect();
    let vlc_bytes =
        unstuff_bytes(suffix.iter().rev().copied(), 0xFF, |previous, byte| previous > 0x8F && byte & 0x7F == 0x7F);
    let vlc_bits = &vlc_bytes.concat()[4..];
    assert!(magsgn_bits.starts_with(&streams[0]) && magsgn_bits[streams[0].len()..].iter().all(|&bit| bit));
    assert!(mel_bits.starts_with(&streams[1]));
    assert!(vlc_bits.starts_with(&streams[2]));
}

/// Returns the rows of T.814 Annex C: table, context, rho, u_off, e_k, e_1, codeword and length.
fn load_cxtvlc_rows() -> HashSet<Vec<u32>> {
    let lines = include_str!("../../../core/src/block/cxtvlc.csv").lines().skip(1);
    lines.map(|line| line.split(',').map(|field| field.parse().unwrap()).collect()).collect()
}

/// Checks the fields of `quad` with the equations of T.814 7.3. `sample_at` returns a cleanup sample relative to it.
fn check_quad(quad: &QuadTrace, sample_at: impl Fn(isize, isize) -> i64, cxtvlc_rows: &HashSet<Vec<u32>>) {
    let exponent_at = |x, y| (64 - (2 * sample_at(x, y).unsigned_abs()).saturating_sub(1).leading_zeros()) as u8;
    let sigma = |x, y| u8::from(sample_at(x, y) != 0);
    let context = match quad.row {
        0 => (sigma(-2, 0) | sigma(-2, 1)) + 2 * sigma(-1, 0) + 4 * sigma(-1, 1),
        _ => (sigma(-1, -1) | sigma(0, -1)) + 2 * (sigma(-1, 0) | sigma(-1, 1)) + 4 * (sigma(1, -1) | sigma(2, -1)),
    };
    let max_above = (-1..=2).map(|x| exponent_at(x, -1)).max().unwrap();
    let kappa = if quad.rho.count_ones() > 1 { max_above.max(2) - 1 } else { 1 };
    let bound = quad.exponents.into_iter().fold(kappa, u8::max);
    assert_eq!((quad.context, quad.kappa, quad.exponent_bound, quad.u), (context, kappa, bound, bound - kappa));
    for (n, (x, y)) in [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().enumerate() {
        let [rho, eps, e_k, e_1] = [quad.rho, quad.eps, quad.e_k, quad.e_1].map(|pattern| pattern >> n & 1);
        let StreamField { len, bits, .. } = quad.magsgn[n];
        let value = i64::from(e_1) << len | i64::from(bits);
        assert_eq!((rho, quad.exponents[n]), (sigma(x, y), exponent_at(x, y)));
        assert_eq!(eps == 1, quad.u > 0 && quad.exponents[n] == bound);
        assert_eq!(len, u32::from(rho * bound - e_k));
        assert_eq!(i64::from(rho) * (value / 2 + 1) * (1 - 2 * (value % 2)), sample_at(x, y));
    }
    assert_eq!(quad.mel.map(|step| step.symbol), (context == 0).then_some(quad.rho != 0));
    let fields = [u8::from(quad.row > 0), context, quad.rho, quad.u.min(1), quad.e_k, quad.e_1].map(u32::from);
    let row = [&fields[..], &[quad.codeword.bits, quad.codeword.len]].concat();
    assert!(if context | quad.rho == 0 { quad.codeword.len == 0 } else { cxtvlc_rows.contains(&row) }, "{quad:?}");
}

/// Checks every quad of `trace`, and that together they give its streams and the segment `cleanup`.
fn check_trace(
    trace: &BlockTrace<i32>,
    block: &Block<&[i32]>,
    coding: Coding,
    cleanup: &[u8],
    cxtvlc_rows: &HashSet<Vec<u32>>,
) {
    let rows: Vec<_> = block.rows().collect();
    let quads: Vec<_> = trace.quads().collect();
    let streams = assemble_streams(&quads);
    assert!(trace.bits.magsgn.iter().by_vals().eq(streams[0].iter().copied()));
    assert!(trace.bits.mel.iter().by_vals().eq(streams[1].iter().copied()));
    assert!(trace.bits.vlc.iter().by_vals().eq(streams[2].iter().copied()));
    assert!([trace.bytes.magsgn, trace.bytes.mel, trace.bytes.vlc].concat() == cleanup);
    if cleanup.is_empty() {
        return assert_eq!(quads, []);
    }
    check_segment(cleanup, &streams);
    let column_count = block.shape().quad_column_count();
    assert_eq!(quads.len(), column_count * block.shape().quad_row_count());
    for (index, quad) in quads.iter().enumerate() {
        assert_eq!((quad.column, quad.row), (index % column_count, index / column_count));
        let sample_at = |x, y| {
            let row = rows.get((2 * quad.row).wrapping_add_signed(y));
            let sample = row.and_then(|row| row.get((2 * quad.column).wrapping_add_signed(x)));
            sample.map_or(0, |&sample| i64::from(sample) / (1 << coding.cleanup_plane))
        };
        check_quad(quad, sample_at, cxtvlc_rows);
    }
}

#[test]
fn traces_give_the_bytes_of_the_reference_kernel() {
    let cxtvlc_rows = load_cxtvlc_rows();
    let mut slots = [[0xA5; SLOT_LEN]; 2];
    let mut checked_count = 0;
    for case in load_block_cases().iter().filter(|case| case.code == 0) {
        let Ok(shape) = Shape::new(case.width, case.height) else { continue };
        let values = case.values();
        let block = Block::new(&values[..], shape, case.stride).unwrap();
        let mut portable = Portable::new();
        let trace = portable.trace(&block, case.coding(), &mut slots).unwrap();
        check_trace(&trace, &block, case.coding(), &decode_base64(&case.data)[..case.cleanup_len], &cxtvlc_rows);
        assert_eq!([trace.bytes.mel.len(), trace.bytes.vlc.len()], [case.mel_len, case.vlc_len], "{}", case.name);
        if let Some(expected) = case.depot.as_ref().filter(|_| case.defect.is_none()) {
            let expected = decode_base64(expected);
            assert_eq!(bytemuck::cast_slice::<_, u8>(portable.depot())[..expected.len()], expected, "{}", case.name);
        }
        checked_count += 1;
    }
    assert!(checked_count > 100, "only {checked_count} vectors are valid");
}

#[test]
fn traces_of_random_blocks_give_their_segments() {
    let cxtvlc_rows = load_cxtvlc_rows();
    check_random_cases(40, generate_block, |case, _| {
        let samples = case.generate_samples();
        let block = samples.block();
        let mut slots = [[0; SLOT_LEN]; 2];
        let trace = Portable::new().trace(&block, case.coding, &mut slots).unwrap();
        assert_eq!(OwnedSegments::from(trace.segments), case.encode());
        check_trace(&trace, &block, case.coding, trace.segments.cleanup, &cxtvlc_rows);
    });
}

#[test]
fn line_buffers_depend_only_on_the_last_block() {
    let get_buffers = |portable: &Portable| (*portable.e(), *portable.cx(), *portable.depot());
    check_random_cases(200, generate_block, |case, rng| {
        let make_used_coder = |rng: &mut Rng| {
            let mut portable = Portable::new();
            rng.fill(bytemuck::bytes_of_mut(&mut portable));
            portable
        };
        let samples = case.generate_samples();
        let mut slot = [0; SLOT_LEN];
        let mut encoder = make_used_coder(rng);
        let segments = encoder.encode(&samples.block(), case.coding, &mut slot).unwrap();
        let (e, cx, depot) = get_buffers(&encoder);
        assert_eq!(cx, e.map(|exponent| u8::from(exponent != 0)));
        assert!(e[case.shape.quad_column_count() + 1..].iter().all(|&exponent| exponent == 0));
        let group_count = if case.coding.passes > 1 { case.shape.width().div_ceil(4) } else { 0 };
        assert!(depot[group_count..].iter().all(|&pattern| pattern == 0));

        let mut decoder = make_used_coder(rng);
        let mut decoded = vec![0i32; samples.values.len()];
        let mut block = Block::new(&mut decoded[..], case.shape, samples.stride).unwrap();
        decoder.decode(segments, case.coding, &mut block).unwrap();
        assert_eq!(get_buffers(&decoder), (e, cx, depot));
        decoder.decode(Segments::default(), case.coding, &mut block).unwrap();
        assert_eq!(get_buffers(&decoder), get_buffers(&Portable::new()));
    });
}

#[test]
fn all_zero_blocks_are_accepted_with_any_pass_count() {
    let shape = Shape::new(4, 2).unwrap();
    let zeros = Block::new(&[0; 8][..], shape, 4).unwrap();
    let significant = Block::new(&[0, 0, 0, 0, 0, 0, 0, 1][..], shape, 4).unwrap();
    let encode_everywhere = |block: &Block<&[i32]>, coding| {
        let expected = Portable::new().encode(block, coding, &mut [0; SLOT_LEN]).map(OwnedSegments::from);
        instruction_sets().into_iter().for_each(|simd| assert_eq!(encode_block(simd, block, coding), expected));
        expected
    };
    for (planes, cleanup_plane, passes) in [(1, 1, 2), (1, 2, 3), (2, 2, 3), (8, 0, 2), (8, 0, 3)] {
        let coding = Coding { planes, cleanup_plane, passes, causal: false };
        assert_eq!(encode_everywhere(&zeros, coding), Ok(Segments::default().into()));
        assert_eq!(encode_everywhere(&significant, coding), Err(Error::CleanupPlane { plane: cleanup_plane }));
    }
    for passes in [0, 4] {
        assert_eq!(encode_everywhere(&zeros, Coding { passes, ..Coding::lossless(8) }), Err(Error::Passes { passes }));
    }
}
