//! The streaming decoder, which produces one row at a time and uses only the caller's workspace.

use crate::codestream::{DecodeWindow, TilePart};
use crate::geometry::Rect;
use crate::packet::{BlockContribution, ParsedPackets};
use crate::pipeline::{Synthesis, TileData, TileRegion};
use crate::rows::{PlaneRows, infer_layout, split_tile_arenas};
use crate::tile::{CodingParameters, Resolution, count_resolutions};
use crate::workspace::saturating_sum;
use crate::{Arena, Codestream, DecodeError, Layout, Request, Sample, Simd, block};
use core::marker::PhantomData;
use core::ops::Range;

/// Decodes a file to samples of type `T`, one row at a time.
///
/// ```
/// use jphast_core::{Codestream, Decoder, Simd};
///
/// fn sum_grey_samples(file: &[u8]) -> Result<u64, jphast_core::DecodeError> {
///     let codestream = Codestream::open(file)?;
///     let mut workspace = vec![0; Decoder::<u16>::workspace_len(&codestream, 0, Simd::Scalar)? as usize];
///     let mut decoder = Decoder::new(&codestream, 0, Simd::Scalar, &mut workspace)?;
///     let mut row = vec![0u16; codestream.image_info(0, ())?.width as usize];
///     let mut sum = 0;
///     while decoder.rows_left() > 0 {
///         decoder.pull_row(&mut [&mut row])?;
///         sum += row.iter().map(|&sample| u64::from(sample)).sum::<u64>();
///     }
///     Ok(sum)
/// }
/// # assert_eq!(sum_grey_samples(b"GIF89a"), Err(jphast_core::DecodeError::NotJpeg2000));
/// ```
pub struct Decoder<'a, T> {
    codestream: &'a Codestream<'a>,
    reduce: u8,
    window: DecodeWindow,
    simd: Simd,
    block_decoder: block::Decoder<'a>,
    /// All tile-parts, sorted by tile.
    tile_parts: &'a [TilePart],
    /// The state of the tiles in `tile_indexes`, in equal partitions.
    tile_workspace: &'a mut [u8],
    /// The part of the window that has not been decoded.
    remaining_area: Rect,
    /// The tiles of the current tile row that intersect the window.
    tile_indexes: Range<u32>,
    /// The y coordinate after the current tile row.
    tile_row_end: u32,
    completeness: Completeness,
    sample_type: PhantomData<T>,
}

/// How much of the required data a file has. Only a [`Request`] with `partial` accepts a truncated file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Completeness {
    /// The file is complete.
    #[default]
    Complete,
    /// The file is truncated, but has all data for the requested region and resolution.
    Sufficient,
    /// The image lacks some of its detail, or some of its tiles.
    Partial,
}

/// The sizes of the decoder's buffers that depend on the file.
struct BufferSizes {
    tile_part_count: u64,
    /// The number of bytes for one row of tiles.
    tile_workspace_len: u64,
}

impl BufferSizes {
    fn compute(codestream: &Codestream, window: &DecodeWindow, layout: Layout) -> Result<Self, DecodeError> {
        let grid = codestream.defaults().grid();
        let tiles = grid.find_tiles_in(window.area, window.reduction);
        let mut tile_part_count = 0;
        let mut max_tile_len = 0;
        let scan = codestream.find_tile_parts(window, |part| {
            tile_part_count += 1;
            if part.is_first() && tiles.contains(grid.tile_position(part.tile_index)) {
                let tile_len = compute_tile_arena_len(codestream, part.tile_index, Some(&part), window, layout)?;
                max_tile_len = max_tile_len.max(tile_len);
            }
            Ok(())
        })?;
        if !scan.is_complete {
            // Any tile may be missing, and then has the main header's parameters. If those are invalid, the error is
            // reported when a tile uses them.
            for position in tiles.positions() {
                let tile_len = compute_tile_arena_len(codestream, grid.tile_index(position), None, window, layout);
                max_tile_len = max_tile_len.max(tile_len.unwrap_or(0));
            }
        }
        Ok(Self { tile_part_count, tile_workspace_len: max_tile_len.saturating_mul(tiles.x.len().into()) })
    }
}

/// Returns the number of bytes that decoding the tile `tile_index` requires.
fn compute_tile_arena_len(
    codestream: &Codestream,
    tile_index: u32,
    first_part: Option<&TilePart>,
    window: &DecodeWindow,
    layout: Layout,
) -> Result<u64, DecodeError> {
    let reader = codestream.open_tile(tile_index, first_part, window)?;
    let sizes = reader.compute_buffer_sizes(reader.resolutions(), codestream.input().size())?;
    let region = TileRegion::new(codestream, tile_index, window, layout);
    Ok(saturating_sum([
        Arena::persistent_len::<Resolution>(count_resolutions(reader.parameters())),
        Arena::persistent_len::<u32>(sizes.block_count),
        Arena::persistent_len::<BlockContribution>(sizes.contribution_count),
        // The packets are parsed before the synthesis starts, so both use the same memory.
        Synthesis::arena_len(reader.resolutions(), &region).max(sizes.scratch_len),
    ]))
}

impl<'a, T: Sample> Decoder<'a, T> {
    /// Returns the number of workspace bytes that [`Self::new`] requires.
    ///
    /// The result depends on the sizes that the file declares, so check it against a memory limit before allocating.
    ///
    /// # Errors
    /// If `request` does not match the image, or a tile-part header is truncated, invalid or unsupported.
    pub fn workspace_len(codestream: &Codestream, request: impl Into<Request>, simd: Simd) -> Result<u64, DecodeError> {
        let window = codestream.resolve_request(request)?;
        let sizes = BufferSizes::compute(codestream, &window, Layout::interleaved::<T>())?;
        Ok(saturating_sum([
            Arena::MAX_ALIGN_PADDING,
            block::Decoder::arena_len(simd),
            Arena::allocation_len::<TilePart>(sizes.tile_part_count),
            sizes.tile_workspace_len,
        ]))
    }

    /// Returns a decoder for the part of `codestream` that `request` selects.
    ///
    /// # Errors
    /// Those of [`Self::workspace_len`], and [`DecodeError::Workspace`] if `workspace` is shorter than its result.
    pub fn new(
        codestream: &'a Codestream<'a>,
        request: impl Into<Request>,
        simd: Simd,
        workspace: &'a mut [u8],
    ) -> Result<Self, DecodeError> {
        let request = request.into();
        let window = codestream.resolve_request(request)?;
        let sizes = BufferSizes::compute(codestream, &window, Layout::interleaved::<T>())?;
        let mut arena = Arena::new(workspace);
        let block_decoder = block::Decoder::new(simd, &mut arena)?;
        let tile_parts = arena.allocate(sizes.tile_part_count)?;
        let tile_workspace = arena.allocate(sizes.tile_workspace_len)?;

        let mut free_entries = tile_parts.iter_mut();
        let scan = codestream.find_tile_parts(&window, |part| {
            if let Some(entry) = free_entries.next() {
                *entry = part;
            }
            Ok(())
        })?;
        scan.sort_parts(tile_parts);
        Ok(Self {
            codestream,
            reduce: request.reduce,
            window,
            simd,
            block_decoder,
            tile_parts,
            tile_workspace,
            remaining_area: window.area,
            tile_indexes: 0..0,
            tile_row_end: 0,
            completeness: if scan.is_complete { Completeness::Complete } else { Completeness::Sufficient },
            sample_type: PhantomData,
        })
    }

    /// Returns the number of rows that remain to be decoded. It is 0 after a decoding error.
    pub const fn rows_left(&self) -> u32 {
        self.remaining_area.y.len()
    }

    /// Returns the completeness of the data for the rows decoded so far.
    pub const fn completeness(&self) -> Completeness {
        self.completeness
    }

    /// Decodes the next row into `planes`.
    ///
    /// `planes` is either one row of interleaved pixels, or one row for each component. The row of a vertically
    /// subsampled component is left unchanged where that component has no samples. A Bayer image is decoded two rows at
    /// a time, which count as one.
    ///
    /// # Errors
    /// If no rows remain, `planes` does not match the image, or the data is truncated or invalid.
    pub fn pull_row(&mut self, planes: &mut [&mut [T]]) -> Result<(), DecodeError> {
        let area = self.remaining_area;
        let y = area.y.range().next().ok_or(DecodeError::Ended)?;
        let components = self.codestream.components_at(self.reduce);
        let layout = infer_layout(planes, components, self.window.bayer_pattern, area, y)?;
        // An error leaves the tiles in an unknown state, so no rows remain unless this one succeeds.
        self.remaining_area.y.start = area.y.end;
        if y >= self.tile_row_end {
            self.start_tile_row(area)?;
        }
        for (_, mut arena) in split_tile_arenas(self.tile_workspace, self.tile_indexes.clone()) {
            // The allocations are restored in the order in which `start_tile_row` made them.
            arena.restore_persistent::<Resolution>()?;
            let block_links = arena.restore_persistent()?;
            let contributions = arena.restore_persistent()?;
            let data = TileData { codestream: self.codestream, packets: ParsedPackets { block_links, contributions } };
            let mut synthesis = Synthesis::resume(self.simd, layout, &mut arena)?;
            synthesis.run_to_row(
                y + 1,
                data,
                &mut self.block_decoder,
                &mut PlaneRows { planes: &mut *planes, layout },
            )?;
        }
        self.remaining_area.y.start = y + 1;
        Ok(())
    }

    /// Parses the packets and initialises the synthesis of each tile in the first tile row of `area`.
    fn start_tile_row(&mut self, area: Rect) -> Result<(), DecodeError> {
        let codestream = self.codestream;
        let window = &self.window;
        let grid = codestream.defaults().grid();
        let Rect { x: columns, y: rows } = grid.find_tiles_in(area, window.reduction);
        self.tile_indexes = grid.tile_index([columns.start, rows.start])..grid.tile_index([columns.end, rows.start]);
        for (tile_index, mut arena) in split_tile_arenas(self.tile_workspace, self.tile_indexes.clone()) {
            let parts = TilePart::find_for_tile(self.tile_parts, tile_index);
            let reader = codestream.open_tile(tile_index, parts.first(), window)?;
            let tile = reader.make_tile(arena.collect_persistent(reader.resolutions(), |resolution| resolution)?);
            let sizes = reader.compute_buffer_sizes(tile.resolutions.iter(), codestream.input().size())?;
            let block_links = arena.allocate_persistent(sizes.block_count)?;
            let contributions = arena.allocate_persistent(sizes.contribution_count)?;
            let scan = reader.read_packets(&tile, parts, &sizes, (block_links, contributions), &mut arena)?;
            if !scan.is_complete {
                self.completeness = Completeness::Partial;
            }
            let region = TileRegion::new(codestream, tile_index, window, Layout::interleaved::<T>());
            Synthesis::new(&tile, &region, window.area, self.simd, &mut arena)?;
            self.tile_row_end = tile.rect.reduce_levels(window.reduction).y.end;
        }
        Ok(())
    }
}

impl<T> core::fmt::Debug for Decoder<'_, T> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("Decoder")
            .field("window", &self.window)
            .field("remaining_area", &self.remaining_area)
            .field("completeness", &self.completeness)
            .finish_non_exhaustive()
    }
}
