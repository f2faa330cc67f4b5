//! Transcodes a Part 1 file to HTJ2K: runs the core's block transcoder on several threads, and assembles the output.

use super::encode::store::BlockStoreSet;
use crate::memory::{Pool, VecOutput};
use crate::options::DecodeLimits;
use crate::parallel::{CpuContext, max_task_count, parallel_for_each, threads_for_tile};
use crate::parse::{SharedIrregularities, TilePackets};
use crate::{Container, EncodeError, Error, Simd};
use jphast_core::internal::codestream::{DecodeWindow, TilePart};
use jphast_core::internal::pipeline::TileData;
use jphast_core::internal::tile::{CodingParameters, Resolution, Tile, TileStyle};
use jphast_core::internal::transcode::{BlockTranscoder, BoxRewriter, Capabilities};
use jphast_core::internal::writer::{CodestreamWriter, TileWriter};
use jphast_core::{Codestream, Output, OutputFull};
use std::ops::Range;

/// Decoding one byte of Part 1 data takes about as long as encoding this many samples.
const SAMPLES_PER_INPUT_BYTE: u64 = 16;
/// The blocks of a tile are divided into this many tasks for each thread, because their costs differ widely.
const TASKS_PER_THREAD: usize = 16;

/// The parsed input file, and the options for transcoding it.
pub(crate) struct TranscodeContext<'a> {
    pub input: &'a [u8],
    pub codestream: &'a Codestream<'a>,
    /// The complete image at full resolution.
    pub view: DecodeWindow,
    /// Sorted by tile index.
    pub tile_parts: &'a [TilePart],
    /// The offset in `input` at which the codestream ends according to the lengths of its tile-parts.
    pub codestream_end: u64,
    pub irregularities: &'a SharedIrregularities,
    pub limits: DecodeLimits,
    pub simd: Simd,
    pub workspaces: Pool<Vec<u8>>,
}

/// The memory that a thread reuses from tile to tile.
#[derive(Default)]
struct TileBuffers {
    packets: TilePackets,
    stores: BlockStoreSet,
}

/// An output tile, which has one tile-part.
#[derive(Clone, Default)]
struct TranscodedTile {
    bytes: Vec<u8>,
    psot: u32,
    capabilities: Capabilities,
    /// The end of the input codestream, if this tile's packets reveal it.
    codestream_end: Option<u64>,
}

impl TranscodeContext<'_> {
    /// Returns the transcoded file.
    pub fn transcode(&self, container: Container, cpu_context: &mut CpuContext) -> Result<Vec<u8>, Error> {
        // This rejects most unsupported files before the work starts.
        BoxRewriter::new(self.input, self.codestream, self.codestream_end, container)?;
        let tile_count = self.codestream.defaults().grid().tile_count();
        let mut tiles = vec![TranscodedTile::default(); tile_count as usize];
        let buffer_pool = Pool::default();
        let thread_count =
            cpu_context.select_thread_count(max_task_count(SAMPLES_PER_INPUT_BYTE * self.input.len() as u64));
        parallel_for_each(thread_count, &mut tiles, |index, tile| {
            let tile_thread_count = threads_for_tile(thread_count, index, tile_count as usize);
            *tile = buffer_pool.with_item(|buffers| self.transcode_tile(index as u32, buffers, tile_thread_count))?;
            Ok(())
        })?;
        let codestream_end = tiles.iter().find_map(|tile| tile.codestream_end).unwrap_or(self.codestream_end);
        let boxes = BoxRewriter::new(self.input, self.codestream, codestream_end, container)?;
        let boxes = (container == Container::Jph).then_some(&boxes);
        let mut output = Vec::new();
        self.write_file(tiles, boxes, &mut VecOutput(&mut output)).map_err(EncodeError::from)?;
        Ok(output)
    }

    /// Frees each tile once it has been written.
    fn write_file(
        &self,
        tiles: Vec<TranscodedTile>,
        boxes: Option<&BoxRewriter>,
        output: &mut dyn Output,
    ) -> Result<(), OutputFull> {
        let capabilities =
            tiles.iter().map(|tile| tile.capabilities).fold(Capabilities::default(), Capabilities::union);
        let part_lens: Vec<_> = tiles.iter().map(|tile| tile.psot).collect();
        // All lengths are known, so the main header already has its final TLM.
        let write_header =
            |output: &mut dyn Output| self.codestream.rewrite_main_header(capabilities, &part_lens, output);
        let mut header = Vec::new();
        let writer = CodestreamWriter::start(write_header, None, &mut VecOutput(&mut header))?;
        if let Some(boxes) = boxes {
            let tile_parts_len = tiles.iter().map(|tile| tile.bytes.len() as u64).sum();
            boxes.write_leading_boxes(writer.total_len(tile_parts_len), output)?;
        }
        output.write(&header)?;
        tiles.into_iter().try_for_each(|tile| output.write(&tile.bytes))?;
        CodestreamWriter::write_end(output)?;
        boxes.map_or(Ok(()), |boxes| boxes.write_trailing_boxes(output))
    }

    fn transcode_tile(
        &self,
        tile_index: u32,
        buffers: &mut TileBuffers,
        thread_count: usize,
    ) -> Result<TranscodedTile, Error> {
        let TileBuffers { packets, stores } = buffers;
        let parts = TilePart::find_for_tile(self.tile_parts, tile_index);
        let reader = self.codestream.open_tile(tile_index, parts.first(), &self.view)?;
        packets.read_packets(&reader, parts, self.limits, &self.workspaces)?;
        self.irregularities.add(packets.scan.irregularities);

        let tile = reader.make_tile(packets.resolutions());
        let writer_arena_len = TileWriter::arena_len(tile.resolutions.iter().copied());
        self.limits
            .check_memory(writer_arena_len.saturating_add(tile.block_count() * BlockStoreSet::BYTES_PER_BLOCK))?;
        let data = TileData { codestream: self.codestream, packets: packets.parsed() };
        self.transcode_blocks(&tile, data, stores, thread_count)?;

        let mut header_segments = Vec::new();
        let framing = self.codestream.rewrite_tile_header(parts, &mut VecOutput(&mut header_segments))?;
        let single_layer_tile = Tile { style: TileStyle { layer_count: 1, ..tile.style }, ..tile };
        let part_lens = self.workspaces.with_sized_arena(writer_arena_len, |arena| {
            let tile_writer =
                TileWriter::new(framing, &single_layer_tile, arena)?.with_header_segments(&header_segments);
            Ok(stores.record_layout(|blocks, output| tile_writer.write(blocks, output))?)
        })?;
        let mut bytes = Vec::new();
        stores.append_output(thread_count, &mut bytes)?;
        Ok(TranscodedTile {
            bytes,
            psot: part_lens[0],
            capabilities: Capabilities::from_tile(reader.parameters()),
            codestream_end: packets.scan.codestream_end,
        })
    }

    /// Replaces the contents of `stores` with the HT blocks of `tile`.
    fn transcode_blocks(
        &self,
        tile: &Tile,
        data: TileData,
        stores: &mut BlockStoreSet,
        thread_count: usize,
    ) -> Result<(), Error> {
        let block_count = tile.block_count();
        let task_count = if thread_count == 1 { 1 } else { TASKS_PER_THREAD * thread_count };
        let task_start = |task_index: usize| block_count * task_index as u64 / task_count as u64;
        stores.reset(block_count)?;
        parallel_for_each(thread_count, stores.acquire_stores(task_count), |task_index, store| {
            let block_indices = task_start(task_index)..task_start(task_index + 1);
            store.reserve_blocks(block_indices.end - block_indices.start)?;
            self.workspaces.with_sized_arena(BlockTranscoder::arena_len(self.simd), |arena| {
                let mut transcoder = BlockTranscoder::new(self.simd, arena)?;
                for BlockLocation { block_index, resolution, band_index, position } in
                    locate_blocks(tile, block_indices)
                {
                    let (segments, coding) = transcoder.transcode_block(resolution, band_index, position, data)?;
                    store.add_block(block_index, segments, coding).map_err(EncodeError::from)?;
                }
                Ok(())
            })
        })?;
        stores.commit_blocks();
        Ok(())
    }
}

struct BlockLocation<'a> {
    /// The index in the tile.
    block_index: usize,
    resolution: &'a Resolution,
    band_index: usize,
    /// The column and the row in the code-block grid of the subband.
    position: [u32; 2],
}

/// Returns the blocks of `tile` whose indices are in `block_indices`.
fn locate_blocks<'a>(tile: &Tile<'a>, block_indices: Range<u64>) -> impl Iterator<Item = BlockLocation<'a>> {
    let Range { start, end } = block_indices;
    tile.resolutions.iter().flat_map(move |resolution| {
        resolution.bands().iter().enumerate().flat_map(move |(band_index, band)| {
            let first_index = band.first_block_index;
            let column_count = u64::from(band.blocks.x.len());
            (start.max(first_index)..end.min(first_index + band.blocks.area())).map(move |block_index| {
                let x = band.blocks.x.start + ((block_index - first_index) % column_count) as u32;
                let y = band.blocks.y.start + ((block_index - first_index) / column_count) as u32;
                BlockLocation { block_index: block_index as usize, resolution, band_index, position: [x, y] }
            })
        })
    })
}
