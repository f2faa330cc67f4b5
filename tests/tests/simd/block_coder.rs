//! Compares the block coders of all instruction sets with the portable one, and that with a model of T.814.

use fastrand::Rng;
use jphast::Simd;
use jphast_core::block::{Block, Coding, Error, Portable, SLOT_LEN, Shape};
use jphast_tests::blocks::{OwnedSegments, decode_blocks, encode_block};
use jphast_tests::instruction_sets;
use jphast_tests::random::{check_random_cases, choose};
use jphast_tests::random_blocks::{RandomBlock, random_batch, random_shape};

/// The largest numbers of bit-planes that `i16` and `i32` coefficients can have.
const I16_BIT_PLANES: u8 = 15;
const I32_BIT_PLANES: u8 = 31;

fn generate_block(rng: &mut Rng) -> RandomBlock {
    let shape = random_shape(rng);
    RandomBlock::new(rng, shape, I32_BIT_PLANES)
}

fn generate_batch(rng: &mut Rng) -> Vec<RandomBlock> {
    let max_bit_planes = choose(rng, &[I16_BIT_PLANES, I32_BIT_PLANES]);
    random_batch(rng, max_bit_planes)
}

#[test]
fn vector_encoders_match_the_portable_encoder() {
    check_random_cases(1000, generate_block, |case, _| {
        let samples = case.generate_samples();
        let expected = case.encode();
        let i16_values: Vec<_> = samples.values.iter().map(|&value| value as i16).collect();
        for simd in instruction_sets() {
            assert_eq!(encode_block(simd, &samples.block(), case.coding).unwrap(), expected, "{simd:?}");
            if case.coding.planes <= I16_BIT_PLANES {
                let block = Block::new(&i16_values[..], samples.shape, samples.stride).unwrap();
                assert_eq!(encode_block(simd, &block, case.coding).unwrap(), expected, "{simd:?} with i16");
            }
        }
        for segment in [&expected.cleanup, &expected.refinement] {
            assert_ne!(segment.last(), Some(&0xFF));
            let marker_offset = segment.windows(2).position(|pair| matches!(pair, [0xFF, 0x90..=0xFF]));
            assert_eq!(marker_offset, None, "the segment contains a marker code");
        }
    });
}

#[test]
fn encoders_reject_magnitudes_beyond_the_bit_planes() {
    check_random_cases(500, generate_block, |case, rng| {
        let mut samples = case.generate_samples();
        let planes = case.coding.planes;
        let x = rng.usize(..case.shape.width());
        let y = rng.usize(..case.shape.height());
        samples.values[y * samples.stride + x] = choose(rng, &[i32::MIN, -1 << planes]);
        for simd in instruction_sets() {
            assert_eq!(encode_block(simd, &samples.block(), case.coding), Err(Error::Magnitude { planes }), "{simd:?}");
        }
    });
}

#[test]
fn decoders_match_the_reference_model() {
    check_random_cases(80, generate_batch, |cases, rng| {
        let segments: Vec<_> = cases.iter().map(RandomBlock::encode).collect();
        let mut jobs: Vec<_> = cases.iter().zip(&segments).map(|(case, segments)| case.to_job(segments)).collect();
        // Request only the top rows of every other block.
        let row_count = rng.usize(1..100);
        jobs.iter_mut().step_by(2).for_each(|job| job.required_row_count = row_count);
        let mut expected = Vec::new();
        for (case, job) in cases.iter().zip(&jobs) {
            let mut samples = case.generate_samples().predict_decoded(case.coding);
            samples.truncate(job.required_row_count * job.shape.width());
            expected.push(Ok(samples));
        }
        for simd in instruction_sets() {
            assert!(decode_blocks::<i32>(simd, &jobs) == expected, "{simd:?}");
            if cases.iter().all(|case| case.coding.planes <= I16_BIT_PLANES) {
                assert!(decode_blocks::<i16>(simd, &jobs) == expected, "{simd:?} with i16");
            }
        }
    });
}

fn corrupt_segments(segments: &mut OwnedSegments, rng: &mut Rng) {
    let OwnedSegments { cleanup, refinement } = segments;
    if cleanup.is_empty() {
        return;
    }
    let offset = rng.usize(..cleanup.len());
    match rng.u8(..5) {
        0 => cleanup[offset] ^= 1 << rng.u8(..8),
        1 => cleanup[offset..].iter_mut().take(rng.usize(..40)).for_each(|byte| *byte = 0xFF),
        2 => drop(cleanup.drain(..offset.min(rng.usize(..5)))),
        3 => drop(cleanup.splice(..0, vec![rng.u8(..); rng.usize(..30000)])),
        _ => rng.fill(refinement),
    }
}

#[test]
fn decoders_agree_on_corrupted_blocks() {
    check_random_cases(80, generate_batch, |cases, rng| {
        let mut segments: Vec<_> = cases.iter().map(RandomBlock::encode).collect();
        segments.iter_mut().for_each(|segments| corrupt_segments(segments, rng));
        let jobs: Vec<_> = cases.iter().zip(&segments).map(|(case, segments)| case.to_job(segments)).collect();
        let expected_i32 = decode_blocks::<i32>(Simd::Scalar, &jobs);
        let expected_i16 = decode_blocks::<i16>(Simd::Scalar, &jobs);
        for simd in instruction_sets() {
            assert!(decode_blocks::<i32>(simd, &jobs) == expected_i32, "{simd:?}");
            assert!(decode_blocks::<i16>(simd, &jobs) == expected_i16, "{simd:?} with i16");
        }
    });
}

#[test]
fn refinement_passes_match_known_bytes() {
    let rows = [
        [0, 0, 0, 0, 0, 1], //
        [1, 0, 0, 0, 0, 0],
        [0, -3, 0, 0, 0, 0],
        [0, 0, 1, 0, -1, 0],
        [0, 0, 0, 0, 0, 6],
    ];
    let block = Block::new(rows.as_flattened(), Shape::new(6, 5).unwrap(), 6).unwrap();
    for (causal, expected_refinement) in [(false, [0x01, 0x21, 0x01, 0x01]), (true, [0x01, 0x01, 0x00, 0x01])] {
        let coding = Coding { planes: 3, cleanup_plane: 1, passes: 3, causal };
        let segments = OwnedSegments::from(Portable::new().encode::<i32>(&block, coding, &mut [0; SLOT_LEN]).unwrap());
        assert_eq!(segments.cleanup, [0xF9, 0xE6, 0x00, 0x87, 0x25, 0x00]);
        assert_eq!(segments.refinement, expected_refinement);
    }
}

#[test]
fn decoders_report_the_cause_of_an_invalid_segment() {
    let valid = [0x00, 0xC4, 0x21, 0xC0, 0x00, 0x96, 0xBA, 0x75, 0x00];
    for simd in instruction_sets() {
        let decode = |cleanup: &[u8], width, bit_planes| {
            let segments = OwnedSegments { cleanup: cleanup.into(), refinement: Vec::new() };
            let job = segments.to_job(Coding::lossless(bit_planes), Shape::new(width, 2).unwrap());
            decode_blocks::<i32>(simd, &[job]).remove(0)
        };
        assert_eq!(decode(&valid, 4, 5), Ok(vec![9, 0, -20, 3, 1, 2, 0, 17]));
        assert_eq!(decode(&[0x80, 0x03, 0x00], 2, 5), Ok(vec![0; 4]));
        assert_eq!(decode(&valid, 4, 4), Err(Error::Magnitude { planes: 4 }));
        assert_eq!(decode(&valid, 3, 5), Err(Error::OutsideBlock));
        assert_eq!(decode(&valid[3..], 4, 5), Err(Error::Exhausted));
        assert_eq!(decode(&valid[5..], 4, 5), Err(Error::SuffixLength { scup: 5, lcup: 4 }));
        assert_eq!(decode(&valid[8..], 4, 5), Err(Error::CleanupLength { lcup: 1 }));
    }
}
