//! Tests the core's rate controller against a mock backend, whose "file" is a header and the coded blocks.
//!
//! As unit tests of the core, these would compile the block coder a second time.

use jphast_core::block::{Block, Coding, Segments, Shape};
use jphast_core::internal::packet::BlockHeaderInfo;
use jphast_core::internal::rate_control::*;
use jphast_core::{Arena, Component, EncodeError, OutputFull, Simd};
use std::ops::Range;

const BLOCK_SIDE: usize = 16;
const BLOCKS_PER_GROUP: usize = 3;
const HEADER_LEN: u64 = 100;

/// Returns the four groups of an 8-bit grey image with one decomposition level.
fn create_step_table() -> StepTable<'static> {
    StepTable::new(&[Component::unsigned(8)], 1, false, false)
}

struct MockBackend {
    blocks: Vec<(BufferedBlock, Vec<i32>)>,
    table: Vec<BlockHeaderInfo>,
    /// Bytes for each non-empty block that only `measure_file` reveals.
    hidden_block_overhead: u64,
    /// The number of calls of `encode_blocks` that succeed.
    max_encode_count: usize,
    encode_count: usize,
    last_file_len: u64,
}

impl MockBackend {
    /// Fills the blocks with noise, whose amplitude halves from one group to the next.
    fn new() -> Self {
        let mut random_state = 1u32;
        let mut create_block = |index: usize| {
            let coefficients: [i32; BLOCK_SIDE * BLOCK_SIDE] = core::array::from_fn(|_| {
                random_state = random_state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                random_state.cast_signed() >> (21 + index / BLOCKS_PER_GROUP)
            });
            let shape = Shape::new(BLOCK_SIDE, BLOCK_SIDE).unwrap();
            let block = Block::new(&coefficients[..], shape, BLOCK_SIDE).unwrap();
            let mut words = vec![0; BufferedBlock::MAX_WORD_COUNT];
            (BufferedBlock::new(Simd::Scalar, &block, &mut words), words)
        };
        let block_count = BLOCKS_PER_GROUP * create_step_table().group_count();
        Self {
            blocks: (0..block_count).map(&mut create_block).collect(),
            table: vec![BlockHeaderInfo::default(); block_count],
            hidden_block_overhead: 0,
            max_encode_count: usize::MAX,
            encode_count: 0,
            last_file_len: 0,
        }
    }

    fn run_controller(&mut self, step_table: StepTable, max_bytes: u64) -> Result<Vec<StepIndex>, EncodeError> {
        let arena_len = RateController::<EncodeError>::arena_len(Simd::Scalar, &step_table, self.blocks.len());
        let mut workspace = vec![0xA5; (arena_len + Arena::MAX_ALIGN_PADDING) as usize];
        let target = SizeTarget { min_bytes: HEADER_LEN, max_bytes };
        RateController::run(self, step_table, target, Simd::Scalar, &mut Arena::new(&mut workspace)).map(<[_]>::to_vec)
    }
}

impl RateControlBackend for MockBackend {
    type Error = EncodeError;

    fn group_blocks(&self, group_index: usize) -> Range<usize> {
        group_index * BLOCKS_PER_GROUP..(group_index + 1) * BLOCKS_PER_GROUP
    }

    fn group_histogram(&self, group_index: usize) -> Histogram {
        let mut histogram = Histogram::default();
        for (block, words) in &self.blocks[self.group_blocks(group_index)] {
            block.add_to_histogram(words, QuadSampling::EVERY_QUAD, &mut histogram);
        }
        histogram
    }

    fn buffered_block(&self, index: usize) -> BlockCoefficients<'_> {
        let (block, words) = &self.blocks[index];
        BlockCoefficients { block: *block, words, table_index: index }
    }

    fn block_table(&mut self) -> &mut [BlockHeaderInfo] {
        &mut self.table
    }

    fn encode_blocks(&mut self, blocks: Range<usize>, requantisation: Requantisation) -> Result<(), EncodeError> {
        if self.encode_count == self.max_encode_count {
            return Err(OutputFull.into());
        }
        self.encode_count += 1;
        let mut workspace = vec![0; (RequantisingEncoder::arena_len(Simd::Scalar) + Arena::MAX_ALIGN_PADDING) as usize];
        let mut encoder = RequantisingEncoder::new(Simd::Scalar, &mut Arena::new(&mut workspace))?;
        for index in blocks {
            let segments = encoder.encode_block(self.buffered_block(index), requantisation)?;
            self.table[index] = self.store_segments(segments, requantisation.coding)?;
        }
        Ok(())
    }

    fn store_segments(&mut self, segments: Segments, coding: Coding) -> Result<BlockHeaderInfo, EncodeError> {
        Ok(BlockHeaderInfo::new(segments, coding, 0))
    }

    fn measure_file(&mut self, _: &[StepIndex]) -> Result<u64, EncodeError> {
        let coded_blocks = self.table.iter().filter(|block| block.pass_count > 0);
        let block_lens =
            coded_blocks.map(|block| estimate_block_bits(block.data_len()) / 8 + self.hidden_block_overhead);
        self.last_file_len = HEADER_LEN + block_lens.sum::<u64>();
        Ok(self.last_file_len)
    }
}

#[test]
fn fills_at_least_95_percent_of_target() {
    for max_bytes in [600, 1500, 3000] {
        let mut backend = MockBackend::new();
        backend.run_controller(create_step_table(), max_bytes).unwrap();
        let file_len = backend.last_file_len;
        assert!((max_bytes * 95 / 100..=max_bytes).contains(&file_len), "{file_len} bytes for a target of {max_bytes}");
    }
}

#[test]
fn leaves_all_blocks_empty_at_minimum_size() {
    let mut backend = MockBackend::new();
    backend.run_controller(create_step_table(), HEADER_LEN).unwrap();
    assert_eq!(backend.last_file_len, HEADER_LEN);
}

#[test]
fn selects_finest_step_and_encodes_each_group_once_for_large_target() {
    let mut backend = MockBackend::new();
    assert_eq!(backend.run_controller(create_step_table(), 1 << 20), Ok(vec![0; 4]));
    assert_eq!(backend.encode_count, 4);
}

#[test]
fn respects_magnitude_bound_of_profile() {
    let step_table = create_step_table().with_max_magnitude_bound(Some(9));
    let min_step_index = step_table.find_min_step_index();
    assert_ne!(min_step_index, 0);
    assert_eq!(MockBackend::new().run_controller(step_table, 1 << 20), Ok(vec![min_step_index; 4]));
}

#[test]
fn truncates_passes_when_headers_exceed_estimate() {
    let mut backend = MockBackend { hidden_block_overhead: 40, ..MockBackend::new() };
    let step_table = create_step_table();
    let step_indices = backend.run_controller(step_table, 2000).unwrap();
    assert!(backend.last_file_len <= 2000, "the file has {} bytes", backend.last_file_len);
    let is_truncated = |(index, block): (usize, &BlockHeaderInfo)| {
        let group_index = index / BLOCKS_PER_GROUP;
        let untruncated = Requantisation::new(&step_table, group_index, step_indices[group_index]).coding;
        block.zero_bit_planes < untruncated.zero_bit_planes().into()
    };
    assert!(backend.table.iter().enumerate().any(is_truncated), "no block of {:?} is truncated", backend.table);
}

#[test]
fn returns_backend_error() {
    let mut backend = MockBackend { max_encode_count: 2, ..MockBackend::new() };
    assert_eq!(backend.run_controller(create_step_table(), 1500), Err(OutputFull.into()));
}
