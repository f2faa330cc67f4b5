//! The tables and launches of a batch to encode.

use super::tables::OrderedJob;
use super::{BatchLayout, KernelJobs, OutputAssembler, Schedule, ScheduleStep, TableWriter};
use crate::cuda::kernels::Launch;
use crate::cuda::plan::{EncodeKernelJobs, OffsetBase, PlannedAnalysis, PlannedBand};
use crate::cuda::work_item::ItemOutput;
use jphast_core::internal::geometry::Span;
use jphast_core::internal::packet::{NODES_PER_BLOCK, PrecinctBand, TagTreeNode};
use jphast_kernels::{
    AnalysisJob, BandJob, BatchParams, BlockHeader, BlockState, ENCODE_PTX, Kernel, PacketJob, TableRef,
};
use std::iter::repeat_n;

impl KernelJobs for EncodeKernelJobs {
    const PTX: &str = ENCODE_PTX;
    const KERNELS: &[Kernel] = Kernel::ENCODE;
    const IS_ENCODING: bool = true;

    fn tables_len(&self) -> u64 {
        let status_len = size_of::<u64>() * (1 + self.packets.len());
        let jobs_len = self.levels.len() * size_of::<AnalysisJob>() + self.bands.len() * size_of::<BandJob>();
        (status_len + jobs_len + size_of_val(&self.packets[..])) as u64
    }

    fn state_len(&self) -> u64 {
        let block_len = size_of::<BlockState>() + size_of::<BlockHeader>() + NODES_PER_BLOCK * size_of::<TagTreeNode>();
        u64::from(self.block_count) * block_len as u64
    }

    fn output_alignment(&self) -> u64 {
        1
    }

    fn locate_outputs(_: &BatchLayout<Self>) -> Vec<ItemOutput> {
        Vec::new()
    }

    fn build_schedule(layout: &BatchLayout<Self>, mut tables: TableWriter) -> Schedule {
        let packet_count = layout.jobs().map(|jobs| jobs.packets.len()).sum();
        let error_flags = tables.add_table(repeat_n(0u64, layout.item_count()));
        let packet_lens_or_offsets = tables.add_table(repeat_n(0u64, packet_count));
        let status_len = tables.written_len();
        let bands = tables.add_table(layout.resolve_bands());
        let packets = tables.add_table(layout.resolve_packets());
        let batch = BatchParams { error_flags, packet_lens_or_offsets, bands, packets, ..layout.state_tables() };
        let transforms = tables.add_wavelet_jobs(layout.resolve_analysis_jobs(), batch, layout.warp_count);
        let first_level_count = transforms.partition_point(|level| level.launch_order == 0);
        let (first_levels, other_levels) = transforms.split_at(first_level_count);

        let block_count = batch.block_states.entry_count as u32;
        let launch = |kernel, worker_count| Launch { kernel, params: batch, worker_count };
        let mut steps: Vec<_> = other_levels.iter().map(|level| ScheduleStep::Launch(level.launch)).collect();
        steps.push(ScheduleStep::Launch(launch(Kernel::CodeBlocks, block_count)));
        // The first wavelet level reads the input. Block lists have no wavelet, so there `code_blocks` reads it.
        let release_index = if first_levels.is_empty() { steps.len() } else { 0 };
        steps.insert(release_index, ScheduleStep::ReleaseInput);
        let block_kernels = [Kernel::FinishBlocks, Kernel::BuildTagTrees, Kernel::CodeHeaders];
        steps.extend(block_kernels.map(|kernel| ScheduleStep::Launch(launch(kernel, block_count))));
        steps.push(ScheduleStep::Launch(launch(Kernel::JoinHeaders, packet_count as u32)));

        let item_markers = layout.jobs().map(|jobs| jobs.markers.clone()).collect();
        let gather = launch(Kernel::Gather, block_count + packet_count as u32);
        Schedule {
            input_launches: first_levels.iter().map(|level| level.launch).collect(),
            steps,
            status_len,
            assembler: Some(OutputAssembler::new(item_markers, gather, layout.output_offset)),
            ..Schedule::default()
        }
    }
}

impl BatchLayout<'_, EncodeKernelJobs> {
    /// Returns parameters in which only the tables of the per-block state are set.
    fn state_tables(&self) -> BatchParams {
        let block_count: u64 = self.jobs().map(|jobs| u64::from(jobs.block_count)).sum();
        let block_states = TableRef { offset: self.state_offset, entry_count: block_count };
        let block_headers = TableRef {
            offset: block_states.offset + block_count * size_of::<BlockState>() as u64,
            entry_count: block_count,
        };
        let nodes_offset = block_headers.offset + block_count * size_of::<BlockHeader>() as u64;
        let tag_tree_nodes = TableRef { offset: nodes_offset, entry_count: NODES_PER_BLOCK as u64 * block_count };
        BatchParams { block_states, block_headers, tag_tree_nodes, ..BatchParams::default() }
    }

    /// Returns the index in the batch of each item's first block.
    fn first_block_indices(&self) -> impl Iterator<Item = u32> {
        self.jobs().scan(0, |next_index, jobs| {
            let first_index = *next_index;
            *next_index += jobs.block_count;
            Some(first_index)
        })
    }

    /// Returns all band jobs, with offsets and block indexes relative to the batch.
    fn resolve_bands(&self) -> impl Iterator<Item = BandJob> {
        self.enumerate_jobs().zip(self.first_block_indices()).flat_map(|((item_index, jobs, bases), first_block)| {
            jobs.bands.iter().map(move |&PlannedBand { job: band, source_base }| BandJob {
                first_block: first_block + band.first_block,
                item_index,
                source: bases.resolve_rows(band.source, source_base),
                slots_offset: bases.resolve(band.slots_offset, OffsetBase::Scratch),
                ..band
            })
        })
    }

    /// Returns all packet jobs, with offsets and block indexes relative to the batch.
    fn resolve_packets(&self) -> impl Iterator<Item = PacketJob> {
        self.enumerate_jobs().zip(self.first_block_indices()).flat_map(|((_, jobs, bases), first_block)| {
            let resolve_band = move |band: PrecinctBand| PrecinctBand {
                first_block_index: band.first_block_index + u64::from(first_block),
                first_node_index: band.first_node_index + NODES_PER_BLOCK as u64 * u64::from(first_block),
                ..band
            };
            jobs.packets.iter().map(move |packet| PacketJob {
                bands: packet.bands.map(resolve_band),
                header_offset: bases.resolve(packet.header_offset, OffsetBase::Scratch),
                block_headers: Span {
                    start: first_block + packet.block_headers.start,
                    end: first_block + packet.block_headers.end,
                },
                ..*packet
            })
        })
    }

    /// Returns all wavelet jobs, with offsets relative to the batch. A job's `launch_order` is its reduction.
    fn resolve_analysis_jobs(&self) -> impl Iterator<Item = OrderedJob<AnalysisJob>> + Clone {
        self.enumerate_jobs().flat_map(|(item_index, jobs, bases)| {
            jobs.levels.iter().map(move |&PlannedAnalysis { job: level, reduction, source_base }| {
                let sources = level.sources.map(|rows| bases.resolve_rows(rows, source_base));
                let second_greens = bases.resolve_rows(level.second_greens, source_base);
                let target = bases.resolve_rows(level.target, OffsetBase::Scratch);
                let job = AnalysisJob { sources, second_greens, target, item_index, ..level };
                OrderedJob { launch_order: reduction, job }
            })
        })
    }
}
