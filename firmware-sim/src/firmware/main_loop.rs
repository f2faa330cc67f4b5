//! The main loop, as a state machine that moves lines from the queue through the encoder to the store.

use super::capture::{Line, LineReceiver, compute_line_buffer_len};
use super::diagnostics::{info, warn};
use super::error::Error;
use super::log::FrameWriter;
use super::rtp::{FrameOutput, RtpSender};
use super::sensor::SensorControl;
use super::status::{FrameResult, FrameStatus, PollEvent};
use super::store::{Store, StoreError};
use core::fmt;
use embedded_hal::delay::DelayNs;

use jphast_core::Simd;
use jphast_core::block::Coefficient;
use jphast_core::camera::{Encoder, Setup, Status};

/// The interval at which a busy store is polled.
const STORE_POLL_US: u32 = 20;
/// An empty line queue is polled about this many times before it times out.
const POLLS_PER_LINE_TIMEOUT: u32 = 256;
/// Limits that interval if the timeout is long, so that a frame's first lines do not fill the queue.
const MAX_LINE_POLL_US: u32 = 1000;

/// The timeouts, in microseconds, after which a frame is dropped.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// The longest wait for a line. It must exceed the vertical blanking time between frames.
    pub line_us: u32,
    /// The longest wait for the store to accept a page.
    pub page_write_us: u32,
}

/// The peripherals of the main loop. Those of the interrupt belong to [`Capture`](super::Capture).
#[derive(Debug)]
pub struct Peripherals<Bus, Device, Delay> {
    /// The I2C bus to the sensor's registers, or another [`SensorControl`].
    pub sensor_bus: Bus,
    /// The destination of the encoded frames.
    pub store: Device,
    /// The timer for polling intervals.
    pub delay: Delay,
}

/// A line that the encoder has not yet consumed completely.
struct CurrentLine<'buffer> {
    line: Line<'buffer>,
    consumed_bytes: usize,
}

/// The state of the main loop. `T` is the coefficient type of the [`Encoder`].
pub struct Firmware<'queue, 'buffer, T, Bus, Device, Delay> {
    /// The peripherals.
    pub peripherals: Peripherals<Bus, Device, Delay>,
    /// The encoder.
    pub encoder: Encoder<'buffer, T>,
    /// The main loop's end of the line queues.
    pub lines: LineReceiver<'queue, 'buffer>,
    setup: Setup,
    timeouts: Timeouts,
    writer: FrameOutput<'queue>,
    /// The number of the current frame. A frame finishes only after one of its lines or a later one has arrived, so
    /// this never runs ahead of the sensor.
    frame_number: u32,
    /// The index in the frame of the next line to dequeue.
    next_line_index: u32,
    current_line: Option<CurrentLine<'buffer>>,
    /// `None` while the encoder has work that needs no input.
    encoder_status: Option<Status>,
    /// The time spent waiting since the last line or page.
    waited_us: u32,
}

impl<'queue, 'buffer, T: Coefficient, Bus: SensorControl, Device: Store, Delay: DelayNs>
    Firmware<'queue, 'buffer, T, Bus, Device, Delay>
{
    /// Initialises the encoder in `workspace`, lets the store erase space for a frame, and starts the sensor.
    ///
    /// # Errors
    ///
    /// Fails if the encoder rejects `setup` or `workspace`, or if [`SensorControl::start`] fails.
    pub fn start(
        setup: Setup,
        timeouts: Timeouts,
        mut peripherals: Peripherals<Bus, Device, Delay>,
        lines: LineReceiver<'queue, 'buffer>,
        workspace: &'buffer mut [u8],
    ) -> Result<Self, Error> {
        let encoder = Encoder::new(&setup, Simd::Scalar, workspace)?;
        while erase_ahead(&mut peripherals.store)? {}
        peripherals.sensor_bus.start(&mut peripherals.delay, &setup)?;
        info!("streaming {:?}", setup);
        Ok(Self {
            frame_number: lines.first_frame_number,
            peripherals,
            encoder,
            lines,
            setup,
            timeouts,
            writer: FrameOutput::Log(FrameWriter::new()),
            next_line_index: 0,
            current_line: None,
            encoder_status: Some(Status::NeedsInput),
            waited_us: 0,
        })
    }

    /// Sends the frames with `sender` instead of writing them to the store. Call it before the first poll, or directly
    /// after a frame has finished.
    pub fn send_over_rtp(&mut self, sender: RtpSender<'queue>) {
        self.writer = FrameOutput::Rtp(sender);
        self.writer.start_frame(self.frame_number);
    }

    /// Performs one short step of work. Call it in a loop.
    ///
    /// # Errors
    ///
    /// Fails if a bus transfer to the store fails, or if the sensor cannot be restarted after a timeout.
    pub fn poll(&mut self) -> Result<PollEvent, Error> {
        if self.writer.needs_flush() {
            return self.flush_page();
        }
        match self.encoder_status {
            Some(Status::Done { is_lossless }) if self.writer.is_committed() => {
                Ok(self.finish_frame(if is_lossless { FrameStatus::Lossless } else { FrameStatus::Lossy }))
            }
            Some(Status::Done { .. }) => {
                self.writer.prepare_commit(self.frame_number);
                Ok(PollEvent::Other)
            }
            Some(Status::NeedsInput) if self.current_line.is_none() => self.receive_line(),
            _ => Ok(self.run_encoder()),
        }
    }

    fn flush_page(&mut self) -> Result<PollEvent, Error> {
        let status = match self.writer.flush(&mut self.peripherals.store) {
            Ok(()) => {
                self.waited_us = 0;
                return Ok(PollEvent::Other);
            }
            Err(StoreError::Busy) if self.waited_us < self.timeouts.page_write_us => {
                self.sleep_us(STORE_POLL_US);
                return Ok(PollEvent::Other);
            }
            Err(StoreError::Busy | StoreError::Corrupted) if self.writer.is_awaiting_confirmation() => {
                FrameStatus::Unconfirmed
            }
            Err(StoreError::Busy) => FrameStatus::StoreTimeout,
            Err(StoreError::Full) => FrameStatus::StoreFull,
            Err(StoreError::WriteProtected) => FrameStatus::StoreWriteProtected,
            Err(StoreError::Corrupted | StoreError::NotErased | StoreError::Flash(_) | StoreError::BlankPages) => {
                FrameStatus::StoreBadPage
            }
            Err(_) => return Err(Error::Store),
        };
        Ok(self.finish_frame(status))
    }

    fn receive_line(&mut self) -> Result<PollEvent, Error> {
        let Some(line) = self.lines.peek() else {
            if self.next_line_index == 0 && erase_ahead(&mut self.peripherals.store)? {
                return Ok(PollEvent::Other);
            }
            if self.waited_us >= self.timeouts.line_us {
                return self.restart_sensor();
            }
            self.sleep_us(MAX_LINE_POLL_US.min(1 + self.timeouts.line_us / POLLS_PER_LINE_TIMEOUT));
            return Ok(PollEvent::Other);
        };
        let is_next_line = line.frame_number == self.frame_number && line.index == self.next_line_index;
        let mut event = PollEvent::Other;
        if line.frame_number < self.frame_number {
            // The line belongs to a frame that has already been dropped.
            self.lines.discard_next();
        } else if is_next_line && line.len == compute_line_buffer_len(&self.setup) {
            self.current_line = self.lines.dequeue().map(|line| CurrentLine { line, consumed_bytes: 0 });
            self.next_line_index += 1;
            if self.next_line_index == 1 {
                event = PollEvent::FrameStarted { frame_number: self.frame_number };
            }
        } else {
            return Ok(self.finish_frame(FrameStatus::Overrun));
        }
        self.waited_us = 0;
        Ok(event)
    }

    /// Restarts the sensor after a line timeout, and drops the current frame if it has begun.
    fn restart_sensor(&mut self) -> Result<PollEvent, Error> {
        self.peripherals.sensor_bus.start(&mut self.peripherals.delay, &self.setup)?;
        if self.next_line_index > 0 {
            return Ok(self.finish_frame(FrameStatus::SensorTimeout));
        }
        warn!("the sensor timed out before frame {}", self.frame_number);
        self.waited_us = 0;
        Ok(PollEvent::SensorRestarted)
    }

    fn run_encoder(&mut self) -> PollEvent {
        let input = match &self.current_line {
            Some(CurrentLine { line, consumed_bytes }) => &line.buffer[*consumed_bytes..line.len],
            None => &[],
        };
        let Ok(step) = self.encoder.encode_step(input, self.writer.unfilled()) else {
            return self.finish_frame(FrameStatus::SampleOutOfRange);
        };
        self.writer.advance(&step);
        self.encoder_status = step.status;
        if let Some(current) = &mut self.current_line {
            current.consumed_bytes += step.consumed;
            // The buffer is released as soon as it is consumed, even if its stripe's packets are still being written.
            if current.consumed_bytes >= current.line.len {
                self.release_current_line();
            }
        }
        PollEvent::Encoded { consumed_bytes: step.consumed }
    }

    fn release_current_line(&mut self) {
        if let Some(current) = self.current_line.take() {
            self.lines.release(current.line);
        }
    }

    fn sleep_us(&mut self, duration_us: u32) {
        self.peripherals.delay.delay_us(duration_us);
        self.waited_us = self.waited_us.saturating_add(duration_us);
    }

    /// Ends the current frame with `status`, and resets the state for the next frame.
    fn finish_frame(&mut self, status: FrameStatus) -> PollEvent {
        let frame_number = self.frame_number;
        let byte_count = if status.is_dropped() { 0 } else { self.writer.frame_len() };
        if status.is_stored() {
            info!("frame {} is stored: {} bytes, {:?}", frame_number, byte_count, status);
        } else if status.is_dropped() {
            warn!("frame {} is dropped at line {}: {:?}", frame_number, self.next_line_index, status);
        } else {
            warn!("the store has not confirmed the commit record of frame {}", frame_number);
        }
        self.release_current_line();
        self.frame_number += 1;
        self.next_line_index = 0;
        self.waited_us = 0;
        self.encoder_status = Some(Status::NeedsInput);
        self.writer.start_frame(self.frame_number);
        self.encoder.restart();
        PollEvent::FrameFinished(FrameResult { frame_number, status, byte_count })
    }
}

/// Returns whether `store` has erased anything. An erase that fails again when its space is needed drops that frame.
fn erase_ahead(store: &mut impl Store) -> Result<bool, Error> {
    match store.erase_ahead() {
        Err(StoreError::Bus) => Err(Error::Store),
        result => Ok(result == Ok(true)),
    }
}

impl<T, Bus, Device, Delay> fmt::Debug for Firmware<'_, '_, T, Bus, Device, Delay> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Firmware");
        fields.field("frame_number", &self.frame_number).field("next_line_index", &self.next_line_index);
        fields.finish_non_exhaustive()
    }
}
