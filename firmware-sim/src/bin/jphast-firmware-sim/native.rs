//! Runs the firmware and the simulated board in this process.

use crate::frame_source::FrameSource;
use crate::report::SimulationResult;
use anyhow::Result;
use jphast_core::Simd;
use jphast_core::camera::{Encoder, Setup};
use jphast_firmware_sim::board::{self, FrameReport, HostIo, SimulationConfig};
use jphast_firmware_sim::firmware::{Page, SendFn, StoreError};

const ERASED_BYTE: u8 = 0xFF;

struct InMemoryHost<'a> {
    source: &'a FrameSource,
    send: &'a mut SendFn<'a>,
    setup: Setup,
    store: Vec<u8>,
    frames: Vec<FrameReport>,
}

impl HostIo for InMemoryHost<'_> {
    fn read_line(&mut self, frame_index: u32, line_index: u32, line: &mut [u8]) {
        self.source.read_line(&self.setup, frame_index, line_index, line);
    }

    fn read_store(&mut self, offset: u32, bytes: &mut [u8]) {
        bytes.fill(ERASED_BYTE);
        bytes.iter_mut().zip(self.store.iter().skip(offset as usize)).for_each(|(byte, stored)| *byte = *stored);
    }

    fn write_store(&mut self, offset: u32, page: &Page) {
        let end = offset as usize + page.len();
        self.store.resize(self.store.len().max(end), ERASED_BYTE);
        self.store[offset as usize..end].copy_from_slice(page);
    }

    fn send_datagram(&mut self, datagram: &[u8]) -> Result<(), StoreError> {
        (self.send)(datagram)
    }

    fn report_frame(&mut self, report: FrameReport) {
        self.frames.push(report);
    }
}

/// Returns the error with which the firmware's encoder would reject `config`, if any.
pub fn check_encoder_setup(config: &SimulationConfig) -> Result<()> {
    let setup = config.to_setup();
    let workspace = &mut vec![0; config.workspace_len()];
    if setup.has_i16_coefficients() {
        Encoder::<i16>::new(&setup, Simd::Scalar, workspace)?;
    } else {
        Encoder::<i32>::new(&setup, Simd::Scalar, workspace)?;
    }
    Ok(())
}

pub fn run_simulation(config: SimulationConfig, source: &FrameSource, send: &mut SendFn) -> Result<SimulationResult> {
    let setup = config.to_setup();
    let mut workspace = vec![0; config.workspace_len()];
    let mut line_buffers = vec![0; config.line_buffers_len()];
    let mut host = InMemoryHost { source, send, setup, store: Vec::new(), frames: Vec::new() };
    let run_board = if setup.has_i16_coefficients() { board::run::<i16> } else { board::run::<i32> };
    let usage = run_board(config, &mut host, &mut workspace, &mut line_buffers)?;
    Ok(SimulationResult { store: host.store, frames: host.frames, usage })
}
