//! The results of a simulation. They are plain data, so that an emulated board can return them in files.

use crate::firmware::FrameStatus;
use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

/// The result and the measurements of one frame.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct FrameReport {
    /// The number that the firmware assigned to the frame.
    pub frame_number: u32,
    /// Whether the frame was stored.
    pub status: FrameStatus,
    /// The length of the encoded frame, or 0 if it was dropped.
    pub byte_count: u32,
    /// The maximum number of lines by which the sensor was ahead of the encoder's output.
    pub latency_lines: u32,
    /// The maximum number of line buffers in use.
    pub queue_peak: u32,
}

impl FrameReport {
    /// Returns the report of a frame in progress. Its status is the one that applies if the firmware never finishes it.
    pub(super) fn new(frame_number: u32) -> Self {
        Self { frame_number, status: FrameStatus::PowerLost, byte_count: 0, latency_lines: 0, queue_peak: 0 }
    }
}

/// The memory and the instructions that a simulation used. A native run measures only `state_bytes`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ResourceUsage {
    /// The size of the firmware's structures, which are on the stack.
    pub state_bytes: u64,
    /// The peak stack usage, including those structures and the simulated peripherals.
    pub stack_bytes: u64,
    /// The static memory, excluding the workspace and the line buffers.
    pub static_bytes: u64,
    /// The code and constants of the program, including the simulated peripherals.
    pub flash_bytes: u64,
    /// The instructions of the polls that ran the encoder, excluding those of dropped frames.
    pub instruction_count: u64,
    /// The instructions of the longest poll that ran the encoder.
    pub longest_call_instructions: u64,
}
