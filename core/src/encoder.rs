//! The streaming encoder, which takes one row at a time and works in the caller's memory.

use crate::block;
use crate::packet::BlockHeaderInfo;
use crate::pipeline::{Analysis, AnalysisStage, BlockSink, NullRowSink, QuantisedBlock};
use crate::rows::{PlaneRows, infer_layout, split_tile_arenas};
use crate::tile::{CodingParameters, Resolution, Tile, build_resolutions, count_resolutions};
use crate::workspace::saturating_sum;
use crate::writer::{CodestreamWriter, TileOutput, TileWriter, compute_max_block_data_len};
use crate::{Arena, Config, EncodeError, Layout, Output, OutputFull, Sample, Simd, WorkspaceTooSmall};
use core::fmt;
use core::marker::PhantomData;

/// Encodes an image with samples of type `T`, one row at a time.
///
/// A row of tiles is written when its last row of samples has been pushed, so the workspace has capacity for the worst
/// case of its coded blocks. Short tiles reduce that, and [`camera::Encoder`](crate::camera::Encoder) needs even less.
///
/// ```
/// use jphast_core::{Component, Config, Encoder, ImageInfo, Settings, Simd};
///
/// let image_info = ImageInfo::new(4, 2, [Component::unsigned(12)]);
/// let config = Config::new(image_info.as_ref(), &Settings::default())?;
/// let mut workspace = vec![0; Encoder::<u16>::workspace_len(&config, Simd::Scalar) as usize];
/// let mut encoder = Encoder::new(&config, Simd::Scalar, &mut workspace)?;
/// let mut output = heapless::Vec::<u8, 256>::new();
/// for row in [[0u16, 100, 200, 300], [4095, 0, 4095, 0]] {
///     encoder.push_row(&[&row], &mut output)?;
/// }
/// assert!(output.ends_with(&[0xFF, 0xD9]));
/// # Ok::<(), Box<dyn core::error::Error>>(())
/// ```
pub struct Encoder<'a, T> {
    config: &'a Config<'a>,
    simd: Simd,
    block_encoder: block::Encoder<'a>,
    /// One arena for each tile of the current row of tiles, which retains its state between calls.
    tile_memory: &'a mut [u8],
    /// The next row on the reference grid, or `None` after the last row or an error.
    next_row: Option<u32>,
    sample_type: PhantomData<T>,
}

impl<T> fmt::Debug for Encoder<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Encoder")
            .field("config", self.config)
            .field("simd", &self.simd)
            .field("next_row", &self.next_row)
            .finish_non_exhaustive()
    }
}

impl<'a, T: Sample> Encoder<'a, T> {
    const fn make_stage(config: &Config) -> AnalysisStage {
        AnalysisStage::for_full_tile(Layout { bayer_pattern: config.bayer_pattern(), ..Layout::interleaved::<T>() })
    }

    /// Returns the length of the workspace that [`Self::new`] requires, for any sample values.
    pub fn workspace_len(config: &Config, simd: Simd) -> u64 {
        saturating_sum([Arena::MAX_ALIGN_PADDING, block::Encoder::arena_len(simd), Self::tile_memory_len(config)])
    }

    fn tile_memory_len(config: &Config) -> u64 {
        let tile_arena_len = |tile_index| {
            let analysis_len = Analysis::arena_len(build_resolutions(config, tile_index), &Self::make_stage(config));
            let writer_len = TileWriter::arena_len(build_resolutions(config, tile_index));
            saturating_sum([
                Arena::persistent_len::<Resolution>(count_resolutions(config)),
                TileBlockStore::arena_len(config, tile_index),
                // The analysis has finished when the tile is written, so they use the same memory.
                analysis_len.max(writer_len),
            ])
        };
        let max_arena_len = (0..config.grid().tile_count() as u32).map(tile_arena_len).fold(0, u64::max);
        max_arena_len.saturating_mul(config.grid().tile_counts()[0].into())
    }

    /// Creates an encoder that is ready for the first row.
    ///
    /// # Errors
    /// If `config` has TLM or a target size, which both need the complete image, or `workspace` is shorter than
    /// [`Self::workspace_len`].
    pub fn new(config: &'a Config<'a>, simd: Simd, workspace: &'a mut [u8]) -> Result<Self, EncodeError> {
        if config.framing().tlm {
            return Err(EncodeError::Tlm);
        }
        if config.max_bytes().is_some() {
            return Err(EncodeError::TargetSize);
        }
        let mut arena = Arena::new(workspace);
        Ok(Self {
            config,
            simd,
            block_encoder: block::Encoder::new(simd, &mut arena)?,
            tile_memory: arena.allocate(Self::tile_memory_len(config))?,
            next_row: Some(config.grid().image.y.start),
            sample_type: PhantomData,
        })
    }

    /// Returns the number of rows that have not been pushed yet, or 0 after an error.
    pub fn rows_left(&self) -> u32 {
        self.next_row.map_or(0, |y| self.config.grid().image.y.end - y)
    }

    /// Encodes the next row, and writes the bytes that it completes. The file is complete after the last row.
    ///
    /// `planes` is either one row of interleaved pixels, or one row of each component. The row of a vertically
    /// subsampled component is ignored where it has none. For a Bayer image, pass two rows, which count as one.
    ///
    /// # Errors
    /// If `planes` has the wrong shape, the call can be repeated. If a sample is out of range or `output` is full, all
    /// later calls fail with [`EncodeError::Ended`], as they do after the last row.
    pub fn push_row(&mut self, planes: &[&[T]], output: &mut dyn Output) -> Result<(), EncodeError> {
        let config = self.config;
        let grid = config.grid();
        let y = self.next_row.ok_or(EncodeError::Ended)?;
        let components = config.image_info().components.iter().copied();
        let layout = infer_layout(planes, components, config.bayer_pattern(), grid.image, y)?;
        // `None` remains stored if any later step fails.
        self.next_row = None;
        if y == grid.image.y.start {
            config.start_codestream(output)?;
        }
        let tile_row = (y - grid.tile_origin[1]) / grid.tile_size[1];
        let first_tile_index = grid.tile_index([0, tile_row]);
        let tile_indices = first_tile_index..first_tile_index + grid.tile_counts()[0];
        for (tile_index, mut arena) in split_tile_arenas(self.tile_memory, tile_indices) {
            if y == grid.tile_rect(tile_index).y.start {
                start_tile(config, tile_index, &Self::make_stage(config), self.simd, &mut arena.reborrow())?;
            }
            let tile = Tile::new(config, tile_index, arena.restore_persistent()?);
            let mut store = TileBlockStore::restore(&mut arena)?;
            let mut sink = TileBlockSink { block_encoder: &mut self.block_encoder, store: &mut store };
            let rows = PlaneRows { planes, layout };
            Analysis::resume(self.simd, layout, &mut arena.reborrow())?.run_to_row(
                y + 1,
                &rows,
                &mut sink,
                &mut NullRowSink,
            )?;
            if y + 1 == tile.rect.y.end {
                let mut tile_output = StoredTileOutput { block_data: store.data, output };
                TileWriter::new(config.framing(), &tile, &mut arena)?.write(store.blocks, &mut tile_output)?;
            }
        }
        if y + 1 == grid.image.y.end {
            CodestreamWriter::write_end(output)?;
        } else {
            self.next_row = Some(y + 1);
        }
        Ok(())
    }
}

/// Initialises the state of a tile in `arena`: its resolutions, its block store and its analysis, in that order.
fn start_tile(
    config: &Config,
    tile_index: u32,
    stage: &AnalysisStage,
    simd: Simd,
    arena: &mut Arena,
) -> Result<(), EncodeError> {
    let resolutions = arena.collect_persistent(build_resolutions(config, tile_index), core::convert::identity)?;
    let tile = Tile::new(config, tile_index, resolutions);
    TileBlockStore::initialise(&tile, arena)?;
    Analysis::new(&tile, stage, simd, arena)?;
    Ok(())
}

/// Buffers the coded blocks of a tile until its packets are written. A block's handle is its offset in `data`.
struct TileBlockStore<'w> {
    blocks: &'w mut [BlockHeaderInfo],
    data: &'w mut [u8],
    used_len: &'w mut u64,
}

impl<'w> TileBlockStore<'w> {
    fn arena_len(config: &Config, tile_index: u32) -> u64 {
        let resolutions = || build_resolutions(config, tile_index);
        let block_count = saturating_sum(resolutions().map(|resolution| resolution.block_count()));
        let max_data_len = saturating_sum(resolutions().map(|resolution| compute_max_block_data_len(&resolution)));
        saturating_sum([
            Arena::persistent_len::<BlockHeaderInfo>(block_count),
            Arena::persistent_len::<u8>(max_data_len),
            Arena::allocation_len::<u64>(1),
        ])
    }

    /// Allocates an empty store, which [`Self::restore`] finds at the same offset in a later arena.
    fn initialise(tile: &Tile, arena: &mut Arena) -> Result<(), WorkspaceTooSmall> {
        arena.allocate_persistent::<BlockHeaderInfo>(tile.block_count())?;
        arena.allocate_persistent::<u8>(saturating_sum(tile.resolutions.iter().map(compute_max_block_data_len)))?;
        arena.allocate_filled(1, 0u64)?;
        Ok(())
    }

    fn restore(arena: &mut Arena<'w>) -> Result<Self, WorkspaceTooSmall> {
        Ok(Self {
            blocks: arena.restore_persistent()?,
            data: arena.restore_persistent()?,
            used_len: &mut arena.allocate(1)?[0],
        })
    }
}

/// Encodes the blocks that the analysis produces into a store.
struct TileBlockSink<'a, 'e, 'w> {
    block_encoder: &'a mut block::Encoder<'e>,
    store: &'a mut TileBlockStore<'w>,
}

impl BlockSink for TileBlockSink<'_, '_, '_> {
    fn put_block(&mut self, quantised: &QuantisedBlock) -> Result<(), EncodeError> {
        let segments = self.block_encoder.encode_any(&quantised.block, quantised.coding)?;
        let offset = *self.store.used_len;
        segments.write(&mut &mut self.store.data[offset as usize..])?;
        let header_info = BlockHeaderInfo::new(segments, quantised.coding, offset);
        self.store.blocks[quantised.block_index] = header_info;
        *self.store.used_len += header_info.data_len() as u64;
        Ok(())
    }
}

/// Copies blocks from the data of a [`TileBlockStore`] to the caller's output.
struct StoredTileOutput<'a> {
    block_data: &'a [u8],
    output: &'a mut dyn Output,
}

impl Output for StoredTileOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OutputFull> {
        self.output.write(bytes)
    }
}

impl TileOutput for StoredTileOutput<'_> {
    fn write_block(&mut self, block: &BlockHeaderInfo) -> Result<(), OutputFull> {
        self.output.write(&self.block_data[block.handle as usize..][..block.data_len()])
    }
}
