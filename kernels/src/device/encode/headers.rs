//! The `build_tag_trees`, `code_headers` and `join_headers` kernels, which write packet headers (T.800 B.10). A packet
//! can have thousands of blocks, so one thread encodes each block's bits, and only their concatenation is serial.

use super::bit_writer::WarpBitWriter;
use crate::device::common::bits::StreamKind;
use crate::device::common::memory::{GlobalPointer, field_pointer};
use crate::device::common::shared_memory::shared_array;
use crate::device::common::warp::{self, lane_index};
use crate::{BatchParams, BlockHeader, BlockState, PacketJob};
use jphast_core::internal::packet::{
    BlockHeaderInfo, MAX_HEADER_LEN_PER_BLOCK, NODES_PER_BLOCK, PrecinctBand, TagTreeNode, write_block_header,
};

/// A word of the prefix sum has header bits below this bit, and body bytes from it upwards.
const BODY_LEN_SHIFT: u32 = 12;
const BIT_COUNT_MASK: u32 = (1 << BODY_LEN_SHIFT) - 1;

const MAX_BITS_PER_BLOCK: u32 = 8 * MAX_HEADER_LEN_PER_BLOCK as u32;
const _: () = assert!(MAX_BITS_PER_BLOCK <= u128::BITS && WarpBitWriter::<256>::has_capacity_for(MAX_BITS_PER_BLOCK));

/// A block as a leaf of the tag trees of its precinct's `band`.
struct TagTreeLeaf {
    packet_index: u32,
    band: PrecinctBand,
    position: [u32; 2],
    block_index: u32,
    block: BlockHeaderInfo,
}

/// Returns the index of the packet that contains [`BlockHeader`] `header_index`, by binary search.
#[inline(always)]
fn find_packet(memory: GlobalPointer, batch: &BatchParams, header_index: u32) -> u32 {
    let mut first = 0;
    let mut count = batch.packets.entry_count as u32;
    while count > 1 {
        let middle = first + count / 2;
        if field_pointer!(memory, batch.packets, PacketJob[middle].block_headers).read::<u32>() <= header_index {
            first = middle;
        }
        count -= count / 2;
    }
    first
}

/// Returns the block that [`BlockHeader`] `header_index` describes.
#[inline(always)]
fn find_leaf(memory: GlobalPointer, batch: &BatchParams, header_index: u32) -> TagTreeLeaf {
    let packet_index = find_packet(memory, batch, header_index);
    let mut raster_index =
        header_index - field_pointer!(memory, batch.packets, PacketJob[packet_index].block_headers).read::<u32>();
    let mut band_pointer = field_pointer!(memory, batch.packets, PacketJob[packet_index].bands);
    let mut band = band_pointer.read::<PrecinctBand>();
    while raster_index >= band.block_count() {
        raster_index -= band.block_count();
        band_pointer = band_pointer.byte_add(size_of::<PrecinctBand>() as u64);
        band = band_pointer.read();
    }
    let column_count = band.size[0].max(1);
    let position = [raster_index % column_count, raster_index / column_count];
    let block_index = band.block_index(position) as u32;
    let BlockState { region_bit_or_byte_counts, pass_count, zero_bit_planes, .. } =
        memory.table_entry::<BlockState>(batch.block_states, block_index).read();
    let [magsgn_len, mel_len, vlc_len, sigprop_len, magref_len, _] = region_bit_or_byte_counts;
    let block = BlockHeaderInfo {
        handle: 0,
        cleanup_len: (magsgn_len + mel_len + vlc_len) as u16,
        refinement_len: (sigprop_len + magref_len) as u16,
        pass_count,
        zero_bit_planes,
    };
    TagTreeLeaf { packet_index, band, position, block_index, block }
}

/// Lowers each tag-tree node above the block of `header_index` to that block's values, atomically (T.800 B.10.2).
#[inline(always)]
pub fn build_tag_trees(memory: GlobalPointer, batch: &BatchParams, header_index: u32) {
    let TagTreeLeaf { band, position, block, .. } = find_leaf(memory, batch, header_index);
    let leaf = block.to_tag_tree_node(band.leaf_index(position));
    for (_, node_index) in band.path_to_leaf(position) {
        field_pointer!(memory, batch.tag_tree_nodes, TagTreeNode[node_index as u32].first_included_index)
            .atomic_min(leaf.first_included_index);
        field_pointer!(memory, batch.tag_tree_nodes, TagTreeNode[node_index as u32].zero_bit_planes)
            .atomic_min(leaf.zero_bit_planes);
    }
}

/// Writes [`BlockHeader`] `header_index`, except for its `body_offset`.
#[inline(always)]
pub fn encode_block_header(memory: GlobalPointer, batch: &BatchParams, header_index: u32) {
    let TagTreeLeaf { packet_index, band, position, block_index, block } = find_leaf(memory, batch, header_index);
    let mut bits = 0u128;
    let mut bit_count = 0;
    if field_pointer!(memory, batch.packets, PacketJob[packet_index].has_length_table).read::<u32>() != 0 {
        let header_offset = field_pointer!(memory, batch.packets, PacketJob[packet_index].header_offset).read::<u64>();
        memory.byte_add(header_offset + 4 * u64::from(position[0])).write([block.cleanup_len, block.refinement_len]);
    } else {
        let first_node = memory.table_entry::<TagTreeNode>(batch.tag_tree_nodes, band.first_node_index as u32);
        // SAFETY: only the kernels before this one write to the nodes.
        let nodes = unsafe { first_node.as_slice(NODES_PER_BLOCK * band.block_count() as usize) };
        write_block_header(
            PrecinctBand { first_node_index: 0, ..band },
            position,
            &block,
            nodes,
            &mut |value: u32, count| {
                bits |= u128::from(value.reverse_bits() >> (32 - count)) << bit_count;
                bit_count += count;
            },
        );
    }
    memory.table_entry::<BlockHeader>(batch.block_headers, header_index).write(BlockHeader {
        bits: [bits as u64, (bits >> 64) as u64],
        bit_count: bit_count as u16,
        body_len: block.data_len() as u16,
        body_offset: 0,
        block_index,
        packet_index,
    });
}

/// Writes the header of packet `packet_index`, and sets its length and the `body_offset` of each of its blocks.
#[inline(always)]
pub fn join_block_headers(memory: GlobalPointer, batch: &BatchParams, packet_index: u32) {
    let PacketJob { header_offset, block_headers, has_length_table, .. } =
        memory.table_entry::<PacketJob>(batch.packets, packet_index).read();
    let mut writer = WarpBitWriter::new(StreamKind::PacketHeader, shared_array!(256), memory.byte_add(header_offset));
    warp::sync();
    // The first bit is 1 in a non-empty packet (T.800 B.10.3).
    writer.put_u32(0, (lane_index() == 0).into());
    writer.advance(1);
    let mut body_len = 0;
    for offset in warp::strided_indices(block_headers.len()) {
        let exists = offset < block_headers.len();
        let header_index = block_headers.start + offset;
        let entry = memory.table_entry::<BlockHeader>(batch.block_headers, header_index);
        let block = if exists { entry.read() } else { BlockHeader::default() };
        // One prefix sum serves both counts: the lanes add fewer than 2^12 header bits and 2^20 body bytes.
        let packed_lens = u32::from(block.bit_count) | u32::from(block.body_len) << BODY_LEN_SHIFT;
        let (prefix, total) = warp::exclusive_prefix_sum(packed_lens);
        writer.put_u64(prefix & BIT_COUNT_MASK, block.bits[0]);
        writer.put_u64((prefix & BIT_COUNT_MASK) + 64, block.bits[1]);
        writer.advance(total & BIT_COUNT_MASK);
        if exists {
            field_pointer!(memory, batch.block_headers, BlockHeader[header_index].body_offset)
                .write(body_len + (prefix >> BODY_LEN_SHIFT));
        }
        body_len += total >> BODY_LEN_SHIFT;
    }
    let is_empty = has_length_table == 0 && body_len == 0;
    let header_len = match has_length_table {
        0 if is_empty => 1,
        0 => writer.finish().div_ceil(8),
        _ => 4 * block_headers.len(),
    };
    if lane_index() == 0 {
        if is_empty {
            memory.byte_add(header_offset).write(0u8);
        }
        field_pointer!(memory, batch.packets, PacketJob[packet_index].header_len).write(header_len);
        memory
            .table_entry::<u64>(batch.packet_lens_or_offsets, packet_index)
            .write(u64::from(header_len) + u64::from(body_len));
    }
}
