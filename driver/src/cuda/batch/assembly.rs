//! Assembles the codestreams of an encoded batch in pinned memory, without copying a packet on the host.
//!
//! Once the packet lengths are known, the core's writer runs twice. The first run finds the offset of each packet for
//! the `gather` kernel. After the download, the second run writes the markers into the gaps between the packets.

use crate::EncodeError;
use crate::cuda::kernels::Launch;
use crate::cuda::plan::ItemMarkers;
use crate::cuda::work_item::ItemOutput;
use jphast_core::internal::writer::{CodestreamWriter, PacketLength, PacketOutput, TilePartLens};
use jphast_core::{Output, OutputFull};
use std::sync::Arc;

pub struct OutputAssembler {
    item_markers: Vec<Arc<ItemMarkers>>,
    /// The packets of all items, once [`Self::assign_packet_offsets`] has run.
    packet_lengths: Vec<PacketLength>,
    pub gather_launch: Launch,
    /// The offset of the output in the batch's memory.
    pub output_offset: u64,
}

/// The input for assembling one work item.
struct AssemblyItem<'a> {
    markers: &'a ItemMarkers,
    packet_lengths: &'a [PacketLength],
}

impl OutputAssembler {
    pub(super) fn new(item_markers: Vec<Arc<ItemMarkers>>, gather_launch: Launch, output_offset: u64) -> Self {
        Self { item_markers, packet_lengths: Vec::new(), gather_launch, output_offset }
    }

    /// Replaces the length of each packet in `lens_or_offsets` with its offset in the batch's memory. Returns the
    /// outputs of the items, whose ranges are consecutive.
    pub fn assign_packet_offsets(&mut self, mut lens_or_offsets: &mut [u64]) -> Vec<ItemOutput> {
        let resolutions = self.item_markers.iter().flat_map(|markers| &markers.packet_resolutions);
        let lengths =
            lens_or_offsets.iter().zip(resolutions).map(|(&len, &resolution)| PacketLength::new(len, resolution));
        self.packet_lengths = lengths.collect();
        let mut next_offset = self.output_offset;
        let outputs = self.items().map(|item| {
            let start = next_offset;
            let packet_offsets = lens_or_offsets.split_off_mut(..item.packet_lengths.len()).unwrap_or_default();
            let mut locator = PacketLocator { offset: start, packet_lengths: item.packet_lengths, packet_offsets };
            let part_lens = item.write(&mut locator).ok();
            if part_lens.is_none() {
                // The CPU encodes the frame again and reports the error, but `gather` needs an offset for every packet.
                locator.offset = start;
                locator.locate_all_packets();
            }
            next_offset = locator.offset;
            ItemOutput {
                range: (start - self.output_offset) as usize..(next_offset - self.output_offset) as usize,
                is_valid: part_lens.is_some(),
                main_header_len: item.markers.file_header.len(),
                part_lens: part_lens.unwrap_or_default(),
            }
        });
        outputs.collect()
    }

    /// Writes the markers around the packets of each valid item of `outputs`, whose ranges refer to `bytes`.
    pub fn write_markers(&self, outputs: &[ItemOutput], bytes: &mut [u8]) {
        for (item, output) in self.items().zip(outputs).filter(|(_, output)| output.is_valid) {
            let mut writer =
                MarkerWriter { bytes: &mut bytes[output.range.clone()], packet_lengths: item.packet_lengths };
            item.write(&mut writer).expect("`assign_packet_offsets` has measured the same bytes");
        }
    }

    fn items(&self) -> impl Iterator<Item = AssemblyItem<'_>> {
        let mut remaining_lengths = &self.packet_lengths[..];
        self.item_markers.iter().map(move |markers| {
            let packet_lengths = remaining_lengths.split_off(..markers.packet_resolutions.len()).unwrap_or_default();
            AssemblyItem { markers, packet_lengths }
        })
    }
}

impl AssemblyItem<'_> {
    /// Writes the item's part of its codestream, and returns the lengths of its tile-parts.
    fn write(&self, output: &mut dyn PacketOutput) -> Result<TilePartLens, EncodeError> {
        let Some(tile_part_writer) = self.markers.tile_part_writer else {
            // A block list is one packet without markers.
            output.write_packet(0)?;
            return Ok(TilePartLens::new());
        };
        output.write(&self.markers.file_header)?;
        let part_lens = tile_part_writer.write_tile_parts(&[], self.packet_lengths, output)?;
        if self.markers.has_end_marker {
            CodestreamWriter::write_end(output)?;
        }
        Ok(part_lens)
    }
}

/// Records the offset of each packet, and writes nothing.
struct PacketLocator<'a> {
    offset: u64,
    packet_lengths: &'a [PacketLength],
    packet_offsets: &'a mut [u64],
}

impl PacketLocator<'_> {
    fn locate_packet(&mut self, index: usize) {
        self.packet_offsets[index] = self.offset;
        self.offset += self.packet_lengths[index].len;
    }

    fn locate_all_packets(&mut self) {
        (0..self.packet_lengths.len()).for_each(|index| self.locate_packet(index));
    }
}

impl Output for PacketLocator<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        self.offset += bytes.len() as u64;
        Ok(())
    }
}

impl PacketOutput for PacketLocator<'_> {
    fn write_packet(&mut self, index: usize) -> Result<(), OutputFull> {
        self.locate_packet(index);
        Ok(())
    }
}

/// Writes the markers and skips the packets, which the GPU has already stored in `bytes`.
struct MarkerWriter<'a> {
    bytes: &'a mut [u8],
    packet_lengths: &'a [PacketLength],
}

impl Output for MarkerWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        Output::write(&mut self.bytes, bytes)
    }
}

impl PacketOutput for MarkerWriter<'_> {
    fn write_packet(&mut self, index: usize) -> Result<(), OutputFull> {
        self.bytes.split_off_mut(..self.packet_lengths[index].len as usize).map(drop).ok_or(OutputFull)
    }
}
