//! The main loop on mock peripherals, for faults at times that the simulated board cannot select.

use embedded_hal::{delay, digital, i2c};
use jphast_core::Simd;
use jphast_core::camera::{Packing, Pixels, Setup};
use jphast_firmware_sim::firmware::{
    Capture, Firmware, FrameResult, FrameStatus, PAGE_LEN, Page, Peripherals, PixelPort, PollEvent, Queues, Store,
    StoreError, SyncPins, Timeouts, log, sensor,
};
use std::cell::Cell;
use std::convert::Infallible;

const SETUP: Setup = Setup::new(32, 16, Pixels::Grey, Packing::U8);
const TIMEOUTS: Timeouts = Timeouts { line_us: 1000, page_write_us: 100 };
const FIRST_FRAME: u32 = 7;
/// Enough polls to process all queued work, but too few to reach the line timeout.
const POLLS_PER_EDGE: usize = 100;

struct MockDelay;

impl delay::DelayNs for MockDelay {
    fn delay_ns(&mut self, _: u32) {}
}

struct MockSensorBus;

impl i2c::ErrorType for MockSensorBus {
    type Error = Infallible;
}

impl i2c::I2c for MockSensorBus {
    fn transaction(&mut self, _: u8, operations: &mut [i2c::Operation]) -> Result<(), Infallible> {
        if let [_, i2c::Operation::Read(response)] = operations {
            response.copy_from_slice(&sensor::MODEL_ID.to_be_bytes());
        }
        Ok(())
    }
}

struct MockPin<'a> {
    level: &'a Cell<bool>,
}

impl digital::ErrorType for MockPin<'_> {
    type Error = Infallible;
}

impl digital::InputPin for MockPin<'_> {
    fn is_high(&mut self) -> Result<bool, Infallible> {
        Ok(self.level.get())
    }

    fn is_low(&mut self) -> Result<bool, Infallible> {
        Ok(!self.level.get())
    }
}

/// Receives the same noise for every line.
struct MockPort<'buffer> {
    buffer: Option<&'buffer mut [u8]>,
}

impl<'buffer> PixelPort<'buffer> for MockPort<'buffer> {
    fn start(&mut self, buffer: &'buffer mut [u8]) {
        fastrand::Rng::with_seed(1).fill(buffer);
        self.buffer = Some(buffer);
    }

    fn stop(&mut self) -> Option<(&'buffer mut [u8], usize)> {
        self.buffer.take().map(|buffer| (buffer, SETUP.line_len()))
    }
}

/// An error that the store reports once, after the page at `page_index` has been appended.
struct PageFailure {
    page_index: usize,
    error: StoreError,
}

#[derive(Default)]
struct MockStore {
    pages: Vec<Page>,
    /// The store is busy forever once it has this many pages.
    stall_page_count: Option<usize>,
    failure: Option<PageFailure>,
}

impl Store for MockStore {
    fn check_ready(&mut self) -> Result<(), StoreError> {
        if let Some(failure) = self.failure.take_if(|failure| failure.page_index + 1 == self.pages.len()) {
            return Err(failure.error);
        }
        if self.stall_page_count == Some(self.pages.len()) { Err(StoreError::Busy) } else { Ok(()) }
    }

    fn append(&mut self, page: &Page) -> Result<(), StoreError> {
        self.pages.push(*page);
        Ok(())
    }
}

struct Fixture<'queue, 'buffer> {
    frame_valid: &'queue Cell<bool>,
    line_valid: &'queue Cell<bool>,
    capture: Capture<'queue, 'buffer, MockPin<'queue>, MockPort<'buffer>>,
    firmware: Firmware<'queue, 'buffer, i16, MockSensorBus, MockStore, MockDelay>,
    frames: Vec<FrameResult>,
}

impl Fixture<'_, '_> {
    /// Sets `signal` to `level`, and runs the interrupt handler and then the main loop.
    fn drive_signal(&mut self, signal: &Cell<bool>, level: bool) {
        signal.set(level);
        self.capture.on_edge();
        for _ in 0..POLLS_PER_EDGE {
            if let PollEvent::FrameFinished(frame) = self.firmware.poll().unwrap() {
                self.frames.push(frame);
            }
        }
    }

    fn send_frame(&mut self) {
        self.drive_signal(self.frame_valid, true);
        for _ in 0..SETUP.height {
            self.drive_signal(self.line_valid, true);
            self.drive_signal(self.line_valid, false);
        }
        self.drive_signal(self.frame_valid, false);
    }
}

struct ScriptResult {
    frames: Vec<FrameResult>,
    pages: Vec<Page>,
}

impl ScriptResult {
    fn statuses(&self) -> Vec<FrameStatus> {
        self.frames.iter().map(|frame| frame.status).collect()
    }

    /// Returns the number and the length of each frame in the log.
    fn read_log(&self) -> Vec<(u32, u32)> {
        log::frames(self.pages.as_flattened()).map(|(frame_number, data)| (frame_number, data.len() as u32)).collect()
    }
}

/// Starts the firmware on `store`, and calls `script` to drive it.
fn run_script(store: MockStore, script: &dyn Fn(&mut Fixture)) -> ScriptResult {
    let mut workspace = vec![0; SETUP.workspace_len(Simd::Scalar)];
    let mut line_buffers = [0; 4 * SETUP.line_len()];
    let frame_valid = &Cell::new(false);
    let line_valid = &Cell::new(false);
    let pins = SyncPins { frame_valid: MockPin { level: frame_valid }, line_valid: MockPin { level: line_valid } };
    let mut queues = Queues::new(&mut line_buffers, SETUP.line_len());
    let (capture, lines) = queues.split(pins, MockPort { buffer: None }, FIRST_FRAME);
    let peripherals = Peripherals { sensor_bus: MockSensorBus, store, delay: MockDelay };
    let firmware = Firmware::start(SETUP, TIMEOUTS, peripherals, lines, &mut workspace).unwrap();
    let mut fixture = Fixture { frame_valid, line_valid, capture, firmware, frames: Vec::new() };
    script(&mut fixture);
    ScriptResult { frames: fixture.frames, pages: fixture.firmware.peripherals.store.pages }
}

fn send_frames(store: MockStore, frame_count: usize) -> ScriptResult {
    run_script(store, &|fixture| (0..frame_count).for_each(|_| fixture.send_frame()))
}

#[test]
fn sensor_timeout_between_frames_drops_no_frame() {
    let result = run_script(MockStore::default(), &|fixture| {
        for _ in 0..2 {
            let events = (0..800).map(|_| fixture.firmware.poll().unwrap());
            assert_eq!(events.filter(|&event| event == PollEvent::SensorRestarted).count(), 3);
            fixture.send_frame();
        }
    });
    let byte_count = result.frames[0].byte_count;
    let frame_numbers = [FIRST_FRAME, FIRST_FRAME + 1];
    let expected =
        frame_numbers.map(|frame_number| FrameResult { frame_number, status: FrameStatus::Lossless, byte_count });
    assert_eq!(result.frames, expected);
    assert_eq!(result.read_log(), frame_numbers.map(|frame_number| (frame_number, byte_count)));
}

#[test]
fn status_matches_log_when_store_stalls_at_any_page() {
    let send_until_stall =
        |page_count| send_frames(MockStore { stall_page_count: Some(page_count), ..MockStore::default() }, 1);
    let fault_free = send_frames(MockStore::default(), 1);
    for page_count in 0..fault_free.pages.len() {
        let result = send_until_stall(page_count);
        let expected = FrameResult { frame_number: FIRST_FRAME, status: FrameStatus::StoreTimeout, byte_count: 0 };
        assert_eq!(result.frames, [expected], "stall after {page_count} pages");
        assert_eq!(result.read_log(), [], "stall after {page_count} pages");
    }
    let after_commit = send_until_stall(fault_free.pages.len());
    assert_eq!(after_commit.frames, [FrameResult { status: FrameStatus::Unconfirmed, ..fault_free.frames[0] }]);
    assert_eq!(after_commit.read_log(), fault_free.read_log());
}

#[test]
fn failed_page_affects_only_its_frame() {
    let page_count = send_frames(MockStore::default(), 1).pages.len();
    for page_index in 0..page_count {
        let is_commit_page = page_index + 1 == page_count;
        let corrupted_status = if is_commit_page { FrameStatus::Unconfirmed } else { FrameStatus::StoreBadPage };
        let cases =
            [(StoreError::WriteProtected, FrameStatus::StoreWriteProtected), (StoreError::Corrupted, corrupted_status)];
        for (error, expected) in cases {
            let store = MockStore { failure: Some(PageFailure { page_index, error }), ..MockStore::default() };
            assert_eq!(send_frames(store, 2).statuses(), [expected, FrameStatus::Lossless], "page {page_index}");
        }
    }
}

/// If a frame is dropped for another reason, the failure of its last page is reported only during the next frame.
#[test]
fn ignores_failed_page_of_dropped_frame() {
    let failure = Some(PageFailure { page_index: 0, error: StoreError::Corrupted });
    let store = MockStore { pages: vec![[0; PAGE_LEN]], stall_page_count: None, failure };
    assert_eq!(send_frames(store, 1).statuses(), [FrameStatus::Lossless]);
}

#[test]
fn frame_numbers_continue_after_last_committed_frame() {
    let find_next_number =
        |pages: &[Page]| log::find_next_frame_number(pages.len(), |index| pages.get(index).copied().ok_or(())).unwrap();
    let pages = send_frames(MockStore::default(), 2).pages;
    let pages_per_frame = pages.len() / 2;
    assert_eq!(find_next_number(&[]), 0);
    assert_eq!(find_next_number(&pages[..1]), 1);
    assert_eq!(find_next_number(&pages[..pages_per_frame]), FIRST_FRAME + 1);
    assert_eq!(find_next_number(&pages), FIRST_FRAME + 2);
    // Power fails at each byte of the second frame.
    for written_len in pages_per_frame * PAGE_LEN + 1..pages.len() * PAGE_LEN {
        let mut truncated = pages[..written_len.div_ceil(PAGE_LEN)].to_vec();
        truncated.as_flattened_mut()[written_len..].fill(0xFF);
        assert_eq!(find_next_number(&truncated), FIRST_FRAME + 2, "{written_len} bytes");
    }
}
