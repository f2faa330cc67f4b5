//! The firmware. Each line passes from the sensor through [`Capture`] (in an interrupt), a queue, the encoder and a
//! page buffer to the [`Store`].
//!
//! While the store is busy, the encoder pauses and lines accumulate in the
//! queue. A frame that loses a line or a page is dropped and reported, and does not affect the next frame.

mod capture;
mod diagnostics;
mod error;
mod flash;
mod flash_frame;
mod link;
pub mod log;
mod main_loop;
mod ring;
mod rtp;
pub mod sensor;
mod status;
mod store;
mod w25q;

pub use capture::{Capture, LineReceiver, MAX_LINE_BUFFERS, PixelPort, Queues, SyncPins, compute_line_buffer_len};
pub use error::Error;
pub use flash::{Flash, FlashLog, LogOptions};
pub use flash_frame::FlashFrame;
pub use link::{Link, SpiPort};
pub use main_loop::{Firmware, Peripherals, Timeouts};
pub use ring::Wrap;
pub use rtp::{FrameClock, RtpSender, SendFn};
pub use sensor::SensorControl;
pub use status::{FrameResult, FrameStatus, PollEvent};
pub use store::{PAGE_LEN, Page, Store, StoreError};
pub use w25q::{W25q, nor};
