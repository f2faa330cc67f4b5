//! Samples on a CUDA device. The GPU backend itself is selected with [`Encoder::backend`](crate::Encoder::backend) and
//! [`Decoder::backend`](crate::Decoder::backend).

// The path of a batch from the host to the kernels and back:
//
// 1. Plan. `backend` checks that the kernels support a frame, and `plan` turns each work item (a tile or a block list)
// into an `ItemPlan`: its jobs and memory needs, with item-relative offsets. This makes no CUDA call. 2. Layout.
// `CudaPipeline::submit` takes items until the batch is full, and `BatchLayout` gives each its offsets in one
//    device allocation. The batch takes one of three `BatchResources`: a copy stream, a compute stream and buffers.
// 3. Upload, on the copy stream. All threads copy the input to pinned memory and upload it in chunks (`staging`), while
//    one writes and uploads the job tables and builds the `Schedule` (`KernelJobs::build_schedule`).
// 4. Launch, on the compute stream (`BatchResources::run_step`). `StreamPair` makes each launch wait for the earlier
//    uploads, and `WaitForCaller` for the caller's streams. `input_event` follows the last read of the caller's input.
//    The crate documentation of `jphast_kernels` lists the launches.
// 5. Download, on the copy stream, which `StreamPair` makes wait for the earlier launches. `done_event` follows it.
//    - Decoding downloads the samples, then the error flags. The steps from the first write to the caller's device or
//      pinned memory are deferred until `queue_deferred_steps`.
//    - Encoding first downloads the error flags and the packet lengths. After `done_event`, `OutputAssembler` computes
//      the packet offsets. Their upload, the `gather` kernel and the download all go on the copy stream, and
//      `done_event` is recorded again.
// 6. Complete. `CudaPipeline::complete_batch` waits for `done_event` of the oldest batch. In encoding the host then
//    writes the markers. `backend` moves each item's output to its frame.

mod allocation;
mod backend;
mod batch;
mod batch_resources;
mod context;
mod forward;
mod kernels;
mod pinned;
mod pipeline;
mod plan;
mod samples;
mod staging;
mod stream;
mod stream_pair;
mod transfer;
mod work_item;

pub use allocation::DeviceAllocation;
pub(crate) use backend::CudaBackend;
pub use cust;
pub use samples::{DeviceSamples, DeviceSamplesMut};
pub use stream::Stream;
