//! The `gather` kernel, which copies block streams and packet headers to the output. It copies each byte once.

use crate::device::common::memory::{GlobalPointer, field_pointer};
use crate::device::common::warp::lane_index;
use crate::device::{for_each, unrolled};
use crate::{BandJob, BatchParams, BlockHeader, BlockState, PacketJob, SlotLayout, SlotRegion, WARP_SIZE};

/// Copies the streams of the block with [`BlockHeader`] `index`. The indexes after the last block copy packet headers.
#[inline(always)]
pub fn gather_output(memory: GlobalPointer, batch: &BatchParams, index: u32) {
    let packet_start =
        |packet_index| memory.byte_add(memory.table_entry::<u64>(batch.packet_lens_or_offsets, packet_index).read());
    if let Some(packet_index) = index.checked_sub(batch.block_states.entry_count as u32) {
        let PacketJob { header_offset, header_len, .. } =
            memory.table_entry::<PacketJob>(batch.packets, packet_index).read();
        return copy_bytes(memory.byte_add(header_offset), packet_start(packet_index), header_len);
    }
    let BlockHeader { body_len, body_offset, block_index, packet_index, .. } =
        memory.table_entry::<BlockHeader>(batch.block_headers, index).read();
    if body_len == 0 {
        return;
    }
    let BlockState { slot_offset, band_index, region_bit_or_byte_counts, .. } =
        memory.table_entry::<BlockState>(batch.block_states, block_index).read();
    let header_len = field_pointer!(memory, batch.packets, PacketJob[packet_index].header_len).read::<u32>();
    let layout = field_pointer!(memory, batch.bands, BandJob[band_index].slot_layout).read::<SlotLayout>();
    let mut destination = packet_start(packet_index).byte_add((header_len + body_offset).into());
    for_each!(i in [0, 1, 2, 3, 4] => {
        let region = [SlotRegion::MagSgn, SlotRegion::Mel, SlotRegion::Vlc, SlotRegion::SigProp, SlotRegion::MagRef][i];
        let span = layout.region(region);
        let is_backward = matches!(region, SlotRegion::Vlc | SlotRegion::MagRef);
        let start = if is_backward { span.end - region_bit_or_byte_counts[i] } else { span.start };
        copy_bytes(memory.byte_add(slot_offset + u64::from(start)), destination, region_bit_or_byte_counts[i]);
        destination = destination.byte_add(region_bit_or_byte_counts[i].into());
    });
}

/// Copies `len` bytes with all lanes. Neither pointer is aligned, so each lane copies single bytes. It issues four
/// loads before the first store, so that their latencies overlap.
#[inline(always)]
fn copy_bytes(source: GlobalPointer, destination: GlobalPointer, len: u32) {
    let mut offset = lane_index();
    while offset + 3 * WARP_SIZE < len {
        let source = source.byte_add(offset.into());
        let destination = destination.byte_add(offset.into());
        let bytes = unrolled!(i in [0, 1, 2, 3] => source.byte_add(i as u64 * u64::from(WARP_SIZE)).read::<u8>());
        for_each!(i in [0, 1, 2, 3] => destination.byte_add(i as u64 * u64::from(WARP_SIZE)).write(bytes[i]));
        offset += 4 * WARP_SIZE;
    }
    while offset < len {
        destination.byte_add(offset.into()).write(source.byte_add(offset.into()).read::<u8>());
        offset += WARP_SIZE;
    }
}
