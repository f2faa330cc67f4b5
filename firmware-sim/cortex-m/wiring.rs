//! Shows how to integrate the firmware, with static memory and `Capture` in a real interrupt. SysTick replaces the
//! pins' edge interrupt. `firmware-sim/on-qemu --wiring` runs it, and succeeds if three frames are stored.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
mod stubs;

#[cfg(target_os = "none")]
mod port {
    use super::stubs::{self, StubDelay, StubPin, StubPort, StubSensorBus, StubStore};
    use core::cell::RefCell;
    use cortex_m::interrupt::{self, Mutex};
    use jphast_core::camera::{Packing, Pixels, Setup};
    use jphast_core::{Bayer, Simd};
    use jphast_firmware_sim::firmware::{
        Capture, Firmware, FrameStatus, Peripherals, PollEvent, Queues, SyncPins, Timeouts,
    };

    pub const SETUP: Setup = Setup::new(640, 96, Pixels::Bayer(Bayer::Rggb), Packing::Raw12);
    const TIMEOUTS: Timeouts = Timeouts { line_us: 500_000, page_write_us: 5000 };
    const LINE_BUFFER_COUNT: usize = 12;
    const LAST_FRAME_NUMBER: u32 = 2;

    static CAPTURE: Mutex<RefCell<Option<Capture<'static, 'static, StubPin, StubPort>>>> =
        Mutex::new(RefCell::new(None));

    #[cortex_m_rt::exception]
    fn SysTick() {
        stubs::advance_edge();
        interrupt::free(|critical_section| {
            CAPTURE.borrow(critical_section).borrow_mut().as_mut().map(Capture::on_edge)
        });
    }

    #[cortex_m_rt::entry]
    fn main() -> ! {
        // `entry` turns each of these into a `&'static mut`.
        static mut WORKSPACE: [u8; SETUP.workspace_len(Simd::Scalar)] = [0; _];
        static mut LINE_BUFFERS: [u8; LINE_BUFFER_COUNT * SETUP.line_len()] = [0; _];
        static mut QUEUES: Option<Queues<'static>> = None;

        // With flash, `Flash::mount(spi, capacity_pages)` returns these two values.
        let store = StubStore;
        let first_frame_number = 0;
        let queues = QUEUES.insert(Queues::new(LINE_BUFFERS, SETUP.line_len()));
        let pins = SyncPins { frame_valid: StubPin::FrameValid, line_valid: StubPin::LineValid };
        let (capture, lines) = queues.split(pins, StubPort::default(), first_frame_number);
        interrupt::free(|critical_section| CAPTURE.borrow(critical_section).replace(Some(capture)));
        // The interrupt must be enabled before the sensor starts, or the first frame is missed.
        stubs::enable_interrupt();
        let peripherals = Peripherals { sensor_bus: StubSensorBus, store, delay: StubDelay };
        let mut firmware = Firmware::<i16, _, _, _>::start(SETUP, TIMEOUTS, peripherals, lines, WORKSPACE).unwrap();
        loop {
            match firmware.poll().unwrap() {
                PollEvent::FrameFinished(frame) if frame.status != FrameStatus::Lossless => {
                    semihosting::process::exit(1)
                }
                PollEvent::FrameFinished(frame) if frame.frame_number == LAST_FRAME_NUMBER => {
                    semihosting::process::exit(0)
                }
                PollEvent::SensorRestarted => semihosting::process::exit(1),
                _ => {}
            }
        }
    }
}

#[cfg(not(target_os = "none"))]
fn main() {
    panic!("this program is for a Cortex-M");
}
