//! A batch: work items that are launched together.
//!
//! Its one device allocation contains, in order: each item's scratch memory, the per-block state that the encoder's
//! kernels share, the output, the input, and the job tables.

mod assembly;
mod decode;
mod encode;
mod schedule;
mod tables;

pub use assembly::OutputAssembler;
pub(crate) use schedule::{Schedule, ScheduleStep};
pub(crate) use tables::TableWriter;

use super::plan::{InputRows, ItemMemory, ItemPlan, OffsetBase};
use super::staging::{INPUT_ALIGNMENT, UploadPlan};
use crate::cuda::work_item::{ItemOutput, WorkItem};
use crate::image::StridedRange;
use jphast_kernels::{HtSetJob, Kernel, RowSlice, StridedOffset};

/// The rows of a batch's only item are transferred in this many slices, if each has at least [`MIN_SLICE_LEN`] bytes.
const SLICE_COUNT: u32 = 4;
const MIN_SLICE_LEN: u64 = 1 << 20;
/// An output of at least this length is aligned for the widest stores. The gap before it can cost another download.
const MIN_ALIGNED_LEN: u64 = 1 << 16;
/// The alignment of the output region and of the input region.
const REGION_ALIGNMENT: u64 = 256;
/// The padding at both ends of the input region, since the kernels read beyond both ends of a segment.
const INPUT_PADDING: usize = HtSetJob::SEGMENT_PADDING.next_multiple_of(INPUT_ALIGNMENT);

/// The kernel jobs of one work item, for one direction.
pub(crate) trait KernelJobs: Sized + Send + Sync {
    const PTX: &str;
    const KERNELS: &[Kernel];
    /// Whether the input is samples, and not segments.
    const IS_ENCODING: bool;

    /// Returns the number of bytes that the item adds to the job tables.
    fn tables_len(&self) -> u64;

    /// Returns the number of bytes that the item adds to the per-block state.
    fn state_len(&self) -> u64;

    /// Returns the required alignment of the item's output, in bytes.
    fn output_alignment(&self) -> u64;

    /// Returns the outputs of the items of `batch`, or none if their lengths are not known until the kernels have run.
    /// The CUDA context must be current.
    fn locate_outputs(batch: &BatchLayout<Self>) -> Vec<ItemOutput>;

    /// Writes the jobs of all items of `batch` to `tables`, and returns the operations to queue. It makes no CUDA call.
    fn build_schedule(batch: &BatchLayout<Self>, tables: TableWriter) -> Schedule;
}

impl<J: KernelJobs> ItemPlan<J> {
    /// Returns the number of bytes that the item needs in a batch's memory.
    pub(super) fn device_len(&self) -> u64 {
        let ItemMemory { scratch_len, input_len, output_len, .. } = self.memory;
        scratch_len + input_len + output_len + self.jobs.state_len() + self.jobs.tables_len()
    }

    /// Returns the bytes of samples or segments that cross the PCIe bus, excluding encoded output, whose length is
    /// unknown.
    pub(super) fn transfer_len(&self) -> u64 {
        self.memory.input_len + if J::IS_ENCODING { 0 } else { self.memory.output_len }
    }
}

/// The offset in a batch's memory of each [`OffsetBase`] of one item.
#[derive(Clone, Copy, Default)]
pub struct BaseOffsets {
    scratch: u64,
    input: u64,
    output: u64,
    absolute: u64,
}

impl BaseOffsets {
    /// Converts `offset`, which is relative to `base`, to an offset in the batch's memory.
    fn resolve(&self, offset: u64, base: OffsetBase) -> u64 {
        offset.wrapping_add(match base {
            OffsetBase::Scratch => self.scratch,
            OffsetBase::Input => self.input,
            OffsetBase::Output => self.output,
            OffsetBase::Absolute => self.absolute,
        })
    }

    fn resolve_rows(&self, rows: StridedOffset, base: OffsetBase) -> StridedOffset {
        StridedOffset { offset: self.resolve(rows.offset, base), ..rows }
    }
}

/// A work item with its offsets in a batch's memory.
struct BatchItem<'a, J> {
    item: WorkItem<'a, J>,
    bases: BaseOffsets,
}

/// The uploads of one slice of a batch's input.
pub struct SliceUpload<'a> {
    pub slice: RowSlice,
    pub plan: UploadPlan<'a>,
}

/// The items of a batch, and the regions of its memory.
pub(crate) struct BatchLayout<'a, J> {
    items: Vec<BatchItem<'a, J>>,
    /// The offsets of the regions after the scratch.
    state_offset: u64,
    output_offset: u64,
    input_offset: u64,
    pub(super) tables_offset: u64,
    pub(super) len: u64,
    /// The number of warps that occupies all multiprocessors.
    warp_count: u64,
    /// The result of [`KernelJobs::locate_outputs`].
    outputs: Vec<ItemOutput>,
}

impl<'a, J: KernelJobs> BatchLayout<'a, J> {
    pub(super) fn new(items: Vec<WorkItem<'a, J>>, warp_count: u64) -> Self {
        let sum_lens = |len_of: fn(&ItemPlan<J>) -> u64| items.iter().map(|item| len_of(item.plan)).sum::<u64>();
        let state_offset = sum_lens(|plan| plan.memory.scratch_len);
        let output_offset = (state_offset + sum_lens(|plan| plan.jobs.state_len())).next_multiple_of(REGION_ALIGNMENT);
        let tables_len = sum_lens(|plan| plan.jobs.tables_len());

        // Input offsets are relative to the input region until the end of the output region is known.
        let mut next = BaseOffsets { output: output_offset, input: INPUT_PADDING as u64, ..BaseOffsets::default() };
        let mut batch_items = Vec::with_capacity(items.len());
        for item in items {
            let ItemPlan { memory, jobs } = item.plan;
            let alignment =
                if memory.output_len < MIN_ALIGNED_LEN { jobs.output_alignment() } else { INPUT_ALIGNMENT as u64 };
            let bases = BaseOffsets { output: next.output.next_multiple_of(alignment), ..next };
            next.scratch += memory.scratch_len;
            next.input += memory.input_len;
            next.output = bases.output + memory.output_len;
            batch_items.push(BatchItem { item, bases });
        }
        let input_offset = next.output.next_multiple_of(REGION_ALIGNMENT);
        for BatchItem { bases, .. } in &mut batch_items {
            bases.input += input_offset;
        }
        let tables_offset = input_offset + next.input + INPUT_PADDING as u64;
        let len = tables_offset + tables_len;
        let layout = Self {
            items: batch_items,
            state_offset,
            output_offset,
            input_offset,
            tables_offset,
            len,
            warp_count,
            outputs: Vec::new(),
        };
        Self { outputs: J::locate_outputs(&layout), ..layout }
    }

    /// Returns the length of the download buffer that decoded output needs. In encoding it is 0.
    pub(super) fn download_len(&self) -> usize {
        self.outputs.iter().map(|output| output.range.end).max().unwrap_or(0)
    }

    pub(super) fn item_count(&self) -> usize {
        self.items.len()
    }

    /// Sets the device address of the batch's memory, from which the offsets of the caller's device memory follow.
    pub(super) fn set_base_address(&mut self, base_address: u64) {
        // The kernels add `base_address` to every offset, modulo 2^64. The offset of address 0 is therefore
        // `-base_address`, and adding that to a caller's address gives its offset.
        for BatchItem { bases, .. } in &mut self.items {
            bases.absolute = base_address.wrapping_neg();
        }
    }

    /// Returns the jobs of each item.
    fn jobs(&self) -> impl Iterator<Item = &'a J> {
        self.items.iter().map(|entry| &entry.item.plan.jobs)
    }

    /// Returns the index, the jobs and the base offsets of each item.
    fn enumerate_jobs(&self) -> impl Iterator<Item = (u32, &'a J, &BaseOffsets)> + Clone {
        (0..).zip(&self.items).map(|(index, entry)| (index, &entry.item.plan.jobs, &entry.bases))
    }

    /// Returns the caller's streams that have work on the items' samples, or `None` if no item is in device memory.
    pub(super) fn caller_streams(&self) -> Option<Vec<usize>> {
        let memories = || self.items.iter().map(|entry| &entry.item.plan.memory);
        let mut streams: Vec<_> = memories().flat_map(|memory| &memory.caller_streams).copied().collect();
        streams.sort_unstable();
        streams.dedup();
        memories().any(|memory| memory.uses_caller_memory).then_some(streams)
    }

    /// Returns the slices in which the samples cross the PCIe bus. A batch of several items is not sliced.
    fn sample_slices(&self) -> impl Iterator<Item = RowSlice> + use<J> {
        let is_sliced = match &self.items[..] {
            [BatchItem { item, .. }] => {
                let memory = &item.plan.memory;
                let samples_len = if J::IS_ENCODING { memory.input_len } else { memory.output_len };
                memory.allows_slices && samples_len >= u64::from(SLICE_COUNT) * MIN_SLICE_LEN
            }
            _ => false,
        };
        let count = if is_sliced { SLICE_COUNT } else { 1 };
        (0..count).map(move |index| RowSlice { index, count })
    }

    /// Returns the uploads of each slice of the input, for `thread_count` threads.
    pub(super) fn plan_uploads(&self, thread_count: usize) -> Vec<SliceUpload<'a>> {
        let slices: Vec<_> = if J::IS_ENCODING { self.sample_slices().collect() } else { vec![RowSlice::ALL] };
        slices.into_iter().map(|slice| self.plan_slice_upload(slice, thread_count)).collect()
    }

    fn plan_slice_upload(&self, slice: RowSlice, thread_count: usize) -> SliceUpload<'a> {
        let slice_len = (self.tables_offset - self.input_offset) / u64::from(slice.count);
        let mut plan = UploadPlan::new(slice_len, thread_count);
        // Only the decoder's kernels read the padding, which must then be initialised.
        let padding: &[u8] = if J::IS_ENCODING { &[] } else { &[0; INPUT_PADDING] };
        plan.add_bytes(padding, self.input_offset, padding.len());
        for BatchItem { item, bases } in &self.items {
            let ItemMemory { inputs, owned_input, .. } = &item.plan.memory;
            for rows in inputs {
                let source = if owned_input.is_empty() { item.input.buffer(rows.buffer_index) } else { owned_input };
                add_input_rows(&mut plan, source, rows, slice, bases.input);
            }
        }
        plan.add_bytes(padding, self.tables_offset - INPUT_PADDING as u64, padding.len());
        SliceUpload { slice, plan }
    }
}

/// Adds `slice` of `rows` to `plan`, for an item whose input starts at `input_offset`.
fn add_input_rows<'a>(
    plan: &mut UploadPlan<'a>,
    source: &'a [u8],
    rows: &InputRows,
    slice: RowSlice,
    input_offset: u64,
) {
    let InputRows { source_range, target, .. } = *rows;
    let span = slice.row_span(source_range.row_count as u32);
    if span.is_empty() {
        return;
    }
    let offset = input_offset + target.offset + u64::from(span.start) * target.stride;
    let slice_range = StridedRange {
        offset: source_range.offset + span.start as usize * source_range.stride,
        row_count: span.len() as usize,
        ..source_range
    };
    if !source_range.is_contiguous() {
        return plan.add_rows(source, slice_range, offset, target.stride as usize);
    }
    let bytes = &source[slice_range.offset..][..slice_range.row_len * slice_range.row_count];
    let end = offset + bytes.len() as u64;
    let padded_end =
        if span.end as usize == source_range.row_count { end.next_multiple_of(INPUT_ALIGNMENT as u64) } else { end };
    plan.add_bytes(bytes, offset, (padded_end - offset) as usize);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::plan::DecodeKernelJobs;
    use crate::cuda::work_item::HostInput;

    fn make_plan(output_len: u64) -> ItemPlan<DecodeKernelJobs> {
        let memory =
            ItemMemory { scratch_len: 96, input_len: 48, output_len, allows_slices: true, ..ItemMemory::default() };
        ItemPlan { memory, jobs: DecodeKernelJobs { sample_len: 2, ..DecodeKernelJobs::default() } }
    }

    fn make_layout(plans: &[ItemPlan<DecodeKernelJobs>]) -> BatchLayout<'_, DecodeKernelJobs> {
        let input = HostInput::Blocks(&[]);
        BatchLayout::new(plans.iter().map(|plan| WorkItem { plan, frame_index: 0, input, output: &[] }).collect(), 1)
    }

    #[test]
    fn regions_are_disjoint_and_input_is_padded() {
        let plans = [make_plan(3), make_plan(6)];
        let layout = make_layout(&plans);
        let offsets = |select: fn(&BaseOffsets) -> u64| [0, 1].map(|index| select(&layout.items[index].bases));
        assert_eq!(offsets(|bases| bases.scratch), [0, 96]);
        assert_eq!(offsets(|bases| bases.output), [256, 260]);
        assert_eq!(offsets(|bases| bases.input), [512 + 16, 512 + 16 + 48]);
        assert_eq!(layout.tables_offset, 512 + 16 + 2 * 48 + 16);
        assert_eq!(layout.len, layout.tables_offset + 2 * 8, "each item has one error flag");
    }

    #[test]
    fn aligns_large_output_for_vector_stores() {
        let plans = [make_plan(2), make_plan(MIN_ALIGNED_LEN)];
        assert_eq!(make_layout(&plans).items[1].bases.output, 256 + 16);
    }

    #[test]
    fn slices_only_a_single_large_item() {
        let min_len = u64::from(SLICE_COUNT) * MIN_SLICE_LEN;
        let count_slices = |plans: &[_]| make_layout(plans).sample_slices().count();
        assert_eq!(count_slices(&[make_plan(min_len)]), 4);
        assert_eq!(count_slices(&[make_plan(min_len - 1)]), 1);
        assert_eq!(count_slices(&[make_plan(min_len), make_plan(min_len)]), 1);
    }

    #[test]
    fn resolves_caller_addresses_below_the_batch() {
        let plans = [make_plan(2)];
        let mut layout = make_layout(&plans);
        layout.set_base_address(0x9000);
        let offset = layout.items[0].bases.resolve(0x1000, OffsetBase::Absolute);
        assert_eq!(offset.wrapping_add(0x9000), 0x1000);
    }
}
