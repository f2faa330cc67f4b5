//! Codes packet headers in parallel, before the tile is written. On one thread they take about 1% of the time of
//! encoding, which would limit 16 threads to a speed-up of 14.

use crate::memory::{VecOutput, ensure_len};
use crate::parallel::{IndexRuns, parallel_for_each};
use crate::{EncodeError, Error};
use jphast_core::internal::packet::{BlockHeaderInfo, NODES_PER_BLOCK, TagTreeNode};
use jphast_core::internal::tile::{Packet, Resolution, Tile};
use jphast_core::internal::writer::{CodedHeader, CodedHeaderSource, code_packet_header};
use std::ops::Range;

/// The headers of fewer code-blocks take less time than waking another thread.
const MIN_BLOCK_COUNT: usize = 256;

/// The headers of some packets of one tile.
#[derive(Default)]
pub(super) struct CodedHeaders {
    /// The runs from index `run_count` on only retain their allocations.
    runs: Vec<HeaderRun>,
    run_count: usize,
}

/// The headers of consecutive resolutions, which one task codes.
#[derive(Default)]
struct HeaderRun {
    first_precinct_index: u64,
    /// For each precinct, the range of its header in `bytes`, which is empty unless it is coded, and its body's length.
    packets: Vec<(Range<usize>, u64)>,
    bytes: Vec<u8>,
    tag_tree_nodes: Vec<TagTreeNode>,
}

impl CodedHeaders {
    pub fn clear(&mut self) {
        self.run_count = 0;
    }

    /// Replaces the contents with the headers of the `level_count` highest resolutions of `tile`, whose entries in
    /// `blocks` must be final. Codes none if parallel coding would not save time.
    pub fn code_headers(
        &mut self,
        tile: &Tile,
        blocks: &[BlockHeaderInfo],
        level_count: u8,
        thread_count: usize,
    ) -> Result<(), Error> {
        self.clear();
        if thread_count == 1 || blocks.len() < MIN_BLOCK_COUNT {
            return Ok(());
        }
        let runs = IndexRuns::new(tile.resolutions.len(), thread_count);
        self.runs.resize_with(self.runs.len().max(runs.run_count), HeaderRun::default);
        parallel_for_each(thread_count, &mut self.runs[..runs.run_count], |run_index, run| {
            run.code_headers(tile, runs.get(run_index), blocks, level_count)
        })?;
        self.run_count = runs.run_count;
        Ok(())
    }
}

impl CodedHeaderSource for CodedHeaders {
    fn find_header(&self, packet: &Packet) -> Option<CodedHeader<'_>> {
        let Resolution { first_precinct_index, precincts, .. } = packet.resolution;
        let runs = &self.runs[..self.run_count];
        let run = runs[..runs.partition_point(|run| run.first_precinct_index <= *first_precinct_index)].last()?;
        let first_index = (first_precinct_index - run.first_precinct_index) as usize;
        let (range, body_len) = run.packets[first_index + precincts.raster_index(packet.precinct)].clone();
        (!range.is_empty()).then(|| CodedHeader { bytes: &run.bytes[range], body_len })
    }
}

impl HeaderRun {
    fn code_headers(
        &mut self,
        tile: &Tile,
        resolution_indices: Range<usize>,
        blocks: &[BlockHeaderInfo],
        level_count: u8,
    ) -> Result<(), Error> {
        self.first_precinct_index = tile.resolutions[resolution_indices.start].first_precinct_index;
        self.packets.clear();
        self.bytes.clear();
        for resolution_index in resolution_indices {
            let resolution = &tile.resolutions[resolution_index];
            for precinct in resolution.precincts.positions() {
                let packet = Packet { resolution, resolution_index: resolution_index as u32, precinct, layer: 0 };
                let start = self.bytes.len();
                let body_len =
                    if resolution.reduction < level_count { self.append_header(&packet, blocks)? } else { 0 };
                self.packets.push((start..self.bytes.len(), body_len));
            }
        }
        Ok(())
    }

    /// Returns the length of the packet's body.
    fn append_header(&mut self, packet: &Packet, blocks: &[BlockHeaderInfo]) -> Result<u64, Error> {
        let leaf_count = packet.bands().iter().map(|band| band.block_count()).fold(0, u32::max);
        let nodes = ensure_len(&mut self.tag_tree_nodes, u64::from(leaf_count) * NODES_PER_BLOCK as u64)?;
        Ok(code_packet_header(packet, blocks, nodes, &mut VecOutput(&mut self.bytes)).map_err(EncodeError::from)?)
    }
}
