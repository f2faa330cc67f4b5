//! Compares the lockstep decoder with the scalar one, on random codewords.

extern crate std;

use super::codeword::peek_bits;
use super::*;
use std::{vec, vec::Vec};

/// A xorshift generator.
struct Random(u64);

impl Random {
    fn pick_below(&mut self, end: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % end
    }
}

struct TestBlock {
    params: Part1BlockParams,
    /// One contribution for each pass.
    contributions: Vec<Vec<u8>>,
}

type Outcome = Result<(Vec<i32>, Coding), Error>;

impl TestBlock {
    fn generate(random: &mut Random) -> Self {
        let width_log2 = 3 + random.pick_below(5);
        let width = (1 << width_log2) - random.pick_below(4);
        let height = 1 + random.pick_below(4096 >> width_log2).min(40);
        let bit_planes = 1 + random.pick_below(20);
        let params = Part1BlockParams {
            shape: Shape::new(width, height).unwrap(),
            // Random data has invalid segmentation symbols, so few blocks have them.
            style: BlockStyle(random.pick_below(36) as u8),
            orientation: [Orientation::LL, Orientation::HL, Orientation::LH, Orientation::HH][random.pick_below(4)],
            bit_planes: bit_planes as u8,
            zero_bit_planes: 0,
            fraction_bits: random.pick_below(2) as u8,
        };
        let pass_count = 1 + random.pick_below(3 * bit_planes);
        Self { params, contributions: (0..pass_count).map(|_| generate_bytes(random)).collect() }
    }

    fn load<'d>(&self, decoder: &'d mut Part1Decoder) -> LoadedPart1Block<'d> {
        let contributions = self.contributions.iter().enumerate();
        let contributions =
            contributions.map(|(pass, bytes)| Part1Contribution { bytes, cumulative_pass_count: pass as u16 + 1 });
        decoder.load(self.params, contributions.rev()).unwrap()
    }
}

/// Returns bytes with many zeros, many of 0xFF, or neither, and without a marker.
fn generate_bytes(random: &mut Random) -> Vec<u8> {
    let frequent_byte = [0, 0xFF, 0x55][random.pick_below(3)];
    let mut bytes = vec![0; random.pick_below(100)];
    for index in 1..bytes.len() {
        let byte = if random.pick_below(2) == 0 { frequent_byte } else { random.pick_below(256) as u8 };
        bytes[index] = if bytes[index - 1] == 0xFF { byte & 0x8F } else { byte };
    }
    bytes
}

fn read_outcome(result: Result<DecodedPart1Block, Error>) -> Outcome {
    let decoded = result?;
    let shape = decoded.layout.shape;
    let mut samples = vec![0; shape.width() * shape.height()];
    decoded.write_samples(&mut samples, shape.width())?;
    Ok((samples, decoded.coding))
}

#[test]
fn lockstep_decoder_matches_scalar_decoder() {
    let mut decoder_bytes = vec![0xA5A5_u16; size_of::<Part1Decoder>() / 2];
    let decoder = &mut bytemuck::cast_slice_mut::<_, Part1Decoder>(&mut decoder_bytes)[0];
    let mut memory_bytes = vec![0xA5A5_A5A5_u32; size_of::<LockstepMemory>() / 4];
    let memory = &mut bytemuck::cast_slice_mut::<_, LockstepMemory>(&mut memory_bytes)[0];
    let random = &mut Random(1);
    let blocks: Vec<_> = (0..200).map(|_| TestBlock::generate(random)).collect();
    let expected: Vec<_> = blocks.iter().map(|block| read_outcome(block.load(decoder).decode(Simd::Scalar))).collect();
    let level = fearless_simd::Level::try_detect().unwrap_or(fearless_simd::Level::baseline());
    for simd in Simd::within(level) {
        let Some(mut batch) = LockstepBatch::new(simd, memory, blocks.len()) else { continue };
        let mut pending = blocks.iter().enumerate();
        loop {
            while let Some((index, block)) = (!batch.is_full()).then(|| pending.next()).flatten() {
                let loaded = block.load(decoder);
                assert_eq!(batch.try_push(index, &loaded), block.params.shape.width() >= 8);
            }
            let Some((index, result)) = batch.finish_next() else { break };
            assert!(read_outcome(result) == expected[index], "{:?} on {simd:?}", blocks[index].params);
        }
    }
}

#[test]
fn unstuffing_propagates_carries_and_stops_at_markers() {
    let unstuff = |input: &[u8]| {
        let mut output = [0; 32];
        let len = codeword::unstuff_segment(input, &mut output);
        peek_bits(&output[..len], 0)
    };
    assert_eq!(unstuff(&[0x12, 0xFF, 0x40, 0x00]), 0x12FF_8001);
    assert_eq!(unstuff(&[0x12, 0xFF, 0x81, 0x00]), 0x1300_0201);
    assert_eq!(unstuff(&[0x12, 0xFF, 0x90, 0x00]), 0x12FF_FFFF);
}
