//! Streams and events.
//!
//! Work executes as late as CUDA's rules allow: only when the host waits for it, or for work that depends on it. So a
//! missing dependency always gives wrong bytes, and an unnecessary one shows in the list of pending work.

use super::{Driver, Resource};
use crate::result::{CallResult, INVALID_VALUE};
use jphast_gpu_sim::{Kernel, Launch};
use std::collections::VecDeque;
use std::sync::Arc;

/// `CU_STREAM_LEGACY`. This handle and the null handle denote the legacy default stream of the current context.
pub const LEGACY_STREAM: u64 = 1;

/// The ID of a context's legacy default stream is this plus the context's handle. Any other stream's ID is its handle.
const LEGACY_STREAM_ID_BASE: u64 = 1 << 60;

/// The point in a stream after its first `work_count` operations. The default position is always reached.
#[derive(Clone, Copy, Default)]
pub struct StreamPosition {
    stream_id: u64,
    work_count: usize,
}

/// An operation in a stream.
pub enum Work {
    /// A copy from pinned memory to the device.
    Upload { destination: u64, source: u64, len: usize },
    /// A memset, or a copy from pageable memory that has already been staged in `bytes`.
    Write { destination: u64, bytes: Vec<u8> },
    /// A copy from the device to pinned memory.
    Download { destination: u64, source: u64, len: usize },
    /// A kernel launch.
    Launch(Arc<Kernel>, Launch),
    /// A dependency on another stream.
    Wait(StreamPosition),
}

impl Work {
    fn name(&self) -> &str {
        match self {
            Self::Upload { .. } => "upload",
            Self::Write { .. } => "write",
            Self::Download { .. } => "download",
            Self::Launch(kernel, _) => kernel.name(),
            Self::Wait(_) => "wait",
        }
    }
}

#[derive(Default)]
pub struct WorkQueue {
    pending: VecDeque<Work>,
    executed_count: usize,
    /// For a blocking stream, the ID of the legacy default stream with which it implicitly synchronises.
    legacy_stream_id: Option<u64>,
}

impl WorkQueue {
    pub fn discard_pending(&mut self) {
        self.pending.clear();
    }
}

impl Driver {
    pub fn create_stream(&mut self, is_blocking: bool) -> CallResult<u64> {
        let legacy_stream_id = is_blocking.then_some(self.find_stream_id(LEGACY_STREAM)?);
        let handle = self.add_object(Resource::Stream)?;
        self.queues.insert(handle, WorkQueue { legacy_stream_id, ..WorkQueue::default() });
        Ok(handle)
    }

    fn find_stream_id(&mut self, handle: u64) -> CallResult<u64> {
        if handle <= LEGACY_STREAM {
            let stream_id = LEGACY_STREAM_ID_BASE + self.check_current_context()?;
            self.queues.entry(stream_id).or_default();
            return Ok(stream_id);
        }
        if matches!(self.find_resource(handle)?, Resource::Stream) { Ok(handle) } else { Err(INVALID_VALUE) }
    }

    fn end_position(&self, stream_id: u64) -> StreamPosition {
        let queue = &self.queues[&stream_id];
        StreamPosition { stream_id, work_count: queue.executed_count + queue.pending.len() }
    }

    /// Makes the stream `handle` wait for the streams on which it implicitly depends, and returns its end position. A
    /// legacy default stream and the blocking streams of its context depend on each other.
    pub fn mark_stream_end(&mut self, handle: u64) -> CallResult<StreamPosition> {
        let stream_id = self.find_stream_id(handle)?;
        let blocking_ids =
            self.queues.iter().filter(|(_, queue)| queue.legacy_stream_id == Some(stream_id)).map(|(&id, _)| id);
        let dependencies = blocking_ids.chain(self.queues[&stream_id].legacy_stream_id).map(|id| self.end_position(id));
        let waits: Vec<_> = dependencies.filter(|&position| !self.is_reached(position)).map(Work::Wait).collect();
        self.queues.entry(stream_id).or_default().pending.extend(waits);
        Ok(self.end_position(stream_id))
    }

    pub fn enqueue(&mut self, handle: u64, work: Work) -> CallResult {
        let stream_id = self.mark_stream_end(handle)?.stream_id;
        self.report.queued.push((stream_id, work.name().into()));
        self.queues.entry(stream_id).or_default().pending.push_back(work);
        Ok(())
    }

    /// Returns whether all work before `position` has executed. That is true of any position in a destroyed stream.
    pub fn is_reached(&self, position: StreamPosition) -> bool {
        self.queues.get(&position.stream_id).is_none_or(|queue| queue.executed_count >= position.work_count)
    }

    /// Executes the work before `position`, and only the other work on which that depends.
    pub fn run_until(&mut self, position: StreamPosition) -> CallResult {
        while !self.is_reached(position) {
            let queue = self.queues.entry(position.stream_id).or_default();
            queue.executed_count += 1;
            // The queue is empty if the device has been lost.
            let Some(work) = queue.pending.pop_front() else { continue };
            self.execute_work(work)?;
        }
        Ok(())
    }

    fn execute_work(&mut self, work: Work) -> CallResult {
        match work {
            Work::Upload { destination, source, len } => {
                let bytes = self.access_pinned(source, len)?.to_vec();
                self.device.write(destination, &bytes);
            }
            Work::Write { destination, bytes } => self.device.write(destination, &bytes),
            Work::Download { destination, source, len } => {
                let bytes = self.device.read(source, len);
                self.access_pinned(destination, len)?.copy_from_slice(&bytes);
            }
            Work::Launch(kernel, launch) => self.device.launch(&kernel, &launch),
            Work::Wait(position) => self.run_until(position)?,
        }
        Ok(())
    }

    pub fn synchronise_stream(&mut self, handle: u64) -> CallResult {
        let end = self.mark_stream_end(handle)?;
        self.run_until(end)
    }

    /// Returns the position that the event `handle` has recorded.
    pub fn find_event(&mut self, handle: u64) -> CallResult<&mut StreamPosition> {
        if let Resource::Event(position) = self.find_resource(handle)? { Ok(position) } else { Err(INVALID_VALUE) }
    }

    /// Returns the names of the copies and launches that have not executed.
    pub fn list_pending_work(&self) -> Vec<String> {
        let pending = self.queues.values().flat_map(|queue| &queue.pending);
        pending.filter(|work| !matches!(work, Work::Wait(_))).map(|work| work.name().into()).collect()
    }
}
