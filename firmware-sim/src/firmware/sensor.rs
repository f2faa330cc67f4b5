//! Configures the image sensor over I2C. Register addresses and values are 16-bit and big-endian. Replace the constants
//! and the register writes with those of your sensor, or implement [`SensorControl`].

use super::diagnostics::warn;
use super::error::Error;
use embedded_hal::delay::DelayNs;
use embedded_hal::i2c::{Error as _, I2c};
use jphast_core::camera::Setup;

/// The sensor's 7-bit I2C address.
pub const I2C_ADDRESS: u8 = 0x10;
/// The expected value of [`register::MODEL_ID`].
pub const MODEL_ID: u16 = 0x4A50;
/// The value of [`register::MODE`] that stops the sensor.
pub const MODE_STANDBY: u16 = 0;
/// The value of [`register::MODE`] that makes the sensor send frames.
pub const MODE_STREAMING: u16 = 1;

/// The register addresses.
pub mod register {
    /// Identifies the sensor. Read-only.
    pub const MODEL_ID: u16 = 0x0000;
    /// Selects standby or streaming.
    pub const MODE: u16 = 0x0100;
    /// The bits that each sample occupies in a line.
    pub const BITS_PER_SAMPLE: u16 = 0x0112;
    /// The pixels in a line.
    pub const WIDTH: u16 = 0x034C;
    /// The lines in a frame.
    pub const HEIGHT: u16 = 0x034E;
}

/// A sensor may not respond for some time after power-up or after a hang, so configuration is retried.
const MAX_ATTEMPTS: u32 = 5;
const RETRY_DELAY_MS: u32 = 10;

/// The driver of a sensor. An I2C bus implements it with [`start`], for the registers in this module.
pub trait SensorControl {
    /// Stops the sensor, configures it for `setup`, and starts it at a new frame. The firmware calls this first, and
    /// after each line timeout.
    ///
    /// # Errors
    ///
    /// An error stops the firmware.
    fn start(&mut self, delay: &mut impl DelayNs, setup: &Setup) -> Result<(), Error>;
}

impl<Bus: I2c> SensorControl for Bus {
    fn start(&mut self, delay: &mut impl DelayNs, setup: &Setup) -> Result<(), Error> {
        start(self, delay, setup)
    }
}

/// Stops the sensor, configures it for `setup`, and starts it at a new frame.
///
/// # Errors
///
/// Fails if an I2C transfer fails on every attempt, or if the sensor's model ID is not [`MODEL_ID`].
pub fn start(bus: &mut impl I2c, delay: &mut impl DelayNs, setup: &Setup) -> Result<(), Error> {
    let mut result = configure(bus, setup);
    for attempt in 1..MAX_ATTEMPTS {
        let Err(Error::Sensor(error_kind)) = result else { break };
        warn!("attempt {} to start the sensor failed: {:?}", attempt, error_kind);
        delay.delay_ms(RETRY_DELAY_MS);
        result = configure(bus, setup);
    }
    result
}

fn configure<Bus: I2c>(bus: &mut Bus, setup: &Setup) -> Result<(), Error> {
    let convert_error = |error: Bus::Error| Error::Sensor(error.kind());
    let mut response = [0; 2];
    bus.write_read(I2C_ADDRESS, &register::MODEL_ID.to_be_bytes(), &mut response).map_err(convert_error)?;
    let model_id = u16::from_be_bytes(response);
    if model_id != MODEL_ID {
        return Err(Error::SensorModel { actual: model_id, expected: MODEL_ID });
    }
    let register_writes = [
        [register::MODE, MODE_STANDBY],
        [register::BITS_PER_SAMPLE, setup.packing.bits().into()],
        [register::WIDTH, setup.width as u16],
        [register::HEIGHT, setup.height as u16],
        [register::MODE, MODE_STREAMING],
    ];
    for address_and_value in &register_writes {
        bus.write(I2C_ADDRESS, address_and_value.map(u16::to_be_bytes).as_flattened()).map_err(convert_error)?;
    }
    Ok(())
}
