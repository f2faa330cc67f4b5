//! The jobs that encode a work item.

use super::{DeviceRows, ItemPlan, MAX_BLOCK_SIZE_LOG2, OffsetBase};
use crate::CodeBlock;
use crate::image::StridedRange;
use jphast_core::block::Coding;
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::packet::{MAX_HEADER_LEN_PER_BLOCK, PrecinctBand};
use jphast_core::internal::writer::TilePartWriter;
use jphast_kernels::{AnalysisJob, BandJob, PacketJob, SlotLayout};
use std::sync::Arc;

/// The bytes of a packet header's buffer beyond those of its blocks. They cover the header's first bit and its final
/// padding, and the kernel's stores of complete 32-bit words.
const HEADER_PADDING_LEN: u64 = 4;

/// The form of the header before a packet's block data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HeaderFormat {
    /// A packet header (T.800 B.10).
    Packet,
    /// Lcup and Lref of each block of a block list.
    LengthTable,
}

/// A wavelet job whose target is relative to the item's scratch memory.
pub(crate) struct PlannedAnalysis {
    pub job: AnalysisJob,
    /// The number of wavelet levels that must run before this one.
    pub reduction: usize,
    pub source_base: OffsetBase,
}

/// A band job whose slots are relative to the item's scratch memory.
pub(crate) struct PlannedBand {
    pub job: BandJob,
    pub source_base: OffsetBase,
}

/// The encoder's jobs for one item. Block and packet indexes are relative to the item.
#[derive(Default)]
pub(crate) struct EncodeKernelJobs {
    pub(in crate::cuda) levels: Vec<PlannedAnalysis>,
    /// In ascending order of `first_block`.
    pub(in crate::cuda) bands: Vec<PlannedBand>,
    pub(in crate::cuda) packets: Vec<PacketJob>,
    pub(in crate::cuda) block_count: u32,
    pub(in crate::cuda) markers: Arc<ItemMarkers>,
}

/// The markers that the host writes around an item's packets.
#[derive(Default)]
pub struct ItemMarkers {
    /// The boxes and the main header, if this is the first tile.
    pub file_header: Vec<u8>,
    /// `None` for a block list, which is one packet whose header is a length table.
    pub tile_part_writer: Option<TilePartWriter>,
    /// The index of each packet's resolution.
    pub packet_resolutions: Vec<u8>,
    pub has_end_marker: bool,
}

/// A grid of blocks with the same coding parameters.
pub(super) struct BlockGrid {
    pub first_block: u32,
    pub rect: Rect,
    pub block_size_log2: [u8; 2],
    pub source: DeviceRows,
    pub is_i16: bool,
    pub coding: Coding,
}

impl ItemPlan<EncodeKernelJobs> {
    /// Plans the block list `blocks`.
    pub fn for_blocks(blocks: &[CodeBlock]) -> Self {
        let mut plan = Self::default();
        for (index, &CodeBlock { bytes, coefficient_len, shape, stride, coding }) in blocks.iter().enumerate() {
            let row_len = coefficient_len * shape.width();
            let range =
                StridedRange { offset: 0, stride: coefficient_len * stride, row_len, row_count: shape.height() };
            let source = plan.memory.map_input(bytes, index, range);
            let x = Span { start: 0, end: shape.width() as u32 };
            let y = Span { start: 0, end: shape.height() as u32 };
            plan.add_blocks(BlockGrid {
                first_block: index as u32,
                rect: Rect { x, y },
                block_size_log2: MAX_BLOCK_SIZE_LOG2,
                source,
                is_i16: coefficient_len == 2,
                coding,
            });
        }
        let band = PrecinctBand { size: [blocks.len() as u32, 1], ..PrecinctBand::default() };
        plan.add_packet(&[band], HeaderFormat::LengthTable);
        plan.jobs.markers = Arc::new(ItemMarkers { packet_resolutions: vec![0], ..ItemMarkers::default() });
        plan
    }

    /// Adds the job for `grid`, and reserves its slots and its worst-case output.
    pub(super) fn add_blocks(&mut self, grid: BlockGrid) {
        let BlockGrid { first_block, rect, block_size_log2, source, is_i16, coding } = grid;
        let max_size = [rect.x.len().min(1 << block_size_log2[0]), rect.y.len().min(1 << block_size_log2[1])];
        let slot_layout = SlotLayout::new(max_size, coding);
        let slots_len = rect.to_grid_indices(block_size_log2).area() * u64::from(slot_layout.slot_len());
        self.memory.output_len += slots_len;
        let band = BandJob {
            first_block,
            item_index: 0,
            rect,
            source: source.rows,
            slots_offset: self.memory.reserve_scratch(slots_len),
            slot_layout,
            block_size_log2,
            coding: coding.into(),
            is_i16: is_i16.into(),
        };
        self.jobs.bands.push(PlannedBand { job: band, source_base: source.base });
    }

    /// Adds the next packet, which has the blocks of `bands`.
    pub(super) fn add_packet(&mut self, bands: &[PrecinctBand], header_format: HeaderFormat) {
        let block_count: u32 = bands.iter().map(|band| band.block_count()).sum();
        let max_header_len = MAX_HEADER_LEN_PER_BLOCK * u64::from(block_count) + HEADER_PADDING_LEN;
        let mut packet = PacketJob {
            header_offset: self.memory.reserve_scratch(max_header_len),
            block_headers: Span { start: self.jobs.block_count, end: self.jobs.block_count + block_count },
            has_length_table: (header_format == HeaderFormat::LengthTable).into(),
            ..PacketJob::default()
        };
        packet.bands[..bands.len()].copy_from_slice(bands);
        self.memory.output_len += max_header_len;
        self.jobs.block_count += block_count;
        self.jobs.packets.push(packet);
    }
}
