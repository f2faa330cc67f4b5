//! The `code_blocks` and `finish_blocks` kernels, which encode a code-block into its slot (T.814 Annex F).

use super::bit_writer::WarpBitWriter;
use super::cleanup::{self, CleanupBitCounts};
use super::refinement;
use crate::device::common::bits::StreamKind;
use crate::device::common::coefficients::BlockView;
use crate::device::common::flag_error;
use crate::device::common::memory::{GlobalPointer, field_pointer};
use crate::device::common::shared_memory::{SharedArray, shared_array};
use crate::device::common::warp::{self, lane_index};
use crate::device::for_each;
use crate::{BandJob, BatchParams, BlockState, SlotLayout, SlotRegion};
use jphast_core::internal::block::{UnterminatedStream, finish_cleanup, finish_refinement};
use jphast_core::internal::geometry::Rect;
use jphast_core::internal::packet::{NODES_PER_BLOCK, TagTreeNode};

const _: () = assert!(NODES_PER_BLOCK == 3);

/// A warp's shared memory.
pub struct SharedScratch {
    /// The context from the previous row. In the cleanup pass it is the exponents of the bottom row of each pair of
    /// quads, one byte each. In SigProp it is the *depot*: the significance of the previous stripe, 16 bits for each
    /// group of 4x4 samples.
    pub previous_row: SharedArray<512>,
    /// The ring buffer of MagSgn, then of SigProp.
    pub forward_ring: SharedArray<512>,
    /// The ring buffer of VLC, then of MagRef.
    pub backward_ring: SharedArray<64>,
    pub mel_symbol_ring: SharedArray<64>,
}

/// Returns the block of `band` with index `raster_index`.
#[inline(always)]
fn locate_block(memory: GlobalPointer, band: &BandJob, raster_index: u32) -> BlockView {
    let grid = band.rect.to_grid_indices(band.block_size_log2);
    let is_i16 = band.is_i16 != 0;
    let column_count = grid.x.len().max(1);
    let coefficient_len = if is_i16 { 2 } else { 4 };
    let position = [grid.x.start + raster_index % column_count, grid.y.start + raster_index / column_count];
    let Rect { x, y } = Rect::single(position).to_grid_coordinates(band.block_size_log2).intersect(band.rect);
    let left = u64::from(x.start - band.rect.x.start);
    let top = u64::from(y.start - band.rect.y.start);
    let coefficients = memory.byte_add(band.source.offset).byte_add(top * band.source.stride + left * coefficient_len);
    BlockView::new(coefficients, band.source.stride, is_i16, [x.len(), y.len()], band.coding.unpack())
}

/// The buffer for a block's bit streams.
pub struct BlockSlot {
    start: GlobalPointer,
    layout: SlotLayout,
}

impl BlockSlot {
    /// Returns a writer for `region` that buffers its bits in `ring`.
    #[inline(always)]
    pub fn make_writer<const WORDS: u32>(&self, region: SlotRegion, ring: SharedArray<WORDS>) -> WarpBitWriter<WORDS> {
        let span = self.layout.region(region);
        let (kind, offset) = match region {
            SlotRegion::MagSgn | SlotRegion::SigProp => (StreamKind::Forward, span.start),
            SlotRegion::Vlc | SlotRegion::MagRef => (StreamKind::Backward, span.end),
            SlotRegion::Mel | SlotRegion::MelSymbols => (StreamKind::Unstuffed, span.start),
        };
        WarpBitWriter::new(kind, ring, self.start.byte_add(offset.into()))
    }
}

/// Encodes block `block_index` of the batch into unterminated streams, and writes its [`BlockState`].
#[inline(always)]
pub fn encode_block(memory: GlobalPointer, batch: &BatchParams, block_index: u32) {
    let scratch = &SharedScratch {
        previous_row: shared_array!(512),
        forward_ring: shared_array!(512),
        backward_ring: shared_array!(64),
        mel_symbol_ring: shared_array!(64),
    };
    let band_index = warp::search_sorted(batch.bands.entry_count as u32, block_index, |i| {
        field_pointer!(memory, batch.bands, BandJob[i].first_block).read()
    });
    let band = memory.table_entry::<BandJob>(batch.bands, band_index).read::<BandJob>();
    let raster_index = block_index - band.first_block;
    let slot_offset = band.slots_offset + u64::from(raster_index) * u64::from(band.slot_layout.slot_len());
    let block = locate_block(memory, &band, raster_index);
    let slot = &BlockSlot { start: memory.byte_add(slot_offset), layout: band.slot_layout };

    let cleanup_bits = cleanup::encode_cleanup(&block, slot, scratch);
    let CleanupBitCounts { magsgn_bits, mel_symbol_count, vlc_bits } = cleanup_bits.unwrap_or_default();
    let pass_count = if vlc_bits > 0 { u16::from(block.coding.passes) } else { 0 };
    let [sigprop_bits, magref_bits] =
        if pass_count > 1 { refinement::encode_refinement(&block, slot, scratch) } else { [0; 2] };
    if lane_index() == 0 {
        if cleanup_bits.is_none() {
            flag_error(memory, batch, band.item_index);
        }
        // `finish_blocks` encodes MEL from the symbols.
        let mel_bits = 0;
        let state = BlockState {
            slot_offset,
            band_index,
            region_bit_or_byte_counts: [magsgn_bits, mel_bits, vlc_bits, sigprop_bits, magref_bits, mel_symbol_count],
            pass_count,
            zero_bit_planes: block.coding.zero_bit_planes().into(),
        };
        memory.table_entry::<BlockState>(batch.block_states, block_index).write(state);
    }
}

/// Encodes the MEL stream of block `block_index` and terminates all its streams, with the core's serial code. Also
/// initialises `NODES_PER_BLOCK` tag-tree nodes for the next kernel.
#[inline(always)]
pub fn finish_block(memory: GlobalPointer, batch: &BatchParams, block_index: u32) {
    for_each!(i in [0, 1, 2] => {
        let node_index = NODES_PER_BLOCK as u32 * block_index + i as u32;
        memory.table_entry::<TagTreeNode>(batch.tag_tree_nodes, node_index).write(TagTreeNode::EMPTY);
    });
    let BlockState { slot_offset, band_index, region_bit_or_byte_counts: bit_counts, pass_count, .. } =
        memory.table_entry::<BlockState>(batch.block_states, block_index).read();
    if pass_count == 0 {
        return;
    }
    let layout = field_pointer!(memory, batch.bands, BandJob[band_index].slot_layout).read::<SlotLayout>();
    let region_start = |region| memory.byte_add(slot_offset + u64::from(layout.region(region).start));
    // SAFETY: only this thread accesses the slot, and it borrows each region once.
    let region_bytes = |region| unsafe { region_start(region).as_bytes_mut(layout.region(region).len() as usize) };
    let stream = |region| UnterminatedStream { region: region_bytes(region), bit_count: bit_counts[region as usize] };
    let symbol_count = bit_counts[SlotRegion::MelSymbols as usize];
    // SAFETY: only this thread accesses the slot, and it does not write to this region.
    let symbols = unsafe { region_start(SlotRegion::MelSymbols).as_slice(symbol_count.div_ceil(32) as usize) };

    let [magsgn_len, mel_len, vlc_len] = finish_cleanup(
        [stream(SlotRegion::MagSgn), stream(SlotRegion::Vlc)],
        symbols,
        symbol_count,
        region_bytes(SlotRegion::Mel),
    );
    let [sigprop_len, magref_len] = if pass_count > 1 {
        finish_refinement([stream(SlotRegion::SigProp), stream(SlotRegion::MagRef)])
    } else {
        [0; 2]
    };
    let byte_counts = [magsgn_len as u32, mel_len as u32, vlc_len as u32, sigprop_len as u32, magref_len as u32];
    field_pointer!(memory, batch.block_states, BlockState[block_index].region_bit_or_byte_counts).write(byte_counts);
}
