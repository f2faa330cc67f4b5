//! Decodes code-blocks into the subband buffers of the nodes that have exhausted them.

use super::TileData;
use super::empty_blocks::{are_blocks_empty, zero_empty_blocks};
#[cfg(feature = "part1")]
use super::part1_queue::Part1Queue;
use super::roi::RoiScaling;
use crate::Input;
#[cfg(feature = "part1")]
use crate::block::part1::{DecodedPart1Block, LockstepMemory};
use crate::block::{self, BlockBatch, BlockDecodeJob, Segments, Shape, SignMagnitude};
use crate::error::DecodeError;
use crate::geometry::Span;
use crate::packet::{BlockData, HtSet};
use crate::pipeline::block_row::{BandBlocks, SingleBlock};
use crate::pipeline::node::Node;
use crate::tile::{Band, Resolution};
use bytemuck::{Pod, cast_slice_mut};

/// Decodes the next rows of code-blocks for every node that [needs a refill](Node::needs_refill).
pub(super) fn refill_nodes(
    nodes: &mut [Node],
    memory: &mut [u8],
    data: TileData,
    decoder: &mut block::Decoder,
    #[cfg(feature = "part1")] lockstep_memory: Option<&mut LockstepMemory>,
) -> Result<(), DecodeError> {
    let mut queue = BlockDecodeQueue {
        batch: BlockBatch::default(),
        queued_blocks: heapless::Vec::new(),
        #[cfg(feature = "part1")]
        part1_queue: Part1Queue::new(),
        #[cfg(feature = "part1")]
        lockstep_memory,
        decoder,
        memory,
    };
    // Processing one level of all components at a time puts code-blocks of equal size in the same batch.
    let exhausted_nodes = nodes.iter().filter(|node| node.needs_refill());
    let mut reduction_mask = exhausted_nodes.fold(0u64, |mask, node| mask | 1 << node.resolution.reduction);
    while reduction_mask != 0 {
        let reduction = reduction_mask.trailing_zeros() as u8;
        for node in nodes.iter_mut().filter(|node| node.resolution.reduction == reduction && node.needs_refill()) {
            queue.refill_node(node, data)?;
        }
        reduction_mask &= reduction_mask - 1;
    }
    #[cfg(feature = "part1")]
    queue.flush_part1(data)?;
    queue.flush()
}

/// Returns the subband rows of as many code-block rows as the buffers of `node` can store, from the one that its next
/// strip requires.
#[inline(always)]
fn select_buffered_rows(node: &Node) -> Span {
    let block_height_log2 = node.resolution.block_size_log2[1];
    let start = (node.next_row >> (node.subband_shift() + block_height_log2) << block_height_log2) as u32;
    let end = start.saturating_add(u32::from(node.block_row_count) << block_height_log2);
    Span { start, end }.intersect(node.compute_subband_span(node.resolution.rect.y))
}

/// The location and the format of one code-block's coefficients in the pipeline's memory.
#[derive(Clone, Copy)]
struct BlockDestination {
    memory_offset: usize,
    /// The distance between rows, in coefficients.
    stride: usize,
    /// The size of a coefficient in bytes.
    coefficient_len: u16,
    roi: RoiScaling,
}

impl BlockDestination {
    #[inline(always)]
    fn new(node: &Node, memory_offset: usize) -> Self {
        let roi = RoiScaling {
            shift: node.resolution.roi_shift as u8,
            fraction_bits: (!node.resolution.is_reversible()).into(),
        };
        Self { memory_offset, stride: node.band_stride(), coefficient_len: node.coefficient_len() as u16, roi }
    }

    /// Calls `decode` to write at least `row_count` rows of a code-block, and undoes any region-of-interest scaling.
    #[inline(always)]
    fn fill<T: SignMagnitude + Pod>(
        &self,
        memory: &mut [u8],
        shape: Shape,
        row_count: usize,
        decode: impl FnOnce(&mut [T]) -> Result<(), block::Error>,
    ) -> Result<(), block::Error> {
        let coefficients = cast_slice_mut(&mut memory[self.memory_offset..]);
        decode(coefficients)?;
        if self.roi.shift > 0 {
            self.roi.undo(coefficients, shape, row_count, self.stride);
        }
        Ok(())
    }
}

/// Calls [`BlockDestination::fill`] with the destination's coefficient type: with the closure `$decode` for `i16` and
/// `i32`, and with `$decode_i64` for `i64`.
macro_rules! fill_destination {
    ($destination:expr, $memory:expr, $shape:expr, $row_count:expr, $decode:expr, $decode_i64:expr) => {
        match $destination.coefficient_len {
            2 => $destination.fill::<i16>($memory, $shape, $row_count, $decode),
            4 => $destination.fill::<i32>($memory, $shape, $row_count, $decode),
            _ => $destination.fill::<i64>($memory, $shape, $row_count, $decode_i64),
        }
    };
}

/// The state of the refill of one node.
struct NodeRefill<'n, 'a> {
    resolution: &'n Resolution,
    /// The start of the node's subband buffers.
    buffers: BlockDestination,
    /// Only the subband rows before this one must be decoded.
    required_end: u32,
    data: TileData<'a>,
    /// The input if it is in memory, and otherwise empty.
    file: &'a [u8],
    /// The next value of [`Node::zero_band_mask`].
    zero_band_mask: u16,
}

impl NodeRefill<'_, '_> {
    /// Returns the destination of `block`, and its [`BlockDecodeJob::required_row_count`].
    #[inline(always)]
    fn compute_destination(&self, block: &LocatedBlock) -> (BlockDestination, usize) {
        let memory_offset = self.buffers.memory_offset + block.buffer_offset;
        let required_row_count = (self.required_end - block.first_row) as usize;
        (BlockDestination { memory_offset, ..self.buffers }, required_row_count)
    }
}

/// A code-block that has data, and its position.
#[derive(Clone, Copy)]
struct LocatedBlock {
    #[cfg_attr(not(feature = "part1"), expect(dead_code, reason = "only Part 1 coding depends on the orientation"))]
    band_index: usize,
    /// See [`Band::bit_planes`].
    bit_planes: u32,
    /// The index in the tile.
    block_index: usize,
    /// The subband row of its first coefficient.
    first_row: u32,
    /// The offset of that coefficient in the node's subband buffers.
    buffer_offset: usize,
    shape: Shape,
}

/// The part of a subband buffer that a Part 1 code-block fills.
#[cfg(feature = "part1")]
#[derive(Clone, Copy)]
pub(super) struct BlockTarget {
    destination: BlockDestination,
    shape: Shape,
    /// See [`BlockDecodeJob::required_row_count`].
    required_row_count: usize,
}

#[cfg(feature = "part1")]
impl BlockTarget {
    pub(super) fn write_part1_samples(
        &self,
        memory: &mut [u8],
        decoded: &DecodedPart1Block,
    ) -> Result<(), block::Error> {
        let Self { destination, shape, required_row_count } = *self;
        fill_destination!(
            destination,
            memory,
            shape,
            required_row_count,
            |coefficients| decoded.write_samples(coefficients, destination.stride),
            |coefficients| decoded.write_samples(coefficients, destination.stride)
        )
    }
}

/// The state of a queued HT code-block, apart from its job.
struct QueuedBlock {
    destination: BlockDestination,
    /// The offset of its cleanup segment in the input, for error messages.
    input_offset: u64,
}

/// Collects code-blocks into batches, and decodes them into the pipeline's memory.
struct BlockDecodeQueue<'a, 'w> {
    batch: BlockBatch<'a>,
    /// One entry for each job in `batch`.
    queued_blocks: heapless::Vec<QueuedBlock, { BlockBatch::CAPACITY }>,
    #[cfg(feature = "part1")]
    part1_queue: Part1Queue,
    #[cfg(feature = "part1")]
    lockstep_memory: Option<&'a mut LockstepMemory>,
    decoder: &'a mut block::Decoder<'w>,
    memory: &'a mut [u8],
}

impl<'a> BlockDecodeQueue<'a, '_> {
    /// Advances the subband buffers of `node` to its next rows of code-blocks, and queues or decodes those.
    #[inline(always)]
    fn refill_node(&mut self, node: &mut Node, data: TileData<'a>) -> Result<(), DecodeError> {
        node.buffered_rows = select_buffered_rows(node);
        let Span { start, end } = node.buffered_rows;
        let required_end = node.compute_subband_span(node.window.y).end;
        node.refill_row = if end < required_end { i64::from(end) << node.subband_shift() } else { i64::MAX };
        let subbands_offset = (node.memory_offset + node.ring_len) as usize;
        let mut refill = NodeRefill {
            resolution: &node.resolution,
            buffers: BlockDestination::new(node, subbands_offset),
            required_end,
            data,
            file: if let Input::Memory(file) = data.codestream.input() { file } else { &[] },
            zero_band_mask: 0,
        };
        match node.has_single_blocks() {
            true => self.add_single_blocks(node, &mut refill)?,
            false => self.add_block_rows(node, &mut refill, Span { start, end: end.min(required_end) })?,
        }
        node.zero_band_mask = refill.zero_band_mask;
        Ok(())
    }

    /// Adds the code-blocks of a node that [has single blocks](Node::has_single_blocks).
    #[inline(always)]
    fn add_single_blocks(&mut self, node: &Node, refill: &mut NodeRefill<'_, 'a>) -> Result<(), DecodeError> {
        for SingleBlock { band, band_index, buffer_offset, shape } in SingleBlock::iter(node) {
            let block_index = band.first_block_index as usize;
            let link = refill.data.packets.block_links[block_index];
            if link == 0 || refill.required_end <= band.rect.y.start {
                self.zero_band(node, refill, band_index);
            } else {
                let first_row = band.rect.y.start;
                let bit_planes = band.bit_planes;
                let block = LocatedBlock { band_index, bit_planes, block_index, first_row, buffer_offset, shape };
                self.add_block(refill, block, link)?;
            }
        }
        Ok(())
    }

    /// Adds the code-blocks of `node` in `subband_rows`.
    #[inline(never)]
    fn add_block_rows(
        &mut self,
        node: &Node,
        refill: &mut NodeRefill<'_, 'a>,
        subband_rows: Span,
    ) -> Result<(), DecodeError> {
        let block_links = refill.data.packets.block_links;
        for blocks in BandBlocks::iter(node, subband_rows) {
            let BandBlocks { band: &Band { bit_planes, .. }, band_index, .. } = blocks;
            if are_blocks_empty(&blocks, block_links) {
                self.zero_band(node, refill, band_index);
                continue;
            }
            for block_row in blocks.rows() {
                let links = &block_links[block_row.block_indices.clone()];
                if links.contains(&0) {
                    zero_empty_blocks(node, &block_row, links, &mut self.memory[refill.buffers.memory_offset..]);
                }
                for (index, &link) in links.iter().enumerate().filter(|&(_, &link)| link != 0) {
                    let (buffer_offset, shape) = block_row.locate_block(index);
                    let block_index = block_row.block_indices.start + index;
                    let first_row = block_row.subband_rows.start;
                    let block = LocatedBlock { band_index, bit_planes, block_index, first_row, buffer_offset, shape };
                    self.add_block(refill, block, link)?;
                }
            }
        }
        Ok(())
    }

    /// Makes all buffered rows of subband `band_index` zero. See [`Node::zero_band_mask`].
    #[inline(always)]
    fn zero_band(&mut self, node: &Node, refill: &mut NodeRefill, band_index: usize) {
        self.memory[refill.buffers.memory_offset..][node.first_buffer_row(band_index)].fill(0);
        refill.zero_band_mask |= 1 << band_index;
    }

    /// Queues `block`, whose entry in `block_links` is `link`.
    #[inline(always)]
    fn add_block(&mut self, refill: &NodeRefill<'_, 'a>, block: LocatedBlock, link: u32) -> Result<(), DecodeError> {
        match refill.data.packets.load_cleanup_pass(link, refill.file) {
            Some(set) => self.add_ht_block(refill, block, set),
            // The copy keeps `block` in registers on the usual path.
            None => self.add_any_block(refill, &LocatedBlock { ..block }),
        }
    }

    /// Queues `block`, which may be an HT or a Part 1 code-block.
    #[inline(never)]
    fn add_any_block(&mut self, refill: &NodeRefill<'_, 'a>, block: &LocatedBlock) -> Result<(), DecodeError> {
        match refill.data.packets.load_block(block.block_index, refill.data.codestream.input())? {
            None => Ok(()),
            Some(BlockData::Ht(set)) => self.add_ht_block(refill, *block, set),
            #[cfg(feature = "part1")]
            Some(BlockData::Part1(source)) => {
                let (destination, required_row_count) = refill.compute_destination(block);
                let shape = block.shape;
                let params =
                    source.make_params(refill.resolution, block.band_index, shape, destination.roi.fraction_bits);
                self.part1_queue.push(
                    block.block_index,
                    params,
                    BlockTarget { destination, shape, required_row_count },
                );
                if self.part1_queue.is_full() { self.flush_part1(refill.data) } else { Ok(()) }
            }
        }
    }

    /// Queues `block`, which has `set`. If the batch cannot take it, decodes the batch first.
    #[inline(always)]
    fn add_ht_block(
        &mut self,
        refill: &NodeRefill,
        block: LocatedBlock,
        set: HtSet<Segments<'a>>,
    ) -> Result<(), DecodeError> {
        let (destination, required_row_count) = refill.compute_destination(&block);
        let coding = set.compute_coding(refill.resolution, block.bit_planes, destination.roi.fraction_bits)?;
        let shape = block.shape;
        while !self.batch.push(BlockDecodeJob { segments: set.segments, coding, shape, required_row_count }) {
            self.flush()?;
        }
        _ = self.queued_blocks.push(QueuedBlock { destination, input_offset: set.cleanup_offset });
        Ok(())
    }

    /// Decodes all queued Part 1 code-blocks.
    #[cfg(feature = "part1")]
    #[inline(always)]
    fn flush_part1(&mut self, data: TileData) -> Result<(), DecodeError> {
        if self.part1_queue.is_empty() {
            return Ok(());
        }
        self.part1_queue.flush(data, self.decoder, self.lockstep_memory.as_deref_mut(), self.memory)
    }

    /// Decodes all queued HT code-blocks.
    #[inline(never)]
    fn flush(&mut self) -> Result<(), DecodeError> {
        if self.queued_blocks.is_empty() {
            return Ok(());
        }
        let mut started_batch = self.decoder.start(&self.batch);
        for (job_index, (block, job)) in self.queued_blocks.iter().zip(self.batch.jobs()).enumerate() {
            let destination = &block.destination;
            let result = fill_destination!(
                destination,
                self.memory,
                job.shape,
                job.required_row_count,
                |coefficients| started_batch.finish(job_index, coefficients, destination.stride),
                |coefficients| started_batch.finish_i64(job_index, coefficients, destination.stride)
            );
            result.map_err(|cause| DecodeError::Block { cause, offset: block.input_offset })?;
        }
        self.queued_blocks.clear();
        self.batch.clear();
        Ok(())
    }
}
