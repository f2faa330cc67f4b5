//! Visits a tile's packets in the progression order of COD or POC (T.800 B.12), and stops after the last required one.

use super::packet_reader::PacketReader;
use super::{PacketScan, TilePart, TileReader};
use crate::marker::POC;
use crate::packet::{BlockContribution, HeaderTableSizes, PacketHeaderParser};
use crate::tile::{Packet, Progression, ProgressionVolume, Tile};
use crate::workspace::saturating_sum;
use crate::{Arena, DecodeError, Irregularity, SyntaxError};

/// The limit on POC entries times resolutions, since each entry iterates over all resolutions.
const MAX_POC_ITERATIONS: usize = 1 << 24;

/// Receives each packet and the file offset after it.
type PacketEndFn<'a> = dyn FnMut(&Packet, u64) + 'a;

/// The parameters of a pass over a tile's packets.
pub(super) struct PacketTraversal<'a> {
    reader: &'a TileReader<'a>,
    tile: &'a Tile<'a>,
    parts: &'a [TilePart],
    precinct_count: u64,
    /// The number of packets whose code-blocks are required. With `None` there are none, but all packets are visited.
    required_packet_count: Option<u64>,
    /// Whether some packets are not required, so that PLT is worth reading.
    may_skip: bool,
}

/// The packets that a traversal has read so far.
struct Progress {
    read_count: u64,
    /// The traversal continues until it has read this many packets, even if they are not required.
    min_read_count: u64,
    /// The remainder of [`PacketTraversal::required_packet_count`].
    pending_count: Option<u64>,
    /// The number of layers in which a packet has been read.
    layer_count: u16,
}

impl Progress {
    fn is_finished(&self) -> bool {
        self.pending_count == Some(0) && self.read_count >= self.min_read_count
    }

    fn add_packet(&mut self, packet: &Packet, is_required: bool) {
        self.pending_count = self.pending_count.map(|count| count - u64::from(is_required));
        self.read_count += 1;
        self.layer_count = self.layer_count.max(packet.layer + 1);
    }
}

impl<'a> PacketTraversal<'a> {
    /// Returns a traversal that visits all packets only to find where they end.
    pub fn for_packet_ends(reader: &'a TileReader<'a>, tile: &'a Tile<'a>, parts: &'a [TilePart]) -> Self {
        let precinct_count = saturating_sum(tile.resolutions.iter().map(|resolution| resolution.precincts.area()));
        Self { reader, tile, parts, precinct_count, required_packet_count: None, may_skip: true }
    }

    /// Returns a traversal that reads the packets of the precincts in the window of `reader`.
    pub fn for_window(reader: &'a TileReader<'a>, tile: &'a Tile<'a>, parts: &'a [TilePart]) -> Self {
        let traversal = Self::for_packet_ends(reader, tile, parts);
        let required_precinct_count =
            saturating_sum(tile.resolutions.iter().map(|resolution| resolution.required_precincts().area()));
        Self {
            required_packet_count: Some(required_precinct_count.saturating_mul(tile.style.layer_count.into())),
            may_skip: required_precinct_count < traversal.precinct_count,
            ..traversal
        }
    }

    /// Parses the packets into `block_links` and `contributions`.
    ///
    /// PLT is only a hint, so if the data appears invalid while PLT is in use, the traversal restarts without it.
    pub fn run(
        &self,
        table_sizes: &HeaderTableSizes,
        block_links: &mut [u32],
        contributions: &mut [BlockContribution],
        arena: &mut Arena,
        on_packet_end: &mut PacketEndFn,
    ) -> Result<PacketScan, DecodeError> {
        let mut may_use_plt = self.may_skip;
        loop {
            let arena = &mut arena.reborrow();
            let mut packets = PacketReader::new(self.reader, self.parts, may_use_plt);
            let mut parser = PacketHeaderParser::new(table_sizes, block_links, contributions, arena)?;
            let progression = Progression::new_empty(self.tile, arena)?;
            match self.read_packets(&mut packets, &mut parser, progression, on_packet_end) {
                Err(DecodeError::Invalid { .. }) if packets.has_used_plt => may_use_plt = false,
                result => return result.map(|()| packets.scan),
            }
        }
    }

    fn read_packets(
        &self,
        packets: &mut PacketReader,
        parser: &mut PacketHeaderParser,
        mut progression: Progression,
        on_packet_end: &mut PacketEndFn,
    ) -> Result<(), DecodeError> {
        let may_lack_data = self.reader.may_lack_data;
        let allows_partial = self.reader.window.allows_partial;
        let may_be_truncated = may_lack_data || allows_partial;
        let packet_count = self.precinct_count.saturating_mul(self.tile.style.layer_count.into());
        // Without a reliable end, only the last packet shows whether the tile is truncated or another image follows.
        let has_unreliable_end = may_lack_data || self.parts.last().is_some_and(TilePart::is_open_ended);
        let mut progress = Progress {
            read_count: 0,
            min_read_count: if has_unreliable_end && !allows_partial { packet_count } else { 0 },
            pending_count: self.required_packet_count,
            layer_count: 0,
        };
        let mut volumes = self.progression_volumes().enumerate();
        while !progress.is_finished() {
            // POC may list more packets than the tile has, or fewer.
            if progress.read_count > 0 && !may_be_truncated && packets.is_exhausted() {
                break;
            }
            let Some((volume_index, volume)) = volumes.next() else {
                let Some(missing_count @ 1..) = progress.pending_count else { break };
                let cause = SyntaxError::IncompletePoc { missing_count };
                return Err(self.reader.location.make_overrun_error(may_be_truncated, cause));
            };
            if volume_index * self.tile.resolutions.len() > MAX_POC_ITERATIONS {
                let feature = "more than 2^24 progression order changes times resolutions";
                return Err(self.reader.location.make_unsupported_error(feature));
            }
            progression.start_volume(&volume?);
            while !progress.is_finished()
                && let Some(packet) = progression.next()
            {
                if self.follows_complete_layers(&packet, &progress) && !may_lack_data && packets.is_exhausted() {
                    packets.scan.irregularities.insert(Irregularity::AbsentLayers);
                    return Ok(());
                }
                let is_required = self.is_required(&packet);
                on_packet_end(&packet, packets.read_packet(&packet, parser, is_required)?);
                progress.add_packet(&packet, is_required);
            }
        }
        if progress.read_count == packet_count { packets.check_trailing_data() } else { Ok(()) }
    }

    fn is_required(&self, packet: &Packet) -> bool {
        let is_in_window = || packet.resolution.required_precincts().contains(packet.precinct);
        self.required_packet_count.is_some() && (!self.may_skip || is_in_window())
    }

    /// Returns whether `packet` starts a new layer, and the packets before it form one or more complete layers.
    fn follows_complete_layers(&self, packet: &Packet, progress: &Progress) -> bool {
        packet.layer > 0
            && packet.layer == progress.layer_count
            && progress.read_count == self.precinct_count.saturating_mul(progress.layer_count.into())
    }

    /// Returns the progressions of the applicable POC marker segments, or else the single progression of COD.
    fn progression_volumes(&self) -> impl Iterator<Item = Result<ProgressionVolume, DecodeError>> {
        let poc_header = self.reader.find_poc_header();
        let default_volume = poc_header.is_none().then(|| Ok(ProgressionVolume::from_tile(self.tile)));
        let first_entries = poc_header.into_iter().flat_map(|header| header.poc_entries());

        // Later tile-parts may continue a POC of the tile's first tile-part (T.800 B.12.3).
        let has_tile_poc = self.reader.parameters.tile_header().has_marker(POC);
        let later_parts = self.parts.get(1..).filter(|_| has_tile_poc).unwrap_or_default();
        let later_entries = later_parts.iter().flat_map(|part| {
            let header = self.reader.codestream.open_tile_part(part).map(|part| part.header);
            let entries = header.into_iter().flat_map(|header| header.poc_entries());
            header.err().map(Err).into_iter().chain(entries)
        });
        default_volume.into_iter().chain(first_entries).chain(later_entries)
    }
}
