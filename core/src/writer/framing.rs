//! The options for markers and tile-parts.

use crate::marker::TILE_PART_HEADER_LEN;
use crate::workspace::saturating_sum;

/// The length of an SOP marker segment with its marker.
pub(super) const SOP_LEN: u64 = 6;
/// The marker, Lplt and Zplt.
const PLT_HEADER_LEN: u64 = 5;
/// A 64-bit length takes at most ten bytes of 7 bits. One more byte accounts for the headers of further PLT segments.
const MAX_PLT_LEN_PER_PACKET: u64 = 11;

/// Optional markers and tile-parts. None of them affects the decoded image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Framing {
    /// List the tile-part lengths in the main header (TLM, T.800 A.7.1), so that a reader can seek to a tile.
    pub tlm: bool,
    /// List the packet lengths in each tile-part header (PLT, T.800 A.7.3), so that a reader can seek to a precinct.
    pub plt: bool,
    /// Start each packet with an SOP marker segment (T.800 A.8.1).
    pub sop: bool,
    /// Write one tile-part for each resolution. The progression order must be RPCL, RLCP or LRCP.
    pub tile_parts: bool,
    /// Write 0 as the length of the last tile-part (T.800 A.4.2), as an encoder must if it outputs bytes before it has
    /// received all rows.
    pub open_ended: bool,
}

impl Framing {
    /// Returns the number of tile-parts of a tile with `levels` decomposition levels.
    pub(super) const fn parts_per_tile(self, levels: u8) -> u8 {
        if self.tile_parts { levels + 1 } else { 1 }
    }

    /// Returns an upper bound on the bytes of the markers in a tile with `levels` levels and `packet_count` packets.
    pub(crate) fn max_marker_len(self, levels: u8, packet_count: u64) -> u64 {
        let len_per_part = TILE_PART_HEADER_LEN as u64 + if self.plt { PLT_HEADER_LEN } else { 0 };
        let len_per_packet = u64::from(self.plt) * MAX_PLT_LEN_PER_PACKET + u64::from(self.sop) * SOP_LEN;
        let part_count = u64::from(self.parts_per_tile(levels));
        saturating_sum([part_count * len_per_part, packet_count.saturating_mul(len_per_packet)])
    }
}
