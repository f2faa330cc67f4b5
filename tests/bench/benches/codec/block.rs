//! Times the block coder on one 64x64 code-block, with each instruction set.

use criterion::{Criterion, Throughput};
use jphast_core::Arena;
use jphast_core::block::{Block, BlockBatch, Coding, Decoder, Encoder, Shape};
use jphast_tests::blocks::OwnedSegments;
use jphast_tests::instruction_sets;
use jphast_tests::kernel_vectors::generate_laplacian_block;
use std::hint::black_box;

pub fn benchmark_blocks(criterion: &mut Criterion) {
    // The magnitudes have a mean of 20, so a divisor of 60 leaves 5% of the samples significant.
    for (name, divisor) in [("dense", 1), ("sparse", 60)] {
        let samples: Vec<_> = generate_laplacian_block(1).into_iter().map(|value| (value / divisor) as i16).collect();
        benchmark_block(criterion, name, &samples);
    }
}

fn benchmark_block(criterion: &mut Criterion, name: &str, samples: &[i16]) {
    let shape = Shape::new(64, 64).unwrap();
    let coding = Coding::lossless(12);
    let block = Block::new(samples, shape, shape.width()).unwrap();
    let mut group = criterion.benchmark_group(format!("block/{name}"));
    group.throughput(Throughput::Elements(samples.len() as u64));
    for simd in instruction_sets() {
        let workspace_len = Encoder::arena_len(simd) + Decoder::arena_len(simd) + Arena::MAX_ALIGN_PADDING;
        let mut workspace = vec![0; workspace_len as usize];
        let mut arena = Arena::new(&mut workspace);
        let mut encoder = Encoder::new(simd, &mut arena).unwrap();
        group.bench_function(format!("encode/{}", simd.name()), |bencher| {
            bencher.iter(|| encoder.encode(black_box(&block), coding).unwrap().cleanup.len())
        });

        let segments = OwnedSegments::from(encoder.encode(&block, coding).unwrap());
        let mut batch = BlockBatch::default();
        assert!(batch.push(segments.to_job(coding, shape)));
        let mut decoder = Decoder::new(simd, &mut arena).unwrap();
        let mut decoded = vec![0i16; samples.len()];
        let mut decode =
            |output: &mut [i16]| decoder.start(black_box(&batch)).finish(0, output, shape.width()).unwrap();
        decode(&mut decoded);
        assert_eq!(decoded, samples);
        group.bench_function(format!("decode/{}", simd.name()), |bencher| bencher.iter(|| decode(&mut decoded)));
    }
}
