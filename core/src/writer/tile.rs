//! Writes a tile from its coded blocks (T.800 B.9 and B.10).
//!
//! Tile-part headers contain the lengths of the packets that follow them, so all packet headers are coded into scratch
//! memory first.

use super::{Framing, PacketLength, PacketOutput, TilePartLens, TilePartWriter};
use crate::block::compute_max_data_len;
use crate::io::output::WriteResult;
use crate::packet::{
    BlockHeaderInfo, MAX_HEADER_LEN_PER_BLOCK, NODES_PER_BLOCK, PrecinctBand, TagTreeNode, visit_included_blocks,
    write_packet_header, write_single_block_header,
};
use crate::tile::{Packet, Progression, Resolution, Tile};
use crate::workspace::saturating_sum;
use crate::{Arena, EncodeError, Output, OutputFull, WorkspaceTooSmall};
use core::borrow::Borrow;

/// An output that has access to the coded bytes of a tile's blocks.
pub trait TileOutput: Output {
    /// Appends the cleanup segment of `block`, and then its refinement segment.
    ///
    /// # Errors
    /// If the output is full.
    fn write_block(&mut self, block: &BlockHeaderInfo) -> Result<(), OutputFull>;

    /// Calls [`Self::write_block`] for each block of `bands` that has coding passes, with only one dynamic call.
    ///
    /// # Errors
    /// If the output is full.
    fn write_packet_body(&mut self, bands: &[PrecinctBand], blocks: &[BlockHeaderInfo]) -> Result<(), OutputFull> {
        visit_included_blocks(bands, blocks, |block| self.write_block(block))
    }
}

/// The results of [`code_packet_header`] for one packet.
#[derive(Clone, Copy, Debug)]
pub struct CodedHeader<'a> {
    /// The header.
    pub bytes: &'a [u8],
    /// The length of the packet's body in bytes.
    pub body_len: u64,
}

/// Packet headers that have been coded in advance, for example in parallel.
pub trait CodedHeaderSource {
    /// Returns the header of `packet`, or `None` if the writer has to code it.
    fn find_header(&self, packet: &Packet) -> Option<CodedHeader<'_>>;
}

/// Writes the header of `packet`, and returns the length of its body. `blocks` is the tile's table. `nodes` is scratch
/// memory, with [`NODES_PER_BLOCK`] entries for each code-block of the packet's largest subband.
///
/// # Errors
/// If `output` is full.
pub fn code_packet_header(
    packet: &Packet,
    blocks: &[BlockHeaderInfo],
    nodes: &mut [TagTreeNode],
    output: &mut dyn Output,
) -> Result<u64, OutputFull> {
    if packet.resolution.has_single_blocks() {
        let blocks = &blocks[packet.resolution.block_indices()];
        write_single_block_header(blocks, output)?;
        return Ok(blocks.iter().filter(|block| block.pass_count > 0).map(|block| block.data_len() as u64).sum());
    }
    let mut bands = packet.bands();
    // With one layer, a tag tree is not needed after its header, so all subbands reuse the same nodes.
    bands.iter_mut().for_each(|band| band.first_node_index = 0);
    write_packet_header(&bands, blocks, nodes, output)?;
    let mut body_len = 0;
    visit_included_blocks(&bands, blocks, |block| {
        body_len += block.data_len() as u64;
        Ok(())
    })?;
    Ok(body_len)
}

/// Writes the packets and the tile-parts of one tile, with one quality layer.
pub struct TileWriter<'a, 'w> {
    tile: &'a Tile<'a>,
    framing: Framing,
    header_segments: &'a [u8],
    coded_headers: Option<&'a dyn CodedHeaderSource>,
    progression: Progression<'a, 'w>,
    /// These two fields have an entry for each packet, in progression order.
    packets: &'w mut [CodedPacket],
    packet_lengths: &'w mut [PacketLength],
    packet_headers: &'w mut [u8],
    tag_tree_nodes: &'w mut [TagTreeNode],
}

impl<'a, 'w> TileWriter<'a, 'w> {
    /// Returns the bytes that [`Self::new`] takes from its arena for a tile with `resolutions`.
    pub fn arena_len(resolutions: impl IntoIterator<Item = Resolution>) -> u64 {
        let sizes = TileScratchSizes::from_resolutions(resolutions);
        saturating_sum([
            Arena::allocation_len::<CodedPacket>(sizes.packet_count),
            Arena::allocation_len::<PacketLength>(sizes.packet_count),
            Arena::allocation_len::<u8>(sizes.headers_len),
            Arena::allocation_len::<TagTreeNode>(sizes.node_count),
            Progression::arena_len(sizes.resolution_count),
        ])
    }

    /// Creates a writer for `tile`, with the markers that `framing` selects.
    ///
    /// # Errors
    /// If `arena` has fewer than [`Self::arena_len`] bytes.
    pub fn new(framing: Framing, tile: &'a Tile<'a>, arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        let sizes = TileScratchSizes::from_resolutions(tile.resolutions);
        Ok(Self {
            tile,
            framing,
            header_segments: &[],
            coded_headers: None,
            packets: arena.allocate(sizes.packet_count)?,
            packet_lengths: arena.allocate(sizes.packet_count)?,
            packet_headers: arena.allocate(sizes.headers_len)?,
            tag_tree_nodes: arena.allocate(sizes.node_count)?,
            progression: Progression::new(tile, arena)?,
        })
    }

    /// Adds marker segments to the header of the first tile-part.
    #[must_use]
    pub fn with_header_segments(self, header_segments: &'a [u8]) -> Self {
        Self { header_segments, ..self }
    }

    /// Uses the headers that `coded_headers` has, instead of coding them.
    #[must_use]
    pub fn with_coded_headers(self, coded_headers: &'a dyn CodedHeaderSource) -> Self {
        Self { coded_headers: Some(coded_headers), ..self }
    }

    /// Writes the tile. `blocks` has an entry for each of its code-blocks, by block index.
    ///
    /// # Errors
    /// If `output` is full, or a tile-part is too long for Psot or has too many packets for PLT.
    pub fn write(self, blocks: &[BlockHeaderInfo], output: &mut dyn TileOutput) -> Result<TilePartLens, EncodeError> {
        let Self { tile, packets, packet_lengths, packet_headers, tag_tree_nodes, .. } = self;
        let mut free_bytes = &mut *packet_headers;
        for (index, packet) in self.progression.enumerate() {
            let capacity = free_bytes.len();
            let body_len = match self.coded_headers.and_then(|headers| headers.find_header(&packet)) {
                Some(CodedHeader { bytes, body_len }) => free_bytes.write(bytes).map(|()| body_len),
                None => code_packet_header(&packet, blocks, tag_tree_nodes, &mut free_bytes),
            }?;
            let header_len = (capacity - free_bytes.len()) as u32;
            packets[index] =
                CodedPacket { header_len, resolution_index: packet.resolution_index, precinct: packet.precinct };
            packet_lengths[index] = PacketLength::new(u64::from(header_len) + body_len, packet.resolution.index);
        }
        let mut packet_writer = PacketWriter { tile, blocks, packets, headers: packet_headers, output };
        let tile_part_writer = TilePartWriter::new(self.framing, tile);
        tile_part_writer.write_tile_parts(self.header_segments, packet_lengths, &mut packet_writer)
    }
}

/// A packet whose header has been coded.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct CodedPacket {
    header_len: u32,
    /// The index in [`Tile::resolutions`].
    resolution_index: u32,
    precinct: [u32; 2],
}

/// The lengths of the scratch arrays for one tile.
#[derive(Default)]
struct TileScratchSizes {
    resolution_count: u64,
    packet_count: u64,
    headers_len: u64,
    node_count: u64,
}

impl TileScratchSizes {
    fn from_resolutions(resolutions: impl IntoIterator<Item: Borrow<Resolution>>) -> Self {
        resolutions.into_iter().fold(Self::default(), |sizes, resolution| {
            let resolution = resolution.borrow();
            let [x_log2, y_log2] = resolution.blocks_per_precinct_log2();
            let max_band_blocks = resolution.bands().iter().map(|band| band.blocks.area()).fold(0, u64::max);
            let max_tag_tree_leaves = max_band_blocks.min(1 << (x_log2 + y_log2));
            Self {
                resolution_count: sizes.resolution_count + 1,
                packet_count: sizes.packet_count.saturating_add(resolution.precincts.area()),
                headers_len: sizes.headers_len.saturating_add(compute_max_headers_len(resolution)),
                node_count: sizes.node_count.max(max_tag_tree_leaves * NODES_PER_BLOCK as u64),
            }
        })
    }
}

/// Writes packets from their coded headers and blocks.
struct PacketWriter<'a> {
    tile: &'a Tile<'a>,
    blocks: &'a [BlockHeaderInfo],
    packets: &'a [CodedPacket],
    /// The headers of the packets that have not been written yet.
    headers: &'a [u8],
    output: &'a mut dyn TileOutput,
}

impl Output for PacketWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> WriteResult {
        self.output.write(bytes)
    }
}

impl PacketOutput for PacketWriter<'_> {
    fn write_packet(&mut self, index: usize) -> WriteResult {
        let CodedPacket { header_len, resolution_index, precinct } = self.packets[index];
        self.output.write(self.headers.split_off(..header_len as usize).unwrap_or_default())?;
        let resolution = &self.tile.resolutions[resolution_index as usize];
        if resolution.has_single_blocks() {
            // The blocks of all subbands are consecutive in the table, like one row.
            let indices = resolution.block_indices();
            let size = [indices.len() as u32, 1];
            let row = PrecinctBand { first_block_index: indices.start as u64, size, ..PrecinctBand::default() };
            return self.output.write_packet_body(&[row], self.blocks);
        }
        let packet = Packet { resolution, resolution_index, precinct, layer: 0 };
        self.output.write_packet_body(&packet.bands(), self.blocks)
    }
}

/// Returns an upper bound on the total length of the packet headers of `resolution`.
fn compute_max_headers_len(resolution: &Resolution) -> u64 {
    // Besides its blocks' fields, a header has the zero-length bit, padding and at most one stuffed byte.
    const MAX_OVERHEAD_PER_PACKET: u64 = 2;
    saturating_sum([
        resolution.block_count().saturating_mul(MAX_HEADER_LEN_PER_BLOCK),
        resolution.precincts.area().saturating_mul(MAX_OVERHEAD_PER_PACKET),
    ])
}

/// Returns an upper bound on the total length of the cleanup passes of `resolution`.
pub(crate) fn compute_max_block_data_len(resolution: &Resolution) -> u64 {
    saturating_sum(resolution.bands().iter().map(|band| {
        let size = [band.rect.x.len(), band.rect.y.len()];
        let block_counts = [band.blocks.x.len(), band.blocks.y.len()];
        compute_max_data_len(size, block_counts, band.bit_planes as u8)
    }))
}

/// Returns an upper bound on the total length of the packets of `resolution`, if its blocks have only cleanup passes.
pub(crate) fn compute_max_packets_len(resolution: &Resolution) -> u64 {
    compute_max_headers_len(resolution).saturating_add(compute_max_block_data_len(resolution))
}
