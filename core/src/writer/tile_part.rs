//! Writes the markers around a tile's packets: SOT, PLT, SOD and SOP (T.800 A.4.2, A.7.3, A.4.3 and A.8.1).
//!
//! They depend only on the packet lengths, so the packets may be coded anywhere, including on a GPU.

use super::Framing;
use super::framing::SOP_LEN;
use crate::io::output::{WriteResult, count_bytes, write_fields};
use crate::marker::{PLT, SOD, SOP, SOT, SOT_LEN, TILE_PART_HEADER_LEN, write_segment};
use crate::tile::{MAX_LEVELS, Tile};
use crate::workspace::saturating_sum;
use crate::{EncodeError, Output, OutputFull};

/// The Psot of each tile-part of a tile.
pub type TilePartLens = heapless::Vec<u32, { MAX_LEVELS as usize + 1 }>;

/// The maximum number of bytes of packet lengths in a PLT marker segment. Lplt also counts itself and Zplt.
const PLT_CAPACITY: usize = u16::MAX as usize - 3;
/// Zplt has 8 bits.
const MAX_PLT_SEGMENTS: usize = 256;
/// Each byte of a PLT entry has this many bits of the length. Its top bit is set if another byte follows.
const PLT_BITS_PER_BYTE: u32 = 7;
/// The Psot of a tile-part that extends to EOC.
const OPEN_ENDED_PSOT: u32 = 0;

/// The properties of a packet that the markers depend on.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct PacketLength {
    /// The length of the header and the body in bytes, which is at least 1.
    pub len: u64,
    resolution_index: u64,
}

impl PacketLength {
    /// Describes a packet of `len` bytes. `resolution_index` is 0 for the lowest resolution.
    pub const fn new(len: u64, resolution_index: u8) -> Self {
        Self { len, resolution_index: resolution_index as u64 }
    }
}

/// An output that receives the markers as bytes, and supplies the packets between them.
pub trait PacketOutput: Output {
    /// Appends the header and the body of the tile's packet `index`. Indices come in ascending order.
    ///
    /// # Errors
    /// If the output is full.
    fn write_packet(&mut self, index: usize) -> Result<(), OutputFull>;
}

/// Writes the tile-parts of one tile, given its coded packets.
#[derive(Clone, Copy, Debug)]
pub struct TilePartWriter {
    framing: Framing,
    tile_index: u32,
    is_last_tile: bool,
    part_count: u8,
}

impl TilePartWriter {
    /// Creates a writer for `tile`, with the markers that `framing` selects.
    pub fn new(framing: Framing, tile: &Tile) -> Self {
        let levels = tile.resolutions.last().map_or(0, |highest| highest.index);
        Self {
            framing,
            tile_index: tile.index,
            is_last_tile: tile.rect.x.end == tile.image.x.end && tile.rect.y.end == tile.image.y.end,
            part_count: framing.parts_per_tile(levels),
        }
    }

    /// Writes all tile-parts around `packets`. `header_segments` are marker segments for the first tile-part header.
    ///
    /// # Errors
    /// If `output` is full, or a tile-part is too long for Psot or has too many packets for PLT.
    pub fn write_tile_parts(
        &self,
        header_segments: &[u8],
        packets: &[PacketLength],
        output: &mut dyn PacketOutput,
    ) -> Result<TilePartLens, EncodeError> {
        let mut start = 0;
        let part_lens = (0..self.part_count).map(|part_index| {
            let is_in_this_or_earlier_part =
                |packet: &PacketLength| !self.framing.tile_parts || packet.resolution_index <= part_index.into();
            let end = packets.partition_point(is_in_this_or_earlier_part);
            let segments = if part_index == 0 { header_segments } else { &[] };
            let psot = self.write_header(part_index, segments, &packets[start..end], output)?;
            for index in start..end {
                if self.framing.sop {
                    // Nsop wraps around at 65536.
                    write_fields!(output, SOP, SOP_LEN as u16 - 2, index as u16)?;
                }
                output.write_packet(index)?;
            }
            start = end;
            Ok(psot)
        });
        part_lens.collect()
    }

    /// Writes the header of the tile-part that contains `packets`, and returns its Psot.
    fn write_header(
        &self,
        part_index: u8,
        segments: &[u8],
        packets: &[PacketLength],
        output: &mut dyn Output,
    ) -> Result<u32, EncodeError> {
        let too_large = EncodeError::TileTooLarge { tile: self.tile_index };
        let plt_packets = if self.framing.plt { packets } else { &[] };
        if self.split_plt(plt_packets).count() > MAX_PLT_SEGMENTS {
            return Err(too_large);
        }
        let len = (TILE_PART_HEADER_LEN + segments.len()) as u64
            + count_bytes(|output| self.write_plt(plt_packets, output))
            + saturating_sum(packets.iter().map(|packet| self.len_with_sop(packet)));
        let psot = self.select_psot(part_index, len).ok_or(too_large)?;
        output.write(&build_sot(self.tile_index as u16, psot, part_index, self.part_count))?;
        output.write(segments)?;
        self.write_plt(plt_packets, output)?;
        write_fields!(output, SOD)?;
        Ok(psot)
    }

    /// Returns the Psot of a tile-part of `len` bytes, or `None` if no value can represent it.
    fn select_psot(&self, part_index: u8, len: u64) -> Option<u32> {
        // Only the last tile-part of a codestream may be open-ended, and TLM cannot list it.
        let may_be_open_ended = self.is_last_tile && part_index + 1 == self.part_count && !self.framing.tlm;
        let exact_psot = u32::try_from(len).ok();
        if may_be_open_ended && (self.framing.open_ended || exact_psot.is_none()) {
            Some(OPEN_ENDED_PSOT)
        } else {
            exact_psot
        }
    }

    fn len_with_sop(&self, packet: &PacketLength) -> u64 {
        packet.len + u64::from(self.framing.sop) * SOP_LEN
    }

    /// Returns the number of bytes in the PLT entry of `packet`.
    fn plt_entry_len(&self, packet: &PacketLength) -> u32 {
        self.len_with_sop(packet).ilog2() / PLT_BITS_PER_BYTE + 1
    }

    /// Returns the packets of each PLT marker segment. No entry is split between two segments.
    fn split_plt<'a>(&self, mut packets: &'a [PacketLength]) -> impl Iterator<Item = &'a [PacketLength]> {
        core::iter::from_fn(move || {
            let mut segment_len = 0;
            let fitting = packets.iter().take_while(|packet| {
                segment_len += self.plt_entry_len(packet) as usize;
                segment_len <= PLT_CAPACITY
            });
            packets.split_off(..fitting.count()).filter(|segment| !segment.is_empty())
        })
    }

    fn write_plt(&self, packets: &[PacketLength], output: &mut dyn Output) -> WriteResult {
        self.split_plt(packets).enumerate().try_for_each(|(zplt, segment_packets)| {
            write_segment(output, PLT, |output| {
                output.write(&[zplt as u8])?;
                segment_packets.iter().try_for_each(|packet| self.write_plt_entry(packet, output))
            })
        })
    }

    fn write_plt_entry(&self, packet: &PacketLength, output: &mut dyn Output) -> WriteResult {
        let len = self.len_with_sop(packet);
        (0..self.plt_entry_len(packet)).rev().try_for_each(|following_len| {
            let length_bits = (len >> (PLT_BITS_PER_BYTE * following_len)) as u8 & 0x7F;
            let continuation_bit = u8::from(following_len > 0) << PLT_BITS_PER_BYTE;
            output.write(&[continuation_bit | length_bits])
        })
    }
}

/// Returns an SOT marker segment: the marker, Lsot, Isot, Psot, TPsot and TNsot.
const fn build_sot(tile_index: u16, psot: u32, part_index: u8, part_count: u8) -> [u8; SOT_LEN as usize] {
    let marker = SOT.to_be_bytes();
    let lsot = SOT_LEN as u8 - 2;
    let isot = tile_index.to_be_bytes();
    let psot = psot.to_be_bytes();
    [marker[0], marker[1], 0, lsot, isot[0], isot[1], psot[0], psot[1], psot[2], psot[3], part_index, part_count]
}

/// Writes the header of a codestream's only tile-part, whose packets can follow before their lengths are known.
pub(crate) fn write_open_ended_header(output: &mut dyn Output) -> WriteResult {
    output.write(&const { build_sot(0, OPEN_ENDED_PSOT, 0, 1) })?;
    write_fields!(output, SOD)
}
