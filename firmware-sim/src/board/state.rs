//! The state of everything outside the processor: the clock, the sensor, the store and the injected fault.

use super::config::{Fault, SimulationConfig};
use super::host_io::HostIo;
use super::nor_chip::{NorChip, TORN_PAGE_LEN};
use super::report::FrameReport;
use super::sensor::SimulatedSensor;
use super::timing::{CODING_NS_PER_SAMPLE, INPUT_NS_PER_SAMPLE, LINK_PAGE_NS};
use crate::firmware::PAGE_LEN;

pub struct BoardState<'host> {
    pub config: SimulationConfig,
    /// These three follow from `config`. They are cached because each poll needs them.
    pub lines_per_frame: u32,
    samples_per_row: u64,
    input_ns_per_256_bytes: u64,
    pub host: &'host mut dyn HostIo,
    pub now_ns: u64,
    /// False from when the processor loses power or is reset until [`Self::reboot`].
    pub is_running: bool,
    /// The number of frames reported to the host. After a power loss, the firmware's frame numbers may be lower.
    pub reported_frame_count: u32,
    /// The configured fault while it is in effect, or else [`Fault::None`].
    pub active_fault: Fault,
    pub sensor: SimulatedSensor,
    pub flash_chip: NorChip,
    /// The time at which the link's receiver can accept another page.
    link_ready_ns: u64,
    link_page_count: u32,
}

impl<'host> BoardState<'host> {
    pub fn new(config: SimulationConfig, host: &'host mut dyn HostIo) -> Self {
        let frame_len = u64::from(config.line_count()) * config.line_buffer_len() as u64;
        Self {
            config,
            lines_per_frame: config.line_count(),
            samples_per_row: config.samples_per_frame() / u64::from(config.height.max(1)),
            input_ns_per_256_bytes: 256 * INPUT_NS_PER_SAMPLE * config.samples_per_frame() / frame_len.max(1),
            host,
            now_ns: 0,
            is_running: true,
            reported_frame_count: 0,
            active_fault: Fault::None,
            sensor: SimulatedSensor::new(&config),
            flash_chip: NorChip::new(config.chip_size_log2(), 0),
            link_ready_ns: 0,
            link_page_count: 0,
        }
    }

    /// Restarts the processor. The flash chip retains its volatile state, unless it lost power too.
    pub fn reboot(&mut self) {
        if self.active_fault == Fault::PowerLoss {
            self.flash_chip = NorChip::new(self.config.chip_size_log2(), self.now_ns);
        }
        self.is_running = true;
        self.active_fault = Fault::None;
        self.link_ready_ns = 0;
        self.sensor.reset(self.reported_frame_count);
    }

    pub fn has_unreported_frames(&self) -> bool {
        self.reported_frame_count < self.config.frame_count
    }

    pub fn report_frame(&mut self, report: FrameReport) {
        self.host.report_frame(report);
        self.reported_frame_count += 1;
    }

    /// Advances the clock by the time to read `consumed_bytes` of input, and to code `coded_row_count` image rows.
    pub fn advance_encoder_time(&mut self, consumed_bytes: usize, coded_row_count: u32) {
        self.now_ns += self.input_ns_per_256_bytes * consumed_bytes as u64 / 256;
        self.now_ns += CODING_NS_PER_SAMPLE * self.samples_per_row * u64::from(coded_row_count);
    }

    /// Returns the number of image rows that the sensor has sent of the first unreported frame.
    pub fn sent_row_count(&self) -> u32 {
        match self.sensor.started_frame_count.checked_sub(self.reported_frame_count) {
            None | Some(0) => 0,
            Some(1) => {
                let line_count = u64::from(self.sensor.sent_line_count(self.lines_per_frame));
                (line_count * u64::from(self.config.height) / u64::from(self.lines_per_frame)) as u32
            }
            Some(_) => self.config.height,
        }
    }

    /// Advances the sensor's signals by one edge if its time has come, and returns whether it had. The fault starts
    /// halfway through its frame, and ends at the start of the next.
    pub fn advance_edge(&mut self) -> bool {
        if !self.sensor.advance_edge(&self.config, self.now_ns) {
            return false;
        }
        if self.sensor.is_at_frame_start() {
            self.active_fault = Fault::None;
        }
        let frame_index = self.sensor.started_frame_count - 1;
        if frame_index == self.config.fault_frame_index && self.sensor.is_after_lines(self.lines_per_frame / 2) {
            self.active_fault = self.config.fault;
            if self.active_fault == Fault::SensorTimeout {
                self.sensor.hang();
            }
        }
        true
    }

    pub fn is_link_ready(&self) -> bool {
        self.now_ns >= self.link_ready_ns && self.active_fault != Fault::Stall
    }

    /// Delivers a page to the link's receiver, and returns whether it was accepted. The page is lost if the receiver is
    /// not ready.
    pub fn receive_link_page(&mut self, bytes: &[u8]) -> bool {
        if !self.is_link_ready() {
            return false;
        }
        let mut page = [0xFF; PAGE_LEN];
        let received_len = if self.active_fault == Fault::PowerLoss { TORN_PAGE_LEN } else { PAGE_LEN };
        page.iter_mut().zip(bytes).take(received_len).for_each(|(stored, byte)| *stored = *byte);
        self.host.write_store(self.link_page_count * PAGE_LEN as u32, &page);
        self.link_page_count += 1;
        self.link_ready_ns = self.now_ns + LINK_PAGE_NS;
        true
    }
}
