//! Encodes an image that is in memory, with its tiles distributed over threads.

use super::cache::HeaderCache;
use super::tile::{ALL_ROWS, BlockDestination, EncodeContext, TileEncoder};
use crate::memory::{Pool, VecOutput, reserve_output};
use crate::parallel::{IndexRuns, PlaneReader, append_slices, max_task_count, parallel_for_each, threads_for_tile};
use crate::{EncodeError, Error};
use jphast_core::internal::tile::CodingParameters;
use jphast_core::internal::writer::CodestreamWriter;
use std::ops::Range;

/// The samples of an image, and the threads that may work on it.
#[derive(Clone, Copy)]
pub(super) struct ImageInput<'a> {
    pub samples: &'a PlaneReader<'a>,
    /// In all components.
    pub sample_count: u64,
    pub thread_count: usize,
}

/// The tile-parts of consecutive tiles that one task has encoded.
#[derive(Default)]
struct TileRunOutput {
    bytes: Vec<u8>,
    part_lens: Vec<u32>,
}

#[derive(Default)]
pub(super) struct ImageEncoder {
    tile_encoders: Pool<TileEncoder>,
    header_caches: Pool<HeaderCache>,
    part_lens: Pool<Vec<u32>>,
    run_outputs: Pool<Vec<TileRunOutput>>,
}

impl ImageEncoder {
    /// Discards the cached headers and tile geometry.
    pub fn invalidate_caches(&mut self) {
        self.header_caches = Pool::default();
        self.tile_encoders.update_items(TileEncoder::invalidate_resolutions);
    }

    /// Writes the complete file to the empty `output`.
    pub fn encode(&self, context: &EncodeContext, input: ImageInput, output: &mut Vec<u8>) -> Result<(), Error> {
        let writer = self.header_caches.with_item(|cache| cache.start_codestream(context.config, output))?;
        self.part_lens.with_item(|part_lens| {
            part_lens.clear();
            self.encode_tiles(context, input, output, part_lens)?;
            finish_codestream(writer, part_lens, output)
        })
    }

    /// Sends the blocks of all tiles to `context.destination`. If that encodes them, appends the tile-parts to `output`
    /// and their lengths to `part_lens`.
    pub fn encode_tiles(
        &self,
        context: &EncodeContext,
        input: ImageInput,
        output: &mut Vec<u8>,
        part_lens: &mut Vec<u32>,
    ) -> Result<(), Error> {
        let tile_count = context.config.grid().tile_count() as usize;
        if input.thread_count == 1 || tile_count == 1 {
            return self.encode_tile_run(context, input, 0..tile_count, output, part_lens);
        }
        self.run_outputs.with_item(|outputs| {
            let runs = IndexRuns::new(tile_count, input.thread_count);
            outputs.resize_with(runs.run_count, TileRunOutput::default);
            parallel_for_each(input.thread_count, outputs, |run_index, run| {
                run.bytes.clear();
                run.part_lens.clear();
                self.encode_tile_run(context, input, runs.get(run_index), &mut run.bytes, &mut run.part_lens)
            })?;
            outputs.iter().for_each(|run| part_lens.extend_from_slice(&run.part_lens));
            let len = outputs.iter().map(|run| run.bytes.len()).sum();
            reserve_output(output, len + CodestreamWriter::END_LEN)?;
            append_slices(outputs.iter().map(|run| &run.bytes[..]), len, input.thread_count, output)
        })
    }

    fn encode_tile_run(
        &self,
        context: &EncodeContext,
        input: ImageInput,
        tile_indices: Range<usize>,
        output: &mut Vec<u8>,
        part_lens: &mut Vec<u32>,
    ) -> Result<(), Error> {
        let tile_count = context.config.grid().tile_count() as usize;
        let max_thread_count = max_task_count(input.sample_count / tile_count as u64).max(1);
        let is_buffering = matches!(context.destination, BlockDestination::Buffer(_));
        self.tile_encoders.with_item(|tile_encoder| {
            for tile_index in tile_indices {
                let thread_count = threads_for_tile(input.thread_count, tile_index, tile_count).min(max_thread_count);
                tile_encoder.start_tile(context.config, tile_index as u32, is_buffering)?;
                tile_encoder.encode_rows(context, input.samples, ALL_ROWS, thread_count)?;
                if !is_buffering {
                    tile_encoder.lay_out_tile_parts(context, part_lens)?.append_output(thread_count, output)?;
                }
            }
            Ok(())
        })
    }
}

/// Completes a file in memory that has all its tile-parts, whose lengths are `part_lens`.
pub(super) fn finish_codestream(
    writer: CodestreamWriter,
    part_lens: &[u32],
    output: &mut Vec<u8>,
) -> Result<(), Error> {
    CodestreamWriter::write_end(&mut VecOutput(output)).map_err(EncodeError::from)?;
    writer.fill_tlm(output, part_lens);
    Ok(())
}
