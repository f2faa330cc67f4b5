//! Decoding the stored samples of a rectangle: tiles in parallel, and each tile partitioned if there are few.

use super::stages::{STAGE_LEVEL_COUNT, TileSynthesis};
use super::{AreaRequest, CpuDecoder};
use crate::memory::lock_ignoring_poison;
use crate::options::DecodeLimits;
use crate::parallel::{
    IndexRuns, PlaneWindow, RowBuffer, SharedOutput, parallel_for, parallel_for_each, run_concurrently,
    threads_for_tile,
};
use crate::parse::{CachedTile, Prefetcher, TilePackets};
use crate::source::{Fetcher, ReadCache};
use crate::{Error, Order};
use jphast_core::internal::codestream::{DecodeWindow, TilePart};
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::pipeline::{ChannelBytes, Synthesis, TileData, TileRegion};
use jphast_core::internal::tile::{CodingParameters, Tile};
use jphast_core::{Codestream, Component, Layout};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

/// For strips, packet headers are parsed for about this many code-blocks at a time, which bounds their memory.
const MAX_PARSED_BLOCK_COUNT: u64 = 1 << 21;
/// For a tile of at least this many pixels, parsing the packet headers overlaps decoding the low resolutions.
const MIN_OVERLAPPED_AREA: u64 = 1 << 20;

/// The state that all threads share while they decode the area of `request`.
pub(super) struct RegionDecoder<'a> {
    pub request: AreaRequest<'a>,
    /// Holds exactly the request's area, with `components` in `layout`.
    pub output: SharedOutput<'a>,
    pub components: &'a [Component],
    pub layout: Layout,
    /// Set if any tile lacks packets.
    pub is_partial: AtomicBool,
    pub cpu: &'a CpuDecoder,
}

impl RegionDecoder<'_> {
    /// Decodes all tiles of the area.
    pub fn decode_tiles(&self) -> Result<(), Error> {
        let AreaRequest { parser, input, area, .. } = self.request;
        let tiles = self.find_tiles();
        // If the area fits the cache, `InputParser::open_input` has prefetched it.
        let Some(prefetcher) = Prefetcher::new(parser, input, area).filter(|prefetcher| !prefetcher.fits_cache())
        else {
            return self.decode_tile_range(tiles, 0..tiles.area() as usize);
        };
        let mut start = 0;
        while start < prefetcher.tile_count() {
            let end = prefetcher.find_retained_tiles(start).end.max(start + 1);
            let _guards = prefetcher.prefetch_tiles(start..end)?;
            self.decode_tile_range(tiles, start..end)?;
            start = end;
        }
        Ok(())
    }

    /// Decodes the tiles whose raster indexes within `tiles` are `indexes`.
    fn decode_tile_range(&self, tiles: Rect, indexes: Range<usize>) -> Result<(), Error> {
        let AreaRequest { parser, thread_count, .. } = self.request;
        let runs = IndexRuns::new(indexes.len(), thread_count);
        parallel_for(thread_count, runs.run_count, |run_index| {
            parser.tile_packets.with_item(|packets| {
                runs.get(run_index).try_for_each(|index| {
                    packets.cached_tile = None;
                    let thread_count = threads_for_tile(thread_count, index, indexes.len());
                    self.decode_tile_at(tiles, indexes.start + index, thread_count, packets, parser.limits)
                })
            })
        })
    }

    /// Decodes an area within one row of tiles. `strip_cache` retains each tile's packets for the next strip.
    pub fn decode_strip(&self, strip_cache: &mut Vec<TilePackets>) -> Result<(), Error> {
        let tiles = self.find_tiles();
        let limits = DecodeLimits { concurrent_count: tiles.x.len(), ..self.request.parser.limits };
        strip_cache.resize_with(tiles.x.len() as usize, TilePackets::default);
        parallel_for_each(self.request.thread_count, strip_cache, |index, packets| {
            let thread_count = threads_for_tile(self.request.thread_count, index, tiles.area() as usize);
            self.decode_tile_at(tiles, index, thread_count, packets, limits)
        })
    }

    /// Returns the columns and the rows of the tiles that intersect the area.
    fn find_tiles(&self) -> Rect {
        let AreaRequest { input, area, .. } = self.request;
        input.codestream.defaults().grid().find_tiles_in(area, input.window.reduction)
    }

    /// Decodes the tile at raster index `index` within `tiles`. `packet_limits` applies to the memory of `packets`.
    fn decode_tile_at(
        &self,
        tiles: Rect,
        index: usize,
        thread_count: usize,
        packets: &mut TilePackets,
        packet_limits: DecodeLimits,
    ) -> Result<(), Error> {
        let AreaRequest { parser, input, area, .. } = self.request;
        let column = tiles.x.start + index as u32 % tiles.x.len();
        let row = tiles.y.start + index as u32 / tiles.x.len();
        let tile_index = input.codestream.defaults().grid().tile_index([column, row]);
        let region = TileRegion::new(input.codestream, tile_index, &input.window, self.layout).intersect(area);
        if region.area().is_empty() {
            return Ok(());
        }
        let task = TileTask { tile_index, region, packet_limits, thread_count };
        let is_reusable =
            |cached: &CachedTile| cached.tile.index == tile_index && cached.rows.intersect(area.y) == area.y;
        let cached_tile = packets.cached_tile.filter(is_reusable);
        if cached_tile.is_none() && self.can_overlap_parsing(&task) {
            return self.decode_tile_while_parsing(&task, packets);
        }
        if input.source.in_memory().is_some() {
            let read_packets = || self.read_packets(input.codestream, tile_index, packets, packet_limits);
            let tile = cached_tile.map_or_else(read_packets, |cached| Ok(cached.tile))?;
            let tile = &Tile { resolutions: packets.resolutions(), ..tile };
            let data = TileData { codestream: input.codestream, packets: packets.parsed() };
            return TileSynthesis { decoder: self, tile, region: &region, data, thread_count }.decode_samples(None);
        }
        parser.read_caches.with_item(|cache| {
            cache.clear();
            let tile = match cached_tile {
                Some(cached) => cached.tile,
                None => {
                    self.prefetch_tile(tile_index)?;
                    let fetcher = Fetcher { source: input.source, cache };
                    let codestream = input.codestream.with_input(fetcher.input());
                    fetcher.restore_io_error(self.read_packets(&codestream, tile_index, packets, packet_limits))?
                }
            };
            self.decode_region(&task, &Tile { resolutions: packets.resolutions(), ..tile }, packets, cache)
        })
    }

    /// If the source is remote, prefetches the packets that [`Self::read_packets`] parses. Only strips can lack them.
    fn prefetch_tile(&self, tile_index: u32) -> Result<(), Error> {
        let AreaRequest { parser, input, area, .. } = self.request;
        let tile_rect = input.codestream.defaults().grid().tile_rect(tile_index).reduce_levels(input.window.reduction);
        let parsed_area = Rect { y: self.find_rows_to_parse(), ..area }.intersect(tile_rect);
        Prefetcher::new(parser, input, parsed_area).map_or(Ok(()), Prefetcher::prefetch_if_retained)
    }

    /// Returns whether the tile is large and completely required, and its low resolutions can be parsed quickly alone.
    fn can_overlap_parsing(&self, task: &TileTask) -> bool {
        let input = self.request.input;
        let defaults = input.codestream.defaults();
        let area = task.region.area();
        let starts_with_low_resolutions = || match defaults.tile_style().order {
            Order::Rlcp | Order::Rpcl => true,
            Order::Lrcp => defaults.tile_style().layer_count == 1,
            Order::Pcrl | Order::Cprl => false,
        };
        task.thread_count > 2
            && area.area() >= MIN_OVERLAPPED_AREA
            && area == defaults.grid().tile_rect(task.tile_index).reduce_levels(input.window.reduction)
            && input.source.in_memory().is_some()
            && starts_with_low_resolutions()
    }

    /// Parsing all packet headers takes one thread as long as 16 take for a sixth of the tile. So the other threads
    /// meanwhile parse the headers of only the low resolutions again, and decode those.
    fn decode_tile_while_parsing(&self, task: &TileTask, packets: &mut TilePackets) -> Result<(), Error> {
        let AreaRequest { parser, input, .. } = self.request;
        let TileTask { tile_index, packet_limits, thread_count, .. } = *task;
        self.cpu.stage_buffers.with_item(|buffers| {
            let mut tile = None;
            let mut has_ll_planes = false;
            let mut parse = || tile = Some(self.read_packets(input.codestream, tile_index, packets, packet_limits));
            // After an error, the low resolutions are decoded again in the usual way, which decides the result.
            let mut decode = || {
                let decode = |packets: &mut _| self.decode_low_resolutions(task, packets, &mut buffers.ll_planes);
                has_ll_planes = parser.tile_packets.with_item(decode).unwrap_or(false);
            };
            run_concurrently(thread_count, &mut parse, &mut decode);
            let tile = Tile { resolutions: packets.resolutions(), ..tile.expect("`parse` has been called")? };
            let data = TileData { codestream: input.codestream, packets: packets.parsed() };
            let synthesis = TileSynthesis { decoder: self, tile: &tile, region: &task.region, data, thread_count };
            synthesis.decode_samples(has_ll_planes.then_some(&buffers.ll_planes))
        })
    }

    /// Parses the packets that [`TileSynthesis::decode_ll_planes`] needs for a complete tile in memory, and calls it.
    fn decode_low_resolutions(
        &self,
        task: &TileTask,
        packets: &mut TilePackets,
        ll_planes: &mut RowBuffer,
    ) -> Result<bool, Error> {
        let AreaRequest { parser, input, .. } = self.request;
        let TileTask { tile_index, ref region, packet_limits, thread_count } = *task;
        let reduction = input.window.reduction + STAGE_LEVEL_COUNT;
        let window = DecodeWindow { reduction, area: region.area().reduce_levels(STAGE_LEVEL_COUNT), ..input.window };
        let tile_parts = TilePart::find_for_tile(input.tile_parts, tile_index);
        let reader = input.codestream.open_tile(tile_index, tile_parts.first(), &window)?;
        packets.read_packets(&reader, tile_parts, packet_limits, &parser.workspaces)?;
        let tile = reader.make_tile(packets.resolutions());
        let data = TileData { codestream: input.codestream, packets: packets.parsed() };
        TileSynthesis { decoder: self, tile: &tile, region, data, thread_count }.decode_ll_planes(reduction, ll_planes)
    }

    /// Parses the packet headers of a tile into `packets`. Returns the tile with an empty table of resolutions.
    fn read_packets(
        &self,
        codestream: &Codestream,
        tile_index: u32,
        packets: &mut TilePackets,
        limits: DecodeLimits,
    ) -> Result<Tile<'static>, Error> {
        let AreaRequest { parser, input, area, .. } = self.request;
        let tile_parts = TilePart::find_for_tile(input.tile_parts, tile_index);
        let rows = self.find_rows_to_parse();
        let window = DecodeWindow { area: Rect { y: rows, ..area }, ..input.window };
        let reader = codestream.open_tile(tile_index, tile_parts.first(), &window)?;
        let is_complete = parser.read_tile_packets(&reader, tile_parts, limits, packets)?;
        self.is_partial.fetch_or(!is_complete, Ordering::Relaxed);
        let tile = reader.make_tile(&[]);
        packets.cached_tile = Some(CachedTile { tile, rows });
        Ok(tile)
    }

    /// Returns the rows of the area, extended downwards within the window to about [`MAX_PARSED_BLOCK_COUNT`] blocks.
    fn find_rows_to_parse(&self) -> Span {
        let AreaRequest { input, area, .. } = self.request;
        let [width_log2, height_log2] = input.codestream.defaults().first_component_style().block_size_log2;
        let max_sample_count = MAX_PARSED_BLOCK_COUNT << (width_log2 + height_log2);
        let samples_per_row = u64::from(input.window.area.x.len()) * input.window.component_count as u64;
        let row_count = (max_sample_count / samples_per_row).try_into().unwrap_or(u32::MAX);
        let end = area.y.start.saturating_add(row_count).clamp(area.y.end, input.window.area.y.end);
        Span { start: area.y.start, end }
    }

    /// Reads the code-blocks of the task's region into `cache`, and decodes them.
    fn decode_region(
        &self,
        task: &TileTask,
        tile: &Tile,
        packets: &TilePackets,
        cache: &mut ReadCache,
    ) -> Result<(), Error> {
        let AreaRequest { parser, input, .. } = self.request;
        let TileTask { ref region, thread_count, .. } = *task;
        let ranges = Synthesis::input_ranges(tile, region, packets.parsed());
        let mut chunks = cache.plan_prefetch(ranges, |len| parser.limits.check_memory(len))?;
        let guard = chunks.prefetch_remote(input.source)?;
        let chunk_count = chunks.divide(thread_count);
        let chunks = Mutex::new(chunks);
        parallel_for(thread_count, chunk_count, |_| {
            let chunk = lock_ignoring_poison(&chunks).take_chunk();
            Ok(chunk.read(input.source)?)
        })?;
        drop(guard);
        let fetcher = Fetcher { source: input.source, cache };
        let data = TileData { codestream: &input.codestream.with_input(fetcher.input()), packets: packets.parsed() };
        TileSynthesis { decoder: self, tile, region, data, thread_count }.decode_samples(None)
    }

    /// Returns the part of output plane `plane` that holds `components` in `area` of the reduced reference grid.
    pub fn find_window(&self, area: Rect, components: &Range<usize>, plane: usize) -> PlaneWindow {
        let window = &self.request.input.window;
        let has_all_components = components.len() == window.component_count;
        if !has_all_components && !self.layout.interleaved && !components.contains(&plane) {
            return PlaneWindow::default();
        }
        // One grid unit of a Bayer image is a cell of 2x2 pixels.
        let unit_size_log2 = [window.bayer_pattern.is_some().into(); 2];
        let to_samples = |rect: Rect| self.components[plane].within(rect.to_grid_coordinates(unit_size_log2));
        let samples = to_samples(area);
        let output_samples = to_samples(self.request.area);
        let sample_len = self.layout.sample.bytes();
        let pixel_len = if self.layout.interleaved { self.components.len() * sample_len } else { sample_len };
        let columns = samples.x.relative_to(output_samples.x.start);
        let channels = ChannelBytes { range: components.start * sample_len..components.end * sample_len, pixel_len };
        PlaneWindow {
            rows: samples.y.relative_to(output_samples.y.start),
            bytes: columns.start as usize * pixel_len..columns.end as usize * pixel_len,
            channels: (self.layout.interleaved && !has_all_components).then_some(channels),
        }
    }
}

/// The part of one tile that is in the area.
struct TileTask {
    tile_index: u32,
    region: TileRegion,
    /// Applies to the memory of the tile's packets.
    packet_limits: DecodeLimits,
    /// The number of threads to partition the tile for.
    thread_count: usize,
}
