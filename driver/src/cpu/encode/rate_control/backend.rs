//! The memory and the threads that the core's rate controller works with.

use super::coefficients::CoefficientStore;
use crate::cpu::encode::headers::CodedHeaders;
use crate::cpu::encode::image::finish_codestream;
use crate::cpu::encode::store::BlockStoreSet;
use crate::cpu::encode::tile::EncodeContext;
use crate::memory::{Pool, VecOutput};
use crate::parallel::parallel_for_each;
use crate::{EncodeError, Error};
use jphast_core::Config;
use jphast_core::block::{Coding, Segments};
use jphast_core::internal::packet::BlockHeaderInfo;
use jphast_core::internal::rate_control::{
    BlockCoefficients, Histogram, RateControlBackend, Requantisation, RequantisingEncoder, StepIndex, StepTable,
};
use jphast_core::internal::tile::{CodingParameters, Resolution, Tile, build_resolutions};
use jphast_core::internal::writer::{CodestreamWriter, TileWriter};
use std::ops::Range;

/// The blocks of a group are divided into at most this many tasks for each thread, which balances the load.
const MAX_TASKS_PER_THREAD: usize = 8;
/// A word usually holds two coefficients. Tasks can be small, as the workers are still awake from the previous group.
const MIN_WORDS_PER_TASK: usize = 1 << 12;

/// A file whose blocks may still be replaced. Its block table covers all tiles.
#[derive(Default)]
pub(super) struct PendingCodestream {
    stores: BlockStoreSet,
    /// The table index of each tile's first block, followed by the length of the table.
    first_block_indices: Vec<usize>,
    /// These three fields are the result of the last [`Self::lay_out`].
    header: Vec<u8>,
    writer: CodestreamWriter,
    part_lens: Vec<u32>,
    /// Scratch memory for the geometry and the packet headers of one tile.
    resolutions: Vec<Resolution>,
    headers: CodedHeaders,
}

impl PendingCodestream {
    /// Starts a file for `config` in which every block is empty.
    pub fn reset(&mut self, config: &Config) -> Result<(), Error> {
        self.first_block_indices.clear();
        let mut block_count = 0;
        for tile_index in 0..config.grid().tile_count() as u32 {
            self.first_block_indices.push(block_count as usize);
            block_count +=
                build_resolutions(config, tile_index).map(|resolution| resolution.block_count()).sum::<u64>();
        }
        self.first_block_indices.push(block_count as usize);
        self.stores.reset(block_count)?;
        self.stores.table().fill(BlockHeaderInfo::default());
        Ok(())
    }

    pub fn first_block_indices(&self) -> &[usize] {
        &self.first_block_indices
    }

    /// Adds the blocks of the alpha component, which rate control does not change.
    pub fn add_lossless_blocks(&mut self, coefficients: &CoefficientStore) -> Result<(), EncodeError> {
        coefficients.copy_lossless_blocks(&self.first_block_indices, &mut self.stores.acquire_stores(1)[0])?;
        self.stores.commit_blocks();
        Ok(())
    }

    /// Codes all headers for the current block table, and returns the length of the file.
    pub fn lay_out(&mut self, config: &Config, workspaces: &Pool<Vec<u8>>, thread_count: usize) -> Result<u64, Error> {
        self.header.clear();
        self.part_lens.clear();
        self.writer = config.start_codestream(&mut VecOutput(&mut self.header)).map_err(EncodeError::from)?;
        self.stores.record_layout(|block_table, output| {
            for (bounds, tile_index) in self.first_block_indices.windows(2).zip(0..) {
                self.resolutions.clear();
                self.resolutions.extend(build_resolutions(config, tile_index));
                let tile = Tile::new(config, tile_index, &self.resolutions);
                let blocks = &block_table[bounds[0]..bounds[1]];
                self.headers.code_headers(&tile, blocks, u8::MAX, thread_count)?;
                let compute_len = || Ok(TileWriter::arena_len(tile.resolutions.iter().copied()));
                self.part_lens.extend(workspaces.with_lazy_arena(&compute_len, &mut |arena| {
                    let tile_writer =
                        TileWriter::new(config.framing(), &tile, arena)?.with_coded_headers(&self.headers);
                    Ok(tile_writer.write(blocks, output).map_err(Error::from))
                })?);
            }
            Ok::<_, Error>(())
        })?;
        Ok(self.writer.total_len(self.stores.output_len() as u64))
    }

    /// Writes the file of the last [`Self::lay_out`] to the empty `output`.
    pub fn write_file(&self, thread_count: usize, output: &mut Vec<u8>) -> Result<(), Error> {
        output.extend_from_slice(&self.header);
        self.stores.append_output(thread_count, output)?;
        finish_codestream(self.writer, &self.part_lens, output)
    }
}

/// Encodes the blocks of `coefficients` into `codestream` in parallel.
pub(super) struct ThreadedBackend<'a> {
    pub context: &'a EncodeContext<'a>,
    pub step_table: StepTable<'a>,
    pub thread_count: usize,
    pub coefficients: &'a CoefficientStore,
    pub codestream: &'a mut PendingCodestream,
}

impl ThreadedBackend<'_> {
    /// Returns the number of tasks for `blocks`. Those that become empty with `ratio` take no time.
    fn count_tasks(&self, blocks: Range<usize>, ratio: f32) -> usize {
        if self.thread_count == 1 {
            return 1;
        }
        let buffered = blocks.map(|index| self.coefficients.block(index).block);
        let significant = buffered.filter(|block| block.is_significant_at(ratio));
        let max_count = MAX_TASKS_PER_THREAD * self.thread_count;
        let mut word_count = 0;
        // This runs on one thread, so it stops as soon as the result is known.
        for block in significant {
            word_count += block.word_count();
            if word_count >= max_count * MIN_WORDS_PER_TASK {
                break;
            }
        }
        (word_count / MIN_WORDS_PER_TASK).clamp(1, max_count)
    }
}

impl RateControlBackend for ThreadedBackend<'_> {
    type Error = Error;

    fn group_blocks(&self, group_index: usize) -> Range<usize> {
        self.coefficients.find_group_blocks(group_index)
    }

    fn group_histogram(&self, group_index: usize) -> Histogram {
        self.coefficients.merge_histograms(group_index)
    }

    fn buffered_block(&self, index: usize) -> BlockCoefficients<'_> {
        self.coefficients.block(index)
    }

    fn block_table(&mut self) -> &mut [BlockHeaderInfo] {
        self.codestream.stores.table()
    }

    fn encode_blocks(&mut self, blocks: Range<usize>, requantisation: Requantisation) -> Result<(), Error> {
        let EncodeContext { simd, workspaces, .. } = *self.context;
        let coefficients = self.coefficients;
        let task_count = self.count_tasks(blocks.clone(), requantisation.ratio);
        let task_start = |task_index: usize| blocks.start + blocks.len() * task_index / task_count;
        parallel_for_each(
            self.thread_count,
            self.codestream.stores.acquire_stores(task_count),
            |task_index, store| {
                workspaces.with_sized_arena(RequantisingEncoder::arena_len(simd), |arena| {
                    let mut encoder = RequantisingEncoder::new(simd, arena)?;
                    for index in task_start(task_index)..task_start(task_index + 1) {
                        let block = coefficients.block(index);
                        let segments = encoder.encode_block(block, requantisation)?;
                        store
                            .add_block(block.table_index, segments, requantisation.coding)
                            .map_err(EncodeError::from)?;
                    }
                    Ok(())
                })
            },
        )?;
        self.codestream.stores.commit_blocks();
        Ok(())
    }

    fn store_segments(&mut self, segments: Segments, coding: Coding) -> Result<BlockHeaderInfo, Error> {
        Ok(self.codestream.stores.last_mut().append_segments(segments, coding).map_err(EncodeError::from)?)
    }

    fn measure_file(&mut self, step_indices: &[StepIndex]) -> Result<u64, Error> {
        let config = self.context.config.with_step_table(self.step_table, step_indices);
        self.codestream.lay_out(&config, self.context.workspaces, self.thread_count)
    }
}
