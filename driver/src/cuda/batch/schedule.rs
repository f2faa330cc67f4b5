//! The operations that are queued for a batch after its uploads.

use super::OutputAssembler;
use crate::cuda::kernels::Launch;
use crate::cuda::work_item::ItemOutput;
use std::ops::Range;

/// A launch waits for the uploads before it, and a download for the launches before it. Each `source` is an offset in
/// the batch's memory.
pub enum ScheduleStep {
    Launch(Launch),
    /// Later launches wait for the caller's streams.
    WaitForCaller,
    /// The launches so far were the last to read the caller's device memory.
    ReleaseInput,
    /// A copy to the batch's download buffer.
    Download {
        source: u64,
        target: Range<usize>,
    },
    /// A copy to the caller's pinned buffer of frame `frame_index` in the batch.
    DownloadDirect {
        source: u64,
        frame_index: usize,
        target: Range<usize>,
    },
}

#[derive(Default)]
pub(crate) struct Schedule {
    /// The launches that read the input, to repeat after the upload of each slice.
    pub(in crate::cuda) input_launches: Vec<Launch>,
    pub(in crate::cuda) steps: Vec<ScheduleStep>,
    /// The first step that writes to the caller's memory, and all later steps.
    pub(in crate::cuda) deferred_steps: Vec<ScheduleStep>,
    /// The bytes at the start of the tables that the host reads back: the error flags and any packet lengths.
    pub(in crate::cuda) status_len: usize,
    /// In decoding, the items' outputs. In encoding, `assembler` computes them from the packet lengths.
    pub(in crate::cuda) outputs: Vec<ItemOutput>,
    pub(in crate::cuda) assembler: Option<OutputAssembler>,
}
