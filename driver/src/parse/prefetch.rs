//! Planning the reads of a [`Remote`] source, so that the parser then finds its bytes in the cache.
//!
//! The plan uses the main header's parameters, and ignores POC and tile-specific overrides. A wrong plan only costs
//! further reads, and invalid data is left for the parser to report.

use super::{InputParser, OpenedInput};
use crate::source::{Fetcher, PrefetchGuard, ReadCache, sum_range_lens};
use crate::{DecodeError, Error, Order, Remote, Source};
use jphast_core::internal::codestream::TilePart;
use jphast_core::internal::geometry::Rect;
use jphast_core::internal::tile::{CodingParameters, Packet, Progression, Resolution, Tile, build_cropped_resolutions};
use std::io;
use std::ops::Range;

/// Estimates of the length of a header: a constant, plus a length for each PLT entry or for each code-block.
const BASE_HEADER_LEN: u64 = 256;
const PLT_ENTRY_LEN: u64 = 3;
const BLOCK_HEADER_LEN: u64 = 5;
/// The parser may read this many bytes beyond the end of a packet.
const PARSER_READ_AHEAD_LEN: u64 = 64;
/// Of a longer packet, only the header is prefetched if less than a quarter of its code-blocks are required.
const MAX_SPARSE_PACKET_LEN: u64 = 256 << 10;

/// Prefetches the data of the tiles that an area needs. Tiles are identified by their raster index within `tiles`.
pub(crate) struct Prefetcher<'a> {
    parser: &'a InputParser,
    input: OpenedInput<'a>,
    remote: &'a Remote<dyn Source + 'a>,
    area: Rect,
    tiles: Rect,
}

impl<'a> Prefetcher<'a> {
    /// Returns `None` unless the source of `input` is a [`Remote`]. `area` is within the input's window.
    pub fn new(parser: &'a InputParser, input: OpenedInput<'a>, area: Rect) -> Option<Self> {
        let remote = input.source.as_remote()?;
        let tiles = input.codestream.defaults().grid().find_tiles_in(area, input.window.reduction);
        Some(Self { parser, input, remote, area, tiles })
    }

    /// Returns the longest run of tiles from `start` whose data the cache is expected to retain. It may be empty.
    pub fn find_retained_tiles(&self, start: usize) -> Range<usize> {
        let mut total_len = 0u64;
        let fits = |&index: &usize| {
            total_len = total_len.saturating_add(self.estimate_required_len(index));
            total_len <= self.remote.retained_len()
        };
        start..start + (start..self.tile_count()).take_while(fits).count()
    }

    pub fn tile_count(&self) -> usize {
        self.tiles.area() as usize
    }

    /// Returns whether the cache is expected to retain the data of all tiles.
    pub fn fits_cache(&self) -> bool {
        self.find_retained_tiles(0).len() == self.tile_count()
    }

    /// Prefetches all tiles if the cache is expected to retain them.
    pub fn prefetch_if_retained(self) -> Result<(), Error> {
        if self.fits_cache() {
            self.prefetch_tiles(0..self.tile_count())?;
        }
        Ok(())
    }

    /// Reads the tile-part headers of the tiles at `indexes`, and then the packets that PLT locates.
    pub fn prefetch_tiles(&self, indexes: Range<usize>) -> Result<[PrefetchGuard<'a>; 2], Error> {
        let budget = self.remote.compute_read_budget();
        let mut resolutions = Vec::new();
        let mut ranges = Vec::new();
        let mut cropped_indexes = Vec::new();
        for index in indexes {
            if self.plan_tile_parts(index, &mut resolutions, &mut ranges) {
                cropped_indexes.push(index);
            }
        }
        // The remaining third is for the packets.
        let tile_parts = self.prefetch_within_limit(ranges, budget / 3 * 2)?;
        let mut ranges = Vec::new();
        for index in cropped_indexes {
            self.plan_packets(index, &mut resolutions, &mut ranges)?;
        }
        let packets = self.prefetch_within_limit(ranges, budget.saturating_sub(tile_parts.read_len))?;
        Ok([tile_parts, packets])
    }

    /// Prefetches nothing if `ranges` exceed the memory limit, because the decoder may need fewer bytes.
    fn prefetch_within_limit(&self, mut ranges: Vec<Range<u64>>, budget: u64) -> io::Result<PrefetchGuard<'a>> {
        // The decoder copies the code-blocks from the cache.
        if self.parser.limits.check_memory(sum_range_lens(&ranges).saturating_mul(2)).is_err() {
            ranges.clear();
        }
        self.remote.prefetch(ranges, budget)
    }

    /// Returns the index in the codestream of the tile at `index`, and its tile-parts.
    fn find_tile(&self, index: usize) -> (u32, &'a [TilePart]) {
        let column = self.tiles.x.start + index as u32 % self.tiles.x.len();
        let row = self.tiles.y.start + index as u32 / self.tiles.x.len();
        let tile_index = self.input.codestream.defaults().grid().tile_index([column, row]);
        (tile_index, TilePart::find_for_tile(self.input.tile_parts, tile_index))
    }

    /// Estimates the coded length of the area in a tile from its share of the tile's pixels. The share is doubled,
    /// because low resolutions have more bits for each sample and a region needs a margin.
    fn estimate_required_len(&self, index: usize) -> u64 {
        let (tile_index, parts) = self.find_tile(index);
        let rect = self.input.codestream.defaults().grid().tile_rect(tile_index);
        let required_rect = rect.reduce_levels(self.input.window.reduction).intersect(self.area);
        let share = 2.0 * required_rect.area() as f64 / rect.area().max(1) as f64;
        (share.min(1.0) * parts.iter().map(TilePart::total_len).sum::<u64>() as f64) as u64
    }

    fn build_tile<'r>(&self, tile_index: u32, resolutions: &'r mut Vec<Resolution>) -> Tile<'r> {
        let defaults = self.input.codestream.defaults();
        let window = self.input.window;
        let table =
            build_cropped_resolutions(defaults, tile_index, self.area, window.reduction, window.component_count);
        resolutions.clear();
        resolutions.extend(table);
        Tile::new(defaults, tile_index, resolutions)
    }

    /// Appends the ranges of a tile that are known without PLT. Returns whether further packets may be required.
    fn plan_tile_parts(&self, index: usize, resolutions: &mut Vec<Resolution>, ranges: &mut Vec<Range<u64>>) -> bool {
        let (tile_index, parts) = self.find_tile(index);
        let tile = self.build_tile(tile_index, resolutions);
        let is_ordered_by_resolution = match tile.style.order {
            Order::Rlcp | Order::Rpcl => true,
            Order::Lrcp => tile.style.layer_count == 1,
            Order::Pcrl | Order::Cprl => false,
        };
        let max_resolution_index = tile.resolutions.iter().map(|resolution| resolution.index).max().unwrap_or(0);
        let has_part_per_resolution = is_ordered_by_resolution && parts.len() == usize::from(max_resolution_index) + 1;
        let tile_demand = Demand::from_resolutions(&mut tile.resolutions.iter());
        let mut is_cropped = false;
        for (part_index, part) in parts.iter().enumerate() {
            let is_in_part = |resolution: &&Resolution| usize::from(resolution.index) == part_index;
            let demand = match has_part_per_resolution {
                true => Demand::from_resolutions(&mut tile.resolutions.iter().filter(is_in_part)),
                false => tile_demand,
            };
            let part_range = get_part_range(part);
            if demand.required_block_count >= demand.block_count - demand.block_count / 4 {
                ranges.push(part_range);
            } else if demand.required_block_count > 0 {
                let packet_count = demand.precinct_count.saturating_mul(tile.style.layer_count.into());
                let mut len = packet_count.saturating_mul(PLT_ENTRY_LEN).saturating_add(BASE_HEADER_LEN);
                if is_ordered_by_resolution && part_index == 0 && self.input.window.reduction > 0 {
                    len = len.saturating_add(self.estimate_required_len(index));
                }
                ranges.push(take_prefix(part_range, len));
                is_cropped = true;
            }
        }
        is_cropped
    }

    /// Appends the ranges of a tile's required packets, as far as PLT lists them.
    fn plan_packets(
        &self,
        index: usize,
        resolutions: &mut Vec<Resolution>,
        ranges: &mut Vec<Range<u64>>,
    ) -> Result<(), Error> {
        let (tile_index, parts) = self.find_tile(index);
        let tile = self.build_tile(tile_index, resolutions);
        let mut pending_count = Demand::from_resolutions(&mut tile.resolutions.iter()).required_block_count;
        let arena_len = Progression::arena_len(tile.resolutions.len() as u64);
        // The input's own cache would retain the headers of all tiles.
        let fetcher = Fetcher { source: self.input.source, cache: &ReadCache::default() };
        let codestream = self.input.codestream.with_input(fetcher.input());
        self.parser.workspaces.with_sized_arena(arena_len, |arena| {
            let mut packets = Progression::new(&tile, arena)?;
            for part in parts {
                let (lens, mut data) = match codestream.read_packet_lens(part) {
                    Ok((Some(lens), data)) => (lens, data),
                    Ok((None, data)) if data.is_empty() => continue,
                    Err(error @ DecodeError::Read) => return fetcher.restore_io_error(Err(error.into())),
                    _ => break,
                };
                for (len, packet) in lens.zip(&mut packets) {
                    let packet_range = take_prefix(data.clone(), len);
                    data.start = packet_range.end;
                    let demand = Demand::from_packet(&packet);
                    if demand.required_block_count > 0 {
                        let Range { start, end } = demand.select_packet_prefix(packet_range);
                        ranges.push(start..data.end.min(end + PARSER_READ_AHEAD_LEN));
                    }
                    if packet.layer == tile.style.layer_count - 1 {
                        pending_count = pending_count.saturating_sub(demand.required_block_count);
                    }
                }
                if pending_count == 0 {
                    break;
                }
            }
            Ok(())
        })
    }
}

/// The size of some resolutions or of one precinct, and how much of it the area needs.
#[derive(Clone, Copy, Default)]
struct Demand {
    precinct_count: u64,
    block_count: u64,
    required_block_count: u64,
}

impl Demand {
    fn from_resolutions(resolutions: &mut dyn Iterator<Item = &Resolution>) -> Self {
        let mut demand = Self::default();
        for resolution in resolutions {
            let bands = resolution.bands().iter().filter(|band| !band.rect.is_empty());
            let block_counts = bands.map(|band| band.rect.to_grid_indices(resolution.block_size_log2).area());
            demand.precinct_count = demand.precinct_count.saturating_add(resolution.precincts.area());
            demand.block_count = block_counts.fold(demand.block_count, u64::saturating_add);
            demand.required_block_count = demand.required_block_count.saturating_add(resolution.block_count());
        }
        demand
    }

    fn from_packet(packet: &Packet) -> Self {
        let mut demand = Self { precinct_count: 1, ..Self::default() };
        for band in packet.resolution.bands() {
            let blocks = packet.resolution.blocks_in_precinct(band, packet.precinct);
            demand.block_count += blocks.area();
            demand.required_block_count += blocks.intersect(band.blocks).area();
        }
        demand
    }

    /// Returns the part of `packet`, which has this demand, that is worth reading before its header has been parsed.
    fn select_packet_prefix(self, packet: Range<u64>) -> Range<u64> {
        if packet.end - packet.start <= MAX_SPARSE_PACKET_LEN || self.required_block_count >= self.block_count / 4 {
            return packet;
        }
        take_prefix(packet, self.block_count.saturating_mul(BLOCK_HEADER_LEN).saturating_add(BASE_HEADER_LEN))
    }
}

/// Returns the range of `part` in the file. With PPM, it also covers as many earlier bytes as its packet headers have.
fn get_part_range(part: &TilePart) -> Range<u64> {
    part.end_offset().saturating_sub(part.total_len())..part.end_offset()
}

fn take_prefix(range: Range<u64>, len: u64) -> Range<u64> {
    range.start..range.end.min(range.start.saturating_add(len))
}
