//! The jobs that decode a work item.

use super::{ItemPlan, MemoryBudget, OffsetBase};
use crate::image::{Bytes, StridedRange};
use crate::memory::allocate_zeroed;
use crate::source::coalesce_ranges;
use crate::{CodedBlock, Error, GpuError, Source};
use jphast_core::internal::packet::SegmentRanges;
use jphast_kernels::{HtSetJob, StridedOffset, SynthesisJob};
use std::ops::Range;

/// A wavelet job whose source is relative to the item's scratch memory.
pub(crate) struct PlannedSynthesis {
    pub job: SynthesisJob,
    /// Wavelet jobs run in descending `launch_order`, so each may depend only on higher-numbered jobs.
    pub launch_order: usize,
    pub target_base: OffsetBase,
}

/// The decoder's jobs for one item.
#[derive(Default)]
pub(crate) struct DecodeKernelJobs {
    /// The blocks that have at least one byte.
    pub(in crate::cuda) coded_blocks: Vec<HtSetJob>,
    pub(in crate::cuda) empty_blocks: Vec<HtSetJob>,
    pub(in crate::cuda) has_refinement: bool,
    /// The base of all blocks' targets.
    pub(in crate::cuda) coefficient_base: OffsetBase,
    pub(in crate::cuda) levels: Vec<PlannedSynthesis>,
    /// The size of an output sample in bytes.
    pub(in crate::cuda) sample_len: u64,
}

impl DecodeKernelJobs {
    /// The `launch_order` of the jobs that write the output samples. Those with 0 follow, and write the greens of a
    /// Bayer image.
    pub(in crate::cuda) const OUTPUT_LAUNCH_ORDER: usize = 1;
}

/// Returns a few sorted ranges that cover `segments`, in the form of [`coalesce_ranges`]. Usually the segments almost
/// fill one range, which avoids sorting them.
fn compute_covering_ranges(segments: impl Iterator<Item = Range<u64>> + Clone) -> Vec<(Range<u64>, usize)> {
    let mut start = u64::MAX;
    let mut end = 0;
    let mut len = 0;
    for segment in segments.clone().filter(|segment| !segment.is_empty()) {
        start = start.min(segment.start);
        end = end.max(segment.end);
        len += segment.end - segment.start;
    }
    if len > 0 && end - start <= len + len / 16 {
        return vec![(start..end, 0)];
    }
    let mut ranges = Vec::new();
    coalesce_ranges(&mut ranges, segments);
    ranges
}

impl ItemPlan<DecodeKernelJobs> {
    /// Plans the block list `blocks`, whose coefficients of `coefficient_len` bytes are consecutive in `output`.
    pub fn for_blocks(blocks: &[CodedBlock], coefficient_len: usize, output: Bytes) -> Result<Self, Error> {
        let mut plan = Self::default();
        let mut target = plan.memory.map_output(output, StridedRange::from_range(0..output.len()));
        plan.jobs.sample_len = coefficient_len as u64;
        plan.jobs.coefficient_base = target.base;
        let mut input = Vec::new();
        for CodedBlock { segments, shape, coding } in blocks {
            let ranges = [segments.cleanup, segments.refinement[0], segments.refinement[1]].map(|bytes| {
                input.extend_from_slice(bytes);
                (input.len() - bytes.len()) as u64..input.len() as u64
            });
            let size = [shape.width() as u32, shape.height() as u32];
            target.rows.stride = (coefficient_len * shape.width()) as u64;
            plan.add_block(Some(SegmentRanges { ranges, coding: *coding }), target.rows, coefficient_len == 2, size)?;
            target = target.skip(0, size[1]);
        }
        plan.memory.add_host_input(0, StridedRange::from_range(0..input.len()));
        plan.memory.owned_input = input;
        Ok(plan)
    }

    /// Adds a block of `size`, which is empty if `segments` is `None`.
    pub(super) fn add_block(
        &mut self,
        segments: Option<SegmentRanges>,
        target: StridedOffset,
        is_i16: bool,
        size: [u32; 2],
    ) -> Result<(), GpuError> {
        let empty_job = HtSetJob { target, size, is_i16: is_i16.into(), ..HtSetJob::default() };
        let Some(SegmentRanges { ranges, coding }) = segments.filter(|set| !set.ranges.iter().all(Range::is_empty))
        else {
            self.jobs.empty_blocks.push(empty_job);
            return Ok(());
        };
        let check_result = if is_i16 { coding.check::<i16>() } else { coding.check::<i32>() };
        check_result.or(Err(GpuError::InvalidInput))?;
        self.jobs.has_refinement |= coding.passes > 1;
        self.jobs.coded_blocks.push(HtSetJob {
            // A length above `u32::MAX` is invalid, and the kernels reject the saturated value too.
            segment_lens: ranges.each_ref().map(|range| (range.end - range.start).min(u32::MAX.into()) as u32),
            segment_offsets: ranges.map(|range| range.start),
            quads_offset: self.memory.reserve_scratch(empty_job.quads_len()),
            coding: coding.into(),
            ..empty_job
        });
        Ok(())
    }

    /// Adds the ranges of `source` that contain the blocks' segments as input, and makes the segment offsets relative
    /// to the input region. If `source` is not in memory, reads those ranges now.
    pub(super) fn add_segments(&mut self, source: &dyn Source, budget: &MemoryBudget) -> Result<(), Error> {
        let segments =
            self.jobs.coded_blocks.iter().flat_map(|set| set.segment_offsets.into_iter().zip(set.segment_lens));
        let mut ranges = compute_covering_ranges(segments.map(|(offset, len)| offset..offset + u64::from(len)));
        if ranges.last().is_some_and(|(range, _)| range.end > source.size()) {
            return Err(GpuError::InvalidInput.into());
        }
        let is_in_memory = source.in_memory().is_some();
        for (range, input_offset) in &mut ranges {
            let start = if is_in_memory { range.start } else { self.memory.input_len } as usize;
            let source_range = StridedRange::from_range(start..start + (range.end - range.start) as usize);
            *input_offset = self.memory.add_host_input(0, source_range).offset as usize;
        }
        let segments =
            self.jobs.coded_blocks.iter_mut().flat_map(|set| set.segment_offsets.iter_mut().zip(set.segment_lens));
        for (offset, len) in segments {
            let range = ranges.get(ranges.partition_point(|(range, _)| range.end <= *offset)).filter(|_| len > 0);
            *offset = range.map_or(0, |(range, input_offset)| *input_offset as u64 + *offset - range.start);
        }
        budget.check(self.device_len())?;
        if !is_in_memory {
            budget.reserve(self.memory.input_len)?;
            self.memory.owned_input = allocate_zeroed(self.memory.input_len)?;
            for (range, input_offset) in ranges {
                let buffer = &mut self.memory.owned_input[input_offset..][..(range.end - range.start) as usize];
                source.read_at(range.start, buffer)?;
            }
        }
        Ok(())
    }
}
