//! A simulated image sensor: its registers, and the timing of its frame-valid and line-valid signals.
//!
//! The edges of a frame are, in order: frame valid rises, line valid rises and falls for each line, and frame valid
//! falls. They are half a line period apart.

use super::config::{Fault, SimulationConfig};
use crate::firmware::sensor::{MODE_STANDBY, MODE_STREAMING, register};

/// The number of I2C transfers that fail after [`Fault::SensorTimeout`].
const NACKS_AFTER_HANG: u32 = 2;

#[derive(Default, PartialEq, Eq)]
struct FormatRegisters {
    bits_per_sample: u16,
    width: u16,
    height: u16,
}

#[derive(Default)]
pub struct SimulatedSensor {
    format: FormatRegisters,
    /// The number of further I2C transfers that the sensor will not acknowledge.
    pending_nacks: u32,
    pub started_frame_count: u32,
    /// The number of edges so far in the current frame, or 0 between frames.
    edge_count: u32,
    /// `None` unless the sensor is streaming.
    next_edge_ns: Option<u64>,
}

impl SimulatedSensor {
    pub fn new(config: &SimulationConfig) -> Self {
        Self { pending_nacks: if config.fault == Fault::DeadSensor { u32::MAX } else { 0 }, ..Self::default() }
    }

    /// Stops streaming. The next frame will have the index `next_frame_index`.
    pub fn reset(&mut self, next_frame_index: u32) {
        self.edge_count = 0;
        self.next_edge_ns = None;
        self.started_frame_count = next_frame_index;
    }

    /// Freezes the signals until the sensor is restarted.
    pub fn hang(&mut self) {
        self.next_edge_ns = None;
        self.pending_nacks = NACKS_AFTER_HANG;
    }

    pub fn is_frame_valid(&self) -> bool {
        self.edge_count > 0
    }

    pub fn is_line_valid(&self) -> bool {
        self.is_frame_valid() && self.edge_count.is_multiple_of(2)
    }

    /// Returns whether the last edge started a frame.
    pub fn is_at_frame_start(&self) -> bool {
        self.edge_count == 1
    }

    /// Returns whether the last edge completed the first `line_count` lines of a frame.
    pub fn is_after_lines(&self, line_count: u32) -> bool {
        self.edge_count == 2 * line_count + 1
    }

    /// Returns the number of complete lines of the most recent frame, which has `lines_per_frame` in all.
    pub fn sent_line_count(&self, lines_per_frame: u32) -> u32 {
        if self.is_frame_valid() { (self.edge_count - 1) / 2 } else { lines_per_frame }
    }

    /// Advances the signals by one edge if that is scheduled at or before `now_ns`, and returns whether it was.
    pub fn advance_edge(&mut self, config: &SimulationConfig, now_ns: u64) -> bool {
        let Some(edge_ns) = self.next_edge_ns.filter(|&edge_ns| edge_ns <= now_ns) else { return false };
        self.edge_count = (self.edge_count + 1) % (2 * config.line_count() + 2);
        let half_line_ns = 500 * u64::from(config.line_us);
        let half_lines_to_next_edge = if self.is_frame_valid() { 1 } else { 2 * config.blanking_lines() };
        self.next_edge_ns = Some(edge_ns + half_line_ns * u64::from(half_lines_to_next_edge));
        if self.is_at_frame_start() {
            self.started_frame_count += 1;
        }
        true
    }

    /// Returns whether the sensor acknowledges the current I2C transfer.
    pub fn acknowledge_transfer(&mut self) -> bool {
        let acknowledges = self.pending_nacks == 0;
        self.pending_nacks = self.pending_nacks.saturating_sub(1);
        acknowledges
    }

    /// Handles a register write. Streaming starts only if the format registers match `config`.
    pub fn write_register(&mut self, address: u16, value: u16, config: &SimulationConfig, now_ns: u64) {
        let expected_format = FormatRegisters {
            bits_per_sample: config.to_setup().packing.bits().into(),
            width: config.width as u16,
            height: config.height as u16,
        };
        match address {
            register::BITS_PER_SAMPLE => self.format.bits_per_sample = value,
            register::WIDTH => self.format.width = value,
            register::HEIGHT => self.format.height = value,
            register::MODE if value == MODE_STANDBY && self.is_frame_valid() => {
                // Skip to the falling edge of frame valid.
                self.edge_count = 2 * config.line_count() + 1;
                self.next_edge_ns = Some(now_ns);
            }
            register::MODE if value == MODE_STREAMING && self.format == expected_format => {
                self.next_edge_ns.get_or_insert(now_ns);
            }
            _ => {}
        }
    }
}
