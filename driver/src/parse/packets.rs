//! The memory for a tile's parsed packet headers (T.800 B.10).

use crate::memory::{Pool, ensure_len, lock_ignoring_poison};
use crate::options::DecodeLimits;
use crate::{Error, Irregularities};
use jphast_core::internal::codestream::{PacketBufferSizes, PacketScan, TableKey, TilePart, TileReader};
use jphast_core::internal::geometry::Span;
use jphast_core::internal::packet::{BlockContribution, ParsedPackets};
use jphast_core::internal::tile::{CodingParameters, Resolution, Tile, count_resolutions};
use std::sync::Mutex;

/// The maximum length of a [`TableKey`] that is stored. It excludes main headers with TLM or PPM for many tiles.
const MAX_TABLE_KEY_LEN: usize = 1024;

/// The union of the irregularities that all threads have found.
#[derive(Default)]
pub(crate) struct SharedIrregularities {
    union: Mutex<Irregularities>,
}

impl SharedIrregularities {
    pub fn add(&self, irregularities: Irregularities) {
        if irregularities != Irregularities::NONE {
            *lock_ignoring_poison(&self.union) |= irregularities;
        }
    }

    pub fn get(&self) -> Irregularities {
        *lock_ignoring_poison(&self.union)
    }
}

/// Returns the size in bytes of a tile's table of resolutions.
pub(super) fn compute_resolution_table_len(parameters: &impl CodingParameters) -> u64 {
    count_resolutions(parameters) * size_of::<Resolution>() as u64
}

/// Identifies the contents of a [`TilePackets`], so that the next strip of the same tile can reuse them.
#[derive(Clone, Copy)]
pub(crate) struct CachedTile {
    /// The tile, with an empty table of resolutions.
    pub tile: Tile<'static>,
    /// The rows whose code-blocks have been parsed.
    pub rows: Span,
}

/// A tile's table of resolutions, and the locations in the file of its required code-blocks.
#[derive(Default)]
pub(crate) struct TilePackets {
    /// Set by the caller after [`Self::read_packets`], and cleared when the contents change.
    pub cached_tile: Option<CachedTile>,
    resolutions: Vec<Resolution>,
    /// The concatenated [`TableKey`] of `resolutions`, or empty. For a stream of small images, building each table
    /// would take a significant part of the time.
    table_key: Vec<u8>,
    block_links: Vec<u32>,
    contributions: Vec<BlockContribution>,
    /// The result of the last [`Self::read_packets`].
    pub scan: PacketScan,
}

impl TilePackets {
    /// Builds the table of resolutions of `reader`'s tile, unless the previous tile had the same.
    fn update_resolutions(&mut self, reader: &TileReader, limits: DecodeLimits) -> Result<(), Error> {
        let table_len = compute_resolution_table_len(reader.parameters());
        limits.check_memory(table_len)?;
        let key = reader.table_key();
        let key_parts = key.as_ref().map(TableKey::parts);
        let strip_key =
            |parts: [&[u8]; _]| parts.iter().try_fold(&self.table_key[..], |key, part| key.strip_prefix(*part));
        if key_parts.and_then(strip_key).is_some_and(<[u8]>::is_empty) {
            return Ok(());
        }
        self.table_key.clear();
        self.resolutions.clear();
        let resolution_count = table_len as usize / size_of::<Resolution>();
        self.resolutions.try_reserve(resolution_count).or(Err(Error::OutOfMemory(table_len)))?;
        self.resolutions.extend(reader.resolutions());
        let is_short = |parts: &[&[u8]; _]| parts.iter().map(|part| part.len()).sum::<usize>() <= MAX_TABLE_KEY_LEN;
        if let Some(parts) = key_parts.filter(is_short) {
            self.table_key.reserve_exact(MAX_TABLE_KEY_LEN);
            parts.iter().for_each(|part| self.table_key.extend_from_slice(part));
        }
        Ok(())
    }

    /// Stores the resolutions of `reader`'s tile. Returns the sizes of the buffers for its packets, which are within
    /// `limits`.
    pub fn prepare_tile(
        &mut self,
        reader: &TileReader,
        tile_parts: &[TilePart],
        limits: DecodeLimits,
    ) -> Result<PacketBufferSizes, Error> {
        self.cached_tile = None;
        self.update_resolutions(reader, limits)?;
        let tile_len = tile_parts.iter().map(TilePart::total_len).sum();
        let sizes = reader.compute_buffer_sizes(self.resolutions.iter(), tile_len)?;
        let links_len = sizes.block_count * size_of::<u32>() as u64;
        let contributions_len = sizes.contribution_count * size_of::<BlockContribution>() as u64;
        limits.check_memory(sizes.scratch_len.saturating_add(links_len + contributions_len))?;
        Ok(sizes)
    }

    /// Calls [`Self::prepare_tile`], and parses the tile's packet headers. Returns whether all required packets are
    /// present.
    pub fn read_packets(
        &mut self,
        reader: &TileReader,
        tile_parts: &[TilePart],
        limits: DecodeLimits,
        workspaces: &Pool<Vec<u8>>,
    ) -> Result<bool, Error> {
        let sizes = self.prepare_tile(reader, tile_parts, limits)?;
        let block_links = ensure_len(&mut self.block_links, sizes.block_count)?;
        let contributions = ensure_len(&mut self.contributions, sizes.contribution_count)?;
        let tile = reader.make_tile(&self.resolutions);
        self.scan = workspaces.with_sized_arena(sizes.scratch_len, |arena| {
            Ok(reader.read_packets(&tile, tile_parts, &sizes, (block_links, contributions), arena)?)
        })?;
        Ok(self.scan.is_complete)
    }

    pub fn parsed(&self) -> ParsedPackets<'_> {
        ParsedPackets { block_links: &self.block_links, contributions: &self.contributions }
    }

    pub fn resolutions(&self) -> &[Resolution] {
        &self.resolutions
    }
}
