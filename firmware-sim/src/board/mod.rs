//! A simulated board with a virtual clock. It runs the firmware's main loop, and calls the capture interrupt handler
//! between polls. The encoder's execution time is modelled rather than measured, so a run is the same on every machine.

mod config;
mod hal;
mod host_io;
mod network;
mod nor_chip;
mod report;
mod runner;
mod sensor;
mod state;
mod timing;

pub use config::{Fault, SimulationConfig};
pub use host_io::HostIo;
pub use network::RtpConfig;
pub use nor_chip::NorChip;
pub use report::{FrameReport, ResourceUsage};
pub use runner::run;
