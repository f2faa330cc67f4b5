//! The streams and buffers of one batch in flight. The buffers only grow, so the steady state allocates nothing.

use super::batch::{BatchLayout, KernelJobs, Schedule, ScheduleStep, SliceUpload, TableWriter};
use super::context::ContextGuard;
use super::kernels::{KernelModule, Launch};
use super::pinned::{DownloadBuffer, PinnedBuffer, compute_growth_capacity};
use super::staging::UploadPlan;
use super::stream::Event;
use super::stream_pair::StreamPair;
use super::work_item::ItemOutput;
use crate::GpuError;
use crate::parallel::CpuContext;
use cust::context::Context;
use cust::memory::DeviceBuffer;
use jphast_kernels::BatchParams;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
enum BatchState {
    /// The steps that write to the caller's memory have not been queued.
    Deferred,
    /// The host has to read the packets' lengths before it can queue the download.
    AwaitingPacketLengths,
    /// All work is queued.
    FullyQueued,
}

/// The resources of one batch. The context must be current for every use, including the drop. The host accesses pinned
/// bytes only while no transfer of them is queued.
pub struct BatchResources {
    /// Dropping the streams waits for their work, so this field must precede the buffers.
    streams: StreamPair,
    device_buffer: DeviceBuffer<u8>,
    /// The job tables and then the staged input, to upload. The start of the tables also receives the status download:
    /// the error flags and any packet lengths.
    staging_buffer: PinnedBuffer,
    download_buffer: DownloadBuffer,
    /// Recorded after the last access to the caller's input.
    input_event: Event,
    /// Recorded after all queued work.
    done_event: Event,
    /// Whether queued work may still read the caller's input.
    borrows_input: bool,
    /// Whether queued work may still write the caller's output.
    borrows_output: bool,
    state: BatchState,
    schedule: Schedule,
    /// The offset of the job tables in `device_buffer`.
    tables_offset: u64,
    /// The caller's `CUstream`s to wait for, or `None` if no item uses the caller's device memory.
    caller_streams: Option<Vec<usize>>,
}

/// Queues an upload of bytes to an offset in the batch's memory.
type UploadFn<'a> = &'a dyn Fn(&[u8], u64) -> Result<(), GpuError>;
/// Runs beside the staging threads, with the start of the staging buffer and a function that uploads from it.
type ConcurrentTask<'a> = dyn FnMut(&mut [u8], UploadFn) -> Result<(), GpuError> + Send + 'a;

fn allocate_device_buffer(len: usize) -> cust::error::CudaResult<DeviceBuffer<u8>> {
    // SAFETY: the kernels read only what has been uploaded or what they have written.
    unsafe { DeviceBuffer::uninitialized(len) }
}

impl BatchResources {
    pub fn new(context: &Arc<Context>) -> Result<Self, GpuError> {
        Ok(Self {
            streams: StreamPair::new(context)?,
            device_buffer: allocate_device_buffer(0)?,
            staging_buffer: PinnedBuffer::empty(context),
            download_buffer: DownloadBuffer::new(context),
            input_event: Event::new()?,
            done_event: Event::new()?,
            borrows_input: false,
            borrows_output: false,
            state: BatchState::FullyQueued,
            schedule: Schedule::default(),
            tables_offset: 0,
            caller_streams: None,
        })
    }

    fn base_address(&self) -> u64 {
        self.device_buffer.as_device_ptr().as_raw()
    }

    /// Grows the buffers for `layout` and its `uploads`. The length of encoded output is not yet known, so
    /// [`Self::queue_assembly`] grows `download_buffer` for that.
    pub fn reserve<J: KernelJobs>(&mut self, layout: &BatchLayout<J>, uploads: &[SliceUpload]) -> Result<(), GpuError> {
        if (self.device_buffer.len() as u64) < layout.len {
            // Free the old buffer first, to limit peak memory.
            self.device_buffer = allocate_device_buffer(0)?;
            self.device_buffer = allocate_device_buffer(compute_growth_capacity(layout.len as usize))?;
        }
        let staged_len: usize = uploads.iter().map(|upload| upload.plan.pinned_len).sum();
        self.staging_buffer.reserve((layout.len - layout.tables_offset) as usize + staged_len)?;
        self.download_buffer.reserve(layout.download_len())
    }

    /// Queues a batch for which [`Self::reserve`] has run, up to the first step that writes to the caller's memory.
    ///
    /// # Safety
    /// The items' inputs must stay allocated and unchanged until [`Self::wait_for_caller_memory`] returns or `self` is
    /// dropped.
    pub unsafe fn submit<J: KernelJobs>(
        &mut self,
        mut layout: BatchLayout<J>,
        uploads: &[SliceUpload],
        kernels: &KernelModule,
        cpu_context: &mut CpuContext,
    ) -> Result<(), GpuError> {
        assert!(layout.len <= self.device_buffer.len() as u64, "`reserve` has not run for `layout`");
        layout.set_base_address(self.base_address());
        self.tables_offset = layout.tables_offset;
        self.caller_streams = layout.caller_streams();
        self.borrows_input = uploads.iter().any(|upload| !upload.plan.direct_copies.is_empty());
        if J::IS_ENCODING {
            self.run_step(ScheduleStep::WaitForCaller, kernels, &mut [])?;
        }
        let mut pinned_offset = (layout.len - layout.tables_offset) as usize;
        for SliceUpload { slice, plan } in uploads {
            if slice.index == 0 {
                self.schedule = self.build_schedule_during_upload(&layout, plan, pinned_offset, cpu_context)?;
            } else {
                self.upload_slice(plan, pinned_offset, cpu_context, &mut |_, _| Ok(()))?;
            }
            pinned_offset += plan.pinned_len;
            for launch in self.schedule.input_launches.clone() {
                let launch = Launch { params: BatchParams { slice: *slice, ..launch.params }, ..launch };
                self.run_step(ScheduleStep::Launch(launch), kernels, &mut [])?;
            }
        }
        if self.borrows_input {
            self.input_event.record(self.streams.upload_stream())?;
        }
        let steps = std::mem::take(&mut self.schedule.steps);
        steps.into_iter().try_for_each(|step| self.run_step(step, kernels, &mut []))?;
        self.state = BatchState::Deferred;
        if self.schedule.deferred_steps.is_empty() { self.download_status() } else { Ok(()) }
    }

    /// Uploads `plan`, the first slice of the input. One thread concurrently writes and uploads the job tables of
    /// `layout`, and builds the schedule that is returned.
    fn build_schedule_during_upload<J: KernelJobs>(
        &mut self,
        layout: &BatchLayout<J>,
        plan: &UploadPlan,
        pinned_offset: usize,
        cpu_context: &mut CpuContext,
    ) -> Result<Schedule, GpuError> {
        let mut schedule = Schedule::default();
        self.upload_slice(plan, pinned_offset, cpu_context, &mut |tables, upload| {
            schedule = J::build_schedule(layout, TableWriter::new(tables, layout.tables_offset));
            upload(tables, layout.tables_offset)
        })?;
        Ok(schedule)
    }

    /// Uploads `plan` through `staging_buffer`, starting at `pinned_offset`. One thread concurrently calls
    /// `concurrent_task` with the bytes before that offset, and a function that uploads them.
    fn upload_slice(
        &mut self,
        plan: &UploadPlan,
        pinned_offset: usize,
        cpu_context: &mut CpuContext,
        concurrent_task: &mut ConcurrentTask,
    ) -> Result<(), GpuError> {
        let base_address = self.base_address();
        let stream = self.streams.upload_stream();
        let upload = |bytes: &[u8], offset| {
            let _guard = ContextGuard::enter(stream.context())?;
            // SAFETY: the layout keeps the target within `device_buffer`. `self` owns `bytes`, or the caller of
            // `submit` guarantees that they stay valid.
            unsafe { stream.upload(bytes, base_address + offset) }
        };
        plan.direct_copies.iter().try_for_each(|copy| upload(copy.bytes, copy.offset))?;
        let (leading_bytes, staged) = self.staging_buffer.split_at_mut(pinned_offset);
        let run_task = || concurrent_task(leading_bytes, &upload);
        cpu_context.join_workers(plan.chunk_count(), run_task, plan.make_worker(staged, upload))
    }

    /// Queues `step`. `outputs` has the host buffer of each frame, and may be empty unless `step` is a direct download.
    fn run_step(
        &mut self,
        step: ScheduleStep,
        kernels: &KernelModule,
        outputs: &mut [&mut [u8]],
    ) -> Result<(), GpuError> {
        let base_address = self.base_address();
        match step {
            // SAFETY: the jobs access only `device_buffer` and the caller's memory, which the caller keeps valid.
            ScheduleStep::Launch(launch) => unsafe {
                kernels.launch(launch, base_address, self.streams.launch_stream()?)
            },
            ScheduleStep::WaitForCaller => self.caller_streams.iter().flatten().try_for_each(|&stream| {
                // SAFETY: the stream lives as long as the samples, by the contract of `on_stream`.
                unsafe { self.streams.wait_for_stream(stream) }
            }),
            ScheduleStep::ReleaseInput if self.caller_streams.is_none() => Ok(()),
            ScheduleStep::ReleaseInput => {
                self.borrows_input = true;
                self.input_event.record(self.streams.launch_stream()?)
            }
            // SAFETY: the buffer is not used until `done_event`.
            ScheduleStep::Download { source, target } => unsafe {
                self.streams
                    .download_stream()?
                    .download(base_address + source, &mut self.download_buffer.bytes_mut()[target])
            },
            // SAFETY: the caller of `queue_deferred_steps` keeps the output allocated and unused.
            ScheduleStep::DownloadDirect { source, frame_index, target } => unsafe {
                self.streams.download_stream()?.download(base_address + source, &mut outputs[frame_index][target])
            },
        }
    }

    /// Queues the download of the error flags and any packet lengths, and records `done_event`.
    fn download_status(&mut self) -> Result<(), GpuError> {
        let address = self.base_address() + self.tables_offset;
        let stream = self.streams.download_stream()?;
        // SAFETY: the bytes are not used until `done_event`.
        unsafe { stream.download(address, &mut self.staging_buffer[..self.schedule.status_len]) }?;
        self.state =
            if self.schedule.assembler.is_some() { BatchState::AwaitingPacketLengths } else { BatchState::FullyQueued };
        self.done_event.record(stream)
    }

    /// Returns whether [`Self::queue_assembly_if_ready`] or [`Self::wait_for_caller_memory`] has anything to do.
    pub fn needs_host_action(&self) -> bool {
        self.state == BatchState::AwaitingPacketLengths || self.borrows_input || self.borrows_output
    }

    pub fn has_deferred_steps(&self) -> bool {
        self.state == BatchState::Deferred
    }

    /// Queues the rest of the batch, given the host buffer of each of its frames.
    ///
    /// # Safety
    /// The items' outputs must stay allocated and unused until [`Self::wait_for_caller_memory`] returns or `self` is
    /// dropped.
    pub unsafe fn queue_deferred_steps(
        &mut self,
        outputs: &mut [&mut [u8]],
        kernels: &KernelModule,
    ) -> Result<(), GpuError> {
        self.borrows_output = true;
        let steps = std::mem::take(&mut self.schedule.deferred_steps);
        steps.into_iter().try_for_each(|step| self.run_step(step, kernels, outputs))?;
        self.download_status()
    }

    /// Runs [`Self::queue_assembly`] if the packets' lengths have arrived. It does not wait for them.
    pub fn queue_assembly_if_ready(&mut self, kernels: &KernelModule) -> Result<(), GpuError> {
        if self.state == BatchState::AwaitingPacketLengths && self.done_event.is_complete()? {
            self.queue_assembly(kernels)
        } else {
            Ok(())
        }
    }

    /// Runs the codestream writer to compute the packets' offsets, grows `download_buffer` if necessary, and queues the
    /// `gather` kernel and the download of the output.
    fn queue_assembly(&mut self, kernels: &KernelModule) -> Result<(), GpuError> {
        let base_address = self.base_address();
        let assembler = self.schedule.assembler.as_mut().expect("a batch that awaits packet lengths has an assembler");
        let table_offset = assembler.gather_launch.params.packet_lens_or_offsets.offset;
        let lens_or_offsets =
            &mut self.staging_buffer[(table_offset - self.tables_offset) as usize..self.schedule.status_len];
        self.schedule.outputs = assembler.assign_packet_offsets(bytemuck::cast_slice_mut(lens_or_offsets));
        let output_len = self.schedule.outputs.last().map_or(0, |output| output.range.end);
        assert!(
            assembler.output_offset + output_len as u64 <= self.tables_offset,
            "the output overlaps the job tables"
        );
        self.download_buffer.reserve(output_len)?;
        let output_address = base_address + assembler.output_offset;
        // On the copy stream, `gather` has a higher priority than the kernels of later batches.
        let stream = self.streams.download_stream()?;
        // SAFETY: these access only the batch's buffers, which are not used until `done_event`.
        unsafe {
            stream.upload(lens_or_offsets, base_address + table_offset)?;
            // The gaps for the markers are downloaded too, so they must be initialised.
            stream.clear(output_address, output_len)?;
            kernels.launch(assembler.gather_launch, base_address, stream)?;
            stream.download(output_address, &mut self.download_buffer.bytes_mut()[..output_len])?;
        }
        self.state = BatchState::FullyQueued;
        self.done_event.record(stream)
    }

    /// Blocks until all of the batch is queued, which for encoding means that its kernels have run.
    pub fn wait_until_queued(&mut self, kernels: &KernelModule) -> Result<(), GpuError> {
        if self.state == BatchState::AwaitingPacketLengths {
            self.done_event.synchronise()?;
            self.queue_assembly(kernels)?;
        }
        Ok(())
    }

    /// Blocks until the batch, which must be fully queued, has finished. Returns its items' outputs, and the buffer
    /// that contains their bytes.
    pub fn wait_for_outputs(&mut self) -> Result<(&[ItemOutput], &mut DownloadBuffer), GpuError> {
        assert!(self.state == BatchState::FullyQueued, "the batch is not fully queued");
        self.done_event.synchronise()?;
        self.borrows_input = false;
        self.borrows_output = false;
        let item_count = self.schedule.outputs.len();
        let error_flags: &[u64] = bytemuck::cast_slice(&self.staging_buffer[..item_count * size_of::<u64>()]);
        for (output, &flag) in self.schedule.outputs.iter_mut().zip(error_flags) {
            output.is_valid &= flag == 0;
        }
        if let Some(assembler) = &self.schedule.assembler {
            assembler.write_markers(&self.schedule.outputs, self.download_buffer.bytes_mut());
        }
        Ok((&self.schedule.outputs, &mut self.download_buffer))
    }

    /// Blocks until no queued work accesses the caller's memory.
    pub fn wait_for_caller_memory(&mut self) -> Result<(), GpuError> {
        if std::mem::take(&mut self.borrows_input) {
            self.input_event.synchronise()?;
        }
        if std::mem::take(&mut self.borrows_output) { self.done_event.synchronise() } else { Ok(()) }
    }

    /// Blocks until all queued work has finished, so that `self` can take another batch.
    pub fn discard_batch(&mut self) -> Result<(), GpuError> {
        self.streams.synchronise()
    }
}
