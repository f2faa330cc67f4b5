//! The errors that stop the firmware. An error that only drops a frame is a [`FrameStatus`](super::FrameStatus).

use super::store::StoreError;
use embedded_hal::i2c;
use jphast_core::camera;

/// An unrecoverable error.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error {
    /// An I2C transfer to the sensor failed on every attempt.
    #[error("the sensor does not answer on I2C: {0}")]
    Sensor(i2c::ErrorKind),
    /// The sensor has an unsupported model ID.
    #[error("the sensor's model ID is {actual:#06x}, expected {expected:#06x}")]
    SensorModel {
        /// The ID that the sensor reported.
        actual: u16,
        /// The ID that the firmware supports.
        expected: u16,
    },
    /// A transfer to the store failed.
    #[error("a bus transfer to the store failed")]
    Store,
    /// [`Flash::mount`](super::Flash::mount) failed.
    #[error("cannot mount the flash: {0}")]
    Mount(StoreError),
    /// The packetiser rejected its configuration.
    #[error(transparent)]
    Rtp(#[from] jphast_core::rtp::StreamError),
    /// The encoder rejected its setup or its workspace.
    #[error(transparent)]
    Encoder(#[from] camera::Error),
    /// The encoder rejected a frame's metadata.
    #[error(transparent)]
    Metadata(#[from] camera::MetadataError),
}
