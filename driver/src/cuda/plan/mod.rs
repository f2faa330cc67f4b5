//! The plan of a work item: a tile, or a block list. Planning needs no CUDA call and no other item, so it runs
//! on all threads, and shows whether a frame is supported before CUDA starts.

mod decode;
mod decode_tile;
mod encode;
mod encode_tile;
mod layout;
mod memory_budget;

pub(crate) use decode::{DecodeKernelJobs, PlannedSynthesis};
pub use encode::ItemMarkers;
pub(crate) use encode::{EncodeKernelJobs, PlannedAnalysis, PlannedBand};
pub(crate) use memory_budget::MemoryBudget;

use super::staging::INPUT_ALIGNMENT;
use crate::image::{Bytes, DeviceRange, StridedRange};
use jphast_kernels::StridedOffset;

/// The alignment of each reservation of scratch memory: one sector of global memory.
const SCRATCH_ALIGNMENT: u64 = 32;
/// The base-2 logarithms of the maximum width and height of a code-block (T.800 A.6.1).
const MAX_BLOCK_SIZE_LOG2: [u8; 2] = [10, 10];

/// The region that an offset in a plan is relative to. A batch assigns the item's regions and resolves the offsets.
#[derive(Clone, Copy, Default)]
pub enum OffsetBase {
    /// Memory that only the kernels access.
    #[default]
    Scratch,
    /// Data that is uploaded from the host.
    Input,
    /// Data that is downloaded to the host.
    Output,
    /// Address 0, for the caller's device memory.
    Absolute,
}

/// Rows of samples or coefficients on the device.
#[derive(Clone, Copy)]
pub struct DeviceRows {
    pub base: OffsetBase,
    pub rows: StridedOffset,
}

impl DeviceRows {
    /// Returns the rows from row `y` on, without their first `byte_count` bytes.
    pub fn skip(self, byte_count: u64, y: u32) -> Self {
        let offset = self.rows.offset + byte_count + u64::from(y) * self.rows.stride;
        Self { rows: StridedOffset { offset, ..self.rows }, ..self }
    }

    pub fn every_other_row(self) -> Self {
        Self { rows: StridedOffset { stride: 2 * self.rows.stride, ..self.rows }, ..self }
    }
}

/// Rows of a host buffer to upload.
pub struct InputRows {
    /// The index of the buffer in the item's [`HostInput`](crate::cuda::work_item::HostInput).
    pub buffer_index: usize,
    pub source_range: StridedRange,
    /// The location of the rows in the item's input region.
    pub target: StridedOffset,
}

/// The region sizes and the transfers of a work item. Lengths are in bytes.
#[derive(Default)]
pub struct ItemMemory {
    pub scratch_len: u64,
    pub input_len: u64,
    pub inputs: Vec<InputRows>,
    /// If not empty, the only input buffer: bytes that had to be read or gathered while planning.
    pub owned_input: Vec<u8>,
    pub output_len: u64,
    /// The rows of the caller's host buffer that the output region contains, without gaps.
    pub outputs: Vec<StridedRange>,
    /// Whether the kernels access the caller's device memory.
    pub uses_caller_memory: bool,
    /// The `CUstream`s that the kernels must wait for before they access that memory.
    pub caller_streams: Vec<usize>,
    /// Whether the host rows are those of the wavelet's first level, so that a `RowSlice` selects the same rows.
    pub allows_slices: bool,
}

impl ItemMemory {
    /// Reserves `len` bytes of scratch memory, and returns their offset.
    fn reserve_scratch(&mut self, len: u64) -> u64 {
        let offset = self.scratch_len;
        self.scratch_len += len.next_multiple_of(SCRATCH_ALIGNMENT);
        offset
    }

    /// Returns the device location of `range` in `bytes`, which are input `buffer_index`. Adds an upload for host
    /// bytes.
    fn map_input(&mut self, bytes: Bytes, buffer_index: usize, range: StridedRange) -> DeviceRows {
        match bytes {
            Bytes::Host(_) => DeviceRows { base: OffsetBase::Input, rows: self.add_host_input(buffer_index, range) },
            Bytes::Device(device_range) => self.map_caller_memory(device_range, range),
        }
    }

    /// Adds an upload of `range` in input `buffer_index`, and returns its location in the input region.
    fn add_host_input(&mut self, buffer_index: usize, range: StridedRange) -> StridedOffset {
        // Contiguous rows stay contiguous, which allows a direct transfer.
        let stride =
            if range.is_contiguous() { range.row_len } else { range.row_len.next_multiple_of(INPUT_ALIGNMENT) };
        let target = StridedOffset { offset: self.input_len, stride: stride as u64 };
        self.inputs.push(InputRows { buffer_index, source_range: range, target });
        self.input_len += (stride * range.row_count).next_multiple_of(INPUT_ALIGNMENT) as u64;
        target
    }

    /// Returns the device location for `range` of the output `bytes`. Adds a download for host bytes.
    fn map_output(&mut self, bytes: Bytes, range: StridedRange) -> DeviceRows {
        if let Bytes::Device(device_range) = bytes {
            return self.map_caller_memory(device_range, range);
        }
        let rows = StridedOffset { offset: self.output_len, stride: range.row_len as u64 };
        self.output_len += (range.row_len * range.row_count) as u64;
        self.outputs.push(range);
        DeviceRows { base: OffsetBase::Output, rows }
    }

    fn map_caller_memory(&mut self, device_range: DeviceRange, range: StridedRange) -> DeviceRows {
        self.uses_caller_memory = true;
        self.caller_streams.extend(device_range.stream);
        self.caller_streams.dedup();
        let rows = StridedOffset { offset: device_range.address + range.offset as u64, stride: range.stride as u64 };
        DeviceRows { base: OffsetBase::Absolute, rows }
    }
}

/// A work item's memory, and its jobs for the kernels of one direction.
#[derive(Default)]
pub(crate) struct ItemPlan<J> {
    pub(super) memory: ItemMemory,
    pub(super) jobs: J,
}

impl<J> ItemPlan<J> {
    /// Returns the rows of the caller's host buffer that the item's output contains, in order.
    pub fn output_ranges(&self) -> &[StridedRange] {
        &self.memory.outputs
    }
}
