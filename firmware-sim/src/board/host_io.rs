//! The interface through which the simulated board reaches its input, its storage and its results.

use super::report::FrameReport;
use crate::firmware::{Page, StoreError};

/// The services of the host. They are backed by memory in a native run, and by semihosting files under QEMU.
pub trait HostIo {
    /// Fills `line` with the packed samples of line `line_index` of frame `frame_index`.
    fn read_line(&mut self, frame_index: u32, line_index: u32, line: &mut [u8]);
    /// Fills `bytes` from the store at the byte `offset`. Bytes that were never written read as 0xFF.
    fn read_store(&mut self, offset: u32, bytes: &mut [u8]);
    /// Writes `page` to the store at the byte `offset`.
    fn write_store(&mut self, offset: u32, page: &Page);
    /// Receives the report of each frame, in order.
    fn report_frame(&mut self, report: FrameReport);

    /// Sends an RTP datagram.
    ///
    /// # Errors
    ///
    /// Fails if the host has no network, or cannot send.
    fn send_datagram(&mut self, _datagram: &[u8]) -> Result<(), StoreError> {
        Err(StoreError::Bus)
    }

    /// Returns the number of instructions executed so far, or 0 if they cannot be counted.
    fn read_instruction_count(&mut self) -> u64 {
        0
    }
}
