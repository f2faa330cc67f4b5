//! Decodes batches of valid and corrupted code-blocks.

use super::make_decoder;
use crate::device::{create_context, run_on_gpu, select_size};
use jphast::cuda::{DeviceSamplesMut, cust};
use jphast::{Backend, CodedBlock, Coding, Decoder, Error, Route, Sample, Shape};
use jphast_core::block::{self, Block, Coefficient, Portable};
use jphast_tests::assert_error;
use jphast_tests::blocks::OwnedSegments;
use jphast_tests::random::{check_random_cases, choose, scale_case_count};
use jphast_tests::random_blocks::{Distribution, RandomBlock, random_batch};

/// The initial value of output buffers, which reveals samples that the decoder did not write.
const UNWRITTEN: i16 = -77;

fn make_coded_block<'a>(case: &RandomBlock, coded: &'a OwnedSegments) -> CodedBlock<'a> {
    CodedBlock { segments: coded.segments(), shape: case.shape, coding: case.coding }
}

/// Decodes `blocks` to samples of type `T`, and returns them concatenated.
fn decode_blocks<T: Coefficient + Sample>(decoder: &mut Decoder, blocks: &[CodedBlock]) -> Result<Vec<i32>, Error> {
    let mut output = vec![
        T::truncate_from(UNWRITTEN.into());
        blocks.iter().map(|block| block.shape.width() * block.shape.height()).sum()
    ];
    assert_eq!(decoder.decode_blocks(blocks, &mut output)?.len(), blocks.len());
    Ok(output.into_iter().map(Into::into).collect())
}

fn compare_random_blocks<T: Coefficient + Sample>(cases: &[RandomBlock]) {
    let coded: Vec<_> = cases.iter().map(RandomBlock::encode).collect();
    let blocks: Vec<_> = cases.iter().zip(&coded).map(|(case, coded)| make_coded_block(case, coded)).collect();
    let expected: Vec<_> = cases.iter().flat_map(|case| case.generate_samples().predict_decoded(case.coding)).collect();
    for backend in [Backend::Cuda, Backend::Cpu] {
        let actual = decode_blocks::<T>(&mut make_decoder(backend), &blocks).unwrap();
        assert!(actual == expected, "the samples from {backend:?} differ");
    }
}

#[test]
fn decodes_random_blocks() {
    let batch_count = select_size(10, 4);
    run_on_gpu(|| {
        check_random_cases(batch_count, |rng| random_batch(rng, 15), |cases, _| compare_random_blocks::<i16>(cases));
        check_random_cases(batch_count, |rng| random_batch(rng, 31), |cases, _| compare_random_blocks::<i32>(cases));
    });
}

fn generate_small_block(rng: &mut fastrand::Rng, planes: u8) -> RandomBlock {
    let [width, height] = if rng.u8(..8) == 0 { [rng.usize(60..140), 3] } else { [rng.usize(1..20), rng.usize(1..12)] };
    let cleanup_plane = rng.u8(..3);
    let causal = rng.bool();
    let coding = Coding { planes, cleanup_plane, passes: if cleanup_plane > 0 { rng.u8(1..=3) } else { 1 }, causal };
    let distribution =
        choose(rng, &[Distribution::LogUniform, Distribution::Sparse, Distribution::Saturated, Distribution::AllOnes]);
    RandomBlock { shape: Shape::new(width, height).unwrap(), padding: 0, distribution, seed: rng.u64(..), coding }
}

fn corrupt_segments(OwnedSegments { cleanup, refinement }: &mut OwnedSegments, rng: &mut fastrand::Rng) {
    let bytes = if rng.u8(..4) == 0 { refinement } else { cleanup };
    let offset = rng.usize(..bytes.len().max(1));
    match (rng.u8(..8), bytes.get_mut(offset)) {
        (0, _) => drop(bytes.drain(..offset)),
        (1, Some(byte)) => *byte = 0xFF,
        (2, Some(byte)) => *byte = rng.u8(..),
        (_, Some(byte)) => *byte ^= 1 << rng.u8(..8),
        (_, None) => bytes.push(rng.u8(..)),
    }
}

/// Compares both backends on corrupted blocks, and returns the errors. The bit-plane counts include the maximum for `T`,
/// at which a corrupted magnitude saturates.
fn compare_corrupted_blocks<T: Coefficient + Sample>(gpu: &mut Decoder, rng: &mut fastrand::Rng) -> Vec<block::Error> {
    let outcomes = (0..scale_case_count(select_size(400, 200)).max(200)).filter_map(|_| {
        let planes = [4, 9, T::MAX_BIT_PLANES][rng.usize(..3)];
        let case = generate_small_block(rng, planes);
        let mut coded = case.encode();
        let mut expected = vec![T::default(); case.shape.width() * case.shape.height()];
        (0..rng.u8(1..3)).for_each(|_| corrupt_segments(&mut coded, rng));
        let samples = &mut Block::new(&mut expected[..], case.shape, case.shape.width()).unwrap();
        match (
            decode_blocks::<T>(gpu, &[make_coded_block(&case, &coded)]),
            Portable::new().decode(coded.segments(), case.coding, samples),
        ) {
            (Ok(actual), Ok(()))
                if actual.iter().copied().eq(expected.iter().map(|&value| Into::<i32>::into(value))) =>
            {
                None
            }
            (Err(Error::Block { index: 0, cause }), Err(expected)) if cause == expected => Some(cause),
            (actual, expected) => panic!("got {actual:?}, expected {expected:?} for {case:?} {coded:?}"),
        }
    });
    outcomes.collect()
}

#[test]
fn matches_cpu_for_corrupted_blocks() {
    run_on_gpu(|| {
        let gpu = &mut make_decoder(Backend::Cuda);
        let rng = &mut fastrand::Rng::with_seed(7);
        let causes = [compare_corrupted_blocks::<i16>(gpu, rng), compare_corrupted_blocks::<i32>(gpu, rng)].concat();
        use block::Error::{Exhausted, Magnitude, OutsideBlock, SuffixLength};
        for cause in [Exhausted, Magnitude { planes: 4 }, OutsideBlock] {
            assert!(causes.contains(&cause), "no block failed with: {cause}");
        }
        assert!(causes.iter().any(|cause| matches!(cause, SuffixLength { .. })), "no block had an invalid Scup");
    });
}

#[test]
fn decodes_many_blocks_to_device_memory() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let cases: Vec<_> = (0..300).map(|_| generate_small_block(rng, 12)).collect();
    let coded: Vec<_> = cases.iter().map(RandomBlock::encode).collect();
    let mut blocks: Vec<_> = cases.iter().zip(&coded).map(|(case, coded)| make_coded_block(case, coded)).collect();
    let expected: Vec<_> = cases.iter().flat_map(|case| case.generate_samples().predict_decoded(case.coding)).collect();
    run_on_gpu(|| {
        let _context = create_context();
        for (backend, route) in [(Backend::Auto, Route::Gpu(0)), (Backend::Cpu, Route::CpuAsked)] {
            let mut buffer =
                cust::memory::DeviceBuffer::from_slice(&vec![i32::from(UNWRITTEN); expected.len()]).unwrap();
            let routes = make_decoder(backend).decode_blocks(&blocks, &mut DeviceSamplesMut::new(&mut buffer).unwrap());
            assert_eq!(routes.unwrap(), vec![route; blocks.len()]);
            assert!(buffer.as_host_vec().unwrap() == expected, "the samples from {backend:?} differ");
        }
        let gpu = &mut make_decoder(Backend::Cuda);
        assert_error!(gpu.decode_blocks(&blocks, &mut vec![0; 9]), Error::BufferLength { actual: 9, .. });
        let index = (260..).find(|&index| !coded[index].cleanup.is_empty()).unwrap();
        blocks[index].coding.planes = 16;
        let cause = block::Error::Planes { planes: 16, max: 15 };
        assert_eq!(
            decode_blocks::<i16>(gpu, &blocks).unwrap_err().to_string(),
            Error::Block { index, cause }.to_string()
        );
    });
}
