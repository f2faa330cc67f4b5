//! Collects the Part 1 code-blocks of a refill, so that many of them can be decoded in lockstep.

use super::TileData;
use super::refill::BlockTarget;
use crate::Simd;
use crate::block;
use crate::block::part1::{DecodedPart1Block, LockstepBatch, LockstepMemory, Part1BlockParams};
use crate::error::DecodeError;
use crate::packet::Part1Block;

/// The lanes run empty at the end of each flush, so a queue is several times as long as their number.
const CAPACITY: usize = if Simd::HAS_VECTORS { 512 } else { 1 };

struct QueuedBlock {
    block_index: usize,
    params: Part1BlockParams,
    target: BlockTarget,
}

impl QueuedBlock {
    fn make_source<'a>(&self, data: TileData<'a>) -> Part1Block<'a> {
        Part1Block { packets: data.packets, block_index: self.block_index, input: data.codestream.input() }
    }
}

/// The Part 1 code-blocks that are yet to be decoded into the pipeline's memory.
pub(super) struct Part1Queue {
    blocks: heapless::Vec<QueuedBlock, CAPACITY>,
}

impl Part1Queue {
    #[inline(always)]
    pub const fn new() -> Self {
        Self { blocks: heapless::Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.blocks.is_full()
    }

    /// Adds a code-block to the queue, which must not be full.
    pub fn push(&mut self, block_index: usize, params: Part1BlockParams, target: BlockTarget) {
        _ = self.blocks.push(QueuedBlock { block_index, params, target });
    }

    /// Decodes and removes all code-blocks. If several fail, returns the error of the one that was queued first, so
    /// that the result does not depend on the order in which they finish.
    #[inline(never)]
    pub fn flush(
        &mut self,
        data: TileData,
        decoder: &mut block::Decoder,
        lockstep_memory: Option<&mut LockstepMemory>,
        memory: &mut [u8],
    ) -> Result<(), DecodeError> {
        let (decoder, simd) = decoder.part1_decoder();
        let mut batch = lockstep_memory.and_then(|memory| LockstepBatch::new(simd, memory, self.blocks.len()));
        let mut writer = BlockWriter { blocks: &self.blocks, data, memory, first_error: None };
        for index in self.sort_by_decreasing_len(data) {
            if let Some((index, result)) =
                batch.as_mut().filter(|batch| batch.is_full()).and_then(LockstepBatch::finish_next)
            {
                writer.write_block(index, result);
            }
            let block = &self.blocks[index];
            match block.make_source(data).load(decoder, block.params) {
                Ok(loaded) if batch.as_mut().is_some_and(|batch| batch.try_push(index, &loaded)) => {}
                Ok(loaded) => writer.write_block(index, loaded.decode(simd)),
                Err(error) => writer.record_error(index, error),
            }
        }
        while let Some((index, result)) = batch.as_mut().and_then(LockstepBatch::finish_next) {
            writer.write_block(index, result);
        }
        let result = writer.first_error.map_or(Ok(()), |(_, error)| Err(error));
        self.blocks.clear();
        result
    }

    /// Returns the indexes of the code-blocks, longest first. Short ones then fill the lanes evenly at the end.
    fn sort_by_decreasing_len(&self, data: TileData) -> impl Iterator<Item = usize> {
        let make_key =
            |(index, block): (usize, &QueuedBlock)| !block.make_source(data).compute_len() << u16::BITS | index as u64;
        let mut keys: heapless::Vec<u64, CAPACITY> = self.blocks.iter().enumerate().map(make_key).collect();
        keys.sort_unstable();
        keys.into_iter().map(|key| usize::from(key as u16))
    }
}

/// Receives the results of a flush, in any order.
struct BlockWriter<'q, 'a> {
    blocks: &'q [QueuedBlock],
    data: TileData<'a>,
    memory: &'q mut [u8],
    /// The error with the lowest index into `blocks`.
    first_error: Option<(usize, DecodeError)>,
}

impl BlockWriter<'_, '_> {
    fn write_block(&mut self, index: usize, result: Result<DecodedPart1Block, block::Error>) {
        let block = &self.blocks[index];
        if let Err(cause) = result.and_then(|decoded| block.target.write_part1_samples(self.memory, &decoded)) {
            self.record_error(index, block.make_source(self.data).make_error(cause));
        }
    }

    fn record_error(&mut self, index: usize, error: DecodeError) {
        if self.first_error.as_ref().is_none_or(|&(first_index, _)| index < first_index) {
            self.first_error = Some((index, error));
        }
    }
}
