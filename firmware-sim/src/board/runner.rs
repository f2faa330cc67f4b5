//! Boots the firmware on the simulated board, polls it, and measures each frame.

use super::config::{Fault, SimulationConfig};
use super::hal::{Signal, SimulatedBus, SimulatedPin, SimulatedPort};
use super::host_io::HostIo;
use super::report::{FrameReport, ResourceUsage};
use super::state::BoardState;
use crate::firmware::{
    Error, Firmware, Flash, FrameResult, Link, Page, Peripherals, PollEvent, Queues, RtpSender, SpiPort, Store,
    StoreError, SyncPins,
};
use core::cell::RefCell;
use jphast_core::block::Coefficient;
use jphast_core::camera::FrameMetadata;
use jphast_core::rtp::Packetiser;

/// Selects the store at run time, so that the firmware is instantiated only once for both.
enum AnyStore<'board, 'host> {
    Flash(Flash<SimulatedBus<'board, 'host>>),
    Link(Link<SpiPort<SimulatedBus<'board, 'host>, SimulatedPin<'board, 'host>>>),
}

impl AnyStore<'_, '_> {
    fn as_dyn(&mut self) -> &mut dyn Store {
        match self {
            Self::Flash(flash) => flash,
            Self::Link(link) => link,
        }
    }
}

impl Store for AnyStore<'_, '_> {
    fn check_ready(&mut self) -> Result<(), StoreError> {
        self.as_dyn().check_ready()
    }

    fn append(&mut self, page: &Page) -> Result<(), StoreError> {
        self.as_dyn().append(page)
    }

    fn start_frame(&mut self) {
        self.as_dyn().start_frame();
    }

    fn erase_ahead(&mut self) -> Result<bool, StoreError> {
        self.as_dyn().erase_ahead()
    }
}

type SimulatedFirmware<'queue, 'buffer, 'board, 'host, T> =
    Firmware<'queue, 'buffer, T, SimulatedBus<'board, 'host>, AnyStore<'board, 'host>, SimulatedBus<'board, 'host>>;

/// Runs the firmware until it has stored or dropped `config.frame_count` frames, rebooting it after a power loss or a
/// reset. `workspace` and `line_buffers` must have the sizes that `config` gives.
///
/// # Errors
///
/// Returns the error that stopped the firmware.
pub fn run<T: Coefficient>(
    config: SimulationConfig,
    host: &mut dyn HostIo,
    workspace: &mut [u8],
    line_buffers: &mut [u8],
) -> Result<ResourceUsage, Error> {
    let board = RefCell::new(BoardState::new(config, host));
    let mut usage = ResourceUsage::default();
    while board.borrow().has_unreported_frames() {
        boot_and_run::<T>(&board, workspace, line_buffers, &mut usage)?;
        board.borrow_mut().reboot();
    }
    Ok(usage)
}

/// Returns the store and the number for the next frame.
fn open_store<'board, 'host>(
    board: &'board RefCell<BoardState<'host>>,
) -> Result<(AnyStore<'board, 'host>, u32), Error> {
    let spi = SimulatedBus { board };
    let config = board.borrow().config;
    if config.uses_link != 0 {
        let ready = SimulatedPin { board, signal: Signal::LinkReady };
        // A link cannot be read back. A real receiver would have to supply the frame number.
        return Ok((AnyStore::Link(Link::new(SpiPort { spi, ready })), board.borrow().reported_frame_count));
    }
    let (flash, frame_number) = Flash::mount_with(spi, config.to_log_options()).map_err(Error::Mount)?;
    Ok((AnyStore::Flash(flash), frame_number))
}

/// Starts the firmware, and runs it until the last frame is finished or the processor stops.
fn boot_and_run<T: Coefficient>(
    board: &RefCell<BoardState>,
    workspace: &mut [u8],
    line_buffers: &mut [u8],
    usage: &mut ResourceUsage,
) -> Result<(), Error> {
    let config = board.borrow().config;
    let setup = config.to_setup();
    let (store, first_frame_number) = open_store(board)?;
    let (datagram_buffer, workspace) = workspace.split_at_mut(config.rtp.datagram_len as usize);
    let mut send_datagram = |datagram: &[u8]| board.borrow_mut().send_datagram(datagram);
    let mut queues = Queues::new(line_buffers, config.line_buffer_len());
    usage.state_bytes = size_of_val(&queues) as u64;
    let pins = SyncPins {
        frame_valid: SimulatedPin { board, signal: Signal::FrameValid },
        line_valid: SimulatedPin { board, signal: Signal::LineValid },
    };
    let (mut capture, lines) = queues.split(pins, SimulatedPort { board, buffer: None }, first_frame_number);
    let peripherals = Peripherals { sensor_bus: SimulatedBus { board }, store, delay: SimulatedBus { board } };
    let mut firmware = Firmware::<T, _, _, _>::start(setup, config.compute_timeouts(), peripherals, lines, workspace)?;
    if !datagram_buffer.is_empty() {
        let packetiser = Packetiser::new(&setup, config.rtp.to_stream_config(first_frame_number), datagram_buffer)?;
        firmware.send_over_rtp(RtpSender::new(packetiser, config.rtp.clock, &mut send_datagram));
    }
    usage.state_bytes += (size_of_val(&firmware) + size_of_val(&capture)) as u64;

    let mut report = FrameReport::new(first_frame_number);
    let mut frame_instructions = 0;
    while board.borrow().has_unreported_frames() {
        if !board.borrow().is_running {
            board.borrow_mut().report_frame(report);
            break;
        }
        while board.borrow_mut().advance_edge() {
            capture.on_edge();
        }
        update_peaks(&board.borrow(), &firmware, &mut report);
        apply_full_fault(&board.borrow(), &mut firmware.peripherals.store);
        let (event, call_instructions) = poll_timed(board, &mut firmware)?;
        frame_instructions += call_instructions;
        usage.longest_call_instructions = usage.longest_call_instructions.max(call_instructions);
        if matches!(event, PollEvent::FrameStarted { .. }) && config.metadata_capacity > 0 {
            let metadata = FrameMetadata { timestamp_us: Some(board.borrow().now_ns / 1000), ..Default::default() };
            firmware.encoder.set_metadata(&metadata).map_err(Error::Metadata)?;
        }
        if let PollEvent::FrameFinished(result) = event {
            let FrameResult { frame_number, status, byte_count } = result;
            if !status.is_dropped() {
                usage.instruction_count += frame_instructions;
            }
            board.borrow_mut().report_frame(FrameReport { status, byte_count, ..report });
            report = FrameReport::new(frame_number + 1);
            frame_instructions = 0;
        }
    }
    Ok(())
}

fn update_peaks<T: Coefficient>(board: &BoardState, firmware: &SimulatedFirmware<T>, report: &mut FrameReport) {
    let latency_lines = board.sent_row_count().saturating_sub(firmware.encoder.lines_coded());
    let used_buffer_count = board.config.line_buffer_count - firmware.lines.free_buffer_count() as u32;
    report.latency_lines = report.latency_lines.max(latency_lines);
    report.queue_peak = report.queue_peak.max(used_buffer_count);
}

/// Reduces the flash's capacity to its used pages while [`Fault::Full`] is active.
fn apply_full_fault(board: &BoardState, store: &mut AnyStore) {
    if let AnyStore::Flash(flash) = store {
        let is_full = board.active_fault == Fault::Full;
        flash.capacity_pages = if is_full { flash.used_pages } else { board.config.store_page_count };
    }
}

/// Polls the firmware once. If the encoder ran, advances the clock by the modelled time. Returns the event, and the
/// instructions that the encoder executed.
fn poll_timed<T: Coefficient>(
    board: &RefCell<BoardState>,
    firmware: &mut SimulatedFirmware<T>,
) -> Result<(PollEvent, u64), Error> {
    let lines_before = firmware.encoder.lines_coded();
    let instructions_before = board.borrow_mut().host.read_instruction_count();
    let event = match firmware.poll() {
        // The processor has stopped during this poll.
        Err(_) if !board.borrow().is_running => PollEvent::Other,
        result => result?,
    };
    let PollEvent::Encoded { consumed_bytes } = event else { return Ok((event, 0)) };
    let board = &mut *board.borrow_mut();
    let instruction_count = board.host.read_instruction_count() - instructions_before;
    board.advance_encoder_time(consumed_bytes, firmware.encoder.lines_coded() - lines_before);
    Ok((event, instruction_count))
}
