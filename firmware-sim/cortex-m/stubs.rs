//! Stubs for the peripherals that a HAL would provide to `wiring.rs`: a sensor that sends noise, and a store that
//! discards its pages.

use super::port::SETUP;
use core::convert::Infallible;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use defmt_semihosting as _;
use embedded_hal::{delay, digital, i2c};
use jphast_firmware_sim::firmware::sensor::{self, register};
use jphast_firmware_sim::firmware::{Page, PixelPort, Store, StoreError};

/// Frame valid is high for this many interrupts: its rising edge, and two edges for each line.
const FRAME_EDGES: u32 = 2 * SETUP.height + 1;
/// Frame valid is then low for 32 line periods.
const BLANKING_EDGES: u32 = 64;
/// Half a line period, in cycles of QEMU's 25 MHz clock.
const EDGE_CYCLES: u32 = 5000;

static IS_STREAMING: AtomicBool = AtomicBool::new(false);
static EDGE_INDEX: AtomicU32 = AtomicU32::new(0);

#[panic_handler]
fn exit_on_panic(_: &core::panic::PanicInfo) -> ! {
    semihosting::process::exit(2)
}

pub fn enable_interrupt() {
    let mut timer = cortex_m::Peripherals::take().unwrap().SYST;
    timer.set_clock_source(cortex_m::peripheral::syst::SystClkSource::Core);
    timer.set_reload(EDGE_CYCLES);
    timer.enable_interrupt();
    timer.enable_counter();
}

pub fn advance_edge() {
    if IS_STREAMING.load(Relaxed) {
        EDGE_INDEX.store((EDGE_INDEX.load(Relaxed) + 1) % (FRAME_EDGES + BLANKING_EDGES), Relaxed);
    }
}

pub enum StubPin {
    FrameValid,
    LineValid,
}

impl digital::ErrorType for StubPin {
    type Error = Infallible;
}

impl digital::InputPin for StubPin {
    fn is_high(&mut self) -> Result<bool, Infallible> {
        let edge_index = EDGE_INDEX.load(Relaxed);
        let is_in_frame = (1..=FRAME_EDGES).contains(&edge_index);
        Ok(match self {
            Self::FrameValid => is_in_frame,
            Self::LineValid => is_in_frame && edge_index.is_multiple_of(2),
        })
    }

    fn is_low(&mut self) -> Result<bool, Infallible> {
        self.is_high().map(|is_high| !is_high)
    }
}

#[derive(Default)]
pub struct StubPort {
    buffer: Option<&'static mut [u8]>,
}

impl PixelPort<'static> for StubPort {
    fn start(&mut self, buffer: &'static mut [u8]) {
        // The middle bits of a counter's cube serve as cheap noise.
        let counters = EDGE_INDEX.load(Relaxed) << 12..;
        buffer.iter_mut().zip(counters).for_each(|(byte, counter)| *byte = (counter.wrapping_pow(3) >> 13) as u8);
        self.buffer = Some(buffer);
    }

    fn stop(&mut self) -> Option<(&'static mut [u8], usize)> {
        self.buffer.take().map(|buffer| (buffer, SETUP.line_len()))
    }
}

pub struct StubDelay;

impl delay::DelayNs for StubDelay {
    fn delay_ns(&mut self, duration_ns: u32) {
        cortex_m::asm::delay(duration_ns / 2);
    }
}

pub struct StubSensorBus;

impl i2c::ErrorType for StubSensorBus {
    type Error = Infallible;
}

impl i2c::I2c for StubSensorBus {
    fn transaction(&mut self, _: u8, operations: &mut [i2c::Operation]) -> Result<(), Infallible> {
        match operations {
            [_, i2c::Operation::Read(response)] => response.copy_from_slice(&sensor::MODEL_ID.to_be_bytes()),
            &mut [i2c::Operation::Write(&[high, low, _, mode])] if [high, low] == register::MODE.to_be_bytes() => {
                IS_STREAMING.store(u16::from(mode) == sensor::MODE_STREAMING, Relaxed);
            }
            _ => {}
        }
        Ok(())
    }
}

pub struct StubStore;

impl Store for StubStore {
    fn check_ready(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    fn append(&mut self, _: &Page) -> Result<(), StoreError> {
        Ok(())
    }
}
