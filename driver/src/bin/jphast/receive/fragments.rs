//! Locates the headers and the packets that remain of a codestream.

use super::frame::{Frame, PrecinctStart};
use jphast_core::internal::codestream::{PacketSplitter, take_marker_segment};
use jphast_core::internal::marker::{MARKER_LEN, SOC_SIZ_BYTES, SOD, SOT, SOT_LEN};
use jphast_core::internal::tile::Packet;

/// SOT and Lsot. Packets never contain them, because they never have a byte above 0x8F after 0xFF.
pub const SOT_PREFIX: [u8; 4] = ((SOT as u32) << 16 | (SOT_LEN - MARKER_LEN as u32)).to_be_bytes();

/// Yields the marker and all bytes of each marker segment at the start of `bytes`, up to SOT or SOD.
pub fn split_segments(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || take_marker_segment(&mut bytes))
}

fn measure_segments(bytes: &[u8]) -> usize {
    split_segments(bytes).map(|(_, segment)| segment.len()).sum()
}

/// The header of a tile-part.
#[derive(Clone, Copy)]
pub struct TilePartHeader<'a> {
    pub tile_index: u32,
    pub part_index: u8,
    /// The bytes after the SOT marker segment, through SOD.
    pub segments: &'a [u8],
}

impl<'a> TilePartHeader<'a> {
    /// Returns the header at the start of `bytes`, unless it is invalid or truncated.
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (&[isot @ .., _, _, _, _, tpsot, _tnsot], rest) =
            bytes.strip_prefix(&SOT_PREFIX)?.split_first_chunk::<8>()?;
        let segments = rest.get(..measure_segments(rest) + usize::from(MARKER_LEN))?;
        let header = Self { tile_index: u16::from_be_bytes(isot).into(), part_index: tpsot, segments };
        segments.ends_with(&SOD.to_be_bytes()).then_some(header)
    }

    fn len(&self) -> usize {
        SOT_LEN as usize + self.segments.len()
    }
}

/// The start of a codestream, through its first SOD.
#[derive(Clone, Copy)]
pub struct ExtendedHeader<'a> {
    pub bytes: &'a [u8],
    /// The marker segments of the main header, from SIZ.
    pub main_segments: &'a [u8],
    pub first_part: TilePartHeader<'a>,
}

impl<'a> ExtendedHeader<'a> {
    /// Returns the header at the start of `codestream`, unless it is invalid or truncated.
    pub fn parse(codestream: &'a [u8]) -> Option<Self> {
        let after_soc = codestream.starts_with(&SOC_SIZ_BYTES).then(|| &codestream[MARKER_LEN.into()..])?;
        let (main_segments, rest) = after_soc.split_at(measure_segments(after_soc));
        let first_part = TilePartHeader::parse(rest)?;
        Some(Self { bytes: &codestream[..codestream.len() - rest.len() + first_part.len()], main_segments, first_part })
    }
}

/// How a [`Fragment`] relates to the packets before it.
#[derive(Clone, Copy)]
pub enum FragmentStart<'a> {
    TilePart(TilePartHeader<'a>),
    /// A resync point, which only a codestream with one tile has.
    Precinct(u32),
}

/// Consecutive packets of one tile, of which the last may be truncated.
#[derive(Clone, Copy)]
pub struct Fragment<'a> {
    pub start: FragmentStart<'a>,
    data: &'a [u8],
    /// Whether `data` is known to reach to the end of its tile-part.
    is_complete: bool,
}

impl Fragment<'_> {
    pub fn tile_index(&self) -> u32 {
        match self.start {
            FragmentStart::TilePart(header) => header.tile_index,
            FragmentStart::Precinct(_) => 0,
        }
    }
}

/// Returns the fragments of `frame`, sorted by tile.
pub fn find_fragments(frame: &Frame) -> Vec<Fragment<'_>> {
    let mut fragments = Vec::new();
    // The main header may contain any bytes, so it is not searched for SOT.
    let mut start =
        ExtendedHeader::parse(frame.prefix()).map_or(0, |header| header.bytes.len() - header.first_part.len());
    for end in frame.gap_offsets.iter().copied().chain([frame.data.len()]) {
        add_fragments(&frame.data[..end], start.min(end), &frame.precinct_starts, &mut fragments);
        start = end;
    }
    fragments.sort_by_key(Fragment::tile_index);
    fragments
}

/// Returns the fragments of a complete `codestream` that starts with `header`, sorted by tile.
pub fn split_codestream<'a>(codestream: &'a [u8], header: &ExtendedHeader) -> Vec<Fragment<'a>> {
    let mut fragments = Vec::new();
    add_fragments(codestream, header.bytes.len() - header.first_part.len(), &[], &mut fragments);
    fragments.sort_by_key(Fragment::tile_index);
    fragments
}

/// Appends the fragments in `data[offset..]`, which has no gap.
fn add_fragments<'a>(data: &'a [u8], mut offset: usize, starts: &[PrecinctStart], fragments: &mut Vec<Fragment<'a>>) {
    while offset < data.len() {
        let header = TilePartHeader::parse(&data[offset..]);
        let data_offset = offset + header.map_or(0, |header| header.len());
        let sot_offset = find_sot(data, data_offset.max(offset + 1));
        let end = sot_offset.unwrap_or(data.len());
        let is_complete = sot_offset.is_some();
        let make_fragment = |start, offset| Fragment { start, data: &data[offset..end], is_complete };
        fragments.extend(header.map(|header| make_fragment(FragmentStart::TilePart(header), data_offset)));
        // Even a tile-part with a header needs a resync point if the end of the previous one is lost.
        let later_starts = &starts[starts.partition_point(|start| start.offset < data_offset)..];
        if let Some(start) = later_starts.first().filter(|start| start.offset < end) {
            fragments.push(make_fragment(FragmentStart::Precinct(start.precinct_id), start.offset));
        }
        offset = end;
    }
}

fn find_sot(data: &[u8], start: usize) -> Option<usize> {
    memchr::memmem::find(&data[start..], &SOT_PREFIX).map(|index| start + index)
}

/// Reads the packets of one tile from its fragments, in progression order.
pub struct PacketCursor<'f, 'a> {
    /// The fragments that have not been opened.
    fragments: &'f [Fragment<'a>],
    /// The unread part of the current fragment. `None` while the position in the progression is unknown.
    current: Option<Fragment<'a>>,
    /// The index of the tile-part that follows the current fragment, if that is known.
    next_part_index: Option<u8>,
}

impl<'f, 'a> PacketCursor<'f, 'a> {
    /// `all_fragments` must be sorted by tile.
    pub fn new(all_fragments: &'f [Fragment<'a>], tile_index: u32) -> Self {
        let later = &all_fragments[all_fragments.partition_point(|fragment| fragment.tile_index() < tile_index)..];
        let fragments = &later[..later.partition_point(|fragment| fragment.tile_index() == tile_index)];
        let mut cursor = Self { fragments, current: None, next_part_index: Some(0) };
        cursor.open_next_part();
        cursor
    }

    /// Returns the header of the tile's first tile-part, if it has arrived. Call it before reading any packet.
    pub fn first_header(&self) -> Option<TilePartHeader<'a>> {
        match self.current?.start {
            FragmentStart::TilePart(header) => Some(header),
            FragmentStart::Precinct(_) => None,
        }
    }

    /// Continues with the next tile-part if it is the successor of the current one.
    fn open_next_part(&mut self) {
        self.current = None;
        let Some((&fragment, later)) = self.fragments.split_first() else { return };
        if let FragmentStart::TilePart(header) = fragment.start
            && self.next_part_index.is_none_or(|index| index == header.part_index)
        {
            // A resync point within the same tile-part is then redundant.
            let is_redundant = |next: &Fragment| next.data.as_ptr_range().end == fragment.data.as_ptr_range().end;
            self.fragments = &later[usize::from(later.first().is_some_and(is_redundant))..];
            self.current = Some(fragment);
            self.next_part_index = Some(header.part_index.wrapping_add(1));
        }
    }

    /// Continues at the next resync point if it is that of `precinct_id`.
    fn resynchronise(&mut self, precinct_id: u32) {
        while let Some((&fragment, later)) = self.fragments.split_first() {
            match fragment.start {
                FragmentStart::Precinct(id) if id != precinct_id => return,
                FragmentStart::Precinct(_) => {
                    self.fragments = later;
                    self.current = Some(fragment);
                    self.next_part_index = None;
                    return;
                }
                FragmentStart::TilePart(_) => self.fragments = later,
            }
        }
    }

    /// Returns the bytes of `packet`, which must be the tile's next, or `None` if any of them is lost. `precinct_id` is
    /// `None` if a resync point cannot identify `packet`.
    pub fn read_packet(
        &mut self,
        splitter: &mut PacketSplitter,
        packet: &Packet,
        precinct_id: Option<u32>,
    ) -> Option<&'a [u8]> {
        while self.current.is_some_and(|fragment| fragment.is_complete && fragment.data.is_empty()) {
            self.open_next_part();
        }
        self.take_packet(splitter, packet).or_else(|| {
            self.resynchronise(precinct_id?);
            self.take_packet(splitter, packet)
        })
    }

    fn take_packet(&mut self, splitter: &mut PacketSplitter, packet: &Packet) -> Option<&'a [u8]> {
        let mut fragment = self.current.take()?;
        let bytes = splitter.take_packet(packet, &mut fragment.data)?;
        self.current = Some(fragment);
        Some(bytes)
    }
}
