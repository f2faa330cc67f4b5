//! Parses packet headers on demand, and queues the position of each required code-block for its node.

use super::header::{FrameHeader, require};
use super::node::{Node, QueuedBlock};
use super::sizes::CONTRIBUTIONS_PER_BLOCK;
use crate::codestream::PacketStream;
use crate::packet::{BlockContribution, HeaderTableSizes, PacketHeaderParser, ParsedPackets, SegmentRanges};
use crate::tile::{Packet, Progression, Resolution, Tile};
use crate::{Arena, Completeness, DecodeError, Input, WorkspaceTooSmall};

/// A cursor over the tile's packets, with the tables for one packet header.
pub(super) struct PacketScanner<'w> {
    progression: Progression<'w, 'w>,
    stream: PacketStream,
    table_sizes: HeaderTableSizes,
    block_links: &'w mut [u32],
    contributions: &'w mut [BlockContribution],
    tag_tree_memory: &'w mut [u8],
    allows_partial: bool,
    /// Whether a packet of a partial file was truncated, so that no later packet can be read.
    has_ended: bool,
    pub completeness: Completeness,
}

impl<'w> PacketScanner<'w> {
    pub fn new(
        header: &FrameHeader,
        resolutions: &'w [Resolution],
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        let block_count = header.sizes.packet_block_count;
        Ok(Self {
            progression: Progression::new(&Tile { resolutions, ..header.tile }, arena)?,
            stream: header.stream,
            table_sizes: header.table_sizes,
            block_links: arena.allocate(block_count)?,
            contributions: arena.allocate(CONTRIBUTIONS_PER_BLOCK * block_count)?,
            tag_tree_memory: arena.allocate(header.sizes.tag_tree_len)?,
            allows_partial: header.window.allows_partial,
            has_ended: false,
            completeness: if header.is_complete { Completeness::Complete } else { Completeness::Sufficient },
        })
    }

    /// Reads packets until `nodes[node_index]` has a block row in its queue. In a truncated file, it may have none.
    #[inline(never)]
    pub fn fill_queue(
        &mut self,
        input: Input,
        nodes: &mut [Node],
        node_index: usize,
        queue: &mut [QueuedBlock],
    ) -> Result<(), DecodeError> {
        while nodes[node_index].queued_rows.is_empty() {
            let Some(packet) = self.progression.next().filter(|_| !self.has_ended) else {
                self.completeness = Completeness::Partial;
                break;
            };
            let resolution = &packet.resolution.crop_to_precinct(packet.precinct);
            self.read_packet(input, &Packet { resolution, ..packet })?;
            let node = &mut nodes[packet.resolution_index as usize];
            self.queue_blocks(resolution, node, queue)?;
            // Every progression order visits the precincts of a resolution in raster order.
            let precinct_blocks = resolution.compute_precinct_blocks(packet.precinct);
            if precinct_blocks.x.end >= node.window.blocks.x.end && !self.has_ended {
                node.queued_rows.end = node.queued_rows.end.max(precinct_blocks.y.end);
            }
        }
        Ok(())
    }

    /// Reads the remaining packet headers. Only their end shows whether a corrupted header has made packets look empty.
    #[inline(never)]
    pub fn finish(&mut self, input: Input) -> Result<(), DecodeError> {
        while let Some(packet) = self.progression.next().filter(|_| !self.has_ended) {
            let resolution = &packet.resolution.crop_to_precinct(packet.precinct);
            self.read_packet(input, &Packet { resolution, ..packet })?;
        }
        if self.has_ended { Ok(()) } else { self.stream.check_trailing_data(input) }
    }

    /// Fills the tables from the header of `packet`, whose resolution must be cropped to its precinct.
    #[inline(never)]
    fn read_packet(&mut self, input: Input, packet: &Packet) -> Result<(), DecodeError> {
        let arena = &mut Arena::new(self.tag_tree_memory);
        let parser = &mut PacketHeaderParser::new(&self.table_sizes, self.block_links, self.contributions, arena)?;
        match self.stream.read_packet(input, packet, parser) {
            Err(DecodeError::Truncated { .. }) if self.allows_partial => {
                self.has_ended = true;
                self.completeness = self.completeness.max(Completeness::Sufficient);
                Ok(())
            }
            result => result,
        }
    }

    /// Copies the code-blocks of the latest packet, which are those of `resolution`, to the queue of `node`.
    fn queue_blocks(&self, resolution: &Resolution, node: &Node, queue: &mut [QueuedBlock]) -> Result<(), DecodeError> {
        let packets = ParsedPackets { block_links: self.block_links, contributions: self.contributions };
        let columns = node.window.blocks.x;
        for (band_index, band) in (0..).zip(resolution.bands()) {
            for position @ [column, row] in band.blocks.positions() {
                let segments = packets.locate_segments(band.block_index(position), resolution, band)?;
                let Some(SegmentRanges { ranges: [cleanup, ..], coding }) = segments else { continue };
                require(coding.passes == 1, "playback of refinement passes (SigProp and MagRef)")?;
                let has_capacity = row.wrapping_sub(node.queued_rows.start) < node.queue_capacity;
                require(has_capacity, "playback of packets so far ahead of their rows")?;
                let index = band_index * columns.len() + (column - columns.start);
                node.select_queue_row(queue, row)[index as usize] = QueuedBlock {
                    offset: cleanup.start as u32,
                    len: (cleanup.end - cleanup.start) as u16,
                    planes: coding.planes,
                    cleanup_plane: coding.cleanup_plane,
                };
            }
        }
        Ok(())
    }
}
