//! The tables, launches and downloads of a batch to decode.

use super::tables::OrderedJob;
use super::{BatchItem, BatchLayout, KernelJobs, Schedule, ScheduleStep, TableWriter};
use crate::cuda::kernels::Launch;
use crate::cuda::pinned::allows_direct_transfer;
use crate::cuda::plan::{DecodeKernelJobs, OffsetBase, PlannedSynthesis};
use crate::cuda::work_item::{ItemOutput, WorkItem};
use crate::image::StridedRange;
use jphast_kernels::{BatchParams, DECODE_PTX, HtSetJob, Kernel, RowSlice, SynthesisJob, TableRef, WARP_SIZE};

impl KernelJobs for DecodeKernelJobs {
    const PTX: &str = DECODE_PTX;
    const KERNELS: &[Kernel] = Kernel::DECODE;
    const IS_ENCODING: bool = false;

    fn tables_len(&self) -> u64 {
        let block_count = self.coded_blocks.len() + self.empty_blocks.len();
        (size_of::<u64>() + block_count * size_of::<HtSetJob>() + self.levels.len() * size_of::<SynthesisJob>()) as u64
    }

    fn state_len(&self) -> u64 {
        0
    }

    fn output_alignment(&self) -> u64 {
        self.sample_len
    }

    /// Returns each item's range in the download buffer, which is empty if the device writes to the caller's memory.
    fn locate_outputs(layout: &BatchLayout<Self>) -> Vec<ItemOutput> {
        let outputs = layout.items.iter().map(|BatchItem { item, bases }| {
            let start = (bases.output - layout.output_offset) as usize;
            let range =
                if has_direct_output(item) { 0..0 } else { start..start + item.plan.memory.output_len as usize };
            ItemOutput { range, is_valid: true, ..ItemOutput::default() }
        });
        outputs.collect()
    }

    fn build_schedule(layout: &BatchLayout<Self>, mut tables: TableWriter) -> Schedule {
        let error_flags = tables.add_table(std::iter::repeat_n(0u64, layout.item_count()));
        let status_len = tables.written_len();
        // With the empty blocks last, no lane of `read_quads` is idle.
        let coded_blocks = layout.resolve_sets(|jobs| &jobs.coded_blocks);
        let empty_blocks = layout.resolve_sets(|jobs| &jobs.empty_blocks);
        let sets = tables.add_table(coded_blocks.chain(empty_blocks));
        let batch = BatchParams { error_flags, sets, ..BatchParams::default() };
        let levels = tables.add_wavelet_jobs(layout.resolve_synthesis_jobs(), batch, layout.warp_count);
        let output_level_count = levels.partition_point(|level| level.launch_order <= Self::OUTPUT_LAUNCH_ORDER);
        let (output_levels, lower_levels) = levels.split_at(output_level_count);

        let mut steps: Vec<_> = layout.make_block_launches(batch).map(ScheduleStep::Launch).into();
        steps.extend(lower_levels.iter().rev().map(|level| ScheduleStep::Launch(level.launch)));
        if layout.caller_streams().is_some() {
            // Block lists have no wavelet, so there the block decoder writes the output, after `read_quads`.
            let wait_index = if levels.is_empty() { 1 } else { steps.len() };
            steps.insert(wait_index, ScheduleStep::WaitForCaller);
        }
        let outputs = layout.outputs.clone();
        for slice in layout.sample_slices() {
            for level in output_levels.iter().rev() {
                let params = BatchParams { slice, ..level.launch.params };
                steps.push(ScheduleStep::Launch(Launch { params, ..level.launch }));
            }
            layout.add_downloads(&outputs, slice, &mut steps);
        }
        let first_deferred = steps
            .iter()
            .position(|step| matches!(step, ScheduleStep::WaitForCaller | ScheduleStep::DownloadDirect { .. }));
        let deferred_steps = steps.split_off(first_deferred.unwrap_or(steps.len()));
        Schedule { steps, deferred_steps, status_len, outputs, ..Schedule::default() }
    }
}

/// Returns whether the device can write each output range of `item` directly to the caller's buffer.
fn has_direct_output(item: &WorkItem<DecodeKernelJobs>) -> bool {
    item.plan.output_ranges().iter().all(|range| {
        let bytes = item.output.get(range.offset..range.offset + range.row_len * range.row_count);
        range.is_contiguous() && bytes.is_some_and(allows_direct_transfer)
    })
}

impl BatchLayout<'_, DecodeKernelJobs> {
    /// Returns the block jobs that `select` takes from each item, with offsets relative to the batch.
    fn resolve_sets(&self, select: fn(&DecodeKernelJobs) -> &[HtSetJob]) -> impl Iterator<Item = HtSetJob> {
        self.enumerate_jobs().flat_map(move |(item_index, jobs, bases)| {
            select(jobs).iter().map(move |set| HtSetJob {
                segment_offsets: set.segment_offsets.map(|offset| bases.resolve(offset, OffsetBase::Input)),
                target: bases.resolve_rows(set.target, jobs.coefficient_base),
                quads_offset: bases.resolve(set.quads_offset, OffsetBase::Scratch),
                item_index,
                ..*set
            })
        })
    }

    /// Returns all wavelet jobs, with offsets relative to the batch.
    fn resolve_synthesis_jobs(&self) -> impl Iterator<Item = OrderedJob<SynthesisJob>> + Clone {
        self.enumerate_jobs().flat_map(|(_, jobs, bases)| {
            jobs.levels.iter().map(move |&PlannedSynthesis { job, launch_order, target_base }| {
                let source = bases.resolve_rows(job.source, OffsetBase::Scratch);
                let targets = job.targets.map(|rows| bases.resolve_rows(rows, target_base));
                OrderedJob { launch_order, job: SynthesisJob { source, targets, ..job } }
            })
        })
    }

    fn make_block_launches(&self, batch: BatchParams) -> [Launch; 3] {
        let coded_count: u32 = self.jobs().map(|jobs| jobs.coded_blocks.len() as u32).sum();
        let has_refinement = self.jobs().any(|jobs| jobs.has_refinement);
        let coded_params = BatchParams { sets: TableRef { entry_count: coded_count.into(), ..batch.sets }, ..batch };
        [
            Launch { kernel: Kernel::ReadQuads, params: coded_params, worker_count: coded_count.div_ceil(WARP_SIZE) },
            Launch { kernel: Kernel::ReadMagSgn, params: batch, worker_count: batch.sets.entry_count as u32 },
            Launch {
                kernel: Kernel::RefineBlocks,
                params: batch,
                worker_count: if has_refinement { coded_count } else { 0 },
            },
        ]
    }

    /// Adds the downloads of `slice` of each output range to `steps`, and merges those that are adjacent.
    fn add_downloads(&self, outputs: &[ItemOutput], slice: RowSlice, steps: &mut Vec<ScheduleStep>) {
        for (BatchItem { item, bases }, output) in self.items.iter().zip(outputs) {
            let is_direct = output.range.is_empty();
            let mut range_start = bases.output;
            for &StridedRange { offset, row_len, row_count, .. } in item.plan.output_ranges() {
                let rows = slice.row_span(row_count as u32);
                let skipped_len = rows.start as usize * row_len;
                let len = rows.len() as usize * row_len;
                let source = range_start + skipped_len as u64;
                let start = if is_direct { offset + skipped_len } else { (source - self.output_offset) as usize };
                range_start += (row_len * row_count) as u64;
                match steps.last_mut() {
                    _ if len == 0 => {}
                    _ if is_direct => {
                        steps.push(ScheduleStep::DownloadDirect {
                            source,
                            frame_index: item.frame_index,
                            target: start..start + len,
                        });
                    }
                    Some(ScheduleStep::Download { target, .. }) if target.end == start => target.end += len,
                    _ => steps.push(ScheduleStep::Download { source, target: start..start + len }),
                }
            }
        }
    }
}
