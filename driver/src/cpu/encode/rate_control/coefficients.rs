//! Buffers the transformed code-blocks of an image until rate control has selected their steps.
//!
//! Each task fills a buffer that it borrows from a pool. The blocks are sorted afterwards, so nothing depends on which
//! buffer received which block.

use crate::cpu::encode::store::BlockStore;
use crate::memory::{Pool, VecOutput, allocate_zeroed};
use jphast_core::block::{self, AnyBlock, Coding, Segments};
use jphast_core::internal::pipeline::{BlockSink, QuantisedBlock};
use jphast_core::internal::rate_control::{BlockCoefficients, BufferedBlock, Histogram, QuadSampling, StepTable};
use jphast_core::{EncodeError, OutputFull, Simd};
use std::ops::Range;

/// The number of words in the first page of a buffer. Each further page is twice as long, up to the maximum.
const MIN_PAGE_LEN: usize = 1 << 16;
const MAX_PAGE_DOUBLINGS: usize = 4;

/// A buffered block, with its position in the image and in the buffers.
#[derive(Clone, Copy)]
struct StoredBlock {
    buffered: BufferedBlock,
    /// The index in the tile.
    block_index: usize,
    tile_index: u16,
    group_index: u16,
    page_index: u32,
    word_offset: u32,
}

/// Refers to a [`StoredBlock`].
#[derive(Clone, Copy, Default)]
struct BlockReference {
    /// The index in the image's block table.
    table_index: usize,
    index_in_buffer: usize,
    buffer_index: u32,
    group_index: u16,
}

/// A block of the alpha component. It is lossless, so its cleanup pass is encoded immediately.
struct LosslessBlock {
    tile_index: u16,
    /// The index in the tile.
    block_index: usize,
    coding: Coding,
    /// The cleanup segment in [`ThreadCoefficientBuffer::lossless_data`].
    byte_range: Range<usize>,
}

/// The blocks that one thread has received.
#[derive(Default)]
struct ThreadCoefficientBuffer {
    /// Pages are never reallocated, so coefficients are copied only once.
    pages: Vec<Vec<i32>>,
    /// These two fields are the position of the next free word.
    page_index: usize,
    word_offset: usize,
    blocks: Vec<StoredBlock>,
    /// By group index.
    histograms: Vec<Histogram>,
    lossless_blocks: Vec<LosslessBlock>,
    lossless_data: Vec<u8>,
}

impl ThreadCoefficientBuffer {
    fn clear(&mut self) {
        self.page_index = 0;
        self.word_offset = 0;
        self.blocks.clear();
        self.histograms.clear();
        self.lossless_blocks.clear();
        self.lossless_data.clear();
    }

    /// Advances to a page with enough free words for any block.
    fn reserve_block(&mut self) -> Result<(), OutputFull> {
        const REQUIRED_LEN: usize = BufferedBlock::MAX_WORD_COUNT + BufferedBlock::PADDING_WORD_COUNT;
        if self.pages.get(self.page_index).is_some_and(|page| page.len() - self.word_offset < REQUIRED_LEN) {
            self.page_index += 1;
            self.word_offset = 0;
        }
        if self.page_index == self.pages.len() {
            let page_len = MIN_PAGE_LEN << self.page_index.min(MAX_PAGE_DOUBLINGS);
            self.pages.push(allocate_zeroed(page_len as u64).or(Err(OutputFull))?);
        }
        Ok(())
    }
}

/// The buffered blocks of one image. The calls are [`Self::clear`], [`BufferingContext::with_sink`] for each task, and
/// [`Self::sort_blocks`]. The other methods are valid after that.
#[derive(Default)]
pub(in crate::cpu::encode) struct CoefficientStore {
    buffer_pool: Pool<ThreadCoefficientBuffer>,
    /// The buffers of the pool, while the blocks are sorted.
    #[allow(clippy::vec_box, reason = "they return to the pool without an allocation")]
    finished_buffers: Vec<Box<ThreadCoefficientBuffer>>,
    /// By group index, and then by table index.
    blocks: Vec<BlockReference>,
    /// The index in `blocks` after the last block of each group.
    group_ends: Vec<usize>,
    /// Scratch memory for sorting: `None` for a lossless block.
    blocks_by_table_index: Vec<Option<BlockReference>>,
}

impl CoefficientStore {
    pub(super) fn clear(&mut self) {
        self.finished_buffers.drain(..).for_each(|buffer| self.buffer_pool.add_item(buffer));
        self.buffer_pool.update_items(ThreadCoefficientBuffer::clear);
    }

    /// `first_block_indices` has the table index of each tile's first block, followed by the length of the table.
    ///
    /// This runs on one thread, so it is a counting sort, which takes linear time.
    pub(super) fn sort_blocks(&mut self, first_block_indices: &[usize], group_count: usize) {
        while let Some(buffer) = self.buffer_pool.take_item() {
            self.finished_buffers.push(buffer);
        }
        self.blocks_by_table_index.clear();
        self.blocks_by_table_index.resize(first_block_indices[first_block_indices.len() - 1], None);
        self.group_ends.clear();
        self.group_ends.resize(group_count, 0);
        for (buffer_index, buffer) in (0..).zip(&self.finished_buffers) {
            for (index_in_buffer, block) in buffer.blocks.iter().enumerate() {
                let table_index = first_block_indices[usize::from(block.tile_index)] + block.block_index;
                self.blocks_by_table_index[table_index] =
                    Some(BlockReference { table_index, index_in_buffer, buffer_index, group_index: block.group_index });
                self.group_ends[usize::from(block.group_index)] += 1;
            }
        }
        // Each count becomes the start of its group, and then advances to the end as the group is filled.
        let mut block_count = 0;
        for end in &mut self.group_ends {
            block_count += std::mem::replace(end, block_count);
        }
        self.blocks.resize(block_count, BlockReference::default());
        for block in self.blocks_by_table_index.iter().flatten() {
            let end = &mut self.group_ends[usize::from(block.group_index)];
            self.blocks[*end] = *block;
            *end += 1;
        }
    }

    /// Adds the lossless blocks to `store`. `first_block_indices` has the table index of each tile's first block.
    pub(super) fn copy_lossless_blocks(
        &self,
        first_block_indices: &[usize],
        store: &mut BlockStore,
    ) -> Result<(), OutputFull> {
        for buffer in &self.finished_buffers {
            for block in &buffer.lossless_blocks {
                let table_index = first_block_indices[usize::from(block.tile_index)] + block.block_index;
                let cleanup = &buffer.lossless_data[block.byte_range.clone()];
                store.add_block(table_index, Segments { cleanup, ..Segments::default() }, block.coding)?;
            }
        }
        Ok(())
    }

    /// Returns the number of buffered blocks, which excludes the lossless ones.
    pub(super) fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub(super) fn block(&self, index: usize) -> BlockCoefficients<'_> {
        let BlockReference { table_index, index_in_buffer, buffer_index, .. } = self.blocks[index];
        let buffer = &self.finished_buffers[buffer_index as usize];
        let stored = &buffer.blocks[index_in_buffer];
        let words = &buffer.pages[stored.page_index as usize][stored.word_offset as usize..];
        BlockCoefficients { block: stored.buffered, words, table_index }
    }

    /// Returns the indices of the blocks of a group.
    pub(super) fn find_group_blocks(&self, group_index: usize) -> Range<usize> {
        self.group_ends[..group_index].last().copied().unwrap_or(0)..self.group_ends[group_index]
    }

    /// Returns the sum of the histograms that all buffers have for a group.
    pub(super) fn merge_histograms(&self, group_index: usize) -> Histogram {
        let mut histograms = self.finished_buffers.iter().filter_map(|buffer| buffer.histograms.get(group_index));
        let mut sum = histograms.next().cloned().unwrap_or_default();
        histograms.for_each(|histogram| sum.merge(histogram));
        sum
    }
}

/// What the tasks of an analysis need in order to buffer their blocks.
pub(in crate::cpu::encode) struct BufferingContext<'a> {
    pub coefficients: &'a CoefficientStore,
    pub step_table: StepTable<'a>,
    /// The number of samples in the image.
    pub sample_count: u64,
    pub lossless_component_index: Option<usize>,
    pub simd: Simd,
}

impl BufferingContext<'_> {
    /// Calls `work` with a sink for blocks of a tile. `block_encoder` encodes those of the lossless component.
    pub fn with_sink<R>(
        &self,
        tile_index: u32,
        block_encoder: block::Encoder,
        work: impl FnOnce(&mut dyn BlockSink) -> R,
    ) -> R {
        self.coefficients.buffer_pool.with_item(|buffer| {
            buffer.histograms.resize_with(self.step_table.group_count(), Histogram::default);
            work(&mut BufferingSink { context: self, buffer, tile_index: tile_index as u16, block_encoder })
        })
    }
}

struct BufferingSink<'a, 'w> {
    context: &'a BufferingContext<'a>,
    buffer: &'a mut ThreadCoefficientBuffer,
    tile_index: u16,
    block_encoder: block::Encoder<'w>,
}

impl BufferingSink<'_, '_> {
    fn encode_lossless_block(&mut self, quantised: &QuantisedBlock) -> Result<(), EncodeError> {
        let QuantisedBlock { block_index, coding, .. } = *quantised;
        let data = &mut self.buffer.lossless_data;
        let start = data.len();
        self.block_encoder.encode_any(&quantised.block, coding)?.write(&mut VecOutput(data))?;
        let byte_range = start..data.len();
        self.buffer.lossless_blocks.push(LosslessBlock {
            tile_index: self.tile_index,
            block_index,
            coding,
            byte_range,
        });
        Ok(())
    }

    fn buffer_block(&mut self, quantised: &QuantisedBlock, group_index: usize) -> Result<(), EncodeError> {
        let BufferingContext { step_table, sample_count, simd, .. } = self.context;
        let buffer = &mut *self.buffer;
        buffer.reserve_block()?;
        let words = &mut buffer.pages[buffer.page_index][buffer.word_offset..];
        let buffered = match &quantised.block {
            AnyBlock::I16(block) => BufferedBlock::new(*simd, block, words),
            AnyBlock::I32(block) => BufferedBlock::new(*simd, block, words),
            AnyBlock::I64(_) => unreachable!("a 9/7 subband has at most 30 bit-planes"),
        };
        let subband = step_table.subband(group_index);
        let sampling = QuadSampling::new(*sample_count, subband, self.tile_index, quantised.block_index);
        buffered.add_to_histogram(words, sampling, &mut buffer.histograms[group_index]);
        buffer.blocks.push(StoredBlock {
            buffered,
            block_index: quantised.block_index,
            tile_index: self.tile_index,
            group_index: group_index as u16,
            page_index: buffer.page_index as u32,
            word_offset: buffer.word_offset as u32,
        });
        buffer.word_offset += buffered.word_count().next_multiple_of(BufferedBlock::PADDING_WORD_COUNT);
        Ok(())
    }
}

impl BlockSink for BufferingSink<'_, '_> {
    fn put_block(&mut self, quantised: &QuantisedBlock) -> Result<(), EncodeError> {
        let component_index = quantised.component_index();
        let subband_index = quantised.subband_index();
        if self.context.lossless_component_index == Some(component_index) {
            self.encode_lossless_block(quantised)
        } else {
            self.buffer_block(quantised, self.context.step_table.group_index(component_index, subband_index))
        }
    }
}
